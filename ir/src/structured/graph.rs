//! A copy of the control-flow graph that the structurizer may rewire.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};

use crate::{Block, Function, Inst, Op, Terminator, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(u32);
entity_impl!(Node, "node");

pub struct Jump {
    pub target: Node,
    pub args: Vec<Value>,
}

/// What a loop's header knows of its loop.
pub struct Cycle {
    /// The empty node that the back edges lead to instead of the header.
    pub repeat: Node,
    /// Values that one round may define and a later one use, without being parameters of the header.
    pub carried: Vec<Value>,
}

#[derive(Default)]
pub struct NodeData {
    pub block: Option<Block>,
    pub params: Vec<Value>,
    pub body: Vec<Value>,
    /// Chooses the first of two jumps.
    pub condition: Option<Value>,
    /// Empty only for the exit and for a loop's `repeat` node.
    pub jumps: Vec<Jump>,
    pub has_barrier: bool,
    /// It dispatches to where work-items stopped, so a value may be defined in an earlier round than its use.
    pub resumes: bool,
    /// How many loops are around it, not counting one that it heads.
    pub loop_depth: u32,
    pub heads: Option<Cycle>,
}

impl NodeData {
    pub fn definitions(&self) -> impl Iterator<Item = Value> {
        self.params.iter().chain(&self.body).copied()
    }

    pub fn operands<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = Value> {
        let of_body = self.body.iter().flat_map(|&value| &function.values[value].args);
        of_body.chain(&self.condition).chain(self.jumps.iter().flat_map(|jump| &jump.args)).copied()
    }
}

/// The reachable blocks in reverse postorder, then the exit, then the nodes that loops need.
pub struct Graph {
    pub nodes: PrimaryMap<Node, NodeData>,
    /// Every return jumps here, with its value.
    pub exit: Node,
}

impl Graph {
    pub const ENTRY: Node = Node(0);

    pub fn new(function: &mut Function) -> Self {
        let order = reverse_postorder(function);
        let exit = Node(order.len() as u32);
        let mut node_of = SecondaryMap::with_default(exit);
        for (index, &block) in order.iter().enumerate() {
            node_of[block] = Node(index as u32);
        }
        let mut nodes = PrimaryMap::new();
        for block in order {
            let data = &function.blocks[block];
            let edges = data.terminator.edges().iter();
            let jumps = edges.map(|edge| Jump { target: node_of[edge.target], args: edge.args.clone() }).collect();
            let (condition, jumps) = match data.terminator {
                Terminator::Return(value) => (None, vec![Jump { target: exit, args: Vec::from_iter(value) }]),
                Terminator::Jump(_) => (None, jumps),
                Terminator::Branch(condition, _) => (Some(condition), jumps),
            };
            nodes.push(NodeData {
                block: Some(block),
                params: data.params.clone(),
                body: data.body.clone(),
                condition,
                jumps,
                has_barrier: data.body.iter().any(|&value| matches!(function.values[value].op, Op::Barrier(_))),
                ..NodeData::default()
            });
        }
        let result = Some(function.result).filter(|&ty| ty != Type::VOID).map(|ty| new_param(function, ty));
        nodes.push(NodeData { params: Vec::from_iter(result), ..NodeData::default() });
        Self { nodes, exit }
    }

    /// The values that a node other than their own reads.
    pub fn shared_values(&self, function: &Function) -> EntitySet<Value> {
        let mut home = SecondaryMap::new();
        let mut shared = EntitySet::new();
        for (node, data) in &self.nodes {
            data.definitions().for_each(|value| home[value] = Some(node));
            shared.extend(data.operands(function).filter(|&value| home[value] != Some(node)));
        }
        shared
    }
}

pub fn new_param(function: &mut Function, ty: Type) -> Value {
    function.values.push(Inst::new(Op::Param, ty, &[]))
}

fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut order = Vec::new();
    let mut seen = EntitySet::new();
    let mut path = vec![(Function::ENTRY, 0)];
    while let Some((block, next)) = path.pop() {
        let Some(edge) = function.blocks[block].terminator.edges().get(next) else {
            order.push(block);
            continue;
        };
        path.push((block, next + 1));
        if seen.insert(edge.target) {
            path.push((edge.target, 0));
        }
    }
    order.reverse();
    order
}

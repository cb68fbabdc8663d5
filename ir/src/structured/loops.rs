//! Finds the loops, outermost first, and leaves the graph acyclic.
//!
//! A loop is a strongly connected component with a choice of back edges; what stays connected without them forms
//! its inner loops. If the entries and back edges lead to several nodes, a new header dispatches among them.

use std::collections::BTreeMap;

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;

use super::graph::{Cycle, Graph, Jump, Node, NodeData, new_param};
use crate::{Comparison, Function, Inst, Op, Type, Value};

/// Cycles nested deeper than this share one dispatching loop, which bounds the tree's depth and our time.
const NESTING_BUDGET: u32 = 32;
/// A dispatching loop carries many values, so few of them may nest.
const DISPATCH_COST: u32 = 8;

/// A node and the index of one of its jumps.
pub type JumpId = (Node, usize);

/// The function, or one loop's body. Jumps from outside lead only to a node that is on no cycle within it.
struct Scope {
    nodes: Vec<Node>,
    depth: u32,
    budget: u32,
}

#[derive(Default)]
struct Component {
    nodes: Vec<Node>,
    entries: Vec<JumpId>,
    inner: Vec<JumpId>,
}

pub fn find(graph: &mut Graph, function: &mut Function) {
    let shared = graph.shared_values(function);
    let mut scopes = vec![Scope { nodes: graph.nodes.keys().collect(), depth: 0, budget: NESTING_BUDGET }];
    let mut search = Search::default();
    while let Some(scope) = scopes.pop() {
        for component in search.cycles(graph, &scope.nodes) {
            scopes.push(form_loop(graph, function, &shared, component, &scope));
        }
    }
}

fn form_loop(
    graph: &mut Graph,
    function: &mut Function,
    shared: &EntitySet<Value>,
    component: Component,
    outer: &Scope,
) -> Scope {
    let back = back_edges(graph, &component, outer.budget);
    let Component { mut nodes, entries, inner } = component;
    let mut header = target(graph, entries[0]);
    let has_one_target = entries.iter().chain(&back).all(|&jump| target(graph, jump) == header);
    let is_natural =
        has_one_target && inner.iter().filter(|&&jump| target(graph, jump) == header).count() == back.len();
    let mut carried = Vec::new();
    if !has_one_target || nodes.iter().any(|&node| graph.nodes[node].resumes) {
        let defined = nodes.iter().flat_map(|&node| graph.nodes[node].definitions());
        carried.extend(defined.filter(|&value| shared.contains(value)));
    }
    if !is_natural {
        let dispatch = add_dispatch(graph, function, &[entries, back.clone()].concat());
        header = dispatch[0];
        nodes.extend(dispatch);
    }
    let params = graph.nodes[header].params.iter().map(|&param| new_param(function, function.type_of(param)));
    let repeat = NodeData { params: params.collect(), ..NodeData::default() };
    let repeat = graph.nodes.push(repeat);
    for (node, index) in back {
        graph.nodes[node].jumps[index].target = repeat;
    }
    for &node in &nodes {
        graph.nodes[node].loop_depth = outer.depth + u32::from(node != header);
    }
    graph.nodes[header].heads = Some(Cycle { repeat, carried });
    let cost = if has_one_target { 1 } else { DISPATCH_COST };
    Scope { nodes, depth: outer.depth + 1, budget: outer.budget.saturating_sub(cost) }
}

pub fn target(graph: &Graph, (node, index): JumpId) -> Node {
    graph.nodes[node].jumps[index].target
}

/// Chooses back edges such that work-items on their way to one barrier meet it in the same round.
fn back_edges(graph: &Graph, component: &Component, budget: u32) -> Vec<JumpId> {
    let select = |keep: &dyn Fn(Node, Node) -> bool| -> Vec<JumpId> {
        component.inner.iter().copied().filter(|&jump| keep(jump.0, target(graph, jump))).collect()
    };
    let first = target(graph, component.entries[0]);
    let has_one_entry = component.entries.iter().all(|&jump| target(graph, jump) == first);
    let barriers: Vec<Node> = component.nodes.iter().copied().filter(|&node| graph.nodes[node].has_barrier).collect();
    if barriers.is_empty() {
        return select(&|from, to| if budget == 0 { to <= from } else { to == first });
    }
    if budget == 0 || !has_one_entry {
        return select(&|from, _| graph.nodes[from].has_barrier);
    }
    // Two loops of the source may share a header. The one without a barrier can diverge, so it stays an inner loop.
    let mut after_barrier: FxHashSet<Node> = barriers.iter().copied().collect();
    let mut work = barriers;
    while let Some(node) = work.pop() {
        let next = graph.nodes[node].jumps.iter().map(|jump| jump.target);
        let inside = next.filter(|to| *to != first && component.nodes.binary_search(to).is_ok());
        work.extend(inside.filter(|&to| after_barrier.insert(to)));
    }
    select(&|from, to| to == first && after_barrier.contains(&from))
}

/// Sends `jumps` through a new header that passes each on to its target. Returns the new nodes, header first.
pub fn add_dispatch(graph: &mut Graph, function: &mut Function, jumps: &[JumpId]) -> Vec<Node> {
    let mut targets: Vec<Node> = jumps.iter().map(|&jump| target(graph, jump)).collect();
    targets.sort_unstable();
    targets.dedup();
    let (mut params, places) = share_params(graph, function, &targets);
    let selector_type = if targets.len() == 2 { Type::BOOL } else { Type::I32 };
    let selector = (targets.len() > 1).then(|| new_param(function, selector_type));
    let unused: Vec<Value> = params.iter().map(|&param| function.undef(function.type_of(param))).collect();

    let mut chain: Vec<Node> = Vec::new();
    let mut onward: Option<Jump> = None;
    for (label, (&target, places)) in targets.iter().zip(&places).enumerate() {
        let jump = Jump { target, args: places.iter().map(|&place| params[place]).collect() };
        let data = match (selector, onward.take()) {
            (None, _) => NodeData { jumps: vec![jump], ..NodeData::default() },
            (Some(_), None) => {
                onward = Some(jump);
                continue;
            }
            (Some(selector), Some(other)) => {
                let test = (selector_type != Type::BOOL).then(|| {
                    let label = function.constant(selector_type, label as u64);
                    function.values.push(Inst::new(Op::Compare(Comparison::Eq), Type::BOOL, &[selector, label]))
                });
                let (body, condition) = (Vec::from_iter(test), test.or(Some(selector)));
                NodeData { body, condition, jumps: vec![jump, other], ..NodeData::default() }
            }
        };
        let node = graph.nodes.push(data);
        chain.push(node);
        onward = Some(Jump { target: node, args: Vec::new() });
    }
    chain.reverse();

    for &(node, index) in jumps {
        let jump = &mut graph.nodes[node].jumps[index];
        let label = targets.partition_point(|&target| target < jump.target);
        let mut args = unused.clone();
        places[label].iter().zip(&jump.args).for_each(|(&place, &arg)| args[place] = arg);
        args.extend(selector.map(|_| function.constant(selector_type, label as u64)));
        *jump = Jump { target: chain[0], args };
    }
    params.extend(selector);
    graph.nodes[chain[0]].params = params;
    chain
}

/// Enough parameters to stand in for those of any one target, and which of them each target takes.
fn share_params(graph: &Graph, function: &mut Function, targets: &[Node]) -> (Vec<Value>, Vec<Vec<usize>>) {
    let mut params = Vec::new();
    let mut by_type: BTreeMap<(Type, usize), usize> = BTreeMap::new();
    let places = targets.iter().map(|&target| {
        let mut taken: BTreeMap<Type, usize> = BTreeMap::new();
        let places = graph.nodes[target].params.iter().map(|&param| {
            let ty = function.type_of(param);
            let count = taken.entry(ty).or_default();
            *count += 1;
            *by_type.entry((ty, *count)).or_insert_with(|| {
                params.push(new_param(function, ty));
                params.len() - 1
            })
        });
        places.collect()
    });
    let places = places.collect();
    (params, places)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mark {
    #[default]
    Outside,
    Unseen,
    /// At this place on the stack of nodes whose component is unfinished.
    Open(usize),
    In(usize),
}

/// The path-based search for strongly connected components.
#[derive(Default)]
struct Search {
    marks: SecondaryMap<Node, Mark>,
}

impl Search {
    /// The components among `nodes` that have a cycle, each with its nodes in order.
    fn cycles(&mut self, graph: &Graph, nodes: &[Node]) -> Vec<Component> {
        nodes.iter().for_each(|&node| self.marks[node] = Mark::Unseen);
        let mut components = Vec::new();
        for &node in nodes {
            if self.marks[node] == Mark::Unseen {
                self.explore(graph, node, &mut components);
            }
        }
        for &node in nodes {
            for (index, jump) in graph.nodes[node].jumps.iter().enumerate() {
                match self.marks[jump.target] {
                    mark @ Mark::In(id) if mark == self.marks[node] => components[id].inner.push((node, index)),
                    Mark::In(id) => components[id].entries.push((node, index)),
                    _ => {}
                }
            }
        }
        nodes.iter().for_each(|&node| self.marks[node] = Mark::Outside);
        components.retain(|component| !component.inner.is_empty());
        components
    }

    fn explore(&mut self, graph: &Graph, root: Node, components: &mut Vec<Component>) {
        let (mut open, mut starts, mut path) = (Vec::new(), Vec::new(), vec![(root, 0)]);
        while let Some((node, next)) = path.pop() {
            if next == 0 {
                self.marks[node] = Mark::Open(open.len());
                starts.push(open.len());
                open.push(node);
            }
            if let Some(jump) = graph.nodes[node].jumps.get(next) {
                path.push((node, next + 1));
                match self.marks[jump.target] {
                    Mark::Unseen => path.push((jump.target, 0)),
                    Mark::Open(place) => starts.truncate(starts.partition_point(|&start| start <= place)),
                    Mark::Outside | Mark::In(_) => {}
                }
            } else if let Some(start) = starts.pop_if(|start| open[*start] == node) {
                let mut nodes = open.split_off(start);
                nodes.sort_unstable();
                nodes.iter().for_each(|&node| self.marks[node] = Mark::In(components.len()));
                components.push(Component { nodes, ..Component::default() });
            }
        }
    }
}

//! Keeps a work-item that waits from starving others that run in step with it.
//!
//! Those that leave a loop stop until the last has left, and one arm of an `if` waits for the other. So a waiting loop
//! is widened to all that can run meanwhile, up to the next barriers: its back edges and the ways out of that region
//! meet at one node, which sends the waiting work-items round to a dispatch at the region's start.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::graph::{Graph, Jump, Node, NodeData};
use super::loops::{JumpId, add_dispatch, target};
use crate::{Block, Function, Op};

pub fn widen(graph: &mut Graph, function: &mut Function, edges: &[(Block, usize)]) {
    if edges.is_empty() {
        return;
    }
    let mut last_node = SecondaryMap::with_default(graph.exit);
    for node in graph.nodes.keys() {
        if let Some(block) = graph.nodes[node].block {
            last_node[block] = isolate_barriers(graph, function, node);
        }
    }
    let mut waits: Vec<JumpId> = edges.iter().map(|&(block, index)| (last_node[block], index)).collect();
    let region = region(graph, waits.iter().map(|&jump| target(graph, jump)).collect());
    waits.retain(|&(node, _)| region.contains(node));
    if waits.is_empty() {
        return;
    }
    let jumps = graph.nodes.iter().flat_map(|(node, data)| (0..data.jumps.len()).map(move |index| (node, index)));
    let crossing = jumps.filter(|&jump| region.contains(jump.0) != region.contains(target(graph, jump)));
    let (exits, entries): (Vec<JumpId>, Vec<JumpId>) = crossing.partition(|&(node, _)| region.contains(node));
    let start = add_dispatch(graph, function, &[&entries[..], &waits].concat())[0];
    graph.nodes[start].resumes = true;
    add_dispatch(graph, function, &[exits, waits].concat());
}

/// Gives each of a node's barriers a node of its own, and returns the node that then has its jumps.
fn isolate_barriers(graph: &mut Graph, function: &Function, mut node: Node) -> Node {
    if !std::mem::take(&mut graph.nodes[node].has_barrier) {
        return node;
    }
    for value in std::mem::take(&mut graph.nodes[node].body) {
        if !matches!(function.values[value].op, Op::Barrier(_)) {
            graph.nodes[node].body.push(value);
            continue;
        }
        let data = &mut graph.nodes[node];
        let (condition, jumps) = (data.condition.take(), std::mem::take(&mut data.jumps));
        let to = |target| vec![Jump { target, args: Vec::new() }];
        let after = graph.nodes.push(NodeData { condition, jumps, ..NodeData::default() });
        let own = NodeData { body: vec![value], jumps: to(after), has_barrier: true, ..NodeData::default() };
        graph.nodes[node].jumps = to(graph.nodes.push(own));
        node = after;
    }
    node
}

/// The nodes that work-items can be at while another is at one of `headers`, less those that only lead there.
fn region(graph: &Graph, headers: Vec<Node>) -> EntitySet<Node> {
    let (mut successors, mut predecessors) = (SecondaryMap::<Node, Vec<Node>>::new(), SecondaryMap::new());
    for (node, data) in graph.nodes.iter().filter(|(_, data)| !data.has_barrier) {
        for to in data.jumps.iter().map(|jump| jump.target) {
            if to != graph.exit && !graph.nodes[to].has_barrier {
                successors[node].push(to);
                Vec::push(&mut predecessors[to], node);
            }
        }
    }
    let reached = |mut pending: Vec<Node>, next: &SecondaryMap<Node, Vec<Node>>| {
        let mut reached = EntitySet::new();
        while let Some(node) = pending.pop() {
            if reached.insert(node) {
                pending.extend(&next[node]);
            }
        }
        reached
    };
    let (earlier, mut region) = (reached(headers.clone(), &predecessors), reached(headers, &successors));
    region.extend(reached(earlier.iter().collect(), &successors).iter().filter(|&node| !earlier.contains(node)));
    region
}

//! Builds the tree from the acyclic graph.
//!
//! After any statement, each work-item is on its way to one of a few nodes: the [`Frontier`]. A node is ready once
//! all the jumps to it are in the frontier. If it is the only destination, its code follows. Otherwise it goes into
//! an `if`, along with all that becomes ready there.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::graph::{Cycle, Graph, Jump, Node, new_param};
use super::{Region, Statement};
use crate::{BinaryOp, Comparison, Function, Inst, Op, Type, Value};

/// At this depth within one loop the `if`s are closed, and what is left continues beside the outermost of them.
pub const MAX_NESTING: u32 = 8;

/// Tells which of several destinations a work-item has.
#[derive(Clone, Copy)]
enum Selector {
    /// There are two, and this `Bool` holds for this one.
    Flag(Value, Node),
    /// An `I32` that is the destination's number.
    Label(Value),
}

struct Arrival {
    jumps: u32,
    args: Vec<Value>,
}

#[derive(Default)]
struct Frontier {
    destinations: BTreeMap<Node, Arrival>,
    /// Meaningful with two or more destinations.
    selector: Option<Selector>,
    ready: Vec<Node>,
    /// `MAX_NESTING` was reached.
    unwinding: bool,
}

#[derive(Default)]
struct Arm {
    region: Region,
    frontier: Frontier,
    /// Values of the graph that the arm defines and later code reads, with what holds them at its end.
    exports: Vec<(Value, Value)>,
}

/// The results of an `if` under construction.
#[derive(Default)]
struct Joins {
    results: Vec<Value>,
    yields: [Vec<Value>; 2],
    known: FxHashMap<[Option<Value>; 2], Value>,
}

struct TreeBuilder<'a> {
    graph: &'a Graph,
    function: &'a mut Function,
    jumps_to: SecondaryMap<Node, u32>,
    /// How many reads of a value of the graph are still to be placed.
    reads_left: SecondaryMap<Value, u32>,
    /// What holds each value of the graph at this point of the tree.
    holder: SecondaryMap<Value, Option<Value>>,
    /// Changes to `holder`, with the old entries.
    undo: Vec<(Value, Option<Value>)>,
    /// How many `if`s are around each value of the tree.
    depth_of: SecondaryMap<Value, u32>,
    depth: u32,
    loop_depth: u32,
}

pub fn build(graph: &Graph, function: &mut Function) -> Region {
    let (mut jumps_to, mut reads_left) = (SecondaryMap::new(), SecondaryMap::new());
    for node in graph.nodes.values() {
        node.jumps.iter().for_each(|jump| jumps_to[jump.target] += 1);
        node.operands(function).for_each(|value| reads_left[value] += 1);
    }
    let (holder, depth_of) = (SecondaryMap::new(), SecondaryMap::new());
    let undo = Vec::new();
    let mut builder =
        TreeBuilder { graph, function, jumps_to, reads_left, holder, undo, depth_of, depth: 0, loop_depth: 0 };
    let mut region = Region::default();
    let start = builder.place_block(&mut region, Graph::ENTRY, &graph.nodes[Graph::ENTRY].params);
    region.results = match builder.advance(&mut region, start, 0).destinations.remove(&graph.exit) {
        Some(arrival) => arrival.args,
        None => graph.nodes[graph.exit].params.iter().map(|_| function.undef(function.result)).collect(),
    };
    region
}

impl TreeBuilder<'_> {
    /// Places nodes until none is ready. `nesting` counts the `if`s around `region` within its loop.
    fn advance(&mut self, region: &mut Region, mut frontier: Frontier, nesting: u32) -> Frontier {
        while let Some(&node) = frontier.ready.last() {
            let is_alone = frontier.destinations.len() == 1;
            frontier.unwinding = nesting > 0 && (frontier.unwinding || (nesting == MAX_NESTING && !is_alone));
            if frontier.unwinding {
                break;
            }
            frontier.ready.pop();
            if is_alone {
                frontier = self.place(region, node, &mut frontier);
                continue;
            }
            let (condition, holds) = self.test(region, &frontier, node);
            let taken = self.arm(node, &mut frontier, nesting);
            let rest = match frontier.ready[..] {
                [other] if frontier.destinations.len() == 1 => self.arm(other, &mut frontier, nesting),
                _ => Arm { frontier, ..Arm::default() },
            };
            frontier = self.merge(region, condition, if holds { [taken, rest] } else { [rest, taken] });
        }
        frontier
    }

    /// Takes `node` from the frontier and builds the arm that starts with it.
    fn arm(&mut self, node: Node, from: &mut Frontier, nesting: u32) -> Arm {
        let mark = self.undo.len();
        let mut region = Region::default();
        self.depth += 1;
        let start = self.place(&mut region, node, from);
        let frontier = self.advance(&mut region, start, nesting + 1);
        self.depth -= 1;
        let mut exports = BTreeMap::new();
        for (value, old) in self.undo.drain(mark..).rev() {
            if let Some(last) = std::mem::replace(&mut self.holder[value], old).filter(|_| self.reads_left[value] > 0) {
                exports.entry(value).or_insert(last);
            }
        }
        Arm { region, frontier, exports: exports.into_iter().collect() }
    }

    /// Takes `node` from the frontier and places it, with its whole loop if it heads one.
    fn place(&mut self, region: &mut Region, node: Node, from: &mut Frontier) -> Frontier {
        let args = from.destinations.remove(&node).expect("a ready node is a destination").args;
        match &self.graph.nodes[node].heads {
            Some(cycle) => self.place_loop(region, node, cycle, args),
            None => self.place_block(region, node, &args),
        }
    }

    fn place_block(&mut self, region: &mut Region, node: Node, args: &[Value]) -> Frontier {
        let data = &self.graph.nodes[node];
        data.params.iter().zip(args).for_each(|(&param, &arg)| self.define(param, arg));
        for &value in &data.body {
            for index in 0..self.function.values[value].args.len() {
                self.function.values[value].args[index] = self.read(self.function.values[value].args[index]);
            }
            self.depth_of[value] = self.depth;
            self.define(value, value);
            region.statements.push(Statement::Inst(value));
        }
        let Some(condition) = data.condition else { return self.follow(&data.jumps[0]) };
        let condition = self.read(condition);
        let arms = [0, 1].map(|index| Arm { frontier: self.follow(&data.jumps[index]), ..Arm::default() });
        self.merge(region, condition, arms)
    }

    fn place_loop(&mut self, region: &mut Region, header: Node, cycle: &Cycle, mut initial: Vec<Value>) -> Frontier {
        let data = &self.graph.nodes[header];
        let mut params = data.params.clone();
        for &value in &cycle.carried {
            let ty = self.function.type_of(value);
            initial.push(self.holder[value].unwrap_or_else(|| self.function.undef(ty)));
            let param = new_param(self.function, ty);
            params.push(param);
            self.define(value, param);
            self.reads_left[value] += 1;
        }
        params.iter().for_each(|&param| self.depth_of[param] = self.depth);

        let mut body = Region::default();
        self.loop_depth += 1;
        let start = self.place_block(&mut body, header, &data.params);
        let mut frontier = self.advance(&mut body, start, 0);
        self.loop_depth -= 1;

        let repeat = self.flag(&mut body, &frontier, cycle.repeat);
        body.results = frontier.destinations.remove(&cycle.repeat).expect("a loop has a back edge").args;
        body.results.extend(cycle.carried.iter().map(|&value| self.read(value)));
        region.statements.push(Statement::Loop { params, initial, body, repeat, header: data.block });
        let destinations = frontier.destinations.iter();
        frontier.ready = destinations.filter(|(node, to)| self.is_ready(**node, to.jumps)).map(|to| *to.0).collect();
        frontier
    }

    fn follow(&mut self, jump: &Jump) -> Frontier {
        let args = jump.args.iter().map(|&arg| self.read(arg)).collect();
        Frontier {
            destinations: BTreeMap::from([(jump.target, Arrival { jumps: 1, args })]),
            ready: Vec::from_iter(self.is_ready(jump.target, 1).then_some(jump.target)),
            ..Frontier::default()
        }
    }

    fn is_ready(&self, node: Node, jumps: u32) -> bool {
        let data = &self.graph.nodes[node];
        jumps == self.jumps_to[node] && data.loop_depth == self.loop_depth && !data.jumps.is_empty()
    }

    /// Ends two arms, with an `if` unless there is nothing for it to do. An arm without statements is not searched,
    /// so that a long run of guards takes linear time.
    fn merge(&mut self, region: &mut Region, condition: Value, mut arms: [Arm; 2]) -> Frontier {
        let mut joins = Joins::default();
        let selector = self.merge_selectors(&mut joins, condition, &mut arms);
        for (side, arm) in arms.iter().enumerate() {
            for &(value, last) in &arm.exports {
                let joined = self.join(&mut joins, ordered(side, Some(last), self.holder[value]), None);
                self.define(value, joined);
            }
        }
        let weight = |arm: &Arm| (arm.region.statements.is_empty(), arm.frontier.destinations.len());
        let side = usize::from(weight(&arms[0]) >= weight(&arms[1]));
        let [mut merged, added] = [1 - side, side].map(|side| std::mem::take(&mut arms[side].frontier));
        if !arms[1 - side].region.statements.is_empty() {
            for (_, arrival) in merged.destinations.iter_mut().filter(|to| !added.destinations.contains_key(to.0)) {
                for arg in &mut arrival.args {
                    *arg = self.join(&mut joins, ordered(side, None, Some(*arg)), None);
                }
            }
        }
        for (node, arrival) in added.destinations {
            let other = merged.destinations.remove(&node);
            let jumps = arrival.jumps + other.as_ref().map_or(0, |other| other.jumps);
            let data = &self.graph.nodes[node];
            let binds_params = other.is_some() && jumps == self.jumps_to[node] && data.heads.is_none();
            let args = arrival.args.iter().enumerate().map(|(index, &arg)| {
                let pair = ordered(side, Some(arg), other.as_ref().map(|other| other.args[index]));
                self.join(&mut joins, pair, binds_params.then(|| data.params[index]))
            });
            merged.destinations.insert(node, Arrival { jumps, args: args.collect() });
            merged.ready.extend(self.is_ready(node, jumps).then_some(node));
        }
        let [mut then, mut otherwise] = arms.map(|arm| arm.region);
        [then.results, otherwise.results] = joins.yields;
        if then != Region::default() || otherwise != Region::default() {
            region.statements.push(Statement::If { condition, then, otherwise, results: joins.results });
        }
        Frontier { selector, unwinding: merged.unwinding || added.unwinding, ..merged }
    }

    fn merge_selectors(&mut self, joins: &mut Joins, condition: Value, arms: &mut [Arm; 2]) -> Option<Selector> {
        let [first, second] = arms.each_ref().map(|arm| &arm.frontier.destinations);
        let mut some: Vec<Node> = first.keys().take(3).chain(second.keys().take(3)).copied().collect();
        let first_node = *some.first()?;
        some.sort_unstable();
        some.dedup();
        if some.len() == 1 {
            return None;
        }
        if first.len() == 1 && second.len() == 1 {
            return Some(Selector::Flag(condition, first_node));
        }
        let flagged = arms.iter().find_map(|arm| match arm.frontier.selector {
            Some(Selector::Flag(_, node)) if arm.frontier.destinations.len() == 2 => Some(node),
            _ => None,
        });
        let flagged = (some.len() == 2).then(|| flagged.unwrap_or(first_node));
        self.depth += 1;
        let pair = arms.each_mut().map(|Arm { region, frontier, .. }| match flagged {
            _ if frontier.destinations.is_empty() => None,
            Some(node) => Some(self.flag(region, frontier, node)),
            None => Some(self.label(region, frontier)),
        });
        self.depth -= 1;
        let joined = self.join(joins, pair, None);
        Some(flagged.map_or(Selector::Label(joined), |node| Selector::Flag(joined, node)))
    }

    /// A value after the `if` that is `pair[0]` or `pair[1]` by the arm taken, where `None` means any.
    fn join(&mut self, joins: &mut Joins, pair: [Option<Value>; 2], name: Option<Value>) -> Value {
        let values = &self.function.values;
        let some = pair[0].or(pair[1]).expect("one arm has the value");
        let ty = values[some].ty;
        let pair = pair.map(|value| value.filter(|&value| values[value].op != Op::Undef));
        match pair {
            [None, None] => return some,
            [Some(a), Some(b)] if a == b || (values[a].op.is_floating() && values[a].op == values[b].op) => return a,
            [Some(only), None] | [None, Some(only)] if self.depth_of[only] <= self.depth => return only,
            _ => {}
        }
        *joins.known.entry(pair).or_insert_with(|| {
            let result = name.unwrap_or_else(|| new_param(self.function, ty));
            self.depth_of[result] = self.depth;
            joins.results.push(result);
            for (yields, value) in joins.yields.iter_mut().zip(pair) {
                yields.push(value.unwrap_or_else(|| self.function.undef(ty)));
            }
            result
        })
    }

    /// A `Bool`, and the value that it has for just the work-items whose destination is `node`.
    fn test(&mut self, region: &mut Region, frontier: &Frontier, node: Node) -> (Value, bool) {
        match frontier.selector.filter(|_| frontier.destinations.len() > 1) {
            None => (self.function.constant(Type::BOOL, frontier.destinations.contains_key(&node).into()), true),
            Some(Selector::Flag(flag, flagged)) => (flag, flagged == node),
            Some(Selector::Label(label)) => {
                let number = self.number(node);
                (self.push(region, Op::Compare(Comparison::Eq), Type::BOOL, &[label, number]), true)
            }
        }
    }

    /// A `Bool` that holds for just the work-items whose destination is `node`.
    fn flag(&mut self, region: &mut Region, frontier: &Frontier, node: Node) -> Value {
        let (value, holds) = self.test(region, frontier, node);
        if holds {
            return value;
        }
        let one = self.function.constant(Type::BOOL, 1);
        self.push(region, Op::Binary(BinaryOp::Xor), Type::BOOL, &[value, one])
    }

    /// The number of each work-item's destination.
    fn label(&mut self, region: &mut Region, frontier: &Frontier) -> Value {
        let nodes: Vec<Node> = frontier.destinations.keys().take(2).copied().collect();
        match (&nodes[..], frontier.selector) {
            (&[_, _], Some(Selector::Label(label))) => label,
            (&[a, b], Some(Selector::Flag(flag, flagged))) => {
                let [yes, no] = if flagged == a { [a, b] } else { [b, a] }.map(|node| self.number(node));
                self.push(region, Op::Select, Type::I32, &[flag, yes, no])
            }
            _ => self.number(nodes[0]),
        }
    }

    fn number(&mut self, node: Node) -> Value {
        self.function.constant(Type::I32, node.as_u32().into())
    }

    fn push(&mut self, region: &mut Region, op: Op, ty: Type, args: &[Value]) -> Value {
        let position = self.function.values[args[0]].position;
        let value = self.function.values.push(Inst { position, ..Inst::new(op, ty, args) });
        self.depth_of[value] = self.depth;
        region.statements.push(Statement::Inst(value));
        value
    }

    fn define(&mut self, value: Value, holder: Value) {
        self.undo.push((value, self.holder[value].replace(holder)));
    }

    fn read(&mut self, value: Value) -> Value {
        self.reads_left[value] -= 1;
        self.holder[value].unwrap_or(value)
    }
}

/// `own` for the arm `side`, and `other` for the other arm.
fn ordered(side: usize, own: Option<Value>, other: Option<Value>) -> [Option<Value>; 2] {
    if side == 0 { [own, other] } else { [other, own] }
}

//! Replaces branches around cheap, pure code with selects.

use super::branches::Graph;
use super::edit::Emit;
use crate::{BinaryOp, Block, Builder, Edge, Flags, Function, Op, Terminator, Value};

/// How deep two addresses are compared.
const ADDRESS_DEPTH: u32 = 6;

impl Graph<'_> {
    pub fn convert_branch(&mut self, block: Block) -> bool {
        let Terminator::Branch(condition, edges) = &self.function.blocks[block].terminator else { return false };
        let (condition, targets) = (*condition, [edges[0].target, edges[1].target]);
        let costs = targets.map(|target| self.speculation_cost(block, target));
        for absorbed in [[false, false], [true, false], [false, true], [true, true]] {
            let cost = (0..2).map(|side| if absorbed[side] { costs[side] } else { Some(0) }).sum::<Option<u32>>();
            if cost.is_some_and(|cost| self.convert(block, condition, absorbed, cost)) {
                return true;
            }
        }
        self.sink_stores(targets)
    }

    /// The cost of running a block whichever way the branch ahead of it goes, if that is allowed.
    fn speculation_cost(&self, head: Block, arm: Block) -> Option<u32> {
        let (body, limit) = (&self.function.blocks[arm].body, self.scope.tuning().speculation);
        if self.entries[arm] != 1 || arm == head || body.len() > 4 * limit as usize {
            return None;
        }
        let insts = body.iter().map(|&value| &self.function.values[value]);
        insts.map(|inst| inst.op.is_pure().then(|| self.scope.context.cost(self.function, inst))).sum()
    }

    /// Moves the chosen arms into `block`, if then both sides have an edge to one target and at most one edge else.
    fn convert(&mut self, block: Block, condition: Value, absorbed: [bool; 2], cost: u32) -> bool {
        let blocks = &self.function.blocks;
        let edges = blocks[block].terminator.edges();
        let exits = [0, 1].map(|side| {
            if absorbed[side] { blocks[edges[side].target].terminator.edges() } else { &edges[side..=side] }
        });
        let mut pairs = exits[0].iter().enumerate().flat_map(|a| exits[1].iter().enumerate().map(move |b| (a, b)));
        let Some(((first, a), (second, b))) = pairs.find(|((_, a), (_, b))| a.target == b.target) else { return false };
        let is_undefined = |value: &Value| self.function.values[*value].op == Op::Undef;
        let selects =
            a.args.iter().zip(&b.args).filter(|(a, b)| a != b && !is_undefined(a) && !is_undefined(b)).count();
        // A mask would have to merge most of these values too, so they count half.
        if exits[0].len() + exits[1].len() > 3 || cost + selects as u32 / 2 > self.scope.tuning().speculation {
            return false;
        }
        let edges = edges.to_vec();
        let ends = [0, 1].map(|side| {
            if absorbed[side] { self.absorb(block, &edges[side]) } else { Terminator::Jump(edges[side].clone()) }
        });
        let mut builder = Builder::new(self.function, block);
        builder.position = builder.function.values[condition].position;
        let (a, b) = (&ends[0].edges()[first], &ends[1].edges()[second]);
        let args = a.args.iter().zip(&b.args).map(|(&a, &b)| if a == b { a } else { builder.select(condition, a, b) });
        let shared = Edge { target: a.target, args: args.collect() };
        self.entries[shared.target] -= 1;
        let terminator = match &ends {
            [Terminator::Branch(inner, edges), _] => {
                chain(&mut builder, (condition, true), (*inner, first == 1), &edges[1 - first], shared)
            }
            [_, Terminator::Branch(inner, edges)] => {
                chain(&mut builder, (condition, false), (*inner, second == 1), &edges[1 - second], shared)
            }
            _ => Terminator::Jump(shared),
        };
        builder.terminate(terminator);
        true
    }

    /// Makes one store of two, where both arms end by storing to the same place.
    fn sink_stores(&mut self, arms: [Block; 2]) -> bool {
        let ending = |arm: Block| {
            let data = &self.function.blocks[arm];
            let store = self.function.values[*data.body.last()?].clone();
            let Terminator::Jump(edge) = &data.terminator else { return None };
            let is_plain = matches!(store.op, Op::Store { .. }) && !store.flags.contains(Flags::VOLATILE);
            (is_plain && self.entries[arm] == 1).then(|| (store, edge.clone()))
        };
        let [Some((ours, our_edge)), Some((theirs, their_edge))] = arms.map(ending) else { return false };
        let ty = self.function.type_of(ours.args[1]);
        let is_alike =
            ours.op == theirs.op && our_edge.target == their_edge.target && ty == self.function.type_of(theirs.args[1]);
        if !is_alike || !is_same(self.function, ours.args[0], theirs.args[0], ADDRESS_DEPTH) {
            return false;
        }
        let join = self.function.add_block();
        let args = our_edge.args.iter().map(|&arg| self.function.add_param(join, self.function.type_of(arg))).collect();
        let elements: Vec<Value> = (0..ty.width).map(|_| self.function.add_param(join, ty.element())).collect();
        let mut builder = Builder { function: self.function, block: join, position: ours.position };
        let (pointer, value) = (recompute(&mut builder, ours.args[0], theirs.args[0]), builder.gather(&elements));
        builder.push(ours.op, ours.ty, &[pointer, value]);
        builder.terminate(Terminator::Jump(Edge { target: our_edge.target, args }));
        self.entries[our_edge.target] -= 1;
        self.entries[join] = 2;
        for (arm, store, Edge { mut args, .. }) in [(arms[0], ours, our_edge), (arms[1], theirs, their_edge)] {
            builder.block = arm;
            builder.function.blocks[arm].body.pop();
            args.extend((0..ty.width).map(|index| builder.element(store.args[1], index)));
            builder.terminate(Terminator::Jump(Edge { target: join, args }));
        }
        true
    }
}

/// A branch that takes `both` if each of two conditions has the given value.
fn chain(
    builder: &mut Builder,
    outer: (Value, bool),
    inner: (Value, bool),
    both: &Edge,
    otherwise: Edge,
) -> Terminator {
    if !outer.1 && !inner.1 {
        return Terminator::Branch(builder.binary(BinaryOp::Or, outer.0, inner.0), [otherwise, both.clone()]);
    }
    let [a, b] =
        [outer, inner].map(|(test, holds)| if holds { test } else { builder.with_constant(BinaryOp::Xor, test, 1) });
    Terminator::Branch(builder.binary(BinaryOp::And, a, b), [both.clone(), otherwise])
}

fn is_same(function: &Function, a: Value, b: Value, depth: u32) -> bool {
    let (ours, theirs) = (&function.values[a], &function.values[b]);
    let is_alike =
        depth > 0 && ours.op.is_pure() && (ours.op, ours.ty) == (theirs.op, theirs.ty) && ours.args.len() <= 2;
    a == b || (is_alike && ours.args.iter().zip(&theirs.args).all(|(&a, &b)| is_same(function, a, b, depth - 1)))
}

/// Computes once more what two arms both compute.
fn recompute(builder: &mut Builder, a: Value, b: Value) -> Value {
    let (ours, theirs) = (builder.function.values[a].clone(), builder.function.values[b].clone());
    if a == b || ours.op.is_floating() {
        return a;
    }
    let args: Vec<Value> = ours.args.iter().zip(&theirs.args).map(|(&a, &b)| recompute(builder, a, b)).collect();
    builder.push_with(ours.op, ours.ty, &args, ours.flags & theirs.flags)
}

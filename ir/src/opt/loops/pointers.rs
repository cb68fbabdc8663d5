//! Makes a loop that walks a pointer up to an end count instead, so that its rounds can be bounded and unrolled.

use super::{CanonicalLoop, canonical_flow, canonical_loops};
use crate::analysis::{Decomposer, Homes, Linear, strip_offset};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, between_offsets, edge_mut, int_type};
use crate::opt::memory::build_sum;
use crate::{BinaryOp, Builder, Comparison, Function, Op, Terminator, Value};

/// Returns whether anything changed.
pub fn count_pointer_loops(function: &mut Function, scope: &Scope) -> bool {
    let is_pointer_test =
        |inst: &crate::Inst| matches!(inst.op, Op::Compare(_)) && function.type_of(inst.args[0]).space().is_some();
    if !function.values.values().any(is_pointer_test) {
        return false;
    }
    let flow = canonical_flow(function);
    let homes = Homes::new(function, &flow.cfg);
    let mut changed = false;
    for canonical in canonical_loops(function, &flow) {
        let is_invariant = |value| !flow.loops.contains(canonical.id, homes.of(value));
        if let Some(walk) = Walk::find(function, &canonical, &is_invariant, scope.pointer_bits()) {
            walk.count(function, &canonical, scope.pointer_bits());
            changed = true;
        }
    }
    changed
}

/// A latch that compares `pointer + lead` with a pointer that lies `distance` past the first one.
struct Walk {
    comparison: Comparison,
    is_left: bool,
    lead: i64,
    step: i64,
    distance: Linear,
    position: crate::Position,
}

impl Walk {
    fn find(
        function: &Function,
        canonical: &CanonicalLoop,
        is_invariant: &dyn Fn(Value) -> bool,
        pointer_bits: u32,
    ) -> Option<Self> {
        let Terminator::Branch(test, _) = function.blocks[canonical.latch()].terminator else { return None };
        let test = &function.values[test];
        let (Op::Compare(comparison), &[a, b]) = (test.op, &test.args[..]) else { return None };
        let (walker, end) = if is_invariant(b) { (a, b) } else { (b, a) };
        let (param, lead) = strip_offset(function, walker, pointer_bits);
        let (first, next) = canonical
            .recurrence(function, param)
            .filter(|_| function.type_of(a).space().is_some() && is_invariant(end))?;
        let (from, step) = strip_offset(function, next, pointer_bits);
        // The end is often written as the start plus a length, and the length is then all that is left.
        let opens = |value| function.type_of(value).space().is_some();
        let decomposer = Decomposer { function, pointer_bits, ranges: None, opens: &opens };
        let mut distance = decomposer.decompose(end);
        distance.add_multiple(&decomposer.decompose(first), -1);
        distance.normalize(pointer_bits);
        let is_in_one_object = !distance.terms.iter().any(|&(term, _)| opens(term.value()));
        (from == param && is_in_one_object).then_some(Self {
            comparison,
            is_left: walker == a,
            lead,
            step,
            distance,
            position: test.position,
        })
    }

    fn count(&self, function: &mut Function, canonical: &CanonicalLoop, pointer_bits: u32) {
        let offset = function.add_param(canonical.header, int_type(pointer_bits));
        let mut builder = Builder { function, block: canonical.preheader(), position: self.position };
        let (zero, distance) =
            (builder.constant(int_type(pointer_bits), 0), build_sum(&mut builder, &self.distance, pointer_bits));
        builder.block = canonical.latch();
        let [tested, next] =
            [self.lead, self.step].map(|amount| builder.with_constant(BinaryOp::Add, offset, amount as u64));
        let (a, b) = if self.is_left { (tested, distance) } else { (distance, tested) };
        let counted = builder.compare(between_offsets(self.comparison), a, b);
        if let Terminator::Branch(test, _) = &mut function.blocks[canonical.latch()].terminator {
            *test = counted;
        }
        edge_mut(function, canonical.entry).args.push(zero);
        edge_mut(function, canonical.back).args.push(next);
    }
}

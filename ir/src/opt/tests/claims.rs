//! Makes a kernel check, as it runs, all that the analyses say of it.

use crate::BinaryOp::*;
use crate::Comparison::*;
use crate::analysis::{Accesses, Flow, Object, Range, Ranges, touches};
use crate::opt::edit::{Emit, edge_mut};
use crate::{Builder, Cast, FuncId, Function, LaunchFacts, Module, Op, Space, Type, Value};

/// This far past each byte of a buffer lies one that tells whether the kernel has stored to it.
pub const SHADOW: u32 = super::ITEMS as u32 * super::programs::SHARE;

/// A claim that fails makes the kernel load from outside any object.
pub fn assert_claims(module: &mut Module, kernel: FuncId, facts: &LaunchFacts) {
    let (ranges, accesses) = (Ranges::new(module, kernel, facts), Accesses::new(module, kernel, facts));
    let (original, pointer_bits) = (module.functions[kernel].clone(), module.pointer_bits);
    let flow = Flow::new(&original);
    let mut checker = Checker { builder: Builder::new(&mut module.functions[kernel], Function::ENTRY), pointer_bits };
    for &block in flow.cfg.order() {
        checker.builder.block = block;
        checker.builder.function.blocks[block].body.clear();
        original.blocks[block].params.iter().for_each(|&param| checker.in_range(param, ranges.of(param)));
        for &value in &original.blocks[block].body {
            let inst = &original.values[value];
            inst.args.iter().for_each(|&arg| checker.in_range(arg, ranges.at(&original, arg, block)));
            let touched: Vec<_> = touches(&original, inst, pointer_bits).collect();
            for touch in touched
                .iter()
                .rev()
                .filter(|touch| original.type_of(inst.args[touch.operand]).space() == Some(Space::Global))
            {
                let access =
                    if touch.operand == 0 { accesses.get(kernel, value) } else { accesses.source(kernel, value) };
                if let Some(Object::Param(index)) = access.base.single() {
                    checker.at_offset(
                        inst.args[touch.operand],
                        original.blocks[Function::ENTRY].params[index],
                        access.offset,
                    );
                }
                checker.shadow(inst.args[touch.operand], touch.bytes, touch.writes, touch.reads && !access.after_store);
            }
            checker.builder.function.blocks[block].body.push(value);
            checker.in_range(value, ranges.of(value));
        }
    }
    for (id, data) in flow.loops.iter() {
        let Some(trips) = ranges.max_trip_count(data.header) else { continue };
        checker.builder.block = data.header;
        let (round, zero) =
            (checker.builder.function.add_param(data.header, Type::I64), checker.builder.constant(Type::I64, 0));
        let next = checker.builder.with_constant(Add, round, 1);
        checker.in_range(next, Range::wrapping(1, trips.into(), 64));
        for edge in flow.edges_to(&original, data.header) {
            edge_mut(checker.builder.function, edge).args.push(if flow.loops.contains(id, edge.0) {
                next
            } else {
                zero
            });
        }
    }
}

struct Checker<'a> {
    builder: Builder<'a>,
    pointer_bits: u32,
}

impl Checker<'_> {
    fn require(&mut self, holds: Value) {
        let buffer = self.builder.function.blocks[Function::ENTRY].params[0];
        let null = self.builder.constant(Type::ptr(Space::Global), 0);
        let pointer = self.builder.select(holds, buffer, null);
        self.builder.push_with(Op::Load { align: 1 }, Type::I8, &[pointer], crate::Flags::VOLATILE);
    }

    fn in_range(&mut self, value: Value, range: Range) {
        let ty = self.builder.function.type_of(value);
        if ty.is_vector() || !(ty.scalar.is_int() || ty == Type::BOOL) || range.is_full() {
            return;
        }
        let wide = match ty {
            Type::I64 => value,
            _ => {
                self.builder.cast(if ty == Type::BOOL { Cast::ZeroExtend } else { Cast::SignExtend }, Type::I64, value)
            }
        };
        let [min, max, ones] =
            [range.min as u64, range.max as u64, range.ones].map(|bits| self.builder.constant(Type::I64, bits));
        let known = self.builder.with_constant(And, wide, range.zeros | range.ones);
        let tests = [(SLe, min, wide), (SLe, wide, max), (Eq, known, ones)]
            .map(|(test, a, b)| self.builder.compare(test, a, b));
        let both = self.builder.binary(And, tests[0], tests[1]);
        let all = self.builder.binary(And, both, tests[2]);
        self.require(all);
    }

    fn at_offset(&mut self, pointer: Value, base: Value, range: Range) {
        let size = crate::opt::edit::int_type(self.pointer_bits);
        let [pointer, base] = [pointer, base].map(|pointer| self.builder.cast(Cast::Bits, size, pointer));
        let offset = self.builder.binary(Sub, pointer, base);
        self.in_range(offset, range);
    }

    fn shadow(&mut self, pointer: Value, bytes: u32, writes: bool, must_be_fresh: bool) {
        let [no, yes] = [0, 1].map(|bits| self.builder.constant(Type::I8, bits));
        for byte in 0..bytes {
            let mark = self.builder.offset(pointer, (SHADOW + byte).into(), self.pointer_bits);
            if must_be_fresh {
                let is_stored = self.builder.load(Type::I8, mark, 1);
                let is_fresh = self.builder.compare(Eq, is_stored, no);
                self.require(is_fresh);
            }
            if writes {
                self.builder.store(mark, yes, 1);
            }
        }
    }
}

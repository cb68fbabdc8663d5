//! Lowers V3D's own operations and its conditions to the working form, and folds what one instruction can do.

use cranelift_entity::{EntityRef, SecondaryMap};
use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type};
use quadrille_qpu_asm::v3d::{self, Flag, Flags, Unpack};
use quadrille_regalloc::fold::{fold, simplify};
use quadrille_regalloc::lir::FlagsId;
use quadrille_regalloc::lower::{self, Selector};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::lir::{Function, Guard, Inst, Kind, Own, Src, Step, Tests, Unpacks, V3d};
use crate::mir::{self, Alu, Condition, Operand, Reg, Relation, Sfu, Spread, Test, V3dOp};
use crate::selects::{gather_selects, sink_masks};

type Lowering = lower::Lowering<V3d>;

const MAGNITUDE: u32 = 0x7fff_ffff;

/// No instruction of the result reads more than `most_operands` values.
pub fn lower(source: &mir::Function, is_main: bool, register_args: usize, most_operands: u32) -> Function {
    let selection = Selection { most_operands: most_operands as usize, ..Selection::default() };
    let mut function = lower::lower(source, selection, is_main, register_args);
    join_rotations(&mut function);
    fold(&mut function, |folder, before, inst| {
        if inst.is_move()
            && inst.guard.is_some()
            && let Some(unpacks) = folder.absorb(before, inst)
        {
            inst.form = unpacks;
        }
    });
    sink_masks(&mut function);
    gather_selects(&mut function);
    function
}

/// Lets a broadcast do the constant rotation of its input.
fn join_rotations(function: &mut Function) {
    let mut rotations: FxHashMap<Src, [Src; 2]> = FxHashMap::default();
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        match (inst.kind, &inst.srcs[..]) {
            (Kind::Rotate, &[value, by @ Src::Const(_)]) => _ = rotations.insert(Src::Reg(inst.defs[0]), [value, by]),
            (Kind::Broadcast, [value]) if rotations.contains_key(value) => inst.srcs = rotations[value][..].into(),
            _ => {}
        }
    }
}

/// The one operation that does `alu`, if there is one.
pub fn opcode(alu: Alu) -> Option<v3d::Op> {
    use v3d::Op;
    Some(match alu {
        Alu::Move => Op::Mov,
        Alu::FAdd => Op::FAdd,
        Alu::FSub => Op::FSub,
        Alu::FMul => Op::FMul,
        Alu::FMin => Op::FMin,
        Alu::FMax => Op::FMax,
        Alu::Floor => Op::FFloor,
        Alu::Ceil => Op::FCeil,
        Alu::Trunc => Op::FTrunc,
        Alu::Rint => Op::FRound,
        Alu::FToI => Op::FToIz,
        Alu::FToU => Op::FToUz,
        Alu::IToF => Op::IToF,
        Alu::UToF => Op::UToF,
        Alu::Add => Op::Add,
        Alu::Sub => Op::Sub,
        Alu::Shr => Op::Shr,
        Alu::Asr => Op::Asr,
        Alu::Ror => Op::Ror,
        Alu::Shl => Op::Shl,
        Alu::Min => Op::Min,
        Alu::Max => Op::Max,
        Alu::UMin => Op::UMin,
        Alu::UMax => Op::UMax,
        Alu::And | Alu::AndBytes => Op::And,
        Alu::Or | Alu::OrBytes => Op::Or,
        Alu::Xor => Op::Xor,
        Alu::Not => Op::Not,
        Alu::Clz => Op::Clz,
        Alu::Mul24 => Op::UMul24,
        Alu::Widen => Op::FMov,
        Alu::Narrow => Op::VfPack,
        Alu::HalfMul => Op::VfMul,
        _ => return None,
    })
}

pub fn special_function(function: Sfu) -> v3d::Op {
    match function {
        Sfu::Recip => v3d::Op::Recip,
        Sfu::Rsqrt => v3d::Op::Rsqrt,
        Sfu::Exp2 => v3d::Op::Exp,
        Sfu::Log2 => v3d::Op::Log,
    }
}

/// A test passes where this operation leaves `flag` equal to `set`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Comparison {
    op: v3d::Op,
    inputs: [Src; 2],
    unpacks: Unpacks,
    flag: Flag,
    set: bool,
}

impl Comparison {
    fn of_word(word: Src, flag: Flag, set: bool) -> Comparison {
        Comparison { op: v3d::Op::Mov, inputs: [word, Src::None], unpacks: Unpacks::default(), flag, set }
    }
}

#[derive(Default)]
struct Selection {
    most_operands: usize,
    /// For a float that the unpacker can make of another value, that one.
    packed: SecondaryMap<Reg, Option<(Reg, Unpack)>>,
    /// For a value that is the upper half of another, that one.
    whole: SecondaryMap<Reg, Option<Reg>>,
    /// Flags, by those that they update and the comparison that they add.
    known_flags: FxHashMap<(Option<(FlagsId, bool)>, Comparison), FlagsId>,
}

impl Selection {
    /// Reads magnitudes and halves through the unpacker.
    fn unpacked(&self, inputs: [Src; 2]) -> ([Src; 2], Unpacks) {
        let packed = inputs.map(|input| self.packed[input.reg()?]);
        (
            [0, 1].map(|i| packed[i].map_or(inputs[i], |it| Src::Reg(it.0))),
            packed.map(|it| it.map_or(Unpack::None, |it| it.1)),
        )
    }

    fn compute(&mut self, out: &mut Lowering, op: Alu, inputs: [Src; 2]) -> Src {
        let result = out.function.regs.push(Spread::Varying);
        self.emit(out, op, inputs, result)
    }

    /// Returns what stands for `result`.
    fn emit(&mut self, out: &mut Lowering, op: Alu, [a, b]: [Src; 2], result: Reg) -> Src {
        let mut shifted = |op, count| self.compute(out, op, [a, Src::Const(count)]);
        let (op, inputs) = match op {
            Alu::Byte(3) => (Alu::Shr, [a, Src::Const(24)]),
            Alu::Byte(0) => (Alu::And, [a, Src::Const(0xff)]),
            Alu::Byte(byte) => (Alu::And, [shifted(Alu::Shr, 8 * u32::from(byte)), Src::Const(0xff)]),
            Alu::Half(0) => (Alu::Asr, [shifted(Alu::Shl, 16), Src::Const(16)]),
            Alu::Half(_) => (Alu::Asr, [a, Src::Const(16)]),
            _ => (op, [a, b]),
        };
        let (op, inputs) = simplify(op, inputs, false);
        let (inputs, unpacks) = match (op, inputs) {
            (Alu::Move, [value, _]) => return value,
            (Alu::FAdd | Alu::FSub | Alu::FMul | Alu::FMin | Alu::FMax, _) => self.unpacked(inputs),
            (Alu::And, [value, Src::Const(MAGNITUDE)]) => {
                self.packed[result] = value.reg().map(|value| (value, Unpack::Abs));
                (inputs, Unpacks::default())
            }
            (Alu::Shr, [value, Src::Const(count)]) if count % 32 == 16 => {
                self.whole[result] = value.reg();
                (inputs, Unpacks::default())
            }
            (Alu::Widen, [half, _]) => {
                let whole = half.reg().and_then(|half| self.whole[half]);
                let (word, unpack) = whole.map_or((half, Unpack::Low), |whole| (Src::Reg(whole), Unpack::High));
                self.packed[result] = word.reg().map(|word| (word, unpack));
                ([word, Src::None], [unpack, Unpack::None])
            }
            _ => (inputs, Unpacks::default()),
        };
        out.push(Kind::Alu(op), &inputs, &[result]).form = unpacks;
        Src::Reg(result)
    }

    fn comparison(&mut self, out: &mut Lowering, test: &Test) -> Comparison {
        use v3d::Op;
        let [a, b] = test.inputs.map(|input| out.src(&input));
        let word = |word, flag| Comparison::of_word(word, flag, test.holds);
        let of = |op, inputs, flag| Comparison { op, inputs, ..word(a, flag) };
        let floats = |flag| {
            let (inputs, unpacks) = self.unpacked([a, b]);
            Comparison { unpacks, ..of(Op::FCmp, inputs, flag) }
        };
        match test.relation {
            Relation::Mask => word(a, Flag::Negative),
            Relation::Equal if b == Src::Const(0) => word(a, Flag::Zero),
            Relation::Equal => of(Op::Sub, [a, b], Flag::Zero),
            Relation::SignedLess if b == Src::Const(0) => word(a, Flag::Negative),
            Relation::SignedLess => of(Op::Min, [b, a], Flag::Carry),
            Relation::UnsignedLess => of(Op::Sub, [a, b], Flag::Carry),
            Relation::Carries => of(Op::Add, [a, b], Flag::Carry),
            Relation::Odd => Comparison { set: !test.holds, ..of(Op::And, [a, Src::Const(1)], Flag::Zero) },
            Relation::Zero(alu) | Relation::Negative(alu) => {
                let flag = if test.relation == Relation::Zero(alu) { Flag::Zero } else { Flag::Negative };
                let (simple, inputs) = simplify(alu, [a, b], false);
                match opcode(simple) {
                    Some(op) => of(op, inputs, flag),
                    None => word(self.compute(out, alu, [a, b]), flag),
                }
            }
            Relation::FloatEqual => floats(Flag::Zero),
            Relation::FloatLess => floats(Flag::Negative),
            Relation::FloatAtMost => floats(Flag::Carry),
            Relation::FlushedLess | Relation::MagnitudeLess => unreachable!("V3D compares floats as IEEE 754 does"),
        }
    }

    /// Adds `inst`, to run where all the comparisons pass or with `invert` where any fails.
    fn guard(&mut self, out: &mut Lowering, mut inst: Inst, comparisons: &[Comparison], invert: bool) {
        // The flags so far, and whether A is set where the comparisons pass.
        let mut before: Option<(FlagsId, bool)> = None;
        for &comparison in comparisons {
            let Comparison { op, inputs, unpacks, flag, set } = comparison;
            let flags = before.map_or(Flags::Push(flag), |(_, is_set)| Flags::Update {
                nor: !is_set,
                inverted: set != is_set,
                flag,
            });
            // A push is the same for a test and for its opposite.
            let key = (before, Comparison { set: set || before.is_none(), ..comparison });
            let id = *self.known_flags.entry(key).or_insert_with(|| {
                let prefix = before.map(|(id, _)| id);
                let mut steps = prefix.map(|id| out.function.flags[id as usize].steps.clone()).unwrap_or_default();
                steps.push(Step { op, unpacks, flags });
                out.function.add_flags(Tests { steps, prefix })
            });
            before = Some((id, set || before.is_some()));
            inst.srcs.extend(inputs);
        }
        inst.guard = before.map(|(flags, set)| Guard { flags, flag: (), set: set != invert });
        out.block.insts.push(inst);
    }

    /// One comparison that stands for them all, through a mask that is narrowed by each in turn.
    fn condensed(&mut self, out: &mut Lowering, comparisons: &[Comparison]) -> Comparison {
        let mut mask = out.in_register(Src::Const(u32::MAX));
        for comparison in comparisons {
            let narrowed = out.function.regs.push(Spread::Varying);
            let clear = Inst::new(Kind::Alu(Alu::Move), &[Src::Const(0), Src::None, mask], &[narrowed], out.origin);
            self.guard(out, clear, std::slice::from_ref(comparison), true);
            mask = Src::Reg(narrowed);
        }
        Comparison::of_word(mask, Flag::Negative, true)
    }
}

fn thread_number(out: &mut Lowering) -> Reg {
    let fresh = out.function.regs.next_key();
    let enter = &mut out.function.blocks.first_mut().unwrap_or(&mut out.block).insts[0];
    if enter.defs.is_empty() {
        enter.defs.push(fresh);
    }
    let number = enter.defs[0];
    if number.index() == out.function.regs.len() {
        out.function.regs.push(Spread::Uniform);
    }
    number
}

impl Selector<V3d> for Selection {
    type Op = V3dOp;

    fn alu(&mut self, out: &mut Lowering, op: Alu, inputs: [Src; 2], result: Reg) {
        let value = self.emit(out, op, inputs, result);
        out.alias(result, value);
    }

    fn sfu(&mut self, out: &mut Lowering, function: Sfu, input: Src, result: Reg) {
        out.push(Kind::Chip(Own::Sfu(special_function(function))), &[input], &[result]);
    }

    fn show(&mut self, out: &mut Lowering, value: Src) {
        out.push(Kind::Chip(Own::Show), &[value], &[]);
    }

    fn own(&mut self, out: &mut Lowering, op: &V3dOp, results: &[Reg]) {
        let mut plain = |own, srcs: &[Operand]| {
            let srcs = out.srcs(srcs);
            out.push(Kind::Chip(own), &srcs, results);
        };
        let (access, kind, address, data, condition) = match op {
            V3dOp::Load { kind, address, condition, .. } => (Access::Load, *kind, address, &[][..], condition),
            V3dOp::Store { kind, address, values, condition } => {
                (Access::Store, *kind, address, &values[..], condition)
            }
            V3dOp::Atomic { access, address, operands, condition } => {
                (*access, if operands.len() == 2 { Type::Vec2 } else { Type::Word }, address, &operands[..], condition)
            }
            V3dOp::ThreadNumber => {
                let number = thread_number(out);
                return out.alias(results[0], Src::Reg(number));
            }
            V3dOp::Fence => return plain(Own::Fence, &[]),
            V3dOp::Barrier => return plain(Own::Barrier, &[]),
            V3dOp::UniformSeek(address) => return plain(Own::UniformSeek, &[*address]),
            V3dOp::UniformRead => return plain(Own::UniformRead, &[]),
            V3dOp::Yield => return plain(Own::Yield, &[]),
        };
        let is_ordered = !matches!(op, V3dOp::Load { is_ordered: false, .. });
        let own = Own::Lookup { lookup: Lookup { access, kind, by_quad: false }, is_ordered };
        let mut inst = Inst::new(Kind::Chip(own), &[out.src(address), Src::None, Src::None], results, out.origin);
        inst.srcs.extend(data.iter().map(|word| out.src(word)));
        match condition {
            Some(condition) => self.guarded(out, inst, condition, false),
            None => out.block.insts.push(inst),
        }
    }

    fn guarded(&mut self, out: &mut Lowering, inst: Inst, condition: &Condition, invert: bool) {
        let comparisons: SmallVec<[Comparison; 2]> =
            condition.tests.iter().map(|test| self.comparison(out, test)).collect();
        let tested = comparisons.iter().flat_map(|comparison| comparison.inputs).filter_map(Src::reg);
        // A conditional move may yet take on an operation with two inputs.
        if tested.chain(inst.uses()).count() + usize::from(inst.is_move()) * 2 > self.most_operands {
            let all = self.condensed(out, &comparisons);
            return self.guard(out, inst, &[all], invert);
        }
        self.guard(out, inst, &comparisons, invert);
    }
}

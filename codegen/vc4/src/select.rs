//! Lowers the VideoCore IV's own operations and its conditions to the working form.

use cranelift_entity::EntitySet;
use quadrille_regalloc::fold::{fold, simplify};
use quadrille_regalloc::lower::{self, Selector};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::lir::{FlagsId, Function, Guard, Inst, Kind, Own, Sink, Src, Sync, Tests, UNIFORM, Vc4};
use crate::mir::{self, Alu, Chain, Condition, Flag, Operand, Reg, Relation, Sfu, Spread, Test, Vc4Op};

type Lowering = lower::Lowering<Vc4>;

pub fn lower(source: &mir::Function, is_main: bool, register_args: usize) -> Function {
    let known_flags = FxHashMap::with_capacity_and_hasher(source.regs.len() / 4, Default::default());
    let selection = Selection { computed: EntitySet::with_capacity(source.regs.len()), known_flags };
    let mut function = lower::lower(source, selection, is_main, register_args);
    fold(&mut function, crate::fold::fold);
    function
}

/// What sets flags apart: the `prefix`, `chain` and `carry` of their [`Tests`], and the last test with its inputs.
type LastTest = (Option<FlagsId>, Option<(Flag, bool)>, bool, Alu, [Src; 2]);

struct Selection {
    /// The results of ALU operations.
    computed: EntitySet<Reg>,
    known_flags: FxHashMap<LastTest, FlagsId>,
}

fn send(out: &mut Lowering, sink: Sink, value: Src, defs: &[Reg]) {
    out.push(Kind::Alu(Alu::Move), &[value, Src::None], defs).form.sink = sink;
}

/// A request, then the instruction that takes its result. A token ties the two together.
fn request(out: &mut Lowering, sink: Sink, input: Src, result: Own, defs: &[Reg]) {
    let token = out.function.regs.push(Spread::Varying);
    send(out, sink, input, &[token]);
    out.push(Kind::Chip(result), &[Src::Reg(token)], defs);
}

impl Selector<Vc4> for Selection {
    type Op = Vc4Op;

    fn alu(&mut self, out: &mut Lowering, op: Alu, inputs: [Src; 2], result: Reg) {
        self.computed.insert(result);
        match simplify(op, inputs, false) {
            (Alu::Move, [value, _]) => out.alias(result, value),
            (op, inputs) => _ = out.push(Kind::Alu(op), &inputs, &[result]),
        }
    }

    fn sfu(&mut self, out: &mut Lowering, function: Sfu, input: Src, result: Reg) {
        request(out, Sink::Sfu(mir::special_function(function)), input, Own::SfuResult, &[result]);
    }

    fn show(&mut self, out: &mut Lowering, value: Src) {
        send(out, Sink::Shown, value, &[]);
    }

    fn own(&mut self, out: &mut Lowering, op: &Vc4Op, results: &[Reg]) {
        let (own, srcs) = match op {
            Vc4Op::TmuLoad(address) => return request(out, Sink::Tmu(0), out.src(address), Own::TmuResult(0), results),
            Vc4Op::UniformSeek(address) => return send(out, Sink::UniformAddress, out.src(address), &[]),
            Vc4Op::UniformRead => return send(out, Sink::None, UNIFORM, results),
            Vc4Op::VpmWrite { setup, values } => (Own::VpmWrite, out.srcs([setup].into_iter().chain(values))),
            Vc4Op::VpmRead { setup } => (Own::VpmRead, out.srcs([setup])),
            Vc4Op::DmaStore { setup, stride, address } => (Own::DmaStore, out.srcs([setup, stride, address])),
            Vc4Op::DmaLoad { setup, pitch, address } => (Own::DmaLoad, out.srcs(pitch.iter().chain([setup, address]))),
            Vc4Op::DmaStoreWait => (Own::Sync(Sync::StoreWait), Vec::new()),
            Vc4Op::DmaLoadWait => (Own::Sync(Sync::LoadWait), Vec::new()),
            Vc4Op::MutexAcquire => (Own::Sync(Sync::Acquire), Vec::new()),
            Vc4Op::MutexRelease => (Own::Sync(Sync::Release), Vec::new()),
            Vc4Op::CallRoutine(address) => (Own::CallRoutine, out.srcs([address])),
        };
        out.push(Kind::Chip(own), &srcs, results);
    }

    fn guarded(&mut self, out: &mut Lowering, mut inst: Inst, condition: &Condition, invert: bool) {
        let Chain { steps, flag, set } = match condition.tests[..] {
            // The operation that computes a mask can set N itself. Otherwise C is what comparisons chain on.
            [Test { relation: Relation::Mask, inputs: [mask @ Operand::Reg(reg), _], holds }]
                if self.computed.contains(reg) =>
            {
                Chain { steps: [(Alu::Move, [mask; 2])][..].into(), flag: Flag::Negative, set: holds }
            }
            _ => Chain::of(condition).expect("only tests with a flag in common are joined"),
        };
        let carry = flag == Flag::Carry;
        let mut tests = Tests { ops: SmallVec::new(), chain: None, carry, prefix: None };
        let mut flags = 0;
        for (op, pair) in steps {
            let (op, pair) = simplify(op, pair.map(|input| out.src(&input)), carry);
            tests.ops.push(op);
            let entry = self.known_flags.entry((tests.prefix, tests.chain, carry, op, pair));
            flags = *entry.or_insert_with(|| out.function.add_flags(tests.clone()));
            pair.into_iter().for_each(|input| inst.srcs.push(input));
            (tests.chain, tests.prefix) = (Some((flag, set)), Some(flags));
        }
        inst.guard = Some(Guard { flags, flag, set: set != invert });
        out.block.insts.push(inst);
    }
}

//! What the lane compiler asks of the chip. Each runner is a hardware thread.

use quadrille_codegen_v3d::mir::V3dOp;
use quadrille_ir::{AtomicOp, Value};
use quadrille_lanes::abi::{CONTROL_WORDS, ContextWord, Parameter};
use quadrille_lanes::emit::Span;
use quadrille_lanes::fuel::{Cost, Tariff};
use quadrille_lanes::{Chip, Isa, Tiling};
use quadrille_mir::{Alu, Condition, Op, Operand, Spread};
use quadrille_qpu_asm::v3d::tmu::Type;

use super::plan::{MAX_TEAM_SIZE, Plan};
use super::{cost, memory};

pub type Access = quadrille_lanes::memory::Access<Plan>;
pub type Lowerer<'a, 'p> = quadrille_lanes::Lowerer<'a, 'p, Plan>;

/// Where a thread stores a [`Status`] as the last thing that it does. Linux does not say if it has reset the GPU.
pub const STATUS: ContextWord = ContextWord::Own(0);
/// How often the thread has started. After a reset for another process's fault, Linux runs a job again from its start.
pub const STARTS: ContextWord = ContextWord::Own(1);
/// A team's control words start here, in the context of its first thread.
pub const CONTROL: ContextWord = ContextWord::Own(2);

#[derive(Clone, Copy)]
pub enum Status {
    Finished = 1,
    Yielded = 2,
}

pub struct V3d;

impl Isa for V3d {
    type Op = V3dOp;

    const HAS_IEEE_FLOATS: bool = true;
    const TARIFF: Tariff = cost::TARIFF;

    fn has(alu: Alu) -> bool {
        matches!(alu, Alu::Mul | Alu::UMin | Alu::UMax)
    }

    fn can_test(_: &Condition) -> bool {
        true
    }

    fn load_constant(address: Operand) -> V3dOp {
        V3dOp::Load { kind: Type::Word, address, condition: None, is_ordered: false }
    }

    fn cost(op: &Op<V3dOp>, _: usize, _: &mut bool) -> Cost {
        cost::of_op(op)
    }
}

fn store_word(l: &mut Lowerer, base: Operand, offset: u32, value: Operand) {
    let address = l.e.offset_for_io(base, offset);
    l.e.effect(V3dOp::Store { kind: Type::Word, address, values: [value][..].into(), condition: None });
    l.e.charge(cost::of_lines(1, true));
}

fn report(l: &mut Lowerer, status: Status) {
    store_word(l, l.context, STATUS.offset(), Operand::Const(status as u32));
}

impl Chip for Plan {
    type Isa = V3d;
    type State = ();
    type Window = std::convert::Infallible;
    type Routine = std::convert::Infallible;
    type Run = ();

    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn checks_barriers(&self) -> bool {
        self.checks_barriers
    }

    fn max_team_size(&self) -> u32 {
        MAX_TEAM_SIZE
    }

    fn max_teams(&self, team_size: u32) -> u32 {
        Plan::max_teams(self, team_size)
    }

    fn context(l: &mut Lowerer) -> Operand {
        let thread = l.e.effect_with(V3dOp::ThreadNumber, &[Spread::Uniform])[0];
        l.e.assume_span(thread, Span::up_to(u16::MAX.into()));
        let offset = l.e.multiply(thread, Operand::Const(ContextWord::table_bytes(&l.tiling)));
        let first = l.program.parameter(Parameter::Contexts);
        l.context = l.e.add(first, offset);
        memory::prefetch_code(l, thread);
        let earlier = l.rare_context_word(STARTS);
        let starts = l.e.add_const(earlier, 1);
        store_word(l, l.context, STARTS.offset(), starts);
        l.context
    }

    fn load(l: &mut Lowerer, load: Value, access: &Access, batch: usize, mask: Operand) -> Vec<Operand> {
        memory::load(l, load, access, batch, mask)
    }

    fn store(l: &mut Lowerer, store: Value) {
        memory::store(l, store);
    }

    fn atomic(l: &mut Lowerer, atomic: Value, op: AtomicOp) -> Vec<Operand> {
        memory::atomic(l, atomic, op)
    }

    fn fence(l: &mut Lowerer) {
        l.e.effect(V3dOp::Fence);
    }

    fn meet(l: &mut Lowerer) {
        l.e.effect(V3dOp::Barrier);
    }

    fn write_control(l: &mut Lowerer, index: u32, value: Operand) {
        let first = l.rare_context_word(ContextWord::Control);
        store_word(l, first, 4 * index, value);
    }

    fn read_controls(l: &mut Lowerer) -> Vec<Operand> {
        let address = l.context_word(ContextWord::Control);
        let load = V3dOp::Load { kind: Type::Vec2, address, condition: None, is_ordered: true };
        l.e.effect_with(load, &[Spread::Uniform; CONTROL_WORDS as usize])
    }

    fn record_fault(l: &mut Lowerer, code: Operand) {
        let address = l.rare_context_word(ContextWord::FaultAddress);
        store_word(l, address, 0, code);
    }

    fn suspend(l: &mut Lowerer) {
        report(l, Status::Yielded);
        l.e.effect(V3dOp::Yield);
    }

    fn finish(l: &mut Lowerer) {
        report(l, Status::Finished);
    }

    /// The host resumes no launch that has a fault.
    fn abandon(l: &mut Lowerer) {
        Self::suspend(l);
    }
}

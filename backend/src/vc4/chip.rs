//! What the lane compiler asks of the chip. Each runner is a QPU.

use std::cell::OnceCell;
use std::rc::Rc;

use quadrille_codegen_vc4::mir::{Alu, Block, Chain, Condition, Op, Opcodes, Operand, Spread, Vc4Op};
use quadrille_ir::analysis::{Base, Object};
use quadrille_ir::{AtomicOp, BinaryOp, Space, Value};
use quadrille_lanes::abi::{CONTROL_WORDS, ContextWord, POINTER_ORIGIN, Parameter};
use quadrille_lanes::fuel::{Cost, Tariff};
use quadrille_lanes::{Chip, Isa, Tiling, is_rounded};
use rustc_hash::FxHashMap;

use super::cost::{self, Level};
use super::memory::{self, DeferredRows, Poll, Routine, Window, rows};
use super::plan::{Plan, QPUS, Resident};
use super::rounding::Run;
use super::speculation::whole_rounded;

pub type Access = quadrille_lanes::memory::Access<Plan>;
pub type Emitter = quadrille_lanes::emit::Emitter<Vc4>;
pub type Lowerer<'a, 'p> = quadrille_lanes::Lowerer<'a, 'p, Plan>;

/// The first of the VPM rows through which the QPU's DMA passes.
pub const STAGING_ROW: ContextWord = ContextWord::Own(0);
pub const BARRIER_ROUTINE: ContextWord = ContextWord::Own(1);
pub const YIELD_ROUTINE: ContextWord = ContextWord::Own(2);
pub const FINISH_ROUTINE: ContextWord = ContextWord::Own(3);

pub struct Vc4;

impl Isa for Vc4 {
    type Op = Vc4Op;

    const HAS_IEEE_FLOATS: bool = false;
    const TARIFF: Tariff = Level::L2.tariff();

    fn has(alu: Alu) -> bool {
        alu.opcodes() != (None, None)
    }

    fn can_test(condition: &Condition) -> bool {
        Chain::of(condition).is_some()
    }

    fn load_constant(address: Operand) -> Vc4Op {
        Vc4Op::TmuLoad(address)
    }

    fn cost(op: &Op, results: usize, holds_mutex: &mut bool) -> Cost {
        let cost = cost::of_op(op, results, *holds_mutex);
        if let Op::Chip(own @ (Vc4Op::MutexAcquire | Vc4Op::MutexRelease)) = op {
            *holds_mutex = *own == Vc4Op::MutexAcquire;
        }
        cost
    }
}

#[derive(Default)]
pub struct State {
    pub deferred: Option<DeferredRows>,
    /// Whether the function is better off without short runs in the uniform stream.
    pub spares_stream: OnceCell<bool>,
    pub poll: OnceCell<Option<Rc<Poll>>>,
    /// VPM rows that one block has read since the last write, by set-up word.
    pub row_cache: FxHashMap<(Block, Operand, u32), Operand>,
}

fn resident_of(l: &Lowerer, access: Value) -> Option<Resident> {
    let Base::Objects(objects) = &l.source.accesses.get(l.id, access).base else { return None };
    l.plan.residents.iter().copied().find(|resident| objects[..] == [Object::Param(resident.arg as _)])
}

fn call_rare_routine(l: &mut Lowerer, routine: ContextWord) {
    let address = l.rare_context_word(routine);
    l.e.effect(Vc4Op::CallRoutine(address));
}

impl Chip for Plan {
    type Isa = Vc4;
    type State = State;
    type Window = Window;
    type Routine = Routine;
    type Run = Run;

    fn tiling(&self) -> Tiling {
        self.tiling
    }

    fn checks_barriers(&self) -> bool {
        self.checks_barriers
    }

    fn max_team_size(&self) -> u32 {
        QPUS
    }

    fn max_teams(&self, team_size: u32) -> u32 {
        Plan::max_teams(self, team_size)
    }

    fn context(l: &mut Lowerer) -> Operand {
        l.e.effect_with(Vc4Op::UniformRead, &[Spread::Uniform])[0]
    }

    fn binary(l: &mut Lowerer, op: BinaryOp, operands: [Operand; 2]) -> Option<Operand> {
        is_rounded(quadrille_ir::Op::Binary(op)).then(|| whole_rounded(l, op, operands))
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
        l.own.row_cache.clear();
        l.e.effect(Vc4Op::DmaStoreWait);
    }

    fn flush_stores(l: &mut Lowerer) {
        memory::flush_stores(l);
    }

    fn forget_memory(l: &mut Lowerer) {
        l.own.row_cache.clear();
    }

    fn has_local_window(&self) -> bool {
        self.local_rows > 0
    }

    fn is_resident(l: &Lowerer, access: Value) -> bool {
        resident_of(l, access).is_some()
    }

    fn window(l: &mut Lowerer, access: Value) -> Option<Window> {
        match l.space_of(access) {
            Some(Space::Private) => None,
            Some(Space::Local) => l.plan.has_local_window().then(|| Window {
                first_row: l.context_word(ContextWord::LocalBase),
                rows: l.plan.local_rows,
                origin: Operand::Const(POINTER_ORIGIN),
                is_shared: l.has_teammates(),
            }),
            _ => resident_of(l, access).map(|resident| Window {
                first_row: Operand::Const(resident.first_row),
                rows: resident.rows(),
                origin: l.program.parameter(Parameter::ArgPointer(resident.arg)),
                is_shared: true,
            }),
        }
    }

    fn arrive(l: &mut Lowerer, barrier: Value) {
        memory::close_poll(l, Some(barrier));
    }

    fn publish(l: &mut Lowerer) {
        if l.plan.has_local_window() {
            let row = l.context_word(ContextWord::LocalBase);
            rows::publish(&mut l.e, row);
        } else if let Some(resident) = l.plan.residents.first() {
            rows::publish(&mut l.e, Operand::Const(resident.first_row));
        }
    }

    fn meet(l: &mut Lowerer) {
        let routine = l.context_word(BARRIER_ROUTINE);
        l.e.effect(Vc4Op::CallRoutine(routine));
    }

    fn write_control(l: &mut Lowerer, index: u32, value: Operand) {
        let first = l.context_word(ContextWord::Control);
        let row = l.e.add_const(first, index);
        rows::locked_if(&mut l.e, true, |e| {
            rows::write(e, row, &[value]);
            rows::publish(e, row);
        });
    }

    fn read_controls(l: &mut Lowerer) -> Vec<Operand> {
        let first = l.context_word(ContextWord::Control);
        rows::locked_if(&mut l.e, l.plan.locks_shared_reads(), |e| {
            rows::read(e, first, CONTROL_WORDS as usize, Spread::Uniform)
        })
    }

    fn record_fault(l: &mut Lowerer, code: Operand) {
        let staging = l.context_word(STAGING_ROW);
        l.call_routine(Routine::Fault, &[l.context, staging, code]);
    }

    fn suspend(l: &mut Lowerer) {
        call_rare_routine(l, YIELD_ROUTINE);
    }

    fn finish(l: &mut Lowerer) {
        memory::close_poll(l, None);
        call_rare_routine(l, FINISH_ROUTINE);
    }

    fn abandon(l: &mut Lowerer) {
        call_rare_routine(l, FINISH_ROUTINE);
    }
}

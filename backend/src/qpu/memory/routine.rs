//! Sequences that are too long to repeat at every access. A program gets one copy of each that it uses.

use quadrille_qpu_asm::setup::Width;
use quadrille_regalloc::mir::{self, Op, Operand, Spread};

use super::atomic::Update;
use super::dma::{self, Block, Run};
use super::{rows, window};
use crate::qpu::abi::ContextWord;
use crate::qpu::emit::{Emitter, Hoisting};
use crate::qpu::fuel::Bill;
use crate::qpu::lower::Lowerer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// Takes the context, the staging row and a fault code.
    Fault,
    /// These three take the staging row, addresses and a mask, then their operands.
    Scatter {
        width: Width,
        bytes: u32,
    },
    Gather {
        words: u32,
    },
    Update(Update),
    /// These two take set-up words and offsets; the second then a mask and its operands.
    WindowGather {
        is_locked: bool,
    },
    WindowUpdate {
        update: Update,
        is_shared: bool,
        reads: bool,
    },
    /// IEEE arithmetic on any two floats.
    Sum,
    Product,
}

#[derive(Clone)]
pub struct Compiled {
    id: mir::FuncId,
    takes: Vec<bool>,
    results: usize,
    bill: Bill,
    pub(super) origin: u32,
}

impl Routine {
    fn inputs(self) -> Vec<Spread> {
        let (uniform, varying) = match self {
            Self::Fault => (3, 0),
            Self::Scatter { bytes, .. } => (1, 2 + bytes.div_ceil(4) as usize),
            Self::Gather { .. } => (1, 2),
            Self::Update(update) => (1, 2 + update.operands()),
            Self::WindowGather { .. } | Self::Sum | Self::Product => (0, 2),
            Self::WindowUpdate { update, .. } => (0, 3 + update.operands()),
        };
        [vec![Spread::Uniform; uniform], vec![Spread::Varying; varying]].concat()
    }

    fn emit(self, e: &mut Emitter, inputs: &[Operand]) -> Vec<Operand> {
        match self {
            Self::Fault => {
                let entry = e.add_const(inputs[0], ContextWord::FaultAddress.offset());
                let block = Block::columns(e.tmu_load(entry), Run::word(inputs[2]), 1, 4);
                dma::store(e, inputs[1], &block);
                Vec::new()
            }
            Self::Scatter { width, bytes } => {
                dma::scatter(e, inputs[0], inputs[1], inputs[2], &Run { values: inputs[3..].to_vec(), width, bytes });
                Vec::new()
            }
            Self::Gather { words } => dma::gather(e, inputs[0], inputs[1], inputs[2], words),
            Self::Update(update) => {
                let update = |e: &mut Emitter, old| update.apply(e, old, &inputs[3..]);
                vec![dma::update_each(e, inputs[0], inputs[1], inputs[2], update)]
            }
            Self::Sum => vec![e.whole_sum([inputs[0], inputs[1]])],
            Self::Product => vec![e.whole_product([inputs[0], inputs[1]])],
            Self::WindowGather { is_locked } => {
                vec![rows::locked_if(e, is_locked, |e| window::gather(e, inputs[0], inputs[1]))]
            }
            Self::WindowUpdate { update, is_shared, reads } => {
                Vec::from_iter(Some(window::update_each(e, update, is_shared, inputs)).filter(|_| reads))
            }
        }
    }
}

impl Lowerer<'_, '_> {
    pub fn call_routine(&mut self, routine: Routine, inputs: &[Operand]) -> Vec<Operand> {
        let compiled = self.program.routines.entry(routine).or_insert_with(|| {
            // Hoisting would hold registers that the caller then has to give up.
            let mut e = Emitter::new(Hoisting::None, None);
            e.origin = self.e.origin;
            let inputs: Vec<Operand> = routine.inputs().into_iter().map(|spread| e.input(spread)).collect();
            let results = routine.emit(&mut e, &inputs);
            let (count, bill) = (results.len(), e.bill());
            let (function, ledger, takes) = e.finish(results);
            self.program.ledgers.push(ledger);
            Compiled {
                id: self.program.mir.functions.push(function),
                takes,
                results: count,
                bill,
                origin: self.e.origin,
            }
        });
        let args = inputs.iter().zip(&compiled.takes).filter_map(|(&input, &taken)| taken.then_some(input)).collect();
        self.e.charge_call(compiled.bill);
        self.e.effect_with(Op::Call { callee: compiled.id, args }, &vec![Spread::Varying; compiled.results])
    }
}

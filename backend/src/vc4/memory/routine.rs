//! Sequences that are too long to repeat at every access. A program gets one copy of each that it uses.

use quadrille_codegen_vc4::mir::{Operand, Spread};
use quadrille_lanes::abi::ContextWord;
use quadrille_lanes::emit::ZERO;
use quadrille_qpu_asm::setup::Width;

use super::atomic::Update;
use super::dma::{self, Block, Run};
use super::{rows, tally, window};
use crate::vc4::chip::{Emitter, Vc4};
use crate::vc4::nearest;
use crate::vc4::outlining::Rounded;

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
    /// Takes offsets in a window.
    Count {
        rows: u32,
    },
    /// Takes its first row, and what that gave.
    AddCounts {
        rows: u32,
        amount: u32,
        is_shared: bool,
    },
    /// IEEE arithmetic on any two floats.
    Sum,
    Product,
    Rounded(Rounded),
}

impl quadrille_lanes::Routine<Vc4> for Routine {
    fn inputs(self) -> Vec<Spread> {
        let (uniform, varying) = match self {
            Self::Fault => (3, 0),
            Self::Scatter { bytes, .. } => (1, 2 + bytes.div_ceil(4) as usize),
            Self::Gather { .. } => (1, 2),
            Self::Count { .. } => (0, 1),
            Self::AddCounts { rows, .. } => (1, tally::words_for(rows)),
            Self::Update(update) => (1, 2 + update.operands()),
            Self::WindowGather { .. } | Self::Sum | Self::Product => (0, 2),
            Self::Rounded(rounded) => (0, 2 * rounded.width),
            Self::WindowUpdate { update, .. } => (0, 3 + update.operands()),
        };
        [vec![Spread::Uniform; uniform], vec![Spread::Varying; varying]].concat()
    }

    fn emit(self, e: &mut Emitter, inputs: &[Operand]) -> Vec<Operand> {
        match self {
            Self::Fault => {
                let entry = e.add_const(inputs[0], ContextWord::FaultAddress.offset());
                let block = Block::columns(e.load_constant(entry), Run::word(inputs[2]), 1, 4);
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
            Self::Count { rows } => tally::count(e, inputs[0], &vec![ZERO; tally::words_for(rows)]),
            Self::AddCounts { rows, amount, is_shared } => {
                tally::add_counts(e, inputs, rows, amount, is_shared);
                Vec::new()
            }
            Self::Sum => vec![nearest::whole_sum(e, [inputs[0], inputs[1]])],
            Self::Rounded(rounded) => rounded.emit(e, inputs),
            Self::Product => vec![nearest::whole_product(e, [inputs[0], inputs[1]])],
            Self::WindowGather { is_locked } => {
                vec![rows::locked_if(e, is_locked, |e| window::gather(e, inputs[0], inputs[1]))]
            }
            Self::WindowUpdate { update, is_shared, reads } => {
                Vec::from_iter(Some(window::update_each(e, update, is_shared, inputs)).filter(|_| reads))
            }
        }
    }
}

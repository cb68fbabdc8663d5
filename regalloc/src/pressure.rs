//! How many registers machine IR will need, known before any work is spent on its code.

use std::ops::Range;

use cranelift_entity::EntityRef;
use quadrille_mir::{self as mir, ChipOp, Operand, Terminator};

use crate::{lir, liveness, spill};

/// About the most that selecting instructions adds to the pressure.
const SELECTION_MARGIN: u32 = 4;

/// How many values are live at once, at most. In a very large function both counts may be too high.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pressure {
    pub peak: u32,
    /// Without the values that enter a loop from outside, so about the least that less hoisting could leave.
    pub without_invariants: u32,
}

impl Pressure {
    /// A function that plainly needs no more than `room` is not counted.
    pub fn of<O: ChipOp, C: lir::Chip>(
        program: &mir::Program<O>,
        room: u32,
        select: impl Fn(&mir::Function<O>) -> lir::Function<C>,
    ) -> Pressure {
        let mut most = Pressure::default();
        for function in program.functions.values().filter(|function| rough_peak(function) + SELECTION_MARGIN > room) {
            most.add(select(function));
        }
        most
    }

    fn add<C: lir::Chip>(&mut self, mut function: lir::Function<C>) {
        let distant = spill::spill_distant(&mut function).1.len() as u32;
        let (live_in, starts) = (liveness::live_values(&function), liveness::starts(&function));
        let pressure = liveness::pressure(&function, &live_in);
        let mut invariants = vec![0; function.blocks.len()];
        for blocks in function.loops() {
            invariants[blocks.clone()].fill(live_in[*blocks.start()].len() as u32);
            // They are computed in the preheader.
            invariants[blocks.start().saturating_sub(1)] = u32::MAX;
        }
        for (ends, invariants) in starts.windows(2).zip(invariants) {
            let peak = pressure[ends[0] as usize..ends[1] as usize].iter().copied().max().unwrap_or(0);
            self.peak = self.peak.max(peak + distant);
            self.without_invariants = self.without_invariants.max(peak.saturating_sub(invariants));
        }
    }
}

/// The peak if each value lived from its definition to its last use in the order written, and to the end of each loop
/// that it enters.
fn rough_peak<O: ChipOp>(function: &mir::Function<O>) -> u32 {
    let starts = function.blocks.values().scan(0, |end, block| {
        *end += block.insts.len() as u32 + 2;
        Some(*end)
    });
    let starts: Vec<u32> = std::iter::once(0).chain(starts).collect();
    let mut loop_ends = vec![0; function.blocks.len()];
    for (id, block) in &function.blocks {
        if let Terminator::Jump { target, .. } = block.terminator
            && target <= id
        {
            loop_ends[target.index()] = starts[id.index() + 1];
        }
    }
    let mut lives = vec![0..0; function.regs.len()];
    let mut open: Vec<Range<u32>> = Vec::new();
    for (b, block) in function.blocks.values().enumerate() {
        open.retain(|places| places.end > starts[b]);
        open.extend((loop_ends[b] > 0).then_some(starts[b]..loop_ends[b]));
        let read = |lives: &mut [Range<u32>], operand: Operand, at: u32| {
            let Operand::Reg(reg) = operand else { return };
            let life = &mut lives[reg.index()];
            let entered = open.get(open.partition_point(|places| places.start <= life.start));
            life.end = life.end.max(entered.map_or(at, |places| places.end));
        };
        block.params.iter().for_each(|param| lives[param.index()] = starts[b]..starts[b] + 1);
        for (at, inst) in (starts[b] + 1..).zip(&block.insts) {
            inst.op.for_each_operand(|operand| read(&mut lives, operand, at));
            inst.results.iter().for_each(|result| lives[result.index()] = at..at + 1);
        }
        block.terminator.operands().for_each(|operand| read(&mut lives, operand, starts[b + 1]));
    }
    liveness::count_covering(&lives, starts[function.blocks.len()] as usize).into_iter().max().unwrap_or(0)
}

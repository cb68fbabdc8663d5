//! Finishes an allocation in which every value has a home: one register for all of its life.
//!
//! What is left is moves: on edges, into and out of the calling convention's registers, and ahead of a conditional
//! write. The homes are not trusted. Each block is walked with what each register holds, and the walk gives up if a
//! value is not in its home when it is read, or when the block ends.

use cranelift_entity::EntityRef;
use quadrille_mir::Reg;
use regalloc2::{Allocation, Edit, Output, PReg, PRegSet, ProgPoint};
use smallvec::SmallVec;

use crate::allocate::RegisterFile;
use crate::convention::pinned;
use crate::lir::{Chip, Function, Inst, Kind};
use crate::liveness::LiveIn;

/// To, and from.
type Move = (PReg, PReg);

struct Walk<'a, F> {
    file: &'a F,
    registers: PRegSet,
    holds: [Option<Reg>; PReg::NUM_INDEX],
    calls: usize,
    output: Output,
}

/// What regalloc2 would return.
pub fn add_moves<C: Chip>(function: &Function<C>, file: &impl RegisterFile<C>, live_in: &LiveIn) -> Option<Output> {
    let registers = file.environment().preferred_regs_by_class.into_iter().flatten().collect();
    let mut walk = Walk { file, registers, holds: [None; _], calls: 0, output: Output::default() };
    walk.output.inst_alloc_offsets.reserve(function.blocks.iter().map(|block| block.insts.len()).sum());
    walk.output.allocs.reserve(3 * walk.output.inst_alloc_offsets.capacity());
    let live_into = |b: usize| live_in[b].iter().map(|&value| Reg::new(value as usize));
    for (b, block) in function.blocks.iter().enumerate() {
        for value in live_into(b).chain(block.params.iter().copied()) {
            walk.holds[file.home(value)?.index()] = Some(value);
        }
        block.insts.iter().try_for_each(|inst| walk.inst(inst))?;
        let mut idle = registers;
        for value in block.succs.iter().flat_map(|&succ| live_into(succ)) {
            idle.remove(walk.find(value)?);
        }
        if block.terminator().kind == Kind::Jump {
            let mut moves = SmallVec::new();
            for (arg, &param) in block.terminator().uses().zip(&function.blocks[block.succs[0]].params) {
                let to = file.home(param).filter(|&home| idle.contains(home))?;
                idle.remove(to);
                moves.push((to, walk.find(arg)?));
            }
            walk.copy_all(ProgPoint::before(walk.current()), &mut moves, &idle)?;
        }
    }
    Some(walk.output)
}

impl<F> Walk<'_, F> {
    fn current(&self) -> regalloc2::Inst {
        regalloc2::Inst::new(self.output.inst_alloc_offsets.len() - 1)
    }

    fn find<C: Chip>(&self, value: Reg) -> Option<PReg>
    where
        F: RegisterFile<C>,
    {
        self.file.home(value).filter(|home| self.holds[home.index()] == Some(value))
    }

    fn inst<C: Chip>(&mut self, inst: &Inst<C>) -> Option<()>
    where
        F: RegisterFile<C>,
    {
        let (file, first) = (self.file, self.output.allocs.len());
        self.output.inst_alloc_offsets.push(first as u32);
        if pinned(inst.kind, 1).is_none() && !inst.is_call() && inst.old().is_none() {
            for (_, value) in inst.operands() {
                self.output.allocs.push(Allocation::reg(self.find(value)?));
            }
            return inst.defs.iter().try_for_each(|&value| file.home(value).map(|home| self.define(home, value)));
        }
        let (clobbers, temporaries) = if inst.is_call() { file.call(self.calls, inst) } else { Default::default() };
        self.calls += usize::from(inst.is_call());
        // These hold nothing but operands.
        let idle = if matches!(inst.kind, Kind::Enter | Kind::Return) { self.registers } else { clobbers };

        let mut moves = SmallVec::new();
        for (i, value) in inst.operands() {
            let is_tied = Some(value) == inst.old();
            let place = if is_tied { file.home(inst.defs[0]) } else { file.fixed(inst.kind, i, value) }?;
            moves.push((place, self.find(value)?));
            self.output.allocs.push(Allocation::reg(place));
        }
        if self.copy_all(ProgPoint::before(self.current()), &mut moves, &idle)? {
            let mut places = inst.operands().zip(&self.output.allocs[first..]);
            places.all(|((_, value), place)| self.holds[place.index()] == Some(value)).then_some(())?;
        }
        if inst.is_call() {
            clobbers.into_iter().for_each(|register| self.holds[register.index()] = None);
        }
        moves.clear();
        for (i, &value) in inst.defs.iter().enumerate() {
            let place = file.fixed(inst.kind, i, value)?;
            moves.push((file.home(value)?, place));
            self.define(place, value);
        }
        for temporary in temporaries {
            self.define(file.home(temporary)?, temporary);
        }
        self.copy_all(ProgPoint::after(self.current()), &mut moves, &idle).map(drop)
    }

    fn define(&mut self, register: PReg, value: Reg) {
        self.holds[register.index()] = Some(value);
        self.output.allocs.push(Allocation::reg(register));
    }

    /// Makes the moves as if all at once, and returns whether there were any. A cycle needs an `idle` register.
    #[inline]
    fn copy_all(&mut self, at: ProgPoint, moves: &mut SmallVec<[Move; 16]>, idle: &PRegSet) -> Option<bool> {
        if moves.iter().all(|(to, from)| to == from) {
            return Some(false);
        }
        self.copy_in_order(at, moves, idle).map(|()| true)
    }

    fn copy_in_order(&mut self, at: ProgPoint, moves: &mut SmallVec<[Move; 16]>, idle: &PRegSet) -> Option<()> {
        let spare = idle.into_iter().filter(|&register| moves.iter().all(|&(to, _)| to != register)).last();
        moves.retain(|(to, from)| to != from);
        while !moves.is_empty() {
            let (to, from) = match moves.iter().position(|&(to, _)| moves.iter().all(|other| other.1 != to)) {
                Some(unread) => moves.remove(unread),
                // Only cycles are left, so every source is also a destination, and the spare is neither.
                None => (spare?, std::mem::replace(&mut moves[0].1, spare?)),
            };
            self.holds[to.index()] = self.holds[from.index()];
            self.output.edits.push((at, Edit::Move { from: Allocation::reg(from), to: Allocation::reg(to) }));
        }
        Some(())
    }
}

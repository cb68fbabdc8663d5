//! Spills to VPM rows and, by DMA through a staging row, to RAM.
//!
//! The sequences use r5 and no other register, and keep the flags. They first wait for any DMA that the program has
//! running, so they can stand between any two of its operations. A store is left running until the staging row, the
//! engine or another function is needed.

use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, VpmAccess};
use quadrille_qpu_asm::{Alu, Dest, Instruction, Quirks, Source};

use super::op::{Note, Op};
use crate::registers::Register;
use crate::{Options, mir};

pub const SLOT_BYTES: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub enum Home {
    Register(Register),
    Row(u32),
    Ram(u32),
}

/// The spill memory of one QPU. No function's slots overlap another's, as there is no stack.
pub struct Memory {
    rows: u32,
    rows_taken: u32,
    ram_slots: u32,
    /// The staging row is used, if not for RAM.
    stages: bool,
    /// All QPUs share one set-up for DMA stores, so each store needs the mutex until it is done.
    locks_stores: bool,
}

impl Memory {
    /// The first `arguments` slots of RAM pass arguments and results.
    pub fn new(options: &Options, arguments: u32) -> Memory {
        let locks_stores = options.quirks.contains(Quirks::SHARED_STORE_SETUP);
        Memory { rows: options.spill_rows.into(), rows_taken: 0, ram_slots: arguments, stages: false, locks_stores }
    }

    pub fn is_used(&self) -> bool {
        self.rows_used() > 0
    }

    pub fn ram_bytes(&self) -> u32 {
        self.ram_slots * SLOT_BYTES
    }

    pub fn rows_used(&self) -> u8 {
        (if self.ram_slots > 0 || self.stages { self.rows } else { self.rows_taken }) as u8
    }

    fn staging_row(&self) -> u32 {
        self.rows - 1
    }

    /// A home that lasts only until the next spill to or from RAM.
    pub(super) fn staging(&mut self) -> Home {
        self.stages = true;
        Home::Row(self.staging_row())
    }

    /// Homes for `count` slots, best first. The last function may have the staging row if nothing needs RAM.
    pub(super) fn take(&mut self, count: u32, is_last: bool) -> Vec<Home> {
        let all_fit = is_last && self.ram_slots == 0 && !self.stages && self.rows_taken + count <= self.rows;
        let rows = if all_fit { count } else { count.min(self.staging_row() - self.rows_taken) };
        let homes = (self.rows_taken..self.rows_taken + rows).map(Home::Row);
        let homes = homes.chain((self.ram_slots..self.ram_slots + count - rows).map(Home::Ram)).collect();
        self.rows_taken += rows;
        self.ram_slots += count - rows;
        homes
    }
}

pub struct SpillCode<'a> {
    pub ops: &'a mut Vec<Op>,
    pub note: Note,
    pub memory: &'a Memory,
    pub holds_mutex: bool,
    /// An earlier store to RAM may still be running.
    pub storing: &'a mut bool,
}

impl SpillCode<'_> {
    fn push(&mut self, instruction: impl Into<Instruction>) {
        self.ops.push(Op::new(instruction.into(), self.note));
    }

    fn alu(&mut self, op: mir::Alu, to: Dest, a: Source, b: Source) {
        self.ops.push(Op::alu(op, to.into(), [a.into(), b.into()], false, self.note));
    }

    fn add(&mut self, to: Dest, base: Register, offset: u32) {
        self.push(Instruction::load(Dest::R5Broadcast, offset));
        self.alu(mir::Alu::Add, to, Source::R5, base.source());
    }

    /// Writes a DMA set-up word whose row, at bit `shift`, counts from this QPU's first.
    fn dma_setup(&mut self, to: Dest, word: u32, shift: u32) {
        self.add(Dest::R5Broadcast, Register::SPILL_ROW, word >> shift);
        let shift = Source::small(shift).expect("a field's position is a small number");
        self.alu(mir::Alu::Shl, to, Source::R5, shift);
    }

    fn finish_store(&mut self) {
        if std::mem::take(self.storing) {
            self.push(Alu::read(Source::DmaStoreWait));
        }
    }

    pub fn before_dma_store(&mut self) {
        if self.memory.locks_stores && !self.holds_mutex {
            self.push(acquire());
        }
    }

    pub fn after_dma_store(&mut self) {
        if self.memory.locks_stores {
            *self.storing = true;
            self.finish_store();
            if !self.holds_mutex {
                self.ops.push(release(self.note));
            }
        }
    }

    /// `write` gives the operation that puts the value in a destination.
    pub fn store(&mut self, home: Home, write: impl FnOnce(Dest) -> Op) {
        match home {
            Home::Register(register) => self.ops.push(write(register.dest())),
            Home::Row(row) => {
                if row == self.memory.staging_row() {
                    self.finish_store();
                }
                self.add(Dest::WriteSetup, Register::SPILL_ROW, VpmAccess::rows(row, 1).write_word());
                self.ops.push(write(Dest::Vpm));
            }
            Home::Ram(slot) => {
                let row = self.memory.staging_row();
                // The program's own store may be running too.
                *self.storing = true;
                self.store(Home::Row(row), write);
                self.before_dma_store();
                self.dma_setup(Dest::WriteSetup, DmaStore::rows(row, 1, 16).word(), DmaStore::Y_SHIFT);
                self.add(Dest::DmaStoreAddress, Register::SPILL_RAM, slot * SLOT_BYTES);
                *self.storing = true;
                self.after_dma_store();
            }
        }
    }

    pub fn load(&mut self, home: Home, to: Dest) {
        match home {
            Home::Register(register) => self.ops.push(Op::mov(to, register.source(), self.note)),
            Home::Row(row) => {
                self.add(Dest::ReadSetup, Register::SPILL_ROW, VpmAccess::rows(row, 1).read_word());
                self.ops.push(Op::mov(to, Source::Vpm, self.note));
            }
            Home::Ram(slot) => {
                let row = self.memory.staging_row();
                self.finish_store();
                self.push(if self.holds_mutex { Alu::read(Source::DmaLoadWait) } else { acquire() });
                self.dma_setup(Dest::ReadSetup, DmaLoad::rows(row, 1, 16).word(), DmaLoad::Y_SHIFT);
                self.add(Dest::DmaLoadAddress, Register::SPILL_RAM, slot * SLOT_BYTES);
                self.push(Alu::read(Source::DmaLoadWait));
                if !self.holds_mutex {
                    self.ops.push(release(self.note));
                }
                self.load(Home::Row(row), to);
            }
        }
    }
}

pub fn acquire() -> Alu {
    Alu::mov(Dest::None, Source::Mutex)
}

/// Any write releases the mutex.
pub fn release(note: Note) -> Op {
    Op::mov(Dest::MutexRelease, Source::Lane, note)
}

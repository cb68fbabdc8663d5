//! What an instruction reads and writes.

use crate::{Cond, Dest, Immediate, Instruction, Load, Rotate, Signal, Source};

bitflags::bitflags! {
    /// Everything but the register files. Taking from a queue, or waiting, counts as a read; feeding one as a write.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Units: u32 {
        const R0 = 1;
        const R1 = 1 << 1;
        const R2 = 1 << 2;
        const R3 = 1 << 3;
        /// Written by a TMU load signal and by a write to the SFU.
        const R4 = 1 << 4;
        const R5 = 1 << 5;
        const FLAGS = 1 << 6;
        /// Written by setting the uniforms address.
        const UNIFORMS = 1 << 7;
        const SFU = 1 << 8;
        const TMU0 = 1 << 9;
        const TMU1 = 1 << 10;
        const TMU_NO_SWAP = 1 << 11;
        const VPM = 1 << 12;
        const READ_SETUP = 1 << 13;
        const WRITE_SETUP = 1 << 14;
        const DMA_LOAD = 1 << 15;
        const DMA_STORE = 1 << 16;
        const MUTEX = 1 << 17;
        const SEMAPHORES = 1 << 18;
        const INTERRUPT = 1 << 19;
        const BRANCH = 1 << 20;
        const END = 1 << 21;

        const TMUS = Self::TMU0.bits() | Self::TMU1.bits();
        const SETUPS = Self::READ_SETUP.bits() | Self::WRITE_SETUP.bits();
    }
}

impl Units {
    #[inline]
    pub fn accumulator(number: u8) -> Units {
        Units::from_bits_truncate(1 << number.min(5))
    }

    pub fn tmu(unit: u8) -> Units {
        if unit == 0 { Units::TMU0 } else { Units::TMU1 }
    }
}

/// A conditional or partly packed write keeps some of the old value, but counts only as a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Effects {
    /// Bits 0 to 31 for file A, and 32 to 63 for file B.
    pub registers_read: u64,
    pub registers_written: u64,
    pub reads: Units,
    pub writes: Units,
    /// The accumulators that a rotation moves, and r5 if it gives the distance.
    pub rotated: Units,
}

fn register_bit(file: u32, number: u8) -> u64 {
    1 << (32 * file + u32::from(number % 32))
}

impl Effects {
    pub fn of(instruction: &Instruction) -> Effects {
        let mut effects = Effects::default();
        for write in &instruction.writes() {
            if write.cond != Cond::Never {
                effects.write(write.dest);
                effects.reads |= if write.cond == Cond::Always { Units::empty() } else { Units::FLAGS };
            }
        }
        match instruction {
            Instruction::Alu(alu) => {
                for inputs in alu.input_pairs() {
                    inputs.iter().for_each(|input| effects.read(input.source));
                }
                alu.reads.iter().flatten().for_each(|&source| effects.read(source));
                effects.writes.set(Units::FLAGS, alu.set_flags);
                effects.writes.set(Units::END, alu.signal == Signal::End);
                if let Some(unit) = alu.signal.tmu() {
                    effects.reads |= Units::tmu(unit);
                    effects.writes |= Units::R4;
                }
                if let (Some(rotate), Some(mul)) = (alu.rotate, alu.mul) {
                    effects.rotate(rotate, mul.inputs.map(|input| input.source));
                }
            }
            Instruction::Load(Load { value, set_flags, .. }) => {
                effects.writes.set(Units::FLAGS, *set_flags);
                effects.writes.set(Units::SEMAPHORES, matches!(value, Immediate::Semaphore { .. }));
            }
            Instruction::Branch(branch) => {
                effects.writes |= Units::BRANCH;
                effects.writes.set(Units::FLAGS, branch.sets_flags());
                effects.reads.set(Units::FLAGS, branch.cond.test().is_some());
                effects.registers_read = branch.register.map_or(0, |register| register_bit(0, register));
            }
        }
        effects
    }

    fn rotate(&mut self, rotate: Rotate, sources: [Source; 2]) {
        self.rotated.set(Units::R5, rotate == Rotate::ByR5);
        for source in sources {
            if let Source::Acc(number) = source {
                self.rotated |= Units::accumulator(number);
            }
        }
        self.reads |= self.rotated;
    }

    #[inline]
    fn read(&mut self, source: Source) {
        match source {
            Source::A(number) => self.registers_read |= register_bit(0, number),
            Source::B(number) => self.registers_read |= register_bit(1, number),
            Source::Acc(number) => self.reads |= Units::accumulator(number),
            Source::Uniform => self.reads |= Units::UNIFORMS,
            Source::Vpm => self.reads |= Units::VPM,
            Source::DmaLoadWait => self.reads |= Units::DMA_LOAD,
            Source::DmaStoreWait => self.reads |= Units::DMA_STORE,
            Source::Mutex => self.reads |= Units::MUTEX,
            Source::Small(_) | Source::Lane | Source::QpuNumber | Source::Other(..) => {}
        }
    }

    #[inline]
    fn write(&mut self, dest: Dest) {
        match dest {
            Dest::A(number) => self.registers_written |= register_bit(0, number),
            Dest::B(number) => self.registers_written |= register_bit(1, number),
            Dest::Acc(number) => self.writes |= Units::accumulator(number),
            Dest::R5Quad | Dest::R5Broadcast => self.writes |= Units::R5,
            Dest::TmuNoSwap => self.writes |= Units::TMU_NO_SWAP,
            Dest::Interrupt => self.writes |= Units::INTERRUPT,
            Dest::UniformsAddress => self.writes |= Units::UNIFORMS,
            Dest::Vpm => self.writes |= Units::VPM,
            Dest::ReadSetup => self.writes |= Units::READ_SETUP,
            Dest::WriteSetup => self.writes |= Units::WRITE_SETUP,
            Dest::DmaLoadAddress => self.writes |= Units::DMA_LOAD,
            Dest::DmaStoreAddress => self.writes |= Units::DMA_STORE,
            Dest::MutexRelease => self.writes |= Units::MUTEX,
            Dest::Sfu(_) => self.writes |= Units::SFU | Units::R4,
            Dest::Tmu(unit) => self.writes |= Units::tmu(unit),
            Dest::None | Dest::Other(..) => {}
        }
    }
}

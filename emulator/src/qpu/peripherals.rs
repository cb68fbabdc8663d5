//! The steps that reach beyond the registers, and the end of a program.

use super::{Chip, Qpu};
use crate::code::Code;
use crate::error::{Checked, require};
use crate::memory::LINE_BYTES;
use crate::predecode::{Peripheral, legal};
use crate::vector::Reg;
use crate::{Memory, Quirks, Rule, Unit, Waivers};
use quadrille_qpu_asm::END_DELAY_SLOTS;

impl Qpu {
    /// Says whether the step ran, rather than blocked.
    #[inline(always)]
    pub(super) fn use_peripheral(
        &mut self,
        peripheral: Peripheral,
        value: Reg,
        chip: &mut Chip,
        code: &Code,
        memory: &mut Memory,
    ) -> Checked<bool> {
        let word = self.registers[value].0[0];
        match peripheral {
            Peripheral::Illegal => return Err(self.why_illegal(code)),
            Peripheral::TakeMutex => return Ok(chip.sync.take_mutex(self.number)),
            Peripheral::Semaphore { acquire } => {
                return Ok(chip.sync.change_semaphore(self.number, word as usize, acquire, self.time));
            }
            Peripheral::ReleaseMutex => chip.sync.release_mutex(self.number, self.time)?,
            Peripheral::SeekUniforms if chip.has(Quirks::NO_UNIFORM_STREAM) => {
                self.seek_uniforms(word / LINE_BYTES * LINE_BYTES, chip, memory);
            }
            Peripheral::SeekUniforms => self.seek_uniforms(word, chip, memory),
            Peripheral::NoSwap => self.gathers.set_no_swap(word != 0)?,
            Peripheral::Gather(unit) => self.gather(unit.into(), value, chip, memory)?,
            Peripheral::ReceiveGather(unit) => self.receive_gather(unit.into())?,
            Peripheral::ReadSetup => self.set_up_read(word, chip)?,
            Peripheral::WriteSetup => self.set_up_write(word, chip)?,
            Peripheral::ReadVpm => self.read_vpm(chip)?,
            Peripheral::WriteVpm => self.write_vpm(value, chip)?,
            Peripheral::StartLoad => self.start_load(word, chip, memory)?,
            Peripheral::StartStore => self.start_store(word, chip, memory)?,
            Peripheral::WaitForLoad => self.wait_for_load(chip),
            Peripheral::WaitForStore => self.wait_for_store(chip, memory),
            Peripheral::Interrupt(cond) if word & self.mask(cond).0[0] == 0 => {}
            Peripheral::Interrupt(_) => (chip.interrupts, chip.last_interrupt) = (chip.interrupts + 1, self.time),
            Peripheral::End => self.jump_after(END_DELAY_SLOTS, None),
        }
        Ok(true)
    }

    #[cold]
    fn why_illegal(&self, code: &Code) -> Box<Rule> {
        let broken = self.op.and_then(|op| code.words[op]).and_then(|word| legal(word).err());
        Box::new(broken.unwrap_or(Rule::OutOfBounds { unit: Unit::Instruction, address: self.pc }))
    }

    /// What a program leaves outstanding would meet the host, or the next program on this QPU.
    #[inline(never)]
    pub(super) fn end(&mut self, chip: &mut Chip, memory: &mut Memory) -> Checked {
        let left = [
            (chip.vpm.has_dma(self.number), "a DMA that it has not waited for"),
            (self.gathers.is_busy(), "a TMU result that it has not loaded"),
            (self.port.has_reads(), "a VPM read that is set up but not made"),
            (chip.sync.mutex_holder() == Some(self.number), "the mutex held"),
        ];
        if !chip.allows(Waivers::UNTIDY_END) {
            left.into_iter().try_for_each(|(is_left, what)| require(!is_left, || Rule::UntidyEnd(what)))?;
        }
        self.wait_for_load(chip);
        self.wait_for_store(chip, memory);
        Ok(())
    }
}

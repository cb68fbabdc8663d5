//! What a chip does where an assumption is false. It gives garbage every time that a real one might.

use quadrille_qpu_asm::{Quirks, READ_AHEAD_INSTRUCTIONS};

use crate::code::OPS_PER_LINE;
use crate::error::{Checked, require};
use crate::memory::LINE_BYTES;
use crate::predecode::legal;
use crate::qpu::Chip;
use crate::{Memory, Rule};

impl Chip {
    #[inline(always)]
    pub fn has(&self, quirk: Quirks) -> bool {
        self.config.quirks.intersects(quirk)
    }

    /// Spoils what a row of a store of bytes or halves has just written, or the rest of its words.
    #[cold]
    pub fn spoil_narrow_store(&mut self, memory: &mut Memory, start: u32, bytes: u32) {
        let row = start..start + bytes;
        for address in row.start & !3..row.end.next_multiple_of(4) {
            let quirk = if row.contains(&address) { Quirks::NO_NARROW_DMA } else { Quirks::CLOBBERED_NEIGHBOURS };
            if let Some([byte]) = memory.bytes_mut(address, 1).filter(|_| self.has(quirk)) {
                *byte = self.noise.word() as u8;
            }
        }
    }
}

/// Fails unless there are only instructions in a line and as far as the QPU fetches ahead.
#[cold]
pub fn check_read_ahead(memory: &Memory, line: u32) -> Checked {
    let holds_code = |line: u32| {
        let bytes = memory.bytes(line.wrapping_mul(LINE_BYTES), LINE_BYTES as usize);
        bytes.is_some_and(|bytes| bytes.as_chunks().0.iter().all(|&word| legal(u64::from_le_bytes(word)).is_ok()))
    };
    require((line..).take(READ_AHEAD_INSTRUCTIONS / OPS_PER_LINE).all(holds_code), || Rule::ReadAhead)
}

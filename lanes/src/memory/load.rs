//! Loads of any size and alignment, from the aligned words that hold them.

use quadrille_ir::Value;
use quadrille_mir::{Alu, Operand};

use super::Access;
use crate::emit::{FALSE, ZERO};
use crate::{Chip, Lowerer, Words, words_in};

impl<C: Chip> Lowerer<'_, '_, C> {
    /// The words that one batch loads. Where all batches load the same, the first does so for all.
    pub(crate) fn load(&mut self, value: Value, batch: usize) -> Words {
        let ty = self.function.type_of(value);
        let access = self.access(value, ty);
        let mask =
            if access.is_shared_by_batches() { self.e.any_of(&self.active.masks) } else { self.active.masks[batch] };
        if mask == FALSE {
            return Words::from_elem(ZERO, words_in(ty));
        }
        self.watch_load(value, &access, batch, mask);
        let packed = C::load(self, value, &access, batch, mask);
        let size = ty.element().bytes(32).min(4);
        let offsets = (0..words_in(ty) as u32).map(|index| index * size);
        offsets.map(|at| self.e.alu_const(Alu::Shr, packed[at as usize / 4], at % 4 * 8)).collect()
    }

    /// The accessed bytes, four to a word. `load` gives the word that holds the byte at each offset from the pointer.
    pub fn bytes_from_words(
        &mut self,
        access: &Access<C>,
        batch: usize,
        load: impl FnOnce(&mut Self, &[u32]) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let misalignment = access.misalignment(batch);
        // Each offset lies within the access, because only that much is kept in bounds.
        let words = (0..access.bytes + misalignment.unwrap_or(0)).step_by(4);
        let mut offsets: Vec<u32> = words.map(|offset| offset.min(access.bytes - 1)).collect();
        if misalignment.is_none() && access.bytes > access.align {
            offsets.push(access.bytes - 1);
        }
        let words = load(self, &offsets);
        let shift = match misalignment {
            Some(bytes) => Operand::Const(8 * bytes),
            None => self.e.alu_const(Alu::Shl, access.pointers[batch], 3),
        };
        let following = words.iter().copied().skip(1).chain([ZERO]);
        words.iter().zip(following).map(|(&word, next)| self.e.funnel(Alu::Shr, word, next, shift)).collect()
    }
}

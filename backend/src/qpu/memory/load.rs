//! Loads of any size and alignment, from the aligned words that hold them.

use quadrille_ir::Value;
use quadrille_regalloc::mir::{Alu, Operand};

use super::access::{Access, Area};
use super::{Routine, dma};
use crate::qpu::abi::ContextWord;
use crate::qpu::emit::{FALSE, LANES, Quantifier, TRUE, ZERO};
use crate::qpu::lower::{Lowerer, Words, words_in};

impl Lowerer<'_, '_> {
    /// The words that one batch loads. Where all batches load the same, the first does so for all.
    pub fn load(&mut self, value: Value, batch: usize) -> Words {
        let ty = self.function.type_of(value);
        let access = self.access(value, ty);
        let mask =
            if access.is_shared_by_batches() { self.e.any_of(&self.active.masks) } else { self.active.masks[batch] };
        let packed =
            if mask == FALSE { vec![ZERO; words_in(ty)] } else { self.load_bytes(value, &access, batch, mask) };
        let size = ty.element().bytes(32).min(4);
        let offsets = (0..words_in(ty) as u32).map(|index| index * size);
        offsets.map(|at| self.e.alu_const(Alu::Shr, packed[at as usize / 4], at % 4 * 8)).collect()
    }

    /// The accessed bytes, four to a word.
    fn load_bytes(&mut self, load: Value, access: &Access, batch: usize, mask: Operand) -> Vec<Operand> {
        self.watch_load(load, access, batch, mask);
        let misalignment = access.misalignment(batch);
        // Each offset lies within the access, because only that much is kept in bounds.
        let words = (0..access.bytes + misalignment.unwrap_or(0)).step_by(4);
        let mut offsets: Vec<u32> = words.map(|offset| offset.min(access.bytes - 1)).collect();
        if misalignment.is_none() && access.bytes > access.align {
            offsets.push(access.bytes - 1);
        }
        let words = match access.area {
            Area::Vpm(window) => offsets.iter().map(|&at| self.read_window(window, access, batch, mask, at)).collect(),
            _ if self.is_cached_load(load) => self.load_cached(access, batch, mask, &offsets),
            _ => self.load_fresh(access, batch, mask, &offsets),
        };
        let shift = match misalignment {
            Some(bytes) => Operand::Const(8 * bytes),
            None => self.e.alu_const(Alu::Shl, access.pointers[batch], 3),
        };
        let following = words.iter().copied().skip(1).chain([ZERO]);
        words.iter().zip(following).map(|(&word, next)| self.e.funnel(Alu::Shr, word, next, shift)).collect()
    }

    /// The same by DMA, which sees earlier stores.
    fn load_fresh(&mut self, access: &Access, batch: usize, mask: Operand, offsets: &[u32]) -> Vec<Operand> {
        let staging = self.context_word(ContextWord::StagingRow);
        let lanes = self.plan.tiling.lanes;
        let pointer = self.contained(access, batch, mask);
        // Runs of consecutive words.
        let run = |longest: u32| if access.align == 4 { longest as usize } else { 1 };
        let words = match (access.area, access.ram_step()) {
            (_, Some(0)) => offsets
                .chunks(run(LANES))
                .flat_map(|run| {
                    let address = self.word_address(access, batch, pointer, run[0]);
                    let row = dma::fetch(&mut self.e, staging, address, 1, run.len() as u32)[0];
                    (0..run.len() as u32).map(|lane| self.e.broadcast(row, Operand::Const(lane))).collect::<Vec<_>>()
                })
                .collect(),
            (Area::Private, Some(_)) => {
                let rows = self.plan.staging_rows;
                let fetch = |run: &[u32]| {
                    let address = self.word_address(access, batch, pointer, run[0]);
                    dma::fetch(&mut self.e, staging, address, run.len() as u32, lanes)
                };
                offsets.chunks(run(rows)).flat_map(fetch).collect()
            }
            (_, Some(4)) => {
                let is_whole = self.can_load(access, batch, mask);
                let fork = (is_whole != TRUE).then(|| self.e.begin_if(is_whole, Quantifier::All));
                let fetch = |&offset: &u32| {
                    let address = self.word_address(access, batch, access.pointers[batch], offset);
                    dma::fetch(&mut self.e, staging, address, 1, lanes)
                };
                let mut words: Vec<Operand> = offsets.iter().flat_map(fetch).collect();
                if let Some(mut fork) = fork {
                    self.e.begin_else(&mut fork, words, true);
                    let gathered = self.gather(access, batch, pointer, mask, offsets);
                    words = self.e.end_if(fork, &gathered);
                }
                words
            }
            _ => self.gather(access, batch, pointer, mask, offsets),
        };
        words.into_iter().map(|word| self.mirrored(word)).collect()
    }

    fn word_address(&mut self, access: &Access, batch: usize, pointer: Operand, offset: u32) -> Operand {
        let byte = self.e.add_const(pointer, offset);
        // Clamping does not keep a pointer's alignment.
        let is_aligned = access.align == 4 && access.is_proven && pointer == access.pointers[batch];
        let word = if is_aligned { byte } else { self.e.alu_const(Alu::And, byte, !3) };
        self.ram_address(access.area, batch, word, 0, true)
    }

    fn gather(
        &mut self,
        access: &Access,
        batch: usize,
        pointer: Operand,
        mask: Operand,
        offsets: &[u32],
    ) -> Vec<Operand> {
        let (staging, mask) = (self.context_word(ContextWord::StagingRow), self.unmirrored(mask));
        let are_adjacent = access.align == 4 && !matches!(access.area, Area::Private);
        let runs = offsets.chunks(if are_adjacent { self.plan.staging_rows as usize } else { 1 });
        let gather = |run: &[u32]| {
            let address = self.word_address(access, batch, pointer, run[0]);
            let routine = Routine::Gather { words: run.len() as u32 };
            // The emulator would name the line for which the routine was written.
            let first_origin = self.program.routines.get(&routine).map_or(self.e.origin, |compiled| compiled.origin);
            self.program.findings.hides_loads |= !access.is_proven && first_origin != self.e.origin;
            self.call_routine(routine, &[staging, address, mask])
        };
        runs.flat_map(gather).collect()
    }
}

//! Loads: from the VPM, through the caches, or by DMA.

use quadrille_codegen_vc4::mir::{Alu, Operand};
use quadrille_ir::Value;
use quadrille_lanes::emit::{LANES, Quantifier, TRUE};
use quadrille_lanes::memory::Area;

use super::cached::load_cached;
use super::window::read_window;
use super::{Routine, dma};
use crate::vc4::chip::{Access, Lowerer, STAGING_ROW};

/// The accessed bytes, four to a word.
pub fn load(l: &mut Lowerer, load: Value, access: &Access, batch: usize, mask: Operand) -> Vec<Operand> {
    l.bytes_from_words(access, batch, |l, offsets| match access.area {
        Area::Window(window) => offsets.iter().map(|&at| read_window(l, window, access, batch, mask, at)).collect(),
        _ if l.is_unordered_load(load) => load_cached(l, access, batch, mask, offsets),
        _ => load_fresh(l, access, batch, mask, offsets),
    })
}

/// The same by DMA, which sees earlier stores.
fn load_fresh(l: &mut Lowerer, access: &Access, batch: usize, mask: Operand, offsets: &[u32]) -> Vec<Operand> {
    let staging = l.context_word(STAGING_ROW);
    let lanes = l.tiling.lanes;
    let pointer = l.contained(access, batch, mask);
    // Runs of consecutive words.
    let run = |longest: u32| if access.align == 4 { longest as usize } else { 1 };
    let words = match (access.area, access.ram_step()) {
        (_, Some(0)) => offsets
            .chunks(run(LANES))
            .flat_map(|run| {
                let address = word_address(l, access, batch, pointer, run[0]);
                let row = dma::fetch(&mut l.e, staging, address, 1, run.len() as u32)[0];
                (0..run.len() as u32).map(|lane| l.e.broadcast(row, Operand::Const(lane))).collect::<Vec<_>>()
            })
            .collect(),
        (Area::Private, Some(_)) => {
            let rows = l.plan.staging_rows;
            let fetch = |run: &[u32]| {
                let address = word_address(l, access, batch, pointer, run[0]);
                dma::fetch(&mut l.e, staging, address, run.len() as u32, lanes)
            };
            offsets.chunks(run(rows)).flat_map(fetch).collect()
        }
        (_, Some(4)) => {
            let is_whole = l.can_load(access, batch, mask);
            let fork = (is_whole != TRUE).then(|| l.e.begin_if(is_whole, Quantifier::All));
            let fetch = |&offset: &u32| {
                let address = word_address(l, access, batch, access.pointers[batch], offset);
                dma::fetch(&mut l.e, staging, address, 1, lanes)
            };
            let mut words: Vec<Operand> = offsets.iter().flat_map(fetch).collect();
            if let Some(mut fork) = fork {
                l.e.begin_else(&mut fork, words, true);
                let gathered = gather(l, access, batch, pointer, mask, offsets);
                words = l.e.end_if(fork, &gathered);
            }
            words
        }
        _ => gather(l, access, batch, pointer, mask, offsets),
    };
    words.into_iter().map(|word| l.mirrored(word)).collect()
}

fn word_address(l: &mut Lowerer, access: &Access, batch: usize, pointer: Operand, offset: u32) -> Operand {
    let byte = l.e.add_const(pointer, offset);
    // Clamping does not keep a pointer's alignment.
    let is_aligned = access.align == 4 && access.is_proven && pointer == access.pointers[batch];
    let word = if is_aligned { byte } else { l.e.alu_const(Alu::And, byte, !3) };
    l.ram_address(access.area, batch, word, 0, true)
}

fn gather(
    l: &mut Lowerer,
    access: &Access,
    batch: usize,
    pointer: Operand,
    mask: Operand,
    offsets: &[u32],
) -> Vec<Operand> {
    let (staging, mask) = (l.context_word(STAGING_ROW), l.unmirrored(mask));
    let are_adjacent = access.align == 4 && !matches!(access.area, Area::Private);
    let runs = offsets.chunks(if are_adjacent { l.plan.staging_rows as usize } else { 1 });
    let gather = |run: &[u32]| {
        let address = word_address(l, access, batch, pointer, run[0]);
        let routine = Routine::Gather { words: run.len() as u32 };
        // The emulator would name the line for which the routine was written.
        l.program.findings.hides_loads |= !access.is_proven && l.origin_of(routine) != l.e.origin;
        l.call_routine(routine, &[staging, address, mask])
    };
    runs.flat_map(gather).collect()
}

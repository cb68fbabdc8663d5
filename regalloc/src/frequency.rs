//! Guesses how often each block runs: a loop goes round 8 times, and a branch goes either way unless one is cold.

use crate::lir::{Chip, Function};

/// Taken for every loop.
pub const TRIP_COUNT: f32 = 8.0;
const MAX_DEPTH: u32 = 8;
const COLD_SHARE: f32 = 1.0 / 64.0;
const MIN_CHANCE: f32 = 1.0 / 4096.0;

struct OpenLoop {
    last: usize,
    /// The chance of entering it, which its exits share.
    chance: f32,
    exits: Vec<(usize, f32)>,
}

pub fn set_weights<C: Chip>(function: &mut Function<C>) {
    let mut loops = function.loops().into_iter().peekable();
    let mut open: Vec<OpenLoop> = Vec::new();
    // The chance of reaching each block in one round of the loops around it.
    let mut chances = vec![0.0f32; function.blocks.len()];
    chances[0] = 1.0;
    for b in 0..function.blocks.len() {
        while let Some(OpenLoop { chance, exits, .. }) = open.pop_if(|open| b > open.last) {
            let total: f32 = exits.iter().map(|exit| exit.1).sum();
            exits.iter().for_each(|&(target, share)| chances[target] += chance * share / total);
        }
        let chance = chances[b].clamp(MIN_CHANCE, 1.0);
        let starts = loops.next_if(|blocks| *blocks.start() == b);
        open.extend(starts.map(|blocks| OpenLoop { last: *blocks.end(), chance, exits: Vec::new() }));

        let block = &function.blocks[b];
        let last = open.last().map_or(usize::MAX, |open| open.last);
        let is_rare = |succ: usize| function.blocks[succ].cold && !block.cold;
        for (&succ, &other) in block.succs.iter().zip(block.succs.iter().rev()) {
            let share = match (is_rare(succ), is_rare(other)) {
                (true, false) => COLD_SHARE,
                (false, true) => 1.0 - COLD_SHARE,
                _ if succ == other || (succ > last) != (other > last) => 1.0,
                _ => 0.5,
            };
            match open.last_mut().filter(|_| succ > last) {
                Some(open) => open.exits.push((succ, chance * share)),
                None => chances[succ] += chance * share,
            }
        }
        let rounds = (0..block.depth.min(MAX_DEPTH)).map(|_| TRIP_COUNT).product::<f32>();
        function.blocks[b].weight = chance * rounds;
    }
}

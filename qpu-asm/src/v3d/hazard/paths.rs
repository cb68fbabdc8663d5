//! Checks a whole program along both paths of every branch.

use super::{Due, Footprint, History, Rule};
use crate::BRANCH_DELAY_SLOTS;
use crate::v3d::{BranchCond, Instruction, Signals, Threads, Version};
use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("instruction {index}, `{instruction}`: {rule}")]
pub struct Violation {
    pub index: usize,
    pub instruction: Instruction,
    pub rule: Rule,
}

/// Whether the code marks no last switch, and so must run as a single segment.
pub fn is_single_segment(code: &[Instruction]) -> bool {
    let switches = |instruction: &Instruction| match instruction {
        Instruction::Alu(alu) => alu.signals.contains(Signals::THRSW),
        Instruction::Branch(_) => false,
    };
    !code.windows(2).any(|pair| pair.iter().all(switches))
}

/// Finds the first instruction that breaks a rule on some path from the start. A branch with no known target and no
/// link is taken to return to any place that a link names.
pub fn check_program(code: &[Instruction], version: Version, threads: Threads) -> Result<(), Violation> {
    let footprints: Vec<Footprint> = code.iter().map(|instruction| Footprint::of(instruction, version)).collect();
    let is_call = |index: &usize| matches!(code[*index], Instruction::Branch(branch) if branch.link);
    // `None` is a return, which stands between all returns and all links so that the work is not their product.
    let mut pending = vec![(Some(0), History::new(threads, is_single_segment(code)))];
    let mut seen = HashSet::new();
    let mut first: Option<Violation> = None;
    while let Some((place, mut history)) = pending.pop() {
        if place.is_some_and(|index| index >= code.len()) || !seen.insert((place, history)) {
            continue;
        }
        let Some(index) = place else {
            pending.extend((0..code.len()).filter(is_call).map(|call| (Some(call + BRANCH_DELAY_SLOTS + 1), history)));
            continue;
        };
        if !history.allows(&footprints[index]) {
            let violation =
                Violation { index, instruction: code[index], rule: history.broken(&code[index], version)[0] };
            first = first.filter(|first| first.index < index).or(Some(violation));
            continue;
        }
        let due = history.push(&footprints[index]);
        let mut goes_on = due != Some(Due::End);
        if due == Some(Due::Branch)
            && let Instruction::Branch(branch) = code[index - BRANCH_DELAY_SLOTS]
        {
            let target = branch.target_index(index - BRANCH_DELAY_SLOTS);
            let is_far_call = branch.link && target.is_none();
            pending.extend((!is_far_call).then_some((target, history)));
            goes_on = branch.cond != BranchCond::Always || is_far_call;
        }
        pending.extend(goes_on.then_some((Some(index + 1), history)));
    }
    first.map_or(Ok(()), Err)
}

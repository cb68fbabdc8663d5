//! Checks a whole program along both paths of every branch.

use super::{Footprint, History, Rule, check_alone};
use crate::{BRANCH_DELAY_SLOTS, Branch, BranchCond, Dest, END_DELAY_SLOTS, Instruction, Signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("instruction {index}, `{instruction}`: {rule}")]
pub struct Violation {
    pub index: usize,
    pub instruction: Instruction,
    pub rule: Rule,
}

/// Finds the first instruction that breaks a rule. A branch with no known target and no link is taken to return to
/// any place that a link names.
pub fn check_program(code: &[Instruction]) -> Result<(), Violation> {
    let footprints: Vec<Footprint> = code.iter().map(Footprint::of).collect();
    // What holds before each instruction, and in the last place what holds on a return.
    let returned = code.len();
    let mut before = vec![History::default(); code.len() + 1];
    // No rule spans more than three slots, so this settles in a few rounds.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for index in 0..code.len() {
            let mut after = before[index];
            after.push(&footprints[index]);
            let on_return = before[returned];
            let mut reach = |target: usize, history: History| {
                let joined = before[target].join(history);
                changed |= std::mem::replace(&mut before[target], joined) != joined;
            };
            let next = Some(index + 1).filter(|&next| next < code.len());
            let ends = matches!(earlier(code, index, END_DELAY_SLOTS), Some(Instruction::Alu(alu)) if alu.signal == Signal::End);
            let mut falls_through = !ends;
            if let Some(Instruction::Branch(branch)) = earlier(code, index, BRANCH_DELAY_SLOTS) {
                falls_through &= branch.cond != BranchCond::Always;
                match branch.target(index - BRANCH_DELAY_SLOTS) {
                    Some(target) if target < code.len() => reach(target, after),
                    None if !is_call(branch) => reach(returned, after),
                    _ => {}
                }
                if let Some(next) = next.filter(|_| is_call(branch)) {
                    reach(next, on_return);
                }
            }
            if let Some(next) = next.filter(|_| falls_through) {
                reach(next, after);
            }
        }
    }
    code.iter().enumerate().try_for_each(|(index, &instruction)| {
        let verdict = check_alone(&instruction).and_then(|()| before[index].check(&footprints[index]));
        verdict.map_err(|rule| Violation { index, instruction, rule })
    })
}

fn earlier(code: &[Instruction], index: usize, distance: usize) -> Option<&Instruction> {
    code.get(index.checked_sub(distance)?)
}

fn is_call(branch: &Branch) -> bool {
    branch.links != [Dest::None; 2]
}

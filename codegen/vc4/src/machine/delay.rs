//! Places a block's branch and fills its three delay slots.
//!
//! The branch goes as early as what it depends on allows, so the block's own last words fill the slots. Slots that are
//! still empty take the first words of a successor, if those do no harm on the other path.

use quadrille_qpu_asm::hazard::{Footprint, History};
use quadrille_qpu_asm::{BRANCH_DELAY_SLOTS, Branch, Instruction};

use super::op::{Op, Resources};
use super::schedule::Word;
use crate::Cause;

/// A block as words.
#[derive(Default)]
pub struct Placed {
    pub words: Vec<Word>,
    /// Where the branch is in `words`.
    pub branch: Option<usize>,
    /// How many of its target's words the branch skips, having run them in its delay slots.
    pub skipped: usize,
    /// What the paths into the block forbid.
    pub entry: History,
}

fn after(mut history: History, words: &[Word]) -> History {
    words.iter().for_each(|word| history.push(&word.footprint));
    history
}

/// Whether `history` forbids nothing beyond the next word.
fn is_brief(mut history: History) -> bool {
    history.push(&Footprint::default());
    history == History::default()
}

fn allows(mut history: History, words: impl IntoIterator<Item = Footprint>) -> bool {
    words.into_iter().all(|footprint| {
        let allowed = history.check(&footprint).is_ok();
        history.push(&footprint);
        allowed
    })
}

impl Placed {
    /// What the first `count` words leave behind. No rule reaches further back than a branch's delay slots.
    fn history(&self, count: usize) -> History {
        after(self.entry, &self.words[count.saturating_sub(BRANCH_DELAY_SLOTS + 1)..count])
    }

    pub fn exit(&self) -> History {
        self.history(self.words.len())
    }

    /// Adds no-ops until the word with footprint `next`, and any after it, may follow. `None` stands for any word.
    pub fn pad_for(&mut self, next: Option<Footprint>, origin: u32) {
        let settled = |exit: History| match &next {
            Some(next) => is_brief(exit) && exit.check(next).is_ok(),
            None => exit == History::default(),
        };
        while !settled(self.exit()) {
            self.words.push(Word::new(Instruction::NOP, origin, Cause::Hazard));
        }
    }

    pub fn add_branch(&mut self, branch: Branch, origin: u32) {
        let word = Word::new(branch.into(), origin, Cause::Branch);
        let nop = Word::new(Instruction::NOP, origin, Cause::Branch);
        let earliest = self.words.iter().rposition(|other| other.access.orders(&word.access)).map_or(0, |at| at + 1);
        let mut at = earliest.max(self.words.len().saturating_sub(BRANCH_DELAY_SLOTS));
        if at > earliest && self.words[at - 1].is_nop() {
            at -= 1;
        }
        while self.history(at).check(&word.footprint).is_err() {
            at += 1;
            self.words.resize(self.words.len().max(at), nop.clone());
        }
        match self.words.get_mut(at).filter(|word| word.is_nop()) {
            Some(unused) => *unused = word,
            None => self.words.insert(at, word),
        }
        self.words.resize(at + 1 + BRANCH_DELAY_SLOTS, nop);
        self.branch = Some(at);
    }

    pub fn empty_slots(&self) -> usize {
        self.branch.map_or(0, |_| self.words.iter().rev().take_while(|word| word.is_nop()).count())
    }

    /// How many of `source`'s first words can end this block. `other` has what is live on the other path, if there is
    /// one, and its first word.
    pub fn borrowable(&self, source: &Placed, other: Option<(Resources, Footprint)>, link: Resources) -> usize {
        let movable = source.branch.unwrap_or(source.words.len().saturating_sub(1));
        let suits = |word: &&Word| {
            is_brief(after(History::default(), std::slice::from_ref(word)))
                && (word.access.reads | word.access.writes) & link == 0
                && other.is_none_or(|(live, _)| word.access.is_harmless::<Op>(live))
        };
        let most = source.words[..movable].iter().take(self.empty_slots()).take_while(suits).count();
        let fits = |&count: &usize| {
            let history = self.history(self.words.len() - count);
            let borrowed = source.words[..count].iter().map(|word| word.footprint);
            allows(history, borrowed.clone().chain(other.map(|(_, first)| first)))
                && is_brief(after(history, &source.words[..count]))
                && allows(history, borrowed.chain([source.words[count].footprint]))
        };
        (1..=most).rev().find(fits).unwrap_or(0)
    }

    pub fn end_with(&mut self, words: Vec<Word>) {
        self.words.truncate(self.words.len() - words.len());
        self.words.extend(words);
    }
}

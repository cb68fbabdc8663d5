//! The symbolic checker: proves that finished words compute what their machine IR says.
//!
//! It shares no code with the passes that it checks, and sees only their input and output. It works in three steps.
//!
//! 1. `source` gives each value of the machine IR a term. Effects are terms too: each takes the last token of its
//!    channel and makes the next, so equal tokens mean the same effects on the same values in the same order.
//! 2. `walk` runs the words on terms, with the chip's [`Decoder`], in step with the machine IR's control flow. Where
//!    paths join, and round a call, it makes a cut: each location then holds "whatever arrived there".
//! 3. `prove` starts from what can be observed: each branch's condition, each return address, and the tokens at the
//!    end. It matches each with its term, and follows a location back through a cut along every path into it.
//!
//! It trusts the machine IR's claims of which lanes are equal. The list of blocks is only a hint: a wrong one fails.
//! Distances between words are the hazard checker's business.

mod algebra;
mod prove;
mod source;
mod terms;
mod walk;

use quadrille_mir::{ChipOp, Program};
use smallvec::SmallVec;

use crate::{BlockSize, Error};
pub use source::first_token;
pub use terms::{Location, Op, Term, Terms};
pub use walk::Machine;

/// Where control goes once a word's delay slots have run.
#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Jump(usize),
    /// Taken if the predicate holds in any lane, or with `all` in every lane.
    Branch {
        predicate: Term,
        all: bool,
        target: usize,
    },
    Call(usize),
    /// To code outside the program, at this address, and back.
    Routine(Term),
    Return(Term),
    /// It has no delay slots.
    End,
}

/// An operation of the machine IR, with the terms of its condition and of its other operands.
#[derive(Clone, Copy)]
pub struct Applied<'a, O> {
    pub op: &'a O,
    pub guard: Option<Term>,
    pub operands: &'a [Term],
    pub results: usize,
}

/// What one chip's words and operations mean.
pub trait Decoder {
    type Op: ChipOp;
    /// What the chip holds outside its locations, such as lookups under way. All paths into a cut must agree on it.
    type Pending: Clone + Default + PartialEq;

    /// Locations from 0 up to this hold the token of a channel of effects.
    const CHANNELS: usize;
    const DELAY_SLOTS: usize;

    /// What the main function does before its first instruction.
    fn prologue(&self, _terms: &mut Terms, _tokens: &mut [Term]) {}
    /// The terms of an operation's results.
    fn meaning(&self, terms: &mut Terms, tokens: &mut [Term], op: Applied<Self::Op>) -> SmallVec<[Term; 4]>;

    /// Fills in what the chip holds at the first word.
    fn start(&self, _terms: &mut Terms, _machine: &mut Machine<Self::Pending>) {}
    fn run(&self, terms: &mut Terms, machine: &mut Machine<Self::Pending>, word: usize) -> Checked<Option<Transfer>>;
    /// Does all that a routine does, up to its return to the word `after`.
    fn run_routine(
        &self,
        terms: &mut Terms,
        machine: &mut Machine<Self::Pending>,
        address: Term,
        after: usize,
    ) -> Checked<()>;
    /// For a branch that is taken, after its delay slots.
    fn take_branch(&self, _pending: &mut Self::Pending) {}
    /// For a callee that has returned to `word`.
    fn return_to(&self, _pending: &mut Self::Pending, _word: usize) {}
    /// Before a cut. It must leave no term in `pending`.
    fn settle(&self, pending: &mut Self::Pending) -> Checked<()>;
    fn is_same_word(&self, first: usize, second: usize) -> bool;
    fn name(&self, location: Location) -> String;
}

pub type Checked<T> = Result<T, String>;

/// `blocks` says which block of `program` each run of words stands for.
pub fn check<D: Decoder>(program: &Program<D::Op>, blocks: &[BlockSize], decoder: &D) -> Result<(), Error> {
    let mut terms = Terms::default();
    let source = source::Source::new(program, decoder, &mut terms);
    let paths = walk::walk(&source, blocks, decoder, &mut terms).map_err(Error::Check)?;
    prove::prove(&source, &paths, &mut terms, &|location| decoder.name(location)).map_err(Error::Check)
}

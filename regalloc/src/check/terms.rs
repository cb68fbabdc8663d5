//! Symbolic values of 16 lanes. Terms of the same shape are the same term, and nothing is ever folded.

use cranelift_entity::{PrimaryMap, entity_impl};
use quadrille_mir::{Alu, Relation, Sfu, Spread};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::algebra;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Term(u32);
entity_impl!(Term, "term");

/// A register, a flag, a spill slot or a channel's token. The chip numbers them.
pub type Location = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u32),
    Parameter(u32),
    Lane,
    /// The address of a word.
    Address(usize),
    Alu(Alu),
    Sfu(Sfu),
    Rotate,
    Broadcast,
    /// `predicate, if_true, if_false`
    Select,
    /// This and the next two are predicates. `Zero` and `Negative` are always of a `Move`.
    Holds(Relation),
    Not,
    Both,
    /// Something of the chip's own, and a number that goes with it.
    Chip(&'static str, u32),
    /// An effect on a token that spill code may add, such as a wait.
    Sync(&'static str),

    /// Only in the machine IR: any value will do.
    Undefined,
    /// Only in the machine IR: what a node is passed.
    Param {
        node: u32,
        index: u32,
    },
    /// Only in the machine IR: what a location held when the function was entered.
    Kept(Location),
    /// Only in the words: two reads, perhaps of different places, that must give one value.
    Twice,
    /// Only in the words: nothing may depend on it.
    Junk,
    /// Only in the words: what a location holds at a cut.
    Arrived {
        cut: u32,
        location: Location,
    },
}

pub type Args = SmallVec<[Term; 4]>;

struct Node {
    op: Op,
    args: Args,
    spread: Spread,
    /// A simpler term that can stand for it.
    alias: Option<Term>,
    /// The word that first made it.
    word: Option<u32>,
}

#[derive(Default)]
pub struct Terms {
    nodes: PrimaryMap<Term, Node>,
    known: FxHashMap<(Op, Args), Term>,
    /// The word that is running.
    pub(super) word: Option<u32>,
}

impl Terms {
    pub fn make(&mut self, op: Op, args: &[Term]) -> Term {
        let next = self.nodes.next_key();
        let term = *self.known.entry((op, args.into())).or_insert(next);
        if term == next {
            let spread = match op {
                Op::Const(_) | Op::Parameter(_) | Op::Address(_) | Op::Broadcast | Op::Undefined => Spread::Uniform,
                Op::Alu(_) => args.iter().map(|&arg| self.spread(arg)).max().unwrap_or(Spread::Varying),
                _ => Spread::Varying,
            };
            let alias = algebra::identity(self, op, args);
            self.nodes.push(Node { op, args: args.into(), spread, alias, word: self.word });
        }
        term
    }

    pub fn leaf(&mut self, op: Op) -> Term {
        self.make(op, &[])
    }

    pub fn constant(&mut self, word: u32) -> Term {
        self.leaf(Op::Const(word))
    }

    pub fn alu(&mut self, op: Alu, a: Term, b: Term) -> Term {
        match op {
            Alu::Move => a,
            _ if op.is_unary() => self.make(Op::Alu(op), &[a]),
            _ => self.make(Op::Alu(op), &[a, b]),
        }
    }

    pub fn holds(&mut self, relation: Relation, a: Term, b: Term) -> Term {
        let (relation, only) = match relation {
            Relation::Zero(op) => (Relation::Zero(Alu::Move), self.alu(op, a, b)),
            Relation::Negative(op) => (Relation::Negative(Alu::Move), self.alu(op, a, b)),
            Relation::Mask | Relation::Odd => (relation, a),
            _ => return self.make(Op::Holds(relation), &[a, b]),
        };
        self.make(Op::Holds(relation), &[only])
    }

    pub fn not(&mut self, predicate: Term) -> Term {
        match self.parts(predicate) {
            (Op::Not, &[inner]) => inner,
            _ => self.make(Op::Not, &[predicate]),
        }
    }

    /// The predicate, or without `holds` its opposite.
    pub fn is(&mut self, predicate: Term, holds: bool) -> Term {
        if holds { predicate } else { self.not(predicate) }
    }

    /// A flag that is rewritten where it is set, or where it is clear, comes out as a conjunction.
    pub fn select(&mut self, predicate: Term, if_true: Term, if_false: Term) -> Term {
        if predicate == if_false {
            return self.make(Op::Both, &[predicate, if_true]);
        }
        if self.parts(predicate) == (Op::Not, &[if_false]) || self.parts(if_false) == (Op::Not, &[predicate]) {
            let fails = self.not(if_true);
            let neither = self.make(Op::Both, &[predicate, fails]);
            return self.not(neither);
        }
        self.make(Op::Select, &[predicate, if_true, if_false])
    }

    pub fn broadcast(&mut self, value: Term) -> Term {
        if self.spread(value) == Spread::Uniform { value } else { self.make(Op::Broadcast, &[value]) }
    }

    pub fn op(&self, term: Term) -> Op {
        self.nodes[term].op
    }

    pub fn parts(&self, term: Term) -> (Op, &[Term]) {
        (self.nodes[term].op, &self.nodes[term].args)
    }

    pub fn spread(&self, term: Term) -> Spread {
        self.aliases(term).map(|term| self.nodes[term].spread).min().unwrap_or(Spread::Varying)
    }

    /// Takes on trust that some of its lanes are equal.
    pub fn declare(&mut self, term: Term, spread: Spread) {
        let root = self.root(term);
        self.nodes[root].spread = self.nodes[root].spread.min(spread);
    }

    /// The term, and then ever simpler ones that can stand for it.
    pub(super) fn aliases(&self, term: Term) -> impl Iterator<Item = Term> + '_ {
        std::iter::successors(Some(term), |&term| self.nodes[term].alias)
    }

    pub(super) fn root(&self, term: Term) -> Term {
        self.aliases(term).last().unwrap_or(term)
    }

    pub(super) fn set_alias(&mut self, term: Term, alias: Term) {
        self.nodes[term].alias = Some(alias);
    }

    /// An undefined value may as well be zero.
    pub fn constant_of(&self, term: Term) -> Option<u32> {
        match self.op(self.root(term)) {
            Op::Const(word) => Some(word),
            Op::Undefined => Some(0),
            _ => None,
        }
    }

    pub(super) fn word_of(&self, term: Term) -> Option<u32> {
        self.nodes[term].word
    }
}

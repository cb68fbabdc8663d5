//! The main uniform stream, whose place is known at every word but those of a return.

use quadrille_regalloc::check::{Checked, Op, Term, Terms};
use rustc_hash::FxHashMap;

use crate::Uniform;
use crate::mir::Spread;

#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    At(usize),
    /// At the address that a link holds.
    Link(Term),
    /// Just after that, where the caller's uniforms go on.
    Returned,
}

impl Default for Position {
    fn default() -> Self {
        Self::At(0)
    }
}

pub struct Stream<'a> {
    uniforms: &'a [Uniform],
    /// For a word that calls return to, the aligned uniform that holds its address.
    links: FxHashMap<usize, usize>,
}

pub const CODE_ADDRESS: Op = Op::Chip("code address", 0);

pub fn frames(terms: &mut Terms) -> Term {
    let frames = terms.leaf(Op::Chip("frames", 0));
    terms.declare(frames, Spread::Uniform);
    frames
}

impl<'a> Stream<'a> {
    pub fn new(uniforms: &'a [Uniform]) -> Self {
        let links = uniforms.iter().enumerate().step_by(2).filter_map(|(index, uniform)| match *uniform {
            Uniform::Code(word) => Some((word as usize, index)),
            _ => None,
        });
        Self { uniforms, links: links.collect() }
    }

    /// A link stands for the word that it leads back to.
    pub fn read(&self, terms: &mut Terms, position: &mut Position) -> Checked<Term> {
        let index = match std::mem::replace(position, Position::Returned) {
            Position::At(index) if index < self.uniforms.len() => index,
            Position::Link(link) => return Ok(terms.make(CODE_ADDRESS, &[link])),
            _ => return Err("there is no uniform to read".into()),
        };
        *position = Position::At(index + 1);
        let op = match self.uniforms[index] {
            Uniform::Const(word) => Op::Const(word),
            Uniform::Parameter(number) => Op::Parameter(number),
            Uniform::Frames => return Ok(frames(terms)),
            Uniform::Uniforms(link) => match self.uniforms.get(link as usize) {
                Some(&Uniform::Code(word)) if self.links.get(&(word as usize)) == Some(&(link as usize)) => {
                    Op::Address(word as usize)
                }
                _ => Op::Junk,
            },
            Uniform::Code(_) => Op::Junk,
        };
        Ok(terms.leaf(op))
    }

    /// Reads a branch's uniform, and gives where the stream goes if that is taken.
    pub fn read_target(&self, terms: &mut Terms, position: &mut Position) -> Checked<usize> {
        let distance = self.read(terms, position)?;
        let target = match (*position, terms.op(distance)) {
            (Position::At(next), Op::Const(bytes)) if bytes % 4 == 0 => {
                next.checked_add_signed(bytes.cast_signed() as isize / 4)
            }
            _ => None,
        };
        target.ok_or_else(|| "a branch's uniform is no distance".into())
    }

    pub fn after_return_to(&self, word: usize) -> Position {
        self.links.get(&word).map_or(Position::Returned, |link| Position::At(link + 1))
    }
}

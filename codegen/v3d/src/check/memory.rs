//! The TMU and the second uniform stream, as the machine IR and the words both see them.
//!
//! Stores, atomics, barriers and yields are one channel of effects, whose token an ordered load reads. The stream is
//! another. An access at a constant distance from the frame's register is no effect: it moves a value.

use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type};
use quadrille_regalloc::check::{Checked, Op, Term, Terms};
use smallvec::{SmallVec, smallvec};

use crate::mir::{Spread, V3dOp};

pub const CHANNELS: usize = 2;
const MEMORY: usize = 0;
const STREAM: usize = 1;

pub type Results = SmallVec<[Term; 4]>;

pub fn payload(terms: &mut Terms) -> Term {
    terms.leaf(Op::Chip("payload", 0))
}

/// `operands` are the address and the data. Lanes where the `guard` fails take no part.
pub fn look_up(
    terms: &mut Terms,
    tokens: &mut [Term],
    lookup: Lookup,
    guard: Option<Term>,
    operands: &[Term],
) -> Results {
    let args: Results = [tokens[MEMORY]].into_iter().chain(guard).chain(operands.iter().copied()).collect();
    let name = if guard.is_some() { "conditional lookup" } else { "lookup" };
    let access = terms.make(Op::Chip(name, (lookup.access as u32) << 8 | u32::from(lookup.encode())), &args);
    if lookup.access != Access::Load {
        tokens[MEMORY] = access;
    }
    (0..lookup.result_words() as u32).map(|index| terms.make(Op::Chip("result", index), &[access])).collect()
}

/// The terms of an operation's results. `operands` leave out those of its condition.
pub fn meaning(terms: &mut Terms, tokens: &mut [Term], op: &V3dOp, guard: Option<Term>, operands: &[Term]) -> Results {
    let (access, kind) = match *op {
        V3dOp::Load { kind, is_ordered: false, .. } => {
            let lookup = Lookup { access: Access::Load, kind, by_quad: false };
            let any_token = terms.leaf(Op::Undefined);
            return look_up(terms, &mut [any_token], lookup, guard, operands);
        }
        V3dOp::Load { kind, .. } => (Access::Load, kind),
        V3dOp::Store { kind, .. } => (Access::Store, kind),
        V3dOp::Atomic { access, .. } => (access, if operands.len() == 3 { Type::Vec2 } else { Type::Word }),
        V3dOp::ThreadNumber => return smallvec![payload(terms)],
        V3dOp::Fence => return Results::new(),
        V3dOp::Barrier | V3dOp::Yield | V3dOp::UniformSeek(_) | V3dOp::UniformRead => {
            let (name, channel) = match op {
                V3dOp::Barrier => ("barrier", MEMORY),
                V3dOp::Yield => ("yield", MEMORY),
                V3dOp::UniformSeek(_) => ("uniform_seek", STREAM),
                _ => ("uniform_read", STREAM),
            };
            let args: Results = [tokens[channel]].iter().chain(operands).copied().collect();
            tokens[channel] = terms.make(Op::Chip(name, 0), &args);
            let word = terms.make(Op::Chip("result", 0), &[tokens[channel]]);
            terms.declare(word, Spread::Uniform);
            return smallvec![word];
        }
    };
    look_up(terms, tokens, Lookup { access, kind, by_quad: false }, guard, operands)
}

/// What has been given to the TMU, and what it owes.
#[derive(Clone, Default, PartialEq)]
pub struct Tmu {
    pub data: Results,
    /// The next is last.
    pub configs: SmallVec<[u8; 4]>,
    pub results: Vec<Term>,
}

impl Tmu {
    /// What a write of an address starts, with its data.
    pub fn next_lookup(&mut self) -> Checked<(Lookup, Results)> {
        let (config, data) = (self.configs.pop().unwrap_or(Lookup::PLAIN), std::mem::take(&mut self.data));
        let lookup = Lookup::decode(config, !data.is_empty()).filter(|lookup| lookup.data_words() == data.len());
        Ok((lookup.ok_or("a lookup's data do not suit its configuration")?, data))
    }

    pub fn settle(&mut self) -> Checked<()> {
        self.configs.retain(|config| *config != Lookup::PLAIN);
        if *self == Self::default() { Ok(()) } else { Err("a lookup is left unfinished".into()) }
    }
}

//! The loop that each instruction is in, and how much code that has.

use cranelift_entity::SecondaryMap;
use quadrille_ir::analysis::Floats;
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{Function, Op, Value};

use crate::is_rounded;

/// The body of a loop, or of the function.
#[derive(Clone, Copy, Default)]
pub struct Nest {
    pub depth: u32,
    /// With those of inner loops. Sums and products that are known to be exact do not count as rounded.
    pub instructions: u32,
    pub rounded: u32,
    /// Without them.
    pub own_rounded: u32,
}

pub struct Nesting {
    nests: Vec<Nest>,
    innermost: SecondaryMap<Value, u32>,
}

impl Nesting {
    pub fn new(function: &Function, floats: &Floats, tree: &Region) -> Self {
        let innermost = SecondaryMap::with_capacity(function.values.len());
        let mut nesting = Self { nests: vec![Nest::default()], innermost };
        nesting.add(function, floats, tree, 0);
        nesting
    }

    pub fn around(&self, inst: Value) -> Nest {
        self.nests[self.innermost[inst] as usize]
    }

    fn add(&mut self, function: &Function, floats: &Floats, region: &Region, index: usize) {
        for statement in &region.statements {
            match statement {
                &Statement::Inst(value) => {
                    let (op, nest) = (function.values[value].op, &mut self.nests[index]);
                    nest.instructions += u32::from(!matches!(op, Op::Extract(_) | Op::Build));
                    let rounds = u32::from(is_rounded(op) && !floats.rounding(value).is_exact);
                    nest.rounded += rounds;
                    nest.own_rounded += rounds;
                    self.innermost[value] = index as u32;
                }
                Statement::If { then, otherwise, .. } => {
                    self.add(function, floats, then, index);
                    self.add(function, floats, otherwise, index);
                }
                Statement::Loop { body, .. } => {
                    let inner = self.nests.len();
                    self.nests.push(Nest { depth: self.nests[index].depth + 1, ..Nest::default() });
                    self.add(function, floats, body, inner);
                    self.nests[index].instructions += self.nests[inner].instructions;
                    self.nests[index].rounded += self.nests[inner].rounded;
                }
            }
        }
    }
}

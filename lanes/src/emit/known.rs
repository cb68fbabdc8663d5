//! Words whose every lane is known when compiling, because they come from constants and the lane number alone.

use std::rc::Rc;

use quadrille_mir::{Alu, Op, Operand, Relation, Test};

use super::{Emitter, LANES, Span};
use crate::Isa;

pub type LaneValues = [u32; LANES as usize];

/// A set of lanes: bit `i` is lane `i`.
pub type LaneSet = u16;

pub fn lanes_where(holds: impl Fn(usize) -> bool) -> LaneSet {
    (0..LANES as usize).filter(|&lane| holds(lane)).map(|lane| 1 << lane).sum()
}

impl<I: Isa> Emitter<I> {
    pub fn lane_values(&self, operand: Operand) -> Option<LaneValues> {
        match operand {
            Operand::Reg(reg) => self.regs[reg].lanes.as_deref().copied(),
            Operand::Const(bits) => Some([bits; _]),
            Operand::Lane => Some(std::array::from_fn(|lane| lane as u32)),
            Operand::Parameter(_) => None,
        }
    }

    pub fn assume_lane_values(&mut self, operand: Operand, values: LaneValues) {
        if let Operand::Reg(reg) = operand {
            let spans = values.iter().map(|&bits| self.span(Operand::Const(bits)));
            self.regs[reg].span = spans.reduce(Span::union).unwrap_or_default();
            self.regs[reg].lanes = Some(Rc::new(values));
        }
    }

    /// The lanes in which a mask holds.
    pub fn known_lanes(&self, mask: Operand) -> Option<LaneSet> {
        self.lane_values(mask).map(|values| lanes_where(|lane| values[lane] != 0))
    }

    pub(super) fn evaluate(&self, op: &Op<I::Op>) -> Option<LaneValues> {
        let mut is_known = true;
        op.for_each_operand(|operand| {
            is_known &= !matches!(operand, Operand::Reg(reg) if self.regs[reg].lanes.is_none())
        });
        if !is_known {
            return None;
        }
        let pair = |[a, b]: [Operand; 2]| self.lane_values(a).zip(self.lane_values(b));
        Some(match *op {
            Op::Alu(alu, inputs) => {
                let (mut results, b) = pair(inputs)?;
                for (a, b) in results.iter_mut().zip(b) {
                    *a = alu.exact(*a, b)?;
                }
                results
            }
            Op::Select { ref condition, if_true, if_false } => {
                let (mut chosen, otherwise) = pair([if_true, if_false])?;
                for test in &condition.tests {
                    let (a, b) = pair(test.inputs)?;
                    for lane in 0..chosen.len() {
                        if test.relation.exact(a[lane], b[lane])? != test.holds {
                            chosen[lane] = otherwise[lane];
                        }
                    }
                }
                chosen
            }
            Op::Rotate { value, by } => {
                let (mut values, by) = pair([value, by])?;
                values.rotate_right((by[0] % LANES) as usize);
                values
            }
            Op::Broadcast(value) => [self.lane_values(value)?[0]; _],
            _ => return None,
        })
    }

    /// `inside` in a set of lanes, and `outside` in the rest.
    pub fn select_lanes(&mut self, lanes: LaneSet, inside: Operand, outside: Operand) -> Operand {
        match lanes {
            LaneSet::MAX => inside,
            _ if lanes == 0 || inside == outside => outside,
            _ => {
                let bits = Operand::Const(u32::from(lanes).reverse_bits());
                let condition = Test::new(Relation::Negative(Alu::Shl), bits, Operand::Lane).into();
                self.pure(Op::Select { condition, if_true: inside, if_false: outside })
            }
        }
    }
}

//! Bounds on words that hold in all 16 lanes, whether or not a work-item is active there.

use quadrille_mir::{Alu, Op, Operand};

use super::{Emitter, LANES};
use crate::Isa;

/// Signed bounds, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub min: i32,
    pub max: i32,
}

impl Default for Span {
    fn default() -> Self {
        Self { min: i32::MIN, max: i32::MAX }
    }
}

impl Span {
    /// Says nothing if the bounds would wrap.
    pub fn new(min: i64, max: i64) -> Self {
        match (i32::try_from(min), i32::try_from(max)) {
            (Ok(min), Ok(max)) => Self { min, max },
            _ => Self::default(),
        }
    }

    pub fn up_to(max: u32) -> Self {
        Self::new(0, max.into())
    }

    pub fn unsigned_max(self) -> u32 {
        if self.min >= 0 { self.max as u32 } else { u32::MAX }
    }

    /// The bits that may be set.
    pub fn bits(self) -> u32 {
        u32::MAX.unbounded_shr(self.unsigned_max().leading_zeros())
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    fn wide(self) -> (i64, i64) {
        (self.min.into(), self.max.into())
    }
}

impl<I: Isa> Emitter<I> {
    pub fn span(&self, operand: Operand) -> Span {
        match operand {
            Operand::Reg(reg) => self.regs[reg].span,
            Operand::Const(bits) => Span { min: bits as i32, max: bits as i32 },
            Operand::Parameter(_) => Span::default(),
            Operand::Lane => Span::up_to(LANES - 1),
        }
    }

    pub(super) fn span_of_op(&self, op: &Op<I::Op>) -> Span {
        match *op {
            Op::Alu(alu, [a, b]) => span_of_alu(alu, self.span(a), self.span(b)),
            Op::Select { if_true, if_false, .. } => self.span(if_true).union(self.span(if_false)),
            Op::Rotate { value, .. } | Op::Broadcast(value) => self.span(value),
            _ => Span::default(),
        }
    }
}

pub(super) fn span_of_alu(alu: Alu, a: Span, b: Span) -> Span {
    let ((a_min, a_max), (b_min, b_max)) = (a.wide(), b.wide());
    let count = (b.min == b.max).then_some(b.min & 31);
    match (alu, count) {
        (Alu::Add, _) => Span::new(a_min + b_min, a_max + b_max),
        (Alu::Sub, _) => Span::new(a_min - b_max, a_max - b_min),
        (Alu::Min, _) => Span::new(a_min.min(b_min), a_max.min(b_max)),
        (Alu::Max, _) => Span::new(a_min.max(b_min), a_max.max(b_max)),
        (Alu::And | Alu::AndBytes, _) => Span::up_to(a.unsigned_max().min(b.unsigned_max())),
        (Alu::Or | Alu::Xor | Alu::OrBytes, _) => Span::up_to(a.bits() | b.bits()),
        (Alu::Shl, Some(count)) => Span::new(a_min << count, a_max << count),
        (Alu::Asr, Some(count)) => Span::new(a_min >> count, a_max >> count),
        (Alu::Shr, _) => Span::up_to(a.unsigned_max() >> count.unwrap_or(0)),
        (Alu::Mul24, _) => {
            let largest = |span: Span| i64::from(span.unsigned_max().min(0xff_ffff));
            Span::new(0, largest(a) * largest(b))
        }
        (Alu::UMin, _) => Span::up_to(a.unsigned_max().min(b.unsigned_max())),
        (Alu::Clz, _) => Span::up_to(32),
        (Alu::Byte(_), _) => Span::up_to(0xff),
        (Alu::Half(_), _) => Span::new(i16::MIN.into(), i16::MAX.into()),
        _ => Span::default(),
    }
}

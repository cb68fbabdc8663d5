//! How a value varies over work-items that run in step.

use crate::{BinaryOp, Cast, Function, Op, Scalar, Value};

/// Work-items that run in step: some batches of some lanes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lockstep {
    pub lanes: u32,
    pub batches: u32,
}

/// The low bits of a word that are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LowBits {
    count: u32,
    value: u32,
}

impl LowBits {
    pub const UNKNOWN: Self = Self { count: 0, value: 0 };

    fn new(count: u32, value: u32) -> Self {
        let count = count.min(32);
        Self { count, value: value & u32::MAX.unbounded_shr(32 - count) }
    }

    pub fn exactly(value: u32) -> Self {
        Self::new(32, value)
    }

    pub fn multiple_of(step: u32) -> Self {
        Self::new(step.trailing_zeros(), 0)
    }

    /// The remainder by a power of two.
    pub fn modulo(self, divisor: u32) -> Option<u32> {
        (divisor.trailing_zeros() <= self.count).then_some(self.value % divisor)
    }

    pub fn is_known(self) -> bool {
        self.count > 0
    }

    /// A word that has these bits.
    pub fn example(self) -> u32 {
        self.value
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.count.min(other.count), self.value.wrapping_add(other.value))
    }

    fn zeros(self) -> u32 {
        self.value.trailing_zeros().min(self.count)
    }

    fn times(self, other: Self) -> Self {
        Self::new((self.count + other.zeros()).min(other.count + self.zeros()), self.value.wrapping_mul(other.value))
    }

    fn meet(self, other: Self) -> Self {
        Self::new(self.count.min(other.count).min((self.value ^ other.value).trailing_zeros()), self.value)
    }
}

/// Facts that hold in every lane, idle ones too. Steps wrap, and only 32-bit words have any but zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// What the value gains from one lane to the next.
    pub lane_step: Option<u32>,
    /// What it gains from one batch to the next.
    pub batch_step: Option<u32>,
    /// Of the first lane: in the first batch if `batch_step` is known, and otherwise in every batch.
    pub low: LowBits,
    /// It is the same throughout the work-group.
    pub per_group: bool,
}

impl Shape {
    pub const VARYING: Self = Self { lane_step: None, batch_step: None, low: LowBits::UNKNOWN, per_group: false };
    pub const UNIFORM: Self = Self { lane_step: Some(0), batch_step: Some(0), low: LowBits::UNKNOWN, per_group: true };

    pub fn constant(value: u32) -> Self {
        Self { low: LowBits::exactly(value), ..Self::UNIFORM }
    }

    /// Whether all lanes of all batches agree.
    pub fn is_uniform(self) -> bool {
        self.lane_step == Some(0) && self.batch_step == Some(0)
    }

    /// The low bits of the first lane of one batch.
    pub fn low_in(self, batch: u32) -> LowBits {
        self.low.plus(LowBits::exactly(self.batch_step.unwrap_or(0).wrapping_mul(batch)))
    }

    fn without_batch_step(self) -> Self {
        let low = self.low.plus(LowBits::multiple_of(self.batch_step.unwrap_or(0)));
        Self { batch_step: None, low, ..self }
    }

    /// What holds of both.
    pub fn meet(self, other: Self) -> Self {
        if self.batch_step != other.batch_step {
            return self.without_batch_step().meet(other.without_batch_step());
        }
        Self {
            lane_step: self.lane_step.filter(|_| self.lane_step == other.lane_step),
            batch_step: self.batch_step,
            low: self.low.meet(other.low),
            per_group: self.per_group && other.per_group,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        if self.batch_step.is_some() != other.batch_step.is_some() {
            return self.without_batch_step().plus(other.without_batch_step());
        }
        let add = |a: Option<u32>, b: Option<u32>| Some(a?.wrapping_add(b?));
        Self {
            lane_step: add(self.lane_step, other.lane_step),
            batch_step: add(self.batch_step, other.batch_step),
            low: self.low.plus(other.low),
            per_group: self.per_group && other.per_group,
        }
    }

    fn scaled(self, factor: u32) -> Self {
        Self {
            lane_step: self.lane_step.map(|step| step.wrapping_mul(factor)),
            batch_step: self.batch_step.map(|step| step.wrapping_mul(factor)),
            low: self.low.times(LowBits::exactly(factor)),
            ..self
        }
    }

    /// The shape of any function of values with these shapes.
    pub fn function_of(inputs: impl IntoIterator<Item = Self>) -> Self {
        inputs.into_iter().fold(Self::UNIFORM, |all, input| Self {
            lane_step: all.lane_step.filter(|_| input.lane_step == Some(0)),
            batch_step: all.batch_step.filter(|_| input.batch_step == Some(0)),
            low: LowBits::UNKNOWN,
            per_group: all.per_group && input.per_group,
        })
    }

    /// The shapes of the bits below `bit` and of those from it on, if no carry passes it between lanes.
    fn split_at(self, bit: u32, lockstep: Lockstep) -> Option<(Self, Self)> {
        let stays_below = |shape: Self| {
            let low = LowBits::new(shape.low.count.min(bit), shape.low.value);
            let span = u64::from(shape.lane_step?) * u64::from(lockstep.lanes - 1)
                + u64::from(shape.batch_step.unwrap_or(0)) * u64::from(lockstep.batches - 1);
            let upper = Self { lane_step: Some(0), batch_step: shape.batch_step.map(|_| 0), ..shape };
            let parts = (Self { low, ..shape }, Self { low: LowBits::UNKNOWN, ..upper });
            (u64::from(low.value) + span < 1 << low.count).then_some(parts)
        };
        stays_below(self).or_else(|| stays_below(self.without_batch_step()))
    }

    /// The shape of a pure instruction, given those of its operands.
    pub fn of_pure(function: &Function, value: Value, args: &[Self], lockstep: Lockstep) -> Self {
        let inst = &function.values[value];
        let is_word = |value: Value| {
            let ty = function.type_of(value);
            !ty.is_vector() && matches!(ty.scalar, Scalar::I32 | Scalar::Ptr(_))
        };
        let precise = match (inst.op, args) {
            _ if !is_word(value) => None,
            (Op::Cast(Cast::Bits), &[source]) if is_word(inst.args[0]) => Some(source),
            (Op::Select, &[condition, a, b]) if condition.is_uniform() => {
                Some(a.meet(b).plus(Self { low: LowBits::exactly(0), ..condition }))
            }
            (Op::PtrAdd, &[a, b]) => Some(a.plus(b)),
            (Op::Binary(op), &[a, b]) => Self::of_binary(op, a, b, lockstep),
            _ => None,
        };
        precise.unwrap_or_else(|| Self::function_of(args.iter().copied()))
    }

    fn as_constant(self) -> Option<u32> {
        (self.is_uniform() && self.low.count == 32).then_some(self.low.value)
    }

    fn of_binary(op: BinaryOp, a: Self, b: Self, lockstep: Lockstep) -> Option<Self> {
        match (op, b.as_constant()) {
            (BinaryOp::Add, _) => Some(a.plus(b)),
            (BinaryOp::Sub, _) => Some(a.plus(b.scaled(u32::MAX))),
            (BinaryOp::Mul, Some(factor)) => Some(a.scaled(factor)),
            (BinaryOp::Mul, None) => Some(a.as_constant().map_or_else(
                || Self {
                    low: a.without_batch_step().low.times(b.without_batch_step().low),
                    ..Self::function_of([a, b])
                },
                |factor| b.scaled(factor),
            )),
            (BinaryOp::Shl, Some(count)) => Some(a.scaled(1 << (count % 32))),
            (BinaryOp::LShr | BinaryOp::AShr, Some(count)) => Some(a.split_at(count % 32, lockstep)?.1),
            (BinaryOp::And, Some(mask)) if mask.wrapping_add(1).is_power_of_two() => {
                Some(a.split_at(mask.trailing_ones(), lockstep)?.0)
            }
            (BinaryOp::And, Some(mask)) => {
                let upper = a.split_at(mask.trailing_zeros(), lockstep)?.1;
                Some(Self { low: LowBits::multiple_of(mask), ..upper })
            }
            (BinaryOp::Or | BinaryOp::Xor, Some(bits)) => {
                let clear = a.without_batch_step().low.plus(LowBits::multiple_of(a.lane_step?)).zeros();
                (32 - bits.leading_zeros() <= clear).then(|| a.plus(b))
            }
            _ => None,
        }
    }
}

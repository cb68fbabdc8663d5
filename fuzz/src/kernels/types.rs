//! The arithmetic types of OpenCL C.

use std::fmt;

use fastrand::Rng;

/// No moderate float that is stored or passed is larger, so the deepest product of them stays finite.
pub const FLOAT_BOUND: f64 = 200.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
    pub width: usize,
}

impl Type {
    pub const INT: Self = Self::scalar(Class::Signed, 32);
    pub const UINT: Self = Self::scalar(Class::Unsigned, 32);

    pub const fn scalar(class: Class, bits: u32) -> Self {
        Self { class, bits, width: 1 }
    }

    pub fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    pub fn element(self) -> Self {
        self.with_width(1)
    }

    pub fn signed(self) -> Self {
        Self { class: Class::Signed, ..self }
    }

    pub fn unsigned(self) -> Self {
        Self { class: Class::Unsigned, ..self }
    }

    pub fn is_float(self) -> bool {
        self.class == Class::Float
    }

    pub fn is_vector(self) -> bool {
        self.width > 1
    }

    pub fn element_bytes(self) -> usize {
        self.bits as usize / 8
    }

    /// The bits of one element: often small, or next to a power of two.
    pub fn sample(self, rng: &mut Rng) -> u64 {
        if self.is_float() {
            let number = if rng.bool() { f64::from(rng.i32(-8..=8)) / 2.0 } else { (rng.f64() - 0.5) * FLOAT_BOUND };
            return self.float_bits(number);
        }
        let power = 1u64 << rng.u32(..self.bits);
        let bits = match rng.u32(..10) {
            0..=2 => rng.u64(..9),
            3 => rng.u64(..40).wrapping_neg(),
            4 => power,
            5 => power - 1,
            6 => (1u64 << (self.bits - 1)) - rng.u64(..2),
            7 => rng.u64(..) >> rng.u32(..64),
            _ => rng.u64(..),
        };
        bits & (u64::MAX >> (64 - self.bits))
    }

    pub fn float_bits(self, number: f64) -> u64 {
        if self.bits == 32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }

    /// An expression of this type with `bits` in every element.
    pub fn literal(self, bits: u64) -> String {
        match (self.is_vector(), self.class, self.bits) {
            (true, ..) => format!("(({self})({}))", self.element().literal(bits)),
            (_, Class::Float, 32) => format!("({:?}f)", f32::from_bits(bits as u32)),
            (_, Class::Float, _) => format!("({:?})", f64::from_bits(bits)),
            (_, Class::Unsigned, 32) => format!("{bits}u"),
            (_, Class::Signed, 32) if bits < 1 << 31 => bits.to_string(),
            _ => format!("(({self}){bits:#x})"),
        }
    }

    /// `value`, held to what may be stored.
    pub fn tamed(self, value: &str) -> String {
        if self.is_float() { format!("TAME({self}, {value})") } else { value.into() }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = match (self.class, self.bits) {
            (Class::Float, 32) => "float",
            (Class::Float, _) => "double",
            (_, 8) => "char",
            (_, 16) => "short",
            (_, 32) => "int",
            _ => "long",
        };
        write!(f, "{}{name}", if self.class == Class::Unsigned { "u" } else { "" })?;
        if self.is_vector() { write!(f, "{}", self.width) } else { Ok(()) }
    }
}

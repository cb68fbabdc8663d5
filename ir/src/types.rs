//! Value types.

use serde::{Deserialize, Serialize};

/// An OpenCL address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Space {
    Private,
    Global,
    Constant,
    Local,
}

/// The type of one element. Integers have no sign: operations do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scalar {
    /// The type of an instruction without a result.
    Void,
    /// Zero or one. Never stored in memory, and never an operand of arithmetic.
    Bool,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    Ptr(Space),
}

impl Scalar {
    pub fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The integer of a width of 8, 16, 32 or 64 bits.
    pub fn int(bits: u32) -> Option<Self> {
        [Self::I8, Self::I16, Self::I32, Self::I64].into_iter().find(|scalar| scalar.bits(0) == bits)
    }

    pub fn bits(self, pointer_bits: u32) -> u32 {
        match self {
            Self::Void => 0,
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
            Self::Ptr(_) => pointer_bits,
        }
    }
}

/// A scalar, or a vector of 2, 3, 4, 8 or 16 elements. There are no vectors of pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Type {
    pub scalar: Scalar,
    /// The number of elements: 1 for a scalar.
    pub width: u8,
}

impl Type {
    pub const VOID: Self = Self::of(Scalar::Void);
    pub const BOOL: Self = Self::of(Scalar::Bool);
    pub const I8: Self = Self::of(Scalar::I8);
    pub const I16: Self = Self::of(Scalar::I16);
    pub const I32: Self = Self::of(Scalar::I32);
    pub const I64: Self = Self::of(Scalar::I64);
    pub const F32: Self = Self::of(Scalar::F32);
    pub const F64: Self = Self::of(Scalar::F64);

    pub const fn of(scalar: Scalar) -> Self {
        Self { scalar, width: 1 }
    }

    pub const fn ptr(space: Space) -> Self {
        Self::of(Scalar::Ptr(space))
    }

    pub const fn with_width(self, width: u8) -> Self {
        Self { width, ..self }
    }

    pub const fn with_scalar(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    pub const fn element(self) -> Self {
        Self::of(self.scalar)
    }

    pub const fn is_vector(self) -> bool {
        self.width > 1
    }

    /// The address space, if this is a pointer.
    pub const fn space(self) -> Option<Space> {
        match self.scalar {
            Scalar::Ptr(space) => Some(space),
            _ => None,
        }
    }

    /// The bytes that a load or store touches: three elements for a 3-vector, without its padding.
    pub fn bytes(self, pointer_bits: u32) -> u32 {
        self.scalar.bits(pointer_bits) / 8 * u32::from(self.width)
    }
}

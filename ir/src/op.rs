//! Operations and their meaning.
//!
//! Unless it says otherwise, an operation works element by element on operands of its own type. Only memory
//! accesses can fault: where a result is "unspecified" it is some value of its type.
//!
//! `F32` arithmetic comes in two kinds. `FAdd` and its like are *native*: they do what the target's hardware does, as
//! its [`FloatEnv`](crate::FloatEnv) says. Those named `Ieee` round to nearest even and keep infinities, NaNs and signed
//! zeros on every target. On hardware that is not IEEE they lack only denormals: see [`eval`](crate::eval::flushed).

use bitflags::bitflags;
use serde::{Deserialize, Serialize};

use crate::{Format, FuncId, Global, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// These bits, zero-extended, in every element. It belongs to no block. A pointer constant of 0 is null.
    Const(u64),
    /// A value that nobody depends on, so any will do. It belongs to no block.
    Undef,
    /// A value bound by control flow: a block parameter, or in structured form a loop parameter or `if` result.
    Param,
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Two operands of one type; the result is a `Bool` of their width. Pointers compare as unsigned integers.
    Compare(Comparison),
    Cast(Cast),
    /// `a * b + c` with one rounding.
    Fma,
    /// `condition, if_true, if_false`. The condition is a `Bool`: scalar, or as wide as the result.
    Select,
    /// A vector from one scalar operand an element.
    Build,
    /// One element of a vector.
    Extract(u8),
    /// The address of a private variable of this function.
    SlotAddr(Slot),
    GlobalAddr(Global),
    /// `pointer, offset`: the offset is in bytes and has the pointer's width. The result keeps the base object.
    PtrAdd,
    /// `pointer`. The alignment is in bytes, and is below the element size only in packed structs.
    Load {
        align: u16,
    },
    /// `pointer, value`.
    Store {
        align: u16,
    },
    /// `destination, source`, in any two spaces: they are the same bytes or do not overlap.
    Copy {
        bytes: u32,
        align: u16,
    },
    /// `pointer`: sets the bytes to zero.
    Zero {
        bytes: u32,
        align: u16,
    },
    /// `pointer, operand` (`pointer, expected, new` for compare-exchange) on an `I32` in global or local memory.
    /// The result is the old value.
    Atomic(AtomicOp),
    /// Waits for the whole work-group, and makes its earlier stores to these spaces visible within the group.
    Barrier(Fence),
    /// Orders this work-item's accesses to these spaces.
    Fence(Fence),
    /// A work-item function for dimension 0, 1 or 2. The result has the pointer's width.
    Query(Query, u8),
    /// `get_work_dim()`, an `I32`.
    WorkDim,
    /// A `Bool` that becomes a constant once the target is known. Builtins choose their algorithm with it.
    Target(TargetFact),
    Call(FuncId),
    /// Calls a pure function of scalars once an element. Every operand and the result have one width above 1.
    Map(FuncId),
    /// `printf` with these operands; the result is an `I32`. It is lowered to stores before a back end runs.
    Printf(Format),
    /// A collective. Once [`converge`](crate::opt::converge) has run, a whole sub-group reaches it together.
    SubGroup(SubGroupOp),
}

/// The work-items of a group make sub-groups of this many, in the order of their linear ids. The last may be short.
pub const SUB_GROUP_SIZE: u32 = 16;

/// A *lane* is a place in a sub-group, modulo its full size. Reading a lane that has no work-item is unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SubGroupOp {
    /// Whether this work-item called the function. A function with any other collective must have this one, and is then
    /// run by the whole sub-group.
    Active,
    /// `active, condition`: an `I32` with a bit for each lane in which both hold.
    Ballot,
    /// `active, condition`: whether both hold in some lane. A target may look at the whole work-group instead.
    Any,
    /// `word, lane`: the `I32` of that lane.
    Shuffle,
    /// `word, distance`: that of the lane so far after this one.
    ShuffleBy,
    /// `word, bits`: that of the lane whose number differs from this one's in those bits.
    ShuffleXor,
    /// Makes the sub-group's earlier stores visible within it.
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UnaryOp {
    /// Leading zero bits; the type's width for 0.
    Clz,
    Popcount,
    /// Flips the sign bit.
    FNeg,
    /// Clears the sign bit.
    FAbs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// To the nearest integer, ties to even.
    Rint,
    /// The approximations are `F32` only, and as good as the target's hardware.
    ApproxRecip,
    ApproxRsqrt,
    ApproxExp2,
    ApproxLog2,
    ApproxSin,
    ApproxCos,
    IeeeSqrt,
}

/// Integer arithmetic wraps. Shift and rotate counts have the operand's type and are taken modulo its width.
/// Division by zero is unspecified, as is `MIN / -1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// The upper half of the double-width product.
    SMulHi,
    UMulHi,
    SDiv,
    UDiv,
    SRem,
    URem,
    /// `And`, `Or` and `Xor` also take `Bool`.
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    RotateLeft,
    SMin,
    SMax,
    UMin,
    UMax,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// The other operand if one is NaN, and either of two zeros.
    FMin,
    FMax,
    IeeeAdd,
    IeeeSub,
    IeeeMul,
    IeeeDiv,
    /// The bits of two floats become the nearest halves, the first in the lower part of the `I32`. This and the next
    /// need a [`TargetFact::HalfUnit`].
    HalfPair,
    /// The products of two such pairs.
    HalfMul,
}

/// Float comparisons follow IEEE 754 in every environment: with a NaN only `FNe` holds. `Eq` and `Ne` also take
/// `Bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    Ne,
    SLt,
    SLe,
    ULt,
    ULe,
    FEq,
    FNe,
    FLt,
    FLe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cast {
    /// To a narrower integer.
    Truncate,
    /// From a `Bool` or a narrower integer.
    ZeroExtend,
    SignExtend,
    /// In the environment's rounding for `F32`, and to nearest for `F64`.
    SignedToFloat,
    UnsignedToFloat,
    /// Toward zero; unspecified out of range.
    FloatToSigned,
    FloatToUnsigned,
    /// Between `F32` and `F64`, to nearest.
    FloatResize,
    /// The same little-endian bytes as another type, of any width. It also turns pointers into integers and back,
    /// but never changes a pointer's space.
    Bits,
    IeeeFromSigned,
    IeeeFromUnsigned,
    /// From the `I16` that holds a half to `F32`. It needs a [`TargetFact::HalfUnit`].
    FromHalf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AtomicOp {
    Add,
    And,
    Or,
    Xor,
    SMin,
    SMax,
    UMin,
    UMax,
    Exchange,
    CompareExchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Query {
    GlobalId,
    LocalId,
    GroupId,
    GlobalSize,
    LocalSize,
    NumGroups,
    GlobalOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TargetFact {
    /// `F32` arithmetic is IEEE 754: to nearest, with denormals and NaN.
    IeeeFloat,
    /// The program was built with `-cl-fast-relaxed-math` or `-cl-unsafe-math-optimizations`.
    RelaxedMath,
    /// The program was built for OpenCL's full profile.
    FullProfile,
    /// The target is IEEE, and also has `F64`, a quick `Fma`, exact `FDiv` and `Sqrt`, and approximations within two
    /// units.
    FullFloatUnit,
    /// The target converts halves, and multiplies pairs of them, as IEEE 754 says.
    HalfUnit,
}

bitflags! {
    /// The spaces that a barrier or fence orders, with OpenCL's values.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Fence: u8 {
        const LOCAL = 1;
        const GLOBAL = 2;
        /// The whole group forgets what it has cached of the [arena](crate::opt::arena_of).
        const CACHES = 128;
    }

    /// What the source allows or demands of one instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Flags: u8 {
        /// A memory access that happens as written and sees other work-items' stores.
        const VOLATILE = 1;
        /// Signed arithmetic in the source. It still wraps; only an address may be computed as if it did not.
        const NO_SIGNED_WRAP = 2;
        /// A multiply and an add that both have this may fuse.
        const CONTRACT = 4;
        /// No operand is infinite or NaN.
        const FINITE = 8;
        /// May be reassociated or approximated, and the sign of zero does not matter.
        const RELAXED = 16;
    }
}

/// Each native operation that has an IEEE form, with that form.
const IEEE_FORMS: [(Op, Op); 7] = [
    (Op::Binary(BinaryOp::FAdd), Op::Binary(BinaryOp::IeeeAdd)),
    (Op::Binary(BinaryOp::FSub), Op::Binary(BinaryOp::IeeeSub)),
    (Op::Binary(BinaryOp::FMul), Op::Binary(BinaryOp::IeeeMul)),
    (Op::Binary(BinaryOp::FDiv), Op::Binary(BinaryOp::IeeeDiv)),
    (Op::Unary(UnaryOp::Sqrt), Op::Unary(UnaryOp::IeeeSqrt)),
    (Op::Cast(Cast::SignedToFloat), Op::Cast(Cast::IeeeFromSigned)),
    (Op::Cast(Cast::UnsignedToFloat), Op::Cast(Cast::IeeeFromUnsigned)),
];

impl Op {
    /// The IEEE form of a native operation, for an `F32` result. Any other operation stays as it is.
    pub fn ieee(self) -> Self {
        IEEE_FORMS.iter().find(|forms| forms.0 == self).map_or(self, |forms| forms.1)
    }

    /// The native form of an IEEE operation. Any other operation stays as it is.
    pub fn native(self) -> Self {
        IEEE_FORMS.iter().find(|forms| forms.1 == self).map_or(self, |forms| forms.0)
    }

    pub fn is_ieee(self) -> bool {
        self.native() != self
    }

    /// Whether the result depends on nothing but the operands and the work-item, with no other effect.
    pub fn is_pure(self) -> bool {
        !matches!(
            self,
            Self::Param
                | Self::Load { .. }
                | Self::Store { .. }
                | Self::Copy { .. }
                | Self::Zero { .. }
                | Self::Atomic(_)
                | Self::Barrier(_)
                | Self::Fence(_)
                | Self::Call(_)
                | Self::Printf(_)
                | Self::SubGroup(_)
        )
    }

    /// Whether the value belongs to no block, and so can be used anywhere.
    pub fn is_floating(self) -> bool {
        matches!(self, Self::Const(_) | Self::Undef)
    }

    pub fn callee(self) -> Option<FuncId> {
        match self {
            Self::Call(callee) | Self::Map(callee) => Some(callee),
            _ => None,
        }
    }
}

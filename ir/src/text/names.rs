//! How types, operations and flags are spelled.

use std::fmt;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::{
    AtomicOp, BinaryOp, Cast, Comparison, Flags, Op, Query, Scalar, Space, SubGroupOp, TargetFact, Type, UnaryOp,
};

pub const SPACES: [Space; 4] = [Space::Private, Space::Global, Space::Constant, Space::Local];

pub const FLAGS: [(&str, Flags); 5] = [
    ("volatile", Flags::VOLATILE),
    ("nsw", Flags::NO_SIGNED_WRAP),
    ("contract", Flags::CONTRACT),
    ("finite", Flags::FINITE),
    ("relaxed", Flags::RELAXED),
];

pub fn lower_case(variant: impl fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&lower_case(self))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ptr(space) => write!(f, "ptr.{space}"),
            _ => f.write_str(&lower_case(self)),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.scalar)?;
        if self.width == 1 { Ok(()) } else { write!(f, "x{}", self.width) }
    }
}

pub fn find_type(word: &str) -> Option<Type> {
    static SCALARS: LazyLock<FxHashMap<String, Scalar>> = LazyLock::new(|| {
        use Scalar::*;
        let scalars = [Void, Bool, I8, I16, I32, I64, F32, F64].into_iter().chain(SPACES.map(Ptr));
        scalars.map(|scalar| (scalar.to_string(), scalar)).collect()
    });
    let (scalar, width) = word.split_once('x').unwrap_or((word, "1"));
    Some(Type { scalar: *SCALARS.get(scalar)?, width: width.parse().ok()? })
}

/// The word that starts an instruction. Whatever else `op` holds follows it.
pub fn mnemonic(op: Op) -> String {
    match op {
        Op::Unary(op) => lower_case(op),
        Op::Binary(op) => lower_case(op),
        Op::Compare(comparison) => lower_case(comparison),
        Op::Cast(cast) => lower_case(cast),
        Op::Atomic(op) => format!("atomic.{}", lower_case(op)),
        Op::SubGroup(op) => format!("subgroup.{}", lower_case(op)),
        Op::Query(query, dimension) => format!("{}.{dimension}", lower_case(query)),
        Op::Target(fact) => format!("target.{}", lower_case(fact)),
        _ => lower_case(op).chars().take_while(char::is_ascii_alphabetic).collect(),
    }
}

/// The operation that a mnemonic spells out in full.
pub fn find_op(word: &str) -> Option<Op> {
    static OPS: LazyLock<FxHashMap<String, Op>> = LazyLock::new(|| {
        let mut ops = vec![Op::Fma, Op::Select, Op::Build, Op::PtrAdd, Op::WorkDim];
        ops.extend({
            use UnaryOp::*;
            let approximate = [ApproxRecip, ApproxRsqrt, ApproxExp2, ApproxLog2, ApproxSin, ApproxCos];
            [Clz, Popcount, FNeg, FAbs, Sqrt, Floor, Ceil, Trunc, Rint].into_iter().chain(approximate).map(Op::Unary)
        });
        ops.extend({
            use BinaryOp::*;
            let arithmetic = [Add, Sub, Mul, SMulHi, UMulHi, SDiv, UDiv, SRem, URem, SMin, SMax, UMin, UMax];
            let others = [And, Or, Xor, Shl, LShr, AShr, RotateLeft, FAdd, FSub, FMul, FDiv, FMin, FMax];
            arithmetic.into_iter().chain(others).chain([HalfPair, HalfMul]).map(Op::Binary)
        });
        ops.extend({
            use Comparison::*;
            [Eq, Ne, SLt, SLe, ULt, ULe, FEq, FNe, FLt, FLe].map(Op::Compare)
        });
        ops.extend({
            use Cast::*;
            let floats = [SignedToFloat, UnsignedToFloat, FloatToSigned, FloatToUnsigned, FloatResize, FromHalf];
            [Truncate, ZeroExtend, SignExtend, Bits].into_iter().chain(floats).map(Op::Cast)
        });
        ops.extend({
            use AtomicOp::*;
            [Add, And, Or, Xor, SMin, SMax, UMin, UMax, Exchange, CompareExchange].map(Op::Atomic)
        });
        ops.extend({
            use SubGroupOp::*;
            [Active, Ballot, Any, Shuffle, ShuffleBy, ShuffleXor, Barrier].map(Op::SubGroup)
        });
        ops.extend({
            use Query::*;
            let queries = [GlobalId, LocalId, GroupId, GlobalSize, LocalSize, NumGroups, GlobalOffset];
            queries.into_iter().flat_map(|query| (0..3).map(move |dimension| Op::Query(query, dimension)))
        });
        ops.extend([TargetFact::IeeeFloat, TargetFact::RelaxedMath, TargetFact::FullProfile].map(Op::Target));
        ops.extend([TargetFact::FullFloatUnit, TargetFact::HalfUnit].map(Op::Target));
        ops.into_iter().flat_map(|op| [op, op.ieee()]).map(|op| (mnemonic(op), op)).collect()
    });
    OPS.get(word).copied()
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

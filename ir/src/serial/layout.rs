//! The stored form of each type. It is independent of the declarations, which may be reordered and renamed freely.
//!
//! What has been released never changes its code or its place. A new variant or flag takes the next free number, and
//! needs no new format. A new field needs a new [`VERSION`](super::VERSION), and is marked `since` that version. The
//! compiler refuses a table that lacks a variant, flag or field.

use super::ReadError;
use super::wire::{Input, Read, Stored, choice, flags, indices, record};
use crate::*;

indices!(FuncId Global Format FileId Value Block Slot);

record!(Module: pointer_bits, functions, globals, formats, files);
record!(Position: file, line, column);
record!(GlobalData: name, space, bytes, align, linkage, contents, relocations);
record!(Relocation: offset, target);
choice!(Linkage: 0 Internal, 1 Exported, 2 Weak);

record!(KernelInfo: params, required_local_size, attributes, takes_buffer_sizes since 2);
record!(KernelParam: name, type_name, kind, is_const, is_restrict, is_volatile, role since 2);
choice!(Role: 0 Plain, 1 Sampler, 2 Image(shape, access), 3 ImageField(image, field), 4 Variables);
choice!(ImageShape: 0 D1, 1 D1Buffer, 2 D1Array, 3 D2, 4 D2Array, 5 D3);
choice!(ImageAccess: 0 ReadOnly, 1 WriteOnly, 2 ReadWrite);
choice!(ImageField: 0 Format, 1 Width, 2 Height, 3 Depth, 4 Pitch);
choice!(ParamKind: 0 Value, 1 Buffer, 2 Local { align }, 3 Aggregate { bytes, align }, 4 PrintfBuffer);

record!(Function: name, params, result, linkage, inlining, kernel, position, values, blocks, slots);
choice!(Inlining: 0 Auto, 1 Always, 2 Never);
record!(SlotData: bytes, align);
record!(BlockData: params, body, terminator, unroll);
choice!(Terminator: 0 Jump(edge), 1 Branch(condition, edges), 2 Return(value));
record!(Edge: target, args);
choice!(Unroll: 0 Auto, 1 Full, 2 By(count));

record!(Type: scalar, width);
choice!(Scalar: 0 Void, 1 Bool, 2 I8, 3 I16, 4 I32, 5 I64, 6 F32, 7 F64, 8 Ptr(space));
choice!(Space: 0 Private, 1 Global, 2 Constant, 3 Local);

record!(Inst: op, ty, flags, args, position);
flags!(Flags: 0 VOLATILE, 1 NO_SIGNED_WRAP, 2 CONTRACT, 3 FINITE, 4 RELAXED);
choice!(Op:
    0 Const(bits), 1 Undef, 2 Param, 3 Unary(op), 4 Binary(op), 5 Compare(comparison), 6 Cast(cast), 7 Fma, 8 Select,
    9 Build, 10 Extract(element), 11 SlotAddr(slot), 12 GlobalAddr(global), 13 PtrAdd, 14 Load { align },
    15 Store { align }, 16 Copy { bytes, align }, 17 Zero { bytes, align }, 18 Atomic(op), 19 Barrier(spaces),
    20 Fence(spaces), 21 Query(query, dimension), 22 WorkDim, 23 Target(fact), 24 Call(callee), 25 Map(callee),
    26 Printf(format), 27 SubGroup(op),
);
choice!(SubGroupOp: 0 Active, 1 Ballot, 2 Any, 3 Shuffle, 4 ShuffleBy, 5 ShuffleXor, 6 Barrier);
choice!(UnaryOp:
    0 Clz, 1 Popcount, 2 FNeg, 3 FAbs, 4 Sqrt, 5 Floor, 6 Ceil, 7 Trunc, 8 Rint, 9 ApproxRecip, 10 ApproxRsqrt,
    11 ApproxExp2, 12 ApproxLog2, 13 ApproxSin, 14 ApproxCos, 15 IeeeSqrt,
);
choice!(BinaryOp:
    0 Add, 1 Sub, 2 Mul, 3 SMulHi, 4 UMulHi, 5 SDiv, 6 UDiv, 7 SRem, 8 URem, 9 And, 10 Or, 11 Xor, 12 Shl, 13 LShr,
    14 AShr, 15 RotateLeft, 16 SMin, 17 SMax, 18 UMin, 19 UMax, 20 FAdd, 21 FSub, 22 FMul, 23 FDiv, 24 FMin, 25 FMax,
    26 IeeeAdd, 27 IeeeSub, 28 IeeeMul, 29 IeeeDiv, 30 HalfPair, 31 HalfMul,
);
choice!(Comparison: 0 Eq, 1 Ne, 2 SLt, 3 SLe, 4 ULt, 5 ULe, 6 FEq, 7 FNe, 8 FLt, 9 FLe);
choice!(Cast:
    0 Truncate, 1 ZeroExtend, 2 SignExtend, 3 SignedToFloat, 4 UnsignedToFloat, 5 FloatToSigned, 6 FloatToUnsigned,
    7 FloatResize, 8 Bits, 9 IeeeFromSigned, 10 IeeeFromUnsigned, 11 FromHalf,
);
choice!(AtomicOp: 0 Add, 1 And, 2 Or, 3 Xor, 4 SMin, 5 SMax, 6 UMin, 7 UMax, 8 Exchange, 9 CompareExchange);
flags!(Fence: 0 LOCAL, 1 GLOBAL, 7 CACHES);
choice!(Query: 0 GlobalId, 1 LocalId, 2 GroupId, 3 GlobalSize, 4 LocalSize, 5 NumGroups, 6 GlobalOffset);
choice!(TargetFact: 0 IeeeFloat, 1 RelaxedMath, 2 FullProfile, 3 FullFloatUnit, 4 HalfUnit);

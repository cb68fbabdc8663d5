//! Typed SSA with vector types: text form, verifier, interpreter and optimizer.
//!
//! Front ends and back ends meet here. The IR knows no target: the pointer width is a property of a
//! [`Module`], and float behaviour comes from a [`FloatEnv`]. There are no aggregate values. Structs and arrays
//! live in memory, and pointers carry only an address space.

pub mod analysis;
mod builder;
mod compact;
pub mod eval;
mod facts;
mod float_env;
mod function;
pub mod half;
pub mod interp;
pub mod link;
mod module;
mod op;
pub mod opt;
pub mod printf;
mod role;
pub mod serial;
pub mod structured;
mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use eval::eval;
pub use facts::{ArgFact, LaunchFacts, NdRange};
pub use float_env::FloatEnv;
pub use function::{Block, BlockData, Edge, Function, Inlining, Inst, Slot, SlotData, Terminator, Unroll, Value};
pub use module::{
    FileId, Format, FuncId, Global, GlobalData, KernelInfo, KernelParam, Linkage, Module, ParamKind, Position,
    Relocation,
};
pub use op::{
    AtomicOp, BinaryOp, Cast, Comparison, Fence, Flags, Op, Query, SUB_GROUP_SIZE, SubGroupOp, TargetFact, UnaryOp,
};
pub use role::{ImageAccess, ImageField, ImageShape, Role};
pub use text::{ParseError, parse};
pub use types::{Scalar, Space, Type};
pub use verify::{VerifyError, is_well_typed, verify};

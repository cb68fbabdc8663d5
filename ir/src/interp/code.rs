//! A decoded program.

use cranelift_entity::PrimaryMap;

use super::Error;
use super::memory::Layout;
use crate::{AtomicOp, BinaryOp, Cast, Comparison, FileId, Position, Query, Space, SubGroupOp, Type, UnaryOp};

/// An index into a work-item's registers. A value has one for each element. A pointer has two: its address, and the
/// number of the object that it came from, or 0 if that is not known.
pub type Register = u32;

pub fn registers_of(ty: Type) -> u32 {
    if ty.space().is_some() { 2 } else { ty.width.into() }
}

/// How memory is read or written: `count` elements of `size` bytes.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub space: Space,
    pub size: u8,
    pub count: u8,
    pub align: u8,
}

#[derive(Clone, Copy)]
pub enum Step {
    Move { to: Register, from: Register },
    Unary { op: UnaryOp, bits: u8, to: Register, a: Register },
    Binary { op: BinaryOp, bits: u8, to: Register, a: Register, b: Register },
    Compare { op: Comparison, bits: u8, to: Register, a: Register, b: Register },
    Cast { op: Cast, from_bits: u8, to_bits: u8, to: Register, a: Register },
    Reinterpret { count: u8, from_bits: u8, to_bits: u8, to: Register, a: Register },
    Fma { bits: u8, to: Register, a: Register, b: Register, c: Register },
    Select { to: Register, condition: Register, a: Register, b: Register },
    PtrAdd { to: Register, pointer: Register, offset: Register },
    Load { access: Transfer, to: Register, pointer: Register },
    Store { access: Transfer, pointer: Register, from: Register },
    Copy { spaces: [Space; 2], bytes: u32, to: Register, from: Register },
    Zero { space: Space, bytes: u32, pointer: Register },
    Atomic { op: AtomicOp, space: Space, to: Register, pointer: Register, a: Register, b: Register },
    Query { query: Query, dimension: u8, to: Register },
    WorkDim { to: Register },
    Barrier,
    Collective { op: SubGroupOp, to: Register, a: Register, b: Register },
    Jump(u32),
    Branch { condition: Register, yes: u32, no: u32 },
    Call(u32),
    Return,
}

#[derive(Clone, Default)]
pub struct Signature {
    pub entry: u32,
    pub params: Vec<(Register, Type)>,
    pub result: Register,
}

pub struct Code {
    pub name: String,
    pub pointer_bits: u32,
    pub steps: Vec<Step>,
    /// One for each step.
    pub positions: Vec<Position>,
    pub files: PrimaryMap<FileId, String>,
    /// The registers at the start: those of constants and fixed addresses are never written.
    pub registers: Vec<u64>,
    pub root: Signature,
    /// Of a kernel's parameters, for messages. Some may be empty.
    pub param_names: Vec<String>,
    /// The size of each parameter that is a struct by value.
    pub aggregate_bytes: Vec<Option<u32>>,
    /// The index of the parameter that holds the `global` variables.
    pub variables: Option<usize>,
    /// Of the work-group or of a sub-group.
    pub has_barriers: bool,
    pub layout: Layout,
    pub constants: Vec<u8>,
}

impl Code {
    /// Gives an error the innermost known position, for a work-item that stopped just before `next`.
    pub fn locate(&self, error: Error, next: u32, returns: &[u32]) -> Error {
        let steps = returns.iter().chain([&next]).rev();
        let mut positions = steps.filter_map(|next| self.positions.get(next.checked_sub(1)? as usize));
        let Some(&position) = positions.find(|position| position.is_known()) else { return error };
        Error { position, place: position.describe(&self.files), ..error }
    }
}

//! The reference for what a module does.
//!
//! A function and its callees are decoded once into operations on single elements. There is no recursion, so every
//! value has a fixed register and every slot a fixed address. Work-items run one after another, each up to its next
//! barrier. Undefined behaviour that a target might hide is an error here: an access outside the object that a
//! pointer came from, a misaligned access, and a barrier that only part of a group reaches.

mod code;
mod decode;
mod launch;
mod machine;
mod memory;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::fmt;

use crate::{FloatEnv, FuncId, Module, NdRange, Position};

/// One argument of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// A scalar, vector or struct, in little-endian bytes.
    Bytes(&'a [u8]),
    /// Global or constant memory. Buffers may overlap.
    Buffer(&'a [Cell<u8>]),
    Null,
    Local {
        bytes: u32,
    },
}

impl<'a> Arg<'a> {
    /// A buffer. To pass it twice, copy the result.
    pub fn buffer(bytes: &'a mut [u8]) -> Self {
        Self::Buffer(Cell::from_mut(bytes).as_slice_of_cells())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The module or the arguments cannot run at all.
    Invalid,
    OutOfBounds,
    Misaligned,
    DivergentBarrier,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// Within a builtin, the position of its call.
    pub position: Position,
    /// `position` as `file:line:column`.
    pub place: Option<String>,
}

impl Error {
    fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), position: Position::NONE, place: None }
    }

    fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.place.iter().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A function that is ready to run. It does not borrow its module, and threads can share it.
pub struct Program {
    code: code::Code,
    env: FloatEnv,
}

impl Program {
    /// The module must be verified, and its `printf` calls lowered.
    pub fn new(module: &Module, function: FuncId, env: &FloatEnv) -> Result<Self, Error> {
        Ok(Self { code: decode::decode(module, function, env)?, env: *env })
    }

    /// Runs every work-item of `range`. It asks `cancelled` every few thousand jumps whether to stop.
    pub fn run(&self, range: &NdRange, args: &[Arg], cancelled: &mut dyn FnMut() -> bool) -> Result<(), Error> {
        launch::run(self, range, args, cancelled)
    }
}

/// Decodes a kernel and runs it to its end.
pub fn run(module: &Module, kernel: FuncId, range: &NdRange, args: &[Arg], env: &FloatEnv) -> Result<(), Error> {
    Program::new(module, kernel, env)?.run(range, args, &mut || false)
}

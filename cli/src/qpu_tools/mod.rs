//! `quadrille asm`, `disasm` and `emulate`.

pub mod asm;
pub mod board;
mod code_file;
pub mod disasm;
pub mod emulate;
mod image;
mod job;
mod report;

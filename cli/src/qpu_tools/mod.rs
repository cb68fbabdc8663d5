//! `quadrille asm`, `disasm` and `emulate`.

pub mod asm;
mod board;
mod code_file;
pub mod disasm;
pub mod emulate;
mod image;
mod job;
mod report;

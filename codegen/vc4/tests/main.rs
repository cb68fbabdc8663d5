//! Compiles machine IR, runs it on the emulator, and compares memory with an interpreter's.

mod build;
mod files;
mod harness;
mod interpret;
mod ordering;
mod quality;
mod random;
mod spilling;

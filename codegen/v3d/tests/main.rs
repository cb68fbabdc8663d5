//! Compiles machine IR, runs it on the strict emulator, and compares memory with an interpreter's.

mod build;
mod files;
mod harness;
mod interpret;
mod quality;
mod random;

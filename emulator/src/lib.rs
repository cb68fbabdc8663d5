//! A strict, timed emulator of the twelve QPUs of the VideoCore IV. [`v3d`] has that of the Raspberry Pi 4 and 5.
//!
//! It stands in for a board, so it must never be kinder than one. What is illegal or disputed stops the run with a
//! [`Rule`]; what is merely unknown varies with [`Config::seed`]; and what we take on trust is in [`ASSUMPTIONS`],
//! each of which [`Config::quirks`] can make false.
//!
//! ```
//! use quadrille_emulator::{Config, Emulator, Entry, Memory, RunOptions};
//!
//! let words = quadrille_qpu_asm::assemble("mov irq, 1\n thrend\n nop\n nop")?;
//! let mut code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
//! let mut memory = Memory::new();
//! memory.map(0x1000, &mut code)?;
//! let entries = [Entry { code: 0x1000, uniforms: 0 }];
//! let report = Emulator::new(Config::default()).run(&mut memory, &entries, &RunOptions::default())?;
//! assert_eq!((report.instructions, report.interrupts), (4, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bandwidth;
mod code;
mod config;
mod error;
mod launch;
mod memory;
mod noise;
mod predecode;
mod qpu;
mod quirks;
mod report;
mod sync;
mod timing;
pub mod v3d;
mod vector;
mod vpm;

pub use config::{Config, Waivers};
pub use error::{Error, Fault, Rule, Unit};
pub use launch::{Emulator, Entry, RunOptions};
pub use memory::{MapError, Memory};
pub use quadrille_qpu_asm::{ASSUMPTIONS, Assumption, Quirks};
pub use report::{Report, Sample, Stall, Stalls};
pub use sync::Leftovers;
pub use timing::{Board, Timing};

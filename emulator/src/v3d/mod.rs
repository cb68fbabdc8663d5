//! A strict, timed emulator of compute jobs on V3D 4.2 (Raspberry Pi 4) and 7.1 (Raspberry Pi 5).
//!
//! It takes the seven words that Linux's `SUBMIT_CSD` takes. What is illegal or unproven stops the job with a
//! [`Rule`], and what is merely unknown varies with [`Config::seed`]. docs/internals/v3d.md says what it was checked against.
//!
//! ```
//! use quadrille_emulator::v3d::{Board, Config, Emulator};
//! use quadrille_emulator::{Memory, RunOptions};
//! use quadrille_qpu_asm::v3d::{Job, assemble};
//!
//! let config = Config::new(Board::Pi5);
//! let words = assemble("thrsw\n nop\n nop", config.chip.version)?;
//! let mut code: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
//! let mut memory = Memory::new();
//! memory.map(0x1000, &mut code)?;
//! let job = Job { code: 0x1000, single_segment: true, ..Job::new([10, 1, 1], 32, 1)? }.encode(config.chip)?;
//! assert_eq!(Emulator::new(config).run(&mut memory, job, &RunOptions::default())?.instructions, 20 * 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod caches;
mod code;
mod config;
mod dispatch;
mod error;
mod predecode;
mod run;
mod thread;
mod timing;

pub use config::{Board, Config, Waivers};
pub use error::{Error, Fault, Rule};
pub use run::Emulator;
pub use timing::Timing;

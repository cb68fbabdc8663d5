//! A safe Rust API for devices, memory, programs and queues.

mod buffer;
mod context;
mod device;
mod error;
mod event;
mod mapping;
mod outcome;
mod qpu;
mod queue;
mod rect;
mod settings;
mod sync;

pub use buffer::{BUFFER_ALIGNMENT, Buffer};
pub use context::{Context, log};
pub use device::{Device, DeviceClass, DeviceInfo, DeviceKind};
pub use error::{Error, Result};
pub use event::{Event, Promise, Stage, Timestamps, now};
pub use mapping::Mapping;
pub use outcome::{LaunchStats, Outcome};
pub use queue::{Command, Queue};
pub use rect::Rect;
pub use settings::Settings;

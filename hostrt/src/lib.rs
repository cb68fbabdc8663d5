//! A safe Rust API for devices, memory, programs and queues.
//!
//! A [`Context`] on a [`Device`] owns [`Buffer`]s and [`Program`]s. A [`Kernel`] and its arguments make a [`Command`],
//! which a [`Queue`] runs and an [`Event`] follows. Every type may be shared between threads.
//!
//! ```
#![doc = include_str!("../../examples/saxpy.rs")]
//! ```

mod buffer;
mod cache;
mod context;
mod device;
mod devices;
mod error;
mod event;
mod fork;
mod image;
mod kernel;
mod mapping;
mod outcome;
mod program;
mod queue;
mod rect;
pub mod selftest;
mod settings;
mod sources;
mod sync;

pub use buffer::{BUFFER_ALIGNMENT, Buffer};
pub use context::{Context, log};
pub use device::{Device, DeviceClass, DeviceInfo, DeviceKind};
pub use devices::{Board, Diagnosis, Emulation, Linux, Obstacle, Progress, System, v3d, vc4};
pub use error::{Error, Result};
pub use event::{Event, Promise, Stage, Timestamps, now};
#[doc(hidden)]
pub use fork::Origin;
pub use image::{Addressing, ChannelOrder, ChannelType, Filter, Image, ImageFormat, ImageLayout, Sampler};
pub use kernel::{Arg, Geometry, Kernel, PRINTF_BUFFER_BYTES, Param, ParamType};
pub use mapping::Mapping;
use outcome::Outcome;
pub use outcome::{LaunchStats, LineProfile, TimeUse};
pub use program::Program;
#[doc(hidden)]
pub use quadrille_backend::pipeline::with_default_floats;
pub use quadrille_backend::pipeline::{
    Floats, LinkOptions, Options as BuildOptions, Source, SpecConstants, UnitKind as ProgramKind,
};
pub use quadrille_backend::qpu::Options as QpuOptions;
pub use quadrille_ir::{ImageAccess, ImageShape, SUB_GROUP_SIZE};
pub use quadrille_qpu_asm::Quirks;
pub use queue::{Command, Queue};
pub use rect::Rect;
pub use settings::{Settings, floats_from_environment};
#[doc(hidden)]
pub use sync::lock;

//! What can go wrong.

use std::time::Duration;

use quadrille_backend::pipeline::{BuildError, OptionError};

use crate::{ChannelOrder, ChannelType};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A device cannot be opened, or a `QUADRILLE_` variable makes no sense.
    #[error("{0}")]
    Unavailable(String),
    /// The build log of a program that did not build.
    #[error("{0}")]
    Build(String),
    #[error("{0}")]
    Options(String),
    /// A program binary that is damaged, or is for another version or device.
    #[error("{0}")]
    Binary(String),
    #[error("the program has no kernel named `{0}`")]
    NoKernel(String),
    #[error("{0}")]
    Argument(String),
    #[error("{0}")]
    GlobalSize(String),
    #[error("{0}")]
    GlobalOffset(String),
    #[error("{0}")]
    GroupSize(String),
    /// One dimension of a local size is too large.
    #[error("{0}")]
    ItemSize(String),
    #[error("a buffer needs between 1 and {limit} bytes, not {bytes}")]
    BufferSize { bytes: usize, limit: u64 },
    #[error("the channel order {0:?} does not go with the type {1:?}")]
    ImageFormat(ChannelOrder, ChannelType),
    #[error("{0}")]
    ImageSize(String),
    #[error("the images have different formats")]
    FormatMismatch,
    #[error("the region is empty or reaches outside its buffer")]
    OutOfBounds,
    #[error("the source and the destination overlap")]
    Overlap,
    #[error("a sub-buffer must start at a multiple of {} bytes", crate::BUFFER_ALIGNMENT)]
    Misaligned,
    #[error("the objects belong to different contexts")]
    WrongContext,
    #[error("out of device memory: {0}")]
    OutOfMemory(String),
    /// A launch needs more local or private memory than the device has.
    #[error("{0}")]
    OutOfResources(String),
    /// A running kernel did something illegal.
    #[error("{0}")]
    Fault(String),
    #[error("stopped after {} s (QUADRILLE_TIMEOUT)", crate::with_default_floats(|| _0.as_secs_f64()))]
    Timeout(Duration),
    #[error("a command that this one waited for has failed")]
    DependencyFailed,
    /// A user event was failed with this code.
    #[error("the event was failed with code {0}")]
    Cancelled(i32),
    /// The device, its driver or this runtime broke.
    #[error("{0}")]
    Device(String),
}

impl From<BuildError> for Error {
    fn from(BuildError(log): BuildError) -> Self {
        Self::Build(log)
    }
}

impl From<OptionError> for Error {
    fn from(error: OptionError) -> Self {
        Self::Options(error.to_string())
    }
}

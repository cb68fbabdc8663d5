//! The entry points, by the type of object that they work on.

pub mod build;
pub mod context;
pub mod device;
pub mod event;
pub mod image;
pub mod image_transfer;
pub mod kernel;
pub mod launch;
pub mod map;
pub mod memory;
pub mod platform;
pub mod program;
pub mod queue;
pub mod sampler;
pub mod sub_groups;
pub mod transfer;

//! Devices that run QPU code.

mod machine;

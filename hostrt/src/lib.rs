//! A safe Rust API for devices, memory, programs and queues.

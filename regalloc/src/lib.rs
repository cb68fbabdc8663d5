//! Register allocation and scheduling for the QPU.

pub mod mir;

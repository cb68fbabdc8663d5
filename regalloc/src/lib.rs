//! Register allocation and scheduling for the QPU.

//! The VideoCore IV QPU instruction set.

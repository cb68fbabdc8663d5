//! Typed SSA with vector types: text form, verifier, interpreter and optimizer.

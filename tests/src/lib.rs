//! Tests that span the whole compiler.

//! The functions of the library that compute with `half`.

use quadrille_ir::BinaryOp;
pub use quadrille_ir::half::{SIGN, from_f64, to_f64};

/// From `half` to `float`.
pub(crate) const WIDEN: &str = "__widen_half";
/// From `float` or `double` to the nearest `half`.
pub(crate) const NARROW: &str = "__nearest_half";

type Operator = fn(f64, f64) -> f64;

/// The library's function for an operation, and the same on constants. A `double` is wide enough to round twice.
pub(crate) fn arithmetic(op: BinaryOp) -> Option<(&'static str, Operator)> {
    Some(match op {
        BinaryOp::FAdd => ("__half_sum", |a, b| a + b),
        BinaryOp::FSub => ("__half_difference", |a, b| a - b),
        BinaryOp::FMul => ("__half_product", |a, b| a * b),
        BinaryOp::FDiv => ("__half_quotient", |a, b| a / b),
        _ => return None,
    })
}

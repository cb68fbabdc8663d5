//! What the targets that combine atomics before they apply them share.

use quadrille_ir::AtomicOp;

/// The operand that changes nothing, for the operations that can be combined in any order.
pub fn identity(op: AtomicOp) -> Option<u32> {
    match op {
        AtomicOp::Add | AtomicOp::Or | AtomicOp::Xor | AtomicOp::UMax => Some(0),
        AtomicOp::And | AtomicOp::UMin => Some(u32::MAX),
        AtomicOp::SMin => Some(i32::MAX as u32),
        AtomicOp::SMax => Some(i32::MIN as u32),
        AtomicOp::Exchange | AtomicOp::CompareExchange => None,
    }
}

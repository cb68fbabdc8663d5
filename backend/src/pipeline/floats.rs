//! Decides which of a program's float operations follow IEEE 754, and which are the hardware's own.

use cranelift_entity::SecondaryMap;
use quadrille_ir::{BinaryOp, Flags, Function, Module, Op, Scalar, TargetFact, Value};

use super::Profile;

/// For a program's own code, before builtins join it. In the full profile an operation is IEEE unless the source asked
/// for speed.
pub(super) fn choose_arithmetic(module: &mut Module, profile: &Profile, mad_enable: bool) {
    for function in module.functions.values_mut().filter(|_| !profile.is_embedded) {
        let paired = if mad_enable { multiply_adds(function) } else { SecondaryMap::new() };
        for (value, inst) in function.values.iter_mut() {
            if inst.ty.scalar == Scalar::F32 && !inst.flags.contains(Flags::RELAXED) && !paired[value] {
                inst.op = inst.op.ieee();
            }
        }
    }
}

/// The sums that add a product, and the products that nothing else uses.
fn multiply_adds(function: &Function) -> SecondaryMap<Value, bool> {
    let is_sum = |value: Value| matches!(function.values[value].op, Op::Binary(BinaryOp::FAdd | BinaryOp::FSub));
    let is_product = |value: &&Value| function.values[**value].op == Op::Binary(BinaryOp::FMul);
    let (mut paired, mut other_uses) = (SecondaryMap::new(), Vec::new());
    for user in function.live_values() {
        for &product in function.values[user].args.iter().filter(is_product) {
            if is_sum(user) {
                (paired[user], paired[product]) = (true, true);
            } else {
                other_uses.push(product);
            }
        }
    }
    other_uses.extend(function.blocks.values().flat_map(|block| block.terminator.operands()));
    other_uses.iter().filter(is_product).for_each(|&product| paired[product] = false);
    paired
}

/// Answers the builtins' questions about the build, after which a module needs no options to go with it.
pub(super) fn settle_builtins(module: &mut Module, profile: &Profile, is_relaxed: bool) {
    for function in module.functions.values_mut() {
        for block in function.blocks.values_mut() {
            block.body.retain(|&value| {
                let op = &mut function.values[value].op;
                *op = match *op {
                    Op::Target(TargetFact::RelaxedMath) => Op::Const(is_relaxed.into()),
                    Op::Target(TargetFact::FullProfile) => Op::Const((!profile.is_embedded).into()),
                    op if is_relaxed || profile.is_embedded => op.native(),
                    op => op,
                };
                !op.is_floating()
            });
        }
    }
}

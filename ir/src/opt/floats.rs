//! Makes every choice that decides the bits of a float, before anything is known of a launch.
//!
//! A quotient may become a product, a product may fuse with a sum, and an approximation may be folded. Each changes
//! bits, and launch facts would bring more such chances to one variant of a kernel than to another.

use super::edit::rewrite;
use super::pipeline::flatten;
use super::{Context, Error};
use crate::analysis::Cfg;
use crate::{BinaryOp, Builder, Cast, Comparison, Flags, Function, Inst, Module, Op, Query, Type, UnaryOp, Value};

/// A truncated product with this is the next float away from zero.
const NEXT_AFTER_ONE: u64 = 1f32.next_up().to_bits() as u64;

/// For a tidy module and a context without facts. Afterwards no rewrite changes a float, and nothing may be contracted.
pub fn settle_floats(module: &mut Module, context: &mut Context) -> Result<(), Error> {
    let is_open = |inst: &Inst| inst.flags.contains(Flags::RELAXED) || inst.is_approximate(&context.float_env);
    if module.functions.values().any(|function| function.values.values().any(is_open)) {
        flatten(module, context, true)?;
        if !context.float_env.is_ieee {
            divide_by_launch_sizes(&mut module.functions[context.kernel]);
        }
    }
    module.functions.values_mut().for_each(|function| contract(function, context));
    context.may_change_floats = false;
    Ok(())
}

/// A native quotient becomes a product if its divisor is a whole number that the launch sets, as it does if that is a
/// constant. The inverse is exactly defined, so it folds in a variant that knows the number.
fn divide_by_launch_sizes(kernel: &mut Function) {
    rewrite(kernel, Cfg::new(kernel).order(), &mut |builder, value| {
        let Inst { op, ty, flags, .. } = builder.function.values[value];
        let &[dividend, divisor] = &builder.function.values[value].args[..] else { return None };
        if (op, ty) != (Op::Binary(BinaryOp::FDiv), Type::F32) || !is_launch_size(builder.function, divisor) {
            return None;
        }
        let [zero, one, nan] = [0.0, 1.0, f32::NAN].map(|number| builder.constant(ty, number.to_bits().into()));
        let mut inverse = builder.binary(BinaryOp::IeeeDiv, one, divisor);
        let is_zero = builder.compare(Comparison::FEq, divisor, zero);
        if !flags.contains(Flags::RELAXED) {
            // The product truncates, so the inverse is rounded up.
            let unity = builder.binary(BinaryOp::FMul, inverse, divisor);
            let (is_low, next) = (builder.compare(Comparison::FLt, unity, one), builder.constant(ty, NEXT_AFTER_ONE));
            let above = builder.binary(BinaryOp::FMul, inverse, next);
            inverse = builder.select(is_low, above, inverse);
        }
        let (product, is_empty) =
            (builder.binary(BinaryOp::FMul, dividend, inverse), builder.compare(Comparison::FEq, dividend, zero));
        let is_invalid = builder.binary(BinaryOp::And, is_zero, is_empty);
        Some(builder.select(is_invalid, nan, product))
    });
}

/// Whether a float is converted from an integer argument of the kernel, or from a size of its launch.
fn is_launch_size(kernel: &Function, value: Value) -> bool {
    let Inst { op: Op::Cast(Cast::SignedToFloat | Cast::UnsignedToFloat), args, .. } = &kernel.values[value] else {
        return false;
    };
    kernel.blocks[Function::ENTRY].params.contains(&args[0])
        || matches!(kernel.values[args[0]].op, Op::Query(Query::GlobalSize | Query::LocalSize | Query::NumGroups, _))
}

fn contract(function: &mut Function, context: &Context) {
    let may_fuse = |inst: &Inst| {
        inst.flags.contains(Flags::CONTRACT) && (context.supports)(Op::Fma, inst.ty.element(), inst.ty.element())
    };
    if function.values.values().any(may_fuse) {
        rewrite(function, Cfg::new(function).order(), &mut |builder, value| {
            let sum = builder.function.values[value].clone();
            may_fuse(&sum).then(|| fused(builder, &sum)).flatten()
        });
    }
    function.values.values_mut().for_each(|inst| inst.flags.remove(Flags::CONTRACT));
}

fn fused(builder: &mut Builder, sum: &Inst) -> Option<Value> {
    let Op::Binary(op @ (BinaryOp::FAdd | BinaryOp::FSub)) = sum.op else { return None };
    let is_product = |inst: &Inst| inst.op == Op::Binary(BinaryOp::FMul) && inst.flags.contains(Flags::CONTRACT);
    let side = sum.args.iter().position(|&arg| is_product(&builder.function.values[arg]))?;
    let factors = &builder.function.values[sum.args[side]].args;
    let mut args = [factors[0], factors[1], sum.args[1 - side]];
    if op == BinaryOp::FSub {
        let negated = &mut args[if side == 0 { 2 } else { 0 }];
        *negated = builder.push(Op::Unary(UnaryOp::FNeg), sum.ty, &[*negated]);
    }
    Some(builder.push(Op::Fma, sum.ty, &args))
}

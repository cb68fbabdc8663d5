//! Puts in what is known of the launch and of the target.

use super::Context;
use super::edit::{Substitution, rewrite};
use crate::analysis::{Cfg, query_bounds};
use crate::{ArgFact, Function, Module, Op, TargetFact};

/// Replaces known scalar arguments, work-item functions and target facts with constants. What the facts say of
/// buffers, and the ranges of the other work-item functions, are used when optimizing. On IEEE hardware, all float
/// arithmetic becomes native.
pub fn specialize(module: &mut Module, context: &Context) {
    for function in module.functions.values_mut() {
        specialize_function(function, context);
    }
    let kernel = &mut module.functions[context.kernel];
    let mut substitution = Substitution::default();
    for (index, param) in kernel.blocks[Function::ENTRY].params.clone().into_iter().enumerate() {
        if let ArgFact::Value(bits) = *context.facts.arg(index)
            && !kernel.type_of(param).is_vector()
            && (kernel.type_of(param).space().is_none() || bits == 0)
        {
            substitution.insert(param, kernel.constant(kernel.type_of(param), bits));
        }
    }
    substitution.apply(kernel);
}

pub(super) fn specialize_function(function: &mut Function, context: &Context) {
    let known = |op| match op {
        Op::Query(query, dimension) => {
            query_bounds(&context.facts, query, dimension.into()).filter(|(min, max)| min == max).map(|(min, _)| min)
        }
        Op::WorkDim => context.facts.dimensions.map(u64::from),
        Op::Target(TargetFact::IeeeFloat) => Some(context.float_env.is_ieee.into()),
        Op::Target(TargetFact::HalfUnit) => Some(context.float_env.has_half_unit.into()),
        Op::Target(TargetFact::FullFloatUnit) => Some(context.float_env.has_full_unit.into()),
        Op::Target(TargetFact::RelaxedMath) => Some(context.relaxed_math.into()),
        // Linking settles this for all but the routines that stand in for operations, which do not ask.
        Op::Target(TargetFact::FullProfile) => Some(1),
        _ => None,
    };
    if context.float_env.is_ieee {
        function.values.values_mut().for_each(|inst| inst.op = inst.op.native());
    }
    if function.values.values().any(|inst| known(inst.op).is_some()) {
        rewrite(function, Cfg::new(function).order(), &mut |builder, value| {
            Some(builder.constant(builder.function.type_of(value), known(builder.function.values[value].op)?))
        });
    }
}

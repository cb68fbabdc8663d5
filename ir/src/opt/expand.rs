//! Replaces the operations that a target lacks with cheaper ones, or with calls to the library's routines.

use rustc_hash::FxHashMap;

use super::edit::{Emit, rewrite};
use super::pipeline::{for_each_function, settle, take};
use super::scalarize::scalarize_function;
use super::specialize::specialize_function;
use super::{Context, Error};
use crate::analysis::{CallGraph, Flow, Ranges, instructions, unknown};
use crate::{BinaryOp, Builder, Cast, Comparison, Flags, FuncId, Function, Inst, Module, Op, Type, Value, link};

/// Finds or imports the function with a name.
pub type Resolver<'a> = dyn FnMut(&mut Module, &str) -> Option<FuncId> + 'a;

/// Leaves only supported operations in the scalarized kernel, and in all that it comes to call. An operation
/// becomes a call to `__soft_<op>_<operand type>`, with `_<result type>` added for a cast. Returns whether anything
/// changed, in which case the module should be optimized again.
pub fn expand_unsupported(module: &mut Module, context: &Context, resolve: &mut Resolver) -> Result<bool, Error> {
    let mut routines = FxHashMap::<String, FuncId>::default();
    let mut work = vec![context.kernel];
    let mut seen = cranelift_entity::SecondaryMap::<FuncId, bool>::new();
    let mut changed = false;
    let imported_from = module.functions.len();
    while let Some(id) = work.pop() {
        if std::mem::replace(&mut seen[id], true) {
            continue;
        }
        if id.as_u32() as usize >= imported_from {
            specialize_function(&mut module.functions[id], context);
            scalarize_function(&mut module.functions[id], module.pointer_bits);
            let graph = CallGraph::new(module, []);
            for_each_function(module, &[id], context, &graph, false, &mut settle);
        }
        let mut function = take(module, id);
        let calls = expand_function(&mut function, context, module.pointer_bits);
        module.functions[id] = function;
        changed |= calls.is_some();
        for (call, name) in calls.unwrap_or_default() {
            let routine = routines
                .get(&name)
                .copied()
                .or_else(|| resolve(module, &name).filter(|&id| module.functions[id].is_defined()));
            let routine = routine.ok_or_else(|| Error::MissingRoutine(name.clone()))?;
            module.functions[id].values[call].op = Op::Call(routine);
            routines.insert(name, routine);
        }
        let function = &module.functions[id];
        work.extend(function.live_values().filter_map(|value| function.values[value].op.callee()));
    }
    if changed && let Err(recursion) = link::callees_first(module, [context.kernel]) {
        return Err(Error::CircularRoutine(module.functions[recursion.callee].name.clone()));
    }
    Ok(changed)
}

/// `None` if everything is supported. Else the calls that were made, each with the name of its callee-to-be.
fn expand_function(function: &mut Function, context: &Context, pointer_bits: u32) -> Option<Vec<(Value, String)>> {
    let flow = Flow::new(function);
    instructions(function, &flow.cfg).find(|(_, inst)| !context.has(function, inst))?;
    let ranges = Ranges::compute(function, &flow, pointer_bits, &context.facts, &[]);
    let divisions = instructions(function, &flow.cfg)
        .filter(|(_, inst)| matches!(inst.op, Op::Binary(BinaryOp::SDiv | BinaryOp::UDiv)));
    let quotients = divisions.map(|(_, inst)| (inst.op, inst.args[0], inst.args[1])).collect();
    let mut expander = Expander { context, ranges, quotients, calls: Vec::new(), pointer_bits };
    rewrite(function, flow.cfg.order(), &mut |builder, value| {
        let inst = &builder.function.values[value];
        (!context.has(builder.function, inst)).then(|| inst.clone()).map(|inst| expander.expand(builder, &inst))
    });
    Some(expander.calls)
}

struct Expander<'a> {
    context: &'a Context,
    ranges: Ranges,
    /// The divisions that the function has. Value numbering will share them with the remainders.
    quotients: rustc_hash::FxHashSet<(Op, Value, Value)>,
    calls: Vec<(Value, String)>,
    pointer_bits: u32,
}

impl Expander<'_> {
    fn emit(&mut self, builder: &mut Builder, op: Op, ty: Type, args: &[Value]) -> Value {
        let inst = Inst::new(op, ty, args);
        if self.context.has(builder.function, &inst) { builder.push(op, ty, args) } else { self.expand(builder, &inst) }
    }

    fn expand(&mut self, builder: &mut Builder, inst: &Inst) -> Value {
        self.cheaper(builder, inst).unwrap_or_else(|| self.call(builder, inst))
    }

    fn call(&mut self, builder: &mut Builder, inst: &Inst) -> Value {
        let operand = builder.function.type_of(inst.args[0]);
        let (name, result) = match inst.op {
            Op::Unary(op) => (format!("{op:?}_{operand}"), inst.ty),
            Op::Binary(BinaryOp::FDiv) if operand == Type::F32 && inst.flags.contains(Flags::RELAXED) => {
                ("relaxedfdiv_f32".into(), inst.ty)
            }
            Op::Binary(op) => (format!("{op:?}_{operand}"), inst.ty),
            Op::Compare(comparison) => (format!("{comparison:?}_{operand}"), Type::I32),
            Op::Cast(cast) => (format!("{cast:?}_{operand}_{}", inst.ty), inst.ty),
            Op::SubGroup(op) => (format!("{op:?}"), inst.ty),
            op => (format!("{op:?}_{operand}"), inst.ty),
        };
        let call = builder.push(Op::Call(self.context.kernel), result, &inst.args);
        self.calls.push((call, format!("__soft_{}", name.to_lowercase())));
        if result == inst.ty {
            return call;
        }
        let zero = builder.constant(result, 0);
        builder.compare(Comparison::Ne, call, zero)
    }

    fn cheaper(&mut self, builder: &mut Builder, inst: &Inst) -> Option<Value> {
        use BinaryOp::*;
        use Cast::*;
        let (a, operand) = (inst.args[0], builder.function.type_of(inst.args[0]));
        let is_narrow = |ty: Type| ty == Type::I8 || ty == Type::I16;
        let range = if operand.scalar.is_int() {
            self.ranges.at(builder.function, a, builder.block)
        } else {
            unknown(operand, self.pointer_bits)
        };
        Some(match inst.op {
            Op::Binary(op @ (SRem | URem)) => {
                let division = Op::Binary(if op == SRem { SDiv } else { UDiv });
                if !self.quotients.contains(&(division, a, inst.args[1])) {
                    return self.widen(builder, inst);
                }
                let quotient = self.emit(builder, division, inst.ty, &inst.args);
                let product = builder.binary(Mul, quotient, inst.args[1]);
                builder.binary(Sub, a, product)
            }
            Op::Binary(SDiv | UDiv | SMulHi | UMulHi) | Op::Unary(crate::UnaryOp::Popcount) => {
                return self.widen(builder, inst);
            }
            op if let Op::Cast(cast @ (SignedToFloat | UnsignedToFloat)) = op.native() => {
                let fits_signed =
                    range.fits_signed(32) && (cast == SignedToFloat || range.min >= 0 || is_narrow(operand));
                let narrower = match operand {
                    Type::I32 if cast == UnsignedToFloat && fits_signed => SignedToFloat,
                    Type::I32 => return None,
                    _ if fits_signed => SignedToFloat,
                    _ if range.fits_unsigned(32) => UnsignedToFloat,
                    _ => return None,
                };
                let word = if is_narrow(operand) && cast == SignedToFloat {
                    builder.cast(SignExtend, Type::I32, a)
                } else {
                    builder.resize(a, 32)
                };
                let narrower = if op.is_ieee() { Op::Cast(narrower).ieee() } else { Op::Cast(narrower) };
                self.emit(builder, narrower, inst.ty, &[word])
            }
            Op::Cast(FloatToSigned | FloatToUnsigned) if is_narrow(inst.ty) => {
                let word = self.emit(builder, Op::Cast(FloatToSigned), Type::I32, &[a]);
                builder.cast(Truncate, inst.ty, word)
            }
            _ => return None,
        })
    }

    /// Does an operation on 8 or 16 bits in 32.
    fn widen(&mut self, builder: &mut Builder, inst: &Inst) -> Option<Value> {
        use BinaryOp::*;
        let bits = Some(inst.ty.scalar.bits(0)).filter(|&bits| bits < 32)?;
        let extension =
            if matches!(inst.op, Op::Binary(SDiv | SRem | SMulHi)) { Cast::SignExtend } else { Cast::ZeroExtend };
        let args: Vec<Value> = inst.args.iter().map(|&arg| builder.cast(extension, Type::I32, arg)).collect();
        let wide = if let Op::Binary(SMulHi | UMulHi) = inst.op {
            let product = builder.binary(Mul, args[0], args[1]);
            builder.with_constant(LShr, product, bits.into())
        } else {
            self.emit(builder, inst.op, Type::I32, &args)
        };
        Some(builder.cast(Cast::Truncate, inst.ty, wide))
    }
}

//! Brings instructions into the forms that C writes best.

use cranelift_entity::EntitySet;
use quadrille_ir::eval::signed;
use quadrille_ir::{BinaryOp, Builder, FuncId, Function, Inst, Op, Type, Value};

use super::Unit;
use crate::text::sweep;

/// How many additions an offset may be made of, for it to become an index.
const DEEPEST_SUM: u32 = 3;

/// What no longer means what it does in the IR.
#[derive(Default)]
pub struct Rewritten {
    /// Each `PtrAdd` whose offset counts elements.
    pub indexed: EntitySet<Value>,
}

pub fn run(unit: &Unit, id: FuncId, function: &mut Function) -> Rewritten {
    let mut rewritten = Rewritten::default();
    sweep(function);
    for block in function.reachable_blocks() {
        let body = std::mem::take(&mut function.blocks[block].body);
        let mut builder = Builder::new(function, block);
        for value in body {
            let inst = builder.function.values[value].clone();
            if inst.op == Op::PtrAdd {
                let size = Type::of(unit.pointers.of_value(id, value).element()).bytes(0);
                if let Some(index) = divide(&mut builder, inst.args[1], size.into(), DEEPEST_SUM) {
                    builder.function.values[value].args[1] = index;
                    rewritten.indexed.insert(value);
                }
            }
            builder.function.blocks[block].body.push(value);
        }
    }
    rewritten
}

/// `offset / size`, if that can be read off the way that it is computed.
fn divide(builder: &mut Builder, offset: Value, size: i64, depth: u32) -> Option<Value> {
    let Inst { op, ty, args, .. } = builder.function.values[offset].clone();
    let constant = |value| builder.function.as_constant(value).map(|bits| signed(bits, ty.scalar.bits(0)));
    let factor = match op {
        _ if size == 1 => return Some(offset),
        Op::Const(_) => {
            let bytes = constant(offset).filter(|bytes| bytes % size == 0)?;
            return Some(builder.constant(ty, (bytes / size) as u64));
        }
        Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)) if depth > 0 => {
            let a = divide(builder, args[0], size, depth - 1)?;
            let b = divide(builder, args[1], size, depth - 1)?;
            return Some(builder.binary(op, a, b));
        }
        Op::Binary(BinaryOp::Mul) => constant(args[1])?,
        Op::Binary(BinaryOp::Shl) => 1 << constant(args[1]).filter(|count| (0..31).contains(count))?,
        _ => return None,
    };
    if factor == size {
        return Some(args[0]);
    }
    let factor = builder.constant(ty, (factor % size == 0).then_some(factor / size)? as u64);
    Some(builder.binary(BinaryOp::Mul, args[0], factor))
}

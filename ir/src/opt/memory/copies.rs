//! Turns `Copy` and `Zero` into loads and stores.

use smallvec::SmallVec;

use crate::analysis::Cfg;
use crate::opt::edit::{Emit, align_at, int_type};
use crate::{BinaryOp, Builder, Comparison, Edge, Inst, Module, Op, Terminator, Type, Unroll, Value};

/// More accesses than this become a loop.
const MOST_STRAIGHT: u32 = 4;

/// Leaves no `Copy` or `Zero`. The vectors that it makes are in scalarized form.
pub fn expand_copies(module: &mut Module) {
    let pointer_bits = module.pointer_bits;
    for function in module.functions.values_mut() {
        for &block in Cfg::new(function).order() {
            let body = std::mem::take(&mut function.blocks[block].body);
            let terminator = std::mem::replace(&mut function.blocks[block].terminator, Terminator::Return(None));
            let mut builder = Builder::new(function, block);
            for value in body {
                if let Op::Copy { bytes, align } | Op::Zero { bytes, align } = builder.function.values[value].op {
                    let inst = builder.function.values[value].clone();
                    builder.position = inst.position;
                    expand(&mut builder, &inst, bytes, align, pointer_bits);
                } else {
                    builder.function.blocks[builder.block].body.push(value);
                }
            }
            builder.terminate(terminator);
        }
    }
}

fn expand(builder: &mut Builder, inst: &Inst, bytes: u32, align: u16, pointer_bits: u32) {
    let (size, widest) = (int_type(pointer_bits), u32::from(align).clamp(1, 4));
    let mut done = 0;
    if bytes > MOST_STRAIGHT * 16 * widest {
        let stride = 16 * widest;
        done = bytes - bytes % stride;
        let (header, after) = (builder.function.add_block(), builder.function.add_block());
        let start = builder.constant(size, 0);
        builder.terminate(Terminator::Jump(Edge { target: header, args: vec![start] }));
        builder.function.blocks[header].unroll = Unroll::By(1);
        builder.block = header;
        let offset = builder.function.add_param(header, size);
        transfer(builder, inst, offset, int_type(8 * widest).with_width(16), align_at(align, stride.into()));
        let (next, end) =
            (builder.with_constant(BinaryOp::Add, offset, stride.into()), builder.constant(size, done.into()));
        let repeats = builder.compare(Comparison::ULt, next, end);
        builder.terminate(Terminator::Branch(repeats, [Edge { target: header, args: vec![next] }, after.into()]));
        builder.block = after;
    }
    while done < bytes {
        let element = widest.min(1 << (bytes - done).ilog2());
        let ty = int_type(8 * element).with_width(1 << ((bytes - done) / element).min(16).ilog2());
        let offset = builder.constant(size, done.into());
        transfer(builder, inst, offset, ty, align_at(align, done.into()));
        done += ty.bytes(pointer_bits);
    }
}

fn transfer(builder: &mut Builder, inst: &Inst, offset: Value, ty: Type, align: u16) {
    let source = match inst.args.get(1) {
        Some(&source) => {
            let pointer = builder.ptr_add(source, offset);
            builder.push_with(Op::Load { align }, ty, &[pointer], inst.flags)
        }
        None => builder.constant(ty, 0),
    };
    let elements: SmallVec<[Value; 16]> = (0..ty.width).map(|index| builder.element(source, index)).collect();
    let args = [builder.ptr_add(inst.args[0], offset), builder.gather(&elements)];
    builder.push_with(Op::Store { align }, Type::VOID, &args, inst.flags);
}

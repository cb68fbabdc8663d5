//! How test programs are written for V3D.

use quadrille_codegen_testing::{Generator, INPUT_WORDS, Io, OUTPUT_VECTORS, SCRATCH_VECTORS, Target};
use quadrille_codegen_v3d::mir::*;
use quadrille_qpu_asm::v3d::tmu::{Access, Type};

use crate::harness::{INPUT, OUTPUT};
use Operand::Const;

pub struct V3d;

pub type Builder = quadrille_codegen_testing::Builder<V3d>;

/// The bytes of the scratch vectors that each lane has to itself, so that the order of lanes does not matter.
const LANE_BYTES: u32 = 4 * SCRATCH_VECTORS;
const TYPES: [Type; 8] = [Type::Word, Type::Word, Type::Vec2, Type::Vec3, Type::U8, Type::I8, Type::U16, Type::I16];

/// The address of each lane's word in vector `index` of the output.
pub fn vector_address(builder: &mut Builder, io: Io, index: u32) -> Operand {
    let offset = builder.alu(Alu::Shl, Operand::Lane, Const(2));
    let first = builder.alu(Alu::Add, io.output, offset);
    builder.alu(Alu::Add, first, Const(64 * index))
}

impl Target for V3d {
    type Op = V3dOp;

    const ALUS: &[Alu] = {
        use Alu::*;
        &[Mul, Mul, Mul, UMin, UMax, Floor, Ceil, Trunc, Rint, FToU, UToF]
    };
    const FLOAT_RELATIONS: &[Relation] = &[Relation::FloatEqual, Relation::FloatLess, Relation::FloatAtMost];
    const JOINS_ANY_TESTS: bool = true;

    fn io(builder: &mut Builder) -> Io {
        let thread = builder.value(V3dOp::ThreadNumber.into(), Spread::Uniform);
        let offset = builder.alu(Alu::Mul24, thread, Const(64 * OUTPUT_VECTORS));
        Io { row: Const(0), output: builder.alu(Alu::Add, offset, Const(OUTPUT)), input: Const(INPUT) }
    }

    fn load(address: Operand) -> V3dOp {
        V3dOp::Load { kind: Type::Word, address, condition: None, is_ordered: false }
    }

    fn store(builder: &mut Builder, io: Io, index: u32, values: &[Operand]) {
        for (index, &value) in (index..).zip(values) {
            let address = vector_address(builder, io, index);
            builder.push(
                V3dOp::Store { kind: Type::Word, address, values: [value][..].into(), condition: None }.into(),
                &[],
            );
        }
    }

    fn end(_: &mut Builder) {}

    fn stream(address: Operand) -> [V3dOp; 2] {
        [V3dOp::UniformSeek(address), V3dOp::UniformRead]
    }

    fn statement(generator: &mut Generator<V3d>, builder: &mut Builder) {
        match generator.random.word_below(10) {
            0 => _ = builder.push(V3dOp::Yield.into(), &[]),
            1 => _ = builder.push(V3dOp::Fence.into(), &[]),
            2 => _ = builder.push(V3dOp::Barrier.into(), &[]),
            3 => {
                let word = generator.expression(builder, Spread::Varying, 1);
                let (magnitude, other) =
                    (builder.alu(Alu::And, word, Const(0x7fff_ffff)), generator.operand(Spread::Varying));
                let result = builder.alu(generator.random.pick(&[Alu::FAdd, Alu::FMul, Alu::FSub]), other, magnitude);
                builder.push(Op::Show(result), &[]);
                generator.absorb(builder, result);
            }
            4 => {
                let value = generator.operand(Spread::Varying);
                for _ in 0..3 {
                    let rotated = builder.pure(Op::Rotate { value, by: Const(generator.random.word_below(16)) });
                    let lane = builder.value(Op::Broadcast(rotated), Spread::Uniform);
                    generator.absorb(builder, lane);
                }
            }
            _ => (0..=generator.random.word_below(6)).for_each(|_| access(generator, builder)),
        }
    }
}

/// A load, store or atomic of any type, perhaps conditional.
fn access(generator: &mut Generator<V3d>, builder: &mut Builder) {
    use Access::*;
    let choice = generator.random.word_below(4);
    let kind = match choice {
        0 | 1 if generator.random.one_in(4) => Type::Vec4,
        3 => Type::Word,
        _ => generator.random.pick(&TYPES),
    };
    let alignment = if kind.elements() > 1 { 16 } else { kind.bytes() };
    let word = generator.expression(builder, Spread::Varying, 1);
    let (offset, base) = if choice == 0 {
        (builder.alu(Alu::And, word, Const(4 * INPUT_WORDS - alignment)), generator.io.input)
    } else {
        let lane = builder.alu(Alu::Mul24, Operand::Lane, Const(LANE_BYTES));
        (builder.alu(Alu::And, word, Const(LANE_BYTES - alignment)), builder.alu(Alu::Add, lane, generator.io.output))
    };
    let address = builder.alu(Alu::Add, offset, base);
    let access = generator.random.pick(&[Add, Sub, Exchange, CompareExchange, UMin, Max, Xor, Increment]);
    let count = match (choice, access) {
        (0 | 1, _) | (3, Increment) => 0,
        (3, CompareExchange) => 2,
        _ => kind.elements(),
    };
    let words: Vec<Operand> = (0..count).map(|_| generator.expression(builder, Spread::Varying, 1)).collect();
    let data: Vec<Operand> = words.iter().map(|_| generator.random.pick(&words)).collect();
    let tested = generator.random.one_in(2).then(|| generator.condition(builder, Spread::Varying));
    let condition = tested.clone();
    let (op, results) = match choice {
        0 | 1 => (V3dOp::Load { kind, address, condition, is_ordered: choice == 1 }, kind.elements()),
        2 => (V3dOp::Store { kind, address, values: data.into(), condition }, 0),
        _ => (V3dOp::Atomic { access, address, operands: data.into(), condition }, 1),
    };
    for result in builder
        .push(op.into(), &vec![Spread::Varying; results])
        .into_iter()
        .skip(generator.random.word_below(4) as usize / 3)
    {
        let defined =
            tested.clone().map(|condition| builder.pure(Op::Select { condition, if_true: result, if_false: Const(9) }));
        generator.absorb(builder, defined.unwrap_or(result));
    }
}

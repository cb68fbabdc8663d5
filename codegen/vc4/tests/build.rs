//! How test programs are written for the VideoCore IV.

use quadrille_codegen_testing::{Generator, SCRATCH_VECTORS, Target};
pub use quadrille_codegen_testing::{Io, program, test};
use quadrille_codegen_vc4::mir::*;
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, VpmAccess};

use Operand::Const;

pub struct Vc4;

pub type Builder = quadrille_codegen_testing::Builder<Vc4>;

impl Target for Vc4 {
    type Op = Vc4Op;

    const ALUS: &[Alu] = &[Alu::FMinAbs, Alu::FMaxAbs, Alu::V8Min, Alu::V8Max, Alu::V8AddSat, Alu::V8SubSat];
    const FLOAT_RELATIONS: &[Relation] = &[Relation::FlushedLess];
    const JOINS_ANY_TESTS: bool = false;

    /// They follow the spill areas in each QPU's uniforms.
    fn io(builder: &mut Builder) -> Io {
        let [row, output, input] = [(); 3].map(|()| builder.value(Op::Chip(Vc4Op::UniformRead), Spread::Uniform));
        Io { row, output, input }
    }

    fn load(address: Operand) -> Vc4Op {
        Vc4Op::TmuLoad(address)
    }

    fn store(builder: &mut Builder, io: Io, index: u32, values: &[Operand]) {
        builder.push(Op::Chip(Vc4Op::DmaStoreWait), &[]);
        let setup = builder.alu(Alu::Add, io.row, Const(VpmAccess::rows(0, 1).write_word()));
        builder.push(Op::Chip(Vc4Op::VpmWrite { setup, values: values.into() }), &[]);
        let row = builder.alu(Alu::Shl, io.row, Const(DmaStore::Y_SHIFT));
        let setup = builder.alu(Alu::Add, row, Const(DmaStore::rows(0, values.len() as u32, 16).word()));
        let address = builder.alu(Alu::Add, io.output, Const(64 * index));
        builder
            .push(Op::Chip(Vc4Op::DmaStore { setup, stride: Const(DmaStoreStride::default().word()), address }), &[]);
    }

    fn end(builder: &mut Builder) {
        builder.push(Op::Chip(Vc4Op::DmaStoreWait), &[]);
    }

    fn stream(address: Operand) -> [Vc4Op; 2] {
        [Vc4Op::UniformSeek(address), Vc4Op::UniformRead]
    }

    fn statement(generator: &mut Generator<Vc4>, builder: &mut Builder) {
        match generator.random.one_in(3) {
            true => _ = builder.push(Op::Chip(Vc4Op::CallRoutine(Operand::Parameter(0))), &[]),
            false => reload(generator, builder),
        }
    }
}

/// Reads stored vectors back by DMA, with other work while the mutex is held and the DMA runs.
fn reload(generator: &mut Generator<Vc4>, builder: &mut Builder) {
    let rows = 1 + generator.random.word_below(4);
    builder.push(Op::Chip(Vc4Op::DmaStoreWait), &[]);
    builder.push(Op::Chip(Vc4Op::MutexAcquire), &[]);
    let row = builder.alu(Alu::Shl, generator.io.row, Const(DmaLoad::Y_SHIFT));
    let setup = builder.alu(Alu::Add, row, Const(DmaLoad::rows(0, rows, 16).word()));
    let address =
        builder.alu(Alu::Add, generator.io.output, Const(64 * generator.random.word_below(SCRATCH_VECTORS - 4)));
    let pitch = generator.random.one_in(2).then_some(Const(DmaLoad::pitch_word(64)));
    builder.push(Op::Chip(Vc4Op::DmaLoad { setup, pitch, address }), &[]);
    let value = generator.expression(builder, Spread::Varying, 2);
    generator.absorb(builder, value);
    builder.push(Op::Chip(Vc4Op::DmaLoadWait), &[]);
    builder.push(Op::Chip(Vc4Op::MutexRelease), &[]);
    let setup = builder.alu(Alu::Add, generator.io.row, Const(VpmAccess::rows(0, rows).read_word()));
    let values = builder.push(Op::Chip(Vc4Op::VpmRead { setup }), &vec![Spread::Varying; rows as usize]);
    values.into_iter().skip(generator.random.word_below(2) as usize).for_each(|value| generator.absorb(builder, value));
}

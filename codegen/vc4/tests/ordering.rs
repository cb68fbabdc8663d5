//! What may not move.

use quadrille_codegen_testing::Target;
use quadrille_codegen_vc4::mir::*;
use quadrille_codegen_vc4::{Error, compile};
use quadrille_qpu_asm::Instruction;
use quadrille_qpu_asm::hazard::{Effects, Units};

use crate::build::{Builder, Vc4, program};
use crate::harness::{check, options};

#[test]
fn loads_are_complete_before_a_later_store_starts() {
    for count in 1..12 {
        let (mut builder, io) = Builder::main();
        let mut values: Vec<Operand> = (0..count).map(|i| builder.load(io, i, Spread::Varying)).collect();
        builder.push(Op::Chip(Vc4Op::UniformSeek(io.input)), &[]);
        values.push(builder.pure(Op::Chip(Vc4Op::UniformRead)));
        Vc4::store(&mut builder, io, 0, &[Operand::Const(0)]);
        let (code, _) = check(&program([builder.end(io, 1, &values)]), &options(None, 1), "swap");
        let effects = code.words.iter().map(|&word| Effects::of(&Instruction::decode(word).unwrap()));
        let mut from_the_store = effects.skip_while(|effects| !effects.writes.contains(Units::DMA_STORE));
        assert!(from_the_store.all(|effects| !effects.reads.intersects(Units::TMUS | Units::UNIFORMS)));
    }
}

#[test]
fn an_empty_program_is_refused() {
    assert!(matches!(compile(&Program::default(), &options(None, 1)), Err(Error::Input(_))));
}

//! How many instructions typical loops take.

use quadrille_codegen_testing::{Io, Target, program, test};
use quadrille_codegen_v3d::mir::*;
use quadrille_qpu_asm::v3d::{Threads, Version, disassemble};

use crate::build::{Builder, V3d};
use crate::harness::{check, options};
use Operand::Const;

/// Holds one round of a loop over `count` values to so many instructions, on V3D 4.2 and on 7.1.
fn assert_round(most: [u64; 2], count: u32, body: impl Fn(&mut Builder, Io, Operand, Vec<Operand>) -> Vec<Operand>) {
    for (version, most) in [Version::V42, Version::V71].into_iter().zip(most) {
        let [(_, short), (code, long)] = [2, 3].map(|rounds| {
            let (mut builder, io) = Builder::main();
            let values: Vec<Operand> = (0..count).map(|i| builder.load(io, i, Spread::Varying)).collect();
            let spreads = vec![Spread::Varying; values.len()];
            let results = builder
                .repeat(Const(rounds), &values, &spreads, |builder, left, values| body(builder, io, left, values));
            check(&program([builder.end(io, 0, &results)]), &options(version, Threads::Two, None), 0)
        });
        assert!(long - short <= most, "{}\n{version:?}: {} words", disassemble(&code.words, version), long - short);
    }
}

#[test]
fn multiply_add_chains_reach_90_percent_of_peak() {
    for (chains, repeats) in [(4, 16), (8, 8), (16, 4), (32, 2)] {
        assert_round([70, 70], chains, |builder, _, _, mut values| {
            for _ in 0..repeats {
                values.iter_mut().for_each(|value| *value = builder.alu(Alu::FMul, *value, Operand::Parameter(1)));
                values.iter_mut().for_each(|value| *value = builder.alu(Alu::FAdd, *value, Operand::Parameter(2)));
            }
            values
        });
    }
}

#[test]
fn masked_updates_share_one_test() {
    assert_round([12, 17], 12, |builder, _, left, values| {
        let update = |&old: &Operand| {
            let if_true = builder.alu(Alu::Add, old, Const(3));
            let condition = test(Relation::SignedLess, Operand::Lane, left);
            builder.pure(Op::Select { condition, if_true, if_false: old })
        };
        values.iter().map(update).collect()
    });
}

#[test]
fn loads_overlap_the_work_on_earlier_ones() {
    assert_round([44, 44], 16, |builder, io, left, values| {
        let offset = builder.alu(Alu::Shl, Operand::Lane, Const(2));
        let first = builder.alu(Alu::Add, offset, io.input);
        let accumulate = |(i, &sum): (u32, &Operand)| {
            let address = builder.alu(Alu::Add, first, Const(64 * i));
            let loaded = builder.pure(V3d::load(address).into());
            let product = builder.alu(Alu::FMul, loaded, left);
            builder.alu(Alu::FAdd, sum, product)
        };
        (0..).zip(&values).map(accumulate).collect()
    });
}

/// The inner loop of a matrix product: each lane of one value times 8 others, for 128 products.
#[test]
fn a_broadcast_of_a_rotation_is_one_operation() {
    assert_round([152, 148], 17, |builder, _, _, mut values| {
        for lane in 0..16 {
            let rotated = builder.pure(Op::Rotate { value: values[16], by: Const(16 - lane) });
            let factor = builder.value(Op::Broadcast(rotated), Spread::Uniform);
            for i in 0..8 {
                let product = builder.alu(Alu::FMul, factor, values[8 + i]);
                values[i] = builder.alu(Alu::FAdd, values[i], product);
            }
        }
        values
    });
}

//! How many instructions typical loops take.

use quadrille_codegen_vc4::mir::*;

use crate::build::{Builder, Io, program, test};
use crate::harness::{check, issued, options};
use Operand::Const;

/// The instructions in one round of a loop over `count` values.
fn round(
    callees: &[Function],
    count: u32,
    body: impl Fn(&mut Builder, Io, Operand, Vec<Operand>) -> Vec<Operand>,
) -> u64 {
    let [short, long] = [2, 3].map(|rounds| {
        let (mut builder, io) = Builder::main();
        let values: Vec<Operand> = (0..count).map(|i| builder.load(io, i, Spread::Varying)).collect();
        let spreads = vec![Spread::Varying; values.len()];
        let results =
            builder.repeat(Const(rounds), &values, &spreads, |builder, left, values| body(builder, io, left, values));
        let program = program(callees.iter().cloned().chain([builder.end(io, 0, &results)]));
        issued(&check(&program, &options(None, 1), "loop").1)
    });
    long - short
}

fn multiply_add(builder: &mut Builder, mut values: Vec<Operand>, factor: Operand, repeats: usize) -> Vec<Operand> {
    for _ in 0..repeats {
        values.iter_mut().for_each(|value| *value = builder.alu(Alu::FMul, *value, factor));
        for (value, addend) in values.iter_mut().zip([0.25f32, 0.5, 1.0, 2.0].into_iter().cycle()) {
            *value = builder.alu(Alu::FAdd, *value, Const(addend.to_bits()));
        }
    }
    values
}

#[test]
fn multiply_add_chains_reach_85_percent_of_peak() {
    for (chains, repeats) in [(4, 8), (8, 4), (16, 2), (32, 4), (28, 2)] {
        let words =
            round(&[], chains, |builder, _, _, values| multiply_add(builder, values, Operand::Parameter(1), repeats));
        let peak = f64::from(chains) * repeats as f64 / words as f64;
        assert!(peak >= 0.85, "{chains} chains, {repeats} times, take {words} words");
    }
}

#[test]
fn masked_updates_share_one_test() {
    let words = round(&[], 12, |builder, _, left, values| {
        let update = |&old: &Operand| {
            let if_true = builder.alu(Alu::Add, old, Const(3));
            let condition = test(Relation::Negative(Alu::Sub), Operand::Lane, left);
            builder.pure(Op::Select { condition, if_true, if_false: old })
        };
        values.iter().map(update).collect()
    });
    assert!(words <= 12 + 1 + 6, "{words}");
}

#[test]
fn loads_are_used_straight_from_r4() {
    let words = round(&[], 16, |builder, io, left, values| {
        let mut address = builder.alu(Alu::Mul24, Operand::Lane, Const(4));
        address = builder.alu(Alu::Add, address, io.input);
        let accumulate = |(i, &sum): (usize, &Operand)| {
            let address = builder.alu(Alu::Add, address, Const(64 * i as u32));
            let loaded = builder.pure(Op::Chip(Vc4Op::TmuLoad(address)));
            let product = builder.alu(Alu::FMul, loaded, left);
            builder.alu(Alu::FAdd, sum, product)
        };
        values.iter().enumerate().map(accumulate).collect()
    });
    assert!(words <= 2 * 16 + 8, "{words}");
}

#[test]
fn a_call_in_a_cold_block_costs_the_hot_path_only_its_branch() {
    let (mut helper, params) = Builder::new(&[Spread::Varying; 4]);
    let sum = params.iter().copied().reduce(|a, b| helper.alu(Alu::Add, a, b)).unwrap();
    let helper = [helper.finish(vec![sum])];
    let plain = round(&[], 24, |builder, _, _, values| multiply_add(builder, values, Operand::Parameter(1), 2));
    let calling = round(&helper, 24, |builder, _, left, values| {
        let mut values = multiply_add(builder, values, Operand::Parameter(1), 2);
        let head = builder.block;
        builder.cold = true;
        builder.start(&[]);
        let cold = builder.block;
        let result =
            builder.value(Op::Call { callee: FuncId::from_u32(0), args: values[..4].to_vec() }, Spread::Varying);
        builder.cold = false;
        builder.start(&[]);
        let hot = builder.block;
        builder.branch(head, test(Relation::Zero(Alu::Xor), left, Const(1)), false, [cold, hot]);
        let merged = builder.start(&[Spread::Varying])[0];
        builder.jump(cold, builder.block, &[result]);
        builder.jump(hot, builder.block, &[values[0]]);
        values[0] = merged;
        values
    });
    assert!(calling <= plain + 5, "{calling} against {plain}");
}

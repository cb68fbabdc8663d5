//! Each kind of spill is used where it should be.

use quadrille_codegen_vc4::mir::*;
use quadrille_codegen_vc4::{Code, pressure};

use crate::build::{Builder, program, test};
use crate::harness::{check, issued, options};
use Operand::Const;

/// `count` values that stay live around a loop, each round mixing every one into the next.
fn chain(count: u32, spread: Spread, rounds: u32) -> Program {
    let (mut builder, io) = Builder::main();
    let first = builder.load(io, 0, spread);
    let values: Vec<Operand> = (0..=count).map(|i| builder.alu(Alu::Add, first, Const(i))).collect();
    let results = builder.repeat(Const(rounds), &values, &vec![spread; values.len()], |builder, _, mut values| {
        for i in 1..values.len() {
            let shifted = builder.alu(Alu::Shr, values[0], Const(3));
            let mixed = builder.alu(Alu::Xor, values[i], shifted);
            values[i] = builder.alu(Alu::Add, mixed, values[0]);
            values[0] = values[i];
        }
        values
    });
    let folded = results.into_iter().reduce(|a, b| builder.alu(Alu::Sub, a, b)).unwrap();
    program([builder.end(io, 0, &[folded])])
}

/// The instructions that each value costs in each round.
fn cost(count: u32, spread: Spread, spill_rows: u8) -> (Code, f64) {
    let [(_, short), (code, long)] =
        [2, 3].map(|rounds| check(&chain(count, spread, rounds), &options(None, spill_rows), "chain"));
    (code, (issued(&long) - issued(&short)) as f64 / f64::from(count))
}

#[test]
fn values_that_fit_do_not_spill() {
    let (code, each) = cost(54, Spread::Varying, 1);
    assert_eq!((code.spills, code.spill_rows_used, code.spill_ram_bytes, code.spill_cost), (0, 0, 0, 0.0));
    assert!(each < 3.2, "{each}");
}

#[test]
fn mirrored_values_share_registers() {
    let (code, each) = cost(96, Spread::Mirrored, 1);
    assert_eq!((code.spill_rows_used, code.spill_ram_bytes), (0, 0));
    assert!(code.spills > 30 && each < 5.0, "{each}");
}

#[test]
fn uniform_values_are_parked_in_lanes() {
    let (code, each) = cost(300, Spread::Uniform, 1);
    assert_eq!((code.spill_rows_used, code.spill_ram_bytes), (0, 0));
    assert!(code.spills > 200 && each < 7.0, "{each}");
}

#[test]
fn masks_are_kept_as_bits() {
    let (mut builder, io) = Builder::main();
    let mask = |i: u32| {
        let condition = test(Relation::Negative(Alu::Move), builder.load(io, i, Spread::Varying), Const(0));
        builder.pure(Op::Select { condition, if_true: Const(u32::MAX), if_false: Const(0) })
    };
    let masks: Vec<Operand> = (0..200).map(mask).collect();
    let results = builder.repeat(Const(3), &masks, &[Spread::Varying; 200], |builder, _, mut masks| {
        (1..200).for_each(|i| masks[i] = builder.alu(Alu::Xor, masks[i], masks[i - 1]));
        masks
    });
    let (code, _) = check(&program([builder.end(io, 0, &results)]), &options(None, 1), "masks");
    assert!(code.spills > 100 && code.spill_rows_used == 0, "{} rows", code.spill_rows_used);
}

#[test]
fn vpm_rows_come_before_ram() {
    let (code, _) = cost(64, Spread::Varying, 16);
    assert!(code.spill_rows_used > 0 && code.spill_ram_bytes == 0, "{} rows", code.spill_rows_used);
    let (code, _) = cost(64, Spread::Varying, 2);
    assert!(code.spill_rows_used == 2 && code.spill_ram_bytes > 0 && code.spill_cost > code.cost / 2.0);
}

#[test]
fn five_hundred_values_cross_a_divergent_loop() {
    let (mut builder, io) = Builder::main();
    let values: Vec<Operand> = (0..500).map(|i| builder.load(io, i, Spread::Varying)).collect();
    let rounds = builder.alu(Alu::And, Operand::Lane, Const(3));
    let results = builder.repeat(rounds, &values, &[Spread::Varying; 500], |builder, left, values| {
        let update = |i: usize| {
            let if_true = builder.alu(Alu::Add, values[i], values[(i + 7) % 500]);
            let condition = test(Relation::SignedLess, Const(0), left);
            builder.pure(Op::Select { condition, if_true, if_false: values[i] })
        };
        (0..500).map(update).collect()
    });
    let program = program([builder.end(io, 0, &results)]);
    assert!(pressure(&program, 0).peak > 500);
    for limit in [None, Some(8)] {
        assert!(check(&program, &options(limit, 3), "500 values").0.spills > 400);
    }
}

#[test]
fn spilled_values_can_change_places_around_a_loop() {
    let (mut builder, io) = Builder::main();
    let values: Vec<Operand> = (0..90).map(|i| builder.load(io, i, Spread::Varying)).collect();
    let results = builder.repeat(Const(3), &values, &[Spread::Varying; 90], |_, _, mut values| {
        values.chunks_mut(30).for_each(|cycle| cycle.rotate_left(1));
        values
    });
    let program = program([builder.end(io, 0, &results)]);
    for limit in [None, Some(8)] {
        check(&program, &options(limit, 3), "rotation");
    }
}

#[test]
fn values_that_cross_thousands_of_blocks_go_straight_to_memory() {
    let (mut builder, io) = Builder::main();
    let values: Vec<Operand> = (0..700).map(|i| builder.load(io, i, Spread::Varying)).collect();
    let sum = builder.repeat(Const(2), &[Operand::Lane], &[Spread::Varying], |builder, _, sum| {
        let step = |sum: Operand, &value: &Operand| {
            let head = builder.block;
            let arms = [Alu::Add, Alu::Xor].map(|op| (builder.start(&[]), builder.block, builder.alu(op, sum, value)));
            builder.branch(head, test(Relation::Negative(Alu::Move), sum, sum), true, [arms[0].1, arms[1].1]);
            let sum = builder.start(&[Spread::Varying])[0];
            arms.iter().for_each(|&(_, arm, result)| builder.jump(arm, builder.block, &[result]));
            sum
        };
        vec![values.iter().fold(sum[0], step)]
    });
    let program = program([builder.end(io, 0, &sum)]);
    assert!((700..720).contains(&pressure(&program, 0).peak));
    assert!(check(&program, &options(None, 2), "distant").0.spills > 600);
}

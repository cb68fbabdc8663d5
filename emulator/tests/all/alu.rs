use crate::{lanes, launch};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use quadrille_qpu_asm::{AddOp, Alu, Cond, Dest, Flag, Instruction, MulOp, Operation, Source, Write, alu, hazard};

/// The registers that random instructions use.
const REGISTERS: [(Dest, Source); 4] = [
    (Dest::Acc(0), Source::Acc(0)),
    (Dest::Acc(1), Source::Acc(1)),
    (Dest::A(0), Source::A(0)),
    (Dest::B(0), Source::B(0)),
];

fn operation<Op: Copy + std::fmt::Debug>(ops: &'static [Op]) -> impl Strategy<Value = Option<Operation<Op>>> {
    let cond = prop_oneof![Just(Cond::Always), prop::sample::select(Cond::ALL)];
    let parts = (prop::sample::select(ops), 0..5usize, cond, 0..4usize, 0..4usize);
    prop::option::weighted(
        0.8,
        parts.prop_map(|(op, dest, cond, a, b)| {
            let dest = REGISTERS.get(dest).map_or(Dest::None, |register| register.0);
            Operation::new(op, Write { cond, ..dest.into() }, REGISTERS[a].1, REGISTERS[b].1)
        }),
    )
}

fn instruction() -> impl Strategy<Value = Alu> {
    (operation(AddOp::ALL), operation(MulOp::ALL), any::<bool>())
        .prop_map(|(add, mul, flags)| Alu { add, mul, set_flags: flags && add.is_some(), ..Alu::NOP })
        .prop_filter("legal", |&alu| Instruction::Alu(alu).encode().is_ok() && hazard::check_alone(&alu.into()).is_ok())
}

/// One lane, with none of the emulator's short cuts: all is read before anything is written.
fn step(alu: &Alu, registers: &mut [u32; 4], flags: &mut alu::Flags) {
    let (before, old) = (*registers, *flags);
    let read = |input: quadrille_qpu_asm::Input| before[REGISTERS.iter().position(|r| r.1 == input.source).unwrap()];
    let holds = |cond: Cond| match cond.test() {
        Some((Flag::Zero, set)) => old.zero == set,
        Some((Flag::Negative, set)) => old.negative == set,
        Some((Flag::Carry, set)) => old.carry == Some(set),
        None => cond == Cond::Always,
    };
    let mut write = |write: Write, value| {
        if let Some(index) = REGISTERS.iter().position(|r| r.0 == write.dest && holds(write.cond)) {
            registers[index] = value;
        }
    };
    if let Some(Operation { op, write: to, inputs: [a, b] }) = alu.add {
        write(to, alu::add(op, read(a), read(b)));
        if alu.set_flags && holds(to.cond) {
            *flags = alu::add_flags(op, read(a), read(b));
        }
    }
    if let Some(Operation { op, write: to, inputs: [a, b] }) = alu.mul {
        write(to, alu::mul(op, read(a), read(b)));
    }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn random_code_matches_a_plain_model(program in prop::collection::vec(instruction(), 1..8), seeds: [u32; 4]) {
        let mut text = String::new();
        for ((dest, _), seed) in REGISTERS.iter().zip(seeds) {
            text += &format!("ldi r2, {seed}|ror {dest}, r2, elem_num|");
        }
        text += "sub.setf -, elem_num, 7|";
        text.extend(program.iter().map(|&alu| format!("{}|nop|", Instruction::Alu(alu))));
        text += "ldi r2, 0|or.ifz r2, r2, 1|or.ifn r2, r2, 2|or.ifc r2, r2, 4|mov vw_setup, 0x1a00|";
        text += "mov vpm, r0|mov vpm, r1|mov vpm, ra0|mov vpm, rb0|mov vpm, r2|";
        text += "mov vw_setup, 0x82904000|mov vw_setup, 0xc0000000|mov vw_addr, 0x30000000|read vw_wait";
        let data = launch(text).run().data;
        for lane in 0..16 {
            let mut registers = seeds.map(|seed| seed.rotate_right(lane));
            let mut flags = alu::add_flags(AddOp::Sub, lane, 7);
            program.iter().for_each(|alu| step(alu, &mut registers, &mut flags));
            let flags = u32::from(flags.zero) | u32::from(flags.negative) << 1 | u32::from(flags.carry == Some(true)) << 2;
            let found: Vec<u32> = (0..5).map(|row| data[16 * row + lane as usize]).collect();
            prop_assert_eq!(found, [&registers[..], &[flags]].concat());
        }
    }
}

#[test]
fn rotation_and_r5() {
    assert_eq!(launch("mov r1, elem_num|nop|mov r0, r1>>3").r0(), lanes(|lane| (lane + 13) % 16));
    assert_eq!(launch("mov r1, elem_num|mov r5rep, -2|nop|mov r0, r1>>r5").r0(), lanes(|lane| (lane + 2) % 16));
    assert_eq!(launch("mov r0, elem_num>>1").r0(), lanes(|lane| (lane & 12) | ((lane + 3) % 4)));
    assert_eq!(launch("mov r5quad, elem_num|mov r0, r5").r0(), lanes(|lane| lane & 12));
    assert_eq!(launch("add r5rep, elem_num, 5|mov r0, r5").r0(), [5; 16]);
}

#[test]
fn immediates_packs_and_unpacks() {
    assert_eq!(
        launch("ldi r0, [0,1,-2,-1,0,1,-2,-1,0,1,-2,-1,0,1,-2,-1]").r0(),
        lanes(|lane| ((lane << 30) as i32 >> 30) as u32)
    );
    assert_eq!(
        launch("ldi ra0, 0x11223344|mov ra0.8c, elem_num|nop|mov r0, ra0").r0(),
        lanes(|lane| 0x1100_3344 | lane << 16)
    );
    assert_eq!(launch("ldi r1, 0x7ffffffe|add ra0.32s, r1, 5|nop|mov r0, ra0").r0(), [0x7fff_ffff; 16]);
    assert_eq!(launch("ldi ra0, 0x3c008000|nop|fadd r0, ra0.16b, ra0.16b").r0(), [2f32.to_bits(); 16]);
    assert_eq!(launch("ldi ra0, 0x3c008000|nop|mov r0, ra0.16a").r0(), [0xffff_8000; 16]);
}

#[test]
fn what_is_unknown_varies_with_the_seed() {
    for text in [
        "nop",
        "mov recip, 4.0|nop|nop|mov r0, r4",
        "ldi r1, 0x7f7fffff|fadd r0, r1, r1",
        "mov r0, 0|mul24.setf -, r0, r0|mov.ifc r0, 1",
    ] {
        assert_eq!(launch(text).seed(1).r0(), launch(text).seed(1).r0(), "{text}");
        assert_ne!(launch(text).seed(1).r0(), launch(text).seed(2).r0(), "{text}");
    }
}

use proptest::prelude::*;
use quadrille_qpu_asm::v3d::alu::{self, Unknowns};
use quadrille_qpu_asm::v3d::hazard::{Rule, check_program};
use quadrille_qpu_asm::v3d::tmu::Lookup;
use quadrille_qpu_asm::v3d::{Chip, Instruction, Job, JobError, Op, Threads, Version, assemble, disassemble};

use Version::{V42, V71};

fn words(text: &str, version: Version) -> Result<Vec<u64>, String> {
    assemble(&text.replace('|', "\n"), version).map_err(|error| error.message)
}

/// Mesa's disassembler, or py-videocore6 or 7 where it cannot, gives this text for these words.
#[test]
fn words_are_those_of_other_tools() {
    let known = [
        (V42, 0x20176049a9e320e8, "fmax.andnc rf9.h, r2.l, rf3; vfmul.ifb r1, r0.swp, rf40"),
        (V42, 0x3da85203fd07e1c0, "ftoiz r3, rf7.h; fmov rf8.h, r1.abs; thrsw; ldunifrf.rf33"),
        (V42, 0x0de0108d7cc3d050, "shl tmuau, r5, -16; umul24 rf2, r0, rf1"),
        (V42, 0x3c203192bb814000, "barrierid syncb; thrsw"),
        (V42, 0x02fff005ff20d000, "bu.anynap -4096, r:unif"),
        (V71, 0x61ea80498517f0e6, "fmin.ifna rf9, rf3, 0.25; fmul.pushn rf1, rf5.l, rf63.abs"),
        (V71, 0x38c22dc4fe1d3146, "shuffle rf4, rf5, rf6; mov rep, rf7.ih; ldtmu.rf8; ldunif"),
        (V71, 0x2bf1e184f919f151, "fmov.norz rf4.l, rf5.sat; multop.ifa -, rf6, -1"),
        (V71, 0x3b32e181f603f0a4, "utof rf1, rf2; ldunifarf.tmud"),
        (V71, 0x0234567a1201c240, "bu.a0 zero_addr+0x12345678, rf9"),
        (V42, 0x3ee03dc6bbe00003, "nop; mov r5rep, r0; rotate 3"),
        (V71, 0x20000101f1146083, "vfmax rf1, rf2.ff, rf3; vfmul rf4, rf5.swp, rf6"),
        (V71, 0x38002181f503f0aa, "ffloor rf1.h, rf2.l"),
    ];
    for (version, word, text) in known {
        assert_eq!(Instruction::decode(word, version).unwrap().to_string(), text);
        assert_eq!(words(text, version), Ok(vec![word]), "{text}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn any_word_survives_its_text(word: u64, mask in prop::sample::select(vec![0, 3 << 44, 0xfd << 56])) {
        for version in [V42, V71] {
            let word = word & !mask;
            prop_assert_eq!(assemble(&disassemble(&[word], version), version), Ok(vec![word]));
            if let Ok(instruction) = Instruction::decode(word, version) {
                let again = Instruction::decode(instruction.encode(version).unwrap(), version).unwrap();
                // V3D 4.2 can read one register through both ports, which orders two equal inputs.
                let is_tie = matches!(again, Instruction::Alu(alu) if alu.add.is_some_and(|add| add.inputs[0] == add.inputs[1]));
                prop_assert!(again == instruction || is_tie, "{} became {}", instruction, again);
            }
        }
    }

    #[test]
    fn any_text_is_assembled_or_refused(text in "(bu?|ldtmu|fadd|mov|rotate|é)[.a-z]{0,5}( (rf?[0-9]{1,3}|-|-?[0-9.]{1,11}|é)[.lh]{0,2},?){0,3}") {
        if let Ok(words) = words(&text, V42) {
            prop_assert!(Instruction::decode(words[0], V42).is_ok());
        }
    }

    #[test]
    fn conversions_and_special_functions_agree_with_the_host(bits: u32, near in -40f32..40.0, junk: u32) {
        let unknowns = Unknowns { sfu_error: alu::FAITHFUL_SFU_ERROR, ..Unknowns::new(junk & !4, true) };
        for x in [f32::from_bits(bits), near] {
            let result = |op| alu::compute(op, x.to_bits(), 0, unknowns).unwrap();
            let fits = x.abs() < 2147483648.0;
            prop_assert_eq!(result(Op::FToIz), if fits { x as i32 as u32 } else { unknowns.junk });
            prop_assert_eq!(result(Op::FToIn), if fits { x.round_ties_even() as i32 as u32 } else { unknowns.junk });
            prop_assert_eq!(result(Op::FToUz), if x < 4294967296.0 { x as u32 } else { unknowns.junk });
            let x = f64::from(x);
            let sine = (x.clamp(-0.5, 0.5) * std::f64::consts::PI).sin();
            for (op, exact) in [(Op::Recip, 1.0 / x), (Op::Rsqrt, 1.0 / x.sqrt()), (Op::Exp, x.exp2()), (Op::Log, x.log2()), (Op::Sin, sine)] {
                let exact = if exact.is_nan() { unknowns.nan } else { (exact as f32).to_bits() };
                prop_assert!(result(op).abs_diff(exact) <= 1, "{:?} of {}", op, x);
            }
        }
    }
}

#[test]
fn halves_round_to_nearest_even() {
    assert_eq!([1, 0x3c00, 0xfbff].map(|half| f32::from_bits(alu::widen_half(half))), [0.5f32.powi(24), 1.0, -65504.0]);
    for half in 0..0x7c00 {
        let [low, high] = [half, half + 1].map(|half| f32::from_bits(alu::widen_half(half)).min(65536.0));
        let middle = ((low + high) / 2.0).to_bits();
        let floats = [low.to_bits(), middle - 1, middle, middle + 1, middle | 1 << 31];
        let even = half + half % 2;
        assert_eq!(floats.map(alu::narrow_half), [half, half, even, half + 1, even | 0x8000]);
    }
    assert!(f32::from_bits(alu::widen_half(alu::narrow_half(0x7f80_0001))).is_nan());
}

#[test]
fn the_order_of_inputs_picks_the_operation() {
    for version in [V42, V71] {
        for op in [Op::FMin, Op::FMax, Op::FAdd, Op::FAddNf] {
            for inputs in ["rf1, rf2", "rf2, rf1", "1.0, rf9", "rf9, 1.0", "rf1.h, rf2.abs", "rf1.abs, 2"] {
                let word = words(&format!("{} rf3, {inputs}", op.name()), version).unwrap()[0];
                let Ok(Instruction::Alu(alu)) = Instruction::decode(word, version) else { panic!("{inputs}") };
                let [a, b] = alu.add.unwrap().inputs;
                assert!(
                    alu.add.unwrap().op == op && [format!("{a}, {b}"), format!("{b}, {a}")].contains(&inputs.into())
                );
            }
        }
    }
}

#[test]
fn what_cannot_be_encoded_is_named() {
    let cases = [
        (V42, "add rf1, rf2, rf3; fmul rf4, rf5, r0", "more registers"),
        (V42, "add rf1, 1, 2", "more registers"),
        (V71, "add rf1, rf2, 1; fmul rf4, rf5, 1", "no signal"),
        (V71, "add rf1, rf2, 1; ldtmu.rf4", "no signal"),
        (V71, "mov r0, rf1", "no such register"),
        (V71, "mov rf64, rf1", "no such register"),
        (V42, "shuffle rf1, rf2, rf3", "has no `shuffle`"),
        (V42, "fround rf1, rf2.abs", "has no `fround`"),
        (V42, "add rf1, rf2, 16", "not a small immediate"),
        (V42, "add.pushz rf1, r0, r1; ldunifrf.rf2", "conditions and flags"),
        (V42, "add.pushz rf1, r0, r1; sub.pushn rf2, r0, r1", "conditions and flags"),
        (V42, "ldtmu", "needs a destination"),
        (V42, "add rf1, rf2", "takes 3 operands"),
        (V42, "b nowhere", "is not defined"),
        (V42, "b 4", "multiple of 8"),
    ];
    for (version, text, cause) in cases {
        assert!(
            words(text, version).is_err_and(|message| message.contains(cause)),
            "{text}: {:?}",
            words(text, version)
        );
    }
}

#[test]
fn each_hazard_is_found_and_one_slot_clears_it() {
    const BOTH: &[Version] = &[V42, V71];
    // The code keeps the rules if `~` is a slot of its own, and breaks one if it is not there.
    let cases = [
        (BOTH, "b 0|nop|nop|~b 0", Rule::BranchInDelaySlot),
        (BOTH, "thrsw|thrsw|~b 0", Rule::BranchInDelaySlot),
        (BOTH, "b 0|nop|nop|~thrsw", Rule::SwitchInDelaySlot),
        (BOTH, "thrsw|nop|~thrsw|thrsw", Rule::CloseSwitches),
        (BOTH, "b 0|nop|nop|~mov tmuau, rf4", Rule::UniformInDelaySlot),
        (BOTH, "thrsw|nop|~ldunif", Rule::UniformInDelaySlot),
        (BOTH, "mov tmuau, rf4;~ldunifa", Rule::TwoUniforms),
        (BOTH, "mov unifa, rf4|nop|nop|~b 0", Rule::UnifaNearBranch),
        (BOTH, "thrsw|thrsw|~mov unifa, rf4", Rule::UnifaAtSwitch),
        (BOTH, "mov unifa, rf4|nop|nop|~ldunifa", Rule::EarlyUnifaRead),
        (BOTH, "recip rf4, rf5;~mov tmud, rf5", Rule::TwoPeripherals),
        (BOTH, "add rf4, rf5, rf5;~ldtmu.rf4", Rule::WriteConflict),
        (BOTH, "not rf4, rf5;~thrsw", Rule::FileAtEnd),
        (&[V42], "mov tmud, rf4;~ldtmu.rf5", Rule::LoadBesideTmuWrite),
        (&[V42], "mov recip, r0|~mov r1, r4", Rule::EarlyR4),
        (&[V42], "thrsw|thrsw|~mov recip, r0", Rule::R4AtSwitch),
        (&[V42], "not rf7, rf7|~mov r1, rf7; rotate 1", Rule::EarlyRotation),
        (&[V42], "thrsw|nop|~tmuwt -", Rule::WaitAtEnd),
        (&[V42], "thrsw|nop|~mov r0, rf2", Rule::FileAtEnd),
        (&[V71], "thrsw|nop|~mov rf4, rf3", Rule::FileAtEnd),
        (&[V71], "thrsw|thrsw|~rot rf4, rf4, 1", Rule::SfuInDelaySlot),
        // Only the taken path, and only the return, meet the write.
        (&[V42], "b.anya on|nop|nop|not r0, r0|nop|on: ~mov r1, r0; rotate 1", Rule::EarlyRotation),
        (
            &[V42],
            "bl f|nop|nop|nop|~mov r1, r0; rotate 1|thrsw|nop|nop|f: b lri|nop|nop|not r0, r0",
            Rule::EarlyRotation,
        ),
    ];
    let check = |text: &str, version, threads| {
        let decode = |word| Instruction::decode(word, version).unwrap();
        let code: Vec<_> = words(text, version).unwrap().into_iter().map(decode).collect();
        check_program(&code, version, threads).map_err(|violation| violation.rule)
    };
    for (versions, text, rule) in cases {
        for &version in versions {
            assert_eq!(check(&text.replace('~', ""), version, Threads::Two), Err(rule), "{text}");
            assert_eq!(check(&text.replace(";~", "|").replace('~', "nop|"), version, Threads::Two), Ok(()), "{text}");
        }
    }
    assert_eq!(check("rot rep, rf4, 1", V71, Threads::Two), Err(Rule::SfuDestination));
    assert_eq!([31, 32].map(|n| check(&format!("eidx rf{n}"), V71, Threads::Four)), [Ok(()), Err(Rule::HighRegister)]);
    assert!(matches!(check("mov.ifa tmud, rf4", V71, Threads::Two), Err(Rule::Unproven(_))));
}

#[test]
fn jobs_and_lookups_keep_their_words() {
    let [pi4, pi5] = [(V42, 14, 2), (V71, 10, 3)].map(|(version, revision, slices)| Chip { version, revision, slices });
    let job = Job { code: 0x2000, uniforms: 0x3004, threads: Threads::Four, ..Job::new([5, 2, 1], 20, 4).unwrap() };
    let words = [5 << 16, 2 << 16, 1 << 16, 0x4414, 12, 0x2005, 0x3004];
    assert_eq!((job.encode(pi4), Job::decode(words, pi4)), (Ok(words), Ok(job)));
    assert_eq!(job.encode(pi5).unwrap()[4..6], [13, 0x2001]);
    let largest = Job::new([65535, 1, 1], 256, 16).unwrap();
    assert_eq!(Job::decode(largest.encode(pi5).unwrap(), pi5), Ok(largest));
    assert_eq!(Job::decode(words, pi5), Err(JobError::UnknownBits(5)));
    assert_eq!(Job::new([65535; 3], 256, 1), Err(JobError::Batches));
    assert_eq!(Job::new([1, 0, 1], 16, 1), Err(JobError::Size));
    for (byte, has_data) in (0..=255).flat_map(|byte| [(byte, false), (byte, true)]) {
        assert!(Lookup::decode(byte, has_data).is_none_or(|lookup| lookup.encode() == byte));
    }
}

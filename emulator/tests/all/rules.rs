use crate::launch;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use quadrille_emulator::{RunOptions, Waivers};
use quadrille_qpu_asm::{Instruction, hazard};

const STORE: &str = "mov vw_setup, 0x80904000|mov vw_addr, 0x30000000";
const LOAD: &str = "mov vr_setup, 0x83011000|mov vr_addr, 0x30000000";
const READ: &str = "mov vr_setup, 0x101a00|nop|nop|nop|mov r0, vpm";
const WRITE: &str = "mov vw_setup, 0x1a00|mov vpm, 0";

fn message(text: &str, programs: u32, waivers: Waivers) -> Option<String> {
    launch(text).on(programs).waive(waivers).try_run().err().map(|error| error.to_string())
}

#[test]
fn a_fault_names_the_qpu_the_instruction_and_the_rule() {
    assert_eq!(
        message("mov ra1, r0|add r0, ra1, 1", 1, Waivers::empty()).unwrap(),
        "QPU 11 (program 0) at 0x10000008, `add r0, ra1, 1`: a register of file A or B cannot be read in the slot after its write"
    );
}

#[test]
fn rules_that_nothing_waives() {
    for (text, rule) in [
        ("brr -, r:a|nop|nop|mov rb1, r0|nop|a: mov r0, rb1".into(), "slot after its write"),
        ("mov r0, 0|mov r1, r0>>1".into(), "cannot be rotated"),
        ("mov.ifz t0s, r0".into(), "cannot be conditional"),
        (".long 0x100209e709000000".into(), "reserved opcode"),
        ("brr -, 4|nop|nop|nop".into(), "not aligned"),
        ("mov t0s, 0".into(), "outside the memory"),
        ("mov t0s, 0x30000000|".repeat(5) + "nop", "more than 4"),
        ("mov t0s, 0x30000000|ldtmu1".into(), "no gather is outstanding"),
        ("mov t0s, 0x30000000|ldtmu0|mov tmurs, 1".into(), "tmurs cannot change"),
        ("mov vpm, 0".into(), "not written the VPM write set-up"),
        (format!("{READ}|mov r0, vpm"), "would hang"),
        (format!("mov vr_setup, 0x101a00|{READ}"), "before the last one's"),
        (format!("mov vr_setup, 0x101a00|{WRITE}"), "while a read of it"),
        (format!("{STORE}|{WRITE}"), "row 0 is in use by a DMA that QPU 11"),
        (format!("mov -, mutex|{LOAD}|{READ}"), "in use by a DMA"),
        (format!("mov -, mutex|{LOAD}|{STORE}"), "in use by a DMA"),
        ("mov vw_setup, 0x80904008|mov vw_addr, 0x30000000".into(), "within one row"),
        ("mov vw_setup, 0x80904000|mov vw_addr, 0x30000002".into(), "not aligned"),
        ("mov vr_setup, 0x90004000".into(), "known to work"),
        ("mov vw_setup, 0xc0010000|mov vw_setup, 0x81024000|mov vw_addr, 0x30000000".into(), "known to work"),
        ("mov mutex, 0".into(), "does not hold it"),
        ("mov -, mutex|mov -, mutex".into(), "deadlock: QPU 11 waits for the mutex, which QPU 11 holds"),
        ("sacq -, 5".into(), "deadlock: QPU 11 waits for semaphore 5, which is 0"),
    ] {
        let text: String = text;
        let message = message(&text, 1, Waivers::all()).unwrap_or_default();
        assert!(message.contains(rule), "{text}: {message}");
    }
}

#[test]
fn each_waiver_lifts_its_own_rule() {
    let handover =
        format!("mov.setf -, unif|brr.anyz -, r:a|nop|nop|nop|{WRITE}|srel -, 0|thrend|nop|nop|a: sacq -, 0|{WRITE}");
    let other_lanes = "and.setf -, elem_num, 1|mov.setf.ifz r0, 1|mov r5rep, r0<<1";
    for (waiver, text, programs, rule) in [
        (Waivers::EARLY_VPM_READ, "mov vr_setup, 0x101a00|mov r0, vpm", 1, "three slots after a read set-up"),
        (Waivers::ROTATE_OTHER_LANES, other_lanes, 1, "cannot be rotated"),
        (Waivers::UNSET_STRIDE, "mov vw_setup, 0x81104000|mov vw_addr, 0x30000000|read vw_wait", 1, "store stride"),
        (Waivers::LONE_UNLOCKED_LOAD, &format!("{LOAD}|read vr_wait"), 1, "needs the mutex"),
        (
            Waivers::UNLOCKED_LOAD,
            "ldi r0, 0x83011000|mov r1, qpu_num|shl r1, r1, 4|add vr_setup, r0, r1|mov vr_addr, 0x30000000|read vr_wait",
            2,
            "needs the mutex",
        ),
        (Waivers::BLOCK_MODE, "mov vw_setup, 0xc0010000", 1, "known to work"),
        (Waivers::WIDE_PITCH, "mov vr_setup, 0x90002400", 1, "known to work"),
        (Waivers::UNFLUSHED_VPM, &handover, 2, "QPU 10 wrote VPM row 0"),
        (Waivers::UNTIDY_END, STORE, 1, "a DMA that it has not waited for"),
        (Waivers::UNTIDY_END, "mov t0s, 0x30000000", 1, "a TMU result"),
        (Waivers::UNTIDY_END, "mov vr_setup, 0x101a00", 1, "a VPM read"),
        (Waivers::UNTIDY_END, "mov -, mutex", 1, "the mutex held"),
        (Waivers::RAISED_SEMAPHORE, "srel -, 0", 1, "a semaphore above 0"),
    ] {
        let others = if programs == 1 { !waiver - Waivers::UNLOCKED_LOAD } else { !waiver };
        let refusal = message(text, programs, others).unwrap_or_default();
        assert!(refusal.contains(rule), "{text}: {refusal}");
        assert_eq!(message(text, programs, waiver), None, "{text}");
    }
    assert_eq!(message(&handover.replace("srel", &format!("{READ}|srel")), 2, Waivers::empty()), None);
    assert!(message(&other_lanes.replace("<<1", "<<2"), 1, Waivers::all()).is_some());
}

fn legal_word() -> impl Strategy<Value = u64> {
    let is_legal = |word: &u64| Instruction::decode(*word).is_ok_and(|valid| hazard::check_alone(&valid).is_ok());
    any::<u64>().prop_filter("legal", is_legal)
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, max_local_rejects: u32::MAX, ..Config::default() })]

    #[test]
    fn any_code_ends_or_faults(words in prop::collection::vec(legal_word(), 1..6), setups: [u32; 3], offset in 0u32..256) {
        let [a, b, c] = setups;
        let address = crate::DATA + offset;
        let dma = format!("ldi vr_setup, {a}|ldi vw_setup, {b}|ldi vw_setup, {}|ldi vr_setup, {}", c & 0x3fff_ffff, c >> 2);
        let uses = [format!("ldi vr_addr, {address}"), format!("ldi vw_addr, {address}"), "mov vpm, vpm".into()];
        let random: Vec<String> = words.iter().map(|word| format!(".long {word}")).collect();
        for text in [random.join("|nop|"), format!("{dma}|{}", uses[offset as usize % 3])] {
            let options = RunOptions { max_slots: Some(1000), ..Default::default() };
            match launch(text).on(2).waive(Waivers::all()).run_with(&options, |_| {}) {
                Ok(outcome) => prop_assert!(outcome.report.instructions >= 6),
                Err(error) => prop_assert!(!error.to_string().is_empty()),
            }
        }
    }
}

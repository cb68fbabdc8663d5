use crate::{CODE, code, lanes, launch};
use quadrille_emulator::{Config, Emulator, Entry, Error, Memory, RunOptions, Stall};

#[test]
fn delay_slots_run_on_both_paths() {
    let text =
        "mov r0, 0|mov r1, 3|top: sub.setf r1, r1, 1|brr.anynz -, r:top|add r0, r0, 1|add r0, r0, 1|add r0, r0, 1";
    assert_eq!(launch(text).r0(), [9; 16]);
}

#[test]
fn branch_conditions() {
    for (cond, taken) in
        [("allz", 0), ("anyz", 1), ("allnz", 0), ("anynz", 1), ("allnn", 1), ("anyn", 0), ("allcc", 1), ("anyc", 0)]
    {
        let text = format!("mov r0, 1|mov.setf -, elem_num|brr.{cond} -, r:end|nop|nop|nop|mov r0, 0|end: nop");
        assert_eq!(launch(text).r0(), [taken; 16], "{cond}");
    }
}

#[test]
fn a_link_is_written_only_if_taken_and_a_target_comes_from_lane_15() {
    assert_eq!(launch("mov.setf r0, 1|brr.anyz r0, 0|nop|nop|nop").r0(), [1; 16]);
    assert_eq!(launch("brr r0, 0|nop|nop|nop").r0(), [CODE + 32; 16]);
    let table = format!("mov r0, 0|shl ra0, elem_num, 3|nop|brr -, ra0|nop|nop|nop|{}nop", "add r0, r0, 1|".repeat(17));
    assert_eq!(launch(table).r0(), [2; 16]);
}

#[test]
fn a_branch_may_stand_in_the_last_delay_slot() {
    let text = "mov r0, 0|brr -, r:a|nop|nop|brr -, r:b|mov r0, 9|a: add r0, r0, 1|add r0, r0, 1|add r0, r0, 1|mov r0, 9|b: nop";
    assert_eq!(launch(text).r0(), [3; 16]);
}

#[test]
fn the_mutex_makes_an_increment_atomic() {
    let text = "mov r1, 10|top: mov -, mutex|mov vr_setup, 0x83011000|mov vr_addr, 0x30000000|read vr_wait\
        |mov vr_setup, 0x101a00|mov vw_setup, 0x1a00|nop|nop|add vpm, vpm, 1|mov vw_setup, 0x80904000\
        |mov vw_addr, 0x30000000|read vw_wait|sub.setf r1, r1, 1|brr.anynz -, r:top|mov mutex, 0|nop|nop";
    let outcome = launch(text).on(12).run();
    assert_eq!(outcome.data[..16], lanes(|lane| lane + 120));
    assert!(outcome.report.stalls.slots(Stall::Mutex) > 5 * outcome.report.slots);
}

#[test]
fn semaphores_stall_at_both_ends() {
    let text = format!(
        "mov.setf -, unif|brr.anyz -, r:take|nop|nop|nop|{}thrend|nop|nop|take: {}{}nop",
        "srel -, 3|".repeat(20),
        "nop|".repeat(300),
        "sacq -, 3|".repeat(40)
    );
    assert!(launch(text).on(3).run().report.stalls.slots(Stall::Semaphore) > 400);
}

#[test]
fn an_endless_loop_can_be_stopped() {
    let endless = launch("top: brr -, r:top|nop|nop|nop").on(2);
    let polls = std::cell::Cell::new(0);
    let stop = || polls.replace(polls.get() + 1) == 3;
    for options in [
        RunOptions { stop: Some(&stop), ..Default::default() },
        RunOptions { max_slots: Some(1000), ..Default::default() },
    ] {
        assert_eq!(endless.run_with(&options, |_| {}).err(), Some(Error::Stopped));
    }
    assert_eq!(launch("nop").on(13).try_run().err(), Some(Error::Programs(13)));
}

#[test]
fn patched_code_runs_only_once_the_caches_are_cleared() {
    let mut emulator = Emulator::new(Config::default());
    let mut interrupts = |value: u32, keep_caches| {
        let (mut bytes, mut memory) = (code(&format!("ldi irq, {value}")), Memory::new());
        memory.map(CODE, &mut bytes).unwrap();
        let options = RunOptions { keep_caches, ..Default::default() };
        emulator.run(&mut memory, &[Entry { code: CODE, uniforms: 0 }], &options).unwrap().interrupts
    };
    assert_eq!([interrupts(1, false), interrupts(0, true), interrupts(0, false)], [1, 1, 0]);
}

#[test]
fn the_profile_adds_up() {
    let options = RunOptions { profile: true, ..Default::default() };
    let report = launch("mov -, mutex|mov t0s, 0x30000000|ldtmu0|mov mutex, unif")
        .on(5)
        .run_with(&options, |_| {})
        .unwrap()
        .report;
    let mut stalls = quadrille_emulator::Stalls::default();
    report.profile.iter().for_each(|sample| stalls += sample.stalls);
    assert_eq!(stalls, report.stalls);
    assert_eq!(
        report.profile.iter().map(|sample| (sample.address, sample.instructions)).collect::<Vec<_>>(),
        (0..7).map(|index| (CODE + 8 * index, 5)).collect::<Vec<_>>()
    );
    assert_eq!(report.profile.iter().map(|sample| sample.dram_read_bytes).sum::<u64>(), report.dram_read_bytes);
    assert_eq!(report.profile[2].stalls.slots(Stall::Tmu), report.stalls.slots(Stall::Tmu));
}

//! The model against published measurements that a short loop can reproduce.

use crate::launch;
use quadrille_emulator::{Board, Stall, Waivers};

/// Slots for each further turn of a loop around `body`, with r1 walking through the data by `step` bytes.
fn slots_a_turn(body: &str, step: u32, programs: u32, board: Board) -> f64 {
    let run = |turns: u32| {
        let mut launch = launch(format!(
            "ldi r1, {}|mul24 r1, r1, unif|add r1, r1, unif|ldi r2, {step}|ldi r3, {turns}|mov vw_setup, 0xc0000000\
             |top: {body}|sub.setf r3, r3, 1|brr.anynz -, r:top|add r1, r1, r2|nop|nop",
            step * 16
        ));
        launch.config.timing = board.timing();
        launch.on(programs).waive(Waivers::PROVEN).run().report.slots as f64
    };
    (run(16) - run(8)) / 8.0
}

fn assert_near(modelled: f64, published: f64) {
    assert!((modelled / published - 1.0).abs() < 0.25, "modelled {modelled}, published {published}");
}

#[test]
fn an_instruction_takes_a_slot() {
    assert_eq!(slots_a_turn("fadd r0, r0, r0; fmul ra0, r0, r0", 0, 12, Board::Pi3B), 6.0);
}

#[test]
fn tmu_latency() {
    let latency = |step| slots_a_turn("mov t0s, r1|ldtmu0", step, 1, Board::Pi3B) - 6.0;
    assert_eq!(latency(0), 9.0);
    assert_near(latency(64), 20.0);
}

#[test]
fn dma_bandwidth() {
    let megabytes_a_second = |setup: &str, rows: u32| {
        let slots = slots_a_turn(setup, 64 * rows, 1, Board::Pi2) - 7.0;
        f64::from(64 * rows) / (slots * 0.016)
    };
    assert_near(megabytes_a_second("mov vw_setup, 0x80904000|mov vw_addr, r1|read vw_wait", 1), 300.0);
    assert_near(megabytes_a_second("mov vw_setup, 0xa0104000|mov vw_addr, r1|read vw_wait", 64), 1120.0);
    assert_near(megabytes_a_second("mov vr_setup, 0x83011000|mov vr_addr, r1|read vr_wait", 1), 200.0);
    assert_near(megabytes_a_second("mov vr_setup, 0x83001000|mov vr_addr, r1|read vr_wait", 16), 690.0);
}

#[test]
fn all_qpus_share_one_store_engine() {
    let nanoseconds = |setup| {
        slots_a_turn(&format!("read vw_wait|mov vw_setup, {setup}|mov vw_addr, r1|read vw_wait"), 64, 12, Board::Pi3B)
            / 12.0
            / 0.075
    };
    assert_near(nanoseconds("0x80814000"), 170.0);
    assert_near(nanoseconds("0x88014000"), 600.0);
    let locked = "mov -, mutex|mov vw_setup, 0x80814000|mov vw_addr, r1|read vw_wait|mov mutex, 0";
    assert_near(slots_a_turn(locked, 64, 12, Board::Pi3B) / 12.0 / 0.075, 260.0);
}

/// No rate is published for gathers. This is that of DMA reads and writes together.
#[test]
fn gathers_are_bound_by_the_dram() {
    let body = "shl r0, elem_num, 6|add t0s, r0, r1|ldtmu0";
    assert_near(12.0 * 1024.0 / slots_a_turn(body, 1024, 12, Board::Pi3B) * 75.0, 1340.0);
}

#[test]
fn a_loop_longer_than_the_instruction_cache_misses() {
    let stalls = |length| {
        let text =
            format!("mov r3, 10|top: {}sub.setf r3, r3, 1|brr.anynz -, r:top|nop|nop|nop", "nop|".repeat(length));
        launch(text).run().report.stalls.slots(Stall::Instruction)
    };
    assert!(stalls(700) > 3 * stalls(490));
}

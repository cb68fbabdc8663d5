use super::*;

/// Code, and what it gives in each lane.
type Case<T = u32> = (&'static str, fn(u32) -> T);

fn check(boards: &[Board], cases: &[Case]) {
    for (&board, &(text, expected)) in boards.iter().flat_map(|board| cases.iter().map(move |case| (board, case))) {
        launch(board, &format!("{text}|{SHOW}")).gives(16, expected);
    }
}

#[test]
fn both_chips_compute() {
    check(
        &Board::ALL,
        &[
            ("mov rf20, 1|mov rf21, 2|add rf21, rf20, rf20; sub rf20, rf20, rf21", |_| u32::MAX),
            ("ldunifrf.rf4$0x87654321|add rf5, rf4, rf10|multop -, rf4, rf5|umul24 rf20, rf4, rf5", |lane| {
                0x87654321u32.wrapping_mul(0x87654321 + lane)
            }),
            ("mov rf4, -1|umul24 rf20, rf4, rf10", |lane| 0xff_ffff * lane),
            ("ldunifrf.rf4$0x1fffffe|smul24 rf20, rf4, rf10", |lane| (2 * lane).wrapping_neg()),
            ("fmul rf20, rf10, 0.5", |lane| (f32::from_bits(lane) * 0.5).to_bits()),
            ("itof rf4, rf10|fmul rf4, rf4, 0.5|ftoin rf20, rf4", |lane| (lane as f32 / 2.0).round_ties_even() as u32),
            ("mov rf4, 1.0|fmin rf4, rf4, -1|fmax rf20, rf4, -1", |_| 1f32.to_bits()),
            ("mov rf20, rf10|fmov rf20.h, 1.0", |lane| 0x3c00_0000 | lane),
            ("ldunifrf.rf4$0xc0003c00|fsub rf20, rf4.l, rf4.h", |_| 3f32.to_bits()),
            ("ldunifrf.rf4$0xc0004200|vfmul rf20, rf4.swp, rf4", |_| 0xc600_c600),
        ],
    );
}

#[test]
fn flags_are_pushed_updated_and_kept_over_a_switch() {
    let cases: [Case<bool>; 9] = [
        ("sub.pushc -, rf10, 5", |lane| lane < 5),
        ("add.pushc -, rf10, -5", |lane| lane >= 5),
        ("sub rf4, rf10, 8|min.pushc -, rf4, -2", |lane| lane > 6),
        ("itof rf4, rf10|fcmp.pushc -, rf4, 4.0", |lane| lane <= 4),
        ("ldunifrf.rf4$0x7f800000|fcmp.pushz -, rf4, rf4", |_| true),
        ("ldunifrf.rf4$0x7fc00000|fcmp.pushc -, rf4, rf4", |_| false),
        ("and.pushz -, rf10, 1|sub.nornn -, rf10, 9", |lane| lane % 2 == 1 && lane < 9),
        ("and.pushz -, rf10, 1|mov.pushn -, rf10|vflb rf4|xor.pushz -, rf4, 0", |lane| lane % 2 == 1),
        ("sub.pushn -, rf10, 3|mov tmua, rf12; thrsw|nop|nop|ldtmu.rf4", |lane| lane < 3),
    ];
    for (text, holds) in cases {
        for launch in on_both(&format!("{text}|mov rf20, 0|mov.ifa rf20, 1|{SHOW}")) {
            launch.gives(16, |lane| holds(lane).into());
        }
    }
}

#[test]
fn lanes_move() {
    check(
        &[Board::Pi4],
        &[
            ("mov r0, rf10|nop|mov rf20, r0; rotate 3", |lane| (lane + 13) % 16),
            ("mov r5, 1|nop|mov rf20, rf10; rotate r5", |lane| lane & 12 | (lane + 3) & 3),
            ("eidx r5|mov rf20, r5", |lane| lane & 12),
            ("not r5rep, rf10|mov rf20, r5", |_| !0),
        ],
    );
    check(
        &[Board::Pi5],
        &[
            ("rot rf20, rf10, 3", |lane| (lane + 3) % 16),
            ("rotq rf20, rf10, 1", |lane| lane & 12 | (lane + 1) & 3),
            ("not rf4, rf10|shuffle rf20, rf10, rf4", |lane| 15 - lane),
            ("and rf4, rf10, 2|ballot rf20, rf4", |_| 0xcccc),
            ("eidx quad|mov rf20, rf0", |lane| lane & 12),
        ],
    );
}

#[test]
fn what_is_unknown_varies_with_the_seed() {
    let wait = "mov tmua, rf12; thrsw|nop|nop|ldtmu.rf4";
    let either = [
        "mov rf20, rf21".into(),
        "recip rf20, 2.0".into(),
        "fadd rf20, -1, rf10".into(),
        "ldunifrf.rf4$-0.0|fmin rf20, 0, rf4".into(),
        "ldunifrf.rf4$1e20|ftoiz rf20, rf4".into(),
        "xor.pushc -, rf10, 1|vfla rf20".into(),
        "multop -, rf10, 3|umul24 rf20, rf10, 5".into(),
        format!("multop -, rf10, 3|{wait}|umul24 rf20, rf10, 3"),
        "mov.pushz -, rf10|mov.ifa tmua, rf12|ldtmu.rf20".into(),
        "shr rf20, rf2, -16".into(),
        "mov tmud, rf10|add tmua, rf11, 0|tmuwt -|mov tmua, rf11|ldtmu.rf20".into(),
    ];
    for text in either {
        assert!(on_both(&format!("{text}|{SHOW}")).iter().all(Launch::varies), "{text}");
    }
    let accumulator = launch(Board::Pi4, &format!("mov r0, 7|{wait}|mov rf20, r0|{SHOW}"));
    assert!(accumulator.varies());
    accumulator.waive(Waivers::KEPT_ACCUMULATORS).gives(16, |_| 7);

    let rf0 = "mov tmua, rf12|mov tmua, rf12|mov tmua, rf12|ldtmu.rf4; ldunif$7|thrsw|nop|~|ldtmu.rf4|mov rf20, rf0";
    assert!(launch(Board::Pi5, &format!("{}|{SHOW}", rf0.replace('~', "ldtmu.rf4"))).varies());
    launch(Board::Pi5, &format!("{}|{SHOW}", rf0.replace('~', "nop|ldtmu.rf4"))).gives(16, |_| 7);
    launch(Board::Pi5, &format!("recip rf20, 2.0|{SHOW}")).waive(Waivers::PRECISE_SFU).gives(16, |_| 0.5f32.to_bits());
}

#[test]
fn branches_move_the_code_and_the_uniforms() {
    check(
        &Board::ALL,
        &[
            (
                "mov rf20, 0|mov rf4, rf10|top: ldunifrf.rf5$100|sub.pushn rf4, rf4, 1|bu.anyna top, r:unif$-8\
                 |add.ifna rf20, rf20, rf5|nop|nop|ldunifrf.rf5$7|add rf20, rf20, rf5",
                |lane| 100 * lane + 7,
            ),
            (
                "bl f|mov rf20, 1|nop|nop|b on|shl rf20, rf20, 1|nop|nop|f: b lri|add rf20, rf20, 2|nop|nop|on: nop",
                |_| 6,
            ),
            ("shl rf4, rf10, 3|add rf4, rf4, rf11|bu 0, rf4|nop|nop|nop|ldunifrf.rf20", |_| 2),
            (
                "add unifa, rf12, 12|nop|nop|nop|ldunifarf.rf4|ldunifrf.rf5$9|ldunifarf.rf6|umul24 rf20, rf5, rf6",
                |_| 36,
            ),
        ],
    );
}

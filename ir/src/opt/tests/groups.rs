//! The passes that treat a launch as a whole.

use super::harness::{Case, word};

/// `x` and `y` are the local ids, `row` is the second global id, and `tile` is local.
fn launched(global: [u64; 2], local: [u32; 2], text: &str) -> Case {
    let mut case = Case::new(&format!(
        "x: i32 = localid.0; y: i32 = localid.1; row: i32 = globalid.1; tile: ptr.local = globaladdr @tile; {text}
         --- variable @tile local bytes 4096 align 16"
    ));
    let (facts, tuning) = (&mut case.context.facts, &mut case.context.tuning);
    (facts.global_size, facts.local_size) = ([global[0], global[1], 1].map(Some), [local[0], local[1], 1].map(Some));
    (facts.dimensions, tuning.regroups, tuning.has_arena) = (Some(2), true, true);
    case.optimized()
}

#[track_caller]
fn assert_sizes(case: &Case, global: [u64; 3], local: [u32; 3]) {
    assert_eq!((case.context.facts.global_size, case.context.facts.local_size), (global.map(Some), local.map(Some)));
}

/// Copies `in[k]` to `out[k]`.
fn copy() -> String {
    format!(
        "{} v: i32 = load align 4 from; {} store align 4 to, v;",
        word("from", "global", "in", "k"),
        word("to", "global", "out", "k")
    )
}

#[test]
fn lanes_follow_the_stores() {
    let across =
        launched([24, 32], [8, 4], &format!("start: i32 = mul id, i32 32; k: i32 = add start, row; {}", copy()));
    assert_sizes(&across, [768, 1, 1], [1; 3]);
    let along = |pitch| {
        launched([32, 24], [8, 4], &format!("start: i32 = mul row, i32 {pitch}; k: i32 = add start, id; {}", copy()))
    };
    assert_sizes(&along(33), [32, 24, 1], [8, 4, 1]);
    assert_sizes(&along(32), [768, 1, 1], [1; 3]);
}

#[test]
fn padding_is_not_launched() {
    let text =
        format!("ok: bool = slt id, i32 48; branch ok, yes, no; yes:; k: i32 = add id, n; {} jump no; no:;", copy());
    assert_sizes(&launched([64, 1], [32, 1], &text).has(&[("branch", 0)]), [48, 1, 1], [1; 3]);
}

/// Passes `out[id]` through the tile, from the cell `own` to whoever has it as `other`.
fn exchange(cells: &str) -> String {
    format!(
        "{} a: i32 = load align 4 cell; {cells}; {} store align 4 to, a; barrier 3; {} r: i32 = load align 4 from; barrier 1;
         s: i32 = sub r, a; store align 4 cell, s",
        word("cell", "global", "out", "id"),
        word("to", "local", "tile", "own"),
        word("from", "local", "tile", "other"),
    )
}

#[test]
fn an_exchange_is_stored_in_rows_by_a_folded_group() {
    let text = exchange("own: i32 = mul x, i32 5; back: i32 = sub i32 127, x; other: i32 = mul back, i32 5");
    let case = launched([512, 1], [128, 1], &text).has(&[("@tile", 0), ("barrier", 1), ("local bytes 512", 1)]);
    assert_sizes(&case, [256, 1, 1], [64, 1, 1]);
}

#[test]
fn an_array_with_places_from_data_moves_whole_unless_it_is_stored_again() {
    let text = exchange("own: i32 = xor x, n; other: i32 = and a, i32 63");
    launched([64, 1], [64, 1], &text).has(&[("@tile", 0), ("local bytes 4096", 1)]);
    let again = format!("{text}; store align 4 to, s; barrier 1; t: i32 = load align 4 from; store align 4 cell, t");
    launched([64, 1], [64, 1], &again).has(&[("(arena)", 0)]);
}

#[test]
fn neighbours_exchange_in_strips_unless_they_pass_on_what_they_got() {
    let round = |from: &str, to: &str| {
        let (own, other) = (format!("own_{to}"), format!("other_{to}"));
        let places = word(&own, "local", "tile", "x") + &word(&other, "local", "tile", "near");
        format!("{places} store align 4 {own}, {from}; barrier 1; {to}: i32 = load align 4 {other}; barrier 1;")
    };
    let kernel = |second: &str| {
        format!(
            "next: i32 = add x, i32 2; near: i32 = smin next, i32 127; {} a: i32 = load align 4 from; {} {}
             s: i32 = sub b, c; t: i32 = add s, a; {} store align 4 to, t",
            word("from", "global", "in", "id"),
            round("a", "b"),
            round(second, "c"),
            word("to", "global", "out", "id"),
        )
    };
    // Each strip owns 14 of a group's 128 work-items.
    let case = launched([256, 1], [128, 1], &kernel("id")).has(&[("@tile", 0), ("barrier", 0)]);
    assert_sizes(&case, [2 * 10 * 16, 1, 1], [16, 1, 1]);
    assert_sizes(&launched([256, 1], [128, 1], &kernel("b")), [256, 1, 1], [128, 1, 1]);
}

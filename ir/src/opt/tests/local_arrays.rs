//! Local arrays that only stage values.

use super::harness::{Case, counted, word};

/// A launch of 2 × 2 groups of 4 × 2. `x` and `y` are the local ids, `g` is a flat global id, and `tile` is local.
/// The text defines `r`, which is stored at `out[g]`.
fn tiled(text: &str) -> Case {
    let mut case = Case::new(&format!(
        "x: i32 = localid.0; y: i32 = localid.1; row: i32 = globalid.1; rows: i32 = mul row, i32 8; g: i32 = add rows, id
         tile: ptr.local = globaladdr @tile; {text}; {} store align 4 result, r --- variable @tile local bytes 256 align 16",
        word("result", "global", "out", "g")
    ));
    case.context.facts.global_size = [Some(8), Some(4), Some(1)];
    case.context.facts.local_size = [Some(4), Some(2), Some(1)];
    case.optimized()
}

/// `tile[y * pitch + x] = value`, then a barrier.
fn stage(pitch: u32, value: &str) -> String {
    format!(
        "line: i32 = mul y, i32 {pitch}; own: i32 = add line, x; {} store align 4 to, {value}; barrier 1;",
        word("to", "local", "tile", "own")
    )
}

fn load(name: &str, space: &str, base: &str, index: &str) -> String {
    format!("{} {name}: i32 = load align 4 {name}_at;", word(&format!("{name}_at"), space, base, index))
}

const GONE: &[(&str, usize)] = &[("ptr.local", 0), ("barrier", 0)];

#[test]
fn a_padded_tile_is_read_from_its_source() {
    let mirror =
        "other: i32 = xor y, i32 1; start: i32 = mul other, i32 5; back: i32 = sub start, x; k: i32 = add back, i32 3;";
    tiled(&format!(
        "{} {} {mirror} {}",
        load("a", "global", "in", "g"),
        stage(5, "a"),
        load("r", "local", "tile", "k")
    ))
    .has(GONE);
}

#[test]
fn an_index_from_data_finds_its_owner() {
    let index = "k: i32 = and a, i32 7;";
    tiled(&format!(
        "{} b: i32 = add a, x; {} {index} {}",
        load("a", "global", "in", "g"),
        stage(4, "b"),
        load("r", "local", "tile", "k")
    ))
    .has(GONE);
}

#[test]
fn tiles_in_a_loop_may_have_a_bounds_check() {
    let fetch = format!(
        "ok: bool = slt i, n; branch ok, yes, no(i32 9); yes:; {} jump no(a); no(v: i32):;",
        load("a", "global", "in", "i")
    );
    let sum = format!(
        "{} s: i32 = load align 4 acc; m: i32 = mul s, i32 3; t: i32 = add m, e; store align 4 acc, t",
        load("e", "local", "tile", "j")
    );
    let body = format!("{fetch} {} {} barrier 1", stage(4, "v"), counted("j", ["i32 0", "i32 8", "i32 1"], &sum));
    let rounds = counted("i", ["x", "end", "i32 4"], &body);
    tiled(&format!("slot0 = bytes 4 align 4; acc: ptr.private = slotaddr slot0; store align 4 acc, g; end: i32 = add x, i32 400; {rounds} r: i32 = load align 4 acc"))
        .has(GONE);
}

#[test]
fn a_tile_stays_if_its_source_changes_or_is_dear_or_it_is_stored_twice() {
    let read = format!("k: i32 = xor own, i32 5; {}", load("r", "local", "tile", "k"));
    tiled(&format!("{} {} {read}", load("a", "global", "out", "g"), stage(4, "a"))).has(&[("barrier", 1)]);
    let steps: String = (0..40).map(|index| format!("a{}: i32 = rotateleft a{index}, g;", index + 1)).collect();
    tiled(&format!("a0: i32 = add g, n; {steps} {} {read}", stage(4, "a40"))).has(&[("barrier", 1)]);
    tiled(&format!("{} store align 4 to, n; barrier 1; {read}", stage(4, "g"))).has(&[("barrier", 2)]);
}

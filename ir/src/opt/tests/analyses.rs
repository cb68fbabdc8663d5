//! What the analyses can prove. That all they claim is true is checked on random programs.

use super::harness::{Case, counted, word};
use crate::Op;
use crate::analysis::{AccessFacts, Accesses, Flow, Object, Ranges};

/// Each load or each store of the optimized kernel.
fn accesses(case: Case, are_loads: bool) -> Vec<AccessFacts> {
    let Case { module, context } = case.optimized();
    let (function, accesses) =
        (&module.functions[context.kernel], Accesses::new(&module, context.kernel, &context.facts));
    let is_wanted = |op| if are_loads { matches!(op, Op::Load { .. }) } else { matches!(op, Op::Store { .. }) };
    let wanted = function.live_values().filter(|&value| is_wanted(function.values[value].op));
    let found: Vec<AccessFacts> = wanted.map(|value| accesses.get(context.kernel, value).clone()).collect();
    assert!(!found.is_empty(), "{module}");
    found
}

#[track_caller]
fn assert_in_bounds(text: &str, expected: bool) {
    assert_eq!(accesses(Case::new(text), false).iter().all(|access| access.in_bounds), expected, "{text}");
}

#[track_caller]
fn assert_stale(text: &str, expected: bool) {
    assert_eq!(accesses(Case::new(text), true).iter().any(|access| access.after_store), expected, "{text}");
}

fn store(index: &str) -> String {
    format!("{} store align 4 to, id;", word("to", "global", "out", index))
}

/// `out[to] = out[from] + 1`.
fn update(from: &str, to: &str) -> String {
    let (from, to) = (word("from", "global", "out", from), word("to", "global", "out", to));
    format!("{from} {to} old: i32 = load align 4 from; new: i32 = add old, i32 1; store align 4 to, new;")
}

#[test]
fn stores_are_proved_in_bounds_by_ids_conditions_and_loops() {
    assert_in_bounds(&format!("i: i32 = add id, i32 1020; {}", store("i")), true);
    assert_in_bounds(
        &format!("i: i32 = add id, i32 1021; t: bool = slt i, n; branch t, yes, no; yes:; {} jump no; no:", store("i")),
        false,
    );
    let guarded = |test| format!("t: bool = {test} n, i32 1024; branch t, yes, no; yes:; {} jump no; no:", store("n"));
    assert_in_bounds(&guarded("ult"), true);
    assert_in_bounds(&guarded("slt"), false);
    assert_in_bounds(&counted("i", ["id", "i32 1024", "i32 4"], &store("i")), true);
    assert_in_bounds(&counted("i", ["i32 0", "n", "i32 1"], &store("i")), false);
    let nested = counted(
        "j",
        ["i32 0", "i32 200", "i32 1"],
        &format!("row: i32 = mul i, i32 200; k: i32 = add row, j; {}", store("k")),
    );
    assert_in_bounds(&counted("i", ["i32 0", "i32 5", "i32 1"], &nested), true);
}

#[test]
fn a_counter_that_may_wrap_bounds_nothing() {
    let trips = |bounds| {
        let case = Case::new(&counted("i", bounds, ""));
        let header = Flow::new(&case.module.functions[case.context.kernel]).loops.iter().next().unwrap().1.header;
        Ranges::new(&case.module, case.context.kernel, &case.context.facts).max_trip_count(header)
    };
    assert_eq!(trips(["id", "i32 100", "i32 10"]), Some(11));
    assert_eq!(trips(["i32 0", "n", "i32 1"]), Some(1 << 31));
    assert_eq!(trips(["i32 0", "n", "i32 2"]), None);
}

#[test]
fn a_load_is_stale_only_if_it_may_meet_an_earlier_store() {
    assert_stale(&update("id", "id"), false);
    assert_stale(&format!("size: i32 = globalsize.0; {}", counted("i", ["id", "n", "size"], &update("i", "i"))), false);
    assert_stale(
        &counted("i", ["i32 0", "i32 1000", "i32 1"], &format!("j: i32 = add i, i32 1; {}", update("j", "i"))),
        false,
    );
    assert_stale(
        &counted("i", ["i32 0", "i32 1000", "i32 1"], &format!("j: i32 = add i, i32 9; {}", update("i", "j"))),
        true,
    );
    let rows = |width| {
        let inner = counted(
            "j",
            ["i32 0", "i32 100", "i32 1"],
            &format!("row: i32 = mul i, i32 {width}; k: i32 = add row, j; {}", update("k", "k")),
        );
        counted("i", ["i32 0", "i32 10", "i32 1"], &inner)
    };
    assert_stale(&rows(100), false);
    assert_stale(&rows(99), true);
}

#[test]
fn other_work_items_count_only_past_a_barrier() {
    let neighbour = |between| {
        let from = word("from", "global", "out", "next");
        format!(
            "{} {between}; next: i32 = add id, i32 1; {from} x: i32 = load align 4 from; store align 4 in, x",
            store("id")
        )
    };
    assert_stale(&neighbour(""), false);
    assert_stale(&neighbour("barrier 2"), true);
}

#[test]
fn arguments_alias_unless_the_facts_say_otherwise() {
    let text = "store align 4 out, n; x: i32 = load align 4 in; p: ptr.global = ptradd out, i32 64; store align 4 p, x";
    assert_stale(text, false);
    let mut case = Case::new(text);
    case.context.facts.args.clear();
    assert!(accesses(case, true).iter().all(|access| access.after_store));
}

#[test]
fn objects_are_known_to_be_written_or_only_accumulated() {
    let facts = |text: &str| {
        let case = Case::new(text);
        let accesses = Accesses::new(&case.module, case.context.kernel, &case.context.facts);
        [0, 1].map(|index| {
            (accesses.is_written(Object::Param(index)), accesses.is_only_accumulated(Object::Param(index)))
        })
    };
    assert_eq!(facts("x: i32 = load align 4 in; y: i32 = atomic.add out, x"), [(true, true), (false, false)]);
    assert_eq!(facts("y: i32 = atomic.add out, n; store align 4 in, y"), [(true, false), (true, false)]);
}

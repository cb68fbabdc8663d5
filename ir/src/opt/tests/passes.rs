//! What each pass achieves. The harness also checks that results stay the same.

use super::harness::{Case, counted, word};
use crate::analysis::{Flow, Homes};
use crate::opt::{Error, Tuning, expand_copies, expand_unsupported, optimize, scalarize, split_elements, tidy};
use crate::{ArgFact, BinaryOp, Cast, Op, Type};

fn optimized(text: &str) -> Case {
    Case::new(text).optimized()
}

/// Stores `r`, which is computed from the loaded `x`.
fn computing(text: &str) -> Case {
    optimized(&format!("x: i32 = load align 4 in; {text}; store align 4 out, r"))
}

/// The number of loops around each store.
fn store_depths(case: &Case) -> Vec<u32> {
    let function = &case.module.functions[case.context.kernel];
    let flow = Flow::new(function);
    let homes = Homes::new(function, &flow.cfg);
    let stores = function.live_values().filter(|&value| matches!(function.values[value].op, Op::Store { .. }));
    stores.map(|store| flow.loops.depth(homes.of(store))).collect()
}

#[test]
fn tidy_promotes_variables_but_leaves_floats_to_the_target() {
    let text = "slot0 = bytes 4 align 4; p: ptr.private = slotaddr slot0; x: f32 = fadd f32 1.0, f32 1e-8
                store align 4 p, x; y: f32 = load align 4 p; store align 4 out, y";
    Case::new(text).after(|module, _| tidy(module)).has(&[("slot", 0), ("fadd", 1)]).optimized().has(&[("fadd", 0)]);
}

#[test]
fn launch_facts_fold_arguments_bounds_checks_and_null_checks() {
    let mut case = Case::new(
        "inside: bool = slt id, n; given: bool = ne in, ptr.global 0; both: bool = and inside, given
         branch both, yes, no; yes:; s: i32 = globalsize.0; store align 4 out, s; jump no; no:",
    );
    case.context.facts.args[2] = ArgFact::Value(11);
    case.optimized().has(&[("branch", 0), ("v0, i32 4", 1)]);
}

#[test]
fn arithmetic_is_simplified() {
    computing("a: i32 = shl x, i32 7; b: i32 = lshr x, i32 25; r: i32 = or a, b").has(&[("rotateleft", 1), ("shl", 0)]);
    computing("a: i32 = add x, n; b: i32 = add n, x; r: i32 = sub a, b").has(&[("load", 0)]);
    computing("a: i32 = and x, i32 255; b: i32 = sdiv a, i32 16; r: i32 = and b, i32 15")
        .has(&[("and", 1), ("lshr", 1)]);
    computing("a: i64 = signextend x; b: i64 = mul a, a; r: i32 = truncate b").has(&[("i64", 0)]);
}

#[test]
fn division_by_every_kind_of_constant_is_exact() {
    for op in ["sdiv", "udiv", "srem", "urem"] {
        for divisor in [2, 3, 7, 10, 641, 1 << 20, i32::MAX, i32::MIN, -2, -7] {
            let extremes = "a: i32 = shl i, i32 27; b: i32 = add a, i; x: i32 = add b, i32 -2";
            let body = format!(
                "{extremes}; r: i32 = {op} x, i32 {divisor}; {} store align 4 p, r",
                word("p", "global", "out", "i")
            );
            optimized(&counted("i", ["i32 0", "i32 256", "i32 1"], &body)).has(&[(op, 0)]);
        }
    }
    computing("a: i32 = and x, i32 255; r: i32 = udiv a, i32 3").has(&[("mulhi", 0)]);
}

#[test]
fn floats_fold_only_where_the_target_agrees() {
    let text = "x: f32 = load align 4 in; a: f32 = fmul x, f32 1.0; b: f32 = fadd a, f32 0.0; store align 4 out, b";
    optimized(text).has(&[("fmul", 0), ("fadd", 1)]);
    optimized(&text.replace("0.0", "0.0 !relaxed")).has(&[("fadd", 0)]);
    let mut flushing = Case::new(text);
    flushing.context.float_env.is_ieee = false;
    flushing.optimized().has(&[("fmul", 1)]);
}

#[test]
fn unions_copies_and_small_indexed_arrays_leave_memory() {
    computing(
        "slot0 = bytes 16 align 8; slot1 = bytes 16 align 8; p: ptr.private = slotaddr slot0; q: ptr.private = slotaddr slot1
         zero bytes 16 align 8 p; store align 4 p, x; b: ptr.private = ptradd p, i32 5; store align 1 b, i8 7
         copy bytes 16 align 8 q, p; k: i32 = and x, i32 4; e: ptr.private = ptradd q, k; r: i32 = load align 4 e",
    )
    .has(&[("slot", 0), ("select", 1)]);
}

#[test]
fn a_copy_of_a_table_is_read_in_place() {
    let table = format!("variable @t constant bytes 256 align 4 = \"{}\"", "abcdefgh".repeat(32));
    optimized(&format!(
        "slot0 = bytes 256 align 4; p: ptr.private = slotaddr slot0; t: ptr.constant = globaladdr @t; copy bytes 256 align 4 p, t
         e: ptr.private = ptradd p, n; a: i8 = load align 1 e; b: i8 = load align 1 p; r: i8 = add a, b; store align 1 out, r --- {table}"
    ))
    .has(&[("slot", 0), ("load", 1), ("i8 97", 1)]);
}

#[test]
fn loads_are_forwarded_and_dead_stores_dropped_unless_arguments_may_alias() {
    let text = "a: i32 = load align 4 in; store align 4 out, n; b: i32 = load align 4 in; r: i32 = add a, b; store align 4 out, r";
    optimized(text).has(&[("load", 1), ("store", 1)]);
    let mut aliased = Case::new(text);
    aliased.context.facts.args.clear();
    aliased.optimized().has(&[("load", 2), ("store", 2)]);
    optimized("store align 4 out, n; barrier 2; a: i32 = load align 4 out; store align 4 in, a").has(&[("load", 1)]);
}

#[test]
fn cheap_branches_become_selects_but_no_load_is_speculated() {
    let chain = "a: bool = slt x, n; branch a, second, join(n); second:; b: bool = slt id, x; branch b, then, join(n)
                 then:; y: i32 = ARM; jump join(y); join(r: i32):";
    computing(&chain.replace("ARM", "add x, id")).has(&[("branch", 0)]);
    computing(&chain.replace("ARM", "load align 4 out")).has(&[("branch", 1)]);
    optimized("a: bool = slt id, n; branch a, yes, no; yes:; store align 4 out, id; jump end; no:; store align 4 out, n; jump end; end:")
        .has(&[("store", 1), ("branch", 0)]);
}

#[test]
fn a_sum_in_memory_is_stored_once() {
    let body = format!(
        "{} a: i32 = load align 4 p; s: i32 = load align 4 out; t: i32 = add s, a; store align 4 out, t",
        word("p", "global", "in", "i")
    );
    let case = optimized(&counted("i", ["i32 0", "n", "i32 1"], &body)).has(&[("store", 1)]);
    assert_eq!(store_depths(&case), [0]);
}

#[test]
fn a_critical_section_stays_in_its_loop() {
    let case = optimized(
        "jump spin; spin:; old: i32 = atomic.compareexchange in, i32 0x0f0a0500, i32 1; got: bool = eq old, i32 0x0f0a0500
         branch got, held, again(bool 0); held:; store align 4 out, id; y: i32 = atomic.exchange in, old; jump again(bool 1)
         again(done: bool):; branch done, end, spin; end:",
    );
    assert_eq!(store_depths(&case), [1]);
}

#[test]
fn only_loops_that_surely_end_are_removed() {
    optimized(&counted("i", ["i32 0", "n", "i32 1"], "")).has(&[("branch", 0)]);
    optimized(&counted("i", ["id", "n", "n"], "")).has(&[("branch", 2)]);
}

#[test]
fn a_loop_is_unrolled_to_free_an_array_and_the_array_is_consumed_as_it_is_made() {
    let fill = format!("{} x: i32 = xor n, i; y: i32 = mul x, x; store align 4 p, y", word("p", "private", "w", "i"));
    let fold = format!(
        "{} v: i32 = load align 4 q; s: i32 = load align 4 out; t: i32 = rotateleft s, v; store align 4 out, t",
        word("q", "private", "w", "j")
    );
    let rounds = ["i32 0", "i32 64", "i32 1"];
    let text = format!(
        "slot0 = bytes 256 align 4; w: ptr.private = slotaddr slot0; {} {}",
        counted("i", rounds, &fill),
        counted("j", rounds, &fold)
    );
    let text = optimized(&text).has(&[("slot", 0), ("branch", 0), ("rotateleft", 64)]).module.to_string();
    assert!(text[..text.find("rotateleft").unwrap()].matches("mul").count() < 8, "{text}");
}

#[test]
fn counted_loops_are_repeated_with_constant_offsets_and_no_multiplies() {
    let body = format!("k: i32 = mul i, i32 3; {} store align 4 p, i", word("p", "global", "out", "k"));
    optimized(&counted("i", ["i32 0", "i32 320", "i32 1"], &body)).has(&[
        ("store", 16),
        ("branch", 1),
        ("mul", 0),
        ("i32 84", 1),
    ]);
    optimized(&counted("i", ["i32 0", "i32 307", "i32 1"], &body)).has(&[("store", 19), ("branch", 1)]);
    optimized(&counted("i", ["i32 0", "n", "i32 1"], &body)).has(&[("store", 5), ("mul", 0)]);
}

#[test]
fn a_batch_of_long_steps_does_not_pass_the_bound() {
    for (ty, test, first, scale, step) in [
        ("i32", "ult j, end", 0, 272_727_272, 100_000_000),
        ("i32", "slt end, j", 2_000_000_000, -100_000_000, -100_000_000),
        ("i8", "ult j, end", 0, 20, 5),
    ] {
        optimized(&format!(
            "m: i32 = mul n, i32 {scale}; w: i64 = zeroextend m; end: {ty} = truncate w
             jump head({ty} {first}, n); head(i: {ty}, s: i32) unroll 64:; t: i32 = rotateleft s, n; u: i32 = add t, i32 1
             j: {ty} = add i, {ty} {step}; more: bool = {test}; branch more, head(j, u), done; done:; store align 4 out, u"
        ));
    }
}

#[test]
fn pointer_walks_are_counted_and_twin_counters_merged() {
    optimized(
        "end: ptr.global = ptradd out, i32 3200; jump head(out, i32 5, i32 5); head(p: ptr.global, i: i32, j: i32):
         t: bool = ult p, end; branch t, body, done; body:; x: i32 = sub i, j; store align 4 p, x; q: ptr.global = ptradd p, i32 8
         k: i32 = add i, n; l: i32 = add j, n; jump head(q, k, l); done:",
    )
    .has(&[("store", 16), ("sub", 0), ("ult", 0)]);
}

#[test]
fn arms_share_what_both_compute_and_keep_what_only_one_needs() {
    let arm = |name: &str, base: &str| {
        format!("{name}:; {name}_x: i32 = mul n, n; {name}_y: i32 = atomic.add {base}, {name}_x")
    };
    let text = format!(
        "own: i32 = clz n; t: bool = slt id, n; branch t, a, b; {}; jump end; {}; store align 4 in, own; jump end; end:",
        arm("a", "out"),
        arm("b", "in")
    );
    let text = optimized(&text).has(&[("mul", 1)]).module.to_string();
    assert!(text.find("branch") < text.find("clz"), "{text}");
}

#[test]
fn halving_loops_with_barriers_are_unrolled_and_other_loops_with_barriers_are_not() {
    let steps: String = (0..30).map(|index| format!("x{}: i32 = rotateleft x{index}, n;", index + 1)).collect();
    let rounds = |next| {
        format!(
            "jump head(i32 128, n); head(i: i32, x0: i32):; barrier 1; {steps} j: i32 = {next}; t: bool = slt i32 0, j
             branch t, head(j, x30), end; end:; store align 4 out, x30"
        )
    };
    optimized(&rounds("sdiv i, i32 2")).has(&[("barrier", 8), ("branch", 0)]);
    optimized(&rounds("sub i, i32 16")).has(&[("barrier", 1)]);
}

#[test]
fn adjacent_accesses_merge_as_far_as_the_target_allows() {
    let body = format!(
        "{} {} a: i32 = load align 4 p; store align 4 q, a",
        word("p", "global", "in", "i"),
        word("q", "global", "out", "i")
    );
    let text = counted("i", ["i32 2", "i32 10", "i32 1"], &body);
    optimized(&text).has(&[("load", 1), ("store", 1), ("i32x8", 2)]);
    let mut aligned = Case::new(&text);
    aligned.context.tuning = Tuning::default();
    aligned.optimized().has(&[("store align 8", 1), ("store align 16", 1), ("store", 3)]);
}

#[test]
fn a_merged_load_and_a_merged_store_do_not_cross() {
    let places: String =
        [1, 3].map(|index| word(&format!("p{index}"), "global", "in", &format!("i32 {index}"))).concat();
    optimized(&format!(
        "{places} store align 4 p1, n; x: i32 = load align 4 p3; store align 4 in, id; v: i32x2 = load align 4 p1
         y: i32 = extract 0 v; z: i32 = extract 1 v; s: i32 = add x, y; r: i32 = add s, z
         {} store align 4 to, r",
        word("to", "global", "out", "id")
    ));
}

#[test]
fn large_routines_with_several_callers_stay_calls() {
    let steps: String = (0..200).map(|index| format!("x{}: i32 = rotateleft x{index}, x{index};", index + 1)).collect();
    let routine = format!("--- function @f(i32): i32 {{; b(x0: i32):; {steps} return x200; }}");
    optimized(&format!("a: i32 = call @f n; store align 4 out, a {routine}")).has(&[("call", 0)]);
    optimized(&format!(
        "a: i32 = call @f n; b: i32 = call @f a; c: i32 = call @f n; d: i32 = add b, c; store align 4 out, d {routine}"
    ))
    .has(&[("call", 2)]);
}

#[test]
fn exponential_inlining_backs_off_or_names_its_limit() {
    let tower = |leaf: &str| {
        let level = |index| {
            format!(
                "function @f{}(ptr.global): void {{; b(p: ptr.global):; call @f{index} p; call @f{index} p; return; }};",
                index + 1
            )
        };
        let levels: String = (0..40).map(level).collect();
        let mut case = Case::new(&format!(
            "call @f40 out --- function @f0(ptr.global): void {{; b(p: ptr.global):; {leaf}; return; }}; {levels}"
        ));
        optimize(&mut case.module, &mut case.context)
            .map(|()| case.module.functions.values().map(|function| function.values.len()).sum::<usize>())
    };
    assert!(tower("x: i32 = atomic.add p, i32 1").unwrap() < 200_000);
    assert!(matches!(tower("barrier 1"), Err(Error::InliningLimit { .. })));
}

#[test]
fn vectors_become_scalars() {
    Case::new(
        "a: i16x4 = load align 8 in; b: i8x8 = bits a; c: i8x8 = add b, i8x8 1; d: f32x2 = bits c; e: f32x2 = map @f d
         store align 8 out, e --- function @f(f32): f32 {; b(x: f32):; y: f32 = fneg x; return y; }",
    )
    .after(|module, _| scalarize(module))
    .has(&[("i8x8", 0), ("call", 2), ("build", 1)]);
}

#[test]
fn copies_become_loads_and_stores() {
    Case::new("copy bytes 1003 align 4 out, in; zero bytes 7 align 2 in")
        .after(|module, _| expand_copies(module))
        .has(&[("copy", 0), ("zero", 0), ("branch", 1)]);
}

fn split(text: &str, factor: u32) -> Case {
    let place = "at: i32 = mul id, i32 32; p: ptr.global = ptradd in, at; q: ptr.global = ptradd out, at; x: i32x8 = load align 32 p";
    let step = |module: &mut _, context: &mut _| assert_eq!(split_elements(module, context), Ok(factor));
    Case::new(&format!("{place}; {text}")).after(step).optimized()
}

#[test]
fn wide_elementwise_kernels_get_a_work_item_an_element() {
    split("s: i32x8 = build n, n, n, n, n, n, n, n; y: i32x8 = mul x, s; store align 32 q, y", 8).has(&[
        ("x8", 0),
        ("lshr", 0),
        ("shl", 1),
    ]);
    split("s: i32x8 = build id, id, n, n, n, n, n, i32 7; y: i32x8 = add x, s; store align 32 q, y", 8);
    split("e: i32 = extract 1 x; store align 4 q, e", 1);
    split("l: i32 = localid.0; s: i32x8 = build l, l, l, l, l, l, l, l; store align 32 q, s", 1);
    split(
        "e: i32 = load align 4 q; s: i32x8 = build e, e, e, e, e, e, e, e; y: i32x8 = add x, s; store align 32 q, y",
        1,
    );
}

#[test]
fn unsupported_operations_take_the_cheapest_route() {
    let library = "--- function @__soft_udiv_i32(i32, i32): i32 {; b(a: i32, d: i32):; w: i64 = zeroextend a; x: i64 = zeroextend d
                   q: i64 = sdiv w, x; r: i32 = truncate q; return r; }";
    let mut case = Case::new(&format!(
        "x: i32 = load align 4 in; q: i32 = udiv x, n; r: i32 = urem x, n; s: i32 = add q, r; b: i8 = truncate s
         f: f32 = unsignedtofloat b; store align 4 out, f {library}"
    ));
    case.context.supports = |op, operand, _| match op {
        Op::Binary(BinaryOp::UDiv | BinaryOp::URem) | Op::Cast(Cast::UnsignedToFloat) => false,
        Op::Cast(Cast::SignedToFloat) => operand == Type::I32,
        _ => true,
    };
    let missing = expand_unsupported(&mut case.module.clone(), &case.context, &mut |_, _| None);
    assert_eq!(missing, Err(Error::MissingRoutine("__soft_udiv_i32".into())));
    let mut circular = Case::new(
        "q: i32 = udiv id, n; store align 4 out, q --- function @f(i32, i32): i32 {; b(a: i32, d: i32):; q: i32 = udiv a, d; return q; }",
    );
    circular.context.supports = case.context.supports;
    let circular =
        expand_unsupported(&mut circular.module, &circular.context, &mut |module, _| module.find_function("f"));
    assert_eq!(circular, Err(Error::CircularRoutine("f".into())));
    case.after(|module, context| {
        assert_eq!(expand_unsupported(module, context, &mut |module, name| module.find_function(name)), Ok(true))
    })
    .has(&[("urem", 0), ("call @__soft_udiv_i32", 2), ("= signedtofloat", 1)]);
}

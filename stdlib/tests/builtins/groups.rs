//! Functions that involve other work-items: queries, atomics, copies and collectives.

use quadrille_ir::NdRange;

use crate::support::{Machine, Number, Random};

const UINT: Number = Number::Integer { bits: 32, signed: false };

fn two_groups(local: [u32; 3]) -> NdRange {
    let [x, y, z] = local.map(u64::from);
    NdRange { dimensions: 3, global: [x, y, 2 * z], local, offset: [0; 3] }
}

#[test]
fn queries_take_any_dimension() {
    let source = "kernel void test(global const uint *dimension, global uint8 *out, global uint *linear) {
        if (get_global_id(0) != 15 || get_global_id(1) != 24 || get_global_id(2) != 30) return;
        for (int i = 0; i < 4; i++) {
            uint d = dimension[i];
            out[i] = (uint8)(get_global_id(d), get_local_id(d), get_group_id(d), get_global_offset(d),
                             get_global_size(d), get_local_size(d), get_num_groups(d), get_enqueued_local_size(d));
        }
        vstore3((uint3)(get_work_dim(), get_local_linear_id(), get_global_linear_id()), 0, linear); }";
    let range = NdRange { dimensions: 3, global: [8, 6, 2], local: [4, 3, 2], offset: [10, 20, 30] };
    for machine in Machine::FULL_PROFILE {
        let mut buffers = [(UINT, vec![0, 1, 2, 7]), (UINT, vec![9; 32]), (UINT, vec![0; 3])];
        machine.with_options("-cl-std=CL3.0").prepare(source).run(&range, &mut buffers);
        let expected = [
            [15, 1, 1, 10, 8, 4, 2, 4],
            [24, 1, 1, 20, 6, 3, 2, 3],
            [30, 0, 0, 30, 2, 2, 1, 2],
            [0, 0, 0, 0, 1, 1, 1, 1],
        ];
        assert_eq!(buffers[1].1, expected.concat());
        assert_eq!(buffers[2].1, [3, 5, 37]);
    }
}

/// Runs each call on a variable that holds 5, with `x` = -3, and compares what it returns and leaves.
fn check_atomics(options: &'static str, atomic_prefix: &str, calls: &[(String, i128, [i128; 2])]) {
    for (space, signed) in [("global", true), ("global", false), ("local", true), ("local", false)] {
        let ty = UINT.with_sign(signed);
        let step = |(call, ..): &(String, _, _)| format!("*cell = 5; *out++ = ({call}); *out++ = *cell;\n");
        let source = format!(
            "kernel void test(global {ty} *out, global {ty} *global_cell) {{
                local {ty} local_cell[1];
                {ty} x = -3, expected;
                volatile {space} {ty} *cell = {space}_cell;
                volatile {space} {atomic_prefix}{ty} *p = (volatile {space} {atomic_prefix}{ty} *)cell;
                {} }}",
            calls.iter().map(step).collect::<String>()
        );
        let mut buffers = [(ty, vec![0; 2 * calls.len()]), (ty, vec![0])];
        Machine::QPU.with_options(options).prepare(&source).run(&crate::support::Prepared::line(1), &mut buffers);
        for ((call, returned, left), actual) in calls.iter().zip(buffers[0].1.chunks(2)) {
            assert_eq!(actual, [ty.wrap(*returned), ty.wrap(left[usize::from(!signed)])], "{call} on {space} {ty}");
        }
    }
}

/// What each operation leaves in a signed and an unsigned variable.
const UPDATES: [(&str, [i128; 2]); 7] = [
    ("add", [2; 2]),
    ("sub", [8; 2]),
    ("min", [-3, 5]),
    ("max", [5, -3]),
    ("and", [5; 2]),
    ("or", [-3; 2]),
    ("xor", [-8; 2]),
];

#[test]
fn atomics_return_the_old_value() {
    let others = [("inc(p)", 6), ("dec(p)", 4), ("xchg(p, x)", -3), ("cmpxchg(p, 5, x)", -3), ("cmpxchg(p, 6, x)", 5)];
    for prefix in ["atomic", "atom"] {
        let mut calls = UPDATES.map(|(name, left)| (format!("{prefix}_{name}(p, x)"), 5, left)).to_vec();
        calls.extend(others.map(|(call, left)| (format!("{prefix}_{call}"), 5, [left; 2])));
        check_atomics("", "", &calls);
    }
}

#[test]
fn explicit_atomics_return_the_old_value() {
    let order = "memory_order_relaxed, memory_scope_work_group";
    let exchange =
        |old| format!("expected = {old}, atomic_compare_exchange_strong_explicit(p, &expected, x, 0, {order})");
    let mut calls =
        UPDATES.map(|(name, left)| (format!("atomic_fetch_{name}_explicit(p, x, {order})"), 5, left)).to_vec();
    calls.extend([
        (format!("atomic_load_explicit(p, {order})"), 5, [5; 2]),
        (format!("atomic_store_explicit(p, x, {order}), 0"), 0, [-3; 2]),
        (format!("atomic_exchange_explicit(p, x, {order})"), 5, [-3; 2]),
        ("atomic_init(p, x), 0".into(), 0, [-3; 2]),
        (exchange(5), 1, [-3; 2]),
        (exchange(6) + " ? 0 : expected", 5, [5; 2]),
    ]);
    check_atomics("-cl-std=CL3.0", "atomic_", &calls);
}

#[test]
fn copies_gather_and_scatter_with_any_group_size() {
    let source = "kernel void test(global const uint3 *in, global uint3 *out) {
        local uint3 tile[10];
        prefetch(in, 30);
        event_t event = async_work_group_strided_copy(tile, in, 7, 3, 0);
        event = async_work_group_copy(tile + 7, in + 1, 3, event);
        wait_group_events(1, &event);
        event = async_work_group_strided_copy(out, tile, 10, 2, 0);
        wait_group_events(1, &event); }";
    let sources = [0, 3, 6, 9, 12, 15, 18, 1, 2, 3];
    let expected: Vec<u64> =
        sources.iter().flat_map(|at| [1, 2, 3, 4].map(|i| 4 * at + i).into_iter().chain([0; 4])).collect();
    for local in [[1, 1, 1], [2, 2, 1], [3, 2, 4]] {
        let mut buffers = [(UINT, (1..=120).collect()), (UINT, vec![0; 80])];
        Machine::QPU.prepare(source).run(&two_groups(local), &mut buffers);
        assert_eq!(buffers[1].1, expected, "{local:?}");
    }
}

#[test]
fn collectives_combine_a_whole_group_in_order() {
    let mut random = Random(10);
    for (index, ty) in Number::all().filter(|ty| ty.bits() >= 32).enumerate() {
        let calls = ["add", "min", "max"].map(|op| {
            ["scan_exclusive", "scan_inclusive", "reduce"]
                .map(|form| format!("*out++ = work_group_{form}_{op}(x);"))
                .concat()
        });
        let source = format!(
            "kernel void test(global const {ty} *in, global {ty} *out) {{
                {ty} x = in[get_global_linear_id()];
                out += 12 * get_global_linear_id();
                {}
                *out++ = work_group_broadcast(x, get_local_size(0) - 1, get_local_size(1) - 1, get_local_size(2) - 1);
                *out++ = work_group_any(x > 90) != 0;
                *out++ = work_group_all(x > 9) != 0; }}",
            calls.concat()
        );
        let prepared = Machine::FULL_PROFILE[index % 3].with_options("-cl-std=CL3.0").prepare(&source);
        let limits = [f64::INFINITY, -f64::INFINITY]
            .map(|limit| if ty.is_float() { ty.nearest(limit) } else { ty.wrap(ty.saturate(limit as i128)) });
        for local in [[1, 1, 1], [5, 2, 1], [17, 1, 1], [256, 1, 1], [10, 11, 5]] {
            let size = local.iter().product::<u32>() as usize;
            let values: Vec<u64> = (0..2 * size).map(|_| random.below(100)).collect();
            let encode = |value: u64| ty.nearest(value as f64);
            let mut buffers = [(ty, values.iter().copied().map(encode).collect()), (ty, vec![0; 24 * size])];
            prepared.run(&two_groups(local), &mut buffers);
            for (item, actual) in buffers[1].1.chunks(12).enumerate() {
                let group = &values[item / size * size..][..size];
                let spans = [item % size, item % size + 1, size].map(|end| group[..end].iter().copied());
                let mut expected = spans.clone().map(|span| encode(span.sum())).to_vec();
                expected.extend(spans.clone().map(|span| span.min().map_or(limits[0], encode)));
                expected.extend(spans.map(|span| span.max().map_or(limits[1], encode)));
                let (any, all) = (group.iter().any(|&x| x > 90), group.iter().all(|&x| x > 9));
                expected.extend([group[size - 1], any.into(), all.into()].map(encode));
                assert_eq!(actual, expected, "{ty}, work-item {item} of {local:?}");
            }
        }
    }
}

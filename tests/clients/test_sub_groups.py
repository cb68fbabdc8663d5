"""Sub-groups against the specification, written again with numpy. All targets share the pass that this checks."""

import ctypes

import numpy as np
import pyopencl as cl
import pytest
from test_images import build, read, upload

SIZE = 16
EXTENSIONS = "#pragma OPENCL EXTENSION cl_khr_subgroups : enable\n"
# Each is computed by the work-items whose value is no multiple of 3. `v` has their values, and `i` is one's place.
FUNCTIONS = {
    "sub_group_non_uniform_reduce_add(x)": lambda v, lanes, i: v.sum(),
    "sub_group_non_uniform_scan_exclusive_xor(x)": lambda v, lanes, i: np.bitwise_xor.reduce(v[:i]),
    "sub_group_non_uniform_scan_inclusive_min((long)-x << 33) >> 33": lambda v, lanes, i: -v[: i + 1].max(),
    "sub_group_non_uniform_reduce_max((float)x / 4) * 4": lambda v, lanes, i: v.max(),
    "sub_group_clustered_reduce_add(x, 4)": lambda v, lanes, i: v[lanes // 4 == lanes[i] // 4].sum(),
    "sub_group_non_uniform_scan_inclusive_logical_and(x & 6)": lambda v, lanes, i: (v[: i + 1] & 6).all(),
    "sub_group_broadcast_first(x)": lambda v, lanes, i: v[0],
    "sub_group_elect() + 2 * sub_group_non_uniform_all_equal(x > 9)": lambda v, lanes, i: (
        (i == 0) + 2 * (len(set(v > 9)) == 1)
    ),
    "sub_group_ballot(x & 1).x": lambda v, lanes, i: ((v & 1) << lanes).sum(),
    "sub_group_ballot_exclusive_scan(sub_group_ballot(1))": lambda v, lanes, i: i,
    "sub_group_shuffle(x, sub_group_ballot_find_msb(sub_group_ballot(1) & get_sub_group_le_mask()))": (
        lambda v, lanes, i: v[i]
    ),
}


def sub_groups(items, local):
    """The indices of each one's work-items."""
    groups = [np.arange(start, min(start + local, items)) for start in range(0, items, local)]
    return [group[start : start + SIZE] for group in groups for start in range(0, len(group), SIZE)]


def launch(queue, body, through, values, columns, local):
    source = f"""{EXTENSIONS} kernel void k(global const int* in, global int* all) {{
        int x = in[get_global_id(0)];
        global int* out = all + get_global_id(0) * {columns};
        {body}
    }}"""
    empty = np.zeros((len(values), columns), np.int32)
    out = upload(queue.context, empty)
    build(queue.context, source, through).k(queue, values.shape, (local,), upload(queue.context, values), out)
    return read(queue, out, empty)


@pytest.mark.parametrize(("through", "local"), [(None, 32), (None, 27), ("spir -O2", 32), ("spir64 -O0", 20)])
def test_functions_see_only_those_who_call_them(queue, through, local):
    values = np.random.default_rng(local).integers(0, 100, 96, np.int32)
    body = "if (x % 3 == 0) return;" + "".join(f"out[{index}] = {call};" for index, call in enumerate(FUNCTIONS))
    expected = np.zeros((len(values), len(FUNCTIONS)), np.int32)
    for members in sub_groups(len(values), local):
        (lanes,) = np.nonzero(values[members] % 3)
        for place, item in enumerate(members[lanes]):
            expected[item] = [function(values[members[lanes]], lanes, place) for function in FUNCTIONS.values()]
    np.testing.assert_array_equal(launch(queue, body, through, values, len(FUNCTIONS), local), expected)


@pytest.mark.parametrize("through", [None, "spir -O0"])
def test_those_in_one_round_of_a_loop_go_together(queue, through):
    values = np.random.default_rng(1).integers(0, 64, 70, np.int32)
    body = """
        out[0] = get_sub_group_size() + 100 * get_num_sub_groups() + 10000 * get_enqueued_num_sub_groups();
        out[1] = sub_group_scan_inclusive_add(x);
        int round = 0;
        for (bool is_done = false; !is_done; round++) {
            if (x >> round & 1) continue;
            if (round >= x % 5) out[2] = sub_group_ballot(1).x, is_done = true;
            else out[3] += sub_group_non_uniform_reduce_add(1);
        }
        out[4] = sub_group_reduce_add(round);"""
    expected = np.zeros((len(values), 5), np.int32)
    for members in sub_groups(len(values), 40):
        own, left, rounds = values[members], np.ones(len(members), bool), 0
        expected[members, 0] = len(members) + (30300 if members[0] < 40 else 30200)
        expected[members, 1] = own.cumsum()
        for round in range(7):
            present, rounds = left & (own >> round & 1 == 0), rounds + left.sum()
            leaving = present & (round >= own % 5)
            expected[members[leaving], 2] = (1 << np.flatnonzero(leaving)).sum()
            expected[members[present & ~leaving], 3] += (present & ~leaving).sum()
            left &= ~leaving
        expected[members, 4] = rounds
    np.testing.assert_array_equal(launch(queue, body, through, values, 5, 40), expected)


@pytest.mark.parametrize("through", [None, "spir64 -O2"])
def test_values_move_between_work_items(queue, through):
    values = np.random.default_rng(2).integers(0, 1000, 64, np.int32)
    body = """
        uint lane = get_sub_group_local_id();
        int up = sub_group_shuffle_up(x, 3), down = sub_group_shuffle_down((short)x, 5);
        out[0] = sub_group_shuffle_xor(x, 6);
        out[1] = lane < 3 ? 0 : up;
        out[2] = lane > 10 ? 0 : down;
        out[3] = sub_group_broadcast((int3)(0, 1, x), 9).z;
        sub_group_barrier(CLK_GLOBAL_MEM_FENCE);
        out[4] = out[lane % 2 ? -5 : 5];"""
    rows, lane = values.reshape(-1, SIZE), np.arange(SIZE)
    columns = [rows[:, lane ^ 6], rows[:, lane - 3] * (lane >= 3), np.roll(rows, -5, 1) * (lane <= 10)]
    columns += [rows[:, [9] * SIZE], rows[:, lane ^ 7]]
    np.testing.assert_array_equal(launch(queue, body, through, values, 5, 32), np.stack(columns, -1).reshape(-1, 5))


def test_a_sub_group_may_wait_for_a_later_one(queue):
    assert queue.device.sub_group_independent_forward_progress
    body = """
        volatile global int* turn = all + 1;
        if (sub_group_elect()) while (atomic_or(turn, 0) != get_num_sub_groups() - 1 - get_sub_group_id());
        out[0] = sub_group_reduce_add(x);
        if (sub_group_elect()) atomic_inc(turn);"""
    values = np.arange(256, dtype=np.int32)
    found = launch(queue, body, None, values, 2, 256)
    assert found[0, 1] == SIZE and (found[:, 0] == values.reshape(-1, SIZE).sum(1).repeat(SIZE)).all()


def test_queries(context):
    kernel, (device,) = cl.Program(context, "kernel void k() {}").build().k, context.devices

    def ask(query, numbers, count=1):
        given, found = (ctypes.c_size_t * len(numbers))(*numbers), (ctypes.c_size_t * count)()
        sizes = [ctypes.c_size_t(ctypes.sizeof(array)) for array in (given, found)]
        call = ctypes.CDLL("libOpenCL.so.1").clGetKernelSubGroupInfo
        return call(ctypes.c_void_p(kernel.int_ptr), None, query, sizes[0], given, sizes[1], found, None) or list(found)

    Query, most = cl.kernel_sub_group_info, device.max_num_sub_groups
    assert ask(Query.MAX_SUB_GROUP_SIZE_FOR_NDRANGE, [7, 5]) == [SIZE]
    assert ask(Query.SUB_GROUP_COUNT_FOR_NDRANGE, [7, 5]) == [3]
    assert ask(Query.MAX_NUM_SUB_GROUPS, []) == [most] == [device.max_work_group_size // SIZE]
    assert [ask(Query.LOCAL_SIZE_FOR_SUB_GROUP_COUNT, [count], 2) for count in (3, most + 1)] == [[48, 1], [0, 0]]
    assert ask(Query.SUB_GROUP_COUNT_FOR_NDRANGE, [1] * 4) == cl.status_code.INVALID_VALUE

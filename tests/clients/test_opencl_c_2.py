"""Program-scope variables and work-groups of different sizes."""

import numpy as np
import pyopencl as cl
import pytest
from test_api import download, error_of
from test_images import RGBA8, Flags, Object, build, create, read

VARIABLES = """
    char odd = 7;
    int total;
    global int4 table[3] = {(int4)(1, 2, 3, 4), (int4)10};
    typedef struct Node { int value; global struct Node* next; } Node;
    Node last = {20}, first = {30, &last};
    global int* global chosen = (global int*)&table[1] + 1;
    int ticket(void) { static int next = 100; return next++; }

    kernel void add(int amount) { atomic_add((volatile global int*)&total, amount); }
    kernel void choose(global int* unused) { *chosen += 1; chosen = &first.next->value; }
    kernel void show(global int* out) {
        int values[] = {odd, total, table[0].w + table[1].y + table[2].x, *chosen, first.next->value, ticket()};
        for (int i = 0; i < 6; i++) out[i] = values[i];
    }"""


@pytest.mark.parametrize("through", [None, "spir64 -O0"])
def test_variables_last_as_long_as_their_program(context, queue, through):
    program, out = build(context, VARIABLES, through), cl.Buffer(context, 0, 24)
    kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
    assert {name: kernel.num_args for name, kernel in kernels.items()} == {"add": 1, "choose": 1, "show": 1}

    def shown(kernel):
        kernel(queue, (1,), None, out)
        return download(queue, out).tolist()

    assert shown(kernels["show"]) == [7, 0, 14, 10, 20, 100]
    kernels["add"](queue, (50,), None, np.int32(2))
    kernels["choose"](queue, (1,), None, cl.Buffer(context, 0, 4096))
    assert shown(kernels["show"]) == [7, 100, 15, 20, 20, 101]
    again = cl.Program(context, context.devices, program.binaries).build()
    assert shown(again.show) == [7, 0, 14, 10, 20, 100]
    assert again.get_build_info(context.devices[0], cl.program_build_info.GLOBAL_VARIABLE_TOTAL_SIZE) > 64


@pytest.mark.filterwarnings("ignore:Pre-build attribute access")
def test_variables_link(context, queue):
    sources = ["int shared = 5, zero; static int own = 1; int get(void) { return own; }"]
    sources += ["extern int shared, zero; static int own = 2; int get(void); int* both[] = {&shared, &own};"]
    sources[1] += "kernel void k(global int* out) { *out = *both[0] * 100 + *both[1] * 10 + get() + zero; }"
    program = cl.link_program(context, [cl.Program(context, source).compile("-cl-std=CL2.0") for source in sources])
    program.k(queue, (1,), None, out := cl.Buffer(context, 0, 4))
    assert download(queue, out).tolist() == [521]
    with pytest.raises(cl.Error, match="global variable 'p' cannot start as a pointer to a constant one"):
        build(context, "constant int c = 1; constant int* global p = &c;")


QUERIES = ["global_id", "local_id", "group_id", "global_size", "local_size", "enqueued_local_size", "num_groups"]
QUERIES += ["global_offset"]
GROUPS = f"""
    int launches;
    kernel void k(image1d_t image, global int* out) {{
        local int members;
        members = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_inc(&members);
        barrier(CLK_LOCAL_MEM_FENCE);
        out += get_global_linear_id() * {3 * len(QUERIES) + 3};
        for (int axis = 0; axis < 3; axis++) {{ {"".join(f"*out++ = get_{name}(axis);" for name in QUERIES)} }}
        *out++ = members, *out++ = get_local_linear_id(), *out = get_image_width(image) + launches;
    }}"""


@pytest.mark.parametrize(
    ("size", "local", "through"), [((37,), (16,), None), ((3, 8), (5, 4), "spir -O2"), ((5, 7, 3), (2, 3, 2), None)]
)
def test_the_last_groups_are_smaller(context, queue, size, local, through):
    offset, image = (9, 0, 4)[: len(size)], create(context, RGBA8, Object.IMAGE1D, (11,), Flags.READ_ONLY)
    whole, full, start = (np.array([*it, unused, unused][:3]) for it, unused in [(size, 1), (local, 1), (offset, 0)])
    expected = []
    for index in np.ndindex(*whole[::-1]):
        group, place = np.divmod(index[::-1], full)
        own = np.minimum(full, whole - group * full)
        facts = np.array([start + index[::-1], place, group, whole, own, full, -(-whole // full), start])
        expected.append([*facts.T.ravel(), own.prod(), np.ravel_multi_index(place[::-1], own[::-1]), 11])
    expected = np.array(expected, np.int32)
    out = cl.Buffer(context, 0, expected.nbytes)
    event = build(context, GROUPS, through).k(queue, size, local, image, out, global_offset=offset)
    np.testing.assert_array_equal(read(queue, out, expected), expected)
    assert event.profile.end > event.profile.start


@pytest.mark.parametrize("options", ["", "-cl-std=CL3.0 -cl-uniform-work-group-size"])
def test_other_programs_keep_their_groups_uniform(context, queue, options):
    kernel = cl.Program(context, "kernel void k(void) {}").build(options).k
    assert error_of(lambda: kernel(queue, (5,), (2,))) == cl.status_code.INVALID_WORK_GROUP_SIZE


def test_a_pointer_to_a_variable_outlasts_its_launch(context, queue):
    source = """int n = 1;
        kernel void swap(global int* global* kept, global int* out) { *kept = &n, *out = n; }
        kernel void add(global int* global* kept) { **kept += 4; }"""
    program, kept, out = build(context, source), cl.Buffer(context, 0, 8), cl.Buffer(context, 0, 4)
    swap = program.swap
    swap(queue, (1,), None, kept, out)
    program.add(queue, (1,), None, kept)
    swap(queue, (1,), None, kept, out)
    assert download(queue, out).tolist() == [5]

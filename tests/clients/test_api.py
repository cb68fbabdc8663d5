"""The driver's own promises, through the loader."""

import ctypes
import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

PROGRAMS = Path(__file__).parent / "programs"
Flags, Status = cl.mem_flags, cl.status_code
ADD = "kernel void add(global int* a, int b) { a[get_global_id(0)] += b; }"


def build(context, source, name):
    return cl.Kernel(cl.Program(context, source).build(), name)


def upload(context, array):
    return cl.Buffer(context, Flags.COPY_HOST_PTR, hostbuf=array)


def download(queue, buffer, dtype=np.int32):
    array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, array, buffer)
    return array


def error_of(call):
    with pytest.raises(cl.Error) as caught:
        call()
    return caught.value.code


@pytest.mark.parametrize("size", [(1,), (10,), (1009,), (4096,), (7, 13), (5, 3, 11)])
def test_any_global_size_runs_each_item_once(context, queue, size):
    source = """kernel void count(global int* a) {
        a[(get_global_id(2) * get_global_size(1) + get_global_id(1)) * get_global_size(0) + get_global_id(0)] += 1;
    }"""
    items = int(np.prod(size))
    buffer = cl.Buffer(context, 0, 4 * (items + 3))
    build(context, source, "count")(queue, size, None, buffer)
    assert download(queue, buffer).tolist() == [1] * items + [0] * 3


def test_a_global_size_of_zero_does_nothing(context, queue):
    buffer = cl.Buffer(context, 0, 16)
    build(context, ADD, "add")(queue, (0,), None, buffer, np.int32(1)).wait()
    assert not download(queue, buffer).any()


def test_new_buffers_do_not_show_old_data(context, queue):
    for size in (100, 5000, 1 << 20):
        upload(context, np.full(size, 0xAB, np.uint8)).release()
        assert not download(queue, cl.Buffer(context, 0, size), np.uint8).any()


def test_a_map_needs_no_copy(context, queue):
    buffer = cl.Buffer(context, 0, 1024)
    whole, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.WRITE, 0, 256, np.int32)
    part, _ = cl.enqueue_map_buffer(queue, buffer[128:256], cl.map_flags.READ, 0, 32, np.int32)
    assert part.ctypes.data == whole.ctypes.data + 128


def test_a_host_pointer_has_the_results_after_a_map(context, queue):
    host = np.arange(64, dtype=np.int32)
    buffer = cl.Buffer(context, Flags.USE_HOST_PTR, hostbuf=host)
    build(context, ADD, "add")(queue, (64,), None, buffer, np.int32(5))
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ, 0, 64, np.int32)
    assert mapped.ctypes.data == host.ctypes.data
    assert host.tolist() == list(range(5, 69))


def test_a_failed_event_fails_what_waits_for_it_and_nothing_else(context, queue):
    buffer, gate = cl.Buffer(context, 0, 4), cl.UserEvent(context)
    add = build(context, ADD, "add")
    first = add(queue, (1,), None, buffer, np.int32(1), wait_for=[gate])
    second = add(queue, (1,), None, buffer, np.int32(10), wait_for=[first])
    add(queue, (1,), None, buffer, np.int32(100))
    called = threading.Event()
    second.set_callback(cl.command_execution_status.COMPLETE, lambda status: status < 0 and called.set())
    gate.set_status(-1234)
    assert error_of(second.wait) == Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    assert called.wait(60)
    assert download(queue, buffer).tolist() == [100]


def test_a_stray_store_fails_the_next_read_and_names_its_line(context, queue, capfd):
    kernel = build(context, "kernel void stray(global int* a, int i) {\n a[i] = 1;\n}", "stray")
    buffer, neighbour = cl.Buffer(context, 0, 64), cl.Buffer(context, 0, 4096)
    event = kernel(queue, (1,), None, buffer, np.int32(200))
    assert error_of(lambda: download(queue, buffer)) == Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    assert event.command_execution_status == Status.OUT_OF_RESOURCES
    assert "kernel `stray`: program.cl:2:" in capfd.readouterr().err
    assert not download(queue, neighbour).any()


def test_too_much_memory_is_refused_before_anything_runs(context, queue):
    source = """kernel void shared(global int* a, local int* b) { b[0] = 1; a[0] = b[0]; }
    kernel void own(global int* a) { int b[1 << 22]; for (int i = 0; i < a[1]; i++) b[i] = i; a[0] = b[a[2]] + 1; }"""
    buffer, device = cl.Buffer(context, 0, 12), queue.device
    too_much = cl.LocalMemory(device.local_mem_size + 4)
    shared, own = build(context, source, "shared"), build(context, source, "own")
    assert error_of(lambda: shared(queue, (1,), None, buffer, too_much)) == Status.OUT_OF_RESOURCES
    assert error_of(lambda: own(queue, (256,), None, buffer)) == Status.OUT_OF_RESOURCES
    assert not download(queue, buffer).any()
    assert error_of(lambda: cl.Buffer(context, 0, device.max_mem_alloc_size + 1)) == Status.INVALID_BUFFER_SIZE
    many = (cl.Buffer(context, 0, device.max_mem_alloc_size) for _ in range(5))
    assert error_of(lambda: list(many)) == Status.MEM_OBJECT_ALLOCATION_FAILURE
    gc.collect()


def test_binaries_run_and_damaged_ones_are_refused(context, queue):
    (binary,) = cl.Program(context, ADD).build().binaries
    buffer = cl.Buffer(context, 0, 8)
    cl.Program(context, context.devices, [binary]).build().add(queue, (2,), None, buffer, np.int32(3))
    assert download(queue, buffer).tolist() == [3, 3]
    flipped = [binary[:at] + bytes([binary[at] ^ 1]) + binary[at + 1 :] for at in range(len(binary))]
    for damaged in flipped + [binary[:length] for length in range(1, len(binary))]:
        assert error_of(lambda it=damaged: cl.Program(context, context.devices, [it])) == Status.INVALID_BINARY


def test_argument_names_survive_a_binary(context):
    for first, second in [(["-cl-kernel-arg-info"], []), ([], ["-cl-kernel-arg-info"])]:
        (binary,) = cl.Program(context, ADD).build(first, cache_dir=False).binaries
        kernel = cl.Program(context, context.devices, [binary]).build(second).add
        assert kernel.get_arg_info(1, cl.kernel_arg_info.NAME) == "b"


def test_version_strings_name_no_other_version(context):
    (device,) = context.devices
    assert device.version == device.platform.version == "OpenCL 3.0 Quadrille"


def test_the_callers_float_state_and_stack_do_not_matter(run):
    run("gcc", "-DSTACK_KIB=128", PROGRAMS / "hostile_caller.c", "-o", "caller", "-lOpenCL", "-lm", "-pthread")
    for device in ("emulator", "interpreter"):
        assert run("./caller", QUADRILLE_DEVICE=device, QUADRILLE_TIMEOUT="60.1") == "7f800000 3d23d70a 40800000 kept\n"


def test_objects_link_with_headers(context, queue):
    header = cl.Program(context, "int twice(int);")
    user = cl.Program(context, '#include "twice.h"\nkernel void k(global int* a) { a[0] = twice(21); }')
    objects = [
        user.compile(headers=[("twice.h", header)]),
        cl.Program(context, "int twice(int x) { return 2 * x; }").compile(),
    ]
    buffer = cl.Buffer(context, 0, 4)
    cl.link_program(context, objects).k(queue, (1,), None, buffer)
    assert download(queue, buffer).tolist() == [42]


def test_a_failed_link_returns_a_program_with_one_reference(context):
    # Not through pyopencl, which releases such a program twice.
    loader, handle = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p
    loader.clLinkProgram.restype = handle
    user = cl.Program(context, "int twice(int); kernel void k(global int* a) { a[0] = twice(21); }").compile()
    inputs, status = (handle * 1)(user.int_ptr), ctypes.c_int()
    linked = loader.clLinkProgram(handle(context.int_ptr), 0, None, None, 1, inputs, None, None, ctypes.byref(status))
    assert status.value == Status.LINK_PROGRAM_FAILURE
    program = cl.Program.from_int_ptr(linked, retain=False)
    assert program.get_info(cl.program_info.REFERENCE_COUNT) == 1
    assert "twice" in program.get_build_info(context.devices[0], cl.program_build_info.LOG)


def test_threads_share_a_context(context):
    program = cl.Program(context, ADD).build()
    shared_queue = cl.CommandQueue(context)

    def work(step):
        queue = shared_queue if step % 2 else cl.CommandQueue(context)
        buffer, add = cl.Buffer(context, 0, 4 * 40), cl.Kernel(program, "add")
        for _ in range(50):
            add(queue, (40,), None, buffer, np.int32(step))
        return set(download(queue, buffer).tolist())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{50 * step} for step in range(8)]


def test_printf_reaches_standard_output(context, queue, capfd):
    kernel = build(context, 'kernel void say(int n) { printf("%d %.1f %s\\n", n, 0.5f, "ok"); }', "say")
    for number in (7, 8):
        kernel(queue, (1,), None, np.int32(number)).wait()
    assert capfd.readouterr().out == "7 0.5 ok\n8 0.5 ok\n"


def test_profiling_gives_the_modelled_time(context, monkeypatch, tmp_path):
    monkeypatch.setenv("QUADRILLE_STATS", str(tmp_path / "stats"))
    context = cl.Context(context.devices)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    event = build(context, ADD, "add")(queue, (4096,), None, cl.Buffer(context, 0, 4 * 4096), np.int32(1))
    event.wait()
    stats = json.loads((tmp_path / "stats").read_text())
    assert (stats["kernel"], stats["spills"]) == ("add", 0)
    slot_nanoseconds = 4000 / queue.device.max_clock_frequency
    assert 0 < stats["instructions"] <= 12 * stats["slots"]
    assert event.profile.end - event.profile.start == pytest.approx(stats["slots"] * slot_nanoseconds, abs=1)
    assert "emulated" in queue.device.name


def test_an_endless_kernel_times_out_and_the_device_goes_on(context, queue, monkeypatch):
    monkeypatch.setenv("QUADRILLE_TIMEOUT", "0.2")
    limited = cl.Context(context.devices)
    spin = build(limited, "kernel void spin(global volatile int* a) { while (a[0] == 0) {} }", "spin")
    event = spin(cl.CommandQueue(limited), (32,), None, cl.Buffer(limited, 0, 4))
    assert error_of(event.wait) == Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    buffer = cl.Buffer(context, 0, 4)
    build(context, ADD, "add")(queue, (1,), None, buffer, np.int32(9))
    assert download(queue, buffer).tolist() == [9]


def test_a_device_that_cannot_open_says_why(run):
    output = run("clinfo", "--list", QUADRILLE_DEVICE="abacus")
    assert "QUADRILLE_DEVICE" in output
    assert "Device #" not in output


def test_ten_thousand_rounds_leave_memory_flat(run):
    before, after = json.loads(run(PROGRAMS / "rounds.py", "10000"))
    assert after["resident_kb"] - before["resident_kb"] < 1024
    assert after["threads"] <= before["threads"] + 2

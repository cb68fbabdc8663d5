#!/usr/bin/env python3
"""Times Quadrille and another OpenCL platform in turns, by the host's clock with profiling off.

Needs numpy and pyopencl. Prints tab-separated tables in microseconds, and exits 1 if a result is wrong.
"""

import argparse
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
from launch import Launch
from run import bind, build

LAUNCHES = 50
MEGABYTE = 1 << 20
Step = Callable[[], object]


def compare(name: str, queues: list[cl.CommandQueue], steps: list[Step], count: int, rounds: int) -> float:
    """Prints each platform's median time for one of `count` steps that a finish follows, and returns their ratio."""
    times: list[list[float]] = [[] for _ in queues]
    for _ in range(1 + rounds):
        for queue, step, own in zip(queues, steps, times, strict=True):
            started = time.perf_counter()
            for _ in range(count):
                step()
            queue.finish()
            own.append((time.perf_counter() - started) / count * 1e6)
    theirs, ours = (statistics.median(own[1:]) for own in times)
    print(f"{name}\t{theirs:.1f}\t{ours:.1f}\t{theirs / ours:.2f}", flush=True)
    return theirs / ours


def checked_launch(queue: cl.CommandQueue, name: str, source: str, launch: Launch) -> Step:
    kernel = build(queue, name, source)
    args, local = bind(queue, kernel, launch)

    def step() -> None:
        if launch.appends:
            cl.enqueue_fill_buffer(queue, args[0], np.int32(0), 0, launch.args[0].nbytes)
        cl.enqueue_nd_range_kernel(queue, kernel, launch.size, local)

    step()
    got = np.empty_like(launch.args[0])
    cl.enqueue_copy(queue, got, args[0])
    if launch.wrong_share(got) > launch.outliers:
        sys.exit(f"{name} is wrong on {queue.device.platform.name}")
    return step


def time_suite(queues: list[cl.CommandQueue], suite: Path, scale: int, rounds: int) -> None:
    cases, paths = runpy.run_path(str(suite / "cases.py")), sorted(suite.glob("kernels/*.cl"))
    with ThreadPoolExecutor() as pool:
        launches = list(pool.map(lambda path: cases[path.stem](np.random.default_rng(1), scale), paths))
    ratios = {}
    for path, launch in zip(paths, launches, strict=True):
        steps = [checked_launch(queue, path.stem, path.read_text(), launch) for queue in queues]
        ratios[path.stem] = compare(path.stem, queues, steps, LAUNCHES, rounds)
    # One side's atomics collide in it, which would swamp the mean.
    ratios.pop("histogram", None)
    print(f"# {suite}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}", end=", ")
    print(f"lowest {min(ratios.values()):.2f}")


def calls(queue: cl.CommandQueue) -> dict[str, tuple[Step, int]]:
    """Each call, and how often a round makes it."""
    context, flags = queue.context, cl.mem_flags.READ_WRITE
    small, large = np.ones(MEGABYTE, np.uint8), np.ones(64 * MEGABYTE, np.uint8)
    buffer = cl.Buffer(context, flags, large.nbytes)
    kernel = build(queue, "tick", "kernel void tick(global int *a) { a[get_global_id(0)]++; }")
    kernel.set_args(buffer)

    def launch() -> cl.Event:
        return cl.enqueue_nd_range_kernel(queue, kernel, (64,), None)

    def create(fill: Callable[[cl.Buffer], cl.Event]) -> Step:
        return lambda: fill(cl.Buffer(context, flags, MEGABYTE)).wait()

    def with_contents() -> cl.Buffer:
        return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=small)

    def create_and_use() -> None:
        kernel.set_args(new := with_contents())
        launch().wait()
        kernel.set_args(buffer)
        new.release()

    return {
        "a queued launch": (launch, 1000),
        "a launch and a wait": (lambda: launch().wait(), 200),
        "a launch and a small read": (lambda: (launch(), cl.enqueue_copy(queue, small[:256], buffer)), 200),
        "creating 1 MB with contents": (with_contents, 50),
        "the same and a launch on it": (create_and_use, 50),
        "creating and writing 1 MB": (create(lambda new: cl.enqueue_copy(queue, new, small)), 50),
        "creating and filling 1 MB": (
            create(lambda new: cl.enqueue_fill_buffer(queue, new, small[0], 0, MEGABYTE)),
            50,
        ),
        "writing 64 MB": (lambda: cl.enqueue_copy(queue, buffer, large), 3),
        "reading 64 MB": (lambda: cl.enqueue_copy(queue, large, buffer), 3),
    }


def open_queue(platform_name: str) -> cl.CommandQueue:
    matches = [platform for platform in cl.get_platforms() if platform_name.lower() in platform.name.lower()]
    if not matches:
        sys.exit(f"no platform matches {platform_name!r} among {[platform.name for platform in cl.get_platforms()]}")
    return cl.CommandQueue(cl.Context(matches[0].get_devices()[:1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="part of the other platform's name")
    parser.add_argument("suites", nargs="*", type=Path, help="each holds cases.py and kernels/")
    parser.add_argument("--scale", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()

    queues = [open_queue(options.peer), open_queue("Quadrille")]
    print(f"# {queues[0].device.name}\nwhat\t{queues[0].device.platform.name}\tQuadrille\tratio")
    theirs, ours = map(calls, queues)
    for name, (step, count) in theirs.items():
        compare(name, queues, [step, ours[name][0]], count, options.rounds)
    for suite in options.suites:
        time_suite(queues, suite, options.scale, options.rounds)


if __name__ == "__main__":
    main()

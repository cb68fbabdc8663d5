#!/usr/bin/env python3
"""Prints the milliseconds from each kernel's source to its first result on the first OpenCL device.

Unlike run.py's build time, this counts code that a driver generates at the first launch. Our cache is turned off
here; turn another driver's off yourself.
"""

import argparse
import os
import runpy
import statistics
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
from launch import Launch


def measure(queue: cl.CommandQueue, name: str, source: str, launch: Launch) -> float:
    """The build and the first launch, less what a second launch takes."""
    args = [cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, a.nbytes) if np.ndim(a) else a for a in launch.args]
    for arg, contents in zip(args, launch.args):
        if np.ndim(contents):
            cl.enqueue_copy(queue, arg, np.ascontiguousarray(contents))
    times = [time.perf_counter()]
    program = cl._cl._Program(queue.context, source)  # below pyopencl's own build cache
    program._build(b"", [queue.device])
    kernel = cl.Kernel(program, name)
    kernel.set_args(*args)
    for _ in range(2):
        cl.enqueue_nd_range_kernel(queue, kernel, launch.size, launch.local).wait()
        times.append(time.perf_counter())
    return ((times[1] - times[0]) - (times[2] - times[1])) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--suite", type=Path, default=Path(__file__).parent, help="holds cases.py and kernels/")
    options = parser.parse_args()
    os.environ["QUADRILLE_CACHE"] = "0"
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue, cases = cl.CommandQueue(context), runpy.run_path(str(options.suite / "cases.py"))
    times = []
    for path in sorted(options.suite.glob("kernels/*.cl")):
        launch = cases[path.stem](np.random.default_rng(1), options.scale)
        times.append(measure(queue, path.stem, path.read_text(), launch))
        print(f"{path.stem}\t{times[-1]:.1f}", flush=True)
    print(f"# geometric mean\t{statistics.geometric_mean(times):.1f}")


if __name__ == "__main__":
    main()

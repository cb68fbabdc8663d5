"""Creates, builds, launches and releases everything many times, and prints the process's size early and at the end."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

# The classes below pyopencl's caches, which would keep programs and kernels alive.
from pyopencl._cl import _Program


def one_round(device: cl.Device, number: int) -> None:
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    program = _Program(context, f"kernel void k(global int* a) {{ a[get_global_id(0)] = {number}; }}")
    program._build(b"", [device])
    kernel, buffer, result = cl.Kernel(program, "k"), cl.Buffer(context, 0, 64), np.empty(16, np.int32)
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (16,), None)
    cl.enqueue_copy(queue, result, buffer)
    assert (result == number).all()


def size() -> dict[str, int]:
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path("/proc/self/status").read_text()))
    return {"resident_kb": int(status["VmRSS"]), "threads": int(status["Threads"])}


def main() -> None:
    device, rounds = cl.get_platforms()[0].get_devices()[0], int(sys.argv[1])
    for number in range(500):
        one_round(device, number)
    before = size()
    for number in range(rounds):
        one_round(device, number)
    print(json.dumps([before, size()]))


if __name__ == "__main__":
    main()

"""Runs generated kernels from their source on another OpenCL platform, such as PoCL.

It checks our front end and interpreter, which everything else is compared with:

    quadrille-fuzz export 0 100 | python3 fuzz/other_platform.py
"""

import json
import sys
from typing import Any

import numpy as np
import pyopencl as cl


def run(queue: cl.CommandQueue, case: dict[str, Any]) -> list[list[int]]:
    """What the buffers hold after the launch."""
    arguments: list[Any] = []
    buffers = []
    for kind, value in case["arguments"]:
        if kind == "buffer":
            buffers.append(cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.array(value, np.uint8)))
            arguments.append(buffers[-1])
        elif kind == "alias":
            arguments.append(arguments[-1])
        else:
            arguments.append(cl.LocalMemory(value) if kind == "local" else np.uint32(value))
    size, local, offset = case["launch"]
    program = cl.Program(queue.context, case["source"]).build("-w")
    cl.Kernel(program, "k")(queue, size, local, *arguments, global_offset=offset)
    results = [np.empty(buffer.size, np.uint8) for buffer in buffers]
    for result, buffer in zip(results, buffers):
        cl.enqueue_copy(queue, result, buffer)
    return [result.tolist() for result in results]


def main() -> int:
    platform = next(platform for platform in cl.get_platforms() if platform.name != "Quadrille")
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    count = failed = 0
    for line in sys.stdin:
        case = json.loads(line)
        agrees = run(queue, case) == case["expected"]
        print(f"seed {case['seed']}: {'agrees' if agrees else 'DIFFERS'}", flush=True)
        count, failed = count + 1, failed + (not agrees)
    print(f"{count} run on {platform.name}, {failed} failed")
    return 1 if failed or not count else 0


if __name__ == "__main__":
    sys.exit(main())

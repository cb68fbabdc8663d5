"""Runs generated kernels on another OpenCL platform, such as PoCL, both from their source and from our OpenCL C.

The source checks our front end and interpreter, which everything else is compared with:

    quadrille-fuzz export 0 100 | python3 fuzz/other_platform.py
"""

import functools
import json
import multiprocessing
import os
import sys
from collections import Counter
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import pyopencl as cl

TEXTS = ("source", "ours")
SECONDS_FOR_A_KERNEL = 120


@functools.cache
def open_queue() -> cl.CommandQueue:
    platform = next(platform for platform in cl.get_platforms() if platform.name != "Quadrille")
    return cl.CommandQueue(cl.Context(platform.get_devices()[:1]))


def run(case: dict[str, Any], text: str) -> list[list[int]]:
    """What the buffers hold after the launch."""
    queue = open_queue()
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
    program = cl.Program(queue.context, case[text]).build("-w")
    cl.Kernel(program, "k")(queue, size, local, *arguments, global_offset=offset)
    results = [np.empty(buffer.size, np.uint8) for buffer in buffers]
    for result, buffer in zip(results, buffers):
        cl.enqueue_copy(queue, result, buffer)
    return [result.tolist() for result in results]


def serve(connection: Connection) -> None:
    while True:
        case, text = connection.recv()
        try:
            connection.send("agrees" if run(case, text) == case["expected"] else "differs")
        except cl.Error as error:
            print(error, file=sys.stderr)
            connection.send("is refused")


class Worker:
    """The platform in a process of its own, because its compiler may crash or hang."""

    def start(self) -> None:
        self.connection, other_end = multiprocessing.Pipe()
        self.process = multiprocessing.Process(target=serve, args=(other_end,), daemon=True)
        self.process.start()
        other_end.close()

    def outcome(self, case: dict[str, Any], text: str) -> str:
        self.connection.send((case, text))
        try:
            if self.connection.poll(SECONDS_FOR_A_KERNEL):
                return self.connection.recv()
            outcome = "hangs"
        except EOFError:
            outcome = "crashes"
        self.process.kill()
        self.start()
        return outcome


def main() -> int:
    # No kernel comes twice, so caches would only cost time and fill the disk.
    os.environ.update(PYOPENCL_NO_CACHE="1", POCL_KERNEL_CACHE="0", QUADRILLE_CACHE="0")
    worker = Worker()
    worker.start()
    tally: Counter[str] = Counter()
    for line in sys.stdin:
        case = json.loads(line)
        outcomes = [f"{text} {worker.outcome(case, text)}" for text in TEXTS]
        print(f"seed {case['seed']}: {', '.join(outcomes)}", flush=True)
        tally.update(outcomes)
    print(", ".join(f"{outcome}: {count}" for outcome, count in sorted(tally.items())))
    return 0 if set(tally) == {f"{text} agrees" for text in TEXTS} else 1


if __name__ == "__main__":
    sys.exit(main())

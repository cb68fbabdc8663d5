"""Forks after listing the platforms and after using a context, as `multiprocessing` does."""

import multiprocessing
import os

import numpy as np
import pyopencl as cl

SOURCE = "kernel void scale(global int *p, int by) { p[get_global_id(0)] *= by; }"
DEVICES = cl.get_platforms()[0].get_devices()


def total(queue: cl.CommandQueue, buffer: cl.Buffer) -> int:
    values = np.empty(64, np.int32)
    cl.enqueue_copy(queue, values, buffer)
    return int(values.sum())


def scaled(by: int) -> tuple[cl.CommandQueue, cl.Buffer]:
    context = cl.Context(DEVICES)
    queue = cl.CommandQueue(context)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(64, np.int32))
    cl.Program(context, SOURCE).build().scale(queue, (64,), None, buffer, np.int32(by))
    return queue, buffer


def own_total(by: int) -> int | str:
    try:
        return total(*scaled(by))
    except cl.Error as error:
        return cl.status_code.to_string(error.code)


def in_children() -> None:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print("children:", pool.map_async(own_total, [1, 2, 3]).get(60), flush=True)


in_children()
queue, buffer = scaled(5)
in_children()
if (child := os.fork()) == 0:
    try:
        total(queue, buffer)
    except cl.Error as error:
        print("inherited:", cl.status_code.to_string(error.code))
    # The interpreter releases every object as it exits.
    raise SystemExit
print("child's status:", os.waitpid(child, 0)[1])
print("parent:", total(queue, buffer))

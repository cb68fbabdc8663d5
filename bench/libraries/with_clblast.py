"""CLBlast through its C interface, with its default parameters, against NumPy."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from pyopencl import array

from .operation import Operation, Operations, floats
from .with_pyopencl import queue

ROW_MAJOR, AS_IS, TRANSPOSED = 101, 111, 112
SIZE = 65536


def to_c(arg: Any) -> list[Any]:
    """A buffer is followed by its offset."""
    if isinstance(arg, array.Array):
        return [ctypes.c_void_p(arg.data.int_ptr), ctypes.c_size_t(0)]
    return [ctypes.c_float(arg) if isinstance(arg, float) else ctypes.c_size_t(arg)]


def call(name: str, shapes: list[tuple[int, ...]], work: int, arguments: Callable, reference: Callable) -> Any:
    """`arguments` takes the output and then the inputs."""

    def make() -> Operation:
        inputs = [floats(*shape) for shape in shapes]
        want = reference(*inputs)
        arrays = [array.to_device(queue(), values) for values in (np.zeros(want.shape or 1, np.float32), *inputs)]

        def run() -> Any:
            args = [part for arg in arguments(*arrays) for part in to_c(arg)]
            routine = getattr(ctypes.CDLL("libclblast.so.1"), f"CLBlast{name}")
            if status := routine(*args, ctypes.byref(ctypes.c_void_p(queue().int_ptr)), None):
                raise RuntimeError(f"CLBlast{name} returned {status}")
            return arrays[0].get()

        return Operation(run, want, sum(values.nbytes for values in inputs), work, 1e-4)

    return make


def gemm(n: int) -> Any:
    def arguments(c: Any, a: Any, b: Any) -> tuple:
        return ROW_MAJOR, AS_IS, AS_IS, n, n, n, 1.0, a, n, b, n, 0.0, c, n

    return call("Sgemm", [(n, n), (n, n)], 2 * n**3, arguments, np.matmul)


def gemv(form: int) -> Any:
    def arguments(y: Any, a: Any, x: Any) -> tuple:
        return ROW_MAJOR, form, 256, 256, 1.0, a, 256, x, 1, 0.0, y, 1

    return call("Sgemv", [(256, 256), (256,)], 2 * SIZE, arguments, lambda a, x: a @ x if form == AS_IS else x @ a)


OPERATIONS: Operations = {
    "axpy": call("Saxpy", [(SIZE,)], 2 * SIZE, lambda y, x: (SIZE, 2.0, x, 1, y, 1), lambda x: 2 * x),
    "nrm2": call("Snrm2", [(SIZE,)], 2 * SIZE, lambda out, x: (SIZE, out, x, 1), np.linalg.norm),
    "gemv": gemv(AS_IS),
    "gemv_transposed": gemv(TRANSPOSED),
    "ger": call(
        "Sger", [(256,), (256,)], SIZE, lambda a, x, y: (ROW_MAJOR, 256, 256, 1.0, x, 1, y, 1, a, 256), np.outer
    ),
    "gemm": gemm(128),
    "transpose": call(
        "Somatcopy", [(256, 256)], 0, lambda b, a: (ROW_MAJOR, TRANSPOSED, 256, 256, 1.0, a, 256, b, 256), np.transpose
    ),
}

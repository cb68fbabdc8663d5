"""clFFT through its C interface, in place and in single precision, against NumPy."""

import ctypes
from functools import partial
from typing import Any

import numpy as np
from pyopencl import array

from .operation import Operation, Operations, floats
from .with_pyopencl import queue

FORWARD = -1


def clfft(name: str, *args: Any) -> None:
    if status := getattr(ctypes.CDLL("libclFFT.so.2"), f"clfft{name}")(*args):
        raise RuntimeError(f"clfft{name} returned {status}")


def transform(count: int, *lengths: int) -> Operation:
    values = floats(count, *lengths, 2).view(np.complex64)[..., 0]
    on_device, size = array.to_device(queue(), values), int(np.prod(lengths))

    def run() -> Any:
        plan, own_queue = ctypes.c_size_t(), ctypes.byref(ctypes.c_void_p(queue().int_ptr))
        context, sizes = ctypes.c_void_p(queue().context.int_ptr), (ctypes.c_size_t * len(lengths))(*lengths)
        clfft("Setup", None)
        clfft("CreateDefaultPlan", ctypes.byref(plan), context, len(lengths), sizes)
        clfft("SetPlanBatchSize", plan, ctypes.c_size_t(count))
        buffer = ctypes.byref(ctypes.c_void_p(on_device.data.int_ptr))
        clfft("EnqueueTransform", plan, FORWARD, 1, own_queue, 0, None, None, buffer, None, None)
        result = on_device.get()
        clfft("Teardown")
        return result

    want = np.fft.fftn(values, axes=range(1, values.ndim))
    return Operation(run, want, values.nbytes, int(5 * values.size * np.log2(size)), 1e-4)


OPERATIONS: Operations = {
    "64": partial(transform, 256, 64),
    "1024": partial(transform, 16, 1024),
    "128x128": partial(transform, 1, 128, 128),
}

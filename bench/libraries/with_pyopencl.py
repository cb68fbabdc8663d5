"""pyopencl's arrays and algorithms, against NumPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import algorithm, array, bitonic_sort, scan

from .operation import Operation, Operations, floats, integers

SIZE = 65536


@cache
def queue() -> Any:
    return cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))


def call(source: Callable[[], np.ndarray], work: int, function: Callable, reference: Callable) -> Any:
    """`work` is for each element of the source."""

    def make() -> Operation:
        values = source()
        on_device, tolerance = array.to_device(queue(), values), 1e-4 * (values.dtype.kind == "f")
        want = reference(values)
        return Operation(lambda: function(on_device).get(), want, values.nbytes, work * values.size, tolerance)

    return make


def running_sum(values: Any) -> Any:
    return scan.InclusiveScanKernel(values.context, np.int32, "a+b", "0")(values)


def radix_sort(values: Any) -> Any:
    return algorithm.RadixSort(values.context, "int *keys", "keys[i]", ["keys"])(values, key_bits=16)[0][0]


def small_ones(values: Any) -> Any:
    kept, count, _ = algorithm.copy_if(values, "ary[i] < 300")
    return kept[: int(count.get())]


def bitonic(values: Any) -> Any:
    return bitonic_sort.BitonicSort(values.context)(values)[0]


OPERATIONS: Operations = {
    "axpb": call(lambda: floats(SIZE), 2, lambda a: 2 * a + 1, lambda a: 2 * a + 1),
    "dot": call(lambda: floats(SIZE), 2, lambda a: array.dot(a, a), lambda a: a @ a),
    "max": call(lambda: integers(SIZE, 1 << 30), 1, array.max, np.max),
    "scan": call(lambda: integers(SIZE, 1000), 1, running_sum, np.cumsum),
    "copy_if": call(lambda: integers(SIZE // 4, 1000), 2, small_ones, lambda a: a[a < 300]),
    "radix_sort": call(lambda: integers(4096, 1 << 16), 12, radix_sort, np.sort),
    "bitonic_sort": call(lambda: integers(4096, 1 << 30), 12, bitonic, np.sort),
}

"""tinygrad's OpenCL back end, with the kernels that it makes without a search, against NumPy."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .operation import Operation, Operations, floats

os.environ.update(DEV="CL", CACHELEVEL="0")


def call(shapes: list[tuple[int, ...]], work: int, function: Callable, reference: Callable | None = None) -> Any:
    def make() -> Operation:
        from tinygrad import Tensor

        arrays = [floats(*shape) for shape in shapes]
        tensors = [Tensor(array).realize() for array in arrays]
        want = (reference or function)(*(array.astype(float) for array in arrays))
        return Operation(lambda: function(*tensors).numpy(), want, sum(a.nbytes for a in arrays), work, 1e-3)

    return make


def convolve(images: np.ndarray, weights: np.ndarray) -> Any:
    return np.einsum("ncyxij,ocij->noyx", sliding_window_view(images, (3, 3), (2, 3)), weights)


def softmax(rows: np.ndarray) -> Any:
    return np.exp(rows) / np.exp(rows).sum(1, keepdims=True)


def normalize(rows: np.ndarray) -> Any:
    return (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)


def pool(images: np.ndarray) -> Any:
    return images.reshape(1, 16, 32, 2, 32, 2).max((3, 5))


SQUARE, SIZE = (256, 256), 65536

OPERATIONS: Operations = {
    "matmul": call([SQUARE, SQUARE], 2 * 256**3, lambda a, b: a @ b),
    "matvec": call([(1, 256), SQUARE], 2 * SIZE, lambda a, b: a @ b),
    "conv": call([(1, 8, 34, 34), (16, 8, 3, 3)], 2 * 72 * 16 * 1024, lambda a, b: a.conv2d(b), convolve),
    "max_pool": call([(1, 16, 64, 64)], SIZE, lambda a: a.max_pool2d(), pool),
    "add_relu": call([SQUARE, SQUARE], 2 * SIZE, lambda a, b: (a + b).relu(), lambda a, b: np.maximum(a + b, 0)),
    "sum": call([SQUARE], 2 * SIZE, lambda a: (a * a).sum()),
    "softmax": call([SQUARE], 5 * SIZE, lambda a: a.softmax(), softmax),
    "layer_norm": call([SQUARE], 5 * SIZE, lambda a: a.layernorm(), normalize),
    "transpose": call([SQUARE], 0, lambda a: a.T.contiguous(), np.transpose),
}

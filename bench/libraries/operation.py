"""One call into a library, the result that it must give, and the least that any code would need for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

DRAM_BYTES_A_MILLISECOND = 1.34e6
OPERATIONS_A_MILLISECOND = 28.8e6
LAUNCH_MILLISECONDS = 0.1


class Operation(NamedTuple):
    run: Callable[[], Any]  # on the device, with its inputs there already
    want: Any
    inputs: int  # bytes
    work: int = 0  # additions, multiplications and comparisons of the textbook method
    tolerance: float = 0.0  # absolute for integers, and a share of the largest value for floats
    outliers: float = 0.0  # share of outputs that may differ, where rounding decides a branch

    def is_right(self, got: Any) -> bool:
        want = np.asarray(self.want)
        if np.size(got) != want.size:
            return False
        allowed = self.tolerance * (abs(want).max() if want.dtype.kind in "fc" else 1)
        errors = abs(np.asarray(got).reshape(want.shape).astype(complex) - want)
        return bool(np.mean(~(errors <= allowed)) <= self.outliers)

    def floor(self, outputs: int) -> float:
        """Milliseconds for one launch, and for moving the bytes once or doing the work on both ALUs."""
        moving = (self.inputs + outputs) / DRAM_BYTES_A_MILLISECOND
        return LAUNCH_MILLISECONDS + max(moving, self.work / OPERATIONS_A_MILLISECOND)


Operations = dict[str, Callable[[], Operation]]


def floats(*shape: int) -> np.ndarray:
    """From -1 to 1. The next call gives others, and the next run the same."""
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def integers(count: int, end: int) -> np.ndarray:
    return RANDOM.integers(0, end, count, np.int32)


def reseed() -> None:
    RANDOM.bit_generator.state = np.random.PCG64(1).state


RANDOM = np.random.default_rng(1)

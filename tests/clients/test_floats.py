"""Float results through the loader, against NumPy's."""

import re

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest

ROWS = "kernel void k(global int *row, int w) { int i = get_global_id(0); row[i] = (float)((i + 2000) * w) / w; }"


@pytest.mark.parametrize(
    ("board", "floats", "profile", "rounding"),
    [
        ("pi3b", "ieee", "FULL_PROFILE", "ROUND_TO_NEAREST"),
        ("pi3b", "native", "EMBEDDED_PROFILE", "ROUND_TO_ZERO"),
        ("pi4", "native", "FULL_PROFILE", "DENORM"),
    ],
)
def test_the_device_reports_its_arithmetic(run, board, floats, profile, rounding):
    output = run("clinfo", "--raw", QUADRILLE_BOARD=board, QUADRILLE_FLOATS=floats)
    report = dict(re.findall(r"(CL_DEVICE_\w+) +(.*)", output))
    assert report["CL_DEVICE_PROFILE"] == profile
    assert rounding in report["CL_DEVICE_SINGLE_FP_CONFIG"]
    assert ("CORRECTLY_ROUNDED_DIVIDE_SQRT" in report["CL_DEVICE_SINGLE_FP_CONFIG"]) == (profile == "FULL_PROFILE")


def test_arithmetic_has_numpys_bits(queue):
    x, y = np.random.default_rng(1).normal(0, 100, (2, 4096)).astype(np.float32)
    a, b = (cl_array.to_device(queue, values) for values in (x, y))
    for ours, theirs in [(a + b, x + y), (a - b, x - y), (a * b, x * y), (a / b, x / y)]:
        assert ours.get().tobytes() == theirs.tobytes()


@pytest.mark.parametrize("options", ["", "-cl-mad-enable", "-cl-fast-relaxed-math"])
def test_earlier_launches_do_not_change_a_result(context, queue, options):
    def rows_after(widths):
        kernel, rows = cl.Kernel(cl.Program(context, ROWS).build(options), "k"), cl_array.empty(queue, 200, np.int32)
        for width in widths:
            kernel(queue, rows.shape, None, rows.data, np.int32(width))
        return rows.get().tolist()

    fresh = rows_after([640])
    assert rows_after([3, 5, 6, 640]) == fresh
    assert options == "-cl-fast-relaxed-math" or fresh == list(range(2000, 2200))

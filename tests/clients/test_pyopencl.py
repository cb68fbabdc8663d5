"""pyopencl's own generated kernels."""

import numpy as np
import pyopencl.array as cla
import pytest
from pyopencl import clmath
from pyopencl.algorithm import RadixSort, copy_if
from pyopencl.scan import ExclusiveScanKernel, InclusiveScanKernel


def integers(count):
    return np.random.default_rng(count).integers(-1000, 1000, count, np.int32)


def test_array_arithmetic(queue):
    x, y = np.random.default_rng(1).random((2, 1001), np.float32) + np.float32(0.5)
    a, b = cla.to_device(queue, x), cla.to_device(queue, y)
    np.testing.assert_allclose((2 * a + b / a).get(), 2 * x + y / x, rtol=2e-6)
    np.testing.assert_allclose(clmath.exp(clmath.sin(a)).get(), np.exp(np.sin(x)), rtol=2e-6)
    assert (cla.arange(queue, 100, dtype=np.int64) * 3_000_000_000).get().tolist() == list(
        range(0, 300 * 10**9, 3 * 10**9)
    )


@pytest.mark.parametrize("count", [1, 10, 1009, 20000])
def test_reductions(queue, count):
    host = integers(count)
    device = cla.to_device(queue, host)
    assert cla.sum(device).get() == host.sum()
    assert cla.max(device).get() == host.max()
    assert cla.dot(device, device).get() == host.dot(host)


@pytest.mark.parametrize("count", [10, 777])
def test_reduction_of_a_constant(queue, count):
    assert cla.sum(cla.zeros(queue, count, np.float32) + np.float32(2)).get() == 2 * count


def test_scans(context, queue):
    inclusive = InclusiveScanKernel(context, np.int32, "a + b", "0")
    exclusive = ExclusiveScanKernel(context, np.int32, "a + b", "0")
    for host in map(integers, (10, 5003)):
        assert (inclusive(cla.to_device(queue, host)).get() == host.cumsum()).all()
        assert (exclusive(cla.to_device(queue, host)).get() == host.cumsum() - host).all()


def test_copy_if(queue):
    host = integers(3000)
    kept, count, _ = copy_if(cla.to_device(queue, host), "ary[i] > 0")
    assert (kept.get()[: count.get()] == host[host > 0]).all()


def test_radix_sort(context, queue):
    host = integers(2001) + 1000
    sort = RadixSort(context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"])
    (result,), _ = sort(cla.to_device(queue, host), key_bits=12)
    assert (result.get() == np.sort(host)).all()

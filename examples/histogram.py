"""Counts bytes with pyopencl, and checks the counts with NumPy: python3 examples/histogram.py"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

SOURCE = """
kernel void histogram(global const uchar *data, uint length, global uint *counts) {
    local uint ours[256];
    uint bin = get_local_id(0);
    ours[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_global_id(0); i < length; i += get_global_size(0))
        atomic_inc(&ours[data[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[bin], ours[bin]);
}
"""


def main() -> None:
    device = next(platform for platform in cl.get_platforms() if platform.name == "Quadrille").get_devices()[0]
    queue = cl.CommandQueue(cl.Context([device]))
    histogram = cl.Program(queue.context, SOURCE).build().histogram

    data = np.random.default_rng(0).binomial(255, 0.4, 20_000).astype(np.uint8)
    on_device, counts = cl_array.to_device(queue, data), cl_array.zeros(queue, 256, np.uint32)
    histogram(queue, (4 * 256,), (256,), on_device.data, np.uint32(data.size), counts.data)

    np.testing.assert_array_equal(counts.get(), np.bincount(data, minlength=256))
    print(f"{device.name}: the commonest byte is {counts.get().argmax()}")


if __name__ == "__main__":
    main()

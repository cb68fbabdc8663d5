#!/usr/bin/env python3
"""Prints the table of docs/images.md: reads of an image beside the same reads of a buffer, on the emulator."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl

SIDE = 128
SOURCE = """
constant sampler_t nearest = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
constant sampler_t linear = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
kernel void k(image2d_t image, global const {pixel}* buffer, global {color}* out) {{
    int side = get_global_size(0);
    int2 own = (int2)(get_global_id(0), get_global_id(1)), clamped = clamp(own - 1, 0, side - 1);
    float2 scaled = convert_float2(own) * 0.7f;
    out[own.y * side + own.x] = {read};
}}"""
# The channel order and type, the types of a pixel and of a colour, and the step from one to the other.
FORMATS = [
    ("R", "FLOAT", "float", "float", "{}"),
    ("RGBA", "FLOAT", "float4", "float4", "{}"),
    ("RGBA", "UNORM_INT8", "uchar4", "float4", "convert_float4({}) * (1.0f / 255)"),
]
# The sampler and coordinates, and the index into a buffer.
READS = {
    "Its own pixel": ("nearest, own", "own.y * side + own.x"),
    "Its neighbour, clamped": ("nearest, own - 1", "clamped.y * side + clamped.x"),
    "Nearest, by floats": ("nearest, scaled", "(int)scaled.y * side + (int)scaled.x"),
    "Bilinear": ("linear, scaled", "(int)scaled.y * side + (int)scaled.x"),
}


def main() -> None:
    with tempfile.NamedTemporaryFile() as stats:
        os.environ.update(QUADRILLE_STATS=stats.name, QUADRILLE_DEVICE="emulator")
        context = cl.Context(cl.get_platforms()[0].get_devices())
        queue, flags = cl.CommandQueue(context), cl.mem_flags.COPY_HOST_PTR
        pixels = np.random.default_rng(1).random((SIDE, SIDE, 4), np.float32)
        buffers = [cl.Buffer(context, flags, hostbuf=pixels) for _ in range(2)]
        print("| Format | Read | Image | Buffer |\n|---|---|--:|--:|")
        for order, channel, pixel, color, decode in FORMATS:
            form = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, channel))
            image = cl.create_image(context, flags, form, (SIDE, SIDE), hostbuf=pixels)
            for name, (arguments, index) in READS.items():
                sampled = f"read_imagef(image, {arguments})" + (".x" if color == "float" else "")
                cells = []
                for read in (sampled, decode.format(f"buffer[{index}]")):
                    program = cl.Program(context, SOURCE.format(pixel=pixel, color=color, read=read)).build()
                    cl.Kernel(program, "k")(queue, (SIDE, SIDE), None, image, *buffers).wait()
                    launch = json.loads(Path(stats.name).read_text().splitlines()[-1])
                    cells.append(f"{launch['slots']:,} ({16 * launch['instructions'] / SIDE**2:.0f})")
                print(f"| `{order}` `{channel}` | {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Images and samplers against the specification's formulas, written again with numpy."""

import itertools
import subprocess

import numpy as np
import pyopencl as cl
import pytest
from test_api import error_of

Flags, Status, Object = cl.mem_flags, cl.status_code, cl.mem_object_type
Order, Type, Addressing, Filter = cl.channel_order, cl.channel_type, cl.addressing_mode, cl.filter_mode

# The type of a channel in memory, and the letters of the builtins that reach it.
TYPES = {
    "SNORM_INT8": (np.int8, "f"),
    "SNORM_INT16": (np.int16, "f"),
    "UNORM_INT8": (np.uint8, "f"),
    "UNORM_INT16": (np.uint16, "f"),
    "SIGNED_INT8": (np.int8, "i"),
    "SIGNED_INT16": (np.int16, "i"),
    "SIGNED_INT32": (np.int32, "i"),
    "UNSIGNED_INT8": (np.uint8, "ui"),
    "UNSIGNED_INT16": (np.uint16, "ui"),
    "UNSIGNED_INT32": (np.uint32, "ui"),
    "HALF_FLOAT": (np.float16, "f"),
    "FLOAT": (np.float32, "f"),
}
PACKED = {"UNORM_SHORT_565": (5, 6, 5), "UNORM_SHORT_555": (5, 5, 5), "UNORM_INT_101010": (10, 10, 10)}
COLORS = {"f": ("float4", np.float32), "i": ("int4", np.int32), "ui": ("uint4", np.uint32)}
# The stored channel that each of red, green, blue and alpha comes from.
ORDERS = {"R": "0---", "A": "---0", "RG": "01--", "RA": "0--1", "RGB": "012-", "RGBA": "0123", "BGRA": "2103"}
ORDERS |= {"ARGB": "1230", "ABGR": "3210", "INTENSITY": "0000", "LUMINANCE": "000-"}
# The kind of object, its size, and how many of its coordinates are sampled.
SHAPES = {
    "image1d_t": (Object.IMAGE1D, (7,), 1),
    "image1d_array_t": (Object.IMAGE1D_ARRAY, (6, 3), 1),
    "image2d_t": (Object.IMAGE2D, (8, 5), 2),
    "image2d_array_t": (Object.IMAGE2D_ARRAY, (5, 4, 3), 2),
    "image3d_t": (Object.IMAGE3D, (4, 3, 5), 3),
}
ARGB = 0x10B7  # pyopencl has no name for it.
RGBA8 = cl.ImageFormat(Order.RGBA, Type.UNORM_INT8)


def create(context, format, kind, size, flags=0, host=None, pitches=(0, 0), buffer=None):
    description = cl.ImageDescriptor()
    description.image_type, description.shape, description.pitches = kind, size, pitches
    description.array_size, description.num_mip_levels, description.num_samples = size[-1], 0, 0
    description.buffer = buffer
    image = cl.Image.__new__(cl.Image)
    cl.Image._custom_init(image, context, flags, format, description, host)
    return image


def upload(context, array):
    return cl.Buffer(context, Flags.COPY_HOST_PTR, hostbuf=np.ascontiguousarray(array))


def read(queue, memory, like, size=None):
    array = np.empty_like(like)
    # `enqueue_copy` does not know every kind of image.
    cl._cl._enqueue_read_image(queue, memory, (0,), size, array) if size else cl.enqueue_copy(queue, array, memory)
    return array


def build(context, source, through=None):
    """From source, or through SPIR-V for a target at a level of optimisation."""
    if not through:
        return cl.Program(context, source).build("-cl-std=CL3.0")
    clang = f"clang-15 -x cl -cl-std=CL2.0 -c -emit-llvm -Xclang -no-opaque-pointers -target {through} - -o -"
    bitcode = subprocess.check_output(clang.split(), input=source.encode())
    return cl.Program(context, subprocess.check_output(["llvm-spirv-15", "-", "-o", "-"], input=bitcode)).build()


class Format:
    def __init__(self, order, name):
        self.cl = cl.ImageFormat(ARGB if order == "ARGB" else getattr(Order, order), getattr(Type, name))
        self.sources, self.bits = ORDERS[order], PACKED.get(name)
        self.channels = int(max(self.sources)) + 1
        self.dtype, self.letters = TYPES.get(name, (np.uint32 if "101010" in name else np.uint16, "f"))
        self.one = np.iinfo(self.dtype).max if "NORM" in name else None
        if self.bits:
            self.one, self.shifts = (1 << np.array(self.bits)) - 1, np.array([sum(self.bits[1:]), self.bits[2], 0])

    def random(self, rng, size):
        shape = (*size[::-1], 1 if self.bits else self.channels)
        if np.issubdtype(self.dtype, np.floating):
            return rng.uniform(-4, 4, shape).astype(self.dtype)
        return rng.integers(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max, shape, self.dtype, endpoint=True)

    def decode(self, stored):
        stored = stored >> self.shifts & self.one if self.bits else stored
        values = stored.astype(np.float64) if self.one is None else np.maximum(stored / self.one, -1)
        absent = np.zeros_like(values[..., 0])
        channels = [
            absent + (place == 3) if it == "-" else values[..., int(it)] for place, it in enumerate(self.sources)
        ]
        return np.stack(channels, -1)

    def encode(self, colors):
        values = colors[..., [self.sources.index(str(channel)) for channel in range(self.channels)]]
        if np.issubdtype(self.dtype, np.floating):
            return values.astype(self.dtype)
        if self.one is not None:
            values = np.rint(np.nan_to_num(values).clip(-2, 2) * np.float32(self.one))
        if self.bits:
            return (values.clip(0, self.one).astype(np.int64) << self.shifts).sum(-1, keepdims=True).astype(self.dtype)
        return values.astype(np.int64).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max).astype(self.dtype)


def sample(format, stored, sampled, at, normalized, addressing, filter):
    """One colour, by section 8.2 of OpenCL 1.2."""
    size, choices = stored.shape[-2::-1], []
    for axis, (s, n) in enumerate(zip(at, size)):
        if axis >= sampled:
            choices.append([(int(np.clip(np.rint(s), 0, n - 1)), 1)])
            continue
        s = {Addressing.REPEAT: s - np.floor(s), Addressing.MIRRORED_REPEAT: abs(s - 2 * np.rint(s / 2))}.get(
            addressing, s
        )
        u = float(s * np.float32(n) if normalized else s)
        first, weight = divmod(u - 0.5, 1)
        pixels = [(first, 1 - weight), (first + 1, weight)] if filter == Filter.LINEAR else [(u // 1, 1)]
        wrap = {Addressing.REPEAT: lambda i, n: i % n, Addressing.CLAMP: lambda i, n: i}
        choices.append([(wrap.get(addressing, lambda i, n: min(max(i, 0), n - 1))(int(i), n), w) for i, w in pixels])
    color = 0
    for corner in itertools.product(*choices):
        place, weights = zip(*corner)
        is_inside = all(0 <= i < n for i, n in zip(place, size))
        color += np.prod(weights) * format.decode(stored[place[::-1]] if is_inside else 0 * stored[(0,) * len(size)])
    return color


def test_every_format_is_read_written_and_filled_exactly(context, queue):
    source = "".join(
        f"""kernel void k_{letters}(read_only image1d_t in, global {color}* out, global {color}* colors,
                                   write_only image1d_t written) {{
            int x = get_global_id(0);
            out[x] = read_image{letters}(in, x);
            write_image{letters}(written, x, colors[x]);
        }}"""
        for letters, (color, _) in COLORS.items()
    )
    kernels, rng = {it.function_name: it for it in build(context, source).all_kernels()}, np.random.default_rng(1)
    listed = cl.get_supported_image_formats(context, Flags.READ_WRITE, Object.IMAGE1D)
    formats = [Format(order, name) for order in ORDERS for name in [*TYPES, *PACKED]]
    formats = [format for format in formats if format.cl in listed]
    assert len(formats) == len(listed) == 87
    for format in formats:
        dtype, stored = COLORS[format.letters][1], format.random(rng, (64,))
        if dtype == np.float32:
            colors = rng.uniform(-1.1, 1.1, (64, 4)).astype(dtype)
            colors[:6] = np.array([[0, 1, -1, 0.5, np.inf, -np.inf]]).T
            if format.one is not None:
                colors[6:32] = (rng.integers(0, 31, (26, 1)) + 0.5) / np.max(format.one)
                colors[32], stored[0], stored[1] = np.nan, np.iinfo(format.dtype).max, np.iinfo(format.dtype).min
        else:
            colors = (rng.integers(-(2**31), 2**31, (64, 4)) >> rng.integers(0, 32, (64, 4))).astype(dtype)
        image = create(context, format.cl, Object.IMAGE1D, (64,), Flags.COPY_HOST_PTR, stored)
        written, out = create(context, format.cl, Object.IMAGE1D, (64,)), upload(context, colors)
        kernels[f"k_{format.letters}"](queue, (64,), None, image, out, upload(context, colors), written)
        got, expected = read(queue, out, colors), format.decode(stored).astype(dtype)
        # Every quotient by 255 is the nearest float. Another may be its neighbour.
        is_exact = (np.max(format.one) in (None, 255)) | np.isin(expected, [-1, 0, 1])
        assert (np.abs(got.view(np.int32) - expected.view(np.int32)) <= ~is_exact).all(), format.cl
        for x, color in enumerate(colors):
            cl.enqueue_fill_image(queue, image, color, (x,), (1,))
        for result in (written, image):
            np.testing.assert_array_equal(read(queue, result, stored, (64,)), format.encode(colors), str(format.cl))


@pytest.mark.parametrize(("shape", "through"), list(zip(SHAPES, [None, "spir -O2", None, "spir64 -O2", None])))
def test_every_sampler(context, queue, shape, through):
    kind, size, sampled = SHAPES[shape]
    at = "at[i]." + ["x", "xy", "xyzw"][len(size) - 1]
    source = f"""
        float4 look({shape} image, sampler_t sampler, global float4* at, int i) {{
            return read_imagef(image, sampler, {at});
        }}
        kernel void k({shape} image, sampler_t sampler, global float4* at, global float4* out) {{
            out[get_global_id(0)] = look(image, sampler, at, get_global_id(0));
        }}"""
    kernel, rng = build(context, source, through).k, np.random.default_rng(2)
    formats = itertools.cycle([Format("RGBA", "FLOAT"), Format("R", "UNORM_INT8"), Format("RA", "SNORM_INT16")])
    modes = [Addressing.NONE, Addressing.CLAMP_TO_EDGE, Addressing.CLAMP]
    modes = [(False, it) for it in modes] + [
        (True, it) for it in [*modes, Addressing.REPEAT, Addressing.MIRRORED_REPEAT]
    ]
    for ((normalized, addressing), filter), format in zip(
        itertools.product(modes, [Filter.NEAREST, Filter.LINEAR]), formats
    ):
        stored = format.random(rng, size)
        image = create(context, format.cl, kind, size, Flags.COPY_HOST_PTR, stored)
        points = np.concatenate([rng.uniform(-0.3, 1.3, (40, 4)), rng.integers(-16, 24, (24, 4)) / 8])
        points[:, sampled if normalized else 0 :] *= (*size, 1, 1, 1)[sampled if normalized else 0 : 4]
        points = np.concatenate([points, [[np.nan] * 4, [np.inf] * 4, [-1e30] * 4]]).astype(np.float32)
        out, sampler = upload(context, points), cl.Sampler(context, normalized, addressing, filter)
        kernel(queue, (len(points),), None, image, sampler, upload(context, points), out)
        expected = [sample(format, stored, sampled, point, normalized, addressing, filter) for point in points[:-3]]
        message = f"{format.cl} {normalized} {Addressing.to_string(addressing)} {Filter.to_string(filter)}"
        np.testing.assert_allclose(read(queue, out, points)[:-3], expected, atol=4e-6, rtol=0, err_msg=message)


@pytest.mark.parametrize("through", [None, "spir -O0", "spir -O2", "spir64 -O0"])
def test_images_chosen_at_run_time_queries_and_stray_writes(context, queue, through):
    source = """
        constant sampler_t border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST | CLK_NORMALIZED_COORDS_FALSE;
        kernel void k(image2d_t a, image2d_t b, read_write image3d_t sums, image1d_array_t c, global int* facts) {
            int4 at = (int4)(get_global_id(0), get_global_id(1), 1, 0) - (int4)(1, 1, 0, 0);
            uint4 pixel;
            if (at.x & 1) pixel = read_imageui(a, border, at.xy); else pixel = read_imageui(b, border, at.xy);
            write_imageui(sums, at, pixel);
            atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item);
            write_imageui(sums, at, read_imageui(sums, at) + 100);
            if (at.x == 0 && at.y == 0) {
                vstore4(get_image_dim(sums), 0, facts);
                vstore4((int4)(get_image_dim(b), get_image_array_size(c), get_image_width(c)), 1, facts);
                vstore2((int2)(get_image_channel_order(a), get_image_channel_data_type(b)), 4, facts);
            }
        }"""
    a, b = np.arange(12, dtype=np.uint8).reshape(3, 4), np.arange(50, 56, dtype=np.uint16).reshape(2, 3)
    sums = np.zeros((2, 3, 4), np.uint32)
    images = [
        create(context, cl.ImageFormat(Order.R, name), kind, it.shape[::-1], Flags.COPY_HOST_PTR, it)
        for name, kind, it in [
            (Type.UNSIGNED_INT8, Object.IMAGE2D, a),
            (Type.UNSIGNED_INT16, Object.IMAGE2D, b),
            (Type.UNSIGNED_INT32, Object.IMAGE3D, sums),
            (Type.UNSIGNED_INT8, Object.IMAGE1D_ARRAY, a),
        ]
    ]
    facts = cl.Buffer(context, 0, 40)
    build(context, source, through).k(queue, (7, 6), None, *images, facts)
    sums[1] = 100 + np.where(np.arange(4) % 2, a, np.pad(b, (0, 1)))
    np.testing.assert_array_equal(read(queue, images[2], sums, (4, 3, 2)), sums)
    assert read(queue, facts, np.zeros(10, np.int32)).tolist() == [4, 3, 2, 0, 3, 2, 3, 4, Order.R, Type.UNSIGNED_INT16]


def test_images_share_a_buffer(context, queue):
    source = """kernel void k(image1d_buffer_t in, write_only image2d_t out) {
        write_imagef(out, (int2)(get_global_id(0), get_global_id(1)), read_imagef(in, (int)get_global_id(0)).wzyx);
    }"""
    pixels, rows = np.arange(20, dtype=np.uint8).reshape(5, 4), np.full((3, 7, 4), 9, np.uint8)
    first, second = upload(context, pixels), upload(context, rows)
    line = create(context, RGBA8, Object.IMAGE1D_BUFFER, (5,), buffer=first)
    plane = create(context, RGBA8, Object.IMAGE2D, (5, 3), pitches=(28, 0), buffer=second)
    build(context, source).k(queue, (8, 4), None, line, plane)
    rows[:, :5] = pixels[:, ::-1]
    np.testing.assert_array_equal(read(queue, second, rows), rows)


@pytest.mark.parametrize("shape", ["image1d_array_t", "image2d_t", "image3d_t"])
def test_transfers_and_maps_touch_only_their_boxes(context, queue, shape):
    kind, size, _ = SHAPES[shape]
    room = np.random.default_rng(3).integers(0, 2**32, [n + 2 for n in size[::-1]], np.uint32)
    host, pitches = room[tuple(slice(n) for n in size[::-1])], (*room.strides[-2::-1], 0)[:2]
    if kind == Object.IMAGE1D_ARRAY:
        pitches = (pitches[0],) * 2
    image, other = (
        create(context, RGBA8, kind, size, Flags.USE_HOST_PTR, room, pitches),
        create(context, RGBA8, kind, size),
    )
    assert (image.row_pitch, image.slice_pitch) == pitches
    zero, one, region = ((n,) * len(size) for n in range(3))
    low, high, before = (slice(2),) * len(size), (slice(1, 3),) * len(size), room.copy()

    buffer = cl.Buffer(context, 0, 64)
    cl._cl._enqueue_copy_image_to_buffer(queue, image, buffer, zero, region, 8)
    cl._cl._enqueue_copy_buffer_to_image(queue, buffer, other, 8, zero, region)
    cl._cl._enqueue_copy_image(queue, other, image, zero, one, region)
    mapped, _, *stated = cl.enqueue_map_image(queue, image, cl.map_flags.WRITE, one, region, 1, np.uint32)
    assert (mapped.ctypes.data, tuple(stated)) == (room[high].ctypes.data, pitches)
    before[high] = before[low].copy()
    np.testing.assert_array_equal(room, before)
    expected = host.copy()
    expected[high], room[...] = 5, 5
    mapped.base.release(queue)
    np.testing.assert_array_equal(read(queue, image, expected, size), expected)


def test_bad_arguments_get_their_errors(context, queue):
    flat, host, buffer = Object.IMAGE2D, np.zeros(64, np.uint32), cl.Buffer(context, 0, 64)
    image, copy = create(context, RGBA8, flat, (4, 4), Flags.READ_ONLY), Flags.COPY_HOST_PTR
    gray = create(context, cl.ImageFormat(Order.R, Type.FLOAT), flat, (4, 4))
    kernel = build(context, "kernel void k(write_only image2d_t a, image3d_t b, global int* c, sampler_t d) {}").k
    box = {"src_origin": (0, 0), "dest_origin": (1, 1), "region": (2, 2)}
    calls = {
        "INVALID_IMAGE_FORMAT_DESCRIPTOR": [
            lambda: create(context, cl.ImageFormat(Order.RGB, Type.FLOAT), flat, (4, 4))
        ],
        "IMAGE_FORMAT_NOT_SUPPORTED": [
            lambda: create(context, cl.ImageFormat(Order.sRGBA, Type.UNORM_INT8), flat, (4, 4))
        ],
        "INVALID_IMAGE_SIZE": [
            lambda: create(context, RGBA8, flat, (0, 4)),
            lambda: create(context, RGBA8, flat, (2**62, 4)),
            lambda: create(context, RGBA8, flat, (4, 5), buffer=buffer),
            lambda: create(context, RGBA8, flat, (4, 2), pitches=(2**40, 0), buffer=buffer),
        ],
        "INVALID_IMAGE_DESCRIPTOR": [
            lambda: create(context, RGBA8, flat, (4, 4), copy, host, (12, 0)),
            lambda: create(context, RGBA8, flat, (4, 4), copy, host, (18, 0)),
            lambda: create(context, RGBA8, flat, (4, 4), pitches=(16, 0)),
            lambda: create(context, RGBA8, Object.IMAGE3D, (2, 2, 2), copy, host, (8, 8)),
            lambda: create(context, RGBA8, Object.IMAGE1D_BUFFER, (4,)),
            lambda: create(context, RGBA8, flat, (4, 4), buffer=image),
        ],
        "INVALID_VALUE": [
            lambda: cl.enqueue_copy(queue, host, image, origin=(1, 0), region=(4, 1)),
            lambda: cl.enqueue_copy(queue, image, host, origin=(2**64 - 1, 0), region=(2, 1)),
            lambda: cl.enqueue_copy(queue, host, image, origin=(0, 0), region=(4, 2), pitches=(8,)),
            lambda: cl.enqueue_copy(queue, buffer, image, offset=4, origin=(0, 0), region=(4, 4)),
            lambda: cl.enqueue_fill_image(queue, image, host, (0, 0, 1), (1, 1, 1)),
            lambda: cl.Sampler(context, False, Filter.LINEAR, Filter.LINEAR),
        ],
        "IMAGE_FORMAT_MISMATCH": [lambda: cl.enqueue_copy(queue, image, gray, **box)],
        "MEM_COPY_OVERLAP": [lambda: cl.enqueue_copy(queue, image, image, **box)],
        "INVALID_ARG_VALUE": [lambda: kernel.set_arg(0, image), lambda: kernel.set_arg(1, image)],
        "INVALID_MEM_OBJECT": [
            lambda: kernel.set_arg(0, buffer),
            lambda: kernel.set_arg(2, image),
            lambda: cl.enqueue_fill_buffer(queue, image, np.int32(0), 0, 4),
        ],
        "INVALID_SAMPLER": [lambda: kernel.set_arg(3, buffer)],
    }
    for name, group in calls.items():
        assert [Status.to_string(error_of(call)) for call in group] == [name] * len(group)

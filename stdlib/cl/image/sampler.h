// From coordinates to pixels. No coordinate leads outside the image, whatever the sampler.

#define ADDRESSING(sampler) ((sampler) & 14)
#define HAS_BORDER(sampler) (ADDRESSING(sampler) == CLK_ADDRESS_CLAMP)
#define REPEATS(sampler) (ADDRESSING(sampler) == CLK_ADDRESS_REPEAT)

#define IMAGE_PARAMS uint format, global uchar *pixels, int width, int height, int depth, int pitch
#define IMAGE format, pixels, width, height, depth, pitch
#define IS_INSIDE(at) (((uint)at.x < (uint)width) & ((uint)at.y < (uint)height) & ((uint)at.z < (uint)depth))
#define INDEX(x, y, z) (((uint)(z) * height + (y)) * pitch + (x))

ROUTINE int4 __image_fetch(IMAGE_PARAMS, uint sampler, int3 at) {
    int3 nearest = clamp(at, (int3)0, (int3)(width, height, depth) - 1);
    int4 stored = __image_load(format, pixels, INDEX(nearest.x, nearest.y, nearest.z));
    bool is_moved = (nearest.x != at.x) | (nearest.y != at.y) | (nearest.z != at.z);
    return HAS_BORDER(sampler) & is_moved ? 0 : stored;
}

ROUTINE void __image_write(IMAGE_PARAMS, int3 at, int4 color) {
    if (IS_INSIDE(at)) __image_store(format, pixels, INDEX(at.x, at.y, at.z), __image_from_rgba(format, color));
}

// A coordinate in pixels.
ROUTINE float __image_position(uint sampler, int size, float s) {
    if (!(sampler & CLK_NORMALIZED_COORDS_TRUE)) return s;
    if (REPEATS(sampler)) s = ieee(s - floor(s));
    if (ADDRESSING(sampler) == CLK_ADDRESS_MIRRORED_REPEAT) s = fabs(ieee(s - 2 * rint(0.5f * s)));
    return ieee(s * (float)size);
}

// Between 0 and size, even for NaN. The bits of positive floats are ordered as their values.
INLINE static float limited(float u, int size) { return as_float(clamp(as_int(u), 0, as_int((float)size))); }

// The pixel that holds a coordinate, from -1 to size.
ROUTINE int __image_nearest(uint sampler, int size, float s) {
    float u = __image_position(sampler, size, s);
    int pixel = (int)limited(u, size);
    if (REPEATS(sampler)) return pixel == size ? 0 : pixel;
    return HAS_BORDER(sampler) & (u < 0) ? -1 : pixel;
}

// The two pixels around a coordinate, and the bits of the second's weight.
ROUTINE int3 __image_neighbours(uint sampler, int size, float s) {
    float u = __image_position(sampler, size, s) - 0.5f, inside = limited(u, size);
    int first = (int)inside;
    float weight = inside - (float)first;
    if ((HAS_BORDER(sampler) | REPEATS(sampler)) & (u < 0)) first = -1, weight = as_float(max(as_int(u + 1), 0));
    int second = first + 1;
    if (REPEATS(sampler)) first = first < 0 ? size - 1 : first, second = second == size ? 0 : second;
    return (int3)(first, second, as_int(weight));
}

// Only the first `axes` coordinates are sampled. `layer` has the others.
ROUTINE int4 __image_sample(IMAGE_PARAMS, uint sampler, int axes, float3 at, int3 layer) {
    int x = __image_nearest(sampler, width, at.x);
    int y = axes > 1 ? __image_nearest(sampler, height, at.y) : layer.y;
    int z = axes > 2 ? __image_nearest(sampler, depth, at.z) : layer.z;
    return __image_fetch(IMAGE, sampler, (int3)(x, y, z));
}

// The difference of two floats may overflow, or swamp the smaller. That of two whole numbers is quicker.
ROUTINE float4 __image_blend(uint format, float4 first, float4 second, float weight) {
    return IS_FLOAT(format) ? mad(second, weight, first * (1 - weight)) : mad(second - first, weight, first);
}

#define PIXEL(x, y, z) __image_to_float(format, __image_fetch(IMAGE, sampler, (int3)(x, y, z)))
#define ALONG_X(y, z) __image_blend(format, PIXEL(xs.s0, y, z), PIXEL(xs.s1, y, z), as_float(xs.s2))
#define ALONG_Y(z) __image_blend(format, ALONG_X(ys.s0, z), ALONG_X(ys.s1, z), as_float(ys.s2))

ROUTINE float4 __image_filter(IMAGE_PARAMS, uint sampler, int axes, float3 at, int3 layer) {
    if (!(sampler & CLK_FILTER_LINEAR)) return __image_to_float(format, __image_sample(IMAGE, sampler, axes, at, layer));
    int3 xs = __image_neighbours(sampler, width, at.x);
    if (axes == 1) return ALONG_X(layer.y, 0);
    int3 ys = __image_neighbours(sampler, height, at.y);
    if (axes == 2) return ALONG_Y(layer.z);
    int3 zs = __image_neighbours(sampler, depth, at.z);
    return __image_blend(format, ALONG_Y(zs.s0), ALONG_Y(zs.s1), as_float(zs.s2));
}

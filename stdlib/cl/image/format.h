// Pixels in memory, and their conversion to and from colours. `stored` channels are in the order of memory.

#define ORDER(format) ((format) >> 16)
#define TYPE(format) ((format) & 0xffff)

#define IS_FLOAT(format) (TYPE(format) >= CLK_HALF_FLOAT)
#define HAS_TWO_CHANNELS(format) ((ORDER(format) == CLK_RG) | (ORDER(format) == CLK_RA))
#define HAS_FOUR_CHANNELS(format) (IN_RANGE(ORDER(format), CLK_RGBA, CLK_ARGB + 1) | (ORDER(format) == CLK_ABGR))

// M(OpenCL's type, the type of a channel in memory)
#define WHOLE_CHANNELS(M) \
    case CLK_SNORM_INT8: M(CLK_SIGNED_INT8, char) \
    case CLK_SNORM_INT16: M(CLK_SIGNED_INT16, short) \
    case CLK_UNORM_INT8: M(CLK_UNSIGNED_INT8, uchar) \
    case CLK_UNORM_INT16: case CLK_HALF_FLOAT: M(CLK_UNSIGNED_INT16, ushort) \
    default: M(CLK_SIGNED_INT32, int)
// M(OpenCL's type, the type of a pixel in memory, the bits of red and of blue, those of green)
#define PACKED_CHANNELS(M) \
    M(CLK_UNORM_SHORT_565, ushort, 5, 6) M(CLK_UNORM_SHORT_555, ushort, 5, 5) M(CLK_UNORM_INT_101010, uint, 10, 10)
// M(OpenCL's type, the number that stands for 1 in red and blue, and in green)
#define UNSIGNED_NORMALIZED(M) \
    M(CLK_UNORM_INT8, 255, 255) M(CLK_UNORM_INT16, 65535, 65535) M(CLK_UNORM_SHORT_565, 31, 63) \
    M(CLK_UNORM_SHORT_555, 31, 31) M(CLK_UNORM_INT_101010, 1023, 1023)
#define SIGNED_NORMALIZED(M) M(CLK_SNORM_INT8, 127, 127) M(CLK_SNORM_INT16, 32767, 32767)

#define LOAD_WHOLE(type, T) \
    case type: \
        if (HAS_FOUR_CHANNELS(format)) return convert_int4(((const global T##4 *)pixels)[index]); \
        if (HAS_TWO_CHANNELS(format)) return (int4)(convert_int2(((const global T##2 *)pixels)[index]), 0, 0); \
        return (int4)(((const global T *)pixels)[index], 0, 0, 0);
#define LOAD_PACKED(type, T, outer, green) \
    case type: \
        return (int4)((int3)(((const global T *)pixels)[index]) >> (int3)(outer + green, outer, 0), 0) & \
               (((int4)1 << (int4)(outer, green, outer, 0)) - 1);

ROUTINE int4 __image_load(uint format, const global uchar *pixels, uint index) {
    switch (TYPE(format)) {
        PACKED_CHANNELS(LOAD_PACKED)
        WHOLE_CHANNELS(LOAD_WHOLE)
    }
}

#define STORE_WHOLE(type, T) \
    case type: \
        if (HAS_FOUR_CHANNELS(format)) \
            ((global T##4 *)pixels)[index] = convert_##T##4(stored); \
        else if (HAS_TWO_CHANNELS(format)) \
            ((global T##2 *)pixels)[index] = convert_##T##2(stored.xy); \
        else \
            ((global T *)pixels)[index] = stored.x; \
        break;
#define STORE_PACKED(type, T, outer, green) \
    case type: \
        ((global T *)pixels)[index] = stored.x << (outer + green) | stored.y << outer | stored.z; \
        break;

ROUTINE void __image_store(uint format, global uchar *pixels, uint index, int4 stored) {
    switch (TYPE(format)) {
        PACKED_CHANNELS(STORE_PACKED)
        WHOLE_CHANNELS(STORE_WHOLE)
    }
}

// On the bits of integers or floats. Zeros become the border's colour.
ROUTINE int4 __image_to_rgba(uint format, int4 stored, int4 one) {
    switch (ORDER(format)) {
        case CLK_R: return (int4)(stored.x, 0, 0, one.w);
        case CLK_A: return (int4)(0, 0, 0, stored.x);
        case CLK_RG: return (int4)(stored.xy, 0, one.w);
        case CLK_RA: return (int4)(stored.x, 0, 0, stored.y);
        case CLK_RGB: return (int4)(stored.xyz, one.w);
        case CLK_BGRA: return stored.zyxw;
        case CLK_ARGB: return stored.yzwx;
        case CLK_ABGR: return stored.wzyx;
        case CLK_INTENSITY: return stored.xxxx;
        case CLK_LUMINANCE: return (int4)(stored.xxx, one.w);
        default: return stored;
    }
}

ROUTINE int4 __image_from_rgba(uint format, int4 color) {
    switch (ORDER(format)) {
        case CLK_RA: return color.xwww;
        case CLK_BGRA: return color.zyxw;
        case CLK_ARGB: return color.wxyz;
        case CLK_A:
        case CLK_ABGR: return color.wzyx;
        default: return color;
    }
}

// Normalised channels stay whole numbers, so that a filter scales only its result.
ROUTINE float4 __image_to_float(uint format, int4 stored) {
    switch (TYPE(format)) {
        case CLK_FLOAT: return as_float4(stored);
        case CLK_HALF_FLOAT: return __from_half(convert_ushort4(stored));
        case CLK_SNORM_INT8: return __ir_convert(max(stored, -127), float4);
        case CLK_SNORM_INT16: return __ir_convert(max(stored, -32767), float4);
        default: return __ir_convert(stored, float4);
    }
}

// 1 / n in two parts, of which the first is a power of two. A sum that truncates needs a little more.
#define HIGH(n) (1.0f / (n + 1))
#define LOW(n) (IEEE ? (float)(1.0 / n - HIGH(n)) : (float)((1 + 0x1p-25) / n - HIGH(n)))
#define BY_CHANNEL(M, outer, green) (float4)(M(outer), M(green), M(outer), M(outer))
#define NORMALIZE(type, outer, green) \
    case type: return mad(stored, BY_CHANNEL(HIGH, outer, green), stored * BY_CHANNEL(LOW, outer, green));

ROUTINE float4 __image_normalize(uint format, float4 stored) {
    // Truncating this product happens to round each quotient to nearest.
    if (!IEEE && TYPE(format) == CLK_UNORM_INT8) return stored * (1.0f / 255);
    switch (TYPE(format)) {
        UNSIGNED_NORMALIZED(NORMALIZE)
        SIGNED_NORMALIZED(NORMALIZE)
        default: return stored;
    }
}

// The nearest integer to one * min(x, limit), or 0 if x is negative or NaN.
INLINE static int4 scaled(float4 x, float4 one, float limit) {
    int4 bits = as_uint4(x) > INFINITY_float ? 0 : min(as_int4(x), as_int(limit));
    float4 product = ieee(as_float4(bits) * one);
    if (IEEE) return __ir_convert(__ir_rint(product), int4);
    // A half goes up, and then back if the result is odd.
    int4 rounded = __ir_convert(product + 0.5f, int4);
    return as_int4(product - __ir_convert(rounded, float4)) == as_int(-0.5f) ? rounded & ~1 : rounded;
}

#define QUANTIZE_UNSIGNED(type, outer, green) case type: return scaled(color, BY_CHANNEL(, outer, green), 1);
#define QUANTIZE_SIGNED(type, one, green) \
    case type: { \
        int4 magnitude = scaled(fabs(color), one, 2); \
        return clamp(as_int4(color) < 0 ? -magnitude : magnitude, -one - 1, one); \
    }

ROUTINE int4 __image_quantize(uint format, float4 color) {
    switch (TYPE(format)) {
        UNSIGNED_NORMALIZED(QUANTIZE_UNSIGNED)
        SIGNED_NORMALIZED(QUANTIZE_SIGNED)
        case CLK_HALF_FLOAT: return convert_int4(as_ushort4(__nearest_half(color)));
        default: return as_int4(color);
    }
}

// The format says whether the integers have a sign.
ROUTINE int4 __image_saturate(uint format, int4 color) {
    switch (TYPE(format)) {
        case CLK_SIGNED_INT8: return clamp(color, CHAR_MIN, CHAR_MAX);
        case CLK_SIGNED_INT16: return clamp(color, SHRT_MIN, SHRT_MAX);
        case CLK_UNSIGNED_INT8: return as_int4(min(as_uint4(color), (uint)UCHAR_MAX));
        case CLK_UNSIGNED_INT16: return as_int4(min(as_uint4(color), (uint)USHRT_MAX));
        default: return color;
    }
}

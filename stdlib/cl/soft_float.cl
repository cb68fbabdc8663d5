// The float operations that the QPU lacks. They rely on its rounding toward zero; only fma serves IEEE targets too.

#include "common.h"

#define magnitude(x) (as_int(x) & MAGNITUDE_float)
#define sign_of(x) (as_int(x) & SIGN_float)
#define binade(n) (((n) + BIAS_float) << 23)

// The nearest number of 11 bits. An estimate from the SFU becomes exact if the true result is that short, and the
// correction that follows is then zero: 6 / 3 is 2 and sqrt(9) is 3.
INLINE float __short_float(float x) { return as_float((as_uint(x) + 0x1000) & -0x2000); }

INLINE static float estimated_quotient(float x, float y) { return __short_float(x * __ir_approx_recip(y)); }

// For operands and a quotient of moderate size.
INLINE float __soft_relaxedfdiv_f32(float x, float y) {
    float estimate = estimated_quotient(x, y);
    return estimate + (x - estimate * y) * __ir_approx_recip(y);
}

// Divides the significands, then applies the exponents in the order that cannot overflow too soon.
OUTLINE static float extreme_quotient(float x, float y) {
    float a = as_float((as_int(x) & FRACTION_float) | binade(-1));
    float b = as_float((as_int(y) & FRACTION_float) | ONE_float);
    float q = __soft_relaxedfdiv_f32(a, b);
    int up = as_int(x) & INFINITY_float, down = INFINITY_float - (as_int(y) & INFINITY_float);
    int result = as_int(q * as_float(max(up, down)) * as_float(min(up, down)));
    bool invalid = (abs_diff(up, down) == INFINITY_float) | (max(magnitude(x), magnitude(y)) > INFINITY_float);
    return as_float(invalid ? NAN_float : result | (sign_of(x) ^ sign_of(y)));
}

INLINE float __soft_fdiv_f32(float x, float y) {
    float result = __soft_relaxedfdiv_f32(x, y), estimate = estimated_quotient(x, y);
    // Bit 30 of the sum is set for magnitudes from 2^-63 to 2^65.
    bool moderate = (as_uint(x) + 0x20000000) & (as_uint(estimate) + 0x20000000) & 0x40000000;
    return moderate ? result : extreme_quotient(x, y);
}

// `positive` is x, or anything finite if x is zero.
INLINE float __moderate_root(float x, float positive) {
    float inverse = __ir_approx_rsqrt(positive), estimate = __short_float(x * inverse);
    return estimate + (x - estimate * estimate) * (0.5f * inverse);
}

OUTLINE static float extreme_root(float x) {
    bool small = as_int(x) < ONE_float;
    float scaled = x * (small ? 0x1p64f : 0x1p-64f);
    float result = __moderate_root(scaled, scaled) * (small ? 0x1p-32f : 0x1p32f);
    int special = magnitude(x) < MIN_NORMAL_float ? sign_of(x) : as_int(x) < 0 ? NAN_float : as_int(x);
    return IN_RANGE(as_int(x), MIN_NORMAL_float, INFINITY_float) ? result : as_float(special);
}

INLINE float __soft_sqrt_f32(float x) {
    int positive = as_int(x) == 0 ? ONE_float : as_int(x);
    float result = __moderate_root(x, as_float(positive));
    return IN_RANGE(positive, binade(-100), binade(126)) ? result : extreme_root(x);
}

// x * y + z is exactly big + small + product.y. Truncating the two lesser terms first cannot carry the whole sum
// across a representable number.
INLINE float __soft_fma_f32(float x, float y, float z) {
    if (IEEE) return __integer_fma(x, y, z);
    float2 product = __exact_product(x, y);
    bool product_leads = magnitude(product.x) > magnitude(z);
    float big = product_leads ? product.x : z, small = product_leads ? z : product.x, sum = product.x + z;
    float result = sum + (small - (sum - big) + product.y);
    int largest = max(max(magnitude(x), magnitude(y)), magnitude(z)), least = min(magnitude(x), magnitude(y));
    // The chip's zeros are positive, and a sum is -0 only if z is.
    bool moderate = (largest < binade(62)) & !IN_RANGE(least, 1, binade(-39)) & (as_int(z) != SIGN_float);
    return moderate ? result : __integer_fma(x, y, z);
}

// A truncated sum between 2^23 and 2^24 is a floor.
INLINE static float floor_of_positive(float x) { return x + 0x1p23f - 0x1p23f; }

INLINE static float unless_integral(float x, float rounded) {
    return magnitude(x) < binade(23) ? as_float(as_int(rounded) | sign_of(x)) : x;
}

INLINE float __soft_floor_f32(float x) {
    float shift = as_int(x) < 0 ? 0x1p24f : 0x1p23f;
    return IN_RANGE(magnitude(x), 1, binade(23)) ? x + shift - shift : x;
}

INLINE float __soft_ceil_f32(float x) { return -__soft_floor_f32(-x); }
INLINE float __soft_trunc_f32(float x) { return unless_integral(x, floor_of_positive(fabs(x))); }

INLINE float __soft_rint_f32(float x) {
    float shifted = fabs(x) + 0.5f + 0x1p23f;
    bool tie = as_int(shifted - 0x1p23f - fabs(x)) == as_int(0.5f);
    return unless_integral(x, as_float(tie ? as_int(shifted) & ~1 : as_int(shifted)) - 0x1p23f);
}

INLINE float __soft_unsignedtofloat_i32_f32(uint x) {
    float halved = (float)(int)(x >> 1), whole = (float)(int)x;
    return (int)x < 0 ? halved + halved : whole;
}

INLINE uint __soft_floattounsigned_f32_i32(float x) { return (int)(as_int(x) >= binade(31) ? x - 0x1p32f : x); }

float __soft_unsignedtofloat_i64_f32(ulong x) {
    int zeros = clz(x);
    return as_float(x ? binade(62 - zeros) + (int)(x << zeros >> 40) : 0);
}

float __soft_signedtofloat_i64_f32(long x) { return as_float(as_int((float)abs(x)) | ((int)(x >> 32) & SIGN_float)); }

#define TO_LONG(type, F, S) \
    ulong __soft_floattounsigned_##type##_i64(F x) { \
        int exponent = (int)((as_##S(x) & MAGNITUDE_##F) >> FRACTION_BITS_##F) - BIAS_##F; \
        ulong significand = (ulong)as_##S(x) << (63 - FRACTION_BITS_##F) | 1UL << 63; \
        return exponent < 0 ? 0 : significand >> (63 - exponent); \
    } \
    long __soft_floattosigned_##type##_i64(F x) { \
        ulong size = __soft_floattounsigned_##type##_i64(x); \
        return as_##S(x) < 0 ? -size : size; \
    }
TO_LONG(f32, float, int)
TO_LONG(f64, double, long)

// The float operations that the QPU lacks. Unless they ask for IEEE, they rely on rounding toward zero.
// Those named ieee are correctly rounded, and the native quotient and root are within three units.

#include "common.h"

#define magnitude(x) (as_int(x) & MAGNITUDE_float)
#define sign_of(x) (as_int(x) & SIGN_float)
#define binade(n) (((n) + BIAS_float) << 23)

// The nearest number of 11 bits. An estimate from the SFU becomes exact if the true result is that short, and the
// correction that follows is then zero: 6 / 3 is 2 and sqrt(9) is 3.
INLINE float __short_float(float x) { return as_float((as_uint(x) + 0x1000) & -0x2000); }

INLINE static float estimated_quotient(float x, float y) { return __short_float(x * __ir_approx_recip(y)); }

// For operands and a quotient of moderate size.
INLINE static float moderate_quotient(float x, float y) {
    float estimate = estimated_quotient(x, y);
    return estimate + (x - estimate * y) * __ir_approx_recip(y);
}

// The full profile bounds even a quotient so small that its correction would flush, so the divisor's exponent is
// applied last.
INLINE float __soft_relaxedfdiv_f32(float x, float y) {
    if (IEEE) {
        // Where the correction overflows or is NaN, as for a divisor of zero, the estimate is the better.
        float result = moderate_quotient(x, y);
        return fabs(result) < INFINITY ? result : x * __ir_approx_recip(y);
    }
    float scale = as_float(~as_int(y) & INFINITY_float);
    return FULL_PROFILE ? moderate_quotient(x, y * scale) * scale : moderate_quotient(x, y);
}

// Significands whose quotient lies between a quarter and one.
#define dividend_of(x) as_float((as_int(x) & FRACTION_float) | binade(-1))
#define divisor_of(y) as_float((as_int(y) & FRACTION_float) | ONE_float)

// x / y from the quotient q of those. The exponents are applied in the order that cannot overflow too soon.
INLINE static float scaled_quotient(float x, float y, float q) {
    int up = as_int(x) & INFINITY_float, down = INFINITY_float - (as_int(y) & INFINITY_float);
    int result = as_int(q * as_float(max(up, down)) * as_float(min(up, down)));
    // Zero by zero and infinity by infinity.
    bool indeterminate = max(up, down) - min(up, down) == INFINITY_float;
    bool invalid = indeterminate | (max(magnitude(x), magnitude(y)) > INFINITY_float);
    return as_float(invalid ? NAN_float : result | ((as_int(x) ^ as_int(y)) & SIGN_float));
}

OUTLINE static float extreme_quotient(float x, float y) {
    return scaled_quotient(x, y, moderate_quotient(dividend_of(x), divisor_of(y)));
}

INLINE float __soft_fdiv_f32(float x, float y) {
    if (IEEE) return __nearest_quotient(x, y);
    float result = moderate_quotient(x, y), estimate = estimated_quotient(x, y);
    // Bit 30 of the sum is set for magnitudes from 2^-63 to 2^65.
    bool moderate = (as_uint(x) + 0x20000000) & (as_uint(estimate) + 0x20000000) & 0x40000000;
    return moderate ? result : extreme_quotient(x, y);
}

// The next float away from zero, by the mul ALU. Zero stays zero.
#define next_up(x) ((x) * 0x1.000002p0f)

// The true quotient is less than a unit above `below`, or a hair under it. The remainder of the significands, of
// which the low word is enough, tells whether it is past the middle. It is never just there.
INLINE float __soft_ieeediv_f32(float x, float y) {
    float a = dividend_of(x), b = divisor_of(y), below = __quotient(a, b);
    uint dividend = as_uint(a) << 23, significand = as_uint(b) & 0xffffff;
    if (as_int(below) < binade(-1)) dividend += dividend;
    int remainder = dividend - MUL24(as_uint(below) | MIN_NORMAL_float, significand);
    return scaled_quotient(x, y, remainder > (int)(significand >> 1) ? next_up(below) : below);
}

// `positive` is x, or anything finite if x is zero.
INLINE float __moderate_root(float x, float positive) {
    float inverse = __ir_approx_rsqrt(positive), estimate = __short_float(x * inverse);
    return estimate + (x - estimate * estimate) * (0.5f * inverse);
}

// As for the quotient.
INLINE static float nearest_root(float x) {
    float below = __root(x);
    uint square = as_uint(x) << 23, significand = (as_uint(below) | MIN_NORMAL_float) & 0xffffff;
    if (!(as_uint(x) & MIN_NORMAL_float)) square += square;
    return (int)(square - MUL24(significand, significand)) > (int)significand ? next_up(below) : below;
}

INLINE static float root_of(float x, float positive, bool to_nearest) {
    return to_nearest ? nearest_root(x) : __moderate_root(x, positive);
}

#define SQUARE_ROOT(name, to_nearest) \
    OUTLINE static float extreme_##name(float x) { \
        bool small = as_int(x) < ONE_float; \
        float scaled = x * (small ? 0x1p64f : 0x1p-64f); \
        float result = root_of(scaled, scaled, to_nearest) * (small ? 0x1p-32f : 0x1p32f); \
        int special = magnitude(x) < MIN_NORMAL_float ? sign_of(x) : as_int(x) == INFINITY_float ? as_int(x) : NAN_float; \
        return IN_RANGE(as_int(x), MIN_NORMAL_float, INFINITY_float) ? result : as_float(special); \
    } \
    INLINE float __soft_##name##_f32(float x) { \
        if (IEEE) return __nearest_root(x); \
        int positive = as_int(x) == 0 ? ONE_float : as_int(x); \
        float result = root_of(x, as_float(positive), to_nearest); \
        return IN_RANGE(positive, binade(-100), binade(126)) ? result : extreme_##name(x); \
    }
SQUARE_ROOT(sqrt, false)
SQUARE_ROOT(ieeesqrt, true)

// What `sum` lacks of x + y. It is exact if the sum was rounded to nearest.
INLINE static float sum_error(float x, float y, float sum) {
    bool x_leads = magnitude(x) > magnitude(y);
    return (x_leads ? y : x) - (sum - (x_leads ? x : y));
}

// x + y with its last bit set if it is inexact, so that adding it to something much larger rounds only once.
INLINE static float sticky_sum(float x, float y) {
    float sum = x + y;
    return as_int(sum_error(x, y, sum)) ? as_float(as_int(sum) | 1) : sum;
}

// x * y + z is exactly sum + error + product.y. Truncating the two lesser terms first cannot carry the whole across a
// representable number.
INLINE float __soft_fma_f32(float x, float y, float z) {
    if (IEEE) return __nearest_fma(x, y, z);
    float2 product = __exact_product(x, y);
    float sum = ieee(product.x + z), error = sum_error(product.x, z, sum);
    float result = ieee(sum + (STRICT ? sticky_sum(error, product.y) : error + product.y));
    int largest = max(max(magnitude(x), magnitude(y)), magnitude(z)), least = min(magnitude(x), magnitude(y));
    bool moderate = (largest < binade(62)) & !IN_RANGE(least, 1, binade(-39));
    // The chip's zeros are positive, and a sum is -0 only if both terms are.
    if (STRICT) result = as_float(as_int(result) | ((as_int(x) ^ as_int(y)) & sign_of(z)));
    return moderate & (STRICT | (as_int(z) != SIGN_float)) ? result : __integer_fma(x, y, z);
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

// Both terms are exact.
INLINE float __soft_ieeefromsigned_i32_f32(int x) { return ieee((float)(x & ~0xff) + (float)(x & 0xff)); }
INLINE float __soft_ieeefromunsigned_i32_f32(uint x) { return ieee((float)(int)(x >> 8) * 256 + (float)(x & 0xff)); }
float __soft_ieeefromsigned_i64_f32(long x) { return __adjusted_float(x, TO_NEAREST); }
float __soft_ieeefromunsigned_i64_f32(ulong x) { return __adjusted_float(x, TO_NEAREST); }

INLINE uint __soft_floattounsigned_f32_i32(float x) { return (int)(as_int(x) >= binade(31) ? x - 0x1p32f : x); }

float __soft_unsignedtofloat_i64_f32(ulong x) {
    int zeros = clz(x);
    // The lowest bit stands for all that the upper word leaves out.
    if (IEEE) return (float)((uint)(x << zeros >> 32) | ((uint)(x << zeros) != 0)) * as_float(binade(32 - zeros));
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

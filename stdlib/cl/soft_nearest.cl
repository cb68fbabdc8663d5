// Division, square root and fma for hardware that rounds to nearest and has denormals, as V3D does.
//
// Each has a short path for operands of moderate size and for zeros, and a routine for all others. A quotient or root
// is first found to within a unit. The remainder of the significands, of which the low word is enough, then tells
// whether a neighbour is nearer. It is never just as near.

#include "common.h"

#define magnitude(x) (as_int(x) & MAGNITUDE_float)
#define binade(n) (((n) + BIAS_float) << 23)
#define significand(x) ((as_uint(x) | MIN_NORMAL_float) & 0xffffff)

// Bit 30 is set if the magnitude of x is from 2^low up to 2^(low + 128).
#define window(x, low) (as_uint(x) + (uint)(binade(1) - binade(low)))

// Long division in two digits of 13 bits. Each estimate is at most one too small.
OUTLINE static float extreme_quotient(float x, float y) {
    int above = magnitude(x), below = magnitude(y), sign = (as_int(x) ^ as_int(y)) & SIGN_float;
    if ((max(above, below) >= INFINITY_float) | (min(above, below) == 0)) {
        bool invalid = (max(above, below) > INFINITY_float) | (above == below);
        return as_float(invalid ? NAN_float : above > below ? sign | INFINITY_float : sign);
    }
    int a = __normal_bits(x), b = __normal_bits(y);
    uint rest = significand(a), divisor = significand(b), quotient = 0;
    bool is_less = rest < divisor;
    if (is_less) rest += rest;
    float inverse = __low_reciprocal((float)(int)divisor) * 0x1p13f;
    for (int i = 0; i < 2; i++) {
        uint digit = (int)((float)(int)rest * inverse);
        rest = (rest << 13) - MUL24(digit, divisor);
        quotient = (quotient << 13) + digit;
    }
    if (rest >= divisor) rest -= divisor, quotient++;
    int exponent = (a >> 23) - (b >> 23) + BIAS_float - is_less;
    return as_float(__pack(sign != 0, exponent, quotient | (rest != 0), 26, 23, 8, TO_NEAREST));
}

// Only the rounding of rough * y keeps q from the true quotient, and by less than a unit. That cannot take it across a
// power of two, unless it is that power.
INLINE float __nearest_quotient(float x, float y) {
    float r = __ir_approx_recip(y);
    r *= 2 - y * r;
    float rough = x * r, q = rough + (x - rough * y) * r;
    // The exponents' lowest bits tell whether the dividend's significand was the smaller.
    uint dividend = as_uint(x) << 23;
    if (!((as_uint(x) ^ as_uint(y) ^ as_uint(q)) & MIN_NORMAL_float)) dividend += dividend;
    int remainder = dividend - MUL24(significand(q), significand(y)), limit = significand(y) >> 1;
    float result = as_float(as_int(q) - (limit - remainder >> 31) + (limit + remainder >> 31));
    bool is_zero = (as_uint(x) | as_uint(rough)) << 1 == 0, moderate = window(x, -60) & window(rough, -68) & 0x40000000;
    result = is_zero ? rough : result;
    return moderate | is_zero ? result : extreme_quotient(x, y);
}

// `positive` is x, or one if x is zero.
INLINE static float moderate_root(float x, float positive) {
    float inverse = __ir_approx_rsqrt(positive), rough = x * inverse;
    float root = rough + (x - rough * rough) * (0.5f * inverse);
    uint square = as_uint(x) << 23;
    if (!(as_uint(x) & MIN_NORMAL_float)) square += square;
    int limit = significand(root), remainder = square - MUL24(limit, limit);
    return as_float(as_int(root) - (limit - remainder >> 31) - (limit + remainder <= 0));
}

OUTLINE static float extreme_root(float x) {
    bool small = as_int(x) < ONE_float;
    float scaled = x * (small ? 0x1p64f : 0x1p-64f);
    float result = moderate_root(scaled, scaled) * (small ? 0x1p-32f : 0x1p32f);
    return IN_RANGE(as_int(x), 1, INFINITY_float) ? result : x >= 0 ? x : as_float(NAN_float);
}

INLINE float __nearest_root(float x) {
    int positive = as_int(x) == 0 ? ONE_float : as_int(x);
    float result = moderate_root(x, as_float(positive));
    return IN_RANGE(positive, binade(-100), binade(126)) ? result : extreme_root(x);
}

// x * y + z is exactly sum - excess + product.y. Rounding the two lesser terms first can matter only if that makes a
// tie, and then the result of it has at most three significant bits. `excess` and `rest` are never -0, so a sum of -0
// keeps its sign.
INLINE float __nearest_fma(float x, float y, float z) {
    float2 product = __split_product(x, y);
    float sum = product.x + z, from_z = sum - product.x, excess = (sum - from_z - product.x) + (from_z - z);
    float rest = excess - product.y, result = sum - rest;
    bool is_exact = (rest + product.y == excess) & (excess - rest == product.y), is_long = as_uint(rest) << 11;
    bool underflows = IN_RANGE(as_int(fmin(fabs(x), fabs(y))), 1, binade(-50));
    return (is_long | is_exact) & !underflows & (fabs(result) < INFINITY) ? result : __integer_fma(x, y, z);
}

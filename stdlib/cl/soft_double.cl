// IEEE 754 double arithmetic in integers, and the float fma that shares its addition.

#include "common.h"

#define magnitude(x) (as_long(x) & MAGNITUDE_double)
#define is_negative(x) (as_long(x) < 0)
#define exponent_field(x) ((int)(as_long(x) >> 32) & 0x7ff00000)
#define is_special(x) (exponent_field(x) == 0x7ff00000)

// The value significand * 2^(exponent - 61). Bit 0 of the significand may stand for anything nonzero below it.
typedef struct {
    bool negative;
    int exponent;
    ulong significand;
} Unpacked;

// Far below any sum of two exponents, so that a zero never leads an addition.
#define ZERO_EXPONENT (-8192)

// For a finite number. Bit 61 of the significand is its highest, except that loose_F leaves a denormal
// as it is.
#define UNPACK(F, S, U) \
    INLINE static Unpacked loose_##F(F x) { \
        int field = (int)(as_##U(x) >> FRACTION_BITS_##F) & (2 * BIAS_##F + 1); \
        ulong significand = (as_##U(x) & FRACTION_##F) | (U)min(field, 1) << FRACTION_BITS_##F; \
        return (Unpacked){as_##S(x) < 0, max(field, 1) - BIAS_##F, significand << (61 - FRACTION_BITS_##F)}; \
    } \
    INLINE static Unpacked unpack_##F(F x) { \
        Unpacked a = loose_##F(x); \
        int shift = clz(a.significand) - 2; \
        return (Unpacked){a.negative, a.significand ? a.exponent - shift : ZERO_EXPONENT, a.significand << shift}; \
    }
FLOAT_TYPES(UNPACK)

OUTLINE static ulong2 unpack_tiny(double x) {
    Unpacked a = unpack_double(x);
    return (ulong2)(a.exponent, a.significand);
}

// Like unpack_double, but a normal number does not pay for being normalized.
INLINE static Unpacked operand(double x) {
    Unpacked a = loose_double(x);
    if (exponent_field(x) != 0) return a;
    ulong2 tiny = unpack_tiny(x);
    return (Unpacked){a.negative, (int)tiny.x, tiny.y};
}

// For a significand below 2^63.
INLINE static ulong pack(Unpacked x, int fraction_bits, int exponent_bits, int mode) {
    int shift = clz(x.significand) - 1, field = x.exponent + (1 << (exponent_bits - 1)) - shift;
    field = x.significand ? field : 0;
    return __pack(x.negative, field, x.significand << shift, 62, fraction_bits, exponent_bits, mode);
}

OUTLINE static double extreme_double(bool negative, int exponent, ulong significand) {
    return as_double(pack((Unpacked){negative, exponent, significand}, 52, 11, TO_NEAREST));
}

// The usual case is a normal result whose significand moves up by less than a word.
INLINE static double to_double(bool negative, int exponent, ulong significand) {
    uint high = significand >> 32, low = significand, shift = clz(high) - 1;
    uint field = exponent + BIAS_double - shift;
    if ((high == 0) | (field >= 2 * BIAS_double)) return extreme_double(negative, exponent, significand);
    ulong aligned = upsample(high << shift | low >> 1 >> (31 - shift), low << shift);
    ulong rounded = (aligned + (0x1ff + ((uint)aligned >> 10 & 1))) >> 10;
    return as_double(rounded + upsample(field << 20 | (uint)negative << 31, 0u));
}

INLINE static ulong sticky_shift(ulong x, int count) {
    count = min(count, 63);
    return x >> count | (x >> count << count != x);
}

// For significands below 2^62.
INLINE static Unpacked sum(Unpacked x, Unpacked y) {
    bool x_leads = x.exponent >= y.exponent, negative = x_leads ? x.negative : y.negative;
    long big = x_leads ? x.significand : y.significand;
    long small = sticky_shift(x_leads ? y.significand : x.significand, abs(x.exponent - y.exponent));
    long total = x.negative == y.negative ? big + small : big - small;
    negative = total == 0 ? x.negative & y.negative : negative ^ (total < 0);
    return (Unpacked){negative, max(x.exponent, y.exponent), abs(total)};
}

// x * y + z where one of them is infinite or NaN.
#define SPECIAL_FMA(F, S, U) \
    INLINE static F special_fma_##F(F x, F y, F z) { \
        S a = as_##S(x) & MAGNITUDE_##F, b = as_##S(y) & MAGNITUDE_##F, c = as_##S(z) & MAGNITUDE_##F; \
        S infinity = ((as_##S(x) ^ as_##S(y)) & SIGN_##F) | INFINITY_##F; \
        bool overflows = max(a, b) == INFINITY_##F, cancels = as_##S(z) == (infinity ^ SIGN_##F); \
        bool invalid = (max(max(a, b), c) > INFINITY_##F) | (overflows & ((min(a, b) == 0) | cancels)); \
        return invalid ? as_##F(NAN_##F) : overflows ? as_##F(infinity) : z; \
    }
FLOAT_TYPES(SPECIAL_FMA)

OUTLINE float __integer_fma(float x, float y, float z) {
    Unpacked a = unpack_float(x), b = unpack_float(y);
    ulong product = (a.significand >> 38) * (b.significand >> 38) << 14;
    Unpacked total = sum((Unpacked){a.negative ^ b.negative, a.exponent + b.exponent + 1, product}, unpack_float(z));
    float result = as_float((uint)pack(total, 23, 8, DEFAULT_ROUNDING));
    return isfinite(x) & isfinite(y) & isfinite(z) ? result : special_fma_float(x, y, z);
}

OUTLINE static double special_fma(double x, double y, double z) { return special_fma_double(x, y, z); }

OUTLINE double __soft_fadd_f64(double x, double y) {
    if (is_special(x) | is_special(y)) return special_fma(x, 1, y);
    Unpacked total = sum(loose_double(x), loose_double(y));
    return to_double(total.negative, total.exponent, total.significand);
}

INLINE double __soft_fsub_f64(double x, double y) { return __soft_fadd_f64(x, -y); }

// The 128-bit product of two significands, as (low, high). Its unit is 2^-122.
INLINE static ulong2 wide_product(ulong x, ulong y) {
    ulong x0 = (uint)x, x1 = x >> 32, y0 = (uint)y, y1 = y >> 32;
    ulong low = x0 * y0, middle = x1 * y0 + x0 * y1 + (low >> 32);
    return (ulong2)(middle << 32 | (uint)low, x1 * y1 + (middle >> 32));
}

OUTLINE double __soft_fmul_f64(double x, double y) {
    if (is_special(x) | is_special(y)) return special_fma(x, y, 0);
    Unpacked a = operand(x), b = operand(y);
    ulong2 product = wide_product(a.significand, b.significand);
    return to_double(a.negative ^ b.negative, a.exponent + b.exponent + 3, product.y | (product.x != 0));
}

INLINE static ulong2 wide_sticky_shift(ulong2 x, int count) {
    if (count >= 64) x = (ulong2)(x.y | (x.x != 0), 0), count -= 64;
    count = min(count, 63);
    return (ulong2)(sticky_shift(x.x, count) | x.y << 1 << (63 - count), x.y >> count);
}

INLINE static ulong2 wide_negated_if(bool negate, ulong2 x) { return negate ? (ulong2)(-x.x, ~x.y + (x.x == 0)) : x; }

OUTLINE double __soft_fma_f64(double x, double y, double z) {
    if (is_special(x) | is_special(y) | is_special(z)) return special_fma(x, y, z);
    Unpacked a = operand(x), b = operand(y), c = operand(z);
    ulong2 product = wide_product(a.significand, b.significand), addend = (ulong2)(0, c.significand >> 3);
    int exponent = a.exponent + b.exponent;
    bool product_leads = exponent >= c.exponent, product_negative = a.negative ^ b.negative;
    ulong2 big = product_leads ? product : addend;
    ulong2 small = wide_sticky_shift(product_leads ? addend : product, abs(exponent - c.exponent));
    small = wide_negated_if(product_negative != c.negative, small);
    ulong2 total = (ulong2)(big.x + small.x, big.y + small.y + (big.x + small.x < big.x));
    bool negative = (product_leads ? product_negative : c.negative) ^ ((long)total.y < 0);
    total = wide_negated_if((long)total.y < 0, total);

    // Keeps the upper 63 bits, or all that there are.
    int excess = 65 - (int)clz(total.y);
    excess = (total.y == 0) & ((long)total.x >= 0) ? 0 : excess;
    negative = (total.x | total.y) == 0 ? product_negative & c.negative : negative;
    return to_double(negative, max(exponent, c.exponent) - 61 + excess, wide_sticky_shift(total, excess).x);
}

// Long division in digits of 14 bits. Each estimate is at most one too small, which the next digit makes up.
OUTLINE double __soft_fdiv_f64(double x, double y) {
    long above = magnitude(x), below = magnitude(y), sign = (as_long(x) ^ as_long(y)) & SIGN_double;
    if ((max(above, below) >= INFINITY_double) | (below == 0)) {
        bool invalid = (max(above, below) > INFINITY_double) | (above == below);
        return as_double(invalid ? NAN_double : above > below ? sign | INFINITY_double : sign);
    }
    Unpacked a = operand(x), b = operand(y);
    ulong rest = a.significand >> 9, divisor = b.significand >> 9, quotient = 0;
    float inverse = __low_reciprocal((float)(int)(divisor >> 24)) * 0x1p14f;
    for (int i = 0; i < 4; i++) {
        ulong digit = (int)((float)(int)(rest >> 24) * inverse) & 0xffff;
        rest = (rest << 14) - digit * divisor;
        quotient = (quotient << 14) + digit;
    }
    if (rest >= divisor) rest -= divisor, quotient++;
    return to_double(sign < 0, a.exponent - b.exponent + 4, quotient << 1 | (rest != 0));
}

// The root grows from below by 14 bits a round, and `rest` is what its square still lacks.
OUTLINE double __soft_sqrt_f64(double x) {
    if (as_ulong(x) - 1 >= INFINITY_double - 1) return is_negative(x) & (magnitude(x) != 0) ? as_double(NAN_double) : x;
    Unpacked a = operand(x);
    ulong square = a.significand >> (9 - (a.exponent & 1));
    float leading = (float)(int)(square >> 24), inverse = __ir_approx_rsqrt(leading);
    inverse *= (1.5f - 0x1p-20f) - 0.5f * (leading * inverse * inverse);
    ulong root = (int)(leading * inverse * 0x1p12f), rest = square - root * root;
    for (int round = 0; round < 2; round++) {
        ulong digit = (int)((float)(int)(rest >> (8 + 12 * round)) * inverse * (round ? 0x1p7f : 0x1p9f)) & 0xffffff;
        root <<= 14;
        rest = (rest << 28) - digit * (2 * root + digit);
        root += digit;
    }
    if (rest > 2 * root) rest -= 2 * root + 1, root++;
    return to_double(false, (a.exponent >> 1) + 6, root << 1 | (rest != 0));
}

// Integers in the order of the numbers, with both zeros equal.
static long rank(double x) { return is_negative(x) ? -magnitude(x) : as_long(x); }

int __soft_feq_f64(double x, double y) {
    return !isnan(x) & ((as_long(x) == as_long(y)) | ((magnitude(x) | magnitude(y)) == 0));
}

int __soft_fne_f64(double x, double y) { return !__soft_feq_f64(x, y); }
int __soft_flt_f64(double x, double y) { return isordered(x, y) & (rank(x) < rank(y)); }
int __soft_fle_f64(double x, double y) { return isordered(x, y) & (rank(x) <= rank(y)); }
double __soft_fmin_f64(double x, double y) { return isnan(x) | __soft_flt_f64(y, x) ? y : x; }
double __soft_fmax_f64(double x, double y) { return isnan(x) | __soft_flt_f64(x, y) ? y : x; }

OUTLINE static double integral(double x, int mode) {
    int exponent = (int)(magnitude(x) >> 52) - BIAS_double;
    if (exponent >= 52) return x;
    ulong significand = (as_ulong(x) & FRACTION_double) | MIN_NORMAL_double, unit = 1UL << (52 - exponent);
    ulong kept = significand >> (52 - exponent), dropped = significand << (12 + exponent);
    ulong truncated = as_ulong(x) & -unit;
    if (exponent < 0) {
        kept = 0, unit = ONE_double, truncated = as_ulong(x) & SIGN_double;
        dropped = exponent == -1 ? dropped : magnitude(x) != 0;
    }
    return as_double(__rounds_up(mode, is_negative(x), kept, dropped) ? truncated + unit : truncated);
}

double __soft_floor_f64(double x) { return integral(x, DOWNWARD); }
double __soft_ceil_f64(double x) { return integral(x, UPWARD); }
double __soft_trunc_f64(double x) { return integral(x, TOWARD_ZERO); }
double __soft_rint_f64(double x) { return integral(x, TO_NEAREST); }

OUTLINE float __soft_floatresize_f64_f32(double x) { return as_float(__narrow(x, 23, 8, TO_NEAREST)); }

// The value significand * 2^(exponent - 52), where bit 52 of the significand is its highest, if it has any.
INLINE static double exact_double(bool negative, int exponent, ulong significand) {
    ulong size = significand ? ((ulong)(exponent + BIAS_double - 1) << 52) + significand : 0;
    return as_double(size | (ulong)negative << 63);
}

double __soft_floatresize_f32_f64(float x) {
    Unpacked a = unpack_float(x);
    return exact_double(a.negative, isfinite(x) ? a.exponent : BIAS_double + 1, a.significand >> 9);
}

INLINE static double from_word(bool negative, uint x) {
    return exact_double(negative, 31 - clz(x), (ulong)(x << clz(x)) << 21);
}

INLINE static double from_long(bool negative, ulong x) {
    bool full = (long)x < 0;
    return to_double(negative, 61 + full, full ? sticky_shift(x, 1) : x);
}

double __soft_signedtofloat_i32_f64(int x) { return from_word(x < 0, abs(x)); }
double __soft_unsignedtofloat_i32_f64(uint x) { return from_word(false, x); }
double __soft_signedtofloat_i64_f64(long x) { return from_long(x < 0, abs(x)); }
double __soft_unsignedtofloat_i64_f64(ulong x) { return from_long(false, x); }
int __soft_floattosigned_f64_i32(double x) { return __soft_floattosigned_f64_i64(x); }
uint __soft_floattounsigned_f64_i32(double x) { return __soft_floattounsigned_f64_i64(x); }

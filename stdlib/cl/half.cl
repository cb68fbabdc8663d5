// cl_khr_fp16. The front ends call the first functions here for conversions and operators.
//
// Each result is computed in float and rounded once more. A float has over twice the digits of a half, so that is
// the nearest half for + - * / and sqrt. No half is a denormal float, so every target keeps those of half.

#include "common.h"

ELEMENTWISE float __widen_half(half x) { return __from_half(as_ushort(x)); }

ELEMENTWISE half __nearest_half(float x) {
    if (HALF_UNIT) return as_half((ushort)HALF_PAIR(x, x));
    int magnitude = as_int(x) & MAGNITUDE_float, limited = min(magnitude, as_int(0x1p16f));
    // A normal result keeps its exponent above the fraction. A denormal one has the leading bit there.
    int field = min(limited >> 23, 113), shift = min(126 - field, 25);
    int bits = limited - ((field - 1) << 23);
    bits = (bits + (1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
    return as_half((ushort)((magnitude > INFINITY_float ? NAN_half : bits) | (as_int(x) >> 16 & 0x8000)));
}

ELEMENTWISE half __nearest_half(double x) { return as_half(__to_half(x, TO_NEAREST)); }

// `pair` is the word with the results for two elements, on a target that has such words.
#define IN_PAIRS(N, name) \
    INLINE half##N __half_##name(half##N x, half##N y) { \
        return HALF_UNIT ? (half##N)(__half_##name(x.lo, y.lo), __half_##name(x.hi, y.hi)) : __each_##name(x, y); \
    }
#define OPERATOR(name, op, pair) \
    ELEMENTWISE half __each_##name(half x, half y) { return ieee((float)x op (float)y); } \
    ELEMENTWISE half __half_##name(half x, half y) { return __each_##name(x, y); } \
    INLINE half2 __half_##name(half2 x, half2 y) { return HALF_UNIT ? as_half2(pair) : __each_##name(x, y); } \
    IN_PAIRS(4, name) IN_PAIRS(8, name) IN_PAIRS(16, name)
OPERATOR(sum, +, HALF_PAIR(ieee((float)x.x + (float)y.x), ieee((float)x.y + (float)y.y)))
OPERATOR(difference, -, HALF_PAIR(ieee((float)x.x - (float)y.x), ieee((float)x.y - (float)y.y)))
OPERATOR(product, *, __ir_half_mul(as_uint(x), as_uint(y)))
ELEMENTWISE half __half_quotient(half x, half y) { return ieee((float)x / (float)y); }

// The product is exact. The sum is rounded to odd, after which rounding again does no harm.
ELEMENTWISE half fma(half x, half y, half z) {
    float product = ieee((float)x * (float)y), addend = z, sum = ieee(product + addend);
    bool is_larger = fabs(product) > fabs(addend);
    float error = ieee((is_larger ? addend : product) - ieee(sum - (is_larger ? product : addend)));
    int truncated = as_int(sum) - ((as_int(sum) ^ as_int(error)) < 0);
    return isfinite(sum) & (error != 0) ? as_float(truncated | 1) : sum;
}

ELEMENTWISE half mad(half x, half y, half z) { return __ieee_mad((float)x, (float)y, (float)z); }

#define UNARY(f) ELEMENTWISE half f(half x) { return f((float)x); }
#define BINARY(f) ELEMENTWISE half f(half x, half y) { return f((float)x, (float)y); }
#define TERNARY(f) ELEMENTWISE half f(half x, half y, half z) { return f((float)x, (float)y, (float)z); }
#define WITH_INTEGER(f) ELEMENTWISE half f(half x, int n) { return f((float)x, n); }

UNARY(acos) UNARY(acosh) UNARY(acospi) UNARY(asin) UNARY(asinh) UNARY(asinpi) UNARY(atan) UNARY(atanh) UNARY(atanpi)
UNARY(cos) UNARY(cosh) UNARY(cospi) UNARY(sin) UNARY(sinh) UNARY(sinpi) UNARY(tan) UNARY(tanh) UNARY(tanpi)
UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(logb)
UNARY(ceil) UNARY(floor) UNARY(rint) UNARY(round) UNARY(trunc) UNARY(cbrt) UNARY(rsqrt) UNARY(sqrt)
UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma) UNARY(degrees) UNARY(radians) UNARY(sign)
BINARY(atan2) BINARY(atan2pi) BINARY(hypot) BINARY(pow) BINARY(powr) BINARY(fdim) BINARY(fmod) BINARY(remainder)
BINARY(fmax) BINARY(fmin) BINARY(maxmag) BINARY(minmag) BINARY(max) BINARY(min) BINARY(step)
TERNARY(clamp) TERNARY(mix) TERNARY(smoothstep)
WITH_INTEGER(ldexp) WITH_INTEGER(pown) WITH_INTEGER(rootn)
VECTOR_WIDTHS(WITH_SCALAR, fmin, half, half)
VECTOR_WIDTHS(WITH_SCALAR, fmax, half, half)
VECTOR_WIDTHS(WITH_SCALAR, ldexp, half, int)

ELEMENTWISE int ilogb(half x) { return ilogb((float)x); }
ELEMENTWISE half fabs(half x) { return as_half((short)(as_short(x) & MAGNITUDE_half)); }
ELEMENTWISE half copysign(half x, half y) { return bitselect(x, y, -0.0h); }
ELEMENTWISE half nan(ushort code) { return as_half((short)(NAN_half | (code & 0x1ff))); }

ELEMENTWISE half nextafter(half x, half y) {
    short next = x == 0 ? as_short(copysign(0x1p-24h, y)) : as_short(x) + ((x < y) == (x > 0) ? 1 : -1);
    return isunordered(x, y) ? (half)NAN : x == y ? y : as_half(next);
}

// Rounding must not take a fraction up to 1.
ELEMENTWISE half __below_one(float x) { return as_short((half)x) == ONE_half ? 0x1.ffcp-1h : (half)x; }

#define WITH_SECOND_HALF(SPACE, N, f, narrow) \
    half##N f(half##N x, SPACE half##N *p) { \
        float##N second, first = f(__widen_half(x), &second); \
        *p = __nearest_half(second); \
        return narrow(first); \
    }
#define WITH_POINTERS(SPACE, N) \
    WITH_SECOND_HALF(SPACE, N, fract, __below_one) \
    WITH_SECOND_HALF(SPACE, N, modf, __nearest_half) \
    WITH_SECOND_HALF(SPACE, N, sincos, __nearest_half) \
    half##N frexp(half##N x, SPACE int##N *p) { return __nearest_half(frexp(__widen_half(x), p)); } \
    half##N lgamma_r(half##N x, SPACE int##N *p) { return __nearest_half(lgamma_r(__widen_half(x), p)); } \
    half##N remquo(half##N x, half##N y, SPACE int##N *p) { \
        return __nearest_half(remquo(__widen_half(x), __widen_half(y), p)); \
    }
#define POINTERS_OF_WIDTH(N, unused) WRITABLE_SPACES(WITH_POINTERS, N)
ALL_WIDTHS(POINTERS_OF_WIDTH, )

#define GEOMETRIC(N) \
    half dot(half##N a, half##N b) { return dot(__widen_half(a), __widen_half(b)); } \
    half distance(half##N a, half##N b) { return distance(__widen_half(a), __widen_half(b)); } \
    half length(half##N v) { return length(__widen_half(v)); } \
    half##N normalize(half##N v) { return __nearest_half(normalize(__widen_half(v))); }
GEOMETRIC() GEOMETRIC(2) GEOMETRIC(3) GEOMETRIC(4)

half3 cross(half3 a, half3 b) { return __nearest_half(cross(__widen_half(a), __widen_half(b))); }
half4 cross(half4 a, half4 b) { return __nearest_half(cross(__widen_half(a), __widen_half(b))); }

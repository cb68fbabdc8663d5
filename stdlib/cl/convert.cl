// convert_T, in every width, saturation and rounding mode.

#include "common.h"

#define FROM_INTEGERS(M, D) \
    M(D, char) M(D, uchar) M(D, short) M(D, ushort) M(D, int) M(D, uint) M(D, long) M(D, ulong)

#define SATURATE_INTEGER(D, T) \
    ELEMENTWISE D __saturate_##D(T x) { \
        if ((long)LOWEST(D) > (long)LOWEST(T)) x = __ir_max(x, (T)LOWEST(D)); \
        if ((ulong)HIGHEST(D) < (ulong)HIGHEST(T)) x = __ir_min(x, (T)HIGHEST(D)); \
        return x; \
    }

// Works on the bits, which order positive floats as their values do.
#define SATURATE_FLOAT(D, F, S) \
    ELEMENTWISE D __saturate_##D(F x) { \
        S bits = as_##S(x), limit = (S)(BIAS_##F + BITS(D) - IS_SIGNED(D)) << FRACTION_BITS_##F; \
        if (IS_SIGNED(D)) { \
            S magnitude = bits & MAGNITUDE_##F; \
            D inside = (D)x, nearest = bits < 0 ? LOWEST(D) : HIGHEST(D); \
            return magnitude > INFINITY_##F ? 0 : magnitude >= limit ? nearest : inside; \
        } \
        bits = as_u##S(x) > INFINITY_##F ? 0 : bits; \
        if (BITS(D) <= FRACTION_BITS_##F && BITS(D) < 32) return (int)as_##F(__ir_min(bits, limit - 1)); \
        D inside = (D)as_##F(bits); \
        return bits >= limit ? HIGHEST(D) : inside; \
    }

// Where sums truncate, this truncates to the integer that is nearest to x: an even one gets just under a half.
INLINE static float past_half(float x, int sign) { return x + as_float((as_int(0.5f) - 1 + ((int)x & 1)) | sign); }
ELEMENTWISE float __for_nearest(float x) { return IEEE ? __ir_rint(x) : past_half(x, as_int(x) & SIGN_float); }
ELEMENTWISE double __for_nearest(double x) { return __ir_rint(x); }

#define SATURATE_NEAREST(D) \
    ELEMENTWISE D __nearest_##D(double x) { return __saturate_##D(__ir_rint(x)); } \
    ELEMENTWISE D __nearest_##D(float x) { \
        if (IEEE) return __saturate_##D(__ir_rint(x)); \
        int bits = as_int(x), positive = as_uint(x) > INFINITY_float ? 0 : bits; \
        if (!IS_SIGNED(D) && BITS(D) < 32) \
            return (int)past_half(as_float(__ir_min(positive, as_int((float)(ushort)HIGHEST(D)))), 0); \
        return (bits & MAGNITUDE_float) > INFINITY_float ? 0 : __saturate_##D(__for_nearest(x)); \
    }

#define CAST(N, D, T, suffix, value) \
    D##N convert_##D##N##suffix(T##N x) { return __ir_convert(value, D##N); }
#define IEEE_CAST(N, D, T) \
    D##N convert_##D##N(T##N x) { return ieee(__ir_convert(x, D##N)); }
#define SATURATE(N, D, T, suffix, value) \
    D##N convert_##D##N##_sat##suffix(T##N x) { return __saturate_##D(value); }
#define ROUND(N, D, T, suffix, mode) \
    D##N convert_##D##N##suffix(T##N x) { return __rounded_##D(x, (int##N)mode); }

#define EXACT_MODES(N, M, D, T) \
    M(N, D, T, , x) M(N, D, T, _rte, x) M(N, D, T, _rtz, x) M(N, D, T, _rtp, x) M(N, D, T, _rtn, x)
#define INTEGRAL_MODES(N, M, D, T) \
    M(N, D, T, , x) M(N, D, T, _rtz, x) \
    M(N, D, T, _rtp, __ir_ceil(x)) M(N, D, T, _rtn, __ir_floor(x))
#define NEAREST_MODE(N, D, T) \
    CAST(N, D, T, _rte, __for_nearest(x)) \
    D##N convert_##D##N##_sat_rte(T##N x) { return __nearest_##D(x); }
#define ROUNDED_MODES(N, D, T) \
    IEEE_CAST(N, D, T) ROUND(N, D, T, _rte, TO_NEAREST) ROUND(N, D, T, _rtz, TOWARD_ZERO) \
    ROUND(N, D, T, _rtp, UPWARD) ROUND(N, D, T, _rtn, DOWNWARD)

#define EXACT(D, T) ALL_WIDTHS(EXACT_MODES, CAST, D, T)
#define ROUNDED(D, T) ALL_WIDTHS(ROUNDED_MODES, D, T)

#define INTEGER_TO_INTEGER(D, T) SATURATE_INTEGER(D, T) EXACT(D, T) ALL_WIDTHS(EXACT_MODES, SATURATE, D, T)
#define FLOAT_TO_INTEGER(D, F, S) \
    SATURATE_FLOAT(D, F, S) ALL_WIDTHS(INTEGRAL_MODES, CAST, D, F) ALL_WIDTHS(INTEGRAL_MODES, SATURATE, D, F)
#define TO_INTEGER(D, S, U) \
    FROM_INTEGERS(INTEGER_TO_INTEGER, D) FLOAT_TO_INTEGER(D, float, int) FLOAT_TO_INTEGER(D, double, long) \
    SATURATE_NEAREST(D) ALL_WIDTHS(NEAREST_MODE, D, float) ALL_WIDTHS(NEAREST_MODE, D, double)
INTEGER_TYPES(TO_INTEGER)

#define TO_FLOAT(F, S, U) \
    EXACT(F, char) EXACT(F, uchar) EXACT(F, short) EXACT(F, ushort) EXACT(F, float) ROUNDED(F, long) ROUNDED(F, ulong)
FLOAT_TYPES(TO_FLOAT)
ROUNDED(float, int)
ROUNDED(float, uint)
ROUNDED(float, double)
EXACT(double, int)
EXACT(double, uint)
EXACT(double, double)

// A float holds every half, and every integer that is not too large for one.
#define FROM_HALF(N, D, prefix, suffix) \
    D##N convert_##D##N##prefix##suffix(half##N x) { return convert_##D##N##prefix##suffix(__widen_half(x)); }
#define EVERY_MODE(N, M, ...) \
    M(N, __VA_ARGS__, ) M(N, __VA_ARGS__, _rte) M(N, __VA_ARGS__, _rtz) M(N, __VA_ARGS__, _rtp) M(N, __VA_ARGS__, _rtn)
#define HALF_TO_INTEGER(D, S, U) ALL_WIDTHS(EVERY_MODE, FROM_HALF, D, ) ALL_WIDTHS(EVERY_MODE, FROM_HALF, D, _sat)
INTEGER_TYPES(HALF_TO_INTEGER)
EXACT(half, half)
EXACT(float, half)
EXACT(double, half)

#define DIRECTED(N, T, F, suffix, mode) \
    half##N convert_half##N##suffix(T##N x) { return as_half##N(__to_half(__ir_convert(x, F##N), (int##N)mode)); }
#define HALF_MODES(N, T, F) \
    CAST(N, half, T, , x) CAST(N, half, T, _rte, x) DIRECTED(N, T, F, _rtz, TOWARD_ZERO) \
    DIRECTED(N, T, F, _rtp, UPWARD) DIRECTED(N, T, F, _rtn, DOWNWARD)
#define INTEGER_TO_HALF(T, S, U) ALL_WIDTHS(HALF_MODES, T, float)
INTEGER_TYPES(INTEGER_TO_HALF)
ALL_WIDTHS(HALF_MODES, float, float)
ALL_WIDTHS(HALF_MODES, double, double)

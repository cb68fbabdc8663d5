// Integer functions.

#include "common.h"

#define ANY_INTEGER(T, S, U) \
    ELEMENTWISE T min(T x, T y) { return __ir_min(x, y); } \
    ELEMENTWISE T max(T x, T y) { return __ir_max(x, y); } \
    ELEMENTWISE T clamp(T x, T low, T high) { return __ir_min(__ir_max(x, low), high); } \
    VECTOR_WIDTHS(WITH_SCALAR, min, T, T) \
    VECTOR_WIDTHS(WITH_SCALAR, max, T, T) \
    VECTOR_WIDTHS(CLAMP_TO_SCALARS, T) \
    ELEMENTWISE U abs_diff(T x, T y) { return (U)__ir_max(x, y) - (U)__ir_min(x, y); } \
    ELEMENTWISE T hadd(T x, T y) { return (x & y) + ((x ^ y) >> 1); } \
    ELEMENTWISE T rhadd(T x, T y) { return (x | y) - ((x ^ y) >> 1); } \
    ELEMENTWISE T clz(T x) { return __ir_clz(x); } \
    ELEMENTWISE T ctz(T x) { return BITS(T) - __ir_clz((U)(~(U)x & ((U)x - 1))); } \
    ELEMENTWISE T popcount(T x) { return __ir_popcount(x); } \
    ELEMENTWISE T rotate(T x, T count) { return __ir_rotate(x, count); } \
    ELEMENTWISE T mad_hi(T x, T y, T z) { return (U)mul_hi(x, y) + (U)z; }
INTEGER_TYPES(ANY_INTEGER)

#define SIGNED_ABS(T, S, U) \
    ELEMENTWISE U abs(T x) { return __ir_max(x, (T)-(U)x); }
#define UNSIGNED_ABS(T, S, U) \
    ELEMENTWISE U abs(T x) { return x; }
SIGNED_TYPES(SIGNED_ABS)
UNSIGNED_TYPES(UNSIGNED_ABS)

// W holds x * y + z exactly.
#define MULTIPLY_ADD_IN(W, T) \
    ELEMENTWISE T mad_sat(T x, T y, T z) { return __saturate_##T((W)x * (W)y + (W)z); }

#define NARROW(T, W) \
    ELEMENTWISE T add_sat(T x, T y) { return __saturate_##T(x + y); } \
    ELEMENTWISE T sub_sat(T x, T y) { return __saturate_##T(x - y); } \
    ELEMENTWISE T mul_hi(T x, T y) { return (W)x * (W)y >> BITS(T); } \
    MULTIPLY_ADD_IN(W, T)
NARROW(char, int)
NARROW(uchar, uint)
NARROW(short, int)
NARROW(ushort, uint)
MULTIPLY_ADD_IN(long, int)
MULTIPLY_ADD_IN(ulong, uint)

#define WIDE(S, U) \
    ELEMENTWISE S mul_hi(S x, S y) { return __ir_mul_hi(x, y); } \
    ELEMENTWISE U mul_hi(U x, U y) { return __ir_mul_hi(x, y); } \
    ELEMENTWISE U add_sat(U x, U y) { return x + y < x ? HIGHEST(U) : x + y; } \
    ELEMENTWISE U sub_sat(U x, U y) { return x < y ? 0 : x - y; } \
    ELEMENTWISE S add_sat(S x, S y) { \
        S sum = (U)x + (U)y, limit = (x >> (BITS(S) - 1)) ^ HIGHEST(S); \
        return ((sum ^ x) & (sum ^ y)) < 0 ? limit : sum; \
    } \
    ELEMENTWISE S sub_sat(S x, S y) { \
        S difference = (U)x - (U)y, limit = (x >> (BITS(S) - 1)) ^ HIGHEST(S); \
        return ((x ^ y) & (difference ^ x)) < 0 ? limit : difference; \
    }
WIDE(int, uint)
WIDE(long, ulong)

ELEMENTWISE ulong mad_sat(ulong x, ulong y, ulong z) { return mul_hi(x, y) != 0 ? HIGHEST(ulong) : add_sat(x * y, z); }

ELEMENTWISE long mad_sat(long x, long y, long z) {
    ulong low = (ulong)x * (ulong)y + (ulong)z;
    long high = mul_hi(x, y) + (z >> 63) + (low < (ulong)z);
    return high == (long)low >> 63 ? (long)low : (high >> 63) ^ HIGHEST(long);
}

#define UPSAMPLE(W, T, U) \
    ELEMENTWISE W upsample(T high, U low) { return (W)high << BITS(T) | low; }
UPSAMPLE(short, char, uchar)
UPSAMPLE(ushort, uchar, uchar)
UPSAMPLE(int, short, ushort)
UPSAMPLE(uint, ushort, ushort)
UPSAMPLE(long, int, uint)
UPSAMPLE(ulong, uint, uint)

ELEMENTWISE uint mul24(uint x, uint y) { return MUL24(x, y); }
ELEMENTWISE uint mad24(uint x, uint y, uint z) { return MUL24(x, y) + z; }
// The plain product keeps an index such as mad24(row, stride, column) visibly affine.
ELEMENTWISE int mul24(int x, int y) { return x * y; }
ELEMENTWISE int mad24(int x, int y, int z) { return x * y + z; }

// Rounding in a chosen mode, which no target does for us: integers to floats, and floats to narrower formats.

#include "common.h"

// Whether a truncated magnitude needs one more unit. `dropped` holds the lost bits, aligned to its top.
#define ROUNDS_UP(U) \
    INLINE bool __rounds_up(int mode, bool negative, U kept, U dropped) { \
        if (mode == TO_NEAREST) return (dropped | (kept & 1)) > (U)1 << (BITS(U) - 1); \
        return (dropped != 0) & (mode == (negative ? DOWNWARD : UPWARD)); \
    }
ROUNDS_UP(uint)
ROUNDS_UP(ulong)

#define INTEGER_TO_FLOAT(F, S, T, U) \
    ELEMENTWISE INLINE F __rounded_##F(T x, int mode) { \
        if (mode == TO_NEAREST && STRICT) return ieee((F)x); \
        return __adjusted_##F(x, mode); \
    } \
    INLINE F __adjusted_##F(T x, int mode) { \
        const int precision = FRACTION_BITS_##F + 1; \
        bool truncates = sizeof(F) == 4 && !IEEE; \
        if (BITS(T) <= precision || mode == (truncates ? TOWARD_ZERO : TO_NEAREST)) return (F)x; \
        U magnitude = abs(x), zeros = min(clz(magnitude), (U)(BITS(U) - precision)); \
        U normalized = magnitude << zeros; \
        U kept = normalized >> (BITS(U) - precision); \
        F truncated = (F)x; \
        if (!truncates) { \
            truncated = (F)(kept << (BITS(U) - precision) >> zeros); \
            truncated = x < 0 ? -truncated : truncated; \
        } \
        return as_##F(as_##S(truncated) + __rounds_up(mode, x < 0, kept, normalized << precision)); \
    }
INTEGER_TO_FLOAT(float, int, int, uint)
INTEGER_TO_FLOAT(float, int, uint, uint)
INTEGER_TO_FLOAT(float, int, long, ulong)
INTEGER_TO_FLOAT(float, int, ulong, ulong)
INTEGER_TO_FLOAT(double, long, long, ulong)
INTEGER_TO_FLOAT(double, long, ulong, ulong)

// The bits of the value significand * 2^(exponent - bias - top) in a format with `fraction_bits` and `exponent_bits`.
// Bit `top` of the significand is its highest, and is set unless the value is too small to be normal. U's own highest
// bit is above it.
#define PACK(U) \
    INLINE U __pack(bool negative, int exponent, U significand, int top, int fraction_bits, int exponent_bits, \
                    int mode) { \
        int reserved = (1 << exponent_bits) - 1; \
        int shift = top - fraction_bits + max(1 - exponent, 0); \
        U kept = significand >> shift, dropped = significand << (BITS(U) - shift); \
        if (shift >= BITS(U)) kept = 0, dropped = significand != 0; \
        U bits = ((U)max(exponent - 1, 0) << fraction_bits) + kept; \
        if (exponent >= reserved) bits = ((U)reserved << fraction_bits) - 1, dropped = ~(U)0; \
        bits += __rounds_up(mode, negative, bits, dropped); \
        return bits | (U)negative << (fraction_bits + exponent_bits); \
    }
PACK(uint)
PACK(ulong)

#define NARROW(F, S, U) \
    INLINE uint __narrow(F x, int fraction_bits, int exponent_bits, int mode) { \
        int field = as_##U(fabs(x)) >> FRACTION_BITS_##F; \
        U fraction = as_##U(x) & FRACTION_##F, significand = field ? fraction | MIN_NORMAL_##F : fraction; \
        int exponent = field - BIAS_##F + (1 << (exponent_bits - 1)) - 1; \
        bool negative = as_##S(x) < 0; \
        uint finite = __pack(negative, exponent, significand, FRACTION_BITS_##F, fraction_bits, exponent_bits, mode); \
        uint payload = fraction ? fraction >> (FRACTION_BITS_##F - fraction_bits) | 1u << (fraction_bits - 1) : 0; \
        uint special = ((negative ? 2u : 1u) << exponent_bits) - 1 << fraction_bits | payload; \
        return field == 2 * BIAS_##F + 1 ? special : finite; \
    } \
    ELEMENTWISE ushort __to_half(F x, int mode) { \
        bool is_native = HALF_UNIT && sizeof(F) == 4 && mode == TO_NEAREST; \
        return is_native ? HALF_PAIR((float)x, (float)x) : __narrow(x, 10, 5, mode); \
    }
FLOAT_TYPES(NARROW)

ELEMENTWISE INLINE float __rounded_float(double x, int mode) {
    return mode == TO_NEAREST ? (float)x : as_float(__narrow(x, 23, 8, mode));
}

ELEMENTWISE float __from_half(ushort bits) {
    if (HALF_UNIT) return __ir_from_half(bits);
    int magnitude = bits & 0x7fff;
    int rebased = (magnitude << 13) + (magnitude >= 0x7c00 ? 224 << 23 : 112 << 23);
    int denormal = as_int((float)magnitude * 0x1p-24f);
    return as_float((magnitude < 0x400 ? denormal : rebased) | (bits & 0x8000) << 16);
}

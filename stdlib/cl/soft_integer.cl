// The integer operations that the QPU lacks.

#include "common.h"

// Within 2^-23 of x, on either side.
static float estimate(uint x) {
    if (IEEE) return x;
    float wrapped = (float)(int)x, unwrapped = wrapped + 0x1p32f;
    return (int)x < 0 ? unwrapped : wrapped;
}

// Below 1 / x by between 2^-21 and 2^-19 of it, so that a quotient formed with it is never too large.
INLINE float __low_reciprocal(float x) {
    float r = __ir_approx_recip(x);
    return r * ((2.0f - 0x1p-20f) - x * r);
}

// The quotient and the remainder. Where a whole product is dear, the upper 24 bits of the quotient come first: their
// product with d fits in 24 bits.
INLINE static uint2 divide(uint n, uint d) {
    float r = __low_reciprocal(estimate(d));
    uint upper = IEEE ? (uint)(estimate(n) * r) : (int)((float)(int)(n >> 8) * r);
    n -= IEEE ? upper * d : MUL24(upper, d) << 8;
    uint lower = (int)(estimate(n) * r);
    n -= (IEEE ? lower : lower & 0xffffffu) * d;
    uint quotient = (IEEE ? upper : upper << 8) + lower;
    return (uint2)(n >= d ? quotient + 1 : quotient, n >= d ? n - d : n);
}

static float estimate_long(ulong x) { return estimate((uint)(x >> 32)) * 0x1p32f + estimate((uint)x); }

// Each round finds 18 bits or more of the quotient.
OUTLINE static ulong divide_long(ulong n, ulong d, bool wants_remainder) {
    d |= d == 0;
    float r = __low_reciprocal(estimate_long(d));
    ulong quotient = 0;
    while (n >= d) {
        int part = max(as_int(estimate_long(n) * r), ONE_float);
        int shift = max((part >> 23) - 150, 0);
        ulong digit = (int)as_float(part - (shift << 23)) & 0xffffff;
        n -= digit * d << shift;
        quotient += digit << shift;
    }
    return wants_remainder ? n : quotient;
}

INLINE uint __soft_udiv_i32(uint n, uint d) { return divide(n, d).x; }
INLINE uint __soft_urem_i32(uint n, uint d) { return divide(n, d).y; }
ulong __soft_udiv_i64(ulong n, ulong d) { return divide_long(n, d, false); }
ulong __soft_urem_i64(ulong n, ulong d) { return divide_long(n, d, true); }

#define SIGNED_DIVISION(type, S, U) \
    INLINE S __soft_sdiv_##type(S n, S d) { \
        U quotient = abs(n) / abs(d); \
        return (n ^ d) < 0 ? -quotient : quotient; \
    } \
    INLINE S __soft_srem_##type(S n, S d) { \
        U remainder = abs(n) % abs(d); \
        return n < 0 ? -remainder : remainder; \
    }
SIGNED_DIVISION(i32, int, uint)
SIGNED_DIVISION(i64, long, ulong)

OUTLINE ulong __soft_umulhi_i64(ulong x, ulong y) {
    ulong x0 = (uint)x, x1 = x >> 32, y0 = (uint)y, y1 = y >> 32;
    ulong first = x1 * y0 + (x0 * y0 >> 32), second = x0 * y1 + (uint)first;
    return x1 * y1 + (first >> 32) + (second >> 32);
}

long __soft_smulhi_i64(long x, long y) { return __ir_mul_hi((ulong)x, (ulong)y) - (x >> 63 & y) - (y >> 63 & x); }

// The count of each group of four bits.
static uint nibble_counts(uint x) {
    x -= x >> 1 & 0x55555555;
    return (x & 0x33333333) + (x >> 2 & 0x33333333);
}

static uint sum_of_bytes(uint x) { return MUL24(x + (x >> 16), 0x101) >> 8 & 0xff; }

uint __soft_popcount_i32(uint x) {
    x = nibble_counts(x);
    return sum_of_bytes((x + (x >> 4)) & 0x0f0f0f0f);
}

ulong __soft_popcount_i64(ulong x) {
    uint counts = nibble_counts((uint)x) + nibble_counts((uint)(x >> 32));
    return sum_of_bytes((counts & 0x0f0f0f0f) + (counts >> 4 & 0x0f0f0f0f));
}

// Functions whose result is exact or correctly rounded.

ELEMENTWISE F fabs(F x) { return __ir_fabs(x); }
ELEMENTWISE F floor(F x) { return __ir_floor(x); }
ELEMENTWISE F ceil(F x) { return __ir_ceil(x); }
ELEMENTWISE F trunc(F x) { return __ir_trunc(x); }
ELEMENTWISE F rint(F x) { return __ir_rint(x); }
ELEMENTWISE F fmin(F x, F y) { return __ir_min(x, y); }
ELEMENTWISE F fmax(F x, F y) { return __ir_max(x, y); }
ELEMENTWISE F copysign(F x, F y) { return from_bits(magnitude(x) | (bits(y) & SIGN)); }
ELEMENTWISE F nan(U code) { return from_bits(QUIET_NAN | (code & FRACTION)); }

ELEMENTWISE F fma(F x, F y, F z) {
#if SINGLE
    // The operation would be folded to nearest and with denormals, which the QPU's need not be.
    if (TRUNCATES) return RELAXED ? x * y + z : __soft_fma_f32(x, y, z);
    if (ROUGH && RELAXED) return x * y + z;
#endif
    return __ir_fma(x, y, z);
}

ELEMENTWISE F round(F x) {
    // A sum that rounds to nearest would carry the number just below a half up to one.
    F rounded = copysign(trunc(fabs(x) + from_bits(bits(0.5f) - !TRUNCATES)), x);
    return magnitude(x) < binade(FRACTION_BITS) ? rounded : x;
}

ELEMENTWISE F maxmag(F x, F y) { return fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y); }
ELEMENTWISE F minmag(F x, F y) { return fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y); }

ELEMENTWISE F fdim(F x, F y) {
    S larger = max(magnitude(x), magnitude(y));
    F difference = larger == INF ? from_bits(INF) : ieee(x - y);
    return nan_if(larger > INF, x > y ? difference : 0);
}

ELEMENTWISE F nextafter(F x, F y) {
    S from = bits(x) < 0 ? -magnitude(x) : bits(x), to = bits(y) < 0 ? -magnitude(y) : bits(y);
    S next = from == 0 ? (bits(y) & SIGN) | 1 : (from < to) == (from > 0) ? bits(x) + 1 : bits(x) - 1;
    return nan_if(is_nan(x) | is_nan(y), from == to ? y : from_bits(next));
}

ELEMENTWISE int ilogb(F x) { return is_zero(x) ? LOWEST(int) : is_finite(x) ? exponent_of(x) : HIGHEST(int); }
ELEMENTWISE F logb(F x) { return is_zero(x) ? -from_bits(INF) : is_finite(x) ? (F)exponent_of(x) : fabs(x); }

ELEMENTWISE F ldexp(F x, int n) {
    int exponent = exponent_of(x) + clamp(n, -4 * BIAS, 4 * BIAS);
    S fraction = normal_bits(x) & FRACTION;
    F result = exponent > BIAS ? from_bits(INF) : from_bits(binade(exponent) | fraction);
    if (exponent < 1 - BIAS) {
        // One multiplication rounds it to a denormal.
        result = TRUNCATES ? 0 : from_bits(binade(max(exponent + 64, 1 - BIAS)) | fraction) * 0x1p-64f;
    }
    return is_finite(x) ? flip(is_zero(x) ? 0 : result, bits(x)) : x;
}

VECTOR_WIDTHS(WITH_SCALAR, fmin, F, F)
VECTOR_WIDTHS(WITH_SCALAR, fmax, F, F)
VECTOR_WIDTHS(WITH_SCALAR, ldexp, F, int)

ELEMENTWISE int __frexp_exponent(F x) { return is_zero(x) | !is_finite(x) ? 0 : exponent_of(x) + 1; }

ELEMENTWISE F __frexp(F x) {
    F fraction = from_bits(is_zero(x) ? 0 : binade(-1) | (normal_bits(x) & FRACTION));
    return is_finite(x) ? flip(fraction, bits(x)) : x;
}

ELEMENTWISE F __modf(F x) { return nan_if(is_nan(x), copysign(is_finite(x) ? x - trunc(x) : 0, x)); }

ELEMENTWISE F __fract(F x) {
    F fraction = from_bits(min(bits(ieee(x - floor(x))), ONE - 1));
    return nan_if(is_nan(x), is_zero(x) | !is_finite(x) ? from_bits(bits(x) & SIGN) : fraction);
}

// A function with a second result, from an elementwise function for each. Once inlined, they share their work.
#define STORE_SECOND(SPACE, N, name, first, T, second) \
    JOIN(F, N) name(JOIN(F, N) x, SPACE JOIN(T, N) *p) { \
        *p = second(x); \
        return first(x); \
    }
#define TWO_RESULTS_OF_WIDTH(...) WRITABLE_SPACES(STORE_SECOND, __VA_ARGS__)
#define TWO_RESULTS(name, first, T, second) ALL_WIDTHS(TWO_RESULTS_OF_WIDTH, name, first, T, second)
TWO_RESULTS(frexp, __frexp, int, __frexp_exponent)
TWO_RESULTS(modf, __modf, F, trunc)
TWO_RESULTS(fract, __fract, F, floor)

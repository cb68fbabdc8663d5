// Square and cube roots.

// Within one unit, where the QPU's sqrt has over three. x is zero or of moderate size.
INLINE static F root(F x) {
#if SINGLE
    if (TRUNCATES) {
        F r = __ir_approx_rsqrt(from_bits(max(bits(x), MIN_NORMAL))), slope = 0.5f * r;
        F s = __short_float(x * r), rest = x - s * s, step = rest * slope;
        return s + (step + (rest - step * (s + s + step)) * slope);
    }
#endif
    return __ir_sqrt(x);
}

// For a positive normal x.
INLINE static F inverse_root(F x) {
#if SINGLE
    F r = __ir_approx_rsqrt(x);
    return IEEE ? r : r + r * (0.5f - (x * r) * (0.5f * r));
#else
    return 1 / __ir_sqrt(x);
#endif
}

ELEMENTWISE F sqrt(F x) {
#if SINGLE
    if (TRUNCATES && RELAXED) return __moderate_root(x, x);
#endif
    return __ir_sqrt(x);
}

ELEMENTWISE F rsqrt(F x) {
#if SINGLE
    if (TRUNCATES) {
        // As a product, Newton's step keeps the SFU's infinity for zero, and its zero for infinity.
        F r = __ir_approx_rsqrt(x);
        r *= 1.5f - (x * r) * (0.5f * r);
        return !RELAXED & (bits(x) < (SIGN | MIN_NORMAL)) ? -from_bits(INF) : nan_if((U)bits(x) > INF, r);
    }
#endif
    return inverse_root(x);
}

ELEMENTWISE F cbrt(F x) {
    // The offset keeps the dividend positive; 21846 / 65536 is just over a third.
    int exponent = exponent_of(x), third = (int)(MUL24(exponent + 1200, 21846) >> 16) - 400;
    F m = from_bits(binade(exponent - 3 * third) | (normal_bits(x) & FRACTION));
    F inverse = __ir_approx_exp2(__ir_approx_log2((float)m) * -0.33333334f);
    for (int i = 0; i < (SINGLE ? 1 : 2); i++)
        inverse = mul_add(inverse * THIRD, mul_add(-m * inverse, inverse * inverse, 1), inverse);
    F square = inverse * inverse, y = m * square;
    y = mul_add(mul_add(-y, y * y, m), square * THIRD, y);
    return is_finite(x) ? flip(is_zero(x) ? 0 : y * power_of_two(third), bits(x)) : x;
}

// A power of two near the magnitude with these bits, whose inverse is normal too.
INLINE static S scale_of(S largest) { return clamp(largest & INF, MIN_NORMAL, binade(BIAS - 1)); }
#define inverse_scale(scale) from_bits(2 * (U)ONE - (U)(scale))

ELEMENTWISE F hypot(F x, F y) {
    S larger = max(magnitude(x), magnitude(y)), smaller = min(magnitude(x), magnitude(y)), scale = scale_of(larger);
    F a = from_bits(larger) * inverse_scale(scale), b = from_bits(smaller) * inverse_scale(scale);
    F result = root(mul_add(a, a, b * b)) * from_bits(scale);
    return smaller == INF ? from_bits(INF) : larger >= INF ? from_bits(larger) : result;
}

// Square and cube roots.

// The root of a pair, as a number that is short on the QPU, and what that lacks. a.x is zero or of moderate size.
INLINE static F2 wide_root(F2 a, bool has_low) {
    F x = has_low ? a.x + a.y : a.x;
#if SINGLE
    if (ROUGH) {
        F r = __ir_approx_rsqrt(from_bits(max(bits(x), MIN_NORMAL))), slope = 0.5f * r;
        F s = __short_float(x * r), rest = has_low ? a.x - s * s + a.y : x - s * s, step = rest * slope;
        return (F2)(s, step + (rest - step * (s + s + step)) * slope);
    }
#endif
    F s = __ir_sqrt(x);
    return (F2)(s, (__ir_fma(-s, s, a.x) + a.y) * reciprocal(from_bits(max(bits(s + s), MIN_NORMAL))));
}

// Within one unit, where the QPU's native sqrt has over three.
INLINE static F root(F x) {
    F2 s = wide_root((F2)(x, 0), false);
    return ROUGH ? s.x + s.y : s.x;
}

#if SINGLE
INLINE F __root(F x) { return root(x); }
#endif

// For a positive normal x.
INLINE static F inverse_root(F x) {
#if SINGLE
    F r = __ir_approx_rsqrt(x);
    return FULL_UNIT ? r : r + r * (0.5f - (x * r) * (0.5f * r));
#else
    return 1 / __ir_sqrt(x);
#endif
}

ELEMENTWISE F sqrt(F x) {
#if SINGLE
    if (TRUNCATES && RELAXED) return __moderate_root(x, x);
    if (ROUGH && RELAXED) {
        // Halving first keeps the square from overflowing.
        F inverse = __ir_approx_rsqrt(fmax(x, FLT_MIN)), estimate = __short_float(x * inverse);
        return estimate + (0.5f * x - estimate * (0.5f * estimate)) * inverse;
    }
#endif
    return ieee(__ir_sqrt(x));
}

ELEMENTWISE F rsqrt(F x) {
#if SINGLE
    if (TRUNCATES) {
        // Either step keeps the SFU's infinity for zero, and its zero for infinity.
        F r = __ir_approx_rsqrt(x);
        if (STRICT) {
            // A short estimate has an exact square, which the scale keeps from underflowing.
            r = __short_float(r);
            bool large = bits(x) >= ONE;
            F error = 1 - (large ? x * 0.0625f : x) * ((large ? r * 16 : r) * r);
            r += r * (error * (0.5f + 0.375f * error));
        } else {
            r *= 1.5f - (x * r) * (0.5f * r);
        }
        return !RELAXED & (bits(x) < (SIGN | MIN_NORMAL)) ? -from_bits(INF) : nan_if((U)bits(x) > INF, r);
    }
    if (ROUGH && !RELAXED) {
        bool small = bits(x) < binade(-64);
        F scaled = small ? x * 0x1p64f : x, r = __short_float(__ir_approx_rsqrt(scaled)), error = 1 - scaled * (r * r);
        r += r * (error * (0.5f + 0.375f * error));
        F special = from_bits(x >= 0 ? bits(x) ^ INF : QUIET_NAN);
        return is_between(bits(x), 1, INF) ? (small ? r * 0x1p32f : r) : special;
    }
    if (ROUGH) {
        // The step would turn the SFU's infinity for zero into NaN.
        F r = inverse_root(x);
        return r > 0 ? r : __ir_approx_rsqrt(x);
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
    // An exact root has a third of the digits.
    F whole = shortened(y, (FRACTION_BITS + 3) / 3);
    if (STRICT & (bits(whole * whole * whole) == bits(m))) y = whole;
    return is_finite(x) ? flip(is_zero(x) ? 0 : y * power_of_two(third), bits(x)) : x;
}

// A power of two near the magnitude with these bits, whose inverse is normal too.
INLINE static S scale_of(S largest) { return clamp(largest & INF, MIN_NORMAL, binade(BIAS - 1)); }
#define inverse_scale(scale) from_bits(2 * (U)ONE - (U)(scale))

// Adds x^2, for |x| < 4. The upper parts lie on a grid so coarse that four of their squares add up exactly.
INLINE static F2 add_square(F2 sum, F x) {
    const F shifter = SINGLE ? 0x1.8p14f : 0x1.8p29f;
    F upper = x + shifter - shifter;
    return (F2)(mul_add(upper, upper, sum.x), mul_add(x - upper, x + upper, sum.y));
}

// The length of the first `count` elements, to eight bits more than F has. The largest lies between 1 and 4.
INLINE static F2 wide_length(JOIN(F, 4) v, int count) {
    F2 sum = add_square(add_square(0, v.x), v.y);
    if (count > 2) sum = add_square(sum, v.z);
    if (count > 3) sum = add_square(sum, v.w);
    return wide_root(sum, true);
}

ELEMENTWISE F hypot(F x, F y) {
    S larger = max(magnitude(x), magnitude(y)), smaller = min(magnitude(x), magnitude(y)), scale = scale_of(larger);
    F a = from_bits(larger) * inverse_scale(scale), b = from_bits(smaller) * inverse_scale(scale);
    F2 wide = wide_length((JOIN(F, 4))(a, b, 0, 0), 2);
    F result = (STRICT ? last_sum(wide.x, wide.y) : root(mul_add(a, a, b * b))) * from_bits(scale);
    return smaller == INF ? from_bits(INF) : larger >= INF ? from_bits(larger) : result;
}

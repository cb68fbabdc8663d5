// sin, cos and tan, of radians and of half turns.

// An angle of quadrant * pi / 2 + lead + low. Only the two lowest bits of the quadrant count.
typedef struct {
    int quadrant;
    F lead;
    F low;
} Angle;

// Below this, a few multiples of the parts of pi / 2 reduce an angle accurately.
#define MODERATE_ANGLE bits(ROUGH ? 6400 : SINGLE ? 0x1p15f : 0x1p30f)

INLINE static Angle reduce_moderate(F a) {
    int quadrant = (int)mul_add(a, 2 * INVERSE_PI, 0.5f);
    F n = quadrant;
#if SINGLE
    if (ROUGH) return (Angle){quadrant, a - n * HALF_PI_A - n * HALF_PI_B - n * HALF_PI_C, n * -HALF_PI_D};
#endif
    return (Angle){quadrant, mul_add(n, -HALF_PI_LOW, mul_add(n, -HALF_PI, a)), n * -HALF_PI_LOWEST};
}

INLINE static U funnel(U upper, U lower, int shift) { return upper << shift | lower >> 1 >> (BITS(U) - 1 - shift); }

// Multiplies the significand by the three words of 2 / pi that matter: earlier ones add whole turns.
INLINE static Angle reduce_large(F x) {
    F a = magnitude_up_to(x, from_bits(INF - 1));
    uint start = exponent_of(a) - FRACTION_BITS - 2 + BITS(U);
    constant U *words = two_over_pi + start / BITS(U);
    int shift = start % BITS(U);
    U m = (bits(a) & FRACTION) | MIN_NORMAL, middle = funnel(words[1], words[2], shift);
    U lower = m * middle + mul_hi(m, funnel(words[2], words[3], shift));
    U upper = m * funnel(words[0], words[1], shift) + mul_hi(m, middle) + (lower < m * middle);

    // Below the quadrant is a signed fraction of pi / 2.
    U fraction = funnel(upper, lower, 2), sign = (S)fraction >> (BITS(U) - 1);
    int quadrant = (upper >> (BITS(U) - 2)) - sign, zeros = clz(fraction ^ sign);
    U radians = mul_hi(funnel(fraction ^ sign, (lower << 2) ^ sign, zeros), (U)QUARTER_PI_FIXED);
    const int spare = BITS(U) - FRACTION_BITS - 1;
    F unit = flip(power_of_two(1 - BITS(U) - zeros), sign);
    return (Angle){quadrant, (S)(radians >> spare) * (unit * (1 << spare)), (int)(radians & ((1 << spare) - 1)) * unit};
}

// sin(lead + low) - lead
INLINE static F sine_tail(Angle angle) {
    F square = angle.lead * angle.lead;
    return mul_add(angle.lead * square, sin_polynomial(square), angle.low);
}

// The sine of the angle plus `ahead` quadrants, negated by the top bit of `sign`.
INLINE static F sine(Angle angle, int ahead, S sign) {
    F square = angle.lead * angle.lead;
    F s = angle.lead + sine_tail(angle), c = mul_add(square, cos_polynomial(square), 1);
    U quadrant = angle.quadrant + ahead;
    return flip(quadrant & 1 ? c : s, sign ^ quadrant << (BITS(U) - 2));
}

INLINE static F tangent(Angle angle, S sign) {
    F square = angle.lead * angle.lead;
    F2 s = ordered_sum(angle.lead, sine_tail(angle));
    F2 c = ordered_sum(1, mul_add(square, fine_cos_polynomial(square), -angle.lead * angle.low));
    bool odd = angle.quadrant & 1;
    F result = pair_quotient(odd ? c : s, odd ? s : c);
    // The quotient's remainder would underflow.
    result = !odd & (magnitude(s.x) < binade(-32)) ? s.x : result;
    return flip(result, odd ? ~sign : sign);
}

OUTLINE static F sine_of_large(F x, int ahead) {
    return nan_if(!is_finite(x), sine(reduce_large(x), ahead, ahead ? 0 : bits(x)));
}

OUTLINE static F tangent_of_large(F x) { return nan_if(!is_finite(x), tangent(reduce_large(x), bits(x))); }

ELEMENTWISE F sin(F x) {
    if (QUICK) return __ir_approx_sin((float)x);
    F result = sine(reduce_moderate(fabs(x)), 0, bits(x));
    return magnitude(x) < MODERATE_ANGLE ? result : sine_of_large(x, 0);
}

ELEMENTWISE F cos(F x) {
    if (QUICK) return __ir_approx_cos((float)x);
    F result = sine(reduce_moderate(fabs(x)), 1, 0);
    return magnitude(x) < MODERATE_ANGLE ? result : sine_of_large(x, 1);
}

ELEMENTWISE F tan(F x) {
    if (QUICK) return sin(x) * reciprocal(cos(x));
    F result = tangent(reduce_moderate(fabs(x)), bits(x));
    return magnitude(x) < MODERATE_ANGLE ? result : tangent_of_large(x);
}

TWO_RESULTS(sincos, sin, F, cos)

INLINE static Angle reduce_half_turns(F x) {
    // Every number from the limit on is even.
    F a = magnitude_up_to(x, power_of_two(FRACTION_BITS + 1)), quadrants = rint(a + a), r = a - 0.5f * quadrants;
    return (Angle){(int)(S)quadrants, r * PI, r * PI_LOW};
}

ELEMENTWISE F sinpi(F x) {
    F result = sine(reduce_half_turns(x), 0, 0);
    return nan_if(!is_finite(x), flip(is_zero(result) ? 0 : result, bits(x)));
}

ELEMENTWISE F cospi(F x) {
    F result = sine(reduce_half_turns(x), 1, 0);
    return nan_if(!is_finite(x), is_zero(result) ? 0 : result);
}

ELEMENTWISE F tanpi(F x) {
    Angle angle = reduce_half_turns(x);
    F exact = flip(from_bits(angle.quadrant & 1 ? INF : 0), (U)angle.quadrant << (BITS(U) - 2));
    return nan_if(!is_finite(x), flip(is_zero(angle.lead) ? exact : tangent(angle, 0), bits(x)));
}

#if SINGLE

// The QPU's native_sin and native_cos: -cos(2 pi turns), within 2^-19. A truncated sum with SHIFTER is a floor.
INLINE static F wave(F turns) {
    F r = 0.25f - fabs(turns - (IEEE ? floor(turns) : turns + SHIFTER - SHIFTER) - 0.5f);
    return r * rough_sin_polynomial(r * r);
}

INLINE F __soft_approxsin_f32(F x) { return wave(x * (0.5f * INVERSE_PI) + 0.25f); }
INLINE F __soft_approxcos_f32(F x) { return wave(x * (0.5f * INVERSE_PI) + 0.5f); }

#endif

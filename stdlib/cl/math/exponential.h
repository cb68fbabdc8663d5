// Exponential and hyperbolic functions.

// x = count * log(2) + lead + low, where lead is exact and at most about log(2) / 2.
typedef struct {
    int count;
    F lead;
    F odd;  // sinh(lead + low) - lead
    F even; // cosh(lead + low) - 1
} Exponential;

INLINE static Exponential exponential_of(int count, F lead, F low) {
    F r = lead + low, square = r * r;
    Exponential e = {count, lead, mul_add(r * square, sinh_polynomial(square), low), square * cosh_polynomial(square)};
    return e;
}

INLINE static int nearest_integer(F x) { return (int)(x + copysign((F)0.5f, x)); }

INLINE static Exponential split_exponential(F x) {
    int count = nearest_integer(x * LOG2_E);
    return exponential_of(count, mul_add(count, -LN2_A, x), count * -LN2_B);
}

// For low < 0 < high. A NaN becomes one of them.
INLINE static F limited(F x, F low, F high) { return from_bits(min((U)min(bits(x), bits(high)), (U)bits(low))); }

#if SINGLE

// Adding this leaves the integer part of a number in the sum's lowest bits, as a biased exponent.
#define SHIFTER (0x1.8p23f + BIAS)
#define shifted_power(sum) from_bits((U)bits(sum) << FRACTION_BITS)

// A truncated sum with SHIFTER is the floor, so the polynomial lies in [1, 2) and the scale is zero or infinity
// just when the result is.
#define TRUNCATING_EXPONENTIAL(polynomial, x, low, high, doublings, reduced) \
    F a = limited(x, low, high), sum = doublings + SHIFTER, count = sum - SHIFTER, r = reduced; \
    return nan_if(is_nan(x), mul_add(r, polynomial, 1) * shifted_power(sum));

// Like SHIFTER, but the exponent is that of a product of two factors, which reach the denormals and infinity.
#define WIDE_SHIFTER (SHIFTER + BIAS)

INLINE static F widely_scaled(F x, F sum) {
    U both = (U)bits(sum) << FRACTION_BITS, first = both >> 1 & INF;
    return x * from_bits(first) * from_bits(both - first);
}

// For sums that round to nearest.
#define CENTRED_EXPONENTIAL(polynomial, x, low, high, doublings, reduced) \
    { \
        F a = clamp(x, low, high), sum = doublings + WIDE_SHIFTER, count = sum - WIDE_SHIFTER, r = reduced; \
        F result = widely_scaled(mul_add(r, polynomial, 1), sum); \
        return x == x ? result : x; \
    }

// 2^(x * factor + low) with the target's own exp2, which is given as small an argument as the scale's range allows.
INLINE static F fused_exponential(F x, F factor, F y, F low) {
    F sum = clamp(__ir_fma(x, factor, SHIFTER), SHIFTER - 126, SHIFTER + 127);
    return __ir_approx_exp2(__ir_fma(y, low, __ir_fma(x, factor, SHIFTER - sum))) * shifted_power(sum);
}

ELEMENTWISE F exp2(F x) {
    if (FULL_UNIT) return __ir_approx_exp2(x);
    if (IEEE && RELAXED) {
        // Adding to the exponent cannot make a denormal, so those are flushed.
        F a = fmin(x, 128.0f), sum = a + 0x1.8p23f, r = a - (sum - 0x1.8p23f);
        F result = from_bits(bits(mul_add(r, centred_exp2_polynomial(r), 1)) + bits(shifted_power(sum)));
        return x < -126 ? 0 : result;
    }
    if (IEEE) CENTRED_EXPONENTIAL(centred_exp2_polynomial(r), x, -152.0f, 128.0f, a, a - count)
    TRUNCATING_EXPONENTIAL(exp2_polynomial(r), x, -127, 128, a, a - count)
}

ELEMENTWISE F exp(F x) {
    if (RELAXED) return exp2(x * LOG2_E);
    if (FULL_UNIT) return fused_exponential(x, LOG2_E, x, LOG2_E_LOW);
    if (IEEE) CENTRED_EXPONENTIAL(centred_exp_polynomial(r), x, -105.0f, 89.0f, a * LOG2_E,
                                  a - count * LN2_A - count * LN2_B)
    TRUNCATING_EXPONENTIAL(STRICT ? fine_exp_polynomial(r) : exp_polynomial(r), x, -88, 89, a * LOG2_E,
                           a - count * LN2_A - count * LN2_B)
}

INLINE static F power_of_ten(F x) {
    if (RELAXED) return exp2(x * LOG2_10);
    if (FULL_UNIT) return fused_exponential(x, LOG2_10, x, LOG2_10_LOW);
    if (IEEE) CENTRED_EXPONENTIAL(centred_exp10_polynomial(r), x, -46.0f, 39.0f, a * LOG2_10,
                                  a - count * LOG10_2_A - count * LOG10_2_B)
    TRUNCATING_EXPONENTIAL(STRICT ? fine_exp10_polynomial(r) : exp10_polynomial(r), x, -38, 38.75f, a * LOG2_10,
                           a - count * LOG10_2_A - count * LOG10_2_B)
}

// For a finite pair whose second part is under a thousandth of its first.
INLINE static F exp2_of_pair(F2 p) {
    if (FULL_UNIT) return fused_exponential(p.x, 1, p.y, 1);
    if (IEEE) {
        F whole = p.x + p.y, sum = whole + WIDE_SHIFTER, r = p.x - (sum - WIDE_SHIFTER) + p.y;
        F result = widely_scaled(mul_add(r, centred_exp2_polynomial(r), 1), sum);
        return whole > 129 ? from_bits(INF) : whole < -152 ? 0 : result;
    }
    F whole = p.x + p.y, sum = whole + SHIFTER, r = p.x - (sum - SHIFTER) + p.y;
    F result = mul_add(r, exp2_polynomial(r), 1) * shifted_power(sum);
    return bits(whole) >= bits(128) ? from_bits(INF) : (U)bits(whole) > (U)bits(-127) ? 0 : result;
}

#else

// Two factors reach the denormals and infinity.
static F exponential_value(Exponential e) {
    return (1 + (e.lead + (e.odd + e.even))) * power_of_two(e.count >> 1) * power_of_two(e.count - (e.count >> 1));
}

static F exp2_of_pair(F2 p) {
    F a = limited(p.x, -1100, 1100);
    int count = nearest_integer(a);
    return exponential_value(exponential_of(count, (a - count) * LN2, bits(a) == bits(p.x) ? p.y * LN2 : 0));
}

ELEMENTWISE F exp2(F x) { return nan_if(is_nan(x), exp2_of_pair((F2)(x, 0))); }
ELEMENTWISE F exp(F x) { return nan_if(is_nan(x), exponential_value(split_exponential(limited(x, -760, 760)))); }

INLINE static F power_of_ten(F x) {
    F a = limited(x, -330, 330);
    int count = nearest_integer(a * LOG2_10);
    F r = mul_add(count, -LOG10_2_B, mul_add(count, -LOG10_2_A, a));
    return nan_if(is_nan(x), exponential_value(exponential_of(count, r * LN10, r * LN10_LOW)));
}

#endif

ELEMENTWISE F exp10(F x) {
    F result = power_of_ten(x);
    return STRICT & is_short(x) & (bits(x) >= ONE) ? __exact_power(10, x, result) : result;
}

// Just past where sinh and cosh overflow.
#define HYPERBOLIC_LIMIT (SINGLE ? 89.5f : 711)
// Beside 2 to this power, 1 is nothing.
#define SWAMPING (FRACTION_BITS + 5)

INLINE static F exp_minus_one(F x) {
    Exponential e = split_exponential(x);
    int count = min(e.count, SWAMPING);
    F scale = power_of_two(count);
    F2 lead = ordered_sum(scale - 1, scale * e.lead);
    F result = TRUNCATES && STRICT ? last_sum(lead.x, scale * (e.odd + e.even) + lead.y)
                                   : mul_add(scale, e.odd + e.even, mul_add(scale, e.lead, scale - 1));
    return result * power_of_two(e.count - count);
}

ELEMENTWISE F expm1(F x) {
    F size = fabs(exp_minus_one(limited(x, -SWAMPING, HYPERBOLIC_LIMIT)));
    return odd_function(x, TRUNCATES & ((U)bits(x) > (U)bits(-18)) ? 1 : size);
}

// The addition formulas, in which the sinh and cosh of count * log(2) are sums of two powers of two.
INLINE static F hyperbolic(F x, bool is_sinh) {
    Exponential e = split_exponential(magnitude_up_to(x, HYPERBOLIC_LIMIT));
    int count = min(e.count, SWAMPING);
    F up = power_of_two(count - 1), down = flip(power_of_two(-count - 1), is_sinh ? SIGN : 0);
    F value = up + down, slope = up - down;
    return (mul_add(slope, e.lead, value) + mul_add(slope, e.odd, value * e.even)) * power_of_two(e.count - count);
}

ELEMENTWISE F sinh(F x) { return odd_function(x, hyperbolic(x, true)); }
ELEMENTWISE F cosh(F x) { return nan_if(is_nan(x), hyperbolic(x, false)); }

ELEMENTWISE F tanh(F x) {
    F t = exp_minus_one(2 * magnitude_up_to(x, SINGLE ? 9.5f : 20));
    return odd_function(x, quotient(t, t + 2));
}

// Logarithms and the inverse hyperbolic functions.

// x = 2^exponent * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
typedef struct {
    int exponent;
    F f;
} Logarithm;

INLINE static Logarithm split_logarithm(S normal) {
    S exponent = (S)((U)normal - (U)bits(0.70710678f)) >> FRACTION_BITS;
    Logarithm l = {exponent, from_bits(normal - ((U)exponent << FRACTION_BITS)) - 1};
    return l;
}

// The QPU need not clear the sign of an x whose logarithm will be discarded.
INLINE static Logarithm split_positive(F x) { return split_logarithm(TRUNCATES ? bits(x) : normal_bits(x)); }

// log(1 + f) - f
INLINE static F log_tail(F f) {
#if SINGLE
    return f * f * log_polynomial(f);
#else
    F s = f / (2 + f), square = s * s;
    return s * mul_add(2 * square, mul_add(square, atanh_polynomial(square), THIRD), -f);
#endif
}

INLINE static F with_log_edges(F x, F result) {
    if (QUICK) return is_zero(x) ? -from_bits(INF) : result;
    result = (U)bits(x) >= INF ? from_bits(bits(x) | bits(x) >> (BITS(F) - 1)) : result;
    return is_zero(x) ? -from_bits(INF) : result;
}

// Relaxed math uses the target's own log2 where that is good enough.
#define RETURN_IF_NATIVE(x, factor) \
    if (QUICK && FULL_UNIT) return __ir_approx_log2((float)x) * factor

ELEMENTWISE F log(F x) {
    RETURN_IF_NATIVE(x, LN2);
    Logarithm l = split_positive(x);
    return with_log_edges(x, mul_add(l.exponent, LN2, l.f + log_tail(l.f)));
}

ELEMENTWISE F log2(F x) {
    RETURN_IF_NATIVE(x, 1);
    Logarithm l = split_positive(x);
#if SINGLE
    F fraction = mul_add(l.f, 1.5f, l.f * log2_polynomial(l.f));
#else
    F fraction = mul_add(l.f, LOG2_E, mul_add(log_tail(l.f), LOG2_E, l.f * LOG2_E_LOW));
#endif
    return with_log_edges(x, l.exponent + fraction);
}

ELEMENTWISE F log10(F x) {
    RETURN_IF_NATIVE(x, LOG10_2);
    Logarithm l = split_positive(x);
    F low = mul_add(log_tail(l.f), LOG10_E, mul_add(l.f, LOG10_E_LOW, l.exponent * LOG10_2_B));
    F fraction = mul_add(l.f, LOG10_E, low);
    return with_log_edges(x, TRUNCATES ? last_sum(l.exponent * LOG10_2_A, fraction) : mul_add(l.exponent, LOG10_2_A, fraction));
}

// log(2^doublings * (1 + x + low)), for a finite x above -1 and a `low` of a few units of it.
INLINE static F log_of_one_plus(F x, F low, int doublings) {
    int exponent = split_logarithm(bits(1 + x)).exponent;
    F scale = power_of_two(-min(exponent, BIAS - 1));
    F2 f = ordered_sum(scale - 1, from_bits(bits(x) - ((U)exponent << FRACTION_BITS)));
    F count = exponent + doublings, rest = mul_add(low, scale, f.y);
    F tail = log_tail(f.x) + mul_add(count, LN2_B, mul_add(rest, -f.x, rest));
    F2 lead = ordered_sum(count * LN2_A, f.x);
    return TRUNCATES && STRICT ? last_sum(lead.x, tail + lead.y) : mul_add(count, LN2_A, f.x) + tail;
}

ELEMENTWISE F log1p(F x) {
    F result = odd_function(x, fabs(log_of_one_plus(x, 0, 0)));
    result = bits(x) == INF ? x : bits(x) == bits(-1) ? -from_bits(INF) : result;
    return nan_if((U)bits(x) > (U)bits(-1), result);
}

// log(1 + x + y), or log(2 x) if x is so large that y, which is then about x, may have overflowed.
INLINE static F log_of_sum(F x, F y) {
    bool large = bits(x) >= binade(SWAMPING);
    F2 sum = ordered_sum(from_bits(max(bits(x), bits(y))), from_bits(min(bits(x), bits(y))));
    return log_of_one_plus(large ? x : sum.x, large ? 0 : sum.y, large);
}

ELEMENTWISE F asinh(F x) {
    F square = x * x, result = log_of_sum(fabs(x), quotient(square, 1 + root(1 + square)));
    return odd_function(x, is_finite(x) ? result : fabs(x));
}

ELEMENTWISE F acosh(F x) {
    F t = x - 1, result = log_of_sum(t, root(mul_add(t, t, t + t)));
    return nan_if(bits(x) < ONE, is_finite(x) ? result : x);
}

ELEMENTWISE F atanh(F x) {
    F a = fabs(x), twice = a + a, result = 0.5f * log_of_sum(twice, quotient(twice * a, 1 - a));
    return nan_if(magnitude(x) > ONE, odd_function(x, bits(a) == ONE ? from_bits(INF) : result));
}

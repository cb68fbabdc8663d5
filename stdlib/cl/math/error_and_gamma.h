// The error and gamma functions.

// erfc|x|
INLINE static F normal_tail(F x) {
    F a = magnitude_up_to(x, 28), t = quotient(3, a + 3), scaled = t * erfc_polynomial(t - 0.5f);
    F2 square = __exact_product(a, a);
    return mul_add(-square.y, scaled, scaled) * exp(-square.x);
}

ELEMENTWISE F erf(F x) {
    F near = fabs(x) * erf_polynomial(x * x), far = 1 - normal_tail(x);
    return nan_if(is_nan(x), flip(magnitude(x) < ONE ? near : far, bits(x)));
}

ELEMENTWISE F erfc(F x) {
    F tail = is_zero(x) ? 1 : normal_tail(x);
    return nan_if(is_nan(x), bits(x) < 0 ? 2 - tail : tail);
}

OUTLINE static F2 log2_pair(F x) {
    F2 l = wide_log2(x);
    return ordered_sum(l.x, l.y);
}

// log2(gamma(1 + a)), for a >= 0.
static F2 log2_factorial(F a) {
    if (bits(a) < bits(2)) return (F2)(a * (a - 1) * gamma_polynomial(a - 1), 0);
    F t = reciprocal(a);
    F2 l = log2_pair(a), small = ordered_sum(LOG2_SQRT_2PI, mul_add(t, stirling_polynomial(t * t), LOG2_SQRT_2PI_LOW));
    return pair_sum(pair_product(pair_sum(l, -PAIR(LOG2_E)), (F2)(a, 0)), pair_sum(0.5f * l, small));
}

// From here on, every number is an integer and gamma overflows.
#define HUGE_GAMMA binade(FRACTION_BITS + 1)

// log2|gamma(x)|, for |x| below HUGE_GAMMA and away from the poles. Below one, gamma(x) = gamma(1 + x) / x; below zero,
// gamma(x) gamma(1 - x) = pi / sin(pi x).
OUTLINE static F2 log2_gamma(F x) {
    F2 factorial = log2_factorial(bits(x) >= ONE ? x - 1 : fabs(x));
    if (bits(x) >= ONE) return factorial;
    bool reflected = (bits(x) < 0) & (magnitude(x) > binade(-SWAMPING));
    return pair_sum(reflected ? -factorial : factorial, -log2_pair(reflected ? sinpi(x) * INVERSE_PI : x));
}

static bool is_gamma_pole(F x) { return is_zero(x) | ((bits(x) < 0) & (bits(trunc(x)) == bits(x))); }

// Negative between an odd negative integer and the next.
static bool is_gamma_negative(F x) {
    return (bits(x) < 0) & !((S)magnitude_up_to(x, from_bits(HUGE_GAMMA)) & 1);
}

ELEMENTWISE F tgamma(F x) {
    F result = exp2_of_pair(log2_gamma(x));
    result = is_zero(x) | (bits(x) >= HUGE_GAMMA) ? from_bits(INF) : result;
    return nan_if(is_nan(x) | (is_gamma_pole(x) & !is_zero(x)), is_gamma_negative(x) ? -result : result);
}

ELEMENTWISE F lgamma(F x) {
    F2 l = log2_gamma(x);
    F result = bits(x) >= HUGE_GAMMA ? x * (log(x) - 1) : mul_add(l.x, LN2, l.y * LN2);
    return nan_if(is_nan(x), is_gamma_pole(x) | !is_finite(x) ? from_bits(INF) : is_zero(result) ? 0 : result);
}

ELEMENTWISE int __gamma_sign(F x) { return is_gamma_pole(x) | is_nan(x) ? 0 : is_gamma_negative(x) ? -1 : 1; }

TWO_RESULTS(lgamma_r, lgamma, int, __gamma_sign)

// Powers, as 2^(y * log2(x)). The exponent reaches BIAS, so the logarithm needs that much more precision than F has.

// log2|x|, from log(1 + f) = 2 atanh(s) with s = f / (2 + f). On the QPU the first part has 12 bits.
INLINE static F2 wide_log2(F x) {
    Logarithm l = split_logarithm(normal_bits(x));
    F f = l.f, r = reciprocal(2 + f), exponent = l.exponent;
#if SINGLE
    if (ROUGH) {
        F s1 = upper_half(f * r), f1 = upper_half(f), s0 = (f - (s1 + s1) - s1 * f1 - s1 * (f - f1)) * r;
        F s = s1 + s0, square = s * s, lead = s1 * TWICE_LOG2_E_A;
        F tail = s * square * atanh2_polynomial(square) + (s * TWICE_LOG2_E_B + s0 * TWICE_LOG2_E_A);
        F upper = upper_half(exponent + lead + tail);
        return (F2)(upper, exponent - upper + lead + tail);
    }
#endif
    F s = f * r, s_low = mul_add(-s, f, f - (s + s)) * r;
    F2 square = __exact_product(s, s), factor = ordered_sum(THIRD, square.x * atanh_polynomial(square.x));
    F2 tail = SINGLE ? (F2)(s * square.x * factor.x, 0)
                     : pair_product(pair_product(square, (F2)(s, 0)), (F2)(factor.x, factor.y + THIRD_LOW));
    F2 half_log = ordered_sum(s, tail.x);
    half_log.y += mul_add(s_low, square.x, s_low) + tail.y;
    F2 fraction = pair_product(half_log, (F2)(2 * LOG2_E, 2 * LOG2_E_LOW)), sum = ordered_sum(exponent, fraction.x);
    return (F2)(sum.x, sum.y + fraction.y);
}

// y * log2|x|, for a finite x other than zero and |y| below HUGE_POWER.
INLINE static F2 log2_of_power(F x, F y) {
    F2 l = wide_log2(x);
    if (ROUGH) return (F2)(upper_half(y) * l.x, (y - upper_half(y)) * l.x + y * l.y);
    F2 product = __exact_product(y, l.x);
    return (F2)(product.x, mul_add(y, l.y, product.y));
}

// From here on, a power of anything but 1 overflows or underflows.
#define HUGE_POWER binade(FRACTION_BITS + 16)

// x^y, given the value of |x|^y wherever log2_of_power applies.
INLINE static F with_power_edges(F x, F y, F result, bool is_integer, bool is_odd) {
    bool extreme = is_zero(x) | !is_finite(x), grows = (magnitude(x) > ONE) == (bits(y) >= 0);
    result = extreme | (magnitude(y) >= HUGE_POWER) ? from_bits(grows ? INF : 0) : result;
    result = flip(magnitude(x) == ONE ? 1 : result, is_odd ? bits(x) : 0);
    result = nan_if(is_nan(x) | is_nan(y) | ((bits(x) < 0) & !extreme & !is_integer), result);
    return is_zero(y) | (bits(x) == ONE) ? 1 : result;
}

INLINE static bool is_ordinary_power(F x, F y) {
    return is_between(bits(x), MIN_NORMAL, INF) & (magnitude(y) < HUGE_POWER);
}

OUTLINE static F pow_edges(F x, F y, F result) {
    F halved = 0.5f * y;
    bool is_integer = bits(trunc(y)) == bits(y);
    return with_power_edges(x, y, result, is_integer, is_integer & (bits(trunc(halved)) != bits(halved)));
}

OUTLINE static F powr_edges(F x, F y, F result) {
    bool extreme = is_zero(x) | !is_finite(x), negative = (bits(x) < 0) & !is_zero(x);
    bool indeterminate = (extreme & is_zero(y)) | ((bits(x) == ONE) & !is_finite(y));
    return nan_if(negative | indeterminate | is_nan(x), with_power_edges(x, y, result, true, false));
}

// How many bits lie below the highest of a significand, down to the lowest that is set.
INLINE static int spread_of(F x) {
    U significand = normal_bits(x) | MIN_NORMAL;
    return (int)clz(significand & -significand) - (BITS(F) - 1 - FRACTION_BITS);
}

// |x|^y if that may be representable, and otherwise its approximation `result`. Square roots make y whole while they
// are exact, and then every step of the repeated squaring is exact if the last is.
OUTLINE F __exact_power(F x, F y, F result) {
    x = fabs(x);
    if (is_zero(x) | !is_finite(x) | !is_between(magnitude(y), binade(-10), binade(12))) return result;
    for (; bits(trunc(y)) != bits(y); y += y) {
        F base = ieee(__ir_sqrt(x));
        if ((2 * spread_of(base) > FRACTION_BITS) | (bits(base * base) != bits(x))) return result;
        x = base;
    }
    int n = y, spread = spread_of(x);
    if ((uint)(spread * n) > FRACTION_BITS) return result;
    F square = from_bits((normal_bits(x) & FRACTION) | ONE), product = 1;
    for (int left = spread ? n : 0; left; left >>= 1, square *= square) {
        if (left & 1) product *= square;
    }
    return ldexp(product, exponent_of(x) * n);
}

// Powers of whole and of short numbers are exact where they can be. Other arguments pay only for this test.
INLINE static F with_exact_powers(F x, F y, F result) {
    bool is_candidate = is_short(y) & ((bits(y) == ONE) | is_short(x) | (bits(trunc(x)) == bits(x)));
    return STRICT & is_candidate ? __exact_power(x, y, result) : result;
}

INLINE static F power(F x, F y) {
    if (QUICK) return __ir_approx_exp2((float)(y * log2(fabs(x))));
    return with_exact_powers(x, y, exp2_of_pair(log2_of_power(x, y)));
}

// The commonest exponent is a constant 2, and then nothing else of the function remains.
#define RETURN_IF_SQUARE(x, is_square) \
    if (is_square) return nan_if(TRUNCATES & !STRICT & is_nan(x), ieee(x * x))

ELEMENTWISE F pow(F x, F y) {
    RETURN_IF_SQUARE(x, bits(y) == bits(2));
    F result = power(x, y);
    return is_ordinary_power(x, y) ? result : pow_edges(x, y, result);
}

ELEMENTWISE F powr(F x, F y) {
    F result = power(x, y);
    return QUICK | is_ordinary_power(x, y) ? result : powr_edges(x, y, result);
}

// |x|^(y + low)
INLINE static F power_of_pair(F x, F y, F low) {
    F2 exponent = log2_of_power(x, y);
    return exp2_of_pair((F2)(exponent.x, mul_add(low, wide_log2(x).x, exponent.y)));
}

ELEMENTWISE F pown(F x, int n) {
    RETURN_IF_SQUARE(x, n == 2);
    // A float holds all but the lowest bits of a large n.
    int low = SINGLE && abs(n) > 1 << 24 ? n & 0xff : 0;
    F y = n - low;
    return with_power_edges(x, y, QUICK ? power(x, y) : with_exact_powers(x, y, power_of_pair(x, y, low)), true, n & 1);
}

ELEMENTWISE F rootn(F x, int n) {
    F y = reciprocal(n);
    F2 one = __exact_product(y, (F)n);
    F result = power_of_pair(x, y, (1 - one.x - one.y) * y);
    // An exact root has at most half the digits. Moving to one that is as near as the error costs 6 of the 16 units.
    F whole = shortened(result, (FRACTION_BITS + 2) / 2);
    if (STRICT) result = n == 1 ? fabs(x) : is_between(bits(whole) - bits(result), -6, 7) ? whole : result;
    result = with_power_edges(x, y, result, true, n & 1);
    return nan_if((n == 0) | ((bits(x) < 0) & !is_zero(x) & !(n & 1)), result);
}

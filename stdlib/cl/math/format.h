// The bits of F. Special values are found and made with integer operations, which the QPU's arithmetic cannot do.

#define F2 JOIN(F, 2)
#define FRACTION_BITS JOIN(FRACTION_BITS_, F)
#define BIAS JOIN(BIAS_, F)
#define SIGN JOIN(SIGN_, F)
#define MAGNITUDE JOIN(MAGNITUDE_, F)
#define INF JOIN(INFINITY_, F)
#define QUIET_NAN JOIN(NAN_, F)
#define ONE JOIN(ONE_, F)
#define MIN_NORMAL JOIN(MIN_NORMAL_, F)
#define FRACTION JOIN(FRACTION_, F)

// Any QPU's floats: there is no fma, and the approximations have 13 bits and may flush denormals.
#define ROUGH (SINGLE && !FULL_UNIT)
// The VideoCore IV's, which also round toward zero and have no denormals, NaN or negative zero.
#define TRUNCATES (SINGLE && !IEEE)
// Relaxed math leaves double alone.
#define QUICK (SINGLE && RELAXED)

#define bits(x) JOIN(as_, S)((F)(x))
#define from_bits(x) JOIN(as_, F)((S)(x))
#define magnitude(x) (bits(x) & MAGNITUDE)
// The bits of 2^n, for a normal result.
#define binade(n) ((S)((U)((n) + BIAS) << FRACTION_BITS))
#define power_of_two(n) from_bits(binade(n))
#define is_zero(x) (TRUNCATES ? (bits(x) & INF) == 0 : magnitude(x) == 0)
#define is_nan(x) (magnitude(x) > INF)
#define is_finite(x) (magnitude(x) < INF)
#define is_between(x, low, high) ((U)(x) - (U)(low) < (U)(high) - (U)(low))

INLINE static F mul_add(F x, F y, F z) { return ROUGH ? x * y + z : __ir_fma(x, y, z); }

// Horner's rule, from the highest coefficient down.
#define POLYNOMIAL(name, highest, steps) \
    INLINE static F name##_polynomial(F x) { \
        F p = highest; \
        steps return p; \
    }
#define THEN(coefficient) p = mul_add(p, x, coefficient);

// Negates x if the top bit of `sign` is set.
INLINE static F flip(F x, S sign) { return from_bits(bits(x) ^ (sign & SIGN)); }

INLINE static F nan_if(bool invalid, F x) { return invalid & !QUICK ? from_bits(QUIET_NAN) : x; }

// |x|, but no more than `limit`, even for NaN.
INLINE static F magnitude_up_to(F x, F limit) { return from_bits(min(magnitude(x), bits(limit))); }

// The bits of |x| as if the exponent field went on below 1, so that a denormal looks like any other number.
INLINE static S normal_bits(F x) {
    if (TRUNCATES) return magnitude(x);
    if (SINGLE ? IEEE : FULL_UNIT) return magnitude(x) < MIN_NORMAL ? bits(fabs(x) * 0x1p64f) - ((S)64 << FRACTION_BITS) : magnitude(x);
    S shift = max(clz(magnitude(x)) - (BITS(F) - 1 - FRACTION_BITS), (S)0);
    return (magnitude(x) << shift) - (shift << FRACTION_BITS);
}

#if SINGLE
INLINE S __normal_bits(F x) { return normal_bits(x); }
#endif

INLINE static int exponent_of(F x) { return (int)(normal_bits(x) >> FRACTION_BITS) - BIAS; }

// The nearest number with this many significant bits.
INLINE static F shortened(F x, int digits) {
    U unit = (U)1 << (FRACTION_BITS + 1 - digits);
    return from_bits((bits(x) + unit / 2) & -unit);
}

// Whether x has 11 significant bits or fewer.
#define is_short(x) ((U)bits(x) << (BITS(F) - FRACTION_BITS + 10) == 0)

// An odd function f with f(x) = x near zero, from its value at |x|.
INLINE static F odd_function(F x, F at_magnitude) {
    F tiny = is_zero(x) ? from_bits(bits(x) & SIGN) : x;
    return is_between(magnitude(x), binade(-FRACTION_BITS - 2), INF + 1) ? flip(at_magnitude, bits(x)) : tiny;
}

// fmod, remainder and remquo, by long division of the significands.

typedef struct {
    F remainder;
    uint quotient; // Its lowest bits.
} Division;

INLINE static Division divide_exactly(F x, F y, bool to_nearest) {
    // Both are scaled to the unit of y / 2, so that rounding is a comparison of integers.
    int unit = exponent_of(y) - 1, gap = exponent_of(x) - unit;
    U rest = (normal_bits(x) & FRACTION) | MIN_NORMAL, divisor = ((normal_bits(y) & FRACTION) | MIN_NORMAL) << 1;
    bool invalid = !is_finite(x) | is_nan(y) | is_zero(y), unchanged = (gap < 0) | is_zero(x) | !is_finite(y);
    uint count = 0;
    for (gap = invalid | unchanged ? 0 : gap; gap > 0;) {
        int step = min(gap, BITS(U) - FRACTION_BITS - 2);
        U digit = (rest << step) / divisor;
        rest = (rest << step) - digit * divisor;
        count = (count << step) + (uint)digit;
        gap -= step;
    }
    bool over = to_nearest & !unchanged & (2 * rest + (count & 1) > divisor);
    F result = flip(ldexp((F)(S)(over ? rest - divisor : rest), unit - FRACTION_BITS), bits(x));
    result = is_zero(x) ? from_bits(bits(x) & SIGN) : unchanged ? x : result;
    return (Division){nan_if(invalid, result), invalid ? 0 : count + over};
}

ELEMENTWISE F fmod(F x, F y) { return divide_exactly(x, y, false).remainder; }
ELEMENTWISE F remainder(F x, F y) { return divide_exactly(x, y, true).remainder; }

ELEMENTWISE int __remquo_quotient(F x, F y) {
    int count = divide_exactly(x, y, true).quotient & 0x7f;
    return (bits(x) ^ bits(y)) < 0 ? -count : count;
}

#define REMQUO(SPACE, N) \
    JOIN(F, N) remquo(JOIN(F, N) x, JOIN(F, N) y, SPACE int##N *p) { \
        *p = __remquo_quotient(x, y); \
        return remainder(x, y); \
    }
#define REMQUO_OF_WIDTH(N, unused) WRITABLE_SPACES(REMQUO, N)
ALL_WIDTHS(REMQUO_OF_WIDTH, )

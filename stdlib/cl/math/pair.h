// Arithmetic in about twice the precision, on pairs whose value is x + y. Nothing here may overflow or underflow.

// The upper 12 bits: the product of two of these is exact in a float.
INLINE static F upper_half(F x) { return from_bits(bits(x) & -0x1000); }

// For |x| >= |y|.
INLINE static F2 ordered_sum(F x, F y) {
    F sum = x + y;
    return (F2)(sum, (x - sum) + y);
}

// The last sum of a function, for |x| >= |y|. In the full profile it rounds to nearest, though a tie may go either way.
INLINE static F last_sum(F x, F y) {
    F2 sum = ordered_sum(x, y);
    return TRUNCATES && STRICT ? sum.x + 2 * sum.y : sum.x;
}

#if SINGLE
INLINE F2 __split_product(F x, F y) {
    F product = x * y, x1 = upper_half(x), x0 = x - x1, y1 = upper_half(y), y0 = y - y1;
    return (F2)(product, x1 * y1 - product + x1 * y0 + x0 * y1 + x0 * y0);
}
#endif

INLINE F2 __exact_product(F x, F y) {
#if SINGLE
    if (ROUGH) return __split_product(x, y);
#endif
    F product = x * y;
    return (F2)(product, __ir_fma(x, y, -product));
}

static F2 pair_sum(F2 a, F2 b) {
    F sum = a.x + b.x, from_b = sum - a.x;
    return ordered_sum(sum, (a.x - (sum - from_b)) + (b.x - from_b) + (a.y + b.y));
}

static F2 pair_product(F2 a, F2 b) {
    F2 product = __exact_product(a.x, b.x);
    return (F2)(product.x, mul_add(a.x, b.y, mul_add(a.y, b.x, product.y)));
}

#define PAIR(name) ((F2)(name, name##_LOW))

// Within 2^-22 for a float.
INLINE static F reciprocal(F x) {
#if SINGLE
    F r = __ir_approx_recip(x);
    return FULL_UNIT ? r : r * (2 - x * r);
#else
    return 1 / x;
#endif
}

// The QPU's residue of a division by y, given a quotient q of 12 bits or fewer.
INLINE static F residue(F x, F y, F q) { return x - q * upper_half(y) - q * (y - upper_half(y)); }

// Within one unit, where the QPU's operator has nearly three. Both operands are of moderate size, or x is zero.
INLINE static F quotient(F x, F y) {
#if SINGLE
    F r = reciprocal(y), q = FULL_UNIT ? x * r : __short_float(x * r);
    return mul_add(FULL_UNIT ? mul_add(-q, y, x) : residue(x, y, q), r, q);
#else
    return x / y;
#endif
}

#if SINGLE
INLINE F __quotient(F x, F y) { return quotient(x, y); }
#endif

// The second parts matter only where they hold a whole unit, as on the QPU.
INLINE static F pair_quotient(F2 a, F2 b) {
    if (!ROUGH) return quotient(a.x, b.x);
    F r = reciprocal(b.x), q = upper_half(a.x * r);
    return q + (residue(a.x, b.x, q) + (a.y - q * b.y)) * r;
}

// asin, acos, atan and atan2, in radians and in half turns.

// quadrants * pi / 2 + lead + tail
INLINE static F angle_value(F quadrants, F lead, F tail, bool in_half_turns) {
    if (!in_half_turns) return mul_add(quadrants, HALF_PI, lead) + mul_add(quadrants, HALF_PI_LOW, tail);
    return mul_add(lead, INVERSE_PI, 0.5f * quadrants) + mul_add(tail, INVERSE_PI, lead * INVERSE_PI_LOW);
}

// asin|x| up to a half, and beyond it acos|x| = 2 asin(sqrt((1 - |x|) / 2)), as a lead and a tail.
INLINE static F2 arc(F x, bool beyond_half) {
    F a = fabs(x), square = beyond_half ? mul_add(a, -0.5f, 0.5f) : a * a, doubled = 2 * root(square);
    F lead = beyond_half ? doubled : a;
    return (F2)(lead, lead * square * asin_polynomial(square));
}

INLINE static F arcsine(F x, bool in_half_turns) {
    bool beyond_half = magnitude(x) > bits(0.5f);
    F2 a = arc(x, beyond_half);
    S sign = beyond_half ? SIGN : 0;
    F result = angle_value(beyond_half ? 1 : 0, flip(a.x, sign), flip(a.y, sign), in_half_turns);
    return nan_if(magnitude(x) > ONE, flip(result, bits(x)));
}

INLINE static F arccosine(F x, bool in_half_turns) {
    bool beyond_half = magnitude(x) > bits(0.5f);
    F2 a = arc(x, beyond_half);
    S sign = beyond_half ? bits(x) : ~bits(x);
    F quadrants = beyond_half ? (bits(x) < 0 ? (F)2 : (F)0) : (F)1;
    return nan_if(magnitude(x) > ONE, angle_value(quadrants, flip(a.x, sign), flip(a.y, sign), in_half_turns));
}

// quadrants * pi / 2 + atan(t), for |t| <= 1.
INLINE static F arctangent_from(F quadrants, F t, bool in_half_turns) {
    F square = t * t;
    return angle_value(quadrants, t, t * square * atan_polynomial(square), in_half_turns);
}

INLINE static F arctangent(F x, bool in_half_turns) {
    bool steep = magnitude(x) > ONE;
    F inverse = is_finite(x) ? quotient(-1, magnitude_up_to(x, 0x1p60f)) : 0;
    F result = arctangent_from(steep ? 1 : 0, steep ? inverse : fabs(x), in_half_turns);
    return nan_if(is_nan(x), flip(result, bits(x)));
}

INLINE static F arctangent2(F y, F x, bool in_half_turns) {
    S larger = max(magnitude(x), magnitude(y)), smaller = min(magnitude(x), magnitude(y));
    bool steep = (magnitude(y) > magnitude(x)) & !is_zero(y);
    bool flat = is_zero(from_bits(smaller)), diagonal = smaller == INF;
    F t = from_bits(flat | diagonal ? ONE : smaller) / from_bits(flat | diagonal ? ONE : larger);
    F quadrants = steep ? (F)1 : bits(x) < 0 ? (F)2 : (F)0;
    F result = arctangent_from(quadrants, flip(flat ? 0 : t, steep ? ~bits(x) : bits(x)), in_half_turns);
    if (in_half_turns) result = diagonal ? (bits(x) < 0 ? (F)0.75f : (F)0.25f) : result;
    return nan_if(larger > INF, flip(result, bits(y)));
}

ELEMENTWISE F asin(F x) { return arcsine(x, false); }
ELEMENTWISE F acos(F x) { return arccosine(x, false); }
ELEMENTWISE F atan(F x) { return arctangent(x, false); }
ELEMENTWISE F atan2(F y, F x) { return arctangent2(y, x, false); }
ELEMENTWISE F asinpi(F x) { return arcsine(x, true); }
ELEMENTWISE F acospi(F x) { return arccosine(x, true); }
ELEMENTWISE F atanpi(F x) { return arctangent(x, true); }
ELEMENTWISE F atan2pi(F y, F x) { return arctangent2(y, x, true); }

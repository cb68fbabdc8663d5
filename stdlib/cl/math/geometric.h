// Geometric functions.

#define F3 JOIN(F, 3)
#define F4 JOIN(F, 4)

F dot(F a, F b) { return ieee(a * b); }
F dot(F2 a, F2 b) { return __ieee_mad(a.y, b.y, dot(a.x, b.x)); }
F dot(F3 a, F3 b) { return __ieee_mad(a.z, b.z, dot(a.xy, b.xy)); }
F dot(F4 a, F4 b) { return __ieee_mad(a.w, b.w, dot(a.xyz, b.xyz)); }

F3 cross(F3 a, F3 b) { return ieee(ieee(a.yzx * b.zxy) - ieee(a.zxy * b.yzx)); }
F4 cross(F4 a, F4 b) { return (F4)(cross(a.xyz, b.xyz), 0); }

// dot(v, v) in the hardware's own arithmetic.
F __square(F v) { return v * v; }
F __square(F2 v) { return mad(v.y, v.y, __square(v.x)); }
F __square(F3 v) { return mad(v.z, v.z, __square(v.xy)); }
F __square(F4 v) { return mad(v.w, v.w, __square(v.xyz)); }

// A sum of squares in which nothing that matters has overflowed or underflowed.
#define is_moderate(square) is_between(bits(square), binade(2 * SWAMPING - BIAS), binade(BIAS - 8))

static S largest_magnitude(F4 v) {
    return max(max(magnitude(v.x), magnitude(v.y)), max(magnitude(v.z), magnitude(v.w)));
}

OUTLINE static F extreme_length(F4 v) {
    S largest = largest_magnitude(v), scale = scale_of(largest);
    v *= inverse_scale(scale);
    return largest >= INF ? from_bits(largest) : root(__square(v)) * from_bits(scale);
}

// For a finite v whose largest element is normal. Each quotient is rounded once, so it is exact if it can be.
INLINE static F4 direction(F4 v, int count) {
    F4 scaled = v * inverse_scale(scale_of(largest_magnitude(v)));
    F2 length = wide_length(scaled, count);
    F r = reciprocal(length.x + length.y);
    // On the QPU the remainder of a tiny element would underflow.
    F lift = ROUGH ? 0x1p32f : 1;
    F4 x = scaled * lift, q = x * r;
    if (ROUGH) q = (F4)(upper_half(q.x), upper_half(q.y), upper_half(q.z), upper_half(q.w));
#define ELEMENT(e) last_sum(q.e, mul_add(-q.e, length.y, mul_add(-q.e, length.x, x.e)) * r)
    return copysign((F4)(ELEMENT(x), ELEMENT(y), ELEMENT(z), ELEMENT(w)) * (F)(ROUGH ? 0x1p-32f : 1), v);
}

OUTLINE static F4 extreme_direction(F4 v) {
    S largest = largest_magnitude(v);
    F4 scaled = largest == INF ? copysign(isinf(v) ? (F4)1 : (F4)0, v) : v * inverse_scale(scale_of(largest));
    scaled = STRICT ? direction(scaled, 4) : scaled * inverse_root(__square(scaled));
    return largest > INF ? (F4)from_bits(QUIET_NAN) : is_zero(from_bits(largest)) ? v : scaled;
}

F length(F x) { return fabs(x); }
F distance(F a, F b) { return fabs(ieee(a - b)); }
F normalize(F x) { return is_zero(x) | is_nan(x) ? x : copysign((F)1, x); }

// Cheaper on the QPU than the root of an IEEE dot product, and closer.
INLINE static F strict_length(F4 v, int count) {
    S largest = largest_magnitude(v), scale = scale_of(largest);
    F2 length = wide_length(v * inverse_scale(scale), count);
    return largest >= INF ? from_bits(largest) : last_sum(length.x, length.y) * from_bits(scale);
}

// `widened` is v as four elements, and `elements` takes it back.
#define LENGTHS(N, widened, elements) \
    F length(F##N v) { \
        if (TRUNCATES && STRICT) return strict_length(widened, N); \
        F square = __square(v), result = root(square); \
        return QUICK | is_moderate(square) ? result : extreme_length(widened); \
    } \
    F distance(F##N a, F##N b) { return length(ieee(a - b)); } \
    F##N normalize(F##N v) { \
        F square = __square(v); \
        if (QUICK) return v * inverse_root(from_bits(max(bits(square), MIN_NORMAL))); \
        F##N result = STRICT ? direction(widened, N).elements : v * inverse_root(square); \
        bool is_ordinary = STRICT ? is_between(largest_magnitude(widened), MIN_NORMAL, INF) : is_moderate(square); \
        return is_ordinary ? result : extreme_direction(widened).elements; \
    }
LENGTHS(2, (F4)(v, 0, 0), xy)
LENGTHS(3, (F4)(v, 0), xyz)
LENGTHS(4, v, xyzw)

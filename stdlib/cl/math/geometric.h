// Geometric functions.

#define F3 JOIN(F, 3)
#define F4 JOIN(F, 4)

F dot(F a, F b) { return a * b; }
F dot(F2 a, F2 b) { return mad(a.y, b.y, a.x * b.x); }
F dot(F3 a, F3 b) { return mad(a.z, b.z, dot(a.xy, b.xy)); }
F dot(F4 a, F4 b) { return mad(a.w, b.w, dot(a.xyz, b.xyz)); }

F3 cross(F3 a, F3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
F4 cross(F4 a, F4 b) { return (F4)(cross(a.xyz, b.xyz), 0); }

// A sum of squares in which nothing that matters has overflowed or underflowed.
#define is_moderate(square) is_between(bits(square), binade(2 * SWAMPING - BIAS), binade(BIAS - 8))

static S largest_magnitude(F4 v) {
    return max(max(magnitude(v.x), magnitude(v.y)), max(magnitude(v.z), magnitude(v.w)));
}

OUTLINE static F extreme_length(F4 v) {
    S largest = largest_magnitude(v), scale = scale_of(largest);
    v *= inverse_scale(scale);
    return largest >= INF ? from_bits(largest) : root(dot(v, v)) * from_bits(scale);
}

OUTLINE static F4 extreme_direction(F4 v) {
    S largest = largest_magnitude(v);
    F4 scaled = largest == INF ? copysign(isinf(v) ? (F4)1 : (F4)0, v) : v * inverse_scale(scale_of(largest));
    scaled *= inverse_root(dot(scaled, scaled));
    return largest > INF ? (F4)from_bits(QUIET_NAN) : is_zero(from_bits(largest)) ? v : scaled;
}

F length(F x) { return fabs(x); }
F distance(F a, F b) { return fabs(a - b); }
F normalize(F x) { return is_zero(x) | is_nan(x) ? x : copysign((F)1, x); }

// `widened` is v as four elements, and `elements` takes it back.
#define LENGTHS(V, widened, elements) \
    F length(V v) { \
        F square = dot(v, v), result = root(square); \
        return QUICK | is_moderate(square) ? result : extreme_length(widened); \
    } \
    F distance(V a, V b) { return length(a - b); } \
    V normalize(V v) { \
        F square = dot(v, v); \
        if (QUICK) return v * inverse_root(from_bits(max(bits(square), MIN_NORMAL))); \
        V result = v * inverse_root(square); \
        return is_moderate(square) ? result : extreme_direction(widened).elements; \
    }
LENGTHS(F2, (F4)(v, 0, 0), xy)
LENGTHS(F3, (F4)(v, 0), xyz)
LENGTHS(F4, v, xyzw)

// The native_, half_ and fast_ functions, which exist for float only.

ELEMENTWISE float native_recip(float x) { return __ir_approx_recip(x); }
ELEMENTWISE float native_divide(float x, float y) { return x * __ir_approx_recip(y); }
ELEMENTWISE float native_rsqrt(float x) { return __ir_approx_rsqrt(x); }
ELEMENTWISE float native_exp2(float x) { return __ir_approx_exp2(x); }
ELEMENTWISE float native_exp(float x) { return __ir_approx_exp2(x * LOG2_E); }
ELEMENTWISE float native_exp10(float x) { return __ir_approx_exp2(x * LOG2_10); }
ELEMENTWISE float native_log2(float x) { return __ir_approx_log2(x); }
ELEMENTWISE float native_log(float x) { return __ir_approx_log2(x) * LN2; }
ELEMENTWISE float native_log10(float x) { return __ir_approx_log2(x) * LOG10_2; }
ELEMENTWISE float native_powr(float x, float y) { return __ir_approx_exp2(y * __ir_approx_log2(x)); }
ELEMENTWISE float native_sin(float x) { return __ir_approx_sin(x); }
ELEMENTWISE float native_cos(float x) { return __ir_approx_cos(x); }
ELEMENTWISE float native_tan(float x) { return native_divide(native_sin(x), native_cos(x)); }

ELEMENTWISE float native_sqrt(float x) {
    if (FULL_UNIT) return __ir_sqrt(x);
    // The tiny terms keep zero from meeting infinity, which would make a NaN.
    return x * (IEEE ? __ir_approx_rsqrt(x + FLT_MIN) + FLT_MIN : __ir_approx_rsqrt(x));
}

// The half_ functions may be 8192 units out, which the SFU meets but for its logarithm near 1. They keep their special
// values.

INLINE static float with_exponential_edges(float x, float result) { return nan_if(is_nan(x), is_zero(x) ? 1 : result); }

ELEMENTWISE float half_exp(float x) { return with_exponential_edges(x, native_exp(x)); }
ELEMENTWISE float half_exp2(float x) { return with_exponential_edges(x, native_exp2(x)); }
ELEMENTWISE float half_exp10(float x) { return with_exponential_edges(x, native_exp10(x)); }

INLINE static float rough_log(float x, float factor) {
    Logarithm l = split_positive(x);
    return with_log_edges(x, mul_add(l.f, rough_log2_polynomial(l.f), l.exponent) * factor);
}

ELEMENTWISE float half_log(float x) { return rough_log(x, LN2); }
ELEMENTWISE float half_log2(float x) { return rough_log(x, 1); }
ELEMENTWISE float half_log10(float x) { return rough_log(x, LOG10_2); }

ELEMENTWISE float half_recip(float x) { return nan_if(is_nan(x), flip(native_recip(fabs(x)), bits(x))); }
ELEMENTWISE float half_divide(float x, float y) { return x / y; }

ELEMENTWISE float half_rsqrt(float x) {
    return is_zero(x) ? flip(from_bits(INF), bits(x)) : nan_if((uint)bits(x) > INF, native_rsqrt(x));
}

ELEMENTWISE float half_sqrt(float x) {
    if (FULL_UNIT) return sqrt(x);
    return is_zero(x) ? from_bits(bits(x) & SIGN) : nan_if((uint)bits(x) > INF, native_recip(native_rsqrt(x)));
}

// Their error is relative even near a zero or a large power, which takes most of the full function's work.
ELEMENTWISE float half_sin(float x) { return sin(x); }
ELEMENTWISE float half_cos(float x) { return cos(x); }
ELEMENTWISE float half_tan(float x) { return tan(x); }
ELEMENTWISE float half_powr(float x, float y) { return powr(x, y); }

#define FAST(V) \
    float fast_length(V v) { return native_sqrt(__square(v)); } \
    float fast_distance(V a, V b) { return fast_length(a - b); } \
    V fast_normalize(V v) { return v * native_rsqrt(from_bits(max(bits(__square(v)), MIN_NORMAL))); }
FAST(float)
FAST(float2)
FAST(float3)
FAST(float4)

// The specification's "common functions", and mad.

#include "common.h"

#pragma OPENCL FP_CONTRACT ON

#define WITH_SCALARS(N, F) \
    WITH_SCALAR(N, min, F, F) \
    WITH_SCALAR(N, max, F, F) \
    CLAMP_TO_SCALARS(N, F) \
    F##N mix(F##N x, F##N y, F a) { return mix(x, y, (F##N)a); } \
    F##N step(F edge, F##N x) { return step((F##N)edge, x); } \
    F##N smoothstep(F low, F high, F##N x) { return smoothstep((F##N)low, (F##N)high, x); }

#define COMMON(F, S, U) \
    ELEMENTWISE F mad(F x, F y, F z) { return x * y + z; } \
    ELEMENTWISE F __ieee_mad(F x, F y, F z) { return ieee(ieee(x * y) + z); } \
    ELEMENTWISE F min(F x, F y) { return __ir_min(x, y); } \
    ELEMENTWISE F max(F x, F y) { return __ir_max(x, y); } \
    ELEMENTWISE F clamp(F x, F low, F high) { return __ir_min(__ir_max(x, low), high); } \
    ELEMENTWISE F degrees(F x) { return ieee(x * (F)57.295779513082320877); } \
    ELEMENTWISE F radians(F x) { return ieee(x * (F)0.017453292519943295769); } \
    ELEMENTWISE F mix(F x, F y, F a) { return __ieee_mad(ieee(y - x), a, x); } \
    ELEMENTWISE F step(F edge, F x) { return x < edge ? (F)0 : (F)1; } \
    ELEMENTWISE F smoothstep(F low, F high, F x) { \
        F t = clamp(ieee(ieee(x - low) / ieee(high - low)), (F)0, (F)1); \
        return ieee(ieee(t * t) * ieee(3 - 2 * t)); \
    } \
    ELEMENTWISE F sign(F x) { \
        S magnitude = as_##S(x) & MAGNITUDE_##F; \
        S result = magnitude == 0 ? as_##S(x) : (as_##S(x) & SIGN_##F) | ONE_##F; \
        return as_##F(magnitude > INFINITY_##F ? 0 : result); \
    } \
    VECTOR_WIDTHS(WITH_SCALARS, F)
FLOAT_TYPES(COMMON)
VECTOR_WIDTHS(WITH_SCALARS, half)

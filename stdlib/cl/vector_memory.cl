// vload and vstore, with their half forms.

#include "common.h"

#define LOAD(SPACE, N, T) \
    T##N vload##N(size_t offset, const SPACE T *p) { return __ir_load(p + offset * N, T##N); }
#define STORE(SPACE, N, T) \
    void vstore##N(T##N x, size_t offset, SPACE T *p) { __ir_store(p + offset * N, x); }
#define LOAD_AND_STORE(N, T) READABLE_SPACES(LOAD, N, T) WRITABLE_SPACES(STORE, N, T)
#define OF_TYPE(T, S, U) VECTOR_WIDTHS(LOAD_AND_STORE, T)
ALL_TYPES(OF_TYPE)

// `a` is the letter of the aligned forms, whose three elements take the room of four.
#define LOAD_HALF(SPACE, N, a, stride) \
    float##N vload##a##_half##N(size_t offset, const SPACE half *p) { \
        return __from_half(__ir_load((const SPACE ushort *)p + offset * stride, ushort##N)); \
    }
#define STORE_HALF_AS(SPACE, N, a, stride, F, suffix, mode) \
    void vstore##a##_half##N##suffix(F##N x, size_t offset, SPACE half *p) { \
        __ir_store((SPACE ushort *)p + offset * stride, __to_half(x, (int##N)(mode))); \
    }
#define STORE_HALF(...) \
    STORE_HALF_AS(__VA_ARGS__, , DEFAULT_ROUNDING) \
    STORE_HALF_AS(__VA_ARGS__, _rte, TO_NEAREST) \
    STORE_HALF_AS(__VA_ARGS__, _rtz, TOWARD_ZERO) \
    STORE_HALF_AS(__VA_ARGS__, _rtp, UPWARD) \
    STORE_HALF_AS(__VA_ARGS__, _rtn, DOWNWARD)
#define HALF(N, a, stride) \
    READABLE_SPACES(LOAD_HALF, N, a, stride) \
    WRITABLE_SPACES(STORE_HALF, N, a, stride, float) \
    WRITABLE_SPACES(STORE_HALF, N, a, stride, double)
HALF(, , 1)
HALF(2, , 2)
HALF(3, , 3)
HALF(4, , 4)
HALF(8, , 8)
HALF(16, , 16)
HALF(, a, 1)
HALF(2, a, 2)
HALF(3, a, 4)
HALF(4, a, 4)
HALF(8, a, 8)
HALF(16, a, 16)

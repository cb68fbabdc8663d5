// shuffle and shuffle2, as trees of selects: a private array indexed at run time would live in the QPU's RAM.

#include "common.h"

#define PICK(N, M, T, U) \
    INLINE T##N __pick(T##M x, U##N mask) { \
        return select(__pick(x.lo, mask), __pick(x.hi, mask), (mask & (U)(M / 2)) != (U)0); \
    }

#define SHUFFLE(N, M, T, U) \
    PICK(N, M, T, U) \
    INLINE T##N shuffle(T##M x, U##N mask) { return __pick(x, mask); } \
    INLINE T##N shuffle2(T##M x, T##M y, U##N mask) { \
        return select(__pick(x, mask), __pick(y, mask), (mask & (U)M) != (U)0); \
    }

#define TO_WIDTH(N, T, U) \
    INLINE T##N __pick(T x, U##N mask) { return (T##N)x; } \
    SHUFFLE(N, 2, T, U) SHUFFLE(N, 4, T, U) SHUFFLE(N, 8, T, U) SHUFFLE(N, 16, T, U)
#define OF_TYPE(T, S, U) TO_WIDTH(2, T, U) TO_WIDTH(4, T, U) TO_WIDTH(8, T, U) TO_WIDTH(16, T, U)
ALL_TYPES(OF_TYPE)

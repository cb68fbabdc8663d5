// The 32-bit atomic functions of OpenCL C 1.x, under both of their names.

#include "common.h"

#define UPDATE(name, SPACE, T, primitive, operand) \
    T name(volatile SPACE T *p, T x) { return __ir_atomic_##primitive(p, operand); }

#define ATOMICS(prefix, SPACE, T) \
    UPDATE(prefix##_add, SPACE, T, add, x) \
    UPDATE(prefix##_sub, SPACE, T, add, (T)-(uint)x) \
    UPDATE(prefix##_xchg, SPACE, T, exchange, x) \
    UPDATE(prefix##_min, SPACE, T, min, x) \
    UPDATE(prefix##_max, SPACE, T, max, x) \
    UPDATE(prefix##_and, SPACE, T, and, x) \
    UPDATE(prefix##_or, SPACE, T, or, x) \
    UPDATE(prefix##_xor, SPACE, T, xor, x) \
    T prefix##_inc(volatile SPACE T *p) { return __ir_atomic_add(p, (T)1); } \
    T prefix##_dec(volatile SPACE T *p) { return __ir_atomic_add(p, (T)-1); } \
    T prefix##_cmpxchg(volatile SPACE T *p, T expected, T x) { return __ir_atomic_compare_exchange(p, expected, x); }

#define IN_SPACE(SPACE) \
    ATOMICS(atomic, SPACE, int) \
    ATOMICS(atomic, SPACE, uint) \
    ATOMICS(atom, SPACE, int) \
    ATOMICS(atom, SPACE, uint) \
    float atomic_xchg(volatile SPACE float *p, float x) { \
        return as_float(__ir_atomic_exchange((volatile SPACE int *)p, as_int(x))); \
    }
IN_SPACE(global)
IN_SPACE(local)

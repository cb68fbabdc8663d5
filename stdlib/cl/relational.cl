// Relational functions. The operators already give 1 for a true scalar and -1 for a true element.

#include "common.h"

// R is the type of the result and S the integer type of F's size.
#define PREDICATES(N, F, S, R) \
    R##N isequal(F##N x, F##N y) { return x == y; } \
    R##N isnotequal(F##N x, F##N y) { return x != y; } \
    R##N isgreater(F##N x, F##N y) { return x > y; } \
    R##N isgreaterequal(F##N x, F##N y) { return x >= y; } \
    R##N isless(F##N x, F##N y) { return x < y; } \
    R##N islessequal(F##N x, F##N y) { return x <= y; } \
    R##N islessgreater(F##N x, F##N y) { return (x < y) | (x > y); } \
    R##N isfinite(F##N x) { return (as_##S##N(x) & MAGNITUDE_##F) < INFINITY_##F; } \
    R##N isinf(F##N x) { return (as_##S##N(x) & MAGNITUDE_##F) == INFINITY_##F; } \
    R##N isnan(F##N x) { return (as_##S##N(x) & MAGNITUDE_##F) > INFINITY_##F; } \
    R##N isnormal(F##N x) { return isfinite(x) & ((as_##S##N(x) & INFINITY_##F) != 0); } \
    R##N isunordered(F##N x, F##N y) { return isnan(x) | isnan(y); } \
    R##N isordered(F##N x, F##N y) { return isunordered(x, y) == 0; } \
    R##N signbit(F##N x) { return as_##S##N(x) < 0; }
ALL_WIDTHS(PREDICATES, float, int, int)
PREDICATES(, half, short, int)
VECTOR_WIDTHS(PREDICATES, half, short, short)
PREDICATES(, double, long, int)
VECTOR_WIDTHS(PREDICATES, double, long, long)

#define FOLD_SIGNS(name, op, T) \
    int name(T x) { return x < 0; } \
    int name(T##2 x) { return name((T)(x.s0 op x.s1)); } \
    int name(T##3 x) { return name((T)(x.s0 op x.s1 op x.s2)); } \
    int name(T##4 x) { return name(x.lo op x.hi); } \
    int name(T##8 x) { return name(x.lo op x.hi); } \
    int name(T##16 x) { return name(x.lo op x.hi); }
#define ANY_AND_ALL(T, S, U) FOLD_SIGNS(any, |, T) FOLD_SIGNS(all, &, T)
SIGNED_TYPES(ANY_AND_ALL)

#define SELECT(N, T, S, U) \
    T##N select(T##N a, T##N b, S##N c) { return c ? b : a; } \
    T##N select(T##N a, T##N b, U##N c) { return as_##S##N(c) ? b : a; }
#define CHOICES(T, S, U) \
    ALL_WIDTHS(SELECT, T, S, U) \
    ELEMENTWISE T bitselect(T a, T b, T c) { \
        return as_##T((U)(as_##U(a) ^ ((as_##U(a) ^ as_##U(b)) & as_##U(c)))); \
    }
ALL_TYPES(CHOICES)

#include "check.h"

#define OVERLOAD __attribute__((overloadable))
OVERLOAD int kind(int x) { return 1; }
OVERLOAD int kind(float x) { return 2; }
OVERLOAD int kind(float2 x) { return 3; }
OVERLOAD int kind(global int *x) { return 4; }
OVERLOAD int kind(const int *x) { return 5; }
OVERLOAD int kind(int x, uint y) { return 6; }

typedef struct { int a, b; } Pair;
OVERLOAD Pair max(Pair x, Pair y) { return x.a > y.a ? x : y; }

// Later versions of the language have a builtin of this name.
int ctz(int x) { return -x; }
static int forward(int);
inline int twice(int x) { return 2 * x; }
int first(int values[static 2]) { return sizeof values == sizeof(int *) ? values[0] : -1; }
void nothing(void) { return (void)0; }

typedef int Unary(int);
Unary old_style;
int old_style(x) int x; { return x + 1; }
int difference(a, b) int *b, a; { return a - *b; }

kernel void fill(global int *out, Pair pair, local int *scratch) {
    *scratch = ++pair.a;
    *out = *scratch + pair.b;
}

TEST {
    int x = 0;
    CHECK(kind((char)1) == 1 && kind(1.0f) == 2 && kind((float2)1) == 3 && kind(memory) == 4 && kind(&x) == 5);
    CHECK(kind(1.0f, 2) == 6 && max((Pair){1, 2}, (Pair){3, 4}).b == 4 && max(V(3), 5) == 5);
    CHECK(ctz(8) == -8 && forward(2.5f) == 3 && (twice)(4) == 8 && first((int[]){6, 7}) == 6);
    nothing();
    local int scratch;
    Pair pair = {1, 2};
    fill(memory, pair, &scratch);
    CHECK(*memory == 4 && pair.a == 1);

    SAME(clamp(V((int2)(-5, 5)), 0, 3), (int2)(0, 3));
    SAME(fabs(V((float3)(-1, 2, -3))), (float3)(1, 2, 3));
    SAME(pown(V((float2)(2, 4)), 2), (float2)(4, 16));
    CHECK(fmax(V(1.0f), 2) == 2 && atomic_add((global uint *)memory, -1) == 4 && *memory == 3);
    HAS_TYPE(uchar, abs((char)1));

    CHECK(__builtin_expect(V(3), 0) == 3 && __builtin_clz(V(1)) == 31 && __builtin_ctzl(V(1UL << 40)) == 40);
    global int *ahead = (global int *)memory;
    __builtin_prefetch(ahead++);
    CHECK(__builtin_expect(V(3), ahead++ != 0) == 3 && ahead == (global int *)memory + 2);
    CHECK(__builtin_popcount(V(0xf0f)) == 8 && __builtin_bswap32(V(0x01020304)) == 0x04030201);
    CHECK(__builtin_rotateright32(V(1), 1) == 0x80000000 && __builtin_fabsf(V(-2.0f)) == 2);
    CHECK(__builtin_choose_expr(1, 2, 3.0f) == 2 && __builtin_astype(V(1.0f), int) == 0x3f800000);
    CHECK(_Generic(1u, int: 1, uint: 2, default: 3) == 2 && __func__[1] == 'e');
    __builtin_memcpy(&pair, memory, 4);
    __builtin_memset(&pair.b, 0, 4);
    CHECK(pair.a == 3 && pair.b == 0);
    CHECK(__builtin_ffs(V(8)) == 4 && __builtin_ffsl(V(0L)) == 0 && __builtin_parity(V(7)) == 1);
    CHECK(__builtin_bitreverse32(V(0x12345678)) == 0x1e6a2c48 && __builtin_bitreverse8(V(6)) == 0x60);
    uint carried;
    CHECK(__builtin_add_overflow(V(~0u), 2, &carried) && carried == 1 && !__builtin_sub_overflow(V(2u), 2, &carried));
    CHECK(__builtin_sub_overflow(V(1u), 2, &carried) && __builtin_mul_overflow(V(65536u), 65536, &carried));
    CHECK(__builtin_add_overflow(V(INT_MIN), -1, &x) && x == INT_MAX && !__builtin_add_overflow(V(5), -9, &x));
    CHECK(__builtin_sub_overflow(V(0), INT_MIN, &x) && !__builtin_sub_overflow(V(-1), INT_MIN, &x));
    CHECK(__builtin_mul_overflow(V(65536), 32768, &x) && !__builtin_mul_overflow(V(-65536), 32768, &x));
    __extension__ int caf\u00e9 = 2;
    CHECK(old_style(café) == 3 && difference(5, &café) == 3);
    _Static_assert(sizeof(Pair) == 8, "two ints");

    typedef int Name;
    { Name Name = 3; CHECK(Name * 2 == 6); }
    { int min = 4; CHECK(min == 4); }
}

static int forward(int x) { return x + 1; }

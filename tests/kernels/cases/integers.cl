#include "common.h"

#define OPERATIONS(T, U, name)                                                                      \
    CASE(name) {                                                                                    \
        T a = ((global const T *)in)[ID], b = ((global const T *)in)[ID + 512];                     \
        b = ID % 5 == 0 ? a : ID % 5 == 1 ? (T)(b >> (sizeof(T) * 8 - 5)) : b;                      \
        T divisor = b == 0 || b == (T)-1 ? 3 : b;                                                   \
        global T *r = (global T *)out + ID;                                                         \
        T results[] = {(U)a + (U)b, (U)a - (U)b, (ulong)a * (ulong)b, a / divisor, a % divisor, a / 7, a % 10, \
                       a / 16, a & ~b, (U)a << b % 8u, a >> b % 8u, a >> 3, (U)a << 5, rotate(a, b),  \
                       rotate(a, (T)3), min(a, b), max(a, b), mul_hi(a, b), clz(b), popcount(a),     \
                       a < b, a <= b, a == b, a > 9, abs(a), add_sat(a, b), (U)a * (U)n, hadd(a, b), \
                       (ulong)a * 0x12345679, (ulong)a * -9, a >= b && b != 0, !b || a < 0};         \
        for (uint i = 0; i < sizeof results / sizeof(T); i++)                                       \
            r[i * 64] = results[i];                                                                 \
    }

// run: 64
OPERATIONS(char, uchar, chars)
// run: 50
OPERATIONS(uchar, uchar, uchars)
// run: 64
OPERATIONS(short, ushort, shorts)
// run: 50
OPERATIONS(ushort, ushort, ushorts)
// run: 64
OPERATIONS(int, uint, ints)
// run: 50
OPERATIONS(uint, uint, uints)
// run: 64
OPERATIONS(long, ulong, longs)
// run: 50
OPERATIONS(ulong, ulong, ulongs)

// run: 128
CASE(long_shifts) {
    ulong a = ((global const ulong *)in)[ID];
    uint by = ID % 64;
    vstore8((ulong8)(a << by, a >> by, (long)a >> by, rotate(a, (ulong)by), a << 32, a >> 33, (long)a >> 40, a << 63),
            ID, (global ulong *)out);
}

// run: 80
CASE(widths) {
    uint x = in[ID];
    long8 wide = (long8)((char)x, (uchar)(x >> 8), (short)x, (ushort)(x >> 16), (int)x, x, (char)(x >> 16), x > n);
    vstore8(wide, ID, (global long *)out);
}

// run: 64
CASE(extremes_of_negations) {
    int a = in[ID] >> 1, b = (int)in[ID + 64] >> 1, c = (int)in[ID + 128] >> 1, d = (int)in[ID + 192] >> 1;
    vstore4((uint4)(max(c, (int)abs(b)), min(min(b, -a), c), max(max(c, -d), b), a + d), ID, out);
}

#include "check.h"

TEST {
    CHECK(V(7) / V(-2) == -3 && V(7) % V(-2) == 1 && V(-7) % V(2) == -1);
    CHECK(V(-7) / V(2u) == 0x7ffffffc);
    CHECK(V(-1) > V(1u) && V(-1L) < V(1u) && V(-1) > V(1UL));
    CHECK(V((uchar)200) + V((uchar)100) == 300 && V((char)200) == -56);
    CHECK(~V((uchar)1) == -2 && -V((ushort)1) == -1 && !V(0.0f) == 1 && !V(256) == 0);
    CHECK(V(1) << V(33) == 2 && V(1L) << V(33) == 0x200000000 && V((char)1) << V(9) == 512);
    CHECK(V(-8) >> V(1UL) == -4 && V(0x80000000) >> V(31) == 1);
    CHECK(1 + V(2) * 3 - 4 / 2 == 5 && (V(1) | 2 ^ 3 & 4) == 3 && (V(1) < 2 == 1) && 2 - V(3) - 4 == -5);
    CHECK((int)V(-2.9f) == -2 && (uint)V(3e9f) == 3000000000u && (float)V(0xffffffffu) == 0x1p32f);
    CHECK((long)V(-1) == -1L && (long)V(0xffffffffu) == 0xffffffffL && (uchar)V(0x1234) == 0x34);
    CHECK((bool)V(0.5f) == 1 && (bool)V(256) == 1 && (float)V(true) == 1.0f && V(true) + V(true) == 2);
    CHECK(V(NAN) != V(NAN) && !(V(NAN) >= 0) && !(V(NAN) <= 0) && V(NAN) && V(INFINITY) > MAXFLOAT);
    CHECK(as_uint(-V(0.0f)) == 0x80000000 && V(1) / V(2.0f) == 0.5f);
    CHECK((V(0) ? 1 : V(0) ? 2 : 3) == 3 && (V(1) ? 1 : 2.5f) == 1.0f && (V(0) ?: 5) == 5 && (V(4) ?: 5) == 4);

    HAS_TYPE(int, 2147483647);
    HAS_TYPE(long, 2147483648);
    HAS_TYPE(uint, 0x80000000);
    HAS_TYPE(ulong, 0x8000000000000000);
    HAS_TYPE(ulong, 1lu);
    HAS_TYPE(long, 1u + 1L);
    HAS_TYPE(int, 'a');
    HAS_TYPE(int, (short)1 + (char)1);
    HAS_TYPE(size_t, sizeof 1);
    HAS_TYPE(uint, (unsigned)1);
    HAS_TYPE(ushort, (short int unsigned)1);
    CHECK(010 == 8 && 0b101 == 5 && 0XfF == 255 && 09.5f == 9.5f && 1e2f == 100 && .5f == 0x.8p0f);
    CHECK('\n' == 10 && '\377' == -1 && '\x41' == 'A' && '\'' == 39 && 'ab' == 0x6162 && '\0' == 0);
    CHECK(as_uint(0x1p-149f) == 1 && as_uint(0x1.8p-149f) == 2 && as_uint(0x1.000001p0f) == 0x3f800000);
    CHECK(as_uint(0x1.0000010000000000000001p0f) == 0x3f800001 && as_uint(0x1.ffffffp0f) == 0x40000000);
    CHECK(as_uint(FLT_MAX) == 0x7f7fffff && as_uint(M_PI_F) == 0x40490fdb && INT_MIN < 0 && LONG_MIN < INT_MIN);

    uchar byte = V(250);
    CHECK((byte += 10) == 4 && byte-- == 4 && --byte == 2 && (byte <<= 8) == 0);
    int whole = V(7);
    whole *= 0.5f;
    CHECK(whole == 3 && (whole /= -1L) == -3 && (whole %= 2) == -1 && (whole ^= 1) == -2);
    bool flag = V(2);
    flag += 1;
    CHECK(flag == 1 && sizeof flag == 1);
    float real = V(1.5f);
    CHECK(real++ == 1.5f && real == 2.5f);

    int effects = 0;
    CHECK((V(0) && effects++) == 0 && (V(2) || effects++) == 1 && effects == 0);
    CHECK((V(2) && ++effects) == 1 && (V(0) || effects++) == 1 && effects == 2);
    CHECK((V(1) ? effects++ : effects--) == 2 && (effects++, effects) == 4);
    CHECK(sizeof(effects++) == 4 && effects == 4);
    global int *null = V((global int *)0);
    CHECK(!(null && *null) && (null ? *null : 9) == 9);
}

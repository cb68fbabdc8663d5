#include "check.h"

typedef short pair __attribute__((ext_vector_type(2)));
constant int4 table[] = {(int4)(1, 2, 3, 4).wzyx * 2, {5, 6, 7, 8}, 9};
constant float3 padded[2] = {(float3)(1, 2, 3), (float3)((float2)(4, 5), 6)};

TEST {
    int4 v = (int4)(V(1), (int2)(2, 3), 4.9f);
    SAME(v.wzyx, (int4)(4, 3, 2, 1));
    SAME(v.s0011, (int4)(1, 1, 2, 2));
    SAME((int4)(v.hi, v.lo), (int4)(3, 4, 1, 2));
    SAME((int4)(v.even, v.odd), (int4)(1, 3, 2, 4));
    SAME(v.xyzwxyzw.hi.zy, (int2)(3, 2));
    CHECK((int4)(5, 6, 7, 8).z == 7 && (int4){5, 6, 7, 8}.w == 8 && v[V(2)] == 3 && v.wx[V(1)] == 1);

    v.zx = (int2)(30, 10);
    v.hi.y += 36;
    v.yw.x++;
    SAME(v, (int4)(10, 3, 30, 40));
    v.xy = v.yx;
    v[V(3)] = 7;
    SAME(v, (int4)(3, 10, 30, 7));
    char16 wide = 0;
    wide.sfA = (char2)(15, 10);
    wide.odd.lo = 1;
    CHECK(wide.sF == 15 && wide.sa == 10 && wide.s7 == 1 && wide.s6 == 0 && wide.s9 == 0);

    CHECK(sizeof(float3) == 16 && _Alignof(long3) == 32 && vec_step(char3) == 4 && vec_step(v.x) == 1);
    int3 three = V((int3)(1, 2, 3));
    three.hi = (int2)(9, 99);
    SAME(three, (int3)(1, 2, 9));
    SAME(as_int3(v), v.xyz);
    SAME(as_int4(three).xyz, three);
    CHECK(((constant float *)padded)[V(4)] == 4 && padded[V(1)].z == 6);
    SAME(table[V(0)] + table[1] + table[2], (int4)(22, 21, 20, 19));

    SAME(V((uchar2)(200, 1)) + (uchar)100, (uchar2)(44, 101));
    SAME(V((char2)(1, -128)) << 9, (char2)(2, 0));
    SAME(V((long2)(-8, 8)) >> (int2)(1, 66), (long2)(-4, 2));
    SAME(2 * V((float2)(1, 2)) - 0.5f, (float2)(1.5f, 3.5f));
    SAME(V((float2)(1, 2)) < 2, (int2)(-1, 0));
    SAME(!V((ushort2)(0, 5)), (short2)(-1, 0));
    SAME(V((int2)(0, 5)) || (int2)0, (int2)(0, -1));
    SAME(V((int2)(3, 5)) && (int2)(0, 1), (int2)(0, -1));
    SAME(-V((pair)(1, 2)) + ~(pair)0, (short2)(-2, -3));
    SAME(V((int2)(1, INT_MIN)) ? (float2)7 : (float2)8, (float2)(8, 7));
    SAME(V((int2)(1, 2)) == 2 ? 5 : 6, (int2)(6, 5));
    SAME((int2)V(true), (int2)(-1, -1));
    SAME(as_uchar4(V(0x04030201)), (uchar4)(1, 2, 3, 4));
    CHECK(as_ulong(V((uint2)(1, 2))) == 0x200000001 && as_float(V(0x3f800000)) == 1);
    SAME(__builtin_shufflevector(v, -v, 7, 0), (int2)(-7, 3));
    SAME(__builtin_convertvector(V((float2)(1.5f, -2.5f)), short2), (short2)(1, -2));

    global int4 *stored = (global int4 *)memory;
    stored[0] = (int4)(1, 2, 3, 4);
    int next = 0;
    stored[next++].wy *= 10;
    CHECK(next == 1 && memory[0] == 1 && memory[1] == 20 && memory[2] == 3 && stored->w == 40);
}

// The device does not report cl_khr_fp64, so a literal is as wide as its own expression needs.
#include "check.h"

#define TENTH 0x3fb999999999999a
#define THIRD 0x3fd5555555555555

double unrelated(double x) { return x; }
__attribute__((overloadable)) float pick(float x, int mask) { return x; }
__attribute__((overloadable)) double pick(double x, long mask) { return x; }
double returned(void) { return 1.0 / 3; }
constant struct { float narrow; double wide; } table[] = {{0.1, 0.1}};

int enabled(void) {
    return sizeof(1.0) +
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
        10 * sizeof(1.0) +
#pragma OPENCL EXTENSION all : disable
        100 * sizeof(1.0);
}

TEST {
    HAS_TYPE(float, 1.0);
    HAS_TYPE(float, sqrt(2) + pow(V(2.0f), 0.5));
    CHECK(enabled() == 484);
    CHECK((int)(V(123456789) * 1.0) == 123456792 && V(0.1f) == 0.1);

    double one = V(1), initial = 0.1, sum = 0, third = -(V(1) ? -1.0 : 2) / V(3);
    sum += unrelated(1) > 0 ? 0.1 : 0.2;
    CHECK(as_ulong(initial) == TENTH && as_ulong(sum) == TENTH && as_ulong(third) == THIRD);
    CHECK(as_ulong(one * 0.1) == TENTH && as_ulong(unrelated(0.1)) == TENTH && as_ulong(returned()) == THIRD);
    CHECK(initial == 0.1 && as_ulong(0.1) == TENTH && as_ulong(table[V(0)].wide) == TENTH);
    CHECK(as_ulong(convert_double(0.1)) == TENTH && as_ulong((double)(1 / 3.0)) == THIRD);
    CHECK(as_ulong(fmin(one, 0.1)) == TENTH && as_ulong(one * sqrt(2.0)) == 0x3ff6a09e667f3bcd);
    CHECK(fmin(one, HUGE_VAL) == 1 && one * 1e300 / 1e299 < 11);
    SAME(as_ulong2((double2)(0.1, 1.0 / 3)), (ulong2)(TENTH, THIRD));
    CHECK(as_ulong(pick(1.0 / 3, 1L)) == THIRD);
    SAME(as_ulong2((long2)(-1, 0) ? 0.1 : 1.0 / 3), (ulong2)(TENTH, THIRD));

    float narrow;
    CHECK(one * (float)0.1 == 0.1f && one * (narrow = 0.1) == 0.1f && one * pow(V(4.0f), 0.5) == 2);
}

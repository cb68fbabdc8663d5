#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#include "check.h"

constant double third = 1.0 / 3;

TEST {
    HAS_TYPE(double, 1.0);
    HAS_TYPE(double, 1.0f * 2.0);
    HAS_TYPE(long2, (double2)1 < (double2)2);
    CHECK(as_ulong(third) == 0x3fd5555555555555 && as_ulong(M_PI) == 0x400921fb54442d18);
    CHECK(as_ulong(DBL_MAX) == 0x7fefffffffffffff && as_ulong(0x1p-1074) == 1);
    CHECK(V(0.1f) != V(0.1) && (float)V(0.1) == 0.1f && (ulong)V(1e19) == 10000000000000000000ul);
    CHECK(sqrt(V(0x1p100)) == 0x1p50 && sizeof(sqrt(2.0f)) == 4);
}

// options: -cl-std=CL3.0
#include "check.h"

TEST {
    local atomic_int counter;
    memory_order order = memory_order_relaxed;
    CHECK(__OPENCL_C_VERSION__ == 300 && sizeof counter == 4 && order == 0 && memory_scope_work_group == 1);
    CHECK(V((int4)(1, 2, 3, 4)).abgr.r == 4 && ctz(V(8)) == 3);
}

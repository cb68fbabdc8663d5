#include "common.h"

constant uint SPECIAL[16] = {0, 0x80000000, 1, 0x80000001, 0x3f800000, 0xbf800000, 0x7f7fffff, 0xff7fffff,
                             0x7f800000, 0xff800000, 0x7fc00000, 0xffc00000, 0x7f800001, 0xffffffff, 0x40000000, 0x3f800001};

// run: 256
CASE(comparisons) {
    float a = as_float(SPECIAL[ID % 16]), b = as_float(SPECIAL[ID / 16]);
    out[ID] = (a < b) | (a <= b) << 1 | (a > b) << 2 | (a >= b) << 3 | (a == b) << 4 | (a != b) << 5 | (a != a) << 6 |
              (a == 0.0f) << 7 | (a == 1.0f) << 8 | (a < 1.0f) << 9 | (a >= -1.0f) << 10 | !(a > 0.0f) << 11 |
              (fmin(a, b) < 1.5f) << 12 | (fmax(a, b) > 0.5f) << 13 | isnan(fmin(a, b)) << 14 | isnan(fmax(a, b)) << 15;
}

// run: 100
CASE(arithmetic) {
    float a = (int)in[ID] >> 8, b = (in[ID + 128] >> 12) * 0x1p-10f;
    float8 results = (float8)(a + b, a - b, a * b, -a, fabs(a), floor(b), rint(b), fma(a, b, a));
    vstore8(as_uint8(results), 2 * ID, out);
    vstore4((uint4)((int)(a * 0.25f), (uint)b, as_uint(convert_float_rte(in[ID])), (long)(a * 4096.0f) >> 8), 4 * ID + 2, out);
}

// run: 40
CASE(doubles) {
    double a = (int)in[ID], b = in[ID + 64] * 0.001 + 1;
    vstore4((double4)(a + b, a * b, a / b, a < b ? sqrt(b) : (float)b), ID, (global double *)out);
}

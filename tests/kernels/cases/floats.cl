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

// Sizes from denormal to infinite, a few zeros, and now and then a NaN.
float wild(uint word) { return as_float(word % 16 ? word : word % 64 ? word & 0x80000000 : SPECIAL[word >> 28]); }
// Mostly moderate, so that most batches never leave the quick path.
float rarely_wild(uint word) { return word % 512 ? (int)word * 0x1p-28f : wild(word >> 9 | word << 23); }
uint one_nan(float x) { return isnan(x) ? 1 : as_uint(x); }

// run: 200
CASE(special_values) {
    float a = wild(in[ID]), b = wild(in[ID + 256]), c = a * b;
    vstore4((uint4)(one_nan(a + b), one_nan(c - a), one_nan(fmax(c, -1.0f) * b + 3), one_nan(a / b)), ID, out);
}

// Lanes that have left, or never entered, may hold anything.
// run: 150
CASE(rounding_under_masks) {
    float x = rarely_wild(in[ID]), sum = -0.0f;
    for (uint i = 0; i < in[ID + 256] % 9; i++) {
        x = x * x - rarely_wild(in[i]);
        if (x < 1) sum -= x * 0.3f;
    }
    vstore2((uint2)(one_nan(x), one_nan(sum)), ID, out);
}

// The cold path reads each row's words again.
// run: 32, 8
CASE(rounding_of_streamed_words) {
    float sum = 0;
    for (uint k = 0; k < 16; k++) {
        uint word = in[get_global_id(1) * 16 + k];
        sum += as_float(word % 64 ? word & 0xbfffffff : word) * rarely_wild(in[256 + 32 * k + get_global_id(0)]);
    }
    out[ID] = one_nan(sum);
}

// run: 32
CASE(signs_of_nans) {
    float single = as_float(in[ID] | 0x7fc00000);
    double wide = as_double((uint2)(in[ID], in[ID] | 0x7ff80000));
    vstore4((uint4)(as_uint(fabs(single)), as_uint(-single), as_uint2(fabs(wide)).y, as_uint2(-wide).y), ID, out);
}

// Too long to round inline. Other instructions stand between the calls, and the chains differ in length.
// run: 40; 96 / 32
CASE(rounding_by_calls) {
    float4 v = (float4)(rarely_wild(in[ID]), rarely_wild(in[ID + 128]), in[ID] % 7, -0.0f);
    float shared = rarely_wild(in[n]);
    if (ID % 8 != 3) {
#pragma unroll
        for (int i = 0; i < 7; i++) {
            v = v.yzwx * 0.75f - fmin(v, 2.0f) * shared;
            v.x += (int)clamp(v.z, -9.0f, 9.0f) * 0.5f;
            shared = shared * 0.9f + 0.2f;
        }
    }
    vstore4((uint4)(one_nan(v.x), one_nan(v.y), one_nan(v.z), one_nan(v.w)), ID, out);
}

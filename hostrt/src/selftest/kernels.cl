// Each runs on up to 3072 work-items in groups of 256, with as many words of input and twelve times that of output.

#pragma OPENCL FP_CONTRACT OFF
#define CHECK(name) kernel void name(global uint *out, global const uint *in)
#define ID ((uint)get_global_id(0))
#define COUNT 3072u

CHECK(copy) { out[ID] = in[ID] + 1; }

CHECK(integers) {
    uint a = in[ID], b = in[COUNT - 1 - ID] >> (ID & 31) | 1;
    ulong wide = upsample(a, b) * (0x5deece66dUL + a);
    out[ID] = a * b + a / b + (int)a % 1000 + rotate(a, b) + clz(b) + (uint)(wide >> (b & 63)) + add_sat((char)a, (char)b);
}

// A float of either sign, between 2^-16 and 2^16.
static float moderate(uint bits) { return as_float((bits & 0x8fffffff) + 0x37800000); }

CHECK(floats) {
    float a = moderate(in[ID]), b = moderate(in[COUNT - 1 - ID]);
    out[ID] = as_uint(a + b) ^ 3 * as_uint(a * b) ^ 5 * as_uint((float)(int)in[ID]) ^ (int)a ^ (a < b);
}

static uint is_near(float x, float y, float bound) { return fabs(x - y) <= bound; }

CHECK(functions) {
    float x = fabs(moderate(in[ID])), root = sqrt(x), s = sin(root), c = cos(root);
    out[ID] = is_near(x * (1 / x), 1, 2e-6f) | is_near(root * root / x, 1, 4e-6f) << 1
              | is_near(exp2(log2(x)) / x, 1, 2e-5f) << 2 | is_near(s * s + c * c, 1, 4e-6f) << 3
              | is_near(x * native_recip(x), 1, 2e-3f) << 4 | is_near(root * native_rsqrt(x), 1, 2e-3f) << 5;
}

CHECK(scatter) {
    uint place = ID * 1031 % COUNT;
    ((global uchar *)out)[place] = ((global const uchar *)in)[in[ID] % (4 * COUNT)];
    if (place >= COUNT / 4) out[place] = in[in[ID] % COUNT];
}

CHECK(divergence) {
    uint n = in[ID] % 200 + 1, steps = 0;
    for (; n != 1 && steps < 100; steps++) {
        if (n == 40) break;
        n = n & 1 ? 3 * n + 1 : n / 2;
    }
    if (steps != 7) out[ID] = steps << 16 | n;
}

CHECK(barriers) {
    local uint sums[256];
    uint id = get_local_id(0);
    sums[id] = in[ID];
    for (uint distance = 1; distance < 256; distance *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint earlier = id >= distance ? sums[id - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[id] += earlier;
    }
    out[ID] = sums[id];
}

CHECK(atomics) {
    atomic_add(out, in[ID]);
    atomic_inc(out + 1 + in[ID] % 64);
    atomic_max(out + 100 + ID % 7, in[ID]);
}

CHECK(spills) {
    uint table[8], values[80], carry = in[ID];
    for (int i = 0; i < 8; i++) table[i] = in[(ID + i) % COUNT];
#pragma unroll
    for (int i = 0; i < 80; i++) values[i] = carry + i;
    for (uint round = 0; round < 2 + (in[ID] & 1); round++) {
        table[carry & 7] += carry;
#pragma unroll
        for (int i = 0; i < 80; i++) carry = values[i] = (values[i] ^ carry >> 3) + carry;
    }
    out[ID] = carry + table[carry & 7];
}

CHECK(ram_spills) {
    uint values[200], carry = in[ID];
#pragma unroll
    for (int i = 0; i < 200; i++) values[i] = carry + i;
    for (uint round = 0; round < 2 + (in[ID] & 1); round++) {
#pragma unroll
        for (int i = 0; i < 200; i++) carry = values[i] = (values[i] ^ carry >> 3) + carry;
    }
    out[ID] = carry;
}

CHECK(private_array) {
    uint table[100];
    for (int i = 0; i < 100; i++) table[i] = ID * i;
    for (int i = 0; i < 4; i++) table[in[ID + i] % 100] += table[in[i] % 100];
    out[ID] = table[in[ID] % 100] ^ table[in[ID + 1] % 100];
}

CHECK(strides) {
    out[3 * ID] = in[ID];
    out[4608 + 5 * ID] = ~in[ID];
}

CHECK(far_rows) { out[2304 * ID] = in[ID]; }

CHECK(narrow_columns) { vstore3(as_uchar4(in[ID]).xyz, 0, (global uchar *)(out + 2 * ID) + 1); }

CHECK(streams) {
    uint sum = ID;
    for (uint i = 0; i < 8; i++) {
        uint8 words = vload8(0, in + in[i] % (COUNT - 8));
        sum = sum * 3 + words.s0 + (words.s1 ^ words.s2) + (words.s3 & words.s4) + (words.s5 | words.s6) - words.s7;
    }
    out[ID] = sum;
}

CHECK(long_loop) {
    uint x = in[ID], rounds = ID == 0 ? 1000000 : 3;
    for (uint i = 0; i < rounds; i++) x += x >> 3 ^ i;
    out[ID] = x;
}

#include "common.h"

// run: 96; 50
CASE(store_patterns) {
    uint x = in[ID];
    out[3 * ID] = x;
    out[1000 - ID] = x + 1;
    out[1024 + ID * 37 % 101] = x + 2;
    if (x & 1) out[2048 + ID] = x + 3;
    if (ID == 5) out[3000] = x;
    if (x & 2) out[3001] = n;
    out[4096 + ID * 100] = x + 4;
}

// run: 32,32; 24,10
CASE(transposed) {
    uint x = get_global_id(0), y = get_global_id(1);
    out[x * 32 + y] = in[y * 32 + x];
    ((global uchar *)out)[8192 + y * 36 + x] = x ^ y;
    ((global ushort *)out)[8192 + y * 33 + x] = x * y;
}

// run: 64; 37
CASE(narrow_elements) {
    global uchar *bytes = (global uchar *)out;
    global const uchar *source = (global const uchar *)in;
    bytes[ID + 1] = source[ID + n] + 1;
    if (source[ID] & 1) bytes[ID + 256] = source[2 * ID];
    ((global short *)out)[ID + 301] = ((global const short *)in)[ID + 3] >> 2;
    vstore3(vload3(ID, source).zyx, ID, bytes + 1024);
    vstore4(vload4(ID, source + n), ID, bytes + 2048 + n);
    vstore8(vload8(ID, source + 1), ID, bytes + 4096);
    vstore3(vload3(ID, (global const short *)in), ID, (global short *)out + 4096);
    ((global uchar2 *)out)[ID + 6000] = ((global const uchar4 *)in)[ID].wx;
}

typedef struct __attribute__((packed)) { uchar tag; uint value; ulong wide; } Packed;
typedef struct { uint words[21]; } Large;

// run: 45
CASE(structs) {
    Packed packed = ((global const Packed *)in)[ID];
    packed.value += packed.tag;
    packed.wide >>= 3;
    ((global Packed *)out)[ID] = packed;
    ((global Large *)out)[ID + 16] = ((global const Large *)in)[50 - ID];
}

// run: 64; 50
CASE(reads_back) {
    out[ID] = in[ID] + 1;
    out[128 + ID * 3] = in[ID] + 2;
    for (uint i = 0; i < n; i++) {
        out[in[i] & 1 ? ID : 128 + ID * 3] += out[ID] ^ i;
        ((global uchar *)out)[4096 + ID * 8 + i] = i;
        out[512 + ID] += ((global uchar *)out)[4096 + ID * 8 + i / 2];
    }
}

// run: 64 aliased; 21 aliased
CASE(one_buffer_twice) {
    uint before = in[ID];
    out[ID] = before * 3;
    out[ID + 64] = in[ID] + before;
    out[ID + 128] = in[ID + 64];
}

// run: 64
CASE(swaps) {
    uint first = out[ID];
    out[ID] = 0;
    out[ID + 64] = first;
}

// run: 48
CASE(strides_over_the_grid) {
    for (uint i = ID; i < 1000; i += get_global_size(0))
        out[i] += in[i] * n;
}

// run: 40; 64
CASE(private_arrays) {
    uint words[70];
    uchar bytes[90];
    for (uint i = 0; i < 63 + n; i++)
        words[i] = bytes[i] = in[ID + i];
    for (uint i = 0; i < in[ID] % 6; i++) {
        words[in[ID + i] % 70] += bytes[in[ID + 2 * i] % 70];
        bytes[in[ID + 3 * i] % 70] ^= words[i];
    }
    out[ID] = words[in[ID] % 70] + words[n] + as_uint(vload4(0, bytes + in[ID] % 60)) + vload4(n, words).z;
}

constant ushort PRIMES[] = {2, 3, 5, 7, 11, 13, 17};
constant ushort SQUARES[] = {1, 4, 9, 16, 25, 36, 49};
constant ushort *constant TABLES[] = {PRIMES, SQUARES + 1};

// run: 50
CASE(pointers_as_values) {
    global uint *targets[20];
    for (uint i = 0; i < 13 + n; i++)
        targets[i] = out + 64 * i;
    global const uint *source = in[ID] & 4 ? in : out + 8192;
    targets[in[ID] % 20][ID] = TABLES[ID & 1][in[ID] % 6] + source[ID];
}

// run: 64
CASE(uniform_loads) {
    uint sum = 0;
    for (uint i = 0; i < 3 * n; i++) {
        uint4 quad = vload4(i, in + 1);
        sum = sum * 3 + (quad.x ^ ID) + quad.y + quad.w;
    }
    if (ID > 20) sum += in[n] + in[n + 1];
    out[ID] = sum;
}

// run: 64; 40
CASE(windows_and_rows) {
    uint8 window = vload8(0, in + ID + 3), row = vload8(0, in + 40 * ID);
    uint16 far = vload16(0, in + 96 * ID + 1);
    uint3 near = ID % 9 ? vload3(0, in + ID) : 0;
    vstore16(far * (uint16)(window, row) + (near.x ^ near.y >> 1 ^ near.z >> 2), ID, out);
    if (ID < 30) vstore4(vload4(0, in + 64 * ID + 2) + vload4(0, out + 16 * ID + 2), ID, out + 2048);
}

// run: 64; 32,4
CASE(channels) {
    global uchar *bytes = (global uchar *)out;
    uchar4 pixel = as_uchar4(in[ID]);
    bytes[4 * ID + 1] = pixel.x;
    vstore3(pixel.wzy, ID, bytes + 1024);
    vstore3(pixel.xyz, ID, bytes + 2049);
    vstore2(pixel.yw, 0, bytes + 3001 + 5 * ID);
    vstore8((uchar8)(pixel, ~pixel), 0, bytes + 4097 + 11 * ID);
    if (pixel.x & 1) vstore3(pixel.zyx, ID, bytes + 8192);
}

// run: 1536; 1540
CASE(long_narrow_rows) {
    ((global uchar *)out)[ID] = in[ID];
    ((global uchar *)out)[2049 + ID] = in[ID] >> 8;
    ((global ushort *)out)[2049 + ID] = in[ID] >> 12;
}

// Idle lanes point between the two buffers.
// run: 4; 21
CASE(loads_from_either_buffer) {
    global const uint *either = ID & 1 ? out : in;
    out[ID] = either[WORDS - 1 - 3 * (get_global_size(0) - 1 - ID)];
    out[ID + 64] = (n & 1 ? in : out)[WORDS - get_global_size(0) + ID];
}

// An idle lane's pointer, once clamped, no longer has the offset in its word that the others have.
// run: 3
CASE(odd_bytes_at_the_end) {
    uchar16 last = vload16(0, (global const uchar *)in + 4 * WORDS - 17 - 32 * (2 - ID));
    vstore16(last, ID, (global uchar *)out);
}

// run: 64; 768; 40
CASE(backwards_and_interleaved) {
    uint x = in[ID];
    out[800 - ID] = x;
    ((global uchar *)out)[4100 - ID] = x;
    vstore2((uint2)(x, ID), 0, out + 2700 - 2 * ID);
    vstore2((uint2)(x, ~x), ID, out + 3000);
    vstore4((uint4)(x, ID, ~x, n), ID, out + 5000);
    if (get_global_size(0) < 100) vstore16(convert_ulong16(vload16(ID, in + 1)) * n, ID, (global ulong *)out + 5000);
}

// run: 48
CASE(rows_at_equal_distances) {
    uint sum = 0;
    for (uint row = 0; row < 2 * n; row++)
        out[100 * row + ID] = sum += in[48 * row + ID];
    out[100 + ID] = 1;
    out[4096 + ID] = out[300 + (in[ID] & 1) * 100 + ID];
}

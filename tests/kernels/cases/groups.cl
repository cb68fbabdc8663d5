#include "common.h"

// run: 64 / 16; 320 / 64; 768 / 256; 30 / 10; 32,32 / 16,16; 16,16 / 8,8; 3 / 1
CASE(tree_reduction) {
    local uint part[256];
    uint me = LID;
    part[me] = in[ID];
    for (uint step = 128; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < step && me + step < GROUP_SIZE)
            part[me] += part[me + step];
    }
    if (me == 0) out[GROUP] = part[0];
}

// run: 256 / 128; 100 / 50
CASE(scan) {
    local uint sums[128];
    uint me = get_local_id(0);
    sums[me] = in[ID];
    for (uint step = 1; step < get_local_size(0); step *= 2) {
        SYNC;
        uint earlier = me >= step ? sums[me - step] : 0;
        SYNC;
        sums[me] += earlier;
    }
    out[ID] = sums[me];
}

// run: 32,32 / 16,16; 16,16 / 8,8
CASE(local_transpose) {
    local uint tile[16][17];
    local uchar bytes[16][16];
    uint x = get_local_id(0), y = get_local_id(1);
    tile[y][x] = in[ID];
    bytes[x][y] = in[ID] >> 3;
    SYNC;
    out[ID] = tile[x][y] + tile[y][3] + bytes[y][x] + bytes[2][1];
}

// run: 192 / 64; 512 / 256; 40 / 20
CASE(large_local_memory) {
    local uint4 quads[512];
    local ushort halves[256];
    uint me = LID;
    quads[me] = vload4(ID, in);
    quads[256 + me].y = halves[me] = in[ID];
    SYNC;
    uint other = in[ID] % GROUP_SIZE;
    out[ID] = quads[other].w + quads[n].z + quads[256 + other].y + halves[GROUP_SIZE - 1 - me];
}

// run: 384 / 96; 256 / 256
CASE(global_memory_across_a_barrier) {
    uint first = ID - LID, seen = out[first + (LID + 1) % GROUP_SIZE];
    for (uint i = 0; i < 3; i++) {
        SYNC;
        out[ID] = seen + i;
        SYNC;
        seen = out[first + (LID + 33) % GROUP_SIZE];
    }
    out[1024 + ID] = seen;
}

// run: 768 / 256; 192 / 96
CASE(uneven_work_between_barriers) {
    local uint rounds[256], shared;
    rounds[LID] = in[GROUP] % 3 + 1;
    if (LID == 0) shared = 0;
    SYNC;
    uint x = in[ID];
    for (uint round = 0; round < rounds[(LID + 5) % GROUP_SIZE]; round++) {
        for (uint i = 0; i < in[LID / 32 + round] % 40 + (LID & 1); i++)
            x = x * 3 + shared;
        SYNC;
        if (LID == round) shared = x;
        SYNC;
    }
    out[ID] = x;
}

// run: 192; 50
CASE(global_atomics) {
    uint x = in[ID];
    atomic_add(out, x);
    atomic_inc(out + 1);
    if (x & 1) atomic_min(out + 2, x);
    atomic_max((global int *)out + 3, x);
    atomic_xor(out + 8 + x % 5, x);
    atomic_sub(out + 16 + x % 64, n);
    out[256 + ID] = atomic_xchg(out + 512 + ID, x) + atomic_cmpxchg(out + 768 + ID, x & 2 ? out[768 + ID] : 0, n);
}

// run: 160 / 80; 512 / 256
CASE(tickets) {
    local uint next, taken[256], bins[8];
    if (LID == 0) next = 0;
    if (LID < 8) bins[LID] = 0;
    taken[LID] = 0;
    SYNC;
    // The order is free, but each ticket is drawn once.
    if (in[ID] % 3) taken[atomic_inc(&next)] += 1;
    atomic_or(&bins[in[ID] % 8], 1u << in[ID] % 29);
    SYNC;
    out[ID] = taken[LID] + 2 * bins[LID % 8];
}

// run: 40
CASE(sum_by_compare_exchange) {
    volatile global uint *slot = out + in[ID] % 2;
    uint seen;
    do seen = *slot;
    while (atomic_cmpxchg(slot, seen, seen + in[ID]) != seen);
}

// run: 192 / 64; 16,16 / 8,8; 40 / 20
CASE(fixed_exchanges) {
    local uint tile[64], spread[3 * 64 + 5];
    uint me = LID, last = GROUP_SIZE - 1;
    tile[last - me] = in[ID];
    if (in[ID] & 1) spread[3 * me + 5] = 1;
    else spread[3 * me + 5] = me;
    SYNC;
    uint x = tile[me ^ 3] + tile[me / 4] * spread[3 * (last - me) + 5];
    SYNC;
    if (me % 4 == in[ID / 4] % 4) tile[me / 4] = x;
    SYNC;
    out[ID] = x ^ tile[me] ^ (me > 2 ? tile[me - 3] : 0);
}

// run: 4 / 4; 128 / 64
CASE(narrow_stores_to_a_later_array) {
    volatile local ushort first[64], second[64];
    first[LID] = in[ID];
    second[LID] = in[ID] >> 16;
    SYNC;
    out[ID] = first[LID ^ 1] | second[LID ^ 2] << 16;
}

// Every lane's row is the last, which the compiler can tell.
// run: 40 / 8
CASE(scatter_to_the_last_row) {
    local uint shared[25];
    shared[get_local_id(0) + 1] = in[ID];
    shared[get_local_id(0) + 17] = n;
    SYNC;
    out[ID] = shared[8 - get_local_id(0)] + shared[24 - get_local_id(0)];
}

// The idle lanes of the scatter point into rows that other QPUs are filling.
// run: 128 / 128
CASE(scatter_beside_whole_rows) {
    local uint shared[144];
    uint id = get_local_id(0), to = (id * 37 + n) % 128, x = in[id];
    if (to < 16) shared[to] = id;
    for (uint i = 0; i < id / 16 * (n - 4); i++) x = x * 3 + 1;
    shared[16 + id] = x;
    SYNC;
    out[id] = shared[143 - id] + shared[id % 16];
}

// run: 32,32 / 16,16; 16,16 / 8,8; 10,6 / 5,3
CASE(tile_with_a_halo) {
    local uint tile[18][18];
    uint x = get_local_id(0), y = get_local_id(1), w = get_local_size(0), h = get_local_size(1), copied = 0, i = 0;
    for (uint j = y; j < h + 2; j += h)
        for (i = x; i < w + 2; i += w)
            copied += tile[j][i] = in[(get_group_id(1) * h + j) * 40 + get_group_id(0) * w + i];
    SYNC;
    out[ID] = tile[y][x] + 3 * tile[y + 1][x + 2] + 5 * tile[y + 2][x + 1] + copied + i;
}

#include "common.h"

// run: 1; 10; 257; 768; 100 + 5; 33,7; 1,50; 64,16 + 3,9; 5,6,7 + 1,2,3; 2,2,40
CASE(global_ids) {
    out[ID] = get_global_id(0) + 1000 * get_global_id(1) + 1000000 * get_global_id(2) + (get_work_dim() << 28);
}

// run: 12 / 1; 96 / 48; 512 / 256; 100 / 20 + 5; 24,12 / 8,4; 32,32 / 16,16; 6,6,6 / 3,2,6 + 1,2,3
CASE(group_ids) {
    for (uint d = 0; d < 4; d++)
        out[4 * ID + d] = get_local_id(d) | get_group_id(d) << 8 | get_local_size(d) << 14 | get_num_groups(d) << 24;
}

// run: 12 / 1; 96 / 48; 512 / 256; 100 / 20 + 5; 24,12 / 8,4; 32,32 / 16,16; 6,6,6 / 3,2,6 + 1,2,3; 2,64 / 1,32
CASE(ids_across_a_barrier) {
    uint id = ID;
    out[id] = LID | GROUP << 8;
    SYNC;
    out[4096 + id] = get_global_id(0) | get_global_id(1) << 10 | get_global_id(2) << 20;
}

// run: 50; 192
kernel void elementwise_vectors(global uint4 *out, global const uint4 *in, uint n) {
    size_t i = get_global_id(0);
    out[i] = in[i] * (uint4)(1, 2, 3, 4) + (out[i] >> n);
}

// run: 25 + 2
kernel void wide_vectors(global int16 *out, global const int16 *in, uint n) {
    size_t i = get_global_id(0);
    int16 a = in[i];
    for (uint round = 0; round < n; round++)
        a = a * 3 + (int)i;
    out[i] = a;
}

// The fourth variant knows the size in dimension 0 only, and its launch is a single tile.
// run: 1,2; 1,3; 1,4; 1,1
CASE(one_tile_of_a_changing_size) {
    out[ID] = in[ID] + 1;
}

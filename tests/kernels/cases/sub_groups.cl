#include "common.h"

#define LANE get_sub_group_local_id()

// run: 64 / 16; 512 / 256; 42 / 21; 5 / 5; 14,6 / 7,3; 32,8 / 32,2; 2,64 / 1,32; 8,8,2 / 4,4,2
CASE(sums_and_moves) {
    uint x = in[ID], size = get_sub_group_size();
    ulong wide = sub_group_scan_inclusive_add((ulong)x << 20);
    float least = sub_group_reduce_min((float)(x & 255)) + sub_group_scan_exclusive_add((float)(x & 63) * 0.3f);
    uint moved = sub_group_shuffle(x, x % size) + sub_group_broadcast(x, n % size);
    out[ID] = (uint)(wide >> 24) + as_uint(least) + moved + sub_group_ballot(x & 1).x + get_sub_group_id();
}

// run: 96 / 48; 32,4 / 8,4
CASE(butterflies) {
    uint x = in[ID];
    if (get_group_id(0) == n) return;
    for (uint bits = get_sub_group_size() / 2; bits > 0; bits /= 2) x += sub_group_shuffle_xor(x, bits);
    for (uint bits = 1; bits < n + (x & 3); bits++) x = 3 * x + sub_group_shuffle_xor(x + LANE, bits);
    out[ID] = x + sub_group_rotate(x * LANE, n) + sub_group_clustered_reduce_max(in[ID], 4);
}

__attribute__((noinline)) uint rank(uint x, global uint *place) {
    if (x & 4) return *place = sub_group_non_uniform_scan_exclusive_add(1);
    return sub_group_broadcast_first(x);
}

// run: 64 / 32; 240 / 240; 27 / 27
CASE(divergence) {
    uint x = in[ID], sum = 0;
    if (x % 11 == 0) return;
    for (uint round = 0; round < x % 7; round++) {
        if (round == (x >> 8 & 3)) continue;
        sum = sum * 5 + sub_group_ballot(1).x + rank(x >> round, out + 1024 + ID);
        if (sub_group_elect() && round > 2) break;
    }
    out[ID] = sum + sub_group_non_uniform_reduce_xor(x);
}

// run: 128 / 64; 20 / 20
CASE(through_memory) {
    local uint words[64];
    uint next = LID - LANE + (LANE + 1) % get_sub_group_size(), x = in[ID];
    for (uint round = 0; round <= get_sub_group_id(); round++) {
        words[LID] = out[1024 + ID] = x;
        sub_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        x = 3 * words[next] + out[1024 + ID - LID + next];
        sub_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
    words[LID] = sub_group_reduce_add(x);
    SYNC;
    out[ID] = x + words[GROUP_SIZE - 1 - LID];
}

uint enter_twice(volatile global const uint *word, global const uint *step, uint x) {
    int rounds = 0;
    if (*word & 1) goto second;
first:
    x = x * 3 + *step;
second:
    if (rounds++ < (x >> 4 & 3)) goto first;
    return x;
}

// The loop waits for nothing, so it must not be widened over the ballot.
// run: 20 / 20
CASE(after_a_loop_with_two_entries) {
    if (ID >= n + 10) return;
    uint x = enter_twice(out + ID, out + 32 + ID, in[ID]);
    atomic_add(out + ID, sub_group_ballot(in[ID] & 2).x + x);
}

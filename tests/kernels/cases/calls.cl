// Functions that stay functions, and constants that point at constants.
#include "common.h"

#define APART __attribute__((noinline))

APART bool is_odd(uchar byte, bool flip) { return (byte & 1) != flip; }
APART short3 turned(short3 v, long by) { return v.yzx + (short)(by >> 40); }
APART global uint *own_word(global uint *words) { return words + ID; }
APART void exchange(uint *a, local uint *b) { uint old = *a; *a = *b; *b = old; }

// run: 32 / 16; 6,4 / 3,2 + 1,2
CASE(real_calls) {
    local uint words[16];
    uint mine = in[ID];
    words[LID] = n;
    exchange(&mine, words + LID);
    short3 v = turned(vload3(ID, (global const short *)in), (long)in[ID] << 31);
    *own_word(out) = mine + words[LID] + v.x - v.z + is_odd(in[ID], n > 3) + get_work_dim();
}

// run: 16 / 16
CASE(first_bytes_are_not_null) {
    local uint shared[16];
    uint own[4];
    shared[ID] = own[in[ID] % 4] = 0;
    local uint *a = in[ID] & 1 ? shared : 0;
    uint *b = in[ID] & 2 ? own : 0;
    out[ID] = (a != 0) + 2 * (b != 0);
}

typedef struct Link { uint value; constant struct Link *next; } Link;
constant Link RING[3] = {{5, RING + 2}, {6, RING}, {7, RING + 1}};

// run: 20
CASE(ring_of_constants) {
    constant Link *link = RING;
    for (uint i = 0; i < ID; i++)
        link = link->next;
    out[ID] = link->value;
}

// The two returns diverge, and each path has uniform addresses of its own.
APART uint either_word(global const uint *in, uint n) {
    if (ID % 16 == 9)
        return in[n + 386];
    global const uint *row = in + get_group_id(0) * 16;
    return ((row[3] * 3 + row[4]) * 3 + row[5]) * 3 + row[6];
}

// run: 96 / 32
CASE(divergent_returns) { out[ID] = either_word(in, n); }

APART uint16 stirred(uint16 v, uint16 w) { return v.s123456789abcdef0 * w + v.sfedcba9876543210; }

// What the loop leaves is undefined until it has run, and so takes no register across the call.
// run: 32
CASE(results_of_a_later_loop) {
    uint16 kept = vload16(ID % 4, in), v = stirred(kept + n, kept ^ (uint)ID), last;
    uint i = 0;
    do last = v, v = v * 3 + i;
    while (++i < in[ID] % 4);
    vstore16(kept + last, ID, out);
}

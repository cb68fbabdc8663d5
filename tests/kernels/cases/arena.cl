// Local arrays that move to the arena, in launches that use it up.
#include "common.h"

// A team has room for ten such groups between two yields.
// run: 2400 / 16
CASE(more_groups_than_arenas) {
    local uint table[8000];
    uint seed = in[ID];
    for (uint i = 0; i < 2; i++)
        table[(LID * 2 + i) * 250 + GROUP % 3] = seed + out[ID] * i;
    SYNC;
    out[ID] = table[seed % 32 * 250 + GROUP % 3];
}

// Its ring has 64 mailboxes.
// run: 128 / 64
CASE(more_rounds_than_mailboxes) {
    local uint4 cells[4 * 64];
    uint4 v[4];
    for (uint i = 0; i < 4; i++)
        v[i] = vload4(ID * 4 + i, in);
    for (uint round = 0; round < 66 + in[GROUP] % 5; round++) {
        for (uint i = 0; i < 4; i++)
            cells[LID * 4 + i] = v[i] + round;
        SYNC;
        for (uint i = 0; i < 4; i++)
            v[i] = v[i] * 3 + cells[i * 64 + LID].yzwx;
        SYNC;
    }
    vstore4(v[0] ^ v[1] ^ v[2] ^ v[3], ID, out);
}

// The first round reads a cell that nobody has stored to, and drops the value.
// run: 128 / 64
CASE(a_carry_from_the_round_before) {
    local uchar cells[64];
    uint sum = in[ID];
    for (uint round = 0; round < n; round++) {
        uint carry = cells[63 - LID];
        sum += round ? carry : 0;
        SYNC;
        cells[LID] = sum;
        SYNC;
    }
    out[ID] = sum;
}

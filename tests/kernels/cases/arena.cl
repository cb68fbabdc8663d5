// Local arrays that leave the chip: for the arena, in launches that use it up, for strips, and for RAM.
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

// Its groups become strips, which overlap.
// run: 256 / 128
CASE(neighbours_in_a_loop) {
    local uint cells[128];
    uint sum = 0;
    for (uint round = 0; round < 2 + in[GROUP] % 2; round++) {
        cells[LID] = in[in[ID + round * 256] % WORDS];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (LID >= 1 && LID < 125)
            out[ID + round * 256] = sum += cells[LID - 1] + 3 * as_uint(vload4(0, (local uchar *)&cells[LID + 2] + 1));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// The votes fill their log, and overflow a byte. The last bins share a register with those before.
// run: 32 / 32
CASE(more_bins_than_the_chip_holds) {
    local uint bins[1100];
    for (uint i = LID; i < 1100; i += 32)
        bins[i] = i;
    SYNC;
    for (uint i = 0; i < 260; i++)
        atomic_add(&bins[LID < 3 ? 1099 : in[i * 32 + LID] % 1100], 5);
    SYNC;
    for (uint i = LID; i < 1100; i += 32)
        out[i] = bins[i];
}

// A word goes from cell to cell as it is.
// run: 256 / 128; 12 / 6
CASE(cells_are_copied) {
    local uint cells[128];
    cells[LID] = in[ID] * n;
    SYNC;
    if (LID < 2)
        cells[LID] = cells[LID + 2];
    SYNC;
    out[ID] = cells[LID] + 3 * cells[LID ^ 1];
}

// Local arrays that stage global memory. The optimizer removes those of `staged_` kernels, and must keep the others.
#include "common.h"

#define LX ((int)get_local_id(0))
#define LY ((int)get_local_id(1))
#define X0 ((int)get_group_id(0) * 8)
#define Y0 ((int)get_group_id(1) * 4)
#define AT(type, x, y) ((global const type *)in)[clamp(y, 0, 11) * 24 + clamp(x, 0, 23)]
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)

// run: 24,12 / 8,4
CASE(staged_bytes_with_a_halo) {
    local uchar tile[6 * 10];
    for (int i = LID; i < 6 * 10; i += 32)
        tile[i] = AT(uchar, X0 + i % 10 - 1, Y0 + i / 10 - 1);
    WAIT;
    uint sum = 0;
    for (int j = 0; j < 3; j++)
        for (int i = 0; i < 3; i++)
            sum = sum * 3 + tile[(LY + j) * 10 + LX + i];
    out[ID] = sum;
}

// run: 24,12 / 8,4 + 3,5
CASE(staged_vectors_in_two_stores) {
    local uint4 tile[6][9];
    int x = get_global_id(0), y = get_global_id(1);
    tile[LY][LX] = AT(uint4, x, y - 1) + 1;
    if (LY < 2) tile[LY + 4][LX] = AT(uint4, x, y + 3) + 1;
    WAIT;
    uint4 sum = tile[LY][LX] + 3 * tile[LY + 2][7 - LX];
    out[ID] = sum.x ^ sum.w ^ tile[LY + 1][LX].z;
}

// run: 24,12 / 8,4
CASE(staged_twice_over) {
    local ushort tile[6][10];
    int at = min(LX * 4 + LY, 29), row = at / 10, column = at % 10;
    tile[row][column] = AT(uchar, X0 + column - 1, Y0 + row - 1);
    tile[row + 3][column] = AT(uchar, X0 + column - 1, Y0 + row + 2);
    WAIT;
    ushort3 three = vload3(0, &tile[LY + 2][LX]);
    out[ID] = tile[LY][LX + 1] * 5 + three.x - three.z;
}

// run: 128 / 32
CASE(staged_with_zeros_at_the_ends) {
    local ushort line[36];
    int x = get_global_id(0);
    line[LX + 2] = in[x];
    if (LX < 2) {
        line[LX] = x >= 2 ? in[x - 2] : 0;
        line[LX + 34] = x + 32 < 128 ? in[x + 32] : 0;
    }
    WAIT;
    out[ID] = line[LX] + 3 * line[LX + 3] + 5 * line[LX + 4];
}

// run: 96 / 48; 64 / 64
CASE(staged_table) {
    local uchar table[256];
    for (uint i = LID; i < 256; i += GROUP_SIZE)
        table[i] = in[WORDS - 1 - i] >> 3;
    WAIT;
    out[ID] = table[in[ID] & 255] + table[in[ID] >> 24];
}

// Cells that have no store are read but not used, and their loads would be outside the buffer.
// run: 24,8 / 8,4
CASE(staged_with_cells_to_spare) {
    local uint tile[4][12];
    int from = WORDS - 20 * 8 + (Y0 + LY) * 20 + X0 + LX;
    if (X0 + LX < 3 * n - 1) tile[LY][LX] = in[from];
    WAIT;
    uint next = tile[LY][LX + 3];
    out[ID] = LX < 5 && X0 + LX + 3 < 3 * n - 1 ? next : 0;
}

// run: 24,12 / 8,4
CASE(staged_through_an_array) {
    local uint tile[4][16];
    uint own[2];
    for (int i = 0; i < 2; i++) own[i] = in[(Y0 + LY) * 64 + X0 + LX + 8 * i];
    for (int i = 0; i < 2; i++) tile[LY][LX + 8 * i] = own[i];
    WAIT;
    out[ID] = tile[LY][LX] ^ tile[3 - LY][LX + 5];
}

// run: 24,12 / 8,4
CASE(staged_through_a_tile) {
    local uint first[4][16], second[4][8];
    for (int i = 0; i < 2; i++) first[LY][LX + 8 * i] = in[(Y0 + LY) * 64 + X0 + LX + 8 * i];
    WAIT;
    second[LY][LX] = first[LY][LX] ^ first[LY][LX + 5];
    WAIT;
    out[ID] = second[3 - LY][LX];
}

// run: 8,4,4 / 4,2,2
CASE(staged_in_rounds) {
    local uint tile[2][3][9];
    uint sum = 0, z = get_local_id(2);
    global const uint *from = in + GROUP * 100 + z * 31 + LY * 13 + LX;
    for (uint round = 0; round < n; round++, from += 50) {
        for (int i = 0; i < 8; i += 4) tile[z][LY][LX + i] = from[i];
        WAIT;
        sum = sum * 3 + tile[1 - z][1 - LY][7 - LX];
        WAIT;
    }
    out[ID] = sum;
}

// run: 64 / 32
CASE(kept_for_an_earlier_round) {
    local uint tile[32];
    uint sum = 0;
    for (uint round = 0; round < n; round++) {
        if (round == 0 || in[ID + round] & 1) tile[LX] = in[round * 64 + ID];
        WAIT;
        sum += tile[31 - LX];
        WAIT;
    }
    out[ID] = sum;
}

// run: 64 / 32
CASE(kept_for_a_second_store) {
    local uint tile[32];
    tile[LX] = in[ID];
    if (LX % 3 == 0) tile[LX] = in[ID + 100];
    WAIT;
    out[ID] = tile[LX ^ 1];
}

// run: 64 / 32
CASE(kept_for_a_store_after_the_barrier) {
    local uint tile[64];
    tile[LX] = in[ID];
    WAIT;
    tile[LX + 32] = tile[LX ^ 1] + 1;
    WAIT;
    out[ID] = tile[2 * LX];
}

// run: 64 / 32
CASE(kept_for_a_source_that_changes) {
    local uint tile[32];
    tile[LX] = out[ID];
    SYNC;
    out[ID] = 0;
    SYNC;
    out[ID + 64] = tile[31 - LX];
}

// run: 64 / 32
CASE(kept_for_places_from_data) {
    local uint tile[32];
    tile[(LX + in[GROUP]) % 32] = in[ID];
    WAIT;
    out[ID] = tile[LX];
}

// run: 64 / 32
CASE(kept_for_steps_that_differ) {
    local uint tile[32];
    uint sum = 0, at = 0;
    for (uint round = 0; round < 3 * n; round++, at += LX) {
        tile[LX] = in[at];
        WAIT;
        sum = sum * 3 + tile[31 - LX];
        WAIT;
    }
    out[ID] = sum;
}

// run: 64 / 32
CASE(kept_for_words_read_as_bytes) {
    local uint tile[32];
    tile[LX] = in[ID];
    WAIT;
    out[ID] = ((local uchar *)tile)[3 * LX];
}

// Each store's clamps would fold in their own way.
// run: 24,12 / 8,4
CASE(staged_with_a_store_for_each_side) {
    local uint tile[6][10];
    int x = get_global_id(0) - 1, y = get_global_id(1) - 1;
    tile[LY][LX] = AT(uint, x, y);
    if (LX < 2) tile[LY][LX + 8] = AT(uint, x + 8, y);
    if (LY < 2) tile[LY + 4][LX] = AT(uint, x, y + 4);
    if (LX < 2 && LY < 2) tile[LY + 4][LX + 8] = AT(uint, x + 8, y + 4);
    WAIT;
    out[ID] = tile[LY][LX] + 3 * tile[LY + 2][LX + 1] + 5 * tile[LY + 1][LX + 2];
}

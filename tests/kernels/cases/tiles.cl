// Shapes that matter when one thread runs several work-items.
#include "common.h"

#define X ((int)(get_global_id(0) - get_global_offset(0)))
#define Y ((int)(get_global_id(1) - get_global_offset(1)))

// run: 32,16; 24,12 + 3,5
CASE(matrix_product) {
    uint sum = 0;
    for (int k = 0; k < 3 * n; k++)
        sum += in[Y * 24 + k] * in[1024 + k * 32 + X];
    out[Y * 32 + X] = sum;
}

// run: 32,32 / 16,16
CASE(staged_product) {
    local uint rows[16][16], columns[16][16];
    uint x = get_local_id(0), y = get_local_id(1), sum = 0;
    for (int base = 0; base < 32; base += 16) {
        rows[y][x] = in[Y * 32 + base + x];
        columns[y][x] = in[1024 + (base + y) * 32 + X];
        SYNC;
        for (int k = 0; k < 16; k++)
            sum += rows[y][k] * columns[k][x];
        SYNC;
    }
    out[Y * 32 + X] = sum + GROUP;
}

// run: 48,20
CASE(bounded_stencil) {
    global const uchar *image = (global const uchar *)in;
    if (X >= 6 * n || Y >= 2 * n + 3) return;
    int sum = image[Y * 48 + max(X - 1, 0)] + image[Y * 48 + X + 1];
    if (Y > 0) sum -= image[(Y - 1) * 48 + X];
    ((global uchar *)out)[Y * 48 + X] = sum;
}

// run: 16,8; 8,4,3
CASE(rounds_that_differ) {
    uint by_row = 1, by_item = in[ID], shared = n;
    for (int i = 0; i <= Y; i++, shared++)
        by_row = by_row * 5 + in[i];
    while (by_item % 4 != 0)
        by_item /= 3 + X;
    out[ID] = by_row + by_item * shared;
}

// run: 1024; 1000 / 100
CASE(counts_bytes) {
    atomic_inc(&out[in[ID] & 15]);
    if (in[ID] & 16) atomic_add(&out[16], ID);
}

// run: 64,16
CASE(keeps_minima) {
    atomic_min((global int *)out + Y % 3, (int)in[ID]);
}

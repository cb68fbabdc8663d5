#include "common.h"

// run: 100
CASE(nested_branches) {
    uint x = in[ID], y = n;
    if (x & 1) {
        if (x & 2) y += in[x % 64];
        else if (n > 3) y ^= x;
    } else if (x % 3 == 0) {
        out[ID + 128] = x;
        if (x & 4) return;
        y = 5;
    }
    out[ID] = y;
}

// run: 100; 32,4
CASE(loops_with_early_exits) {
    uint sum = 0, i, j = 0;
    for (i = 0; i < in[ID] % 9; i++) {
        if (in[i + ID] % 4 == 0) continue;
        for (j = 0; j < n; j++) {
            sum += in[j] >> i;
            if (sum % 7 == 0) break;
            if (sum % 31 == 0) goto done;
        }
        if (sum % 13 == 0) break;
    }
done:
    out[ID] = sum + 100 * i + 10000 * j;
}

// run: 70
CASE(irreducible) {
    uint x = in[ID], left = x % 11;
    if (x & 16) goto odd;
even:
    x = x * 5 + 1;
    if (left-- == 0) goto done;
odd:
    x ^= x >> 3;
    if (x & 1) goto even;
    if (left-- != 0) goto odd;
done:
    out[ID] = x;
}

// run: 90
CASE(switches) {
    uint x = in[ID];
    for (uint i = 0; i < n; i++) {
        switch (x % 7) {
        case 0: x += 3;
        case 1: x *= 5; break;
        case 3: continue;
        case 4: out[256 + ID] = x; break;
        default: x = x >> 1 ^ i;
        }
        x++;
    }
    out[ID] = x;
}

// run: 32,8; 20,6
CASE(rows_that_differ) {
    uint y = get_global_id(1), sum = 0;
    if (y > 0 && y != 4) {
        for (uint i = in[y - 1] % 5; i < in[y] % 9; i++)
            sum += in[(y - 1) * 64 + i] ^ in[i * 32 + get_global_id(0)];
        out[ID] = sum;
    }
}

__attribute__((noinline)) uint collatz(uint x) {
    uint steps = 0;
    for (; x > 1; steps++)
        x = x & 1 ? 3 * x + 1 : x / 2;
    return steps;
}

__attribute__((noinline)) ulong2 note(global uint *out, uint *own, ulong2 pair) {
    out[ID + 256] += collatz(*own % 30);
    *own += 1;
    return pair.yx + 1;
}

// run: 75
CASE(calls_under_a_mask) {
    uint x = in[ID], own = x;
    ulong2 pair = (ulong2)(x, (ulong)x << 20);
    if (x & 1) x += collatz(x % 20);
    for (uint i = 0; i < x % 3; i++)
        pair = note(out, &own, pair);
    out[ID] = x + own + pair.x + (pair.y >> 24);
}

// run: 32,30; 48,50; 100,21; 192,9
CASE(uneven_loops_over_a_plane) {
    uint x = in[ID];
    while (x % 3)
        x /= 3;
    out[ID] += x + get_global_id(0);
}

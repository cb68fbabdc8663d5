#include "check.h"

int classify(long value) {
    int result = 0;
    switch (value) {
    case -5: return -1;
    case 0: case 1: case 2: result += 1;
    case 3: result += 10; break;
    default: result = 99;
    case 100 ... 199: result += 1000; break;
    case 7: case 9: { int doubled = 2 * value; return doubled; }
    case 1L << 40: return 40;
    }
    return result;
}

int unsigned_cases(uint value) {
    switch (value) { case 1: return 1; case 3: return 2; case 5: return 3; case 7: return 4; case -1: return 5; }
    return 0;
}

int duff(int count) {
    int total = 0, rounds = (count + 2) / 3;
    switch (count % 3) {
    case 0: do { total++;
    case 2:      total++;
    case 1:      total++;
            } while (--rounds > 0);
    }
    return total;
}

int irreducible(int start) {
    int trace = 0;
    if (start) goto second;
first:
    trace = trace * 10 + 1;
second:
    trace = trace * 10 + 2;
    if (trace < 100) goto first;
    return trace;
}

// The jump back keeps the value from the first pass, though it bypasses the initialiser.
int bypass(int again) {
    if (again < 0) goto use;
    int kept = again + 5;
use:
    if (again-- > 0) goto use;
    return kept;
}

TEST {
    CHECK(classify(-5) == -1 && classify(1) == 11 && classify(3) == 10 && classify(4) == 1099 && classify(8) == 1099);
    CHECK(classify(100) == 1000 && classify(199) == 1000 && classify(200) == 1099 && classify(9) == 18);
    CHECK(classify(1L << 40) == 40 && unsigned_cases(~0u) == 5 && unsigned_cases(1) == 1 && unsigned_cases(4) == 0);
    CHECK(duff(7) == 7 && duff(8) == 8 && duff(9) == 9);
    CHECK(irreducible(0) == 1212 && irreducible(1) == 212 && bypass(2) == 7);

    int total = 0;
    for (int i = 0, j = 10; i < j; i++, j--) {
        if (i == 1) continue;
        switch (i) { case 2: continue; case 3: break; }
        int i = 100;
        total += i;
    }
    CHECK(total == 300);
    do { if (V(1)) continue; total = 0; } while (V(0));
    while (1) if (++total > 304) break;
    for (;;) { total += ({ if (total > 310) break; 2; }); }
    CHECK(total == 311);
    if (V(0)) total = 1; else if (V(0)) total = 2; else if (V(1)) if (V(0)) total = 3; else total = 4;
    if (V(0)) total = 5; else if (V(0)) total = 6;
    CHECK(total == 4);
    #pragma unroll 2
    for (int i = 0; i < 3; i++) { int fixed = i * i; total += fixed; }
    CHECK(total == 9);
    if (0) { inside: total = -1; }
    if (total > 0) goto inside;
    CHECK(total == -1);
    return;
    CHECK(0);
}

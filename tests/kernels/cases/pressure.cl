#include "common.h"

#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define HUNDRED(F, n) TEN(F, n##0) TEN(F, n##1) TEN(F, n##2) TEN(F, n##3) TEN(F, n##4) \
                      TEN(F, n##5) TEN(F, n##6) TEN(F, n##7) TEN(F, n##8) TEN(F, n##9)
#define FIVE_HUNDRED(F, n) HUNDRED(F, 1) HUNDRED(F, 2) HUNDRED(F, 3) HUNDRED(F, 4) HUNDRED(F, 5)
#define INIT(n) uint v##n = carry = carry * 3 + n;
#define MIX(n) carry = v##n = (v##n ^ carry >> 3) + carry;
#define FOLD(n) carry = rotate(carry, 1u) ^ v##n;

#define LIVE_ACROSS_A_DIVERGENT_LOOP(ALL)   \
    uint carry = in[ID];                    \
    ALL(INIT, 1)                            \
    for (uint i = 0; i < in[ID] % 4; i++) { \
        ALL(MIX, 1)                         \
    }                                       \
    ALL(FOLD, 1)                            \
    out[ID] = carry;

// run: 40
CASE(hundred_values) { LIVE_ACROSS_A_DIVERGENT_LOOP(HUNDRED) }

// run: 24
CASE(five_hundred_values) { LIVE_ACROSS_A_DIVERGENT_LOOP(FIVE_HUNDRED) }

// run: 96 / 48
CASE(values_across_barriers) {
    local uint exchange[48];
    uint carry = in[ID];
    HUNDRED(INIT, 1)
    exchange[LID] = carry;
    SYNC;
    carry += exchange[47 - LID];
    HUNDRED(FOLD, 1)
    out[ID] = carry;
}

// Every scattered store is a call, made while the registers are full.
// run: 129 / 43; 3
CASE(values_across_scatters) {
    global uint *own = out + (128 - ID) * 49;
    uint16 a = vload16(0, own + 1), b = vload16(1, own + 1), c = vload16(ID, in);
    SYNC;
    vstore16(b, 0, own + ID % 3);
    vstore16(c, 0, (in[ID] & 1 ? own : own + 16) + ID % 2);
    SYNC;
    uint16 d = vload16(0, own + n);
    vstore16(a ^ d, 0, own + ID % 5);
    vstore16(b + c + d, 2, own + in[ID] % 2);
}

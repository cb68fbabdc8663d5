// cl_khr_subgroups and the extensions that build on it.
//
// A function that uses ACTIVE is run by the whole sub-group, so work-items that did not call it can pass values on.
// Their arguments are undefined. Such a function touches no memory, and has no branch around a collective.

#include "common.h"

#define SIZE 16u
#define ALL_LANES ((1u << SIZE) - 1)
#define ACTIVE __ir_active()
#define LANE get_sub_group_local_id()

INLINE uint get_max_sub_group_size(void) { return SIZE; }
INLINE uint get_sub_group_local_id(void) { return (uint)get_local_linear_id() % SIZE; }
INLINE uint get_sub_group_id(void) { return (uint)get_local_linear_id() / SIZE; }
INLINE uint get_num_sub_groups(void) { return (__group_size() + SIZE - 1) / SIZE; }

INLINE uint get_sub_group_size(void) {
    return __group_size() % SIZE == 0 ? SIZE : min(SIZE, __group_size() - get_sub_group_id() * SIZE);
}

INLINE uint get_enqueued_num_sub_groups(void) {
    return (get_enqueued_local_size(0) * get_enqueued_local_size(1) * get_enqueued_local_size(2) + SIZE - 1) / SIZE;
}

INLINE void sub_group_barrier(uint flags) {
    ACTIVE;
    __ir_sub_group_barrier();
}

#define SUB_GROUP_SCOPE 4
INLINE void sub_group_barrier(uint flags, uint scope) {
    if (scope != SUB_GROUP_SCOPE) mem_fence(flags);
    sub_group_barrier(flags);
}

// Votes and ballots.

INLINE uint __ballot(int predicate) { return __ir_ballot(ACTIVE, predicate != 0); }
INLINE uint __first_active(void) { return ctz(__ballot(1)); }

INLINE int sub_group_any(int predicate) { return __ballot(predicate) != 0; }
INLINE int sub_group_all(int predicate) { return __ballot(!predicate) == 0; }
INLINE int sub_group_non_uniform_any(int predicate) { return sub_group_any(predicate); }
INLINE int sub_group_non_uniform_all(int predicate) { return sub_group_all(predicate); }
INLINE int sub_group_elect(void) { return __first_active() == LANE; }

INLINE uint4 __lanes(uint bits) { return (uint4)(bits & ALL_LANES, 0, 0, 0); }
INLINE uint4 get_sub_group_eq_mask(void) { return __lanes(1u << LANE); }
INLINE uint4 get_sub_group_ge_mask(void) { return __lanes(~0u << LANE); }
INLINE uint4 get_sub_group_gt_mask(void) { return __lanes(~1u << LANE); }
INLINE uint4 get_sub_group_le_mask(void) { return __lanes(~(~1u << LANE)); }
INLINE uint4 get_sub_group_lt_mask(void) { return __lanes(~(~0u << LANE)); }

INLINE uint4 sub_group_ballot(int predicate) { return (uint4)(__ballot(predicate), 0, 0, 0); }
INLINE int sub_group_ballot_bit_extract(uint4 bits, uint lane) { return bits.x >> lane & 1; }
INLINE int sub_group_inverse_ballot(uint4 bits) { return bits.x >> LANE & 1; }
INLINE uint sub_group_ballot_bit_count(uint4 bits) { return popcount(bits.x & ALL_LANES); }
INLINE uint sub_group_ballot_inclusive_scan(uint4 bits) { return popcount(bits.x & get_sub_group_le_mask().x); }
INLINE uint sub_group_ballot_exclusive_scan(uint4 bits) { return popcount(bits.x & get_sub_group_lt_mask().x); }
INLINE uint sub_group_ballot_find_lsb(uint4 bits) { return ctz(bits.x); }
INLINE uint sub_group_ballot_find_msb(uint4 bits) { return 31 - clz(bits.x & ALL_LANES); }

// Moves between work-items.

#define MOVE(T, U, name, primitive) \
    INLINE T name(T x, uint where) { \
        ACTIVE; \
        ulong bits = as_##U(x), low = primitive((uint)bits, where); \
        return as_##T((U)(sizeof(T) > 4 ? (ulong)primitive((uint)(bits >> 32), where) << 32 | low : low)); \
    }

#define BROADCASTS(N, T) \
    INLINE T##N sub_group_non_uniform_broadcast(T##N x, uint lane) { return sub_group_broadcast(x, lane); } \
    INLINE T##N sub_group_broadcast_first(T##N x) { return sub_group_broadcast(x, __first_active()); }

#define IN_PARTS(T, N, low, high) \
    INLINE T##N sub_group_broadcast(T##N x, uint lane) { \
        return (T##N)(sub_group_broadcast(x.low, lane), sub_group_broadcast(x.high, lane)); \
    }

#define MOVES(T, S, U) \
    MOVE(T, U, sub_group_shuffle, __ir_shuffle) \
    MOVE(T, U, sub_group_shuffle_down, __ir_shuffle_by) \
    MOVE(T, U, sub_group_shuffle_xor, __ir_shuffle_xor) \
    INLINE T sub_group_shuffle_up(T x, uint distance) { return sub_group_shuffle_down(x, -distance); } \
    INLINE T sub_group_rotate(T x, int distance) { return sub_group_shuffle_down(x, distance); } \
    INLINE T sub_group_clustered_rotate(T x, int distance, uint cluster) { \
        return sub_group_shuffle(x, (LANE & -cluster) | ((LANE + distance) & (cluster - 1))); \
    } \
    INLINE T sub_group_broadcast(T x, uint lane) { return sub_group_shuffle(x, lane); } \
    IN_PARTS(T, 2, lo, hi) IN_PARTS(T, 3, xy, z) IN_PARTS(T, 4, lo, hi) IN_PARTS(T, 8, lo, hi) IN_PARTS(T, 16, lo, hi) \
    ALL_WIDTHS(BROADCASTS, T) \
    INLINE int sub_group_non_uniform_all_equal(T x) { return sub_group_all(x == sub_group_broadcast_first(x)); }
ALL_TYPES(MOVES)

// Reductions and scans. A value only ever comes from an earlier work-item, because the last sub-group may be short.

#define ADD(x, y) ieee(x + y)
#define MULTIPLY(x, y) ieee(x * y)
#define AND(x, y) (x & y)
#define OR(x, y) (x | y)
#define XOR(x, y) (x ^ y)

#define STEP(T, combine, distance) { \
        T earlier = sub_group_shuffle_up(sum, distance), both = combine(earlier, sum); \
        sum = (distance < cluster) & (place >= distance) ? both : sum; \
    }

#define OPERATION(T, name, combine, identity) \
    INLINE T __scan_##name(T x, uint cluster) { \
        T sum = ACTIVE ? x : (T)(identity); \
        uint place = LANE & (cluster - 1); \
        STEP(T, combine, 1) STEP(T, combine, 2) STEP(T, combine, 4) STEP(T, combine, 8) \
        return sum; \
    } \
    INLINE T sub_group_non_uniform_scan_inclusive_##name(T x) { return __scan_##name(x, SIZE); } \
    INLINE T sub_group_non_uniform_scan_exclusive_##name(T x) { \
        T earlier = sub_group_shuffle_up(__scan_##name(x, SIZE), 1); \
        return LANE == 0 ? (T)(identity) : earlier; \
    } \
    INLINE T sub_group_non_uniform_reduce_##name(T x) { \
        return sub_group_shuffle(__scan_##name(x, SIZE), get_sub_group_size() - 1); \
    } \
    INLINE T sub_group_clustered_reduce_##name(T x, uint cluster) { \
        T sum = __scan_##name(x, sub_group_broadcast_first(cluster)); \
        return sub_group_shuffle(sum, min(LANE | (cluster - 1), get_sub_group_size() - 1)); \
    }

#define UNIFORM(T, name) \
    INLINE T sub_group_reduce_##name(T x) { return sub_group_non_uniform_reduce_##name(x); } \
    INLINE T sub_group_scan_inclusive_##name(T x) { return sub_group_non_uniform_scan_inclusive_##name(x); } \
    INLINE T sub_group_scan_exclusive_##name(T x) { return sub_group_non_uniform_scan_exclusive_##name(x); }

#define ARITHMETIC(T, lowest, highest, least, greatest) \
    OPERATION(T, add, ADD, 0) OPERATION(T, mul, MULTIPLY, 1) \
    OPERATION(T, min, least, highest) OPERATION(T, max, greatest, lowest) \
    UNIFORM(T, add) UNIFORM(T, min) UNIFORM(T, max)

#define ON_INTEGERS(T, S, U) \
    ARITHMETIC(T, LOWEST(T), HIGHEST(T), min, max) \
    OPERATION(T, and, AND, -1) OPERATION(T, or, OR, 0) OPERATION(T, xor, XOR, 0)
INTEGER_TYPES(ON_INTEGERS)
ARITHMETIC(half, -INFINITY, INFINITY, fmin, fmax)
ARITHMETIC(float, -INFINITY, INFINITY, fmin, fmax)
ARITHMETIC(double, -INFINITY, INFINITY, fmin, fmax)

// `test` is on the bits of those who count, and on the bits of those among them for whom the predicate holds.
#define LOGICAL(name, test) \
    INLINE int __among_##name(int predicate, uint lanes) { \
        uint all = __ballot(1) & lanes, holding = __ballot(predicate) & lanes; \
        return test; \
    } \
    INLINE int sub_group_non_uniform_reduce_logical_##name(int x) { return __among_##name(x, ALL_LANES); } \
    INLINE int sub_group_non_uniform_scan_inclusive_logical_##name(int x) { \
        return __among_##name(x, get_sub_group_le_mask().x); \
    } \
    INLINE int sub_group_non_uniform_scan_exclusive_logical_##name(int x) { \
        return __among_##name(x, get_sub_group_lt_mask().x); \
    } \
    INLINE int sub_group_clustered_reduce_logical_##name(int x, uint cluster) { \
        return __among_##name(x, ~(~0u << min(cluster, SIZE)) << (LANE & -cluster)); \
    }
LOGICAL(and, holding == all)
LOGICAL(or, holding != 0)
LOGICAL(xor, popcount(holding) & 1)

// The collectives of a target that has none. `any` answers for the whole work-group, which so reaches every barrier.

#define TILE 256u

INLINE uint __through_memory(uint x, uint lane, bool joins) {
    local uint words[TILE];
    uint id = get_local_linear_id(), found = 0;
    for (uint start = 0; start < __group_size(); start += TILE) {
        uint place = id - start, first = place & -SIZE;
        if (place < TILE) words[place] = x;
        __ir_barrier(1);
        if (place < TILE && joins) {
            for (uint other = 0; other < get_sub_group_size(); other++) found |= words[first + other];
        } else if (place < TILE && lane % SIZE < get_sub_group_size()) {
            found = words[first + lane % SIZE];
        }
        __ir_barrier(1);
    }
    return found;
}

uint __soft_shuffle(uint x, uint lane) { return __through_memory(x, lane, false); }
uint __soft_shuffleby(uint x, uint distance) { return __through_memory(x, LANE + distance, false); }
uint __soft_shufflexor(uint x, uint bits) { return __through_memory(x, LANE ^ bits, false); }
uint __soft_ballot(bool active, bool holds) { return __through_memory((uint)(active & holds) << LANE, 0, true); }

bool __soft_any(bool active, bool holds) {
    local uint anyone;
    if (get_local_linear_id() == 0) anyone = 0;
    __ir_barrier(1);
    if (active & holds) __ir_atomic_or(&anyone, 1);
    __ir_barrier(1);
    bool found = anyone;
    __ir_barrier(1);
    return found;
}

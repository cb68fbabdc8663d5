// OpenCL C 3.0's work-group collective functions.

#include "common.h"

#define ADD 0
#define MIN 1
#define MAX 2

// A scan takes the group a tile at a time, so that its scratch memory does not depend on the group's size.
#define ROW 16u
#define TILE 256u

// __scan returns the combination of the earlier work-items' values, and leaves that of all in `total`.
#define SCAN(T, lowest, highest) \
    INLINE T __combine(int op, T x, T y) { return op == ADD ? x + y : op == MIN ? min(x, y) : max(x, y); } \
    INLINE T __scan(int op, T x, private T *total) { \
        local T values[TILE], rows[TILE / ROW]; \
        T identity = op == ADD ? (T)0 : op == MIN ? (T)(highest) : (T)(lowest), before = identity, all = identity; \
        uint id = get_local_linear_id(), size = __group_size(); \
        for (uint start = 0; start < size; start += TILE) { \
            uint count = min(size - start, TILE), place = id - start; \
            bool member = place < count; \
            if (member) values[place] = x; \
            __ir_barrier(1); \
            T in_row = identity; \
            if (member) { \
                for (uint i = place & -ROW; i < place; i++) in_row = __combine(op, in_row, values[i]); \
                if (place % ROW == ROW - 1 || place == count - 1) rows[place / ROW] = __combine(op, in_row, x); \
            } \
            __ir_barrier(1); \
            for (uint row = 0; row * ROW < count; row++) { \
                if (row == place / ROW) before = __combine(op, all, in_row); \
                all = __combine(op, all, rows[row]); \
            } \
        } \
        *total = all; \
        return before; \
    }

#define OPERATION(T, name, op) \
    INLINE T work_group_reduce_##name(T x) { \
        T total; \
        __scan(op, x, &total); \
        return total; \
    } \
    INLINE T work_group_scan_exclusive_##name(T x) { \
        T total; \
        return __scan(op, x, &total); \
    } \
    INLINE T work_group_scan_inclusive_##name(T x) { return __combine(op, work_group_scan_exclusive_##name(x), x); }

#define BROADCAST(T) \
    INLINE T work_group_broadcast(T x, size_t id) { \
        local T value; \
        if (get_local_linear_id() == id) value = x; \
        __ir_barrier(1); \
        x = value; \
        __ir_barrier(1); \
        return x; \
    } \
    INLINE T work_group_broadcast(T x, size_t i, size_t j) { \
        return work_group_broadcast(x, j * __ir_local_size(0) + i); \
    } \
    INLINE T work_group_broadcast(T x, size_t i, size_t j, size_t k) { \
        return work_group_broadcast(x, i, k * __ir_local_size(1) + j); \
    }

#define COLLECTIVES(T, lowest, highest) \
    SCAN(T, lowest, highest) OPERATION(T, add, ADD) OPERATION(T, min, MIN) OPERATION(T, max, MAX) BROADCAST(T)
COLLECTIVES(int, LOWEST(int), HIGHEST(int))
COLLECTIVES(uint, 0, HIGHEST(uint))
COLLECTIVES(long, LOWEST(long), HIGHEST(long))
COLLECTIVES(ulong, 0, HIGHEST(ulong))
COLLECTIVES(half, -INFINITY, INFINITY)
COLLECTIVES(float, -as_float(INFINITY_float), as_float(INFINITY_float))
COLLECTIVES(double, -as_double(INFINITY_double), as_double(INFINITY_double))

INLINE int work_group_any(int predicate) { return work_group_reduce_max((int)(predicate != 0)); }
INLINE int work_group_all(int predicate) { return work_group_reduce_min((int)(predicate != 0)); }

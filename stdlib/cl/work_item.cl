// Work-item functions, barriers and fences.

#include "common.h"

#define QUERY(name, beyond) QUERY_AS(name, name, beyond)
#define QUERY_AS(name, query, beyond) \
    INLINE size_t get_##name(uint dimension) { \
        size_t x = __ir_##query(0), y = __ir_##query(1), z = __ir_##query(2); \
        return dimension == 0 ? x : dimension == 1 ? y : dimension == 2 ? z : beyond; \
    }
QUERY(global_id, 0)
QUERY(local_id, 0)
QUERY(group_id, 0)
QUERY(global_offset, 0)
QUERY(global_size, 1)
QUERY(local_size, 1)
QUERY(num_groups, 1)

INLINE uint get_work_dim(void) { return __ir_work_dim(); }

// For a launch whose groups differ in size, backend/src/pipeline/pieces.rs changes the queries in this function.
QUERY_AS(enqueued_local_size, local_size, 1)

INLINE size_t get_local_linear_id(void) {
    return (__ir_local_id(2) * __ir_local_size(1) + __ir_local_id(1)) * __ir_local_size(0) + __ir_local_id(0);
}

INLINE size_t get_global_linear_id(void) {
    size_t x = __ir_global_id(0) - __ir_global_offset(0);
    size_t y = __ir_global_id(1) - __ir_global_offset(1);
    size_t z = __ir_global_id(2) - __ir_global_offset(2);
    return (z * __ir_global_size(1) + y) * __ir_global_size(0) + x;
}

INLINE uint __group_size(void) { return __ir_local_size(0) * __ir_local_size(1) * __ir_local_size(2); }

// Images are in global memory.
#define SPACES_OF(flags) ((flags) | ((flags) & CLK_IMAGE_MEM_FENCE) >> 1)

INLINE void barrier(uint flags) {
    flags = SPACES_OF(flags);
    if ((flags & 3) == 0)
        __ir_barrier(0);
    else if ((flags & 3) == 1)
        __ir_barrier(1);
    else if ((flags & 3) == 2)
        __ir_barrier(2);
    else
        __ir_barrier(3);
}

INLINE void work_group_barrier(uint flags) { barrier(flags); }
INLINE void work_group_barrier(uint flags, uint scope) { barrier(flags); }

INLINE void mem_fence(uint flags) {
    flags = SPACES_OF(flags);
    if ((flags & 3) == 1)
        __ir_fence(1);
    else if ((flags & 3) == 2)
        __ir_fence(2);
    else if ((flags & 3) == 3)
        __ir_fence(3);
}

INLINE void read_mem_fence(uint flags) { mem_fence(flags); }
INLINE void write_mem_fence(uint flags) { mem_fence(flags); }

// Copies made by a whole group. Each work-item moves its share at once, so waiting is a barrier.

#include "common.h"

// A vector of three is copied as one of four: E is the type that moves.
#define COPY(TO, FROM, T, E, to_stride, from_stride) \
    INLINE event_t async_work_group_strided_copy(TO T *to, const FROM T *from, size_t count, size_t stride, \
                                                 event_t event) { \
        for (size_t i = get_local_linear_id(); i < count; i += __group_size()) \
            ((TO E *)to)[i * to_stride] = ((const FROM E *)from)[i * from_stride]; \
        return event; \
    } \
    INLINE event_t async_work_group_copy(TO T *to, const FROM T *from, size_t count, event_t event) { \
        return async_work_group_strided_copy(to, from, count, (size_t)1, event); \
    }

#define COPIES(T, E) \
    COPY(local, global, T, E, 1, stride) \
    COPY(global, local, T, E, stride, 1) \
    void prefetch(const global T *p, size_t count) {}

#define OF_TYPE(T, S, U) \
    COPIES(T, T) COPIES(T##2, T##2) COPIES(T##3, T##4) COPIES(T##4, T##4) COPIES(T##8, T##8) COPIES(T##16, T##16)
ALL_TYPES(OF_TYPE)

INLINE void wait_group_events(int count, private event_t *events) { __ir_barrier(3); }

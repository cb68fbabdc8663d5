// The 32-bit atomic functions: those of OpenCL C 1.x under both of their names, and those that 3.0 makes mandatory.

#include "common.h"

#define UPDATE(name, SPACE, T, primitive, operand) \
    T name(volatile SPACE T *p, T x) { return __ir_atomic_##primitive(p, operand); }

#define ATOMICS(prefix, SPACE, T) \
    UPDATE(prefix##_add, SPACE, T, add, x) \
    UPDATE(prefix##_sub, SPACE, T, add, (T)-(uint)x) \
    UPDATE(prefix##_xchg, SPACE, T, exchange, x) \
    UPDATE(prefix##_min, SPACE, T, min, x) \
    UPDATE(prefix##_max, SPACE, T, max, x) \
    UPDATE(prefix##_and, SPACE, T, and, x) \
    UPDATE(prefix##_or, SPACE, T, or, x) \
    UPDATE(prefix##_xor, SPACE, T, xor, x) \
    T prefix##_inc(volatile SPACE T *p) { return __ir_atomic_add(p, (T)1); } \
    T prefix##_dec(volatile SPACE T *p) { return __ir_atomic_add(p, (T)-1); } \
    T prefix##_cmpxchg(volatile SPACE T *p, T expected, T x) { return __ir_atomic_compare_exchange(p, expected, x); }

#define IN_SPACE(SPACE) \
    ATOMICS(atomic, SPACE, int) \
    ATOMICS(atomic, SPACE, uint) \
    ATOMICS(atom, SPACE, int) \
    ATOMICS(atom, SPACE, uint) \
    float atomic_xchg(volatile SPACE float *p, float x) { \
        return as_float(__ir_atomic_exchange((volatile SPACE int *)p, as_int(x))); \
    }
IN_SPACE(global)
IN_SPACE(local)

// The front end defines atomic_int as int, and so on, and memory_order and memory_scope as uint. Every scope is the
// whole device, and every order but the relaxed one is a full fence on both sides.

#define ORDER_RELAXED 0

INLINE void atomic_work_item_fence(uint flags, uint order, uint scope) { mem_fence(flags); }

INLINE static void fence_for(uint order) {
    if (order != ORDER_RELAXED) __ir_fence(3);
}

// The forms of `name` that leave out the scope, and the order too. Every atomic has the device's scope.
#define SEQ_CST 5
#define DEVICE 2
#define LIST(...) __VA_ARGS__
#define SHORT_FORMS(give, R, name, params, args) \
    INLINE R atomic_##name##_explicit(LIST params, uint order) { \
        give atomic_##name##_explicit(LIST args, order, DEVICE); \
    } \
    INLINE R atomic_##name(LIST params) { give atomic_##name##_explicit(LIST args, SEQ_CST, DEVICE); }

#define FETCH(SPACE, T, name, call) \
    SHORT_FORMS(return, T, name, (volatile SPACE T *p, T x), (p, x)) \
    INLINE T atomic_##name##_explicit(volatile SPACE T *p, T x, uint order, uint scope) { \
        fence_for(order); \
        T old = call(p, x); \
        fence_for(order); \
        return old; \
    }

#define COMPARE_EXCHANGE_AS(EXPECTED_SPACE, SPACE, T, strength) \
    INLINE bool atomic_compare_exchange_##strength##_explicit(volatile SPACE T *p, EXPECTED_SPACE T *expected, T x, \
                                                              uint success, uint failure, uint scope) { \
        int wanted = as_int(*expected); \
        fence_for(success); \
        int old = atomic_cmpxchg((volatile SPACE int *)p, wanted, as_int(x)); \
        fence_for(success); \
        if (old != wanted) *expected = as_##T(old); \
        return old == wanted; \
    } \
    INLINE bool atomic_compare_exchange_##strength##_explicit(volatile SPACE T *p, EXPECTED_SPACE T *expected, T x, \
                                                              uint success, uint failure) { \
        return atomic_compare_exchange_##strength##_explicit(p, expected, x, success, failure, DEVICE); \
    } \
    INLINE bool atomic_compare_exchange_##strength(volatile SPACE T *p, EXPECTED_SPACE T *expected, T x) { \
        return atomic_compare_exchange_##strength##_explicit(p, expected, x, SEQ_CST, SEQ_CST, DEVICE); \
    }

#define OF_ANY_TYPE(SPACE, T) \
    void atomic_init(volatile SPACE T *p, T x) { *p = x; } \
    INLINE T atomic_load_explicit(volatile SPACE T *p, uint order, uint scope) { \
        T x = *p; \
        fence_for(order); \
        return x; \
    } \
    INLINE void atomic_store_explicit(volatile SPACE T *p, T x, uint order, uint scope) { \
        atomic_exchange_explicit(p, x, order, scope); \
    } \
    SHORT_FORMS(return, T, load, (volatile SPACE T *p), (p)) \
    SHORT_FORMS(, void, store, (volatile SPACE T *p, T x), (p, x)) \
    FETCH(SPACE, T, exchange, atomic_xchg) \
    WRITABLE_SPACES(COMPARE_EXCHANGE_AS, SPACE, T, strong) \
    WRITABLE_SPACES(COMPARE_EXCHANGE_AS, SPACE, T, weak)

#define OF_INTEGER(SPACE, T) \
    OF_ANY_TYPE(SPACE, T) \
    FETCH(SPACE, T, fetch_add, atomic_add) \
    FETCH(SPACE, T, fetch_sub, atomic_sub) \
    FETCH(SPACE, T, fetch_min, atomic_min) \
    FETCH(SPACE, T, fetch_max, atomic_max) \
    FETCH(SPACE, T, fetch_and, atomic_and) \
    FETCH(SPACE, T, fetch_or, atomic_or) \
    FETCH(SPACE, T, fetch_xor, atomic_xor)

#define EXPLICIT_IN_SPACE(SPACE) \
    OF_INTEGER(SPACE, int) \
    OF_INTEGER(SPACE, uint) \
    OF_ANY_TYPE(SPACE, float) \
    SHORT_FORMS(return, bool, flag_test_and_set, (volatile SPACE int *p), (p)) \
    SHORT_FORMS(, void, flag_clear, (volatile SPACE int *p), (p)) \
    INLINE bool atomic_flag_test_and_set_explicit(volatile SPACE int *p, uint order, uint scope) { \
        return atomic_exchange_explicit(p, 1, order, scope); \
    } \
    INLINE void atomic_flag_clear_explicit(volatile SPACE int *p, uint order, uint scope) { \
        atomic_exchange_explicit(p, 0, order, scope); \
    }
EXPLICIT_IN_SPACE(global)
EXPLICIT_IN_SPACE(local)

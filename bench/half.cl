// Loops in half2 beside the same in float2, for docs/builtins.md.

#define LOOP(name, T, round) \
    kernel void name##_##T(global T *p) { \
        T x = p[get_global_id(0)], y = x + 1, a = x + (T)(2, 3), b = x * y; \
        for (int count = 0; count < 64; count++) round; \
        p[get_global_id(0)] = x + y; \
    }
#define LOOPS(T) \
    LOOP(products, T, (x = x * a * y + b, y = y * b * x)) \
    LOOP(mads, T, (x = x * a + b, y = y * b + a))
LOOPS(half2)
LOOPS(float2)

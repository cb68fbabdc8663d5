// A test is a kernel named `test` that runs as one work-item, once with FOLDED defined and once without.
#define TEST kernel void test(global int *results, global int *memory)

// Counts a check, and records the line of one that fails.
#define CHECK(...) (results[0]++, (__VA_ARGS__) ? 0 : (results[2 + results[1]++] = __LINE__))
#define SAME(a, ...) CHECK(all((a) == (__VA_ARGS__)))
#define HAS_TYPE(T, ...) CHECK(__builtin_types_compatible_p(T, __typeof__(__VA_ARGS__)))

// A value that the front end either folds or cannot know.
#ifdef FOLDED
#define V(x) (x)
#else
#define V(x) ({ volatile __typeof__(x) hidden = (x); hidden; })
#endif

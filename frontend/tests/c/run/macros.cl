#include "check.h"

#define STRING(...) #__VA_ARGS__
#define EXPANDED(...) STRING(__VA_ARGS__)
#define EXPANDS(text, ...) CHECK(same(text, EXPANDED(__VA_ARGS__)))

bool same(constant char *a, constant char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

#define SELF 1 + SELF
#define PING PONG
#define PONG PING
#define CALL(f) f(2)
#define SQUARE(x) x * x
#define GLUE(a, b) a##b
#define GLUE3(a, b, c) [a ## b ## c]
#define NUMBER 7
#define NONE() none
#define REST(first, ...) f(first, ## __VA_ARGS__)
#define NAMED(rest...) g(rest)
#define EMPTY
#define LATER(x) x EMPTY
#define TAIL(a) a * NEXT
#define NEXT(a) TAIL(a)
#define SPLIT 1 + \
    2
#define CON\
TINUED 3

#if defined NUMBER && defined(SELF) && !defined MISSING && MISSING == 0 && -1 < 0 && -1 > 0u && 'a' == 97
#if 0
#if garbage ' that is " never read
#else
#error skipped
#endif
/*
#endif
*/
#elif 1 || 1 / 0
#define CHOSEN 1
#elif 1 / 0
#else
#error skipped
#endif
#endif
#if (1 << 40) >> 39 != 2 || 0xffffffff < 0 || (0 ? 1u : -1) < 0 || 7 % -2 != 1 || ~0 != -1
#error arithmetic
#endif
#if !__has_include("check.h") || __has_include(<absent.h>) || !__has_builtin(__builtin_expect)
#error features
#endif
#pragma some unknown thing
#pragma push_macro("NUMBER")
#undef NUMBER
#pragma pop_macro("NUMBER")
#

TEST {
    EXPANDS("1 + SELF", SELF);
    EXPANDS("PING PONG", PING PONG);
    EXPANDS("2 * 2 SQUARE", CALL(SQUARE) SQUARE);
    EXPANDS("3 * 3 * 3 * 3", SQUARE(SQUARE(3)));
    EXPANDS("7 NUMBER1 <<= 1e5", GLUE(NUM, BER) GLUE(NUMBER, 1) GLUE(<, <=) GLUE(1e, 5));
    EXPANDS("[123] [13] [3] [1] []", GLUE3(1, 2, 3) GLUE3(1,,3) GLUE3(,,3) GLUE3(1,,) GLUE3(,,));
    EXPANDS("none g() g(1, (2, 3)) f(1)", NONE() NAMED() NAMED(1, (2, 3)) REST(1));
    EXPANDS("f(1, 2)", REST(1, 2));
    EXPANDS("2 * 9 * NEXT", TAIL(2)(9));
    CHECK(same(STRING( a  +"b\n"/**/'\\' ), "a +\"b\\n\" '\\\\'") && same(STRING(), ""));
    CHECK(SPLIT * CONTINUED == 7 && CHOSEN && NUMBER == 7 && __COUNTER__ + 1 == __COUNTER__);
    CHECK(__OPENCL_C_VERSION__ == CL_VERSION_1_2 && __ENDIAN_LITTLE__);
    int digraphs<:1:> = <% 5 %>;
    _Pragma("unroll") for (int i = 0; i < 2; i++) digraphs??(0??)++;
    CHECK(digraphs[0] == 7);
#line 500 "other.cl"
    CHECK(__LINE__ == 500 && same(__FILE__, "other.cl"));
}

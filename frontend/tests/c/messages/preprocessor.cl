#error stop here // error: #error stop here
#warning careful // warning: #warning careful
#bogus // error: unknown directive `#bogus`
#endif // error: `#endif` has no `#if`
#define // error: expected a macro name
#define TWICE(a, a) // error: named twice
#define QUOTE(a) #b // error: must be followed by a macro parameter
#define EDGE ## a // error: cannot start or end
#define ONE 1
#define ONE 1
#define ONE 2 // warning: macro `ONE` is redefined
#if 1 / 0 // error: division by zero
#elif 1.5 // error: floating-point
#elif (1 // error: expected `)`
#else
#else // error: comes after `#else`
#endif
#pragma OPENCL EXTENSION made_up : enable // warning: does not have the extension `made_up`
#ifdef ONE // error: has no `#endif`
// ---
#include "absent.h" // error: cannot find the header "absent.h"
// ---
#define PAIR(a, b) a
PAIR(1) // error: macro `PAIR` takes 2 arguments, not 1
// ---
#define ONE(a) a
ONE(1 // error: never closed
// ---
#define GLUE(a, b) a##b
GLUE(+, /) // error: pasting gives `+/`
// ---
/* open // error: this comment is never closed
// ---
#define LIST(a, ...) a __VA_OPT__(+ (__VA_ARGS__))
_Static_assert(LIST(1) == 1 && LIST(1, 2) == 3, "");
// ---
// options: -w -Werror
#warning hidden
// ---
// options: -Werror
#warning shown // error: #warning shown [-Werror]

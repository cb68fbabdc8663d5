int counter; // error: at program scope must be `constant`
constant int bare; // error: needs an initialiser
constant int unknown = get_work_dim(); // error: known at compile time
constant int once = 1;
constant int once = 2; // error: `once` is already defined
kernel int a(void); // error: must return `void`
kernel void b(int *p); // error: must point to `global`, `constant` or `local` memory
kernel void c(size_t n); // error: cannot take `size_t`
kernel void d(global int *global *p); // error: pointer to a pointer
static kernel void e(void); // error: cannot be `static`
void f(global int n); // error: a parameter itself is private
void g(void) { local int x; } // error: only a kernel can declare
kernel void h(void) { local int x = 1; } // error: cannot have an initialiser
void i(void) { static int x; } // error: must be `constant`
void j(int x) { int x; } // error: `x` is already declared
void j(float x); // error: declared with another type
void j(int x) {} // error: `j` is already defined
// ---
struct S { int a, a; }; // error: already a member of this name
struct T { struct T inner; }; // error: incomplete
struct U { int a; };
struct U { int a; }; // error: `struct U` is already defined
union U *constant wrong = 0; // error: another kind of type
constant struct U u = {.b = 1}; // error: has no member `b`
constant int a[2] = {[2] = 1}; // error: has no such element
constant int b[1] = {1, 2}; // warning: has no place in the object
constant int c[-1] = {0}; // error: cannot be negative
typedef int __attribute__((aligned(3))) Odd; // error: power of two
__attribute__((shiny)) void f(void); // warning: unknown attribute `shiny`
_Static_assert(1 == 2, "sums"); // error: this assertion fails: sums
// ---
int f(int n) {
    break; // error: not in a loop
    case 1:; // error: not in a `switch`
    switch (n) { case 1: case 0 ... 3:; } // error: already has a case for 1
    switch (n) { default: default:; } // error: already has a `default`
    switch (1.0f) {} // error: takes an integer
    here: here:; // error: already a label `here`
    return; // error: must return a value
}
void g(void) { goto nowhere; } // error: no label `nowhere`
void h(void) { goto in; ({ in: 1; }); } // error: into a statement expression
void i(void) { return 1; } // error: cannot return a value

// options: -cl-std=CL2.0
local int counter; // error: a variable at program scope must be `constant` or `global`
kernel void k(int *p) {} // error: a kernel's pointers must point to
void f(int *p, constant int *c, global int *g, local int *l) {
    p = c; // error: cannot convert `constant int *` to `generic int *`
    c = (constant int *)p; // error: cannot change its address space
    g = p; // warning: needs a cast
    g = (global int *)l; // error: cannot change its address space
    generic int x; // error: only what a pointer points to
    generic local int *both; // error: only one address space
    to_global(c); // error: cannot convert
    sqrt(p); // error: has no overload for the arguments `(generic int *)`
}
// ---
// options: -cl-std=CL2.0
int changing = 1, copy = changing; // error: the initialiser of a `global` variable must be known at compile time
extern constant int changing; // error: `changing` was declared in another address space
void g(void) { global int n; } // error: cannot be `global` unless it is `static`

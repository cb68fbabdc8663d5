kernel void a(read_only image2d_depth_t image) {} // error: depth and multisample images are not supported
template <typename T> T same(T x) { return x; } // error: `template` is C++
void b(int &x) {} // error: references are C++
void c(void) { int x = std::max(1, 2); } // error: `std`
struct S { int get() { return 1; } }; // error: member functions are C++
void d(int (*callback)(int)) {} // error: function pointers are not allowed
int e(void) { return (size_t)e; } // error: function pointers are not allowed
void f(int n, ...); // error: variadic functions are not allowed
void g(int n) { int a[n]; } // error: must be a constant integer
struct Bits { int a : 3; }; // error: bit-fields
void h(void) { __asm__("nop"); } // error: inline assembly
void l(global long *p) { atom_add(p, 1); } // error: 64-bit atomics are not supported
// ---
int even(int n);
int odd(int n) { return n && even(n - 1); } // error: recursion is not allowed: `even` calls itself
int even(int n) { return !n || odd(n - 1); }
static int absent(void);
int caller(void) { return absent(); } // error: `absent` is never defined
// ---
void older(generic int *p) {} // error: `generic` needs `-cl-std=CL2.0`

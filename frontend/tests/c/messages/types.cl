void vectors(float4 f, int4 i, float3 three, char4 c, int n) {
    f + three; // error: cannot apply `+` to `float4` and `float3`
    f = i; // error: use `convert_float4` or `as_float4`
    i * 0.5f; // error: cannot apply `*`
    c + n; // error: cannot apply `+`
    f % f; // error: cannot apply `%`
    n << i; // error: cannot apply `<<`
    three.w; // error: `float3` has no member `w`
    f.xs0; // error: has no member
    f.xx = 0; // error: repeats an element
    &f.x; // error: address of a vector's element
    (float4)(1, 2); // error: needs 4 elements, not 2
    as_int(f); // error: cannot reinterpret `float4` as `int`
    if (i) {} // error: a condition must be a scalar
    c ? f : f; // error: cannot choose
    max(n, 1u); // error: `max` is ambiguous for the arguments `(int, uint)`
    sin(i); // error: `sin` has no overload for the arguments `(int4)`
}
// ---
struct S { int a; };
struct Later;
void pointers(global int *g, local int *l, constant int *c, const global int *read, struct S s, struct Later *later) {
    g = l; // error: cannot convert `local int *` to `global int *`: a pointer cannot change its address space
    (int *)g; // error: address space
    *c = 1; // error: cannot assign to constant memory
    *read = 1; // error: `const`
    g = read; // warning: drops a qualifier
    global float *f = g; // warning: changes the type that is pointed to
    int n = g; // warning: needs a cast
    n / 0; // warning: division by zero
    g + g; // error: cannot apply `+`
    g[1.0f]; // error: an index must be an integer
    s.b; // error: `struct S` has no member `b`
    s->a; // error: is not a pointer
    later->a; // error: `struct Later` is incomplete
    n + 1 = 2; // error: a temporary value
    pointers(g); // error: takes 6 arguments, not 1
    n(1); // error: cannot call `int`
    printf(g); // error: must be a string in `constant` memory
    printf("%d", s); // error: cannot print `struct S`
}

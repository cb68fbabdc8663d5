kernel void k(global int *out) {
    int a = 1 // error: expected `;` after this, but found `int`
    int b = 2;
    out[0] = (a + ; // error: expected an expression, but found `;`
    if (a +) { b = 1; } else { b = 2; } // error: expected an expression
    for (int i = 0; i < ; i++) { a++; } // error: expected an expression
    out[1] = a @ 2; // error: the character `@` cannot appear here
    out[2] = 1.2.3; // error: `1.2.3` is not a valid number
    out[3] = 99999999999999999999; // error: too large for any integer type
    out[4] = ''; // error: cannot be empty
    flaot c = 1; // error: unknown type `flaot`
    out[5] = c;
    out[6] = missing; // error: unknown name `missing`
    out[7] = nowhere(1); // error: unknown function `nowhere`
    long short d; // error: `short` does not go with
}
// ---
kernel void k(void) { // error: expected `}` after this, but the program ends
// ---
} // error: expected a type, but found `}`
kernel foo() {} // error: `foo` needs a type before it
constant char text[] = "open; // error: this quote is never closed
// ---
void f(void) { if (1) } // error: expected a statement

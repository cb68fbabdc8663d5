void a(image2d_t image) { image2d_t copy = image; } // error: an image can only be a function's parameter
void b(image2d_t *images) {} // error: an image can only be a function's parameter
void c(image2d_t images[2]) {} // error: an image can only be a function's parameter
struct S { image3d_t image; }; // error: an image can only be a function's parameter
image1d_t d(image1d_t image); // error: an image can only be a function's parameter
void e(image2d_t first, image2d_t second) { first = second; } // error: cannot assign to an image
void f(image2d_t image) { &image; } // error: cannot take the address of an image
void g(image2d_t image) { (global int *)image; } // error: cannot convert `read_only image2d_t`
void h(read_only write_only image2d_t image) {} // error: only one access qualifier
void reads(read_only image2d_t image);
void i(write_only image2d_t image) { reads(image); } // error: cannot convert `write_only image2d_t` to `read_only image2d_t`

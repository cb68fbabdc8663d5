// Shared by every file of the library. Each .cl file is a translation unit, compiled for both pointer widths, in
// OpenCL C with these additions:
//
// - A function that is not static is overloadable, and visible in every file. Names that start with __ are internal.
// - An ELEMENTWISE function of scalars also stands for its vector forms.
// - __ir_NAME is an IR operation: see frontend/src/c/check/primitive.rs.
// - __soft_OP_TYPE, such as __soft_udiv_i32, replaces an operation that the target lacks.
// - Any function may have local variables.
// - Nothing contracts unless it asks to, and arithmetic is the hardware's own outside ieee().
//
// The library relies on this of the hardware:
//
// - VideoCore IV: sums and products truncate. Approximations are within about 1e-4.
// - V3D (IEEE): sums, products and conversions are IEEE 754's. Approximations are within 1e-4, and may flush denormals.
// - PTX and OpenCL C (FULL_UNIT): fma rounds once. The approximate reciprocal, reciprocal square root and exp2 are
//   within 2 units, exact where the result is a power of two, and have denormals and special values.
//
// The constants and polynomials in math/ come from stdlib/coefficients.py.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define ELEMENTWISE __attribute__((elementwise))
#define INLINE __attribute__((always_inline))
// Large or rarely run: the QPU's instruction cache holds only 512 instructions.
#define OUTLINE __attribute__((noinline))

// Float sums and products round to nearest, with denormals and NaN. The VideoCore IV's do not.
#define IEEE __ir_ieee_float()
// There are also double, fma, division, square root, and approximations within two units. No QPU has them.
#define FULL_UNIT __ir_full_float_unit()
// It converts halves, and multiplies pairs of them.
#define HALF_UNIT __ir_half_unit()
#define HALF_PAIR(low, high) __ir_half_pair(as_uint(low), as_uint(high))
#define RELAXED __ir_relaxed_math()
#define FULL_PROFILE __ir_full_profile()
// Results are to be those of a PC. Otherwise `ieee` has no effect.
#define STRICT (FULL_PROFILE && !RELAXED)
// Makes the outermost operation of an expression round to nearest and keep special values, even on the QPU.
#define ieee(operation) __ir_ieee(operation)

#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

// M(width, ...) for each width. A scalar's width is empty.
#define VECTOR_WIDTHS(M, ...) M(2, __VA_ARGS__) M(3, __VA_ARGS__) M(4, __VA_ARGS__) M(8, __VA_ARGS__) M(16, __VA_ARGS__)
#define ALL_WIDTHS(M, ...) M(, __VA_ARGS__) VECTOR_WIDTHS(M, __VA_ARGS__)

// M(type, signed integer of its size, unsigned integer of its size) for each type.
#define SIGNED_TYPES(M) M(char, char, uchar) M(short, short, ushort) M(int, int, uint) M(long, long, ulong)
#define UNSIGNED_TYPES(M) M(uchar, char, uchar) M(ushort, short, ushort) M(uint, int, uint) M(ulong, long, ulong)
#define INTEGER_TYPES(M) SIGNED_TYPES(M) UNSIGNED_TYPES(M)
#define FLOAT_TYPES(M) M(float, int, uint) M(double, long, ulong)
#define ALL_TYPES(M) INTEGER_TYPES(M) FLOAT_TYPES(M) M(half, short, ushort)

#define WRITABLE_SPACES(M, ...) M(global, __VA_ARGS__) M(local, __VA_ARGS__) M(private, __VA_ARGS__)
#define READABLE_SPACES(M, ...) WRITABLE_SPACES(M, __VA_ARGS__) M(constant, __VA_ARGS__)

#define BITS(T) (8 * (int)sizeof(T))
#define IS_SIGNED(T) ((T)-1 < 0)
#define HIGHEST(T) ((T)(~0UL >> (64 - BITS(T) + IS_SIGNED(T))))
#define LOWEST(T) ((T)~HIGHEST(T))

// The formats. Bit patterns are signed integers because the QPU's min and max are signed.
#define MAGNITUDE_half 0x7fff
#define INFINITY_half 0x7c00
#define NAN_half 0x7e00
#define ONE_half 0x3c00

#define FRACTION_BITS_float 23
#define BIAS_float 127
#define SIGN_float (-0x7fffffff - 1)
#define MAGNITUDE_float 0x7fffffff
#define INFINITY_float 0x7f800000
#define NAN_float 0x7fc00000
#define ONE_float 0x3f800000
#define MIN_NORMAL_float 0x00800000
#define FRACTION_float 0x007fffff

#define FRACTION_BITS_double 52
#define BIAS_double 1023
#define SIGN_double (-0x7fffffffffffffffL - 1)
#define MAGNITUDE_double 0x7fffffffffffffffL
#define INFINITY_double 0x7ff0000000000000L
#define NAN_double 0x7ff8000000000000L
#define ONE_double 0x3ff0000000000000L
#define MIN_NORMAL_double 0x0010000000000000L
#define FRACTION_double 0x000fffffffffffffL

#define TO_NEAREST 0
#define TOWARD_ZERO 1
#define UPWARD 2
#define DOWNWARD 3
#define DEFAULT_ROUNDING (IEEE || FULL_PROFILE ? TO_NEAREST : TOWARD_ZERO)

// Whether low <= x < high, in two integer operations.
#define IN_RANGE(x, low, high) ((uint)(x) - (uint)(low) < (uint)(high) - (uint)(low))

// A product that the QPU forms in one instruction.
#define MUL24(a, b) (((uint)(a) & 0xffffffu) * ((uint)(b) & 0xffffffu))

// The form of f(vector, vector) whose second argument is a scalar.
#define WITH_SCALAR(N, f, T, S) \
    T##N f(T##N x, S y) { return f(x, (S##N)y); }
#define CLAMP_TO_SCALARS(N, T) \
    T##N clamp(T##N x, T low, T high) { return clamp(x, (T##N)low, (T##N)high); }

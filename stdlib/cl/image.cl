// Images, as code over the buffer of their pixels. backend/src/pipeline/images.rs is the other half.

#include "common.h"

// Its name starts with `__image_`. A launch makes a copy of it for the scalar integers that are known, such as the
// format and the sampler, and inlines that. Without them it would be too large to inline.
#define ROUTINE OUTLINE

#include "image/format.h"
#include "image/sampler.h"

// Linking replaces each call with a parameter. The fields are numbered as in the IR's `ImageField`.
OUTLINE int __field_of_image(global uchar *pixels, int field) { return 0; }
#define FORMAT __field_of_image(__ir_pixels(image), 0)
#define WIDTH __field_of_image(__ir_pixels(image), 1)
#define HEIGHT __field_of_image(__ir_pixels(image), 2)
#define DEPTH __field_of_image(__ir_pixels(image), 3)
#define PITCH __field_of_image(__ir_pixels(image), 4)

// The arguments for IMAGE_PARAMS, and a position, by the number of coordinates.
#define IMAGE1 FORMAT, __ir_pixels(image), WIDTH, 1, 1, 0
#define IMAGE2 FORMAT, __ir_pixels(image), WIDTH, HEIGHT, 1, PITCH
#define IMAGE3 FORMAT, __ir_pixels(image), WIDTH, HEIGHT, DEPTH, PITCH
#define AT1(T) (T##3)(at, 0, 0)
#define AT2(T) (T##3)(at, 0)
#define AT3(T) at.xyz

INLINE static int layer_at(int layer, int layers) { return clamp(layer, 0, layers - 1); }
INLINE static int layer_at(float layer, int layers) { return layer_at((int)rint(limited(layer, layers)), layers); }

// M(image type, number of coordinates, width of their vector, how many are sampled, the others, ...)
#define SAMPLED_SHAPES(M, ...) \
    M(image1d_t, 1, , 1, (int3)0, __VA_ARGS__) \
    M(image1d_array_t, 2, 2, 1, (int3)(0, layer_at(at.y, HEIGHT), 0), __VA_ARGS__) \
    M(image2d_t, 2, 2, 2, (int3)0, __VA_ARGS__) \
    M(image2d_array_t, 3, 4, 2, (int3)(0, 0, layer_at(at.z, DEPTH)), __VA_ARGS__) \
    M(image3d_t, 3, 4, 3, (int3)0, __VA_ARGS__)
#define ALL_SHAPES(M, ...) SAMPLED_SHAPES(M, __VA_ARGS__) M(image1d_buffer_t, 1, , 1, (int3)0, __VA_ARGS__)

INLINE static int4 int_color(uint format, int4 stored) { return __image_to_rgba(format, stored, 1); }
INLINE static float4 float_color(uint format, float4 stored) {
    return as_float4(__image_to_rgba(format, as_int4(__image_normalize(format, stored)), ONE_float));
}

// Each builtin of floats, and of signed integers, serves the other types too.
#define READS(params, args, as_floats, as_integers) \
    INLINE float4 read_imagef params { return float_color(FORMAT, as_floats); } \
    INLINE half4 read_imageh params { return __nearest_half(read_imagef args); } \
    INLINE int4 read_imagei params { return int_color(FORMAT, as_integers); } \
    INLINE uint4 read_imageui params { return as_uint4(read_imagei args); }
#define FETCHES(params, args, fetch) READS(params, args, __image_to_float(FORMAT, fetch), fetch)

#define SAMPLED(I, n, N, axes, layer, access) \
    FETCHES((access I image, sampler_t sampler, int##N at), (image, sampler, at), \
            __image_fetch(IMAGE##n, __ir_sampler_bits(sampler), (int3)(0, 1, 2) < axes ? AT##n(int) : layer)) \
    READS((access I image, sampler_t sampler, float##N at), (image, sampler, at), \
          __image_filter(IMAGE##n, __ir_sampler_bits(sampler), axes, AT##n(float), layer), \
          __image_sample(IMAGE##n, __ir_sampler_bits(sampler), axes, AT##n(float), layer))
SAMPLED_SHAPES(SAMPLED, read_only)

#define UNSAMPLED(I, n, N, axes, layer, access) \
    FETCHES((access I image, int##N at), (image, at), __image_fetch(IMAGE##n, CLK_ADDRESS_NONE, AT##n(int)))
ALL_SHAPES(UNSAMPLED, read_only)
ALL_SHAPES(UNSAMPLED, read_write)

#define WRITES(I, n, N, axes, layer, access) \
    INLINE void write_imagef(access I image, int##N at, float4 color) { \
        __image_write(IMAGE##n, AT##n(int), __image_quantize(FORMAT, color)); \
    } \
    INLINE void write_imagei(access I image, int##N at, int4 color) { \
        __image_write(IMAGE##n, AT##n(int), __image_saturate(FORMAT, color)); \
    } \
    INLINE void write_imageh(access I image, int##N at, half4 color) { write_imagef(image, at, __widen_half(color)); } \
    INLINE void write_imageui(access I image, int##N at, uint4 color) { write_imagei(image, at, as_int4(color)); }
ALL_SHAPES(WRITES, write_only)
ALL_SHAPES(WRITES, read_write)

#define COMMON_QUERIES(I, n, N, axes, layer, access) \
    INLINE int get_image_width(access I image) { return WIDTH; } \
    INLINE int get_image_channel_order(access I image) { return ORDER(FORMAT); } \
    INLINE int get_image_channel_data_type(access I image) { return TYPE(FORMAT); }
#define QUERIES(access) \
    ALL_SHAPES(COMMON_QUERIES, access) \
    INLINE int get_image_height(access image2d_t image) { return HEIGHT; } \
    INLINE int get_image_height(access image2d_array_t image) { return HEIGHT; } \
    INLINE int get_image_height(access image3d_t image) { return HEIGHT; } \
    INLINE int get_image_depth(access image3d_t image) { return DEPTH; } \
    INLINE int2 get_image_dim(access image2d_t image) { return (int2)(WIDTH, HEIGHT); } \
    INLINE int2 get_image_dim(access image2d_array_t image) { return (int2)(WIDTH, HEIGHT); } \
    INLINE int4 get_image_dim(access image3d_t image) { return (int4)(WIDTH, HEIGHT, DEPTH, 0); } \
    INLINE size_t get_image_array_size(access image1d_array_t image) { return HEIGHT; } \
    INLINE size_t get_image_array_size(access image2d_array_t image) { return DEPTH; }
QUERIES(read_only)
QUERIES(write_only)
QUERIES(read_write)

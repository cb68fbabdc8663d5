kernel void blend(global uchar4 *out, global const uchar4 *top, global const uchar4 *bottom) {
    size_t i = get_global_id(0);
    int4 a = convert_int4(top[i]), b = convert_int4(bottom[i]);
    out[i] = convert_uchar4((a * a.w + b * (255 - a.w)) / 255);
}

kernel void swap_channels(global uchar *out, global const uchar *in) {
    int i = 3 * get_global_id(0);
    out[i] = in[i + 2];
    out[i + 1] = in[i + 1];
    out[i + 2] = in[i];
}

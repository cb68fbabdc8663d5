kernel void fir(global float *out, global const float *in, global const float *taps, int count, int n) {
    int i = get_global_id(0);
    if (i >= n)
        return;
    float sum = 0.0f;
    for (int k = 0; k < count; k++)
        sum += taps[k] * in[i + k];
    out[i] = sum;
}

kernel void row_softmax(global float *out, global const float *in, int n) {
    int first = get_global_id(0) * n;
    float sum = 0.0f;
    for (int i = 0; i < n; i++)
        sum += out[first + i] = exp(in[first + i]);
    for (int i = 0; i < n; i++)
        out[first + i] /= sum;
}

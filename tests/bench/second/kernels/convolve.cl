kernel void convolve(global float *out, global const float *in, constant float *filter, int w, int side) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0.0f;
    for (int r = 0; r < side; r++)
        for (int c = 0; c < side; c++)
            sum += filter[r * side + c] * in[(y + r) * (w + side - 1) + x + c];
    out[y * w + x] = sum;
}

kernel void jacobi(global float *out, global const float *in, int n) {
    int x = get_global_id(0), y = get_global_id(1), at = y * n + x;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1)
        out[at] = 0.25f * (in[at - 1] + in[at + 1] + in[at - n] + in[at + n]);
}

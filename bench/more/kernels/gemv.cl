kernel void gemv(global float *y, global const float *a, global const float *x, int n) {
    int row = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * x[k];
    y[row] = sum;
}

kernel void matvec(global float *y, global const float *a, global const float *x, int n) {
    int row = get_global_id(0);
    float sum = 0.0f;
    for (int j = 0; j < n; j++)
        sum += a[row * n + j] * x[j];
    y[row] = sum;
}

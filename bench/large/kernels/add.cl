kernel void add(global float *sum, global const float *a, global const float *b) {
    size_t i = get_global_id(0);
    sum[i] = a[i] + b[i];
}

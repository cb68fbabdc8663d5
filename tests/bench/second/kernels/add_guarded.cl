kernel void add_guarded(global float *c, global const float *a, global const float *b, int n) {
    int i = get_global_id(0);
    if (i < n)
        c[i] = a[i] + b[i];
}

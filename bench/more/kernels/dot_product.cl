kernel void dot_product(global float *partial, global const float *a, global const float *b) {
    local float sums[256];
    size_t me = get_local_id(0);
    sums[me] = a[get_global_id(0)] * b[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t step = get_local_size(0) / 2; step > 0; step >>= 1) {
        if (me < step)
            sums[me] += sums[me + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (me == 0)
        partial[get_group_id(0)] = sums[0];
}

kernel void dot_groups(global float *sums, global const float *a, global const float *b) {
    local float part[256];
    int me = get_local_id(0), i = get_global_id(0);
    part[me] = a[i] * b[i];
    for (int step = get_local_size(0) / 2; step > 0; step >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < step)
            part[me] += part[me + step];
    }
    if (me == 0)
        sums[get_group_id(0)] = part[0];
}

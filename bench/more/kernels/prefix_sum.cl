kernel void prefix_sum(global int *out, global const int *in) {
    local int sums[64];
    int me = get_local_id(0);
    sums[me] = in[get_global_id(0)];
    for (int step = 1; step < get_local_size(0); step *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int earlier = me >= step ? sums[me - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[me] += earlier;
    }
    out[get_global_id(0)] = sums[me];
}

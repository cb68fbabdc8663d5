kernel void bitonic(global uint *keys) {
    local uint tile[64];
    uint me = get_local_id(0);
    tile[me] = keys[get_global_id(0)];
    for (uint size = 2; size <= 64; size *= 2) {
        for (uint step = size / 2; step > 0; step /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            uint own = tile[me], other = tile[me ^ step];
            barrier(CLK_LOCAL_MEM_FENCE);
            tile[me] = ((me & size) == 0) == ((me & step) == 0) ? min(own, other) : max(own, other);
        }
    }
    keys[get_global_id(0)] = tile[me];
}

kernel void bitonic(global uint *out, global const uint *in, uint distance, uint run) {
    uint i = get_global_id(0), mine = in[i], other = in[i ^ distance];
    bool keeps_least = ((i & distance) == 0) == ((i & run) == 0);
    out[i] = keeps_least ? min(mine, other) : max(mine, other);
}

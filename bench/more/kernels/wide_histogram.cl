kernel void wide_histogram(global int *bins, global const ushort *in) {
    atomic_inc(&bins[in[get_global_id(0)] % 4096]);
}

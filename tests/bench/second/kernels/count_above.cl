kernel void count_above(global uint *count, global const float *x, float limit) {
    if (x[get_global_id(0)] > limit)
        atomic_inc(count);
}

kernel void digit_sum(global int *out, global const int *in, global const int *bases) {
    int i = get_global_id(0), base = bases[i], sum = 0;
    for (int rest = in[i]; rest > 0; rest /= base)
        sum += rest % base;
    out[i] = sum;
}

kernel void quotient_sum(global uint *out, global const uint *in) {
    uint i = get_global_id(0), n = in[i], sum = 0;
    for (uint d = 1; d <= n % 64; d++)
        sum += n / d + n % (d + 2);
    out[i] = sum;
}

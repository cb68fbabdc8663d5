kernel void least_factor(global int *out, global const int *in) {
    int i = get_global_id(0), n = in[i], found = n;
    for (int d = 2; d * d <= n; d++) {
        if (n % d == 0) {
            found = d;
            break;
        }
    }
    out[i] = found;
}

kernel void collatz(global int *out, global const int *in) {
    int i = get_global_id(0), steps = 0;
    for (long n = in[i]; n != 1; steps++)
        n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    out[i] = steps;
}

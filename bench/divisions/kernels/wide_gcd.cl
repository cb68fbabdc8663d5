kernel void wide_gcd(global long *out, global const long *left, global const long *right) {
    size_t i = get_global_id(0);
    long a = left[i], b = right[i];
    while (b != 0) {
        long rest = a % b;
        a = b;
        b = rest;
    }
    out[i] = a;
}

kernel void gcd(global uint *out, global const uint *left, global const uint *right) {
    size_t i = get_global_id(0);
    uint a = left[i], b = right[i];
    while (b != 0) {
        uint rest = a % b;
        a = b;
        b = rest;
    }
    out[i] = a;
}

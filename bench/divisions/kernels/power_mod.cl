kernel void power_mod(global uint *out, global const uint *in, uint modulus) {
    size_t i = get_global_id(0);
    ulong base = in[i] % modulus, result = 1;
    for (uint exponent = in[i]; exponent > 0; exponent /= 2) {
        if (exponent % 2)
            result = result * base % modulus;
        base = base * base % modulus;
    }
    out[i] = result;
}

kernel void fft_pass(global float2 *out, global const float2 *in, int span) {
    int i = get_global_id(0), k = i & (span - 1), j = 2 * i - k;
    float c, s = sincos(-M_PI_F * k / span, &c);
    float2 a = in[i], b = in[i + get_global_size(0)];
    b = (float2)(b.x * c - b.y * s, b.x * s + b.y * c);
    out[j] = a + b;
    out[j + span] = a - b;
}

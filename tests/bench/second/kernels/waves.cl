kernel void waves(global float *out, global const float *phase) {
    size_t i = get_global_id(0);
    float sum = 0.0f;
    for (int h = 1; h <= 8; h++)
        sum += sin(h * phase[i]) * pow(0.5f + phase[i], -0.1f * h);
    out[i] = tanh(sum);
}

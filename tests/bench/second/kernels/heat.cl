kernel void heat(global float *next, global const float *t, int n, float k) {
    int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
        return;
    next[i] = t[i] + k * (t[i - 1] + t[i + 1] + t[i - n] + t[i + n] - 4.0f * t[i]);
}

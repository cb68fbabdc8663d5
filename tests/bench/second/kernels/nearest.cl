kernel void nearest(global int *label, global const float4 *points, global const float4 *centres, int count) {
    int i = get_global_id(0), best = 0;
    float least = INFINITY;
    for (int c = 0; c < count; c++) {
        float4 d = points[i] - centres[c];
        if (dot(d, d) < least) {
            least = dot(d, d);
            best = c;
        }
    }
    label[i] = best;
}

kernel void nearest_centre(global int *label, global const float2 *points, global const float2 *centres, int count) {
    float2 point = points[get_global_id(0)];
    float best = INFINITY;
    int index = 0;
    for (int i = 0; i < count; i++) {
        float2 d = point - centres[i];
        float distance = dot(d, d);
        if (distance < best) {
            best = distance;
            index = i;
        }
    }
    label[get_global_id(0)] = index;
}

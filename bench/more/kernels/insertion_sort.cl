kernel void insertion_sort(global int *out, global const int *in) {
    int own[24];
    for (int i = 0; i < 24; i++) {
        int key = in[i * get_global_size(0) + get_global_id(0)], at = i;
        for (; at > 0 && own[at - 1] > key; at--)
            own[at] = own[at - 1];
        own[at] = key;
    }
    out[get_global_id(0)] = own[12];
}

// Lists the indices of the large values in any order, and adds them up to make a result that has none.
kernel void compact(global int *totals, global int *list, global const int *in) {
    int i = get_global_id(0);
    if (in[i] > 70) {
        list[atomic_inc(&totals[0])] = i;
        atomic_add(&totals[1], i);
    }
}

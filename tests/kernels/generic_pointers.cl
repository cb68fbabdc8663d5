// Each work-item of two groups of four leaves 16 words. Without TAGGED, where each pointer points can be inferred.
typedef struct { int a, b[3]; } Record;
const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;

int sum(const int *from, const int *to, sampler_t unused) {
    int total = 0;
    while (from != to) total += *from++;
    return total;
}

int *larger(int *a, int *b) { return *a > *b ? a : b; }
void copy(Record *to, const Record *from) { *to = *from; to->b[1]++; }
int space(int *p) { return !!to_global(p) + 2 * !!to_local(p) + 4 * !!to_private(p); }
int or_else(int *p, int otherwise) { return p ? *p : otherwise; }

int builtins(int *p, float *whole) {
    vstore2(vload2(0, p).yx, 1, p);
    return 4 * fract(p[2] + 0.75f, whole);
}

kernel void k(global int *words) {
    local int shared[4][4], counter;
    int id = get_local_id(0), own[4] = {id, 10, 20, 30};
    global int *out = words + 32 * get_global_id(0), *outside = out + 16;
    for (int i = 0; i < 4; i++) shared[id][i] = 100 * i + id, outside[i] = 1000 * i;
    counter = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    out[0] = sum(own, own + 4, nearest) + sum(shared[id], shared[id] + 3, nearest) + sum(outside, outside + 2, nearest);
    *larger(own, own + 1) += 5;
    out[1] = own[1] + *larger(shared[id] + 1, shared[id]);
    out[2] = space(own) + 10 * space(shared[id]) + 100 * space(outside) + 1000 * space(0);
    out[3] = or_else(0, 7) + or_else(own + 2, 7);
    Record record;
    copy(&record, (local Record *)shared[id]);
    copy((global Record *)(outside + 4), &record);
    out[4] = outside[6];
    float whole;
    out[5] = builtins(own, &whole);
    out[5] += 10 * (int)whole + 1000 * own[3];
    atomic_fetch_add_explicit((atomic_int *)&counter, id, memory_order_relaxed, memory_scope_work_group);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[6] = counter;

#ifdef TAGGED
    int *mixed = id == 0 ? (int *)own : id == 1 ? (int *)shared[id] : (int *)outside;
    mixed[1] += 3;
    out[7] = sum(mixed, mixed + 2, nearest) + 10000 * space(mixed + 1);
    out[8] = builtins(mixed, &whole);
    out[8] += 10 * mixed[2];
    copy((Record *)(id & 1 ? (int *)own : (int *)(outside + 8)), (Record *)mixed);
    out[9] = id & 1 ? own[2] : outside[10];
    out[10] = (mixed == (int *)own) + 2 * (mixed + 3 - mixed) + 10 * (get_fence(mixed) == CLK_LOCAL_MEM_FENCE);
    int *counted = id & 1 ? (int *)&shared[id][3] : (int *)(outside + 12);
    *counted = 40;
    atomic_fetch_add_explicit((atomic_int *)counted, 2, memory_order_relaxed, memory_scope_work_group);
    out[11] = *counted;
#endif
#ifdef STORED
    int *volatile kept[4] = {own, shared[id], outside, 0};
    for (int i = 0; i < 3; i++) *kept[i] = 50 + i;
    out[12] = own[0] + shared[id][0] + outside[0] + 1000 * space(kept[id]);
    out[13] = *(int *)((uintptr_t)mixed + 4) == mixed[1] && *(private int *)kept[0] == 50;
#endif
}

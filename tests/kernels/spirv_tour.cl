// One use of each thing that SPIR-V spells in its own way. Each work-item writes a row of results.

typedef struct {
    char tag;
    int3 numbers;
    global int *far;
    local int *near;
    private int *own;
    constant int *fixed;
} Bundle;

constant int table[3] = {11, 22, 33};
constant int *constant pointers[2] = {table + 1, &table[2]};

__attribute__((noinline)) Bundle retag(Bundle bundle, char tag) {
    bundle.tag = tag;
    return bundle;
}

kernel void k(global int *out) {
    int id = get_global_id(0), own[5] = {0};
    global int *row = out + 32 * id;
    local int shared[4];
    event_t copied = async_work_group_strided_copy(shared, out + 128 * get_group_id(0) + 31, 4, 32, 0);
    wait_group_events(1, &copied);

    own[id % 5] = 7;
    Bundle first = {1, (int3)(id, 2, 3), row + 30, shared + 1, own + 2, pointers[id & 1]}, second = retag(first, 9);
    row[0] = first.tag + 10 * second.tag + second.numbers.x;
    row[1] = *second.far + *second.near + *second.own + *second.fixed;
    row[2] = *(global int *)((uintptr_t)row + 4 * 29) + (second.far - row);

    float x = row[28] * 0.75f - 100.25f, whole;
    int exponent;
    row[3] = convert_char_sat_rte(3 * x) + convert_int_rtp(x) + convert_uchar_sat(id - 4);
    row[4] = as_int(convert_float_rtn(0x7fffffff - id));
    row[5] = as_int(fract(x, &whole)) ^ as_int(frexp(whole, &exponent)) ^ exponent;
    row[6] = isnan(nan((uint)id)) + 2 * signbit(x) + 4 * islessgreater(x, whole) + 8 * any((int2)(id - 3, 1));
    row[7] = upsample((short)-id, (ushort)40000) + abs_diff(id, 5) + mul_hi(~0u, (uint)id) + clamp(id, 2, 6);
    row[8] = as_int(dot((float2)(x, 1), (float2)(2, 3)) + ldexp(x, id) + fmod(x, 7) + sign(x));
    vstore4(shuffle(vload4(6, row), (uint4)(id, 3, 0, 1)), 3, row);
    vstore_half2_rtp((float2)(x / 3, 1e-6f), 0, (global half *)(row + 9));
    row[10] = as_int(vload_half(0, (global half *)(row + 9)));
    row[11] = atomic_cmpxchg(row + 16, row[16], -1) + atomic_dec(row + 17) + atomic_sub(row + 18, 5);
    atomic_max((global uint *)row + 19, 0x80000000u);

    row[20] = work_group_scan_exclusive_add(id) + work_group_reduce_max((uint)-id) + work_group_broadcast(id, 2);
    row[21] = work_group_any(id == 6) + 2 * get_local_linear_id() + 16 * get_work_dim() + 32 * get_num_groups(id);
    switch (id) {
    case 1:
    case 5: row[22] = 100; break;
    case 2: row[23] = 200;
    default: row[22] += 300;
    }
    if (id % 4 == 0)
        printf("even %d %s %.2f\n", id, "text", x);
    else if (id == 3)
        printf("odd %v2hld\n", (int2)(id, -id));
    // An optimizer makes one call of these two.
    if (row[30] & 32)
        printf("set %d\n", id);
    else
        printf("clear %d\n", id);
}

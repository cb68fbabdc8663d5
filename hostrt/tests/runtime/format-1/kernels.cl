// With helpers.cl, the source of the files beside it, which Quadrille 0.1.0 made. Never regenerate them.
typedef struct { char small; long big; } Pair;
extern constant int *constant rows[2];
int lookup(int row, int column);
__attribute__((overloadable)) float4 scaled(float4 x);

__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void tour(global int *out, local int *shared, Pair pair, int n) {
    local int total;
    int id = get_local_id(0), squares[4];
    if (id == 0) total = 0;
    shared[id] = lookup(id & 1, id >> 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&total, shared[3 - id]);
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll 2
    for (int i = 0; i < 4; i++) squares[i] = i * i;
    float4 x = scaled((float4)(id, 1.5f, -4, 8));
    out[id] = shared[3 - id] + squares[(id + n) % 4] + rows[1][0];
    out[4 + id] = (int)(x.x + x.y * x.w + fabs(x.z)) + (int)(pair.big / (n << 20)) + pair.small;
    out[8 + id] = total + (int)((double)id / 0.25) + (int)rint(exp2((float)id));
    if (id == 3) printf("%s %d\n", "total", total);
}

// Every case takes these arguments. Both buffers hold WORDS seeded words, and n is 7.
#define CASE(name) kernel void name(global uint *out, global const uint *in, uint n)
#define WORDS 16384

#define ID ((uint)(get_global_id(0) - get_global_offset(0) + get_global_size(0) * \
    (get_global_id(1) - get_global_offset(1) + get_global_size(1) * (get_global_id(2) - get_global_offset(2)))))
#define LID ((uint)(get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2))))
#define GROUP ((uint)(get_group_id(0) + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2))))
#define GROUP_SIZE ((uint)(get_local_size(0) * get_local_size(1) * get_local_size(2)))
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

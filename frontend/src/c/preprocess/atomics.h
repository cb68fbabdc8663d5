// The types and constants of OpenCL C 3.0's atomics. The library's functions take pointers to the plain types.
typedef int atomic_int, atomic_flag;
typedef uint atomic_uint;
typedef float atomic_float;
typedef enum {
    memory_order_relaxed,
    memory_order_acquire = 2,
    memory_order_release,
    memory_order_acq_rel,
    memory_order_seq_cst
} memory_order;
typedef enum {
    memory_scope_work_item,
    memory_scope_work_group,
    memory_scope_device,
    memory_scope_all_svm_devices,
    memory_scope_all_devices = memory_scope_all_svm_devices,
    memory_scope_sub_group
} memory_scope;
#define ATOMIC_VAR_INIT(value) (value)
#define ATOMIC_FLAG_INIT 0

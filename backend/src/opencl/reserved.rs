//! The names that OpenCL C, its drivers or our own output already use.

use super::syntax::ALIASING_PREFIX;

const WORDS: &str = "asm auto break case complex const constant continue default defined do else enum event_t extern \
    false for generic global goto if imaginary inline intptr_t kernel kernel_exec local main pipe private ptrdiff_t \
    queue_t read_only read_write register restrict return sampler_t signed size_t sizeof static struct switch true \
    typedef typeof uintptr_t uniform union unsigned vec_step void volatile while write_only clk_event_t ndrange_t \
    reserve_id_t memory_order memory_scope linux unix i386 printf barrier mem_fence NULL NAN INFINITY MAXFLOAT";
/// These also name vectors and matrices.
const TYPES: &str = "bool char uchar short ushort int uint long ulong ulonglong half float double quad";
const PREFIXES: &str = "cl_ cles_ CL_ CLK_ FLT_ DBL_ HALF_ M_ FP_ HUGE_ CHAR_ SCHAR_ UCHAR_ SHRT_ USHRT_ INT_ UINT_ \
    LONG_ ULONG_ POCL_ as_ convert_ image1d_ image2d_ image3d_ vload vstore atomic_ native_ memory_order_ memory_scope_";
/// Families of builtins that drivers declare beyond those in our library.
const FUNCTION_PREFIXES: &str = "get_ atom_ read_image write_image work_group_ sub_group_ intel_ amd_ arm_ enqueue_";
/// The builtins that our output calls, which a parameter must not hide.
const CALLED: &str = "clz popcount fabs sqrt floor ceil trunc rint rsqrt exp2 log2 sin cos mul_hi rotate min max fmin \
    fmax fma mad get_global_id get_local_id get_group_id get_global_size get_local_size get_num_groups \
    get_global_offset get_work_dim";

fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|word| word == name)
}

fn has_prefix(list: &str, name: &str) -> bool {
    list.split(' ').any(|prefix| name.starts_with(prefix))
}

/// Whether the name is `stem` and a number, as our variables are.
fn is_numbered(stem: &str, name: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|rest| rest.parse::<u32>().is_ok())
}

fn everywhere(name: &str) -> bool {
    is_listed(WORDS, name)
        || is_listed(CALLED, name)
        || is_listed(TYPES, name.trim_end_matches(|c: char| c.is_ascii_digit() || c == 'x'))
        || has_prefix(PREFIXES, name)
        || name.strip_prefix(ALIASING_PREFIX).is_some_and(|rest| is_listed(TYPES, rest))
}

pub fn at_file_scope(name: &str) -> bool {
    everywhere(name)
        || has_prefix(FUNCTION_PREFIXES, name)
        || !quadrille_stdlib::builtins(64).overloads(name).is_empty()
}

/// Nobody looks a parameter up, so it also avoids all that looks like a driver's macro.
pub fn for_parameters(name: &str) -> bool {
    let may_be_macro = name.len() > 3 && !name.contains(|c: char| c.is_ascii_lowercase());
    everywhere(name) || may_be_macro || ["v", "slot", "next"].iter().any(|stem| is_numbered(stem, name))
}

//! Launches whose local size does not divide their global size.
//!
//! Such a launch runs as up to eight pieces, each an ordinary launch whose offset gives the right global ids and whose
//! groups have one size. What a piece would say differently from the whole comes from new parameters.

use quadrille_ir::{BinaryOp, Function, Inst, KernelParam, Module, NdRange, Op, ParamKind, Query, Role};

use super::threading::{End, thread_params};

const ENQUEUED_SIZE_PREFIX: &str = "__cl_get_enqueued_local_size_";
/// Each has a parameter for each dimension. That of `GroupId` is the piece's first.
const QUERIES: [Query; 5] =
    [Query::GroupId, Query::NumGroups, Query::GlobalSize, Query::GlobalOffset, Query::LocalSize];

pub struct Piece {
    pub range: NdRange,
    /// The `size_t` arguments that come before the kernel's own.
    pub args: [u64; 3 * QUERIES.len()],
}

/// The pieces of a launch. `whole.local` is the size of all groups but the last in each dimension.
pub fn split(whole: &NdRange) -> impl Iterator<Item = Piece> {
    (0..8).filter_map(move |last_axes: usize| {
        let (mut range, mut first_group, mut groups) = (*whole, [0; 3], [0; 3]);
        for axis in 0..3 {
            let (size, local) = (whole.global[axis], u64::from(whole.local[axis]));
            (groups[axis], range.global[axis]) = (size.div_ceil(local), size - size % local);
            if last_axes >> axis & 1 != 0 {
                range.offset[axis] += range.global[axis];
                (first_group[axis], range.global[axis], range.local[axis]) =
                    (size / local, size % local, (size % local) as u32);
            }
        }
        let args = [first_group, groups, whole.global, whole.offset, whole.local.map(u64::from)];
        (!range.global.contains(&0))
            .then(|| Piece { range, args: std::array::from_fn(|index| args[index / 3][index % 3]) })
    })
}

/// Makes the kernels of a linked module run pieces. One that cannot tell a piece from the whole gets no parameters.
pub fn adapt(module: &mut Module) {
    let param_for = |function: &Function, inst: &Inst| {
        let Op::Query(query, axis) = inst.op else { return None };
        let is_own = query == Query::LocalSize && !function.name.starts_with(ENQUEUED_SIZE_PREFIX);
        Some(3 * QUERIES.iter().position(|&it| it == query && !is_own)? + usize::from(axis))
    };
    let (size_type, type_name) = (module.size_type(), if module.pointer_bits == 64 { "ulong" } else { "uint" });
    let types = [size_type; 3 * QUERIES.len()];
    for (id, params) in thread_params(module, &types, End::Front, |function, inst| param_for(function, inst).is_some())
    {
        let function = &mut module.functions[id];
        for block in function.blocks.keys() {
            for value in std::mem::take(&mut function.blocks[block].body) {
                let query = function.values[value].clone();
                if let Some(index) = param_for(function, &query) {
                    let is_relative = matches!(query.op, Op::Query(Query::GroupId, _));
                    let own = if is_relative { function.values.push(query) } else { function.constant(size_type, 0) };
                    function.blocks[block].body.extend(is_relative.then_some(own));
                    function.values[value] = Inst::new(Op::Binary(BinaryOp::Add), size_type, &[params[index], own]);
                }
                function.blocks[block].body.push(value);
            }
        }
        if let Some(kernel) = &mut function.kernel {
            for param in &mut kernel.params {
                if let Role::ImageField(image, _) = &mut param.role {
                    *image += types.len() as u32;
                }
            }
            kernel.params.splice(..0, types.map(|_| KernelParam::new("__whole", type_name, ParamKind::Value)));
        }
    }
    module
        .functions
        .values_mut()
        .flat_map(|function| &mut function.kernel)
        .for_each(|it| it.required_local_size = None);
}

//! Frees work-items that never cooperate from their groups, so that tiles can take any shape.

use quadrille_ir::{BinaryOp, Builder, FuncId, Function, Inst, Module, Op, Query, Space, link};

pub fn is_group_query(op: Op) -> bool {
    matches!(op, Op::Query(Query::LocalId | Query::GroupId, _))
}

/// Whether an instruction only makes sense with the whole group at hand.
pub fn needs_group(inst: &Inst) -> bool {
    matches!(inst.op, Op::Barrier(_)) || inst.ty.space() == Some(Space::Local)
}

/// A copy of the kernel that derives local and group ids from global ones, if it has any and needs no groups.
pub fn without_groups(module: &Module, kernel: FuncId) -> Option<(Module, FuncId)> {
    let reached = link::callees_first(module, [kernel]).ok()?;
    let insts = || reached.iter().flat_map(|&id| module.functions[id].values.values());
    if insts().any(needs_group) || !insts().any(|inst| is_group_query(inst.op)) {
        return None;
    }
    let mut module = link::extract(module, &[kernel]);
    module.functions.values_mut().for_each(derive_ids);
    Some((module, FuncId::from_u32(0)))
}

fn derive_ids(function: &mut Function) {
    for block in function.blocks.keys() {
        let body = std::mem::take(&mut function.blocks[block].body);
        let mut builder = Builder::new(function, block);
        for value in body {
            let Inst { op, ty, position, .. } = builder.function.values[value];
            if let Op::Query(query @ (Query::LocalId | Query::GroupId), dimension) = op {
                builder.position = position;
                let [id, offset, size] = [Query::GlobalId, Query::GlobalOffset, Query::LocalSize]
                    .map(|part| builder.push(Op::Query(part, dimension), ty, &[]));
                let index = builder.binary(BinaryOp::Sub, id, offset);
                let op = if query == Query::LocalId { BinaryOp::URem } else { BinaryOp::UDiv };
                builder.function.values[value] = Inst { position, ..Inst::new(Op::Binary(op), ty, &[index, size]) };
            }
            builder.function.blocks[block].body.push(value);
        }
    }
}

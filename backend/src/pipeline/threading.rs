//! Brings new parameters of a kernel to the functions that need them.

use cranelift_entity::SecondaryMap;
use quadrille_ir::{FuncId, Function, Inst, Module, Op, Type, Value, link};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Front,
    Back,
}

/// Adds parameters to each function that has an instruction in need of them, or calls one that has, and passes them
/// on in those calls. Returns those functions with their new parameters, which the caller describes in kernels.
pub(super) fn thread_params(
    module: &mut Module,
    types: &[Type],
    end: End,
    needs: impl Fn(&Function, &Inst) -> bool,
) -> Vec<(FuncId, Vec<Value>)> {
    let (mut has_params, mut changed) = (SecondaryMap::<FuncId, bool>::new(), Vec::new());
    for id in link::callees_first(module, module.functions.keys()).unwrap_or_default() {
        let function = &mut module.functions[id];
        let passes = |inst: &Inst| matches!(inst.op, Op::Call(callee) if has_params[callee]);
        if !function.is_defined() || !function.values.values().any(|inst| passes(inst) || needs(function, inst)) {
            continue;
        }
        let params: Vec<_> = types.iter().map(|&ty| function.values.push(Inst::new(Op::Param, ty, &[]))).collect();
        let place = |length| if end == End::Front { 0 } else { length };
        for inst in function.values.values_mut().filter(|inst| passes(inst)) {
            inst.args.insert_from_slice(place(inst.args.len()), &params);
        }
        let at = place(function.params.len());
        function.params.splice(at..at, types.iter().copied());
        function.blocks[Function::ENTRY].params.splice(at..at, params.iter().copied());
        has_params[id] = true;
        changed.push((id, params));
    }
    changed
}

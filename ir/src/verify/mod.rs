//! Checks that a module is well formed, which means all of this:
//!
//! - Every index is in range. That is checked before anything is looked up, so the module may come from anywhere.
//! - An exported name is used once, initialisers fit their variables, and alignments are powers of two.
//! - A kernel returns nothing, and describes each of its parameters in a way that fits the parameter's type.
//! - Each value is defined once, and its definition dominates its uses.
//! - Operands, results, jump arguments and return values have the types that [`Op`](crate::Op) documents.
//!
//! Garbage is not looked at, and recursion and undefined symbols are left to [`link::check`](crate::link::check).

mod body;
#[cfg(test)]
mod tests;
mod typing;

use rustc_hash::FxHashSet;

use crate::{Function, GlobalData, KernelInfo, Module, ParamKind, Position, Role, Scalar, Space, Type, Value};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct VerifyError(pub String);

/// The outcome of one check. Callers add where it failed.
type Checked = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn verify(module: &Module) -> Result<(), VerifyError> {
    require(matches!(module.pointer_bits, 32 | 64), "pointers must have 32 or 64 bits").map_err(VerifyError)?;
    let mut names = FxHashSet::default();
    for global in module.globals.values() {
        require(!global.linkage.is_visible() || names.insert(&global.name), "its name is exported twice")
            .and_then(|()| check_global(module, global))
            .map_err(|problem| VerifyError(format!("variable '{}': {problem}", global.name)))?;
    }
    names.clear();
    for function in module.functions.values() {
        if function.linkage.is_visible() && !names.insert(&function.name) {
            return Err(VerifyError(format!("function '{}': its name is exported twice", function.name)));
        }
        verify_function(module, function)?;
    }
    Ok(())
}

fn verify_function(module: &Module, function: &Function) -> Result<(), VerifyError> {
    check_signature(module, function)
        .and_then(|()| body::check(module, function))
        .map_err(|problem| VerifyError(format!("function '{}': {problem}", function.name)))
}

/// Whether one instruction has the operand and result types that its operation needs.
pub fn is_well_typed(module: &Module, function: &Function, value: Value) -> bool {
    let inst = &function.values[value];
    let operands: Vec<_> = inst.args.iter().map(|&arg| function.type_of(arg)).collect();
    operands.iter().all(|&ty| check_type(ty).is_ok()) && typing::check(module, function, inst, &operands).is_ok()
}

fn check_align(align: u16) -> Checked {
    require(align.is_power_of_two(), "the alignment is not a power of two")
}

fn check_position(module: &Module, position: Position) -> Checked {
    require(!position.is_known() || module.files.is_valid(position.file), "its position is in no file")
}

/// A type that a value can have.
fn check_type(ty: Type) -> Checked {
    let valid = match ty.scalar {
        Scalar::Void => false,
        Scalar::Ptr(_) => ty.width == 1,
        _ => matches!(ty.width, 1 | 2 | 3 | 4 | 8 | 16),
    };
    if valid { Ok(()) } else { Err(format!("no value can have the type {ty}")) }
}

fn check_global(module: &Module, global: &GlobalData) -> Checked {
    check_align(global.align)?;
    require(global.space != Space::Private, "it is private")?;
    let Some(contents) = &global.contents else {
        return require(global.relocations.is_empty(), "it has relocations but no contents");
    };
    require(global.space != Space::Local, "a local variable has contents")?;
    require(contents.len() == global.bytes as usize, "its contents do not have its size")?;
    for relocation in &global.relocations {
        let target = module.globals.get(relocation.target);
        let is_static = |target: &GlobalData| matches!(target.space, Space::Constant | Space::Global);
        require(target.is_some_and(is_static), "it points to no constant or global variable")?;
        let end = u64::from(relocation.offset) + u64::from(module.pointer_bits / 8);
        require(end <= global.bytes.into(), "a relocation lies outside it")?;
    }
    Ok(())
}

fn check_signature(module: &Module, function: &Function) -> Checked {
    check_position(module, function.position)?;
    function.params.iter().copied().try_for_each(check_type)?;
    if function.result != Type::VOID {
        check_type(function.result)?;
    }
    function.kernel.as_ref().map_or(Ok(()), |kernel| check_kernel(function, kernel))
}

fn check_kernel(function: &Function, kernel: &KernelInfo) -> Checked {
    require(function.result == Type::VOID, "a kernel returns a value")?;
    require(kernel.params.len() == function.params.len(), "it does not describe each kernel parameter")?;
    require(!kernel.required_local_size.is_some_and(|size| size.contains(&0)), "it requires an empty work-group")?;
    if kernel.takes_buffer_sizes {
        let described = kernel
            .params
            .iter()
            .zip(&function.params)
            .filter(|it| it.0.kind != ParamKind::PrintfBuffer && !it.0.role.is_hidden());
        let sizes = described.rev().take_while(|&(_, &ty)| ty == Type::I64).count();
        require(sizes >= kernel.buffer_count(), "it lacks a parameter for the size of each buffer")?;
    }
    let described = kernel.params.iter().filter(|param| param.kind != ParamKind::PrintfBuffer);
    require(described.is_sorted_by_key(|param| param.role.is_hidden()), "a hidden parameter comes before another")?;
    let is_image = |index: u32| kernel.params.get(index as usize).is_some_and(|it| matches!(it.role, Role::Image(..)));
    for (param, &ty) in kernel.params.iter().zip(&function.params) {
        if let ParamKind::Local { align } | ParamKind::Aggregate { align, .. } = param.kind {
            check_align(align)?;
        }
        let fits = match param.kind {
            ParamKind::Value => ty.scalar.is_int() || ty.scalar.is_float(),
            ParamKind::Buffer => matches!(ty.space(), Some(Space::Global | Space::Constant)),
            ParamKind::Local { .. } => ty.space() == Some(Space::Local),
            ParamKind::Aggregate { .. } => ty.space() == Some(Space::Constant),
            ParamKind::PrintfBuffer => ty.space() == Some(Space::Global),
        };
        let fits_role = match param.role {
            Role::Plain => true,
            Role::Sampler => ty == Type::I32,
            Role::ImageField(image, _) => ty == Type::I32 && is_image(image),
            Role::Image(..) | Role::Variables => param.kind == ParamKind::Buffer && ty == Type::ptr(Space::Global),
        };
        if !fits || !fits_role {
            return Err(format!("kernel parameter '{}' cannot have the type {ty}", param.name));
        }
    }
    Ok(())
}

//! Program-scope `global` variables. They lie in one buffer, which each kernel takes as a hidden parameter: even one
//! that names no variable may load a pointer to one.
//!
//! An executable keeps their descriptions, for the runtime to fill the buffer from, but its code no longer names them.
//! Only the device knows their addresses, so a kernel that linking adds stores those that initialisers hold.

use cranelift_entity::SecondaryMap;
use quadrille_ir::{
    Builder, Function, Global, GlobalData, Inst, KernelInfo, KernelParam, Module, Op, ParamKind, Role, Space, Type,
};

use super::BuildError;
use super::threading::{End, thread_params};
use crate::qpu::BUFFER_ALIGNMENT;

/// The kernel that one work-item must run once the buffer has its contents, if the program has it.
pub const INITIALIZER: &str = "__initialize_variables";

const POINTER: Type = Type::ptr(Space::Global);

/// Where the variables lie in their buffer.
pub struct Layout {
    offsets: SecondaryMap<Global, Option<u64>>,
    /// 0 only if there are none.
    pub bytes: u64,
}

impl Layout {
    pub fn of(module: &Module) -> Self {
        let mut layout = Self { offsets: SecondaryMap::new(), bytes: 0 };
        for (id, variable) in module.globals.iter().filter(|(_, it)| it.space == Space::Global && it.is_defined()) {
            let offset = layout.bytes.next_multiple_of(variable.align.into());
            (layout.offsets[id], layout.bytes) = (Some(offset), offset + u64::from(variable.bytes.max(1)));
        }
        layout
    }

    /// The offset and first contents of each variable.
    pub fn contents<'a>(&self, module: &'a Module) -> impl Iterator<Item = (u64, &'a [u8])> {
        module.globals.iter().filter_map(|(id, variable)| self.offsets[id].zip(variable.contents.as_deref()))
    }
}

/// For a whole program that has no recursion.
pub(super) fn move_to_buffer(module: &mut Module) -> Result<(), BuildError> {
    let Layout { offsets, bytes: 1.. } = Layout::of(module) else { return Ok(()) };
    module.globals.values().try_for_each(|variable| check(module, variable))?;
    add_initializer(module);
    let offset_of = |inst: &Inst| if let Op::GlobalAddr(variable) = inst.op { offsets[variable] } else { None };
    let size_type = module.size_type();
    let needs = |function: &Function, inst: &Inst| function.kernel.is_some() || offset_of(inst).is_some();
    for (id, params) in thread_params(module, &[POINTER], End::Back, needs) {
        let function = &mut module.functions[id];
        for value in function.values.keys() {
            if let Some(offset) = offset_of(&function.values[value]) {
                let args = [params[0], function.constant(size_type, offset)];
                (function.values[value].op, function.values[value].args) = (Op::PtrAdd, args[..].into());
            }
        }
        if let Some(kernel) = &mut function.kernel {
            let param = KernelParam::new("__variables", "char*", ParamKind::Buffer);
            kernel.params.push(KernelParam { role: Role::Variables, ..param });
        }
    }
    Ok(())
}

/// A constant's address holds for one launch only, and its contents are fixed before any address is known.
fn check(module: &Module, GlobalData { name, space, align, relocations, .. }: &GlobalData) -> Result<(), BuildError> {
    if let Some(other) = relocations.iter().map(|it| &module.globals[it.target]).find(|other| other.space != *space) {
        let other = other.space;
        return Err(BuildError::new(format_args!(
            "the {space} variable '{name}' cannot start as a pointer to a {other} one"
        )));
    }
    if *space == Space::Global && u32::from(*align) > BUFFER_ALIGNMENT {
        return Err(BuildError::new(format_args!(
            "the global variable '{name}' cannot be aligned to more than {BUFFER_ALIGNMENT} bytes"
        )));
    }
    Ok(())
}

fn add_initializer(module: &mut Module) {
    let mut kernel =
        Function { kernel: Some(KernelInfo::default()), ..Function::declare(INITIALIZER, Vec::new(), Type::VOID) };
    let mut builder = Builder::define(&mut kernel);
    for (id, variable) in module.globals.iter().filter(|(_, variable)| variable.space == Space::Global) {
        for relocation in &variable.relocations {
            let addend = variable.read(relocation.offset.into(), module.pointer_bits / 8).unwrap_or(0);
            let [field, target] =
                [(id, relocation.offset.into()), (relocation.target, addend)].map(|(base, offset)| {
                    let base = builder.push(Op::GlobalAddr(base), POINTER, &[]);
                    let offset = builder.constant(module.size_type(), offset);
                    builder.ptr_add(base, offset)
                });
            builder.store(field, target, 1 << (relocation.offset | u32::from(variable.align)).trailing_zeros());
        }
    }
    if !kernel.values.is_empty() && module.find_function(INITIALIZER).is_none() {
        module.functions.push(kernel);
    }
}

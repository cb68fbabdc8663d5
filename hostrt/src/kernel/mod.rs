//! Kernels.

mod args;
mod geometry;
mod launch;
mod local_size;
mod pieces;
mod variants;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

pub use args::{Arg, Param, ParamType};
pub use geometry::Geometry;
use quadrille_backend::qpu;
use quadrille_ir::{FuncId, Function, ImageField, KernelInfo, Module, Op, ParamKind, Role, Space, link, printf};

use crate::device::KernelIr;
use crate::sources::Sources;
use crate::sync::lock;
use crate::{Buffer, Context, Result};

/// How many bytes of records the `printf` calls of one launch have room for.
pub const PRINTF_BUFFER_BYTES: usize = printf::CAPACITY as usize;

/// A kernel and the code that has been generated for it. It holds no arguments, so threads can share it.
#[derive(Clone)]
pub struct Kernel(Arc<Shared>);

/// What the kernels of a program share.
#[derive(Clone)]
pub(crate) struct Heritage {
    pub variables: Option<Buffer>,
    pub allows_partial_groups: bool,
    pub launch_log: Arc<Mutex<String>>,
    pub sources: Arc<Sources>,
}

struct Shared {
    context: Context,
    /// The kernel and all that it uses.
    module: Module,
    id: FuncId,
    info: KernelInfo,
    params: Vec<Param>,
    local_bytes: u64,
    variants: Mutex<variants::Variants>,
    /// The last global size for which we chose the local size, with that choice.
    chosen_local: Mutex<([u64; 3], [u32; 3])>,
    generic_code: Option<qpu::Kernel>,
    /// Present if the kernel prints.
    printf_buffer: Option<Buffer>,
    heritage: Heritage,
    /// The same kernel for the pieces of a launch whose groups differ in size.
    piecewise: OnceLock<Kernel>,
    /// A kernel's warning is given once, however often it runs.
    has_warned: AtomicBool,
}

impl Kernel {
    pub(crate) fn new(
        context: &Context,
        program: &Module,
        id: FuncId,
        generic_code: Option<qpu::Kernel>,
        heritage: Heritage,
    ) -> Result<Self> {
        let mut module = link::extract(program, &[id]);
        let id = FuncId::from_u32(0);
        printf::lower(&mut module);
        let function = &module.functions[id];
        let info = function.kernel.clone().unwrap_or_default();
        let described = info.params.iter().zip(&function.params);
        let mut params: Vec<_> =
            described.filter_map(|(param, &ty)| Param::new(param, ty, module.pointer_bits)).collect();
        let prints = info.params.iter().any(|param| param.kind == ParamKind::PrintfBuffer);
        if info.takes_buffer_sizes {
            params.truncate(params.len() - info.buffer_count());
        }
        let printf_buffer = prints.then(|| Buffer::new(context, printf::BUFFER_BYTES as usize));

        let locals = module.globals.values().filter(|global| global.space == Space::Local);
        let local_bytes = locals.map(|global| u64::from(global.bytes)).sum();
        let cooperates = local_bytes > 0
            || params.iter().any(|param| param.ty == ParamType::Local)
            || module.functions.values().any(has_barrier);
        let is_mode = |role| matches!(role, Role::Sampler | Role::ImageField(_, ImageField::Format));
        let modes = (0..info.params.len()).filter(|&index| is_mode(info.params[index].role)).collect();
        Ok(Self(Arc::new(Shared {
            context: context.clone(),
            module,
            id,
            info,
            params,
            local_bytes,
            variants: Mutex::new(variants::Variants::new(cooperates, modes)),
            chosen_local: Mutex::default(),
            generic_code,
            printf_buffer: printf_buffer.transpose()?,
            heritage,
            piecewise: OnceLock::new(),
            has_warned: AtomicBool::new(false),
        })))
    }

    pub fn name(&self) -> &str {
        &self.function().name
    }

    pub fn params(&self) -> &[Param] {
        &self.0.params
    }

    /// From `reqd_work_group_size`.
    pub fn required_local_size(&self) -> Option<[u32; 3]> {
        self.0.info.required_local_size
    }

    /// The attributes of its declaration, with spaces between them.
    pub fn attributes(&self) -> &str {
        &self.0.info.attributes
    }

    /// The size of its `local` variables and of the local memory among `args`.
    pub fn local_bytes<'a>(&self, args: impl IntoIterator<Item = &'a Arg>) -> u64 {
        let sizes = args.into_iter().map(|arg| if let Arg::Local(bytes) = arg { *bytes as u64 } else { 0 });
        sizes.fold(self.0.local_bytes, u64::saturating_add)
    }

    /// The most that a work-item's variables need if none stays in a register.
    pub fn private_bytes(&self) -> u64 {
        let slots = self.0.module.functions.values().flat_map(|function| function.slots.values());
        slots.map(|slot| u64::from(slot.bytes)).sum()
    }

    /// How many times code has been generated for it.
    pub fn variant_count(&self) -> usize {
        lock(&self.0.variants).len()
    }

    fn function(&self) -> &Function {
        &self.0.module.functions[self.0.id]
    }

    fn ir(&self) -> KernelIr<'_> {
        KernelIr { module: &self.0.module, id: self.0.id }
    }
}

fn has_barrier(function: &Function) -> bool {
    function.live_values().any(|value| matches!(function.values[value].op, Op::Barrier(_) | Op::SubGroup(_)))
}

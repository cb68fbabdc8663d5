//! Entry points. Each becomes a kernel that calls its function, and that carries the argument information.

use quadrille_ir::{self as ir, Function, Inlining, KernelInfo, KernelParam, ParamKind, Role, Space, Type};
use rspirv::spirv::{Decoration, ExecutionMode, FunctionParameterAttribute as Attribute};

use super::annotations::EntryPoint;
use super::binary::Instruction;
use super::body::Body;
use super::reader::Reader;
use super::types::Kind;
use super::{Id, Result, invalid};
use crate::builtins::with_width;

/// OpenCL asks for 1,024 bytes of arguments, and SPIR-V for 255 parameters.
const PARAMETER_LIMIT: usize = 1024;

impl Reader<'_> {
    pub fn add_kernel(&mut self, entry: &EntryPoint) -> Result<()> {
        let Some(&source) = self.functions.get(&entry.function) else {
            return invalid(format!("the entry point '{}' is not a function", entry.name));
        };
        let callee = &mut self.module.functions[source.id];
        if callee.params.len() > PARAMETER_LIMIT {
            return Err(format!("'{}' exceeds the limit of {PARAMETER_LIMIT} kernel parameters", entry.name));
        }
        callee.inlining = Inlining::Always;
        let mut kernel = Function::declare(&entry.name, callee.params.clone(), Type::VOID);
        kernel.position = callee.position;
        let mut info = self.kernel_attributes(entry.function)?;
        let spelled = self.annotations.argument_types.get(&entry.name);
        let mut spellings = spelled.into_iter().flat_map(|types| types.split_terminator(','));
        for (param, ty) in source.params().zip(&mut kernel.params) {
            let param = self.kernel_param(param, info.params.len(), spellings.next())?;
            if let ParamKind::Aggregate { .. } = param.kind {
                *ty = Type::ptr(Space::Constant);
            }
            info.params.push(param);
        }
        let mut body = Body::new(self, &mut kernel);
        let mut args = body.builder.function.blocks[Function::ENTRY].params.clone();
        for (arg, param) in args.iter_mut().zip(&info.params) {
            if let ParamKind::Aggregate { bytes, align } = param.kind {
                *arg = body.private_copy(*arg, bytes, align);
            }
        }
        body.builder.push(ir::Op::Call(source.id), Type::VOID, &args);
        self.count_values(&kernel)?;
        self.module.functions.push(Function { kernel: Some(info), ..kernel });
        Ok(())
    }

    fn kernel_attributes(&self, function: Id) -> Result<KernelInfo> {
        let mode = |mode| self.annotations.modes.get(&(function, mode)).copied();
        let size = |literals, ids| match (mode(literals), mode(ids)) {
            (Some(&[x, y, z]), _) => Ok(Some([x, y, z])),
            (_, Some(&[x, y, z])) => {
                let value = |id| self.constant_integer(id).map(|value| value as u32);
                Ok::<_, String>(Some([value(x)?, value(y)?, value(z)?]))
            }
            _ => Ok(None),
        };
        let required_local_size = size(ExecutionMode::LocalSize, ExecutionMode::LocalSizeId)?;
        let hint = size(ExecutionMode::LocalSizeHint, ExecutionMode::LocalSizeHintId)?;
        let sizes = [("reqd_work_group_size", required_local_size), ("work_group_size_hint", hint)];
        let mut attributes: Vec<_> =
            sizes.iter().filter_map(|(name, size)| size.map(|[x, y, z]| format!("{name}({x},{y},{z})"))).collect();
        if let Some(&[hint]) = mode(ExecutionMode::VecTypeHint)
            && let Some(name) = ["char", "short", "int", "long", "half", "float", "double"].get(hint as usize & 0xffff)
        {
            attributes.push(format!("vec_type_hint({})", with_width(name, hint >> 16)));
        }
        Ok(KernelInfo { required_local_size, attributes: attributes.join(" "), ..KernelInfo::default() })
    }

    fn kernel_param(&self, param: &Instruction, index: usize, spelling: Option<&str>) -> Result<KernelParam> {
        let has = |attribute| self.annotations.has_attribute(param.id, attribute);
        let space = self.types.ir(param.ty)?.space();
        let target = self.types.pointee(param.ty).unwrap_or(param.ty);
        let role = self.types.builtin(param.ty, true).map_or(Role::Plain, |ty| ty.primitive.role());
        let kind = match space {
            None => ParamKind::Value,
            Some(Space::Global | Space::Constant) => ParamKind::Buffer,
            Some(Space::Local) => ParamKind::Local { align: self.alignment(param.id, target)? },
            Some(Space::Private) if has(Attribute::ByVal) || target == param.ty => {
                ParamKind::Aggregate { bytes: self.types.get(target)?.bytes, align: self.alignment(param.id, target)? }
            }
            Some(Space::Private) => return invalid("a kernel parameter points to private memory"),
        };
        let is_pointer = matches!(kind, ParamKind::Buffer | ParamKind::Local { .. }) && role == Role::Plain;
        let derived = self.type_name(target, !has(Attribute::Zext)) + if is_pointer { "*" } else { "" };
        Ok(KernelParam {
            name: self.annotations.names.get(&param.id).cloned().unwrap_or_else(|| format!("arg{index}")),
            type_name: spelling.map_or(derived, Into::into),
            kind,
            is_const: is_pointer && (has(Attribute::NoWrite) || space == Some(Space::Constant)),
            is_restrict: is_pointer && has(Attribute::NoAlias),
            is_volatile: is_pointer && self.annotations.has(param.id, Decoration::Volatile),
            role,
        })
    }

    /// The nearest C spelling: SPIR-V has lost typedefs, and the sign of most integers.
    fn type_name(&self, id: Id, signed: bool) -> String {
        match (self.types.builtin(id, signed), self.types.get(id).map(|layout| &layout.kind)) {
            (Ok(ty), _) => with_width(ty.primitive.name(), ty.width.into()),
            (_, Ok(Kind::Struct(_) | Kind::Opaque)) => {
                self.annotations.names.get(&id).map_or("struct".into(), |name| name.replacen('.', " ", 1))
            }
            _ => "void".into(),
        }
    }
}

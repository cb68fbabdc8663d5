//! Declarations and definitions of functions and kernels.

use quadrille_ir::{Inlining, KernelInfo, KernelParam, ParamKind, Space};
use smallvec::SmallVec;

use super::declarator::{Declarator, Param};
use super::scope::Binding;
use super::specifier::{Alias, Specifiers};
use super::statement::Flow;
use super::{Dialect, Parser};
use crate::builtins::{Overload, Primitive};
use crate::c::limits::OVERLOADS;
use crate::c::report::Checked;
use crate::c::token::{Token, word::*};
use crate::c::tree::{Definition, Function, FunctionId, VariableId};
use crate::c::types::Ty;

impl Parser<'_> {
    /// Declares a function, and reads its body if one follows. Returns whether one did.
    pub(super) fn function(&mut self, name: Token, specifiers: &Specifiers, declarator: Declarator) -> Checked<bool> {
        let is_definition = self.is(LBRACE) && self.flow.is_none();
        if name.name == PRINTF && !is_definition {
            return Ok(false);
        }
        let mut function = self.signature(name, specifiers, &declarator)?;
        function.has_prototype = !is_definition;
        let id = if !self.check.is_library || function.is_static {
            self.declare_function(name, function)?
        } else if is_definition {
            self.export_from_library(name, function, declarator.attributes.is_elementwise)?
        } else {
            return Ok(false);
        };
        match self.dialect {
            _ if !is_definition => {}
            Dialect::LibrarySignatures(_) => self.skip_group(),
            _ => self.define_function(id, name, &declarator.params.unwrap_or_default())?,
        }
        Ok(is_definition)
    }

    fn signature(&mut self, name: Token, specifiers: &Specifiers, declarator: &Declarator) -> Checked<Function> {
        let params = declarator.params.as_deref().unwrap_or_default();
        let result = declarator.ty.ty;
        let is_static = specifiers.storage == Some(STATIC);
        match result {
            Ty::Array(_) => return Err(self.error(name.at, "a function cannot return an array")),
            _ if !specifiers.is_kernel => {}
            _ if is_static => return Err(self.error(name.at, "a kernel cannot be `static`")),
            Ty::VOID => {}
            _ => return Err(self.error(name.at, "a kernel must return `void`")),
        }
        let attributes = &declarator.attributes;
        let kernel = match specifiers.is_kernel {
            true => Some(KernelInfo {
                params: params.iter().map(|param| self.kernel_param(param)).collect::<Checked<_>>()?,
                required_local_size: attributes.required_local_size,
                attributes: attributes.of_kernel.join(" "),
                takes_buffer_sizes: false,
            }),
            false => None,
        };
        let is_overloadable = (attributes.is_overloadable || self.check.is_library) && !specifiers.is_kernel;
        let params = params.iter().map(|param| param.ty.ty).collect::<SmallVec<_>>();
        Ok(Function {
            name: name.name,
            symbol: if self.check.is_library && !is_static {
                String::new()
            } else {
                self.symbol(name, &params, is_overloadable)
            },
            params,
            result,
            at: name.at,
            is_static,
            // By C99's rule, a definition that is only ever `inline` is for its own file alone.
            is_exported: !is_static && (!specifiers.is_inline || specifiers.storage.is_some() || specifiers.is_kernel),
            is_weak: attributes.is_weak,
            is_overloadable,
            has_prototype: false,
            inlining: attributes.inlining,
            kernel,
            definition: None,
        })
    }

    fn symbol(&self, name: Token, params: &[Ty], is_overloadable: bool) -> String {
        let name = self.check.names.text(name.name);
        let mut symbol = match self.dialect {
            Dialect::Library(prefix) => format!("{prefix}{name}"),
            _ if is_overloadable => format!("_Z{}{name}", name.len()),
            _ => return name.into_owned(),
        };
        for &param in params {
            let spelling = self.check.spell(param).replace('*', "P").replace('[', "A");
            symbol.push('_');
            symbol.extend(spelling.chars().filter(|&it| it.is_alphanumeric() || it == '_'));
        }
        symbol
    }

    fn kernel_param(&mut self, param: &Param) -> Checked<KernelParam> {
        let types = &self.check.program.types;
        let (ty, pointee) = (param.ty.ty, types.pointee(param.ty.ty));
        let type_name = match param.alias {
            Some((alias, is_pointer)) => {
                let (Alias::Typedef(name) | Alias::Enum(name)) = alias;
                let keyword = if matches!(alias, Alias::Enum(_)) { "enum " } else { "" };
                format!("{keyword}{}{}", self.check.names.text(name), if is_pointer { "*" } else { "" })
            }
            None if ty.is_image() => ty.primitive().name().into(),
            None => pointee.map_or_else(|| self.check.spell(ty), |pointee| self.check.spell(pointee.ty) + "*"),
        };
        let has_device_size = matches!(&*type_name, "size_t" | "ptrdiff_t" | "intptr_t" | "uintptr_t");
        let kind = match pointee.map(|pointee| (pointee, pointee.qualifiers.named_space().unwrap_or(Space::Private))) {
            Some((_, Space::Private)) => {
                Err("a kernel's pointers must point to `global`, `constant` or `local` memory".into())
            }
            Some((pointee, _)) if pointee.ty.is_pointer() && !self.allows_pointer_to_pointer => {
                Err("before OpenCL C 2.0, a kernel cannot take a pointer to a pointer".into())
            }
            Some((pointee, Space::Local)) if pointee.ty == Ty::VOID => Ok(ParamKind::Local { align: 16 }),
            Some((pointee, Space::Local)) => Ok(ParamKind::Local { align: types.align(pointee) }),
            Some(_) => Ok(ParamKind::Buffer),
            None if ty.is_aggregate() => {
                Ok(ParamKind::Aggregate { bytes: types.bytes(ty), align: types.align(param.ty) })
            }
            None if has_device_size || matches!(ty.primitive(), Primitive::Bool | Primitive::Event) => {
                Err(format!("a kernel cannot take `{type_name}`, whose size the host cannot know"))
            }
            None if ty.is_image() => Ok(ParamKind::Buffer),
            None => Ok(ParamKind::Value),
        };
        let qualifiers = pointee.map(|pointee| pointee.qualifiers).unwrap_or_default();
        Ok(KernelParam {
            name: param.name.map_or(String::new(), |name| self.check.names.text(name.name).into_owned()),
            type_name,
            kind: kind.map_err(|problem: String| self.error(param.at, problem))?,
            is_const: qualifiers.is_const || qualifiers.space == Some(Space::Constant),
            is_restrict: param.ty.qualifiers.is_restrict,
            is_volatile: qualifiers.is_volatile,
            role: ty.primitive().role(),
        })
    }

    /// Adds the function, or merges it with an earlier declaration.
    fn declare_function(&mut self, name: Token, new: Function) -> Checked<FunctionId> {
        self.bind(name, Binding::Function)?;
        let functions = &mut self.check.program.functions;
        let namesakes = self.check.functions.entry(name.name).or_default();
        let is_same = |old: &Function| old.params == new.params || !old.is_overloadable && !new.is_overloadable;
        let Some(&id) = namesakes.iter().find(|&&id| is_same(&functions[id])) else {
            let id = functions.push(new);
            namesakes.push(id);
            self.check.report.within(OVERLOADS, namesakes.len(), name.at)?;
            return Ok(id);
        };
        let old = &mut functions[id];
        if old.params != new.params || old.result != new.result {
            return Err(self.error_about(name, "`{}` was declared with another type"));
        } else if new.is_static && !old.is_static {
            return Err(self.error_about(name, "`{}` was declared without `static`"));
        }
        old.is_exported |= new.is_exported && !old.is_static;
        old.is_weak |= new.is_weak;
        old.has_prototype |= new.has_prototype;
        if new.inlining != Inlining::Auto {
            old.inlining = new.inlining;
        }
        match (&mut old.kernel, new.kernel) {
            (Some(old), Some(kernel)) => {
                old.required_local_size = kernel.required_local_size.or(old.required_local_size);
                old.attributes =
                    std::cmp::max_by_key(std::mem::take(&mut old.attributes), kernel.attributes, String::len);
                if !new.has_prototype {
                    old.params = kernel.params;
                }
            }
            (old, kernel) => *old = old.take().or(kernel),
        }
        Ok(id)
    }

    /// Calls find such a function through the library's table, so it stays out of the file's scope.
    fn export_from_library(&mut self, name: Token, mut function: Function, elementwise: bool) -> Checked<FunctionId> {
        let types = &self.check.program.types;
        let params = function.params.iter().map(|&param| types.as_builtin(param)).collect();
        let (Some(params), Some(result)) = (params, types.as_builtin(function.result)) else {
            return Err(self.error(name.at, "a builtin takes only numbers and pointers to them: make it `static`"));
        };
        let overload = Overload { params, result, elementwise };
        let text = self.check.names.text(name.name);
        if let Dialect::LibrarySignatures(table) = &mut self.dialect {
            let overloads = table.entry(text.into_owned()).or_default();
            if overloads.iter().any(|other| other.params == overload.params) {
                return Err(self.error_about(name, "the library already has this overload of `{}`"));
            }
            overloads.push(overload);
        } else {
            function.symbol = overload.symbol(&text);
        }
        function.is_exported = true;
        Ok(self.check.program.functions.push(function))
    }

    fn define_function(&mut self, id: FunctionId, name: Token, params: &[Param]) -> Checked<()> {
        let function = &mut self.check.program.functions[id];
        let (result, is_kernel) = (function.result, function.kernel.is_some());
        function.at = name.at;
        if function.definition.is_some() {
            return Err(self.error_about(name, "`{}` is already defined"));
        } else if result != Ty::VOID {
            self.check.at(name.at).layout(result)?;
        }
        self.flow = Some(Flow::new(name.name, result, is_kernel));
        self.is_static_context = false;
        let variables = self.scoped(|this| {
            let variables = params.iter().map(|param| this.bind_param(param)).collect::<Checked<Vec<_>>>()?;
            this.block_items().and_then(|_| this.check_gotos()).map(|()| variables)
        });
        self.is_static_context = true;
        let body = self.check.program.bodies.push(self.flow.take().map(|flow| flow.body).unwrap_or_default());
        let calls = std::mem::take(&mut self.check.calls);
        self.check.program.functions[id].definition = Some(Definition { params: variables?, body, calls });
        Ok(())
    }

    fn bind_param(&mut self, param: &Param) -> Checked<VariableId> {
        let id = self.add_variable(param.name.map_or(NOTHING, |name| name.name), param.ty, param.at);
        self.object_size(id)?;
        param.name.map_or(Ok(()), |name| self.bind(name, Binding::Variable(id))).map(|()| id)
    }
}

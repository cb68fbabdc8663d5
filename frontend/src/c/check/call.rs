//! Calls: to the program's functions, to the library, and to what the compiler itself provides.

use quadrille_ir::{Op, Space, printf};
use smallvec::SmallVec;

use super::Checker;
use super::precision::Recipe;
use crate::builtins::Primitive;
use crate::c::report::{Checked, Reported};
use crate::c::token::{Name, word};
use crate::c::tree::{ExprId, ExprKind, FunctionId};
use crate::c::types::Ty;

/// Some of the compiler's own functions take types.
#[derive(Clone, Copy)]
pub enum Argument {
    Expr(ExprId),
    Type(Ty),
}

const MOST_BUILTIN_ARGUMENTS: usize = 8;

pub(super) type Values = SmallVec<[ExprId; MOST_BUILTIN_ARGUMENTS]>;

impl Checker<'_> {
    /// Whether the name is a function of the program or the library.
    pub fn is_function(&mut self, name: Name) -> bool {
        self.functions.contains_key(&name) || !self.library_candidates(name).is_empty()
    }

    /// `as_T` where `target` is `T`.
    pub fn call_as(&mut self, name: Name, target: Ty, arguments: &[Argument]) -> Checked<ExprId> {
        let [value] = self.exactly(name, arguments)?;
        self.reinterpret(value, target)
    }

    pub fn call(&mut self, name: Name, arguments: &[Argument]) -> Checked<ExprId> {
        match self.functions.get(&name).map(|functions| functions[0]) {
            Some(id) if !self.program.functions[id].is_overloadable => {
                let values = self.values(arguments)?;
                self.call_function(id, 1, values)
            }
            _ if self.is_function(name) => {
                let values = self.values(arguments)?;
                self.call_overloaded(name, values)
            }
            _ if name == word::PRINTF => self.printf(arguments),
            _ if self.names.bytes(name).starts_with(b"__builtin_") => self.call_gnu(name, arguments),
            _ if self.names.bytes(name).starts_with(b"__ir_") && self.is_library => {
                self.call_primitive(name, arguments)
            }
            _ => self.call_generic(name, arguments).unwrap_or_else(|| Err(self.unknown_function(name))),
        }
    }

    pub(super) fn unknown_function(&mut self, name: Name) -> Reported {
        self.error(format!("unknown function `{}`", self.names.text(name)))
    }

    pub(super) fn values(&mut self, arguments: &[Argument]) -> Checked<Values> {
        let value = |argument: &Argument| match *argument {
            Argument::Expr(expr) => self.value(expr),
            Argument::Type(ty) => Err(self.error(format!("expected a value, not the type `{}`", self.spell(ty)))),
        };
        arguments.iter().map(value).collect()
    }

    fn wrong_count(&mut self, name: Name, wanted: usize, given: usize) -> Reported {
        let plural = if wanted == 1 { "" } else { "s" };
        self.error(format!("`{}` takes {wanted} argument{plural}, not {given}", self.names.text(name)))
    }

    pub(super) fn exactly<const N: usize>(&mut self, name: Name, arguments: &[Argument]) -> Checked<[ExprId; N]> {
        self.values(arguments)?[..].try_into().map_err(|_| self.wrong_count(name, N, arguments.len()))
    }

    pub(super) fn value_and_type(&mut self, name: Name, arguments: &[Argument]) -> Checked<(ExprId, Ty)> {
        match *arguments {
            [Argument::Expr(expr), Argument::Type(ty)] => Ok((self.value(expr)?, ty)),
            _ => Err(self.error(format!("`{}` takes a value and a type", self.names.text(name)))),
        }
    }

    pub(super) fn call_overloaded(&mut self, name: Name, mut values: Values) -> Checked<ExprId> {
        let types = &self.program.types;
        let accessed = values.first().and_then(|&first| types.pointee(self.ty(first)));
        // Else the pointer would convert, with a mere warning, for an operation on half of the value.
        if accessed.is_some_and(|it| it.ty.is_scalar_number() && types.bytes(it.ty) == 8)
            && self.names.bytes(name).starts_with(b"atom")
            && !self.functions.contains_key(&name)
        {
            return Err(self.error("64-bit atomics are not supported"));
        }
        let is_to_double = self.names.bytes(name).starts_with(b"convert_double");
        if is_to_double || values.iter().any(|&value| self.involves_double(self.ty(value))) {
            values.iter_mut().for_each(|value| *value = self.widened(*value));
        }
        let (id, map_width) = match self.best_overload(name, &values) {
            Ok(found) => found,
            Err(_)
                if values.len() <= MOST_BUILTIN_ARGUMENTS && values.iter().any(|&it| self.is_generic(self.ty(it))) =>
            {
                return self.call_in_any_space(name, values, 0);
            }
            // Only the other arguments may show that literals are `double`, as in `select(0.1, 0.2, 1L)`.
            Err(problem) => {
                let wide: Values = values.iter().map(|&value| self.widened(value)).collect();
                let found = self.best_overload(name, &wide).map_err(|_| self.unresolved(name, &values, problem))?;
                values = wide;
                found
            }
        };
        let result = self.call_function(id, map_width, values.clone())?;
        Ok(self.remember(result, &values, || Recipe::Overloaded(name, values.clone().into())))
    }

    pub(super) fn call_function(&mut self, id: FunctionId, map_width: u8, mut values: Values) -> Checked<ExprId> {
        let at = self.at;
        let function = &self.program.functions[id];
        let (name, params, result) = (function.name, function.params.clone(), function.result);
        if params.len() != values.len() {
            return Err(self.wrong_count(name, params.len(), values.len()));
        }
        let mapped = |ty: Ty| if map_width > 1 { ty.with_width(map_width) } else { ty };
        for (value, param) in values.iter_mut().zip(params) {
            *value = self.at(self.program.exprs[*value].at).coerce(*value, mapped(param))?;
        }
        self.at = at;
        if result != Ty::VOID {
            self.layout(result)?;
        }
        self.calls.push((id, at));
        let list = self.program.add_list(&values);
        let kind = if map_width > 1 { ExprKind::Map(id, list) } else { ExprKind::Call(id, list) };
        Ok(self.node(kind, mapped(result), &values, false))
    }

    fn printf(&mut self, arguments: &[Argument]) -> Checked<ExprId> {
        let mut values = self.values(arguments)?;
        let is_constant = |&pointer: &ExprId| self.program.types.ir(self.ty(pointer)).space() == Some(Space::Constant);
        let Some(pointer) = values.first().copied().filter(is_constant) else {
            return Err(self.error("the format of `printf` must be a string in `constant` memory"));
        };
        let known = self.constant_string(pointer);
        let (first_operand, format) = (usize::from(known.is_some()), known.unwrap_or(printf::INDIRECT.into()));
        self.spend_constant_bytes(format.len() as u32)?;
        for value in &mut values[1..] {
            let ty = self.ty(*value);
            if !ty.is_number() && !ty.is_pointer() {
                return Err(self
                    .report
                    .error(self.program.exprs[*value].at, format!("cannot print `{}`", self.spell(ty))));
            }
            *value =
                if self.is_half(*value) { self.convert_half(*value, Primitive::Float) } else { self.promote(*value) };
        }
        let format = self.program.formats.push(format);
        Ok(self.op(Op::Printf(format), Ty::INT, &values[first_operand..]))
    }
}

//! Declarations of variables and types.

use quadrille_ir::Space;

use super::Parser;
use super::attribute::Attributes;
use super::declarator::Declarator;
use super::scope::Binding;
use super::specifier::Specifiers;
use crate::builtins::Primitive;
use crate::c::limits::OBJECT_SIZE;
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Kind, Name, Token, word::*};
use crate::c::tree::{Initializer, Statement, Variable, VariableId};
use crate::c::types::{Qualified, Ty};

/// A private array gets a table in constant memory if its initialiser names a value for this many bytes or fewer.
const BYTES_PER_TABLE_PART: usize = 128;

impl Parser<'_> {
    pub(super) fn external_declaration(&mut self) -> Checked<()> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        match (self.peek(), self.peek_ahead(1)) {
            (Token { kind: Kind::End, .. }, _) => Ok(()),
            (token @ Token { name: EXTERN, .. }, Token { kind: Kind::String, .. }) => {
                Err(self.error(token.at, "`extern \"C\"` is C++, which is not supported"))
            }
            _ if self.eat(SEMICOLON) => Ok(()),
            _ => self.declaration(attributes),
        }
    }

    /// `_Static_assert`, if that comes next.
    pub(super) fn static_assertion(&mut self) -> Checked<bool> {
        let at = self.peek().at;
        if !self.eat(STATIC_ASSERT) {
            return Ok(false);
        }
        let (holds, text) = self.parenthesized(|this| {
            Ok((this.integer()? != 0, if this.eat(COMMA) { this.string_bytes()? } else { Vec::new() }))
        })?;
        if !holds {
            return Err(self.error(at, format!("this assertion fails: {}", String::from_utf8_lossy(&text))));
        }
        self.expect(SEMICOLON).map(|()| true)
    }

    pub(super) fn declaration(&mut self, attributes: Attributes) -> Checked<()> {
        if self.static_assertion()? {
            return Ok(());
        }
        let specifiers = self.specifiers(attributes)?;
        if self.eat(SEMICOLON) {
            return Ok(());
        }
        loop {
            let declarator = self.declarator(&specifiers)?;
            let Some(name) = declarator.name else { return Err(self.expected("a name")) };
            if specifiers.storage == Some(TYPEDEF) {
                self.declare_typedef(name, declarator)?;
            } else if declarator.params.is_none() {
                self.declare_variable(name, &specifiers, &declarator)?;
            } else if self.function(name, &specifiers, declarator)? {
                return Ok(());
            }
            if !self.eat(COMMA) {
                return self.expect(SEMICOLON);
            }
        }
    }

    fn declare_typedef(
        &mut self,
        name: Token,
        Declarator { mut ty, params, attributes, .. }: Declarator,
    ) -> Checked<()> {
        if let Some(params) = params {
            self.parameter_lists.push(params);
            return self.bind(name, Binding::FunctionTypedef(ty, self.parameter_lists.len() - 1));
        }
        if let Ty::Record(id) = ty.ty {
            self.check.program.types.records[id].alias.get_or_insert(name.name);
        }
        if attributes.align != 0 {
            ty.qualifiers.align = attributes.align;
        }
        self.bind(name, Binding::Typedef(ty))
    }

    pub(super) fn add_variable(&mut self, name: Name, ty: Qualified, at: Location) -> VariableId {
        let is_fixed = !ty.qualifiers.is_volatile || ty.ty.is_image();
        let variable = Variable {
            name,
            ty,
            align: 0,
            at,
            is_exported: false,
            is_weak: false,
            is_fixed,
            value: None,
            data: None,
            is_zeroed: false,
        };
        self.check.program.variables.push(variable)
    }

    /// Why a variable cannot be declared like this here.
    fn misplaced(&self, specifiers: &Specifiers, space: Space) -> Option<String> {
        let in_kernel = self.flow.as_ref().is_some_and(|flow| flow.is_kernel) || self.check.is_library;
        let is_static = self.flow.is_none() || specifiers.storage.is_some();
        let allowed = if self.check.has_generic { "`constant` or `global`" } else { "`constant` before OpenCL C 2.0" };
        Some(match space {
            _ if specifiers.is_kernel || specifiers.is_inline => "only a function can be `kernel` or `inline`".into(),
            Space::Constant => return None,
            Space::Global if is_static && self.check.has_generic => return None,
            _ if self.flow.is_none() => format!("a variable at program scope must be {allowed}"),
            _ if is_static => format!("a `static` or `extern` variable must be {allowed}"),
            Space::Local if !in_kernel => "only a kernel can declare a `local` variable".into(),
            Space::Local if self.is(ASSIGN) => "a `local` variable cannot have an initialiser".into(),
            Space::Global => "a variable in a function cannot be `global` unless it is `static`".into(),
            Space::Local | Space::Private => return None,
        })
    }

    fn declare_variable(&mut self, name: Token, specifiers: &Specifiers, declarator: &Declarator) -> Checked<()> {
        let mut ty = declarator.ty;
        let is_static = self.flow.is_none() || specifiers.storage.is_some();
        if is_static && ty.ty.primitive() == Primitive::Sampler && ty.qualifiers.is_const {
            ty.qualifiers.space.get_or_insert(Space::Constant);
        } else if is_static && self.check.has_generic {
            ty.qualifiers.space.get_or_insert(Space::Global);
        }
        let Some(space) = ty.qualifiers.named_space() else {
            return Err(self.error(name.at, "only what a pointer points to can be `generic`"));
        };
        if let Some(problem) = self.misplaced(specifiers, space) {
            return Err(self.error(name.at, problem));
        }
        self.refuse_image(ty.ty, name.at)?;

        let is_extern = specifiers.storage == Some(EXTERN);
        let id = match self.flow.is_none() || is_extern {
            true => self.external_variable(name, ty, specifiers.storage != Some(STATIC))?,
            false => self.add_variable(name.name, ty, name.at),
        };
        let variable = &mut self.check.program.variables[id];
        variable.align = declarator.attributes.align.max(variable.align);
        variable.is_weak |= declarator.attributes.is_weak && variable.is_exported;
        self.bind(name, Binding::Variable(id))?;
        if self.eat(ASSIGN) {
            if self.check.program.variables[id].data.is_some() {
                return Err(self.error_about(name, "`{}` is already defined"));
            }
            let statement = self.initialize(id)?;
            if let (Some(flow), Some(statement)) = (&mut self.flow, statement) {
                flow.body.push(statement);
                flow.fixed.push(id);
            }
        } else if space == Space::Constant && !is_extern {
            return Err(self.error(name.at, "a `constant` variable needs an initialiser"));
        } else if !is_extern {
            let bytes = self.object_size(id)?;
            self.check.program.variables[id].is_fixed = false;
            if space == Space::Global {
                self.check.spend_constant_bytes(bytes)?;
                self.check.program.variables[id].is_zeroed = true;
            }
        }
        Ok(())
    }

    fn external_variable(&mut self, name: Token, ty: Qualified, is_exported: bool) -> Checked<VariableId> {
        let Some(&id) = self.externals.get(&name.name) else {
            let id = self.add_variable(name.name, ty, name.at);
            self.check.program.variables[id].is_exported = is_exported && !self.check.is_library;
            self.externals.insert(name.name, id);
            return Ok(id);
        };
        let program = &mut self.check.program;
        let old = &mut program.variables[id].ty;
        match (program.types.as_array(old.ty), program.types.as_array(ty.ty)) {
            _ if old.qualifiers.space != ty.qualifiers.space => {
                return Err(self.error_about(name, "`{}` was declared in another address space"));
            }
            (Some(a), Some(b)) if a.element == b.element && a.length.is_none() => old.ty = ty.ty,
            (Some(a), Some(b)) if a.element == b.element && b.length.is_none() => {}
            _ if old.ty == ty.ty => {}
            _ => return Err(self.error_about(name, "`{}` was declared with another type")),
        }
        Ok(id)
    }

    pub(super) fn object_size(&mut self, id: VariableId) -> Checked<u32> {
        let Variable { ty, at, .. } = self.check.program.variables[id];
        let bytes = self.check.at(at).layout(ty.ty)?.bytes;
        self.check.report.within(OBJECT_SIZE, bytes as usize, at).map(|()| bytes)
    }

    /// Reads a variable's initialiser. Returns the statement that runs it, unless the variable is `constant` or `global`.
    pub(super) fn initialize(&mut self, id: VariableId) -> Checked<Option<Statement>> {
        let Qualified { ty, qualifiers } = self.check.program.variables[id].ty;
        let (space, is_static) = (qualifiers.space(), matches!(qualifiers.space(), Space::Constant | Space::Global));
        let outer = std::mem::replace(&mut self.is_static_context, is_static);
        let mut initializer = Initializer::default();
        let completed = self.initializer(ty, &mut initializer);
        self.is_static_context = outer;
        self.check.program.variables[id].ty.ty = completed?;
        let bytes = self.object_size(id)?;
        if let [(_, value)] = initializer.parts[..]
            && (space == Space::Constant || qualifiers.is_const)
            && !qualifiers.is_volatile
            && !self.check.program.variables[id].is_weak
            && (ty.is_scalar_number() || ty.primitive() == Primitive::Sampler)
        {
            let program = &self.check.program;
            let bits = program.as_constant(value).or_else(|| self.check.try_integer(value).map(|value| value as u64));
            self.check.program.variables[id].value = bits;
        }
        let is_table = matches!(ty, Ty::Array(_)) && initializer.parts.len() * BYTES_PER_TABLE_PART >= bytes as usize;
        if is_static || is_table {
            match self.check.data(bytes, &initializer)? {
                Ok(data) => self.check.program.variables[id].data = Some(data),
                Err(part) if is_static => {
                    let at = self.check.program.exprs[part].at;
                    return Err(self
                        .error(at, format!("the initialiser of a `{space}` variable must be known at compile time")));
                }
                Err(_) => {}
            }
        }
        Ok((!is_static).then_some(Statement::Initialize(id, initializer)))
    }
}

//! The specifiers and qualifiers that start a declaration.

use quadrille_ir::{ImageAccess, Space};

use super::Parser;
use super::attribute::Attributes;
use crate::builtins::Primitive;
use crate::c::report::Checked;
use crate::c::token::{Name, Token, word::*};
use crate::c::types::{Qualified, Qualifiers, Ty};

pub struct Specifiers {
    pub ty: Qualified,
    /// `typedef`, `extern` or `static`.
    pub storage: Option<Name>,
    pub is_inline: bool,
    pub is_kernel: bool,
    pub attributes: Attributes,
    /// The typedef name or enumeration tag that gave the type.
    pub alias: Option<Alias>,
}

#[derive(Clone, Copy)]
pub enum Alias {
    Typedef(Name),
    Enum(Name),
}

/// The words of a type, which may come in any order.
#[derive(Default)]
struct TypeWords {
    base: Option<Qualified>,
    sign: Option<Name>,
    /// `short` or `long`.
    length: Option<Name>,
}

impl TypeWords {
    fn is_empty(&self) -> bool {
        self.base.is_none() && self.sign.is_none() && self.length.is_none()
    }

    fn finish(self) -> Option<Qualified> {
        let scalar = match (self.base.map(|base| base.ty), self.length) {
            (_, None) if self.sign.is_none() => return self.base,
            (Some(Ty::Basic(Primitive::Double, 1)), Some(LONG)) if self.sign.is_none() => return self.base,
            (Some(Ty::CHAR), None) => Primitive::Char,
            (None | Some(Ty::INT), None) => Primitive::Int,
            (None | Some(Ty::INT), Some(SHORT)) => Primitive::Short,
            (None | Some(Ty::INT), Some(_)) => Primitive::Long,
            _ => return None,
        };
        Some(Ty::of(Primitive::of(scalar.scalar(), self.sign != Some(UNSIGNED))?).into())
    }
}

fn access_named(word: Name) -> Option<ImageAccess> {
    match word {
        READ_ONLY => Some(ImageAccess::ReadOnly),
        WRITE_ONLY => Some(ImageAccess::WriteOnly),
        READ_WRITE => Some(ImageAccess::ReadWrite),
        _ => None,
    }
}

impl Parser<'_> {
    pub(super) fn starts_type(&self, token: Token) -> bool {
        token.name.is_specifier() || self.typedef(token).is_some() || self.is_generic_space(token)
    }

    fn is_generic_space(&self, token: Token) -> bool {
        self.check.has_generic && matches!(token.name, GENERIC_SPACE | GENERIC_SPACE_RESERVED)
    }

    /// Reads one qualifier, if one comes next.
    pub(super) fn qualifier(&mut self, into: &mut Qualifiers) -> Checked<bool> {
        match self.peek().name {
            CONST => into.is_const = true,
            VOLATILE => into.is_volatile = true,
            RESTRICT => into.is_restrict = true,
            READ_ONLY | WRITE_ONLY | READ_WRITE => {}
            GLOBAL => self.set_space(into, Some(Space::Global))?,
            LOCAL => self.set_space(into, Some(Space::Local))?,
            CONSTANT => self.set_space(into, Some(Space::Constant))?,
            PRIVATE => self.set_space(into, Some(Space::Private))?,
            _ if self.is_generic_space(self.peek()) => self.set_space(into, None)?,
            _ => return Ok(false),
        }
        self.advance();
        Ok(true)
    }

    /// `None` is the generic space.
    fn set_space(&mut self, qualifiers: &mut Qualifiers, space: Option<Space>) -> Checked<()> {
        if qualifiers.space.is_some() && qualifiers.named_space() != space {
            return Err(self.error(self.peek().at, "a type has only one address space"));
        }
        *qualifiers = Qualifiers { space, ..*qualifiers }.generic();
        Ok(())
    }

    pub(super) fn specifiers(&mut self, attributes: Attributes) -> Checked<Specifiers> {
        let start = self.peek();
        let mut found = Specifiers {
            ty: Ty::INT.into(),
            storage: None,
            is_inline: false,
            is_kernel: false,
            attributes,
            alias: None,
        };
        let mut words = TypeWords::default();
        let mut qualifiers = Qualifiers::default();
        let mut access = None;
        loop {
            self.attributes(&mut found.attributes)?;
            if let Some(named) = access_named(self.peek().name)
                && access.replace(named).is_some_and(|earlier| earlier != named)
            {
                return Err(self.error(self.peek().at, "a type has only one access qualifier"));
            }
            if !self.qualifier(&mut qualifiers)?
                && !self.type_word(&mut words, &mut found)?
                && !self.storage(&mut found)?
            {
                break;
            }
        }
        if words.is_empty() {
            return Err(match self.peek() {
                token if token.is_identifier() && self.peek_ahead(1).name == LPAREN && start.name != token.name => {
                    self.error_about(token, "`{}` needs a type before it")
                }
                token if token.is_identifier() => self.unknown_name(token, "type"),
                _ => self.expected("a type"),
            });
        }
        let base = words.finish().ok_or_else(|| self.error(start.at, "these words do not make a type"))?;
        found.ty = base;
        if let (Primitive::Image(shape, _), Some(access)) = (base.ty.primitive(), access) {
            found.ty.ty = Ty::of(Primitive::Image(shape, access));
        }
        found.ty.qualifiers = base.qualifiers.joined(qualifiers);
        found.ty.qualifiers.is_restrict |= qualifiers.is_restrict;
        if qualifiers.space.is_some() {
            self.set_space(&mut found.ty.qualifiers, qualifiers.named_space())?;
        }
        found.ty = self.vectorized(found.ty, &found.attributes)?;
        found.attributes.vector = None;
        Ok(found)
    }

    fn storage(&mut self, into: &mut Specifiers) -> Checked<bool> {
        let token = self.peek();
        match token.name {
            TYPEDEF | EXTERN | STATIC if into.storage.is_none_or(|old| old == token.name) => {
                into.storage = Some(token.name)
            }
            TYPEDEF | EXTERN | STATIC => return Err(self.error(token.at, "a declaration has only one storage class")),
            INLINE => into.is_inline = true,
            KERNEL => into.is_kernel = true,
            AUTO | REGISTER | NORETURN | EXTENSION => {}
            ALIGNAS => {
                self.advance();
                let align = self.parenthesized(|this| match this.starts_type(this.peek()) {
                    true => this.type_name().map(|ty| this.check.program.types.align(ty)),
                    false => this.alignment(),
                })?;
                into.attributes.align = into.attributes.align.max(align);
                return Ok(true);
            }
            _ => return Ok(false),
        }
        self.advance();
        Ok(true)
    }

    fn type_word(&mut self, words: &mut TypeWords, found: &mut Specifiers) -> Checked<bool> {
        let token = self.peek();
        let is_word = (VOID.index()..=TYPEOF.index()).contains(&token.name.index());
        let typedef = self.typedef(token).filter(|_| words.is_empty());
        if !is_word && typedef.is_none() {
            return Ok(false);
        }
        self.advance();
        let clashes = match token.name {
            SIGNED | UNSIGNED => words.sign.replace(token.name).is_some_and(|old| old != token.name),
            SHORT | LONG => words.length.replace(token.name).is_some_and(|old| old != token.name),
            _ => {
                let base = match (token.name, typedef) {
                    (_, Some(ty)) => {
                        found.alias = Some(Alias::Typedef(token.name));
                        ty
                    }
                    (STRUCT | UNION, _) => self.record(token.name == UNION)?.into(),
                    (ENUM, _) => {
                        found.alias =
                            Some(self.peek()).filter(|tag| tag.is_identifier()).map(|tag| Alias::Enum(tag.name));
                        self.enumeration()?.into()
                    }
                    (TYPEOF, _) => self.parenthesized(Self::type_or_expression)?,
                    _ => self.builtin_type(self.check.names.bytes(token.name)).unwrap_or(Ty::INT).into(),
                };
                words.base.replace(base).is_some()
            }
        };
        if clashes { Err(self.error_about(token, "`{}` does not go with the type before it")) } else { Ok(true) }
    }

    /// The operand of `typeof`.
    fn type_or_expression(&mut self) -> Checked<Qualified> {
        if self.starts_type(self.peek()) {
            return self.type_name();
        }
        let mut ty = self.unevaluated(Self::expression)?;
        // So that `typeof(*p)` can declare a variable.
        if std::mem::take(&mut ty.qualifiers.is_generic) {
            ty.qualifiers.space = None;
        }
        Ok(ty)
    }

    pub(super) fn type_name(&mut self) -> Checked<Qualified> {
        let specifiers = self.specifiers(Attributes::default())?;
        let declarator = self.declarator(&specifiers)?;
        match declarator.name {
            Some(name) => Err(self.error_about(name, "expected only a type, but found the name `{}`")),
            None if declarator.params.is_some() => Err(self.error(declarator.at, "function types are not allowed")),
            None => Ok(declarator.ty),
        }
    }
}

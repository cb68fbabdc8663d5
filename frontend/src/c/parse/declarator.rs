//! Declarators: the pointers, arrays and parameter lists around a name.

use quadrille_ir::Space;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Parser;
use super::attribute::Attributes;
use super::scope::Binding;
use super::specifier::{Alias, Specifiers};
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Token, word::*};
use crate::c::types::{Array, Layout, Qualified, Qualifiers, Ty};

pub struct Declarator {
    pub name: Option<Token>,
    pub at: Location,
    /// The result, for a function.
    pub ty: Qualified,
    pub params: Option<Vec<Param>>,
    /// With those of the specifiers.
    pub attributes: Attributes,
}

#[derive(Clone)]
pub struct Param {
    pub name: Option<Token>,
    pub at: Location,
    pub ty: Qualified,
    /// How the type was named, and whether the parameter is a pointer to that.
    pub alias: Option<(Alias, bool)>,
}

enum Derivation {
    Pointer(Qualifiers),
    Array(Option<u32>),
    Function(Vec<Param>),
}

/// In the order in which they apply to the specifiers' type.
type Derivations = SmallVec<[Derivation; 2]>;

impl Parser<'_> {
    /// A declarator with or without a name.
    pub(super) fn declarator(&mut self, specifiers: &Specifiers) -> Checked<Declarator> {
        let attributes = specifiers.attributes.clone();
        let mut declarator = Declarator { name: None, at: self.peek().at, ty: specifiers.ty, params: None, attributes };
        if let Some(Alias::Typedef(name)) = specifiers.alias
            && let Some(Binding::FunctionTypedef(_, index)) = self.bindings.get(name)
        {
            self.count_copies(self.parameter_lists[index].len(), declarator.at)?;
            declarator.params = Some(self.parameter_lists[index].clone());
        }
        let derivations = self.derivations(&mut declarator)?;
        declarator.ty = self.vectorized(declarator.ty, &declarator.attributes)?;
        for derivation in derivations {
            if declarator.params.is_some() {
                return Err(self.error(declarator.at, "function pointers are not allowed"));
            }
            self.refuse_image(declarator.ty.ty, declarator.at)?;
            match derivation {
                Derivation::Pointer(qualifiers) => {
                    declarator.ty = Qualified { ty: self.declared_pointer(declarator.ty), qualifiers };
                }
                Derivation::Array(length) => declarator.ty.ty = self.array_of(declarator.ty, length, declarator.at)?,
                Derivation::Function(params) => declarator.params = Some(params),
            }
        }
        Ok(declarator)
    }

    /// For every use of a type but that of a parameter.
    pub(super) fn refuse_image(&mut self, ty: Ty, at: Location) -> Checked<()> {
        if ty.is_image() { Err(self.error(at, "an image can only be a function's parameter")) } else { Ok(()) }
    }

    fn declared_pointer(&mut self, Qualified { ty, qualifiers }: Qualified) -> Ty {
        let qualifiers = if self.check.has_generic { qualifiers.generic() } else { qualifiers };
        self.check.program.types.pointer_to(Qualified { ty, qualifiers })
    }

    pub(super) fn array_of(&mut self, element: Qualified, length: Option<u32>, at: Location) -> Checked<Ty> {
        let Layout { bytes, .. } = self.check.at(at).layout(element.ty)?;
        self.type_size(u64::from(bytes) * u64::from(length.unwrap_or(0)), at)?;
        let types = &mut self.check.program.types;
        let element_layout = Layout { bytes, align: types.align(element) };
        Ok(types.array(Array { element: element.ty, element_layout, length }))
    }

    fn derivations(&mut self, into: &mut Declarator) -> Checked<Derivations> {
        let mut derivations = Derivations::new();
        self.attributes(&mut into.attributes)?;
        while self.eat(STAR) {
            let mut qualifiers = Qualifiers::default();
            while self.attributes(&mut into.attributes).and_then(|()| self.qualifier(&mut qualifiers))? {}
            derivations.push(Derivation::Pointer(qualifiers));
        }
        let mut inner = Derivations::new();
        let (token, next) = (self.peek(), self.peek_ahead(1));
        match token.name {
            AMPERSAND | AND_AND => return Err(self.error(token.at, "references are C++, which is not supported")),
            LPAREN if next.name == CARET => return Err(self.error(token.at, "blocks are not supported")),
            LPAREN if next.name != RPAREN && !self.starts_type(next) => {
                inner = self.parenthesized(|this| this.derivations(into))?;
            }
            _ if token.is_identifier() => (into.name, into.at) = (Some(self.advance()), token.at),
            _ => {}
        }
        let pointers = derivations.len();
        loop {
            if self.eat(LBRACKET) {
                derivations.push(Derivation::Array(self.nested(Self::array_length)?));
            } else if let Some(names) = self.identifier_list() {
                derivations
                    .push(Derivation::Function(self.nested(|this| this.scoped(|this| this.old_style_params(&names)))?));
            } else if self.is(LPAREN) {
                let is_printf = into.name.is_some_and(|name| name.name == PRINTF);
                let params = self.parenthesized(|this| this.scoped(|this| this.params(is_printf)))?;
                derivations.push(Derivation::Function(params));
            } else {
                break;
            }
        }
        self.attributes(&mut into.attributes)?;
        derivations[pointers..].reverse();
        derivations.extend(inner);
        Ok(derivations)
    }

    /// What follows `[`.
    fn array_length(&mut self) -> Checked<Option<u32>> {
        while self.eat(STATIC) || self.qualifier(&mut Qualifiers::default())? {}
        if self.eat(RBRACKET) {
            return Ok(None);
        }
        let at = self.peek().at;
        let length = self.assignment()?;
        let length = self.check.value(length)?;
        let length = match self.check.try_integer(length) {
            None => return Err(self.error(at, "an array's length must be a constant integer")),
            Some(..0) => return Err(self.error(at, "an array's length cannot be negative")),
            Some(length) => length as u64,
        };
        self.type_size(length, at)?;
        self.expect(RBRACKET).map(|()| Some(length as u32))
    }

    fn params(&mut self, may_be_variadic: bool) -> Checked<Vec<Param>> {
        let mut params = Vec::new();
        while !params.is_empty() || !self.is(RPAREN) {
            if self.eat(ELLIPSIS) {
                let at = self.tokens[self.position - 1].at;
                return if may_be_variadic {
                    Ok(params)
                } else {
                    Err(self.error(at, "variadic functions are not allowed"))
                };
            }
            let param = self.specifiers(Attributes::default()).and_then(|specifiers| self.param(&specifiers))?;
            if param.ty.ty == Ty::VOID && param.name.is_none() && params.is_empty() {
                break;
            }
            params.push(param);
            if !self.eat(COMMA) {
                break;
            }
        }
        Ok(params)
    }

    /// Reads the `(a, b)` of an old-style definition, which declarations follow.
    fn identifier_list(&mut self) -> Option<Vec<Token>> {
        let mut names = Vec::new();
        loop {
            let (separator, next) = (self.peek_ahead(2 * names.len()).name, self.peek_ahead(2 * names.len() + 1));
            if separator == RPAREN && !names.is_empty() && self.starts_type(next) && next.name != ATTRIBUTE {
                self.position += 2 * names.len() + 1;
                return Some(names);
            }
            let is_separated = separator == if names.is_empty() { LPAREN } else { COMMA };
            names.push(Some(next).filter(|&name| is_separated && name.is_identifier() && !self.starts_type(name))?);
        }
    }

    fn old_style_params(&mut self, names: &[Token]) -> Checked<Vec<Param>> {
        let mut declared = FxHashMap::default();
        while !self.is(LBRACE) {
            let specifiers = self.specifiers(Attributes::default())?;
            loop {
                let param = self.param(&specifiers)?;
                declared.insert(param.name.map(|name| name.name), param);
                if !self.eat(COMMA) {
                    break self.expect(SEMICOLON)?;
                }
            }
        }
        let param = |&name: &Token| {
            declared.remove(&Some(name.name)).ok_or_else(|| self.error_about(name, "`{}` needs a type"))
        };
        names.iter().map(param).collect()
    }

    fn param(&mut self, specifiers: &Specifiers) -> Checked<Param> {
        let Declarator { name, at, mut ty, params, .. } = self.declarator(specifiers)?;
        if let Some(array) = self.check.program.types.as_array(ty.ty) {
            ty = self.declared_pointer(Qualified { ty: array.element, ..ty }).into();
        }
        let types = &self.check.program.types;
        let points_to_alias = types.pointee(ty.ty).is_some_and(|pointee| pointee.ty == specifiers.ty.ty);
        let alias = specifiers.alias.filter(|_| points_to_alias || ty.ty == specifiers.ty.ty);
        let problem = match ty.qualifiers.space() {
            _ if params.is_some() => "function pointers are not allowed",
            _ if specifiers.storage.is_some() => "a parameter cannot have a storage class",
            Space::Private => {
                return Ok(Param { name, at, ty, alias: alias.map(|alias| (alias, points_to_alias)) });
            }
            _ => "a parameter itself is private: only what it points to can have an address space",
        };
        Err(self.error(at, problem))
    }
}

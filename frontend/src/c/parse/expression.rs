//! Expressions.

use quadrille_ir::Space;
use smallvec::SmallVec;

use super::Parser;
use super::scope::Binding;
use crate::builtins::Primitive;
use crate::c::check::Argument;
use crate::c::limits::{EXPRESSION_DEPTH, OBJECT_SIZE};
use crate::c::literal;
use crate::c::report::{Checked, Reported};
use crate::c::source::Location;
use crate::c::token::{Kind, Name, Token, word::*};
use crate::c::tree::{Data, ExprId, ExprKind};
use crate::c::types::{Qualified, Qualifiers, Ty};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Checked<ExprId> {
        let mut expr = self.assignment()?;
        while self.is(COMMA) {
            let (at, second) = (self.advance().at, self.assignment()?);
            expr = self.check.at(at).sequence(expr, second)?;
        }
        Ok(expr)
    }

    /// An integer constant expression.
    pub(super) fn integer(&mut self) -> Checked<i128> {
        let expr = self.conditional()?;
        self.check.integer(expr)
    }

    /// The type of an expression that will not run.
    pub(super) fn unevaluated(&mut self, parse: impl FnOnce(&mut Self) -> Checked<ExprId>) -> Checked<Qualified> {
        let calls = self.check.calls.len();
        let expr = self.nested(parse)?;
        self.check.calls.truncate(calls);
        Ok(self.check.program.exprs[expr].qualified())
    }

    /// Expressions with commas between, up to but not including `closer`.
    pub(super) fn comma_list(&mut self, closer: Name) -> Checked<SmallVec<[ExprId; 16]>> {
        let mut exprs = SmallVec::new();
        while !self.is(closer) || closer == RPAREN {
            exprs.push(self.assignment()?);
            if !self.eat(COMMA) {
                break;
            }
        }
        Ok(exprs)
    }

    pub(super) fn assignment(&mut self) -> Checked<ExprId> {
        let left = self.conditional()?;
        let compound = self.peek().name.without_assignment();
        if compound.is_none() && !self.is(ASSIGN) {
            return Ok(left);
        }
        let (at, right) = (self.advance().at, self.nested(Self::assignment)?);
        match compound {
            Some(operator) => self.check.at(at).update(operator, left, right, false),
            None => self.check.at(at).assign(left, right),
        }
    }

    /// A chain of `?:` is read in a loop, so that a long one is not deep.
    fn conditional(&mut self) -> Checked<ExprId> {
        let mut arms = Vec::new();
        let mut last = self.binary(1)?;
        while self.is(QUESTION) {
            let at = self.advance().at;
            let first = (!self.is(COLON)).then(|| self.nested(Self::expression)).transpose()?;
            self.expect(COLON)?;
            arms.push((at, last, first));
            self.check.report.within(EXPRESSION_DEPTH, arms.len(), at)?;
            last = self.binary(1)?;
        }
        arms.into_iter()
            .try_rfold(last, |second, (at, condition, first)| self.check.at(at).conditional(condition, first, second))
    }

    fn binary(&mut self, weakest: u8) -> Checked<ExprId> {
        let mut left = self.unary()?;
        while self.peek().name.precedence() >= weakest {
            let operator = self.advance();
            let right = self.binary(operator.name.precedence() + 1)?;
            left = self.check.at(operator.at).binary(operator.name, left, right)?;
        }
        Ok(left)
    }

    fn starts_parenthesized_type(&self) -> bool {
        self.is(LPAREN) && self.starts_type(self.peek_ahead(1))
    }

    /// A unary or cast expression.
    fn unary(&mut self) -> Checked<ExprId> {
        let Token { name, at, .. } = self.peek();
        match name {
            PLUS | MINUS | TILDE | NOT | STAR | AMPERSAND | INCREMENT | DECREMENT | EXTENSION => {
                self.advance();
                let operand = self.nested(Self::unary)?;
                match name {
                    EXTENSION => Ok(operand),
                    STAR => self.check.at(at).deref(operand),
                    AMPERSAND => self.check.at(at).address_of(operand),
                    INCREMENT | DECREMENT => self.increment(name, operand, at, false),
                    _ => self.check.at(at).unary(name, operand),
                }
            }
            SIZEOF | ALIGNOF | VEC_STEP => self.measure(),
            _ if self.starts_parenthesized_type() => self.nested(Self::cast),
            _ => self.primary().and_then(|primary| self.postfix(primary)),
        }
    }

    fn increment(&mut self, operator: Name, place: ExprId, at: Location, is_postfix: bool) -> Checked<ExprId> {
        let one = self.check.at(at).constant(Ty::CHAR, 1);
        self.check.update(if operator == INCREMENT { PLUS } else { MINUS }, place, one, is_postfix)
    }

    /// `sizeof`, `_Alignof` or `vec_step`.
    fn measure(&mut self) -> Checked<ExprId> {
        let keyword = self.advance();
        let at = self.peek().at;
        let named = self.starts_parenthesized_type().then(|| self.parenthesized(Self::type_name)).transpose()?;
        let mut variable_align = 0;
        let ty = match named {
            Some(ty) if self.is(LBRACE) => {
                self.unevaluated(|this| this.compound_literal(ty, at).and_then(|it| this.postfix(it)))?
            }
            Some(ty) => ty,
            None => self.unevaluated(|this| {
                let operand = this.unary()?;
                if let ExprKind::Variable(id) = this.check.program.exprs[operand].kind {
                    variable_align = this.check.program.variables[id].align;
                }
                Ok(operand)
            })?,
        };
        let check = self.check.at(keyword.at);
        let size_t = check.program.types.size_t();
        let (result, value) = match keyword.name {
            VEC_STEP if ty.ty.is_aggregate() => return Err(check.error("`vec_step` takes a scalar or vector")),
            VEC_STEP => (Ty::INT, ty.ty.width().next_power_of_two().into()),
            _ if ty.ty == Ty::VOID => (size_t, 1),
            SIZEOF => (size_t, check.layout(ty.ty)?.bytes.into()),
            _ => (size_t, check.program.types.align(ty).max(variable_align).into()),
        };
        Ok(check.constant(result, value))
    }

    /// A cast, vector literal or compound literal.
    fn cast(&mut self) -> Checked<ExprId> {
        let at = self.advance().at;
        let ty = self.type_name()?;
        self.expect(RPAREN)?;
        let is_list = self.is(LPAREN) && !self.starts_parenthesized_type() && self.peek_ahead(1).name != LBRACE;
        let literal = if self.is(LBRACE) {
            self.compound_literal(ty, at)?
        } else if ty.ty.is_vector() && is_list {
            let parts = self.parenthesized(|this| this.comma_list(RPAREN))?;
            self.check.at(at).vector(ty.ty, &parts, false)?
        } else {
            let operand = self.unary()?;
            return self.check.at(at).cast(operand, ty.ty);
        };
        self.postfix(literal)
    }

    fn compound_literal(&mut self, mut ty: Qualified, at: Location) -> Checked<ExprId> {
        let is_static = self.is_static_context || ty.qualifiers.space == Some(Space::Constant);
        ty.qualifiers = Qualifiers { space: is_static.then_some(Space::Constant), is_generic: false, ..ty.qualifiers };
        let id = self.add_variable(NOTHING, ty, at);
        let tallest = std::mem::take(&mut self.check.tallest);
        let literal = match self.initialize(id)? {
            None => self.check.at(at).variable(id),
            Some(statement) => {
                let body = self.check.program.bodies.push(vec![statement]);
                self.check.at(at).literal(id, body)
            }
        };
        self.check.tallest = self.check.tallest.max(tallest);
        Ok(literal)
    }

    fn postfix(&mut self, mut expr: ExprId) -> Checked<ExprId> {
        while !self.check.report.is_fatal {
            let Token { name, at, .. } = self.peek();
            if !matches!(name, LBRACKET | DOT | ARROW | INCREMENT | DECREMENT | LPAREN) {
                return Ok(expr);
            }
            self.advance();
            expr = match name {
                LBRACKET => {
                    let index = self.nested(Self::expression)?;
                    self.expect(RBRACKET)?;
                    self.check.at(at).subscript(expr, index)?
                }
                DOT => self.member(expr)?,
                ARROW => self.check.at(at).deref(expr).and_then(|base| self.member(base))?,
                LPAREN => {
                    return Err(self.error(at, format!("cannot call `{}`", self.check.spell(self.check.ty(expr)))));
                }
                _ => self.increment(name, expr, at, true)?,
            };
        }
        Err(Reported)
    }

    fn member(&mut self, base: ExprId) -> Checked<ExprId> {
        let name = self.identifier()?;
        self.check.at(name.at).member(base, name.name)
    }

    fn is_callable(&self, token: Token) -> bool {
        token.is_identifier() && matches!(self.bindings.get(token.name), None | Some(Binding::Function))
    }

    fn primary(&mut self) -> Checked<ExprId> {
        let token = self.peek();
        self.check.at = token.at;
        self.check.enables_double = self.double_switches.partition_point(|&start| start <= self.position) % 2 == 1;
        let constant = match (token.kind, token.name) {
            (Kind::Number, name) => {
                self.advance();
                return self.check.number(name);
            }
            (Kind::Character, name) => {
                literal::character(self.check.names.bytes(name)).map(|it| (Primitive::Int, it as u64))
            }
            (_, TRUE | FALSE) => Ok((Primitive::Bool, (token.name == TRUE).into())),
            (Kind::String, _) => return self.string_bytes().and_then(|bytes| self.string(bytes, token.at)),
            (_, LPAREN) => return self.in_parentheses(),
            (_, GENERIC) => return self.generic(),
            _ if token.is_identifier() => return self.named(),
            _ => return Err(self.expected("an expression")),
        };
        let (primitive, bits) = constant.map_err(|message| self.error(token.at, message))?;
        self.advance();
        Ok(self.check.constant(Ty::of(primitive), bits))
    }

    fn in_parentheses(&mut self) -> Checked<ExprId> {
        let inside = self.peek_ahead(1);
        let is_callee =
            self.is_callable(inside) && (self.peek_ahead(2).name, self.peek_ahead(3).name) == (RPAREN, LPAREN);
        if is_callee && self.check.is_function(inside.name) {
            self.position += 3;
            return self.call(inside);
        }
        self.parenthesized(if inside.name == LBRACE { Self::statement_expression } else { Self::expression })
    }

    fn named(&mut self) -> Checked<ExprId> {
        let token = self.advance();
        match self.bindings.get(token.name) {
            Some(Binding::Variable(id)) => Ok(self.check.variable(id)),
            Some(Binding::Enumerator(ty, bits)) => Ok(self.check.constant(ty, bits)),
            Some(Binding::Typedef(_) | Binding::FunctionTypedef(..)) => {
                Err(self.error_about(token, "expected an expression, but `{}` is a type"))
            }
            _ if self.is(LPAREN) => self.call(token),
            _ => match (self.check.names.bytes(token.name), &self.flow) {
                (b"__func__" | b"__FUNCTION__" | b"__PRETTY_FUNCTION__", Some(flow)) => {
                    let name = self.check.names.bytes(flow.name).to_vec();
                    self.check.spend_constant_bytes(name.len() as u32)?;
                    self.string(name, token.at)
                }
                _ => Err(self.unknown_name(token, "name")),
            },
        }
    }

    fn call(&mut self, callee: Token) -> Checked<ExprId> {
        let spelling = self.check.names.bytes(callee.name);
        let reinterpreted = spelling.strip_prefix(b"as_").and_then(|name| self.builtin_type(name));
        let takes_types = spelling.starts_with(b"__");
        if spelling == b"__builtin_offsetof" {
            return self.parenthesized(Self::offset_of);
        } else if spelling == b"asm" || self.spoiled.contains(&callee.name) && !self.check.is_function(callee.name) {
            return Err(self.unknown_name(callee, "function"));
        }
        let mut arguments = SmallVec::<[Argument; 8]>::new();
        self.parenthesized(|this| {
            while arguments.is_empty() && !this.is(RPAREN) || !arguments.is_empty() && this.eat(COMMA) {
                arguments.push(match takes_types && this.starts_type(this.peek()) {
                    true => Argument::Type(this.type_name()?.ty),
                    false => Argument::Expr(this.assignment()?),
                });
            }
            Ok(())
        })?;
        match reinterpreted.filter(|_| !self.check.functions.contains_key(&callee.name)) {
            Some(ty) => self.check.at(callee.at).call_as(callee.name, ty, &arguments),
            None => self.check.at(callee.at).call(callee.name, &arguments),
        }
    }

    fn offset_of(&mut self) -> Checked<ExprId> {
        let ty = self.type_name()?;
        self.expect(COMMA)?;
        let pointer = self.check.program.types.pointer_to(ty);
        let null = self.check.constant(pointer, 0);
        let whole = self.check.deref(null)?;
        let part = self.member(whole).and_then(|first| self.postfix(first))?;
        let address = self.check.address_of(part)?;
        let size_t = self.check.program.types.size_t();
        let offset = self.check.cast(address, size_t)?;
        Ok(self.check.try_integer(offset).map_or(offset, |known| self.check.constant(size_t, known as u64)))
    }

    fn generic(&mut self) -> Checked<ExprId> {
        let at = self.advance().at;
        self.parenthesized(|this| {
            let ty = this.unevaluated(|this| this.assignment().and_then(|expr| this.check.value(expr)))?.ty;
            let (mut matching, mut default) = (None, None);
            while this.eat(COMMA) {
                let named = (!this.eat(DEFAULT)).then(|| this.type_name()).transpose()?;
                this.expect(COLON)?;
                let expr = Some(this.assignment()?);
                match named {
                    Some(named) if named.ty == ty => matching = expr,
                    Some(_) => {}
                    None => default = expr,
                }
            }
            matching
                .or(default)
                .ok_or_else(|| this.error(at, format!("`_Generic` has no case for `{}`", this.check.spell(ty))))
        })
    }

    /// Adjacent string literals, joined, without a NUL.
    pub(super) fn string_bytes(&mut self) -> Checked<Vec<u8>> {
        if self.peek().kind != Kind::String {
            return Err(self.expected("a string"));
        }
        let mut bytes = Vec::new();
        while self.peek().kind == Kind::String {
            let token = self.advance();
            let part = literal::unquote(self.check.names.bytes(token.name))
                .map_err(|message| self.error(token.at, message))?;
            bytes.extend_from_slice(&part);
            self.check.at(token.at).spend_constant_bytes(part.len() as u32)?;
            self.check.report.within(OBJECT_SIZE, bytes.len() + 1, token.at)?;
        }
        Ok(bytes)
    }

    fn string(&mut self, mut bytes: Vec<u8>, at: Location) -> Checked<ExprId> {
        bytes.push(0);
        let ty = self.array_of(Ty::CHAR.into(), Some(bytes.len() as u32), at)?;
        let qualifiers = Qualifiers { space: Some(Space::Constant), ..Qualifiers::default() };
        let id = self.add_variable(NOTHING, Qualified { ty, qualifiers }, at);
        self.check.program.variables[id].data = Some(Data { bytes, ..Data::default() });
        Ok(self.check.at(at).variable(id))
    }
}

//! Statements. Control flow becomes labels and jumps as it is read.

use std::ops::Range;

use cranelift_entity::EntityRef;
use quadrille_ir::Unroll;
use rustc_hash::FxHashMap;

use super::Parser;
use super::attribute::Attributes;
use crate::c::report::Checked;
use crate::c::token::{Kind, Name, Token, word::*};
use crate::c::tree::{Case, ExprId, Label, Statement, VariableId};
use crate::c::types::Ty;

struct Switch {
    ty: Ty,
    cases: Vec<Case>,
    default: Option<Label>,
    /// How many variables the program had before it.
    outer_variables: usize,
}

struct NamedLabel {
    label: Label,
    /// Once it is placed, the statement expression that it is in, if any.
    region: Option<Option<usize>>,
}

/// The state of the function that is being defined.
pub struct Flow {
    pub name: Name,
    pub is_kernel: bool,
    pub body: Vec<Statement>,
    /// The initialised variables in scope, whose initialisers a label here could bypass.
    pub fixed: Vec<VariableId>,
    result: Ty,
    labels: usize,
    break_to: Option<Label>,
    continue_to: Option<Label>,
    switch: Option<Switch>,
    named: FxHashMap<Name, NamedLabel>,
    /// The token after each `goto`.
    gotos: Vec<usize>,
    /// The tokens of each statement expression, and the one that is open.
    regions: Vec<Range<usize>>,
    region: Option<usize>,
}

impl Flow {
    pub fn new(name: Name, result: Ty, is_kernel: bool) -> Self {
        Self {
            name,
            is_kernel,
            body: Vec::new(),
            fixed: Vec::new(),
            result,
            labels: 0,
            break_to: None,
            continue_to: None,
            switch: None,
            named: FxHashMap::default(),
            gotos: Vec::new(),
            regions: Vec::new(),
            region: None,
        }
    }

    /// Removes from `fixed` a variable that came after the program's first `older`.
    pub fn pop_fixed(&mut self, older: usize) -> Option<VariableId> {
        self.fixed.pop_if(|variable| variable.index() >= older)
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        Label::new(self.labels - 1)
    }

    fn named_label(&mut self, name: Name) -> &mut NamedLabel {
        let label = self.label();
        self.named.entry(name).or_insert(NamedLabel { label, region: None })
    }
}

impl Parser<'_> {
    fn flow(&mut self) -> &mut Flow {
        self.flow.as_mut().expect("statements are only parsed within a function")
    }

    fn emit(&mut self, statement: Statement) {
        self.flow().body.push(statement);
    }

    fn labels<const N: usize>(&mut self) -> [Label; N] {
        std::array::from_fn(|_| self.flow().label())
    }

    /// The braces of a block, in the current scope. Returns the expression of a last expression statement.
    pub(super) fn block_items(&mut self) -> Checked<Option<ExprId>> {
        self.expect(LBRACE)?;
        let contracts = self.check.contracts;
        let mut last = None;
        while !self.eat(RBRACE) {
            if self.peek().kind == Kind::End {
                return Err(self.expected("`}`"));
            }
            last = self.recovering(Self::statement)?.flatten();
        }
        self.check.contracts = contracts;
        Ok(last)
    }

    /// The braces within `({ ... })`.
    pub(super) fn statement_expression(&mut self) -> Checked<ExprId> {
        let (at, start) = (self.peek().at, self.position);
        let Some(flow) = &mut self.flow else { return Err(self.error(at, "a statement expression needs a function")) };
        let region = flow.regions.len();
        flow.regions.push(start..start);
        let outer = (std::mem::take(&mut flow.body), flow.switch.take(), flow.region.replace(region));
        let tallest = std::mem::take(&mut self.check.tallest);
        let last = self.scoped(Self::block_items);
        let end = self.position;
        let flow = self.flow();
        flow.regions[region].end = end;
        let mut body = std::mem::replace(&mut flow.body, outer.0);
        (flow.switch, flow.region) = (outer.1, outer.2);
        let result = last?.inspect(|_| body.truncate(body.len() - 1));
        let result = result.unwrap_or_else(|| self.check.constant(Ty::VOID, 0));
        let body = self.check.program.bodies.push(body);
        let block = self.check.at(at).block(body, result);
        self.check.tallest = self.check.tallest.max(tallest);
        Ok(block)
    }

    pub(super) fn check_gotos(&mut self) -> Checked<()> {
        for position in std::mem::take(&mut self.flow().gotos) {
            let token = self.tokens[position];
            let flow = self.flow();
            let region = flow.named_label(token.name).region;
            match region {
                None => _ = self.error_about(token, "there is no label `{}` in this function"),
                Some(Some(region)) if !flow.regions[region].contains(&position) => {
                    self.error(token.at, "cannot jump into a statement expression");
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// The body of a loop or branch.
    fn substatement(&mut self) -> Checked<()> {
        if self.is(RBRACE) {
            return Err(self.expected("a statement"));
        }
        self.scoped(Self::statement).map(drop)
    }

    /// A statement or declaration with its labels. Returns the expression of an expression statement.
    fn statement(&mut self) -> Checked<Option<ExprId>> {
        let mut attributes = Attributes::default();
        while self.attributes(&mut attributes).and_then(|()| self.label())? {}
        let token = self.peek();
        match token.name {
            // After a pragma or label, a block may end.
            RBRACE => {}
            SEMICOLON => _ = self.advance(),
            LBRACE => _ = self.nested(|this| this.scoped(Self::block_items))?,
            IF => self.nested(Self::if_statement)?,
            WHILE | FOR => self.nested(|this| this.scoped(|this| this.for_statement(attributes.unroll)))?,
            DO => self.nested(|this| this.do_statement(attributes.unroll))?,
            SWITCH => self.nested(Self::switch_statement)?,
            BREAK | CONTINUE | GOTO | RETURN => self.jump()?,
            _ => return self.simple_statement(attributes),
        }
        Ok(None)
    }

    /// A declaration or an expression, and its semicolon.
    fn simple_statement(&mut self, attributes: Attributes) -> Checked<Option<ExprId>> {
        while self.eat(EXTENSION) {}
        let (token, next) = (self.peek(), self.peek_ahead(1));
        let is_unknown_type =
            token.is_identifier() && next.kind == Kind::Word && self.bindings.get(token.name).is_none();
        if self.starts_type(token) || is_unknown_type || token.name == STATIC_ASSERT {
            return self.declaration(attributes).map(|()| None);
        }
        let value = self.full_expression()?;
        self.emit(Statement::Evaluate(value));
        self.expect(SEMICOLON).map(|()| Some(value))
    }

    fn full_expression(&mut self) -> Checked<ExprId> {
        let expr = self.expression()?;
        self.check.value(expr)
    }

    fn condition(&mut self) -> Checked<ExprId> {
        let at = self.peek().at;
        let expr = self.expression()?;
        self.check.at(at).condition(expr)
    }

    /// Reads one label, if one comes next.
    fn label(&mut self) -> Checked<bool> {
        let token = self.peek();
        let is_named = token.is_identifier() && self.peek_ahead(1).name == COLON && self.peek_ahead(2).name != COLON;
        if !is_named && !matches!(token.name, CASE | DEFAULT) {
            return Ok(false);
        }
        self.advance();
        let (label, outer_variables) = if is_named { (self.place_named_label(token)?, 0) } else { self.case(token)? };
        self.emit(Statement::Label(label));
        while let Some(bypassed) = self.flow().pop_fixed(outer_variables) {
            self.check.program.variables[bypassed].is_fixed = false;
        }
        self.expect(COLON).map(|()| true)
    }

    fn place_named_label(&mut self, name: Token) -> Checked<Label> {
        let region = self.flow().region;
        let named = self.flow().named_label(name.name);
        match named.region.replace(region) {
            None => Ok(named.label),
            Some(_) => Err(self.error_about(name, "there is already a label `{}`")),
        }
    }

    /// What follows `case` or `default`. Also returns how many variables are outside the switch.
    fn case(&mut self, keyword: Token) -> Checked<(Label, usize)> {
        let [label] = self.labels();
        let Some(Switch { ty, outer_variables, .. }) = self.flow().switch else {
            return Err(self.error_about(keyword, "this `{}` is not in a `switch`"));
        };
        let mut range = None;
        if keyword.name == CASE {
            let low = self.case_value(ty)?;
            range = Some((low, if self.eat(ELLIPSIS) { self.case_value(ty)? } else { low }));
        }
        match (&mut self.flow().switch, range) {
            (Some(switch), Some((low, high))) => {
                switch.cases.extend((low <= high).then_some(Case { low, high, label, at: keyword.at }))
            }
            (Some(Switch { default: default @ None, .. }), None) => *default = Some(label),
            _ => return Err(self.error(keyword.at, "this `switch` already has a `default`")),
        }
        Ok((label, outer_variables))
    }

    fn case_value(&mut self, ty: Ty) -> Checked<i128> {
        let value = self.integer()?;
        let constant = self.check.constant(ty, value as u64);
        self.check.integer(constant)
    }

    /// An `if` and all the `else if`s that follow, so that a long chain is not deep.
    fn if_statement(&mut self) -> Checked<()> {
        let [end] = self.labels();
        let mut is_first = true;
        while self.eat(IF) {
            let condition = self.parenthesized(Self::condition)?;
            let [then, otherwise] = self.labels();
            self.emit(Statement::Branch(condition, [then, otherwise]));
            self.emit(Statement::Label(then));
            self.substatement()?;
            let has_else = self.eat(ELSE);
            if has_else || !is_first {
                self.emit(Statement::Goto(end));
            }
            self.emit(Statement::Label(otherwise));
            match has_else {
                false if is_first => return Ok(()),
                false => break,
                true if self.is(IF) => is_first = false,
                true => {
                    self.substatement()?;
                    break;
                }
            }
        }
        self.emit(Statement::Label(end));
        Ok(())
    }

    fn loop_body(&mut self, break_to: Label, continue_to: Label) -> Checked<()> {
        let flow = self.flow();
        let outer = (flow.break_to.replace(break_to), flow.continue_to.replace(continue_to));
        let parsed = self.substatement();
        let flow = self.flow();
        (flow.break_to, flow.continue_to) = outer;
        self.emit(Statement::Label(continue_to));
        parsed
    }

    /// `for` or `while`.
    fn for_statement(&mut self, unroll: Unroll) -> Checked<()> {
        let is_for = self.advance().name == FOR;
        self.expect(LPAREN)?;
        if is_for && !self.eat(SEMICOLON) {
            self.simple_statement(Attributes::default())?;
        }
        let [head, body, next, end] = self.labels();
        self.emit(Statement::LoopHead(head, unroll));
        if !is_for || !self.is(SEMICOLON) {
            let condition = self.condition()?;
            self.emit(Statement::Branch(condition, [body, end]));
            self.emit(Statement::Label(body));
        }
        if is_for {
            self.expect(SEMICOLON)?;
        }
        let step = (is_for && !self.is(RPAREN)).then(|| self.full_expression()).transpose()?;
        self.expect(RPAREN)?;
        self.loop_body(end, next)?;
        self.flow()
            .body
            .extend(step.map(Statement::Evaluate).into_iter().chain([Statement::Goto(head), Statement::Label(end)]));
        Ok(())
    }

    fn do_statement(&mut self, unroll: Unroll) -> Checked<()> {
        self.advance();
        let [head, next, end] = self.labels();
        self.emit(Statement::LoopHead(head, unroll));
        self.loop_body(end, next)?;
        self.expect(WHILE)?;
        let condition = self.parenthesized(Self::condition)?;
        self.emit(Statement::Branch(condition, [head, end]));
        self.emit(Statement::Label(end));
        self.expect(SEMICOLON)
    }

    fn switch_statement(&mut self) -> Checked<()> {
        let at = self.advance().at;
        let value = self.parenthesized(Self::full_expression)?;
        let ty = self.check.ty(value);
        if !ty.is_scalar_integer() {
            return Err(self.error(at, format!("`switch` takes an integer, not `{}`", self.check.spell(ty))));
        }
        let value = self.check.promote(value);
        let (ty, [end]) = (self.check.ty(value), self.labels());
        let outer_variables = self.check.program.variables.len();
        let flow = self.flow();
        let index = flow.body.len();
        flow.body.push(Statement::Goto(end));
        let switch = Switch { ty, cases: Vec::new(), default: None, outer_variables };
        let outer = (flow.break_to.replace(end), flow.switch.replace(switch));
        let parsed = self.substatement();
        let flow = self.flow();
        flow.break_to = outer.0;
        let (mut cases, default) =
            std::mem::replace(&mut flow.switch, outer.1).map(|it| (it.cases, it.default)).unwrap_or_default();
        parsed?;
        cases.sort_by_key(|case| case.low);
        if let Some(pair) = cases.windows(2).find(|pair| pair[0].high >= pair[1].low) {
            self.error(pair[0].at.max(pair[1].at), format!("this `switch` already has a case for {}", pair[1].low));
        }
        self.flow().body[index] = Statement::Switch(value, cases, default.unwrap_or(end));
        self.emit(Statement::Label(end));
        Ok(())
    }

    fn jump(&mut self) -> Checked<()> {
        let keyword = self.advance();
        let target = match keyword.name {
            RETURN => return self.return_statement(keyword),
            BREAK => self.flow().break_to,
            CONTINUE => self.flow().continue_to,
            _ => {
                let (position, name) = (self.position, self.identifier()?);
                self.flow().gotos.push(position);
                Some(self.flow().named_label(name.name).label)
            }
        };
        let target = target.ok_or_else(|| self.error_about(keyword, "this `{}` is not in a loop"))?;
        self.emit(Statement::Goto(target));
        self.expect(SEMICOLON)
    }

    fn return_statement(&mut self, keyword: Token) -> Checked<()> {
        let (at, result) = (self.peek().at, self.flow().result);
        let value = (!self.is(SEMICOLON)).then(|| self.full_expression()).transpose()?;
        let value = match value {
            None if result != Ty::VOID => return Err(self.error(keyword.at, "this function must return a value")),
            None => None,
            Some(value) if result == Ty::VOID && self.check.ty(value) != Ty::VOID => {
                return Err(self.error(at, "a `void` function cannot return a value"));
            }
            Some(value) => Some(self.check.at(at).coerce(value, result)?),
        };
        self.emit(Statement::Return(value));
        self.expect(SEMICOLON)
    }
}

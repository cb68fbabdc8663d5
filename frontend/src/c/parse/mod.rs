//! A recursive-descent parser that checks each construct as it reads it.
//!
//! An error abandons the statement or declaration that it is in, and parsing goes on after that.

mod attribute;
mod declaration;
mod declarator;
mod expression;
mod function;
mod initializer;
mod record;
mod scope;
mod specifier;
mod statement;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::attribute::is_attribute;
use self::declarator::Param;
use self::scope::{Binding, Scoped, Tag};
use self::statement::Flow;
use super::check::Checker;
use super::limits::{NESTING, PROGRAM_SIZE};
use super::preprocess::Preprocessed;
use super::report::{Checked, Reported};
use super::source::Location;
use super::token::{Kind, Name, Token, word::*};
use super::tree::{Program, VariableId};
use crate::builtins::Overload;

/// What is being parsed.
pub enum Dialect<'a> {
    Program,
    /// A file of the library, for the signatures that it adds to this table. Bodies are skipped.
    LibrarySignatures(&'a mut BTreeMap<String, Vec<Overload>>),
    /// A file of the library. Its static names get this prefix.
    Library(&'a str),
}

struct Parser<'a> {
    tokens: &'a [Token],
    double_switches: &'a [usize],
    position: usize,
    check: Checker<'a>,
    dialect: Dialect<'a>,
    allows_pointer_to_pointer: bool,
    bindings: Scoped<Binding>,
    tags: Scoped<Tag>,
    parameter_lists: Vec<Vec<Param>>,
    /// Variables with linkage.
    externals: FxHashMap<Name, VariableId>,
    /// Names in constructs that had errors. That they are undeclared is no news.
    spoiled: FxHashSet<Name>,
    /// The function that is being defined.
    flow: Option<Flow>,
    /// Whether compound literals live in constant memory.
    is_static_context: bool,
    /// The greatest alignment of members that `#pragma pack` allows.
    packing: Option<u16>,
    /// What has been copied with no token of its own: see [`Parser::count_copies`].
    copies: usize,
    depth: usize,
}

pub fn parse<'a>(text: &'a Preprocessed, check: Checker<'a>, dialect: Dialect<'a>, is_cl2: bool) -> Checked<Program> {
    let Preprocessed { tokens, double_switches } = text;
    let mut parser = Parser {
        tokens,
        double_switches,
        position: 0,
        check,
        dialect,
        allows_pointer_to_pointer: is_cl2,
        bindings: Scoped::default(),
        tags: Scoped::default(),
        parameter_lists: Vec::new(),
        externals: FxHashMap::default(),
        spoiled: FxHashSet::default(),
        flow: None,
        is_static_context: true,
        packing: None,
        copies: 0,
        depth: 0,
    };
    parser.bind_builtin_types();
    parser.scoped(|parser| {
        while parser.peek().kind != Kind::End {
            let start = parser.position;
            parser.recovering(Parser::external_declaration)?;
            parser.position = parser.position.max(start + 1).min(tokens.len() - 1);
        }
        Ok(())
    })?;
    if parser.check.report.status().is_ok() {
        parser.check.check_calls();
    }
    parser.check.report.status().map(|()| parser.check.program)
}

impl Parser<'_> {
    fn peek(&self) -> Token {
        self.tokens[self.position]
    }

    fn peek_ahead(&self, distance: usize) -> Token {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn is(&self, name: Name) -> bool {
        self.peek().name == name
    }

    fn advance(&mut self) -> Token {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    fn eat(&mut self, name: Name) -> bool {
        let is_there = self.is(name);
        self.position += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, name: Name) -> Checked<()> {
        if self.eat(name) { Ok(()) } else { Err(self.expected(&format!("`{}`", self.check.names.text(name)))) }
    }

    fn identifier(&mut self) -> Checked<Token> {
        if self.peek().is_identifier() { Ok(self.advance()) } else { Err(self.expected("a name")) }
    }

    fn error(&mut self, at: Location, text: impl Into<String>) -> Reported {
        self.check.report.error(at, text)
    }

    /// An error whose text has the token's spelling in place of `{}`.
    fn error_about(&mut self, token: Token, text: &str) -> Reported {
        self.error(token.at, text.replace("{}", &self.check.names.text(token.name)))
    }

    fn expected(&mut self, what: &str) -> Reported {
        let token = self.peek();
        let found = self.check.names.text(token.name);
        let message = match token.kind {
            Kind::End => format!("expected {what} after this, but the program ends"),
            Kind::Stray if found.starts_with(['"', '\'']) => "this quote is never closed".into(),
            Kind::Stray => format!("the character `{}` cannot appear here", found.escape_debug()),
            _ if token.name == COLON && self.peek_ahead(1).name == COLON => {
                "`::` is C++, which is not supported".into()
            }
            _ if token.name == ASM => "inline assembly is not supported".into(),
            _ if what == "`;`" => {
                let message = format!("expected `;` after this, but found `{found}`");
                return self.error(self.tokens[self.position.saturating_sub(1)].at, message);
            }
            _ => format!("expected {what}, but found `{found}`"),
        };
        self.error(token.at, message)
    }

    /// Parses something that may hold more of its own kind.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.check.report.within(NESTING, self.depth + 1, self.peek().at)?;
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Bounds what a few tokens can multiply: a range's values, an anonymous record's names, a typedef's parameters.
    fn count_copies(&mut self, count: usize, at: Location) -> Checked<()> {
        self.copies = self.copies.saturating_add(count);
        self.check.report.within(PROGRAM_SIZE, self.copies, at)
    }

    fn parenthesized<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.expect(LPAREN)?;
        let inside = self.nested(parse)?;
        self.expect(RPAREN).map(|()| inside)
    }

    /// Passes one token, or a whole group if it opens one.
    fn skip_group(&mut self) {
        let mut open = 0usize;
        loop {
            match self.advance().name {
                LPAREN | LBRACKET | LBRACE => open += 1,
                RPAREN | RBRACKET | RBRACE => open = open.saturating_sub(1),
                _ => {}
            }
            if open == 0 || self.peek().kind == Kind::End {
                return;
            }
        }
    }

    /// Parses a statement or declaration, or skips it after an error. Fails only if nothing more can be parsed.
    fn recovering<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<Option<T>> {
        let start = self.position;
        let parsed = parse(self);
        if self.check.report.is_fatal || parsed.is_err() && self.peek().kind == Kind::End {
            return Err(Reported);
        }
        if parsed.is_err() {
            self.skip_statement(start);
            self.spoil_declared_names(start);
        }
        Ok(parsed.ok())
    }

    /// Moves to the end of the statement that began at `start` and failed at the current token.
    fn skip_statement(&mut self, start: usize) {
        let failed_at = std::mem::replace(&mut self.position, start);
        let mut in_header = false;
        while !matches!(self.peek().name, RBRACE | NOTHING) {
            let (name, before) = (self.peek().name, self.tokens[self.position.saturating_sub(1)].name);
            if name == LBRACE || name == LPAREN && in_header {
                self.skip_group();
            } else {
                self.position += 1;
            }
            in_header = name == FOR;
            let is_body = name == LBRACE && matches!(before, RPAREN | ELSE) && !self.is(SEMICOLON);
            if (name == SEMICOLON || is_body) && self.position >= failed_at && !self.is(ELSE) {
                break;
            }
        }
        self.position = self.position.max(failed_at);
    }

    /// A name after a type, `*` or `,` may have been meant as a declaration.
    fn spoil_declared_names(&mut self, start: usize) {
        for pair in self.tokens[start..self.position].windows(2) {
            if pair[0].kind == Kind::Word && pair[0].name != RETURN || matches!(pair[0].name, STAR | COMMA | RBRACE) {
                self.spoiled.insert(pair[1].name);
            }
        }
    }
}

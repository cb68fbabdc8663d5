//! Reads directives and skips conditional text.

use super::Preprocessor;
use crate::c::limits::{NESTING, PROGRAM_LENGTH};
use crate::c::literal;
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Kind, Token, word::*};

/// An open `#if`.
pub struct Conditional {
    pub at: Location,
    /// One of its groups has been chosen, or none can be.
    is_settled: bool,
    has_else: bool,
}

impl Preprocessor<'_> {
    /// Obeys the line after `#`, and then skips whatever conditionals leave out.
    pub(super) fn directive(&mut self) {
        let mut skipping = false;
        while let Ok(name) = self.lex() {
            match self.conditional(name, skipping) {
                Ok(Some(skips)) => skipping = skips,
                Ok(None) if skipping => {}
                // After an error, which is in the report, the next line is as good a place to go on as any.
                Ok(None) => _ = self.unconditional(name),
                Err(_) => {}
            }
            if !skipping || self.report.is_fatal || !self.skip_to_directive() {
                return;
            }
        }
    }

    /// Reads past the next `#` that starts a line, if the file has one.
    fn skip_to_directive(&mut self) -> bool {
        loop {
            let at_line_start = self.input.at_line_start;
            if !at_line_start {
                self.input.lexer.rest_of_line();
            }
            match self.lex() {
                Ok(Token { name: HASH, .. }) if at_line_start => return true,
                Ok(Token { kind: Kind::End, .. }) | Err(_) => return false,
                Ok(_) => {}
            }
        }
    }

    /// The rest of the directive.
    pub(super) fn line(&mut self) -> Checked<Vec<Token>> {
        let mut tokens = Vec::new();
        loop {
            match self.lex()? {
                Token { kind: Kind::Newline | Kind::End, .. } => return Ok(tokens),
                token => {
                    tokens.push(token);
                    self.report.within(PROGRAM_LENGTH, tokens.len() + 1, token.at)?;
                }
            }
        }
    }

    /// If the directive is a conditional one, says whether the text after it is skipped.
    fn conditional(&mut self, name: Token, skipping: bool) -> Checked<Option<bool>> {
        let spelling = self.names.bytes(name.name);
        let (opens, is_else, closes) = (spelling.starts_with(b"if"), spelling == b"else", spelling == b"endif");
        let wants_defined = match spelling {
            b"ifdef" | b"elifdef" => Some(true),
            b"ifndef" | b"elifndef" => Some(false),
            b"if" | b"elif" | b"else" | b"endif" => None,
            _ => return Ok(None),
        };
        let line = self.line()?;
        if opens {
            self.report.within(NESTING, self.input.conditionals.len() + 1, name.at)?;
            self.input.conditionals.push(Conditional { at: name.at, is_settled: skipping, has_else: false });
            self.input.skipped_conditionals += usize::from(skipping);
        }
        let Some(mut open) = self.input.conditionals.pop() else {
            return Err(self.report.error(name.at, format!("`#{}` has no `#if`", self.names.text(name.name))));
        };
        if closes {
            let is_inner = self.input.skipped_conditionals > 0;
            self.input.skipped_conditionals -= usize::from(is_inner);
            return Ok(Some(is_inner));
        }
        if open.has_else {
            self.report.error(name.at, format!("`#{}` comes after `#else`", self.names.text(name.name)));
        }
        let holds = match wants_defined {
            _ if open.is_settled => Ok(false),
            _ if is_else => Ok(true),
            Some(wanted) => self.macro_name(name, &line).map(|it| self.macros.get(it.name).is_some() == wanted),
            None => self.condition(&line, name.at),
        };
        let holds = holds.unwrap_or(false);
        open.is_settled |= holds;
        open.has_else |= is_else;
        self.input.conditionals.push(open);
        Ok(Some(!holds))
    }

    fn macro_name(&mut self, directive: Token, line: &[Token]) -> Checked<Token> {
        match line.first() {
            Some(&name) if name.kind == Kind::Word && name.name != DEFINED => Ok(name),
            other => Err(self.report.error(other.unwrap_or(&directive).at, "expected a macro name")),
        }
    }

    fn unconditional(&mut self, directive: Token) -> Checked<()> {
        match self.names.bytes(directive.name) {
            b"" => {}
            b"include" => self.include(directive.at)?,
            b"define" => {
                let line = self.line()?;
                let name = self.macro_name(directive, &line)?;
                self.define(name, &line[1..])?;
            }
            b"undef" => {
                let line = self.line()?;
                let name = self.macro_name(directive, &line)?;
                self.macros.set(name.name, None);
            }
            b"pragma" => {
                let line = self.line()?;
                self.pragma(&line, directive.at)?;
            }
            b"line" => self.renumber(None, directive.at)?,
            _ if directive.kind == Kind::Number => self.renumber(Some(directive), directive.at)?,
            other => {
                let text = String::from_utf8_lossy(self.input.lexer.rest_of_line().trim_ascii());
                match other {
                    b"error" => _ = self.report.error(directive.at, format!("#error {text}")),
                    b"warning" => self.report.warning(directive.at, format!("#warning {text}")),
                    b"ident" => {}
                    _ => {
                        let message = format!("unknown directive `#{}`", self.names.text(directive.name));
                        self.report.error(directive.at, message);
                    }
                }
            }
        }
        Ok(())
    }

    /// `#line`, or the marker that another preprocessor leaves, whose number has been read.
    fn renumber(&mut self, marker: Option<Token>, at: Location) -> Checked<()> {
        let line: Vec<_> = marker.into_iter().chain(self.line()?).collect();
        let line = self.expand_all(&line, at)?;
        let number = line.first().and_then(|token| self.names.text(token.name).parse::<i32>().ok());
        let Some(number) = number else { return Err(self.report.error(at, "`#line` needs a line number")) };
        let name = line.get(1).filter(|token| token.kind == Kind::String);
        let name = name.and_then(|token| literal::unquote(self.names.bytes(token.name)).ok());
        let end = Location(self.input.lexer.location().0 - 1);
        self.sources.renumber(end, number as u32, name.map(|name| String::from_utf8_lossy(&name).into()));
        Ok(())
    }
}

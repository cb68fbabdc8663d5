//! Pragmas. Those that the parser needs go on as tokens, and unknown ones are dropped.

use super::Preprocessor;
use crate::c::lexer::Lexer;
use crate::c::literal;
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Kind, Name, Token, word::*};

impl Preprocessor<'_> {
    /// `_Pragma("...")`.
    pub(super) fn pragma_operator(&mut self, operand: &[Token], at: Location) -> Checked<()> {
        let operand = self.expand_all(operand, at)?;
        let text = match operand[..] {
            [Token { kind: Kind::String, .. }] => literal::unquote(&self.spell(&operand, at)?).ok(),
            _ => None,
        };
        let Some(text) = text else { return Err(self.report.fatal(at, "`_Pragma` takes one string literal")) };
        let mut lexer = Lexer::new(text.into(), 0);
        let tokens = std::iter::repeat_with(|| Token { at, ..lexer.next(self.names) });
        let line: Vec<_> = tokens.take_while(|token| token.name != NOTHING).collect();
        self.pragma(&line, at)
    }

    pub(super) fn pragma(&mut self, line: &[Token], at: Location) -> Checked<()> {
        let words: Vec<_> = line.iter().take(6).map(|token| self.names.text(token.name).into_owned()).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let one = [Token::new(Kind::Number, ONE, at)];
        match words[..] {
            ["once"] => _ = self.included_once.insert(self.input.file),
            ["unroll", ..] => self.pass_on_with(PRAGMA_UNROLL, &line[1..], at),
            ["nounroll"] | ["clang", "loop", "unroll", "(", "disable", ")"] => {
                self.pass_on_with(PRAGMA_UNROLL, &one, at)
            }
            ["clang", "loop", "unroll", "(", "full" | "enable", ")"] => self.pass_on_with(PRAGMA_UNROLL, &[], at),
            ["clang", "loop", "unroll_count", "(", _, ")"] => self.pass_on_with(PRAGMA_UNROLL, &line[4..5], at),
            ["pack", "(", ..] => self.pack(&words[2..], &line[2..], at),
            ["OPENCL" | "STDC", "FP_CONTRACT", ..] => match words[2..] {
                ["ON"] => self.pass_on(CONTRACT_ON, at),
                ["OFF"] => self.pass_on(CONTRACT_OFF, at),
                ["DEFAULT"] => self.pass_on(CONTRACT_DEFAULT, at),
                _ => self.report.warning(at, "`FP_CONTRACT` takes `ON`, `OFF` or `DEFAULT`"),
            },
            // `double` and `printf` work whether or not the device reports them.
            ["OPENCL", "EXTENSION", "cl_khr_fp64", ":", "enable"] => self.pass_on(DOUBLE_ON, at),
            ["OPENCL", "EXTENSION", "cl_khr_fp64" | "all", ":", "disable"] => self.pass_on(DOUBLE_OFF, at),
            ["OPENCL", "EXTENSION", name, ":", "enable"] => {
                let is_built_in = matches!(name, "cl_amd_printf" | "cl_intel_printf" | "all");
                if !is_built_in && !self.environment.has_extension(name) {
                    self.report.warning(line[2].at, format!("the device does not have the extension `{name}`"));
                }
            }
            [action @ ("push_macro" | "pop_macro"), "(", quoted, ")"] => {
                let name = self.names.intern(quoted.trim_matches('"').as_bytes());
                if action == "push_macro" { self.macros.save(name) } else { self.macros.restore(name) }
            }
            _ => {}
        }
        Ok(())
    }

    /// `pack(N)`, `pack()`, `pack(push)`, `pack(push, N)` or `pack(pop)`, after the parenthesis.
    fn pack(&mut self, words: &[&str], tokens: &[Token], at: Location) {
        match words {
            ["push", ..] => self.packing.push(self.packing.last().copied().flatten()),
            ["pop", ..] => _ = self.packing.pop(),
            _ => {}
        }
        let operand = tokens.iter().rev().nth(1).copied();
        if !matches!(words, ["push" | "pop", ")"]) {
            self.packing.pop();
            self.packing.push(operand);
        }
        let current = self.packing.last().copied().flatten();
        self.pass_on_with(PRAGMA_PACK, current.as_slice(), at);
    }

    fn pass_on(&mut self, name: Name, at: Location) {
        self.pending.push(Token::new(Kind::Punctuator, name, at));
    }

    /// Passes on the pragma's own token and then its operand in parentheses.
    fn pass_on_with(&mut self, name: Name, operand: &[Token], at: Location) {
        self.pass_on(RPAREN, at);
        self.pending.extend(operand.iter().rev());
        self.pass_on(LPAREN, at);
        self.pass_on(name, at);
    }
}

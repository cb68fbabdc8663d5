//! Macro expansion.
//!
//! A replacement goes back on the input, followed by a marker. The macro is disabled until the marker is read, and
//! its name, if read before that, stays inert for good.

use std::ops::Range;

use smallvec::SmallVec;

use super::Preprocessor;
use super::macros::{Macro, Role, Special};
use crate::c::lexer::scan;
use crate::c::limits::{MACRO_EXPANSION, NESTING};
use crate::c::report::Checked;
use crate::c::source::Location;
use crate::c::token::{Kind, Token, word::*};

/// A paste may make a new name, which takes the memory of this many tokens.
const PASTE_WORK: usize = 6;
/// Later stages read a literal's text at each use, so a long one counts as several tokens.
const BYTES_AS_A_TOKEN: usize = 32;

/// The arguments of one invocation, as ranges of `tokens`.
#[derive(Default)]
struct Arguments {
    tokens: Vec<Token>,
    written: SmallVec<[Range<usize>; 8]>,
    expanded: SmallVec<[Option<Range<usize>>; 8]>,
}

impl Preprocessor<'_> {
    pub(super) fn next_expanded(&mut self) -> Checked<Token> {
        loop {
            let token = self.next_raw()?;
            let Some(definition) = self.macros.get(token.name).filter(|_| !token.is_inert) else { return Ok(token) };
            if self.macros.is_expanding(token.name) {
                return Ok(Token { is_inert: true, ..token });
            }
            let definition = definition.clone();
            let mut arguments = Arguments::default();
            if let Some(special) = definition.special {
                self.expand_special(special, token)?;
                continue;
            } else if definition.parameters.is_some() {
                let next = self.next_raw()?;
                if next.name != LPAREN {
                    self.pending.push(next);
                    return Ok(token);
                }
                arguments = self.arguments(token, &definition)?;
            }
            self.replace(token, &definition, arguments)?;
        }
    }

    /// Expands tokens apart from what follows them.
    pub(super) fn expand_all(&mut self, tokens: &[Token], at: Location) -> Checked<Vec<Token>> {
        self.push_apart(tokens, at);
        let mut expanded = Vec::new();
        self.expand_to_end(&mut expanded, at)?;
        Ok(expanded)
    }

    pub(super) fn push_apart(&mut self, tokens: &[Token], at: Location) {
        self.pending.push(Token::new(Kind::End, NOTHING, at));
        self.pending.extend(tokens.iter().rev());
    }

    fn expand_to_end(&mut self, into: &mut Vec<Token>, at: Location) -> Checked<()> {
        self.depth += 1;
        self.report.within(NESTING, self.depth, at)?;
        loop {
            match self.next_expanded()? {
                Token { kind: Kind::End, .. } => break,
                token => into.push(token),
            }
            self.spend(1, at)?;
        }
        self.depth -= 1;
        Ok(())
    }

    pub(super) fn spend(&mut self, work: usize, at: Location) -> Checked<()> {
        self.expansion_work += work;
        self.report.within(MACRO_EXPANSION, self.expansion_work, at)
    }

    /// Reads the arguments that follow `(`.
    fn arguments(&mut self, name: Token, definition: &Macro) -> Checked<Arguments> {
        let wanted = definition.parameters.unwrap_or(1);
        let mut arguments = Arguments::default();
        let (mut start, mut open) = (0, 0usize);
        loop {
            let mut token = self.next_raw()?;
            self.spend(1, name.at)?;
            let takes_commas = definition.is_variadic && arguments.written.len() + 1 == wanted;
            match token.name {
                _ if token.kind == Kind::End => {
                    let message = format!("the arguments of macro `{}` are never closed", self.names.text(name.name));
                    return Err(self.report.fatal(name.at, message));
                }
                RPAREN if open == 0 => break,
                COMMA if open == 0 && !takes_commas => {
                    arguments.written.push(start..arguments.tokens.len());
                    start = arguments.tokens.len();
                    continue;
                }
                LPAREN => open += 1,
                RPAREN => open -= 1,
                _ => token.is_inert |= self.macros.is_expanding(token.name),
            }
            arguments.tokens.push(token);
        }
        if wanted > 0 || start < arguments.tokens.len() || !arguments.written.is_empty() {
            arguments.written.push(start..arguments.tokens.len());
        }
        let given = arguments.written.len();
        if given != wanted && !(definition.is_variadic && given + 1 == wanted) {
            let message = format!("macro `{}` takes {wanted} arguments, not {given}", self.names.text(name.name));
            return Err(self.report.fatal(name.at, message));
        }
        arguments.written.resize(wanted, 0..0);
        arguments.expanded.resize(wanted, None);
        Ok(arguments)
    }

    fn expanded_argument(&mut self, arguments: &mut Arguments, index: usize, at: Location) -> Checked<Range<usize>> {
        if let Some(range) = &arguments.expanded[index] {
            return Ok(range.clone());
        }
        let mut range = arguments.written[index].clone();
        if arguments.tokens[range.clone()].iter().any(|token| self.macros.get(token.name).is_some()) {
            self.push_apart(&arguments.tokens[range], at);
            let start = arguments.tokens.len();
            self.expand_to_end(&mut arguments.tokens, at)?;
            range = start..arguments.tokens.len();
        }
        arguments.expanded[index] = Some(range.clone());
        Ok(range)
    }

    /// Puts the body on the input, with its arguments filled in. It takes the position of the macro's name.
    fn replace(&mut self, name: Token, definition: &Macro, mut arguments: Arguments) -> Checked<()> {
        let at = name.at;
        self.pending.push(Token::new(Kind::MacroEnd, name.name, at));
        let start = self.pending.len();
        let last_parameter = arguments.written.len().saturating_sub(1);
        // Whether the operand before a `##` gave any token.
        let mut has_left = false;
        let mut pieces = definition.body.iter().enumerate();
        let (mut paste_is_carried, mut after_space) = (false, false);
        while let Some((index, piece)) = pieces.next() {
            let is_pasted = piece.is_pasted | std::mem::take(&mut paste_is_carried);
            after_space = if is_pasted { after_space } else { piece.token.after_space };
            let mut single = [Token { at, ..piece.token }];
            let tokens = match piece.role {
                Role::Literal => &single[..],
                Role::Quoted(parameter) => {
                    single[0] = self.quote(&arguments.tokens[arguments.written[usize::from(parameter)].clone()], at)?;
                    &single[..]
                }
                Role::Argument(parameter) => {
                    let range = match is_pasted || definition.body.get(index + 1).is_some_and(|next| next.is_pasted) {
                        true => arguments.written[usize::from(parameter)].clone(),
                        false => self.expanded_argument(&mut arguments, parameter.into(), at)?,
                    };
                    &arguments.tokens[range]
                }
                Role::Optional(0) => &[],
                Role::Optional(length) => {
                    if self.expanded_argument(&mut arguments, last_parameter, at)?.is_empty() {
                        pieces.nth(length as usize - 1);
                    } else {
                        paste_is_carried = is_pasted;
                    }
                    &[]
                }
            };
            let spelled: usize = tokens.iter().map(|token| self.names.bytes(token.name).len()).sum();
            self.spend(tokens.len().max(1).max(spelled / BYTES_AS_A_TOKEN), at)?;
            let mut joins = is_pasted && has_left;
            let is_rest = definition.is_variadic && piece.role == Role::Argument(last_parameter as u16);
            if joins && is_rest && self.pending.last().is_some_and(|left| left.name == COMMA) {
                // `, ## __VA_ARGS__` only drops the comma before no arguments.
                self.pending.pop_if(|_| tokens.is_empty());
                (joins, after_space) = (false, tokens.first().is_some_and(|first| first.after_space));
            }
            has_left = joins || !tokens.is_empty();
            if let [first, rest @ ..] = tokens {
                match self.pending.pop_if(|_| joins) {
                    Some(left) => self.paste(left, *first, at)?,
                    None => self.pending.push(Token { after_space, ..*first }),
                }
                self.pending.extend_from_slice(rest);
            }
        }
        if let Some(first) = self.pending.get_mut(start) {
            first.after_space = name.after_space;
        }
        self.pending[start..].reverse();
        self.macros.set_expanding(name.name, true);
        Ok(())
    }

    fn paste(&mut self, left: Token, right: Token, at: Location) -> Checked<()> {
        let mut spelling = SmallVec::<[u8; 64]>::from_slice(self.names.bytes(left.name));
        spelling.extend_from_slice(self.names.bytes(right.name));
        self.spend(PASTE_WORK + spelling.len() / 8, at)?;
        let (kind, length, name) = scan(&spelling);
        if length != spelling.len() || kind == Kind::UnclosedComment {
            let message = format!("pasting gives `{}`, which is not a token", String::from_utf8_lossy(&spelling));
            return Err(self.report.fatal(at, message));
        }
        let name = name.unwrap_or_else(|| self.names.intern(&spelling));
        self.pending.push(Token { kind, name, is_inert: false, ..left });
        Ok(())
    }

    /// The tokens as text, with one space wherever the source had any.
    pub(super) fn spell(&mut self, tokens: &[Token], at: Location) -> Checked<Vec<u8>> {
        let mut text = Vec::new();
        for token in tokens {
            self.spend(self.names.bytes(token.name).len(), at)?;
            text.extend((token.after_space && !text.is_empty()).then_some(b' '));
            text.extend(self.names.bytes(token.name));
        }
        Ok(text)
    }

    fn quote(&mut self, tokens: &[Token], at: Location) -> Checked<Token> {
        let text = self.spell(tokens, at)?;
        let mut spelling = vec![b'"'];
        let mut rest = &text[..];
        while !rest.is_empty() {
            let (kind, length, _) = scan(rest);
            for &byte in &rest[..length] {
                let is_escaped = byte == b'"' || byte == b'\\' && matches!(kind, Kind::String | Kind::Character);
                spelling.extend(is_escaped.then_some(b'\\').into_iter().chain([byte]));
            }
            rest = &rest[length..];
        }
        spelling.push(b'"');
        Ok(Token::new(Kind::String, self.names.intern(&spelling), at))
    }

    fn expand_special(&mut self, special: Special, token: Token) -> Checked<()> {
        let at = token.at;
        let (kind, spelling) = match special {
            Special::Line => (Kind::Number, self.sources.place(at).line.to_string()),
            Special::File => {
                let file = self.sources.place(at).file;
                (Kind::String, format!("\"{}\"", file.replace('\\', "\\\\").replace('"', "\\\"")))
            }
            Special::Counter => {
                self.counter += 1;
                (Kind::Number, (self.counter - 1).to_string())
            }
            _ => {
                if self.next_raw()?.name != LPAREN {
                    return Err(self.report.fatal(at, format!("expected `(` after `{}`", self.names.text(token.name))));
                }
                let takes_anything = Macro { parameters: Some(1), is_variadic: true, ..Macro::default() };
                let operand = self.arguments(token, &takes_anything)?.tokens;
                if special == Special::Pragma {
                    return self.pragma_operator(&operand, at);
                }
                (Kind::Number, u8::from(self.has(special, &operand, at)?).to_string())
            }
        };
        self.spend(spelling.len(), at)?;
        self.pending.push(Token { kind, name: self.names.intern(spelling.as_bytes()), ..token });
        Ok(())
    }

    fn has(&mut self, question: Special, operand: &[Token], at: Location) -> Checked<bool> {
        if question == Special::HasInclude {
            let header = self.computed_header(operand, at)?;
            return Ok(self.find_header(&header, at)?.is_some());
        }
        let name = self.names.text(operand.first().map_or(NOTHING, |token| token.name));
        Ok(match question {
            Special::HasBuiltin => (self.vocabulary.has_builtin)(&name),
            Special::HasAttribute => (self.vocabulary.has_attribute)(&name),
            _ => matches!(&*name, "c_alignas" | "c_alignof" | "c_generic_selections" | "c_static_assert"),
        })
    }
}

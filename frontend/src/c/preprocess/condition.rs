//! The expressions of `#if`.

use super::Preprocessor;
use crate::builtins::Primitive;
use crate::c::limits::NESTING;
use crate::c::literal;
use crate::c::report::{Checked, Report};
use crate::c::source::Location;
use crate::c::token::{Kind, Name, Names, Token, word::*};

#[derive(Clone, Copy)]
struct Number {
    bits: u64,
    is_unsigned: bool,
}

impl From<bool> for Number {
    fn from(holds: bool) -> Self {
        Self { bits: holds.into(), is_unsigned: false }
    }
}

impl Preprocessor<'_> {
    pub(super) fn condition(&mut self, line: &[Token], at: Location) -> Checked<bool> {
        self.push_apart(line, at);
        let mut tokens = Vec::new();
        while tokens.last().is_none_or(|last: &Token| last.kind != Kind::End) {
            let token = self.next_expanded()?;
            tokens.push(if token.name == DEFINED { self.defined(token.at)? } else { token });
        }
        let mut evaluator = Evaluator { tokens: &tokens, names: self.names, report: self.report, depth: 0 };
        let value = evaluator.conditional(true)?;
        evaluator.expect(NOTHING, "an operator")?;
        Ok(value.bits != 0)
    }

    fn defined(&mut self, at: Location) -> Checked<Token> {
        let first = self.next_raw()?;
        let name = if first.name == LPAREN { self.next_raw()? } else { first };
        if name.kind != Kind::Word || first.name == LPAREN && self.next_raw()?.name != RPAREN {
            return Err(self.report.fatal(at, "`defined` needs a macro name"));
        }
        Ok(Token::new(Kind::Number, if self.macros.get(name.name).is_some() { ONE } else { ZERO }, at))
    }
}

/// In its methods, `is_live` is false within an operand that is not evaluated.
struct Evaluator<'a> {
    /// Never empty: the closing token stays.
    tokens: &'a [Token],
    names: &'a Names,
    report: &'a mut Report,
    depth: usize,
}

impl Evaluator<'_> {
    fn advance(&mut self) -> Token {
        let token = self.tokens[0];
        self.tokens = &self.tokens[usize::from(token.kind != Kind::End)..];
        token
    }

    fn expect(&mut self, name: Name, what: &str) -> Checked<()> {
        match self.advance() {
            token if token.name == name => Ok(()),
            token => Err(self.report.error(token.at, format!("expected {what} in this condition"))),
        }
    }

    fn nested(&mut self, parse: fn(&mut Self, bool) -> Checked<Number>, is_live: bool) -> Checked<Number> {
        self.depth += 1;
        self.report.within(NESTING, self.depth, self.tokens[0].at)?;
        let number = parse(self, is_live);
        self.depth -= 1;
        number
    }

    fn conditional(&mut self, is_live: bool) -> Checked<Number> {
        let condition = self.binary(1, is_live)?;
        if self.tokens[0].name != QUESTION {
            return Ok(condition);
        }
        self.advance();
        let holds = condition.bits != 0;
        let first = self.nested(Self::conditional, is_live && holds)?;
        self.expect(COLON, "`:`")?;
        let second = self.nested(Self::conditional, is_live && !holds)?;
        Ok(Number { is_unsigned: first.is_unsigned || second.is_unsigned, ..if holds { first } else { second } })
    }

    fn binary(&mut self, weakest: u8, is_live: bool) -> Checked<Number> {
        let mut left = self.unary(is_live)?;
        while self.tokens[0].name.precedence() >= weakest {
            let operator = self.advance();
            let is_decided = operator.name == if left.bits == 0 { AND_AND } else { OR_OR };
            let right = self.binary(operator.name.precedence() + 1, is_live && !is_decided)?;
            if is_live && right.bits == 0 && matches!(operator.name, SLASH | PERCENT) {
                return Err(self.report.error(operator.at, "division by zero in this condition"));
            }
            left = apply(operator.name, left, right);
        }
        Ok(left)
    }

    fn unary(&mut self, is_live: bool) -> Checked<Number> {
        let token = self.advance();
        let number = match (token.kind, token.name) {
            (_, LPAREN) => {
                let inner = self.nested(Self::conditional, is_live)?;
                return self.expect(RPAREN, "`)`").map(|()| inner);
            }
            (_, PLUS | MINUS | TILDE | NOT) => {
                let operand = self.nested(Self::unary, is_live)?;
                Ok(match token.name {
                    MINUS => Number { bits: operand.bits.wrapping_neg(), ..operand },
                    TILDE => Number { bits: !operand.bits, ..operand },
                    NOT => (operand.bits == 0).into(),
                    _ => operand,
                })
            }
            (Kind::Word, name) => Ok((name == TRUE).into()),
            (Kind::Character, name) => literal::character(self.names.bytes(name))
                .map(|value| Number { bits: i64::from(value) as u64, is_unsigned: false }),
            (Kind::Number, name) => {
                let text = self.names.text(name);
                literal::number(&text, Primitive::Double).and_then(|(primitive, bits)| match primitive.is_integer() {
                    true => Ok(Number { bits, is_unsigned: text.contains(['u', 'U']) || bits >> 63 != 0 }),
                    false => Err("a condition cannot use floating-point numbers".into()),
                })
            }
            _ => Err("expected a value in this condition".into()),
        };
        number.map_err(|message| self.report.error(token.at, message))
    }
}

fn apply(operator: Name, left: Number, right: Number) -> Number {
    let is_shift = matches!(operator, SHIFT_LEFT | SHIFT_RIGHT);
    let is_unsigned = left.is_unsigned || right.is_unsigned && !is_shift;
    let [a, b] = [left, right].map(|it| if is_unsigned { i128::from(it.bits) } else { i128::from(it.bits as i64) });
    let value = match operator {
        PLUS => a + b,
        MINUS => a - b,
        STAR => a.wrapping_mul(b),
        SLASH => a.checked_div(b).unwrap_or(0),
        PERCENT => a.checked_rem(b).unwrap_or(0),
        AMPERSAND => a & b,
        PIPE => a | b,
        CARET => a ^ b,
        SHIFT_LEFT => a << right.bits.min(64),
        SHIFT_RIGHT => a >> right.bits.min(64),
        LESS => return (a < b).into(),
        GREATER => return (a > b).into(),
        LESS_EQUAL => return (a <= b).into(),
        GREATER_EQUAL => return (a >= b).into(),
        EQUAL => return (a == b).into(),
        NOT_EQUAL => return (a != b).into(),
        AND_AND => return (a != 0 && b != 0).into(),
        _ => return (a != 0 || b != 0).into(),
    };
    Number { bits: value as u64, is_unsigned }
}

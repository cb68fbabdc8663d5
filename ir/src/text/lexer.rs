//! Reads the words, numbers and strings of one line. Each item of the text form has a line of its own.

use std::str::FromStr;

use cranelift_entity::EntityRef;

use super::names::{find_type, is_word_byte};
use crate::{Position, Type};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

pub type Parsed<T> = Result<T, ParseError>;

/// A name, and the number that tells it from others with the same spelling.
pub type Symbol = (String, Option<u32>);

/// What is left of a line.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    number: usize,
    rest: &'a str,
}

/// The lines that are neither blank nor comments.
pub fn lines(text: &str) -> Vec<Line<'_>> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    lines.map(|(line, number)| Line { number, rest: line.trim_start() }).filter(|line| !line.is_done()).collect()
}

/// The number in a name such as `v12`.
pub fn numbered(word: &str, prefix: &str) -> Option<usize> {
    let digits = word.strip_prefix(prefix).filter(|digits| *digits == "0" || !digits.starts_with('0'))?;
    digits.parse::<u32>().ok().filter(|&number| number < u32::MAX).map(|number| number as usize)
}

impl<'a> Line<'a> {
    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError { line: self.number, message: message.into() }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        let found: String = self.rest.chars().take(20).collect();
        self.error(format!("expected {what} at '{found}'"))
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty() || self.rest.starts_with(';')
    }

    pub fn finish(&self) -> Parsed<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    pub fn peek_word(&self) -> &'a str {
        &self.rest[..self.rest.bytes().take_while(|&byte| is_word_byte(byte)).count()]
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        match self.peek_word() {
            "" => Err(self.expected("a word")),
            word => Ok(self.take(word.len())),
        }
    }

    /// Takes this keyword or punctuation if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = if token.bytes().all(is_word_byte) { self.peek_word() == token } else { self.sees(token) };
        if found {
            self.take(token.len());
        }
        found
    }

    pub fn sees(&self, punctuation: &str) -> bool {
        self.rest.starts_with(punctuation)
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        let number = self.peek_word().parse().map_err(|_| self.expected("a number in range"))?;
        self.word().map(|_| number)
    }

    /// A number after a keyword.
    pub fn field<T: FromStr>(&mut self, keyword: &str) -> Parsed<T> {
        self.expect(keyword)?;
        self.number()
    }

    pub fn entity<T: EntityRef>(&mut self, prefix: &str) -> Parsed<T> {
        let number = numbered(self.peek_word(), prefix).ok_or_else(|| self.expected(&format!("{prefix}N")))?;
        self.word().map(|_| T::new(number))
    }

    pub fn ty(&mut self) -> Parsed<Type> {
        let ty = find_type(self.peek_word()).ok_or_else(|| self.expected("a type"))?;
        self.word().map(|_| ty)
    }

    /// The text of a constant.
    pub fn literal(&mut self) -> &'a str {
        self.take(self.rest.bytes().take_while(|&byte| is_word_byte(byte) || byte == b'-').count())
    }

    pub fn bytes(&mut self) -> Parsed<Vec<u8>> {
        let mut input = self.rest.strip_prefix('"').ok_or_else(|| self.expected("a string"))?.as_bytes();
        let mut bytes = Vec::new();
        loop {
            let (byte, rest) = match input {
                [b'"', rest @ ..] => {
                    self.take(self.rest.len() - rest.len());
                    return Ok(bytes);
                }
                [b'\\', b'n', rest @ ..] => (Some(b'\n'), rest),
                [b'\\', b'r', rest @ ..] => (Some(b'\r'), rest),
                [b'\\', b't', rest @ ..] => (Some(b'\t'), rest),
                [b'\\', b'x', high, low, rest @ ..] => {
                    let [high, low] = [high, low].map(|&digit| char::from(digit).to_digit(16));
                    (high.zip(low).map(|(high, low)| (high * 16 + low) as u8), rest)
                }
                [b'\\', byte @ (b'\\' | b'"' | b'\''), rest @ ..] => (Some(*byte), rest),
                [b'\\', ..] | [] => (None, input),
                [byte, rest @ ..] => (Some(*byte), rest),
            };
            bytes.push(byte.ok_or_else(|| self.error("a string has a bad escape or no end"))?);
            input = rest;
        }
    }

    pub fn string(&mut self) -> Parsed<String> {
        String::from_utf8(self.bytes()?).map_err(|_| self.error("a name is not UTF-8"))
    }

    pub fn symbol(&mut self) -> Parsed<Symbol> {
        self.expect("@")?;
        let name = if self.sees("\"") { self.string()? } else { self.word()?.into() };
        Ok((name, if self.eat("#") { Some(self.number()?) } else { None }))
    }

    pub fn position(&mut self) -> Parsed<Position> {
        if !self.eat("at") {
            return Ok(Position::NONE);
        }
        Ok(Position { file: self.entity("file")?, line: self.field(":")?, column: self.field(":")? })
    }

    /// Items between commas, in parentheses. There are none if no parenthesis follows.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        if self.eat("(") && !self.eat(")") {
            items.push(item(self)?);
            while !self.eat(")") {
                self.expect(",")?;
                items.push(item(self)?);
            }
        }
        Ok(items)
    }
}

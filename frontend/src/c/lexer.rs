//! Splits cleaned source text into preprocessing tokens.

use std::rc::Rc;

use super::literal;
use super::source::Location;
use super::token::{Kind, Name, Names, Token, word::*};

pub struct Lexer {
    text: Rc<[u8]>,
    start: u32,
    position: usize,
}

impl Lexer {
    pub fn new(text: Rc<[u8]>, start: u32) -> Self {
        Self { text, start, position: 0 }
    }

    pub fn location(&self) -> Location {
        Location(self.start + self.position as u32)
    }

    pub fn next(&mut self, names: &mut Names) -> Token {
        let blank = blank_length(&self.text[self.position..]);
        self.position += blank;
        let (at, rest) = (self.location(), &self.text[self.position..]);
        let (kind, length, name) = scan(rest);
        self.position += length;
        let name = name.unwrap_or_else(|| match &rest[..length] {
            word if kind == Kind::Word && word.contains(&b'\\') => {
                names.intern(&literal::unescape_all(word).unwrap_or_default())
            }
            spelling => names.intern(spelling),
        });
        Token { after_space: blank > 0, ..Token::new(kind, name, at) }
    }

    /// Reads up to the end of the line without interning, and returns what it passed.
    pub fn rest_of_line(&mut self) -> &[u8] {
        let from = self.position;
        loop {
            self.position += blank_length(&self.text[self.position..]);
            match scan(&self.text[self.position..]) {
                (Kind::Newline | Kind::End | Kind::UnclosedComment, ..) => return &self.text[from..self.position],
                (_, length, _) => self.position += length,
            }
        }
    }

    /// Reads `<name>` or `"name"`, in which no character is special, if that comes next.
    pub fn header_name(&mut self) -> Option<Vec<u8>> {
        let start = self.position + blank_length(&self.text[self.position..]);
        let rest = &self.text[start..];
        let closer = match rest.first()? {
            b'<' => b'>',
            b'"' => b'"',
            _ => return None,
        };
        let last = 1 + rest[1..].iter().position(|&byte| byte == closer || byte == b'\n')?;
        (rest[last] == closer).then(|| {
            self.position = start + last + 1;
            rest[..=last].to_vec()
        })
    }
}

/// The character that `bytes` starts with, if it is UTF-8.
fn first_character(bytes: &[u8]) -> Option<char> {
    bytes[..bytes.len().min(4)].utf8_chunks().next()?.valid().chars().next()
}

/// The length of the white space and closed comments at the start.
fn blank_length(text: &[u8]) -> usize {
    let mut length = 0;
    loop {
        length += match &text[length..] {
            [b' ' | b'\t' | 0x0b | 0x0c | 0 | 0x1a, ..] => 1,
            rest @ [b'/', b'/', ..] => rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len()),
            [b'/', b'*', rest @ ..] => match rest.windows(2).position(|pair| matches!(pair, b"*/")) {
                Some(inside) => inside + 4,
                None => return length,
            },
            rest @ [0x80..=0xff, ..] => match first_character(rest) {
                Some(it) if it.is_whitespace() || it == '\u{feff}' => it.len_utf8(),
                _ => return length,
            },
            _ => return length,
        };
    }
}

/// The character and length of the `\u` or `\U` escape at the start.
fn universal_character(text: &[u8]) -> Option<(char, usize)> {
    let length = match text.get(1)? {
        b'u' => 6,
        b'U' => 10,
        _ => return None,
    };
    let code =
        text.get(2..length)?.iter().try_fold(0, |code, &digit| Some(code << 4 | char::from(digit).to_digit(16)?))?;
    Some((char::from_u32(code)?, length))
}

fn word_length(text: &[u8]) -> usize {
    let mut length = 0;
    while length < text.len() {
        length += match text[length] {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' => 1,
            0x80.. => match first_character(&text[length..]) {
                Some(it) if it.is_alphanumeric() => it.len_utf8(),
                _ => break,
            },
            b'\\' => match universal_character(&text[length..]) {
                Some((it, spelled)) if it.is_alphanumeric() && !it.is_ascii() => spelled,
                _ => break,
            },
            _ => break,
        };
    }
    length
}

fn number_length(text: &[u8]) -> usize {
    let mut length = 1;
    loop {
        match text[length - 1..] {
            [b'e' | b'E' | b'p' | b'P', b'+' | b'-', ..]
            | [_, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.', ..] => length += 1,
            _ => return length,
        }
    }
}

/// A quote that is never closed takes the rest of its line.
fn quoted(text: &[u8], kind: Kind) -> (Kind, usize) {
    let mut length = 1;
    loop {
        match text[length..] {
            [] | [b'\n', ..] => return (Kind::Stray, length),
            [byte, ..] if byte == text[0] => return (kind, length + 1),
            [b'\\', escaped, ..] if escaped != b'\n' => length += 2,
            _ => length += 1,
        }
    }
}

/// The kind and length of the token at the start, and its name if that needs no look-up.
pub fn scan(text: &[u8]) -> (Kind, usize, Option<Name>) {
    let (kind, length) = match text {
        [] => return (Kind::End, 0, Some(NOTHING)),
        [b'\n', ..] => return (Kind::Newline, 1, Some(NOTHING)),
        [b'/', b'*', ..] => return (Kind::UnclosedComment, text.len(), Some(NOTHING)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_length(text)),
        [b'"', ..] => quoted(text, Kind::String),
        [b'\'', ..] => quoted(text, Kind::Character),
        _ => match (word_length(text), punctuator(text)) {
            (_, Some((name, length))) => return (Kind::Punctuator, length, Some(name)),
            (0, _) => (Kind::Stray, first_character(text).map_or(1, char::len_utf8)),
            (length, _) => (Kind::Word, length),
        },
    };
    (kind, length, None)
}

fn punctuator(text: &[u8]) -> Option<(Name, usize)> {
    let or_assign = |plain, assign| if text.get(1) == Some(&b'=') { (assign, 2) } else { (plain, 1) };
    Some(match text {
        [b'(', ..] => (LPAREN, 1),
        [b')', ..] => (RPAREN, 1),
        [b'[', ..] => (LBRACKET, 1),
        [b']', ..] => (RBRACKET, 1),
        [b'{', ..] => (LBRACE, 1),
        [b'}', ..] => (RBRACE, 1),
        [b',', ..] => (COMMA, 1),
        [b';', ..] => (SEMICOLON, 1),
        [b'?', ..] => (QUESTION, 1),
        [b'~', ..] => (TILDE, 1),
        [b'.', b'.', b'.', ..] => (ELLIPSIS, 3),
        [b'.', ..] => (DOT, 1),
        [b':', b'>', ..] => (RBRACKET, 2),
        [b':', ..] => (COLON, 1),
        [b'#', b'#', ..] => (PASTE, 2),
        [b'#', ..] => (HASH, 1),
        [b'+', b'+', ..] => (INCREMENT, 2),
        [b'+', ..] => or_assign(PLUS, PLUS_ASSIGN),
        [b'-', b'-', ..] => (DECREMENT, 2),
        [b'-', b'>', ..] => (ARROW, 2),
        [b'-', ..] => or_assign(MINUS, MINUS_ASSIGN),
        [b'*', ..] => or_assign(STAR, STAR_ASSIGN),
        [b'/', ..] => or_assign(SLASH, SLASH_ASSIGN),
        [b'%', b':', b'%', b':', ..] => (PASTE, 4),
        [b'%', b':', ..] => (HASH, 2),
        [b'%', b'>', ..] => (RBRACE, 2),
        [b'%', ..] => or_assign(PERCENT, PERCENT_ASSIGN),
        [b'&', b'&', ..] => (AND_AND, 2),
        [b'&', ..] => or_assign(AMPERSAND, AND_ASSIGN),
        [b'|', b'|', ..] => (OR_OR, 2),
        [b'|', ..] => or_assign(PIPE, OR_ASSIGN),
        [b'^', ..] => or_assign(CARET, XOR_ASSIGN),
        [b'!', ..] => or_assign(NOT, NOT_EQUAL),
        [b'=', ..] => or_assign(ASSIGN, EQUAL),
        [b'<', b'<', b'=', ..] => (LEFT_ASSIGN, 3),
        [b'<', b'<', ..] => (SHIFT_LEFT, 2),
        [b'<', b':', ..] => (LBRACKET, 2),
        [b'<', b'%', ..] => (LBRACE, 2),
        [b'<', ..] => or_assign(LESS, LESS_EQUAL),
        [b'>', b'>', b'=', ..] => (RIGHT_ASSIGN, 3),
        [b'>', b'>', ..] => (SHIFT_RIGHT, 2),
        [b'>', ..] => or_assign(GREATER, GREATER_EQUAL),
        _ => return None,
    })
}

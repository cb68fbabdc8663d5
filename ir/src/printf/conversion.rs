//! Splits a format into text and conversions: `%[flags][width][.precision][vector][length]letter`.

/// The letters that end a conversion.
pub const LETTERS: &[u8] = b"diouxXfFeEgGaAcsp";
/// Widths and precisions stop here. C promises 4,095 characters a conversion.
pub const FIELD_LIMIT: usize = 4095;

#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    Fixed(usize),
    /// `*`: the next argument has it.
    Argument,
}

#[derive(Clone, Copy)]
pub struct Conversion<'a> {
    pub flags: &'a [u8],
    pub width: Option<Count>,
    pub precision: Option<Count>,
    /// The integer width that the length modifier names.
    pub bits: Option<u32>,
    pub letter: u8,
}

pub enum Piece<'a> {
    Text(&'a [u8]),
    Conversion(Conversion<'a>),
}

fn take_while<'a>(rest: &mut &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, left) = rest.split_at(rest.iter().take_while(|byte| wanted(byte)).count());
    *rest = left;
    taken
}

fn eat(rest: &mut &[u8], prefix: &[u8]) -> bool {
    rest.strip_prefix(prefix).inspect(|left| *rest = left).is_some()
}

fn count(rest: &mut &[u8]) -> Option<Count> {
    if eat(rest, b"*") {
        return Some(Count::Argument);
    }
    let digits = take_while(rest, u8::is_ascii_digit);
    let value = digits.iter().fold(0, |value, digit| FIELD_LIMIT.min(value * 10 + usize::from(digit - b'0')));
    (!digits.is_empty()).then_some(Count::Fixed(value))
}

/// Parses what follows a `%`.
fn conversion<'a>(rest: &mut &'a [u8]) -> Option<Conversion<'a>> {
    let flags = take_while(rest, |byte| b"-+ #0".contains(byte));
    let width = count(rest);
    let precision = eat(rest, b".").then(|| count(rest).unwrap_or(Count::Fixed(0)));
    // The argument knows its own number of elements.
    if eat(rest, b"v") {
        take_while(rest, u8::is_ascii_digit);
    }
    let lengths: [(&[u8], _); 6] = [(b"hh", 8), (b"hl", 32), (b"h", 16), (b"ll", 64), (b"l", 64), (b"z", 64)];
    let bits = lengths.into_iter().find(|(modifier, _)| eat(rest, modifier)).map(|(_, bits)| bits);
    let letter = *rest.split_off_first().filter(|letter| LETTERS.contains(letter))?;
    Some(Conversion { flags, width, precision, bits, letter })
}

/// A `%` that starts no conversion is text. The format ends at its first NUL.
pub fn pieces(mut format: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    let mut rest = take_while(&mut format, |&byte| byte != 0);
    std::iter::from_fn(move || {
        if !eat(&mut rest, b"%") {
            return (!rest.is_empty()).then(|| Piece::Text(take_while(&mut rest, |&byte| byte != b'%')));
        }
        let mut ahead = rest;
        let Some(conversion) = conversion(&mut ahead) else {
            eat(&mut rest, b"%");
            return Some(Piece::Text(b"%"));
        };
        rest = ahead;
        Some(Piece::Conversion(conversion))
    })
}

/// Whether each argument that the format takes is a string.
pub fn string_arguments(format: &[u8]) -> Vec<bool> {
    let mut strings = Vec::new();
    for piece in pieces(format) {
        if let Piece::Conversion(Conversion { width, precision, letter, .. }) = piece {
            strings.extend([width, precision].iter().filter(|&&count| count == Some(Count::Argument)).map(|_| false));
            strings.push(letter == b's');
        }
    }
    strings
}

//! The values of number, character and string literals.

use crate::builtins::Primitive;

/// The type and bits of a number. A float without a suffix gets the type `unsuffixed`.
pub fn number(text: &str, unsuffixed: Primitive) -> Result<(Primitive, u64), String> {
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let is_float = digits.contains(if radix == 16 { ['.', 'p', 'P'] } else { ['.', 'e', 'E'] });
    let parsed = if is_float { float(text, radix == 16, unsuffixed) } else { integer(digits, radix) };
    parsed.ok_or_else(|| match !is_float && !digits.is_empty() && digits.chars().all(|it| it.is_digit(radix)) {
        true => format!("`{text}` is too large for any integer type"),
        false => format!("`{text}` is not a valid number"),
    })
}

fn integer(text: &str, radix: u32) -> Option<(Primitive, u64)> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = &text[digits.len()..];
    let length = suffix.strip_prefix(['u', 'U']).or(suffix.strip_suffix(['u', 'U']));
    let (is_unsigned, length) = (length.is_some(), length.unwrap_or(suffix));
    let value = u64::from_str_radix(digits, radix).ok().filter(|_| matches!(length, "" | "l" | "L" | "ll" | "LL"))?;
    let primitive = if length.is_empty() && !is_unsigned && i32::try_from(value).is_ok() {
        Primitive::Int
    } else if length.is_empty() && (is_unsigned || radix != 10) && u32::try_from(value).is_ok() {
        Primitive::UInt
    } else if !is_unsigned && i64::try_from(value).is_ok() {
        Primitive::Long
    } else {
        Primitive::ULong
    };
    Some((primitive, value))
}

fn float(text: &str, is_hex: bool, unsuffixed: Primitive) -> Option<(Primitive, u64)> {
    let (primitive, text) = match (text.strip_suffix(['f', 'F']), text.strip_suffix(['l', 'L'])) {
        (Some(text), _) => (Primitive::Float, text),
        (_, Some(text)) => (unsuffixed, text),
        _ if let Some(text) = text.strip_suffix(['h', 'H']) => (Primitive::Half, text),
        _ => (unsuffixed, text),
    };
    let bits = match (primitive, is_hex) {
        (Primitive::Half, false) => crate::half::from_f64(text.parse().ok()?).into(),
        (Primitive::Half, true) => hex_float(&text[2..], 10, 15)?,
        (Primitive::Float, false) => text.parse::<f32>().ok()?.to_bits().into(),
        (_, false) => text.parse::<f64>().ok()?.to_bits(),
        (Primitive::Float, true) => hex_float(&text[2..], 23, 127)?,
        (_, true) => hex_float(&text[2..], 52, 1023)?,
    };
    Some((primitive, bits))
}

/// Rounds to nearest, in the format with this many fraction bits and this exponent bias.
fn hex_float(text: &str, fraction_bits: i64, bias: i64) -> Option<u64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut exponent = i64::from(exponent.parse::<i32>().ok().filter(|_| whole.len() + fraction.len() > 0)?);
    exponent -= 4 * fraction.len() as i64;
    let mut significand = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u128::from(digit.to_digit(16)?);
        if significand >> 64 == 0 {
            significand = significand << 4 | digit;
        } else {
            significand |= u128::from(digit != 0);
            exponent += 4;
        }
    }
    let Some(top) = significand.checked_ilog2() else { return Some(0) };
    let scale = (exponent + i64::from(top)).max(1 - bias);
    let infinity = ((2 * bias + 1) << fraction_bits) as u64;
    if scale > bias {
        return Some(infinity);
    }
    let rounded = match (scale - fraction_bits - exponent).min(100) {
        dropped @ ..=0 => significand << -dropped,
        dropped => (significand + (1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped,
    };
    // The leading bit of a normal number adds the last 1 to the exponent field.
    Some(((((scale + bias - 1) << fraction_bits) as u64) + rounded as u64).min(infinity))
}

/// The `int` that a character literal stands for.
pub fn character(spelling: &[u8]) -> Result<i32, String> {
    match unquote(spelling)?[..] {
        [] => Err("a character literal cannot be empty".into()),
        [byte] => Ok((byte as i8).into()),
        ref bytes => Ok(bytes.iter().fold(0, |value, &byte| value << 8 | i32::from(byte))),
    }
}

/// The bytes between a literal's quotes, with escapes replaced.
pub fn unquote(spelling: &[u8]) -> Result<Vec<u8>, String> {
    unescape_all(&spelling[1..spelling.len() - 1])
}

pub fn unescape_all(mut rest: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(rest.len());
    loop {
        rest = match rest {
            [] => return Ok(bytes),
            [b'\\', escape @ ..] => {
                unescape(escape, &mut bytes).ok_or("this literal has an invalid escape sequence")?
            }
            [byte, tail @ ..] => {
                bytes.push(*byte);
                tail
            }
        };
    }
}

/// Appends what the escape after a backslash means, and returns the text that follows it.
fn unescape<'a>(text: &'a [u8], bytes: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (&letter, after) = text.split_first()?;
    let (digits, radix, most) = match letter {
        b'0'..=b'7' => (text, 8, 3),
        b'x' => (after, 16, usize::MAX),
        b'u' => (after, 16, 4),
        b'U' => (after, 16, 8),
        _ => {
            let control = b"abefnrtv".iter().position(|&it| it == letter);
            bytes.push(control.map_or(letter, |index| b"\x07\x08\x1b\x0c\n\r\t\x0b"[index]));
            return Some(after);
        }
    };
    let length = digits.iter().take(most).take_while(|&&it| char::from(it).is_digit(radix)).count();
    let value = u32::from_str_radix(str::from_utf8(&digits[..length]).ok()?, radix).ok()?;
    match letter {
        b'u' | b'U' => bytes.extend(char::from_u32(value).filter(|_| length == most)?.to_string().bytes()),
        _ => bytes.push(u8::try_from(value).ok()?),
    }
    Some(&digits[length..])
}

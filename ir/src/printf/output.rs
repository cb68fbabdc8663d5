//! The host's side: records to text. A kernel may have overwritten the buffer, so nothing in it is trusted.

use super::conversion::{Conversion, Count, FIELD_LIMIT, Piece, pieces};
use super::{INDIRECT, Tag, number};
use crate::{Format, Module, eval};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub text: Vec<u8>,
    /// Some calls found the buffer full, and returned -1.
    pub overflowed: bool,
}

/// The text of a launch. `module` is any that has the kernel's formats: before or after extracting and lowering.
pub fn format(module: &Module, buffer: &[u8]) -> Output {
    let mut output = Output::default();
    let mut header = Reader(buffer);
    let Some((reserved, overflow)) = header.word().zip(header.word()) else { return output };
    output.overflowed = overflow != 0;
    let mut records = Reader(&header.0[..header.0.len().min(reserved.min(!overflow) as usize)]);
    while let Some(record) = records.word().and_then(|length| records.take((length as usize).checked_sub(4)?)) {
        let mut record = Reader(record);
        let Some(format) = record.word().filter(|&number| number < module.formats.len() as u32) else { break };
        let format = &module.formats[Format::from_u32(format)][..];
        let is_indirect = format == INDIRECT;
        let format =
            if is_indirect { record.word().and_then(|_tag| record.string()).unwrap_or_default() } else { format };
        for piece in pieces(format) {
            match piece {
                Piece::Text(text) => output.text.extend(text),
                // A conversion without an argument prints nothing.
                Piece::Conversion(conversion) => _ = convert(conversion, &mut record, is_indirect, &mut output.text),
            }
        }
    }
    output
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        self.0.split_off(..bytes)
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.word()? as usize;
        Some(&self.take(length.checked_next_multiple_of(4)?)?[..length])
    }

    fn element(&mut self, tag: Tag) -> Option<u64> {
        let low = u64::from(self.word()?);
        match tag.bits {
            8 | 16 | 32 => Some(low),
            64 => Some(u64::from(self.word()?) << 32 | low),
            _ => None,
        }
    }

    fn count(&mut self, count: Count) -> Option<i64> {
        match count {
            Count::Fixed(value) => Some(value as i64),
            Count::Argument => {
                let tag = Tag::from_word(self.word()?);
                Some(i64::from(self.element(tag)? as i32).clamp(-(FIELD_LIMIT as i64), FIELD_LIMIT as i64))
            }
        }
    }
}

/// A conversion whose width and precision are known.
struct Field<'a> {
    conversion: Conversion<'a>,
    /// Negative to pad on the right.
    width: i64,
    precision: Option<usize>,
}

fn convert(conversion: Conversion, record: &mut Reader, is_indirect: bool, text: &mut Vec<u8>) -> Option<()> {
    let width = record.count(conversion.width.unwrap_or(Count::Fixed(0)))?;
    let precision = match conversion.precision {
        Some(count) => usize::try_from(record.count(count)?).ok(),
        None => None,
    };
    let field = Field { conversion, width, precision };
    let mut tag = Tag::from_word(record.word()?);
    if tag == Tag::STRING {
        let string = record.string()?;
        if is_indirect {
            tag = Tag::from_word(record.word()?);
        }
        if conversion.letter == b's' {
            field.pad("", &string[..string.len().min(precision.unwrap_or(usize::MAX))], false, text);
            return record.take(tag.bits as usize / 8).map(drop);
        }
    }
    for index in 0..tag.width.min(16) {
        let element = record.element(tag)?;
        if index > 0 {
            text.push(b',');
        }
        field.element(element, tag, text);
    }
    Some(())
}

impl Field<'_> {
    fn has(&self, flag: u8) -> bool {
        self.conversion.flags.contains(&flag)
    }

    fn pad(&self, prefix: &str, body: &[u8], may_use_zeros: bool, text: &mut Vec<u8>) {
        let missing = (self.width.unsigned_abs() as usize).saturating_sub(prefix.len() + body.len());
        let (spaces, zeros, prefix) = (vec![b' '; missing], vec![b'0'; missing], prefix.as_bytes());
        text.extend(if self.has(b'-') || self.width < 0 {
            [prefix, body, &spaces].concat()
        } else if self.has(b'0') && may_use_zeros {
            [prefix, &zeros, body].concat()
        } else {
            [&spaces, prefix, body].concat()
        });
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        match (is_negative, self.has(b'+'), self.has(b' ')) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    fn element(&self, element: u64, tag: Tag, text: &mut Vec<u8>) {
        let letter = self.conversion.letter.to_ascii_lowercase();
        let bits = self.conversion.bits.unwrap_or(64).min(tag.bits.into());
        let alternate = self.has(b'#');
        let (sign, (prefix, digits), may_use_zeros) = match letter {
            b'c' => return self.pad("", &[element as u8], false, text),
            b'p' | b's' => ("", ("0x", format!("{element:x}")), false),
            b'd' | b'i' => {
                let value = eval::signed(element, bits);
                let digits = number::integer(value.unsigned_abs(), letter, self.precision, alternate);
                (self.sign(value < 0), digits, self.precision.is_none())
            }
            b'o' | b'u' | b'x' => {
                let digits = number::integer(element & eval::mask(bits), letter, self.precision, alternate);
                ("", digits, self.precision.is_none())
            }
            _ => {
                let bits = tag.bits.into();
                let value = if tag.is_float { eval::float(element, bits) } else { eval::signed(element, bits) as f64 };
                let digits = match value.abs() {
                    magnitude if magnitude.is_finite() => number::float(magnitude, letter, self.precision, alternate),
                    magnitude => ("", if magnitude.is_nan() { "nan" } else { "inf" }.into()),
                };
                (self.sign(eval::signed(element, bits) < 0), digits, value.is_finite())
            }
        };
        let [mut prefix, mut digits] = [format!("{sign}{prefix}"), digits];
        if self.conversion.letter.is_ascii_uppercase() {
            prefix.make_ascii_uppercase();
            digits.make_ascii_uppercase();
        }
        self.pad(&prefix, digits.as_bytes(), may_use_zeros, text);
    }
}

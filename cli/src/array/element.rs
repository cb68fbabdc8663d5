//! Numbers as text and as bytes.

use quadrille_backend::pipeline::{half, little_endian};
use quadrille_ir::eval;

use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

/// A scalar type of OpenCL C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub name: &'static str,
    pub class: Class,
    pub bytes: usize,
}

impl Element {
    pub const BYTE: Self = Self::new("uchar", Class::Unsigned, 1);
    pub const ALL: [Self; 11] = [
        Self::new("char", Class::Signed, 1),
        Self::BYTE,
        Self::new("short", Class::Signed, 2),
        Self::new("ushort", Class::Unsigned, 2),
        Self::new("int", Class::Signed, 4),
        Self::new("uint", Class::Unsigned, 4),
        Self::new("long", Class::Signed, 8),
        Self::new("ulong", Class::Unsigned, 8),
        Self::new("half", Class::Float, 2),
        Self::new("float", Class::Float, 4),
        Self::new("double", Class::Float, 8),
    ];

    const fn new(name: &'static str, class: Class, bytes: usize) -> Self {
        Self { name, class, bytes }
    }

    /// The element and width of a type such as `float4` or `uint*`.
    pub fn of_type(name: &str) -> Option<(Self, usize)> {
        let name = name.trim_end_matches('*');
        let (scalar, width) = name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len());
        let width =
            if width.is_empty() { 1 } else { width.parse().ok().filter(|width| [2, 3, 4, 8, 16].contains(width))? };
        Self::ALL.into_iter().find(|element| element.name == scalar).map(|element| (element, width))
    }

    /// Integers may be hexadecimal, and then give the bits of a signed type.
    pub fn parse(self, text: &str) -> Result<u64> {
        let (text, bits) = (text.trim(), 8 * self.bytes as u32);
        let value = match (self.class, text.strip_prefix("0x")) {
            (Class::Float, _) if bits == 32 => text.parse().ok().map(|value| f32::to_bits(value).into()),
            (Class::Float, _) => text.parse().ok().map(|value| self.bits_of(value)),
            (_, Some(digits)) => u64::from_str_radix(digits, 16).ok().filter(|&value| value <= eval::mask(bits)),
            (Class::Unsigned, None) => text.parse().ok().filter(|&value| value <= eval::mask(bits)),
            (Class::Signed, None) => {
                text.parse().ok().filter(|&value| eval::signed(value as u64, bits) == value).map(i64::cast_unsigned)
            }
        };
        value.ok_or_else(|| format!("`{text}` is not a value of type {}", self.name).into())
    }

    /// The bits of `number`. Integers wrap.
    pub fn bits_of(self, number: f64) -> u64 {
        match (self.class, self.bytes) {
            (Class::Float, 2) => half::from_f64(number).into(),
            (Class::Float, 4) => (number as f32).to_bits().into(),
            (Class::Float, _) => number.to_bits(),
            _ => number as u64,
        }
    }

    pub fn value(self, bytes: &[u8]) -> f64 {
        let bits = little_endian(bytes);
        match (self.class, self.bytes) {
            (Class::Float, 2) => half::to_f64(bits as u16),
            (Class::Float, 4) => f32::from_bits(bits as u32).into(),
            (Class::Float, _) => f64::from_bits(bits),
            (Class::Signed, _) => eval::signed(bits, 8 * self.bytes as u32) as f64,
            (Class::Unsigned, _) => bits as f64,
        }
    }

    pub fn encode(self, values: impl Iterator<Item = u64>) -> Vec<u8> {
        values.flat_map(|bits| bits.to_le_bytes().into_iter().take(self.bytes)).collect()
    }

    pub fn format(self, bytes: &[u8]) -> String {
        let bits = little_endian(bytes);
        match (self.class, self.bytes) {
            (Class::Float, 2 | 4) => format!("{:?}", self.value(bytes) as f32),
            (Class::Float, _) => format!("{:?}", f64::from_bits(bits)),
            (Class::Signed, _) => eval::signed(bits, 8 * self.bytes as u32).to_string(),
            (Class::Unsigned, _) => bits.to_string(),
        }
    }
}

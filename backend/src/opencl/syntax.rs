//! Types, literals and expressions as text.

use std::fmt;

use quadrille_ir::{Scalar, Space, Type};

use crate::text::comma_separated;

pub const NUMBERS: [Scalar; 6] = [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64, Scalar::F32, Scalar::F64];
/// Starts the name of a type through which memory of any type may be accessed.
pub const ALIASING_PREFIX: &str = "any_";

pub fn scalar_name(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Void => "void",
        Scalar::Bool => "bool",
        Scalar::I8 => "uchar",
        Scalar::I16 => "ushort",
        Scalar::I32 => "uint",
        Scalar::I64 => "ulong",
        Scalar::F32 => "float",
        Scalar::F64 => "double",
        Scalar::Ptr(_) => "size_t",
    }
}

pub fn signed_name(scalar: Scalar) -> &'static str {
    scalar_name(scalar).trim_start_matches('u')
}

/// Of any type but a pointer's.
pub fn type_name(ty: Type) -> String {
    format!("{}{}", scalar_name(ty.scalar), if ty.is_vector() { ty.width.to_string() } else { String::new() })
}

/// With the space after it, if it is not the default.
pub fn qualifier(space: Space) -> &'static str {
    match space {
        Space::Private => "",
        Space::Global => "global ",
        Space::Constant => "constant ",
        Space::Local => "local ",
    }
}

pub fn declare(ty: &str, name: &str) -> String {
    format!("{ty}{}{name}", if ty.ends_with('*') { "" } else { " " })
}

/// How tightly the outermost operator binds. Bitwise operators and comparisons are always put in parentheses, so
/// that nobody needs to know their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Binding {
    Loose,
    Sum,
    Product,
    Prefix,
    Postfix,
}

#[derive(Clone)]
pub struct Expression {
    text: String,
    binding: Binding,
}

impl fmt::Display for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Expression {
    pub fn atom(text: impl Into<String>) -> Self {
        Self { text: text.into(), binding: Binding::Postfix }
    }

    pub fn call(function: &str, args: &[Self]) -> Self {
        Self::atom(format!("{function}({})", comma_separated(args.iter().map(Self::to_string))))
    }

    pub fn vector(ty: Type, elements: &[Self]) -> Self {
        Self { binding: Binding::Prefix, ..Self::call(&format!("({})", type_name(ty)), elements) }
    }

    pub fn choice(condition: &Self, yes: &Self, no: &Self) -> Self {
        let [condition, yes, no] = [condition, yes, no].map(|part| part.within(Binding::Sum));
        Self { text: format!("{condition} ? {yes} : {no}"), binding: Binding::Loose }
    }

    pub fn infix(&self, operator: &str, right: &Self) -> Self {
        let (binding, left_needs, right_needs) = match operator {
            "+" | "-" => (Binding::Sum, Binding::Sum, Binding::Product),
            "*" | "/" | "%" => (Binding::Product, Binding::Product, Binding::Prefix),
            "==" | "!=" | "<" | "<=" => (Binding::Loose, Binding::Sum, Binding::Sum),
            _ => (Binding::Loose, Binding::Prefix, Binding::Prefix),
        };
        Self { text: format!("{} {operator} {}", self.within(left_needs), right.within(right_needs)), binding }
    }

    pub fn prefixed(&self, operator: &str) -> Self {
        Self { text: format!("{operator}{}", self.within(Binding::Postfix)), binding: Binding::Prefix }
    }

    pub fn cast(&self, ty: &str) -> Self {
        Self { text: format!("({ty}){}", self.within(Binding::Prefix)), binding: Binding::Prefix }
    }

    pub fn reinterpreted(self, ty: Type) -> Self {
        Self::call(&format!("as_{}", type_name(ty)), &[self])
    }

    pub fn index(&self, index: &Self) -> Self {
        Self::atom(format!("{}[{index}]", self.within(Binding::Postfix)))
    }

    pub fn element(&self, index: u8) -> Self {
        Self::atom(format!("{}.s{index:x}", self.within(Binding::Postfix)))
    }

    fn within(&self, needed: Binding) -> String {
        if self.binding >= needed { self.text.clone() } else { format!("({})", self.text) }
    }

    /// A number of exactly this type.
    pub fn literal(scalar: Scalar, bits: u64) -> Self {
        let digits = if bits < 100_000 { bits.to_string() } else { format!("{bits:#x}") };
        match scalar {
            Scalar::Bool => Self::atom(if bits == 0 { "false" } else { "true" }),
            Scalar::I32 => Self::atom(digits + "u"),
            Scalar::I64 | Scalar::Ptr(_) => Self::atom(digits + "ul"),
            Scalar::F32 | Scalar::F64 => Self::float(scalar, bits),
            _ => Self::atom(digits).cast(scalar_name(scalar)),
        }
    }

    fn float(scalar: Scalar, bits: u64) -> Self {
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let (text, is_ordinary, integer) = match scalar {
            Scalar::F32 => (format!("{single:?}f"), single.is_normal() || single == 0.0, Scalar::I32),
            _ => (format!("{double:?}"), double.is_normal() || double == 0.0, Scalar::I64),
        };
        if !is_ordinary {
            return Self::literal(integer, bits).reinterpreted(Type::of(scalar));
        }
        Self { binding: if text.starts_with('-') { Binding::Prefix } else { Binding::Postfix }, text }
    }

    /// A string literal of exactly these bytes.
    pub fn string(bytes: &[u8]) -> Self {
        let escaped = bytes.iter().map(|&byte| match byte {
            b'\n' => "\\n".into(),
            // A question mark could start a trigraph.
            b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).into(),
            _ => format!("\\{byte:03o}"),
        });
        Self::atom(format!("\"{}\"", escaped.collect::<String>()))
    }
}

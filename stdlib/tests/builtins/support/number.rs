//! OpenCL C's scalar types, with values held as zero-extended bits.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Integer { bits: u32, signed: bool },
    Float,
    Double,
}

impl Number {
    pub const INT: Self = Self::Integer { bits: 32, signed: true };

    pub fn integers() -> impl Iterator<Item = Self> + Clone {
        [8, 16, 32, 64].into_iter().flat_map(|bits| [true, false].map(|signed| Self::Integer { bits, signed }))
    }

    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::integers().chain([Self::Float, Self::Double])
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Integer { bits, .. } => bits,
            Self::Float => 32,
            Self::Double => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// The integer type of the same size.
    pub fn with_sign(self, signed: bool) -> Self {
        Self::Integer { bits: self.bits(), signed }
    }

    pub fn wrap(self, value: i128) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits())
    }

    pub fn integer(self, bits: u64) -> i128 {
        let is_negative = self == self.with_sign(true) && bits >> (self.bits() - 1) == 1;
        i128::from(bits) - (i128::from(is_negative) << self.bits())
    }

    pub fn saturate(self, value: i128) -> i128 {
        let lowest = self.integer(1 << (self.bits() - 1)).min(0);
        value.clamp(lowest, lowest + (1 << self.bits()) - 1)
    }

    pub fn real(self, bits: u64) -> f64 {
        match self {
            Self::Integer { .. } => self.integer(bits) as f64,
            Self::Float => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits),
        }
    }

    pub fn nearest(self, value: f64) -> u64 {
        match self {
            Self::Integer { .. } => self.wrap(value as i128),
            Self::Float => (value as f32).to_bits().into(),
            Self::Double => value.to_bits(),
        }
    }

    /// A float type's bits of precision and the exponent of its least normal number.
    pub fn format(self) -> (i32, i32) {
        if self == Self::Double { (53, -1022) } else { (24, -126) }
    }

    pub fn is_denormal(self, value: f64) -> bool {
        self.is_float() && value != 0.0 && value.abs() < libm::scalbn(1.0, self.format().1)
    }

    /// The same bits, or both NaN.
    pub fn same(self, a: u64, b: u64) -> bool {
        a == b || (self.real(a).is_nan() && self.real(b).is_nan())
    }

    pub fn pack(self, values: &[u64]) -> Vec<u8> {
        values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(self.bytes())).collect()
    }

    pub fn unpack(self, bytes: &[u8]) -> Vec<u64> {
        bytes.chunks(self.bytes()).map(quadrille_backend::pipeline::little_endian).collect()
    }

    pub fn vector(self, width: usize) -> String {
        if width == 1 { self.to_string() } else { format!("{self}{width}") }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Integer { bits, signed } => {
                let name = ["char", "short", "int", "long"][bits.ilog2() as usize - 3];
                write!(f, "{}{name}", if signed { "" } else { "u" })
            }
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Nearest,
    Zero,
    Up,
    Down,
}

impl Mode {
    pub const SUFFIXES: [(&str, Self); 4] =
        [("_rte", Self::Nearest), ("_rtz", Self::Zero), ("_rtp", Self::Up), ("_rtn", Self::Down)];

    pub fn integral(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Up => value.ceil(),
            Self::Down => value.floor(),
        }
    }
}

/// `value` rounded to a format of `precision` bits whose least normal number is `2^least`.
pub fn round(value: f64, (precision, least): (i32, i32), mode: Mode) -> f64 {
    if value == 0.0 || !value.is_finite() {
        return value;
    }
    let unit = libm::ilogb(value).max(least) - precision + 1;
    let rounded = libm::scalbn(mode.integral(libm::scalbn(value, -unit)), unit);
    let largest = libm::scalbn(2.0 - libm::scalbn(1.0, 1 - precision), 1 - least);
    let overflows = mode == Mode::Nearest || mode == if value > 0.0 { Mode::Up } else { Mode::Down };
    match rounded.abs() > largest {
        true if overflows => f64::INFINITY.copysign(value),
        true => largest.copysign(value),
        false => rounded,
    }
}

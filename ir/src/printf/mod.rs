//! `printf`: kernels append records to a buffer, and the host turns them into text after the launch.
//!
//! The buffer is made of little-endian 32-bit words. The first counts the bytes of records reserved so far. The
//! second is zero, or the complement of the offset of the first record that did not fit. A record is its length in
//! bytes, the number of its format, and then for each argument a `Tag` and its elements, each of one or two words.
//! A string is its length and its bytes instead, padded to a whole word.
//!
//! With an [`INDIRECT`] format, the text of the format comes first, as a string. Each pointer after it comes twice: as
//! a string, which is empty unless the text has `%s` for it, and as a number.

mod conversion;
mod lower;
mod number;
mod output;
#[cfg(test)]
mod tests;

pub use lower::lower;
pub use output::{Output, format};

/// Stands for the format that the first operand points to. No other format has a NUL.
pub const INDIRECT: &[u8] = b"\0";
/// The size of the buffer that a [`PrintfBuffer`](crate::ParamKind::PrintfBuffer) parameter points to.
pub const BUFFER_BYTES: u32 = HEADER_BYTES + CAPACITY;
/// How much of the buffer's start must be zero when a launch begins.
pub const HEADER_BYTES: u32 = 8;
/// The room for records, which is `CL_DEVICE_PRINTF_BUFFER_SIZE`.
pub const CAPACITY: u32 = 1 << 20;

/// The type of an argument as the kernel passed it, which a wrong format may not match.
#[derive(Clone, Copy, PartialEq)]
struct Tag {
    bits: u8,
    width: u8,
    is_float: bool,
}

impl Tag {
    const STRING: Self = Self { bits: 0, width: 0, is_float: false };

    fn to_word(self) -> u32 {
        u32::from_le_bytes([self.bits, self.width, self.is_float.into(), 0])
    }

    fn from_word(word: u32) -> Self {
        let [bits, width, is_float, _] = word.to_le_bytes();
        Self { bits, width, is_float: is_float != 0 }
    }
}

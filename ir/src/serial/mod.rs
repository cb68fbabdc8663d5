//! Modules as bytes, for objects, program binaries and caches.
//!
//! A magic number, the format's version and a CRC-32 of the rest, then the module as `layout.rs` describes it. Every
//! version that has been released stays readable.

mod layout;
mod wire;

use wire::{Input, Stored};

use crate::{Module, VerifyError, verify};

pub const MAGIC: [u8; 4] = *b"QdIR";
pub const VERSION: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("this is not Quadrille IR")]
    NotIr,
    #[error("the IR has format version {0}, and this Quadrille reads versions 1 to {VERSION}")]
    Version(u32),
    #[error("the IR is damaged: its checksum does not match")]
    Checksum,
    #[error("the IR is damaged: {0}")]
    Encoding(#[from] postcard::Error),
    #[error("the IR comes from a later Quadrille: this one knows no {0} number {1}")]
    Unknown(&'static str, u32),
    #[error("the IR is invalid: {0}")]
    Invalid(#[from] VerifyError),
}

/// The same module always gives the same bytes, whatever garbage its functions hold.
pub fn to_bytes(module: &Module) -> Vec<u8> {
    let mut body = Vec::new();
    compacted(module.clone()).write(&mut body);
    [&MAGIC[..], &VERSION.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body].concat()
}

/// Reads bytes from anywhere. The result is verified and free of garbage.
pub fn from_bytes(bytes: &[u8]) -> Result<Module, ReadError> {
    let (checksum, mut body) = split(bytes)?;
    if crc32fast::hash(body.rest) != checksum {
        return Err(ReadError::Checksum);
    }
    let module = Module::read(&mut body)?;
    verify(&module)?;
    Ok(compacted(module))
}

fn split(bytes: &[u8]) -> Result<(u32, Input<'_>), ReadError> {
    let rest = bytes.strip_prefix(&MAGIC).ok_or(ReadError::NotIr)?;
    let (version, rest) = rest.split_first_chunk().ok_or(ReadError::Checksum)?;
    let (checksum, rest) = rest.split_first_chunk().ok_or(ReadError::Checksum)?;
    match u32::from_le_bytes(*version) {
        version @ 1..=VERSION => Ok((u32::from_le_bytes(*checksum), Input { rest, version })),
        other => Err(ReadError::Version(other)),
    }
}

fn compacted(mut module: Module) -> Module {
    for function in module.functions.values_mut() {
        *function = function.compacted();
    }
    module
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{link, parse};

    fn sample() -> Module {
        parse(include_str!("../fixtures/everything.qir")).unwrap()
    }

    #[test]
    fn modules_round_trip() {
        assert_eq!(from_bytes(&to_bytes(&sample())).unwrap(), compacted(sample()));
    }

    /// Never regenerate these files.
    #[test]
    fn every_released_format_keeps_its_meaning() {
        let formats: [(&[u8], _); VERSION as usize] = [
            (include_bytes!("../fixtures/format-1.bin"), include_str!("../fixtures/format-1.qir")),
            (include_bytes!("../fixtures/format-2.bin"), include_str!("../fixtures/format-2.qir")),
        ];
        for (bytes, text) in formats {
            assert_eq!(from_bytes(bytes).unwrap(), compacted(parse(text).unwrap()));
        }
    }

    /// Format 1 numbered variants in the order in which they were declared then, which these lists keep.
    #[test]
    fn released_operations_keep_their_codes() {
        let kinds = [
            (
                3,
                "clz popcount fneg fabs sqrt floor ceil trunc rint approxrecip approxrsqrt approxexp2 approxlog2 approxsin approxcos",
            ),
            (
                4,
                "add sub mul smulhi umulhi sdiv udiv srem urem and or xor shl lshr ashr rotateleft smin smax umin umax fadd fsub fmul fdiv fmin fmax",
            ),
            (5, "eq ne slt sle ult ule feq fne flt fle"),
            (
                6,
                "truncate zeroextend signextend signedtofloat unsignedtofloat floattosigned floattounsigned floatresize bits",
            ),
            (18, "add and or xor smin smax umin umax exchange compareexchange"),
            (21, "globalid localid groupid globalsize localsize numgroups globaloffset"),
            (23, "ieeefloat relaxedmath"),
        ];
        for (kind, names) in kinds {
            for (name, code) in names.split(' ').zip(0..) {
                let op = crate::Op::read(&mut Input { rest: &[kind, code, 0], version: 1 }).unwrap();
                assert!(format!("{op:?}").to_lowercase().split(['(', ',', ')']).nth(1) == Some(name), "{op:?}");
            }
        }
        let later = crate::Op::read(&mut Input { rest: &[3, 99], version: VERSION }).unwrap_err();
        assert_eq!(later.to_string(), "the IR comes from a later Quadrille: this one knows no UnaryOp number 99");
    }

    #[test]
    fn damage_is_named() {
        let bytes = to_bytes(&sample());
        let changed = |at: usize| from_bytes(&[&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat());
        assert!(matches!(changed(0), Err(ReadError::NotIr)));
        assert!(matches!(changed(4), Err(ReadError::Version(_))));
        assert!(matches!(changed(40), Err(ReadError::Checksum)));
        assert!((0..bytes.len()).all(|length| from_bytes(&bytes[..length]).is_err()));
    }

    #[test]
    fn forged_modules_are_refused_or_safe_to_use() {
        let bytes = to_bytes(&sample());
        let mut refused = 0;
        for (at, byte) in (12..bytes.len()).flat_map(|at| [0, 1, 2, 9, 0x7f, 0xff].map(|byte| (at, byte))) {
            let mut forged = bytes.clone();
            forged[at] = byte;
            let checksum = crc32fast::hash(&forged[12..]);
            forged[8..12].copy_from_slice(&checksum.to_le_bytes());
            match from_bytes(&forged) {
                Ok(module) => verify(&link::link(&[&module]).unwrap()).unwrap(),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > bytes.len());
    }
}

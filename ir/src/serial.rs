//! Modules as bytes, for objects, program binaries and caches.
//!
//! A magic number, the format's version and a CRC-32 of the rest, then the module in postcard's encoding. That
//! encoding follows the declarations of the IR's types, so any change to them needs a new [`VERSION`].

use crate::{Module, VerifyError, verify};

pub const MAGIC: [u8; 4] = *b"QdIR";
pub const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("this is not Quadrille IR")]
    NotIr,
    #[error("the IR has format version {0}, and this Quadrille reads version {VERSION}: compile it again")]
    Version(u32),
    #[error("the IR is damaged: its checksum does not match")]
    Checksum,
    #[error("the IR is damaged: {0}")]
    Encoding(#[from] postcard::Error),
    #[error("the IR is invalid: {0}")]
    Invalid(#[from] VerifyError),
}

/// The same module always gives the same bytes, whatever garbage its functions hold.
pub fn to_bytes(module: &Module) -> Vec<u8> {
    let body = postcard::to_stdvec(&compacted(module.clone())).expect("the IR has only sequences of known length");
    [&MAGIC[..], &VERSION.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body].concat()
}

/// Reads bytes from anywhere. The result is verified and free of garbage.
pub fn from_bytes(bytes: &[u8]) -> Result<Module, ReadError> {
    let (checksum, body) = split(bytes)?;
    if crc32fast::hash(body) != checksum {
        return Err(ReadError::Checksum);
    }
    let module = postcard::from_bytes(body)?;
    verify(&module)?;
    Ok(compacted(module))
}

fn split(bytes: &[u8]) -> Result<(u32, &[u8]), ReadError> {
    let rest = bytes.strip_prefix(&MAGIC).ok_or(ReadError::NotIr)?;
    let (version, rest) = rest.split_first_chunk().ok_or(ReadError::Checksum)?;
    let (checksum, body) = rest.split_first_chunk().ok_or(ReadError::Checksum)?;
    match u32::from_le_bytes(*version) {
        VERSION => Ok((u32::from_le_bytes(*checksum), body)),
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
        parse(include_str!("fixtures/everything.qir")).unwrap()
    }

    #[test]
    fn modules_round_trip() {
        assert_eq!(from_bytes(&to_bytes(&sample())).unwrap(), compacted(sample()));
    }

    /// If this fails, raise `VERSION` and write the new bytes to the fixture.
    #[test]
    fn the_format_of_this_version_is_fixed() {
        assert_eq!(to_bytes(&sample()), include_bytes!("fixtures/everything.bin"));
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

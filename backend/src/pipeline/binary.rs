//! Units as program binaries.
//!
//! A magic number, the version, a word that describes the unit and its complement, then the IR with its own version and
//! checksum. There is no machine code, because that is made for each launch.

use bitflags::bitflags;
use quadrille_ir::{link, serial};

use super::{Profile, Unit, UnitKind};

const MAGIC: [u8; 4] = *b"QdPB";
const VERSION: u32 = 2;

bitflags! {
    /// A released bit keeps its meaning. A new one takes any free place, and is clear in older binaries.
    #[derive(Clone, Copy)]
    struct Properties: u32 {
        const LIBRARY = 1 << 0;
        const EXECUTABLE = 1 << 1;
        const RELAXED_MATH = 1 << 8;
        const ARG_INFO = 1 << 9;
        const PARTIAL_GROUPS = 1 << 10;
        const EMBEDDED = 1 << 16;
        const DOUBLE = 1 << 24;
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BinaryError {
    #[error("this is not a Quadrille program binary")]
    NotBinary,
    #[error("the binary has format version {0}, and this Quadrille reads versions 1 to {VERSION}")]
    Version(u32),
    #[error("the binary's header is damaged, or comes from a later Quadrille")]
    Header,
    #[error(transparent)]
    Ir(#[from] serial::ReadError),
    #[error("the binary is not a whole program: {0}")]
    Incomplete(#[from] link::LinkError),
}

impl Unit {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut properties = Properties::empty();
        properties.set(Properties::LIBRARY, self.kind == UnitKind::Library);
        properties.set(Properties::EXECUTABLE, self.kind == UnitKind::Executable);
        properties.set(Properties::RELAXED_MATH, self.relaxed_math);
        properties.set(Properties::ARG_INFO, self.has_arg_info);
        properties.set(Properties::PARTIAL_GROUPS, self.allows_partial_groups);
        properties.set(Properties::EMBEDDED, self.profile.is_embedded);
        properties.set(Properties::DOUBLE, self.profile.has_double);
        let header = [VERSION, properties.bits(), !properties.bits()].map(u32::to_le_bytes);
        [&MAGIC, header.as_flattened(), &serial::to_bytes(&self.module)].concat()
    }

    /// Whether the bytes start as a program binary does.
    pub fn is_binary(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, BinaryError> {
        let rest = bytes.strip_prefix(&MAGIC).ok_or(BinaryError::NotBinary)?;
        let header: &[[u8; 4]; 3] = rest.as_chunks().0.first_chunk().ok_or(BinaryError::Header)?;
        let [version, bits, complement] = header.map(u32::from_le_bytes);
        if !(1..=VERSION).contains(&version) {
            return Err(BinaryError::Version(version));
        }
        let properties = Properties::from_bits(bits).filter(|_| bits == !complement).ok_or(BinaryError::Header)?;
        let has = |property| properties.contains(property);
        let module = serial::from_bytes(&rest[size_of_val(header)..])?;
        let kind = match (has(Properties::LIBRARY), has(Properties::EXECUTABLE)) {
            (false, false) => UnitKind::Object,
            (true, false) => UnitKind::Library,
            (false, true) => link::check(&module).map(|()| UnitKind::Executable)?,
            (true, true) => return Err(BinaryError::Header),
        };
        let (is_embedded, has_double) = (has(Properties::EMBEDDED), has(Properties::DOUBLE));
        let profile = Profile { pointer_bits: module.pointer_bits, is_embedded, has_double };
        let (relaxed_math, has_arg_info) = (has(Properties::RELAXED_MATH), has(Properties::ARG_INFO));
        Ok(Self {
            module,
            kind,
            profile,
            relaxed_math,
            has_arg_info,
            allows_partial_groups: has(Properties::PARTIAL_GROUPS),
        })
    }
}

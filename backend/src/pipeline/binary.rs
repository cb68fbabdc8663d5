//! Units as program binaries.
//!
//! A magic number, the version, four bytes that describe the unit and their complement, then the IR with its own
//! version and checksum. There is no machine code, because that is made for each launch.

use quadrille_ir::{link, serial};

use super::{Profile, Unit, UnitKind};

const MAGIC: [u8; 4] = *b"QdPB";
const VERSION: u32 = 1;
const KINDS: [UnitKind; 3] = [UnitKind::Object, UnitKind::Library, UnitKind::Executable];

#[derive(Debug, thiserror::Error)]
pub enum BinaryError {
    #[error("this is not a Quadrille program binary")]
    NotBinary,
    #[error("the binary has format version {0}, and this Quadrille reads version {VERSION}: build it again")]
    Version(u32),
    #[error("the binary's header is damaged")]
    Header,
    #[error(transparent)]
    Ir(#[from] serial::ReadError),
    #[error("the binary is not a whole program: {0}")]
    Incomplete(#[from] link::LinkError),
}

impl Unit {
    pub fn to_bytes(&self) -> Vec<u8> {
        let Profile { is_embedded, has_double, .. } = self.profile;
        let fields = [self.kind as u8, self.relaxed_math.into(), is_embedded.into(), has_double.into()];
        [&MAGIC[..], &VERSION.to_le_bytes(), &fields, &fields.map(|byte| !byte), &serial::to_bytes(&self.module)]
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, BinaryError> {
        let rest = bytes.strip_prefix(&MAGIC).ok_or(BinaryError::NotBinary)?;
        let &[version, fields, complement, ..] = rest.as_chunks().0 else { return Err(BinaryError::Header) };
        if u32::from_le_bytes(version) != VERSION {
            return Err(BinaryError::Version(u32::from_le_bytes(version)));
        }
        let kind = KINDS.get(usize::from(fields[0])).filter(|_| fields.map(|byte| !byte) == complement);
        let kind = *kind.ok_or(BinaryError::Header)?;
        let [_, relaxed_math, is_embedded, has_double] = fields.map(|byte| byte != 0);
        let module = serial::from_bytes(&rest[size_of_val(&[version, fields, complement])..])?;
        if kind == UnitKind::Executable {
            link::check(&module)?;
        }
        let profile = Profile { pointer_bits: module.pointer_bits, is_embedded, has_double };
        Ok(Self { module, kind, profile, relaxed_math, has_arg_info: false })
    }
}

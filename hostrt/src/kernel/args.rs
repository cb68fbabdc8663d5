//! Parameters, and the arguments that fill them.

use quadrille_ir::{KernelParam, ParamKind, Space, Type};
use smallvec::SmallVec;

use crate::device::DeviceArg;
use crate::{Buffer, Context, Error, Result};

/// One argument of a launch. Numbers and buffers convert with `into`.
#[derive(Clone)]
pub enum Arg {
    /// A scalar, vector or struct as the device lays it out. A 3-vector has four elements.
    Bytes(SmallVec<[u8; 16]>),
    Buffer(Buffer),
    /// A null global or constant pointer.
    Null,
    /// This many bytes of local memory.
    Local(usize),
}

impl From<&Buffer> for Arg {
    fn from(buffer: &Buffer) -> Self {
        Self::Buffer(buffer.clone())
    }
}

macro_rules! from_numbers {
    ($($number:ty)*) => {$(
        impl From<$number> for Arg {
            fn from(number: $number) -> Self {
                Self::Bytes(number.to_le_bytes()[..].into())
            }
        }
    )*};
}
from_numbers!(i8 u8 i16 u16 i32 u32 i64 u64 f32 f64);

/// The most that the buffers of a launch may add up to, in a module with 32-bit addresses on a 64-bit device.
const NARROW_LIMIT: u64 = 7 << 29;

/// The arguments, followed by the size of each buffer.
pub(super) fn with_buffer_sizes(args: &[Arg]) -> Result<Vec<Arg>> {
    let buffers = args.iter().filter(|arg| matches!(arg, Arg::Buffer(_) | Arg::Null));
    let sizes = buffers.map(|arg| arg.buffer().map_or(0, |buffer| buffer.size() as u64));
    if sizes.clone().sum::<u64>() > NARROW_LIMIT {
        return Err(Error::OutOfResources("its buffers exceed the 3.5 GiB that 32-bit SPIR-V can address".into()));
    }
    Ok(args.iter().cloned().chain(sizes.map(Arg::from)).collect())
}

impl Arg {
    pub(super) fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    /// For an argument that has passed the checks of a launch.
    pub(super) fn for_device<'a>(&'a self, buffer: impl Fn(&Buffer) -> DeviceArg<'a>) -> DeviceArg<'a> {
        match self {
            Self::Bytes(bytes) => DeviceArg::Bytes(bytes),
            Self::Buffer(own) => buffer(own),
            Self::Null => DeviceArg::Null,
            Self::Local(bytes) => DeviceArg::Local { bytes: *bytes as u32 },
        }
    }
}

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamType {
    /// A scalar, vector or struct.
    Value {
        bytes: usize,
    },
    Global,
    Constant,
    Local,
}

#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    /// As in the source, without qualifiers: `float4*`.
    pub type_name: String,
    pub ty: ParamType,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
}

impl Param {
    /// `None` for a parameter that the compiler has added.
    pub(super) fn new(param: &KernelParam, ty: Type, pointer_bits: u32) -> Option<Self> {
        let ty = match param.kind {
            ParamKind::Value => {
                ParamType::Value { bytes: ty.with_width(ty.width.next_power_of_two()).bytes(pointer_bits) as usize }
            }
            ParamKind::Aggregate { bytes, .. } => ParamType::Value { bytes: bytes as usize },
            ParamKind::Buffer if ty.space() == Some(Space::Constant) => ParamType::Constant,
            ParamKind::Buffer => ParamType::Global,
            ParamKind::Local { .. } => ParamType::Local,
            ParamKind::PrintfBuffer => return None,
        };
        let KernelParam { name, type_name, is_const, is_restrict, is_volatile, .. } = param.clone();
        Some(Self { name, type_name, ty, is_const, is_restrict, is_volatile })
    }

    pub(super) fn check(&self, arg: &Arg, context: &Context) -> Result<()> {
        let needed = match (self.ty, arg) {
            (ParamType::Value { bytes }, Arg::Bytes(given)) if given.len() == bytes => return Ok(()),
            (ParamType::Global | ParamType::Constant, Arg::Buffer(buffer)) => {
                return context.expect_same(buffer.context());
            }
            (ParamType::Global | ParamType::Constant, Arg::Null) | (ParamType::Local, Arg::Local(1..)) => return Ok(()),
            (ParamType::Value { bytes }, _) => format!("a value of {bytes} bytes"),
            (ParamType::Global | ParamType::Constant, _) => "a buffer".into(),
            (ParamType::Local, _) => "a size of local memory".into(),
        };
        Err(Error::Argument(format!("parameter `{} {}` needs {needed}", self.type_name, self.name)))
    }
}

//! Parameters, and the arguments that fill them.

use std::borrow::Cow;

use quadrille_ir::{ImageAccess, ImageShape, KernelInfo, KernelParam, ParamKind, Role, Space, Type};
use smallvec::SmallVec;

use crate::device::DeviceArg;
use crate::{Buffer, Context, Error, Image, Result, Sampler};

/// One argument of a launch. Numbers, buffers, images and samplers convert with `into`.
#[derive(Clone)]
pub enum Arg {
    /// A scalar, vector or struct as the device lays it out. A 3-vector has four elements.
    Bytes(SmallVec<[u8; 16]>),
    Buffer(Buffer),
    /// A null global or constant pointer.
    Null,
    /// This many bytes of local memory.
    Local(usize),
    Image(Box<Image>),
    Sampler(Sampler),
}

impl From<&Image> for Arg {
    fn from(image: &Image) -> Self {
        Self::Image(Box::new(image.clone()))
    }
}

impl From<Sampler> for Arg {
    fn from(sampler: Sampler) -> Self {
        Self::Sampler(sampler)
    }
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

/// Checked arguments as the kernel's IR takes them: only buffers, bytes and local memory, with the hidden ones added.
pub(super) fn lowered<'a>(kernel: &KernelInfo, args: &'a [Arg], variables: Option<&Buffer>) -> Result<Cow<'a, [Arg]>> {
    if !kernel.takes_buffer_sizes && kernel.params.iter().all(|param| param.role == Role::Plain) {
        return Ok(args.into());
    }
    let plain = |arg: &Arg| match arg {
        Arg::Image(image) => image.buffer().into(),
        Arg::Sampler(sampler) => sampler.bits().into(),
        other => other.clone(),
    };
    let mut lowered: Vec<_> = args.iter().map(plain).collect();
    if kernel.takes_buffer_sizes {
        lowered.extend(buffer_sizes(&lowered)?);
    }
    lowered.extend(kernel.params.iter().filter_map(|param| match param.role {
        Role::ImageField(index, field) if let Some(Arg::Image(image)) = args.get(index as usize) => {
            Some(image.field(field).into())
        }
        Role::Variables => Some(variables.map_or(Arg::Null, Arg::from)),
        _ => None,
    }));
    Ok(lowered.into())
}

fn buffer_sizes(args: &[Arg]) -> Result<Vec<Arg>> {
    let buffers = args.iter().filter(|arg| matches!(arg, Arg::Buffer(_) | Arg::Null));
    let sizes = buffers.map(|arg| arg.buffer().map_or(0, |buffer| buffer.size() as u64));
    if sizes.clone().sum::<u64>() > NARROW_LIMIT {
        return Err(Error::OutOfResources("its buffers exceed the 3.5 GiB that 32-bit SPIR-V can address".into()));
    }
    Ok(sizes.map(Arg::from).collect())
}

impl Arg {
    pub(super) fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    /// For an argument that has passed the checks of a launch, and has been lowered.
    pub(super) fn for_device<'a>(&'a self, buffer: impl Fn(&Buffer) -> DeviceArg<'a>) -> DeviceArg<'a> {
        match self {
            Self::Bytes(bytes) => DeviceArg::Bytes(bytes),
            Self::Buffer(own) => buffer(own),
            Self::Null => DeviceArg::Null,
            Self::Local(bytes) => DeviceArg::Local { bytes: *bytes as u32 },
            Self::Image(_) | Self::Sampler(_) => unreachable!("these have become buffers and bytes"),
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
    Image(ImageShape, ImageAccess),
    Sampler,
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
            _ if param.role.is_hidden() => return None,
            _ if let Role::Image(shape, access) = param.role => ParamType::Image(shape, access),
            _ if param.role == Role::Sampler => ParamType::Sampler,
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
            (ParamType::Image(shape, _), Arg::Image(image)) if image.layout().shape == shape => {
                return context.expect_same(image.buffer().context());
            }
            (ParamType::Sampler, Arg::Sampler(_)) => return Ok(()),
            (ParamType::Image(..), _) => "an image of that type".into(),
            (ParamType::Sampler, _) => "a sampler".into(),
            (ParamType::Value { bytes }, _) => format!("a value of {bytes} bytes"),
            (ParamType::Global | ParamType::Constant, _) => "a buffer".into(),
            (ParamType::Local, _) => "a size of local memory".into(),
        };
        Err(Error::Argument(format!("parameter `{} {}` needs {needed}", self.type_name, self.name)))
    }
}

//! How a pixel is stored.

use quadrille_backend::pipeline::half;

use crate::{Error, Result};

/// Declares an enumeration with OpenCL's numbers, and the list of its values.
macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $value:ident = $number:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$note])* $value = opencl_sys::$number as isize,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub fn from_number(number: u32) -> Option<Self> {
                Self::ALL.iter().copied().find(|&value| value as u32 == number)
            }
        }
    };
}
pub(super) use numbered;

numbered! {
    /// The channels of a pixel, in the order of memory.
    ChannelOrder {
        R = CL_R,
        A = CL_A,
        Rg = CL_RG,
        Ra = CL_RA,
        /// Only for the packed types.
        Rgb = CL_RGB,
        Rgba = CL_RGBA,
        Bgra = CL_BGRA,
        Argb = CL_ARGB,
        Abgr = CL_ABGR,
        /// One channel, read as all four.
        Intensity = CL_INTENSITY,
        /// One channel, read as red, green and blue.
        Luminance = CL_LUMINANCE,
    }
}

numbered! {
    /// `Unorm` and `Snorm` channels are integers that kernels see as floats from 0 or -1 to 1.
    ChannelType {
        Snorm8 = CL_SNORM_INT8,
        Snorm16 = CL_SNORM_INT16,
        Unorm8 = CL_UNORM_INT8,
        Unorm16 = CL_UNORM_INT16,
        Unorm565 = CL_UNORM_SHORT_565,
        Unorm555 = CL_UNORM_SHORT_555,
        Unorm101010 = CL_UNORM_INT_101010,
        I8 = CL_SIGNED_INT8,
        I16 = CL_SIGNED_INT16,
        I32 = CL_SIGNED_INT32,
        U8 = CL_UNSIGNED_INT8,
        U16 = CL_UNSIGNED_INT16,
        U32 = CL_UNSIGNED_INT32,
        Half = CL_HALF_FLOAT,
        Float = CL_FLOAT,
    }
}

impl ChannelOrder {
    /// Which of red, green, blue and alpha each channel holds.
    fn channels(self) -> &'static [usize] {
        match self {
            Self::R | Self::Intensity | Self::Luminance => &[0],
            Self::A => &[3],
            Self::Rg => &[0, 1],
            Self::Ra => &[0, 3],
            // Blue is in the lowest bits.
            Self::Rgb => &[2, 1, 0],
            Self::Rgba => &[0, 1, 2, 3],
            Self::Bgra => &[2, 1, 0, 3],
            Self::Argb => &[3, 0, 1, 2],
            Self::Abgr => &[3, 2, 1, 0],
        }
    }
}

impl ChannelType {
    fn bits(self, channel: usize) -> u32 {
        match self {
            Self::Unorm565 if channel == 1 => 6,
            Self::Unorm565 | Self::Unorm555 => 5,
            Self::Snorm8 | Self::Unorm8 | Self::I8 | Self::U8 => 8,
            Self::Unorm101010 => 10,
            Self::Snorm16 | Self::Unorm16 | Self::I16 | Self::U16 | Self::Half => 16,
            Self::I32 | Self::U32 | Self::Float => 32,
        }
    }

    fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::U8 | Self::U16 | Self::U32)
    }

    /// A channel of this many bits, as a kernel's write would store it.
    fn encode(self, component: u32, bits: u32) -> i64 {
        let (float, signed_max, unsigned_max) = (f32::from_bits(component), (1 << (bits - 1)) - 1, (1 << bits) - 1);
        let scaled = |one: i64| (float * one as f32).round_ties_even() as i64;
        match self {
            Self::Float => component.into(),
            Self::Half => half::from_f64(float.into()).into(),
            Self::I8 | Self::I16 | Self::I32 => i64::from(component as i32).clamp(!signed_max, signed_max),
            Self::U8 | Self::U16 | Self::U32 => i64::from(component).min(unsigned_max),
            Self::Snorm8 | Self::Snorm16 => scaled(signed_max).clamp(!signed_max, signed_max),
            _ => scaled(unsigned_max).clamp(0, unsigned_max),
        }
    }
}

/// A pair that OpenCL allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageFormat {
    order: ChannelOrder,
    ty: ChannelType,
}

impl ImageFormat {
    pub fn new(order: ChannelOrder, ty: ChannelType) -> Result<Self> {
        let is_packed = !ty.bits(0).is_power_of_two();
        let is_allowed = match order {
            ChannelOrder::Rgb => is_packed,
            ChannelOrder::Bgra | ChannelOrder::Argb | ChannelOrder::Abgr => ty.bits(0) == 8,
            ChannelOrder::Intensity | ChannelOrder::Luminance => !is_packed && !ty.is_integer(),
            _ => !is_packed,
        };
        if is_allowed { Ok(Self { order, ty }) } else { Err(Error::ImageFormat(order, ty)) }
    }

    /// Every device has them all.
    pub fn all() -> impl Iterator<Item = Self> {
        ChannelOrder::ALL.iter().flat_map(|&order| ChannelType::ALL.iter().flat_map(move |&ty| Self::new(order, ty)))
    }

    pub fn order(self) -> ChannelOrder {
        self.order
    }

    pub fn channel_type(self) -> ChannelType {
        self.ty
    }

    pub fn pixel_bytes(self) -> usize {
        let bits: u32 = self.order.channels().iter().map(|&channel| self.ty.bits(channel)).sum();
        bits.div_ceil(8) as usize
    }

    /// The pixel for red, green, blue and alpha. They are the bits of floats, unless the channels are plain integers.
    pub(super) fn encode(self, color: [u32; 4]) -> Vec<u8> {
        let pixel = self.order.channels().iter().rfold(0u128, |pixel, &channel| {
            let bits = self.ty.bits(channel);
            pixel << bits | self.ty.encode(color[channel], bits) as u128 & ((1 << bits) - 1)
        });
        pixel.to_le_bytes()[..self.pixel_bytes()].into()
    }
}

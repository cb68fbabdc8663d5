//! What a kernel's buffers and integers stand for. Only front ends, linking and the runtime look at this.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Plain,
    /// An `I32` of the `CLK_` bits that describe a sampler.
    Sampler,
    /// The buffer of an image's pixels.
    Image(ImageShape, ImageAccess),
    /// An `I32` about the image that is the parameter with this index.
    ImageField(u32, ImageField),
    /// The buffer that holds the program's `global` variables.
    Variables,
}

impl Role {
    /// Whether linking has added the parameter, after all others, for the runtime to fill.
    pub fn is_hidden(self) -> bool {
        matches!(self, Self::ImageField(..) | Self::Variables)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ImageShape {
    D1,
    D1Buffer,
    D1Array,
    D2,
    D2Array,
    D3,
}

impl ImageShape {
    pub const ALL: [Self; 6] = [Self::D1, Self::D1Buffer, Self::D1Array, Self::D2, Self::D2Array, Self::D3];

    /// Its type in OpenCL C.
    pub fn name(self) -> &'static str {
        ["image1d_t", "image1d_buffer_t", "image1d_array_t", "image2d_t", "image2d_array_t", "image3d_t"][self as usize]
    }

    /// How many coordinates a pixel has. An array's layer is the last.
    pub fn axes(self) -> usize {
        match self {
            Self::D1 | Self::D1Buffer => 1,
            Self::D1Array | Self::D2 => 2,
            Self::D2Array | Self::D3 => 3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ImageAccess {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

impl ImageAccess {
    pub const ALL: [Self; 3] = [Self::ReadOnly, Self::WriteOnly, Self::ReadWrite];

    /// Its qualifier in OpenCL C.
    pub fn name(self) -> &'static str {
        ["read_only", "write_only", "read_write"][self as usize]
    }
}

/// An image is `Depth` slices of `Height` rows, which start `Pitch` pixels apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ImageField {
    /// OpenCL's number for the channel order in the upper half, and for the channel type in the lower.
    Format,
    Width,
    Height,
    Depth,
    Pitch,
}

impl ImageField {
    pub const ALL: [Self; 5] = [Self::Format, Self::Width, Self::Height, Self::Depth, Self::Pitch];

    pub fn name(self) -> &'static str {
        ["format", "width", "height", "depth", "pitch"][self as usize]
    }
}

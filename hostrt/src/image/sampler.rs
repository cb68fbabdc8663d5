//! How a kernel's coordinates choose pixels.

use super::format::numbered;

numbered! {
    /// What lies outside an image. The last two need normalised coordinates.
    Addressing {
        /// The kernel promises to stay inside. If it does not, it gets the nearest pixel.
        None = CL_ADDRESS_NONE,
        ClampToEdge = CL_ADDRESS_CLAMP_TO_EDGE,
        /// A black border, transparent if the image has alpha.
        Clamp = CL_ADDRESS_CLAMP,
        Repeat = CL_ADDRESS_REPEAT,
        MirroredRepeat = CL_ADDRESS_MIRRORED_REPEAT,
    }
}

numbered! {
    Filter {
        Nearest = CL_FILTER_NEAREST,
        Linear = CL_FILTER_LINEAR,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampler {
    /// Whether an image spans the coordinates from 0 to 1, and not those from 0 to its size.
    pub is_normalized: bool,
    pub addressing: Addressing,
    pub filter: Filter,
}

impl Sampler {
    /// The `CLK_` bits that would make it in OpenCL C.
    pub(crate) fn bits(self) -> u32 {
        let (addressing, filter) =
            (self.addressing as u32 - Addressing::None as u32, self.filter as u32 - Filter::Nearest as u32);
        u32::from(self.is_normalized) | addressing << 1 | 0x10 << filter
    }
}

//! The two families of QPUs.

use quadrille_ir::{FloatEnv, Op, Type};
use quadrille_qpu_asm::v3d::{Chip, Version};

use crate::{v3d, vc4};

/// What code is generated for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gpu {
    #[default]
    Vc4,
    V3d(Chip),
}

impl Gpu {
    pub fn name(self) -> &'static str {
        match self {
            Self::Vc4 => "VideoCore IV",
            Self::V3d(Chip { version: Version::V42, .. }) => "VideoCore VI",
            Self::V3d(Chip { version: Version::V71, .. }) => "VideoCore VII",
        }
    }

    pub fn float_env(self) -> FloatEnv {
        if self == Self::Vc4 { vc4::FLOAT_ENV } else { v3d::FLOAT_ENV }
    }

    /// Which operations its back end lowers itself.
    pub fn supports(self) -> fn(Op, Type, Type) -> bool {
        if self == Self::Vc4 { vc4::supports } else { v3d::supports }
    }
}

//! Targets, and the language that each offers.

use quadrille_frontend::Environment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Qpu,
    Ptx,
    OpenCl,
}

impl Target {
    pub const fn profile(self) -> Profile {
        match self {
            Self::Qpu => Profile { pointer_bits: 32, is_embedded: false, has_double: false },
            Self::Ptx | Self::OpenCl => Profile { pointer_bits: 64, is_embedded: false, has_double: true },
        }
    }
}

/// The single-precision arithmetic of a VideoCore IV.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Floats {
    /// IEEE 754 in software, without denormals: OpenCL's full profile.
    #[default]
    Ieee,
    /// The chip's own, which truncates and has no NaN: the embedded profile.
    Native,
}

/// What a program can see of its device. Predefined macros and device queries both come from here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    pub pointer_bits: u32,
    pub is_embedded: bool,
    /// Whether `cl_khr_fp64` is reported. `double` compiles either way.
    pub has_double: bool,
}

impl Profile {
    pub const fn with_floats(self, floats: Floats) -> Self {
        Self { is_embedded: matches!(floats, Floats::Native), ..self }
    }

    /// Whether a device of this profile runs what was built for another. The IR says which arithmetic it wants.
    pub fn runs(&self, built_for: &Self) -> bool {
        Self { is_embedded: self.is_embedded, ..*built_for } == *self
    }

    /// The extensions to the language.
    pub fn extensions(&self) -> Vec<&'static str> {
        let mut extensions = vec![
            "cl_khr_3d_image_writes",
            "cl_khr_byte_addressable_store",
            "cl_khr_fp16",
            "cl_khr_global_int32_base_atomics",
            "cl_khr_global_int32_extended_atomics",
            "cl_khr_image2d_from_buffer",
            "cl_khr_local_int32_base_atomics",
            "cl_khr_local_int32_extended_atomics",
            "cl_khr_subgroup_ballot",
            "cl_khr_subgroup_clustered_reduce",
            "cl_khr_subgroup_extended_types",
            "cl_khr_subgroup_non_uniform_arithmetic",
            "cl_khr_subgroup_non_uniform_vote",
            "cl_khr_subgroup_rotate",
            "cl_khr_subgroup_shuffle",
            "cl_khr_subgroup_shuffle_relative",
            "cl_khr_subgroups",
        ];
        extensions.extend(self.is_embedded.then_some("cles_khr_int64"));
        extensions.extend(self.has_double.then_some("cl_khr_fp64"));
        extensions
    }

    /// The optional features of OpenCL C 3.0.
    pub fn features(&self) -> Vec<&'static str> {
        let mut features = vec![
            "__opencl_c_3d_image_writes",
            "__opencl_c_generic_address_space",
            "__opencl_c_images",
            "__opencl_c_int64",
            "__opencl_c_program_scope_global_variables",
            "__opencl_c_read_write_images",
            "__opencl_c_subgroups",
            "__opencl_c_work_group_collective_functions",
        ];
        features.extend(self.has_double.then_some("__opencl_c_fp64"));
        features
    }

    pub fn environment(&self) -> Environment {
        Environment {
            embedded_profile: self.is_embedded,
            extensions: self.extensions().into_iter().map(String::from).collect(),
            features: self.features().into_iter().map(String::from).collect(),
            ..Environment::new(self.pointer_bits)
        }
    }
}

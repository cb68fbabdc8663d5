//! One translation unit, in OpenCL C or SPIR-V.

use quadrille_frontend::{Compiled, Environment, spirv};

use super::{BuildError, Options, Profile};

#[derive(Clone, Debug)]
pub struct Source<'a> {
    /// For messages. Its directory is searched for `#include "..."`.
    pub name: &'a str,
    pub bytes: &'a [u8],
    /// Names and contents of headers that `#include` finds before any file.
    pub headers: Vec<(String, Vec<u8>)>,
    pub constants: SpecConstants,
}

impl<'a> Source<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { name: "program.cl", bytes, headers: Vec::new(), constants: SpecConstants::default() }
    }

    pub(super) fn translate(&self, options: &Options, profile: &Profile) -> Result<Compiled, BuildError> {
        let builtins = quadrille_stdlib::builtins(profile.pointer_bits);
        let environment = Environment { headers: self.headers.clone(), ..profile.environment() };
        let compiled = if spirv::is_spirv(self.bytes) {
            let values: Vec<_> = self.constants.values.clone().into_iter().collect();
            spirv::read(self.name, self.bytes, options, &environment, &values, builtins)
        } else {
            quadrille_frontend::compile(self.name, self.bytes, options, &environment, builtins)
        };
        compiled.map_err(|diagnostics| BuildError(diagnostics.log))
    }
}

/// The specialisation constants of a SPIR-V module, and the values that they have been given.
#[derive(Clone, Debug, Default)]
pub struct SpecConstants {
    sizes: Vec<(u32, usize)>,
    values: std::collections::BTreeMap<u32, Vec<u8>>,
}

impl SpecConstants {
    pub fn of(module: &[u8]) -> Result<Self, BuildError> {
        let sizes = spirv::specialization_constants("program.spv", module).map_err(|error| BuildError(error.log))?;
        Ok(Self { sizes, ..Self::default() })
    }

    /// The bytes of a constant's value, if the module has that constant.
    pub fn size_of(&self, id: u32) -> Option<usize> {
        self.sizes.iter().find(|&&(known, _)| known == id).map(|&(_, size)| size)
    }

    /// `value` is little-endian.
    pub fn set(&mut self, id: u32, value: &[u8]) {
        self.values.insert(id, value.to_vec());
    }
}

//! The macros that exist before the first line of a program.

use std::path::Path;

use quadrille_ir::Flags;

use super::Preprocessor;
use crate::{Environment, Standard};

impl Preprocessor<'_> {
    /// Queues the definitions as files that are read before the program.
    pub(super) fn predefine(&mut self) {
        let command_line = self.options.macros.iter().map(|(name, body)| match body {
            // The empty line ends a body that ends in a backslash.
            Some(body) => format!("#define {name} {}\n\n", body.replace(['\n', '\r'], " ")),
            None => format!("#undef {name}\n"),
        });
        let command_line: String = command_line.collect();
        let atomics = if self.options.standard >= Standard::Cl20 { include_str!("atomics.h") } else { "" };
        let built_in = self.device_macros() + include_str!("predefined.h") + atomics;
        for (name, text) in [("<command line>", command_line), ("<built-in>", built_in)] {
            let file = self.sources.add(name, text.as_bytes());
            self.enter(file, Path::new(""));
        }
    }

    fn device_macros(&self) -> String {
        let Environment { pointer_bits, opencl_version, embedded_profile, extensions, features, .. } = self.environment;
        let numbers = [
            ("__OPENCL_VERSION__", *opencl_version),
            ("__OPENCL_C_VERSION__", self.options.standard as u32),
            ("__SIZEOF_POINTER__", pointer_bits / 8),
            ("__SIZEOF_SIZE_T__", pointer_bits / 8),
            ("__FINITE_MATH_ONLY__", self.options.float_flags().contains(Flags::FINITE).into()),
        ];
        let features = features.iter().filter(|_| self.options.standard >= Standard::Cl20);
        let flags = (extensions.iter().chain(features).map(String::as_str))
            .chain(embedded_profile.then_some("__EMBEDDED_PROFILE__"))
            .chain(self.options.fast_relaxed_math.then_some("__FAST_RELAXED_MATH__"));
        let all = numbers.into_iter().chain(flags.map(|name| (name, 1)));
        all.map(|(name, value)| format!("#define {name} {value}\n")).collect()
    }
}

//! Compiling and linking.

use quadrille_frontend::{Standard, spirv, split_words};
use quadrille_ir::{Module, link as ir_link};

use super::{BuildError, OptionError, Options, Profile, Source, floats, guarded, images, variables};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    Object,
    Library,
    /// Everything that it calls is defined, builtins too.
    Executable,
}

/// The IR of a program or of a part of one.
#[derive(Clone, Debug)]
pub struct Unit {
    pub module: Module,
    pub kind: UnitKind,
    pub profile: Profile,
    /// Whether builtins may take their quicker paths.
    pub relaxed_math: bool,
    /// Whether `-cl-kernel-arg-info` was given. The IR describes the parameters either way.
    pub has_arg_info: bool,
    /// Whether a local size need not divide the global size.
    pub allows_partial_groups: bool,
}

/// A unit with the warnings of its build.
#[derive(Clone, Debug)]
pub struct Built {
    pub unit: Unit,
    pub log: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LinkOptions {
    pub create_library: bool,
}

impl LinkOptions {
    /// Reads the option string of `clLinkProgram`.
    pub fn parse_line(line: &str) -> Result<Self, OptionError> {
        let mut words = split_words(line)?;
        let mut take = |option: &str| words.extract_if(.., |word| word == option).count() > 0;
        let create_library = take("-create-library");
        if create_library {
            take("-enable-link-options");
        }
        // Many programs give both steps one string. The rest only permits something or concerns source, so doing
        // nothing obeys it.
        Options::parse(words)?;
        Ok(Self { create_library })
    }
}

/// Makes an object.
pub fn compile(source: &Source, options: &Options, profile: &Profile) -> Result<Built, BuildError> {
    let mut compiled = guarded(|| source.translate(options, profile))?;
    floats::choose_arithmetic(&mut compiled.module, profile, options.mad_enable);
    let (relaxed_math, has_arg_info) = (options.is_relaxed_math(), options.kernel_arg_info);
    let allows_partial_groups =
        !options.uniform_groups && (options.standard >= Standard::Cl20 || spirv::is_spirv(source.bytes));
    let unit = Unit {
        module: compiled.module,
        kind: UnitKind::Object,
        profile: *profile,
        relaxed_math,
        has_arg_info,
        allows_partial_groups,
    };
    Ok(Built { unit, log: compiled.log })
}

/// Makes an executable from one translation unit.
pub fn build_source(source: &Source, options: &Options, profile: &Profile) -> Result<Built, BuildError> {
    guarded(|| {
        let Built { unit, log } = compile(source, options, profile)?;
        match unit.into_executable() {
            Ok(unit) => Ok(Built { unit, log }),
            Err(BuildError(errors)) => Err(BuildError(log + &errors)),
        }
    })
}

/// [`build_source`] for a file of OpenCL C or SPIR-V.
pub fn build(name: &str, bytes: &[u8], options: &Options, profile: &Profile) -> Result<Built, BuildError> {
    build_source(&Source { name, ..Source::new(bytes) }, options, profile)
}

/// Joins objects and libraries of one profile.
pub fn link(units: &[&Unit], options: LinkOptions) -> Result<Unit, BuildError> {
    guarded(|| {
        let module = ir_link::link(&units.iter().map(|unit| &unit.module).collect::<Vec<_>>())?;
        let relaxed_math = units.iter().all(|unit| unit.relaxed_math);
        let has_arg_info = units.iter().any(|unit| unit.has_arg_info);
        let profile = Profile { is_embedded: units.iter().all(|unit| unit.profile.is_embedded), ..units[0].profile };
        let allows_partial_groups = units.iter().all(|unit| unit.allows_partial_groups);
        let library =
            Unit { module, kind: UnitKind::Library, profile, relaxed_math, has_arg_info, allows_partial_groups };
        if options.create_library { Ok(library) } else { library.into_executable() }
    })
}

impl Unit {
    /// Links the builtins, and checks that nothing else is missing.
    pub fn into_executable(mut self) -> Result<Self, BuildError> {
        guarded(|| {
            quadrille_stdlib::link(&mut self.module);
            ir_link::check(&self.module)?;
            images::pass_fields(&mut self.module)?;
            variables::move_to_buffer(&mut self.module)?;
            floats::settle_builtins(&mut self.module, &self.profile, self.relaxed_math);
            Ok(Self { kind: UnitKind::Executable, ..self })
        })
    }
}

impl From<ir_link::LinkError> for BuildError {
    fn from(error: ir_link::LinkError) -> Self {
        Self(error.to_string())
    }
}

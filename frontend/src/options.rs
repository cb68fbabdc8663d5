//! The build options of `clBuildProgram` and `clCompileProgram`.

use std::path::PathBuf;

use quadrille_ir::Flags;

/// The version of OpenCL C that a program is written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standard {
    Cl10 = 100,
    Cl11 = 110,
    #[default]
    Cl12 = 120,
    Cl20 = 200,
    Cl30 = 300,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OptionError {
    #[error("unknown build option `{0}`")]
    Unknown(String),
    #[error("build option `{0}` needs a value")]
    MissingValue(String),
    #[error("`-cl-std={0}` is not supported: use CL1.1, CL1.2, CL2.0 or CL3.0")]
    Standard(String),
    #[error("`{0}` is not a macro definition: use NAME, NAME=value or NAME(parameters)=value")]
    Macro(String),
    #[error("the build options have an unclosed quote")]
    UnclosedQuote,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// In order, the name and body of each `-D`, and the name of each `-U`.
    pub macros: Vec<(String, Option<String>)>,
    pub include_directories: Vec<PathBuf>,
    pub standard: Standard,
    pub single_precision_constant: bool,
    pub mad_enable: bool,
    pub unsafe_math: bool,
    pub finite_math: bool,
    pub fast_relaxed_math: bool,
    pub correctly_rounded_divide_sqrt: bool,
    pub kernel_arg_info: bool,
    pub uniform_groups: bool,
    pub no_warnings: bool,
    pub warnings_are_errors: bool,
}

impl Options {
    /// Reads options that are already split into words, as on a command line.
    pub fn parse<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> Result<Self, OptionError> {
        let mut options = Self::default();
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let word = word.as_ref();
            match word.split_at_checked(2) {
                Some((flag @ ("-D" | "-U" | "-I"), "")) => {
                    let value = words.next().ok_or_else(|| OptionError::MissingValue(flag.into()))?;
                    options.set_value(flag, value.as_ref())?;
                }
                Some((flag @ ("-D" | "-U" | "-I"), value)) => options.set_value(flag, value)?,
                _ => options.set_flag(word)?,
            }
        }
        Ok(options)
    }

    /// Reads the option string of the OpenCL API.
    pub fn parse_line(line: &str) -> Result<Self, OptionError> {
        Self::parse(split_words(line)?)
    }

    /// The value of [`TargetFact::RelaxedMath`](quadrille_ir::TargetFact::RelaxedMath).
    pub fn is_relaxed_math(&self) -> bool {
        self.unsafe_math || self.fast_relaxed_math
    }

    /// What the options allow of all float arithmetic.
    pub(crate) fn float_flags(&self) -> Flags {
        let mut flags = Flags::empty();
        flags.set(Flags::CONTRACT, self.mad_enable || self.is_relaxed_math());
        flags.set(Flags::RELAXED, self.is_relaxed_math());
        flags.set(Flags::FINITE, self.finite_math || self.fast_relaxed_math);
        flags
    }

    fn set_value(&mut self, flag: &str, value: &str) -> Result<(), OptionError> {
        if flag == "-I" {
            self.include_directories.push(value.into());
            return Ok(());
        }
        let (name, body) = value.split_once('=').unwrap_or((value, "1"));
        if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') || name.contains(['\n', '\r']) {
            return Err(OptionError::Macro(value.into()));
        }
        self.macros.push((name.into(), (flag == "-D").then(|| body.into())));
        Ok(())
    }

    fn set_flag(&mut self, word: &str) -> Result<(), OptionError> {
        match word {
            "-cl-single-precision-constant" => self.single_precision_constant = true,
            "-cl-mad-enable" => self.mad_enable = true,
            "-cl-unsafe-math-optimizations" => self.unsafe_math = true,
            "-cl-finite-math-only" => self.finite_math = true,
            "-cl-fast-relaxed-math" => self.fast_relaxed_math = true,
            "-cl-fp32-correctly-rounded-divide-sqrt" => self.correctly_rounded_divide_sqrt = true,
            "-cl-kernel-arg-info" => self.kernel_arg_info = true,
            "-cl-uniform-work-group-size" => self.uniform_groups = true,
            "-w" => self.no_warnings = true,
            "-Werror" => self.warnings_are_errors = true,
            // Every result that we give without these is also right with them.
            "-cl-opt-disable"
            | "-cl-denorms-are-zero"
            | "-cl-no-signed-zeros"
            | "-cl-strict-aliasing"
            | "-cl-no-subgroup-ifp"
            | "-g" => {}
            _ => {
                let version = word.strip_prefix("-cl-std=").ok_or_else(|| OptionError::Unknown(word.into()))?;
                self.standard = match version.to_ascii_uppercase().as_str() {
                    "CL1.0" => Standard::Cl10,
                    "CL1.1" => Standard::Cl11,
                    "CL1.2" => Standard::Cl12,
                    "CL2.0" => Standard::Cl20,
                    "CL3.0" => Standard::Cl30,
                    _ => return Err(OptionError::Standard(version.into())),
                };
            }
        }
        Ok(())
    }
}

/// Splits an option string at white space. Double quotes keep a word together, and so do single quotes that start a
/// word or enclose a space. A backslash protects a following quote or space.
pub fn split_words(line: &str) -> Result<Vec<String>, OptionError> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' if rest.starts_with(['"', '\'', ' ']) => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_some() => word.get_or_insert_default().push(character),
            // `-DLETTER='a'` defines a character constant.
            '\'' if word.is_some() && rest.split_once('\'').is_some_and(|(inside, _)| !inside.contains(' ')) => {
                let word = word.get_or_insert_default();
                word.push('\'');
                word.extend(characters.by_ref().take_while(|&inside| inside != '\''));
                word.push('\'');
            }
            '"' | '\'' => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            _ if character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    if quote.is_some() { Err(OptionError::UnclosedQuote) } else { Ok(words) }
}

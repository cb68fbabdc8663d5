//! Settings, and the environment variables behind them.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use quadrille_backend::pipeline::{Floats, with_default_floats};
use quadrille_backend::text;

use crate::{Error, Progress, QpuOptions, Quirks, Result, log};

/// How a context compiles and runs kernels.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Host time after which a launch is stopped: `QUADRILLE_TIMEOUT`.
    pub timeout: Option<Duration>,
    /// A file that gets one line of JSON for each QPU launch: `QUADRILLE_STATS`.
    pub stats_file: Option<PathBuf>,
    /// A file that gets the assembly, PTX or OpenCL C of each variant as it is compiled: `QUADRILLE_LISTING`.
    pub listing_file: Option<PathBuf>,
    /// The directory that keeps generated code between runs: `QUADRILLE_CACHE`. [`Settings::default`] has none.
    pub cache: Option<PathBuf>,
    /// Runs every verifier and checker of the compiler: `QUADRILLE_VERIFY`.
    pub verify: bool,
    /// Fails a launch on the emulator for any out-of-bounds load, however near its buffer. `verify` does so too.
    pub strict_loads: bool,
    /// Lets the emulator run a checked twin of kernels whose stray loads it would miss: `QUADRILLE_CHECK_LOADS`.
    pub check_loads: bool,
    /// Compiles variants for the sizes and arguments of each launch: `QUADRILLE_SPECIALIZE`.
    pub specialize: bool,
    /// Keeps fused multiply-adds out of PTX and OpenCL C: `QUADRILLE_NO_FMA`.
    pub no_fma: bool,
    /// Collects the emulator's slots by source line and cause: `QUADRILLE_PROFILE`.
    pub profile_lines: bool,
    /// Is told how much of each launch the emulator has done.
    pub progress: Option<Arc<Progress>>,
    /// Holds the QPU back end to choices that it would not make itself, to test it.
    pub qpu: QpuOptions,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: None,
            stats_file: None,
            listing_file: None,
            cache: None,
            verify: false,
            strict_loads: false,
            check_loads: true,
            specialize: true,
            no_fma: false,
            profile_lines: false,
            progress: None,
            qpu: QpuOptions::default(),
        }
    }
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok().filter(|time| !time.is_zero());
        Ok(Self {
            timeout: variable("QUADRILLE_TIMEOUT", "a positive number of seconds", seconds)?,
            stats_file: path("QUADRILLE_STATS"),
            listing_file: path("QUADRILLE_LISTING"),
            cache: crate::cache::directory(path("QUADRILLE_CACHE")),
            verify: switch("QUADRILLE_VERIFY")?.unwrap_or(false),
            profile_lines: switch("QUADRILLE_PROFILE")?.unwrap_or(false),
            check_loads: switch("QUADRILLE_CHECK_LOADS")?.unwrap_or(true),
            specialize: switch("QUADRILLE_SPECIALIZE")?.unwrap_or(true),
            no_fma: switch("QUADRILLE_NO_FMA")?.unwrap_or(false),
            qpu: QpuOptions { quirks: quirks()?, ..QpuOptions::default() },
            ..Self::default()
        })
    }

    pub(crate) fn list(&self, code: &dyn Fn() -> String) {
        self.listing_file.iter().for_each(|path| append(path, &code()));
    }

    /// What they mean for PTX and OpenCL C.
    pub fn text_options(&self) -> text::Options {
        text::Options { no_fma: self.no_fma, verify: self.verify }
    }
}

/// `QUADRILLE_FLOATS`.
pub fn floats_from_environment() -> Result<Floats> {
    let named = |text: &str| [("ieee", Floats::Ieee), ("native", Floats::Native)].into_iter().find(|it| it.0 == text);
    Ok(variable("QUADRILLE_FLOATS", "ieee or native", named)?.map_or_else(Floats::default, |it| it.1))
}

/// Reads an environment variable. An empty one counts as unset.
pub(crate) fn variable<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let parsed = value.to_str().and_then(|text| with_default_floats(|| parse(text.trim())));
    parsed.map(Some).ok_or_else(|| Error::Unavailable(format!("{name} is {value:?}, but must be {expected}")))
}

/// The assumptions about the chip that `QUADRILLE_QUIRKS` declares false.
pub(crate) fn quirks() -> Result<Quirks> {
    let expected = format!("some of {}", Quirks::all().names());
    variable("QUADRILLE_QUIRKS", &expected, Quirks::parse).map(Option::unwrap_or_default)
}

fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Adds to a file that a setting names. Failing to is no reason to fail the launch.
pub(crate) fn append(path: &Path, text: &str) {
    let file = File::options().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        log(&format!("cannot write to {}: {error}", path.display()));
    }
}

fn switch(name: &str) -> Result<Option<bool>> {
    variable(name, "0 or 1", |text| ["0", "1"].contains(&text).then_some(text == "1"))
}

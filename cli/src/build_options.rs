//! OpenCL's build options on a command line.

use std::ffi::OsString;

use quadrille_backend::pipeline::Options;

use crate::Result;

pub const HELP: &str = "\
Build options:
  -D NAME[=VALUE], -U NAME  Define or undefine a macro
  -I DIRECTORY              Look for headers there
  -cl-std=CL1.1|CL1.2|CL3.0 The language version [default: CL1.2]
  -cl-fast-relaxed-math     This and every other -cl- option of clBuildProgram
  -w, -Werror               Hide warnings, or fail on them";

#[derive(clap::Args)]
pub struct BuildOptions {
    #[arg(long = "build-option", hide = true)]
    words: Vec<String>,
}

impl BuildOptions {
    pub fn parse(&self) -> Result<Options> {
        Ok(Options::parse(&self.words)?)
    }
}

/// Rewrites each build option as `--build-option=WORD`. They have long names after one dash, which the parser of the
/// command line cannot read, and their order matters. A space keeps it from taking `-1,2` for an option.
pub fn mark(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut words: Vec<_> = words.collect();
    if !words.get(1).is_some_and(|command| command == "compile" || command == "run") {
        return words;
    }
    let is_numeric = |first: char| first.is_ascii_digit() || first == '.';
    let (words_are_args, mut is_value) = (words[1] == "run", false);
    for word in words.iter_mut().skip(2).take_while(|word| *word != "--") {
        let text = word.to_string_lossy().into_owned();
        if is_value || text == "-w" || ["-D", "-U", "-I", "-cl-", "-Werror"].iter().any(|start| text.starts_with(start))
        {
            *word = OsString::from_iter(["--build-option=".as_ref(), word.as_os_str()]);
        }
        if words_are_args && !is_value && text.strip_prefix('-').is_some_and(|rest| rest.starts_with(is_numeric)) {
            *word = format!(" {text}").into();
        }
        is_value = !is_value && ["-D", "-U", "-I"].contains(&text.as_str());
    }
    words
}

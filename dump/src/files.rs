//! File tests. A file holds an input, and then under each line `; after PASS` what that pass makes of it.

use std::fs;
use std::path::Path;

const HEADING: &str = "; after ";

/// Checks each file in a directory, or with `QUADRILLE_BLESS=1` rewrites its outputs. `run` is given an input and what
/// follows a heading. Returns those, for the caller to see that no pass is left out.
///
/// # Panics
///
/// If an output differs.
pub fn check_files(directory: impl AsRef<Path>, run: impl Fn(&str, &str) -> String) -> Vec<String> {
    let blesses = std::env::var_os("QUADRILLE_BLESS").is_some_and(|value| value == "1");
    let (mut passes, mut differences) = (Vec::new(), String::new());
    for entry in fs::read_dir(directory).expect("the directory of file tests") {
        let path = entry.expect("a file test").path();
        let text = fs::read_to_string(&path).expect("a file test is text").replace("\r\n", "\n");
        let mut sections = text.split(HEADING);
        let input = sections.next().unwrap_or_default();
        assert!(input.len() < text.len(), "{} names no pass", path.display());
        let mut actual = input.to_owned();
        for section in sections {
            let (pass, expected) = section.split_once('\n').unwrap_or((section, ""));
            let output = run(input, pass);
            if output.trim() != expected.trim() {
                differences += &format!("{}, after {pass}:\n{output}\ninstead of\n{expected}\n", path.display());
            }
            actual += &format!("{HEADING}{pass}\n{}\n\n", output.trim());
            passes.push(pass.to_owned());
        }
        if blesses {
            fs::write(&path, actual.trim_end().to_owned() + "\n").expect("a file test can be written");
        }
    }
    assert!(blesses || differences.is_empty(), "{differences}QUADRILLE_BLESS=1 accepts these outputs");
    passes
}

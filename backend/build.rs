//! Fingerprints all that decides what code is generated: this crate, those of ours that it uses, and the versions of
//! the others.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

/// What counts of a crate's directory.
const PARTS: [&str; 3] = ["src", "cl", "build.rs"];

fn absorb(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        hasher.write(&fs::read(path)?);
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| absorb(entry, hasher))
}

/// The directories of this crate and of all ours that it uses, directly or not.
fn crates() -> io::Result<Vec<String>> {
    let mut crates = vec![String::from("backend")];
    let mut next = 0;
    while let Some(directory) = crates.get(next) {
        let manifest = fs::read_to_string(format!("../{directory}/Cargo.toml"))?;
        let dependencies = manifest.split("\n[").filter(|section| !section.starts_with("dev-dependencies"));
        for line in dependencies.flat_map(str::lines) {
            let name = line.strip_prefix("quadrille-").and_then(|rest| rest.split(['.', ' ']).next());
            let used = name.map(|name| name.replace("codegen-", "codegen/"));
            crates.extend(used.filter(|used| !crates.contains(used)));
        }
        next += 1;
    }
    Ok(crates)
}

fn main() -> io::Result<()> {
    let parts = crates()?.into_iter().flat_map(|name| PARTS.map(|part| format!("../{name}/{part}")));
    let mut hasher = DefaultHasher::new();
    for path in parts.chain(["../Cargo.lock".into()]).filter(|path| Path::new(path).exists()) {
        absorb(path.as_ref(), &mut hasher)?;
        println!("cargo::rerun-if-changed={path}");
    }
    println!("cargo::rustc-env=COMPILER_IDENTITY={:016x}", hasher.finish());
    Ok(())
}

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

fn main() -> io::Result<()> {
    let manifest = fs::read_to_string("Cargo.toml")?;
    let used = manifest.lines().filter_map(|line| line.strip_prefix("quadrille-")?.split(['.', ' ']).next());
    let parts = used.chain(["backend"]).flat_map(|name| PARTS.map(|part| format!("../{name}/{part}")));
    let mut hasher = DefaultHasher::new();
    for path in parts.chain(["../Cargo.lock".into()]).filter(|path| Path::new(path).exists()) {
        absorb(path.as_ref(), &mut hasher)?;
        println!("cargo::rerun-if-changed={path}");
    }
    println!("cargo::rustc-env=COMPILER_IDENTITY={:016x}", hasher.finish());
    Ok(())
}

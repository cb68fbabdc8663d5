//! Fingerprints the QPU back end, whose launch data means nothing to another version of it.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

const SOURCES: &str = "src/qpu";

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
    let mut hasher = DefaultHasher::new();
    absorb(Path::new(SOURCES), &mut hasher)?;
    println!("cargo::rerun-if-changed={SOURCES}");
    println!("cargo::rustc-env=QPU_BACKEND_FINGERPRINT={:x}", hasher.finish());
    Ok(())
}

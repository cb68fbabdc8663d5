//! Generated code, kept on disk between runs.
//!
//! An entry is a file: a CRC-32 of the rest, the whole key, and the code. Its name is only a hash, so a match is decided
//! by the key itself. Files appear by renaming and are never changed, so processes need no lock. Code on a Pi's GPU can
//! reach all memory, so only files that nobody else could have written are believed. Whatever fails, code is generated.

use std::fmt::Debug;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use quadrille_backend::pipeline::COMPILER_IDENTITY;
use quadrille_ir::serial;
use rustix::fs::{Mode, OFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Settings;
use crate::device::KernelIr;

/// Each folder is bounded by itself, so that adding an entry looks at a sixteenth of the others.
const FOLDERS: u64 = 16;
const FOLDER_BYTES: u64 = 4 << 20;
const BLOCK_BYTES: u64 = 4096;
/// No other file is ever removed.
const SUFFIX: &str = ".quadrille-code";
/// A hit marks its entry as used only this often, to spare SD cards.
const USE_RESOLUTION: Duration = Duration::from_secs(3600);

/// The directory that `QUADRILLE_CACHE` names, or else the user's.
pub(crate) fn directory(setting: Option<PathBuf>) -> Option<PathBuf> {
    if let Some(path) = setting {
        // The program may change its directory later.
        return std::path::absolute(&path).ok().filter(|_| path != Path::new("0"));
    }
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    // Under `sudo -E` it is another user's, who could not use or remove what we put there.
    let existing = base.ancestors().find_map(|path| path.metadata().ok())?;
    is_ours(&existing).then(|| base.join("quadrille"))
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// The place in the cache of one piece of code. The default is nowhere.
#[derive(Default)]
pub(crate) struct Entry(Option<(PathBuf, Vec<u8>)>);

impl Entry {
    /// `inputs` is all that decides the code, other than the kernel and the compiler.
    pub fn new(settings: &Settings, kernel: KernelIr, inputs: &dyn Debug) -> Self {
        // The checkers only see code that is generated.
        let directory =
            settings.cache.as_ref().filter(|_| !settings.verify && !settings.qpu.verify && !quadrille_dump::is_on());
        let heading = || format!("{COMPILER_IDENTITY} {} {inputs:?}\n", kernel.id).into_bytes();
        Self(directory.map(|directory| (directory.clone(), [heading(), serial::to_bytes(kernel.module)].concat())))
    }

    /// The code that is kept here, or else what `generate` makes, which is then kept.
    pub fn get_or_generate<T: Serialize + DeserializeOwned, E>(
        &self,
        generate: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let Some((directory, key)) = &self.0 else { return generate() };
        let mut hasher = DefaultHasher::new();
        hasher.write(key);
        let hash = hasher.finish();
        let folder = directory.join(format!("{:x}", hash % FOLDERS));
        let path = folder.join(format!("{hash:016x}{SUFFIX}"));
        if let Some(code) = load(&path, key) {
            return Ok(code);
        }
        generate().inspect(|code| _ = store(&folder, &path, key, code))
    }
}

fn load<T: DeserializeOwned>(path: &Path, key: &[u8]) -> Option<T> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let metadata = file.metadata().ok().filter(|it| it.is_file() && is_ours(it) && it.mode() & 0o022 == 0)?;
    let mut bytes = Vec::new();
    (&file).take(FOLDER_BYTES).read_to_end(&mut bytes).ok()?;
    let (_, body) = bytes.split_first_chunk().filter(|&(sum, body)| *sum == crc32fast::hash(body).to_le_bytes())?;
    let (_, code) = postcard::take_from_bytes::<&[u8]>(body).ok().filter(|&(found, _)| found == key)?;
    if !metadata.modified().ok()?.elapsed().is_ok_and(|age| age < USE_RESOLUTION) {
        _ = file.set_modified(SystemTime::now());
    }
    postcard::from_bytes(code).ok()
}

fn store(folder: &Path, path: &Path, key: &[u8], code: &impl Serialize) -> io::Result<()> {
    let body = postcard::to_stdvec(&(key, code)).map_err(io::Error::other)?;
    let bytes = [&crc32fast::hash(&body).to_le_bytes()[..], &body].concat();
    if bytes.len() as u64 > FOLDER_BYTES {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // It has the suffix, so that one that a killed process leaves behind goes in its turn.
    let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(folder)?;
    file.write_all(&bytes)?;
    file.persist(path)?;
    trim(folder)
}

/// Removes the entries that have gone unused for longest, until the rest fit.
fn trim(folder: &Path) -> io::Result<()> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok().filter(|entry| entry.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes()))?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len().max(1).next_multiple_of(BLOCK_BYTES), entry))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.filter_map(describe).collect();
    entries.sort_unstable_by_key(|&(used, ..)| std::cmp::Reverse(used));
    let mut total = 0;
    for (_, bytes, entry) in entries {
        total += bytes;
        if total > FOLDER_BYTES {
            // Another process may have been first.
            _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

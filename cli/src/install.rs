//! `quadrille install`.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::driver::{self, LIBRARY};
use crate::{Result, files};

const LIBRARY_DIRECTORY: &str = "usr/local/lib";
const ICD_FILE: &str = "etc/OpenCL/vendors/quadrille.icd";

#[derive(clap::Args)]
pub struct Arguments {
    /// The driver to install [default: the one that `quadrille driver` finds]
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Install into this directory as if it were /, such as a mounted SD card
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Remove what an earlier install made
    #[arg(long, conflicts_with = "library")]
    remove: bool,
}

/// The driver that the ICD loader would load.
pub fn registered_library(root: &Path) -> Option<PathBuf> {
    Some(OsStr::from_bytes(fs::read(root.join(ICD_FILE)).ok()?.trim_ascii_end()).into())
}

fn find_library() -> Result<PathBuf> {
    driver::find()?.ok_or_else(|| format!("there is no {LIBRARY}: run `quadrille driver` first, without sudo").into())
}

/// Writes a file that every user can read. A program that has the old one loaded keeps it.
pub fn place(path: &Path, bytes: &[u8]) -> Result {
    let directory = path.parent().ok_or("a file has a directory")?;
    let created = fs::DirBuilder::new().recursive(true).mode(0o755).create(directory);
    created.map_err(|error| format!("cannot make {}: {error}", directory.display()))?;
    files::write(path, bytes)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o644))?)
}

fn remove(root: &Path, installed: &Path) -> Result {
    let is_ours = registered_library(root).is_some_and(|library| library == Path::new("/").join(installed));
    let ours = is_ours.then_some(Path::new(ICD_FILE)).into_iter().chain([installed]).map(|path| root.join(path));
    let paths: Vec<_> = ours.filter(|path| path.exists()).collect();
    for path in &paths {
        fs::remove_file(path).map_err(|error| format!("cannot remove {}: {error}", path.display()))?;
        files::print(format!("Removed {}\n", path.display()))?;
    }
    if paths.is_empty() { files::print("`quadrille install` has left nothing to remove.\n") } else { Ok(()) }
}

pub fn main(arguments: Arguments) -> Result {
    let (root, installed) = (&arguments.root, Path::new(LIBRARY_DIRECTORY).join(LIBRARY));
    let with_hint = |error| if root == Path::new("/") { format!("{error}. Is sudo missing?").into() } else { error };
    if arguments.remove {
        return remove(root, &installed).map_err(with_hint);
    }
    let source = arguments.library.map_or_else(find_library, Ok)?;
    let library = files::read(&source)?;
    if !library.starts_with(b"\x7fELF") {
        return Err(format!("{} is not a shared library", source.display()).into());
    }
    place(&root.join(&installed), &library).map_err(with_hint)?;
    place(&root.join(ICD_FILE), format!("/{}\n", installed.display()).as_bytes()).map_err(with_hint)?;
    files::print(format!(
        "Installed {}\nRegistered it in {}\n",
        root.join(installed).display(),
        root.join(ICD_FILE).display()
    ))
}

//! `quadrille driver`: finds the OpenCL driver that goes with this command, or builds it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::install::place;
use crate::{Result, files};

pub const LIBRARY: &str = "libquadrille_opencl.so";
/// From the command's directory, where one that we build goes. `cargo install` leaves libraries out.
const BUILT: &str = "../lib/quadrille";
const IN_WHEEL: &str = "site-packages/pyopencl/.libs";

fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// In a checkout, a wheel or a package, or one that was built since this command was installed.
pub fn find() -> Result<Option<PathBuf>> {
    let program = std::env::current_exe()?;
    let beside = |directory: &str| program.with_file_name(directory).join(LIBRARY);
    let folders = std::fs::read_dir(program.with_file_name("../lib")).into_iter().flatten().flatten();
    let installed = folders.filter_map(|folder| match folder.file_name().to_str()? {
        name if name.starts_with("python") => Some(folder.path().join(IN_WHEEL).join(LIBRARY)),
        name => name.contains("-linux-").then(|| folder.path().join(LIBRARY)),
    });
    let places = [beside("."), beside("../lib")].into_iter().chain(installed);
    let built = Some(beside(BUILT)).filter(|library| modified(library) >= modified(&program));
    Ok(places.chain(built).find(|place| place.is_file()).map(|place| place.canonicalize()).transpose()?)
}

/// From the source that this command was built from, which cargo keeps.
fn build() -> Result<PathBuf> {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("icd/Cargo.toml");
    if !manifest.is_file() {
        return Err(format!("there is no {LIBRARY}, and its source has gone: run `cargo install` again").into());
    }
    let library = std::env::current_exe()?.with_file_name(BUILT).join(LIBRARY);
    // /tmp may be in RAM, of which a Pi has little.
    let directory = library.parent().ok_or("a file has a directory")?;
    let target = std::fs::create_dir_all(directory).and_then(|()| tempfile::tempdir_in(directory));
    let target = target.map_err(|error| format!("cannot write to {}: {error}", directory.display()))?;
    let mut cargo = Command::new("cargo");
    cargo
        .args(["build", "--release", "--locked", "--manifest-path"])
        .arg(manifest)
        .arg("--target-dir")
        .arg(target.path());
    let status = cargo.stdout(Stdio::null()).status().map_err(|error| format!("cannot run cargo: {error}"))?;
    if !status.success() {
        return Err("cargo could not build the driver".into());
    }
    place(&library, &files::read(&target.path().join("release").join(LIBRARY))?)?;
    Ok(library.canonicalize()?)
}

/// Khronos's loader takes only a directory, and its older versions need the slash at the end.
pub fn main() -> Result {
    let library = find()?.map_or_else(build, Ok)?;
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let data = absolute("XDG_DATA_HOME").or_else(|| Some(absolute("HOME")?.join(".local/share")));
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let vendors = data.ok_or("HOME is not set")?.join(format!("quadrille/vendors-{:016x}", hasher.finish()));
    place(&vendors.join("quadrille.icd"), &[library.as_os_str().as_bytes(), b"\n"].concat())?;
    files::print([vendors.as_os_str().as_bytes(), b"/\n"].concat())
}

//! Files and standard streams. The path `-` stands for a stream.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::Result;

pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call an input.
pub fn name(path: &Path) -> String {
    if is_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let result = if is_stream(path) { io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { fs::read(path) };
    result.map_err(|error| format!("cannot read {}: {error}", name(path)).into())
}

/// Replaces a file in one step, so that a failure leaves the old one as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result {
    if is_stream(path) {
        return print(bytes);
    }
    replace(path, bytes).map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // Devices, pipes and links to nothing are written through.
    if existing.as_ref().map_or(path.is_symlink(), |metadata| !metadata.is_file()) {
        return fs::write(path, bytes);
    }
    let target = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let directory = target.parent().unwrap_or(&target);
    let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(directory)?;
    file.write_all(bytes)?;
    if let Some(metadata) = existing {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.persist(target).map(drop).map_err(|failure| failure.error)
}

/// Refuses an output that would destroy a source file.
pub fn expect_different(source: &Path, output: &Path) -> Result {
    let identity = |path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
    if identity(source).is_some() && identity(source) == identity(output) {
        return Err(format!("the output {} is the input: choose another with -o", output.display()).into());
    }
    Ok(())
}

/// Writes to standard output. A reader that has left, such as `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result {
    let mut output = io::stdout().lock();
    match output.write_all(bytes.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Writes whole lines to standard error, or nothing for an empty text.
pub fn warn(text: &str) {
    if !text.is_empty() {
        let _ = writeln!(io::stderr(), "{}", text.trim_end());
    }
}

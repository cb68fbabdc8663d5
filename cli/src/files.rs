//! Files and standard streams. The path `-` stands for a stream.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::Result;

const MAX_PROGRAM_BYTES: u64 = 256 << 20;

pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call an input.
pub fn name(path: &Path) -> String {
    if is_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

/// Reads a program or a library.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_at_most(path, MAX_PROGRAM_BYTES)
}

/// Stops at `limit` bytes with an error, since a device or a pipe may never end.
pub fn read_at_most(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut drain = |input: &mut dyn Read| input.take(limit.saturating_add(1)).read_to_end(&mut bytes);
    let result =
        if is_stream(path) { drain(&mut io::stdin()) } else { File::open(path).and_then(|mut file| drain(&mut file)) };
    match result {
        Ok(length) if length as u64 <= limit => Ok(bytes),
        Ok(_) => Err(format!("{} is longer than the limit of {limit} bytes", name(path)).into()),
        Err(error) => Err(format!("cannot read {}: {error}", name(path)).into()),
    }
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

//! The command as users run it.

mod compile;
mod floats;
mod qpu_tools;
mod run;
mod set_up;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

const SAXPY: &str = "kernel void saxpy(global float* y, global const float* x, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}";

/// A directory to run in, which starts with `saxpy.cl`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("saxpy.cl", SAXPY);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// `line` is split at spaces; `~` stands for one within a word.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quadrille"));
        command.args(line.split(' ').map(|word| word.replace('~', " "))).current_dir(self.0.path());
        command.env_clear().env("QUADRILLE_DEVICE", "emulator").env("QUADRILLE_MEMORY", "256");
        command
    }

    fn pipe(&self, line: &str, input: &[u8]) -> Output {
        let mut command = self.command(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// The standard output of a command that must succeed.
    fn ok(&self, line: &str) -> String {
        let output = self.pipe(line, b"");
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Checks that a command fails and says `cause`.
    fn fails(&self, line: &str, cause: &str) {
        let output = self.pipe(line, b"");
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{line}: {}: {message}", output.status);
    }
}

#[test]
fn devices_names_the_emulator() {
    let folder = Folder::new();
    assert!(folder.ok("devices").starts_with("emulator: VideoCore IV (emulated"));
    assert!(folder.ok("devices --all").contains("interpreter: "));
}

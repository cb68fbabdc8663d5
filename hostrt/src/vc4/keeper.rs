//! Keeps CMA memory allocated if this process dies while the QPUs use it.
//!
//! Linux frees a buffer with its last file descriptor, and counts those that wait in a socket. So while a piece
//! runs, copies wait in a socket that a small second process also has open. That process never reads it. It ends
//! once this one has gone and the mark is clear.

use std::io::{self, IoSlice, PipeWriter, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

/// The shell that runs it leaves at once, so the host program is left with no child to wait for.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; exec 3<&0; (read -r _ <&3; while [ -s "$1" ]; do sleep 1; done) &"#;
/// Linux passes at most 253 in one message.
const BATCH: usize = 250;

pub struct Keeper {
    sender: UnixStream,
    receiver: UnixStream,
    /// Closes when this process ends, however it does.
    _lifeline: PipeWriter,
    /// Each message that waits is one byte.
    messages: usize,
}

impl Keeper {
    pub fn start(mark: &Path) -> io::Result<Self> {
        let ((sender, receiver), (watched, _lifeline)) = (UnixStream::pair()?, io::pipe()?);
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT, "quadrille-keeper"])
            .arg(mark)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .current_dir("/");
        shell.process_group(0).stdin(watched).stdout(OwnedFd::from(receiver.try_clone()?)).stderr(Stdio::null());
        // Waiting fails if the host program reaps all children itself, which says nothing about the shell.
        if shell.spawn()?.wait().is_ok_and(|status| !status.success()) {
            return Err(io::Error::other("the shell failed"));
        }
        Ok(Self { sender, receiver, _lifeline, messages: 0 })
    }

    pub fn hold(&mut self, buffers: &[BorrowedFd]) -> io::Result<()> {
        for batch in buffers.chunks(BATCH) {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(BATCH))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            assert!(control.push(SendAncillaryMessage::ScmRights(batch)), "there is space for a whole batch");
            rustix::io::retry_on_intr(|| {
                sendmsg(&self.sender, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)
            })?;
            self.messages += 1;
        }
        Ok(())
    }

    /// A plain read closes the descriptors that came with its bytes.
    pub fn let_go(&mut self) -> io::Result<()> {
        self.receiver.read_exact(&mut vec![0; std::mem::take(&mut self.messages)])
    }
}

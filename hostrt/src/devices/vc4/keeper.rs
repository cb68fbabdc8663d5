//! Looks after the GPU if this process dies while the QPUs run.
//!
//! Linux frees CMA memory with its last file descriptor, and counts those that wait in a socket. So while a piece
//! runs, copies wait in a socket that a small second process also has open. That process never reads it. It ends
//! once this one has gone and the mark is clear, and meanwhile puts `power/control` back.
//!
//! systemd stops a service by sending all its processes `SIGTERM`, and later `SIGKILL`. A keeper leaves the service if
//! it may. One that may not outlasts any piece after `SIGTERM`, and then ends rather than hold up the stop.

use std::io::{self, BufRead, BufReader, IoSlice, PipeWriter, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::Board;
use super::lock::MARK;
use crate::devices::system::{System, VCIO};
use crate::fork::Uninherited;

/// Takes the mark, the lock and any `power/control`, and prints the keeper's process id. The shell that runs it leaves
/// at once, so the host program is left with no child to wait for.
const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; exec 3<&0
(
    exec 2> /dev/null; seconds=3 step=0; trap step=1 TERM
    (trap '' TERM; read -r _ <&3)
    while [ -s "$1" ] && [ $((seconds -= step)) -ge 0 ]; do
        sleep 1
        [ -z "$3" ] || flock "$2" sh -c 'read -r was < "$1"; [ "$was" != auto ] || echo auto > "$2"' sh "$1" "$3"
        set -- "$1"
    done
) &
echo $! >&2"#;
/// Writing a process id there takes it out of every service.
const ROOT_CGROUP: &str = "/sys/fs/cgroup/cgroup.procs";
/// Linux passes at most 253 in one message.
const BATCH: usize = 250;

pub struct Keeper {
    sender: UnixStream,
    receiver: UnixStream,
    /// Closes when this process ends, however it does.
    _lifeline: Uninherited<PipeWriter>,
    /// Each message that waits is one byte.
    messages: usize,
}

impl Keeper {
    pub fn start(system: &dyn System, board: &Board) -> io::Result<Self> {
        let ((sender, receiver), (watched, lifeline)) = (UnixStream::pair()?, io::pipe()?);
        let _lifeline = Uninherited::new(lifeline)?;
        let files = [MARK, VCIO].into_iter().chain(board.power_control.as_deref()).map(|name| system.path(name));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "quadrille-keeper"]).args(files).env_clear().env("PATH", "/usr/bin:/bin");
        shell.current_dir("/").process_group(0).stdin(watched).stdout(OwnedFd::from(receiver.try_clone()?));
        let mut shell = shell.stderr(Stdio::piped()).spawn()?;
        let mut id = String::new();
        BufReader::new(shell.stderr.take().expect("it is piped")).read_line(&mut id)?;
        // Waiting fails if the host program reaps all children itself, which says nothing about the shell.
        _ = shell.wait();
        let id: u32 = id.trim_end().parse().map_err(|_| io::Error::other("the shell failed"))?;
        if std::fs::read_to_string(system.path("/proc/self/cgroup")).is_ok_and(|groups| groups.contains(".service")) {
            _ = system.set(ROOT_CGROUP, &id.to_string());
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

//! GPU memory: large chunks from the firmware or from CMA, and buffers within them.
//!
//! Firmware memory outlives its process. So each chunk has a file, named after its handle, that its process keeps
//! locked. A file that nobody has locked stands for memory to reclaim.
#![allow(unsafe_code)]

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memmap2::MmapOptions;

use super::Obstacle;
use super::route::OpenRoute;
use crate::device::{HostAccess, Mapped};
use crate::devices::qpu;
use crate::devices::system::{PAGE_BYTES, System};

const LEDGER: &str = "/run/quadrille";
/// `_IOR('J', 0x5a, struct vc_sm_cma_ioctl_alloc)`.
const CMA_ALLOCATE: u32 = 0x8040_4a5a;
const PHYSICAL_MASK: u32 = 0x3fff_ffff;
/// The firmware's flags for memory behind no cache, and behind the level 2 cache.
const UNCACHED: u32 = 0x4;
const LEVEL_2_CACHED: u32 = 0xc;

/// What the machine and every chunk refer to.
pub struct Shared {
    pub system: Arc<dyn System>,
    pub access: OpenRoute,
    /// The QPUs may be running out of control. From then on nothing is allocated, reused or freed.
    pub is_lost: AtomicBool,
}

impl Shared {
    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::SeqCst)
    }

    fn entry(&self, handle: u32) -> PathBuf {
        self.system.path(LEDGER).join(handle.to_string())
    }

    /// Frees the firmware memory of processes that have ended. The QPUs must be known to be idle.
    pub fn reclaim(&self) {
        for entry in fs::read_dir(self.system.path(LEDGER)).into_iter().flatten().flatten() {
            if let Some(handle) = entry.file_name().to_str().and_then(|name| name.parse().ok())
                && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                self.release(handle);
            }
        }
    }

    /// The entry goes first: the firmware reuses handles, so a leak is better than a second release.
    fn release(&self, handle: u32) {
        if fs::remove_file(self.entry(handle)).is_ok() {
            _ = self.access.mailbox.release(handle);
        }
    }

    /// Makes an entry that is locked from the moment that it has its name.
    fn record(&self, handle: u32) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.system.path(LEDGER))?;
        let (entry, draft) = (self.entry(handle), self.entry(handle).with_extension("new"));
        let file = File::create(&draft)?;
        file.lock()?;
        fs::rename(draft, entry).map(|()| file)
    }
}

enum Source {
    Firmware { handle: u32, _entry: File },
    Cma(File),
}

/// Frees its memory when it is dropped.
pub struct Lease {
    shared: Arc<Shared>,
    source: Source,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let (Source::Firmware { handle, .. }, false) = (&self.source, self.shared.is_lost()) {
            self.shared.release(*handle);
        }
    }
}

pub type Chunk = qpu::Chunk<Lease>;

impl Chunk {
    fn from_firmware(shared: &Arc<Shared>, mem: &File, bytes: u32) -> io::Result<Self> {
        let OpenRoute { mailbox, board, .. } = &shared.access;
        let flags = if board.shares_cache { LEVEL_2_CACHED } else { UNCACHED };
        let handle = mailbox.allocate(bytes, PAGE_BYTES as u32, flags)?.ok_or(io::ErrorKind::OutOfMemory)?;
        let _entry = shared.record(handle).inspect_err(|_| _ = mailbox.release(handle))?;
        let lease = Lease { shared: shared.clone(), source: Source::Firmware { handle, _entry } };
        let address = mailbox.lock(handle)?.ok_or(io::ErrorKind::OutOfMemory)?;
        let pages = MmapOptions::new().offset((address & PHYSICAL_MASK).into()).len(bytes as usize).map_raw(mem)?;
        Ok(Self::new(pages, address, HostAccess::Aligned, lease))
    }

    fn from_cma(shared: &Arc<Shared>, device: &File, bytes: u32) -> io::Result<Self> {
        // The size, a count, no caching, padding and a name; then a descriptor, a handle and a 64-bit bus address.
        let mut request = [0; 16];
        request[..2].copy_from_slice(&[bytes, 1]);
        request[4..7].copy_from_slice(&[*b"quad", *b"rill", *b"e\0\0\0"].map(u32::from_ne_bytes));
        // SAFETY: the request has the 64 bytes that its number states. On success the descriptor is new, and ours.
        let buffer = unsafe {
            shared.system.ioctl(device, CMA_ALLOCATE, &mut request)?;
            // The driver can report success without one, when the process has too many files open.
            if request[12] as i32 <= 0 {
                return Err(io::Error::other("too many open files"));
            }
            File::from_raw_fd(request[12] as i32)
        };
        let pages = MmapOptions::new().len(bytes as usize).map_raw(&buffer)?;
        Ok(Self::new(
            pages,
            request[14],
            HostAccess::Any,
            Lease { shared: shared.clone(), source: Source::Cma(buffer) },
        ))
    }

    /// The descriptor that keeps CMA memory allocated.
    pub fn buffer(&self) -> Option<&File> {
        if let Source::Cma(buffer) = &self.lease.source { Some(buffer) } else { None }
    }
}

pub struct Pool {
    shared: Arc<Shared>,
    chunks: qpu::Pool<Lease>,
}

impl Pool {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, chunks: qpu::Pool::default() }
    }

    pub fn chunks(&self) -> Vec<Arc<Chunk>> {
        self.chunks.chunks()
    }

    pub fn allocate(&self, bytes: usize) -> Result<Mapped, Obstacle> {
        let no_memory = || Obstacle::no_memory(&*self.shared.system, bytes);
        if bytes > PHYSICAL_MASK as usize {
            return Err(no_memory());
        }
        self.chunks.allocate(bytes, PAGE_BYTES, |bytes| self.grow(bytes)).map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => no_memory(),
            _ => Obstacle { problem: format!("{}: {error}", no_memory().problem), ..no_memory() },
        })
    }

    /// CMA comes first. The ARM reads it in bursts, and the firmware's heap only one access at a time.
    fn grow(&self, bytes: usize) -> io::Result<Chunk> {
        let (shared, bytes) = (&self.shared, bytes as u32);
        match (shared.access.cma.as_ref().map(|cma| Chunk::from_cma(shared, cma, bytes)), &shared.access.mem) {
            (Some(Err(_)) | None, Some(mem)) => Chunk::from_firmware(shared, mem, bytes),
            (result, _) => result.expect("a route has a source of memory"),
        }
    }
}

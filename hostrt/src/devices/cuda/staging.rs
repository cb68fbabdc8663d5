//! Transfers through pinned memory, on streams of their own, so that they overlap with kernels.
//!
//! The bus is several times as fast as one core's `memcpy`. So a large transfer is cut into chunks that several threads
//! share out, and each thread copies one chunk while the bus moves another.
#![allow(unsafe_code)]

use std::sync::{Arc, LazyLock, Mutex};

use super::Gpu;
use super::driver::{Address, Driver, Handle};
use super::stream::Submitted;
use crate::Result;
use crate::device::Ticket;
use crate::sync::lock;

/// Each costs the driver some microseconds, during which it keeps other threads out.
const CHUNK_BYTES: usize = 2 << 20;
/// Less than this is not worth starting a thread for.
const BYTES_PER_THREAD: usize = 2 << 20;
/// They fill the bus.
const MOST_THREADS: usize = 6;
const MOST_PARCELS: usize = 4;

/// What one thread needs. Lanes are never freed.
struct Lane {
    stream: Handle,
    /// Pinned memory, and an event that follows the last transfer from or to it.
    slots: [(&'static mut [u8], Handle); 2],
}

/// Pinned memory for a write that nobody waits for, with the last such write from it.
type Parcel = (&'static mut [u8], Option<Arc<Submitted>>);

#[derive(Default)]
pub struct Staging {
    /// Those that are not in use.
    lanes: Mutex<Vec<Lane>>,
    parcels: Mutex<Vec<Parcel>>,
}

fn pinned_chunk(driver: &Driver) -> Result<&'static mut [u8]> {
    // SAFETY: the driver allocates that many bytes, which are ours for ever.
    unsafe {
        let start = driver.fetch(|start| (driver.cuMemHostAlloc)(start, CHUNK_BYTES, 0))?;
        start.write_bytes(0, CHUNK_BYTES);
        Ok(std::slice::from_raw_parts_mut(start, CHUNK_BYTES))
    }
}

/// The next chunk that no thread has taken, with its address on the device.
type Next<'a, Chunk> = &'a dyn Fn() -> Option<(Address, Chunk)>;

impl Lane {
    fn new(driver: &Driver) -> Result<Self> {
        let slot = || -> Result<_> { Ok((pinned_chunk(driver)?, driver.new_event(false)?)) };
        Ok(Self { stream: driver.new_stream()?, slots: [slot()?, slot()?] })
    }

    fn upload(&mut self, driver: &Driver, next: Next<&[u8]>) -> Result<()> {
        while let Some((to, chunk)) = next() {
            self.slots.swap(0, 1);
            let (pinned, event) = &mut self.slots[0];
            // SAFETY: the event and the stream are alive, and the bytes change only after their last transfer.
            unsafe {
                driver.check((driver.cuEventSynchronize)(*event))?;
                pinned[..chunk.len()].copy_from_slice(chunk);
                driver.check((driver.cuMemcpyHtoDAsync_v2)(to, pinned.as_ptr(), chunk.len(), self.stream))?;
                driver.check((driver.cuEventRecord)(*event, self.stream))?;
            }
        }
        Ok(())
    }

    fn download(&mut self, driver: &Driver, next: Next<&mut [u8]>) -> Result<()> {
        let mut arriving: Option<&mut [u8]> = None;
        loop {
            self.slots.swap(0, 1);
            let [(pinned, event), (arrived, has_arrived)] = &mut self.slots;
            let asked = next();
            if let Some((from, chunk)) = &asked {
                // SAFETY: the event and the stream are alive, and the bytes are read only after the event.
                unsafe {
                    driver.check((driver.cuMemcpyDtoHAsync_v2)(
                        pinned.as_mut_ptr(),
                        *from,
                        chunk.len(),
                        self.stream,
                    ))?;
                    driver.check((driver.cuEventRecord)(*event, self.stream))?;
                }
            }
            if let Some(chunk) = arriving {
                // SAFETY: the event is alive.
                driver.check(unsafe { (driver.cuEventSynchronize)(*has_arrived) })?;
                chunk.copy_from_slice(&arrived[..chunk.len()]);
            }
            let Some((_, chunk)) = asked else { return Ok(()) };
            arriving = Some(chunk);
        }
    }
}

impl Gpu {
    /// Puts a write of up to a chunk in the launches' stream, unless too many are under way.
    pub(super) fn post(self: &Arc<Self>, to: Address, bytes: &[u8]) -> Result<Option<Ticket>> {
        let (Ok(mut parcels), ..=CHUNK_BYTES) = (self.staging.parcels.try_lock(), bytes.len()) else { return Ok(None) };
        self.enter(|driver| {
            let is_free = |(_, last): &Parcel| last.as_ref().is_none_or(|last| last.is_done(driver));
            let index = parcels.iter().position(is_free).unwrap_or(parcels.len());
            if index == parcels.len() && index < MOST_PARCELS {
                parcels.push((pinned_chunk(driver)?, None));
            }
            let Some((pinned, last)) = parcels.get_mut(index) else { return Ok(None) };
            pinned[..bytes.len()].copy_from_slice(bytes);
            // SAFETY: the stream is alive, and the bytes stay as they are until the write is done.
            let send = |driver: &Driver, stream| {
                driver.check(unsafe { (driver.cuMemcpyHtoDAsync_v2)(to, pinned.as_ptr(), bytes.len(), stream) })
            };
            Ok(Some(last.insert(self.submit(driver, false, &send)?).clone() as Ticket))
        })
    }

    pub(super) fn upload(&self, to: Address, bytes: &[u8]) -> Result<()> {
        let size = chunk_size(bytes.len());
        self.share_out(bytes.len(), (to..).step_by(size).zip(bytes.chunks(size)), Lane::upload)
    }

    pub(super) fn download(&self, from: Address, into: &mut [u8]) -> Result<()> {
        let size = chunk_size(into.len());
        self.share_out(into.len(), (from..).step_by(size).zip(into.chunks_mut(size)), Lane::download)
    }

    fn share_out<Chunk>(
        &self,
        bytes: usize,
        chunks: impl Iterator<Item = (Address, Chunk)> + Send,
        transfer: impl Fn(&mut Lane, &Driver, Next<Chunk>) -> Result<()> + Sync,
    ) -> Result<()> {
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        let chunks = Mutex::new(chunks);
        let take_part = || {
            self.enter(|driver| {
                let spare = lock(&self.staging.lanes).pop();
                let mut lane = spare.map_or_else(|| Lane::new(driver), Ok)?;
                let moved = transfer(&mut lane, driver, &|| lock(&chunks).next());
                // SAFETY: the stream is alive.
                let ended = driver.check(unsafe { (driver.cuStreamSynchronize)(lane.stream) });
                lock(&self.staging.lanes).push(lane);
                moved.and(ended)
            })
        };
        let threads = (bytes / BYTES_PER_THREAD).min(MOST_THREADS).min(*CORES);
        std::thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, take_part).ok();
            let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
            let joined = |helper: std::thread::ScopedJoinHandle<_>| {
                helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            [take_part()].into_iter().chain(helpers.into_iter().map(joined)).collect()
        })
    }
}

/// Several to a transfer, since its first or last overlaps with nothing.
fn chunk_size(bytes: usize) -> usize {
    (bytes / 8).next_multiple_of(1 << 16).clamp(1 << 18, CHUNK_BYTES)
}

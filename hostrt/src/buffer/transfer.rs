//! Reads, writes, copies and fills, at once or as commands.
//!
//! The host's side is a pointer, and is only ever touched a row at a time. Other transfers and other threads may use
//! the gaps between the rows.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use super::{Buffer, Held};
use crate::device::{Copier, Move, Ticket};
use crate::queue::Job;
use crate::{Command, Error, Outcome, Rect, Result};

enum Partner {
    Destination(*mut u8),
    Source(*const u8),
    Buffer(Buffer),
    Pattern(Vec<u8>),
}

// SAFETY: whoever makes a transfer vouches for the host's rows on any thread.
unsafe impl Send for Partner {}

struct Transfer {
    buffer: Buffer,
    /// In the buffer's allocation.
    own: Rect,
    partner: Partner,
    theirs: Rect,
}

impl Transfer {
    /// # Safety
    /// The rows of a partner on the host must be as [`Move::make`] needs them until the transfer has finished.
    unsafe fn new(buffer: &Buffer, own: Rect, partner: Partner, theirs: Rect) -> Result<Self> {
        let own = buffer.locate(own)?;
        own.paired(theirs).map(|_| Self { buffer: buffer.clone(), own, partner, theirs })
    }

    fn copy(target: &Buffer, to: Rect, source: &Buffer, from: Rect) -> Result<Self> {
        target.check_copy(to, source, from)?;
        // SAFETY: nothing is on the host.
        unsafe { Self::new(target, to, Partner::Buffer(source.clone()), source.locate(from)?) }
    }

    fn fill(buffer: &Buffer, rect: Rect, pattern: &[u8]) -> Result<Self> {
        if !rect.row_bytes().is_multiple_of(pattern.len()) {
            return Err(Error::OutOfBounds);
        }
        // SAFETY: nothing is on the host.
        unsafe { Self::new(buffer, rect, Partner::Pattern(pattern.into()), rect) }
    }

    fn buffers(&self) -> impl Iterator<Item = &Buffer> + Clone {
        let source = if let Partner::Buffer(source) = &self.partner { Some(source) } else { None };
        [&self.buffer].into_iter().chain(source)
    }

    /// The device, if it takes this transfer in order with its other work.
    fn copier(&self) -> Option<&dyn Copier> {
        self.buffer.context().device().0.copier().filter(|copier| match self.partner {
            Partner::Destination(_) => copier.takes(true, self.own.bytes()),
            Partner::Source(_) => copier.takes(false, self.own.bytes()),
            Partner::Buffer(_) | Partner::Pattern(_) => true,
        })
    }

    /// Gives each row to `copier`, and returns the ticket of the last. Without one, moves them on this thread.
    fn move_rows(&self, mut held: Held, copier: Option<&dyn Copier>) -> Result<Option<Ticket>> {
        let allocation = &self.buffer.0.allocation;
        let overwrites = self.own.bytes() == allocation.bytes && !matches!(self.partner, Partner::Destination(_));
        held.clear_stale(overwrites.then_some(&self.buffer))?;
        if copier.is_none() {
            held.settle();
        }
        let (memory, mut last) = (held.memory(&self.buffer), None);
        // A ticket times one row. The host's clock is nearer the truth for several.
        let is_timed = self.buffer.context().is_timed() && self.own.paired(self.theirs)?.nth(1).is_none();
        let moved = self.own.paired(self.theirs)?.try_for_each(|(run, theirs)| {
            let what = match &self.partner {
                Partner::Destination(host) => Move::Read(host.wrapping_add(theirs.start)),
                Partner::Source(host) => Move::Write(host.wrapping_add(theirs.start)),
                Partner::Buffer(source) => Move::Copy(held.memory(source), theirs.start),
                Partner::Pattern(pattern) => Move::Fill(pattern),
            };
            // SAFETY: the maker of the transfer vouches for the row, and the transfer lasts until its ticket is done.
            unsafe {
                match copier {
                    Some(copier) => copier.start(memory, run, what, is_timed).map(|ticket| last = Some(ticket)),
                    None => what.make(memory, run),
                }
            }
        });
        last.iter().for_each(|ticket| held.lend(ticket));
        moved.inspect_err(|_| held.settle())?;
        allocation.is_stale.store(false, Ordering::Release);
        Ok(last)
    }
}

impl Job for Transfer {
    fn start(&mut self, _: &[Ticket]) -> Result<Option<Ticket>> {
        let Some(copier) = self.copier() else { return Ok(None) };
        Held::at_once(self.buffers()).map_or(Ok(None), |held| self.move_rows(held, Some(copier)))
    }

    fn run(&mut self) -> Result<Outcome> {
        let copier = self.copier();
        let held = if copier.is_some() { Held::new(self.buffers()) } else { Held::idle(self.buffers()) };
        self.move_rows(held, copier)?.map_or(Ok(Outcome::default()), |ticket| ticket.wait())
    }

    /// It waits for the work on its own buffers, and overlaps with the rest. Timed commands must not overlap.
    fn may_overtake(&self) -> bool {
        !self.buffer.context().is_timed()
    }
}

fn check_host(rect: Rect, host: &[u8]) -> Result<()> {
    if rect.span().end <= host.len() { Ok(()) } else { Err(Error::OutOfBounds) }
}

impl Buffer {
    /// Copies the box `from` of this buffer to the box `to` of `host`.
    pub fn read_rect(&self, from: Rect, to: Rect, host: &mut [u8]) -> Result<()> {
        check_host(to, host)?;
        // SAFETY: the rows are in the slice, which is borrowed until the transfer has finished.
        unsafe { self.read_rows(from, to, host.as_mut_ptr()) }
    }

    /// Copies the box `from` of `host` to the box `to` of this buffer.
    pub fn write_rect(&self, to: Rect, from: Rect, host: &[u8]) -> Result<()> {
        check_host(from, host)?;
        // SAFETY: as in `read_rect`.
        unsafe { self.write_rows(to, from, host.as_ptr()) }
    }

    /// Copies the box `from` of `source` to the box `to` of this buffer.
    pub fn copy_rect(&self, to: Rect, source: &Self, from: Rect) -> Result<()> {
        Transfer::copy(self, to, source, from)?.run().map(drop)
    }

    /// Repeats `pattern` over `bytes`, which must be a multiple of its length.
    pub fn fill(&self, offset: usize, bytes: usize, pattern: &[u8]) -> Result<()> {
        Transfer::fill(self, Rect::linear(offset, bytes)?, pattern)?.run().map(drop)
    }

    /// [`read_rect`](Self::read_rect) for rows whose gaps belong to others.
    ///
    /// # Safety
    /// The rows of `to` must be valid, and nothing else may use them meanwhile.
    pub(crate) unsafe fn read_rows(&self, from: Rect, to: Rect, host: *mut u8) -> Result<()> {
        // SAFETY: the caller vouches for the rows.
        unsafe { Transfer::new(self, from, Partner::Destination(host), to) }?.run().map(drop)
    }

    /// [`write_rect`](Self::write_rect) for rows whose gaps belong to others.
    ///
    /// # Safety
    /// The rows of `from` must be valid, and nothing may write them meanwhile.
    pub unsafe fn write_rows(&self, to: Rect, from: Rect, host: *const u8) -> Result<()> {
        // SAFETY: the caller vouches for the rows.
        unsafe { Transfer::new(self, to, Partner::Source(host), from) }?.run().map(drop)
    }
}

impl Command {
    /// Copies the box `from` of a buffer to the box `to` of the memory at `host`.
    ///
    /// # Safety
    /// The rows of `to` must be valid, and nothing else may use them while the command runs.
    pub unsafe fn read(buffer: &Buffer, from: Rect, to: Rect, host: *mut u8) -> Result<Self> {
        // SAFETY: the caller vouches for the rows.
        unsafe { Transfer::new(buffer, from, Partner::Destination(host), to) }.map(Self::of)
    }

    /// Copies the box `from` of the memory at `host` to the box `to` of a buffer.
    ///
    /// # Safety
    /// The rows of `from` must be valid, and only earlier commands of its queue may write them until it has finished.
    pub unsafe fn write(buffer: &Buffer, to: Rect, from: Rect, host: *const u8) -> Result<Self> {
        // SAFETY: the caller vouches for the rows.
        unsafe { Transfer::new(buffer, to, Partner::Source(host), from) }.map(Self::of)
    }

    /// [`Buffer::copy_rect`] as a command.
    pub fn copy(target: &Buffer, to: Rect, source: &Buffer, from: Rect) -> Result<Self> {
        Transfer::copy(target, to, source, from).map(Self::of)
    }

    /// [`Buffer::fill`] as a command.
    pub fn fill(buffer: &Buffer, offset: usize, bytes: usize, pattern: &[u8]) -> Result<Self> {
        Self::fill_rect(buffer, Rect::linear(offset, bytes)?, pattern)
    }

    pub(crate) fn fill_rect(buffer: &Buffer, rect: Rect, pattern: &[u8]) -> Result<Self> {
        Transfer::fill(buffer, rect, pattern).map(Self::of)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;
    use std::sync::{Arc, Mutex};

    use quadrille_ir::LaunchFacts;

    use super::*;
    use crate::device::{Backend, Executable, KernelIr, Memory};
    use crate::{Context, Device, DeviceInfo, DeviceKind, Queue, Settings, lock};

    /// A device that notes the addresses of every slice that it is given.
    #[derive(Clone)]
    struct Spy(DeviceInfo, Arc<Mutex<Vec<Range<usize>>>>);

    impl Backend for Spy {
        fn info(&self) -> &DeviceInfo {
            &self.0
        }

        fn allocate(&self, _: usize) -> Result<Box<dyn Memory>> {
            Ok(Box::new(self.clone()))
        }

        fn compile(&self, _: KernelIr, _: &LaunchFacts, _: &Settings) -> Result<Box<dyn Executable>> {
            Err(Error::Unavailable("it has only memory".into()))
        }
    }

    impl Memory for Spy {
        fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
            self.write(offset, into)
        }

        fn write(&self, _: usize, bytes: &[u8]) -> Result<()> {
            lock(&self.1).push(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len());
            Ok(())
        }
    }

    /// The host's pointer lies before its memory, so a reference to the whole span would be invalid.
    #[test]
    fn only_the_rows_of_the_host_are_borrowed() {
        let spy = Spy(Device::of_kind(DeviceKind::Interpreter).unwrap()[0].info().clone(), Arc::default());
        let context = Context::with_settings(&Device::new(spy.clone()), Settings::default());
        let (buffer, queue) = (Buffer::new(&context, 8).unwrap(), Queue::new(&context).unwrap());
        let mut host = [0u8; 20];
        let (start, skipped) = (host.as_mut_ptr(), host.as_ptr().addr() / 16);
        let rects = [(0, 4), (skipped, 16)].map(|(row, pitch)| Rect::new([0, row, 0], [4, 2, 1], pitch, 0).unwrap());
        let origin = start.wrapping_sub(16 * skipped);
        // SAFETY: both rows lie in `host`, and the commands end before it does.
        let commands = unsafe {
            [Command::read(&buffer, rects[0], rects[1], origin), Command::write(&buffer, rects[0], rects[1], origin)]
        };
        commands.into_iter().for_each(|command| drop(queue.run(command.unwrap(), &[]).unwrap()));
        assert_eq!(*lock(&spy.1), [0, 16, 0, 16].map(|row| start.addr() + row..start.addr() + row + 4));
    }
}

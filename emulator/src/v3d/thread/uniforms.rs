//! The two uniform streams. Neither reads ahead into the next line, which is how the published rates come about.

use super::{Shared, Thread};
use crate::memory::{LINE_BYTES, Line};
use crate::timing::Time;
use crate::v3d::Rule;
use crate::v3d::error::{Checked, broken};
use crate::{Memory, Stall};

const ACCESS: &str = "a uniform read";

pub struct Stream {
    address: u32,
    /// The line that was fetched last, and its number.
    line: Line,
    fetched: Option<u32>,
    ready: Time,
}

impl Stream {
    pub fn at(address: u32) -> Stream {
        Stream { address, line: Line::default(), fetched: None, ready: 0 }
    }

    pub fn address(&self) -> u32 {
        self.address
    }

    #[inline(always)]
    fn fetch(&mut self, slice: usize, time: Time, shared: &mut Shared, memory: &Memory) {
        let number = self.address / LINE_BYTES;
        if self.fetched != Some(number) {
            let (line, ready) = shared.caches.uniforms(slice, number, time, memory);
            (self.line, self.fetched, self.ready) = (*line, Some(number), ready);
        }
    }
}

impl Thread {
    /// Starts the fetch at once, so that instructions before the first read hide some of it.
    #[inline(always)]
    pub(super) fn seek_uniforms(
        &mut self,
        stream: usize,
        address: u32,
        shared: &mut Shared,
        memory: &Memory,
    ) -> Checked {
        if !address.is_multiple_of(4) {
            return broken(Rule::Misaligned { access: ACCESS, address });
        }
        let slice = self.slice();
        let stream = self.streams[stream].get_or_insert_with(|| Stream::at(address));
        stream.address = address;
        stream.fetch(slice, self.time, shared, memory);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn read_uniform(&mut self, stream: usize, shared: &mut Shared, memory: &Memory) -> Checked<u32> {
        let slice = self.slice();
        let Some(stream) = &mut self.streams[stream] else { return broken(Rule::NoUnifa) };
        stream.fetch(slice, self.time, shared, memory);
        let (address, ready) = (stream.address, stream.ready);
        let word = stream.line.word(address as usize / 4).or_else(|| memory.excused_word(address, self.pc));
        stream.address = address.wrapping_add(4);
        self.wait_until(ready, Stall::Uniform);
        word.map_or_else(|| broken(Rule::OutOfBounds { access: ACCESS, address }), Ok)
    }
}

//! A thread's queues to and from the TMU, and their rules.

use super::lanes::whole_quads;
use super::memory::Request;
use super::{Shared, Thread};
use crate::timing::Time;
use crate::v3d::error::{Checked, broken};
use crate::v3d::{Config, Rule, Waivers};
use crate::vector::{Reg, Vector};
use crate::{Memory, Stall};
use quadrille_qpu_asm::v3d::Threads;
use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type};

const MAX_RESULTS: usize = Threads::Two.tmu_words();
/// A thread stalls rather than have more lookups under way.
const MAX_LOOKUPS: usize = 8;
const PLAIN_CONFIG: u32 = u32::from_le_bytes([Lookup::PLAIN; 4]);

#[derive(Default)]
pub struct Port {
    data: [Vector; 4],
    data_words: usize,
    /// Inverted, so that plain bytes move in from the top.
    config: u32,
    /// In a ring, with the times at which they arrive.
    results: [Vector; MAX_RESULTS],
    arrivals: [Time; MAX_RESULTS],
    first_result: usize,
    result_words: usize,
    /// When the last few lookups are done, in a ring.
    done: [Time; MAX_LOOKUPS],
    lookups: usize,
    /// When all but prefetches are done.
    all_done: Time,
    has_unawaited_stores: bool,
    /// Stores that other threads cannot see yet.
    held: Vec<Request>,
    /// No `ldtmu` has run since the last switch, so the next cannot stall.
    is_fresh: bool,
    /// The instruction whose `ldtmu` may stall, and so frees no room for its own lookup.
    may_stall: Option<u64>,
}

impl Port {
    pub fn is_half_written(&self) -> bool {
        self.data_words > 0
    }

    pub fn is_idle(&self) -> bool {
        self.result_words == 0 && !self.has_unawaited_stores
    }

    pub fn has_config(&self) -> bool {
        self.config != !PLAIN_CONFIG
    }

    /// Says when the thread can run again.
    pub fn switch(&mut self) -> Time {
        self.is_fresh = true;
        self.all_done
    }

    #[inline(always)]
    pub fn configure(&mut self, bytes: u32, config: &Config) -> Checked {
        if self.has_config() && !config.allows(Waivers::LOOSE_TMU_CONFIG) {
            return broken(Rule::UnusedConfig);
        }
        self.config = !bytes;
        Ok(())
    }

    #[inline(always)]
    pub fn push_data(&mut self, value: &Vector, threads: Threads) -> Checked {
        // The address takes a place in the queue too.
        let most = self.data.len().min(threads.tmu_words() - 1);
        if self.data_words == most {
            return broken(Rule::TmuOverflow(most));
        }
        self.data[self.data_words] = *value;
        self.data_words += 1;
        Ok(())
    }

    /// Takes the next byte of the configuration, and the data.
    #[inline(always)]
    fn next_lookup(&mut self, config: &Config) -> Checked<Lookup> {
        let (byte, words) = (!self.config as u8, std::mem::take(&mut self.data_words));
        self.config >>= 8;
        let Some(mut lookup) = Lookup::decode(byte, words > 0) else { return broken(Rule::BadLookup(byte)) };
        if words > 0 && lookup.kind.bytes() == 4 && config.allows(Waivers::LOOSE_TMU_CONFIG) {
            lookup.kind = [Type::Word, Type::Vec2, Type::Vec3, Type::Vec4][words - 1];
        }
        let is_known = match lookup.access {
            Access::Load | Access::Store | Access::Prefetch => true,
            Access::CompareExchange => lookup.kind == Type::Vec2,
            _ => lookup.kind == Type::Word,
        };
        if is_known && lookup.data_words() == words { Ok(lookup) } else { broken(Rule::BadLookup(byte)) }
    }
}

impl Thread {
    #[inline(always)]
    pub(super) fn load_tmu(&mut self, out: Reg) -> Checked {
        let port = &mut self.port;
        if port.result_words == 0 {
            return broken(Rule::TmuEmpty);
        }
        let index = port.first_result % MAX_RESULTS;
        (port.first_result, port.result_words) = (index + 1, port.result_words - 1);
        port.may_stall = (!std::mem::take(&mut port.is_fresh)).then_some(self.instructions);
        self.registers[out] = port.results[index];
        self.wait_until(self.port.arrivals[index], Stall::Tmu);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn look_up(&mut self, address: Reg, lanes: u16, shared: &mut Shared, memory: &mut Memory) -> Checked {
        let lookup = self.port.next_lookup(shared.config)?;
        let lanes = if lookup.by_quad { whole_quads(lanes) } else { lanes };
        let (words, room) = (lookup.result_words(), shared.job.threads.tmu_words());
        if words > 0
            && self.port.result_words + usize::from(self.port.may_stall == Some(self.instructions)) + words > room
        {
            return broken(Rule::TmuOverflow(room));
        }
        let turn = self.port.lookups % MAX_LOOKUPS;
        self.wait_until(self.port.done[turn], Stall::Tmu);

        let mut request = Request::new(lookup, &self.registers[address], lanes, shared.config.chip.version)?;
        // The TMU keeps one thread's accesses in order.
        if lookup.access != Access::Store && self.port.held.iter().any(|store| store.overlaps(&request)) {
            self.release_stores(shared, memory);
        }
        let (slice, port) = (self.slice(), &mut self.port);
        let done = match lookup.access {
            Access::Load | Access::Prefetch => request.load(slice, self.time, self.pc, shared, memory)?,
            _ => {
                request.words = port.data;
                request.start_store(slice, self.time, shared, memory)?
            }
        };
        (port.done[turn], port.lookups) = (done, turn + 1);
        match lookup.access {
            Access::Prefetch => return Ok(()),
            Access::Load => {}
            Access::Store => {
                port.has_unawaited_stores = true;
                port.held.push(request);
            }
            _ => request.apply(slice, shared, memory),
        }
        for word in &request.words[..words] {
            let index = (port.first_result + port.result_words) % MAX_RESULTS;
            port.results[index] = if lanes == u16::MAX { *word } else { shared.junk().with(lanes, word) };
            port.arrivals[index] = done;
            port.result_words += 1;
        }
        port.all_done = port.all_done.max(done);
        if port.held.len() > if shared.config.delays_stores() { MAX_LOOKUPS } else { 0 } {
            self.release_stores(shared, memory);
        }
        Ok(())
    }

    #[inline(never)]
    fn release_stores(&mut self, shared: &mut Shared, memory: &mut Memory) {
        let slice = self.slice();
        self.port.held.iter_mut().for_each(|store| store.apply(slice, shared, memory));
        self.port.held.clear();
    }

    pub(super) fn wait_for_stores(&mut self, shared: &mut Shared, memory: &mut Memory) {
        self.release_stores(shared, memory);
        if std::mem::take(&mut self.port.has_unawaited_stores) {
            self.wait_until(self.port.all_done, Stall::Tmu);
        }
    }

    /// For a barrier or the end, at which nothing may be left in the TMU.
    pub(super) fn drain(&mut self, event: &'static str, shared: &mut Shared, memory: &mut Memory) -> Checked {
        self.release_stores(shared, memory);
        let has_stores = std::mem::take(&mut self.port.has_unawaited_stores);
        let left = if self.port.is_half_written() {
            "a lookup half written"
        } else if self.port.result_words > 0 {
            "results that it has not loaded"
        } else if has_stores && !shared.config.allows(Waivers::UNAWAITED_STORES) {
            "stores that it has not waited for"
        } else {
            return Ok(());
        };
        broken(Rule::Untidy { event, left })
    }
}

//! The two ioctls: the firmware's property mailbox, and allocation from CMA.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::time::Duration;

use quadrille_emulator::{Entry, Memory};

use super::chip::{Chip, Mishap, Region};

const TOP_BIT: u32 = 0x8000_0000;
const ETIMEDOUT: i32 = 110;
const ENOMEM: i32 = 12;
const CMA_START: u32 = 0x800_0000;

impl Chip {
    /// Returns how long the firmware takes.
    pub(super) fn property(&mut self, message: &mut [u32]) -> io::Result<Duration> {
        let is_dead = |chip: &Self| chip.runaway.as_ref().is_some_and(|it| it.mishap == Mishap::FirmwareHang);
        let (bytes, mut time) = (4 * message.len() as u32, Duration::from_micros(100));
        let [size, status @ 0, tags @ .., 0] = message else { panic!("malformed: {message:x?}") };
        assert_eq!(*size, bytes);
        let mut tags = tags;
        while let ([tag, room, used, rest @ ..], false) = (tags, is_dead(self)) {
            assert!(*used <= *room);
            let values;
            (values, tags) = rest.split_at_mut(*room as usize / 4);
            self.update_power();
            time += self.answer(*tag, values);
            *used = TOP_BIT | *room;
        }
        self.return_to_caller();
        *status = TOP_BIT;
        assert!(time < Duration::from_secs(1), "Linux gives up on the firmware");
        if is_dead(self) { Err(io::Error::from_raw_os_error(ETIMEDOUT)) } else { Ok(time) }
    }

    fn answer(&mut self, tag: u32, values: &mut [u32]) -> Duration {
        let top = self.setup.peripherals();
        let heap = top - (self.setup.gpu_mebibytes << 20)..top;
        let owns_qpus = !self.setup.has_overlay && self.setup.gpu_mebibytes >= 32;
        match (tag, values) {
            (0x10006, [base, bytes]) => (*base, *bytes) = (heap.start, heap.len() as u32),
            (0x30004, [5, hertz]) => *hertz = 300_000_000,
            (0x30004, [4, hertz]) => *hertz = 400_000_000,
            (0x30007, [4, hertz]) => *hertz = self.setup.core_min_mhz * 1_000_000,
            (0x3000c, [bytes, 4096, flags]) => {
                let alias = [0, 0xc000_0000, 0x8000_0000, if self.setup.chip == 2835 { 0x4000_0000 } else { TOP_BIT }];
                *bytes = self.find_room(heap.start + (12 << 20)..heap.end, *bytes).map_or(0, |physical| {
                    let address = physical.start | alias[*flags as usize / 4];
                    let region = Region { physical, address, is_locked: false, buffer: None };
                    self.map(&region).fill(0xa5);
                    self.add_region(region)
                });
            }
            (0x3000d | 0x3000e, [handle]) => {
                let region = self.regions.get_mut(handle).expect("the handle is allocated");
                region.is_locked = tag == 0x3000d;
                *handle = if region.is_locked { region.address } else { 0 };
                self.is_running_away();
            }
            (0x3000f, [handle]) => {
                assert!(!self.regions.remove(handle).expect("the handle is allocated").is_locked);
                *handle = 0;
            }
            (0x30012, [enable]) if owns_qpus => {
                let others = if self.setup.counts_users { self.users.saturating_sub(1 - *enable) } else { 0 };
                self.users = others + *enable;
                *enable = if others > 0 { TOP_BIT } else { 0 };
                self.update_power();
            }
            (0x30012, [enable]) => *enable = 1,
            (0x30011, [count @ 1..=12, list, no_flush, limit]) => {
                assert!(owns_qpus, "execute hangs the firmware when Linux has the GPU");
                let entries = |memory: &Memory| {
                    let words = memory.bytes(*list, 8 * *count as usize).unwrap().as_chunks().0;
                    let entry = |&[uniforms, code]: &[_; 2]| Entry {
                        code: u32::from_le_bytes(code),
                        uniforms: u32::from_le_bytes(uniforms),
                    };
                    words.as_chunks().0.iter().map(entry).collect()
                };
                let limit = Duration::from_millis((*limit).into());
                let interrupt = self.run(*no_flush != 0, entries).interrupt.filter(|&time| time <= limit);
                *count = if interrupt.is_some() { 0 } else { TOP_BIT };
                return interrupt.unwrap_or(limit);
            }
            (tag, values) => panic!("the firmware has no tag {tag:#x} with {values:x?}"),
        }
        Duration::ZERO
    }

    pub(super) fn allocate_cma(&mut self, request: &mut [u32]) -> io::Result<()> {
        let [bytes, 1, 0, 0, _, _, _, _, _, _, _, 0, descriptor, handle, address, 0] = request else {
            panic!("malformed: {request:x?}")
        };
        let area = CMA_START..CMA_START + (self.setup.cma_mebibytes << 20);
        let physical =
            self.find_room(area, bytes.next_multiple_of(4096)).ok_or(io::Error::from_raw_os_error(ENOMEM))?;
        let path = self.root.join(format!("dma-buf-{}", self.next_handle));
        let buffer = File::create_new(&path)?;
        buffer.set_len(physical.len() as u64)?;
        buffer.lock()?;
        (*address, *descriptor) = (physical.start | self.setup.coherent_alias(), buffer.into_raw_fd() as u32);
        *handle = self.add_region(Region { physical, address: *address, is_locked: true, buffer: Some(path) });
        Ok(())
    }
}

//! A QPU's reads and writes of the VPM, and its set-up words.

use super::{Area, Start, StoreSetup};
use crate::error::{Checked, require};
use crate::predecode::reg;
use crate::qpu::{Chip, Qpu};
use crate::timing::{SLOT, Time};
use crate::vector::{Reg, Vector};
use crate::{Quirks, Rule, Stall, Waivers};
use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::setup::{DmaLoad, DmaStoreStride, ReadSetup, VPM_ROWS, VpmAccess, Width, WriteSetup};

/// How far a QPU gets ahead of its writes before it stalls.
const WRITE_QUEUE: Time = 4 * SLOT;

/// Where the lanes of one vector lie.
struct Layout {
    start: Start,
    bytes: u32,
    /// Lane `i` is element `first + i * step`.
    first: u32,
    step: u32,
}

impl Layout {
    #[inline(always)]
    fn of(access: &VpmAccess) -> Layout {
        let bytes = access.width.bytes();
        let parts = 4 >> access.width as u32;
        let (address, part) = ((access.address >> (2 - access.width as u32)) % VPM_ROWS, access.address & (parts - 1));
        let along = if access.laned { 0 } else { part * 4 * bytes };
        let (y, x) = if access.horizontal { (address, along) } else { ((address & 48) + along, address & 15) };
        let (first, step) = if access.laned { (part, parts) } else { (0, 1) };
        Layout { start: Start { y, x, horizontal: access.horizontal }, bytes, first, step }
    }

    #[inline(always)]
    fn area(&self) -> Area {
        self.start.area(4 * self.bytes * self.step)
    }

    #[inline(always)]
    fn is_whole_row(&self) -> bool {
        self.bytes == 4 && self.start.horizontal
    }
}

/// The words that a read set-up has yet to give.
fn pending(read: VpmAccess) -> impl Iterator<Item = Area> {
    (0..read.count)
        .map(move |index| Layout::of(&VpmAccess { address: read.address + index * read.stride, ..read }).area())
}

impl Qpu {
    #[inline(always)]
    pub fn set_up_read(&mut self, word: u32, chip: &Chip) -> Checked {
        match ReadSetup::decode(word) {
            Some(ReadSetup::Vpm(access)) => {
                require(self.port.read.is_none(), || Rule::VpmReadsQueued)?;
                // The first vectors are fetched at once, so waiting between set-up and read is too late.
                chip.vpm.check_dma(Layout::of(&access).area(), false)?;
                (self.port.read, self.port.read_ready) = (Some(access), self.time + chip.vpm.latency);
            }
            Some(ReadSetup::Dma(load)) => self.port.load = Some(load),
            Some(ReadSetup::DmaPitch(pitch))
                if pitch >> u32::from(chip.allows(Waivers::WIDE_PITCH)) <= DmaLoad::MAX_PITCH =>
            {
                self.port.load_pitch = Some(pitch);
            }
            _ => return Err(Box::new(Rule::BadSetup(word))),
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn store_setup<'a>(&'a mut self, chip: &'a mut Chip) -> &'a mut StoreSetup {
        if chip.has(Quirks::SHARED_STORE_SETUP) { &mut chip.vpm.store_setup } else { &mut self.port.store_setup }
    }

    #[inline(always)]
    pub fn set_up_write(&mut self, word: u32, chip: &mut Chip) -> Checked {
        match WriteSetup::decode(word) {
            Some(WriteSetup::Vpm(access)) => self.port.write = Some(access),
            Some(WriteSetup::Dma(store)) => self.store_setup(chip).shape = Some(store),
            Some(WriteSetup::DmaStride(stride)) if !stride.block_mode || chip.allows(Waivers::BLOCK_MODE) => {
                let gap = stride.gap & chip.config.quirks.max_gap();
                self.store_setup(chip).stride = Some(DmaStoreStride { gap, ..stride });
            }
            _ => return Err(Box::new(Rule::BadSetup(word))),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn read_vpm(&mut self, chip: &mut Chip) -> Checked {
        let read = self.port.read.ok_or_else(|| Box::new(Rule::VpmEmpty))?;
        let (vpm, layout) = (&mut chip.vpm, Layout::of(&read));
        vpm.check_dma(layout.area(), false)?;
        let quirks = chip.config.quirks;
        let is_garbage = quirks.contains(Quirks::STALE_VPM_READS)
            && vpm.unflushed.conflict(layout.area(), None).is_some_and(|(owner, _)| owner == self.number)
            || quirks.contains(Quirks::TORN_VPM_READS) && vpm.unflushed_by_other(self.number, layout.area()).is_some();
        vpm.unflushed.release(self.number);
        // Odd seeds sometimes let an unflushed write through, so that a program can count on neither value.
        let sees_older = vpm.unflushed_by_other(self.number, layout.area()).is_some()
            && (chip.config.seed.is_multiple_of(2) || chip.noise.coin());
        if sees_older {
            vpm.swap_unflushed(self.number, layout.area());
        }
        if layout.is_whole_row() {
            self.registers[reg::VPM] = vpm.rows[layout.start.y as usize];
        } else if read.width == Width::Word {
            let (rows, x) = vpm.column(layout.start);
            self.registers[reg::VPM] = Vector::from_fn(|lane| rows[lane].0[x]);
        } else {
            // What stands above a narrow element is unknown.
            let above = if chip.config.seed.is_multiple_of(2) { 0 } else { chip.noise.word() };
            self.registers[reg::VPM] = Vector::from_fn(|lane| {
                let element = vpm.element(layout.start, layout.first + lane as u32 * layout.step, layout.bytes);
                element.get() | above & !element.mask
            });
        }
        if sees_older {
            vpm.swap_unflushed(self.number, layout.area());
        }
        if is_garbage {
            self.registers[reg::VPM] = chip.noise.vector();
        }
        self.port.read = (read.count > 1).then_some(VpmAccess {
            count: read.count - 1,
            address: read.address + read.stride,
            ..read
        });
        let served = vpm.read_port.book(self.time.max(self.port.read_ready), vpm.vector_time);
        self.wait_until(served - vpm.vector_time, Stall::Vpm);
        Ok(())
    }

    #[inline(always)]
    pub fn write_vpm(&mut self, value: Reg, chip: &mut Chip) -> Checked {
        let write = self.port.write.as_mut().ok_or_else(|| Box::new(Rule::MissingSetup("VPM write set-up")))?;
        let (vpm, layout) = (&mut chip.vpm, Layout::of(write));
        write.address = (write.address + write.stride) % 256;
        vpm.check(self.number, layout.area(), true)?;
        self.check_pending_reads(layout.area())?;
        vpm.queue_write(self.number, layout.area());
        let value = &self.registers[value];
        if layout.is_whole_row() {
            vpm.rows[layout.start.y as usize] = *value;
        } else if layout.bytes == 4 {
            let (rows, x) = vpm.column(layout.start);
            rows.iter_mut().zip(value.0).for_each(|(row, word)| row.0[x] = word);
        } else {
            for lane in 0..LANES {
                vpm.element(layout.start, layout.first + lane as u32 * layout.step, layout.bytes).set(value.0[lane]);
            }
        }
        vpm.drop_missing_rows(layout.area(), chip.config.quirks, &mut chip.noise);
        let served = vpm.write_port.book(self.time, vpm.vector_time);
        self.wait_until(served - WRITE_QUEUE, Stall::Vpm);
        Ok(())
    }

    /// Reads run ahead of the program by an unknown amount, so the words that they have yet to give must not change.
    #[inline(always)]
    pub(super) fn check_pending_reads(&self, written: Area) -> Checked {
        let Some(read) = self.port.read else { return Ok(()) };
        let rows = pending(read).fold(0, |rows, area| rows | area.overlap(written));
        require(rows == 0, || Rule::VpmReadPending { row: rows.trailing_zeros() })
    }
}

//! The V3D registers.

use std::sync::Arc;
use std::time::Instant;

use quadrille_emulator::Entry;
use quadrille_hostrt::vc4::Registers;

use super::process::Clock;
use super::{Event, Pi};

#[derive(Default)]
pub(super) struct State {
    pub vpm_base: u32,
    uniforms: Option<u32>,
    queue: Vec<Entry>,
    /// Until when some of the last launch's programs wait for a QPU.
    queued_until: Option<Instant>,
    pub completed: u32,
    /// Whether the level 2 cache, and those of the slices, have been cleared since the last launch.
    cleared: [bool; 2],
    are_interrupts_off: bool,
    /// The flags of `ERRSTAT`, which only a power cut clears.
    pub errors: u32,
    /// From then on `VPMBASE` cannot be changed.
    pub has_shaded_vertices: bool,
}

impl State {
    /// Linux's driver takes all of the VPM.
    pub fn after_power_up(has_overlay: bool) -> Self {
        Self { vpm_base: if has_overlay { 0 } else { 8 }, ..Self::default() }
    }
}

pub(super) struct V3d(pub Arc<Pi>, pub Arc<Clock>);

impl Registers for V3d {
    fn read(&self, offset: usize) -> u32 {
        let chip = &mut *self.0.chip();
        chip.update_power();
        if offset == 0x43c && !chip.v3d.queue.is_empty() {
            assert!(chip.v3d.are_interrupts_off, "nothing handles the QPUs' interrupt");
            let (entries, cleared) = (std::mem::take(&mut chip.v3d.queue), std::mem::take(&mut chip.v3d.cleared));
            let launches = chip.launches;
            let progress = chip.run(cleared != [true; 2], |_| entries);
            assert!(
                chip.launches == launches || chip.v3d.vpm_base == 16,
                "VPM writes beyond the reservation are dropped"
            );
            chip.return_to_caller();
            chip.v3d.completed += progress.completed;
            chip.v3d.queued_until = Some(self.1.now() + progress.queued_for);
        }
        match offset {
            _ if !chip.has_power => 0xdead_beef,
            0x000 => 0x0244_3356,
            0x130 => u32::from(chip.is_drawing) << 2,
            0x43c => (chip.v3d.completed & 0xff) << 16 | u32::from(chip.v3d.queued_until > Some(self.1.now())),
            0x504 => chip.v3d.vpm_base,
            // Bit 12 only says that a unit is idle.
            0xf20 => 1 << 12 | chip.v3d.errors,
            _ => panic!("no register to read at {offset:#x}"),
        }
    }

    fn write(&self, offset: usize, value: u32) {
        let chip = &mut *self.0.chip();
        chip.events.push(Event::Write(offset, value));
        assert!(!chip.is_drawing, "a graphics program has the GPU");
        let v3d = &mut chip.v3d;
        match offset {
            _ if !chip.has_power => {}
            0x020 => v3d.cleared[0] |= value & 4 != 0,
            0x024 => v3d.cleared[1] |= value & 0x0f0f_0f0f == 0x0f0f_0f0f,
            0x430 => v3d.queue.push(Entry { code: value, uniforms: v3d.uniforms.take().expect("SRQUA comes first") }),
            0x434 => v3d.uniforms = Some(value),
            0x43c if value & 1 << 16 != 0 => (v3d.completed, v3d.queued_until) = (0, None),
            0x504 if v3d.has_shaded_vertices => v3d.errors |= 1,
            0x504 => v3d.vpm_base = value,
            0xe2c => v3d.are_interrupts_off = value == 0,
            0xe00 | 0xe30 | 0xf20 => {}
            _ => panic!("no register to write at {offset:#x}"),
        }
    }
}

//! How strict the emulator is, and which board it times.

use crate::{Board, Quirks, Timing};

bitflags::bitflags! {
    /// Rules to lift for code from elsewhere. Our own code keeps them all.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Waivers: u32 {
        /// A VPM read soon after its set-up stalls.
        const EARLY_VPM_READ = 1;
        /// An accumulator may be rotated straight after a conditional write, if the lanes written are not used.
        const ROTATE_OTHER_LANES = 1 << 1;
        /// The DMA store gap is 0 until it is set. On a board it is whatever the last program left.
        const UNSET_STRIDE = 1 << 2;
        /// A DMA load needs no mutex as long as no other QPU of the launch has made one.
        const LONE_UNLOCKED_LOAD = 1 << 3;
        /// A line that has left the caches is fetched afresh. Otherwise even seeds keep it stale all launch long.
        const EVICTION = 1 << 4;
        /// No program needs the mutex for a DMA load.
        const UNLOCKED_LOAD = 1 << 5;
        /// The block mode bit has no effect on a DMA store of one word from each row, although the guide says that it has.
        const BLOCK_MODE = 1 << 6;
        /// One QPU sees another's VPM writes at once.
        const UNFLUSHED_VPM = 1 << 7;
        /// A launch may leave a semaphore above 0.
        const RAISED_SEMAPHORE = 1 << 8;
        /// A program may end with loads or DMA outstanding, or the mutex held.
        const UNTIDY_END = 1 << 9;
        /// The pitch of a DMA load has 14 bits.
        const WIDE_PITCH = 1 << 10;
    }
}

impl Waivers {
    /// What GPU_FFT, py-videocore and QPULib do on hardware.
    pub const PROVEN: Waivers = Waivers::EARLY_VPM_READ
        .union(Waivers::ROTATE_OTHER_LANES)
        .union(Waivers::UNSET_STRIDE)
        .union(Waivers::LONE_UNLOCKED_LOAD)
        .union(Waivers::EVICTION)
        .union(Waivers::BLOCK_MODE)
        .union(Waivers::WIDE_PITCH)
        .union(Waivers::UNFLUSHED_VPM)
        .union(Waivers::RAISED_SEMAPHORE);
}

/// The default is as strict as can be, on a Pi 3B.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Picks among the plausible values of all that is unknown. It never changes the cost of an operation.
    pub seed: u64,
    pub waivers: Waivers,
    pub quirks: Quirks,
    pub timing: Timing,
}

impl Default for Config {
    fn default() -> Config {
        Config { seed: 0, waivers: Waivers::empty(), quirks: Quirks::empty(), timing: Board::Pi3B.timing() }
    }
}

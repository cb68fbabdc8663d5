//! Seeded values for all that is unknown.

use crate::vector::Vector;

/// SplitMix64.
pub struct Noise(u64);

impl Noise {
    pub fn new(seed: u64) -> Noise {
        Noise(seed)
    }

    pub fn word(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    pub fn coin(&mut self) -> bool {
        self.word() & 1 != 0
    }

    pub fn vector(&mut self) -> Vector {
        Vector::from_fn(|_| self.word())
    }
}

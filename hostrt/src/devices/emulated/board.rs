//! The boards that can be emulated.

use std::ops::Range;

use quadrille_emulator::{self as emulator, v3d};

use crate::devices::qpu::{Gpu, TAGGED_ADDRESSES};
use crate::settings::variable;
use crate::{Linux, Result, System};

/// A model of Raspberry Pi.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Board {
    Vc4(emulator::Board),
    V3d(v3d::Board),
}

impl Board {
    pub const DEFAULT: Board = Board::Vc4(emulator::Board::Pi3B);

    pub fn all() -> impl Iterator<Item = Board> {
        emulator::Board::ALL.map(Board::Vc4).into_iter().chain(v3d::Board::ALL.map(Board::V3d))
    }

    pub fn from_name(name: &str) -> Option<Board> {
        Board::all().find(|board| board.name() == name)
    }

    /// `QUADRILLE_BOARD`.
    pub fn from_environment() -> Result<Option<Board>> {
        let names = Vec::from_iter(Board::all().map(Board::name)).join(", ");
        variable("QUADRILLE_BOARD", &format!("one of {names}"), Board::from_name)
    }

    /// The one that this machine is most like, if it is a Pi.
    pub fn local() -> Option<Board> {
        Board::compatible_with(&Linux.text("/proc/device-tree/compatible"))
    }

    fn compatible_with(names: &str) -> Option<Board> {
        let by_name = [
            ("brcm,bcm2712", Board::V3d(v3d::Board::Pi5)),
            ("brcm,bcm2711", Board::V3d(v3d::Board::Pi4)),
            ("raspberrypi,3-model-b-plus", Board::Vc4(emulator::Board::Pi3BPlus)),
            ("raspberrypi,3-model-a-plus", Board::Vc4(emulator::Board::Pi3BPlus)),
            ("raspberrypi,2-model-b", Board::Vc4(emulator::Board::Pi2)),
            ("brcm,bcm2837", Board::DEFAULT),
            ("raspberrypi,model-zero", Board::Vc4(emulator::Board::Zero)),
            ("brcm,bcm2835", Board::Vc4(emulator::Board::Pi1)),
        ];
        by_name.into_iter().find(|(name, _)| names.contains(name)).map(|(_, board)| board)
    }

    /// As `QUADRILLE_BOARD` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Board::Vc4(board) => board.name(),
            Board::V3d(board) => board.name(),
        }
    }

    pub fn seconds(self, slots: u64) -> f64 {
        match self {
            Board::Vc4(board) => board.timing().seconds(slots),
            Board::V3d(board) => board.timing().seconds(slots),
        }
    }

    pub(super) fn model(self) -> String {
        format!("Raspberry Pi {}", self.name().trim_start_matches("pi").replace('b', "B").replace('z', "Z"))
    }

    pub(super) fn clock_mhz(self) -> u32 {
        match self {
            Board::Vc4(board) => board.timing().v3d_mhz,
            Board::V3d(board) => board.timing().v3d_mhz,
        }
    }

    pub fn gpu(self) -> Gpu {
        match self {
            Board::Vc4(_) => Gpu::Vc4,
            Board::V3d(board) => Gpu::V3d(board.chip()),
        }
    }

    /// The usual board with this GPU.
    pub(crate) fn with(gpu: Gpu) -> Board {
        Board::all().find(|board| board.gpu().name() == gpu.name() && gpu != Gpu::Vc4).unwrap_or(Board::DEFAULT)
    }

    /// Where its memory may lie: for a VideoCore IV in the uncached alias, and always clear of generic pointers' tags.
    pub(super) fn addresses(self) -> Range<u32> {
        match self {
            Board::Vc4(_) => 0xC100_0000..0xFF00_0000,
            Board::V3d(_) => 0x0100_0000..TAGGED_ADDRESSES.start,
        }
    }

    /// Outside [`Board::addresses`]. Code for a VideoCore IV compares addresses as signed, so theirs has the same sign.
    pub(super) fn spare_address(self) -> u32 {
        match self {
            Board::Vc4(_) => 0x8100_0000,
            Board::V3d(_) => 0xC000_0000,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Board;

    #[test]
    fn the_device_tree_names_the_board() {
        let boards = [
            ("5-model-b\0brcm,bcm2712", "pi5"),
            ("400\0brcm,bcm2711", "pi4"),
            ("3-model-b-plus\0brcm,bcm2837", "pi3b+"),
            ("model-zero-2-w\0brcm,bcm2837", "pi3b"),
            ("2-model-b-rev2\0brcm,bcm2837", "pi2"),
            ("model-zero-w\0brcm,bcm2835", "zero"),
            ("model-b-plus\0brcm,bcm2835", "pi1"),
        ];
        for (names, board) in boards {
            assert_eq!(Board::compatible_with(&format!("raspberrypi,{names}\0")).unwrap().name(), board);
        }
        assert_eq!(Board::compatible_with(""), None);
    }
}

//! The words that program VPM access and DMA.
//!
//! Every word is a sum of fields, so code can add a run-time row or count to a constant word: see the `_SHIFT`
//! constants. Counts are plain here; the largest wraps to zero only in the word.

use crate::layout::Field;

/// The rows of 16 words that user programs reach.
pub const VPM_ROWS: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    Byte,
    Half,
    Word,
}

impl Width {
    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    /// The DMA width field, with the place of the first element in its word.
    const fn dma_code(self, part: u32) -> u32 {
        match self {
            Width::Byte => 4 | part,
            Width::Half => 2 | part,
            Width::Word => 0,
        }
    }

    fn from_dma_code(code: u32) -> Option<(Width, u32)> {
        match code {
            0 => Some((Width::Word, 0)),
            1 => None,
            2 | 3 => Some((Width::Half, code & 1)),
            _ => Some((Width::Byte, code & 3)),
        }
    }
}

/// Sets up a QPU's reads or writes of the VPM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VpmAccess {
    /// Vectors to read, 1 to 16. A write ignores it.
    pub count: u32,
    /// Added to `address` after each vector, 1 to 64.
    pub stride: u32,
    pub horizontal: bool,
    /// Narrow elements take the same part of 16 words, rather than all of 4 or 8.
    pub laned: bool,
    pub width: Width,
    /// The row, or if vertical `row & 48 | column`; then one more bit for the half or two for the byte.
    pub address: u32,
}

impl VpmAccess {
    const COUNT: Field = Field(23, 20);
    const STRIDE: Field = Field(17, 12);
    const HORIZONTAL: Field = Field(11, 11);
    const LANED: Field = Field(10, 10);
    const WIDTH: Field = Field(9, 8);
    const ADDRESS: Field = Field(7, 0);

    /// Whole rows from `row` on.
    pub const fn rows(row: u32, count: u32) -> VpmAccess {
        VpmAccess { count, stride: 1, horizontal: true, laned: false, width: Width::Word, address: row }
    }

    /// The word for [`crate::Dest::WriteSetup`].
    pub const fn write_word(&self) -> u32 {
        (Self::STRIDE.put(self.stride)
            | Self::HORIZONTAL.put(self.horizontal as u32)
            | Self::LANED.put(self.laned as u32)
            | Self::WIDTH.put(self.width as u32)
            | Self::ADDRESS.put(self.address)) as u32
    }

    /// The word for [`crate::Dest::ReadSetup`].
    pub const fn read_word(&self) -> u32 {
        self.write_word() | Self::COUNT.put(self.count) as u32
    }

    #[inline]
    fn decode(word: u64) -> Option<VpmAccess> {
        Some(VpmAccess {
            count: Self::COUNT.count(word),
            stride: Self::STRIDE.count(word),
            horizontal: Self::HORIZONTAL.is_set(word),
            laned: Self::LANED.is_set(word),
            width: *[Width::Byte, Width::Half, Width::Word].get(Self::WIDTH.get(word) as usize)?,
            address: Self::ADDRESS.get(word),
        })
    }
}

/// Sets up a DMA from the VPM to memory (VDW).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DmaStore {
    /// Rows in memory, 1 to 128.
    pub rows: u32,
    /// Elements in each, 1 to 128.
    pub length: u32,
    /// Each memory row comes from a VPM row, rather than a column.
    pub horizontal: bool,
    pub y: u32,
    pub x: u32,
    pub width: Width,
    /// The half or byte of the first word at which a row starts.
    pub part: u32,
}

impl DmaStore {
    pub const ROWS_SHIFT: u32 = 23;
    pub const LENGTH_SHIFT: u32 = 16;
    pub const Y_SHIFT: u32 = 7;
    pub const X_SHIFT: u32 = 3;
    const ROWS: Field = Field(29, Self::ROWS_SHIFT);
    const LENGTH: Field = Field(22, Self::LENGTH_SHIFT);
    const LANED: Field = Field(15, 15);
    const HORIZONTAL: Field = Field(14, 14);
    const Y: Field = Field(13, Self::Y_SHIFT);
    const X: Field = Field(6, Self::X_SHIFT);
    const WIDTH: Field = Field(2, 0);

    /// `rows` rows of `length` words, from VPM row `y` on.
    pub const fn rows(y: u32, rows: u32, length: u32) -> DmaStore {
        DmaStore { rows, length, horizontal: true, y, x: 0, width: Width::Word, part: 0 }
    }

    pub const fn word(&self) -> u32 {
        (2 << 30
            | Self::ROWS.put(self.rows)
            | Self::LENGTH.put(self.length)
            | Self::HORIZONTAL.put(self.horizontal as u32)
            | Self::Y.put(self.y)
            | Self::X.put(self.x)
            | Self::WIDTH.put(self.width.dma_code(self.part))) as u32
    }

    #[inline]
    fn decode(word: u64) -> Option<DmaStore> {
        let (width, part) = Width::from_dma_code(Self::WIDTH.get(word))?;
        (!Self::LANED.is_set(word)).then_some(DmaStore {
            rows: Self::ROWS.count(word),
            length: Self::LENGTH.count(word),
            horizontal: Self::HORIZONTAL.is_set(word),
            y: Self::Y.get(word),
            x: Self::X.get(word),
            width,
            part,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DmaStoreStride {
    /// Bytes from the end of one memory row to the start of the next.
    pub gap: u32,
    /// Rows follow one another in the VPM, rather than each having a row or column of its own.
    pub block_mode: bool,
}

impl DmaStoreStride {
    pub const MAX_GAP: u32 = 0xffff;
    const BLOCK_MODE: Field = Field(16, 16);
    const GAP: Field = Field(15, 0);

    pub const fn word(&self) -> u32 {
        (3 << 30 | Self::BLOCK_MODE.put(self.block_mode as u32) | Self::GAP.put(self.gap)) as u32
    }
}

/// Sets up a DMA from memory to the VPM (VDR).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DmaLoad {
    /// Rows in memory, 1 to 16.
    pub rows: u32,
    /// Elements in each, 1 to 16.
    pub length: u32,
    /// Bytes from the start of one memory row to the next: a power of two from 16, or `None` for the pitch word's.
    pub pitch: Option<u32>,
    /// Added to `y` after each row, 1 to 16.
    pub vpm_pitch: u32,
    pub horizontal: bool,
    pub y: u32,
    pub x: u32,
    pub width: Width,
    /// The half or byte of the first word at which a row starts.
    pub part: u32,
}

impl DmaLoad {
    pub const LENGTH_SHIFT: u32 = 20;
    pub const ROWS_SHIFT: u32 = 16;
    pub const Y_SHIFT: u32 = 4;
    /// The guide's 13 bits. A 14th has worked on one board and failed on another.
    pub const MAX_PITCH: u32 = 0x1fff;
    const WIDTH: Field = Field(30, 28);
    const PITCH: Field = Field(27, 24);
    const LENGTH: Field = Field(23, Self::LENGTH_SHIFT);
    const ROWS: Field = Field(19, Self::ROWS_SHIFT);
    const VPM_PITCH: Field = Field(15, 12);
    const VERTICAL: Field = Field(11, 11);
    const Y: Field = Field(10, Self::Y_SHIFT);
    const X: Field = Field(3, 0);

    /// `rows` rows of `length` words, 64 bytes apart in memory, to VPM row `y` on.
    pub const fn rows(y: u32, rows: u32, length: u32) -> DmaLoad {
        DmaLoad { rows, length, pitch: Some(64), vpm_pitch: 1, horizontal: true, y, x: 0, width: Width::Word, part: 0 }
    }

    pub const fn word(&self) -> u32 {
        let pitch = match self.pitch {
            Some(bytes) => (bytes / 8).trailing_zeros(),
            None => 0,
        };
        (1 << 31
            | Self::WIDTH.put(self.width.dma_code(self.part))
            | Self::PITCH.put(pitch)
            | Self::LENGTH.put(self.length)
            | Self::ROWS.put(self.rows)
            | Self::VPM_PITCH.put(self.vpm_pitch)
            | Self::VERTICAL.put(!self.horizontal as u32)
            | Self::Y.put(self.y)
            | Self::X.put(self.x)) as u32
    }

    /// The word that sets the extended pitch, in bytes from the start of one memory row to the next.
    pub const fn pitch_word(bytes: u32) -> u32 {
        9 << 28 | bytes
    }

    #[inline]
    fn decode(word: u64) -> Option<DmaLoad> {
        let (width, part) = Width::from_dma_code(Self::WIDTH.get(word))?;
        Some(DmaLoad {
            rows: Self::ROWS.count(word),
            length: Self::LENGTH.count(word),
            pitch: Self::PITCH.is_set(word).then_some(8 << Self::PITCH.get(word)),
            vpm_pitch: Self::VPM_PITCH.count(word),
            horizontal: !Self::VERTICAL.is_set(word),
            y: Self::Y.get(word),
            x: Self::X.get(word),
            width,
            part,
        })
    }
}

/// A word written to [`crate::Dest::ReadSetup`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadSetup {
    Vpm(VpmAccess),
    Dma(DmaLoad),
    DmaPitch(u32),
}

impl ReadSetup {
    #[inline]
    pub fn decode(word: u32) -> Option<ReadSetup> {
        match word >> 28 {
            0..4 => VpmAccess::decode(word.into()).map(ReadSetup::Vpm),
            4..=7 => None,
            9 => Some(ReadSetup::DmaPitch(word & 0x0fff_ffff)),
            _ => DmaLoad::decode(word.into()).map(ReadSetup::Dma),
        }
    }
}

/// A word written to [`crate::Dest::WriteSetup`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteSetup {
    Vpm(VpmAccess),
    Dma(DmaStore),
    DmaStride(DmaStoreStride),
}

impl WriteSetup {
    #[inline]
    pub fn decode(word: u32) -> Option<WriteSetup> {
        let bits = u64::from(word);
        match word >> 30 {
            0 => VpmAccess::decode(bits).map(WriteSetup::Vpm),
            2 => DmaStore::decode(bits).map(WriteSetup::Dma),
            3 if !Field(29, 17).is_set(bits) => Some(WriteSetup::DmaStride(DmaStoreStride {
                gap: DmaStoreStride::GAP.get(bits),
                block_mode: DmaStoreStride::BLOCK_MODE.is_set(bits),
            })),
            _ => None,
        }
    }
}

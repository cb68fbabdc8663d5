//! What generated code and the host agree on.

use quadrille_ir::Query;
use serde::{Deserialize, Serialize};

use crate::{Grouping, Tiling};

/// Local and private pointers count bytes from here, so that none is null.
pub const POINTER_ORIGIN: u32 = 0x1000;

/// A word for each lane.
pub const ROW_BYTES: u32 = 4 * super::emit::LANES;

/// The alignment of every buffer and of the workspace.
pub const BUFFER_ALIGNMENT: u32 = 128;
/// How many bytes before and after a buffer a load may reach. One from further away is moved to that limit.
pub const LOAD_MARGIN: u32 = 64;

/// How many words a team has in which its runners leave word for one another. They start as zero.
pub const CONTROL_WORDS: u32 = 2;

/// Memory that a pointer may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Extent {
    Arg(u32),
    Constants,
    /// From the lowest to the highest address of the launch.
    Everything,
    Local,
    Private,
    /// That of the group at hand.
    Arena,
}

/// A word that the host patches into the code before a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Parameter {
    /// Up to four bytes of an argument that is passed by value.
    ArgBytes {
        arg: u32,
        offset: u32,
        bytes: u32,
    },
    /// The pointer that an argument stands for.
    ArgPointer(u32),
    /// The start of an extent, plus a number of bytes. A null buffer is an empty extent at a harmless address.
    Start(Extent, i32),
    /// Also rounded down to a multiple of the last number.
    End(Extent, i32, u32),
    /// The lowest and the highest address for a load of so many bytes. Both are harmless if the extent is too short.
    Lowest(Extent, u32),
    /// Also rounded down to a multiple of the last number.
    Highest(Extent, u32, u32),
    /// An address from which idle lanes can load the widest vector.
    Harmless,
    Query(Query, u8),
    WorkDim,
    /// How far a team moves along a dimension from one tile to its next.
    TileStep(u8),
    /// Where the tiles of a dimension end.
    TileLimit(u8),
    /// The step along dimension 0 of a skewed walk.
    SkewedStep,
    /// The address of the first runner's context, for a chip that does not tell each its own.
    Contexts,
    /// The address of the first word of the code, and of the last of what follows it.
    FirstCodeWord,
    LastCodeWord,
}

/// The words of the table that each runner has for itself.
#[derive(Clone, Copy, Debug)]
pub enum ContextWord {
    /// Four are the chip's to define.
    Own(u32),
    /// Where to store a [`FaultCode`].
    FaultAddress,
    /// What turns a local pointer into an address in RAM, or where a window on local memory starts.
    LocalBase,
    /// What turns a private pointer, times the lanes, into an address in the first batch.
    PrivateBase,
    /// Where the team's control words are.
    Control,
    FirstTile(usize),
    FirstSkewed,
    /// The address of the team's first arena.
    Arena,
    /// The local id of the runner's first work-item.
    Member(usize),
    /// For each lane of a batch, three bytes of local id and [`IDLE_LANE`].
    LocalIds(u32),
}

/// Marks a lane past the end of its group.
pub const IDLE_LANE: u32 = 1 << 31;

impl ContextWord {
    /// The size of a runner's table.
    pub fn table_bytes(tiling: &Tiling) -> u32 {
        Self::LocalIds(if tiling.grouping == Grouping::Table { tiling.batches } else { 0 }).offset()
    }

    pub fn offset(self) -> u32 {
        4 * match self {
            Self::Own(index) => index,
            Self::FaultAddress => 4,
            Self::LocalBase => 5,
            Self::PrivateBase => 6,
            Self::Control => 7,
            Self::FirstTile(dimension) => 8 + dimension as u32,
            Self::Member(dimension) => 11 + dimension as u32,
            Self::FirstSkewed => 14,
            Self::Arena => 15,
            Self::LocalIds(batch) => 16 * (batch + 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    StrayStore = 1,
    DivergentBarrier = 2,
    StrayLoad = 3,
}

/// What went wrong, and the index of its source position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultCode(pub FaultKind, pub u32);

impl FaultCode {
    pub fn encode(self) -> u32 {
        self.1 << 2 | self.0 as u32
    }

    pub fn decode(word: u32) -> Option<Self> {
        let kinds = [FaultKind::StrayStore, FaultKind::DivergentBarrier, FaultKind::StrayLoad];
        let kind = kinds.into_iter().find(|&kind| kind as u32 == word & 3)?;
        Some(Self(kind, word >> 2))
    }
}

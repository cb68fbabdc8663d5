//! What generated code counts on although no published program proves it, and the chips on which it is false.

use serde::{Deserialize, Serialize};

use crate::setup::{DmaStoreStride, VPM_ROWS};

bitflags::bitflags! {
    /// The [`ASSUMPTIONS`] that are false on a chip.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
    pub struct Quirks: u16 {
        const SHARED_STORE_SETUP = 1;
        const NO_NARROW_DMA = 1 << 1;
        const CLOBBERED_NEIGHBOURS = 1 << 2;
        const STALE_DMA_LOADS = 1 << 3;
        const STALE_VPM_READS = 1 << 4;
        const TORN_VPM_READS = 1 << 5;
        const ONE_TMU = 1 << 6;
        const FATAL_READ_AHEAD = 1 << 7;
        const SHORT_VPM = 1 << 8;
        const SHORT_GAPS = 1 << 9;
        const NO_UNIFORM_STREAM = 1 << 10;
    }
}

/// How many instructions past the one that runs a QPU is taken to fetch at most: the rest of a line, and the next.
pub const READ_AHEAD_INSTRUCTIONS: usize = 16;

impl Quirks {
    /// All that generated code can do without.
    pub fn tolerated() -> Self {
        ASSUMPTIONS.iter().filter(|it| it.fallback.is_some()).map(|it| it.quirk).collect()
    }

    /// From names of assumptions with commas between.
    pub fn parse(names: &str) -> Option<Self> {
        let quirk = |name: &str| ASSUMPTIONS.iter().find(|it| it.name == name.trim()).map(|it| it.quirk);
        names.split_terminator(',').map(quirk).collect()
    }

    /// The assumptions that are false.
    pub fn assumptions(self) -> impl Iterator<Item = &'static Assumption> {
        ASSUMPTIONS.iter().filter(move |assumption| self.contains(assumption.quirk))
    }

    /// What [`parse`](Self::parse) reads.
    pub fn names(self) -> String {
        self.assumptions().map(|assumption| assumption.name).collect::<Vec<_>>().join(",")
    }

    pub fn vpm_rows(self) -> u32 {
        if self.contains(Self::SHORT_VPM) { 48 } else { VPM_ROWS }
    }

    /// The most bytes between the rows of a DMA store.
    pub fn max_gap(self) -> u32 {
        if self.contains(Self::SHORT_GAPS) { 0x1fff } else { DmaStoreStride::MAX_GAP }
    }

    /// Whether DMA may store bytes and halves.
    pub fn allows_narrow_stores(self) -> bool {
        !self.intersects(Self::NO_NARROW_DMA | Self::CLOBBERED_NEIGHBOURS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assumption {
    pub name: &'static str,
    pub statement: &'static str,
    pub quirk: Quirks,
    /// How generated code does without it, if it can.
    pub fallback: Option<&'static str>,
}

const WHOLE_WORDS: Option<&str> = Some("bytes and halves are merged into whole words under the mutex");

/// The compiler may count on these, and on nothing else that is unproven. Only a board can settle them.
pub const ASSUMPTIONS: &[Assumption] = &[
    Assumption {
        name: "per-qpu-setup",
        statement: "Each QPU has its own DMA store and stride set-up, so twelve may store with no mutex.",
        quirk: Quirks::SHARED_STORE_SETUP,
        fallback: Some("every DMA store holds the mutex"),
    },
    Assumption {
        name: "narrow-dma",
        statement: "8- and 16-bit DMA moves elements that are packed in the VPM, from any address aligned to the element.",
        quirk: Quirks::NO_NARROW_DMA,
        fallback: WHOLE_WORDS,
    },
    Assumption {
        name: "narrow-store-neighbours",
        statement: "An 8- or 16-bit DMA store leaves the rest of its word alone, even while another QPU stores there.",
        quirk: Quirks::CLOBBERED_NEIGHBOURS,
        fallback: WHOLE_WORDS,
    },
    Assumption {
        name: "load-after-store",
        statement: "A DMA load sees every DMA store that has been waited for, by whichever QPU.",
        quirk: Quirks::STALE_DMA_LOADS,
        fallback: None,
    },
    Assumption {
        name: "vpm-read-after-write",
        statement: "A VPM read that is set up after a QPU's own VPM write sees that write.",
        quirk: Quirks::STALE_VPM_READS,
        fallback: None,
    },
    Assumption {
        name: "vpm-read-race",
        statement: "A VPM read that races with another QPU's write gives each word either old or new.",
        quirk: Quirks::TORN_VPM_READS,
        fallback: Some("rows that other QPUs write are read under the mutex"),
    },
    Assumption {
        name: "both-tmus",
        statement: "A QPU may have four gathers outstanding on each of its two TMUs at once.",
        quirk: Quirks::ONE_TMU,
        fallback: Some("each QPU uses one TMU"),
    },
    Assumption {
        name: "read-ahead",
        statement: "Fetching ahead of the last instruction is harmless, whatever lies there.",
        quirk: Quirks::FATAL_READ_AHEAD,
        fallback: Some("no-ops follow the code"),
    },
    Assumption {
        name: "whole-vpm",
        statement: "With VPMBASE at 16, all 64 rows of the VPM can be used.",
        quirk: Quirks::SHORT_VPM,
        fallback: Some("48 rows are used"),
    },
    Assumption {
        name: "large-gaps",
        statement: "The gap between the rows of a DMA store has 16 bits.",
        quirk: Quirks::SHORT_GAPS,
        fallback: Some("rows that are 8 KB or more apart take a DMA each"),
    },
    Assumption {
        name: "uniform-stream",
        statement: "The uniform stream can be moved to any word, and read to the end of the data whatever follows.",
        quirk: Quirks::NO_UNIFORM_STREAM,
        fallback: None,
    },
];

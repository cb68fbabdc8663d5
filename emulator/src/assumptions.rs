//! What the emulator allows although no published program proves it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assumption {
    pub name: &'static str,
    pub statement: &'static str,
}

const fn assume(name: &'static str, statement: &'static str) -> Assumption {
    Assumption { name, statement }
}

/// The compiler may count on these, and on nothing else that is unproven. Only a board can settle them.
pub const ASSUMPTIONS: &[Assumption] = &[
    assume(
        "per-qpu-setup",
        "Each QPU has its own VPM, DMA store and stride set-up, so twelve may store from their own rows with no mutex.",
    ),
    assume(
        "narrow-dma",
        "8- and 16-bit DMA moves elements that are packed in the VPM, from any address aligned to the element.",
    ),
    assume(
        "narrow-store-neighbours",
        "An 8- or 16-bit DMA store leaves the rest of its word alone, even while another QPU stores there.",
    ),
    assume("load-after-store", "A DMA load sees every DMA store that has been waited for, by whichever QPU."),
    assume("vpm-read-after-write", "A VPM read that is set up after a QPU's own VPM write sees that write."),
    assume("vpm-read-race", "A VPM read that races with another QPU's write gives each word either old or new."),
    assume("both-tmus", "A QPU may have four gathers outstanding on each of its two TMUs at once."),
    assume("read-ahead", "Fetching ahead of the last instruction or uniform is harmless, whatever lies there."),
    assume("whole-vpm", "With VPMBASE at 16, all 64 rows of the VPM can be used."),
];

//! Where things lie in a launch's workspace.

use quadrille_ir::ParamKind;
use quadrille_lanes::abi::{BUFFER_ALIGNMENT, ContextWord, ROW_BYTES};
use quadrille_lanes::emit::LANES;
use quadrille_lanes::local_arg_offset;

use super::{Arg, LaunchError};
use crate::qpu::Kernel;

/// The VideoCore IV addresses 1 GB.
const MAX_BYTES: u64 = 1 << 30;
/// The widest vector, and room for a clamped load on either side.
const HARMLESS_BYTES: u64 = 3 * BUFFER_ALIGNMENT as u64;

/// One area for each runner or team.
#[derive(Clone, Copy)]
pub struct Areas {
    first: u32,
    stride: u32,
}

impl Areas {
    pub fn of(self, index: u32) -> u32 {
        self.first + index * self.stride
    }
}

/// The bytes that a chip needs in the workspace for its own ends.
#[derive(Default)]
pub struct Needs {
    /// For each runner.
    pub uniforms: u32,
    /// The kernel and what follows it.
    pub code: u64,
    pub has_local_window: bool,
    /// For what a runner saves when it yields, and for what all do together.
    pub saved_each: u32,
    pub saved_shared: u32,
}

pub struct Layout {
    pub faults: Areas,
    pub uniforms: Areas,
    pub contexts: Areas,
    pub constants: u32,
    /// The offset of each struct argument in the workspace, and of each local one in local memory.
    pub args: Vec<u32>,
    pub harmless: u32,
    /// The host writes nothing after this.
    pub code: u32,
    pub spills: Areas,
    pub private: Areas,
    pub local: Areas,
    pub local_bytes: u32,
    pub arenas: Areas,
    pub saved: Areas,
    pub saved_shared: u32,
    pub bytes: u32,
}

struct Cursor(u64);

impl Cursor {
    fn place(&mut self, bytes: u64) -> u32 {
        self.areas(1, bytes).first
    }

    /// Offsets that do not fit in 32 bits are never used, because the total is refused.
    fn areas(&mut self, count: u32, bytes: u64) -> Areas {
        let stride = bytes.next_multiple_of(if bytes > 4 { ROW_BYTES.into() } else { 4 });
        let first = self.0.next_multiple_of(BUFFER_ALIGNMENT.into());
        self.0 = first + u64::from(count) * stride;
        Areas { first: first as u32, stride: stride as u32 }
    }
}

impl Layout {
    pub fn new(kernel: &Kernel, args: &[Arg], teams: u32, team_size: u32, needs: Needs) -> Result<Self, LaunchError> {
        let (tiling, runners) = (kernel.tiling, teams * team_size);
        let mut cursor = Cursor(0);
        let faults = cursor.areas(runners, 4);
        let uniforms = cursor.areas(runners, needs.uniforms.into());
        let contexts = cursor.areas(runners, ContextWord::table_bytes(&tiling).into());
        let constants = cursor.place(kernel.constants.bytes.len() as u64);
        let mut local_bytes = u64::from(kernel.static_local_bytes);
        let args = kernel.params.iter().zip(args).map(|(kind, arg)| match (*kind, *arg) {
            (ParamKind::Aggregate { .. }, Arg::Bytes(bytes)) => cursor.place(bytes.len() as u64),
            (ParamKind::Local { align }, Arg::Local { bytes }) => {
                let offset = local_arg_offset(local_bytes, align);
                local_bytes = offset + u64::from(bytes);
                offset as u32
            }
            _ => 0,
        });
        let args = args.collect();
        let harmless = cursor.place(HARMLESS_BYTES) + BUFFER_ALIGNMENT;
        let code = cursor.place(needs.code);
        let spills = cursor.areas(runners, kernel.spill_bytes.into());
        let private_bytes = u64::from(kernel.private_bytes) * u64::from(LANES * tiling.batches);
        let private = cursor.areas(runners, private_bytes + u64::from(kernel.scratch_bytes));
        // A misaligned private pointer reaches into the row after its own.
        cursor.place(ROW_BYTES.into());
        let local = cursor.areas(teams, if needs.has_local_window { 0 } else { local_bytes });
        let arenas = cursor.areas(teams, kernel.arena_bytes.into());
        let saved = cursor.areas(runners, needs.saved_each.into());
        let saved_shared = cursor.place(needs.saved_shared.into());
        // A load that is wider than all of private or local memory is held to its start.
        cursor.place(u64::from(BUFFER_ALIGNMENT * LANES));
        if cursor.0 > MAX_BYTES {
            return Err(LaunchError::Memory(cursor.0));
        }
        let (local_bytes, bytes) = (local_bytes as u32, cursor.0 as u32);
        Ok(Self {
            faults,
            uniforms,
            contexts,
            constants,
            args,
            harmless,
            code,
            spills,
            private,
            local,
            local_bytes,
            arenas,
            saved,
            saved_shared,
            bytes,
        })
    }
}

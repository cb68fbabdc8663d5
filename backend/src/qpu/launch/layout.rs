//! Where things lie in a launch's workspace.

use quadrille_ir::ParamKind;
use quadrille_qpu_asm::INSTRUCTION_BYTES;
use quadrille_qpu_asm::setup::VPM_ROWS;

use super::{Arg, LaunchError, routines};
use crate::qpu::BUFFER_ALIGNMENT;
use crate::qpu::abi::{ContextWord, ROW_BYTES};
use crate::qpu::analysed::local_arg_offset;
use crate::qpu::emit::LANES;
use crate::qpu::kernel::Kernel;

/// The chip addresses 1 GB.
const MAX_BYTES: u64 = 1 << 30;
/// The widest vector, and room for a clamped load on either side.
const HARMLESS_BYTES: u64 = 3 * BUFFER_ALIGNMENT as u64;

/// One area for each QPU or team.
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

pub struct Layout {
    pub faults: Areas,
    pub uniforms: Areas,
    pub contexts: Areas,
    pub constants: u32,
    /// The offset of each struct argument in the workspace, and of each local one in local memory.
    pub args: Vec<u32>,
    pub harmless: u32,
    /// The kernel, then the routines. The host writes nothing after them.
    pub code: u32,
    pub spills: Areas,
    pub private: Areas,
    pub local: Areas,
    pub local_bytes: u32,
    /// The registers of a QPU that has yielded.
    pub saved: Areas,
    pub saved_vpm: u32,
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
    pub fn new(kernel: &Kernel, args: &[Arg], teams: u32, team_size: u32) -> Result<Self, LaunchError> {
        let (plan, qpus) = (&kernel.plan, teams * team_size);
        let mut cursor = Cursor(0);
        let faults = cursor.areas(qpus, 4);
        let uniforms = cursor.areas(qpus, ROW_BYTES.into());
        let contexts = cursor.areas(qpus, ContextWord::LocalIds(plan.tiling.batches).offset().into());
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
        let words = kernel.code.len() + routines::max_words(kernel, qpus);
        let code = cursor.place(words as u64 * u64::from(INSTRUCTION_BYTES));
        let spills = cursor.areas(qpus, kernel.spill_ram_bytes.into());
        let private = cursor.areas(qpus, u64::from(kernel.private_bytes) * u64::from(LANES * plan.tiling.batches));
        // A misaligned private pointer reaches into the row after its own.
        cursor.place(ROW_BYTES.into());
        let local = cursor.areas(teams, if plan.local_rows == 0 { local_bytes } else { 0 });
        let if_yields = |rows: u32| if kernel.yields { u64::from(rows * ROW_BYTES) } else { 0 };
        let saved = cursor.areas(qpus, if_yields(routines::SAVED_REGISTERS));
        let saved_vpm = cursor.place(if_yields(VPM_ROWS));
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
            saved,
            saved_vpm,
            bytes,
        })
    }
}

//! A thread's frame, and the fixed code that finds it, fills it at a yield, and empties it to resume.
//!
//! A frame is a run of slots with a word for each lane. The first holds the link register of a thread that has yielded,
//! which is never 0. Then come the arguments that travel through memory, each function's spills, and the other
//! registers of a thread that has yielded. One register holds the address of each lane's word in the first slot.

use quadrille_qpu_asm::LANES;
use quadrille_qpu_asm::v3d::{self, BranchCond, Flag, Flags, Magic, Threads, Version};
use quadrille_regalloc::Cause;
use quadrille_regalloc::bits::members;
use quadrille_regalloc::convention::LINK;
use quadrille_regalloc::flow::Usage;
use quadrille_regalloc::lir::Slot;

use crate::Uniform;
use crate::op::{BROADCAST, Op, Place, Work};
use crate::word::{Block, Exit, Word};

pub const SLOT_BYTES: u32 = 4 * LANES as u32;
/// Stands for the number of slots until that is known.
pub const SLOT_COUNT: Uniform = Uniform::Code(u32::MAX);

const CONSTANT: Place = Place::Accumulator(BROADCAST);
const ADDRESS: Place = Place::Unit(Magic::TmuA);

/// One function's view.
#[derive(Clone, Copy)]
pub struct Frame {
    pub register: Place,
    pub first_argument: u32,
    pub first_spill: u32,
}

impl Frame {
    pub fn offset(&self, slot: Slot) -> Place {
        Place::constant(
            SLOT_BYTES
                * match slot {
                    Slot::Argument(slot) => self.first_argument + slot,
                    Slot::Memory(slot) => self.first_spill + slot,
                    Slot::Web(_) | Slot::Packed { .. } => unreachable!("it is not in memory"),
                },
        )
    }
}

pub fn payload(version: Version) -> Place {
    Place::File(version.payload_registers()[0])
}

/// The same in the calling convention's numbers.
pub fn payload_number(version: Version) -> u32 {
    u32::from(version.payload_registers()[0]) - u32::from(version == Version::V71)
}

/// Sets the frame's register, at the start of a job.
pub fn find_frame(frame: Place, version: Version) -> [Op; 8] {
    use v3d::Op::{Add, Eidx, Shl, UMul24};
    let lane = Place::File(1);
    [
        Op::uniform(CONSTANT, SLOT_COUNT),
        Op::nullary(Work::Alu(Eidx), lane),
        Op::alu(UMul24, frame, payload(version), CONSTANT),
        Op::alu(Shl, frame, frame, Place::constant(LANES.ilog2())),
        Op::alu(Add, frame, frame, lane),
        Op::alu(Shl, frame, frame, Place::constant(2)),
        Op::uniform(CONSTANT, Uniform::Frames),
        Op::alu(Add, frame, frame, CONSTANT),
    ]
}

pub const YIELD_BLOCKS: usize = 4;
/// Where [`yield_blocks`] has the resume entry.
pub const RESUME: usize = 1;

/// The routine that a yield calls, the resume entry, and the rest of that. They are to follow `model`, the last block of
/// the program, from index `first` on. The registers in `saved`, but for the link, take the slots from `first_spill` on.
pub fn yield_blocks(
    frame: Frame,
    saved: u64,
    version: Version,
    threads: Threads,
    model: &Block,
    first: usize,
) -> [Block; YIELD_BLOCKS] {
    let link = Place::numbered(LINK, version);
    let send = |unit, from| Op::copy(Place::Unit(unit), from);
    let switch = Op::nullary(Work::Switch, Place::None);
    let address = |slot: u32| {
        let Place::Word(offset) = frame.offset(Slot::Memory(slot)) else { unreachable!("an offset is a constant") };
        [Op::uniform(CONSTANT, offset), Op::alu(v3d::Op::Add, ADDRESS, frame.register, CONSTANT)]
    };
    let slots: Vec<(u32, Place)> = (0..).zip(members(saved).map(|number| Place::File(number as u8))).collect();

    let mut save = vec![send(Magic::TmuD, link), send(Magic::TmuA, frame.register)];
    for &(slot, register) in &slots {
        save.extend([send(Magic::TmuD, register)].into_iter().chain(address(slot)));
    }
    let mut resume = find_frame(frame.register, version).to_vec();
    resume.extend([send(Magic::TmuA, frame.register), switch, Op::nullary(Work::Result, link)]);
    resume.push(Op { flags: Flags::Push(Flag::Zero), ..Op::copy(Place::None, link) });
    let mut restore = vec![send(Magic::TmuD, Place::constant(0)), send(Magic::TmuA, frame.register)];
    for batch in slots.chunks(threads.tmu_words()) {
        restore.extend(batch.iter().flat_map(|&(slot, _)| address(slot)).chain([switch]));
        restore.extend(batch.iter().map(|&(_, register)| Op::nullary(Work::Result, register)));
    }
    restore.push(Op::nullary(Work::Alu(v3d::Op::TmuWt), Place::None));

    let is_done = Exit::Branch { cond: BranchCond::FirstSet, taken: first + 3, other: first + 2 };
    [(save, Exit::End), (resume, is_done), (restore, Exit::Return { register: 0 }), (Vec::new(), Exit::End)].map(
        |(ops, exit)| Block {
            ops: ops.into_iter().map(|op| Word::new(op.noted(model.origin, Cause::Branch), version, true)).collect(),
            exit,
            exit_access: Usage::default(),
            live_in: u128::MAX,
            weight: 0.0,
            cold: true,
            ram_spills: 0,
            ..*model
        },
    )
}

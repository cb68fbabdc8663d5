//! The rules that the QPU does not enforce by stalling.
//!
//! [`check_alone`] has the rules within one instruction, and one table has those between two. A scheduler asks
//! [`History::check`] whether an instruction may come next, or [`Effects::gap_before`] how far apart two must be.
//! [`check_program`] follows both paths of every branch. The emulator uses the same [`History`] as it runs, and adds
//! the rules that depend on values.

mod effects;
mod paths;

pub use effects::{Effects, Units};
pub use paths::{Violation, check_program};

use crate::layout::ADDRESS_NONE;
use crate::{AddOp, Alu, Cond, Dest, Instruction, MulOp, Pack, Signal, Source};

/// The gathers that one QPU may have outstanding on one TMU.
pub const MAX_TMU_REQUESTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Rule {
    #[error("a register of file A or B cannot be read in the slot after its write")]
    ReadAfterWrite,
    #[error("no r4 read, TMU load or SFU write in the two slots after an SFU write")]
    SfuBusy,
    #[error("an accumulator cannot be rotated, nor r5 give a rotation, in the slot after its write")]
    RotateAfterWrite,
    #[error("two other instructions must stand between branches")]
    BranchSpacing,
    #[error("no uniform read in the two slots after setting the uniforms address")]
    UniformAfterSeek,
    #[error("no TMU write in the three slots after setting tmurs")]
    TmuAfterNoSwap,
    /// The guide asks for this, but programs proven on hardware stall instead, and so does the emulator.
    #[error("no VPM read in the three slots after a read set-up")]
    EarlyVpmRead,
    #[error("the last three instructions cannot branch, end, or use uniforms, the VPM, DMA or register 14")]
    UseAtEnd,
    #[error("the instruction that signals the end cannot write file A or B")]
    WriteAtEnd,
    #[error("one instruction has at most one TMU write, TMU load, SFU write, mutex access or semaphore")]
    OnePeripheral,
    #[error("of the VPM, its set-up and TMU loads, only a VPM read and a VPM write may share an instruction")]
    VpmPairing,
    #[error("both ALUs write the same register, and not an accumulator under opposite conditions")]
    SameDestination,
    #[error("a write to the TMU, SFU, VPM, DMA, mutex or uniforms address cannot be conditional")]
    ConditionalPeripheral,
    #[error("a packed byte cannot be written to a peripheral")]
    PackedPeripheral,
    #[error("the mutex must be read by an operation whose condition is always")]
    ConditionalMutex,
    #[error("the register or signal is for graphics shaders, or is not reliable")]
    Unsupported,
}

/// After an instruction that writes any of `written`, `gap` others must pass before one that `is_later`.
struct Spacing {
    rule: Rule,
    written: Units,
    gap: u32,
    is_later: fn(&Effects) -> bool,
}

const fn spacing(rule: Rule, written: Units, gap: u32, is_later: fn(&Effects) -> bool) -> Spacing {
    Spacing { rule, written, gap, is_later }
}

const SPACINGS: [Spacing; 11] = [
    spacing(Rule::SfuBusy, Units::SFU, 2, |later| (later.reads | later.writes).contains(Units::R4)),
    spacing(Rule::RotateAfterWrite, Units::R0, 1, |later| later.rotated.contains(Units::R0)),
    spacing(Rule::RotateAfterWrite, Units::R1, 1, |later| later.rotated.contains(Units::R1)),
    spacing(Rule::RotateAfterWrite, Units::R2, 1, |later| later.rotated.contains(Units::R2)),
    spacing(Rule::RotateAfterWrite, Units::R3, 1, |later| later.rotated.contains(Units::R3)),
    spacing(Rule::RotateAfterWrite, Units::R5, 1, |later| later.rotated.contains(Units::R5)),
    spacing(Rule::BranchSpacing, Units::BRANCH, 2, |later| later.writes.contains(Units::BRANCH)),
    spacing(Rule::UniformAfterSeek, Units::UNIFORMS, 2, |later| later.reads.contains(Units::UNIFORMS)),
    spacing(Rule::TmuAfterNoSwap, Units::TMU_NO_SWAP, 3, |later| later.writes.intersects(Units::TMUS)),
    spacing(Rule::EarlyVpmRead, Units::READ_SETUP, 3, |later| later.reads.contains(Units::VPM)),
    spacing(Rule::UseAtEnd, Units::END, 2, |later| is_barred_at_end(later) || later.writes.contains(Units::END)),
];

fn is_barred_at_end(effects: &Effects) -> bool {
    const REGISTER_14: u64 = 1 << 14 | 1 << (32 + 14);
    let barred = Units::UNIFORMS | Units::VPM | Units::SETUPS | Units::DMA_LOAD | Units::DMA_STORE | Units::BRANCH;
    (effects.reads | effects.writes).intersects(barred)
        || (effects.registers_read | effects.registers_written) & REGISTER_14 != 0
}

/// A [`History`] keeps a bit for each spacing in each of the next slots.
const SLOT_BITS: u32 = 16;

/// An instruction as the spacing rules see it. Making one costs more than checking it, so keep it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    registers_read: u64,
    /// The spacings in which this is the later instruction.
    later_in: u64,
    leaves: History,
}

impl Footprint {
    pub fn new(effects: &Effects) -> Footprint {
        let mut footprint = Footprint { registers_read: effects.registers_read, ..Footprint::default() };
        footprint.leaves.registers_written = effects.registers_written;
        for (bit, spacing) in SPACINGS.iter().enumerate() {
            footprint.later_in |= u64::from((spacing.is_later)(effects)) << bit;
            if effects.writes.intersects(spacing.written) {
                footprint.leaves.barred |= (0..spacing.gap).map(|slot| 1 << (slot * SLOT_BITS) << bit).sum::<u64>();
            }
        }
        footprint
    }

    pub fn of(instruction: &Instruction) -> Footprint {
        Footprint::new(&Effects::of(instruction))
    }

    /// Of an instruction that does the work of both.
    pub fn beside(&self, other: &Footprint) -> Footprint {
        let (registers_read, later_in) = (self.registers_read | other.registers_read, self.later_in | other.later_in);
        Footprint { registers_read, later_in, leaves: self.leaves.join(other.leaves) }
    }

    /// The same, but free of one spacing rule.
    pub fn waiving(mut self, rule: Rule) -> Footprint {
        for (bit, _) in SPACINGS.iter().enumerate().filter(|(_, spacing)| spacing.rule == rule) {
            self.later_in &= !(1 << bit);
        }
        self
    }
}

/// What the instructions so far forbid the next ones. The default forbids nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct History {
    registers_written: u64,
    barred: u64,
}

impl History {
    /// Whether `next` may come next.
    #[inline(always)]
    pub fn check(&self, next: &Footprint) -> Result<(), Rule> {
        if self.registers_written & next.registers_read != 0 {
            return Err(Rule::ReadAfterWrite);
        }
        match self.barred & next.later_in {
            0 => Ok(()),
            broken => Err(SPACINGS[broken.trailing_zeros() as usize].rule),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, next: &Footprint) {
        self.registers_written = next.leaves.registers_written;
        self.barred = self.barred >> SLOT_BITS | next.leaves.barred;
    }

    /// The history where two paths meet.
    pub fn join(self, other: History) -> History {
        History {
            registers_written: self.registers_written | other.registers_written,
            barred: self.barred | other.barred,
        }
    }
}

impl Effects {
    /// How many instructions must stand between this one and `later`.
    pub fn gap_before(&self, later: &Effects) -> u32 {
        let registers = u32::from(self.registers_written & later.registers_read != 0);
        let applies = |spacing: &&Spacing| self.writes.intersects(spacing.written) && (spacing.is_later)(later);
        SPACINGS.iter().filter(applies).map(|spacing| spacing.gap).fold(registers, u32::max)
    }
}

/// The two ways in which proven code writes one accumulator from both ALUs: under opposite conditions, as GPU_FFT
/// does, or with two moves of the same value, as py-videocore does.
fn halves_agree(instruction: &Instruction) -> bool {
    let [add, mul] = instruction.writes();
    let Instruction::Alu(Alu { add: Some(first), mul: Some(second), rotate: None, .. }) = instruction else {
        return add.cond == mul.cond.inverse();
    };
    let one_value = [first.inputs[1], second.inputs[0], second.inputs[1]] == [first.inputs[0]; 3];
    add.cond == mul.cond.inverse() || (add == mul && one_value && (first.op, second.op) == (AddOp::MOVE, MulOp::MOVE))
}

/// The rules within one instruction.
pub fn check_alone(instruction: &Instruction) -> Result<(), Rule> {
    let require = |holds: bool, rule: Rule| if holds { Ok(()) } else { Err(rule) };
    let writes = instruction.writes();
    let [add, mul] = writes.map(|write| if write.cond == Cond::Never { Dest::None } else { write.dest });
    let r5 = |dest| matches!(dest, Dest::R5Quad | Dest::R5Broadcast);
    let same = (add == mul && add != Dest::None) || (r5(add) && r5(mul));
    require(!same || (matches!(add, Dest::Acc(_)) && halves_agree(instruction)), Rule::SameDestination)?;
    for (write, dest) in writes.into_iter().zip([add, mul]).filter(|(_, dest)| dest.is_peripheral()) {
        require(!matches!(dest, Dest::Other(..)), Rule::Unsupported)?;
        require(write.cond == Cond::Always || dest == Dest::Interrupt, Rule::ConditionalPeripheral)?;
        require(matches!(write.pack, Pack::None | Pack::ColourAllBytes), Rule::PackedPeripheral)?;
    }

    let Effects { reads, writes, registers_written, .. } = Effects::of(instruction);
    let count = |units: Units, among: Units| (units & among).bits().count_ones();
    let one_at_a_time = Units::TMUS | Units::SFU | Units::MUTEX | Units::SEMAPHORES;
    require(count(reads, one_at_a_time) + count(writes, one_at_a_time) <= 1, Rule::OnePeripheral)?;
    let transfers = count(reads | writes, Units::VPM);
    require(transfers + count(writes, Units::SETUPS) + count(reads, Units::TMUS) <= 1, Rule::VpmPairing)?;

    let Instruction::Alu(alu) = instruction else { return Ok(()) };
    require(matches!(alu.signal, Signal::None | Signal::End | Signal::LoadTmu0 | Signal::LoadTmu1), Rule::Unsupported)?;
    require(
        !alu.reads_any(|source| matches!(source, Source::Other(_, address) if address != ADDRESS_NONE)),
        Rule::Unsupported,
    )?;
    if reads.contains(Units::MUTEX) {
        let takes = |(write, inputs): (crate::Write, [crate::Input; 2])| {
            write.cond == Cond::Always && inputs.iter().any(|input| input.source == Source::Mutex)
        };
        require(alu.halves().into_iter().flatten().any(takes), Rule::ConditionalMutex)?;
    }
    if alu.signal == Signal::End {
        require(registers_written == 0, Rule::WriteAtEnd)?;
        require(!is_barred_at_end(&Effects::of(instruction)), Rule::UseAtEnd)?;
    }
    Ok(())
}

//! Which instructions may share a slot or follow one another. The assembler and the emulator both ask here.
//!
//! A [`History`] is a set of facts about the last three instructions and the thread. `rules` says which facts forbid
//! an instruction, and a [`Footprint`] boils that down to three masks. Rules that depend on data, such as the depth
//! of the TMU's queues, are the emulator's.

mod paths;
mod rules;

pub use paths::{Violation, check_program, is_single_segment};
pub use rules::Rule;

use super::{Dest, Instruction, Magic, Signals, Source, Threads, Version};
use fact::Facts;

/// A fact that lasts for some slots has a bit for each, and starts at the lowest.
mod fact {
    pub type Facts = u128;

    pub const BRANCH: Facts = 0b111;
    pub const SWITCH: Facts = 0b11 << 3;
    pub const END: Facts = 0b11 << 5;
    pub const UNIFA_WRITE: Facts = 0b111 << 7;
    pub const R4_PENDING: Facts = 1 << 10;
    /// The last instruction wrote a register. These are shifted by its number.
    pub const ACC_WRITE: Facts = 1 << 12;
    pub const FILE_WRITE: Facts = 1 << 64;
    /// The last instruction had a signal that wrote to the file.
    pub const SIGNAL_WRITE: Facts = 1 << 18;
    pub const ALWAYS: Facts = 1 << 19;
    pub const FOUR_THREADS: Facts = 1 << 20;
    /// The next `thrsw` ends the program.
    pub const LAST_SEGMENT: Facts = 1 << 21;
    /// rf0 was last written by `ldunif` beside another signal that wrote to the file.
    pub const FRAGILE_RF0: Facts = 1 << 22;

    pub const LASTING: Facts = ALWAYS | FOUR_THREADS | LAST_SEGMENT | FRAGILE_RF0;
    /// The bits that move up after a slot.
    pub const AGEING: Facts =
        (BRANCH | SWITCH | END | UNIFA_WRITE) & !(last(BRANCH) | last(SWITCH) | last(END) | last(UNIFA_WRITE));

    #[inline(always)]
    pub const fn first(fact: Facts) -> Facts {
        1 << fact.trailing_zeros()
    }

    #[inline(always)]
    pub const fn last(fact: Facts) -> Facts {
        1 << fact.ilog2()
    }
}

/// All that the rules need of one instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    forbidden_by: Facts,
    sets: Facts,
    keeps: Facts,
    switches: bool,
}

impl Footprint {
    pub fn of(instruction: &Instruction, version: Version) -> Footprint {
        Footprint::without(instruction, version, |_| false)
    }

    /// Leaves out the rules that are lifted.
    pub fn without(instruction: &Instruction, version: Version, is_lifted: impl Fn(Rule) -> bool) -> Footprint {
        let mut footprint = Footprint { keeps: fact::LASTING, ..Footprint::default() };
        rules::each(instruction, version, |rule, facts| {
            footprint.forbidden_by |= if is_lifted(rule) { 0 } else { facts }
        });
        let Instruction::Alu(alu) = instruction else {
            return Footprint { sets: fact::first(fact::BRANCH), ..footprint };
        };
        footprint.switches = alu.signals.contains(Signals::THRSW);
        for dest in alu.dests() {
            footprint.sets |= match dest {
                Dest::Magic(Magic::UnifA) => fact::first(fact::UNIFA_WRITE),
                Dest::Magic(magic) if magic.function().is_some() => fact::R4_PENDING,
                _ => 0,
            };
        }
        for register in alu.written(version) {
            footprint.sets |= rules::write_fact(register);
            footprint.keeps &= if register == Source::File(0) { !fact::FRAGILE_RF0 } else { !0 };
        }
        if version == Version::V71 && matches!(alu.signal_dest, Dest::File(_)) {
            footprint.sets |= fact::SIGNAL_WRITE;
            footprint.sets |= if alu.signals.contains(Signals::LDUNIF) { fact::FRAGILE_RF0 } else { 0 };
        }
        footprint
    }
}

/// What takes effect after the last delay slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    Branch,
    /// It destroys the accumulators and a pending `multop`. Flags survive.
    Switch,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct History(Facts);

impl History {
    /// Before a thread's first instruction.
    pub fn new(threads: Threads, single_segment: bool) -> History {
        let threads = if threads == Threads::Four { fact::FOUR_THREADS } else { 0 };
        History(fact::ALWAYS | threads | if single_segment { fact::LAST_SEGMENT } else { 0 })
    }

    #[inline(always)]
    pub fn allows(self, footprint: &Footprint) -> bool {
        self.0 & footprint.forbidden_by == 0
    }

    /// The rules that an instruction would break here.
    pub fn broken(self, instruction: &Instruction, version: Version) -> Vec<Rule> {
        let mut broken = Vec::new();
        rules::each(instruction, version, |rule, facts| broken.extend((self.0 & facts != 0).then_some(rule)));
        broken
    }

    /// Notes an instruction, and says what takes effect after it.
    #[inline(always)]
    pub fn push(&mut self, footprint: &Footprint) -> Option<Due> {
        use fact::{BRANCH, END, LAST_SEGMENT, SWITCH, first, last};
        let before = self.0;
        self.0 = (before & fact::AGEING) << 1 | before & footprint.keeps | footprint.sets;
        if footprint.switches {
            // The second of two in a row only marks the first as the last switch.
            let switch = if before & first(SWITCH) != 0 { LAST_SEGMENT } else { first(SWITCH) };
            self.0 |= if before & LAST_SEGMENT != 0 { first(END) } else { switch };
        }
        match before & (last(BRANCH) | last(SWITCH) | last(END)) {
            0 => None,
            due if due & END != 0 => Some(Due::End),
            due if due & SWITCH != 0 => Some(Due::Switch),
            _ => Some(Due::Branch),
        }
    }

    /// Whether the last switch has been marked, or the program has none.
    pub fn is_in_last_segment(self) -> bool {
        self.0 & fact::LAST_SEGMENT != 0
    }

    /// Whether a switch that takes effect now destroys rf0.
    pub fn loses_rf0(self) -> bool {
        self.0 & fact::FRAGILE_RF0 != 0 && self.0 & fact::SIGNAL_WRITE != 0
    }
}

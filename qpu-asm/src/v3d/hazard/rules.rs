//! The rules. They are those that Mesa's scheduler and validator keep, and what py-videocore6 and 7 found to fail.

use super::fact::{self, ALWAYS, BRANCH, END, Facts, LAST_SEGMENT, SWITCH, UNIFA_WRITE};
use crate::v3d::{
    Alu, Branch, BranchCond, Dest, Flags, Instruction, Magic, Op, Pack, Rotate, Signals, Source, Target, Threads,
    UniformTarget, Version,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rule {
    #[error("a branch cannot stand in the delay slots of a branch or a thread switch")]
    BranchInDelaySlot,
    #[error("a thread switch cannot stand in the delay slots of a branch or of the end")]
    SwitchInDelaySlot,
    #[error("a thread switch cannot stand in the second delay slot of another")]
    CloseSwitches,
    #[error("the main uniform stream cannot be read in the delay slots of a branch or of the end")]
    UniformInDelaySlot,
    #[error("an instruction reads one uniform at most")]
    TwoUniforms,
    #[error("unifa cannot be written in a branch's delay slots, or in the three slots before a branch")]
    UnifaNearBranch,
    #[error("unifa cannot be written beside a thread switch or in its delay slots")]
    UnifaAtSwitch,
    #[error("ldunifa needs three instructions between it and the write to unifa")]
    EarlyUnifaRead,
    #[error("an instruction uses one at most of the TMU, the special function unit and the barrier")]
    TwoPeripherals,
    #[error("on V3D 4.2, ldtmu cannot share an instruction with a write to the TMU")]
    LoadBesideTmuWrite,
    #[error("on V3D 7.1, a special function or lane move cannot start in a thread switch's delay slots")]
    SfuInDelaySlot,
    #[error("a special function or lane move writes only to the register file")]
    SfuDestination,
    #[error("r4 and the special function unit are busy for one instruction after a write to that unit")]
    EarlyR4,
    #[error("a write to the special function unit in a switch's delay slots would change another thread's r4")]
    R4AtSwitch,
    #[error("a rotation cannot read what the instruction before it wrote")]
    EarlyRotation,
    #[error("one instruction writes a register twice")]
    WriteConflict,
    #[error("the last three instructions cannot use the register file in this way")]
    FileAtEnd,
    #[error("on V3D 4.2, the last instruction cannot be tmuwt")]
    WaitAtEnd,
    #[error("at four threads there are only 32 registers")]
    HighRegister,
    #[error("nothing shows what the chip does with {0}")]
    Unproven(&'static str),
}

pub fn write_fact(register: Source) -> Facts {
    match register {
        Source::Acc(number) => fact::ACC_WRITE << (number % 6),
        Source::File(number) => fact::FILE_WRITE << (number % 64),
        Source::Small(_) => 0,
    }
}

/// Tells `forbid` of each rule that the instruction could break, with the facts of which any one would make it so.
pub fn each(instruction: &Instruction, version: Version, mut forbid: impl FnMut(Rule, Facts)) {
    let mut rule = |applies: bool, rule, facts| {
        if applies {
            forbid(rule, facts);
        }
    };
    match instruction {
        Instruction::Branch(branch) => branch_rules(branch, &mut rule),
        Instruction::Alu(alu) => {
            sequence_rules(alu, version, &mut rule);
            slot_rules(alu, version, &mut rule);
        }
    }
}

fn is_high(register: Source) -> bool {
    matches!(register, Source::File(number) if number >= Threads::Four.registers())
}

fn branch_rules(branch: &Branch, rule: &mut impl FnMut(bool, Rule, Facts)) {
    rule(true, Rule::BranchInDelaySlot, BRANCH | SWITCH | END);
    rule(true, Rule::UnifaNearBranch, UNIFA_WRITE);
    if let (Target::File(number), _) | (_, Some(UniformTarget::File(number))) = (branch.target, branch.uniforms) {
        rule(is_high(Source::File(number)), Rule::HighRegister, fact::FOUR_THREADS);
    }
    rule(branch.uniforms == Some(UniformTarget::Link), Rule::Unproven("a link of the uniform stream"), ALWAYS);
    let may_skip = matches!(branch.uniforms, Some(UniformTarget::File(_))) && branch.cond != BranchCond::Always;
    rule(may_skip, Rule::Unproven("a conditional branch that takes the uniform address from a register"), ALWAYS);
}

fn magic_writes(alu: &Alu, is_wanted: impl Fn(Magic) -> bool) -> usize {
    alu.dests().filter(|&dest| matches!(dest, Dest::Magic(magic) if is_wanted(magic))).count()
}

fn main_uniforms(alu: &Alu) -> usize {
    let signals = alu.signals & (Signals::LDUNIF | Signals::LDUNIFRF | Signals::WRTMUC | Signals::LDTLBU);
    let reads_one = |magic| matches!(magic, Magic::TmuAU | Magic::TlbU | Magic::VpmU | Magic::SyncU);
    signals.bits().count_ones() as usize + magic_writes(alu, reads_one)
}

fn reads_unifa(alu: &Alu) -> bool {
    alu.signals.intersects(Signals::LDUNIFA | Signals::LDUNIFARF)
}

fn sequence_rules(alu: &Alu, version: Version, rule: &mut impl FnMut(bool, Rule, Facts)) {
    let switches = alu.signals.contains(Signals::THRSW);
    rule(switches, Rule::SwitchInDelaySlot, BRANCH | END);
    rule(switches, Rule::CloseSwitches, fact::last(SWITCH));
    rule(main_uniforms(alu) > 0, Rule::UniformInDelaySlot, BRANCH | END);

    let writes_unifa = magic_writes(alu, |magic| magic == Magic::UnifA) > 0;
    rule(writes_unifa, Rule::UnifaNearBranch, BRANCH);
    rule(writes_unifa, Rule::UnifaAtSwitch, if switches { ALWAYS } else { SWITCH | END });
    rule(reads_unifa(alu), Rule::EarlyUnifaRead, UNIFA_WRITE);

    let registers = alu.sources().chain(alu.written(version));
    let starts_r4 = magic_writes(alu, |magic| magic.function().is_some()) > 0;
    let uses_sfu = alu.add.is_some_and(|add| add.op.uses_sfu());
    rule(uses_sfu && version == Version::V71, Rule::SfuInDelaySlot, SWITCH | END);
    rule(starts_r4, Rule::R4AtSwitch, SWITCH | END);
    rule(starts_r4 || registers.clone().any(|register| register == Source::Acc(4)), Rule::EarlyR4, fact::R4_PENDING);
    rule(registers.clone().any(is_high), Rule::HighRegister, fact::FOUR_THREADS);
    if let (Some(rotate), Some(mul)) = (alu.rotate, &alu.mul) {
        let read = mul.sources().chain((rotate == Rotate::ByR5).then_some(Source::Acc(5)));
        rule(true, Rule::EarlyRotation, read.fold(0, |facts, register| facts | write_fact(register)));
    }

    // The next thread's payload may arrive in the file during the last three slots.
    let ending = if switches { LAST_SEGMENT } else { 0 };
    let is_file = |dest: Dest| matches!(dest, Dest::File(_));
    if version == Version::V42 {
        let reads_payload = alu.sources().any(|source| matches!(source, Source::File(0..3)));
        rule(reads_payload || alu.dests().any(is_file), Rule::FileAtEnd, ending | END);
        rule(alu.add.is_some_and(|add| add.op == Op::TmuWt), Rule::WaitAtEnd, fact::last(END));
    } else {
        rule(alu.operations().any(|operation| is_file(operation.dest)), Rule::FileAtEnd, ending);
        rule(registers.clone().any(|register| matches!(register, Source::File(2 | 3))), Rule::FileAtEnd, ending | END);
    }
}

fn slot_rules(alu: &Alu, version: Version, rule: &mut impl FnMut(bool, Rule, Facts)) {
    let mut never = |applies, broken| rule(applies, broken, ALWAYS);
    never(main_uniforms(alu) + usize::from(reads_unifa(alu)) > 1, Rule::TwoUniforms);

    let sfu = alu.add.filter(|add| add.op.uses_sfu());
    never(sfu.is_some_and(|add| !matches!(add.dest, Dest::File(_) | Dest::NONE)), Rule::SfuDestination);
    let tmu_writes = magic_writes(alu, Magic::is_tmu);
    let is_other_unit =
        |magic| matches!(magic, Magic::Sync | Magic::SyncU | Magic::SyncB) || magic.function().is_some();
    let mut others = magic_writes(alu, is_other_unit) + usize::from(sfu.is_some());
    if version == Version::V42 {
        others += usize::from(alu.add.is_some_and(|add| add.op == Op::TmuWt));
        never(alu.signals.contains(Signals::LDTMU) && tmu_writes > 0, Rule::LoadBesideTmuWrite);
        never(alu.signals.contains(Signals::LDTMU) && others > 0, Rule::TwoPeripherals);
    }
    never(tmu_writes + others > 1, Rule::TwoPeripherals);

    let written = alu.written(version);
    let is_repeated = |(index, register)| written.clone().take(index).any(|earlier| earlier == register);
    let unifa_writes = magic_writes(alu, |magic| magic == Magic::UnifA);
    never(written.clone().enumerate().any(is_repeated) || unifa_writes > 1, Rule::WriteConflict);

    for operation in alu.operations() {
        let takes_lanes = match operation.dest {
            Dest::File(_) | Dest::Magic(Magic::None | Magic::TmuA | Magic::TmuAU) => true,
            Dest::Magic(magic) => (magic as u8) < Magic::R5 as u8,
        };
        let is_conditional = matches!(operation.flags, Flags::If(_));
        never(is_conditional && !takes_lanes, Rule::Unproven("a condition on a write to this destination"));
        let is_packed = operation.pack != Pack::None;
        never(is_packed && operation.op == Op::FMul && version == Version::V71, Rule::Unproven("a packed fmul"));
    }
    if alu.rotate.is_some() {
        let accumulators =
            alu.mul.iter().flat_map(|mul| mul.sources()).filter(|source| matches!(source, Source::Acc(_)));
        let is_mixed = alu.mul.is_some_and(|mul| (1..mul.op.sources()).contains(&accumulators.count()));
        never(is_mixed, Rule::Unproven("a rotation that reads both an accumulator and the file"));
    }
}

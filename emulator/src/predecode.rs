//! Turns an instruction into a short list of steps on vectors, so that running it decides little.
//!
//! The flags are two more registers: the result that set them, which gives Z and N, and a mask for C. Both ALUs must
//! see the registers and flags as they were, so a result goes straight to its register only if no later step of the
//! instruction would notice, and otherwise through a temporary.

use crate::vector::Reg;
use crate::{Rule, Waivers};
use quadrille_qpu_asm::hazard::{self, Footprint};
use quadrille_qpu_asm::{
    AddOp, Alu, Branch, BranchCond, Cond, Dest, Flag, Immediate, Input, Instruction, Load, MulOp, Pack, Rotate, Sfu,
    Signal, Source, Unpack, Write,
};

/// Where things are in a QPU's [`crate::vector::Registers`]. Files A and B come first.
pub mod reg {
    use crate::vector::Reg;

    pub const FILE_B: Reg = 32;
    pub const R0: Reg = 64;
    pub const R4: Reg = R0 + 4;
    pub const R5: Reg = R0 + 5;
    pub const FLAG_VALUE: Reg = 70;
    pub const FLAG_CARRY: Reg = 71;
    /// The value of whatever has none that is known.
    pub const UNKNOWN: Reg = 72;
    /// The registers before this start a launch as noise.
    pub const LANE: Reg = 73;
    pub const QPU_NUMBER: Reg = 74;
    pub const UNIFORM: Reg = 75;
    pub const VPM: Reg = 76;
    pub const UNPACKED: Reg = 77;
    pub const RESULTS: [Reg; 2] = [78, 79];
    pub const PACKED: Reg = 80;
    pub const CARRY: Reg = 81;
    pub const SPREAD: Reg = 82;
    /// The value and carry before the last conditional change, kept only for `Waivers::ROTATE_OTHER_LANES`.
    pub const OLD_FLAGS: Reg = 83;
    pub const SMALL_IMMEDIATES: Reg = 85;
}

/// Most steps compute `out` from `a` and `b`, or send `a` to a peripheral.
#[derive(Clone, Copy)]
pub enum Action {
    Add(AddOp),
    Mul(MulOp),
    Move,
    /// `a` in the lanes where the condition holds.
    Select(Cond),
    /// The carry of an operation whose result is in the given register.
    Carry(AddOp, Reg),
    /// The instruction's `immediate`.
    Splat,
    PerLane {
        signed: bool,
    },
    Unpack(Unpack),
    UnpackFloat(Unpack),
    /// By lane 0 of `b`, within groups of this many lanes.
    Rotate(u8),
    /// Packs `a`, or the result of an operation on `a` and `b` that may overflow.
    Pack(Pack, Option<AddOp>),
    PackFloat(Pack),
    /// The part of `a` that the mode writes, and the rest of `b`.
    Merge(Pack),
    FirstOfQuad,
    FirstLane,
    Sfu(Sfu),
    /// The steps after it run only if it is taken. Lane 15 of `a` and the immediate give the target; `out` the link.
    Branch {
        cond: BranchCond,
        relative: bool,
    },
    ReadUniform,
    Peripheral(Peripheral),
}

#[derive(Clone, Copy)]
pub enum Peripheral {
    Illegal,
    TakeMutex,
    ReleaseMutex,
    Semaphore { acquire: bool },
    SeekUniforms,
    NoSwap,
    Gather(u8),
    ReceiveGather(u8),
    ReadSetup,
    WriteSetup,
    ReadVpm,
    WriteVpm,
    StartLoad,
    StartStore,
    WaitForLoad,
    WaitForStore,
    Interrupt(Cond),
    End,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub action: Action,
    pub out: Reg,
    pub a: Reg,
    pub b: Reg,
}

/// Two reads, an unpack, two operations, a rotation, two steps to pack, three to write, five for flags, a signal.
const MAX_STEPS: usize = 17;

#[derive(Clone)]
pub struct Op {
    pub footprint: Footprint,
    pub immediate: u32,
    /// It must run in time order with the other QPUs.
    pub is_shared: bool,
    /// A register that it moves to nowhere.
    pub shown: Option<Reg>,
    count: u8,
    steps: [Step; MAX_STEPS],
}

/// The instruction in `word`, if it may run at all.
pub fn legal(word: u64) -> Result<Instruction, Rule> {
    let instruction = Instruction::decode(word)?;
    hazard::check_alone(&instruction)?;
    Ok(instruction)
}

/// Whether it changes the flags that it runs under.
pub fn replaces_its_flags(instruction: &Instruction) -> bool {
    let effects = hazard::Effects::of(instruction);
    (effects.reads & effects.writes).contains(hazard::Units::FLAGS)
}

fn source_register(source: Source) -> Reg {
    match source {
        Source::A(number) => number,
        Source::B(number) => reg::FILE_B + number,
        Source::Acc(number) => reg::R0 + number,
        Source::Small(value) => reg::SMALL_IMMEDIATES + value.code(),
        Source::Uniform => reg::UNIFORM,
        Source::Lane => reg::LANE,
        Source::QpuNumber => reg::QPU_NUMBER,
        Source::Vpm => reg::VPM,
        Source::DmaLoadWait | Source::DmaStoreWait | Source::Mutex | Source::Other(..) => reg::UNKNOWN,
    }
}

fn input_register(input: Input) -> Reg {
    if input.unpack == Unpack::None { source_register(input.source) } else { reg::UNPACKED }
}

fn dest_register(dest: Dest) -> Option<Reg> {
    match dest {
        Dest::A(number) => Some(number),
        Dest::B(number) => Some(reg::FILE_B + number),
        Dest::Acc(number) => Some(reg::R0 + number),
        _ => None,
    }
}

fn shown_register(instruction: &Instruction) -> Option<Reg> {
    let Instruction::Alu(alu) = instruction else { return None };
    // The flags come from the first half that is there.
    let halves = alu.halves().into_iter().flatten().skip(alu.set_flags.into());
    let mut discarded = halves.filter(|(write, [a, b])| write.dest == Dest::None && a == b).map(|(_, [a, _])| a.source);
    discarded.find(|source| matches!(source, Source::A(_) | Source::B(_) | Source::Acc(0..4))).map(source_register)
}

/// The register that a plain write replaces whole.
fn whole_register(write: Write) -> Option<Reg> {
    dest_register(write.dest).filter(|_| write.cond == Cond::Always && write.pack == Pack::None)
}

impl Op {
    /// `None` stands for a word outside the launch's memory.
    pub fn new(word: Option<u64>, waivers: Waivers) -> Op {
        let steps = [Step { action: Action::Move, out: 0, a: 0, b: 0 }; MAX_STEPS];
        let mut op =
            Op { footprint: Footprint::default(), immediate: 0, is_shared: false, shown: None, count: 0, steps };
        let Some(Ok(instruction)) = word.map(legal) else {
            op.peripheral(Peripheral::Illegal, 0);
            return op;
        };
        op.footprint = Footprint::of(&instruction);
        op.shown = shown_register(&instruction);
        if waivers.contains(Waivers::EARLY_VPM_READ) {
            op.footprint = op.footprint.waiving(hazard::Rule::EarlyVpmRead);
        }
        if waivers.contains(Waivers::ROTATE_OTHER_LANES) && replaces_its_flags(&instruction) {
            op.push(Action::Move, reg::OLD_FLAGS, reg::FLAG_VALUE, 0);
            op.push(Action::Move, reg::OLD_FLAGS + 1, reg::FLAG_CARRY, 0);
        }
        match &instruction {
            Instruction::Alu(alu) => op.alu(alu),
            Instruction::Load(load) => op.load(load),
            Instruction::Branch(branch) => op.branch(branch),
        }
        op
    }

    #[inline(always)]
    pub fn steps(&self) -> &[Step] {
        &self.steps[..usize::from(self.count).min(MAX_STEPS)]
    }

    fn push(&mut self, action: Action, out: Reg, a: Reg, b: Reg) -> Reg {
        self.steps[usize::from(self.count)] = Step { action, out, a, b };
        self.count += 1;
        out
    }

    fn peripheral(&mut self, peripheral: Peripheral, value: Reg) {
        use Peripheral::*;
        self.is_shared |= matches!(
            peripheral,
            TakeMutex | ReleaseMutex | Semaphore { .. } | SeekUniforms | Gather(_) | StartLoad | StartStore
        );
        self.push(Action::Peripheral(peripheral), 0, value, 0);
    }

    /// The mutex comes first, since the instruction starts again if it has to wait.
    fn reads(&mut self, alu: &Alu) {
        for (source, peripheral) in [
            (Source::Mutex, Some(Peripheral::TakeMutex)),
            (Source::Uniform, None),
            (Source::Vpm, Some(Peripheral::ReadVpm)),
            (Source::DmaLoadWait, Some(Peripheral::WaitForLoad)),
            (Source::DmaStoreWait, Some(Peripheral::WaitForStore)),
        ] {
            match peripheral {
                _ if alu.sources().all(|read| read != source) => {}
                Some(peripheral) => self.peripheral(peripheral, 0),
                None => _ = self.push(Action::ReadUniform, reg::UNIFORM, 0, 0),
            }
        }
        if let Some(Input { source, unpack }) = alu.unpacked_input() {
            let action = if alu.unpacks_to_float() { Action::UnpackFloat(unpack) } else { Action::Unpack(unpack) };
            self.push(action, reg::UNPACKED, source_register(source), 0);
        }
    }

    fn alu(&mut self, alu: &Alu) {
        self.reads(alu);
        let writes = Instruction::Alu(*alu).writes();
        let reads_flags = writes.iter().any(|write| write.cond.test().is_some());
        let mut results = [reg::UNKNOWN; 2];
        let mut values = results;
        let mut carry = reg::UNKNOWN;
        if let Some(add) = alu.add {
            let [a, b] = add.inputs.map(input_register);
            let sets_flags_at_once = alu.set_flags && !reads_flags && add.write.cond == Cond::Always;
            let unseen = |&register: &Reg| {
                let mul_reads = alu.mul.is_some_and(|mul| mul.inputs.map(input_register).contains(&register));
                !(mul_reads || (alu.set_flags && [a, b].contains(&register)))
            };
            let temporary = if sets_flags_at_once { reg::FLAG_VALUE } else { reg::RESULTS[0] };
            let out = whole_register(add.write).filter(unseen).unwrap_or(temporary);
            results[0] = match add.op == AddOp::MOVE && a == b {
                true if out == reg::RESULTS[0] && alu.mul.is_none() && !alu.set_flags => a,
                true => self.push(Action::Move, out, a, a),
                false => self.push(Action::Add(add.op), out, a, b),
            };
            if alu.set_flags {
                let out = if sets_flags_at_once { reg::FLAG_CARRY } else { reg::CARRY };
                carry = self.push(Action::Carry(add.op, results[0]), out, a, b);
            }
            let overflowing = matches!(add.op, AddOp::Add | AddOp::Sub).then_some((add.op, a, b));
            values[0] = self.pack(add.write, results[0], add.op.gives_float(), overflowing);
        }
        if let Some(mul) = alu.mul {
            let [a, b] = mul.inputs.map(input_register);
            let out = whole_register(mul.write).unwrap_or(reg::RESULTS[1]);
            let action = if mul.op == MulOp::MOVE && a == b { Action::Move } else { Action::Mul(mul.op) };
            results[1] = match alu.rotate {
                None => self.push(action, out, a, b),
                Some(rotate) => {
                    let value = if let Action::Move = action { a } else { self.push(action, reg::RESULTS[1], a, b) };
                    let by = if let Rotate::By(lanes) = rotate { reg::SMALL_IMMEDIATES + lanes } else { reg::R5 };
                    self.push(Action::Rotate(if alu.rotates_fully() { 16 } else { 4 }), out, value, by)
                }
            };
            values[1] = self.pack(mul.write, results[1], mul.op == MulOp::FMul, None);
        }
        self.write(writes[0], values[0]);
        self.write(writes[1], values[1]);
        if alu.set_flags {
            let setter = usize::from(alu.add.is_none());
            self.set_flags(writes[setter].cond, results[setter], carry);
        }
        match alu.signal.tmu() {
            Some(unit) => self.peripheral(Peripheral::ReceiveGather(unit), 0),
            None if alu.signal == Signal::End => self.peripheral(Peripheral::End, 0),
            None => {}
        }
    }

    fn load(&mut self, load: &Load) {
        self.immediate = load.value.lane(0);
        let mut action = Action::Splat;
        match load.value {
            Immediate::Word(_) => {}
            Immediate::PerLane { signed, bits } => (self.immediate, action) = (bits, Action::PerLane { signed }),
            Immediate::Semaphore { acquire, number } => {
                self.peripheral(Peripheral::Semaphore { acquire }, reg::SMALL_IMMEDIATES + number);
            }
        }
        let result = self.push(action, whole_register(load.writes[0]).unwrap_or(reg::RESULTS[0]), 0, 0);
        for write in load.writes {
            let value = self.pack(write, result, false, None);
            self.write(write, value);
        }
        if load.set_flags {
            self.set_flags(load.writes[0].cond, result, reg::UNKNOWN);
        }
    }

    fn branch(&mut self, branch: &Branch) {
        self.immediate = branch.offset as u32;
        let action = Action::Branch { cond: branch.cond, relative: branch.relative };
        let link = self.push(action, reg::RESULTS[0], branch.register.unwrap_or(reg::SMALL_IMMEDIATES), 0);
        for dest in branch.links {
            self.write(dest.into(), link);
        }
        if branch.sets_flags() {
            self.set_flags(Cond::Always, reg::UNKNOWN, reg::UNKNOWN);
        }
    }

    /// The value to write for a result.
    fn pack(&mut self, write: Write, result: Reg, float: bool, overflowing: Option<(AddOp, Reg, Reg)>) -> Reg {
        match overflowing {
            _ if write.pack == Pack::None => return result,
            _ if float => self.push(Action::PackFloat(write.pack), reg::PACKED, result, result),
            Some((op, a, b)) => self.push(Action::Pack(write.pack, Some(op)), reg::PACKED, a, b),
            None => self.push(Action::Pack(write.pack, None), reg::PACKED, result, result),
        };
        self.push(
            Action::Merge(write.pack),
            reg::PACKED,
            reg::PACKED,
            dest_register(write.dest).unwrap_or(reg::UNKNOWN),
        )
    }

    fn select(&mut self, cond: Cond, register: Reg, value: Reg) {
        if register != value && cond != Cond::Never {
            self.push(if cond == Cond::Always { Action::Move } else { Action::Select(cond) }, register, value, 0);
        }
    }

    fn write(&mut self, Write { dest, cond, .. }: Write, value: Reg) {
        let peripheral = match dest {
            _ if cond == Cond::Never => return,
            Dest::None | Dest::Other(..) | Dest::A(_) | Dest::B(_) | Dest::Acc(_) => {
                return dest_register(dest).into_iter().for_each(|register| self.select(cond, register, value));
            }
            Dest::R5Quad | Dest::R5Broadcast => {
                let action = if dest == Dest::R5Quad { Action::FirstOfQuad } else { Action::FirstLane };
                let spread = self.push(action, if cond == Cond::Always { reg::R5 } else { reg::SPREAD }, value, 0);
                return self.select(cond, reg::R5, spread);
            }
            // No instruction may look at r4 until the result is due, so it can go there at once.
            Dest::Sfu(function) => {
                self.push(Action::Sfu(function), reg::R4, value, 0);
                return;
            }
            Dest::TmuNoSwap => Peripheral::NoSwap,
            Dest::Interrupt => Peripheral::Interrupt(cond),
            Dest::UniformsAddress => Peripheral::SeekUniforms,
            Dest::Vpm => Peripheral::WriteVpm,
            Dest::ReadSetup => Peripheral::ReadSetup,
            Dest::WriteSetup => Peripheral::WriteSetup,
            Dest::DmaLoadAddress => Peripheral::StartLoad,
            Dest::DmaStoreAddress => Peripheral::StartStore,
            Dest::MutexRelease => Peripheral::ReleaseMutex,
            Dest::Tmu(unit) => Peripheral::Gather(unit),
        };
        self.peripheral(peripheral, value);
    }

    /// The register that the condition reads is written last.
    fn set_flags(&mut self, cond: Cond, result: Reg, carry: Reg) {
        let mut writes = [(reg::FLAG_CARRY, carry), (reg::FLAG_VALUE, result)];
        if let Some((Flag::Carry, _)) = cond.test() {
            writes.reverse();
        }
        writes.into_iter().for_each(|(register, value)| self.select(cond, register, value));
    }
}

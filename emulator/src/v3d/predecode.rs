//! Turns an instruction into steps that run one after the other, so that the usual ones are a step for each ALU.

use super::{Config, Rule, Waivers};
use crate::vector::Reg;
use quadrille_qpu_asm::v3d::hazard::Footprint;
use quadrille_qpu_asm::v3d::{
    self, Alu, Cond, Dest, Flag, Flags, Instruction, Magic, Operation, Pack, Rotate, Signals, Source, Unpack, Version,
    small_immediates,
};
use std::ops::Range;

/// Places in a thread's registers. The file comes first.
pub mod reg {
    use super::Reg;

    pub const ACCUMULATORS: Reg = 64;
    /// The inputs of the last `multop`.
    pub const MULTOP: [Reg; 2] = [70, 71];
    /// Each ALU's result, then its two unpacked inputs.
    pub const TEMPORARIES: [[Reg; 3]; 2] = [[72, 73, 74], [75, 76, 77]];
    pub const SIGNAL: Reg = 78;
    pub const PACKED: Reg = 79;
    /// Like all before it, it starts as junk. Nothing writes it.
    pub const JUNK: Reg = 80;
    pub const SMALL_IMMEDIATES: Reg = 81;
}

/// Registers are in the order: output, inputs.
#[derive(Clone, Copy)]
pub enum Step {
    /// A lane move counts only the lanes of the condition.
    Compute(v3d::Op, [Reg; 3], Option<Cond>),
    Unpack(Unpack, [Reg; 2]),
    /// The second input is the register's old value.
    Pack(Pack, [Reg; 3]),
    Rotate {
        register: Reg,
        by: Rotate,
        span: u8,
    },
    /// Finds a flag from the result and the two inputs, for `SetFlags`.
    Test(Flag, v3d::Op, [Reg; 3]),
    SetFlags(Flags),
    Write([Reg; 2], Option<Cond>),
    Broadcast {
        registers: [Reg; 2],
        span: u8,
    },
    /// From the main stream, 0, or from unifa's.
    Uniform {
        out: Reg,
        stream: u8,
    },
    SeekUnifa(Reg),
    LoadTmu(Reg),
    TmuData(Reg),
    TmuConfig(Reg),
    Lookup {
        address: Reg,
        cond: Option<Cond>,
        reads_config: bool,
    },
    Barrier,
    /// What it does is in [`Op::instruction`].
    Branch,
    /// An index into [`Predecoder::faults`].
    Fault(u32),
}

pub struct Op {
    pub steps: Range<u32>,
    pub footprint: Footprint,
    /// Other QPUs must have caught up before it runs.
    pub is_shared: bool,
    /// Bits for the file's registers that it reads, and for one that it writes through the special function unit.
    pub reads: u64,
    pub writes_late: u64,
    /// Boxed, since few steps need it.
    pub instruction: Box<Instruction>,
}

pub struct Predecoder {
    pub steps: Vec<Step>,
    pub faults: Vec<Rule>,
    version: Version,
    waivers: Waivers,
}

fn register(source: Source) -> Reg {
    match source {
        Source::File(number) => number,
        Source::Acc(number) => reg::ACCUMULATORS + number,
        Source::Small(bits) => {
            reg::SMALL_IMMEDIATES + small_immediates().take_while(|&small| small != bits).count() as Reg
        }
    }
}

/// The register, if the write does nothing else.
fn plain_register(dest: Dest) -> Option<Reg> {
    let is_broadcast = matches!(dest, Dest::Magic(Magic::R5 | Magic::R5Rep | Magic::Quad | Magic::Rep));
    dest.register().filter(|_| !is_broadcast).map(register)
}

fn cond(flags: Flags) -> Option<Cond> {
    if let Flags::If(cond) = flags { Some(cond) } else { None }
}

fn file_bit(source: Source) -> u64 {
    if let Source::File(number) = source { 1 << number } else { 0 }
}

impl Predecoder {
    pub fn new(config: &Config) -> Predecoder {
        Predecoder { steps: Vec::new(), faults: Vec::new(), version: config.chip.version, waivers: config.waivers }
    }

    pub fn op(&mut self, word: u64) -> Op {
        let start = self.steps.len();
        let translated = Instruction::decode(word, self.version).map_err(Rule::from).and_then(|instruction| {
            match &instruction {
                Instruction::Alu(alu) => self.alu(alu)?,
                Instruction::Branch(_) => self.steps.push(Step::Branch),
            }
            Ok(instruction)
        });
        let instruction = match translated {
            Ok(instruction) => instruction,
            Err(rule) => return self.fault(rule),
        };
        let alu = if let Instruction::Alu(alu) = instruction { alu } else { Alu::NOP };
        let waits = alu.add.is_some_and(|add| add.op == v3d::Op::TmuWt);
        Op {
            steps: start as u32..self.steps.len() as u32,
            footprint: Footprint::without(&instruction, self.version, |rule| self.waivers.lifts(rule)),
            is_shared: waits || self.steps[start..].iter().any(|step| matches!(step, Step::Lookup { .. })),
            reads: alu.sources().fold(0, |bits, source| bits | file_bit(source)),
            writes_late: alu
                .add
                .filter(|add| add.op.uses_sfu())
                .and_then(|add| add.dest.register())
                .map_or(0, file_bit),
            instruction: Box::new(instruction),
        }
    }

    /// An op that breaks a rule if it is reached.
    pub fn fault(&mut self, rule: Rule) -> Op {
        let start = self.steps.len() as u32;
        self.steps.push(Step::Fault(self.faults.len() as u32));
        self.faults.push(rule);
        let (footprint, instruction) = (Footprint::default(), Box::new(Instruction::NOP));
        Op { steps: start..start + 1, footprint, is_shared: false, reads: 0, writes_late: 0, instruction }
    }

    fn alu(&mut self, alu: &Alu) -> Result<(), Rule> {
        let graphics = Signals::LDVARY | Signals::LDTLB | Signals::LDTLBU | Signals::WRTMUC | Signals::UCB;
        if let Some((name, _)) = (alu.signals & graphics).iter_names().next() {
            return Err(Rule::Graphics(name.to_lowercase()));
        }
        let mul_reads = |dest: Dest| alu.mul.is_some_and(|mul| mul.sources().any(|read| Some(read) == dest.register()));
        let add = alu.add.map(|add| (add, self.compute(&add, 0, mul_reads(add.dest), None)));
        let mul = alu.mul.map(|mul| (mul, self.compute(&mul, 1, false, alu.rotate)));

        let signal_out = plain_register(alu.signal_dest).unwrap_or(reg::SIGNAL);
        let implied_out = register(self.version.broadcast_register());
        let loads = [
            (Signals::LDTMU, Step::LoadTmu(signal_out)),
            (Signals::LDUNIF, Step::Uniform { out: implied_out, stream: 0 }),
            (Signals::LDUNIFRF, Step::Uniform { out: signal_out, stream: 0 }),
            (Signals::LDUNIFA, Step::Uniform { out: implied_out, stream: 1 }),
            (Signals::LDUNIFARF, Step::Uniform { out: signal_out, stream: 1 }),
        ];
        self.steps.extend(loads.into_iter().filter_map(|(signal, step)| alu.signals.contains(signal).then_some(step)));
        self.write(alu.signal_dest, signal_out, None)?;

        for (operation, mut result) in add.into_iter().chain(mul) {
            if operation.pack != Pack::None {
                // What a peripheral gets in the other half is not known.
                let old = operation.dest.register().map_or(reg::JUNK, register);
                self.steps.push(Step::Pack(operation.pack, [reg::PACKED, result, old]));
                result = reg::PACKED;
            }
            match (operation.op, operation.dest) {
                (v3d::Op::BarrierId, Dest::Magic(Magic::SyncB)) => self.steps.push(Step::Barrier),
                (_, dest) => self.write(dest, result, cond(operation.flags))?,
            }
        }
        let setters = alu.operations().filter(|it| matches!(it.flags, Flags::Push(_) | Flags::Update { .. }));
        self.steps.extend(setters.map(|operation| Step::SetFlags(operation.flags)));
        Ok(())
    }

    /// Says where the result is. That is already its destination where nothing else can tell.
    fn compute(&mut self, operation: &Operation, alu: usize, is_dest_read: bool, rotate: Option<Rotate>) -> Reg {
        let [temporary, unpacked @ ..] = reg::TEMPORARIES[alu];
        let [a, b] = [0, 1].map(|index| match operation.inputs[index] {
            v3d::Input { source, unpack: Unpack::None } => register(source),
            v3d::Input { source, unpack } => {
                self.steps.push(Step::Unpack(unpack, [unpacked[index], register(source)]));
                unpacked[index]
            }
        });
        let is_direct = operation.flags == Flags::None && operation.pack == Pack::None && !is_dest_read;
        let out = plain_register(operation.dest).filter(|_| is_direct).unwrap_or(temporary);
        self.steps.push(Step::Compute(operation.op, [out, a, b], cond(operation.flags)));
        if let Some(by) = rotate {
            let span = if operation.sources().all(|source| matches!(source, Source::Acc(_))) { 16 } else { 4 };
            self.steps.push(Step::Rotate { register: out, by, span });
        }
        if let Flags::Push(flag) | Flags::Update { flag, .. } = operation.flags {
            self.steps.push(Step::Test(flag, operation.op, [out, a, b]));
        }
        out
    }

    fn write(&mut self, dest: Dest, value: Reg, cond: Option<Cond>) -> Result<(), Rule> {
        let broadcast =
            |span| Step::Broadcast { registers: [register(self.version.broadcast_register()), value], span };
        let step = match (plain_register(dest), dest) {
            (Some(out), _) if out != value => Step::Write([out, value], cond),
            (Some(_), _) | (_, Dest::NONE | Dest::File(_)) => return Ok(()),
            (None, Dest::Magic(magic)) => match magic {
                Magic::R5 | Magic::Quad => broadcast(4),
                Magic::R5Rep | Magic::Rep => broadcast(16),
                Magic::UnifA => Step::SeekUnifa(value),
                Magic::TmuD => Step::TmuData(value),
                // py-videocore7 gives its atomics their data through these.
                Magic::TmuDref | Magic::TmuOff if self.version == Version::V71 => Step::TmuData(value),
                Magic::TmuC => Step::TmuConfig(value),
                Magic::TmuA | Magic::TmuAU => {
                    Step::Lookup { address: value, cond, reads_config: magic == Magic::TmuAU }
                }
                _ => {
                    let function = magic.function().ok_or_else(|| Rule::Graphics(magic.name().into()))?;
                    Step::Compute(function, [register(Source::Acc(4)), value, value], None)
                }
            },
        };
        self.steps.push(step);
        Ok(())
    }
}

//! An instruction to a word. An error also tells a scheduler that two operations cannot share a slot.

use super::layout::{self, Borrowed};
use super::opcodes::{self, Form};
use super::{
    ACCUMULATORS, Alu, Branch, Dest, Flags, Instruction, Magic, Op, Rotate, Signals, Source, Target, Threads,
    UniformTarget, Version, small_immediate,
};
use crate::INSTRUCTION_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("this chip's {alu} ALU has no `{}` with that pack and unpack", op.name())]
    Operation { alu: &'static str, op: Op },
    #[error("this chip has no such register")]
    Register,
    #[error("{0:#x} is not a small immediate; read it as a uniform")]
    Immediate(u32),
    #[error("the instruction reads more registers and immediates than it has addresses for")]
    Reads,
    #[error("this chip has no signal for that mix of loads, thread switch, immediate and rotation")]
    Signals,
    #[error("those conditions and flags cannot share an instruction with each other, or with a signal that writes")]
    Flags,
    #[error("a rotation is by 1 to 15 lanes")]
    Rotation,
    #[error("a branch goes to a multiple of 8 bytes")]
    Offset,
}

type Encoded<T = u64> = Result<T, EncodeError>;

impl Instruction {
    /// The inputs of `fadd`, `faddnf`, `fmin` and `fmax` may change places, since their order is part of the opcode.
    pub fn encode(&self, version: Version) -> Encoded {
        let alu = match self {
            Instruction::Branch(branch) => return branch.encode(),
            Instruction::Alu(alu) => alu,
        };
        let word = alu.encode(version, false)?;
        let Some(mut add) = alu.add.filter(|add| matches!(add.op, Op::FAdd | Op::FAddNf | Op::FMin | Op::FMax)) else {
            return Ok(word);
        };
        let descends = matches!(add.op, Op::FAddNf | Op::FMax);
        let is_ordered = |&word: &u64| (layout::rank(version, word, 0) > layout::rank(version, word, 1)) == descends;
        let as_written = [Ok(word), alu.encode(version, true)].into_iter().flatten().find(is_ordered);
        add.inputs.reverse();
        let reversed = Alu { add: Some(add), ..*alu };
        // Two equal inputs have no order, and then both operations give the same.
        let swapped = || [false, true].into_iter().flat_map(|ports| reversed.encode(version, ports)).find(is_ordered);
        Ok(as_written.or_else(swapped).unwrap_or(word))
    }
}

fn file(number: u8) -> Encoded<u32> {
    if number < Threads::Two.registers() { Ok(number.into()) } else { Err(EncodeError::Register) }
}

/// The address, with [`layout::MAGIC_BIT`].
fn dest(version: Version, dest: Dest) -> Encoded<u32> {
    match dest {
        Dest::File(number) => file(number),
        Dest::Magic(magic) if magic.exists(version) => Ok(magic as u32 | layout::MAGIC_BIT),
        Dest::Magic(_) => Err(EncodeError::Register),
    }
}

/// Hands out the read addresses.
struct Reads {
    version: Version,
    /// V3D 4.2's two.
    ports: [Option<Source>; 2],
    second_port_first: bool,
    borrowed: Borrowed,
}

impl Reads {
    fn read(&mut self, input: usize, source: Source) -> Encoded {
        let address = match source {
            Source::Acc(number) if self.version == Version::V42 && number < ACCUMULATORS => {
                return Ok(layout::MUX[input].put(number.into()));
            }
            Source::Acc(_) => return Err(EncodeError::Register),
            Source::File(number) => file(number)?,
            Source::Small(bits) => small_immediate(bits).ok_or(EncodeError::Immediate(bits))?,
        };
        if self.version == Version::V71 {
            if matches!(source, Source::Small(_)) {
                let before = std::mem::replace(&mut self.borrowed, Borrowed::Immediate(input));
                (before == Borrowed::Nothing).then_some(()).ok_or(EncodeError::Signals)?;
            }
            return Ok(layout::READ_ADDRESS[input].put(address));
        }
        let free: &[usize] = match (source, self.borrowed) {
            (Source::Small(_), Borrowed::Immediate(_)) => &[1],
            (Source::Small(_), _) => &[],
            (_, Borrowed::Nothing) if self.second_port_first => &[1, 0],
            (_, Borrowed::Nothing) => &[0, 1],
            _ => &[0],
        };
        let port = free.iter().find(|&&port| *self.ports[port].get_or_insert(source) == source);
        let port = *port.ok_or(EncodeError::Reads)?;
        Ok(layout::READ_ADDRESS[port].put(address) | layout::MUX[input].put(layout::FIRST_PORT_MUX + port as u32))
    }
}

impl Alu {
    /// How many different registers of the file it may read, beside its immediate or rotation.
    pub fn file_ports(&self, version: Version) -> u8 {
        let borrows = self.rotate.is_some() || self.sources().any(|source| matches!(source, Source::Small(_)));
        (if version == Version::V42 { 2 } else { layout::READ_ADDRESS.len() as u8 }) - u8::from(borrows)
    }

    fn encode(&self, version: Version, second_port_first: bool) -> Encoded {
        let has_immediate = || self.sources().any(|source| matches!(source, Source::Small(_)));
        let (mut word, borrowed) = match self.rotate {
            Some(Rotate::ByR5) => (0, Borrowed::Rotation),
            Some(Rotate::By(count @ 1..16)) => (layout::READ_ADDRESS[1].put(count.into()), Borrowed::Rotation),
            Some(_) => return Err(EncodeError::Rotation),
            None if version == Version::V42 && has_immediate() => (0, Borrowed::Immediate(1)),
            None => (0, Borrowed::Nothing),
        };
        let mut reads = Reads { version, ports: [None; 2], second_port_first, borrowed };
        for (alu, operation) in [self.add, self.mul].into_iter().enumerate() {
            let (mut code, mut address) = (opcodes::nop(version, alu), Magic::None as u32 | layout::MAGIC_BIT);
            if let Some(operation) = operation {
                let (op, unpacks) = (operation.op, operation.inputs.map(|input| input.unpack));
                let missing = EncodeError::Operation { alu: ["add", "mul"][alu], op };
                code = Form { op, pack: operation.pack, unpacks }.code(version, alu).ok_or(missing)?;
                address = dest(version, operation.dest)?;
                for (index, source) in operation.sources().enumerate() {
                    word |= reads.read(2 * alu + index, source)?;
                }
            }
            word |= layout::OPCODE[alu].put(code.0) | layout::selector(version, alu).put(code.1);
            word |= layout::WRITE_ADDRESS[alu].put(address) | layout::MAGIC[alu].put(address / layout::MAGIC_BIT);
        }
        let signal = (0..32).find(|&code| layout::signal(version, code) == Some((self.signals, reads.borrowed)));
        Ok(word | layout::SIGNAL.put(signal.ok_or(EncodeError::Signals)?) | layout::FLAGS.put(self.flags(version)?))
    }

    fn flags(&self, version: Version) -> Encoded<u32> {
        let flags = [self.add, self.mul].map(|operation| operation.map_or(Flags::None, |operation| operation.flags));
        match self.signals.intersects(Signals::WITH_DEST) {
            true if flags == [Flags::None; 2] => dest(version, self.signal_dest),
            true => Err(EncodeError::Flags),
            false if self.signal_dest != Dest::NONE => Err(EncodeError::Signals),
            false => (0..128).find(|&code| layout::flags(code) == Some(flags)).ok_or(EncodeError::Flags),
        }
    }
}

impl Branch {
    fn encode(&self) -> Encoded {
        let (mode, offset, register) = match self.target {
            Target::Absolute(address) => (0, address, None),
            Target::Relative(offset) => (1, offset as u32, None),
            Target::Link => (2, 0, None),
            Target::File(number) => (3, 0, Some(number)),
        };
        let (uniform_mode, register) = match self.uniforms {
            None | Some(UniformTarget::Absolute) => (0, register),
            Some(UniformTarget::Relative) => (1, register),
            Some(UniformTarget::Link) => (2, register),
            Some(UniformTarget::File(number)) if register.is_none_or(|other| other == number) => (3, Some(number)),
            Some(UniformTarget::File(_)) => return Err(EncodeError::Reads),
        };
        if !offset.is_multiple_of(INSTRUCTION_BYTES) {
            return Err(EncodeError::Offset);
        }
        Ok(layout::BRANCH_MARK.put(layout::BRANCH)
            | layout::BRANCH_OFFSET[0].put(offset >> 3)
            | layout::BRANCH_OFFSET[1].put(offset >> 24)
            | layout::BRANCH_COND.put(self.cond as u32)
            | layout::BRANCH_LINK.put(self.link.into())
            | layout::BRANCH_DEAD_LANES.put(self.dead_lanes as u32)
            | layout::BRANCH_UNIFORM_MODE.put(uniform_mode)
            | layout::BRANCH_MOVES_UNIFORMS.put(self.uniforms.is_some().into())
            | layout::BRANCH_MODE.put(mode)
            | layout::READ_ADDRESS[0].put(file(register.unwrap_or(0))?))
    }
}

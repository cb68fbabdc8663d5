//! A word to an instruction. Unused fields are ignored.

use super::layout::{self, Borrowed};
use super::opcodes::{self, Form};
use super::{
    Alu, Branch, BranchCond, DeadLanes, Dest, Flags, Input, Instruction, Magic, Op, Operation, Rotate, Signals, Source,
    Target, UniformTarget, Version, small_immediates,
};

/// Names the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the instruction's {0} has no known meaning")]
pub struct DecodeError(pub &'static str);

type Decoded<T> = Result<T, DecodeError>;

impl Instruction {
    pub fn decode(word: u64, version: Version) -> Decoded<Instruction> {
        match layout::BRANCH_MARK.get(word) {
            layout::BRANCH => branch(word).map(Instruction::Branch),
            _ => alu(word, version).map(Instruction::Alu),
        }
    }
}

fn alu(word: u64, version: Version) -> Decoded<Alu> {
    let (signals, borrowed) = layout::signal(version, layout::SIGNAL.get(word)).ok_or(DecodeError("signal"))?;
    let field = layout::FLAGS.get(word);
    let (flags, signal_dest) = if signals.intersects(Signals::WITH_DEST) {
        ([Flags::None; 2], dest(version, field & layout::MAGIC_BIT != 0, field % layout::MAGIC_BIT)?)
    } else {
        (layout::flags(field).ok_or(DecodeError("condition"))?, Dest::NONE)
    };
    let rotate = match layout::READ_ADDRESS[1].get(word) {
        _ if borrowed != Borrowed::Rotation => None,
        0 => Some(Rotate::ByR5),
        count @ (1..=15 | 17..=31) => Some(Rotate::By(count as u8 % 16)),
        _ => return Err(DecodeError("rotation")),
    };
    let [add, mul] = [0, 1].map(|alu| operation(word, version, alu, flags[alu], borrowed));
    Ok(Alu { add: add?, mul: mul?, signals, signal_dest, rotate })
}

fn operation(word: u64, version: Version, alu: usize, flags: Flags, borrowed: Borrowed) -> Decoded<Option<Operation>> {
    let code = (layout::OPCODE[alu].get(word), layout::selector(version, alu).get(word));
    if code == opcodes::nop(version, alu) {
        return if flags == Flags::None { Ok(None) } else { Err(DecodeError("condition")) };
    }
    let Form { op, pack, unpacks } = Form::of(version, alu, code).ok_or(DecodeError("opcode"))?;
    let op = match op {
        Op::FAdd | Op::FMin if layout::rank(version, word, 0) <= layout::rank(version, word, 1) => op,
        Op::FAdd => Op::FAddNf,
        Op::FMin => Op::FMax,
        _ => op,
    };
    let mut inputs = [Input::UNUSED; 2];
    for index in 0..op.sources() {
        inputs[index] = Input { source: source(word, version, 2 * alu + index, borrowed)?, unpack: unpacks[index] };
    }
    let dest = dest(version, layout::MAGIC[alu].is_set(word), layout::WRITE_ADDRESS[alu].get(word))?;
    Ok(Some(Operation { op, dest, pack, inputs, flags }))
}

fn source(word: u64, version: Version, input: usize, borrowed: Borrowed) -> Decoded<Source> {
    let port = match layout::MUX[input].get(word) {
        _ if version == Version::V71 => input,
        mux @ ..layout::FIRST_PORT_MUX => return Ok(Source::Acc(mux as u8)),
        mux => (mux - layout::FIRST_PORT_MUX) as usize,
    };
    let address = layout::READ_ADDRESS[port].get(word);
    match borrowed {
        Borrowed::Immediate(taken) if taken == port => {
            small_immediates().nth(address as usize).map(Source::Small).ok_or(DecodeError("small immediate"))
        }
        Borrowed::Rotation if port == 1 => Err(DecodeError("input beside a rotation")),
        _ => Ok(Source::File(address as u8)),
    }
}

fn dest(version: Version, is_magic: bool, address: u32) -> Decoded<Dest> {
    if !is_magic {
        return Ok(Dest::File(address as u8));
    }
    let mut named = [address, address + layout::MAGIC_BIT].into_iter().filter_map(Magic::from_code);
    named.find(|magic| magic.exists(version)).map(Dest::Magic).ok_or(DecodeError("destination"))
}

fn branch(word: u64) -> Decoded<Branch> {
    let offset = layout::BRANCH_OFFSET[0].get(word) << 3 | layout::BRANCH_OFFSET[1].get(word) << 24;
    let register = layout::READ_ADDRESS[0].get(word) as u8;
    let target = match (layout::BRANCH_MODE.get(word), offset) {
        (0, _) => Target::Absolute(offset),
        (1, _) => Target::Relative(offset as i32),
        (2, 0) => Target::Link,
        (_, 0) => Target::File(register),
        _ => return Err(DecodeError("offset from a register")),
    };
    let uniforms = match layout::BRANCH_UNIFORM_MODE.get(word) {
        _ if !layout::BRANCH_MOVES_UNIFORMS.is_set(word) => None,
        0 => Some(UniformTarget::Absolute),
        1 => Some(UniformTarget::Relative),
        2 => Some(UniformTarget::Link),
        3 => Some(UniformTarget::File(register)),
        _ => return Err(DecodeError("uniform target")),
    };
    Ok(Branch {
        cond: BranchCond::from_code(layout::BRANCH_COND.get(word)).ok_or(DecodeError("condition"))?,
        dead_lanes: DeadLanes::from_code(layout::BRANCH_DEAD_LANES.get(word)).ok_or(DecodeError("condition"))?,
        link: layout::BRANCH_LINK.is_set(word),
        target,
        uniforms,
    })
}

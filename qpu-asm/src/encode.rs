//! Instructions to 64-bit words: the choice of read ports and write files.

use crate::layout::*;
use crate::{
    Alu, Branch, Dest, File, Immediate, Input, Instruction, Load, Pack, Rotate, Signal, Source, Unpack, Write,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("a register, rotation or semaphore number is out of range")]
    OutOfRange,
    #[error("each register file has one read port, and a small immediate or rotation takes file B's")]
    ReadPorts,
    #[error("the two results must go to different register files")]
    WriteFiles,
    #[error("a signal cannot share an instruction with a small immediate or rotation")]
    SignalWithImmediate,
    #[error("only file A or r4 can be unpacked, and then in the same way for every use")]
    Unpack,
    #[error("only one result can be packed: one for file A, or the mul ALU's as a colour")]
    Pack,
    #[error("file A's pack and unpack cannot share an instruction with r4's unpack or a colour pack")]
    PackWithUnpack,
    #[error("setting flags needs an operation, and rotating needs one on the mul ALU")]
    NoOperation,
}

impl Instruction {
    pub fn encode(&self) -> Result<u64, EncodeError> {
        match self {
            Instruction::Alu(alu) => encode_alu(alu),
            Instruction::Load(load) => encode_load(load),
            Instruction::Branch(branch) => encode_branch(branch),
        }
    }
}

fn encode_dests(dests: [Dest; 2]) -> Result<u64, EncodeError> {
    let (add_file, add_address) = dests[0].port().ok_or(EncodeError::OutOfRange)?;
    let (mul_file, mul_address) = dests[1].port().ok_or(EncodeError::OutOfRange)?;
    if add_file.is_some() && add_file == mul_file {
        return Err(EncodeError::WriteFiles);
    }
    let swap = add_file == Some(File::B) || mul_file == Some(File::A);
    Ok(WRITE_SWAP.put(swap.into())
        | WRITE_ADDRESS[0].put(add_address.into())
        | WRITE_ADDRESS[1].put(mul_address.into()))
}

fn encode_writes(writes: [Write; 2], set_flags: bool) -> Result<u64, EncodeError> {
    let pack = match writes.map(|write| (write.pack, write.dest)) {
        [(Pack::None, _), (Pack::None, _)] => Pack::None,
        [(Pack::None, _), (pack, _)] if pack.is_colour() => pack,
        [(Pack::None, _), (pack, Dest::A(_))] | [(pack, Dest::A(_)), (Pack::None, _)] if !pack.is_colour() => pack,
        _ => return Err(EncodeError::Pack),
    };
    Ok(encode_dests(writes.map(|write| write.dest))?
        | COND[0].put(writes[0].cond as u32)
        | COND[1].put(writes[1].cond as u32)
        | PACK.put(pack as u32)
        | PACK_MUL.put(pack.is_colour().into())
        | SET_FLAGS.put(set_flags.into()))
}

/// The small-immediate code of a rotation.
fn rotation_code(rotate: Rotate) -> Result<u8, EncodeError> {
    match rotate {
        Rotate::ByR5 => Ok(FIRST_ROTATION),
        Rotate::By(lanes @ 1..16) => Ok(FIRST_ROTATION + lanes),
        Rotate::By(_) => Err(EncodeError::OutOfRange),
    }
}

/// What files A and B read.
fn assign_ports(alu: &Alu, unpacked: Option<Input>, rotation: Option<u8>) -> Result<[Option<Source>; 2], EncodeError> {
    let unpacked = unpacked.map(|input| input.source).filter(|&source| source != Source::R4);
    if unpacked.is_some_and(|source| !matches!(source.port(), Some((None | Some(File::A), _)))) {
        return Err(EncodeError::Unpack);
    }
    let mut ports = [unpacked, rotation.map(|code| Source::Small(crate::SmallImmediate::from_code(code)))];
    let mut flexible = false;
    for source in alu.sources() {
        if !source.exists() {
            return Err(EncodeError::OutOfRange);
        }
        match source.port() {
            Some((Some(file), _)) if *ports[file as usize].get_or_insert(source) != source => {
                return Err(EncodeError::ReadPorts);
            }
            Some((None, _)) => flexible = true,
            _ => {}
        }
    }
    if flexible {
        let plain = alu.inputs().filter(|input| input.unpack == Unpack::None).map(|input| input.source);
        for source in plain.chain(alu.reads.into_iter().flatten()) {
            let usable = &mut ports[usize::from(unpacked.is_some())..];
            if matches!(source.port(), Some((None, _))) && !usable.contains(&Some(source)) {
                *usable.iter_mut().find(|port| port.is_none()).ok_or(EncodeError::ReadPorts)? = Some(source);
            }
        }
    }
    Ok(ports)
}

fn encode_mux(input: Input, unpacked: Option<Input>, ports: [Option<Source>; 2]) -> Result<u32, EncodeError> {
    let unpacked_mux = unpacked.map(|unpacked| if unpacked.source == Source::R4 { 4 } else { MUX_FILE_A });
    let mux = match input.source {
        Source::Acc(number) => number.into(),
        _ if input.unpack != Unpack::None => MUX_FILE_A,
        source => MUX_FILE_A + u32::from(ports[1] == Some(source)),
    };
    let consistent = if Some(mux) == unpacked_mux { Some(input) == unpacked } else { input.unpack == Unpack::None };
    if consistent { Ok(mux) } else { Err(EncodeError::Unpack) }
}

fn encode_alu(alu: &Alu) -> Result<u64, EncodeError> {
    if alu.mul.is_none() && (alu.rotate.is_some() || (alu.set_flags && alu.add.is_none())) {
        return Err(EncodeError::NoOperation);
    }
    let rotation = alu.rotate.map(rotation_code).transpose()?;
    let unpacked = alu.unpacked_input();
    let ports = assign_ports(alu, unpacked, rotation)?;
    let signal = match (ports[1], alu.signal) {
        (Some(Source::Small(_)), Signal::None) => SIGNAL_SMALL_IMMEDIATE,
        (Some(Source::Small(_)), _) => return Err(EncodeError::SignalWithImmediate),
        (_, signal) => signal as u32,
    };
    let [a, b] = ports.map(|source| source.and_then(Source::port).map_or(ADDRESS_NONE, |(_, address)| address));
    let mut word = encode_writes(Instruction::Alu(*alu).writes(), alu.set_flags)?
        | SIGNAL.put(signal)
        | READ_ADDRESS[0].put(a.into())
        | READ_ADDRESS[1].put(rotation.unwrap_or(b).into())
        | OPCODE[0].put(alu.add.map_or(0, |add| add.op as u32))
        | OPCODE[1].put(alu.mul.map_or(0, |mul| mul.op as u32));
    if let Some(input) = unpacked {
        let from_r4 = input.source == Source::R4;
        if PACK.is_set(word) && PACK_MUL.is_set(word) != from_r4 {
            return Err(EncodeError::PackWithUnpack);
        }
        word |= UNPACK.put(input.unpack as u32) | PACK_MUL.put(from_r4.into());
    }
    for (half, fields) in alu.halves().into_iter().zip(MUX) {
        let Some((_, [a, b])) = half else { continue };
        word |= fields[0].put(encode_mux(a, unpacked, ports)?) | fields[1].put(encode_mux(b, unpacked, ports)?);
    }
    Ok(word)
}

fn encode_load(load: &Load) -> Result<u64, EncodeError> {
    let kind = match load.value {
        Immediate::Word(_) => 0,
        Immediate::PerLane { signed: true, .. } => 1,
        Immediate::PerLane { signed: false, .. } => 3,
        Immediate::Semaphore { number: 0..16, .. } => 4,
        Immediate::Semaphore { .. } => return Err(EncodeError::OutOfRange),
    };
    Ok(encode_writes(load.writes, load.set_flags)?
        | SIGNAL.put(SIGNAL_LOAD)
        | LOAD_KIND.put(kind)
        | IMMEDIATE.put(load.value.bits()))
}

fn encode_branch(branch: &Branch) -> Result<u64, EncodeError> {
    if branch.register.is_some_and(|register| register >= 32) {
        return Err(EncodeError::OutOfRange);
    }
    Ok(encode_dests(branch.links)?
        | SIGNAL.put(SIGNAL_BRANCH)
        | BRANCH_COND.put(branch.cond as u32)
        | BRANCH_RELATIVE.put(branch.relative.into())
        | BRANCH_HAS_REGISTER.put(branch.register.is_some().into())
        | BRANCH_REGISTER.put(branch.register.unwrap_or(0).into())
        | IMMEDIATE.put(branch.offset as u32))
}

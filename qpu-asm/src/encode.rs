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

#[inline]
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

#[inline]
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

/// What a file reads: an address, or with [`SMALL`] the code of a small immediate.
type Port = Option<u8>;
const SMALL: u8 = 64;

/// Takes the port that a source needs, or returns its address if either will do.
#[inline(always)]
fn claim(ports: &mut [Port; 2], source: Source) -> Result<Port, EncodeError> {
    if !source.exists() {
        return Err(EncodeError::OutOfRange);
    }
    let Some((file, address)) = source.port() else { return Ok(None) };
    let Some(file) = file else { return Ok(Some(address)) };
    let read = if matches!(source, Source::Small(_)) { SMALL | address } else { address };
    if *ports[file as usize].get_or_insert(read) == read { Ok(None) } else { Err(EncodeError::ReadPorts) }
}

/// What files A and B read.
fn assign_ports(alu: &Alu, unpacked: Option<Input>, rotation: Option<u8>) -> Result<[Port; 2], EncodeError> {
    let unpacked = match unpacked.filter(|input| input.source != Source::R4).map(|input| input.source.port()) {
        None => None,
        Some(Some((None | Some(File::A), address))) => Some(address),
        Some(_) => return Err(EncodeError::Unpack),
    };
    let mut ports = [unpacked, rotation.map(|code| SMALL | crate::SmallImmediate::from_code(code).code())];
    let mut flexible = false;
    for inputs in alu.input_pairs() {
        for input in inputs {
            flexible |= claim(&mut ports, input.source)?.is_some();
        }
    }
    for &source in alu.reads.iter().flatten() {
        flexible |= claim(&mut ports, source)?.is_some();
    }
    if flexible {
        let plain = alu.inputs().filter(|input| input.unpack == Unpack::None).map(|input| input.source);
        for source in plain.chain(alu.reads.into_iter().flatten()) {
            let usable = &mut ports[usize::from(unpacked.is_some())..];
            if let Some((None, address)) = source.port()
                && !usable.contains(&Some(address))
            {
                *usable.iter_mut().find(|port| port.is_none()).ok_or(EncodeError::ReadPorts)? = Some(address);
            }
        }
    }
    Ok(ports)
}

#[inline(always)]
fn encode_mux(input: Input, unpacked: Option<Input>, ports: [Port; 2]) -> Result<u32, EncodeError> {
    let mux = match (input.source, input.source.port()) {
        (Source::Acc(number), _) => number.into(),
        _ if input.unpack != Unpack::None => MUX_FILE_A,
        (_, Some((Some(file), _))) => MUX_FILE_A + file as u32,
        (_, port) => MUX_FILE_A + u32::from(ports[1] == port.map(|(_, address)| address)),
    };
    let Some(unpacked) = unpacked else { return Ok(mux) };
    let unpacked_mux = if unpacked.source == Source::R4 { 4 } else { MUX_FILE_A };
    let consistent = if mux == unpacked_mux { input == unpacked } else { input.unpack == Unpack::None };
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
        (Some(SMALL..), Signal::None) => SIGNAL_SMALL_IMMEDIATE,
        (Some(SMALL..), _) => return Err(EncodeError::SignalWithImmediate),
        (_, signal) => signal as u32,
    };
    let (a, b) = (ports[0].unwrap_or(ADDRESS_NONE), ports[1].unwrap_or(ADDRESS_NONE) & !SMALL);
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
    for (inputs, fields) in alu.input_pairs().into_iter().zip(&MUX) {
        let &[a, b] = inputs else { continue };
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

//! 64-bit words to instructions. Fields that have no effect are dropped.

use crate::layout::*;
use crate::{
    AddOp, Alu, Branch, BranchCond, Cond, Dest, File, Immediate, Instruction, Load, MulOp, Operation, Pack, Rotate,
    Signal, SmallImmediate, Source, Unpack, Write,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("reserved {0}")]
    Reserved(&'static str),
    #[error("an idle ALU's result is written or sets the flags")]
    IdleResult,
    #[error("only a register of file A can take a packed result")]
    PackedDest,
}

impl Instruction {
    pub fn decode(word: u64) -> Result<Instruction, DecodeError> {
        match SIGNAL.get(word) {
            SIGNAL_BRANCH => decode_branch(word).map(Instruction::Branch),
            SIGNAL_LOAD => decode_load(word).map(Instruction::Load),
            _ => decode_alu(word).map(Instruction::Alu),
        }
    }
}

/// The file that the add (0) or mul (1) ALU writes.
fn written_file(word: u64, alu: usize) -> File {
    File::BOTH[alu ^ WRITE_SWAP.get(word) as usize]
}

fn decode_dest(word: u64, alu: usize) -> Dest {
    Dest::at(written_file(word, alu), WRITE_ADDRESS[alu].get(word) as u8)
}

fn decode_write(word: u64, alu: usize) -> Result<Write, DecodeError> {
    let (dest, cond) = (decode_dest(word, alu), Cond::ALL[COND[alu].get(word) as usize]);
    let colour = PACK_MUL.is_set(word);
    let packed = if colour { alu == 1 } else { written_file(word, alu) == File::A };
    let pack = if !packed || !PACK.is_set(word) || dest == Dest::None || cond == Cond::Never {
        Pack::None
    } else if colour || matches!(dest, Dest::A(_)) {
        // vc4asm sets the saturation bit in colour modes, and the guide leaves it clear.
        let code = if colour { 16 | PACK.get(word) & 7 } else { PACK.get(word) };
        Pack::from_code(code).ok_or(DecodeError::Reserved("pack mode"))?
    } else {
        return Err(DecodeError::PackedDest);
    };
    Ok(Write { dest, cond, pack })
}

fn decode_operation<Op>(
    word: u64,
    alu: usize,
    op: Option<Op>,
    ports: [Source; 2],
) -> Result<Option<Operation<Op>>, DecodeError> {
    let write = decode_write(word, alu)?;
    let Some(op) = op else {
        return match write {
            _ if OPCODE[alu].is_set(word) => Err(DecodeError::Reserved("opcode")),
            Write { dest: Dest::None, .. } | Write { cond: Cond::Never, .. } => Ok(None),
            // py-videocore's `nop` names r0 and leaves it alone. The idle mul ALU, though, writes a stale result.
            Write { dest, .. } if alu == 0 && !dest.is_peripheral() => Ok(None),
            _ => Err(DecodeError::IdleResult),
        };
    };
    let unpacked_mux = if PACK_MUL.is_set(word) { 4 } else { MUX_FILE_A };
    let inputs = MUX[alu].map(|field| {
        let mux = field.get(word);
        let source = mux.checked_sub(MUX_FILE_A).map_or(Source::Acc(mux as u8), |file| ports[file as usize]);
        source.unpacked(if mux == unpacked_mux { Unpack::ALL[UNPACK.get(word) as usize] } else { Unpack::None })
    });
    Ok(Some(Operation { op, write, inputs }))
}

fn decode_alu(word: u64) -> Result<Alu, DecodeError> {
    let [a, b] = READ_ADDRESS.map(|field| field.get(word) as u8);
    let small = SIGNAL.get(word) == SIGNAL_SMALL_IMMEDIATE;
    let ports = [
        Source::at(File::A, a),
        if small { Source::Small(SmallImmediate::from_code(b)) } else { Source::at(File::B, b) },
    ];
    let mut alu = Alu {
        add: decode_operation(word, 0, AddOp::from_code(OPCODE[0].get(word)), ports)?,
        mul: decode_operation(word, 1, MulOp::from_code(OPCODE[1].get(word)), ports)?,
        set_flags: SET_FLAGS.is_set(word),
        signal: Signal::from_code(SIGNAL.get(word)).unwrap_or_default(),
        ..Alu::NOP
    };
    if let Some(add) = alu.add.as_mut().filter(|add| add.op.is_unary()) {
        add.inputs[1] = add.inputs[0];
    }
    if alu.set_flags && alu.add.is_none() && alu.mul.is_none() {
        if COND[1].is_set(word) {
            return Err(DecodeError::IdleResult);
        }
        alu.set_flags = false;
    }
    if small && alu.mul.is_some() {
        alu.rotate =
            b.checked_sub(FIRST_ROTATION).map(|lanes| if lanes == 0 { Rotate::ByR5 } else { Rotate::By(lanes) });
    }
    for source in ports {
        let has_effect = matches!(
            source,
            Source::Uniform | Source::Vpm | Source::DmaLoadWait | Source::DmaStoreWait | Source::Mutex
        );
        if has_effect && alu.sources().all(|used| used != source) {
            alu.reads[usize::from(alu.reads[0].is_some())] = Some(source);
        }
    }
    Ok(alu)
}

fn decode_load(word: u64) -> Result<Load, DecodeError> {
    let bits = IMMEDIATE.get(word);
    let value = match LOAD_KIND.get(word) {
        0 => Immediate::Word(bits),
        1 => Immediate::PerLane { signed: true, bits },
        3 => Immediate::PerLane { signed: false, bits },
        4 => Immediate::Semaphore { acquire: bits & 16 != 0, number: bits as u8 & 15 },
        _ => return Err(DecodeError::Reserved("kind of immediate")),
    };
    let set_flags = SET_FLAGS.is_set(word);
    let write = |alu| {
        let matters = |write: &Write| write.dest != Dest::None || (set_flags && alu == 0);
        decode_write(word, alu).map(|write| Some(write).filter(matters).unwrap_or(Write::NEVER))
    };
    Ok(Load { value, writes: [write(0)?, write(1)?], set_flags })
}

fn decode_branch(word: u64) -> Result<Branch, DecodeError> {
    let register = BRANCH_HAS_REGISTER.is_set(word).then_some(BRANCH_REGISTER.get(word) as u8);
    if register.is_none() && SET_FLAGS.is_set(word) {
        return Err(DecodeError::Reserved("flag bit in a branch without a register"));
    }
    Ok(Branch {
        cond: BranchCond::from_code(BRANCH_COND.get(word)).ok_or(DecodeError::Reserved("branch condition"))?,
        relative: BRANCH_RELATIVE.is_set(word),
        register,
        offset: IMMEDIATE.get(word) as i32,
        links: [decode_dest(word, 0), decode_dest(word, 1)],
    })
}

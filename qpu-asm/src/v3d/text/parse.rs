//! One line of text to one word.

use crate::text::{Labels, Parsed, long_word, parse_constant};
use crate::v3d::{
    Alu, Branch, BranchCond, Cond, DeadLanes, Dest, EncodeError, Flag, Flags, Input, Instruction, Magic, Op, Operation,
    Pack, Rotate, Signals, Source, Target, UniformTarget, Unpack, Version,
};
use crate::{BRANCH_BASE, INSTRUCTION_BYTES};

/// What stands between semicolons.
struct Part<'a> {
    name: &'a str,
    suffix: &'a str,
    operands: Vec<&'a str>,
}

impl<'a> Part<'a> {
    fn new(text: &'a str) -> Part<'a> {
        let (mnemonic, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (name, suffix) = mnemonic.split_once('.').unwrap_or((mnemonic, ""));
        Part { name, suffix, operands: operands.split_terminator(',').map(str::trim).collect() }
    }

    fn wrong_suffix(&self) -> String {
        format!("`{}` cannot take `.{}`", self.name, self.suffix)
    }

    fn expect_operands(&self, count: usize) -> Parsed<()> {
        let plural = if count == 1 { "" } else { "s" };
        (self.operands.len() == count)
            .then_some(())
            .ok_or_else(|| format!("`{}` takes {count} operand{plural}", self.name))
    }
}

pub fn statement(text: &str, version: Version, index: usize, labels: &Labels) -> Parsed<u64> {
    let mut parts: Vec<Part> = text.split(';').map(str::trim).filter(|part| !part.is_empty()).map(Part::new).collect();
    let flip = parts.pop_if(|part| part.name == "flip").map_or(Ok(0), |part| long_word(&part.operands.join(",")))?;
    let instruction = match &parts[..] {
        [part] if is_branch(part) => Instruction::Branch(branch(part, index, labels)?),
        parts => Instruction::Alu(alu(parts, version)?),
    };
    Ok(instruction.encode(version).map_err(|error| error.to_string())? ^ flip)
}

fn is_branch(part: &Part) -> bool {
    matches!(part.name, "b" | "bu" | "bl" | "blu")
}

fn alu(parts: &[Part], version: Version) -> Parsed<Alu> {
    let (mut alu, mut operations) = (Alu::NOP, Vec::new());
    for part in parts {
        if let Some(signal) = Signals::from_name(&part.name.to_uppercase()) {
            part.expect_operands(0)?;
            if alu.signals.contains(signal) {
                return Err(format!("`{}` is given twice", part.name));
            }
            alu.signals |= signal;
            match (Signals::WITH_DEST.contains(signal), part.suffix) {
                (true, "") => return Err(format!("`{0}` needs a destination, as in `{0}.rf4`", part.name)),
                (true, text) => alu.signal_dest = dest(text)?,
                (false, "") => {}
                (false, _) => return Err(part.wrong_suffix()),
            }
        } else if matches!(part.name, "nop" | "rotate") && !part.suffix.is_empty() {
            return Err(part.wrong_suffix());
        } else if part.name == "rotate" && alu.rotate.is_none() {
            part.expect_operands(1)?;
            alu.rotate = Some(rotation(part.operands[0])?);
        } else if part.name == "nop" {
            operations.push(part.expect_operands(0).map(|()| None)?);
        } else {
            operations.push(Some(operation(part)?));
        }
    }
    let runs_on_add = |add| {
        let word = Instruction::Alu(Alu { add, ..Alu::NOP }).encode(version);
        !matches!(word, Err(EncodeError::Operation { .. }))
    };
    (alu.add, alu.mul) = match operations[..] {
        [] => (None, None),
        [only] if runs_on_add(only) => (only, None),
        [only] => (None, only),
        // V3D 4.2's add ALU has no move.
        [Some(mov), mul] if mov.op == Op::Mov && version == Version::V42 => {
            (Some(Operation { op: Op::Or, inputs: [mov.inputs[0]; 2], ..mov }), mul)
        }
        [add, mul] => (add, mul),
        _ => return Err("an instruction has two operations at most".into()),
    };
    Ok(alu)
}

fn rotation(text: &str) -> Parsed<Rotate> {
    match text.parse::<i8>() {
        Ok(count @ (-15..=-1 | 1..=15)) => Ok(Rotate::By(count.rem_euclid(16) as u8)),
        _ if text == "r5" => Ok(Rotate::ByR5),
        _ => Err(format!("`{text}` is neither r5 nor 1 to 15 lanes either way")),
    }
}

fn operation(part: &Part) -> Parsed<Operation> {
    if is_branch(part) {
        return Err("a branch stands alone on its line".into());
    }
    let op = Op::from_name(part.name).ok_or_else(|| format!("`{}` is not an operation or a signal", part.name))?;
    part.expect_operands(1 + op.sources())?;
    let (register, pack) = split_suffix(part.operands[0], Pack::from_name);
    let mut inputs = [Input::UNUSED; 2];
    for (input, text) in inputs.iter_mut().zip(&part.operands[1..]) {
        let (text, unpack) = split_suffix(text, Unpack::from_name);
        *input = Input { source: source(text)?, unpack: unpack.unwrap_or(Unpack::None) };
    }
    let flags = flags(part.suffix).ok_or_else(|| part.wrong_suffix())?;
    Ok(Operation { op, dest: dest(register)?, pack: pack.unwrap_or(Pack::None), inputs, flags })
}

fn split_suffix<T>(text: &str, from_name: fn(&str) -> Option<T>) -> (&str, Option<T>) {
    let split = text.rsplit_once('.').filter(|(_, suffix)| !suffix.is_empty());
    split.and_then(|(stem, suffix)| Some((stem, Some(from_name(suffix)?)))).unwrap_or((text, None))
}

fn flags(text: &str) -> Option<Flags> {
    if let Some(flag) = text.strip_prefix("push") {
        return Flag::from_name(flag).map(Flags::Push);
    }
    if let Some((logic @ ("and" | "nor"), flag)) = text.split_at_checked(3) {
        let inverted = flag.len() > 1;
        let flag = Flag::from_name(if inverted { flag.strip_prefix('n')? } else { flag })?;
        return Some(Flags::Update { nor: logic == "nor", inverted, flag });
    }
    if text.is_empty() { Some(Flags::None) } else { Cond::from_name(text).map(Flags::If) }
}

fn numbered(text: &str, prefix: &str) -> Option<u8> {
    text.strip_prefix(prefix)?.parse().ok()
}

fn dest(text: &str) -> Parsed<Dest> {
    let named = numbered(text, "rf").map(Dest::File).or_else(|| Magic::from_name(text).map(Dest::Magic));
    named.ok_or_else(|| format!("`{text}` is not a destination"))
}

fn source(text: &str) -> Parsed<Source> {
    let register = numbered(text, "rf").map(Source::File).or_else(|| numbered(text, "r").map(Source::Acc));
    register.or_else(|| parse_constant(text).map(Source::Small)).ok_or_else(|| format!("`{text}` is not a register"))
}

fn branch(part: &Part, index: usize, labels: &Labels) -> Parsed<Branch> {
    part.expect_operands(1 + usize::from(part.name.ends_with('u')))?;
    let text = part.operands[0];
    let target = if let Some(&label) = labels.get(text) {
        let distance = (label as u32).wrapping_sub(index as u32).wrapping_mul(INSTRUCTION_BYTES);
        Target::Relative(distance.wrapping_sub(BRANCH_BASE) as i32)
    } else if let Some(address) = text.strip_prefix("zero_addr+").and_then(parse_constant) {
        Target::Absolute(address)
    } else if let Ok(offset) = text.parse() {
        Target::Relative(offset)
    } else if text == "lri" {
        Target::Link
    } else {
        Target::File(numbered(text, "rf").ok_or_else(|| format!("label `{text}` is not defined"))?)
    };
    let uniforms = match part.operands.get(1).copied() {
        None => None,
        Some("a:unif") => Some(UniformTarget::Absolute),
        Some("r:unif") => Some(UniformTarget::Relative),
        Some("lri") => Some(UniformTarget::Link),
        Some(text) => Some(UniformTarget::File(
            numbered(text, "rf").ok_or_else(|| format!("`{text}` is not a:unif, r:unif or a register"))?,
        )),
    };
    let split = |&lanes: &DeadLanes| Some((BranchCond::from_name(part.suffix.strip_suffix(lanes.name())?)?, lanes));
    let (cond, dead_lanes) = DeadLanes::ALL.iter().find_map(split).ok_or_else(|| part.wrong_suffix())?;
    Ok(Branch { cond, dead_lanes, link: part.name.contains('l'), target, uniforms })
}

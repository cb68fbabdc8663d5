//! One line of text to one word.

use super::parse_operand::{self as operand, Parsed};
use super::{Labels, long_word};
use crate::{
    AddOp, Alu, Branch, BranchCond, Cond, Dest, Immediate, Instruction, Load, MulOp, Operation, Signal, Source, Write,
};

/// What stands between semicolons.
struct Part<'a> {
    name: &'a str,
    suffixes: Vec<&'a str>,
    operands: Vec<&'a str>,
}

impl<'a> Part<'a> {
    fn new(text: &'a str) -> Part<'a> {
        let (mnemonic, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (plain, list) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
        let mut words = mnemonic.split('.');
        Part {
            name: words.next().unwrap_or_default(),
            suffixes: words.collect(),
            operands: plain.split(',').chain([list]).map(str::trim).filter(|text| !text.is_empty()).collect(),
        }
    }

    fn wrong_operands(&self, expected: &str) -> String {
        format!("`{}` takes {expected}", self.name)
    }

    /// The condition and whether it sets the flags.
    fn modifiers(&self) -> Parsed<(Option<Cond>, bool)> {
        self.suffixes.iter().try_fold((None, false), |(cond, set_flags), &suffix| match operand::cond(suffix) {
            Some(new) if cond.is_none() => Ok((Some(new), set_flags)),
            None if suffix == "setf" => Ok((cond, true)),
            _ => Err(format!("`{}` cannot take `.{suffix}`", self.name)),
        })
    }

    /// A `mov` of a constant that no small immediate holds.
    fn moves_large_constant(&self) -> bool {
        let large = |text: &&str| {
            text.starts_with('[') || operand::constant(text).is_some_and(|bits| Source::small(bits).is_none())
        };
        self.name == "mov" && self.operands.last().is_some_and(large)
    }
}

pub fn statement(text: &str, index: usize, labels: &Labels) -> Parsed<u64> {
    let mut parts: Vec<Part> = text.split(';').map(str::trim).filter(|part| !part.is_empty()).map(Part::new).collect();
    let flip = parts.pop_if(|part| part.name == "flip").map_or(Ok(0), |part| long_word(&part.operands.join(",")))?;
    let instruction: Instruction = match &parts[..] {
        [part] if matches!(part.name, "bra" | "brr") => branch(part, index, labels)?.into(),
        [part] if is_load(part.name) || part.moves_large_constant() => load(part)?.into(),
        parts => alu(parts)?.into(),
    };
    instruction.encode().map(|word| word ^ flip).map_err(|error| error.to_string())
}

fn is_load(name: &str) -> bool {
    matches!(name, "ldi" | "ldipes" | "ldipeu" | "sacq" | "srel")
}

/// The condition of a load's write when the text names none.
fn usual_load_cond(dest: Dest, sets_flags: bool) -> Cond {
    if dest == Dest::None && !sets_flags { Cond::Never } else { Cond::Always }
}

fn load(part: &Part) -> Parsed<Load> {
    let Some((&text, dests @ ([_] | [_, _]))) = part.operands.split_last() else {
        return Err(part.wrong_operands("one or two destinations and a value"));
    };
    let value = match part.name {
        "sacq" | "srel" => {
            let acquire = part.name == "sacq";
            let number: u8 = text.parse().map_err(|_| format!("`{text}` is not a semaphore"))?;
            // vc4dis includes the bit that says `sacq` in the number.
            Immediate::Semaphore { acquire, number: if acquire { number & !16 } else { number } }
        }
        name if text.starts_with('[') || name.starts_with("ldipe") => match operand::per_lane(text)? {
            Immediate::PerLane { signed: false, bits: bits @ ..=0xffff } => {
                Immediate::PerLane { signed: name == "ldipes", bits }
            }
            value => value,
        },
        _ => Immediate::Word(operand::constant(text).ok_or_else(|| format!("`{text}` is not a 32-bit constant"))?),
    };
    let (cond, set_flags) = part.modifiers()?;
    let mut writes = [Write::NEVER; 2];
    for (alu, text) in dests.iter().enumerate() {
        writes[alu] = operand::write(text, |dest| cond.unwrap_or(usual_load_cond(dest, set_flags && alu == 0)))?;
    }
    Ok(Load { value, writes, set_flags })
}

fn branch(part: &Part, index: usize, labels: &Labels) -> Parsed<Branch> {
    // vc4dis marks the flags that an odd register sets.
    let cond = match part.suffixes.strip_suffix(&["setf"]).unwrap_or(&part.suffixes) {
        [] => Some(BranchCond::Always),
        [suffix] => BranchCond::from_name(suffix),
        _ => None,
    };
    let cond = cond.ok_or_else(|| format!("`.{}` is not a branch condition", part.suffixes.join(".")))?;
    let (links, register, offset) = match part.operands[..] {
        [link, target] if matches!(operand::source(target), Ok(Source::A(_))) => ([link, "-"], target, "0"),
        [link, offset] => ([link, "-"], "-", offset),
        [link, register, offset] => ([link, "-"], register, offset),
        [add, mul, register, offset] => ([add, mul], register, offset),
        _ => return Err(part.wrong_operands("a link register or `-`, then a target")),
    };
    let register = match operand::source(register) {
        _ if register == "-" => None,
        Ok(Source::A(number)) => Some(number),
        _ => return Err(format!("a branch cannot take its target from `{register}`, only from ra0 to ra31")),
    };
    let relative = part.name == "brr";
    let label = offset.strip_prefix("r:").unwrap_or(offset).trim_start_matches(':');
    let offset = match (operand::integer(offset).and(operand::constant(offset)), labels.get(label)) {
        (Some(bytes), _) => bytes as i32,
        (_, Some(&target)) if relative => Branch::relative(cond, index, target).offset,
        (_, Some(_)) => return Err("a label needs `brr`, since the code's address is not known".into()),
        (None, None) => return Err(format!("label `{label}` is not defined")),
    };
    Ok(Branch { cond, relative, register, offset, links: [operand::dest(links[0])?, operand::dest(links[1])?] })
}

fn alu(parts: &[Part]) -> Parsed<Alu> {
    let mut alu = Alu::NOP;
    let mut add_taken = false;
    let mut mul_sets_flags = false;
    for part in parts {
        let bare = part.operands.is_empty() && part.suffixes.is_empty();
        match (part.name, Signal::from_name(part.name)) {
            // vc4dis shows the register that an idle add ALU names, although it is not written.
            ("nop", _) if bare || (!add_taken && part.operands.len() == 1) => add_taken = true,
            (_, Some(signal)) if bare && alu.signal == Signal::None => alu.signal = signal,
            (_, Some(_)) | ("nop", _) => return Err(part.wrong_operands("nothing, and an instruction has one signal")),
            ("read", _) => {
                let ([text], Some(free)) = (&part.operands[..], alu.reads.iter_mut().find(|read| read.is_none()))
                else {
                    return Err(part.wrong_operands("one register, and an instruction has two read ports"));
                };
                *free = Some(operand::source(text)?);
            }
            (name, _) if is_load(name) || matches!(name, "bra" | "brr") => {
                return Err(format!("`{name}` cannot share an instruction"));
            }
            _ => {
                let on_add = operation(part, &mut alu, !add_taken)?;
                add_taken |= on_add;
                let (_, set_flags) = part.modifiers()?;
                alu.set_flags |= set_flags;
                mul_sets_flags |= set_flags && !on_add;
            }
        }
    }
    if mul_sets_flags && alu.add.is_some() {
        return Err("the mul ALU sets the flags only when the add ALU is idle".into());
    }
    Ok(alu)
}

/// Places an operation, and says whether it went to the add ALU.
fn operation(part: &Part, alu: &mut Alu, add_free: bool) -> Parsed<bool> {
    let is_move = part.name == "mov";
    let add_name = part.name.strip_prefix('a').filter(|name| name.starts_with("v8")).unwrap_or(part.name);
    let add_op = if is_move { Some(AddOp::MOVE) } else { AddOp::from_name(add_name) };
    let mul_op = if is_move { Some(MulOp::MOVE) } else { MulOp::from_name(part.name) };
    if add_op.is_none() && mul_op.is_none() {
        return Err(format!("unknown instruction `{}`", part.name));
    }
    let unary = is_move || add_op.is_some_and(AddOp::is_unary);
    let (dest, a, b) = match part.operands[..] {
        [dest, a] if unary => (dest, a, a),
        [dest, a, b] if !unary => (dest, a, b),
        _ => {
            return Err(part.wrong_operands(if unary {
                "a destination and a source"
            } else {
                "a destination and two sources"
            }));
        }
    };
    let (cond, _) = part.modifiers()?;
    let write = operand::write(dest, |_| cond.unwrap_or(Cond::Always))?;
    let ((a, rotate_a), (b, rotate_b)) = (operand::input(a)?, operand::input(b)?);
    let rotate = rotate_a.or(rotate_b);
    let agrees = |source, own: Option<_>| {
        own == rotate || (own.is_none() && matches!(source, Source::Small(_) | Source::Uniform))
    };
    if !agrees(a.source, rotate_a) || !agrees(b.source, rotate_b) {
        return Err("a rotation acts on the result, so write it on both sources".into());
    }
    let on_add = add_op.filter(|_| add_free && rotate.is_none() && !write.pack.is_colour());
    match (on_add, mul_op) {
        (Some(op), _) => alu.add = Some(Operation::new(op, write, a, b)),
        (None, Some(op)) if alu.mul.is_none() => {
            (alu.mul, alu.rotate) = (Some(Operation::new(op, write, a, b)), rotate)
        }
        _ => return Err(format!("no free ALU can do this `{}`", part.name)),
    }
    Ok(on_add.is_some())
}

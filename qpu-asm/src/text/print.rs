//! Instructions to text.

use crate::operand::{DESTS, SOURCES};
use crate::{
    AddOp, Alu, Branch, Cond, Dest, File, Immediate, Input, Instruction, LANES, Load, MulOp, Rotate, Signal, Source,
    Write,
};
use std::fmt::{self, Display, Formatter};

/// One word. `flip` restores the bits that have no effect where they differ from our own encoding.
pub fn statement(word: u64, label: Option<&str>) -> String {
    let Some((instruction, encoded)) =
        Instruction::decode(word).ok().and_then(|instruction| Some((instruction, instruction.encode().ok()?)))
    else {
        return format!(".long {word:#018x}");
    };
    let text = match &instruction {
        Instruction::Branch(branch) => branch_text(branch, label),
        other => other.to_string(),
    };
    if encoded == word { text } else { format!("{text}; flip {:#x}", encoded ^ word) }
}

/// A dot and a name, or nothing for an empty name.
struct Suffix(&'static str);

impl Display for Suffix {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, ".{}", self.0) }
    }
}

fn set_flags(set: bool) -> Suffix {
    Suffix(if set { "setf" } else { "" })
}

fn register(f: &mut Formatter, file: File, number: u8) -> fmt::Result {
    write!(f, "r{}{number}", if file == File::A { 'a' } else { 'b' })
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (*self, SOURCES.iter().find(|row| row.0 == *self)) {
            (_, Some(row)) => f.write_str(row.3),
            (Source::Acc(number), _) => write!(f, "r{number}"),
            (Source::Small(value), _) if value.is_float() => write!(f, "{:?}", f32::from_bits(value.bits())),
            (Source::Small(value), _) => write!(f, "{}", value.bits() as i32),
            (Source::A(number), _) => register(f, File::A, number),
            (Source::B(number), _) => register(f, File::B, number),
            (Source::Other(file, number), _) => register(f, file, number),
            (other, _) => write!(f, "{other:?}"),
        }
    }
}

impl Display for Dest {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (*self, DESTS.iter().find(|row| row.0 == *self)) {
            (_, Some(row)) => f.write_str(row.3),
            (Dest::A(number), _) => register(f, File::A, number),
            (Dest::B(number), _) => register(f, File::B, number),
            (Dest::Other(file, number), _) => register(f, file, number),
            (other, _) => write!(f, "{other:?}"),
        }
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{}", self.source, Suffix(self.unpack.name()))
    }
}

fn operation(name: &str, flags: bool, write: Write, inputs: &[Input], rotate: Option<Rotate>) -> String {
    let rotation = match rotate {
        None => String::new(),
        Some(Rotate::ByR5) => ">>r5".into(),
        Some(Rotate::By(lanes @ 8..16)) => format!("<<{}", 16 - lanes),
        Some(Rotate::By(lanes)) => format!(">>{lanes}"),
    };
    let inputs: String = inputs.iter().map(|input| format!(", {input}{rotation}")).collect();
    let (cond, pack) = (Suffix(write.cond.name()), Suffix(write.pack.name()));
    format!("{name}{}{cond} {}{pack}{inputs}", set_flags(flags), write.dest)
}

fn alu_text(alu: &Alu) -> String {
    let mut parts = vec![alu.add.map_or("nop".into(), |add| {
        let is_move = add.op == AddOp::MOVE && add.inputs[0] == add.inputs[1];
        let inputs = &add.inputs[..if is_move || add.op.is_unary() { 1 } else { 2 }];
        operation(if is_move { "mov" } else { add.op.name() }, alu.set_flags, add.write, inputs, None)
    })];
    parts.extend(alu.mul.map(|mul| {
        let is_move = mul.op == MulOp::MOVE && mul.inputs[0] == mul.inputs[1];
        let (name, inputs) = if is_move { ("mov", &mul.inputs[..1]) } else { (mul.op.name(), &mul.inputs[..]) };
        operation(name, alu.set_flags && alu.add.is_none(), mul.write, inputs, alu.rotate)
    }));
    parts.extend(alu.reads.iter().flatten().map(|source| format!("read {source}")));
    parts.extend((alu.signal != Signal::None).then(|| alu.signal.name().into()));
    parts.join("; ")
}

fn load_text(load: &Load) -> String {
    let lanes = || (0..LANES).map(|lane| (load.value.lane(lane) as i32).to_string()).collect::<Vec<_>>().join(",");
    let (name, value) = match load.value {
        Immediate::Word(word) if (word as i32).unsigned_abs() < 256 => ("ldi", (word as i32).to_string()),
        Immediate::Word(word) => ("ldi", format!("{word:#x}")),
        Immediate::PerLane { signed, .. } => (if signed { "ldipes" } else { "ldipeu" }, format!("[{}]", lanes())),
        Immediate::Semaphore { acquire, number } => (if acquire { "sacq" } else { "srel" }, number.to_string()),
    };
    let shown = if load.writes[1] == Write::NEVER { 1 } else { 2 };
    let writes = load.writes[..shown].iter().map(|write| {
        let is_idle = *write == Write::NEVER && !load.set_flags;
        let cond = if is_idle { Cond::Always } else { write.cond };
        format!("{}{}{}, ", write.dest, Suffix(write.pack.name()), Suffix(cond.name()))
    });
    format!("{name}{} {}{value}", set_flags(load.set_flags), writes.collect::<String>())
}

fn branch_text(branch: &Branch, label: Option<&str>) -> String {
    let mut operands = vec![branch.links[0].to_string()];
    let register = branch.register.map(|register| Source::A(register).to_string());
    let offset = label.map_or(branch.offset.to_string(), |label| format!("r:{label}"));
    match (branch.links[1], register) {
        (Dest::None, None) => operands.push(offset),
        (Dest::None, Some(register)) if branch.offset == 0 => operands.push(register),
        (Dest::None, Some(register)) => operands.extend([register, offset]),
        (link, register) => operands.extend([link.to_string(), register.unwrap_or("-".into()), offset]),
    }
    format!("{}{} {}", if branch.relative { "brr" } else { "bra" }, Suffix(branch.cond.name()), operands.join(", "))
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.pad(&match self {
            Instruction::Alu(alu) => alu_text(alu),
            Instruction::Load(load) => load_text(load),
            Instruction::Branch(branch) => branch_text(branch, None),
        })
    }
}

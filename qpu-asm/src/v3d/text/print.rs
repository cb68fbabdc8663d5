//! One instruction to text.

use crate::v3d::{
    Alu, Branch, BranchCond, DeadLanes, Dest, Flags, Input, Instruction, Operation, Rotate, Signals, Source, Target,
    UniformTarget, Version,
};
use std::fmt::{Display, Formatter, Result};

/// `label` stands for a relative branch's offset.
pub fn statement(word: u64, version: Version, label: Option<&str>) -> String {
    let decoded = Instruction::decode(word, version).ok();
    let Some((instruction, usual)) = decoded.and_then(|valid| Some((valid, valid.encode(version).ok()?))) else {
        return format!(".long {word:#018x}");
    };
    let text = match instruction {
        Instruction::Branch(branch) => Labelled(branch, label).to_string(),
        Instruction::Alu(alu) => alu.to_string(),
    };
    if usual == word { text } else { format!("{text}; flip {:#x}", usual ^ word) }
}

/// Nothing for an empty name.
struct Suffix(&'static str);

impl Display for Suffix {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, ".{}", self.0) }
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Instruction::Alu(alu) => alu.fmt(f),
            Instruction::Branch(branch) => Labelled(*branch, None).fmt(f),
        }
    }
}

impl Display for Alu {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match &self.add {
            Some(add) => write!(f, "{add}")?,
            None => f.write_str("nop")?,
        }
        if let Some(mul) = &self.mul {
            write!(f, "; {mul}")?;
        }
        for (name, signal) in self.signals.iter_names() {
            write!(f, "; {}", name.to_lowercase())?;
            if Signals::WITH_DEST.contains(signal) {
                write!(f, ".{}", self.signal_dest)?;
            }
        }
        match self.rotate {
            Some(Rotate::By(count)) => write!(f, "; rotate {count}"),
            Some(Rotate::ByR5) => f.write_str("; rotate r5"),
            None => Ok(()),
        }
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}{} {}{}", self.op.name(), self.flags, self.dest, Suffix(self.pack.name()))?;
        self.inputs[..self.op.sources()].iter().try_for_each(|input| write!(f, ", {input}"))
    }
}

impl Display for Flags {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Flags::None => Ok(()),
            Flags::If(cond) => write!(f, ".{}", cond.name()),
            Flags::Push(flag) => write!(f, ".push{}", flag.name()),
            Flags::Update { nor, inverted, flag } => {
                write!(f, ".{}{}{}", if nor { "nor" } else { "and" }, if inverted { "n" } else { "" }, flag.name())
            }
        }
    }
}

impl Display for Dest {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Dest::File(number) => write!(f, "rf{number}"),
            Dest::Magic(magic) => f.write_str(magic.name()),
        }
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.source {
            Source::Acc(number) => write!(f, "r{number}"),
            Source::File(number) => write!(f, "rf{number}"),
            Source::Small(bits) if (-16..16).contains(&(bits as i32)) => write!(f, "{}", bits as i32),
            Source::Small(bits) => write!(f, "{:?}", f32::from_bits(bits)),
        }?;
        Suffix(self.unpack.name()).fmt(f)
    }
}

struct Labelled<'a>(Branch, Option<&'a str>);

impl Display for Labelled<'_> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let Branch { cond, dead_lanes, link, target, uniforms } = self.0;
        let has_suffix = cond != BranchCond::Always || dead_lanes != DeadLanes::Counted;
        let marks = [(link, "l"), (uniforms.is_some(), "u"), (has_suffix, ".")];
        let marks: String = marks.into_iter().filter_map(|(is_set, mark)| is_set.then_some(mark)).collect();
        write!(f, "b{marks}{}{} ", cond.name(), dead_lanes.name())?;
        match (target, self.1) {
            (Target::Relative(_), Some(label)) => f.write_str(label),
            (Target::Relative(offset), None) => write!(f, "{offset}"),
            (Target::Absolute(address), _) => write!(f, "zero_addr+{address:#010x}"),
            (Target::Link, _) => f.write_str("lri"),
            (Target::File(number), _) => write!(f, "rf{number}"),
        }?;
        match uniforms {
            None => Ok(()),
            Some(UniformTarget::Absolute) => f.write_str(", a:unif"),
            Some(UniformTarget::Relative) => f.write_str(", r:unif"),
            Some(UniformTarget::Link) => f.write_str(", lri"),
            Some(UniformTarget::File(number)) => write!(f, ", rf{number}"),
        }
    }
}

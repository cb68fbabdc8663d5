//! The machine IR as text, which [`parse`](crate::parse) reads back.

use std::fmt::{Debug, Display, Formatter, Result};

use crate::{Alu, ChipOp, Condition, Function, Op, Operand, Program, Reg, Spread, Terminator, Test};

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(crate) fn spelling(name: impl Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn origin(origin: u32) -> String {
    if origin == 0 { String::new() } else { format!(" @{origin}") }
}

fn operation(op: Alu, inputs: &[Operand; 2]) -> String {
    format!("{} {}", spelling(op), list(&inputs[..if op.is_unary() { 1 } else { 2 }]))
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Operand::Reg(reg) => write!(f, "{reg}"),
            Operand::Const(value) if (value as i32).unsigned_abs() < 1024 => write!(f, "{}", value as i32),
            Operand::Const(value) => write!(f, "{value:#x}"),
            Operand::UNDEFINED => f.write_str("undefined"),
            Operand::Parameter(number) => write!(f, "${number}"),
            Operand::Lane => f.write_str("lane"),
        }
    }
}

impl Display for Test {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let relation = spelling(self.relation);
        write!(f, "{}{relation} {}", if self.holds { "" } else { "!" }, list(self.inputs))
    }
}

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "({})", self.tests.iter().map(Test::to_string).collect::<Vec<_>>().join(" & "))
    }
}

impl<C: ChipOp> Display for Op<C> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let name = match self {
            Op::Alu(op, inputs) => return f.write_str(&operation(*op, inputs)),
            Op::Select { condition, if_true, if_false } => return write!(f, "{condition} ? {if_true} : {if_false}"),
            Op::Sfu(function, input) => return write!(f, "{} {input}", spelling(function)),
            Op::Call { callee, args } => return write!(f, "call {callee}({})", list(args)),
            Op::Rotate { .. } => "rotate".into(),
            Op::Broadcast(_) => "broadcast".into(),
            Op::Show(_) => "show".into(),
            Op::Chip(own) if let Some(condition) = own.condition() => {
                return write!(f, "{} {} if {condition}", own.name(), list(own.own_operands()));
            }
            Op::Chip(own) => own.name(),
        };
        f.write_str(format!("{name} {}", list(self.operands())).trim_end())
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Terminator::Jump { target, args } => write!(f, "jump {target}({})", list(args)),
            Terminator::Branch { condition, all, targets } => {
                write!(f, "branch {} {condition}, {}", if *all { "all" } else { "any" }, list(targets))
            }
            Terminator::Return(results) => write!(f, "return({})", list(results)),
        }
    }
}

impl<C: ChipOp> Display for Function<C> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let defined = |regs: &[Reg]| {
            list(regs.iter().map(|&reg| match self.regs[reg] {
                Spread::Uniform => format!("{reg}.u"),
                Spread::Mirrored => format!("{reg}.m"),
                Spread::Varying => reg.to_string(),
            }))
        };
        for (id, block) in &self.blocks {
            let cold = if block.cold { " cold" } else { "" };
            writeln!(f, "{id}({}): depth {}{cold}", defined(&block.params), block.loop_depth)?;
            for inst in &block.insts {
                let equals = if inst.results.is_empty() { "" } else { " = " };
                writeln!(f, "    {}{equals}{}{}", defined(&inst.results), inst.op, origin(inst.origin))?;
            }
            writeln!(f, "    {}{}", block.terminator, origin(block.origin))?;
        }
        Ok(())
    }
}

impl<C: ChipOp> Display for Program<C> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.functions.iter().try_for_each(|(id, function)| writeln!(f, "{id} {{\n{function}}}"))
    }
}

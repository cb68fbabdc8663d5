//! The machine IR as text, for people to read.

use std::fmt::{Display, Formatter, Result};

use super::{Alu, Condition, Function, Op, Operand, Program, Reg, Spread, Terminator};

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn operation(op: Alu, inputs: &[Operand; 2]) -> String {
    format!("{} {}", format!("{op:?}").to_lowercase(), list(&inputs[..if op.is_unary() { 1 } else { 2 }]))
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

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let tests: Vec<String> = self.tests.iter().map(|test| operation(test.op, &test.inputs)).collect();
        let flag = format!("{:?}", self.flag).to_lowercase();
        write!(f, "{}{flag}({})", if self.set { "" } else { "!" }, tests.join("; "))
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let name = match self {
            Op::Alu(op, inputs) => return f.write_str(&operation(*op, inputs)),
            Op::Select { condition, if_true, if_false } => return write!(f, "{condition} ? {if_true} : {if_false}"),
            Op::Sfu(function, input) => return write!(f, "{} {input}", format!("{function:?}").to_lowercase()),
            Op::Call { callee, args } => return write!(f, "call {callee}({})", list(args)),
            Op::Rotate { .. } => "rotate",
            Op::Broadcast(_) => "broadcast",
            Op::TmuLoad(_) => "tmu_load",
            Op::UniformSeek(_) => "uniform_seek",
            Op::Show(_) => "show",
            Op::UniformRead => "uniform_read",
            Op::VpmWrite { .. } => "vpm_write",
            Op::VpmRead { .. } => "vpm_read",
            Op::DmaStore { .. } => "dma_store",
            Op::DmaStoreWait => "dma_store_wait",
            Op::DmaLoad { .. } => "dma_load",
            Op::DmaLoadWait => "dma_load_wait",
            Op::MutexAcquire => "mutex_acquire",
            Op::MutexRelease => "mutex_release",
            Op::CallRoutine(_) => "call_routine",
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

impl Display for Function {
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
                writeln!(f, "    {}{equals}{}", defined(&inst.results), inst.op)?;
            }
            writeln!(f, "    {}", block.terminator)?;
        }
        Ok(())
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.functions.iter().try_for_each(|(id, function)| writeln!(f, "{id} {{\n{function}}}"))
    }
}

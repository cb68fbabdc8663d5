//! The working form as text, for dumps and file tests.

use std::fmt::{Debug, Display, Formatter, Result};

use quadrille_mir::Operand;

use crate::lir::{Chip, Function, Inst, Kind, OLD, Src, TESTS};

fn spelling(name: impl Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn sources<C: Chip>(srcs: &[Src<C>]) -> String {
    list(srcs.iter().filter_map(|src| {
        Some(match *src {
            Src::None => return None,
            Src::Reg(reg) => reg.to_string(),
            Src::Const(word) => Operand::Const(word).to_string(),
            Src::Parameter(number) => Operand::Parameter(number).to_string(),
            Src::Lane => Operand::Lane.to_string(),
            Src::Chip(own) => spelling(own),
        })
    }))
}

impl<C: Chip> Display for Inst<C> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let name = match self.kind {
            Kind::Alu(op) => spelling(op),
            Kind::Chip(own) => spelling(own),
            Kind::Branch { all } => format!("branch {}", if all { "all" } else { "any" }),
            kind => spelling(kind),
        };
        let (inputs, guarded) = self.srcs.split_at(self.guard.map_or(self.srcs.len(), |_| OLD.min(self.srcs.len())));
        let (old, tests) = guarded.split_at((TESTS - OLD).min(guarded.len()));
        let mut pieces = vec![list(&self.defs), "=".repeat(self.defs.len().min(1)), name, sources(inputs)];
        if let Some(guard) = self.guard {
            let (not, flag) = (if guard.set { "" } else { "!" }, spelling(guard.flag));
            pieces.push(format!("if {not}{flag} of flags{}({})", guard.flags, sources(tests)));
            pieces.extend(old.iter().filter_map(|old| Some(format!("else {}", old.reg()?))));
        }
        pieces.push(C::describe(self.form));
        pieces.retain(|piece| !piece.is_empty());
        f.write_str(&pieces.join(" "))
    }
}

/// A `+` marks an instruction that is meant to share a word with the one before.
impl<C: Chip> Display for Function<C> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        for (b, block) in self.blocks.iter().enumerate() {
            writeln!(f, "block{b}({}):{}", list(&block.params), if block.cold { " cold" } else { "" })?;
            for (i, inst) in block.insts.iter().enumerate() {
                let succs = block.succs.iter().filter(|_| i + 1 == block.insts.len());
                let targets: String = succs.map(|succ| format!(" -> block{succ}")).collect();
                writeln!(f, "  {} {inst}{targets}", if inst.paired { '+' } else { ' ' })?;
            }
        }
        Ok(())
    }
}

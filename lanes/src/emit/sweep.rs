//! Finishes a function by removing what nothing depends on.

use cranelift_entity::{EntitySet, SecondaryMap};
use quadrille_mir::{self as mir, Block, Op, Operand, Reg, Terminator};

use super::Emitter;
use crate::Isa;
use crate::fuel::Ledger;

impl<I: Isa> Emitter<I> {
    /// Returns the function, its accounts, and for each of its inputs whether it is still a parameter.
    pub fn finish(mut self, results: Vec<Operand>) -> (mir::Function<I::Op>, Ledger, Vec<bool>) {
        self.terminate(self.block, Terminator::Return(results));
        let resolve = |mut operand: Operand| {
            while let Some(&alias) = if let Operand::Reg(reg) = operand { self.aliases.get(&reg) } else { None } {
                operand = alias;
            }
            operand
        };
        let mut function = self.function;
        let mut sources: SecondaryMap<Block, Vec<Block>> = SecondaryMap::new();
        let mut pending = Vec::new();
        for (id, block) in function.blocks.iter_mut() {
            block.terminator.map_operands(resolve);
            match &block.terminator {
                Terminator::Jump { target, .. } => sources[*target].push(id),
                terminator => pending.extend(terminator.operands()),
            }
            for inst in &mut block.insts {
                inst.op.map_operands(resolve);
                if inst.op.has_effect() {
                    inst.op.for_each_operand(|operand| pending.push(operand));
                }
            }
        }

        let mut param_index = SecondaryMap::new();
        for (index, &param) in function.blocks.values().flat_map(|block| block.params.iter().enumerate()) {
            param_index[param] = index;
        }
        let mut live = EntitySet::new();
        while let Some(operand) = pending.pop() {
            let Operand::Reg(reg) = operand else { continue };
            if !live.insert(reg) {
                continue;
            }
            let block = Block::from_u32(self.regs[reg].block);
            match self.regs[reg].index {
                Some(index) => function.blocks[block].insts[index].op.for_each_operand(|operand| pending.push(operand)),
                None => {
                    pending.extend(sources[block].iter().filter_map(
                        |&source| match &function.blocks[source].terminator {
                            Terminator::Jump { args, .. } => Some(args[param_index[reg]]),
                            _ => None,
                        },
                    ))
                }
            }
        }

        let kept: Vec<Vec<bool>> = function
            .blocks
            .values()
            .map(|block| block.params.iter().map(|&reg| live.contains(reg)).collect())
            .collect();
        for block in function.blocks.values_mut() {
            block.params.retain(|&reg| live.contains(reg));
            block.insts.retain(|inst| inst.op.has_effect() || inst.results.iter().any(|&reg| live.contains(reg)));
            if let Terminator::Jump { target, args } = &mut block.terminator {
                let mut kept = kept[target.as_u32() as usize].iter();
                args.retain(|_| kept.next() == Some(&true));
            }
        }
        sink_into_cold_blocks(&mut function);
        (function, self.meter.ledger, kept.into_iter().next().unwrap_or_default())
    }
}

/// Moves arithmetic that only one cold block needs into that block.
fn sink_into_cold_blocks<C: mir::ChipOp>(function: &mut mir::Function<C>) {
    // `Some(None)` once several blocks read a register.
    let mut readers: SecondaryMap<Reg, Option<Option<Block>>> = SecondaryMap::with_capacity(function.regs.len());
    let read_in = |readers: &mut SecondaryMap<Reg, Option<Option<Block>>>, block, operand| {
        if let Operand::Reg(reg) = operand {
            readers[reg] = Some(Some(block).filter(|_| readers[reg].is_none_or(|earlier| earlier == Some(block))));
        }
    };
    // What each block takes in, last first.
    let mut sunk: SecondaryMap<Block, Vec<mir::Inst<C>>> = SecondaryMap::new();
    let mut homes = Vec::new();
    for block in function.blocks.keys().rev() {
        function.blocks[block].terminator.operands().for_each(|operand| read_in(&mut readers, block, operand));
        for inst in function.blocks[block].insts.iter().rev() {
            let reader = matches!(inst.op, Op::Alu(..) | Op::Select { .. }).then(|| readers[inst.results[0]]);
            let home = reader.flatten().flatten().filter(|&reader| function.blocks[reader].cold).unwrap_or(block);
            inst.op.for_each_operand(|operand| read_in(&mut readers, home, operand));
            homes.push(home);
            if home != block {
                sunk[home].push(inst.clone());
            }
        }
        function.blocks[block].insts.retain(|_| homes.pop() == Some(block));
    }
    for (block, insts) in sunk.iter_mut().filter(|(_, insts)| !insts.is_empty()) {
        function.blocks[block].insts.splice(..0, insts.drain(..).rev());
    }
}

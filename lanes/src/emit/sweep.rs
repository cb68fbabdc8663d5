//! Finishes a function by removing what nothing depends on.

use cranelift_entity::EntityRef;
use quadrille_mir::{self as mir, Block, Op, Operand, Terminator};
use smallvec::SmallVec;

use super::Emitter;
use crate::Isa;
use crate::fuel::Ledger;

impl<I: Isa> Emitter<I> {
    /// Returns the function, its accounts, and for each of its inputs whether it is still a parameter.
    pub fn finish(mut self, results: Vec<Operand>) -> (mir::Function<I::Op>, Ledger, Vec<bool>) {
        self.terminate(self.block, Terminator::Return(results));
        let resolve = |mut operand: Operand| {
            while let Operand::Reg(reg) = operand
                && self.regs[reg].index.is_none()
                && let Some(&alias) = self.aliases.get(&reg)
            {
                operand = alias;
            }
            operand
        };
        let mut function = self.function;
        let mut sources = vec![SmallVec::<[Block; 4]>::new(); function.blocks.len()];
        let mut pending = Vec::with_capacity(function.regs.len());
        for (id, block) in function.blocks.iter_mut() {
            block.terminator.map_operands(resolve);
            match &block.terminator {
                Terminator::Jump { target, .. } => sources[target.index()].push(id),
                terminator => pending.extend(terminator.operands()),
            }
            for inst in &mut block.insts {
                if !self.aliases.is_empty() {
                    inst.op.map_operands(resolve);
                }
                if inst.op.has_effect() {
                    inst.op.for_each_operand(|operand| pending.push(operand));
                }
            }
        }

        let mut param_index = vec![0; function.regs.len()];
        for (index, &param) in function.blocks.values().flat_map(|block| block.params.iter().enumerate()) {
            param_index[param.index()] = index as u32;
        }
        let mut live = vec![false; function.regs.len()];
        while let Some(operand) = pending.pop() {
            let Operand::Reg(reg) = operand else { continue };
            if std::mem::replace(&mut live[reg.index()], true) {
                continue;
            }
            let block = Block::from_u32(self.regs[reg].block);
            match self.regs[reg].index {
                Some(index) => {
                    function.blocks[block].insts[index as usize].op.for_each_operand(|operand| pending.push(operand))
                }
                None => pending.extend(sources[block.index()].iter().filter_map(|&source| {
                    match &function.blocks[source].terminator {
                        Terminator::Jump { args, .. } => Some(args[param_index[reg.index()] as usize]),
                        _ => None,
                    }
                })),
            }
        }

        let takes = function.blocks[Block::from_u32(0)].params.iter().map(|param| live[param.index()]).collect();
        for (id, sources) in function.blocks.keys().zip(sources) {
            let mut params = std::mem::take(&mut function.blocks[id].params);
            for source in sources {
                if let Terminator::Jump { args, .. } = &mut function.blocks[source].terminator {
                    let mut params = params.iter();
                    args.retain(|_| params.next().is_some_and(|param| live[param.index()]));
                }
            }
            params.retain(|param| live[param.index()]);
            let block = &mut function.blocks[id];
            block.params = params;
            block.insts.retain(|inst| inst.results.iter().any(|reg| live[reg.index()]) || inst.op.has_effect());
        }
        if function.blocks.values().any(|block| block.cold) {
            sink_into_cold_blocks(&mut function);
        }
        (function, self.meter.ledger, takes)
    }
}

/// Moves arithmetic that only one cold block needs into that block.
fn sink_into_cold_blocks<C: mir::ChipOp>(function: &mut mir::Function<C>) {
    // `Some(None)` once several blocks read a register.
    let mut readers: Vec<Option<Option<Block>>> = vec![None; function.regs.len()];
    let read_in = |readers: &mut [Option<Option<Block>>], block, operand| {
        if let Operand::Reg(reg) = operand {
            let reader = &mut readers[reg.index()];
            *reader = Some(Some(block).filter(|_| reader.is_none_or(|earlier| earlier == Some(block))));
        }
    };
    // What each block takes in, last first.
    let mut sunk: Vec<Vec<mir::Inst<C>>> = vec![Vec::new(); function.blocks.len()];
    let mut homes = Vec::new();
    for block in function.blocks.keys().rev() {
        function.blocks[block].terminator.operands().for_each(|operand| read_in(&mut readers, block, operand));
        for inst in function.blocks[block].insts.iter().rev() {
            let reader = matches!(inst.op, Op::Alu(..) | Op::Select { .. }).then(|| readers[inst.results[0].index()]);
            let home = reader.flatten().flatten().filter(|&reader| function.blocks[reader].cold).unwrap_or(block);
            inst.op.for_each_operand(|operand| read_in(&mut readers, home, operand));
            homes.push(home);
            if home != block {
                sunk[home.index()].push(inst.clone());
            }
        }
        function.blocks[block].insts.retain(|_| homes.pop() == Some(block));
    }
    for (block, insts) in function.blocks.values_mut().zip(sunk).filter(|(_, insts)| !insts.is_empty()) {
        block.insts.splice(..0, insts.into_iter().rev());
    }
}

//! Runs regalloc2 on a function, for a register file that the chip describes.

use cranelift_entity::EntityRef;
use quadrille_mir::Reg;
use regalloc2::checker::Checker;
use regalloc2::{Block, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass, RegallocOptions, VReg};

use crate::lir::{self, Chip, Kind};
use crate::liveness::LiveIn;
use crate::{Error, assigned};

/// The registers that regalloc2 may hand out in one function, and what instructions demand of them.
pub trait RegisterFile<C: Chip> {
    fn environment(&self) -> MachineEnv;
    fn class(&self, value: Reg) -> RegClass;
    /// The register that `value` must be in as source or result `i` of an instruction.
    fn fixed(&self, kind: Kind<C>, i: usize, value: Reg) -> Option<PReg>;
    /// The register that has been chosen for all of a value's life.
    fn home(&self, _: Reg) -> Option<PReg> {
        None
    }
    /// What the function's `nth` call overwrites, and the temporaries that it needs.
    fn call(&self, nth: usize, inst: &lir::Inst<C>) -> (PRegSet, Vec<Reg>);
}

struct BlockView {
    insts: InstRange,
    succs: Vec<Block>,
    preds: Vec<Block>,
    params: Vec<VReg>,
    args: Vec<VReg>,
    cold: bool,
}

struct InstView {
    returns: bool,
    branches: bool,
    operands: std::ops::Range<u32>,
    clobbers: PRegSet,
}

struct View {
    values: usize,
    blocks: Vec<BlockView>,
    insts: Vec<InstView>,
    operands: Vec<Operand>,
}

/// An instruction's allocations are those of its operands, then its results, then a call's temporaries.
pub fn allocate<C: Chip>(
    function: &lir::Function<C>,
    file: &impl RegisterFile<C>,
    verify: bool,
) -> Result<Output, Error> {
    let (view, environment) = (View::new(function, file), file.environment());
    let options = RegallocOptions { validate_ssa: verify, ..RegallocOptions::default() };
    let output = regalloc2::run(&view, &environment, &options).map_err(|error| Error::Allocation(error.to_string()))?;
    if verify {
        view.check(&environment, &output)?;
    }
    Ok(output)
}

/// [`allocate`], for a function whose values should all have homes. regalloc2 runs only if those do not work.
pub fn complete<C: Chip>(
    function: &lir::Function<C>,
    file: &impl RegisterFile<C>,
    live_in: &LiveIn,
    verify: bool,
) -> Result<Output, Error> {
    let Some(output) = assigned::add_moves(function, file, live_in) else {
        return allocate(function, file, verify);
    };
    if verify {
        View::new(function, file).check(&file.environment(), &output)?;
    }
    Ok(output)
}

impl View {
    fn check(&self, environment: &MachineEnv, output: &Output) -> Result<(), Error> {
        let mut checker = Checker::new(self, environment);
        checker.prepare(output);
        checker.run().map_err(|errors| Error::Check(format!("{errors:?}")))
    }

    fn new<C: Chip>(function: &lir::Function<C>, file: &impl RegisterFile<C>) -> View {
        let mut view =
            View { values: function.regs.len(), blocks: Vec::new(), insts: Vec::new(), operands: Vec::new() };
        let vreg = |reg: Reg| VReg::new(reg.index(), file.class(reg));
        let mut calls = 0;
        for block in &function.blocks {
            let first = Inst::new(view.insts.len());
            for inst in &block.insts {
                view.add(inst, file, if inst.is_call() { file.call(calls, inst) } else { Default::default() });
                calls += usize::from(inst.is_call());
            }
            let jump = Some(block.terminator()).filter(|last| last.kind == Kind::Jump);
            view.blocks.push(BlockView {
                insts: InstRange::new(first, Inst::new(view.insts.len())),
                succs: block.succs.iter().copied().map(Block::new).collect(),
                preds: block.preds.iter().copied().map(Block::new).collect(),
                params: block.params.iter().map(|&param| vreg(param)).collect(),
                args: jump.into_iter().flat_map(lir::Inst::uses).map(vreg).collect(),
                cold: block.cold,
            });
        }
        view
    }

    fn add<C: Chip>(
        &mut self,
        inst: &lir::Inst<C>,
        file: &impl RegisterFile<C>,
        (mut clobbers, temporaries): (PRegSet, Vec<Reg>),
    ) {
        let start = self.operands.len();
        let vreg = |reg: Reg| VReg::new(reg.index(), file.class(reg));
        let fixed = |i: usize, reg: Reg| file.fixed(inst.kind, i, reg);
        let tied = inst.operands().position(|(_, reg)| Some(reg) == inst.old());
        // Two operands for one value could get two registers, and so need two ports.
        for (i, reg) in inst.operands() {
            self.operands.push(match fixed(i, reg).filter(|_| Some(reg) != inst.old()) {
                Some(register) => Operand::reg_fixed_use(vreg(reg), register),
                None => Operand::reg_use(vreg(reg)),
            });
        }
        for (i, &def) in inst.defs.iter().enumerate() {
            let vreg = vreg(def);
            self.operands.push(match (tied, fixed(i, def)) {
                (Some(old), _) => Operand::reg_reuse_def(vreg, old),
                (None, Some(register)) => {
                    clobbers.remove(register);
                    Operand::reg_fixed_def(vreg, register)
                }
                (None, None) => Operand::reg_def(vreg),
            });
        }
        self.operands.extend(temporaries.into_iter().map(|temporary| Operand::reg_temp(vreg(temporary))));
        let (returns, branches) = (inst.kind == Kind::Return, matches!(inst.kind, Kind::Jump | Kind::Branch { .. }));
        self.insts.push(InstView { returns, branches, operands: start as u32..self.operands.len() as u32, clobbers });
    }
}

impl regalloc2::Function for View {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        self.blocks[block.index()].insts
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].succs
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].preds
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.insts[inst.index()].returns
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].branches
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        let range = &self.insts[inst.index()].operands;
        &self.operands[range.start as usize..range.end as usize]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.insts[inst.index()].clobbers
    }

    fn num_vregs(&self) -> usize {
        self.values
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }
}

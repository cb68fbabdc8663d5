//! Runs regalloc2, with one register class for each bank.

use cranelift_entity::EntityRef;
use regalloc2::checker::Checker;
use regalloc2::{
    Allocation, Block, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass, RegallocOptions, VReg,
};

use crate::Error;
use crate::banks::Banks;
use crate::bits::members;
use crate::lir::{self, Kind};
use crate::mir::Reg;
use crate::registers::{ACCUMULATORS, Bank, Budget, Register, pinned};

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

fn physical(register: Register) -> PReg {
    PReg::new(register.index.into(), CLASSES[register.bank as usize])
}

/// The register of an allocation, unless it is one of regalloc2's own spill slots.
pub fn register(allocation: Allocation) -> Option<Register> {
    allocation.as_reg().map(|reg| Register { bank: Bank::ALL[reg.class() as usize], index: reg.hw_enc() as u8 })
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
    kind: Kind,
    operands: std::ops::Range<u32>,
    clobbers: PRegSet,
}

struct View<'a> {
    banks: &'a Banks,
    blocks: Vec<BlockView>,
    insts: Vec<InstView>,
    operands: Vec<Operand>,
}

pub struct Allocated {
    /// An instruction's allocations are those of its operands, then its results, then a call's shelters.
    pub output: Output,
    /// As in [`Banks::shelters`].
    pub shelters: Vec<Vec<(Register, Reg)>>,
}

pub fn allocate(function: &lir::Function, banks: Banks, budget: &Budget, verify: bool) -> Result<Allocated, Error> {
    let view = View::new(function, &banks, budget);
    let mut registers = [PRegSet::empty(); 3];
    let accumulators = (0..ACCUMULATORS).map(Register::accumulator);
    for register in (0..banks.window).map(Register::numbered).chain(accumulators) {
        registers[register.bank as usize].add(physical(register));
    }
    let environment = MachineEnv {
        preferred_regs_by_class: registers,
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let options = RegallocOptions { validate_ssa: verify, ..RegallocOptions::default() };
    let output = regalloc2::run(&view, &environment, &options).map_err(|error| Error::Allocation(error.to_string()))?;
    if verify {
        let mut checker = Checker::new(&view, &environment);
        checker.prepare(&output);
        checker.run().map_err(|errors| Error::Check(format!("{errors:?}")))?;
    }
    Ok(Allocated { output, shelters: banks.shelters })
}

impl<'a> View<'a> {
    fn new(function: &lir::Function, banks: &'a Banks, budget: &Budget) -> View<'a> {
        let mut view = View { banks, blocks: Vec::new(), insts: Vec::new(), operands: Vec::new() };
        let mut shelters = banks.shelters.iter();
        for block in &function.blocks {
            let first = Inst::new(view.insts.len());
            for inst in &block.insts {
                let shelters = if inst.is_call() { shelters.next().map_or(&[][..], Vec::as_slice) } else { &[] };
                view.add(inst, shelters, budget);
            }
            let jump = Some(block.terminator()).filter(|last| last.kind == Kind::Jump);
            view.blocks.push(BlockView {
                insts: InstRange::new(first, Inst::new(view.insts.len())),
                succs: block.succs.iter().copied().map(Block::new).collect(),
                preds: block.preds.iter().copied().map(Block::new).collect(),
                params: block.params.iter().map(|&param| view.vreg(param)).collect(),
                args: jump.into_iter().flat_map(lir::Inst::uses).map(|arg| view.vreg(arg)).collect(),
                cold: block.cold,
            });
        }
        view
    }

    fn vreg(&self, reg: Reg) -> VReg {
        VReg::new(reg.index(), CLASSES[self.banks.of[reg.index()] as usize])
    }

    fn add(&mut self, inst: &lir::Inst, shelters: &[(Register, Reg)], budget: &Budget) {
        let start = self.operands.len();
        let mut clobbered = shelters.iter().fold(budget.clobbered_by(inst), |set, (kept, _)| set & !kept.bit());
        let banks = self.banks;
        let fixed = |i: usize, reg: Reg| {
            pinned(inst.kind, i)
                .or(banks.fixed[reg.index()].map(|index| Register { bank: banks.of[reg.index()], index }))
        };
        let tied = inst.operands().position(|(_, reg)| Some(reg) == inst.old());
        // Two operands for one value could get two registers, and so need two ports.
        for (i, reg) in inst.operands() {
            self.operands.push(match fixed(i, reg).filter(|_| Some(reg) != inst.old()) {
                Some(register) => Operand::reg_fixed_use(self.vreg(reg), physical(register)),
                None => Operand::reg_use(self.vreg(reg)),
            });
        }
        for (i, &def) in inst.defs.iter().enumerate() {
            let vreg = self.vreg(def);
            self.operands.push(match (tied, fixed(i, def)) {
                (Some(old), _) => Operand::reg_reuse_def(vreg, old),
                (None, Some(register)) => {
                    clobbered &= !register.bit();
                    Operand::reg_fixed_def(vreg, physical(register))
                }
                (None, None) => Operand::reg_def(vreg),
            });
        }
        shelters.iter().for_each(|&(_, shelter)| self.operands.push(Operand::reg_temp(self.vreg(shelter))));
        let lost = (0..ACCUMULATORS)
            .filter(|&number| inst.is_call() && shelters.iter().all(|kept| kept.0 != Register::accumulator(number)));
        let clobbers =
            members(clobbered).map(Register::numbered).chain(lost.map(Register::accumulator)).map(physical).collect();
        self.insts.push(InstView { kind: inst.kind, operands: start as u32..self.operands.len() as u32, clobbers });
    }
}

impl regalloc2::Function for View<'_> {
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
        self.insts[inst.index()].kind == Kind::Return
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(self.insts[inst.index()].kind, Kind::Jump | Kind::Branch { .. })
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
        self.banks.of.len()
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }
}

//! Gives the values of a scheduled function their registers in the file.
//!
//! regalloc2 does it if the file is at most three-quarters full. In a fuller one it spills values that there is room
//! for, and here no spill can be added: the TMU's queue is laid out already. So then, or if it spills or puts a move
//! inside a word, registers are handed out in order of definition, which cannot fail.
//!
//! Neither is told what a call overwrites, but both favour the other registers. `emit` moves what is still in the way.

use cranelift_entity::EntityRef;
use quadrille_regalloc::Error;
use quadrille_regalloc::allocate::RegisterFile;
use quadrille_regalloc::bits::members;
use quadrille_regalloc::colouring::Colouring;
use quadrille_regalloc::convention::{Budget, pinned};
use quadrille_regalloc::liveness::Liveness;
use regalloc2::{Edit, InstPosition, MachineEnv, Output, PReg, PRegSet, RegClass};
use smallvec::SmallVec;

use crate::lir::{Function, Inst, Kind, V3d};
use crate::mir::Reg;

/// regalloc2 keeps the last register of a class for itself.
const REGALLOC2_REGISTERS: u32 = 63;

pub enum Allocation {
    Regalloc2(Box<Output>),
    /// The register of each value, as a bit.
    InOrder(Vec<u64>),
}

struct File {
    registers: u64,
    /// What any call overwrites.
    exposed: u64,
    /// In the main function, the register of the thread's number.
    payload: Option<u32>,
}

impl RegisterFile<V3d> for File {
    fn environment(&self) -> MachineEnv {
        let class = |set: u64| {
            let registers = members(set).map(|number| PReg::new(number as usize, RegClass::Int));
            [registers.collect(), PRegSet::empty(), PRegSet::empty()]
        };
        MachineEnv {
            preferred_regs_by_class: class(self.registers & !self.exposed),
            non_preferred_regs_by_class: class(self.registers & self.exposed),
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        }
    }

    fn class(&self, _: Reg) -> RegClass {
        RegClass::Int
    }

    fn fixed(&self, kind: Kind, i: usize, _: Reg) -> Option<PReg> {
        let number = self.payload.or(pinned(kind, i)).filter(|_| kind == Kind::Enter)?;
        Some(PReg::new(number as usize, RegClass::Int))
    }

    fn call(&self, _: usize, _: &Inst) -> (PRegSet, Vec<Reg>) {
        Default::default()
    }
}

/// The registers with numbers below `count`.
pub fn first(count: u32) -> u64 {
    u64::MAX >> (u64::BITS - count)
}

/// The instruction that an edit comes before.
fn precedes(edit: &(regalloc2::ProgPoint, Edit)) -> usize {
    edit.0.inst().index() + usize::from(edit.0.pos() == InstPosition::After)
}

pub fn allocate(function: &Function, budget: &Budget, payload: Option<u32>, verify: bool) -> Result<Allocation, Error> {
    let liveness = Liveness::of_values(function);
    let peak = liveness.pressure().into_iter().max().unwrap_or(0);
    if 4 * peak <= 3 * budget.registers {
        let exposed = function.insts().fold(0, |all, inst| all | budget.clobbered_by(inst));
        let file = File { registers: first(budget.registers.min(REGALLOC2_REGISTERS)), exposed, payload };
        let output = quadrille_regalloc::allocate::allocate(function, &file, verify)?;
        let is_paired: Vec<bool> = function.insts().map(|inst| inst.paired).collect();
        if output.num_spillslots == 0 && !output.edits.iter().any(|edit| is_paired[precedes(edit)]) {
            return Ok(Allocation::Regalloc2(Box::new(output)));
        }
    }
    let mut colouring = Colouring::new(function, &liveness, budget);
    for block in &function.blocks {
        let results = block.insts.iter().flat_map(|inst| inst.defs.iter().map(|&def| (def, inst.old())));
        for (value, old) in block.params.iter().map(|&param| (param, None)).chain(results) {
            let choices = old.map_or(first(budget.registers), |old| colouring.bits[old.index()]);
            if colouring.choose(value, choices) == 0 {
                return Err(Error::Allocation(format!("no register for {value}, with {peak} values live")));
            }
        }
    }
    Ok(Allocation::InOrder(colouring.bits))
}

impl Allocation {
    /// The number of the register of each value that instruction `index` reads or writes, but for a jump's arguments.
    pub fn registers(&self, index: usize, inst: &Inst) -> SmallVec<[(Reg, u32); 4]> {
        let values = inst.operands().map(|(_, value)| value).chain(inst.defs.iter().copied());
        match self {
            Allocation::Regalloc2(output) => values
                .zip(output.inst_allocs(regalloc2::Inst::new(index)).iter().map(|&register| number(register)))
                .collect(),
            Allocation::InOrder(bits) => values.map(|value| (value, bits[value.index()].trailing_zeros())).collect(),
        }
    }

    /// The moves, to and from, that run one after another before instruction `index`.
    pub fn moves(&self, index: usize) -> impl Iterator<Item = (u32, u32)> {
        let edits = if let Allocation::Regalloc2(output) = self { &output.edits[..] } else { &[] };
        let own = edits[edits.partition_point(|edit| precedes(edit) < index)..]
            .iter()
            .take_while(move |edit| precedes(edit) == index);
        own.map(|&(_, Edit::Move { from, to })| (number(to), number(from)))
    }

    /// The register of a jump's argument or a block's parameter, unless [`Allocation::moves`] has seen to the edge.
    pub fn at_edge(&self, value: Reg) -> Option<u32> {
        if let Allocation::InOrder(bits) = self { Some(bits[value.index()].trailing_zeros()) } else { None }
    }
}

fn number(allocation: regalloc2::Allocation) -> u32 {
    allocation.as_reg().expect("nothing is spilled").hw_enc() as u32
}

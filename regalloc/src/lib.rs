//! Register allocation and scheduling for the QPU: machine IR in, instruction words out.
//!
//! [`compile`] takes each function through the passes in `compile_function`, callees first, and then lays out the
//! program. `docs/regalloc.md` explains why the passes stand in that order.

mod allocate;
mod banks;
mod bits;
mod constants;
mod flags;
mod fold;
mod forward;
mod frequency;
mod lir;
mod liveness;
mod lower;
mod machine;
pub mod mir;
mod order;
mod registers;
mod spill;
mod tidy;
mod verify;
mod webs;

use lir::{Kind, Slot};
use machine::Memory;
use quadrille_qpu_asm::Quirks;
use registers::{ALLOCATABLE, Budget, MIN_WINDOW, SLACK};

/// How many values can be live at once without spilling.
pub const UNSPILLED_VALUES: u32 = ALLOCATABLE - SLACK;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Runs regalloc2's checker on the allocation, and checks the words for ports and hazards.
    pub verify: bool,
    /// How many registers of files A and B may hold values. Anything below 8 means 8.
    pub register_limit: Option<u8>,
    /// The VPM rows that each QPU has for spills, at least 1.
    pub spill_rows: u8,
    /// It heeds those that concern the TMUs and the set-up of DMA stores.
    pub quirks: Quirks,
}

/// Why a word is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Work,
    Spill,
    /// A copy between registers that found no idle ALU.
    Copy,
    /// A branch, an empty delay slot, or the end of the program.
    Branch,
    /// A no-op that keeps two instructions apart.
    Hazard,
}

/// Words that run together, at most once each time that a block of the input does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockSize {
    /// A block that only follows another, as cold and in as many loops, may count as part of that one.
    pub source: (mir::FuncId, mir::Block),
    pub words: u32,
    pub spill_words: u32,
    /// How often those go to RAM.
    pub ram_spills: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    /// Position independent, with the entry first. The program ends by raising the host interrupt.
    pub words: Vec<u64>,
    /// The load-immediates whose low 32 bits the host must set: a word's index, and the parameter's number.
    pub parameters: Vec<(usize, u32)>,
    /// One for each word.
    pub origins: Vec<(u32, Cause)>,
    /// In the order of the words.
    pub blocks: Vec<BlockSize>,
    /// How many values are spilled.
    pub spills: u32,
    /// For each QPU.
    pub spill_ram_bytes: u32,
    pub spill_rows_used: u8,
    /// Estimated slots, if a loop goes round 8 times and a branch goes either way, or to a cold block once in 64.
    pub cost: f64,
    /// The part of `cost` that goes to spills.
    pub spill_cost: f64,
}

/// Any of these is a fault in the compiler, not in the kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("register allocation needs {0}")]
    Input(&'static str),
    #[error("register allocation failed: {0}")]
    Allocation(String),
    #[error("the allocated code is wrong: {0}")]
    Check(String),
}

/// The most values that are live at once in any function, in the order written and not counting constants. In a
/// very large function it may be too high.
pub fn max_pressure(program: &mir::Program) -> u32 {
    let peak = |function: &mir::Function| {
        let mut function = lower::lower(function, true, usize::MAX);
        let (_, slots) = spill::spill_distant(&mut function);
        liveness::Liveness::of_values(&function).pressure().into_iter().max().map(|peak| peak + slots.len() as u32)
    };
    program.functions.values().filter_map(peak).max().unwrap_or(0)
}

pub fn compile(program: &mir::Program, options: &Options) -> Result<Code, Error> {
    if program.functions.is_empty() || program.functions.values().any(|function| function.blocks.is_empty()) {
        return Err(Error::Input("a main function, and a block in every function"));
    }
    if options.spill_rows == 0 {
        return Err(Error::Input("at least one VPM row"));
    }
    let main_registers = options.register_limit.map_or(ALLOCATABLE, u32::from).clamp(MIN_WINDOW, ALLOCATABLE);
    // The main function can always keep a few values, or packed spills, across a call.
    let callee_registers = (main_registers - main_registers / 8).max(MIN_WINDOW);
    let register_args = (callee_registers - SLACK - 1).min(callee_registers / 2 + 1) as usize;

    let main = program.functions.len() - 1;
    let lower = |(f, function)| lower::lower(function, f == main, register_args);
    let functions: Vec<lir::Function> = program.functions.values().enumerate().map(lower).collect();
    let stored_arguments = functions.iter().flat_map(lir::Function::insts).filter_map(|inst| match inst.kind {
        Kind::Save(Slot::Argument(slot)) => Some(slot + 1),
        _ => None,
    });
    let mut memory = Memory::new(options, stored_arguments.max().unwrap_or(0));

    let (mut compiled, mut clobbers, mut spills) = (Vec::new(), Vec::new(), 0);
    for (f, function) in functions.into_iter().enumerate() {
        let budget =
            Budget { registers: if f == main { main_registers } else { callee_registers }, clobbers: &clobbers };
        let (function, spilled) = compile_function(function, &budget, &mut memory, f == main, options)?;
        spills += spilled;
        clobbers.push(function.clobbers);
        compiled.push(function);
    }
    let code = machine::assemble(compiled, options.verify)?;
    Ok(Code { spills, spill_ram_bytes: memory.ram_bytes(), spill_rows_used: memory.rows_used(), ..code })
}

/// Also returns how many values it spills.
fn compile_function(
    mut function: lir::Function,
    budget: &Budget,
    memory: &mut Memory,
    is_main: bool,
    &Options { verify, quirks, .. }: &Options,
) -> Result<(machine::Function, u32), Error> {
    let distant = spill::spill_distant(&mut function);
    order::order(&mut function, budget.registers - SLACK, quirks);
    let spills = spill::spill(&mut function, budget, distant);
    let unpacked = Budget { registers: budget.registers - spills.packs, ..*budget };
    forward::expose_r4(&mut function);
    flags::place_flags(&mut function);
    forward::forward(&mut function);
    tidy::remove_dead(&mut function);
    constants::place_constants(&mut function, &unpacked, unpacked.registers - 2 * SLACK);
    let banks = banks::choose_banks(&mut function, &unpacked, !is_main);
    let allocated = allocate::allocate(&function, banks, &unpacked, verify)?;
    let spilled = spills.values + allocated.output.num_spillslots as u32;
    Ok((machine::expand(&function, &allocated, &spills, budget, memory, is_main), spilled))
}

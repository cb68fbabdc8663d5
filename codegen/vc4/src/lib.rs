//! Code generation for the VideoCore IV: machine IR in, instruction words out.
//!
//! [`compile`] takes each function through the passes in `compile_function`, callees first, and then lays out the
//! program. `docs/internals/regalloc.md` explains why the passes stand in that order.

mod allocate;
mod banks;
mod check;
mod flags;
mod fold;
mod forward;
mod lir;
mod machine;
pub mod mir;
mod order;
mod packs;
mod registers;
mod select;
pub mod timing;

use machine::Memory;
use quadrille_qpu_asm::Quirks;
use quadrille_regalloc::convention::{Windows, argument_slots};
pub use quadrille_regalloc::{BlockSize, Cause, Error, Pressure};
use quadrille_regalloc::{constants, liveness, spill, tidy};
use registers::{ALLOCATABLE, Budget, SLACK};

/// How many values can be live at once without spilling.
pub const UNSPILLED_VALUES: u32 = ALLOCATABLE - SLACK;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Runs regalloc2's checker on the allocation, and checks the words' ports, hazards and values.
    pub verify: bool,
    /// How many registers of files A and B may hold values. Anything below 8 means 8.
    pub register_limit: Option<u8>,
    /// The VPM rows that each QPU has for spills, at least 1.
    pub spill_rows: u8,
    /// It heeds those that concern the TMUs and the set-up of DMA stores.
    pub quirks: Quirks,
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

/// In any function, in the order written and not counting constants.
pub fn pressure(program: &mir::Program, room: u32) -> Pressure {
    Pressure::of(program, room, |function| select::lower(function, true, usize::MAX))
}

/// Sees a function after each named pass. Tests plant bugs with it.
type Observer<'a> = dyn FnMut(&'static str, &mut lir::Function) + 'a;

pub fn compile(program: &mir::Program, options: &Options) -> Result<Code, Error> {
    let code = generate(program, options, &mut |pass, function| quadrille_dump::after(pass, || function))?;
    quadrille_dump::after("words", || quadrille_qpu_asm::disassemble(&code.words));
    if options.verify {
        check::check(program, &code)?;
    }
    Ok(code)
}

fn generate(program: &mir::Program, options: &Options, after: &mut Observer) -> Result<Code, Error> {
    quadrille_regalloc::check_shape(program)?;
    if options.spill_rows == 0 {
        return Err(Error::Input("at least one VPM row"));
    }
    let windows = Windows::new(ALLOCATABLE, options.register_limit);
    let main = program.functions.len() - 1;
    let lower = |(f, function)| select::lower(function, f == main, windows.register_args);
    let functions: Vec<lir::Function> = program.functions.values().enumerate().map(lower).collect();
    let mut memory = Memory::new(options, argument_slots(&functions));

    let (mut compiled, mut clobbers, mut spills) = (Vec::new(), Vec::new(), 0);
    for (f, function) in functions.into_iter().enumerate() {
        let budget = Budget { registers: if f == main { windows.main } else { windows.callee }, clobbers: &clobbers };
        let (function, spilled) = compile_function(function, &budget, &mut memory, f == main, options, after)?;
        spills += spilled;
        clobbers.push(function.clobbers);
        compiled.push(function);
    }
    let code = machine::assemble(compiled)?;
    Ok(Code { spills, spill_ram_bytes: memory.ram_bytes(), spill_rows_used: memory.rows_used(), ..code })
}

/// Also returns how many values it spills.
fn compile_function(
    mut function: lir::Function,
    budget: &Budget,
    memory: &mut Memory,
    is_main: bool,
    &Options { verify, quirks, .. }: &Options,
    after: &mut Observer,
) -> Result<(machine::Function, u32), Error> {
    after("select", &mut function);
    let distant = spill::spill_distant(&mut function);
    let live_in = liveness::live_values(&function);
    order::order(&mut function, &live_in, budget.registers - SLACK, quirks);
    after("order", &mut function);
    let spills = spill::spill(&mut function, live_in, budget, &packs::PACKINGS, distant);
    after("spill", &mut function);
    if spills.packs > 0 {
        packs::expand_packs(&mut function);
    }
    let unpacked = Budget { registers: budget.registers - spills.packs, ..*budget };
    forward::expose_r4(&mut function);
    flags::place_flags(&mut function);
    after("flags", &mut function);
    forward::forward(&mut function);
    tidy::remove_unread(&mut function);
    after("forward", &mut function);
    constants::place_constants(&mut function, &unpacked, unpacked.registers - 2 * SLACK, lir::constant_gain);
    after("constants", &mut function);
    let banks = banks::choose_banks(&mut function, &unpacked, !is_main);
    after("banks", &mut function);
    let allocated = allocate::allocate(&function, banks, &unpacked, verify)?;
    let spilled = spills.values + allocated.output.num_spillslots as u32;
    let function = machine::expand(&function, &allocated, &spills, budget, memory, is_main);
    quadrille_dump::after("allocate", || machine::listing(&function));
    Ok((function, spilled))
}

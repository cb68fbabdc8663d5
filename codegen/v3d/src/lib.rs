//! Code generation for V3D 4.2 and 7.1: machine IR in, instruction words and uniforms out.
//!
//! [`compile`] takes each function through the passes in `Compiler::function`, callees first, and then lays out the
//! program. `docs/internals/regalloc.md` explains why the passes stand in that order.

mod allocate;
mod check;
mod code;
mod emit;
mod frame;
mod layout;
mod lir;
mod lower;
pub mod mir;
mod op;
mod pairing;
mod schedule;
mod select;
mod selects;
mod slots;
mod waits;
mod word;

pub use code::{Addresses, Code, Entry, Uniform};
use frame::Frame;
pub use lower::{opcode, special_function};
use op::Place;
use pairing::Pairing;
use quadrille_qpu_asm::v3d::{Threads, Version};
use quadrille_regalloc::convention::{Budget, MIN_WINDOW, SLACK, Windows, argument_slots};
use quadrille_regalloc::liveness::live_values;
pub use quadrille_regalloc::{BlockSize, Cause, Error, Pressure};
use quadrille_regalloc::{constants, flow, spill};
use word::{Exit, Word};

/// Registers that constants leave free, and that a callee takes beyond its need, for the scheduler to overlap work.
const WORKING_ROOM: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub version: Version,
    pub threads: Threads,
    /// Runs regalloc2's checker on the allocation, and checks the words' hazards and values.
    pub verify: bool,
    /// How many registers of the file may hold values. Anything below 8 means 8.
    pub register_limit: Option<u8>,
}

/// All of the file, but for the register that V3D 7.1 loads uniforms into.
fn allocatable(version: Version, threads: Threads) -> u32 {
    u32::from(threads.registers()) - u32::from(version == Version::V71)
}

/// How many values can be live at once without spilling. It is one less in a program that yields.
pub fn unspilled_values(version: Version, threads: Threads) -> u32 {
    allocatable(version, threads) - SLACK
}

/// The most values that are live at once in any function, in the order written and not counting constants. In a
/// very large function it may be too high.
pub fn pressure(program: &mir::Program, room: u32) -> Pressure {
    Pressure::of(program, room, |function| lower::lower(function, true, usize::MAX, u32::MAX))
}

pub fn compile(program: &mir::Program, options: &Options) -> Result<Code, Error> {
    quadrille_regalloc::check_shape(program)?;
    let Options { version, threads, .. } = *options;
    let windows = Windows::new(allocatable(version, threads), options.register_limit);
    let main = program.functions.len() - 1;
    let lower = |(f, function)| lower::lower(function, f == main, windows.register_args, windows.callee - SLACK);
    let functions: Vec<lir::Function> = program.functions.values().enumerate().map(lower).collect();
    let yields =
        functions.iter().flat_map(lir::Function::insts).any(|inst| inst.kind == lir::Kind::Chip(lir::Own::Yield));

    let register = Place::numbered(allocatable(version, threads) - 1, version);
    let frame =
        Frame { register, first_argument: yields.into(), first_spill: u32::from(yields) + argument_slots(&functions) };
    let mut compiler =
        Compiler { options, windows, pairing: Pairing::new(version), frame, clobbers: Vec::new(), spills: 0, kept: 0 };
    let compiled = functions.into_iter().enumerate().map(|(f, function)| compiler.function(function, f == main));
    let mut blocks = flow::arrange(compiled.collect::<Result<_, _>>()?);

    let (routine, mut slots) = (blocks.len(), compiler.frame.first_spill);
    if yields {
        for block in &mut blocks {
            if let Exit::Routine { next, .. } = block.exit {
                block.exit = Exit::Call { callee: routine, next };
            }
        }
        blocks.extend(frame::yield_blocks(compiler.frame, compiler.kept, version, threads, &blocks[0], routine));
        slots += compiler.kept.count_ones();
    }
    let (mut code, starts) = layout::assemble(blocks, &mut compiler.pairing, options)?;
    code.uniforms.iter_mut().filter(|word| **word == frame::SLOT_COUNT).for_each(|word| *word = Uniform::Const(slots));
    let resume = yields.then(|| starts[routine + frame::RESUME]);
    let code = Code { resume, spills: compiler.spills, frame_bytes: slots * frame::SLOT_BYTES, ..code };
    quadrille_dump::after("words", || listing(&code, version));
    if options.verify {
        check::check(program, &code, options)?;
    }
    Ok(code)
}

fn listing(code: &Code, version: Version) -> String {
    format!("{}; uniforms: {:x?}\n", quadrille_qpu_asm::v3d::disassemble(&code.words, version), code.uniforms)
}

struct Compiler<'a> {
    options: &'a Options,
    windows: Windows,
    pairing: Pairing,
    /// For the next function.
    frame: Frame,
    /// For each function so far.
    clobbers: Vec<u64>,
    spills: u32,
    /// The registers of the file that a yield has to save.
    kept: u64,
}

impl Compiler<'_> {
    fn function(&mut self, mut function: lir::Function, is_main: bool) -> Result<flow::Function<Word>, Error> {
        let Options { version, threads, verify, .. } = *self.options;
        let mut budget = Budget {
            registers: if is_main { self.windows.main } else { self.windows.callee },
            clobbers: &self.clobbers,
        };
        quadrille_dump::after("select", || &function);
        let distant = spill::spill_distant(&mut function);
        let live_in = live_values(&function);
        let needed = budget.pressure(&function, &live_in).into_iter().max().unwrap_or(0) + SLACK;
        let has_frame = self.frame.first_spill > 0 || distant.0 > 0 || needed > budget.registers;
        budget.registers = budget.registers.min(allocatable(version, threads) - u32::from(has_frame));
        if !is_main {
            budget.registers =
                budget.registers.min((needed + WORKING_ROOM).max(budget.widest_call(&function)).max(MIN_WINDOW));
        }
        let (values, slots) = if needed > budget.registers {
            let spills = spill::spill(&mut function, live_in, &budget, &[], distant);
            (spills.values, spills.memory.len())
        } else {
            (distant.0, distant.1.len())
        };
        waits::await_stores(&mut function, is_main);
        quadrille_dump::after("spill", || &function);
        constants::place_constants(&mut function, &budget, budget.registers - WORKING_ROOM, lir::constant_gain);
        quadrille_dump::after("constants", || &function);
        let schedule = schedule::schedule(&function, &mut self.pairing, threads, self.frame, budget.registers);
        let allocation =
            allocate::allocate(&schedule.function, &budget, is_main.then(|| frame::payload_number(version)), verify)?;

        (self.spills, self.frame.first_spill) = (self.spills + values, self.frame.first_spill + slots as u32);
        let prologue = frame::find_frame(self.frame.register, version);
        let prologue = is_main.then_some(if self.frame.first_spill > 0 { &prologue[..] } else { &[] });
        let emitted = emit::emit(&schedule, &allocation, &budget, version, prologue)?;
        self.clobbers.push(emitted.function.clobbers);
        self.kept |= emitted.kept;
        Ok(emitted.function)
    }
}

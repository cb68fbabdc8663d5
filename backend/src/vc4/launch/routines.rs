//! The code around a kernel: starting, barriers, yielding and ending.
//!
//! A semaphore's number is part of its instruction, so each QPU gets its own copy, written for the launch. QPU `i`
//! waits at a barrier on semaphore `i`: a team's first QPU counts the others in and then lets each go. The launch's
//! first QPU likewise prepares the VPM before the others start, and empties it after they end.

use std::sync::LazyLock;

use quadrille_codegen_vc4::mir::ROUTINE_LINK;
use quadrille_lanes::Grouping;
use quadrille_lanes::abi::{Extent, ROW_BYTES};
use quadrille_lanes::emit::LANES;
use quadrille_qpu_asm::hazard::Effects;
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, VpmAccess};
use quadrille_qpu_asm::{
    AddOp, Alu, BRANCH_DELAY_SLOTS, Branch, BranchCond, Dest, END_DELAY_SLOTS, INSTRUCTION_BYTES, Instruction, Quirks,
    READ_AHEAD_INSTRUCTIONS, Signal, Source,
};

use super::Planned;
use crate::qpu::Kernel;
use crate::vc4::plan::Plan;

const START_SEMAPHORE: u32 = 14;
pub const END_SEMAPHORE: u32 = 15;
const FILE_REGISTERS: u8 = 32;
pub const SAVED_REGISTERS: u32 = 2 * FILE_REGISTERS as u32;
/// Where the uniforms of [`SAVE`] start, in words.
const SAVE_UNIFORMS: u32 = 8;
/// The most rows of one DMA load.
const LOAD_ROWS: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Fresh,
    /// From a yield that returns to this address.
    Resume(u32),
    /// In an earlier piece.
    Finished,
}

/// The addresses of one QPU's routines.
pub struct Addresses {
    pub barrier: u32,
    pub suspend: u32,
    pub finish: u32,
    /// Where `finish` signals that it has ended, and ends. A branch with its delay slots fits there.
    pub exit: u32,
}

pub struct Routines {
    /// It follows the kernel's code.
    pub code: Vec<u64>,
    pub entries: Vec<u32>,
    pub each: Vec<Addresses>,
}

#[derive(Default)]
pub struct Writer {
    pub words: Vec<u64>,
    /// The instructions that come before the first word.
    offset: usize,
}

impl Writer {
    pub fn here(&self) -> usize {
        self.offset + self.words.len()
    }

    fn push(&mut self, instruction: impl Into<Instruction>) {
        self.words.push(instruction.into().encode().expect("routines use one port of each file at most"));
    }

    fn pause(&mut self, slots: usize) {
        (0..slots).for_each(|_| self.push(Instruction::NOP));
    }

    pub fn set(&mut self, dest: Dest, word: u32) {
        self.push(Instruction::load(dest, word));
    }

    fn mov(&mut self, dest: Dest, source: Source) {
        self.push(Alu::mov(dest, source));
    }

    pub fn semaphores(&mut self, acquire: bool, numbers: impl IntoIterator<Item = u32>) {
        numbers.into_iter().for_each(|number| self.push(Instruction::semaphore(acquire, number as u8)));
    }

    pub fn branch(&mut self, branch: Branch) {
        self.push(branch);
        self.pause(BRANCH_DELAY_SLOTS);
    }

    pub fn end(&mut self) {
        self.push(Alu::signal(Signal::End));
        self.pause(END_DELAY_SLOTS);
    }

    fn jump(&mut self, to: usize) {
        self.branch(Branch::relative(BranchCond::Always, self.here(), to));
    }

    /// Jumps to the address in the next uniform.
    fn jump_by_uniform(&mut self) {
        self.mov(Dest::A(ROUTINE_LINK), Source::Uniform);
        self.pause(1);
        self.branch(Branch::to_register(ROUTINE_LINK));
    }

    /// Makes this QPU's VPM writes safe for others to use.
    pub fn publish(&mut self, row: u32) {
        self.set(Dest::ReadSetup, VpmAccess::rows(row, 1).read_word());
        self.read_vpm(Dest::None);
    }

    /// Reads the vector that the last instruction set up.
    fn read_vpm(&mut self, dest: Dest) {
        let read = Alu::mov(dest, Source::Vpm).into();
        self.pause(Effects::of(&Instruction::load(Dest::ReadSetup, 0)).gap_before(&Effects::of(&read)) as usize);
        self.push(read);
    }

    /// Loads `bytes` at `address` into the VPM from `first_row` on, or stores them from there.
    fn transfer(&mut self, loads: bool, first_row: u32, address: u32, bytes: u32) {
        let whole = bytes / ROW_BYTES;
        let blocks = (0..whole).step_by(LOAD_ROWS as usize).map(|row| (row, (whole - row).min(LOAD_ROWS), LANES));
        for (row, rows, length) in blocks.chain([(whole, 1, bytes % ROW_BYTES / 4)]).filter(|block| block.2 > 0) {
            if loads {
                self.mov(Dest::None, Source::Mutex);
                self.set(Dest::ReadSetup, DmaLoad::rows(first_row + row, rows, length).word());
                self.set(Dest::DmaLoadAddress, address + row * ROW_BYTES);
                self.mov(Dest::None, Source::DmaLoadWait);
                self.set(Dest::MutexRelease, 0);
            } else {
                self.set(Dest::WriteSetup, DmaStore::rows(first_row + row, rows, length).word());
                self.set(Dest::WriteSetup, DmaStoreStride::default().word());
                self.set(Dest::DmaStoreAddress, address + row * ROW_BYTES);
                self.mov(Dest::None, Source::DmaStoreWait);
            }
        }
    }

    /// Runs `each` for every register, the link first, with its address in r2. The uniforms give the first and the step.
    fn for_each_register(&mut self, each: impl Fn(&mut Self, Source, Dest)) {
        (2..4).for_each(|accumulator| self.mov(Dest::Acc(accumulator), Source::Uniform));
        let file_a = (0..FILE_REGISTERS).map(|index| (index + ROUTINE_LINK) % FILE_REGISTERS);
        let file_b = (0..FILE_REGISTERS).map(|number| (Source::B(number), Dest::B(number)));
        for (source, dest) in file_a.map(|number| (Source::A(number), Dest::A(number))).chain(file_b) {
            each(self, source, dest);
            self.push(Alu::add(AddOp::Add, Dest::Acc(2), Source::Acc(2), Source::Acc(3)));
        }
    }
}

/// Its stores hold the mutex, so that it also serves a chip whose QPUs share their set-up.
static SAVE: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let mut code = Writer::default();
    code.mov(Dest::None, Source::DmaStoreWait);
    (0..2).for_each(|accumulator| code.mov(Dest::Acc(accumulator), Source::Uniform));
    code.for_each_register(|code, register, _| {
        code.mov(Dest::WriteSetup, Source::Acc(0));
        code.mov(Dest::Vpm, register);
        code.mov(Dest::None, Source::Mutex);
        code.mov(Dest::WriteSetup, Source::Acc(1));
        code.mov(Dest::DmaStoreAddress, Source::Acc(2));
        code.mov(Dest::None, Source::DmaStoreWait);
        code.set(Dest::MutexRelease, 0);
    });
    code.jump_by_uniform();
    code.words
});

/// A piece starts with empty caches, so it can gather what the last one saved.
static RESTORE: LazyLock<Vec<u64>> = LazyLock::new(|| {
    let mut code = Writer::default();
    code.push(Alu::add(AddOp::Shl, Dest::Acc(0), Source::Lane, Source::small(2).expect("2 is a small number")));
    code.for_each_register(|code, _, register| {
        code.push(Alu::add(AddOp::Add, Dest::Tmu(0), Source::Acc(2), Source::Acc(0)));
        code.push(Alu::signal(Signal::load_tmu(0)));
        code.mov(register, Source::R4);
    });
    code.jump_by_uniform();
    code.words
});

/// A bound on the size of a launch's routines.
pub fn max_words(kernel: &Kernel, plan: &Plan, qpus: u32) -> usize {
    let shared = if kernel.yields { SAVE.len() + RESTORE.len() } else { 0 };
    let first_qpu = 256 + 32 * plan.residents.len();
    shared + first_qpu + 64 * qpus as usize + padding(plan)
}

/// The no-ops that follow all code.
fn padding(plan: &Plan) -> usize {
    if plan.quirks.contains(Quirks::FATAL_READ_AHEAD) { READ_AHEAD_INSTRUCTIONS } else { 0 }
}

/// What a QPU reads as it starts, and then what [`SAVE`] reads.
pub fn uniforms(launch: &Planned, routines: &Routines, qpu: u32, start: Start) -> Vec<u32> {
    let (layout, row) = (&launch.layout, launch.staging_row(qpu));
    let (saved, vector) = (launch.address(layout.saved.of(qpu)), VpmAccess::rows(row, 1));
    let mut words = match start {
        Start::Resume(link) => vec![saved, ROW_BYTES, link],
        _ => {
            vec![launch.spill_row(qpu), launch.address(layout.spills.of(qpu)), launch.address(layout.contexts.of(qpu))]
        }
    };
    words.resize(SAVE_UNIFORMS as usize, 0);
    words.extend([
        vector.write_word(),
        DmaStore::rows(row, 1, LANES).word(),
        saved,
        ROW_BYTES,
        routines.each[qpu as usize].finish,
    ]);
    words
}

struct Builder<'a> {
    launch: &'a Planned<'a>,
    code: Writer,
}

impl Routines {
    pub fn new(launch: &Planned, starts: &[Start]) -> Self {
        let mut builder = Builder { launch, code: Writer { words: Vec::new(), offset: launch.kernel.code.len() } };
        let [save, restore] = [&SAVE, &RESTORE].map(|routine| {
            let start = builder.code.here();
            if launch.kernel.yields {
                builder.code.words.extend(routine.iter());
            }
            start
        });
        let address = |index: usize| launch.address(launch.layout.code) + index as u32 * INSTRUCTION_BYTES;
        let own: Vec<[usize; 4]> = (0..launch.runners())
            .map(|qpu| {
                [
                    builder.barrier(qpu),
                    builder.suspend(qpu, save),
                    builder.finish(qpu),
                    builder.code.here() - 1 - BRANCH_DELAY_SLOTS,
                ]
            })
            .collect();
        // Entries differ between pieces, so they come last: saved registers hold the other addresses.
        let entries = (0..).zip(starts).zip(&own).map(|((qpu, &start), &[.., finish, _])| {
            let target = match start {
                Start::Fresh => 0,
                Start::Resume(_) => restore,
                Start::Finished => finish,
            };
            address(builder.entry(qpu, start == Start::Fresh, target))
        });
        let entries = entries.collect();
        builder.code.pause(padding(launch.plan));
        let each = own.into_iter().map(|own| own.map(address));
        let each = each.map(|[barrier, suspend, finish, exit]| Addresses { barrier, suspend, finish, exit }).collect();
        assert!(builder.code.words.len() <= max_words(launch.kernel, launch.plan, launch.runners()));
        Self { code: builder.code.words, entries, each }
    }
}

impl Builder<'_> {
    /// Whether the VPM holds something that must outlast a piece.
    fn saves_vpm(&self) -> bool {
        let plan = &self.launch.plan;
        self.launch.kernel.yields && (plan.spill_rows + plan.team_rows() > 0 || !plan.residents.is_empty())
    }

    fn transfer_vpm(&mut self, loads: bool) {
        let bytes = self.launch.plan.quirks.vpm_rows() * ROW_BYTES;
        self.code.transfer(loads, 0, self.launch.address(self.launch.layout.saved_shared), bytes);
    }

    fn transfer_residents(&mut self, loads: bool) {
        for resident in &self.launch.plan.residents {
            self.code.transfer(
                loads,
                resident.first_row,
                self.launch.extent(Extent::Arg(resident.arg)).start,
                resident.bytes,
            );
        }
    }

    fn entry(&mut self, qpu: u32, is_fresh: bool, target: usize) -> usize {
        let (launch, start) = (self.launch, self.code.here());
        let team_rows = launch.team_row(0)..launch.team_row(launch.teams);
        let prepares =
            if is_fresh { !team_rows.is_empty() || !launch.plan.residents.is_empty() } else { self.saves_vpm() };
        if !prepares {
            return target;
        }
        if qpu > 0 {
            self.code.semaphores(true, [START_SEMAPHORE]);
        } else {
            if is_fresh {
                self.clear_rows(team_rows);
                self.transfer_residents(true);
            } else {
                self.transfer_vpm(true);
            }
            self.code.semaphores(false, (1..launch.runners()).map(|_| START_SEMAPHORE));
        }
        self.code.jump(target);
        start
    }

    /// Local memory must not show what an earlier launch left in the VPM.
    fn clear_rows(&mut self, rows: std::ops::Range<u32>) {
        if !rows.is_empty() {
            self.code.set(Dest::WriteSetup, VpmAccess::rows(rows.start, 1).write_word());
            rows.clone().for_each(|_| self.code.set(Dest::Vpm, 0));
            self.code.publish(rows.start);
        }
    }

    fn barrier(&mut self, qpu: u32) -> usize {
        let (size, start) = (self.launch.team_size, self.code.here());
        let first = qpu - qpu % size;
        if self.launch.plan.tiling.grouping == Grouping::Free {
            return start;
        }
        self.code.mov(Dest::None, Source::DmaStoreWait);
        if qpu == first {
            self.code.semaphores(true, (1..size).map(|_| first));
            self.code.semaphores(false, first + 1..first + size);
        } else {
            self.code.semaphores(false, [first]);
            self.code.semaphores(true, [qpu]);
        }
        self.code.branch(Branch::to_register(ROUTINE_LINK));
        start
    }

    fn suspend(&mut self, qpu: u32, save: usize) -> usize {
        let start = self.code.here();
        if self.launch.kernel.yields {
            self.code.set(
                Dest::UniformsAddress,
                self.launch.address(self.launch.layout.uniforms.of(qpu)) + 4 * SAVE_UNIFORMS,
            );
            self.code.jump(save);
        }
        start
    }

    fn finish(&mut self, qpu: u32) -> usize {
        let start = self.code.here();
        self.code.mov(Dest::None, Source::DmaStoreWait);
        if self.saves_vpm() || !self.launch.plan.residents.is_empty() {
            self.code.publish(self.launch.staging_row(qpu));
        }
        if qpu > 0 {
            self.code.semaphores(false, [END_SEMAPHORE]);
        } else {
            self.code.semaphores(true, (1..self.launch.runners()).map(|_| END_SEMAPHORE));
            self.transfer_residents(false);
            if self.saves_vpm() {
                self.transfer_vpm(false);
            }
            self.code.set(Dest::Interrupt, 1);
        }
        self.code.end();
        start
    }
}

//! Puts the registers into a function's words, and adds the moves on edges and around calls.
//!
//! The link register holds an address in the uniform stream. The word there is the address of the code to return to,
//! and the caller's uniforms go on after it.

use quadrille_qpu_asm::v3d::{self, BranchCond, Magic, Version};
use quadrille_regalloc::bits::members;
use quadrille_regalloc::convention::{Budget, LINK};
use quadrille_regalloc::flow::{self, Resources, Usage, find_live, shorten_edges};
use quadrille_regalloc::{Cause, Error};
use smallvec::SmallVec;

use crate::Uniform;
use crate::allocate::{Allocation, first};
use crate::frame;
use crate::lir::{Inst, Kind, Own, Src};
use crate::mir::Reg;
use crate::op::{Op, Order, Place, Work};
use crate::schedule::Schedule;
use crate::select::place;
use crate::word::{Block, Exit, FLAGS, Word, note_pushed_flags, resource};

/// Stands for the link of the call that ends its block, until that is known.
pub const RETURN_LINK: Uniform = Uniform::Uniforms(u32::MAX);
/// No accumulator holds anything at an edge or a call.
const SCRATCH: Place = Place::Accumulator(0);

/// To and from. From nowhere means the lane's number.
type Move = (Place, Place);

struct Call {
    block: usize,
    arguments: Vec<Move>,
    results: Vec<Move>,
    clobbers: u64,
}

pub struct Emitted {
    pub function: flow::Function<Word>,
    /// The registers of the file that are live across any call or yield.
    pub kept: u64,
}

struct Emitter<'a> {
    version: Version,
    budget: &'a Budget<'a>,
    blocks: Vec<Block>,
    words: Vec<Word>,
    calls: Vec<Call>,
    /// The numbers of the registers that the function or a callee may write.
    clobbers: u64,
    origin: u32,
}

/// `prologue` is given for the main function only.
pub fn emit(
    schedule: &Schedule,
    allocation: &Allocation,
    budget: &Budget,
    version: Version,
    prologue: Option<&[Op]>,
) -> Result<Emitted, Error> {
    let mut emitter =
        Emitter { version, budget, blocks: Vec::new(), words: Vec::new(), calls: Vec::new(), clobbers: 0, origin: 0 };
    emitter.blocks(schedule, allocation, prologue);
    let mut kept = 0;
    if !emitter.calls.is_empty() {
        find_live(&mut emitter.blocks);
        for call in std::mem::take(&mut emitter.calls) {
            kept |= emitter.call(call)?;
        }
    }
    emitter.blocks.iter_mut().for_each(|block| block.ops.retain(|word| !word.ops.is_empty()));
    find_live(&mut emitter.blocks);
    shorten_edges(&mut emitter.blocks);
    end_in_place(&mut emitter.blocks);
    Ok(Emitted { function: flow::Function { blocks: emitter.blocks, clobbers: emitter.clobbers }, kept })
}

/// The end's delay slots can take a block's last words, if it is in that block.
fn end_in_place(blocks: &mut [Block]) {
    for b in 0..blocks.len() {
        if matches!(blocks[b].exit, Exit::Jump(next) if matches!(blocks[next].exit, Exit::End) && blocks[next].ops.is_empty())
        {
            blocks[b].exit = Exit::End;
        }
    }
}

impl Emitter<'_> {
    fn register(&mut self, number: u32) -> Place {
        self.clobbers |= 1 << number;
        Place::numbered(number, self.version)
    }

    fn resources(&self, places: impl IntoIterator<Item = Place>) -> Resources {
        places.into_iter().fold(0, |all, place| all | resource(place, self.version))
    }

    fn add(&mut self, op: Op, cause: Cause) {
        self.words.push(Word::new(op.noted(self.origin, cause), self.version, true));
    }

    /// Performs the moves as if all at once.
    fn shuffle(&mut self, mut moves: Vec<Move>) {
        moves.retain(|(to, from)| to != from);
        while !moves.is_empty() {
            let is_free = |&(to, _): &Move| moves.iter().all(|&(_, from)| from != to);
            let (to, from) = moves.iter().position(is_free).map(|at| moves.remove(at)).unwrap_or_else(|| {
                // All that is left are cycles.
                let saved = moves[0].0;
                moves.iter_mut().filter(|(_, from)| *from == saved).for_each(|(_, from)| *from = SCRATCH);
                (SCRATCH, saved)
            });
            self.add(
                if from == Place::None { Op::nullary(Work::Alu(v3d::Op::Eidx), to) } else { Op::copy(to, from) },
                Cause::Copy,
            );
        }
    }

    fn blocks(&mut self, Schedule { function, ops }: &Schedule, allocation: &Allocation, prologue: Option<&[Op]>) {
        // A call ends a block here, so blocks are numbered anew.
        let mut firsts = vec![0];
        for (b, block) in function.blocks.iter().enumerate() {
            firsts.push(firsts[b] + 1 + block.insts.iter().filter(|inst| inst.is_call()).count());
        }
        let mut indices = 0..;
        for block in &function.blocks {
            let succs: SmallVec<[usize; 2]> = block.succs.iter().map(|&succ| firsts[succ]).collect();
            for (inst, index) in block.insts.iter().zip(&mut indices) {
                self.origin = inst.origin;
                for (to, from) in allocation.moves(index) {
                    let copy = Op::copy(self.register(to), self.register(from));
                    self.add(copy, Cause::Copy);
                }
                let registers: SmallVec<[(Reg, Place); 4]> = allocation
                    .registers(index, inst)
                    .into_iter()
                    .map(|(value, number)| (value, self.register(number)))
                    .collect();
                let allocated = |place: Place| {
                    registers.iter().find(|found| Place::Value(found.0) == place).map_or(place, |found| found.1)
                };
                if let Kind::Chip(Own::Scheduled(op)) = inst.kind {
                    let op = &ops[op as usize];
                    let op = Op { dest: allocated(op.dest), inputs: op.inputs.map(allocated), ..*op };
                    match self.words.last_mut().filter(|_| inst.paired) {
                        Some(word) => word.add(op, self.version),
                        None => self.words.push(Word::new(op, self.version, false)),
                    }
                    continue;
                }
                if inst.kind == Kind::Jump {
                    let passed = function.blocks[block.succs[0]].params.iter().zip(inst.uses());
                    let numbers =
                        passed.filter_map(|(&param, arg)| allocation.at_edge(param).zip(allocation.at_edge(arg)));
                    let moves = numbers.map(|(to, from)| (self.register(to), self.register(from))).collect();
                    self.shuffle(moves);
                }
                if let Some((exit, exit_access)) = self.transfer(inst, allocated, &succs, prologue) {
                    let mut words = std::mem::take(&mut self.words);
                    note_pushed_flags(&mut words);
                    let lookups = words.iter().flat_map(|word| &word.ops).filter_map(|op| op.lookup);
                    self.blocks.push(Block {
                        ram_spills: lookups.filter(|&(_, order)| order == Order::Frame).count() as u32,
                        ops: words,
                        exit,
                        exit_access,
                        live_in: 0,
                        origin: inst.origin,
                        weight: block.weight,
                        cold: block.cold,
                        source: (0, block.source),
                    });
                }
            }
        }
    }

    /// For an instruction between regions. Returns how the block ends, if it does.
    fn transfer(
        &mut self,
        inst: &Inst,
        allocated: impl Fn(Place) -> Place,
        succs: &[usize],
        prologue: Option<&[Op]>,
    ) -> Option<(Exit, Usage)> {
        let srcs = inst.srcs.iter().map(|&src| allocated(place(src)));
        let defs = inst.defs.iter().map(|&def| allocated(place(Src::Reg(def))));
        let mut access = Usage::default();
        let exit = match (inst.kind, prologue) {
            (Kind::Enter, Some(prologue)) => {
                prologue.iter().for_each(|&op| self.add(op, Cause::Spill));
                self.shuffle(defs.zip([frame::payload(self.version)]).collect());
                return None;
            }
            (Kind::Enter, None) => {
                let moves = defs.zip(LINK..).map(|(to, number)| (to, self.register(number))).collect();
                self.shuffle(moves);
                return None;
            }
            (Kind::Chip(Own::Barrier), _) => {
                self.add(Op::nullary(Work::Alu(v3d::Op::BarrierId), Place::Unit(Magic::SyncB)), Cause::Work);
                self.add(Op::nullary(Work::Switch, Place::None), Cause::Work);
                return None;
            }
            // What the register held before must not seem to be live across earlier calls.
            (Kind::Undefined, _) => {
                let access = Usage { kills: self.resources(defs), ..access };
                self.words.push(Word { ops: SmallVec::new(), access, is_loose: false });
                return None;
            }
            (Kind::Jump, _) => Exit::Jump(succs[0]),
            (Kind::Branch { all }, _) => {
                use BranchCond::{AllClear, AllSet, AnyClear, AnySet};
                let is_set = inst.guard.is_some_and(|guard| guard.set);
                access.reads = FLAGS;
                let cond = [[AnyClear, AnySet], [AllClear, AllSet]][usize::from(all)][usize::from(is_set)];
                Exit::Branch { cond, taken: succs[0], other: succs[1] }
            }
            (Kind::Return, Some(_)) => Exit::End,
            (Kind::Return, None) => {
                let moves: Vec<Move> = (LINK..).zip(srcs).map(|(number, from)| (self.register(number), from)).collect();
                access.reads = self.resources(moves.iter().map(|&(to, _)| to));
                self.shuffle(moves);
                Exit::Return { register: 0 }
            }
            _ if inst.is_call() => {
                let arguments: Vec<Move> =
                    (LINK + 1..).zip(srcs).map(|(number, from)| (self.register(number), from)).collect();
                let results: Vec<Move> = defs.zip(LINK + 1..).map(|(to, number)| (to, self.register(number))).collect();
                access.reads = self.resources(arguments.iter().map(|&(_, from)| from));
                access.kills = self.resources(results.iter().map(|&(to, _)| to));
                let (block, next) = (self.blocks.len(), self.blocks.len() + 1);
                self.calls.push(Call { block, arguments, results, clobbers: self.budget.clobbered_by(inst) });
                match inst.kind {
                    Kind::Call(callee) => Exit::Call { callee: callee.as_u32() as usize, next },
                    _ => Exit::Routine { register: 0, next },
                }
            }
            _ => return None,
        };
        Some((exit, access))
    }

    /// Moves a call's arguments and results, and whatever it would overwrite. Returns the registers that it keeps.
    fn call(&mut self, Call { block, mut arguments, mut results, clobbers }: Call) -> Result<u64, Error> {
        let version = self.version;
        let file = |number: u32| resource(Place::numbered(number, version), version);
        let live = self.blocks[block + 1].live_in & !self.blocks[block].exit_access.kills;
        let link = self.register(LINK);
        let reads = self.resources(arguments.iter().map(|&(to, _)| to).chain([link]));
        let lost = members(clobbers).fold(reads, |all, number| all | file(number));
        let mut kept = live & !lost & members(first(self.budget.registers)).map(file).sum::<Resources>();
        // The spiller has left enough of them.
        let mut shelters = (0..self.budget.registers).filter(|&number| file(number) & (live | lost) == 0);
        for exposed in members(live & lost) {
            let shelter = shelters.next().ok_or_else(|| Error::Allocation("no register survives a call".into()))?;
            kept |= file(shelter);
            let (exposed, shelter) = (Place::File(exposed as u8), self.register(shelter));
            arguments.push((shelter, exposed));
            results.push((exposed, shelter));
        }
        self.clobbers |= clobbers;
        self.origin = self.blocks[block].origin;
        self.shuffle(arguments);
        self.add(Op::uniform(link, RETURN_LINK), Cause::Branch);
        self.blocks[block].ops.append(&mut self.words);
        self.blocks[block].exit_access = Usage { reads, writes: lost | FLAGS, kills: lost | FLAGS };
        self.shuffle(results);
        self.blocks[block + 1].ops.splice(0..0, self.words.drain(..));
        Ok(kept as u64)
    }
}

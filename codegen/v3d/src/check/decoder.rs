//! What V3D's words do to symbolic values.

use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type};
use quadrille_qpu_asm::v3d::{
    self, Branch, BranchCond, Cond, Dest, Flag, Flags, Input, Instruction, Magic, Operation, Signals, Source, Target,
    UniformTarget, Unpack, Version,
};
use quadrille_qpu_asm::{BRANCH_DELAY_SLOTS, END_DELAY_SLOTS, LANES};
use quadrille_regalloc::check::{self, Checked, Location, Op, Term, Terms, Transfer};

use super::memory::{self, CHANNELS, Results, Tmu};
use super::stream::{self, CODE_ADDRESS, Position, Stream};
use crate::frame::{SLOT_BYTES, YIELD_BLOCKS};
use crate::mir::{Alu, Operand, Relation, Sfu, Spread, V3dOp};
use crate::op::Place;
use crate::{Code, Options, allocatable, special_function};

const FILE: Location = CHANNELS as Location;
const ACCUMULATORS: Location = FILE + 64;
const FLAG_A: Location = ACCUMULATORS + 6;
const FLAG_B: Location = FLAG_A + 1;
const FRAME_SLOTS: Location = FLAG_B + 1;

const NEGATED: Op = Op::Chip("neg", 0);
const FRAME: Op = Op::Chip("frame", 0);

type Machine = check::Machine<Pending>;

#[derive(Clone, Default, PartialEq)]
pub struct Pending {
    stream: Position,
    /// Where the stream goes if the last branch is taken.
    stream_target: Option<usize>,
    tmu: Tmu,
    /// The inputs of a `multop` that no `umul24` has followed.
    multop: Option<[Term; 2]>,
    /// How many words are left until a thread switch, and whether that ends the thread.
    switch: Option<(usize, bool)>,
    has_passed_last_switch: bool,
    /// The frame's register holds the frame's address.
    has_frame: bool,
}

pub struct Decoder<'a> {
    words: &'a [Instruction],
    code: &'a Code,
    stream: Stream<'a>,
    version: Version,
    frame: Option<Source>,
    /// The first word of the code that yields and resumes.
    yields_from: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(words: &'a [Instruction], code: &'a Code, &Options { version, threads, .. }: &Options) -> Self {
        let frame = match Place::numbered(allocatable(version, threads) - 1, version) {
            Place::File(number) if code.frame_bytes > 0 => Some(Source::File(number)),
            _ => None,
        };
        let own = code.blocks.iter().rev().skip(if code.resume.is_some() { YIELD_BLOCKS } else { 0 });
        let yields_from = own.map(|block| block.words as usize).sum();
        Self { words, code, stream: Stream::new(&code.uniforms), version, frame, yields_from }
    }
}

fn arithmetic(op: v3d::Op) -> Option<Alu> {
    use v3d::Op::*;
    Some(match op {
        Mov => Alu::Move,
        FAdd | FAddNf => Alu::FAdd,
        FSub => Alu::FSub,
        FMul => Alu::FMul,
        FMov => Alu::Move,
        VfPack => Alu::Narrow,
        VfMul => Alu::HalfMul,
        FMin => Alu::FMin,
        FMax => Alu::FMax,
        FFloor => Alu::Floor,
        FCeil => Alu::Ceil,
        FTrunc => Alu::Trunc,
        FRound => Alu::Rint,
        FToIz => Alu::FToI,
        FToUz => Alu::FToU,
        IToF => Alu::IToF,
        UToF => Alu::UToF,
        Add => Alu::Add,
        Sub => Alu::Sub,
        Shr => Alu::Shr,
        Asr => Alu::Asr,
        Ror => Alu::Ror,
        Shl => Alu::Shl,
        Min => Alu::Min,
        Max => Alu::Max,
        UMin => Alu::UMin,
        UMax => Alu::UMax,
        And => Alu::And,
        Or => Alu::Or,
        Xor => Alu::Xor,
        Not => Alu::Not,
        Clz => Alu::Clz,
        _ => return None,
    })
}

fn flag(terms: &mut Terms, flag: Flag, op: v3d::Op, [a, b]: [Term; 2], result: Term) -> Term {
    match (flag, op) {
        (Flag::Zero, v3d::Op::FCmp) => terms.holds(Relation::FloatEqual, a, b),
        (Flag::Negative, v3d::Op::FCmp) => terms.holds(Relation::FloatLess, a, b),
        (Flag::Carry, v3d::Op::FCmp) => terms.holds(Relation::FloatAtMost, a, b),
        (Flag::Zero, _) => terms.holds(Relation::Zero(Alu::Move), result, result),
        (Flag::Negative, _) => terms.holds(Relation::Negative(Alu::Move), result, result),
        (Flag::Carry, v3d::Op::Add) => terms.holds(Relation::Carries, a, b),
        (Flag::Carry, v3d::Op::Sub) => terms.holds(Relation::UnsignedLess, a, b),
        (Flag::Carry, v3d::Op::Min) => terms.holds(Relation::SignedLess, b, a),
        (Flag::Carry, _) => terms.leaf(Op::Junk),
    }
}

fn location(register: Source) -> Option<Location> {
    match register {
        Source::File(number) => Some(FILE + Location::from(number)),
        Source::Acc(number) => Some(ACCUMULATORS + Location::from(number)),
        Source::Small(_) => None,
    }
}

/// What one ALU computes, and the lanes that it writes.
struct Outcome {
    operation: Operation,
    inputs: [Term; 2],
    value: Term,
    guard: Option<Term>,
}

/// One word as it runs. All its reads come before all its writes.
struct Step<'a> {
    decoder: &'a Decoder<'a>,
    terms: &'a mut Terms,
    machine: &'a mut Machine,
}

impl Step<'_> {
    fn get(&mut self, location: Location) -> Term {
        self.machine.get(self.terms, location)
    }

    fn lose(&mut self, locations: std::ops::Range<Location>) {
        locations.for_each(|location| self.machine.set(location, self.terms.leaf(Op::Junk)));
    }

    fn read(&mut self, source: Source) -> Term {
        match (source, location(source)) {
            _ if Some(source) == self.decoder.frame && self.machine.pending.has_frame => self.terms.leaf(FRAME),
            (Source::Small(word), _) => self.terms.constant(word),
            (_, location) => self.get(location.unwrap_or_default()),
        }
    }

    fn input(&mut self, Input { source, unpack }: Input) -> Term {
        let (word, magnitude) = (self.read(source), self.terms.constant(u32::MAX >> 1));
        match unpack {
            Unpack::None => word,
            Unpack::Abs => self.terms.alu(Alu::And, word, magnitude),
            Unpack::Low | Unpack::High => {
                let count = self.terms.constant(16);
                let half = if unpack == Unpack::Low { word } else { self.terms.alu(Alu::Shr, word, count) };
                self.terms.alu(Alu::Widen, half, half)
            }
            _ => self.terms.leaf(Op::Junk),
        }
    }

    /// What a register holds after a float is packed into one half of it.
    fn packed(&mut self, Operation { dest, pack, .. }: Operation, float: Term) -> Term {
        let junk = self.terms.leaf(Op::Junk);
        let old = dest.register().map_or(junk, |register| self.read(register));
        let mut halves =
            if let (Op::Alu(Alu::Narrow), &[low, high]) = self.terms.parts(old) { [low, high] } else { [junk; 2] };
        halves[usize::from(pack == v3d::Pack::High)] = float;
        self.terms.alu(Alu::Narrow, halves[0], halves[1])
    }

    fn uniform(&mut self) -> Checked<Term> {
        self.decoder.stream.read(self.terms, &mut self.machine.pending.stream)
    }

    fn rotated_down(&mut self, value: Term, by: Term) -> Term {
        let up = match self.terms.parts(by) {
            (NEGATED, &[up]) => up,
            (Op::Const(down), _) => self.terms.constant(down.wrapping_neg() % LANES as u32),
            _ => return self.terms.leaf(Op::Junk),
        };
        self.terms.make(Op::Rotate, &[value, up])
    }

    fn compute(&mut self, operation: Operation) -> Outcome {
        let inputs @ [a, b] = operation.inputs.map(|input| self.input(input));
        let value = match operation.op {
            v3d::Op::Or if operation.inputs[0] == operation.inputs[1] => a,
            op if let Some(op) = arithmetic(op) => self.terms.alu(op, a, b),
            op if let Some(function) = Sfu::ALL.into_iter().find(|&own| special_function(own) == op) => {
                self.terms.make(Op::Sfu(function), &[a])
            }
            v3d::Op::UMul24 => match self.machine.pending.multop.take() {
                None => self.terms.alu(Alu::Mul24, a, b),
                Some(earlier) => {
                    let [a, b] = [0, 1].map(|i| self.terms.make(Op::Twice, &[earlier[i], inputs[i]]));
                    self.terms.alu(Alu::Mul, a, b)
                }
            },
            v3d::Op::Eidx => self.terms.leaf(Op::Lane),
            v3d::Op::Neg => self.terms.make(NEGATED, &[a]),
            v3d::Op::Rot => self.rotated_down(a, b),
            v3d::Op::Shuffle if self.terms.spread(b) == Spread::Uniform => {
                let rotated = self.rotated_down(a, b);
                self.terms.broadcast(rotated)
            }
            op => {
                self.machine.pending.multop = (op == v3d::Op::MulTop).then_some(inputs).or(self.machine.pending.multop);
                self.terms.leaf(Op::Junk)
            }
        };
        let value = if operation.pack == v3d::Pack::None { value } else { self.packed(operation, value) };
        let guard = match operation.flags {
            Flags::If(cond) => {
                let flag = self.get(if matches!(cond, Cond::IfA | Cond::IfNotA) { FLAG_A } else { FLAG_B });
                Some(self.terms.is(flag, matches!(cond, Cond::IfA | Cond::IfB)))
            }
            _ => None,
        };
        Outcome { operation, inputs, value, guard }
    }

    fn rotate(&mut self, outcome: Outcome, rotate: v3d::Rotate) -> Outcome {
        let by = match rotate {
            v3d::Rotate::By(lanes) => self.terms.constant(lanes.into()),
            v3d::Rotate::ByR5 => self.read(Source::Acc(5)),
        };
        let is_whole = outcome.operation.sources().all(|source| matches!(source, Source::Acc(_)));
        Outcome {
            value: self.terms.make(if is_whole { Op::Rotate } else { Op::Junk }, &[outcome.value, by]),
            ..outcome
        }
    }

    fn with_tokens(&mut self, run: impl FnOnce(&mut Terms, &mut [Term]) -> Results) -> Results {
        let mut tokens: [Term; CHANNELS] = std::array::from_fn(|channel| self.get(channel as Location));
        let results = run(self.terms, &mut tokens);
        (0..).zip(tokens).for_each(|(channel, token)| self.machine.set(channel, token));
        results
    }

    /// Does as the operation does, on these operands instead of its own.
    fn perform(&mut self, op: V3dOp, operands: &[Term]) -> Term {
        self.with_tokens(|terms, tokens| memory::meaning(terms, tokens, &op, None, operands))[0]
    }

    /// Each lane's word in the first slot of this thread's frame.
    fn frame_address(&mut self) -> Term {
        let terms = &mut *self.terms;
        let [slots, lanes, bytes] =
            [self.decoder.code.frame_bytes / SLOT_BYTES, LANES.ilog2(), 2].map(|word| terms.constant(word));
        let (lane, frames) = (terms.leaf(Op::Lane), stream::frames(terms));
        let steps = [(Alu::Mul24, slots), (Alu::Shl, lanes), (Alu::Add, lane), (Alu::Shl, bytes), (Alu::Add, frames)];
        steps.into_iter().fold(memory::payload(terms), |sum, (op, operand)| terms.alu(op, sum, operand))
    }

    fn frame_slot(&self, address: Term) -> Option<Location> {
        let offset = match self.terms.parts(address) {
            (FRAME, _) => 0,
            (Op::Alu(Alu::Add), &[frame, offset]) if self.terms.op(frame) == FRAME => self.terms.constant_of(offset)?,
            _ => return None,
        };
        (offset < self.decoder.code.frame_bytes && offset % SLOT_BYTES == 0)
            .then_some(FRAME_SLOTS + offset / SLOT_BYTES)
    }

    fn look_up(&mut self, address: Term, guard: Option<Term>) -> Checked<()> {
        let (lookup, mut operands) = self.machine.pending.tmu.next_lookup()?;
        let results = match (self.frame_slot(address), lookup, guard) {
            (Some(slot), Lookup { access: Access::Load, kind: Type::Word, .. }, None) => [self.get(slot)][..].into(),
            (Some(slot), Lookup { access: Access::Store, kind: Type::Word, .. }, None) => {
                self.machine.set(slot, operands[0]);
                Results::new()
            }
            _ => {
                operands.insert(0, address);
                self.with_tokens(|terms, tokens| memory::look_up(terms, tokens, lookup, guard, &operands))
            }
        };
        self.machine.pending.tmu.results.extend(results);
        Ok(())
    }

    fn keep(&mut self, register: Source, mut value: Term, guard: Option<Term>) {
        if let Some(guard) = guard {
            let old = self.read(register);
            value = self.terms.select(guard, value, old);
        }
        if Some(register) == self.decoder.frame {
            self.machine.pending.has_frame = value == self.frame_address();
        }
        location(register).into_iter().for_each(|location| self.machine.set(location, value));
    }

    fn write(&mut self, dest: Dest, value: Term, guard: Option<Term>) -> Checked<()> {
        if let Some(register) = dest.register() {
            let value = match dest {
                Dest::Magic(Magic::R5Rep | Magic::Rep) => self.terms.broadcast(value),
                Dest::Magic(Magic::R5 | Magic::Quad) if self.terms.spread(value) != Spread::Uniform => {
                    self.terms.leaf(Op::Junk)
                }
                _ => value,
            };
            self.keep(register, value, guard);
            return Ok(());
        }
        match (dest, guard) {
            (Dest::NONE, _) => {}
            (Dest::Magic(Magic::TmuA), _) => self.look_up(value, guard)?,
            (Dest::Magic(Magic::TmuAU), _) => {
                let configs = self.uniform()?;
                let configs = self.terms.constant_of(configs).ok_or("a lookup's configuration is no constant")?;
                self.machine.pending.tmu.configs = configs.to_be_bytes().into();
                self.look_up(value, guard)?;
            }
            (Dest::Magic(Magic::TmuD), None) => self.machine.pending.tmu.data.push(value),
            (Dest::Magic(Magic::UnifA), None) => _ = self.perform(V3dOp::UniformSeek(Operand::UNDEFINED), &[value]),
            (Dest::Magic(Magic::SyncB), None) => _ = self.perform(V3dOp::Barrier, &[]),
            _ => return Err(format!("{dest:?} is written")),
        }
        Ok(())
    }

    fn finish(&mut self, Outcome { operation, inputs, value, guard }: Outcome) -> Checked<()> {
        let old = self.get(FLAG_A);
        match operation.flags {
            Flags::None | Flags::If(_) => {}
            Flags::Push(kind) => {
                self.machine.set(FLAG_B, old);
                self.machine.set(FLAG_A, flag(self.terms, kind, operation.op, inputs, value));
            }
            Flags::Update { nor, inverted, flag: kind } => {
                let new = flag(self.terms, kind, operation.op, inputs, value);
                let both = [self.terms.is(old, !nor), self.terms.is(new, inverted == nor)];
                self.machine.set(FLAG_A, self.terms.make(Op::Both, &both));
            }
        }
        self.write(operation.dest, value, guard)
    }

    /// Returns whether the thread ends.
    fn alu(&mut self, alu: v3d::Alu) -> Checked<bool> {
        let add = alu.add.map(|add| self.compute(add));
        let mul = alu.mul.map(|mul| {
            let outcome = self.compute(mul);
            match alu.rotate {
                Some(rotate) => self.rotate(outcome, rotate),
                None => outcome,
            }
        });
        for signal in (alu.signals - Signals::THRSW).iter() {
            let results = &mut self.machine.pending.tmu.results;
            let value = match signal {
                Signals::LDTMU if !results.is_empty() => results.remove(0),
                Signals::LDUNIF | Signals::LDUNIFRF => self.uniform()?,
                Signals::LDUNIFA | Signals::LDUNIFARF => self.perform(V3dOp::UniformRead, &[]),
                _ => return Err(format!("{signal:?} has nothing to load")),
            };
            if Signals::WITH_DEST.contains(signal) {
                self.write(alu.signal_dest, value, None)?;
            } else {
                self.keep(self.decoder.version.broadcast_register(), value, None);
            }
        }
        add.into_iter().chain(mul).try_for_each(|outcome| self.finish(outcome))?;
        Ok(self.count_down(alu.signals.contains(Signals::THRSW)))
    }

    /// Two `thrsw` in a row mark the last switch, and the next ends the thread. Returns whether it has.
    fn count_down(&mut self, signals: bool) -> bool {
        let pending = &mut self.machine.pending;
        match pending.switch {
            Some((1, ends)) => {
                (pending.switch, pending.multop) = (None, None);
                self.lose(ACCUMULATORS..FLAG_A);
                return ends;
            }
            Some((left, ends)) => {
                pending.switch = Some((left - 1, ends));
                pending.has_passed_last_switch |= signals;
            }
            None if signals => pending.switch = Some((END_DELAY_SLOTS, pending.has_passed_last_switch)),
            None => {}
        }
        false
    }

    fn branch(&mut self, branch: Branch, word: usize) -> Checked<Option<Transfer>> {
        self.count_down(false);
        let (target, after) = (branch.target_index(word), word + 1 + BRANCH_DELAY_SLOTS);
        self.machine.pending.stream_target = match (branch.uniforms, branch.cond) {
            (None, _) => None,
            (Some(UniformTarget::Relative), _) => {
                Some(self.decoder.stream.read_target(self.terms, &mut self.machine.pending.stream)?)
            }
            // The first half of a return moves only the stream.
            (Some(UniformTarget::File(link)), BranchCond::Always) if target == Some(after) => {
                self.machine.pending.stream = Position::Link(self.read(Source::File(link)));
                return Ok(None);
            }
            _ => return Err("the branch moves the uniforms in an unknown way".into()),
        };
        let (set, all) = match (branch.cond, branch.target, target) {
            (BranchCond::Always, Target::File(link), _) if self.machine.pending.stream == Position::Returned => {
                let address = self.read(Source::File(link));
                let (CODE_ADDRESS, &[link]) = self.terms.parts(address) else {
                    return Err("a return goes elsewhere than its link says".into());
                };
                return Ok(Some(Transfer::Return(link)));
            }
            (BranchCond::Always, _, Some(target)) if target >= self.decoder.yields_from => {
                return Ok(Some(Transfer::Routine(self.terms.leaf(Op::Address(target)))));
            }
            (BranchCond::Always, _, Some(target)) => {
                // Only a call has its return address among the uniforms.
                let calls = self.decoder.stream.after_return_to(after) != Position::Returned;
                return Ok(Some(if calls { Transfer::Call(target) } else { Transfer::Jump(target) }));
            }
            // A thread that has ended does not resume. That path is no part of the machine IR.
            (BranchCond::FirstSet, ..) if word >= self.decoder.yields_from => return Ok(None),
            (BranchCond::AllSet, ..) => (true, true),
            (BranchCond::AllClear, ..) => (false, true),
            (BranchCond::AnySet, ..) => (true, false),
            (BranchCond::AnyClear, ..) => (false, false),
            _ => return Err("the branch is of an unknown kind".into()),
        };
        let (flag, target) = (self.get(FLAG_A), target.ok_or("the branch has no known target")?);
        Ok(Some(Transfer::Branch { predicate: self.terms.is(flag, set), all, target }))
    }

    fn run(&mut self, word: usize) -> Checked<Option<Transfer>> {
        match *self.decoder.words.get(word).ok_or("the code runs past its end")? {
            Instruction::Alu(alu) => Ok(self.alu(alu)?.then_some(Transfer::End)),
            Instruction::Branch(branch) => self.branch(branch, word),
        }
    }

    /// Runs straight-line code, and returns how it ends.
    fn run_from(&mut self, mut word: usize) -> Checked<(Transfer, usize)> {
        loop {
            word += 1;
            if let Some(transfer) = self.run(word - 1)? {
                return Ok((transfer, word));
            }
        }
    }

    fn start_thread(&mut self, uniform: usize) {
        self.machine.pending = Pending { stream: Position::At(uniform), ..Pending::default() };
        self.lose(FILE..FRAME_SLOTS);
        let payload = memory::payload(self.terms);
        self.keep(Source::File(self.decoder.version.payload_registers()[0]), payload, None);
    }
}

impl check::Decoder for Decoder<'_> {
    type Op = V3dOp;
    type Pending = Pending;

    const CHANNELS: usize = CHANNELS;
    const DELAY_SLOTS: usize = BRANCH_DELAY_SLOTS;

    fn meaning(&self, terms: &mut Terms, tokens: &mut [Term], op: check::Applied<V3dOp>) -> Results {
        memory::meaning(terms, tokens, op.op, op.guard, op.operands)
    }

    fn start(&self, terms: &mut Terms, machine: &mut Machine) {
        Step { decoder: self, terms, machine }.start_thread(0);
    }

    fn run(&self, terms: &mut Terms, machine: &mut Machine, word: usize) -> Checked<Option<Transfer>> {
        Step { decoder: self, terms, machine }.run(word)
    }

    /// A yield: it runs the code that saves the registers, and then in a new thread the code that resumes.
    fn run_routine(&self, terms: &mut Terms, machine: &mut Machine, address: Term, after: usize) -> Checked<()> {
        let mut step = Step { decoder: self, terms, machine };
        let (Op::Address(target), Some(resume)) = (step.terms.op(address), self.code.resume) else {
            return Err("a branch leaves the program".into());
        };
        let (Transfer::End, _) = step.run_from(target)? else { return Err("a yield does not end its thread".into()) };
        step.perform(V3dOp::Yield, &[]);
        step.start_thread(resume.uniform as usize);
        match step.run_from(resume.word as usize)? {
            (Transfer::Return(link), slots) if step.terms.op(link) == Op::Address(after) => {
                (slots..slots + BRANCH_DELAY_SLOTS).try_for_each(|word| step.run(word).map(drop))?;
                self.return_to(&mut step.machine.pending, after);
                Ok(())
            }
            _ => Err("a thread resumes elsewhere than it yielded".into()),
        }
    }

    fn take_branch(&self, pending: &mut Pending) {
        pending.stream = pending.stream_target.take().map_or(pending.stream, Position::At);
    }

    fn return_to(&self, pending: &mut Pending, word: usize) {
        pending.stream = self.stream.after_return_to(word);
    }

    fn settle(&self, pending: &mut Pending) -> Checked<()> {
        pending.stream_target = None;
        pending.tmu.settle()?;
        match pending {
            Pending { multop: Some(_), .. } => Err("a product is left unfinished".into()),
            Pending { stream: Position::Link(_), .. } => Err("a return is left unfinished".into()),
            Pending { has_frame: false, .. } if self.frame.is_some() => Err("the frame's address is lost".into()),
            _ => Ok(()),
        }
    }

    fn is_same_word(&self, first: usize, second: usize) -> bool {
        self.words.get(first) == self.words.get(second)
    }

    fn name(&self, location: Location) -> String {
        match location {
            ..FILE => "the order of effects".into(),
            FILE..ACCUMULATORS => format!("rf{}", location - FILE),
            ACCUMULATORS..FLAG_A => format!("r{}", location - ACCUMULATORS),
            FLAG_A..FRAME_SLOTS => "a flag".into(),
            _ => format!("frame slot {}", location - FRAME_SLOTS),
        }
    }
}

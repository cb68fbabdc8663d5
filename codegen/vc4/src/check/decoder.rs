//! What the VideoCore IV's words do to symbolic values.

use quadrille_qpu_asm::{self as asm, AddOp, Dest, Flag, Immediate, Input, Instruction, MulOp, Source, Unpack, Write};
use quadrille_regalloc::check::{self, Checked, Location, Op, Term, Terms, Transfer};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::{self, CHANNELS, Machine, Pending, Units};
use crate::mir::{Alu, Relation, Sfu, Vc4Op, special_function};
use crate::registers::Register;

const FILE_A: Location = CHANNELS as Location;
const FILE_B: Location = FILE_A + 32;
const ACCUMULATORS: Location = FILE_B + 32;
const R4: Location = ACCUMULATORS + 4;
const R5: Location = ACCUMULATORS + 5;
const FLAGS: Location = ACCUMULATORS + 6;
pub const SPILL_ROWS: Location = FLAGS + 3;
pub const SPILL_RAM: Location = SPILL_ROWS + asm::setup::VPM_ROWS;

pub struct Decoder {
    pub words: Vec<Instruction>,
    /// The parameter that the host puts in a word.
    pub parameters: FxHashMap<usize, u32>,
    /// The registers that address spill memory throughout. If there is none, they may hold values.
    pub bases: &'static [Register],
}

/// What one ALU computes.
struct Outcome {
    write: Write,
    value: Term,
    carry: Term,
}

fn add_op(op: AddOp) -> Alu {
    match op {
        AddOp::FAdd => Alu::FAdd,
        AddOp::FSub => Alu::FSub,
        AddOp::FMin => Alu::FMin,
        AddOp::FMax => Alu::FMax,
        AddOp::FMinAbs => Alu::FMinAbs,
        AddOp::FMaxAbs => Alu::FMaxAbs,
        AddOp::FToI => Alu::FToI,
        AddOp::IToF => Alu::IToF,
        AddOp::Add => Alu::Add,
        AddOp::Sub => Alu::Sub,
        AddOp::Shr => Alu::Shr,
        AddOp::Asr => Alu::Asr,
        AddOp::Ror => Alu::Ror,
        AddOp::Shl => Alu::Shl,
        AddOp::Min => Alu::Min,
        AddOp::Max => Alu::Max,
        AddOp::And => Alu::And,
        AddOp::Or => Alu::Or,
        AddOp::Xor => Alu::Xor,
        AddOp::Not => Alu::Not,
        AddOp::Clz => Alu::Clz,
        AddOp::V8AddSat => Alu::V8AddSat,
        AddOp::V8SubSat => Alu::V8SubSat,
    }
}

fn mul_op(op: MulOp) -> Option<Alu> {
    Some(match op {
        MulOp::FMul => Alu::FMul,
        MulOp::Mul24 => Alu::Mul24,
        MulOp::V8Min => Alu::V8Min,
        MulOp::V8Max => Alu::V8Max,
        MulOp::V8AddSat => Alu::V8AddSat,
        MulOp::V8SubSat => Alu::V8SubSat,
        MulOp::V8Mul => return None,
    })
}

fn carry(terms: &mut Terms, op: AddOp, [a, b]: [Term; 2]) -> Term {
    match op {
        AddOp::Add => terms.holds(Relation::Carries, a, b),
        AddOp::Sub => terms.holds(Relation::UnsignedLess, a, b),
        AddOp::Min | AddOp::Max => terms.holds(Relation::SignedLess, b, a),
        AddOp::FMin | AddOp::FMax => terms.holds(Relation::FlushedLess, b, a),
        AddOp::FMinAbs | AddOp::FMaxAbs => terms.holds(Relation::MagnitudeLess, b, a),
        AddOp::Shr if terms.constant_of(b) == Some(1) => terms.holds(Relation::Odd, a, a),
        _ => terms.leaf(Op::Junk),
    }
}

fn unpacked(terms: &mut Terms, alu: &asm::Alu, unpack: Unpack, word: Term) -> Term {
    let part = match unpack {
        Unpack::None => return word,
        Unpack::ReplicateByte3 => return terms.leaf(Op::Junk),
        _ if alu.unpacks_to_float() => return terms.leaf(Op::Junk),
        Unpack::Half0 => Alu::Half(0),
        Unpack::Half1 => Alu::Half(1),
        Unpack::Byte0 => Alu::Byte(0),
        Unpack::Byte1 => Alu::Byte(1),
        Unpack::Byte2 => Alu::Byte(2),
        Unpack::Byte3 => Alu::Byte(3),
    };
    terms.alu(part, word, word)
}

/// One word as it runs. All its reads come before all its writes.
struct Step<'a> {
    terms: &'a mut Terms,
    machine: &'a mut Machine,
    bases: &'a [Register],
}

impl Step<'_> {
    fn units(&mut self) -> Units<'_> {
        Units { terms: self.terms, machine: self.machine }
    }

    fn get(&mut self, location: Location) -> Term {
        self.machine.get(self.terms, location)
    }

    fn flag(&mut self, flag: Flag, set: bool) -> Term {
        let flag = self.get(FLAGS + flag as Location);
        self.terms.is(flag, set)
    }

    fn read(&mut self, source: Source) -> Checked<Term> {
        Ok(match source {
            _ if let Some(base) = self.bases.iter().position(|base| base.source() == source) => {
                if self.machine.pending.has_base[base] {
                    memory::spill_base(self.terms, base)
                } else {
                    self.terms.leaf(Op::Junk)
                }
            }
            Source::A(number) => self.get(FILE_A + Location::from(number)),
            Source::B(number) => self.get(FILE_B + Location::from(number)),
            Source::Acc(number) => self.get(ACCUMULATORS + Location::from(number)),
            Source::Small(small) => self.terms.constant(small.bits()),
            Source::Lane => self.terms.leaf(Op::Lane),
            _ => self.units().read(source)?,
        })
    }

    fn alu(&mut self, alu: &asm::Alu) -> Checked<[Option<Outcome>; 2]> {
        let mut read = SmallVec::<[(Source, Term); 6]>::new();
        for source in alu.sources() {
            if read.iter().all(|earlier| earlier.0 != source) {
                read.push((source, self.read(source)?));
            }
        }
        let junk = self.terms.leaf(Op::Junk);
        let operate = |terms: &mut Terms, op: Option<Alu>, inputs: [Input; 2]| {
            let [a, b] = inputs.map(|input| {
                let word = read.iter().find(|read| read.0 == input.source).map_or(junk, |read| read.1);
                unpacked(terms, alu, input.unpack, word)
            });
            let value = match (op, inputs[0] == inputs[1]) {
                (Some(Alu::Or | Alu::V8Min), true) => a,
                (Some(op), is_twice) if is_twice || !op.is_unary() => terms.alu(op, a, b),
                _ => junk,
            };
            (value, [a, b])
        };
        let add = alu.add.map(|add| {
            let (value, inputs) = operate(self.terms, Some(add_op(add.op)), add.inputs);
            Outcome { write: add.write, value, carry: carry(self.terms, add.op, inputs) }
        });
        let mul = alu.mul.map(|mul| {
            let (value, _) = operate(self.terms, mul_op(mul.op), mul.inputs);
            let by = alu.rotate.map(|rotate| match rotate {
                asm::Rotate::By(lanes) => self.terms.constant(lanes.into()),
                asm::Rotate::ByR5 => self.get(R5),
            });
            let rotated = |by| if alu.rotates_fully() { self.terms.make(Op::Rotate, &[value, by]) } else { junk };
            Outcome { write: mul.write, value: by.map_or(value, rotated), carry: junk }
        });
        Ok([add, mul])
    }

    fn keep(&mut self, location: Location, value: Term, guard: Option<Term>) {
        let old = guard.map(|guard| (guard, self.get(location)));
        self.machine.set(location, old.map_or(value, |(guard, old)| self.terms.select(guard, value, old)));
    }

    fn write(&mut self, write: Write, value: Term, guard: Option<Term>) -> Checked<()> {
        let value = if write.pack == asm::Pack::None { value } else { self.terms.leaf(Op::Junk) };
        match write.dest {
            dest if let Some(base) = self.bases.iter().position(|base| base.dest() == dest) => {
                if guard.is_some() || value != memory::spill_base(self.terms, base) {
                    return Err("the address of spill memory is overwritten".into());
                }
                self.machine.pending.has_base[base] = true;
            }
            Dest::None | Dest::Interrupt => {}
            Dest::A(number) => self.keep(FILE_A + Location::from(number), value, guard),
            Dest::B(number) => self.keep(FILE_B + Location::from(number), value, guard),
            Dest::Acc(number) => self.keep(ACCUMULATORS + Location::from(number), value, guard),
            dest if guard.is_some() => return Err(format!("{dest:?} is written conditionally")),
            Dest::R5Broadcast => self.machine.set(R5, self.terms.broadcast(value)),
            Dest::Sfu(function) => {
                let function = Sfu::ALL.into_iter().find(|&own| special_function(own) == function);
                self.machine.set(R4, self.terms.make(function.map_or(Op::Junk, Op::Sfu), &[value]));
            }
            dest => self.units().write(dest, value)?,
        }
        Ok(())
    }

    fn finish(&mut self, outcomes: [Option<Outcome>; 2], mut sets_flags: bool) -> Checked<()> {
        let guarded = outcomes.map(|outcome| {
            let outcome = outcome.filter(|outcome| outcome.write.cond != asm::Cond::Never)?;
            Some((outcome.write.cond.test().map(|(flag, set)| self.flag(flag, set)), outcome))
        });
        for (guard, Outcome { write, value, carry }) in guarded.into_iter().flatten() {
            self.write(write, value, guard)?;
            if std::mem::take(&mut sets_flags) {
                let [zero, negative] =
                    [Relation::Zero, Relation::Negative].map(|is| self.terms.holds(is(Alu::Move), value, value));
                (FLAGS..).zip([zero, negative, carry]).for_each(|(flag, value)| self.keep(flag, value, guard));
            }
        }
        Ok(())
    }

    fn lose(&mut self, locations: impl IntoIterator<Item = Location>) {
        locations.into_iter().for_each(|location| self.machine.set(location, self.terms.leaf(Op::Junk)));
    }

    fn branch(&mut self, branch: asm::Branch, word: usize) -> Checked<Transfer> {
        let links = branch.links == [Register::LINK.dest(), Dest::None];
        let transfer = match (branch.cond.test(), branch.target(word), branch.register) {
            _ if !links && branch.links != [Dest::None; 2] => None,
            (Some((flag, set, all)), Some(target), _) if !links => {
                Some(Transfer::Branch { predicate: self.flag(flag, set), all, target })
            }
            (None, Some(target), _) => Some(if links { Transfer::Call(target) } else { Transfer::Jump(target) }),
            (None, None, Some(register)) if !branch.relative && branch.offset == 0 => {
                let address = self.read(Source::A(register))?;
                Some(if links { Transfer::Routine(address) } else { Transfer::Return(address) })
            }
            _ => None,
        };
        let after = self.terms.leaf(Op::Address(word + 1 + asm::BRANCH_DELAY_SLOTS));
        self.write(branch.links[0].into(), after, None)?;
        self.lose((FLAGS..SPILL_ROWS).filter(|_| branch.sets_flags()));
        transfer.ok_or_else(|| "the branch is of an unknown kind".into())
    }
}

impl check::Decoder for Decoder {
    type Op = Vc4Op;
    type Pending = Pending;

    const CHANNELS: usize = CHANNELS;
    const DELAY_SLOTS: usize = asm::BRANCH_DELAY_SLOTS;

    fn prologue(&self, terms: &mut Terms, tokens: &mut [Term]) {
        Register::SPILL_BASES.iter().for_each(|_| _ = memory::meaning(terms, tokens, &Vc4Op::UniformRead, &[], 1));
    }

    fn meaning(&self, terms: &mut Terms, tokens: &mut [Term], op: check::Applied<Vc4Op>) -> SmallVec<[Term; 4]> {
        memory::meaning(terms, tokens, op.op, op.operands, op.results)
    }

    fn run(&self, terms: &mut Terms, machine: &mut Machine, word: usize) -> Checked<Option<Transfer>> {
        let mut step = Step { terms, machine, bases: self.bases };
        match self.words[word] {
            Instruction::Branch(branch) => return step.branch(branch, word).map(Some),
            Instruction::Load(load) => {
                let value = step.terms.leaf(match (self.parameters.get(&word), load.value) {
                    (Some(&number), Immediate::Word(0)) => Op::Parameter(number),
                    (None, Immediate::Word(bits)) => Op::Const(bits),
                    _ => Op::Junk,
                });
                let carry = step.terms.leaf(Op::Junk);
                step.finish(load.writes.map(|write| Some(Outcome { write, value, carry })), load.set_flags)?;
            }
            Instruction::Alu(alu) => {
                let outcomes = step.alu(&alu)?;
                if let Some(unit) = alu.signal.tmu() {
                    let result = step.units().take_lookup(unit)?;
                    step.machine.set(R4, result);
                }
                step.finish(outcomes, alu.set_flags)?;
                return Ok((alu.signal == asm::Signal::End).then_some(Transfer::End));
            }
        }
        Ok(None)
    }

    fn run_routine(&self, terms: &mut Terms, machine: &mut Machine, address: Term, _: usize) -> Checked<()> {
        let mut step = Step { terms, machine, bases: self.bases };
        step.units().call_routine(address);
        step.lose((ACCUMULATORS..SPILL_ROWS).chain([FILE_A + Location::from(Register::LINK.index)]));
        Ok(())
    }

    fn settle(&self, pending: &mut Pending) -> Checked<()> {
        pending.settle()
    }

    fn is_same_word(&self, first: usize, second: usize) -> bool {
        let word = |index| (self.words.get(index), self.parameters.get(&index));
        word(first) == word(second)
    }

    fn name(&self, location: Location) -> String {
        match location {
            ..FILE_A => "the order of effects".into(),
            FILE_A..FILE_B => format!("ra{}", location - FILE_A),
            FILE_B..ACCUMULATORS => format!("rb{}", location - FILE_B),
            ACCUMULATORS..FLAGS => format!("r{}", location - ACCUMULATORS),
            FLAGS..SPILL_ROWS => "a flag".into(),
            SPILL_ROWS..SPILL_RAM => format!("spill row {}", location - SPILL_ROWS),
            _ => format!("spill slot {}", location - SPILL_RAM),
        }
    }
}

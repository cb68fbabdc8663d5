//! The interpreter loop. All of it is inlined, so that it can be compiled once more for AVX2.

use super::lanes::whole_quads;
use super::uniforms::Stream;
use super::{Exit, Shared, Thread};
use crate::code::OPS_PER_LINE;
use crate::memory::Direction;
use crate::timing::{SLOT, Time};
use crate::v3d::code::Code;
use crate::v3d::error::{Checked, broken};
use crate::v3d::predecode::{Op, Step, reg};
use crate::v3d::{Rule, Waivers};
use crate::vector::{Reg, Vector};
use crate::{Memory, Sample, Stall};
use quadrille_qpu_asm::v3d::hazard::Due;
use quadrille_qpu_asm::v3d::{Branch, BranchCond, Cond, DeadLanes, Flags, Instruction, Rotate, Target, UniformTarget};
use quadrille_qpu_asm::{BRANCH_BASE, INSTRUCTION_BYTES};

/// How far past the horizon a loop that touches nothing shared may run.
const RUN_AHEAD: Time = 1024 * SLOT;

impl Thread {
    /// Touches what QPUs share only up to `horizon`. After a fault, a switch or the end, `pc` names the instruction.
    #[inline(always)]
    pub fn run(&mut self, horizon: Time, shared: &mut Shared, code: &mut Code, memory: &mut Memory) -> Checked<Exit> {
        loop {
            let (first, ready) = code.fetch(self.slice(), self.pc, self.time, &mut shared.caches.l2, memory);
            self.wait_until(ready, Stall::Instruction);
            for (op, index) in code.ops[first..=first | (OPS_PER_LINE - 1)].iter().zip(first..) {
                if op.is_shared && self.time > horizon {
                    return Ok(Exit::Yielded);
                }
                if !self.history.allows(&op.footprint) {
                    return self.hazard(op, shared);
                }
                if std::mem::replace(&mut self.written_late, op.writes_late) & op.reads != 0 {
                    self.wait_until(self.time + SLOT, Stall::Instruction);
                }
                for &step in &code.predecoder.steps[op.steps.start as usize..op.steps.end as usize] {
                    self.step(step, op, shared, code, memory)?;
                }
                (self.time, self.instructions) = (self.time + SLOT, self.instructions + 1);
                if shared.profile.is_some() {
                    self.sample(index, shared);
                }
                match self.history.push(&op.footprint) {
                    None => {}
                    Some(Due::Switch) => return Ok(Exit::Switched),
                    Some(Due::End) => return Ok(Exit::Ended),
                    Some(Due::Branch) => {
                        if let Some(target) = self.target.take() {
                            self.pc = target;
                            code.watch.note_jump(target);
                            if self.time > horizon + RUN_AHEAD {
                                return Ok(Exit::Yielded);
                            }
                            break;
                        }
                    }
                }
                self.advance();
            }
        }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.pc = self.pc.wrapping_add(INSTRUCTION_BYTES);
    }

    #[cold]
    fn hazard(&self, op: &Op, shared: &Shared) -> Checked<Exit> {
        let mut rules = self.history.broken(&op.instruction, shared.config.chip.version);
        rules.retain(|&rule| !shared.config.waivers.lifts(rule));
        broken(rules[0].into())
    }

    #[inline(never)]
    fn sample(&mut self, index: usize, shared: &mut Shared) {
        let Some(profile) = &mut shared.profile else { return };
        profile.resize(profile.len().max(index + 1), Sample::default());
        let (sample, traffic) = (&mut profile[index], shared.caches.l2.traffic);
        let before = std::mem::replace(&mut shared.profiled_traffic, traffic);
        let moved = |direction: Direction| traffic[direction as usize] - before[direction as usize];
        sample.address = self.pc;
        sample.instructions += 1;
        sample.stalls += self.stalls.since(&std::mem::replace(&mut self.profiled_stalls, self.stalls));
        sample.dram_read_bytes += moved(Direction::Read);
        sample.dram_written_bytes += moved(Direction::Write);
    }

    #[inline(always)]
    pub(super) fn lanes_where(&self, cond: Option<Cond>) -> u16 {
        match cond {
            None => u16::MAX,
            Some(Cond::IfA) => self.flags[0],
            Some(Cond::IfB) => self.flags[1],
            Some(Cond::IfNotA) => !self.flags[0],
            Some(Cond::IfNotB) => !self.flags[1],
        }
    }

    #[inline(always)]
    fn step(&mut self, step: Step, op: &Op, shared: &mut Shared, code: &Code, memory: &mut Memory) -> Checked {
        match step {
            Step::Compute(op, registers, cond) => self.compute(op, registers, cond, shared, memory)?,
            Step::Unpack(mode, registers) => self.unpack(mode, registers, shared.unknowns),
            Step::Pack(mode, registers) => self.pack(mode, registers),
            Step::Rotate { register, by, span } => {
                let by =
                    if let Rotate::By(count) = by { count.into() } else { self.registers[reg::ACCUMULATORS + 5].0[0] };
                self.registers[register] = self.registers[register].rotate(by, span.into());
            }
            Step::Test(flag, op, registers) => self.flags[2] = self.test(flag, op, registers, shared.unknowns),
            Step::SetFlags(Flags::Update { nor, inverted, .. }) => {
                let [a, _, found] = self.flags;
                let found = if inverted { !found } else { found };
                self.flags[0] = if nor { !(a | found) } else { a & found };
            }
            Step::SetFlags(_) => self.flags = [self.flags[2], self.flags[0], 0],
            Step::Write([out, value], cond) => {
                self.registers[out] = self.registers[out].with(self.lanes_where(cond), &self.registers[value]);
            }
            Step::Broadcast { registers: [out, value], span } => {
                let value = self.registers[value];
                self.registers[out] =
                    if span == 4 { Vector::from_fn(|lane| value.0[lane & !3]) } else { Vector::splat(value.0[0]) };
            }
            Step::Uniform { out, stream } => {
                self.registers[out] = Vector::splat(self.read_uniform(stream.into(), shared, memory)?);
            }
            Step::SeekUnifa(value) => self.seek_uniforms(1, self.registers[value].0[0], shared, memory)?,
            Step::LoadTmu(out) => self.load_tmu(out)?,
            Step::TmuData(value) => self.port.push_data(&self.registers[value], shared.job.threads)?,
            Step::TmuConfig(value) => {
                self.port.configure(self.common(value, "the TMU's configuration")?, shared.config)?
            }
            Step::Lookup { address, cond, reads_config } => {
                if reads_config {
                    let config = self.read_uniform(0, shared, memory)?;
                    self.port.configure(config, shared.config)?;
                }
                self.look_up(address, self.lanes_where(cond) & self.live, shared, memory)?;
            }
            Step::Barrier => self.at_barrier = true,
            Step::Branch => {
                if let Instruction::Branch(branch) = &*op.instruction {
                    self.branch(branch, shared, memory)?;
                }
            }
            Step::Fault(index) => return broken(code.predecoder.faults[index as usize].clone()),
        }
        Ok(())
    }

    /// For where it is not known which lane the chip reads.
    #[inline(always)]
    fn common(&self, register: Reg, what: &'static str) -> Checked<u32> {
        let words = &self.registers[register].0;
        let differences = words.iter().fold(0, |bits, word| bits | word ^ words[0]);
        if differences == 0 { Ok(words[0]) } else { broken(Rule::LanesDiffer(what)) }
    }

    #[inline(always)]
    fn is_taken(&self, branch: &Branch) -> bool {
        let counted = match branch.dead_lanes {
            DeadLanes::Counted => u16::MAX,
            DeadLanes::Ignored => self.live,
            DeadLanes::IgnoredByQuad => whole_quads(self.live),
        };
        let (set, clear) = (self.flags[0] & counted, !self.flags[0] & counted);
        match branch.cond {
            BranchCond::Always => true,
            BranchCond::FirstSet => self.flags[0] & 1 != 0,
            BranchCond::FirstClear => self.flags[0] & 1 == 0,
            BranchCond::AllSet => clear == 0,
            BranchCond::AnyClear => clear != 0,
            BranchCond::AnySet => set != 0,
            BranchCond::AllClear => set == 0,
        }
    }

    #[inline(always)]
    fn branch(&mut self, branch: &Branch, shared: &mut Shared, memory: &Memory) -> Checked {
        let uniforms = match branch.uniforms {
            None | Some(UniformTarget::Link) => None,
            Some(UniformTarget::Absolute) => Some(self.read_uniform(0, shared, memory)?),
            Some(UniformTarget::Relative) => {
                let offset = self.read_uniform(0, shared, memory)?;
                self.streams[0].as_ref().map(Stream::address).map(|next| next.wrapping_add(offset))
            }
            Some(UniformTarget::File(number)) => match self.registers[number].0[1] {
                address if address.is_multiple_of(8) || shared.config.allows(Waivers::ODD_UNIFORM_TARGET) => {
                    Some(address & !7)
                }
                address => return broken(Rule::Misaligned { access: "a branch's uniform stream", address }),
            },
        };
        let (base, is_taken) = (self.pc.wrapping_add(BRANCH_BASE), self.is_taken(branch));
        if is_taken {
            let address = match branch.target {
                Target::Absolute(address) => address,
                Target::Relative(offset) => base.wrapping_add_signed(offset),
                Target::Link => self.link,
                Target::File(number) => self.common(number, "where to branch")?,
            };
            if !address.is_multiple_of(INSTRUCTION_BYTES) {
                return broken(Rule::Misaligned { access: "a branch's target", address });
            }
            self.target = Some(address);
            uniforms.map_or(Ok(()), |address| self.seek_uniforms(0, address, shared, memory))?;
        }
        if branch.link {
            self.link = if is_taken { base } else { shared.noise.word() };
        }
        Ok(())
    }
}

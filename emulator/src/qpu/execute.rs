//! The interpreter loop.

use super::{Chip, Exit, Qpu};
use crate::code::{Code, OPS_PER_LINE};
use crate::error::{Checked, require};
use crate::memory::{Direction, LINE_BYTES};
use crate::predecode::{Action, Op, Step, legal, reg, replaces_its_flags};
use crate::quirks::check_read_ahead;
use crate::timing::{SLOT, Time};
use crate::vector::{Reg, Vector, lanes};
use crate::{Memory, Quirks, Rule, Sample, Stall, Unit, Waivers};
use quadrille_qpu_asm::{
    BRANCH_BASE, BRANCH_DELAY_SLOTS, BranchCond, Cond, Dest, Flag, INSTRUCTION_BYTES, Immediate, Instruction, LANES,
    Rotate, Source, alu, hazard,
};

/// How far a QPU runs ahead of the others while it touches nothing shared.
const RUN_AHEAD: Time = 1024 * SLOT;

impl Qpu {
    /// Runs from `time` until it ends, blocks or must let the others catch up.
    #[inline(always)]
    pub fn run(&mut self, time: Time, chip: &mut Chip, code: &mut Code, memory: &mut Memory) -> Checked<Exit> {
        self.start_profile(chip);
        if let Some(wait) = chip.sync.waits[self.number] {
            self.wait_until(time, wait.stall());
            self.record(chip, 0);
        }
        let limit = self.time + RUN_AHEAD;
        loop {
            let mut index = match self.op {
                Some(index) => index,
                None if self.time > limit => return Ok(Exit::Yielded),
                None => match self.fetch(chip, code, memory)? {
                    Some(index) => index,
                    None => return Ok(Exit::Yielded),
                },
            };
            loop {
                let op = &code.ops[index];
                self.op = Some(index);
                if op.is_shared && self.time > chip.sync.horizon {
                    return Ok(Exit::Yielded);
                }
                if let Err(rule) = self.history.check(&op.footprint) {
                    self.excuse(rule, op, chip, code)?;
                }
                if let (Some(profile), Some(register)) = (&mut chip.profile, op.shown) {
                    let (sample, lanes) = (sample_of(profile, index), &self.registers[register]);
                    sample.shown_lanes += lanes.0.len() as u64;
                    sample.nonzero_lanes += lanes.0.iter().filter(|&&word| word != 0).count() as u64;
                }
                if !self.execute(op, chip, code, memory)? {
                    return Ok(Exit::Blocked);
                }
                self.history.push(&op.footprint);
                self.record(chip, 1);
                (self.time, self.instructions, self.previous_op) = (self.time + SLOT, self.instructions + 1, index);
                let jumps = self.jumps.due & 1 != 0;
                self.jumps.due >>= 1;
                if jumps {
                    let Some(target) = self.jumps.targets[self.instructions as usize % 4] else {
                        return self.end(chip, memory).map(|()| Exit::Ended);
                    };
                    let is_aligned = target.is_multiple_of(INSTRUCTION_BYTES);
                    require(is_aligned, || Rule::Misaligned { unit: Unit::Instruction, address: target })?;
                    self.pc = target;
                    code.watch.note_jump(target);
                    break;
                }
                (self.pc, index) = (self.pc.wrapping_add(INSTRUCTION_BYTES), index + 1);
                if index.is_multiple_of(OPS_PER_LINE) {
                    break;
                }
            }
            self.op = None;
        }
    }

    /// The index of the op at `pc`, unless it misses the cache and others must catch up first.
    #[inline(always)]
    fn fetch(&mut self, chip: &mut Chip, code: &mut Code, memory: &Memory) -> Checked<Option<usize>> {
        let line = self.pc / LINE_BYTES;
        let (first, ready) = match code.cached(self.slice(), line) {
            Some(hit) => hit,
            None if self.time > chip.sync.horizon => return Ok(None),
            None => {
                if chip.has(Quirks::FATAL_READ_AHEAD) {
                    check_read_ahead(memory, line)?;
                }
                code.fetch(self.slice(), line, self.time, &mut chip.below, memory)
            }
        };
        let is_aligned = self.pc.is_multiple_of(INSTRUCTION_BYTES);
        require(is_aligned, || Rule::Misaligned { unit: Unit::Instruction, address: self.pc })?;
        self.op = Some(first + (self.pc % LINE_BYTES / INSTRUCTION_BYTES) as usize);
        self.wait_until(ready, Stall::Instruction);
        self.record(chip, 0);
        Ok(self.op)
    }

    /// Goes to `target`, or ends, after `delay` more instructions.
    #[inline(always)]
    pub(super) fn jump_after(&mut self, delay: usize, target: Option<u32>) {
        self.jumps.due |= 1 << delay;
        self.jumps.targets[(self.instructions as usize).wrapping_add(delay + 1) % 4] = target;
    }

    /// Says whether the instruction ran, rather than blocked.
    #[inline(always)]
    fn execute(&mut self, op: &Op, chip: &mut Chip, code: &Code, memory: &mut Memory) -> Checked<bool> {
        for step in op.steps() {
            let Step { out, a, b, .. } = *step;
            let registers = &mut self.registers;
            match step.action {
                Action::Add(add) if chip.config.seed % 2 == 1 => registers.add_alternative(add, [out, a, b]),
                Action::Add(add) => registers.add(add, [out, a, b]),
                Action::Mul(mul) => registers.mul(mul, [out, a, b]),
                Action::Move => registers[out] = registers[a],
                Action::Select(cond) => {
                    let mask = self.mask(cond);
                    let registers = &mut self.registers;
                    lanes!(registers[out], mask = mask, new = registers[a], old = registers[out] => new & mask | old & !mask);
                }
                Action::Carry(add, result) => registers.carry(add, result, [out, a, b]),
                Action::Splat => registers[out] = Vector::splat(op.immediate),
                Action::PerLane { signed } => {
                    let value = Immediate::PerLane { signed, bits: op.immediate };
                    registers[out] = Vector::from_fn(|lane| value.lane(lane));
                }
                Action::Unpack(mode) => registers.unpack_integer(mode, out, a),
                Action::Rotate(span) => registers[out] = registers[a].rotate(registers[b].0[0], span.into()),
                Action::FirstLane => registers[out] = Vector::splat(registers[a].0[0]),
                Action::Sfu(function) => registers.sfu(function, out, a, chip.config.seed),
                Action::Branch { cond, .. } if !self.is_taken(cond) => break,
                Action::Branch { relative, .. } => self.branch(relative, op.immediate, out, a),
                Action::ReadUniform => self.registers[out] = Vector::splat(self.read_uniform(chip, memory)?),
                Action::Peripheral(peripheral) => {
                    if !self.use_peripheral(peripheral, a, chip, code, memory)? {
                        return Ok(false);
                    }
                }
                Action::UnpackFloat(_)
                | Action::Pack(..)
                | Action::PackFloat(_)
                | Action::Merge(_)
                | Action::FirstOfQuad => {
                    self.convert(step);
                }
            }
        }
        Ok(true)
    }

    /// The steps that are too rare to be worth a place in the loop.
    #[inline(never)]
    fn convert(&mut self, step: &Step) {
        let (a, b) = (self.registers[step.a].0, self.registers[step.b].0);

        self.registers[step.out] = Vector::from_fn(|lane| match step.action {
            Action::UnpackFloat(mode) => alu::unpack(mode, true, a[lane]),
            Action::Pack(mode, Some(op)) => {
                alu::pack(mode, false, alu::add(op, a[lane], b[lane]), alu::add_overflow(op, a[lane], b[lane]))
            }
            Action::Pack(mode, None) => alu::pack(mode, false, a[lane], None),
            Action::PackFloat(mode) => alu::pack(mode, true, a[lane], None),
            Action::Merge(mode) => a[lane] & mode.mask() | b[lane] & !mode.mask(),
            _ => a[lane & !3],
        });
    }

    /// All ones in the lanes where `flag` equals `set`. `flags` holds the value, and the next register the carry.
    #[inline(always)]
    fn flag_mask(&self, flags: Reg, flag: Flag, set: bool) -> Vector {
        let invert = u32::from(!set).wrapping_neg();
        let flags = self.registers[flags + Reg::from(flag == Flag::Carry)];
        let mask;
        match flag {
            Flag::Zero => lanes!(mask, value = flags => u32::from(value == 0).wrapping_neg() ^ invert),
            _ => lanes!(mask, value = flags => (value as i32 >> 31) as u32 ^ invert),
        }
        mask
    }

    #[inline(always)]
    pub(super) fn mask(&self, cond: Cond) -> Vector {
        self.mask_under(reg::FLAG_VALUE, cond)
    }

    #[inline(always)]
    fn mask_under(&self, flags: Reg, cond: Cond) -> Vector {
        match cond.test() {
            Some((flag, set)) => self.flag_mask(flags, flag, set),
            None => Vector::splat(u32::from(cond == Cond::Always).wrapping_neg()),
        }
    }

    #[inline(always)]
    fn is_taken(&self, cond: BranchCond) -> bool {
        let Some((flag, set, all)) = cond.test() else { return true };
        let any = self.flag_mask(reg::FLAG_VALUE, flag, set != all).0.into_iter().fold(0, |any, lane| any | lane) != 0;
        any != all
    }

    #[inline(always)]
    fn branch(&mut self, relative: bool, offset: u32, link: Reg, base: Reg) {
        let next = self.pc.wrapping_add(BRANCH_BASE);
        let target = self.registers[base].0[LANES - 1].wrapping_add(offset);
        self.registers[link] = Vector::splat(next);
        self.jump_after(BRANCH_DELAY_SLOTS, Some(if relative { target.wrapping_add(next) } else { target }));
    }

    /// Lets a broken spacing pass only as [`Waivers::ROTATE_OTHER_LANES`] says.
    #[cold]
    #[inline(never)]
    fn excuse(&self, rule: hazard::Rule, op: &Op, chip: &Chip, code: &Code) -> Checked {
        let decode = |index: usize| code.words[index].and_then(|word| legal(word).ok());
        let is_harmless = rule == hazard::Rule::RotateAfterWrite
            && chip.allows(Waivers::ROTATE_OTHER_LANES)
            && self
                .op
                .and_then(decode)
                .zip(decode(self.previous_op))
                .is_some_and(|(this, previous)| self.rotates_other_lanes(&this, &previous));
        require(is_harmless, || rule.into())?;
        self.history.check(&op.footprint.waiving(rule)).map_err(|rule| Box::new(rule.into()))
    }

    fn rotates_other_lanes(&self, this: &Instruction, previous: &Instruction) -> bool {
        let Instruction::Alu(alu) = this else { return false };
        let (Some(mul), Some(Rotate::By(by))) = (alu.mul, alu.rotate) else { return false };
        if !alu.rotates_fully() {
            return false;
        }
        let used = match mul.write.dest {
            Dest::R5Broadcast => Vector::from_fn(|lane| u32::from(lane == 0)),
            _ => self.mask(mul.write.cond),
        };
        let flags = if replaces_its_flags(previous) { reg::OLD_FLAGS } else { reg::FLAG_VALUE };
        previous.writes().into_iter().all(|write| {
            let is_input =
                matches!(write.dest, Dest::Acc(n) if mul.inputs.iter().any(|input| input.source == Source::Acc(n)));
            let written = self.mask_under(flags, write.cond).rotate(by.into(), LANES);
            !is_input || (0..LANES).all(|lane| written.0[lane] & used.0[lane] == 0)
        })
    }

    #[inline(always)]
    fn start_profile(&mut self, chip: &Chip) {
        if chip.profile.is_some() {
            self.profiled = (self.stalls, chip.below.dram.traffic);
        }
    }

    /// Charges the current instruction with all that has happened since the last call.
    #[inline(always)]
    fn record(&mut self, chip: &mut Chip, instructions: u64) {
        if chip.profile.is_some() {
            self.record_sample(chip, instructions);
        }
    }

    #[inline(never)]
    fn record_sample(&mut self, chip: &mut Chip, instructions: u64) {
        let (Some(profile), Some(index)) = (&mut chip.profile, self.op) else { return };
        if self.pc < chip.routines {
            self.outside_routines = Some(self.pc);
        } else if let Some(last_delay_slot) = self.outside_routines {
            let branch = last_delay_slot.wrapping_sub(quadrille_qpu_asm::BRANCH_BASE - INSTRUCTION_BYTES);
            let time = self.stalls.since(&self.profiled.0).total() + instructions * SLOT;
            chip.callers.entry(branch).or_default().add(Stall::Semaphore, time);
            return self.start_profile(chip);
        }
        let moved =
            |direction: Direction| chip.below.dram.traffic[direction as usize] - self.profiled.1[direction as usize];
        let sample = sample_of(profile, index);
        sample.address = self.pc;
        sample.instructions += instructions;
        sample.stalls += self.stalls.since(&self.profiled.0);
        sample.dram_read_bytes += moved(Direction::Read);
        sample.dram_written_bytes += moved(Direction::Write);
        self.start_profile(chip);
    }
}

fn sample_of(profile: &mut Vec<Sample>, index: usize) -> &mut Sample {
    if profile.len() <= index {
        profile.resize(index + 1, Sample::default());
    }
    &mut profile[index]
}

//! Computes the flags that guards need. It runs after spilling, so flags never have to survive spill code: when they
//! have been lost, the tests simply run again.

use crate::lir::{FlagsId, Function, Guard, Inst, Kind, Needs, Sink, Src, TESTS, Tests, Unit};
use crate::mir::Alu;

/// How far back to look for an instruction that can set the flags as it goes.
const REACH: usize = 64;

pub fn place_flags(function: &mut Function) {
    let mut at_exit: Vec<Option<FlagsId>> = Vec::with_capacity(function.blocks.len());
    let mut insts = Vec::new();
    for block in &mut function.blocks {
        let mut current = if let [pred] = block.preds[..] { at_exit.get(pred).copied().flatten() } else { None };
        if block.insts.iter().all(|inst| inst.guard.is_none()) {
            at_exit.push(current.filter(|_| !block.insts.iter().any(Inst::is_call)));
            continue;
        }
        // From here on nothing reads or writes the flags.
        let mut quiet = 0;
        insts.reserve(block.insts.len() * 3 / 2);
        for mut inst in block.insts.drain(..) {
            if let Some(guard) = inst.guard {
                if current != Some(guard.flags) {
                    let length = insts.len();
                    let mut prefixes =
                        std::iter::successors(Some(guard.flags), |&id| function.flags[id as usize].prefix);
                    let done =
                        prefixes.find(|&id| Some(id) == current).map_or(0, |id| function.flags[id as usize].ops.len());
                    run_tests(&function.flags[guard.flags as usize], done, &inst, &mut insts, quiet);
                    inst.paired &= insts.len() == length;
                    current = Some(guard.flags);
                }
                inst.srcs.truncate(TESTS);
            } else if inst.is_call() {
                current = None;
            }
            if inst.guard.is_some() || inst.is_call() {
                quiet = insts.len() + 1;
            }
            insts.push(inst);
        }
        std::mem::swap(&mut block.insts, &mut insts);
        at_exit.push(current);
    }
}

/// The first `done` tests have already run.
fn run_tests(tests: &Tests, done: usize, user: &Inst, insts: &mut Vec<Inst>, quiet: usize) {
    for (i, (&op, inputs)) in tests.ops.iter().zip(user.srcs[TESTS..].chunks(2)).enumerate().skip(done) {
        let mut recent = insts[quiet..].iter_mut().rev().take(if i == 0 { REACH } else { 0 });
        if let Some(inst) = recent.find(|inst| sets_the_same(inst, op, inputs, tests.carry)) {
            inst.form.sets_flags = true;
            continue;
        }
        let mut test = Inst::new(Kind::Alu(op), inputs, &[], user.origin).because(user.cause);
        if let Alu::Byte(_) | Alu::Half(_) = op {
            (test.kind, test.form.unpack) = (Kind::Alu(Alu::Move), Some((0, op)));
        }
        test.form.sets_flags = true;
        test.guard =
            tests.chain.zip(tests.prefix).filter(|_| i > 0).map(|((flag, set), flags)| Guard { flags, flag, set });
        insts.push(test);
    }
}

fn sets_the_same(inst: &Inst, op: Alu, inputs: &[Src], carry: bool) -> bool {
    let on_add = matches!(inst.kind, Kind::Alu(_)) && matches!(inst.unit(), Unit::Add | Unit::Either);
    let same_operation = inst.kind == Kind::Alu(op) && inst.form.unpack.is_none() && inst.inputs() == inputs;
    let computes_input = op == Alu::Move && !carry && inst.defs.first().map(|&def| Src::Reg(def)) == Some(inputs[0]);
    on_add && inst.form.sink == Sink::None && (same_operation || computes_input)
}

//! Plants each kind of bug at every place where it fits. The symbolic checker alone must find them all.

use quadrille_qpu_asm::{self as asm, BRANCH_DELAY_SLOTS, Dest, Instruction, Source};

use crate::lir::{Function, Inst, Kind, Own, R4, Slot, Src};
use crate::mir::{Alu, Program};
use crate::{Cause, Code, Error, Options, generate};

const OPTIONS: Options =
    Options { verify: false, register_limit: Some(14), spill_rows: 3, quirks: asm::Quirks::empty() };

fn program() -> Program {
    quadrille_mir::parse(include_str!("../../filetests/crowded.mir").split("; after").next().unwrap()).unwrap()
}

fn verdict(program: &Program, code: &Code) -> Result<(), Error> {
    quadrille_regalloc::check::check(program, &code.blocks, &super::decoded(code)?)
}

/// `bug` changes the first of some instructions, and says whether it could.
#[track_caller]
fn plant_after(pass: &str, bug: impl Fn(&mut [Inst]) -> bool) {
    let program = program();
    let sound = generate(&program, &OPTIONS, &mut |_, _| {}).unwrap();
    for site in 0.. {
        let (mut seen, mut planted) = (0, None);
        let mut observer = |name, function: &mut Function| {
            for block in function.blocks.iter_mut().filter(|_| name == pass) {
                for i in 0..block.insts.len() {
                    let fits = bug(&mut block.insts[i..].to_vec());
                    seen += usize::from(fits);
                    if fits && seen == site + 1 {
                        planted = Some(block.insts[i].to_string());
                        bug(&mut block.insts[i..]);
                    }
                }
            }
        };
        let code = generate(&program, &OPTIONS, &mut observer).unwrap();
        let verdict = verdict(&program, &code);
        let Some(inst) = planted else { return assert!(site > 0 && verdict.is_ok(), "{site} sites, {verdict:?}") };
        // A bug in dead code leaves no trace.
        assert!(verdict.is_err() || code == sound, "a bug in `{inst}` after {pass} is not found");
    }
}

/// `bug` changes the words at an index, and says whether it could.
#[track_caller]
fn plant_in_words(bug: impl Fn(&mut [Instruction], usize) -> bool) {
    let program = program();
    let code = generate(&program, &OPTIONS, &mut |_, _| {}).unwrap();
    let mut planted = 0;
    for site in 0..code.words.len() {
        let mut words = super::decoded(&code).unwrap().words;
        let fits = bug(&mut words, site);
        if let (true, Ok(words)) = (fits, words.iter().map(Instruction::encode).collect()) {
            let verdict = verdict(&program, &Code { words, ..code.clone() });
            assert!(verdict.is_err(), "a bug at word {site} is not found\n{}", asm::disassemble(&code.words));
            planted += 1;
        }
    }
    assert!(planted > 0);
}

#[test]
fn a_wrong_operation_or_constant_is_found() {
    plant_after("select", |insts| {
        insts[0].kind == Kind::Alu(Alu::Xor)
            && std::mem::replace(&mut insts[0].kind, Kind::Alu(Alu::Or)) != insts[0].kind
    });
    plant_after("constants", |insts| match &mut insts[0].srcs[..] {
        [Src::Const(word @ 0x100..0x7fff_ffff), ..] => std::mem::replace(word, *word + 1) > 0,
        _ => false,
    });
}

#[test]
fn a_result_from_the_wrong_lookup_is_found() {
    plant_after("order", |insts| {
        let is_result = |inst: &Inst| matches!(inst.kind, Kind::Chip(Own::TmuResult(_)));
        let kind = insts[0].kind;
        let other = insts.iter().position(|inst| is_result(inst) && inst.kind != kind).filter(|_| is_result(&insts[0]));
        other.map(|other| insts[0].kind = std::mem::replace(&mut insts[other].kind, kind)).is_some()
    });
}

#[test]
fn a_lost_or_misplaced_spill_is_found() {
    plant_after("spill", |insts| {
        let is_store = matches!(insts[0].kind, Kind::Save(_));
        is_store && std::mem::replace(&mut insts[0].kind, Kind::Anchor) != Kind::Anchor
    });
    plant_after("spill", |insts| match &mut insts[0].kind {
        Kind::Restore(Slot::Memory(slot)) => std::mem::replace(slot, u32::from(*slot == 0)) != *slot,
        _ => false,
    });
    plant_after("spill", |insts| match &mut insts[0].kind {
        Kind::Restore(Slot::Packed { part, .. }) => std::mem::replace(part, *part ^ 1) != *part,
        _ => false,
    });
}

#[test]
fn stale_or_inverted_flags_are_found() {
    plant_after("flags", |insts| insts[0].cause == Cause::Work && std::mem::take(&mut insts[0].form.sets_flags));
    plant_after("flags", |insts| insts[0].guard.as_mut().map(|guard| guard.set ^= true).is_some());
}

#[test]
fn a_stale_r4_is_found() {
    plant_after("forward", |insts| {
        let fits = matches!(insts[0].kind, Kind::Alu(Alu::FMul | Alu::Sub)) && insts[0].srcs[0].reg().is_some();
        fits && std::mem::replace(&mut insts[0].srcs[0], R4) != R4
    });
}

#[test]
fn a_register_in_the_wrong_bank_is_found() {
    plant_in_words(|words, site| {
        let Instruction::Alu(asm::Alu { add: Some(add), .. }) = &mut words[site] else { return false };
        let (Dest::A(number) | Dest::B(number)) = add.write.dest else { return false };
        add.write.dest = if add.write.dest == Dest::A(number) { Dest::B(number) } else { Dest::A(number) };
        true
    });
    plant_in_words(|words, site| match &mut words[site] {
        Instruction::Alu(asm::Alu { add: Some(add), .. }) if add.inputs[0] != add.inputs[1] => {
            let Source::A(number) = add.inputs[0].source else { return false };
            add.inputs[0].source = Source::B(number);
            true
        }
        _ => false,
    });
}

#[test]
fn a_wrong_delay_slot_is_found() {
    plant_in_words(|words, site| {
        let is_slot =
            words[..site].iter().rev().take(BRANCH_DELAY_SLOTS).any(|word| matches!(word, Instruction::Branch(_)));
        let computes = words[site].writes().iter().any(|write| write.dest != Dest::None && !write.dest.is_peripheral());
        is_slot && computes && std::mem::replace(&mut words[site], Instruction::NOP) != Instruction::NOP
    });
    plant_in_words(|words, site| {
        let Instruction::Branch(branch) = words[site] else { return false };
        let Some(target) = branch.target(site).filter(|&target| words[target] != Instruction::NOP) else {
            return false;
        };
        let offset = asm::Branch::relative(branch.cond, site, target + 1).offset;
        words[site] = asm::Branch { offset, ..branch }.into();
        true
    });
}

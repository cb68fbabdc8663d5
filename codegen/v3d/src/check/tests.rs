//! Plants each kind of bug at every place where it fits. The symbolic checker alone must find them all.

use quadrille_qpu_asm::BRANCH_DELAY_SLOTS;
use quadrille_qpu_asm::v3d::{self, Alu, Cond, Dest, Flags, Instruction, Signals, Threads, Version};

use super::Decoder;
use crate::{Code, Options, Uniform, compile, mir};

/// `bug` changes the words or the uniforms at an index, and says whether it could.
#[track_caller]
fn plant(bug: impl Fn(&mut [Instruction], &mut [Uniform], usize) -> bool) {
    let text = include_str!("../../filetests/crowded.mir").split("; after").next().unwrap();
    let program: mir::Program = quadrille_mir::parse(text).unwrap();
    for version in [Version::V42, Version::V71] {
        let options = Options { version, threads: Threads::Two, verify: true, register_limit: Some(10) };
        let sound = compile(&program, &options).unwrap();
        let own_blocks = &sound.blocks[..sound.blocks.len() - crate::frame::YIELD_BLOCKS];
        let mut planted = 0;
        for site in 0..own_blocks.iter().map(|block| block.words as usize).sum() {
            let (mut words, mut code): (_, Code) = (super::decoded(&sound, &options).unwrap(), sound.clone());
            if bug(&mut words, &mut code.uniforms, site) {
                let verdict =
                    quadrille_regalloc::check::check(&program, &code.blocks, &Decoder::new(&words, &code, &options));
                assert!(verdict.is_err(), "a bug at {site} is not found\n{}", crate::listing(&sound, version));
                planted += 1;
            }
        }
        assert!(planted > 0);
    }
}

#[track_caller]
fn plant_in_word(bug: impl Fn(&mut Alu) -> bool) {
    plant(|words, _, site| match &mut words[site] {
        Instruction::Alu(alu) => bug(alu),
        Instruction::Branch(_) => false,
    });
}

#[test]
fn results_taken_in_the_wrong_order_are_found() {
    plant(|words, _, site| match &mut words[site..] {
        [Instruction::Alu(first), Instruction::Alu(second), ..]
            if (first.signals & second.signals).contains(Signals::LDTMU) =>
        {
            std::mem::swap(&mut first.signal_dest, &mut second.signal_dest);
            true
        }
        _ => false,
    });
}

#[test]
fn a_wrong_constant_or_stream_distance_is_found() {
    plant(|_, uniforms, site| match uniforms.get_mut(site) {
        Some(Uniform::Const(word))
            if *word == 0x12345 || (-512..-16).contains(&word.cast_signed()) && *word % 4 == 0 =>
        {
            *word = word.wrapping_add(64);
            true
        }
        _ => false,
    });
}

#[test]
fn stale_or_inverted_flags_are_found() {
    plant_in_word(|alu| {
        let mut operations = alu.add.iter_mut().chain(&mut alu.mul);
        operations.find(|it| it.flags != Flags::None).is_some_and(|operation| {
            operation.flags = match operation.flags {
                Flags::If(Cond::IfA) => Flags::If(Cond::IfB),
                Flags::If(_) => Flags::If(Cond::IfA),
                _ => Flags::None,
            };
            true
        })
    });
}

#[test]
fn half_a_product_is_found() {
    plant_in_word(|alu| alu.mul.take_if(|mul| mul.op == v3d::Op::MulTop).is_some());
}

#[test]
fn an_emptied_delay_slot_is_found() {
    plant(|words, _, site| {
        let mut before = words[..site].iter().rev().take(BRANCH_DELAY_SLOTS);
        let is_slot = before.any(|word| matches!(word, Instruction::Branch(_)));
        let writes = matches!(words[site], Instruction::Alu(alu) if alu.dests().any(|dest| dest != Dest::NONE));
        is_slot && writes && std::mem::replace(&mut words[site], Instruction::NOP) != Instruction::NOP
    });
}

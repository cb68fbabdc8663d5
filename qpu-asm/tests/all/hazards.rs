use quadrille_qpu_asm::hazard::{Effects, Rule, check_program};
use quadrille_qpu_asm::*;

/// Instructions are separated by `|`.
fn code(text: &str) -> Vec<Instruction> {
    assemble(&text.replace('|', "\n")).unwrap().into_iter().map(|word| Instruction::decode(word).unwrap()).collect()
}

fn verdict(text: &str) -> Option<(usize, Rule)> {
    check_program(&code(text)).err().map(|violation| (violation.index, violation.rule))
}

#[test]
fn each_spacing_holds_exactly() {
    for (earlier, later, gap, rule) in [
        ("mov rb3, r0", "mov r0, rb3", 1, Rule::ReadAfterWrite),
        ("mov ra4, r0", "bra.anyz -, ra4", 1, Rule::ReadAfterWrite),
        ("mov recip, r0", "mov r0, r4", 2, Rule::SfuBusy),
        ("mov recip, r0", "ldtmu1", 2, Rule::SfuBusy),
        ("mov recip, r0", "mov log, r0", 2, Rule::SfuBusy),
        ("mov r2, r0", "mov r0, r2>>1", 1, Rule::RotateAfterWrite),
        ("mov r5rep, r0", "mov r0, r2>>r5", 1, Rule::RotateAfterWrite),
        ("bra.anyz -, 0", "bra -, 0", 2, Rule::BranchSpacing),
        ("mov unif_addr, r0", "mov r0, unif", 2, Rule::UniformAfterSeek),
        ("mov tmurs, 1", "mov t1s, r0", 3, Rule::TmuAfterNoSwap),
        ("mov vr_setup, r0", "mov r0, vpm", 3, Rule::EarlyVpmRead),
        ("thrend", "mov r0, rb14", 2, Rule::UseAtEnd),
        ("thrend", "read vw_wait", 2, Rule::UseAtEnd),
    ] {
        let spaced = |nops| verdict(&format!("{earlier}|{}{later}", "nop|".repeat(nops)));
        assert_eq!(spaced(gap - 1), Some((gap, rule)), "{earlier} then {later}");
        assert_eq!(spaced(gap), None, "{earlier} then {later}");
        assert_eq!(Effects::of(&code(earlier)[0]).gap_before(&Effects::of(&code(later)[0])) as usize, gap);
    }
}

#[test]
fn rules_within_an_instruction() {
    for (text, rule) in [
        ("mov ra0, r0; thrend", Rule::WriteAtEnd),
        ("mov r0, unif; thrend", Rule::UseAtEnd),
        ("mov t0s, r0; ldtmu1", Rule::OnePeripheral),
        ("mov vpm, r4; ldtmu0", Rule::VpmPairing),
        ("mov vpm, r0; mov vw_setup, r1", Rule::VpmPairing),
        ("mov r0, r1; mov r0, r2", Rule::SameDestination),
        ("mov.ifz t0s, r0", Rule::ConditionalPeripheral),
        ("mov vpm.8asf, r0", Rule::PackedPeripheral),
        ("read mutex", Rule::ConditionalMutex),
        ("mov r0, vw_busy", Rule::Unsupported),
        ("thrsw", Rule::Unsupported),
    ] {
        assert_eq!(verdict(text), Some((0, rule)), "{text}");
    }
    assert_eq!(verdict("mov vpm, vpm|mov -, mutex|mov.ifz irq, 1|mov.ifz r0, r2; mov.ifnz r0, r1"), None);
}

#[test]
fn both_paths_and_returns_are_checked() {
    let broken = |index| Some((index, Rule::ReadAfterWrite));
    assert_eq!(verdict("top: mov r0, ra1|brr.anyz -, r:top|nop|nop|mov ra1, r0|nop"), broken(0));
    assert_eq!(verdict("top: nop|brr.anyz -, r:top|nop|nop|mov ra1, r0|mov r0, ra1"), broken(5));
    assert_eq!(verdict("top: nop|brr -, r:top|nop|nop|mov ra1, r0|mov r0, ra1"), None);
    assert_eq!(verdict("brr ra0, r:f|nop|nop|nop|mov r0, ra1|f: bra -, ra0|nop|nop|mov ra1, r0"), broken(4));
}

#[test]
fn pairing_keeps_each_half_as_it_was() {
    let pairs = |a: &str, b: &str| match code(&format!("{a}|{b}"))[..] {
        [Instruction::Alu(a), Instruction::Alu(b)] => a.pair(&b).is_some(),
        _ => unreachable!(),
    };
    assert!(pairs("add.setf ra0, ra1, unif", "fmul rb0, r0, ra1"));
    assert!(!pairs("add r0, ra1, rb1", "fmul r1, r0, ra2"));
    assert!(!pairs("add r0, r0, r1", "fmul.setf r1, r0, r0"));
    assert!(!pairs("add r0, r0, unif", "fmul r1, r0, unif"));
    assert!(!pairs("add r0, r0, ra0.8a", "fmul r1, r0, ra0.8a"));
    assert!(!pairs("add r0, r0, 1", "ldtmu0"));
}

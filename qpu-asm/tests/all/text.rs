use proptest::prelude::*;
use quadrille_qpu_asm::setup::*;
use quadrille_qpu_asm::*;

/// Random words with the pack and unpack fields often cleared, so that most are valid.
fn words() -> impl Strategy<Value = u64> {
    (any::<u64>(), prop::sample::select(vec![0u64, 0x0ff << 52, 0x01f << 52])).prop_map(|(word, clear)| word & !clear)
}

proptest! {
    #![proptest_config(crate::seeded(20_000))]

    #[test]
    fn any_word_survives_the_text_form(word in words()) {
        let text = disassemble(&[word]);
        prop_assert_eq!(assemble(&text), Ok(vec![word]), "{}", text);
    }

    #[test]
    fn encoding_keeps_the_meaning(word in words()) {
        if let Ok(instruction) = Instruction::decode(word) {
            let again = Instruction::decode(instruction.encode().unwrap()).unwrap();
            prop_assert_eq!(hazard::Effects::of(&again), hazard::Effects::of(&instruction));
            prop_assert_eq!(again.writes(), instruction.writes());
            if let (Instruction::Alu(again), Instruction::Alu(alu)) = (again, instruction) {
                prop_assert_eq!(Alu { reads: alu.reads, ..again }, alu);
            }
        }
    }

    #[test]
    fn garbled_text_never_panics(word in words(), at in 0usize..60, junk in "[-.,;:<>\\[\\]é0-9a-z ]{0,3}") {
        let mut text = disassemble(&[word]);
        text.insert_str(at % text.len(), &junk);
        if let Err(error) = assemble(&text) {
            prop_assert_eq!(error.line, 1);
        }
    }
}

/// The words are vc4asm's for the same text.
#[test]
fn known_encodings() {
    for (text, word) in [
        ("nop", 0x1000_09e7_009e_7000),
        ("nop; thrend", 0x3000_09e7_009e_7000),
        ("mov r0, unif", 0x1002_0827_1582_7d80),
        ("ldi rb30, 0x40", 0xe002_17a7_0000_0040),
        ("srel -, 9", 0xe800_09e7_0000_0009),
        ("nop; ldtmu0", 0xa000_09e7_009e_7000),
        ("bra -, ra0", 0xf0f4_09e7_0000_0000),
    ] {
        assert_eq!(assemble(text), Ok(vec![word]), "{text}");
    }
}

#[test]
fn only_the_idle_add_alu_may_name_a_register() {
    assert_eq!(Instruction::decode(0x1002_0827_009e_7000), Ok(Instruction::NOP));
    assert_eq!(Instruction::decode(0x1000_49e0_009e_7000), Err(DecodeError::IdleResult));
}

#[test]
fn the_spellings_of_vc4dis() {
    for (theirs, ours) in [
        ("sacq -, 25", "sacq -, 9"),
        ("bra.anyz.setf -, ra1", "bra.anyz -, ra1"),
        ("nop r0;  fmul r1, ra0.16af, 1./256", "fmul r1, ra0.16a, 0.00390625"),
        ("av8adds ra0.8asi, nop, r1", "v8adds ra0.8as, ra39, r1"),
        ("nop;  mul24 r0, r1>>2, -14", "mul24 r0, r1>>2, -14>>2"),
    ] {
        assert_eq!(assemble(theirs).unwrap(), assemble(ours).unwrap());
    }
}

#[test]
fn labels_and_saved_files() {
    let words = assemble("\u{feff}top: nop # é\r\n:next\r\n brr.anyz -, r:top\r\n brr ra1, :next\n\0").unwrap();
    let offset = |word: u64| word as i32;
    assert_eq!([offset(words[1]), offset(words[2])], [-40, -40]);
    assert!(disassemble(&words).contains(":L8\n    brr.anyz -, r:L0\n    brr ra1, r:L8"));
}

#[test]
fn errors_name_their_cause() {
    for (text, cause) in [
        ("add r0, ra1, ra2", "one read port"),
        ("add ra0, r0, r0; fmul ra1, r0, r0", "different register files"),
        ("add r0, r0, 1; ldtmu0", "signal"),
        ("add r0, r0, 100", "small immediate"),
        ("add r0, ra0.8a, ra0", "unpacked"),
        ("mov rb0.8a, r0", "packed"),
        ("brr -, r:nowhere", "`nowhere` is not defined"),
        ("frob r0", "unknown instruction"),
        ("mov r4, r0", "can be written"),
        ("a: a: nop", "twice"),
    ] {
        let error = assemble(text).unwrap_err().to_string();
        assert!(error.starts_with("line 1: ") && error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn setup_words() {
    assert_eq!(VpmAccess::rows(5, 2).read_word(), 0x0020_1a05);
    assert_eq!(DmaStore::rows(3, 1, 16).word(), 0x8090_4180);
    assert_eq!(DmaLoad::rows(3, 16, 16).word(), 0x8300_1030);
    let store = DmaStore { width: Width::Byte, part: 3, x: 7, ..DmaStore::rows(63, 128, 128) };
    assert_eq!(WriteSetup::decode(store.word()), Some(WriteSetup::Dma(store)));
    let load = DmaLoad { width: Width::Half, part: 1, pitch: None, horizontal: false, ..DmaLoad::rows(9, 16, 1) };
    assert_eq!(ReadSetup::decode(load.word()), Some(ReadSetup::Dma(load)));
    assert_eq!(ReadSetup::decode(DmaLoad::pitch_word(12288)), Some(ReadSetup::DmaPitch(12288)));
}

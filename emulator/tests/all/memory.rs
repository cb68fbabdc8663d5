use crate::{DATA, SHOW, lanes, launch};
use quadrille_emulator::{MapError, Memory, Rule, RunOptions, Unit, Waivers};
use quadrille_qpu_asm::setup::{DmaLoad, DmaStore, DmaStoreStride, VpmAccess, Width};
use std::collections::BTreeSet;

fn load(setup: DmaLoad, address: u32) -> String {
    format!("mov -, mutex|ldi vr_setup, {}|ldi vr_addr, {address}|read vr_wait|mov mutex, 0", setup.word())
}

fn store(setup: DmaStore, gap: u32, address: u32) -> String {
    let stride = DmaStoreStride { gap, block_mode: false }.word();
    format!("ldi vw_setup, {}|ldi vw_setup, {stride}|ldi vw_addr, {address}|read vw_wait", setup.word())
}

fn read(access: VpmAccess) -> String {
    format!("ldi vr_setup, {}|nop|nop|nop|mov r0, vpm", access.read_word())
}

#[test]
fn gathers_return_in_order_and_ignore_the_low_bits() {
    let text =
        "ldi r1, 0x30000003|shl r2, elem_num, 8|add t1s, r1, r2|mov t1s, r1|ldtmu1|mov r0, r4; ldtmu1|add r0, r0, r4";
    assert_eq!(launch(text).r0(), lanes(|lane| 64 * lane));
}

#[test]
fn uniforms_stream_across_lines() {
    let text = format!("ldi unif_addr, 0x30000038|mov r0, 0|nop|{}nop", "add r0, r0, unif|".repeat(20));
    assert_eq!(launch(text).r0(), [(14..34).sum(); 16]);
}

#[test]
fn vpm_rows_columns_and_narrow_elements() {
    let block = load(DmaLoad::rows(16, 16, 16), DATA);
    let row = VpmAccess::rows(17, 1);
    assert_eq!(launch(format!("{block}|{}", read(row))).r0(), lanes(|lane| 16 + lane));
    let column = VpmAccess { horizontal: false, address: 16 | 3, ..row };
    assert_eq!(launch(format!("{block}|{}", read(column))).r0(), lanes(|lane| 16 * lane + 3));
    let halves = VpmAccess { width: Width::Half, address: 17 << 1 | 1, ..row };
    assert_eq!(
        launch(format!("{block}|{}", read(halves))).r0(),
        lanes(|lane| if lane % 2 == 0 { 24 + lane / 2 } else { 0 })
    );
    let laned = VpmAccess { width: Width::Byte, laned: true, address: 17 << 2 | 2, ..row };
    let text = format!("{block}|ldi vw_setup, {}|mov vpm, 1|{}", laned.write_word(), read(row));
    assert_eq!(launch(text).r0(), lanes(|lane| 0x1_0010 + lane));
}

#[test]
fn dma_pitches_and_transposes() {
    let strided = DmaLoad { pitch: None, vpm_pitch: 2, x: 5, ..DmaLoad::rows(0, 8, 1) };
    let down = DmaStore { horizontal: false, x: 5, ..DmaStore::rows(0, 1, 15) };
    let text = format!("ldi vr_setup, {}|{}|{}", DmaLoad::pitch_word(12288), load(strided, DATA), store(down, 0, DATA));
    assert!(
        launch(text).waive(Waivers::WIDE_PITCH).run().data[..15]
            .iter()
            .step_by(2)
            .copied()
            .eq((0..8).map(|row| 3072 * row))
    );

    let text = format!("{}|{}", load(DmaLoad::rows(0, 2, 16), DATA + 400), store(DmaStore::rows(0, 2, 2), 65528, DATA));
    let data = launch(text).run().data;
    assert_eq!([&data[..3], &data[16383..16387]].concat(), [100, 101, 2, 16383, 116, 117, 16386]);
}

#[test]
fn a_byte_store_leaves_its_neighbours() {
    let bytes = DmaStore { width: Width::Byte, part: 1, ..DmaStore::rows(0, 1, 2) };
    let text = format!("mov vw_setup, 0x1a00|ldi vpm, 0xaabbccdd|{}", store(bytes, 0, DATA + 7));
    assert_eq!(launch(text).run().data[..4], [0, 0xcc00_0001, 0xbb, 3]);
}

#[test]
fn a_line_once_fetched_is_stale() {
    let gather = "mov t0s, 0x30000000|ldtmu0|mov r0, r4";
    let update = format!("mov r0, 7|{SHOW}");
    assert_eq!(launch(format!("{update}|{gather}")).r0(), [7; 16]);
    assert_eq!(launch(format!("mov t1s, 0x3000003c|ldtmu1|{update}|{gather}")).r0(), [0; 16]);
    assert_eq!(launch(format!("{gather}|{update}|ldi unif_addr, {DATA}|nop|nop|mov r0, unif")).r0(), [0; 16]);
    assert_eq!(
        launch(format!("{gather}|{update}|{}|{}", load(DmaLoad::rows(1, 1, 16), DATA), read(VpmAccess::rows(1, 1))))
            .r0(),
        [7; 16]
    );

    let evict = "add r1, elem_num, 1|shl r1, r1, 13|ldi r2, 0x30000000|add t0s, r1, r2|ldtmu0";
    let evicted = || launch(format!("{gather}|{update}|{evict}|{gather}"));
    assert_eq!(
        [evicted().r0(), evicted().seed(1).r0(), evicted().waive(Waivers::EVICTION).r0()],
        [[0; 16], [7; 16], [7; 16]]
    );
}

#[test]
fn a_gather_that_races_a_store_may_see_either_value() {
    let start = "mov vw_setup, 0x1a01|mov vpm, 7|mov vw_setup, 0x80904080|mov vw_addr, 0x30000000";
    for text in [format!("{start}|mov t0s, 0x30000000"), format!("mov t0s, 0x30000000|{start}")] {
        let seen: BTreeSet<u32> =
            (0..8).map(|seed| launch(format!("{text}|read vw_wait|ldtmu0|mov r0, r4")).seed(seed).r0()[0]).collect();
        assert_eq!(seen, [0, 7].into());
    }
}

#[test]
fn another_qpu_sees_a_vpm_write_once_it_is_flushed() {
    let read_row = read(VpmAccess::rows(1, 1));
    let seen = |flush: &str, seed| {
        let writer = format!(
            "mov vw_setup, 0x1a01|mov vpm, 1|{read_row}|mov vw_setup, 0x1203|mov vpm, 2|mov vw_setup, 0x1203|mov vpm, 3|{flush}"
        );
        let text = format!(
            "mov.setf -, unif|brr.anyz -, r:a|nop|nop|nop|{writer}|srel -, 0|thrend|nop|nop|a: sacq -, 0|{read_row}"
        );
        let text = format!("{text}|mov vw_setup, 0x1a20|mov vpm, r0|{}", store(DmaStore::rows(32, 1, 16), 0, DATA));
        launch(text).on(2).seed(seed).run().data[2..5].to_vec()
    };
    assert_eq!(seen(&read_row, 0), [1, 3, 1]);
    assert_eq!(seen("nop", 0), [1, 1, 1]);
    assert_eq!((0..8).map(|seed| seen("nop", 2 * seed + 1)[1]).collect::<BTreeSet<_>>(), [1, 3].into());
}

#[test]
fn only_the_given_ranges_may_be_used() {
    let outside = |text: &str| {
        let restrict = |memory: &mut Memory| {
            memory.restrict(&[0..DATA + 62, DATA + 128..DATA + 256], &[DATA..DATA + 30, DATA + 30..DATA + 62])
        };
        match launch(text).run_with(&RunOptions::default(), restrict).err()?.rule() {
            Some(&Rule::OutOfBounds { unit, address }) => Some((unit, address - DATA)),
            other => panic!("{other:?}"),
        }
    };
    let gather = |offset: u32| format!("shl r0, elem_num, 2|ldi r1, {}|add t0s, r0, r1|ldtmu0", DATA + offset);
    assert_eq!(outside(&gather(0)), None);
    assert_eq!(outside(&gather(4)), Some((Unit::Tmu(15), 64)));
    assert_eq!(outside(SHOW), Some((Unit::DmaStore, 62)));
    assert_eq!(outside(&load(DmaLoad { pitch: Some(128), ..DmaLoad::rows(0, 2, 16) }, DATA)), None);
    assert_eq!(outside(&load(DmaLoad::rows(0, 2, 16), DATA)), Some((Unit::DmaLoad, 64)));
    assert_eq!(outside("ldi unif_addr, 0x3000003c|nop|nop|mov r0, unif|mov r0, unif"), Some((Unit::Uniform, 64)));
    assert_eq!(outside("bra -, 0x30000040|nop|nop|nop"), Some((Unit::Instruction, 64)));
}

#[test]
fn regions_cannot_overlap() {
    let [mut a, mut b, mut c, mut d] = [[0; 8]; 4];
    let mut memory = Memory::new();
    assert_eq!(memory.map(16, &mut a), Ok(()));
    assert_eq!(memory.map(12, &mut b), Err(MapError::Overlap(12)));
    assert_eq!(memory.map(8, &mut c), Ok(()));
    assert_eq!(memory.map(u32::MAX - 3, &mut d), Err(MapError::TooLong(u32::MAX - 3)));
}

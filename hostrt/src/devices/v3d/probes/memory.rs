//! Probes of the TMU.

use quadrille_qpu_asm::v3d::tmu::{Access, Type};
use quadrille_qpu_asm::v3d::{Job, Threads};

use super::random_pair;
use super::script::{ITEMS, SWITCH, Script, UNWRITTEN, config};

pub fn narrow_loads(script: &mut Script) {
    script.load(random_pair);
    for kind in [Type::U8, Type::I8, Type::U16, Type::I16] {
        let (unused, config) = (32 - 8 * kind.bytes(), config(Access::Load, kind));
        for offset in (0..4).step_by(kind.bytes() as usize) {
            script.expect(&format!("add tmuau, rf12, {offset}${config}|{SWITCH}|ldtmu.rf20"), |a, _| {
                let top = a >> (8 * offset) << unused;
                if matches!(kind, Type::I8 | Type::I16) { (top as i32 >> unused) as u32 } else { top >> unused }
            });
        }
    }
}

/// Neighbouring elements belong to different threads, of which one stores nothing.
pub fn narrow_stores(script: &mut Script) {
    const IDLE_THREAD: usize = 5;
    script.load(random_pair);
    script.emit("shr rf6, rf10, 4|and rf7, rf10, 15|shl rf7, rf7, 4|add rf7, rf7, rf6");
    for kind in [Type::U8, Type::U16] {
        let (size, mut words) = (kind.bytes() as usize, [UNWRITTEN; ITEMS]);
        for item in (0..ITEMS).filter(|item| item / 16 != IDLE_THREAD) {
            let place = &mut bytemuck::cast_slice_mut(&mut words)[size * (item % 16 * 16 + item / 16)..][..size];
            place.copy_from_slice(&script.inputs[item][0].to_le_bytes()[..size]);
        }
        script.plane(|word| (UNWRITTEN, words[word]));
        script.emit(&format!(
            "shl rf8, rf7, {}|xor.pushz -, rf6, {IDLE_THREAD}|mov tmud, rf4|add.ifna tmuau, rf15, rf8${}|tmuwt -",
            size / 2,
            config(Access::Store, kind)
        ));
    }
}

pub fn masked_lookups(script: &mut Script) {
    script.load(random_pair);
    let inputs = script.inputs.clone();
    let masked = |item: usize, word| (UNWRITTEN, if inputs[item][1] & 3 == 0 { word } else { UNWRITTEN });
    script.plane(|item| masked(item, inputs[item][0]));
    script.emit("and.pushz -, rf5, 3|mov tmud, rf4|add.ifa tmua, rf15, rf9|tmuwt -");
    script.plane(|item| masked(item, UNWRITTEN ^ inputs[item][0]));
    let xor = config(Access::Xor, Type::Word);
    script.emit(&format!("mov tmud, rf4|add.ifa tmuau, rf15, rf9${xor}|{SWITCH}|ldtmu.rf20"));
    let load = format!("mov.ifa tmua, rf12|{SWITCH}|ldtmu.rf20|mov.ifna rf20, 0");
    script.expect(&load, |a, b| if b & 3 == 0 { a } else { 0 });
}

/// The first work-item of each run loads the run's `a` as a vector, and stores it backwards.
pub fn vectors(script: &mut Script) {
    script.load(random_pair);
    let inputs = script.inputs.clone();
    for kind in [Type::Vec2, Type::Vec4] {
        let (last, [load, store]) = (kind.elements() - 1, [Access::Load, Access::Store].map(|it| config(it, kind)));
        script.plane(|item| (UNWRITTEN, inputs[item ^ last][0]));
        script.emit(&format!("and.pushz -, rf10, {last}|mov.ifa tmuau, rf12${load}|{SWITCH}"));
        (0..=last).for_each(|element| script.emit(&format!("ldtmu.rf{}", 20 + element)));
        (0..=last).rev().for_each(|element| script.emit(&format!("mov tmud, rf{}", 20 + element)));
        script.emit(&format!("add.ifa tmuau, rf15, rf9${store}|tmuwt -"));
    }
}

pub fn order(script: &mut Script) {
    script.load(random_pair);
    let bytes = [Type::U8, Type::I8, Type::U16, Type::I16].map(|kind| config(Access::Load, kind) as u8);
    let text = format!(
        "mov tmuau, rf12${}|mov tmua, rf12|mov tmua, rf12|mov tmua, rf12|{SWITCH}|ldtmu.rf20{}",
        u32::from_le_bytes(bytes),
        "|ldtmu.rf6|ror rf20, rf20, 7|add rf20, rf20, rf6".repeat(3)
    );
    let mix = |sum: u32, next: u32| sum.rotate_right(7).wrapping_add(next);
    script.expect(&text, |a, _| [a as i8 as u32, a & 0xffff, a as i16 as u32].into_iter().fold(a & 0xff, mix));

    let inputs = script.inputs.clone();
    script.plane(|item| (UNWRITTEN, inputs[item][1]));
    let (load, store) = ("add tmua, rf15, rf9", |data| format!("mov tmud, {data}|add tmua, rf15, rf9"));
    let text = format!(
        "{load}|{}|{load}|{}|{SWITCH}|ldtmu.rf20|ldtmu.rf6|tmuwt -|ror rf20, rf20, 7|add rf20, rf20, rf6",
        store("rf4"),
        store("rf5")
    );
    script.expect(&text, |a, _| mix(UNWRITTEN, a));
}

pub fn one_address(script: &mut Script) {
    use Access::*;
    const FOLDS: [Access; 9] = [Add, Sub, UMin, UMax, Min, Max, And, Or, Xor];
    let atomic = |access, kind, address: &str| format!("{address}${}|{SWITCH}|ldtmu.rf20", config(access, kind));
    let only_first = |before, after| move |word| if word == 0 { (before, after) } else { (0, 0) };
    script.load(random_pair);

    let inputs = script.inputs.clone();
    let fold = |access: &Access| inputs.iter().fold(UNWRITTEN, |old, &data| access.apply(old, data));
    script.plane(|word| (UNWRITTEN, FOLDS.get(word).map_or(UNWRITTEN, fold)));
    script.emit("mov rf6, rf15");
    for access in FOLDS {
        script.emit(&format!("mov tmud, rf4|{}|add rf6, rf6, 4", atomic(access, Type::Word, "mov tmuau, rf6")));
    }

    // Each draws a ticket and marks its word.
    script.plane(only_first(0, ITEMS as u32));
    script.emit(&format!("mov tmud, 1|{}", atomic(Add, Type::Word, "mov tmuau, rf15")));
    script.plane(|_| (UNWRITTEN, 1));
    script.emit("shl rf20, rf20, -8|shr rf20, rf20, -10|mov tmud, 1|add tmua, rf15, rf20|tmuwt -");

    // Only one finds the old word.
    for (access, kind, data) in [(Exchange, Type::Word, ""), (CompareExchange, Type::Vec2, "mov tmud, 8|")] {
        script.plane(only_first(8, 7));
        script.emit(&format!("{data}mov tmud, 7|{}", atomic(access, kind, "mov tmuau, rf15")));
        script.plane(only_first(0, 1));
        script.emit(&format!("sub tmud, rf20, 7|{}", atomic(Add, Type::Word, "mov tmuau, rf15")));
    }
}

/// Each reads another thread's word, so that its slice has the line, and reads it again once that has changed.
pub fn barrier(script: &mut Script) {
    exchange(script, &[0x10, 0x50, 0xa0, 0xf0]);
}

/// The same for groups of 16 in one supergroup, whose threads all meet.
pub fn packed_groups(script: &mut Script) {
    pack(script, 16, Threads::Two);
    barrier(script);
}

/// The same in supergroups of six, and a last one of four.
pub fn partial_supergroup(script: &mut Script) {
    pack(script, 6, Threads::Four);
    exchange(script, &[0x10]);
}

fn pack(script: &mut Script, together: u32, threads: Threads) {
    script.job = Job { threads, ..Job::new([16, 1, 1], 16, together).expect("the job is small") };
}

fn exchange(script: &mut Script, distances: &[usize]) {
    script.load(random_pair);
    let inputs = script.inputs.clone();
    for &distance in distances {
        script.plane(|item| (UNWRITTEN, inputs[item][0]));
        let (read, barrier) = (format!("mov tmua, rf6; {SWITCH}|ldtmu.rf20"), format!("barrierid syncb; {SWITCH}"));
        let text = format!(
            "ldunifrf.rf6${}|xor rf6, rf6, rf9|add rf6, rf6, rf15|{read}|{barrier}\
             |mov tmud, rf4|add tmua, rf15, rf9|tmuwt -|{barrier}|{read}",
            4 * distance
        );
        script.expect_of_item(&text, |item| inputs[item ^ distance][0]);
    }
}

/// As [`barrier`], but threads count themselves in with atomics, and read with an atomic `or` of 0.
pub fn atomic_reads(script: &mut Script) {
    const DISTANCE: usize = 0x50;
    const MOST_POLLS: u32 = 10_000;
    script.load(random_pair);
    let (inputs, [add, or]) = (script.inputs.clone(), [Access::Add, Access::Or].map(|it| config(it, Type::Word)));
    script.plane(|item| (UNWRITTEN, inputs[item][0]));
    script.emit(&format!(
        "ldunifrf.rf6${}|xor rf6, rf6, rf9|add rf6, rf6, rf15|mov tmua, rf6; {SWITCH}|ldtmu.rf20\
         |mov tmud, rf4|add tmua, rf15, rf9|tmuwt -",
        4 * DISTANCE
    ));
    script.plane(|word| (0, if word == 0 { ITEMS as u32 } else { 0 }));
    let text = format!(
        "mov tmud, 1|mov tmuau, rf15${add}|{SWITCH}|ldtmu.rf20|ldunifrf.rf7${MOST_POLLS}|ldunifrf.rf8${ITEMS}|ldunifrf.rf11${or}\
         |poll: mov tmuc, rf11|mov tmud, 0|mov tmua, rf15; {SWITCH}|ldtmu.rf20\
         |sub rf7, rf7, 1|sub rf20, rf8, rf20|umin.pushz -, rf7, rf20|b.allna poll|nop|nop|nop\
         |mov tmuc, rf11|mov tmud, 0|mov tmua, rf6; {SWITCH}|ldtmu.rf20"
    );
    script.expect_of_item(&text, |item| inputs[item ^ DISTANCE][0]);
}

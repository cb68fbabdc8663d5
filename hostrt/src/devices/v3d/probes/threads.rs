//! Probes of how threads start, switch and branch. Whatever the chip gives, each index is masked to its plane.

use quadrille_qpu_asm::v3d::tmu::{Access, Type};
use quadrille_qpu_asm::v3d::{Job, Threads};

use super::random_pair;
use super::script::{END, ITEMS, SWITCH, Script, UNWRITTEN, config};

/// Leaves most lanes dead.
const SMALL_GROUP: usize = 5;

fn shape(script: &mut Script, groups: [u32; 3], items: usize, threads: Threads) {
    script.job = Job { threads, ..Job::new(groups, items as u32, 1).expect("the job is small") };
}

/// A work-item's word is local + 8 * (x + 4 * (y + 2 * z)).
pub fn launch(script: &mut Script) {
    shape(script, [3, 2, 3], SMALL_GROUP, Threads::Two);
    let xy = script.chip.version.payload_registers()[0];
    script.plane(|word| {
        (UNWRITTEN, if word % 8 < SMALL_GROUP && word / 8 % 4 < 3 && word < 192 { 1 } else { UNWRITTEN })
    });
    script.emit(&format!(
        "and rf4, rf2, 3|shl rf4, rf4, 1|shr rf5, rf{xy}, -16|add rf4, rf4, rf5|shl rf4, rf4, 2|and rf5, rf{xy}, 15\
         |add rf4, rf4, rf5|shl rf4, rf4, 3|shr rf5, rf2, -6|add rf4, rf4, rf5|shl rf4, rf4, -8|shr rf4, rf4, -10\
         |mov tmud, 1|add tmua, rf15, rf4|tmuwt -"
    ));
    script.plane(|lane| (UNWRITTEN, if lane < SMALL_GROUP { 1 } else { UNWRITTEN }));
    script.emit("eidx rf4|shl rf4, rf4, 2|mov tmud, 1|add tmua, rf15, rf4|tmuwt -");
}

/// Threads take turns on a QPU, each with other flags.
pub fn flags(script: &mut Script) {
    shape(script, [4, 1, 1], ITEMS, Threads::Four);
    script.load(random_pair);
    let push = format!("and.pushz -, rf5, 1|and.pushz -, rf4, 1|mov tmua, rf12; {SWITCH}|ldtmu.rf6");
    script.expect(&format!("{push}|mov rf20, 3|sub.ifa rf20, rf20, 1|sub.ifb rf20, rf20, 2"), |a, b| {
        a & 1 | (b & 1) << 1
    });
}

pub fn second_stream(script: &mut Script) {
    shape(script, [4, 1, 1], ITEMS, Threads::Four);
    script.load(random_pair);
    let inputs = script.inputs.clone();
    let text = format!("mov unifa, rf12|nop|nop|nop|ldunifarf.rf20|mov tmua, rf12; {SWITCH}|ldtmu.rf6|ldunifarf.rf20");
    script.expect_of_item(&text, |item| inputs[item / 16 * 16 + 1][0]);
}

/// Odd and even threads each have an end of their own, and more threads follow them.
pub fn two_ends(script: &mut Script) {
    shape(script, [4, 1, 1], ITEMS, Threads::Two);
    script.load(random_pair);
    script.plane(|item| (UNWRITTEN, item as u32 / 16 % 2));
    let store = |value| format!("mov tmud, {value}|add tmua, rf15, rf9|tmuwt -");
    script.emit(&format!(
        "shr rf6, rf10, 4|and.pushz -, rf6, 1|b.a0 even|nop|nop|nop|{}|{END}|even: {}",
        store(1),
        store(0)
    ));
}

pub fn dead_lanes(script: &mut Script) {
    shape(script, [1; 3], SMALL_GROUP, Threads::Two);
    script.emit(&format!("eidx rf4|shl rf9, rf4, 2|sub.pushn -, rf4, {SMALL_GROUP}"));
    for (condition, is_taken) in [("allap", true), ("anynap", false), ("alla", false)] {
        script.plane(|lane| (UNWRITTEN, if lane < SMALL_GROUP { is_taken.into() } else { UNWRITTEN }));
        script.emit(&format!(
            "b.{condition} 8|mov rf20, 1|nop|nop|mov rf20, 0|mov tmud, rf20|add tmua, rf15, rf9|tmuwt -"
        ));
    }
}

/// The first lane of each thread counts itself in and out at its `tidx`, and reports any company or excess.
pub fn index(script: &mut Script) {
    shape(script, [16, 1, 1], ITEMS, Threads::Four);
    let atomic = |access, address| format!("{address}${}|{SWITCH}|ldtmu.rf20", config(access, Type::Word));
    script.plane(|_| (0, 0));
    script.emit(&format!(
        "tidx rf4|shl rf6, rf4, -8|shr rf6, rf6, -10|add rf6, rf6, rf15|eidx rf7|mov.pushz -, rf7\
         |mov tmud, 1|{}|mov rf8, rf20|mov tmud, 1|{}\
         |ldunifrf.rf5${}|umax rf4, rf4, rf5|sub rf4, rf4, rf5",
        atomic(Access::Add, "mov.ifa tmuau, rf6"),
        atomic(Access::Sub, "mov.ifa tmuau, rf6"),
        4 * script.chip.qpus() - 1
    ));
    script.plane(|_| (0, 0));
    script.emit(&format!("or tmud, rf4, rf8|{}", atomic(Access::Or, "mov.ifa tmuau, rf15")));
}

use super::*;

#[test]
fn vectors_wrap_only_on_the_pi_4() {
    let address = "shl rf4, rf10, 4|add rf4, rf4, rf11|add rf4, rf4, 8";
    let load = format!("{address}|mov tmuau, rf4$0xfffffffb|ldtmu.rf20|ldtmu.rf20|ldtmu.rf20|{SHOW}");
    launch(Board::Pi4, &load).gives(16, |lane| 4 * lane);
    launch(Board::Pi5, &load).gives(16, |lane| 4 * lane + 4);
    let store = format!("{address}|mov tmuc, -4|mov tmud, 0|mov tmud, 1|mov tmud, 2|mov tmud, 3|mov tmua, rf4|tmuwt -");
    launch(Board::Pi4, &store).gives(68, |word| if word < 64 { (word + 2) % 4 } else { word });
    launch(Board::Pi5, &store).gives(68, |word| if (2..66).contains(&word) { (word + 2) % 4 } else { word });
}

#[test]
fn narrow_and_masked_accesses_leave_their_neighbours() {
    let store = "and.pushz -, rf10, 1|mov tmud, -2|add.ifa tmuau, rf12, 1$0xfffffffd|tmuwt -";
    for launch in on_both(store) {
        launch.gives(17, |word| if word % 2 == 0 && word < 16 { 0xfe00 | word } else { word });
    }
    let loads: [(u8, u32, u32); 4] =
        [(0xf8, 3, 0xffff_ff87), (0xfd, 3, 0x87), (0xf9, 2, 0xffff_8765), (0xfe, 0, 0x4321)];
    for (config, offset, expected) in loads {
        let text =
            format!("ldunifrf.tmud$0x87654321|mov tmua, rf12|add tmuau, rf12, {offset}$0xffffff{config:x}|ldtmu.rf20");
        on_both(&format!("{text}|{SHOW}")).iter().for_each(|launch| launch.gives(16, |_| expected));
    }
    for launch in on_both("xor.pushz -, rf10, 5|mov tmud, -1|mov.ifa tmuau, rf12$0xffffff7f|tmuwt -") {
        launch.gives(16, |word| if word / 4 == 1 { !0 } else { word });
    }
}

#[test]
fn atomics_on_one_word_hand_out_each_count_once() {
    let text = "mov tmud, 1|mov tmuau, rf11; thrsw$0xffffff87|nop|nop|ldtmu.rf4\
                |shl rf4, rf4, 2|add rf4, rf4, rf11|mov tmud, -1|add tmua, rf4, 4|tmuwt -";
    for launch in on_both(text) {
        launch.groups(30, 70).four_threads().gives(2102, |word| [2100, !0, word][word.div_ceil(2100) as usize]);
    }
    let exchange = "mov tmud, 3|mov tmud, -1|mov tmuau, rf12$0xffffff9a|ldtmu.-";
    on_both(exchange).iter().for_each(|launch| launch.gives(16, |word| if word == 3 { !0 } else { word }));
}

#[test]
fn uniforms_miss_stores() {
    let text = format!("mov rf20, -1|{SHOW}|add unifa, rf11, 8|nop|nop|nop|ldunifarf.rf20|{SHOW}");
    on_both(&text).iter().for_each(|launch| launch.gives(16, |_| 2));
}

/// Each of a group's 16 threads reads its neighbour's line, stores to its own, and after `between` reads again.
fn exchange(between: &str) -> [Launch; 2] {
    let text = format!(
        "shr rf4, rf2, -8|shl rf4, rf4, 2|add rf12, rf4, rf11|ldunifrf.rf5$64|xor rf6, rf12, rf5\
         |mov tmua, rf6; thrsw|nop|nop|ldtmu.rf7|mov rf20, -1|{SHOW}|{between}|mov tmua, rf6; thrsw|nop|nop|ldtmu.rf20\
         |ldunifrf.rf5$1024|add rf12, rf12, rf5|{SHOW}"
    );
    on_both(&text).map(|launch| launch.groups(1, 256))
}

#[test]
fn only_a_barrier_makes_stores_seen() {
    exchange("barrierid syncb; thrsw|nop|nop").iter().for_each(|launch| launch.gives(512, |_| !0));
    let is_wrong = |launch: Launch| launch.data()[..512] != [!0; 512];
    for launch in exchange("nop") {
        assert!((1..40).step_by(2).any(|seed| is_wrong(launch.seed(seed))), "the order of threads hid it");
    }
    for launch in exchange("ldunifrf.rf8$5000|wait: sub.pushz rf8, rf8, 1|b.na0 wait|nop|nop|nop") {
        assert!(is_wrong(launch), "no line was stale");
    }
}

#[test]
fn a_store_may_pass_an_atomic_unless_it_is_awaited() {
    // The second batch stores, raises the flag in word 0, and dawdles. The first waits for the flag and loads.
    let text = "ldunifrf.rf5$256|add rf6, rf12, rf5|shr rf4, rf2, -2|mov.pushz -, rf4|b.a0 first|nop|nop|nop\
                |mov tmud, -1|mov tmua, rf6|~|mov tmuc, rf13|mov tmua, rf11|ldtmu.-\
                |slow: sub.pushz rf9, rf9, 1|b.na0 slow|nop|nop|nop|tmuwt -|b done|nop|nop|nop\
                |first: mov tmuc, rf14|mov tmud, 0|mov tmua, rf11|ldtmu.rf4|mov.pushz -, rf4|b.a0 first|nop|nop|nop\
                |mov tmua, rf6|ldtmu.rf20|add rf12, rf6, rf5|mov tmud, rf20|mov tmua, rf12|tmuwt -|done: nop";
    let setup = "ldunifrf.rf13$0xffffffc7|ldunifrf.rf14$0xffffffcf|ldunifrf.rf9$2000";
    for (wait, seen) in [("tmuwt -", !0), ("nop", 64)] {
        for launch in on_both(&format!("{setup}|{}", text.replace('~', wait))) {
            assert_eq!(launch.groups(1, 32).data()[128], seen);
        }
    }
}

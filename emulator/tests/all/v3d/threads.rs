use super::*;

#[test]
fn each_work_item_runs_once_with_its_own_payload() {
    for (board, packed) in [(Board::Pi4, 1), (Board::Pi4, 3), (Board::Pi5, 16)] {
        // Adds 1 to the word at local + 8 * (x + 4 * (y + 4 * z)).
        let xy = board.chip().version.payload_registers()[0];
        let text = format!(
            "and rf4, rf2, 15|shl rf4, rf4, 2|shr rf5, rf{xy}, -16|add rf4, rf4, rf5|shl rf4, rf4, 2|and rf5, rf{xy}, 15\
             |add rf4, rf4, rf5|shl rf4, rf4, 3|shr rf5, rf2, -6|add rf4, rf4, rf5|shl rf4, rf4, 2\
             |add tmuau, rf4, rf11$0xffffffc7|ldtmu.-"
        );
        let launch = Launch { job: Job::new([3, 2, 7], 5, packed).unwrap(), ..launch(board, &text) };
        launch.gives(1024, |word| {
            word + u32::from(word % 8 < 5 && word / 8 % 4 < 3 && word / 32 % 4 < 2 && word / 128 < 7)
        });
    }
}

#[test]
fn a_branch_can_ignore_dead_lanes() {
    for (cond, items, is_taken) in
        [("alla", 5, false), ("allap", 5, true), ("allap", 6, false), ("allaq", 5, false), ("allaq", 3, true)]
    {
        for launch in on_both(&format!("sub.pushn -, rf10, 5|b.{cond} 8|mov rf20, 9|nop|nop|mov rf20, 8|{SHOW}")) {
            launch.groups(1, items).gives(16, |word| if word < items { 8 + u32::from(is_taken) } else { word });
        }
    }
}

#[test]
fn batches_spread_over_the_qpus() {
    let text = "tidx rf4|shl rf4, rf4, 2|mov tmud, -1|add tmua, rf4, rf11|tmuwt -";
    for launch in on_both(text) {
        let qpus = launch.config.chip.qpus() as u32;
        let used = |launch: Launch| {
            (0..).zip(launch.data()).filter(|(_, word)| *word == !0).map(|(index, _)| index).collect::<Vec<u32>>()
        };
        assert!(used(launch.clone().groups(qpus, 16)).iter().map(|index| index / 4).eq(0..qpus));
        assert!(used(launch.clone().groups(qpus, 32)).into_iter().eq((0..4 * qpus).step_by(2)));
        assert!(used(launch.groups(qpus, 64).four_threads()).into_iter().eq(0..4 * qpus));
    }
}

#[test]
fn a_barrier_needs_its_whole_supergroup() {
    let barrier = "barrierid syncb; thrsw|nop|nop";
    let both = Launch { job: Job::new([2, 1, 1], 256, 2).unwrap(), ..launch(Board::Pi4, barrier) };
    assert_eq!(both.broken_rule(), Rule::Deadlock { arrived: 16, batches: 32 });
    assert!(both.clone().groups(5, 256).run().is_ok() && both.four_threads().run().is_ok());
    let skipped = launch(Board::Pi5, &format!("shr.pushz -, rf2, -2|b.a0 24|nop|nop|nop|{barrier}")).groups(1, 48);
    assert_eq!(skipped.broken_rule(), Rule::Deadlock { arrived: 2, batches: 3 });
}

#[test]
fn the_profile_adds_up_to_the_report() {
    let launch = launch(Board::Pi5, &format!("mov tmua, rf12; thrsw|nop|nop|ldtmu.rf20|{SHOW}")).groups(40, 32);
    let (report, _) = launch.run_with(&RunOptions { profile: true, ..RunOptions::default() }).unwrap();
    let (mut stalls, mut written) = (quadrille_emulator::Stalls::default(), 0);
    for (sample, address) in report.profile.iter().zip((CODE..).step_by(8)) {
        assert_eq!((sample.address, sample.instructions), (address, 80));
        stalls += sample.stalls;
        written += sample.dram_written_bytes;
    }
    assert_eq!((stalls, written, report.instructions), (report.stalls, 64, 80 * report.profile.len() as u64));
}

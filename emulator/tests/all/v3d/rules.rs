use super::*;
use quadrille_qpu_asm::v3d::{JobError, hazard};

#[test]
fn what_is_illegal_stops_the_job() {
    let vec4 = "mov tmuc, -4|mov tmua, rf11";
    let cases = [
        ("sub tmua, rf12, 4".into(), "a load at 0x2ffffffc is outside"),
        ("mov tmud, 0|sub tmua, rf12, 4".into(), "a store at 0x2ffffffc is outside"),
        ("mov tmud, 0|mov tmuau, -4$0xffffff87".into(), "an atomic at 0xfffffffc is outside"),
        ("add tmua, rf12, 2".into(), "a load at 0x30000002 is not aligned"),
        ("ldunif".into(), "a uniform read at 0x20000004 is outside"),
        ("b 4096|nop|nop|nop".into(), "an instruction fetch at 0x10001038 is outside"),
        ("b rf12|nop|nop|nop".into(), "do not agree on where to branch"),
        ("ldunifa".into(), "before any write to unifa"),
        ("ldtmu.rf4".into(), "would hang"),
        (format!("{vec4}|{vec4}|mov tmua, rf12"), "more than 8 words"),
        (format!("{}mov tmua, rf12", "mov tmud, 0|".repeat(5)), "more than 4 words"),
        ("mov tmud, 0|mov tmud, 0|mov tmua, rf12".into(), "0xff does not configure"),
        ("mov tmuau, rf12$0xffffff8f".into(), "0x8f does not configure"),
        ("mov tmua, rf12".into(), "ends with results"),
        ("mov tmud, 0|thrsw|nop|nop".into(), "switches with a lookup half written"),
        ("mov tmua, rf12|barrierid syncb; thrsw|nop|nop".into(), "reaches a barrier with results"),
        ("multop -, rf10, rf10".into(), "ends with a multop"),
        ("mov unifa, rf11|ldunifa".into(), "three instructions between"),
        ("ldvary.rf4".into(), "`ldvary` serves graphics"),
        ("fxcd rf4".into(), "`fxcd` serves graphics"),
        (".long 0".into(), "has no known meaning"),
    ];
    for (text, cause) in cases {
        for launch in on_both(&text) {
            assert!(launch.broken_rule().to_string().contains(cause), "{text}: {}", launch.broken_rule());
        }
    }
    for (text, rule) in
        [(format!("{vec4}|{vec4}"), Rule::TmuOverflow(4)), ("eidx rf32".into(), hazard::Rule::HighRegister.into())]
    {
        on_both(&text).into_iter().for_each(|launch| assert_eq!(launch.four_threads().broken_rule(), rule));
    }
}

#[test]
fn a_load_that_may_stall_makes_no_room() {
    let text = "mov tmuc, -4|mov tmua, rf11|~|mov tmua, rf12; ldtmu.rf4|ldtmu.-|ldtmu.-|ldtmu.-|ldtmu.-";
    let [stalls, switches] =
        ["nop", "thrsw|nop|nop"].map(|wait| launch(Board::Pi5, &text.replace('~', wait)).four_threads());
    assert_eq!((stalls.broken_rule(), switches.run().map(drop)), (Rule::TmuOverflow(4), Ok(())));
}

#[test]
fn each_waiver_lifts_its_rule() {
    let cases = [
        (Waivers::CLOSE_SWITCHES, "mov tmua, rf12; thrsw|nop|thrsw|nop|nop|ldtmu.-"),
        (Waivers::IDLE_SWITCH, "thrsw|nop|nop"),
        (Waivers::LOAD_BESIDE_TMU_WRITE, "mov tmua, rf12|mov tmua, rf12; ldtmu.-|ldtmu.-"),
        (Waivers::UNIFA_NEAR_BRANCH, "b 0|mov unifa, rf11|nop|nop"),
        (Waivers::ODD_UNIFORM_TARGET, "bu 0, rf12|nop|nop|nop"),
        (Waivers::LOOSE_TMU_CONFIG, "mov tmuc, -4|mov tmuc, -1"),
        (Waivers::LOOSE_TMU_CONFIG, "mov tmuc, -4|mov tmud, 0|mov tmua, rf12|tmuwt -"),
        (Waivers::UNAWAITED_STORES, "mov tmud, 0|mov tmua, rf12"),
    ];
    for (waiver, text) in cases {
        let launch = launch(Board::Pi4, text);
        assert!(launch.waive(!waiver).run().is_err(), "{text}");
        assert_eq!(launch.waive(waiver).run().map(drop), Ok(()), "{text}");
    }
    let late = launch(Board::Pi5, "mov tmua, rf12; thrsw|nop|rot rf4, rf4, 1|ldtmu.-");
    assert!(late.run().is_err() && late.waive(Waivers::SFU_IN_DELAY_SLOT).run().is_ok());
    let mut launch = launch(Board::Pi4, "nop");
    launch.job.batches = 3;
    assert_eq!(launch.run().map(drop), Err(JobError::Inconsistent.into()));
    assert_eq!(launch.waive(Waivers::INCONSISTENT_JOB).run().unwrap().0.instructions, 3 * 12);
}

#[test]
fn a_job_that_hands_out_no_batch_for_half_a_second_is_reset() {
    let mut launch = launch(Board::Pi4, "ldunifrf.rf4$~|top: sub.pushz rf4, rf4, 1|b.na0 top|nop|nop|nop");
    // Half a second is then 25,000 turns of the loop.
    launch.config.timing.v3d_mhz = 1;
    let turns = |turns: u32| Launch { text: launch.text.replace('~', &turns.to_string()), ..launch.clone() };
    assert_eq!(turns(26_000).broken_rule(), Rule::Watchdog);
    assert!(turns(24_000).run().is_ok() && turns(26_000).waive(Waivers::LONG_THREADS).run().is_ok());
    let (report, _) = turns(5_000).groups(64, 16).run().unwrap();
    assert!(launch.config.timing.seconds(report.slots) > 0.75);
    let stop = RunOptions { stop: Some(&|| true), ..RunOptions::default() };
    assert_eq!(turns(1).run_with(&stop).map(drop), Err(Error::Stopped));
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        cases: 300,
        rng_seed: proptest::test_runner::RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn damaged_code_ends_or_faults_the_same_each_time(flips in proptest::collection::vec((0..16usize, 0..64u32), 1..4), seed: u64) {
        let text = format!("mov tmuau, rf12; thrsw$0xfffffffa|nop|nop|ldtmu.rf4|ldtmu.rf20|b.anya 0|nop|nop|fmul rf4, rf4, rf4|{SHOW}");
        for mut launch in on_both(&text) {
            let mut lines: Vec<String> = launch.text.split('|').map(String::from).collect();
            for &(line, bit) in &flips {
                if !lines[line].contains(['$', 'x']) {
                    lines[line] += &format!("; flip {:#x}", 1u64 << bit);
                }
            }
            launch.text = lines.join("|");
            let launch = launch.groups(3, 20).seed(seed).waive(Waivers::from_bits_truncate(seed as u32));
            let options = RunOptions { max_slots: Some(10_000), profile: true, ..RunOptions::default() };
            proptest::prop_assert_eq!(launch.run_with(&options), launch.run_with(&options));
        }
    }
}

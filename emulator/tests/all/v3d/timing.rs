//! Loops of the shapes whose times py-videocore6 and 7 and gpu-port-kit publish.

use super::*;

const TURNS: u32 = 256;

/// Each of `qpus` threads has a pointer in rf12 to 16 bytes in each lane, which `NEXT` moves on.
fn seconds_a_turn(board: Board, qpus: u32, body: &str) -> f64 {
    let xy = board.chip().version.payload_registers()[0];
    let text = format!(
        "shl rf4, rf{xy}, 4|add rf4, rf4, rf10|shl rf4, rf4, 4|add rf12, rf4, rf11|ldunifrf.rf13${}|ldunifrf.rf14${TURNS}\
         |ldunifrf.rf15$0xfcfcfcfc|mov unifa, rf11|nop|nop|nop|top: {}|sub.pushz rf14, rf14, 1|b.na0 top|nop|nop|nop|tmuwt -",
        256 * qpus,
        body.replace("NEXT", "mov tmuc, -4|add rf12, rf12, rf13; mov tmua, rf12"),
    );
    let launch = Launch { data_words: 2 * 64 * qpus * TURNS, ..launch(board, &text).groups(qpus, 16) };
    launch.config.timing.seconds(launch.run().unwrap().0.slots) / f64::from(TURNS)
}

#[track_caller]
fn assert_near(modelled: f64, published: f64) {
    assert!((0.85..1.15).contains(&(modelled / published)), "{modelled} against {published}");
}

#[test]
fn arithmetic_takes_a_slot_an_instruction() {
    let body = ["fadd rf4, rf4, rf5; fmul rf5, rf4, rf4"; 59].join("|");
    assert_near(seconds_a_turn(Board::Pi4, 8, &body), 64.0 * 4.0 / 500e6);
    assert_near(seconds_a_turn(Board::Pi5, 12, &body), 64.0 * 4.0 / 960e6);
}

#[test]
fn streams_run_at_the_published_rates() {
    let (loads, data) = (["ldtmu.rf4"; 4].join("|"), ["mov tmud, 0"; 4].join("|"));
    let rate = |board, qpus: u32, body: String| f64::from(512 * qpus) / seconds_a_turn(board, qpus, &body) * 1e-9;
    assert_near(rate(Board::Pi4, 8, format!("NEXT|NEXT|{loads}|{loads}")), 7.24);
    assert_near(rate(Board::Pi4, 8, format!("{data}|NEXT|{data}|NEXT")), 3.75);
    assert_near(rate(Board::Pi4, 8, format!("NEXT|{loads}|{data}|NEXT")) / 2.0, 2.42);
    assert_near(rate(Board::Pi5, 12, format!("NEXT|{loads}|{data}|NEXT")) / 2.0, 4.14);
}

#[test]
fn a_stream_of_uniforms_slows_a_loop_as_published() {
    // With the loop's own five, this has the 71 instructions of gpu-port-kit's 64 multiply-adds.
    let body = format!("{}nop|nop", "nop|nop|nop|ldunifa|".repeat(16));
    assert_near(seconds_a_turn(Board::Pi4, 8, &body) * 500.0 / 600.0, 64.0 * 16.0 * 8.0 / 10e9);
}

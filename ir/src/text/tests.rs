use crate::{parse, verify};

const EVERYTHING: &str = include_str!("../fixtures/everything.qir");

#[test]
fn every_construct_round_trips() {
    for text in [EVERYTHING.to_string(), format!("\u{feff}; saved elsewhere\n{EVERYTHING}").replace('\n', "\r\n")] {
        let module = parse(&text).unwrap();
        verify(&module).unwrap();
        assert_eq!(module.to_string(), EVERYTHING);
    }
}

#[test]
fn values_and_blocks_may_have_any_name() {
    let text =
        "function @f(i8): i8 {\nentry(x: i8):\n jump next\nnext:\n v4000000000: i8 = clz x\n return v4000000000\n}";
    let printed = parse(text).unwrap().to_string();
    assert!(
        printed.ends_with("block0(v0: i8):\n  jump block1\nblock1:\n  v1: i8 = clz v0\n  return v1\n}\n"),
        "{printed}"
    );
}

#[test]
fn errors_name_their_line() {
    for (from, to, message) in [
        ("= workdim", "= wordkim", "line 40: there is no operation 'wordkim'"),
        ("i32 -1 !nsw", "i8 256", "line 44: a constant does not fit i8"),
        ("map @declared", "map @absent", "line 17: @absent is not declared"),
        ("v21: f64", "v20: f64", "line 52: 'v20' is defined twice"),
    ] {
        assert_eq!(parse(&EVERYTHING.replace(from, to)).unwrap_err().to_string(), message);
    }
}

#[test]
fn damaged_text_never_panics() {
    for at in 0..EVERYTHING.len() {
        for text in [EVERYTHING[..at].into(), [&EVERYTHING[..at], &EVERYTHING[at + 1..]].concat()] {
            if let Some(module) = parse(&text).ok().filter(|module| verify(module).is_ok()) {
                assert_eq!(parse(&module.to_string()).unwrap().to_string(), module.to_string());
            }
        }
    }
}

//! Errors and warnings come at the right lines, and nowhere else.

use crate::{compile, options_of, programs};

/// The line and title of each message in a log.
fn messages(log: &str) -> Vec<(usize, &str)> {
    let lines: Vec<_> = log.lines().collect();
    let mut messages: Vec<_> = lines
        .windows(2)
        .filter_map(|pair| {
            let place = pair[1].trim_start().strip_prefix("--> test.cl:")?;
            Some((place.split(':').next()?.parse().ok()?, pair[0]))
        })
        .collect();
    messages.sort();
    messages
}

#[test]
fn programs_get_the_messages_that_they_expect() {
    let mut failures = String::new();
    for (path, text) in programs("messages") {
        for source in text.split("// ---\n") {
            let expected = source.lines().zip(1..).filter_map(|(line, number)| {
                let (level, text) = line.rsplit_once(" // ")?.1.split_once(": ")?;
                Some((number, level, text))
            });
            let expected: Vec<_> = expected.collect();
            let result = compile(source, options_of(source));
            let log = result.as_ref().map_or_else(|diagnostics| &diagnostics.log, |compiled| &compiled.log);
            let found = messages(log);
            let agrees = found.len() == expected.len()
                && result.is_err() == expected.iter().any(|&(_, level, _)| level == "error")
                && found.iter().zip(&expected).all(|(&(line, title), &(number, level, text))| {
                    line == number && title.starts_with(level) && title.contains(text)
                });
            if !agrees {
                failures += &format!("{} expects {expected:?} but gets:\n{log}\n", path.display());
            }
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_message_shows_its_place_and_line() {
    let log = compile("#define USE(x) (x)\nint f(void) {\n    return USE(1 + größe);\n}", "").unwrap_err().log;
    let expected = "\
error: unknown name `größe`
 --> test.cl:3:20
  |
3 |     return USE(1 + größe);
  |                    ^^^^^
";
    assert_eq!(log, expected);
}

#[test]
fn a_very_long_line_keeps_its_column_and_a_short_log() {
    let log = compile(&format!("{}oops x;{}", " ".repeat(100_000), ";".repeat(100_000)), "").unwrap_err().log;
    assert!(log.contains("test.cl:1:100001") && log.len() < 1000, "{log}");
}

#[test]
fn errors_stop_at_twenty() {
    let log = compile(&"int x;\n".repeat(1000), "").unwrap_err().log;
    assert_eq!(messages(&log).len(), 20);
}

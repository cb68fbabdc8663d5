//! Each pass, on the machine IR in `filetests`. A heading may go on `with N registers`.

use quadrille_codegen_vc4::compile;
use quadrille_codegen_vc4::mir::{Program, Vc4Op};
use quadrille_dump::{MACHINE_PASSES, capture, check_files};
use quadrille_mir::parse;

use crate::harness::options;

#[test]
fn each_pass_gives_the_expected_text() {
    let tested = check_files("filetests", |input, heading| {
        let program: Program = parse(input).unwrap_or_else(|error| panic!("{error}\n{input}"));
        let words: Vec<&str> = heading.split(' ').collect();
        let options = options(words.get(2).map(|limit| limit.parse().unwrap()), 3);
        let (code, texts) = capture(words[0], || compile(&program, &options));
        code.unwrap_or_else(|error| panic!("{error}\n{input}"));
        texts.join("\n")
    });
    for pass in MACHINE_PASSES.iter().filter(|&&pass| pass != "lanes") {
        assert!(tested.iter().any(|heading| heading.split(' ').next() == Some(pass)), "no file tests {pass}");
    }
}

#[test]
fn bad_text_is_refused_with_its_line() {
    for (body, message) in [
        ("%0 = add 1", "line 3: expected 2 operands, not 1"),
        ("%0 = frob 1", "line 3: expected an operation, not 'frob 1'"),
        ("%0, %0 = vpm_read 1", "line 3: %0 is defined twice"),
        ("%0 = (less 1, 2) ? 3 : 4", "line 3: expected a relation, not 'less'"),
        ("%4000000000 = move 1", "line 3: %4000000000 passes the limit of 16777216 registers"),
        ("show %7", "line 5: %7 is not defined"),
        ("call fn0()", "line 5: fn0 must come before its caller"),
    ] {
        let text = format!("fn0 {{\r\nblock0():\r\n{body}\r\nreturn()\r\n}}");
        assert_eq!(parse::<Vc4Op>(&text).unwrap_err().to_string(), message);
    }
}

//! Each pass, on the machine IR in `filetests`. A heading goes on `on 4.2` or `on 7.1`, and may end `with N registers`.

use quadrille_codegen_v3d::mir::Program;
use quadrille_codegen_v3d::{Options, compile};
use quadrille_dump::{capture, check_files};
use quadrille_qpu_asm::v3d::{Threads, Version};

#[test]
fn each_pass_gives_the_expected_text() {
    check_files("filetests", |input, heading| {
        let program: Program = quadrille_mir::parse(input).unwrap_or_else(|error| panic!("{error}\n{input}"));
        let words: Vec<&str> = heading.split(' ').collect();
        let version = if words[2] == "4.2" { Version::V42 } else { Version::V71 };
        let register_limit = words.get(4).map(|limit| limit.parse().unwrap());
        let options = Options { version, threads: Threads::Two, verify: true, register_limit };
        let (code, texts) = capture(words[0], || compile(&program, &options));
        code.unwrap_or_else(|error| panic!("{error}\n{input}"));
        assert!(!texts.is_empty(), "there is no pass '{}'", words[0]);
        texts.join("\n")
    });
}

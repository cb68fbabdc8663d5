//! Options, headers, and source as people save it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quadrille_frontend::{Environment, OptionError, Options, split_words};

use crate::{compile, compile_in, module, programs};

#[test]
fn option_strings_split_like_a_shell() {
    let words = split_words(r#" -I "a b" -Ic\ d -DA="x y" -DB=\"s\" -DC='c' -DD='1 + 2' '-DE=f' -I C:\dir "#).unwrap();
    assert_eq!(words, ["-I", "a b", "-Ic d", "-DA=x y", "-DB=\"s\"", "-DC='c'", "-DD=1 + 2", "-DE=f", "-I", "C:\\dir"]);
    assert_eq!(split_words("-I \"open"), Err(OptionError::UnclosedQuote));
}

#[test]
fn bad_options_are_named() {
    assert_eq!(Options::parse_line("-cl-fast"), Err(OptionError::Unknown("-cl-fast".into())));
    assert_eq!(Options::parse_line("-w -D"), Err(OptionError::MissingValue("-D".into())));
    assert_eq!(Options::parse_line("-cl-std=CLC++"), Err(OptionError::Standard("CLC++".into())));
    assert_eq!(Options::parse_line("-D=1"), Err(OptionError::Macro("=1".into())));
}

#[test]
fn options_and_the_device_define_macros() {
    let source = br#"
        _Static_assert(A == 1 && B(2) == 6 && __OPENCL_C_VERSION__ == 300 && __FAST_RELAXED_MATH__, "");
        _Static_assert(cl_khr_thing && __opencl_c_int64 && __EMBEDDED_PROFILE__ && sizeof(size_t) == 8, "");
        #ifdef C
        #error
        #endif"#;
    let (extensions, features) = (vec!["cl_khr_thing".into()], vec!["__opencl_c_int64".into()]);
    let environment = Environment { extensions, features, embedded_profile: true, ..Environment::new(64) };
    let options = "-DA -D B(x)=x*3 -DC -UC -cl-std=CL3.0 -cl-fast-relaxed-math";
    assert_eq!(compile_in("test.cl", source, options, &environment).unwrap().log, "");
}

#[test]
fn headers_come_from_memory_then_beside_the_file_then_from_the_path() {
    let directory = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
    let root = directory.path();
    std::fs::create_dir(root.join("path")).unwrap();
    for (name, text) in [
        ("beside.h", "#pragma once\nenum { BESIDE = 1 };"),
        ("path/beside.h", "#error hidden"),
        ("path/far.h", "#include \"../beside.h\"\n#define FAR 2"),
        ("path/near.h", "#error hidden"),
    ] {
        std::fs::write(root.join(name), text).unwrap();
    }
    let headers = [("near.h", "#include \"sub/a.h\""), ("sub/a.h", "#include \"b.h\""), ("sub/b.h", "#define NEAR 3")];
    let environment =
        Environment { headers: headers.map(|(name, text)| (name.into(), text.into())).into(), ..Environment::new(32) };
    let source = b"#include \"beside.h\"\n#define NAME <far.h>\n#include NAME\n#include <near.h>
        _Static_assert(BESIDE + FAR + NEAR == 6, \"\");";
    let options = format!("-I \"{}\"", root.join("path").display());
    assert_eq!(compile_in(root.join("main.cl").to_str().unwrap(), source, &options, &environment).unwrap().log, "");
}

#[test]
fn saved_forms_give_the_same_module() {
    let clean = "// note\n#define TWO 1 + \\\n 1\nkernel void k(global int *p) {\n  *p = TWO; /* note */\n}\n";
    let forms: [Vec<u8>; 7] = [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace("\\\n", "\\ \n").into(),
        format!("\u{feff}{clean}").into(),
        format!("{clean}\0").into(),
        clean.trim_end().into(),
        clean.split("note").map(str::as_bytes).collect::<Vec<_>>().join(&b"caf\xe9"[..]),
    ];
    for form in forms {
        let compiled = compile_in("test.cl", &form, "", &Environment::new(32)).unwrap();
        assert_eq!((compiled.module, compiled.log), (module(clean, ""), String::new()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Moving pieces of valid programs about gives valid IR or an error with a place, and never a panic.
    #[test]
    fn damaged_programs_compile_or_explain(file: prop::sample::Index, edits: [[prop::sample::Index; 2]; 2]) {
        let programs = programs("run");
        let text = file.get(&programs).1.replace("#include \"check.h\"", include_str!("run/check.h"));
        let mut pieces: Vec<_> = text.split_inclusive([' ', '(', ')', ';', '.']).collect();
        for [to, from] in edits {
            *to.get_mut(&mut pieces) = *from.get(&pieces);
        }
        if let Err(diagnostics) = compile(&pieces.concat(), "") {
            prop_assert!(diagnostics.log.contains("error: ") && diagnostics.log.contains("--> "));
        }
    }
}

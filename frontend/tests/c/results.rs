//! Programs give the right values.

use quadrille_frontend::Environment;
use quadrille_ir::interp::{self, Arg};
use quadrille_ir::{FloatEnv, Module, NdRange, printf};

use crate::{compile_in, module, options_of, programs};

/// Runs the kernel `test` as one work-item.
pub fn run(module: &mut Module, args: &[Arg]) {
    quadrille_stdlib::link(module);
    quadrille_ir::verify(module).unwrap();
    let range = NdRange { dimensions: 1, global: [1; 3], local: [1; 3], offset: [0; 3] };
    interp::run(module, module.find_function("test").unwrap(), &range, args, &FloatEnv::IEEE).unwrap();
}

#[test]
fn every_check_holds() {
    let mut failures = Vec::new();
    for (path, source) in programs("run") {
        for (pointer_bits, folded) in [(32, ""), (32, "-DFOLDED"), (64, ""), (64, "-DFOLDED")] {
            let (name, options) = (path.to_str().unwrap(), format!("{} {folded}", options_of(&source)));
            let compiled = compile_in(name, source.as_bytes(), &options, &Environment::new(pointer_bits));
            let mut module = compiled.unwrap_or_else(|diagnostics| panic!("{diagnostics}")).module;
            let mut results = [0; 1024];
            run(&mut module, &[Arg::buffer(&mut results), Arg::buffer(&mut [0; 256])]);
            let words: Vec<_> = results.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize).collect();
            assert!(words[0] > 0, "{name} checked nothing");
            let lines = &words[2..][..words[1]];
            failures.extend(lines.iter().map(|line| format!("{name}:{line} with {pointer_bits} bits {folded}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn printf_takes_promoted_scalars_vectors_and_strings() {
    let source = r#"
        int printf(constant char *format, ...);
        constant char format[] = "%d %c %.1f %v2hhd %s\n";
        kernel void test() { printf(format, (char)-1, 'x', 2.5f, (char2)(3, -4), 1 ? "yes" : "no"); }"#;
    let mut module = module(source, "");
    printf::lower(&mut module);
    let mut buffer = vec![0; printf::BUFFER_BYTES as usize];
    run(&mut module, &[Arg::buffer(&mut buffer)]);
    assert_eq!(printf::format(&module, &buffer).text, b"-1 x 2.5 3,-4 yes\n");
}

#[test]
fn the_format_of_printf_need_not_be_a_literal() {
    let source = r#"
        constant char formats[2][24] = {"[%*s|%%s|%.0s%d|%s]", "[%d|%%|%s|%.1p|%d|%s]"};
        constant char unterminated[1] = {'x'};
        void say(constant char *format, int n) { printf(format, n, "ab", n == 3 ? "" : unterminated, 4, "end"); }
        kernel void test() {
            constant char *const format = "%d\n";
            printf(format, 7);
            for (int i = 0; i < 2; i++) say(formats[i] + i, 3 + i);
        }"#;
    let mut module = module(source, "");
    printf::lower(&mut module);
    let mut buffer = vec![0; printf::BUFFER_BYTES as usize];
    run(&mut module, &[Arg::buffer(&mut buffer)]);
    let text = String::from_utf8(printf::format(&module, &buffer).text).unwrap();
    assert!(text.starts_with("7\n[ ab|%s|4|end]4|%|ab|0x") && text.ends_with("|4|end]"), "{text}");
}

#[test]
fn a_kernel_may_change_its_struct_argument() {
    let source = "typedef struct { char a; int b[2]; } S;
        kernel void test(global int *out, S read, S changed) { changed.b[read.a] += read.b[0]; *out = changed.b[1]; }";
    let (mut out, argument) = ([0; 4], [1, 0, 0, 0, 20, 0, 0, 0, 3, 0, 0, 0]);
    run(&mut module(source, ""), &[Arg::buffer(&mut out), Arg::Bytes(&argument), Arg::Bytes(&argument)]);
    assert_eq!(out, [23, 0, 0, 0]);
}

#[test]
fn files_link_by_the_rules_of_c() {
    let shared = "typedef struct { int a; } S; kernel void other(global int *out, S s);
        inline int shared(void) { return 1; } __attribute__((overloadable)) int pick(float x);";
    let first = "extern constant int table[]; static int own(void) { return 10; }
        kernel void test(global int *out) { other(out, (S){shared() + own() + table[1] + pick(0.0f)}); }";
    let second = "constant int table[] = {0, 20}; static int own(void) { return 100; }
        __attribute__((overloadable)) int pick(float x) { return 40; }
        kernel void other(global int *out, S s) { *out = s.a + own() + shared(); }";
    let modules = [first, second].map(|source| module(&format!("{shared}{source}"), ""));
    let mut out = [0; 4];
    run(&mut quadrille_ir::link::link(&modules.each_ref()).unwrap(), &[Arg::buffer(&mut out)]);
    assert_eq!(out, [172, 0, 0, 0]);
}

//! Input past a limit is refused by name, and input just within it compiles.

use quadrille_frontend::Environment;

use crate::{compile, compile_in, module};

#[track_caller]
fn assert_refused(source: &str, limit: &str) {
    let log = compile(source, "").expect_err("it compiled").log;
    assert!(log.contains(&format!("the {limit} limit of")) && log.len() < 4000, "{log}");
}

fn function(body: &str) -> String {
    format!("#define M(x) x\nint g(int x);\nint f(int a, global int *p) {{ {body}; return a; }}")
}

/// Each macro doubles the one before it.
fn doubling(first: &str, doubled: &str, levels: usize) -> String {
    let step = |level: usize| format!("#define A{level}(x) {}\n", doubled.replace('A', &format!("A{}", level - 1)));
    format!("#define A0(x) {first}\n{}A{levels}(a)", (1..=levels).map(step).collect::<String>())
}

#[test]
fn nesting() {
    for (open, inside, close) in [
        ("(", "a", ")"),
        ("- ", "a", ""),
        ("(int)", "a", ""),
        ("sizeof ", "a", ""),
        ("a = ", "a", ""),
        ("g(", "a", ")"),
        ("p[", "a", "]"),
        ("M(", "a", ")"),
        ("a ? ", "g(a)", " : a"),
        ("a || *p && a | a ^ a & a == a < a << a + a * (", "a", ")"),
        ("{", "", "}"),
        ("if (a) ", "a++", ""),
        ("while (a) ", "a++", ""),
        ("switch (a) case 1: ", "a++", ""),
        ("struct { ", "int x", "; } x"),
    ] {
        let nested = |depth| function(&format!("{}{inside}{}", open.repeat(depth), close.repeat(depth)));
        module(&nested(1000), "");
        assert_refused(&nested(1100), "nesting");
    }
    assert_refused(&format!("#if {}1", "(".repeat(5000)), "nesting");
    assert_refused(&"#if 1\n".repeat(5000), "nesting");
    assert_refused(&format!("int {}x", "(".repeat(5000)), "nesting");
    assert_refused(&format!("constant int x = {}", "{".repeat(5000)), "nesting");
    assert_refused(&function(&"({".repeat(5000)), "nesting");
}

#[test]
fn chains() {
    for link in ["a + ", "*p && ", "a++, ", "*p ? g(1) : ", "a ? a : "] {
        module(&function(&format!("a = ({}a)", link.repeat(19_000))), "");
        assert_refused(&function(&format!("a = ({}a)", link.repeat(21_000))), "expression depth");
    }
    module(&format!("constant int t[] = {{1}}; constant int x = {}1;", "t[0] + ".repeat(19_000)), "");
    let nested = format!("a = {}a{}", "({ ".repeat(10), format!("{}; }})", " + a".repeat(10_000)).repeat(10));
    assert_refused(&function(&nested), "expression depth");
}

#[test]
fn long_flat_programs_have_no_limit_but_their_size() {
    module(&function(&format!("{}a++", "if (a == 1) a--; else ".repeat(5000))), "");
    let cases: String = (0..5000).map(|case| format!("case {}: a++;", 3 * case)).collect();
    module(&function(&format!("switch (a) {{ {cases} }}")), "");
    let calls: String = (1..5000).map(|it| format!("static int f{it}() {{ return f{}(); }}", it - 1)).collect();
    module(&format!("int f0(); {calls} int g() {{ return f4999(); }}"), "");
}

#[test]
fn macros() {
    assert_refused(&doubling("", "A(x) A(x)", 40), "macro expansion");
    assert_refused(&doubling("x", "A(x##x)", 40), "macro expansion");
    assert_refused(&doubling("x", "A(#x)", 40), "macro expansion");
    assert_refused(&doubling(&";".repeat(1000), "A(x) A(x)", 40), "program length");
    assert_refused(&doubling(&format!("+{}", "0".repeat(1 << 20)), "A(x) A(x)", 12), "macro expansion");
    let parameters: String = (0..5000).map(|index| format!("p{index},")).collect();
    assert_refused(&format!("#define M({parameters}last)"), "macro parameter");
}

#[test]
fn sources() {
    assert_refused(&" ".repeat(17 << 20), "source size");
    let header = |level: usize| (format!("{level}.h"), format!("#include <{}.h>\n", level + 1).repeat(2).into());
    let headers =
        (0..30).map(header).chain([("30.h".into(), Vec::new()), ("self.h".into(), b"#include <self.h>".into())]);
    let environment = Environment { headers: headers.collect(), ..Environment::new(32) };
    for (source, limit) in [("#include <0.h>", "source size limit"), ("#include <self.h>", "include depth limit")] {
        assert!(compile_in("test.cl", source.as_bytes(), "", &environment).unwrap_err().log.contains(limit));
    }
}

#[test]
fn what_a_few_tokens_multiply() {
    let long = "a".repeat(1 << 20);
    let calls = "printf(format);".repeat(70);
    assert_refused(&format!("constant char *constant format = \"{long}\"; void f() {{ {calls} }}"), "constant data");
    assert_refused(&format!("void {long}() {{ {} }}", "__func__;".repeat(70)), "constant data");
    let overload = |index| format!("struct S{index}; __attribute__((overloadable)) void f(struct S{index} *);");
    module(&(0..1024).map(overload).collect::<String>(), "");
    assert_refused(&(0..1025).map(overload).collect::<String>(), "overload");
    let members: String = (0..3000).map(|index| format!("int m{index};")).collect();
    assert_refused(&format!("{}{members}{}", "struct {".repeat(1000), "};".repeat(1000)), "program size");
    assert_refused(&format!("typedef void F({}int); {}", "int,".repeat(3000), "F f;".repeat(1000)), "program size");
}

#[test]
fn objects() {
    module("struct Big { char bytes[1 << 30]; }; char f(global struct Big *p) { return p->bytes[5]; }", "");
    assert_refused("typedef int Huge[1 << 20][1 << 20];", "type size");
    assert_refused("struct S { char a[1 << 30], b[1 << 30]; };", "type size");
    assert_refused("constant char a[] = {[1 << 30] = 1};", "object size");
    assert_refused("constant char a[] = {[0 ... 1 << 30] = 1};", "program size");
    assert_refused(&format!("constant char a[] = \"{}\";", "a".repeat(3 << 20)), "program size");
    assert_refused(&function("int big[1 << 23]"), "object size");
    let tables: String = (0..9).map(|index| format!("constant char t{index}[1 << 23] = {{1}};")).collect();
    assert_refused(&tables, "constant data");
    assert_refused("typedef int Far __attribute__((aligned(1 << 20)));", "alignment");
}

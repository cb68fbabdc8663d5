//! Every function that clang's opencl-c.h declares can be called, with its exact types, and is defined.

use std::io::Write;
use std::process::{Command, Stdio};

use quadrille_backend::pipeline::Target;
use quadrille_frontend::Options;

/// The declarations of clang's header for a device with the target's extensions and features.
fn declarations(target: Target, standard: &str) -> Vec<String> {
    let profile = target.profile();
    let enabled = [profile.extensions(), profile.features()].concat().join(",+");
    // A target that is not SPIR, for which the header would enable every extension.
    let triple = if profile.pointer_bits == 32 { "i386" } else { "x86_64" };
    let mut clang = Command::new("clang-15")
        .args(["-x", "cl", standard, "-target", triple, "-cl-no-stdinc", "-E", "-P", "-"])
        .args(["-Xclang", &format!("-cl-ext=-all,+{enabled}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("clang-15 lists the builtins");
    clang.stdin.take().unwrap().write_all(b"#include <opencl-c.h>\n").unwrap();
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success());
    let text = String::from_utf8(output.stdout).unwrap();
    let statements = text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(" ");
    // The header takes `cl_khr_depth_images` for granted from 2.0 on.
    let is_wanted = |statement: &&str| statement.contains("overloadable") && !statement.contains("_depth_t");
    statements.split(';').filter(is_wanted).map(without_attributes).collect()
}

fn without_attributes(declaration: &str) -> String {
    let mut pieces = declaration.split("__attribute__((");
    let first = pieces.next().unwrap();
    pieces.fold(first.into(), |text, piece| text + piece.split_once("))").unwrap().1)
}

/// A function that passes its parameters to the builtin, and whose pointer to the result accepts no other type.
fn caller(index: usize, declaration: &str) -> String {
    let (head, params) = declaration.trim().trim_end_matches(')').split_once('(').unwrap();
    let (result, name) = head.trim().rsplit_once(' ').unwrap();
    let param_type = |param: &str| match param.trim().rsplit_once([' ', '*']) {
        Some((_, last)) if !param.contains('*') && param.trim().starts_with("unsigned") && last == "int" => {
            param.into()
        }
        Some((_, last)) if last.starts_with("image") && last.ends_with("_t") => param.into(),
        Some((_, last)) => param.trim().strip_suffix(last).unwrap().to_string(),
        None => param.into(),
    };
    let types: Vec<String> =
        params.split(',').filter(|param| !matches!(param.trim(), "" | "void")).map(param_type).collect();
    let params: Vec<String> = types.iter().enumerate().map(|(place, ty)| format!("{ty} a{place}")).collect();
    let args: Vec<String> = (0..types.len()).map(|place| format!("a{place}")).collect();
    let call = format!("{name}({})", args.join(", "));
    let body = match result.trim() {
        "void" => call,
        result => format!("__typeof__({call}) value = {call}; {result} *same = &value"),
    };
    format!("void f{index}({}) {{ {body}; }}\n", params.join(", "))
}

fn check(target: Target, standard: &str, at_least: usize) {
    let declarations = declarations(target, standard);
    assert!(declarations.len() >= at_least, "clang declares only {}", declarations.len());
    let source: String =
        declarations.iter().enumerate().map(|(index, declaration)| caller(index, declaration)).collect();
    let (options, profile) = (Options::parse_line(&format!("{standard} -Werror")).unwrap(), target.profile());
    let library = quadrille_stdlib::builtins(profile.pointer_bits);
    let compiled =
        quadrille_frontend::compile("calls.cl", source.as_bytes(), &options, &profile.environment(), library);
    let mut module = compiled.unwrap_or_else(|diagnostics| panic!("{}", diagnostics.log)).module;
    quadrille_stdlib::link(&mut module);
    quadrille_ir::link::check(&module).unwrap();
    quadrille_ir::verify(&module).unwrap();
    println!("{} overloads for {target:?} under {standard}", declarations.len());
}

#[test]
fn every_overload_of_opencl_c_1_2_links() {
    check(Target::Qpu, "-cl-std=CL1.2", 7000);
    check(Target::Ptx, "-cl-std=CL1.2", 9000);
}

#[test]
fn every_overload_of_opencl_c_3_0_links() {
    check(Target::Ptx, "-cl-std=CL3.0", 9000);
}

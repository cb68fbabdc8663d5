//! The choice between a PC's float arithmetic and the chip's own.

use std::process::Output;

use crate::Folder;

const WHOLE_NUMBERS: &str = "kernel void k(global int *out, global const float *in) {
    float five = in[0], pixel = in[1], white = in[2], quotient = floor(five * (1.0f / five));
    out[0] = quotient;
    out[1] = five - quotient * five;
    out[2] = pixel / white * white;
    out[3] = 0.299f * white + 0.587f * white + 0.114f * white;
    out[4] = isnan(sqrt(-five) * 2.0f);
}";
const ROUNDED: &str = "out = [1, 0, 100, 255, 1]\n";
const TRUNCATED: &str = "out = [0, 5, 99, 254, 0]\n";

fn with_floats(folder: &Folder, floats: &str, line: &str) -> Output {
    folder.command(line).env("QUADRILLE_FLOATS", floats).output().unwrap()
}

#[test]
fn results_are_those_of_a_pc_unless_the_environment_asks() {
    let folder = Folder::new();
    folder.write("k.cl", WHOLE_NUMBERS);
    let line = "run k.cl zeros:5 5,100,255 -g 1 -p out";
    assert_eq!(folder.ok(line), ROUNDED);
    assert_eq!(with_floats(&folder, "ieee", line).stdout, ROUNDED.as_bytes());
    assert_eq!(with_floats(&folder, "native", line).stdout, TRUNCATED.as_bytes());
    let refusal = with_floats(&folder, "quick", line);
    assert_eq!(refusal.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("QUADRILLE_FLOATS"));
}

#[test]
fn an_object_keeps_the_arithmetic_that_it_was_built_with() {
    let folder = Folder::new();
    folder.write("k.cl", WHOLE_NUMBERS);
    let line = "run k.o zeros:5 5,100,255 -g 1 -p out";
    for (built, run, expected) in [("ieee", "native", ROUNDED), ("native", "ieee", TRUNCATED)] {
        assert!(with_floats(&folder, built, "compile k.cl -o k.o").status.success());
        assert_eq!(String::from_utf8_lossy(&with_floats(&folder, run, line).stdout), expected);
    }
}

#[test]
fn the_profile_names_the_option_that_removes_rounding() {
    let folder = Folder::new();
    let source = "kernel void k(global float* a, int n) {
        float x = a[get_global_id(0)];
        for (int i = 0; i < n; i++) x = x * x + 0.1f;
        a[get_global_id(0)] = x;
    }";
    folder.write("k.cl", source);
    let report = |line| String::from_utf8(folder.pipe(line, b"").stderr).unwrap();
    let (rounded, relaxed) =
        (report("run k.cl zeros:192 200 --profile"), report("run k.cl zeros:192 200 --profile -cl-fast-relaxed-math"));
    assert!(rounded.contains("-cl-fast-relaxed-math"), "{rounded}");
    assert!(relaxed.contains("modelled") && !relaxed.contains("-cl-fast-relaxed-math"), "{relaxed}");
}

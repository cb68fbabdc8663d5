use super::*;
use crate::interp::{self, Arg};
use crate::{FloatEnv, Module, NdRange, parse, verify};

/// Runs a kernel whose callee prints these operands, of which `text` is a string.
fn run(format: &str, operands: &str, items: u64) -> (Module, Vec<u8>) {
    let text = format!(
        r#"pointers 64
        format0 = "{format}"
        variable @text constant bytes 6 align 1 = "hello\x00"
        function @callee(): void {{
        entry:
          text: ptr.constant = globaladdr @text
          status: i32 = printf format0 {operands}
          return
        }}
        function @k(): void {{
          kernel
        entry:
          call @callee
          return
        }}"#
    );
    let mut module = parse(&text).unwrap();
    lower(&mut module);
    verify(&module).unwrap();
    let mut buffer = vec![0xa5; BUFFER_BYTES as usize];
    buffer[..HEADER_BYTES as usize].fill(0);
    let range = NdRange { dimensions: 1, global: [items, 1, 1], local: [1; 3], offset: [0; 3] };
    let kernel = module.find_function("k").unwrap();
    interp::run(&module, kernel, &range, &[Arg::buffer(&mut buffer)], &FloatEnv::IEEE).unwrap();
    (module, buffer)
}

#[test]
fn conversions_follow_c() {
    for (spec, operands, expected) in [
        ("100%% %y", "", "100% %y"),
        ("%d|%5i|%-5d|%05d|%+.3d|% d", "i32 -1, i32 2, i32 3, i32 -4, i32 5, i32 6", "-1|    2|3    |-0004|+005| 6"),
        (
            "%u %#o %#X %.0d|%hhd %lx",
            "i32 -1, i32 8, i32 255, i32 0, i32 255, i64 -1",
            "4294967295 010 0XFF |-1 ffffffffffffffff",
        ),
        ("%f %.0f %#.0f %08.2f", "f32 1.5, f32 2.5, f64 3.0, f32 -1.125", "1.500000 2 3. -0001.12"),
        ("%e %.1E", "f64 12345.678, f64 1e-300", "1.234568e+04 1.0E-300"),
        (
            "%g %g %g %#g %.2g",
            "f64 100000.0, f64 1e6, f64 0.00001, f64 0.5, f64 99.9",
            "100000 1e+06 1e-05 0.500000 1e+02",
        ),
        (
            "%a %A %.1a %.0a %a",
            "f32 0.1, f64 -255.0, f64 1.03125, f64 1.5, f32 0.0",
            "0x1.99999ap-4 -0X1.FEP+7 0x1.0p+0 0x2p+0 0x0p+0",
        ),
        ("%05f %F", "f32 0xff800000, f32 0x7fc00000", " -inf NAN"),
        ("%2.2v4hlf %#v2hhx %v3ld", "f32x4 1.0, i8x2 -6, i64x3 -2", "1.00,1.00,1.00,1.00 0xfa,0xfa -2,-2,-2"),
        ("%s|%7.2s|%c|%*d|%d", "text, text, i32 65, i32 -3, i32 1", "hello|     he|A|1  |"),
        ("%p", "ptr.global 0x1000000000", "0x1000000000"),
    ] {
        let (module, buffer) = run(spec, operands, 1);
        assert_eq!(String::from_utf8(format(&module, &buffer).text).unwrap(), expected);
    }
}

#[test]
fn a_full_buffer_keeps_whole_records() {
    let (module, buffer) = run("%v16lx;", "i64x16 1", 8000);
    let records = CAPACITY as usize / (12 + 16 * 8);
    let text = format!("{}1;", "1,".repeat(15)).repeat(records).into_bytes();
    assert!(format(&module, &buffer) == Output { text, overflowed: true });
}

#[test]
fn an_overwritten_buffer_is_survived() {
    let (module, buffer) = run("[%s %*f]", "text, i32 4, f32 1.0", 1);
    for (at, byte) in (0..64).flat_map(|at| [0, 1, 64, 0xff].map(|byte| (at, byte))) {
        let mut damaged = buffer[..64].to_vec();
        damaged[at] = byte;
        let text = format(&module, &damaged).text;
        assert!(text.is_empty() || text.starts_with(b"["));
    }
}

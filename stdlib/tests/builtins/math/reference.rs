//! The functions that libm lacks, with the special values of section 7.5.1; and mpmath, which judges doubles.

use std::f64::consts::PI;
use std::io::{Seek, Write};
use std::process::Command;

pub fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

pub fn sinpi(x: f64) -> f64 {
    let nearest = x.round();
    match libm::sin(PI * (x - nearest)) {
        0.0 => 0.0f64.copysign(x),
        sine if nearest % 2.0 == 0.0 => sine,
        sine => -sine,
    }
}

pub fn cospi(x: f64) -> f64 {
    let turn = libm::remainder(x, 2.0).abs();
    if turn < 0.25 { libm::cos(PI * turn) } else { sinpi(0.5 - turn) }
}

pub fn tanpi(x: f64) -> f64 {
    sinpi(x) / cospi(x)
}

pub fn fmax(x: f64, y: f64) -> f64 {
    if x.is_nan() || y > x { y } else { x }
}

pub fn fmin(x: f64, y: f64) -> f64 {
    -fmax(-x, -y)
}

pub fn maxmag(x: f64, y: f64) -> f64 {
    match x.abs().partial_cmp(&y.abs()) {
        Some(std::cmp::Ordering::Greater) => x,
        Some(std::cmp::Ordering::Less) => y,
        _ => fmax(x, y),
    }
}

pub fn minmag(x: f64, y: f64) -> f64 {
    match x.abs().partial_cmp(&y.abs()) {
        Some(std::cmp::Ordering::Greater) => y,
        Some(std::cmp::Ordering::Less) => x,
        _ => fmin(x, y),
    }
}

pub fn fract(x: f64) -> f64 {
    if x == 0.0 || x.is_infinite() { 0.0f64.copysign(x) } else { (x - x.floor()).clamp(0.0, 1.0f64.next_down()) }
}

pub fn logb(x: f64) -> f64 {
    if x == 0.0 || !x.is_finite() { libm::log2(x.abs()) } else { libm::ilogb(x).into() }
}

pub fn powr(x: f64, y: f64) -> f64 {
    if x < 0.0 || (y * libm::log(x)).is_nan() { f64::NAN } else { libm::pow(x.abs(), y) }
}

pub fn rootn(x: f64, n: i32) -> f64 {
    let size = libm::pow(x.abs(), f64::from(n).recip());
    match n % 2 {
        0 if n == 0 || x < 0.0 => f64::NAN,
        0 => size,
        _ => size.copysign(x),
    }
}

/// For each row of arguments, an `f64` next to the result, and what it lacks in units in its last place.
/// The arguments are finite, and the result is real.
pub fn precise(name: &str, rows: &[Vec<f64>]) -> Vec<(f64, f64)> {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&rows.iter().flatten().flat_map(|arg| arg.to_le_bytes()).collect::<Vec<u8>>()).unwrap();
    input.rewind().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/builtins/math/reference.py");
    let output = Command::new("python3").args([script, name, &rows[0].len().to_string()]).stdin(input).output();
    let output = output.expect("python3 with mpmath is the reference for double");
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    let number = |bytes: &[u8]| f64::from_le_bytes(bytes.try_into().unwrap());
    output.stdout.chunks(16).map(|pair| (number(&pair[..8]), number(&pair[8..]))).collect()
}

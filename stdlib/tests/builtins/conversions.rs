//! Every conversion between two types in every mode, and half storage, bit for bit.

use crate::support::{Machine, Mode, Number, Prepared, columns, round, samples};

fn integer_to_float(value: i128, to: Number, mode: Mode) -> f64 {
    let excess = (128 - value.abs().leading_zeros() as i32 - to.format().0).max(0);
    let (below, rest, unit) = (value >> excess, value & ((1 << excess) - 1), 1 << excess);
    let goes_up = match mode {
        Mode::Nearest => 2 * rest + (below & 1) > unit,
        Mode::Zero => rest != 0 && value < 0,
        Mode::Up => rest != 0,
        Mode::Down => false,
    };
    ((below + i128::from(goes_up)) << excess) as f64
}

/// `None` where the result is unspecified.
fn convert(from: Number, to: Number, saturates: bool, mode: Mode, bits: u64) -> Option<u64> {
    let real = from.real(bits);
    match (from.is_float(), to.is_float()) {
        (true, true) if to == Number::Double => Some(to.nearest(real)),
        (true, true) => Some(to.nearest(round(real, to.format(), mode))),
        (false, true) => Some(to.nearest(integer_to_float(from.integer(bits), to, mode))),
        (false, false) => Some(to.wrap(if saturates { to.saturate(from.integer(bits)) } else { from.integer(bits) })),
        (true, false) => {
            let value = mode.integral(real) as i128;
            (saturates || (to.saturate(value) == value && !real.is_nan())).then(|| to.wrap(to.saturate(value)))
        }
    }
}

fn check(machine: Machine, from: Number, to: Number, width: usize) {
    let default = match (from.is_float(), to.is_float()) {
        (true, true) => Mode::Nearest,
        (_, true) => machine.rounding(to),
        _ => Mode::Zero,
    };
    let mut forms = Vec::new();
    for saturation in if to.is_float() { &[""][..] } else { &["", "_sat"] } {
        for (suffix, mode) in Mode::SUFFIXES.into_iter().chain([("", default)]) {
            forms.push((format!("convert_{}{saturation}{suffix}(x)", to.vector(width)), !saturation.is_empty(), mode));
        }
    }
    let mut inputs = columns(&[from], samples(1000));
    // The destination's limits, and their neighbours.
    let limits = [to.with_sign(true), to.with_sign(false)].map(|ty| [ty.saturate(i128::MIN), ty.saturate(i128::MAX)]);
    for limit in limits.into_iter().flatten().map(|limit| limit as f64) {
        let nearby = [0.0, 0.5, -0.5, 1.0].map(|offset| from.nearest(limit + offset));
        inputs[0].extend(nearby.iter().flat_map(|&bits| [-1, 0, 1].map(|step| from.wrap(i128::from(bits) + step))));
    }
    let outputs: Vec<_> = forms.iter().map(|form| (to, form.0.clone())).collect();
    for ((call, saturates, mode), results) in forms.iter().zip(machine.evaluate(&[from], &inputs, &outputs, width)) {
        for (&input, result) in inputs[0].iter().zip(results) {
            let expected = convert(from, to, *saturates, *mode, input).unwrap_or(result);
            let is_flushed = machine.flushes(from) && from.is_denormal(from.real(input)) && result == 0;
            let target = machine.name;
            assert!(to.same(result, expected) || is_flushed, "{call} of {from} {input:#x} for {target}: {result:#x}");
        }
    }
}

#[test]
fn conversions_are_exact_in_every_mode() {
    let mut widths = [1, 2, 1, 3, 1, 4, 1].into_iter().cycle();
    for from in Number::all() {
        for to in Number::all() {
            Machine::FULL_PROFILE.into_iter().for_each(|machine| check(machine, from, to, widths.next().unwrap()));
        }
    }
}

const USHORT: Number = Number::Integer { bits: 16, signed: false };
const HALF_FORMAT: (i32, i32) = (11, -14);

fn half_value(bits: u64) -> f64 {
    let (field, fraction) = ((bits >> 10 & 31) as i32, (bits & 0x3ff) as f64);
    let size = match field {
        0 => libm::scalbn(fraction, -24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => libm::scalbn(1024.0 + fraction, field - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

#[test]
fn every_half_loads_exactly() {
    let source = "kernel void test(global const half *in, global float *out) {
        vstore4(vload_half4(get_global_id(0), in), get_global_id(0), out); }";
    for machine in Machine::FULL_PROFILE {
        let mut buffers = [(USHORT, (0..1 << 16).collect()), (Number::Float, vec![0; 1 << 16])];
        machine.prepare(source).run(&Prepared::line(1 << 14), &mut buffers);
        for (half, &float) in buffers[1].1.iter().enumerate() {
            assert!(Number::Float.same(float, Number::Float.nearest(half_value(half as u64))), "{half:#x}");
        }
    }
}

#[test]
fn halves_store_in_every_mode() {
    for (machine, ty) in
        Machine::FULL_PROFILE.into_iter().flat_map(|machine| [(machine, Number::Float), (machine, Number::Double)])
    {
        let mut values = columns(&[ty], samples(1000)).remove(0);
        // At and beside the midpoints between halves.
        for half in (0..0x7c00).step_by(61).chain([0x7bff]) {
            let midpoint = ty.nearest((half_value(half) + half_value(half + 1).min(65536.0)) / 2.0);
            values.extend([midpoint - 1, midpoint, midpoint + 1]);
        }
        for (suffix, mode) in Mode::SUFFIXES.into_iter().chain([("", machine.rounding(Number::Float))]) {
            let source = format!(
                "kernel void test(global const {ty} *in, global half *out) {{
                    vstore_half{suffix}(in[get_global_id(0)], get_global_id(0), out); }}"
            );
            let mut buffers = [(ty, values.clone()), (USHORT, vec![0; values.len()])];
            machine.prepare(&source).run(&Prepared::line(values.len()), &mut buffers);
            for (&value, &half) in values.iter().zip(&buffers[1].1) {
                let expected = round(ty.real(value), HALF_FORMAT, mode);
                let is_right = Number::Double.same(half_value(half).to_bits(), expected.to_bits());
                assert!(is_right, "vstore_half{suffix} of {ty} {value:#x}: {half:#x}");
            }
        }
    }
}

#[test]
fn three_halves_take_the_room_of_four_only_when_aligned() {
    let source = "kernel void test(global half *in, global half *packed, global half *aligned) {
        vstore_half3(vloada_half3(1, in), 1, packed);
        vstorea_half3(vload_half3(1, in), 1, aligned); }";
    let mut buffers = [(USHORT, (1..=8).collect()), (USHORT, vec![0; 8]), (USHORT, vec![0; 8])];
    Machine::QPU.prepare(source).run(&Prepared::line(1), &mut buffers);
    assert_eq!(buffers[1].1, [0, 0, 0, 5, 6, 7, 0, 0]);
    assert_eq!(buffers[2].1, [0, 0, 0, 0, 4, 5, 6, 0]);
}

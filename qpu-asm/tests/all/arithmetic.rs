use proptest::prelude::*;
use quadrille_qpu_asm::alu::{self, SFU_ERROR_ULP};
use quadrille_qpu_asm::{AddOp, MulOp, Pack, Sfu, Unpack};

const INFINITY: u32 = 0x7f80_0000;

fn value(bits: u32) -> f64 {
    if bits & INFINITY == 0 { 0.0 } else { f32::from_bits(bits).into() }
}

/// Cuts a double to the chip's single precision.
fn truncate(exact: f64) -> u32 {
    if exact.abs() < f32::MIN_POSITIVE.into() {
        0
    } else {
        (f64::from_bits(exact.to_bits() >> 29 << 29) as f32).to_bits()
    }
}

/// Finite floats, with many at the ends of the range and many with few bits set.
fn floats() -> impl Strategy<Value = u32> {
    let exponent = prop_oneof![0u32..255, 0u32..4, 120u32..135, 252u32..255];
    (any::<u32>(), exponent, 0u32..24)
        .prop_map(|(bits, exponent, cut)| (bits & !INFINITY) >> cut << cut | exponent << 23)
}

proptest! {
    #![proptest_config(crate::seeded(50_000))]

    #[test]
    fn floats_round_toward_zero(a in floats(), b in floats(), integer: i32) {
        let (x, y) = (value(a), value(b));
        prop_assert_eq!(alu::fmul(a, b), truncate(x * y));
        // An addend too small for a double to keep is replaced by one that is merely too small for a float.
        let (large, small) = if x.abs() > y.abs() { (x, y) } else { (y, x) };
        let small = if small == 0.0 { 0.0 } else { small.abs().max(large.abs() / 2f64.powi(28)).copysign(small) };
        prop_assert_eq!(alu::fadd(a, b), truncate(large + small));
        prop_assert_eq!(alu::itof(integer as u32), truncate(integer.into()));
        prop_assert_eq!(alu::ftoi(a) as i32, i32::try_from(x as i64).unwrap_or(0));
    }

    #[test]
    fn special_functions_stay_within_their_bound(a in floats(), seed in 0u64..8) {
        let x = value(a);
        for (function, exact) in [(Sfu::Recip, 1.0 / x), (Sfu::Rsqrt, 1.0 / x.abs().sqrt()), (Sfu::Exp2, x.exp2())] {
            if (1e-37..1e38).contains(&exact.abs()) {
                prop_assert!(alu::sfu(function, a, seed).abs_diff(truncate(exact)) <= SFU_ERROR_ULP, "{:?}", function);
            }
        }
        prop_assert!(x == 0.0 || (value(alu::sfu(Sfu::Log2, a, seed)) - x.abs().log2()).abs() < 1.4e-4);
    }
}

#[test]
fn special_values() {
    let (one, nan, minus) = (1f32.to_bits(), 0x7fff_ffff, 1 << 31);
    assert_eq!(alu::fadd(one, 0x9000_0000), one - 1);
    assert_eq!(alu::fadd(nan, one), INFINITY);
    assert_eq!(alu::fsub(INFINITY, INFINITY), minus | INFINITY);
    assert_eq!(alu::fadd(minus, 1), 0);
    assert_eq!(alu::fmul(nan, 0), 0);
    assert_eq!(alu::fmul(minus | one, 0), 0);
    assert_eq!(alu::fmul(minus | nan, one), minus | INFINITY);
    assert_eq!([alu::fmin(minus, 0), alu::fmax(minus, 0)], [minus, 0]);
    assert_eq!([alu::ftoi(INFINITY), alu::ftoi(0x4f00_0000), alu::ftoi(0xcf00_0000)], [0, 0, minus]);
    assert_eq!(alu::add_alternative(AddOp::FAdd, INFINITY - 1, INFINITY - 1), INFINITY - 1);
    assert_eq!([0x737f_ffff, 0x7380_0000].map(|x| alu::fadd(INFINITY - 1, x)), [INFINITY - 1, INFINITY]);
    assert_eq!(alu::mul(MulOp::Mul24, u32::MAX, 0x100_0002), 0x1ff_fffe);
    for seed in 0..4 {
        assert_eq!(
            [Sfu::Recip, Sfu::Rsqrt, Sfu::Log2].map(|f| alu::sfu(f, 0, seed)),
            [INFINITY, INFINITY, minus | INFINITY]
        );
        assert_eq!([alu::sfu(Sfu::Log2, one, seed), alu::sfu(Sfu::Recip, INFINITY, seed)], [0, 0]);
        assert_eq!([1000f32, -1000.0].map(|x| alu::sfu(Sfu::Exp2, x.to_bits(), seed)), [INFINITY, 0]);
        assert_ne!(alu::sfu(Sfu::Exp2, 0, seed), one);
    }
}

#[test]
fn carries() {
    for (op, a, b, carry) in [
        (AddOp::Add, u32::MAX, 1, true),
        (AddOp::Sub, 1, u32::MAX, true),
        (AddOp::Sub, u32::MAX, 1, false),
        (AddOp::Min, 1, u32::MAX, true),
        (AddOp::Shr, 6, 2, true),
        (AddOp::Shr, u32::MAX, 32, false),
        (AddOp::Shl, 2, 31, true),
        (AddOp::FSub, 0x4000_0000, 0x3f80_0000, true),
        (AddOp::FMaxAbs, 0xc000_0000, 0x3f80_0000, true),
        (AddOp::Ror, u32::MAX, 1, false),
    ] {
        assert_eq!(alu::add_flags(op, a, b).carry, Some(carry), "{op:?} {a:#x} {b:#x}");
    }
}

#[test]
fn packing() {
    assert_eq!(alu::unpack(Unpack::Half1, false, 0x8001_0000), 0xffff_8001);
    assert_eq!(alu::unpack(Unpack::Half0, true, 0xc100), (-2.5f32).to_bits());
    assert_eq!(alu::unpack(Unpack::Byte1, true, 0x8000), 0x3f00_8080);
    assert_eq!(alu::pack(Pack::Half0, true, 0x3f80_0001, None) & Pack::Half0.mask(), 0x3c01);
    assert_eq!(alu::pack(Pack::ColourAllBytes, true, 0x3f80_0000, None), u32::MAX);
}

/// The behaviour is that of VC4C's recordings from silicon.
#[test]
fn packs_after_an_overflow() {
    let (max, min) = (i32::MAX as u32, i32::MIN as u32);
    for (op, a, b, mode, packed) in [
        (AddOp::Add, max, 5, Pack::Saturate, max),
        (AddOp::Sub, min, 5, Pack::Saturate, max),
        (AddOp::Sub, 5, min, Pack::SaturateHalf0, 0x8000),
        (AddOp::Add, max, 5, Pack::Half1, 0x7fff_0000),
        (AddOp::Add, max, 5, Pack::SaturateHalf0, 0),
        (AddOp::Add, max, max, Pack::SaturateHalf0, 0x7fff),
        (AddOp::Add, max, 5, Pack::SaturateByte0, 0),
        (AddOp::Add, 255, 5, Pack::SaturateByte1, 0xff00),
        (AddOp::Sub, 1, 5, Pack::SaturateByte2, 0),
    ] {
        let found = alu::pack(mode, false, alu::add(op, a, b), alu::add_overflow(op, a, b)) & mode.mask();
        assert_eq!(found, packed, "{op:?} {a:#x} {b:#x} {mode:?}");
    }
}

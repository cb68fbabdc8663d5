//! What the ALUs compute in one lane. Floats are IEEE: rounded to nearest even, with denormals and signed zeros.
//!
//! Everything is inlined and free of branches, so that a loop over lanes with a constant operation is vectorised.

mod half;
mod special;

pub use half::{narrow_half, widen_half};
pub use special::{FAITHFUL_SFU_ERROR, SFU_ERROR, special_function};

use super::{Flag, Op, Pack, Unpack};

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;

/// One choice for each thing about the arithmetic that nobody has measured.
#[derive(Clone, Copy, Debug)]
pub struct Unknowns {
    /// The result of an operation that has none, such as a conversion out of range. Its bits also decide the rest.
    pub junk: u32,
    /// What stands for every NaN result.
    pub nan: u32,
    /// The largest relative error of a special function, before it is rounded.
    pub sfu_error: f64,
}

impl Unknowns {
    /// Without the job's NaN bit, V3D 4.2 is taken to give infinity for NaN, as the VideoCore IV does.
    pub fn new(junk: u32, propagate_nan: bool) -> Unknowns {
        let nan = if propagate_nan { junk | INFINITY | 1 << 22 } else { junk & SIGN | INFINITY };
        Unknowns { junk, nan, sfu_error: SFU_ERROR }
    }

    /// The same on every host. Seeds 1 and 2, modulo 4, give a special function its largest error up and down, and the
    /// rest scatter it. Of seeds 0 to 3, the even ones make it flush denormals.
    pub fn of_seed(seed: u64, propagate_nan: bool) -> Unknowns {
        let junk = (seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        let chosen = (seed & 3) << 3 | (!(seed ^ seed >> 2) & 1) << 2;
        Unknowns::new(junk & !0b11100 | chosen as u32, propagate_nan)
    }

    #[inline(always)]
    fn coin(self, bit: u32) -> bool {
        self.junk >> bit & 1 != 0
    }

    #[inline(always)]
    fn bits(self, result: f32) -> u32 {
        if result.is_nan() { self.nan } else { result.to_bits() }
    }

    /// Where neither test holds, as with two zeros or a NaN, either may be picked.
    #[inline(always)]
    fn pick(self, a: f32, b: f32, is_a: bool, is_b: bool) -> u32 {
        let prefers_a = if a.is_nan() | b.is_nan() { a.is_nan() == self.coin(0) } else { self.coin(1) };
        self.bits(if is_a | (!is_b & prefers_a) { a } else { b })
    }

    #[inline(always)]
    fn signed(self, x: f32) -> u32 {
        let size = whole_part(x);
        let fits = (-2_147_483_648.0..2_147_483_648.0).contains(&x);
        if fits { if x < 0.0 { size.wrapping_neg() } else { size } } else { self.junk }
    }
}

/// Of a magnitude below 2^32. A cast would saturate, and that is not vectorised.
#[inline(always)]
fn whole_part(x: f32) -> u32 {
    let shift = (127 + 31u32).wrapping_sub(x.to_bits() >> 23 & 255);
    if shift < 32 { (x.to_bits() << 8 | SIGN) >> shift } else { 0 }
}

/// Applies `$body` to the low halves and to the high halves.
macro_rules! halves {
    ($a:ident, $b:ident => $body:expr) => {{
        let low: u32 = {
            let ($a, $b) = ($a & 0xffff, $b & 0xffff);
            $body
        };
        let ($a, $b) = ($a >> 16, $b >> 16);
        low & 0xffff | $body << 16
    }};
}

/// `None` for an operation that needs more than its lane's inputs, or whose result is not known. `umul24` is given
/// as it is with no `multop` before it; after one with the same inputs, it gives their whole 32-bit product.
#[inline(always)]
pub fn compute(op: Op, a: u32, b: u32, unknowns: Unknowns) -> Option<u32> {
    let (x, y) = (f32::from_bits(a), f32::from_bits(b));
    Some(match op {
        Op::FAdd | Op::FAddNf => unknowns.bits(x + y),
        Op::FSub | Op::FCmp => unknowns.bits(x - y),
        Op::FMul => unknowns.bits(x * y),
        // piglit, through Mesa on boards, shows that these two pass over a NaN.
        Op::FMin => unknowns.pick(x, y, (x < y) | y.is_nan(), (y < x) | x.is_nan()),
        Op::FMax => unknowns.pick(x, y, (x > y) | y.is_nan(), (y > x) | x.is_nan()),
        Op::FMov => unknowns.bits(x),
        Op::FRound => unknowns.bits(x.round_ties_even()),
        Op::FTrunc => unknowns.bits(x.trunc()),
        Op::FFloor => unknowns.bits(x.floor()),
        Op::FCeil => unknowns.bits(x.ceil()),
        Op::FToIn => unknowns.signed(x.round_ties_even()),
        Op::FToIz => unknowns.signed(x),
        Op::FToUz if x < 0.0 => 0,
        Op::FToUz if x < 4_294_967_296.0 => whole_part(x),
        Op::FToUz => unknowns.junk,
        Op::IToF => (a as i32 as f32).to_bits(),
        Op::UToF => (a as f32).to_bits(),
        Op::VfPack => narrow_half(unknowns.bits(x)) | narrow_half(unknowns.bits(y)) << 16,
        Op::VfMin | Op::VfMax | Op::VfMul => halves!(a, b => half_float(op, a, b, unknowns)),
        Op::VAdd => halves!(a, b => a + b),
        Op::VSub => halves!(a, b => a.wrapping_sub(b)),
        Op::VPack => a & 0xffff | b << 16,
        Op::V8Pack => a & 0xff | a >> 8 & 0xff00 | (b & 0xff) << 16 | b << 8 & 0xff00_0000,
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Min => (a as i32).min(b as i32) as u32,
        Op::Max => (a as i32).max(b as i32) as u32,
        Op::UMin => a.min(b),
        Op::UMax => a.max(b),
        Op::Shl => a.wrapping_shl(b),
        Op::Shr => a.wrapping_shr(b),
        Op::Asr => (a as i32).wrapping_shr(b) as u32,
        Op::Ror => a.rotate_right(b),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::UMul24 => (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff),
        Op::SMul24 => ((a << 8) as i32 >> 8).wrapping_mul((b << 8) as i32 >> 8) as u32,
        Op::Mov => a,
        Op::Not => !a,
        Op::Neg => a.wrapping_neg(),
        Op::Clz => a.leading_zeros(),
        Op::FlPop => a >> 2,
        Op::Recip | Op::Rsqrt | Op::Exp | Op::Log | Op::Sin | Op::Rsqrt2 => special_function(op, a, unknowns),
        _ => return None,
    })
}

#[inline(always)]
fn half_float(op: Op, a: u32, b: u32, unknowns: Unknowns) -> u32 {
    let (x, y) = (f32::from_bits(widen_half(a)), f32::from_bits(widen_half(b)));
    narrow_half(match op {
        Op::VfMin => unknowns.pick(x, y, x < y, y < x),
        Op::VfMax => unknowns.pick(x, y, x > y, y > x),
        _ => unknowns.bits(x * y),
    })
}

/// The flag that an operation on `a` and `b` sets. `None` where that is not known.
#[inline(always)]
pub fn flag(flag: Flag, op: Op, a: u32, b: u32, result: u32) -> Option<bool> {
    let (x, y) = (f32::from_bits(a), f32::from_bits(b));
    Some(match (flag, op) {
        (Flag::Zero, Op::FCmp) => x == y,
        (Flag::Negative, Op::FCmp) => x < y,
        (Flag::Carry, Op::FCmp) => x <= y,
        (Flag::Carry, Op::Add) => result < a,
        (Flag::Carry, Op::Sub) => a < b,
        (Flag::Carry, Op::Min) => a as i32 > b as i32,
        (Flag::Carry, _) => return None,
        _ if op.gives_float() & ((result == SIGN) | f32::from_bits(result).is_nan()) => return None,
        (Flag::Zero, _) => result == 0,
        (Flag::Negative, _) => result & SIGN != 0,
    })
}

#[inline(always)]
pub fn unpack(mode: Unpack, word: u32, unknowns: Unknowns) -> u32 {
    let x = f32::from_bits(word);
    let at_least = |low: f32| f32::from_bits(unknowns.pick(x, low, x > low, low > x));
    let at_most_one = |x: f32| if x > 1.0 { 1f32.to_bits() } else { x.to_bits() };
    match mode {
        Unpack::None => word,
        Unpack::Abs => word & !SIGN,
        Unpack::Low => widen_half(word & 0xffff),
        Unpack::High => widen_half(word >> 16),
        Unpack::Saturate => at_most_one(at_least(0.0)),
        Unpack::SignedSaturate => at_most_one(at_least(-1.0)),
        Unpack::Positive => at_least(0.0).to_bits(),
        Unpack::FloatTwice => narrow_half(word) * 0x1_0001,
        Unpack::LowTwice => (word & 0xffff) * 0x1_0001,
        Unpack::HighTwice => (word >> 16) * 0x1_0001,
        Unpack::Swap => word.rotate_left(16),
        Unpack::UnsignedLow => word & 0xffff,
        Unpack::UnsignedHigh => word >> 16,
        Unpack::SignedLow => word as i16 as u32,
        Unpack::SignedHigh => (word as i32 >> 16) as u32,
    }
}

/// What a register that held `old` holds once `result` is written to it.
#[inline(always)]
pub fn pack(mode: Pack, result: u32, old: u32) -> u32 {
    match mode {
        Pack::None => result,
        Pack::Low => old & 0xffff_0000 | narrow_half(result),
        Pack::High => old & 0xffff | narrow_half(result) << 16,
    }
}

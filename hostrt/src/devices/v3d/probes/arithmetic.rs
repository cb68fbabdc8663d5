//! Probes of the ALUs, against the arithmetic that the compiler and the emulator share.

use quadrille_qpu_asm::v3d::alu::{self, Unknowns};
use quadrille_qpu_asm::v3d::{Op, Pack, Version};

use super::random_pair;
use super::script::{SWITCH, Script};

const SIGN: u32 = 1 << 31;
const FRACTION: u32 = 0x7f_ffff;
const INFINITY: u32 = 0x7f80_0000;

fn compute(op: Op, a: u32, b: u32) -> u32 {
    alu::compute(op, a, b, Unknowns::new(0, true)).expect("the operation needs only its inputs")
}

/// On `a` and `b`, which must avoid whatever is not known.
fn operations(script: &mut Script, ops: &[Op]) {
    for &op in ops {
        let sources = if op.sources() == 2 { "rf4, rf5" } else { "rf4" };
        script.expect(&format!("{} rf20, {sources}", op.name()), |a, b| compute(op, a, b));
    }
}

fn comparisons(script: &mut Script) {
    for (flag, holds) in [("z", f32::eq as fn(&f32, &f32) -> bool), ("n", f32::lt), ("c", f32::le)] {
        script
            .expect_flag(&format!("fcmp.push{flag} -, rf4, rf5"), |a, b| holds(&f32::from_bits(a), &f32::from_bits(b)));
    }
}

/// The sign and fraction of `bits`. Every other work-item gets a short fraction, which makes ties.
fn float(item: usize, bits: u32, exponent: usize) -> u32 {
    let fraction = if item.is_multiple_of(2) { FRACTION } else { 0x7f_f800 };
    bits & (SIGN | fraction) | (exponent as u32) << 23
}

/// Every pair of these, and then random ones.
fn pairs_of(edges: &[u32]) -> impl Fn(usize) -> [u32; 2] {
    move |item| edges.get(item / edges.len()).map_or_else(|| random_pair(item), |&a| [a, edges[item % edges.len()]])
}

const INTEGER_EDGES: [u32; 8] = [0, 1, 0xff_ffff, 0x100_0001, 0x100_0003, SIGN - 1, SIGN, u32::MAX];

pub fn multiply(script: &mut Script) {
    script.load(pairs_of(&INTEGER_EDGES));
    script.expect("multop -, rf4, rf5|umul24 rf20, rf4, rf5", u32::wrapping_mul);
    script.expect("multop -, rf4, rf5|add rf6, rf4, rf5|xor rf6, rf6, rf4|umul24 rf20, rf4, rf5", u32::wrapping_mul);
    operations(script, &[Op::UMul24, Op::SMul24]);
}

pub fn carries(script: &mut Script) {
    script.load(pairs_of(&INTEGER_EDGES));
    script.expect_flag("add.pushc -, rf4, rf5", |a, b| a.overflowing_add(b).1);
    script.expect_flag("sub.pushc -, rf4, rf5", |a, b| a < b);
    script.expect_flag("nop; add.pushc -, rf4, rf5", |a, b| a.overflowing_add(b).1);
    script.expect_flag("nop; sub.pushc -, rf4, rf5", |a, b| a < b);
    script.expect_flag("and.pushz -, rf4, 1|sub.andc -, rf4, rf5", |a, b| a & 1 == 0 && a < b);
    script.expect_flag("and.pushz -, rf4, 1|sub.norc -, rf4, rf5", |a, b| a & 1 != 0 && a >= b);
    script.expect_flag("min.pushc -, rf4, rf5", |a, b| a as i32 > b as i32);
}

pub fn rounding(script: &mut Script) {
    script.load(|item| {
        let [a, b] = random_pair(item);
        [float(item, a, 127), float(item, b, 127 + item / 2 % 26)]
    });
    operations(script, &[Op::FAdd, Op::FSub, Op::FMul]);
}

/// Pairs of denormals, a denormal with a large factor, and normal numbers with a denormal product.
pub fn denormals(script: &mut Script) {
    script.load(|item| {
        let ([a, b], [low, high]) = (random_pair(item), [[0, 0], [0, 1], [0, 140], [50, 68]][item / 2 % 4]);
        [float(item, a | 1 << 20, low), float(item, b | 1 << 21, high)]
    });
    operations(script, &[Op::FAdd, Op::FSub, Op::FMul, Op::FMin, Op::FMax, Op::FFloor, Op::FCeil]);
    comparisons(script);
}

/// Which NaN comes out is not known, so each is replaced by the least. That is in rf7, and `!SIGN` in rf6.
const ONE_NAN: &str = "and rf8, rf20, rf6|sub.pushc -, rf8, rf7|mov.ifna rf20, rf7";

fn one_nan(bits: u32) -> u32 {
    if bits & !SIGN <= INFINITY { bits } else { INFINITY + 1 }
}

pub fn nans(script: &mut Script) {
    const EDGES: [u32; 8] = [0, SIGN, 0x3f80_0000, 0xff7f_ffff, INFINITY, SIGN | INFINITY, 0x7fc0_0000, 0xff80_0001];
    script.load(|item| pairs_of(&EDGES)(item % 64));
    script.emit(&format!("ldunifrf.rf6${}|ldunifrf.rf7${}", !SIGN, INFINITY + 1));
    for op in [Op::FAdd, Op::FSub, Op::FMul] {
        script.expect(&format!("{} rf20, rf4, rf5|{ONE_NAN}", op.name()), |a, b| one_nan(compute(op, a, b)));
    }
    comparisons(script);
}

/// `a` is an integer, and `b` a float that fits one.
pub fn conversions(script: &mut Script) {
    script.load(|item| {
        let [a, b] = pairs_of(&INTEGER_EDGES)(item);
        [a >> (item / 64 * 2), float(item, b, 125 + item / 2 % 33)]
    });
    operations(script, &[Op::IToF, Op::UToF]);
    for op in [Op::FToIz, Op::FToIn, Op::FRound, Op::FTrunc, Op::FFloor, Op::FCeil] {
        script.expect(&format!("{} rf20, rf5", op.name()), |_, b| compute(op, b, 0));
    }
    script
        .expect("fmov rf6, rf5.abs|fadd rf6, rf6, rf6|ftouz rf20, rf6", |_, b| (2.0 * f32::from_bits(b).abs()) as u32);
}

/// Each true value has a plane of its own.
pub fn special_functions(script: &mut Script) {
    const TOLERANCE: f32 = 1e-4;
    script.load(|item| random_pair(item).map(|bits| float(item, bits & !SIGN, [122, 125, 128, 131][item / 2 % 4])));
    let (inputs, exact) = (script.inputs.clone(), Unknowns { sfu_error: 0.0, ..Unknowns::new(0, true) });
    for op in [Op::Recip, Op::Rsqrt, Op::Exp, Op::Log] {
        script.plane(|item| [alu::special_function(op, inputs[item][0], exact); 2].into());
        let text = format!(
            "add tmua, rf15, rf9; {SWITCH}|ldtmu.rf6|{} rf7, rf4|ldunifrf.rf8${}\
             |fsub rf7, rf7, rf6|fmul rf8, rf8, rf6.abs|fcmp.pushc -, rf7.abs, rf8",
            op.name(),
            TOLERANCE.to_bits()
        );
        script.expect_flag(&text, |_, _| true);
    }
}

pub fn halves(script: &mut Script) {
    script.load(|item| random_pair(item).map(|bits| float(item, bits, 100 + item / 2 % 45)));
    operations(script, &[Op::VfPack]);
    script.expect("fmov rf20, rf20.h", |_, b| alu::widen_half(alu::narrow_half(b)));
    script.expect("mov rf20, rf5|fmov rf20.l, rf4", |a, b| alu::pack(Pack::Low, a, b));
    script.expect("mov rf20, rf5|fmov rf20.h, rf4", |a, b| alu::pack(Pack::High, a, b));
}

/// On edges and on random bits.
pub fn half_pairs(script: &mut Script) {
    const EDGES: [u32; 8] =
        [0x8000_0000, 0x0001_83ff, 0x3800_3e00, 0x3c01_0003, 0x7bff_0400, 0x7c00_fc00, 0x7e00_3c00, 0x4c00_fc01];
    script.load(pairs_of(&EDGES));
    script.emit(&format!("ldunifrf.rf6${}|ldunifrf.rf7${}", !SIGN, INFINITY + 1));
    let widen = |word: u32, pack| alu::widen_half(if pack == Pack::Low { word & 0xffff } else { word >> 16 });
    let sums = |a, b| {
        let low = compute(Op::FAdd, widen(a, Pack::Low), widen(b, Pack::High));
        compute(Op::VfPack, low, compute(Op::FSub, widen(a, Pack::High), widen(b, Pack::Low)))
    };
    let scratch = if script.chip.version == Version::V42 { "r0" } else { "rf22" };
    type Result<'a> = &'a dyn Fn(u32, u32) -> u32;
    let cases: [(String, Result); 4] = [
        ("mov rf21, rf4".into(), &|a, _| a),
        ("vfmul rf21, rf4, rf5".into(), &|a, b| compute(Op::VfMul, a, b)),
        ("fadd rf21.l, rf4.l, rf5.h|fsub rf21.h, rf4.h, rf5.l".into(), &sums),
        (format!("fsub {scratch}.h, rf4.h, rf5.l|fadd {scratch}.l, rf4.l, rf5.h|mov rf21, {scratch}"), &sums),
    ];
    for (text, result) in cases {
        for half in [Pack::Low, Pack::High] {
            let text = format!("{text}|fmov rf20, rf21.{}|{ONE_NAN}", half.name());
            script.expect(&text, |a, b| one_nan(widen(result(a, b), half)));
        }
    }
}

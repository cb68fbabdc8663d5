//! Special values and seeded inputs.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, SQRT_2};

use quadrille_random::Random;

use super::Number;

/// The number of seeded inputs for one function.
pub fn samples(default: usize) -> usize {
    std::env::var("QUADRILLE_SAMPLES").map_or(default, |count| count.parse().expect("QUADRILLE_SAMPLES is a number"))
}

/// Any bits; or long runs of zeros and ones, which find carries and ties.
fn pattern(random: &mut Random) -> u64 {
    match random.below(3) {
        0 => random.bits(),
        1 => (random.bits() as i64 >> random.below(64)) as u64,
        _ => (0..3).fold(0, |bits, _| bits ^ u64::MAX << random.below(64)),
    }
}

pub fn random_value(random: &mut Random, ty: Number) -> u64 {
    let sign = random.below(2) << (ty.bits() - 1);
    if !ty.is_float() {
        return ty.wrap(pattern(random).into());
    }
    let fraction = (1 << (ty.format().0 - 1)) - 1;
    let near = |random: &mut Random, value: f64| {
        let distance = random.bits() as i64 >> (64 - ty.format().0 + 2) >> random.below(ty.format().0 as u64);
        ty.nearest(value).wrapping_add_signed(distance)
    };
    let size = match random.below(8) {
        0 => ty.wrap(random.bits().into()),
        1 => ty.wrap(random.bits().into()) & !fraction | pattern(random) & fraction,
        2 => ty.nearest(random.between(-30.0, 66.0).exp2()) & !fraction | pattern(random) & fraction,
        3 => ty.nearest(random.between(-12.0, 14.0).exp2()),
        4 => ty.nearest(random.between(0.0, 1.0)),
        5 => ty.nearest(random.between(0.0, 4.0)),
        6 => ty.nearest(
            random.between(0.0, f64::from(2 - ty.format().1) * 0.75).powi(2) / f64::from(-ty.format().1) * 2.0,
        ),
        _ => {
            // Where argument reductions change course, or cancel.
            let step = [0.25, FRAC_PI_2 / 2.0, LN_2 / 2.0, FRAC_1_SQRT_2, SQRT_2 - 1.0][random.below(5) as usize];
            let multiple = 1 + (random.below(1 << 13) >> random.below(20));
            near(random, step * multiple as f64)
        }
    };
    size ^ sign
}

fn special_values(ty: Number) -> Vec<u64> {
    if !ty.is_float() {
        let top = 1i128 << (ty.bits() - 1);
        return [0, 1, -1, 2, -2, 3, -3, 7, top, top - 1, top + 1, top / 2].map(|value| ty.wrap(value)).to_vec();
    }
    let least_normal = 1 << (ty.format().0 - 1);
    let (one, infinity) = (ty.nearest(1.0), ty.nearest(f64::INFINITY));
    let mut sizes = vec![0, one, infinity, ty.nearest(f64::NAN), 1, least_normal, infinity - 1];
    sizes.extend([least_normal - 1, one - 1, one + 1, ty.nearest(0.5) - 1, infinity + 1]);
    let whole = least_normal as f64;
    let values = [0.5, 1.5, 2.0, 2.5, 3.0, 1e-30, 1e30, whole - 0.5, whole + 1.0, 2.0 * whole, 2147483648.0];
    sizes.extend(values.map(|value| ty.nearest(value)));
    // The numbers nearest to a multiple of pi / 2: of all, and of those that are reduced without a table.
    let hardest =
        if ty == Number::Float { [7.729179e28, 252.898_21] } else { [5.319372648326541e255, 45.553093477052] };
    sizes.extend(hardest.map(|value| ty.nearest(value)));
    sizes.into_iter().flat_map(|size| [size, size | 1 << (ty.bits() - 1)]).collect()
}

/// One column for each type: every combination of special values, then `count` seeded rows or a few more, to make a
/// whole number of vectors of any width.
pub fn columns(types: &[Number], count: usize) -> Vec<Vec<u64>> {
    let kept = if types.len() > 2 { 14 } else { usize::MAX };
    let specials: Vec<Vec<u64>> = types.iter().map(|&ty| special_values(ty).into_iter().take(kept).collect()).collect();
    let combinations: usize = specials.iter().map(Vec::len).product();
    let mut random = Random(1);
    let mut period = 1;
    let column = |(&ty, specials): (&Number, &Vec<u64>)| {
        let mut values: Vec<u64> = (0..combinations).map(|row| specials[row / period % specials.len()]).collect();
        period *= specials.len();
        values.resize_with((combinations + count).next_multiple_of(48), || random_value(&mut random, ty));
        values
    };
    types.iter().zip(&specials).map(column).collect()
}

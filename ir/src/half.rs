//! IEEE 754's 16-bit floats, as bits.

pub const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7c00;
const QUIET_NAN: u16 = 0x7e00;

/// Rounds to nearest even.
pub fn from_f64(number: f64) -> u16 {
    let sign = if number.is_sign_negative() { SIGN } else { 0 };
    if number.is_nan() {
        return sign | QUIET_NAN;
    }
    let exponent = ((number.abs().to_bits() >> 52) as i32 - 1023).clamp(-14, 16);
    let significand = (number.abs() * 2f64.powi(10 - exponent)).round_ties_even().min(2048.0) as u16;
    // The leading bit of a normal number adds the last 1 to the exponent field.
    sign | ((((exponent + 14) as u16) << 10) + significand).min(INFINITY)
}

pub fn to_f64(bits: u16) -> f64 {
    let (field, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023));
    let magnitude = match field {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2f64.powi(field - 25),
    };
    if bits & SIGN == 0 { magnitude } else { -magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_and_every_tie_rounds_right() {
        assert_eq!([1, 0x3c00, 0xfbff].map(to_f64), [1.0 / 16_777_216.0, 1.0, -65504.0]);
        for bits in 0..INFINITY {
            let tie = (to_f64(bits) + to_f64(bits + 1).min(65536.0)) / 2.0;
            let rounded = [-to_f64(bits), tie.next_down(), tie, tie.next_up()].map(from_f64);
            assert_eq!(rounded, [SIGN | bits, bits, bits + bits % 2, bits + 1]);
        }
        assert_eq!([1e300, f64::INFINITY, f64::NAN].map(from_f64), [INFINITY, INFINITY, QUIET_NAN]);
    }
}

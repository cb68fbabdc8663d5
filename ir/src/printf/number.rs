//! C's spellings of numbers, without sign or padding.

/// The digits of an integer conversion, and the prefix that zero padding goes after.
pub fn integer(magnitude: u64, letter: u8, precision: Option<usize>, alternate: bool) -> (&'static str, String) {
    let least = precision.unwrap_or(1);
    let mut digits = match letter {
        _ if magnitude == 0 && least == 0 => String::new(),
        b'o' => format!("{magnitude:0least$o}"),
        b'x' => format!("{magnitude:0least$x}"),
        _ => format!("{magnitude:0least$}"),
    };
    if alternate && letter == b'o' && !digits.starts_with('0') {
        digits.insert(0, '0');
    }
    (if alternate && letter == b'x' && magnitude != 0 { "0x" } else { "" }, digits)
}

/// The same for a finite float that is not negative.
pub fn float(value: f64, letter: u8, precision: Option<usize>, alternate: bool) -> (&'static str, String) {
    let decimals = precision.unwrap_or(6);
    let (mut digits, exponent) = match letter {
        b'f' => (format!("{value:.decimals$}"), String::new()),
        b'e' => {
            let (digits, exponent) = scientific(value, decimals);
            (digits, format!("e{exponent:+03}"))
        }
        b'g' => shortest(value, decimals.max(1), alternate),
        _ => hexadecimal(value, precision),
    };
    if alternate && !digits.contains('.') {
        digits.push('.');
    }
    (if letter == b'a' { "0x" } else { "" }, digits + &exponent)
}

fn scientific(value: f64, decimals: usize) -> (String, i32) {
    let text = format!("{value:.decimals$e}");
    let (digits, exponent) = text.split_once('e').expect("Rust's scientific form has an exponent");
    (digits.into(), exponent.parse().expect("the exponent is an integer"))
}

fn trim_zeros(digits: &str) -> String {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }.into()
}

fn shortest(value: f64, significant: usize, keeps_zeros: bool) -> (String, String) {
    let (digits, exponent) = scientific(value, significant - 1);
    let (digits, exponent) = if (-4..significant as i32).contains(&exponent) {
        (format!("{value:.*}", (significant as i32 - 1 - exponent) as usize), String::new())
    } else {
        (digits, format!("e{exponent:+03}"))
    };
    (if keeps_zeros { digits } else { trim_zeros(&digits) }, exponent)
}

fn hexadecimal(value: f64, precision: Option<usize>) -> (String, String) {
    const DIGITS: usize = 13;
    let (biased, fraction) = ((value.to_bits() >> 52) as i32, value.to_bits() & ((1 << 52) - 1));
    let exponent = if value == 0.0 { 0 } else { biased.max(1) - 1023 };
    let mut significand = u64::from(biased != 0) << 52 | fraction;
    if let Some(kept) = precision.filter(|&kept| kept < DIGITS) {
        let unit = 1 << (4 * (DIGITS - kept));
        let is_odd = significand & unit != 0;
        significand = (significand + unit / 2 - 1 + u64::from(is_odd)) & !(unit - 1);
    }
    let all = format!("{significand:014x}");
    let (whole, fraction) = all.split_at(1);
    let digits = match precision {
        None => trim_zeros(&format!("{whole}.{fraction}")),
        Some(0) => whole.into(),
        Some(kept) => format!("{whole}.{fraction:0<kept$.kept$}"),
    };
    (digits, format!("p{exponent:+}"))
}

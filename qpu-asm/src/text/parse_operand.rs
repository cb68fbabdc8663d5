//! Text to registers and constants.

use crate::operand::{DESTS, SOURCES};
use crate::{Cond, Dest, File, Immediate, Input, LANES, Pack, Rotate, Source, Unpack, Write};

pub type Parsed<T> = Result<T, String>;

pub fn integer(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |digits| (16, digits));
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

/// The bits of a 32-bit integer, or of a float such as `0.25` or `1./4`.
pub fn constant(text: &str) -> Option<u32> {
    match integer(text) {
        Some(value) => (-(1 << 31)..1 << 32).contains(&value).then_some(value as u32),
        None => {
            let (numerator, divisor) = text.split_once('/').unwrap_or((text, "1"));
            let value = numerator.parse::<f32>().ok()? / divisor.parse::<f32>().ok()?;
            text.contains(['.', 'e']).then_some(value.to_bits())
        }
    }
}

pub fn per_lane(text: &str) -> Parsed<Immediate> {
    let list = text.trim_start_matches('[').trim_end_matches(']');
    let values: Option<Vec<i32>> = list.split(',').map(|value| value.trim().parse().ok()).collect();
    values
        .and_then(|values| <[i32; LANES]>::try_from(values).ok())
        .and_then(Immediate::per_lane)
        .ok_or_else(|| format!("`{text}` is not 16 values from 0 to 3, or from -2 to 1"))
}

fn file_address(text: &str) -> Option<(File, u8)> {
    let file = match text.get(..2)? {
        "ra" => File::A,
        "rb" => File::B,
        _ => return None,
    };
    Some((file, text[2..].parse().ok().filter(|&address| address < 64)?))
}

pub fn source(text: &str) -> Parsed<Source> {
    if let Some(bits) = constant(text) {
        return Source::small(bits).ok_or_else(|| format!("`{text}` is not a small immediate; load it with ldi"));
    }
    let text = if text == "nop" { "ra39" } else { text };
    let accumulator = || text.strip_prefix('r')?.parse().ok().filter(|&number| number < 6).map(Source::Acc);
    (SOURCES.iter().find(|row| row.3 == text).map(|row| row.0))
        .or_else(accumulator)
        .or_else(|| file_address(text).map(|(file, address)| Source::at(file, address)))
        .ok_or_else(|| format!("`{text}` is not a register that can be read"))
}

pub fn dest(text: &str) -> Parsed<Dest> {
    (DESTS.iter().find(|row| row.3 == text).map(|row| row.0))
        .or_else(|| file_address(text).map(|(file, address)| Dest::at(file, address)))
        .ok_or_else(|| format!("`{text}` is not a register that can be written"))
}

pub fn cond(name: &str) -> Option<Cond> {
    Cond::from_name(if name == "ifnc" { "ifcc" } else { name })
}

/// vc4dis ends a pack or unpack mode in `i` or `f`, which the operation decides anyway.
fn mode<T>(suffix: &str, from_name: fn(&str) -> Option<T>) -> Option<T> {
    from_name(suffix).or_else(|| from_name(suffix.strip_suffix(['i', 'f'])?))
}

/// A destination with its suffixes.
pub fn write(text: &str, cond_of_mnemonic: impl FnOnce(Dest) -> Cond) -> Parsed<Write> {
    let mut parts = text.split('.');
    let dest = dest(parts.next().unwrap_or_default())?;
    let mut write = Write { dest, cond: cond_of_mnemonic(dest), pack: Pack::None };
    for suffix in parts {
        match (mode(suffix, Pack::from_name), cond(suffix)) {
            (Some(pack), _) => write.pack = pack,
            (_, Some(cond)) => write.cond = cond,
            _ => return Err(format!("`.{suffix}` is neither a pack mode nor a condition")),
        }
    }
    Ok(write)
}

/// A source with its unpack mode and rotation.
pub fn input(text: &str) -> Parsed<(Input, Option<Rotate>)> {
    let (text, rotation) = text.split_at(text.find(['<', '>']).unwrap_or(text.len()));
    let lanes = |amount: &str| amount.trim().parse().ok().filter(|lanes| (1..16).contains(lanes));
    let rotate = match rotation.split_at_checked(2) {
        Some((">>", amount)) if amount.trim() == "r5" => Some(Rotate::ByR5),
        Some((">>", amount)) => lanes(amount).map(Rotate::By),
        Some(("<<", amount)) => lanes(amount).map(|lanes| Rotate::By(16 - lanes)),
        _ => None,
    };
    if rotate.is_none() && !rotation.is_empty() {
        return Err(format!("`{rotation}` is not a rotation: use << or >> with 1 to 15, or >>r5"));
    }
    let text = text.trim();
    let input = match text.split_once('.').filter(|_| constant(text).is_none()) {
        Some((register, suffix)) => source(register)?
            .unpacked(mode(suffix, Unpack::from_name).ok_or_else(|| format!("`.{suffix}` is not an unpack mode"))?),
        None => source(text)?.into(),
    };
    Ok((input, rotate))
}

//! NumPy's `.npy` files.

use std::path::Path;

use quadrille_backend::pipeline::little_endian;

use super::Array;
use super::element::{Class, Element};
use crate::Result;

const MAGIC: &[u8] = b"\x93NUMPY";
const HEADER_ALIGNMENT: usize = 64;
pub const MAX_HEADER_BYTES: u64 = 1 << 16;

pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// NumPy's name for a type, without its byte order.
fn code(element: Element) -> String {
    let letter = match element.class {
        Class::Signed => 'i',
        Class::Unsigned => 'u',
        Class::Float => 'f',
    };
    format!("{letter}{}", element.bytes)
}

pub fn decode(file: &[u8]) -> Result<Array> {
    let (header, data) = split(file).ok_or("it is not a .npy file")?;
    let header = String::from_utf8_lossy(header).replace('"', "'").replace(' ', "");
    let field = |start: &str, end: char| {
        let text = header.split_once(start).and_then(|(_, rest)| rest.split_once(end));
        text.map(|(text, _)| text).ok_or("it does not hold a plain array of numbers")
    };
    let descr = field("'descr':'", '\'')?;
    let element = Element::ALL.into_iter().find(|&element| descr.get(1..) == Some(&code(element)));
    let element = element.ok_or_else(|| format!("its type `{descr}` is not one of OpenCL's"))?;
    let sizes = field("'shape':(", ')')?.split_terminator(',').map(str::parse);
    let shape: Vec<usize> = sizes.collect::<std::result::Result<_, _>>().map_err(|_| "its shape is damaged")?;
    if shape.iter().try_fold(element.bytes, |bytes, &size| bytes.checked_mul(size)) != Some(data.len()) {
        return Err(format!("its {} bytes of data do not match its shape {shape:?}", data.len()).into());
    }
    let mut bytes =
        if header.contains("'fortran_order':True") { to_rows(data, &shape, element) } else { data.to_vec() };
    if descr.starts_with('>') {
        bytes.chunks_exact_mut(element.bytes).for_each(<[u8]>::reverse);
    }
    Ok(Array { element, shape, bytes })
}

fn split(file: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&[major, _], rest) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (length, rest) = rest.split_at_checked(if major == 1 { 2 } else { 4 })?;
    rest.split_at_checked(little_endian(length) as usize)
}

/// Reorders an array whose first index varies fastest, as a transposed one is saved.
fn to_rows(data: &[u8], shape: &[usize], element: Element) -> Vec<u8> {
    let source = |index: usize| {
        let (_, position) =
            shape.iter().rev().fold((index, 0), |(rest, at), &size| (rest / size, at * size + rest % size));
        &data[position * element.bytes..][..element.bytes]
    };
    (0..data.len() / element.bytes).flat_map(source).copied().collect()
}

pub fn encode(array: &Array) -> Vec<u8> {
    let shape: String = array.shape.iter().map(|size| format!("{size},")).collect();
    let fields = format!("{{'descr': '<{}', 'fortran_order': False, 'shape': ({shape}), }}", code(array.element));
    let before = MAGIC.len() + 4;
    let width = (before + fields.len() + 1).next_multiple_of(HEADER_ALIGNMENT) - before - 1;
    let header = format!("{fields:width$}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &array.bytes].concat()
}

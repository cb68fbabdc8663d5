//! The contents of an argument or of memory, from the text that describes them.

mod element;
mod npy;
mod picture;

use std::path::Path;

use element::Class;
pub use element::Element;

use crate::{Result, files};

/// Longer arrays are shown by their two ends.
const SHOWN_ELEMENTS: usize = 64;

pub struct Array {
    pub element: Element,
    /// As in NumPy: the slowest index first, and the elements of a vector last.
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The type of one item of an array: an element, and how many make a vector.
pub type Item = (Element, usize);

/// A 3-vector takes the room of four elements.
pub fn item_bytes((element, width): Item) -> usize {
    element.bytes * width.next_power_of_two()
}

/// The type and the rest of `TYPE:ARG`.
pub fn split_type(text: &str) -> Option<(Item, &str)> {
    text.split_once(':').and_then(|(name, rest)| Some((Element::of_type(name)?, rest)))
}

pub fn parse_count(text: &str) -> Result<usize> {
    text.parse().ok().filter(|&count| count > 0).ok_or_else(|| format!("`{text}` is not a count of at least 1").into())
}

/// `N`, `WxH` or `WxHxD`.
fn parse_sizes(text: &str) -> Result<Vec<usize>> {
    let sizes = text.split('x').map(parse_count).collect::<Result<Vec<_>>>().ok().filter(|sizes| sizes.len() <= 3);
    sizes.ok_or_else(|| format!("`{text}` is not a count of at least 1, or a size such as 320x240").into())
}

impl Array {
    /// How many items there are along x, y and so on, if each has this many elements.
    pub fn sizes(&self, width: usize) -> Vec<usize> {
        let (mut sizes, padded) = (Vec::from_iter(self.shape.iter().rev().copied()), width.next_power_of_two());
        match sizes[..] {
            [first, _, ..] if padded > 1 && first == padded => _ = sizes.remove(0),
            [first, ..] if first.is_multiple_of(padded) => sizes[0] /= padded,
            _ => sizes = vec![self.bytes.len() / self.element.bytes / padded],
        }
        sizes
    }

    /// `item` is `None` where only a file can say what the type is. `limit` is in bytes.
    pub fn parse(text: &str, item: Option<Item>, limit: u64) -> Result<Self> {
        if let Some(path) = text.strip_prefix('@') {
            return Self::load(Path::new(path), item, limit);
        }
        let item = item.ok_or("its type is not a built-in one: use a file, or put a type first, as in float:1,2")?;
        let (element, width) = item;
        let Some((fill, count)) = text.split_once(':') else {
            let numbers = text.split(',').map(|number| element.parse(number)).collect::<Result<Vec<_>>>()?;
            if !numbers.len().is_multiple_of(width) {
                return Err(format!("{} numbers do not make whole vectors of {width}", numbers.len()).into());
            }
            return Ok(Self::of_items(item, &[numbers.len() / width], &|index| numbers[index]));
        };
        let sizes = &parse_sizes(count)?;
        if sizes.iter().fold(item_bytes(item) as u64, |bytes, &size| bytes.saturating_mul(size as u64)) > limit {
            return Err(format!("{count} items need more than the {limit} bytes that a buffer may have").into());
        }
        Ok(match fill {
            "zeros" => Self::of_items(item, sizes, &|_| 0),
            "ones" => Self::of_items(item, sizes, &|_| element.bits_of(1.0)),
            "range" => Self::of_items(item, sizes, &|index| element.bits_of(index as f64)),
            "random" => Self::of_items(item, sizes, &|index| random(element, index)),
            _ => return Err(format!("`{fill}` is none of zeros, ones, range, random or a type").into()),
        })
    }

    fn of_items((element, width): Item, sizes: &[usize], number: &dyn Fn(usize) -> u64) -> Self {
        let (padded, count) = (width.next_power_of_two(), sizes.iter().product::<usize>());
        let value = |at: usize| if at % padded < width { number(at / padded * width + at % padded) } else { 0 };
        let shape = sizes.iter().rev().copied().chain((width > 1).then_some(padded)).collect();
        Self { element, shape, bytes: element.encode((0..count * padded).map(value)) }
    }

    fn load(path: &Path, item: Option<Item>, limit: u64) -> Result<Self> {
        if picture::is_picture(path) {
            let decoded = picture::decode(&files::read(path)?, item.unwrap_or((Element::BYTE, 1)), limit);
            return decoded.map_err(|error| format!("cannot use {}: {error}", files::name(path)).into());
        }
        let header = if npy::is_npy(path) { npy::MAX_HEADER_BYTES } else { 0 };
        let (bytes, name) = (files::read_at_most(path, limit.saturating_add(header))?, files::name(path));
        let wanted = item.unwrap_or((Element::BYTE, 1));
        let array = if npy::is_npy(path) {
            npy::decode(&bytes).map_err(|error| format!("cannot use {name}: {error}"))?
        } else {
            Self { element: wanted.0, shape: vec![bytes.len() / wanted.0.bytes], bytes }
        };
        if item.is_some() && array.element != wanted.0 {
            return Err(format!("{name} holds values of type {}, not {}", array.element.name, wanted.0.name).into());
        }
        if array.bytes.is_empty() || !array.bytes.len().is_multiple_of(item_bytes(wanted)) {
            let (length, size) = (array.bytes.len(), item_bytes(wanted));
            return Err(format!("{name} has {length} bytes of data, and needs one or more items of {size}").into());
        }
        Ok(array)
    }

    /// Refuses a file that [`save`](Self::save) could not write, whatever the bytes.
    pub fn check_file(&self, path: &Path, width: usize) -> Result {
        let checked = picture::is_picture(path).then(|| picture::frame(self, width, path)).transpose();
        checked.map(drop).map_err(|error| format!("cannot write {}: {error}", path.display()).into())
    }

    /// Each item has `width` elements.
    pub fn save(&self, path: &Path, width: usize) -> Result {
        match path {
            _ if npy::is_npy(path) => files::write(path, &npy::encode(self)),
            _ if picture::is_picture(path) => files::write(path, &picture::encode(self, width, path)?),
            _ => files::write(path, &self.bytes),
        }
    }

    pub fn format(&self, is_whole: bool) -> String {
        let join = |bytes: &[u8]| {
            let numbers = bytes.chunks_exact(self.element.bytes).map(|number| self.element.format(number));
            numbers.collect::<Vec<_>>().join(", ")
        };
        let count = self.bytes.len() / self.element.bytes;
        if is_whole || count <= SHOWN_ELEMENTS {
            return format!("[{}]", join(&self.bytes));
        }
        let end = 8 * self.element.bytes;
        format!("[{}, ..., {}] ({count} values)", join(&self.bytes[..end]), join(&self.bytes[self.bytes.len() - end..]))
    }
}

/// A hash of the index: any bits for an integer, and at least 0 but below 1 for a float.
fn random(element: Element, index: usize) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let bits = (0..3).fold(index as u64 + 1, |bits, _| {
        let product = bits.wrapping_mul(GOLDEN_RATIO);
        product ^ product >> 32
    });
    if element.class == Class::Float { element.bits_of((bits >> 40) as f64 / f64::from(1 << 24)) } else { bits }
}

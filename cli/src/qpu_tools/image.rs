//! The memory of `quadrille emulate`.

use quadrille_emulator::Memory;
use quadrille_qpu_asm::parse_constant;

use crate::Result;
use crate::array::{Array, Element, split_type};

/// The most that any Pi with this GPU has.
const MAX_BYTES: u64 = 1 << 30;

/// A number in decimal or hex, or a float's bits.
pub fn word(text: &str) -> Result<u32> {
    parse_constant(text.trim()).ok_or_else(|| format!("`{text}` is not a 32-bit number").into())
}

/// Splits `ADDRESS=VALUE`.
pub fn assignment(text: &str) -> Result<(u32, String)> {
    let (address, value) = text.split_once('=').ok_or("it needs an address and `=` first")?;
    Ok((word(address)?, value.into()))
}

/// Arrays at bus addresses.
#[derive(Default)]
pub struct Image(Vec<(u32, Array)>);

impl Image {
    pub fn add_bytes(&mut self, address: u32, bytes: Vec<u8>) {
        self.0.push((address, Array { element: Element::BYTE, shape: vec![bytes.len()], bytes }));
    }

    /// `text` is an array as `quadrille run` takes them, of `uint` unless it or its file has a type.
    pub fn add_array(&mut self, address: u32, text: &str) -> Result {
        let array = match split_type(text) {
            Some((item, rest)) => Array::parse(rest, Some(item), MAX_BYTES),
            None => Array::parse(text, Element::of_type("uint").filter(|_| !text.starts_with('@')), MAX_BYTES),
        };
        self.0.push((address, array.map_err(|error| format!("the memory at {address:#x}: {error}"))?));
        Ok(())
    }

    pub fn array(&self, address: u32) -> Result<&Array> {
        let found = self.0.iter().find(|(start, _)| *start == address);
        Ok(&found.ok_or_else(|| format!("no --memory starts at {address:#x}"))?.1)
    }

    /// The first place from `address` on with room for `bytes`, clear of all else by a page.
    pub fn free_address(&self, address: u32, bytes: usize) -> Result<u32> {
        const PAGE: u64 = 4096;
        let mut spans: Vec<_> =
            self.0.iter().map(|(start, array)| (u64::from(*start), array.bytes.len() as u64)).collect();
        spans.sort_unstable();
        let free = spans.into_iter().fold(u64::from(address), |free, (start, length)| {
            if free + bytes as u64 + PAGE <= start {
                free
            } else {
                free.max((start + length + PAGE).next_multiple_of(PAGE))
            }
        });
        u32::try_from(free).map_err(|_| "the memory leaves no room for the code and uniforms".into())
    }

    pub fn map(&mut self) -> Result<Memory<'_>> {
        let mut memory = Memory::new();
        for (address, array) in &mut self.0 {
            memory.map(*address, &mut array.bytes)?;
        }
        Ok(memory)
    }
}

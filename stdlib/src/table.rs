//! The embedded library, read in place.
//!
//! An entry of a table is four little-endian 32-bit words: the start and length of its name in the heap, and those
//! of its data, which postcard wrote. Within that data, a function or global is the index of its entry.

static HEAP: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/heap"));

type Entry = [u8; 16];

#[derive(Clone, Copy)]
pub struct Table(&'static [Entry]);

pub struct Library {
    /// A `Vec<Overload>` for each name in the source, sorted by name.
    pub overloads: Table,
    /// A nameless `Function` for each symbol, sorted by symbol.
    pub functions: Table,
    /// A `GlobalData` for each variable.
    pub globals: Table,
}

macro_rules! library {
    ($bits:literal: $($table:ident)*) => {
        Library { $($table: Table(include_bytes!(concat!(env!("OUT_DIR"), "/", stringify!($table), $bits)).as_chunks().0)),* }
    };
}

static LIBRARIES: [Library; 2] = [library!(32: overloads functions globals), library!(64: overloads functions globals)];

pub fn library(pointer_bits: u32) -> &'static Library {
    &LIBRARIES[usize::from(pointer_bits == 64)]
}

/// The name, then the data.
fn piece(entry: &Entry, index: usize) -> &'static [u8] {
    let word = |index: usize| u32::from_le_bytes(entry.as_chunks().0[index]) as usize;
    &HEAP[word(2 * index)..][..word(2 * index + 1)]
}

impl Table {
    pub fn find(self, name: &str) -> Option<usize> {
        self.0.binary_search_by_key(&name.as_bytes(), |entry| piece(entry, 0)).ok()
    }

    pub fn name(self, index: usize) -> &'static str {
        str::from_utf8(piece(&self.0[index], 0)).expect("the build script wrote a string")
    }

    pub fn decode<T: serde::Deserialize<'static>>(self, index: usize) -> T {
        postcard::from_bytes(piece(&self.0[index], 1)).expect("the build script wrote this type")
    }
}

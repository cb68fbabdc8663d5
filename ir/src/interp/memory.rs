//! Objects, their addresses, and checked access to their bytes.

use std::cell::Cell;

use super::{Error, ErrorKind};
use crate::{Space, eval};

/// The most private, local or constant memory that a work-group may have.
pub const MEMORY_LIMIT: u64 = 1 << 28;
/// The alignment of every object, and the least gap after one: a pointer just outside is in no other.
const SPACING: u64 = 128;

/// Where an object's bytes are.
#[derive(Clone, Copy)]
pub enum Home {
    /// At this offset in the work-item's own memory.
    Private(usize),
    /// At this offset in the group's memory.
    Local(usize),
    /// At this offset in the launch's constants.
    Constant(usize),
    /// In the buffer with this number.
    Buffer(usize),
}

#[derive(Clone)]
pub struct Object {
    /// For messages.
    pub name: String,
    pub address: u64,
    pub bytes: u64,
    pub home: Home,
}

impl Object {
    fn is_in(&self, space: Space) -> bool {
        matches!(
            (self.home, space),
            (Home::Private(_), Space::Private)
                | (Home::Local(_), Space::Local)
                | (Home::Constant(_), Space::Constant)
                | (Home::Buffer(_), Space::Global | Space::Constant)
        )
    }

    #[inline(always)]
    fn offset_of(&self, address: u64, bytes: u32) -> Option<usize> {
        let offset = address.wrapping_sub(self.address);
        (offset <= self.bytes.checked_sub(bytes.into())?).then_some(offset as usize)
    }
}

/// An address, and the number of its object counted from 1.
pub type Pointer = [u64; 2];

/// The objects of one flat address space, in rising order.
#[derive(Clone)]
pub struct Layout {
    pub objects: Vec<Object>,
    pub private_bytes: usize,
    pub local_bytes: usize,
    pub constant_bytes: usize,
    end: u64,
    last_address: u64,
}

impl Layout {
    pub fn new(pointer_bits: u32) -> Self {
        // Wide addresses use their upper half, so that code which drops it fails.
        let end = if pointer_bits == 64 { 1 << 36 } else { 1 << 16 };
        let last_address = eval::mask(pointer_bits);
        Self { objects: Vec::new(), private_bytes: 0, local_bytes: 0, constant_bytes: 0, end, last_address }
    }

    /// Wide addresses of different buffers have the same lower half, so that code which tells them by it fails. Narrow
    /// ones start at 1 GiB, and keep clear of the tags of generic pointers.
    pub fn reserve_buffer(&mut self, bytes: u64) -> Result<u64, Error> {
        self.end = if self.last_address > u32::MAX.into() {
            self.end.next_multiple_of(1 << 32)
        } else if self.end.max(1 << 30) + bytes + SPACING > 0xa000_0000 {
            self.end.max(0xc000_0000)
        } else {
            self.end.max(1 << 30)
        };
        self.reserve(bytes, 1)
    }

    /// Sets aside a range of addresses.
    pub fn reserve(&mut self, bytes: u64, align: u16) -> Result<u64, Error> {
        let address = self.end.next_multiple_of(SPACING.max(align.into()));
        self.end = address + bytes + SPACING;
        if self.end > self.last_address {
            Err(Error::invalid("the launch does not fit the address space"))
        } else {
            Ok(address)
        }
    }

    pub fn insert(&mut self, object: Object) -> Pointer {
        let address = object.address;
        self.objects.push(object);
        [address, self.objects.len() as u64]
    }

    /// Adds a variable in private, local or constant memory.
    pub fn add(&mut self, name: String, space: Space, bytes: u32, align: u16) -> Result<Pointer, Error> {
        let (used, home): (_, fn(usize) -> Home) = match space {
            Space::Private => (&mut self.private_bytes, Home::Private),
            Space::Local => (&mut self.local_bytes, Home::Local),
            Space::Constant | Space::Global => (&mut self.constant_bytes, Home::Constant),
        };
        if *used as u64 + u64::from(bytes) > MEMORY_LIMIT {
            return Err(over_limit(space));
        }
        let home = home(*used);
        *used += bytes as usize;
        let address = self.reserve(bytes.into(), align)?;
        Ok(self.insert(Object { name, address, bytes: bytes.into(), home }))
    }

    /// The object that holds these bytes. Only buffers overlap, so only among them is there a search.
    fn find(&self, address: u64, bytes: u32) -> Option<&Object> {
        let below = &self.objects[..self.objects.partition_point(|object| object.address <= address)];
        let buffers = below.iter().rev().take_while(|object| matches!(object.home, Home::Buffer(_)));
        buffers.chain(below.last()).find(|object| object.offset_of(address, bytes).is_some())
    }
}

pub fn over_limit(space: Space) -> Error {
    Error::invalid(format!("the interpreter's limit of {} MiB of {space} memory is exceeded", MEMORY_LIMIT >> 20))
}

/// The memory that one work-item sees.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub layout: &'a Layout,
    pub private: &'a [Cell<u8>],
    pub local: &'a [Cell<u8>],
    pub constants: &'a [Cell<u8>],
    pub buffers: &'a [&'a [Cell<u8>]],
}

impl<'a> Memory<'a> {
    /// The bytes of an access. `verb` names it in an error.
    #[inline(always)]
    pub fn bytes(
        &self,
        pointer: Pointer,
        space: Space,
        bytes: u32,
        align: u8,
        verb: &str,
    ) -> Result<&'a [Cell<u8>], Error> {
        let [address, number] = pointer;
        let object = match number {
            0 => self.layout.find(address, bytes).filter(|object| object.is_in(space)),
            _ => self.layout.objects.get(number as usize - 1),
        };
        if let Some(object) = object
            && let Some(offset) = object.offset_of(address, bytes)
            && address & (u64::from(align) - 1) == 0
        {
            return Ok(&self.contents(object)[offset..][..bytes as usize]);
        }
        Err(self.fault(object, address, bytes, verb))
    }

    /// The bytes from the start of an object on.
    #[inline(always)]
    pub fn contents(&self, object: &Object) -> &'a [Cell<u8>] {
        match object.home {
            Home::Private(start) => &self.private[start..],
            Home::Local(start) => &self.local[start..],
            Home::Constant(start) => &self.constants[start..],
            Home::Buffer(index) => self.buffers[index],
        }
    }

    #[cold]
    fn fault(&self, object: Option<&Object>, address: u64, bytes: u32, verb: &str) -> Error {
        let Some(object) = object else {
            let message =
                format!("out-of-bounds {verb} of {bytes} bytes at address {address:#x}, which is in no object");
            return Error::new(ErrorKind::OutOfBounds, message);
        };
        let (kind, problem) = match object.offset_of(address, bytes) {
            Some(_) => (ErrorKind::Misaligned, "misaligned"),
            None => (ErrorKind::OutOfBounds, "out-of-bounds"),
        };
        let offset = eval::signed(address.wrapping_sub(object.address), self.layout.last_address.count_ones());
        let Object { name, bytes: size, .. } = object;
        Error::new(
            kind,
            format!("{problem} {verb} of {bytes} bytes at offset {offset} of {name}, which has {size} bytes"),
        )
    }
}

pub fn cells(bytes: &mut [u8]) -> &[Cell<u8>] {
    Cell::from_mut(bytes).as_slice_of_cells()
}

/// A little-endian integer of up to 8 bytes.
#[inline(always)]
pub fn read(cells: &[Cell<u8>]) -> u64 {
    match cells {
        [a, b, c, d] => u32::from_le_bytes([a.get(), b.get(), c.get(), d.get()]).into(),
        _ => cells.iter().rev().fold(0, |value, cell| value << 8 | u64::from(cell.get())),
    }
}

#[inline(always)]
pub fn write(cells: &[Cell<u8>], value: u64) {
    match cells {
        [a, b, c, d] => {
            a.set(value as u8);
            b.set((value >> 8) as u8);
            c.set((value >> 16) as u8);
            d.set((value >> 24) as u8);
        }
        _ => cells.iter().zip(value.to_le_bytes()).for_each(|(cell, byte)| cell.set(byte)),
    }
}

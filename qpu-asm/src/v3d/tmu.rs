//! The byte that configures one lookup of the TMU, through which all loads, stores and atomics go.
//!
//! A lookup is up to four writes to `tmud` and then one to `tmua`. `tmuc`, or the uniform that `tmuau` reads, queues
//! four of these bytes, low first. When they run out, [`Lookup::PLAIN`] applies.

use super::Version;
use crate::layout::coded_enum;

coded_enum! {
    /// What each lane moves.
    Type {
        I8 = 0 "i8", I16 = 1 "i16", Vec2 = 2 "vec2", Vec3 = 3 "vec3", Vec4 = 4 "vec4",
        U8 = 5 "u8", U16 = 6 "u16", Word = 7 "word",
    }
}

impl Type {
    #[inline]
    pub fn elements(self) -> usize {
        if matches!(self, Type::Vec2 | Type::Vec3 | Type::Vec4) { self as usize } else { 1 }
    }

    /// An element's size, to which its address is aligned.
    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Type::I8 | Type::U8 => 1,
            Type::I16 | Type::U16 => 2,
            _ => 4,
        }
    }
}

/// The address of one word of a vector. V3D 4.2 wraps within 16 bytes.
#[inline(always)]
pub fn element_address(version: Version, address: u32, element: usize) -> u32 {
    let next = address.wrapping_add(4 * element as u32);
    if version == Version::V42 { address & !15 | next & 15 } else { next }
}

coded_enum! {
    /// 16 is added to the code of those that are given no data. All from `Add` to `Xor`, and from `Increment` to
    /// `Not`, are atomic and return the old word.
    Access {
        Add = 0 "add", Sub = 1 "sub", Exchange = 2 "xchg",
        /// Its data are the word to compare with, and the new one.
        CompareExchange = 3 "cmpxchg",
        UMin = 4 "umin", UMax = 5 "umax", Min = 6 "min", Max = 7 "max", And = 8 "and", Or = 9 "or", Xor = 10 "xor",
        Store = 15 "store", Prefetch = 16 "prefetch", Increment = 24 "inc", Decrement = 25 "dec", Not = 26 "not",
        Load = 31 "load",
    }
}

impl Access {
    /// What it leaves in memory.
    #[inline]
    pub fn apply(self, old: u32, data: [u32; 2]) -> u32 {
        match self {
            Access::Add => old.wrapping_add(data[0]),
            Access::Sub => old.wrapping_sub(data[0]),
            Access::Exchange | Access::Store => data[0],
            Access::CompareExchange if old == data[0] => data[1],
            Access::UMin => old.min(data[0]),
            Access::UMax => old.max(data[0]),
            Access::Min => (old as i32).min(data[0] as i32) as u32,
            Access::Max => (old as i32).max(data[0] as i32) as u32,
            Access::And => old & data[0],
            Access::Or => old | data[0],
            Access::Xor => old ^ data[0],
            Access::Increment => old.wrapping_add(1),
            Access::Decrement => old.wrapping_sub(1),
            Access::Not => !old,
            Access::CompareExchange | Access::Prefetch | Access::Load => old,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    pub access: Access,
    pub kind: Type,
    /// A quad takes part as a whole if any of its lanes does.
    pub by_quad: bool,
}

const PER_LANE: u8 = 0x80;
const NO_DATA: u32 = 16;

impl Lookup {
    /// A load or store of one word in each lane.
    pub const PLAIN: u8 = 0xff;

    pub fn encode(self) -> u8 {
        let per_lane = if self.by_quad { 0 } else { PER_LANE };
        per_lane | ((self.access as u32 % NO_DATA) as u8) << 3 | self.kind as u8
    }

    /// Cache control is left out.
    #[inline]
    pub fn decode(byte: u8, has_data: bool) -> Option<Lookup> {
        let access = Access::from_code(u32::from(byte >> 3) % NO_DATA + if has_data { 0 } else { NO_DATA })?;
        Some(Lookup { access, kind: Type::from_code(u32::from(byte & 7))?, by_quad: byte & PER_LANE == 0 })
    }

    /// How many writes to `tmud` it takes.
    #[inline]
    pub fn data_words(self) -> usize {
        if self.access as u32 >= NO_DATA { 0 } else { self.kind.elements() }
    }

    /// How many `ldtmu` it takes.
    #[inline]
    pub fn result_words(self) -> usize {
        match self.access {
            Access::Store | Access::Prefetch => 0,
            Access::Load => self.kind.elements(),
            _ => 1,
        }
    }
}

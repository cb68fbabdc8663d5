//! Bit fields, and the codes of signals and flags. Pairs are in the order add ALU, mul ALU.

use super::{Cond, Flag, Flags, Signals, Version};
use crate::layout::Field;

pub const OPCODE: [Field; 2] = [Field(31, 24), Field(63, 58)];
pub const SIGNAL: Field = Field(57, 53);
pub const FLAGS: Field = Field(52, 46);
pub const MAGIC: [Field; 2] = [Field(44, 44), Field(45, 45)];
pub const WRITE_ADDRESS: [Field; 2] = [Field(37, 32), Field(43, 38)];
/// V3D 4.2 has the first two, and each input's mux picks one or an accumulator. 7.1 has one for each input.
pub const READ_ADDRESS: [Field; 4] = [Field(11, 6), Field(5, 0), Field(23, 18), Field(17, 12)];
pub const MUX: [Field; 4] = [Field(14, 12), Field(17, 15), Field(20, 18), Field(23, 21)];
pub const FIRST_PORT_MUX: u32 = 6;
/// In a signal's destination.
pub const MAGIC_BIT: u32 = 64;

pub const BRANCH_MARK: Field = Field(63, 56);
pub const BRANCH: u32 = 2;
/// Bits 23 to 3 of the offset, and its top byte.
pub const BRANCH_OFFSET: [Field; 2] = [Field(55, 35), Field(31, 24)];
pub const BRANCH_COND: Field = Field(34, 32);
pub const BRANCH_LINK: Field = Field(23, 23);
pub const BRANCH_DEAD_LANES: Field = Field(22, 21);
pub const BRANCH_UNIFORM_MODE: Field = Field(17, 15);
pub const BRANCH_MOVES_UNIFORMS: Field = Field(14, 14);
pub const BRANCH_MODE: Field = Field(13, 12);

/// The field that extends the opcode of an operation with fewer than two inputs.
pub fn selector(version: Version, alu: usize) -> Field {
    if version == Version::V42 { Field(MUX[2 * alu + 1].0, MUX[2 * alu].1) } else { READ_ADDRESS[2 * alu + 1] }
}

/// What a signal makes of a read address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Borrowed {
    Nothing,
    Immediate(usize),
    /// The second is a count of lanes.
    Rotation,
}

pub fn signal(version: Version, code: u32) -> Option<(Signals, Borrowed)> {
    use Signals as S;
    let bits =
        |signals: &[S]| (0..).zip(signals).filter(|(bit, _)| code >> bit & 1 != 0).map(|(_, &set)| set).collect();
    let plain = |signals: S| Some((signals, Borrowed::Nothing));
    let immediate = |signals: S, address| Some((signals, Borrowed::Immediate(address)));
    match (code, version) {
        (0..=11, _) => plain(bits(&[S::THRSW, S::LDUNIF, S::LDTMU, S::LDVARY])),
        (12 | 13, _) => plain(S::LDUNIFRF | bits(&[S::THRSW])),
        (14, Version::V42) => immediate(S::LDVARY, 1),
        (14, Version::V71) => immediate(S::empty(), 0),
        (15, _) => immediate(S::empty(), 1),
        (16, _) => plain(S::LDTLB),
        (17, _) => plain(S::LDTLBU),
        (18..=21, _) => plain(S::WRTMUC | bits(&[S::THRSW, S::empty(), S::LDVARY])),
        (22, _) => plain(S::UCB),
        (23, Version::V42) => Some((S::empty(), Borrowed::Rotation)),
        (24, _) => plain(S::LDUNIFA),
        (25, _) => plain(S::LDUNIFARF),
        (26 | 27, Version::V71) => plain(S::LDTMU | S::WRTMUC | bits(&[S::THRSW])),
        (30 | 31, Version::V71) => immediate(S::empty(), code as usize - 28),
        (31, Version::V42) => immediate(S::LDTMU, 1),
        _ => None,
    }
}

pub fn flags(code: u32) -> Option<[Flags; 2]> {
    let cond = |code: u32| Cond::from_code(code & 3).map(Flags::If);
    let set = |code: u32| match Flag::from_code(code >> 2) {
        Some(flag) => Flags::Update { nor: code & 2 != 0, inverted: matches!(code & 3, 1 | 2), flag },
        None => Flag::from_code(code).map_or(Flags::None, Flags::Push),
    };
    Some(match code {
        0..16 => [set(code), Flags::None],
        16 => return None,
        17..32 => [Flags::None, set(code & 15)],
        32..48 => [cond(code >> 2)?, set(code & 3)],
        48..64 => [set(code & 3), cond(code >> 2)?],
        _ => [if code & 12 == 0 { cond(code)? } else { set(code & 15) }, cond(code >> 4)?],
    })
}

/// The ALU adds without `nf`, or takes the minimum, unless the first input ranks above the second.
pub fn rank(version: Version, word: u64, input: usize) -> (bool, u32, u32) {
    let unpack = OPCODE[0].get(word) >> (2 - 2 * input) & 3;
    let is_immediate = signal(version, SIGNAL.get(word)).is_some_and(|(_, used)| used == Borrowed::Immediate(input));
    match version {
        Version::V42 => (false, unpack, MUX[input].get(word)),
        Version::V71 => (is_immediate, unpack, READ_ADDRESS[input].get(word)),
    }
}

//! Accesses to the VPM whose every lane's address is known when compiling.
//!
//! Lanes that move the same distance within one row share a rotation, so tiles, halos and exchanges between
//! neighbours take a few instructions. Where no other QPU writes, rows are also remembered in registers.

use quadrille_codegen_vc4::mir::Operand;
use quadrille_lanes::abi::ROW_BYTES;
use quadrille_lanes::emit::{FALSE, LANES, LaneSet, TRUE, ZERO};
use std::collections::BTreeMap;

use super::window::Window;
use super::window::{read_row, write_row};
use crate::vc4::chip::Lowerer;
use Operand::Const;

/// A lane with the row and column of its word.
#[derive(Clone, Copy)]
pub(super) struct Place {
    lane: u32,
    row: u32,
    column: u32,
}

impl Place {
    /// How far the word moves on its way to the lane.
    fn distance(self) -> u32 {
        self.lane.wrapping_sub(self.column) % LANES
    }
}

/// The lanes of each row and key.
fn grouped(places: &[Place], key: fn(Place) -> u32) -> BTreeMap<(u32, u32), LaneSet> {
    let mut groups = BTreeMap::new();
    for &place in places {
        *groups.entry((place.row, key(place))).or_default() |= 1 << place.lane;
    }
    groups
}

/// The places of the lanes that may be active and that point into the window.
pub(super) fn fixed_places(l: &mut Lowerer, window: Window, pointer: Operand, mask: Operand) -> Option<Vec<Place>> {
    let offset = l.e.sub(pointer, window.origin);
    let (offsets, active) = (l.e.lane_values(offset)?, l.e.known_lanes(mask).unwrap_or(LaneSet::MAX));
    let places = (0..).zip(offsets).map(|(lane, at)| Place { lane, row: at / ROW_BYTES, column: at / 4 % LANES });
    Some(places.filter(|place| place.row < window.rows && active >> place.lane & 1 == 1).collect())
}

pub(super) fn read_fixed(l: &mut Lowerer, window: Window, places: &[Place]) -> Operand {
    let (by_distance, by_word) = (grouped(places, Place::distance), grouped(places, |place| place.column));
    let broadcasts = by_word.len() <= by_distance.len();
    let parts = (if broadcasts { by_word } else { by_distance }).into_iter().map(|((row, key), lanes)| {
        let row = read_row(l, window, Const(row), true);
        (lanes, if broadcasts { l.e.broadcast(row, Const(key)) } else { l.e.rotate(row, Const(key)) })
    });
    let parts: Vec<_> = parts.collect();
    let first = parts.first().map_or(ZERO, |part| part.1);
    parts.into_iter().fold(first, |found, (lanes, part)| l.e.select_lanes(lanes, part, found))
}

pub(super) fn write_fixed(l: &mut Lowerer, window: Window, places: &[Place], mask: Operand, value: Operand) {
    let mask = if l.e.known_lanes(mask).is_some() { TRUE } else { mask };
    let groups: Vec<_> = grouped(places, Place::distance).into_iter().collect();
    for groups in groups.chunk_by(|a, b| a.0.0 == b.0.0) {
        let (mut written, mut new, mut covered) = (FALSE, None, 0);
        for &((_, distance), lanes) in groups {
            let columns = lanes.rotate_right(distance);
            let [value, mask] = [value, mask].map(|word| l.e.lane_to_front(word, Const(distance)));
            // Two lanes may name one word, and only an active one may win.
            let own = l.e.select_lanes(columns, mask, FALSE);
            new = Some(new.map_or(value, |new| l.e.select(own, value, new)));
            written = l.e.or(written, own);
            covered |= columns;
        }
        let written = if mask == TRUE && covered == LaneSet::MAX { TRUE } else { written };
        write_row(l, window, Const(groups[0].0.0), true, written, new.unwrap_or(ZERO));
    }
}

//! Boxes of bytes within linear memory.

use std::ops::Range;

use crate::{Error, Result};

/// Rows of equal length, in slices, with a fixed distance from row to row and from slice to slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    start: usize,
    end: usize,
    /// Bytes in a row, rows in a slice, and slices.
    size: [usize; 3],
    row_pitch: usize,
    slice_pitch: usize,
}

impl Rect {
    /// `origin` and `size` count bytes, rows and slices. A pitch of 0 leaves no gap.
    pub fn new(origin: [usize; 3], size: [usize; 3], row_pitch: usize, slice_pitch: usize) -> Result<Self> {
        let checked = || {
            let row_pitch = if row_pitch == 0 { size[0] } else { row_pitch };
            let slice_bytes = row_pitch.checked_mul(size[1])?;
            let slice_pitch = if slice_pitch == 0 { slice_bytes } else { slice_pitch };
            if size.contains(&0) || row_pitch < size[0] || slice_pitch < slice_bytes {
                return None;
            }
            let offset = |[x, y, z]: [usize; 3]| {
                x.checked_add(y.checked_mul(row_pitch)?)?.checked_add(z.checked_mul(slice_pitch)?)
            };
            let start = offset(origin)?;
            let end = start.checked_add(offset([size[0], size[1] - 1, size[2] - 1])?)?;
            Some(Self { start, end, size, row_pitch, slice_pitch })
        };
        checked().ok_or(Error::OutOfBounds)
    }

    /// One row.
    pub fn linear(offset: usize, bytes: usize) -> Result<Self> {
        Self::new([offset, 0, 0], [bytes, 1, 1], 0, 0)
    }

    /// From the first byte to the last, with the gaps.
    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }

    /// The distances between rows and between slices.
    pub fn pitches(&self) -> [usize; 2] {
        [self.row_pitch, self.slice_pitch]
    }

    pub(crate) fn row_bytes(&self) -> usize {
        self.size[0]
    }

    /// The same box, starting at byte 0.
    pub fn at_start(self) -> Self {
        Self { start: 0, end: self.end - self.start, ..self }
    }

    /// Without the gaps.
    pub(crate) fn bytes(&self) -> usize {
        self.size.iter().product()
    }

    pub(crate) fn shifted(self, by: usize) -> Self {
        Self { start: self.start + by, end: self.end + by, ..self }
    }

    /// The pieces of two boxes of one size, in pairs. Two boxes without gaps make a single pair.
    pub(crate) fn paired(self, other: Self) -> Result<impl Iterator<Item = (Range<usize>, Range<usize>)>> {
        if self.size != other.size {
            return Err(Error::OutOfBounds);
        }
        let bytes = self.bytes();
        let is_dense = self.span().len() == bytes && other.span().len() == bytes;
        let size = if is_dense { [bytes, 1, 1] } else { self.size };
        Ok(Self { size, ..self }.rows().zip(Self { size, ..other }.rows()))
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        let mut theirs = other.rows().peekable();
        self.rows().any(|ours| {
            while theirs.next_if(|row| row.end <= ours.start).is_some() {}
            theirs.peek().is_some_and(|row| row.start < ours.end)
        })
    }

    fn rows(self) -> impl Iterator<Item = Range<usize>> {
        let [bytes, rows, slices] = self.size;
        (0..rows * slices).map(move |row| {
            let start = self.start + row / rows * self.slice_pitch + row % rows * self.row_pitch;
            start..start + bytes
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_rows_do_not_overlap() {
        let columns = |x| Rect::new([x, 0, 0], [4, 3, 2], 8, 32).unwrap();
        assert!(!columns(0).overlaps(columns(4)));
        assert!(columns(0).overlaps(columns(3)));
        assert!(columns(5).overlaps(columns(0)));
    }

    #[test]
    fn short_pitches_and_overflow_are_refused() {
        assert_eq!(Rect::new([0; 3], [4, 2, 1], 3, 0), Err(Error::OutOfBounds));
        assert_eq!(Rect::new([0; 3], [4, 2, 2], 4, 7), Err(Error::OutOfBounds));
        assert_eq!(Rect::linear(usize::MAX, 1), Err(Error::OutOfBounds));
        assert_eq!(Rect::linear(0, 0), Err(Error::OutOfBounds));
    }

    #[test]
    fn dense_boxes_move_in_one_piece() {
        let dense = Rect::new([0, 1, 0], [4, 2, 2], 0, 0).unwrap();
        assert_eq!(dense.paired(dense).unwrap().collect::<Vec<_>>(), [(4..20, 4..20)]);
        assert_eq!(dense.paired(Rect::new([0; 3], [4, 2, 2], 5, 0).unwrap()).unwrap().count(), 4);
    }
}

//! Sets as the bits of an integer.

/// The numbers of the bits that are set, rising.
pub fn members(set: impl Into<u128>) -> impl Iterator<Item = u32> {
    let mut set = set.into();
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros());
        set &= set.wrapping_sub(1);
        member
    })
}

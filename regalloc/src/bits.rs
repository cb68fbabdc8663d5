//! Sets as the bits of an integer.

/// The numbers of the bits that are set, rising.
#[inline]
pub fn members<T: Into<u128>>(set: T) -> impl Iterator<Item = u32> {
    let set = set.into();
    let (mut word, mut next, mut first) = (set as u64, (set >> u64::BITS) as u64, 0);
    std::iter::from_fn(move || {
        if word == 0 && size_of::<T>() > size_of::<u64>() {
            (word, first) = (std::mem::take(&mut next), u64::BITS);
        }
        let member = (word != 0).then(|| first + word.trailing_zeros());
        word &= word.wrapping_sub(1);
        member
    })
}

//! The local size of a launch that gives none.

use crate::DeviceInfo;

/// Of the shapes that divide `global`, one that keeps the most lanes of all compute units busy. Among those it takes
/// the longest rows, as they make accesses contiguous, and then the largest group.
pub(super) fn choose(info: &DeviceInfo, largest: u32, global: [u64; 3]) -> [u32; 3] {
    let limit = info.max_group_size.min(largest);
    let [xs, ys, zs] = [0, 1, 2].map(|axis| {
        let sizes = 1..=u64::from(limit.min(info.max_item_sizes[axis])).min(global[axis]);
        sizes.filter(|&size| global[axis].is_multiple_of(size)).map(|size| size as u32).collect::<Vec<_>>()
    });
    let items = global.iter().fold(1, |items: u64, &size| items.saturating_mul(size));
    let mut best = ((0, 0, 0), [1; 3]);
    for &x in &xs {
        for &y in ys.iter().take_while(|&&y| x * y <= limit) {
            for &z in zs.iter().take_while(|&&z| x * y * z <= limit) {
                let rank = (busy_share(info, items, x * y * z), x.min(info.preferred_multiple), x * y * z);
                best = best.max((rank, [x, y, z]));
            }
        }
    }
    best.1
}

/// The share of lane time that does work, in twentieths, so that small differences do not decide.
fn busy_share(info: &DeviceInfo, items: u64, group: u32) -> u128 {
    let rounds = (items / u64::from(group)).div_ceil(info.compute_units.into());
    let lanes = group.next_multiple_of(info.preferred_multiple) * info.compute_units;
    (20 * u128::from(items)).div_ceil(u128::from(rounds) * u128::from(lanes))
}

//! Copies to and from memory that faults on any access but an aligned one of at most a word.
//!
//! On 64-bit ARM that is how `/dev/mem` maps the GPU's memory. `memcpy` would raise `SIGBUS` there.
#![allow(unsafe_code)]

/// Calls `access` with the offset and size of each step over `bytes` from `start`: single bytes at the ends, and
/// words between them.
fn for_each_step(start: *const u8, bytes: usize, mut access: impl FnMut(usize, usize)) {
    let head = (start.addr().wrapping_neg() % 4).min(bytes);
    let tail = head + (bytes - head) / 4 * 4;
    (0..head).chain(tail..bytes).for_each(|offset| access(offset, 1));
    (head..tail).step_by(4).for_each(|offset| access(offset, 4));
}

/// # Safety
/// `from` must be valid for as many bytes as `into` has.
pub unsafe fn read(from: *const u8, into: &mut [u8]) {
    // SAFETY: each step is in bounds, and aligned to its size.
    for_each_step(from, into.len(), |at, size| unsafe {
        match size {
            1 => into[at] = from.add(at).read_volatile(),
            _ => into[at..at + 4].copy_from_slice(&from.add(at).cast::<u32>().read_volatile().to_ne_bytes()),
        }
    });
}

/// # Safety
/// `to` must be valid for as many bytes as `from` has.
pub unsafe fn write(to: *mut u8, from: &[u8]) {
    // SAFETY: each step is in bounds, and aligned to its size.
    for_each_step(to, from.len(), |at, size| unsafe {
        match size {
            1 => to.add(at).write_volatile(from[at]),
            _ => to.add(at).cast::<u32>().write_volatile(bytemuck::pod_read_unaligned(&from[at..at + 4])),
        }
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn steps_are_aligned_and_cover_each_byte_once() {
        for (start, bytes) in (4..8).flat_map(|start| (0..14).map(move |bytes| (start, bytes))) {
            let mut covered = Vec::new();
            super::for_each_step(std::ptr::without_provenance(start), bytes, |offset, size| {
                assert_eq!((start + offset) % size, 0);
                covered.extend(offset..offset + size);
            });
            covered.sort_unstable();
            assert!(covered.into_iter().eq(0..bytes));
        }
    }
}

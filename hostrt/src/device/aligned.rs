//! Copies to and from memory that the host does not cache.
//!
//! Every read waits for the DRAM, so each access moves as much as one instruction can. All are aligned: on 64-bit ARM,
//! `memcpy` would raise `SIGBUS` in memory that `/dev/mem` maps.
#![allow(unsafe_code)]

const BLOCK_BYTES: usize = 32;
type Block = [u32; BLOCK_BYTES / 4];

/// Calls `access` with the offset and size of each step over `bytes` from `start`: the largest of a block, a word and
/// a byte that is aligned and fits.
#[inline(always)]
fn for_each_step(start: *const u8, bytes: usize, mut access: impl FnMut(usize, usize)) {
    let mut at = 0;
    while at < bytes {
        while (start.addr() + at).is_multiple_of(BLOCK_BYTES) && bytes - at > BLOCK_BYTES {
            access(at, BLOCK_BYTES);
            at += BLOCK_BYTES;
        }
        let suits = |size: &usize| (start.addr() + at).is_multiple_of(*size) && *size <= bytes - at;
        let size = [BLOCK_BYTES, 4].into_iter().find(suits).unwrap_or(1);
        access(at, size);
        at += size;
    }
}

/// The compiler would split a volatile access of this size into words.
///
/// # Safety
/// Both must be valid, and aligned to 16 bytes where they are device memory.
#[inline(always)]
unsafe fn copy_block(from: *const Block, to: *mut Block) {
    // SAFETY: each form reads one block and writes the other, and nothing else.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "ldp {low:q}, {high:q}, [{from}]", "stp {low:q}, {high:q}, [{to}]",
            from = in(reg) from, to = in(reg) to, low = out(vreg) _, high = out(vreg) _,
            options(nostack, preserves_flags)
        );
        #[cfg(target_arch = "arm")]
        std::arch::asm!(
            "ldm r0, {{r2-r5, r8, r10, r12, lr}}", "stm r1, {{r2-r5, r8, r10, r12, lr}}",
            in("r0") from, in("r1") to, out("r2") _, out("r3") _, out("r4") _, out("r5") _,
            out("r8") _, out("r10") _, out("r12") _, out("lr") _,
            options(nostack, preserves_flags)
        );
        #[cfg(not(any(target_arch = "aarch64", target_arch = "arm")))]
        to.write_volatile(from.read_volatile());
    }
}

/// # Safety
/// `from` must be valid for as many bytes as `into` has.
pub unsafe fn read(from: *const u8, into: &mut [u8]) {
    // SAFETY: each step is in bounds, and aligned to its size.
    for_each_step(from, into.len(), |at, size| unsafe {
        match size {
            1 => into[at] = from.add(at).read_volatile(),
            4 => into[at..at + 4].copy_from_slice(&from.add(at).cast::<u32>().read_volatile().to_ne_bytes()),
            _ => {
                let mut block = Block::default();
                copy_block(from.add(at).cast(), &mut block);
                into[at..at + BLOCK_BYTES].copy_from_slice(bytemuck::bytes_of(&block));
            }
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
            4 => to.add(at).cast::<u32>().write_volatile(bytemuck::pod_read_unaligned(&from[at..at + 4])),
            _ => copy_block(&bytemuck::pod_read_unaligned(&from[at..at + BLOCK_BYTES]), to.add(at).cast()),
        }
    });
}

#[cfg(test)]
mod tests {
    fn steps(start: usize, bytes: usize) -> Vec<(usize, usize)> {
        let mut steps = Vec::new();
        super::for_each_step(std::ptr::without_provenance(start), bytes, |offset, size| steps.push((offset, size)));
        steps
    }

    #[test]
    fn steps_are_aligned_and_cover_each_byte_once() {
        for (start, bytes) in (32..64).flat_map(|start| (0..100).map(move |bytes| (start, bytes))) {
            let steps = steps(start, bytes);
            assert!(steps.iter().all(|(offset, size)| (start + offset) % size == 0));
            assert!(steps.into_iter().flat_map(|(offset, size)| offset..offset + size).eq(0..bytes));
        }
    }

    #[test]
    fn all_but_the_ends_move_in_blocks() {
        assert_eq!(steps(33, 4096).iter().filter(|step| step.1 == 32).count(), 127);
    }
}

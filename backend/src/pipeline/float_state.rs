//! Keeps the calling thread's floating-point state and ours apart.
//!
//! A host program may trap on float exceptions, round another way or flush denormals, and a new thread inherits all
//! that. Rust's arithmetic, and so the constant folder, the interpreter and the emulator, is only right without it. The
//! registers are used directly because this runs in every OpenCL call, and `fesetenv` on x86-64 is slow.
#![allow(unsafe_code)]

/// The control and status registers, as one word.
#[cfg(target_arch = "x86_64")]
mod registers {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0x1f80;

    pub fn swap(new: u64) -> u64 {
        let (mut old, new) = (0u32, new as u32);
        // SAFETY: each instruction accesses one word of ours, and `new` is the default or was read here.
        unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new, options(nostack)) };
        old.into()
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0;

    pub fn swap(new: u64) -> u64 {
        let (control, status): (u64, u64);
        // SAFETY: only these registers change, and `new` is the default or was read here.
        unsafe {
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) new >> 32, in(reg) new & 0xffff_ffff, options(nostack));
        }
        control << 32 | status
    }
}

#[cfg(all(target_arch = "arm", target_abi = "eabihf"))]
mod registers {
    use std::arch::asm;

    pub const DEFAULT: u64 = 0;

    pub fn swap(new: u64) -> u64 {
        let old: u32;
        // SAFETY: only this register changes, and `new` is the default or was read here.
        unsafe { asm!("vmrs {}, fpscr", "vmsr fpscr, {}", out(reg) old, in(reg) new as u32, options(nostack)) };
        old.into()
    }
}

/// Other hosts are not supported, and keep their state.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", all(target_arch = "arm", target_abi = "eabihf"))))]
mod registers {
    pub const DEFAULT: u64 = 0;

    pub fn swap(new: u64) -> u64 {
        new
    }
}

struct Saved(u64);

impl Drop for Saved {
    fn drop(&mut self) {
        registers::swap(self.0);
    }
}

/// Runs `work` in IEEE 754's default state, and then puts back the caller's, its exception flags included.
pub fn with_default_floats<T>(work: impl FnOnce() -> T) -> T {
    /// The compiler moves arithmetic across the instructions above, but not out of a call.
    #[inline(never)]
    fn call<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let _saved = Saved(registers::swap(registers::DEFAULT));
    call(work)
}

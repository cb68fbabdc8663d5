//! The calls that need a real board. Tests put a simulated one behind them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::OFlags;
use rustix::ioctl::{self, Ioctl, IoctlOutput, Opcode};

pub const VCIO: &str = "/dev/vcio";
pub const VCSM_CMA: &str = "/dev/vcsm-cma";
pub const MEM: &str = "/dev/mem";
pub const PAGE_BYTES: usize = 4096;

pub trait System: Send + Sync {
    /// Where `/dev`, `/proc`, `/run` and `/sys` are.
    fn root(&self) -> &Path;

    fn open_device(&self, name: &str) -> io::Result<File>;

    /// # Safety
    /// `argument` must be all the memory that the request reads and writes.
    unsafe fn ioctl(&self, device: &File, request: u32, argument: &mut [u32]) -> io::Result<()>;

    /// Writes a setting under `/sys`.
    fn set(&self, name: &str, value: &str) -> io::Result<()>;

    /// The page of registers at a physical address.
    fn registers(&self, mem: &File, address: u32) -> io::Result<Box<dyn Registers>>;

    fn now(&self) -> Instant;

    fn sleep(&self, time: Duration);

    fn path(&self, name: &str) -> PathBuf {
        self.root().join(name.trim_start_matches('/'))
    }

    /// What a file holds, or nothing if it cannot be read.
    fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// A size from `/proc/meminfo`, in bytes.
    fn memory(&self, label: &str) -> Option<u64> {
        let size = |line: &str| line.strip_prefix(label)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok();
        self.text("/proc/meminfo").lines().find_map(size).map(|kibibytes: u64| kibibytes << 10)
    }
}

/// Each call is one 32-bit access, in order with all others and with those to memory.
pub trait Registers: Send + Sync {
    fn read(&self, offset: usize) -> u32;
    fn write(&self, offset: usize, value: u32);
}

/// Asks until `is_done` or until `limit` has passed, with pauses that stay small beside the time waited so far.
pub fn wait_until(system: &dyn System, limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    const SPIN: Duration = Duration::from_micros(200);
    let start = system.now();
    loop {
        let waited = system.now() - start;
        if is_done() {
            return true;
        } else if waited > limit {
            return false;
        } else if waited > SPIN {
            system.sleep((waited / 32).min(Duration::from_millis(2)));
        }
    }
}

/// Completes all earlier accesses. The GPU is outside the domain that an ordinary fence covers.
pub fn drain_writes() {
    // SAFETY: a barrier changes nothing.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("dsb sy", options(nostack, preserves_flags));
    }
    // SAFETY: as above. This is `mcr p15, 0, r0, c7, c10, 4`, the form that ARMv6 has too. By name it draws a warning.
    #[cfg(target_arch = "arm")]
    unsafe {
        std::arch::asm!(".inst 0xee070f9a", in("r0") 0, options(nostack, preserves_flags));
    }
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

pub struct Linux;

struct Request<'a>(u32, &'a mut [u32]);

// SAFETY: `System::ioctl` leaves it to its caller that the words fit the request.
unsafe impl Ioctl for Request<'_> {
    type Output = ();
    const IS_MUTATING: bool = true;

    fn opcode(&self) -> Opcode {
        self.0 as Opcode
    }

    fn as_ptr(&mut self) -> *mut std::ffi::c_void {
        self.1.as_mut_ptr().cast()
    }

    unsafe fn output_from_ptr(_: IoctlOutput, _: *mut std::ffi::c_void) -> rustix::io::Result<()> {
        Ok(())
    }
}

impl System for Linux {
    fn root(&self) -> &Path {
        Path::new("/")
    }

    fn open_device(&self, name: &str) -> io::Result<File> {
        // `O_SYNC` makes mappings of physical memory uncached.
        File::options().read(true).write(name != VCIO).custom_flags(OFlags::SYNC.bits() as i32).open(name)
    }

    unsafe fn ioctl(&self, device: &File, request: u32, argument: &mut [u32]) -> io::Result<()> {
        // SAFETY: the caller vouches for the argument.
        Ok(rustix::io::retry_on_intr(|| unsafe { ioctl::ioctl(device.as_fd(), Request(request, argument)) })?)
    }

    fn set(&self, name: &str, value: &str) -> io::Result<()> {
        std::fs::write(name, value)
    }

    fn registers(&self, mem: &File, address: u32) -> io::Result<Box<dyn Registers>> {
        Ok(Box::new(MappedRegisters(MmapOptions::new().offset(address.into()).len(PAGE_BYTES).map_raw(mem)?)))
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

struct MappedRegisters(MmapRaw);

impl MappedRegisters {
    fn at(&self, offset: usize) -> *mut u32 {
        assert!(offset < self.0.len() && offset.is_multiple_of(4), "no such register");
        self.0.as_mut_ptr().wrapping_add(offset).cast()
    }
}

impl Registers for MappedRegisters {
    fn read(&self, offset: usize) -> u32 {
        // SAFETY: `at` gives an aligned word of the mapping.
        let value = unsafe { self.at(offset).read_volatile() };
        drain_writes();
        value
    }

    fn write(&self, offset: usize, value: u32) {
        drain_writes();
        // SAFETY: as in `read`.
        unsafe { self.at(offset).write_volatile(value) };
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn registers_are_words_of_the_mapped_page() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(0x2_0000).unwrap();
        let registers = Linux.registers(&file, 0x1_0000).unwrap();
        registers.write(0x504, 16);
        let mut word = [0; 4];
        file.read_exact_at(&mut word, 0x1_0504).unwrap();
        assert_eq!((word, registers.read(0x504)), ([16, 0, 0, 0], 16));
    }
}

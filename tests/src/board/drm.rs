//! Linux's `v3d` driver behind the runtime's system calls, with the emulator as its GPU.
//!
//! The render node is a sparse file, so mappings are real. Numbers and layouts are written out again from
//! `v3d_drm.h`, apart from the runtime's. A job runs only when somebody waits, and sees only the objects that it
//! named. What Linux would refuse gets its error, and what it would silently get wrong panics.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use memmap2::MmapOptions;
use quadrille_emulator::v3d::{Board, Config, Emulator};
use quadrille_emulator::{Memory, RunOptions};
use quadrille_hostrt::vc4::Registers;
use quadrille_hostrt::{System, lock};
use quadrille_qpu_asm::v3d::{Instruction, assemble};

pub const NODE: &str = "/dev/dri/renderD129";
/// Those of a Pi 5.
const PAGE_BYTES: u32 = 16 << 10;
/// Linux's offsets for `mmap` do not fit 32 bits.
const FIRST_OFFSET: u64 = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The next job runs as it should.
    Nothing,
    /// The next job does not run to its end, and Linux resets the GPU.
    Hang,
    /// Another program's fault resets the GPU, and the next job runs twice.
    OthersReset,
    /// This request fails once with this error, after as many have succeeded.
    Error { request: u32, errno: i32, after: u32 },
}

struct Job {
    words: [u32; 7],
    handles: Vec<u32>,
    monitor: u32,
    out_sync: u32,
}

pub struct Driver {
    pub config: Config,
    /// `HUB_IDENT3`, `CORE0_IDENT0` and `CORE0_IDENT1`.
    pub identity: [u32; 3],
    pub may_open: bool,
    pub has_compute: bool,
    /// `None` on a kernel that does not count them.
    pub resets: Option<u32>,
    pub free_bytes: u32,
    /// Others have all below it.
    pub lowest_address: u32,
    pub mishaps: VecDeque<Mishap>,
    /// The GPU runs instructions as if their text had the second in place of the first.
    pub defect: Option<(&'static str, &'static str)>,
    /// Each request, as it came. A submission has its handles in place of the pointer to them.
    pub requests: Vec<(u32, Vec<u32>)>,
    /// The most jobs that were ever waiting.
    pub longest_queue: usize,
    /// The address, size and offset of each handle.
    objects: BTreeMap<u32, (u32, u32, u64)>,
    next_offset: u64,
    /// Whether each sync object has a fence.
    syncs: Vec<bool>,
    queue: Vec<Job>,
    /// The counters of each monitor, and the slots that they have seen.
    monitors: BTreeMap<u32, (Vec<u8>, u64)>,
}

pub struct Pi {
    root: tempfile::TempDir,
    driver: Mutex<Driver>,
    running: Mutex<()>,
}

impl Pi {
    pub fn new(board: Board) -> Arc<Self> {
        let (number, part, identity) = match board {
            Board::Pi4 => (4, 2711, [0xe00, 0x0444_3356, 0x8100_1422]),
            Board::Pi5 => (5, 2712, [0x2_0a10, 0x0744_3356, 0x8100_1431]),
        };
        let driver = Driver {
            config: Config::new(board),
            identity,
            may_open: true,
            has_compute: true,
            resets: Some(0),
            free_bytes: 1 << 30,
            lowest_address: 0x2_0000,
            mishaps: VecDeque::new(),
            defect: None,
            requests: Vec::new(),
            longest_queue: 0,
            objects: BTreeMap::new(),
            next_offset: FIRST_OFFSET,
            syncs: Vec::new(),
            queue: Vec::new(),
            monitors: BTreeMap::new(),
        };
        let pi = Self { root: tempfile::tempdir().unwrap(), driver: Mutex::new(driver), running: Mutex::new(()) };
        pi.write("/proc/device-tree/model", &format!("Raspberry Pi {number} Model B\0"));
        pi.write("/proc/device-tree/compatible", &format!("raspberrypi,{number}-model-b\0brcm,bcm{part}\0"));
        pi.write("/proc/meminfo", "MemTotal:        1048576 kB\n");
        pi.write("/boot/firmware/config.txt", "");
        for (name, driver) in [("card0", "v3d"), ("renderD128", "amdgpu"), ("renderD129", "v3d")] {
            pi.write(&format!("/sys/class/drm/{name}/device/uevent"), &format!("DRIVER={driver}\nOF_NAME=gpu\n"));
            pi.write(&format!("/dev/dri/{name}"), "");
        }
        Arc::new(pi)
    }

    pub fn driver(&self) -> MutexGuard<'_, Driver> {
        lock(&self.driver)
    }

    /// No wait for a job returns meanwhile.
    pub fn pause(&self) -> MutexGuard<'_, ()> {
        lock(&self.running)
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }
}

fn pointer<T>(words: &[u32]) -> *mut T {
    std::ptr::with_exposed_provenance_mut(usize::try_from(u64::from(words[1]) << 32 | u64::from(words[0])).unwrap())
}

impl Driver {
    pub fn objects(&self) -> usize {
        self.objects.len() + self.monitors.len()
    }

    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    fn answer(&mut self, file: &File, request: u32, words: &mut [u32]) -> Result<(), i32> {
        if let Some(Mishap::Error { request: failing, errno, after }) = self.mishaps.front_mut()
            && *failing == request
        {
            let Some(left) = after.checked_sub(1) else {
                let errno = *errno;
                self.mishaps.pop_front();
                return Err(errno);
            };
            *after = left;
        }
        match (request, words) {
            (0xc010_6444, [param, 0, value, high]) => {
                *high = 0;
                *value = match *param {
                    3..=5 => self.identity[*param as usize - 3],
                    8 => self.has_compute.into(),
                    15 => self.resets.ok_or(libc::EINVAL)?,
                    _ => return Err(libc::EINVAL),
                }
            }
            (0xc010_6442, [size @ (1..), 0, handle, address]) => (*handle, *address) = self.create(file, *size)?,
            (0xc010_6443, [handle, 0, low, high]) => {
                let (.., offset) = *self.objects.get(handle).ok_or(libc::ENOENT)?;
                (*low, *high) = (offset as u32, (offset >> 32) as u32);
            }
            (0x4008_6409, [handle, 0]) => {
                assert!(self.queue.iter().all(|job| !job.handles.contains(handle)), "a job's memory is given up");
                self.free_bytes += self.objects.remove(handle).expect("an object is closed once").1;
            }
            (0xc008_64bf, [handle, is_signalled @ (0 | 1)]) => {
                self.syncs.push(*is_signalled == 1);
                *handle = self.syncs.len() as u32;
            }
            (0x4058_6447, words) => self.submit(words)?,
            (0xc010_6441, [handle, 0, _, _]) => {
                self.objects.get(handle).ok_or(libc::EINVAL)?;
                let count = self.queue.iter().rposition(|job| job.handles.contains(handle)).map_or(0, |last| last + 1);
                Vec::from_iter(self.queue.drain(..count)).iter().for_each(|job| self.run(file, job));
            }
            (0xc028_6448, [id, count @ 1..=32, numbers @ ..]) => {
                let numbers = Vec::from_iter(numbers.iter().flat_map(|it| it.to_le_bytes()).take(*count as usize));
                let known = if self.identity[1] >> 24 == 4 { 87 } else { 93 };
                if numbers.iter().any(|&number| number >= known) {
                    return Err(libc::EINVAL);
                }
                *id = (1..).find(|id| !self.monitors.contains_key(id)).unwrap();
                self.monitors.insert(*id, (numbers, 0));
            }
            (0xc010_644a, [id, 0, values @ ..]) => {
                let (numbers, slots) = self.monitors.get(id).ok_or(libc::EINVAL)?;
                let cycles = if self.identity[1] >> 24 == 4 { 32 } else { 0 };
                for (index, &number) in numbers.iter().enumerate() {
                    // SAFETY: the request's caller vouches for a value for each counter.
                    unsafe { pointer::<u64>(values).add(index).write(if number == cycles { 4 * slots } else { 0 }) };
                }
            }
            (0xc004_6449, [id]) => drop(self.monitors.remove(id).ok_or(libc::EINVAL)?),
            (_, words) => panic!("the driver takes no request {request:#x} with {words:x?}"),
        }
        Ok(())
    }

    /// Handles and addresses are reused, the lowest first.
    fn create(&mut self, file: &File, size: u32) -> Result<(u32, u32), i32> {
        let size = size.next_multiple_of(PAGE_BYTES);
        self.free_bytes = self.free_bytes.checked_sub(size).ok_or(libc::ENOMEM)?;
        let taken = BTreeMap::from_iter(self.objects.values().map(|&(address, size, _)| (address, size)));
        let fit =
            |free: u32, (start, length): (u32, u32)| if free + size <= start { free } else { free.max(start + length) };
        let address = taken.into_iter().fold(self.lowest_address, fit);
        let handle = (1..).find(|handle| !self.objects.contains_key(handle)).unwrap();
        self.objects.insert(handle, (address, size, self.next_offset));
        self.next_offset += u64::from(size.next_multiple_of(1 << 16));
        file.set_len(self.next_offset).unwrap();
        Ok((handle, address))
    }

    fn submit(&mut self, words: &[u32]) -> Result<(), i32> {
        let (job, [0, 0, 0, 0, 0, low, high, count @ (1..), in_sync, out_sync, monitor, 0, 0, 0, 0]) =
            words.split_at(7)
        else {
            return Err(libc::EINVAL);
        };
        // SAFETY: the request's caller vouches for so many handles.
        let handles = unsafe { std::slice::from_raw_parts(pointer::<u32>(&[*low, *high]), *count as usize) }.to_vec();
        self.requests.last_mut().unwrap().1.splice(12..14, handles.clone());
        let is_known = |handle| self.objects.contains_key(handle);
        if !handles.iter().all(is_known) || *monitor != 0 && !self.monitors.contains_key(monitor) {
            return Err(libc::ENOENT);
        }
        if (1..handles.len()).any(|index| handles[..index].contains(&handles[index])) {
            return Err(libc::EALREADY);
        }
        if *in_sync != 0 && self.syncs.get(*in_sync as usize - 1) != Some(&true) {
            return Err(libc::EINVAL);
        }
        let follows = |last: &Job| last.out_sync != 0 && last.out_sync == *in_sync;
        assert!(self.queue.last().is_none_or(follows), "a job may start before the caches are clean of the last");
        self.queue.push(Job { out_sync: *out_sync, words: job.try_into().unwrap(), handles, monitor: *monitor });
        self.longest_queue = self.longest_queue.max(self.queue.len());
        Ok(())
    }

    fn run(&mut self, file: &File, job: &Job) {
        let map = |handle| {
            let (address, size, offset) = self.objects[handle];
            // SAFETY: the runtime leaves a job's memory alone while it runs.
            (address, unsafe { MmapOptions::new().offset(offset).len(size as usize).map_mut(file) }.unwrap())
        };
        let (mut mappings, mut memory) = (Vec::from_iter(job.handles.iter().map(map)), Memory::new());
        mappings.iter_mut().for_each(|(address, bytes)| memory.map(*address, bytes).unwrap());
        self.apply_defect(&mut memory, job.words[5] & !7);
        let mishap = self.mishaps.pop_front_if(|mishap| !matches!(mishap, Mishap::Error { .. }));
        let mishap = mishap.filter(|&mishap| mishap != Mishap::Nothing);
        let options = RunOptions { stop: Some(&|| mishap == Some(Mishap::Hang)), ..RunOptions::default() };
        for _ in 0..if mishap == Some(Mishap::OthersReset) { 2 } else { 1 } {
            match Emulator::new(self.config.clone()).run(&mut memory, job.words, &options) {
                Ok(report) => self.monitors.get_mut(&job.monitor).into_iter().for_each(|it| it.1 += report.slots),
                Err(error) => assert!(mishap.is_some() || self.defect.is_some(), "{error}"),
            }
        }
        self.resets = self.resets.map(|count| count + u32::from(mishap.is_some()));
    }

    fn apply_defect(&self, memory: &mut Memory, code: u32) {
        let (Some((from, to)), version) = (self.defect, self.config.chip.version) else { return };
        let mut idle = 0;
        for address in (code..).step_by(8) {
            let bytes = memory.bytes_mut(address, 8).unwrap();
            let word = u64::from_le_bytes((&*bytes).try_into().unwrap());
            let text = Instruction::decode(word, version).unwrap().to_string();
            if text.contains(from) {
                bytes.copy_from_slice(&assemble(&text.replace(from, to), version).unwrap()[0].to_le_bytes());
            }
            // A run of no-ops follows the end.
            idle = if text == Instruction::NOP.to_string() { idle + 1 } else { 0 };
            if idle > 8 {
                return;
            }
        }
    }
}

impl System for Pi {
    fn root(&self) -> &Path {
        self.root.path()
    }

    fn open_device(&self, name: &str) -> io::Result<File> {
        assert_eq!(name, NODE, "another driver's node is opened");
        let file = File::options().read(true).write(true).open(self.path(name))?;
        if self.driver().may_open { Ok(file) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    unsafe fn ioctl(&self, device: &File, request: u32, argument: &mut [u32]) -> io::Result<()> {
        assert_eq!(size_of_val(argument) as u32, request >> 16 & 0x3fff);
        let _running = (request == 0xc010_6441).then(|| self.pause());
        let mut driver = self.driver();
        driver.requests.push((request, argument.into()));
        driver.answer(device, request, argument).map_err(io::Error::from_raw_os_error)
    }

    fn set(&self, name: &str, _: &str) -> io::Result<()> {
        panic!("{name} is only for root")
    }

    fn registers(&self, _: &File, _: u32) -> io::Result<Box<dyn Registers>> {
        panic!("the registers are Linux's")
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}

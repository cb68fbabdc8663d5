//! The requests of Linux's `v3d` driver, from `v3d_drm.h` and `drm.h`.
//!
//! Each is laid out alike for 32- and 64-bit processes, so it is written here as words, with pointers in two.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::io::Errno;

use crate::devices::system::{System, drain_writes};
use crate::fork::Uninherited;

const GEM_CLOSE: u32 = 0x4008_6409;
const SYNCOBJ_CREATE: u32 = 0xc008_64bf;
const WAIT_BO: u32 = 0xc010_6441;
const CREATE_BO: u32 = 0xc010_6442;
const MMAP_BO: u32 = 0xc010_6443;
const GET_PARAM: u32 = 0xc010_6444;
const SUBMIT_CSD: u32 = 0x4058_6447;
const PERFMON_CREATE: u32 = 0xc028_6448;
const PERFMON_DESTROY: u32 = 0xc004_6449;
const PERFMON_GET_VALUES: u32 = 0xc010_644a;

const SIGNALLED: u32 = 1;
const WAIT_NANOSECONDS: u32 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum Param {
    HubIdent3 = 3,
    CoreIdent0 = 4,
    CoreIdent1 = 5,
    SupportsCompute = 8,
    /// Older kernels do not have it.
    Resets = 15,
}

/// The name of the render node. Asking sysfs spares opening other drivers' nodes.
pub fn find_node(system: &dyn System) -> Option<String> {
    let entries = std::fs::read_dir(system.path("/sys/class/drm")).ok()?;
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let is_v3d = |name: &String| {
        system.text(&format!("/sys/class/drm/{name}/device/uevent")).lines().any(|line| line == "DRIVER=v3d")
    };
    names.filter(|name| name.starts_with("renderD")).find(is_v3d).map(|name| format!("/dev/dri/{name}"))
}

fn halves<T>(pointer: *const T) -> [u32; 2] {
    let address = pointer.expose_provenance() as u64;
    [address as u32, (address >> 32) as u32]
}

fn whole(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub struct Node {
    system: Arc<dyn System>,
    file: Uninherited<File>,
    /// A sync object that each job waits for and then takes over. Linux cleans the GPU's caches after a job on another
    /// queue, which the next job could otherwise overtake.
    order: u32,
}

/// Zeroed memory of the GPU's. Linux frees it once it is dropped, unmapped and in no job.
pub struct Object {
    node: Arc<Node>,
    pub handle: u32,
    pub address: u32,
}

impl Drop for Object {
    fn drop(&mut self) {
        _ = self.node.ask(GEM_CLOSE, [self.handle, 0]);
    }
}

impl Object {
    /// The mapping is write-combined. A child of `fork` does not get it, and so does not keep the memory alive.
    pub fn map(&self, bytes: usize) -> io::Result<MmapRaw> {
        let [.., low, high] = self.node.ask(MMAP_BO, [self.handle, 0, 0, 0])?;
        let pages = MmapOptions::new().offset(whole(low, high)).len(bytes).map_raw(&*self.node.file)?;
        _ = pages.advise(Advice::DontFork);
        Ok(pages)
    }
}

/// Performance counters that count during the jobs that name them.
pub struct Monitor<'a> {
    node: &'a Node,
    pub id: u32,
    counters: usize,
}

impl Monitor<'_> {
    pub fn values(&self) -> io::Result<Vec<u64>> {
        let mut values = vec![0; self.counters];
        let [low, high] = halves(values.as_mut_ptr());
        // SAFETY: Linux writes one value for each counter.
        unsafe { self.node.system.ioctl(&self.node.file, PERFMON_GET_VALUES, &mut [self.id, 0, low, high]) }?;
        Ok(values)
    }
}

impl Drop for Monitor<'_> {
    fn drop(&mut self) {
        _ = self.node.ask(PERFMON_DESTROY, [self.id]);
    }
}

impl Node {
    pub fn open(system: Arc<dyn System>, name: &str) -> io::Result<Self> {
        let node = Self { file: Uninherited::new(system.open_device(name)?)?, system, order: 0 };
        node.ask(SYNCOBJ_CREATE, [0, SIGNALLED]).map(|[order, _]| Self { order, ..node })
    }

    /// A request through which Linux writes to no other memory.
    fn ask<const WORDS: usize>(&self, request: u32, mut words: [u32; WORDS]) -> io::Result<[u32; WORDS]> {
        assert_eq!(size_of_val(&words), (request >> 16 & 0x3fff) as usize, "a request's number states its size");
        loop {
            // SAFETY: the words have the size that the number states.
            match unsafe { self.system.ioctl(&self.file, request, &mut words) } {
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::AGAIN | Errno::INTR)) => {}
                result => return result.map(|()| words),
            }
        }
    }

    pub fn param(&self, param: Param) -> io::Result<u64> {
        self.ask(GET_PARAM, [param as u32, 0, 0, 0]).map(|[.., low, high]| whole(low, high))
    }

    pub fn create(self: &Arc<Self>, bytes: u32) -> io::Result<Object> {
        self.ask(CREATE_BO, [bytes, 0, 0, 0]).map(|[.., handle, address]| Object {
            node: self.clone(),
            handle,
            address,
        })
    }

    /// Queues a job that uses these objects, of which none is named twice. `monitor` is 0 for none.
    pub fn submit(&self, job: [u32; 7], handles: &[u32], monitor: u32) -> io::Result<()> {
        let mut words = [0; 22];
        words[..7].copy_from_slice(&job);
        words[12..14].copy_from_slice(&halves(handles.as_ptr()));
        words[14..18].copy_from_slice(&[handles.len() as u32, self.order, self.order, monitor]);
        drain_writes();
        self.ask(SUBMIT_CSD, words).map(drop)
    }

    /// Waits until no job uses the object. Linux ends every job, if need be by a reset.
    pub fn wait(&self, handle: u32) -> io::Result<()> {
        loop {
            match self.ask(WAIT_BO, [handle, 0, WAIT_NANOSECONDS, 0]) {
                Err(error) if Errno::from_io_error(&error) == Some(Errno::TIME) => {}
                result => return result.map(|_| drain_writes()),
            }
        }
    }

    /// It takes up to 32 counters.
    pub fn monitor(&self, counters: &[u8]) -> io::Result<Monitor<'_>> {
        let mut words = [0, counters.len() as u32, 0, 0, 0, 0, 0, 0, 0, 0];
        bytemuck::cast_slice_mut(&mut words[2..])[..counters.len()].copy_from_slice(counters);
        self.ask(PERFMON_CREATE, words).map(|[id, ..]| Monitor { node: self, id, counters: counters.len() })
    }
}

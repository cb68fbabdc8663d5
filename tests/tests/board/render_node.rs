//! The `v3d` device on a simulated Linux driver.

use std::sync::Arc;
use std::time::Duration;

use quadrille_emulator::v3d::Board;
use quadrille_hostrt::{
    Buffer, Context, Device, Emulation, Error, Geometry, Mapping, Program, QpuOptions, Queue, Result, Settings, System,
    selftest, v3d,
};
use quadrille_tests::board::drm::{Mishap, NODE, Pi};
use quadrille_tests::{asynchrony, bench};

use crate::processes::{fork, status_of};
use crate::{eventually, fails, run, squares};

const GET_PARAM: u32 = 0xc010_6444;
const CREATE_BO: u32 = 0xc010_6442;
const MMAP_BO: u32 = 0xc010_6443;
const SUBMIT_CSD: u32 = 0x4058_6447;
const WAIT_BO: u32 = 0xc010_6441;
const GEM_CLOSE: u32 = 0x4008_6409;

pub fn open(pi: &Arc<Pi>) -> Result<Context> {
    Ok(Context::with_settings(Context::new(&Device::v3d(pi.clone())?)?.device(), Settings::default()))
}

fn probes(device: &Device) -> impl Iterator<Item = selftest::Check> {
    selftest::checks(device).into_iter().take_while(|check| check.name != "copy")
}

fn first_probe(device: &Device) -> Result<selftest::Times> {
    selftest::checks(device)[0].run(device)
}

#[test]
fn the_probes_pass_however_the_emulated_chip_varies() {
    for (board, seed) in Board::ALL.into_iter().flat_map(|board| (0..4).map(move |seed| (board, seed))) {
        let board = quadrille_hostrt::Board::V3d(board);
        let device = Device::emulated(Emulation { board, seed, ..Emulation::default() }).unwrap();
        assert!(probes(&device).count() > 10);
        for check in probes(&device) {
            check.run(&device).unwrap_or_else(|error| panic!("{board:?}, seed {seed}, {}: {error}", check.name));
        }
    }
}

#[test]
fn a_chip_that_differs_is_refused_by_name() {
    for (defect, probe) in [
        (("umul24", "smul24"), "multiply"),
        (("add.pushc", "add.pushn"), "carries"),
        (("utof", "itof"), "conversions"),
        (("ftoin", "ftoiz"), "conversions"),
        (("fcmp.pushc", "fcmp.pushn"), "nans"),
        (("fceil", "ftrunc"), "denormals"),
        (("rsqrt", "recip"), "special-functions"),
        (("add.ifna tmuau", "add tmuau"), "narrow-stores"),
        (("add.ifa tmua,", "add tmua,"), "masked-lookups"),
        (("mov unifa, rf12", "mov unifa, rf15"), "switch-unifa"),
        (("barrierid syncb; thrsw", "nop"), "barrier-refresh"),
    ] {
        let pi = Pi::new(Board::Pi5);
        pi.driver().defect = Some(defect);
        fails(open(&pi), &format!("fails the probe `{probe}`"));
    }
}

#[test]
fn the_requests_are_the_documented_ones() {
    // The first probe has 3 x 2 x 3 groups of 5, and 2 KiB of data before its code.
    for (board, batches, mode) in [(Board::Pi4, 17, 4), (Board::Pi5, 18, 0)] {
        let pi = Pi::new(board);
        let times = first_probe(&Device::v3d(pi.clone()).unwrap()).unwrap();
        assert!(times.counters.len() > 12 && matches!(times.counters[0], ("cycles", 1..)), "{times:?}");
        let mut requests = std::mem::take(&mut pi.driver().requests);
        assert_eq!(requests.remove(0), (0xc008_64bf, vec![0, 1]));
        let numbers = Vec::from_iter(requests.iter().map(|(number, _)| *number));
        let counting = [0xc028_6448, GET_PARAM, SUBMIT_CSD, WAIT_BO, GET_PARAM, 0xc010_644a, 0xc004_6449];
        assert_eq!(numbers, [&[GET_PARAM; 4][..], &[CREATE_BO, MMAP_BO], &counting, &[GEM_CLOSE]].concat());
        assert!(requests[..4].iter().map(|(_, words)| words[0]).eq([4, 5, 3, 8]));
        assert_eq!([&requests[4].1, &requests[5].1], [&[4 << 20, 0, 0, 0], &[1, 0, 0, 0]]);
        let (job, rest) = requests[8].1.split_at(7);
        assert_eq!(job[..6], [3 << 16, 2 << 16, 3 << 16, 0x105, batches, 0x2_0a00 | mode]);
        assert_eq!(rest, [0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0, 0]);
        assert_eq!([&requests[9].1[..], &requests[13].1], [&[1, 0, 1_000_000_000, 0][..], &[1, 0]]);
    }
}

#[test]
fn the_chip_says_what_it_is() {
    let info = |pi: &Arc<Pi>| open(pi).unwrap().device().info().clone();
    let pi4 = info(&Pi::new(Board::Pi4));
    assert_eq!((&pi4.name[..], pi4.compute_units), ("VideoCore VI (Raspberry Pi 4 Model B)", 8));
    assert_eq!((pi4.global_memory, pi4.has_ieee_float), (768 << 20, true));
    // An early Pi 5 has four slices, and before revision 6 a job's batches are counted from 0.
    for revision in [5, 7] {
        let pi = Pi::new(Board::Pi5);
        let mut driver = pi.driver();
        (driver.identity[0], driver.identity[2]) = (u32::from(revision) << 8, 0x8100_1441);
        (driver.config.chip.revision, driver.config.chip.slices) = (revision, 4);
        drop(driver);
        std::fs::remove_dir_all(pi.path("/proc/device-tree")).unwrap();
        let pi5 = info(&pi);
        assert_eq!((pi5.name, pi5.compute_units), (format!("VideoCore VII (V3D 7.1.{revision})"), 16));
    }
}

#[test]
fn the_doctor_gives_each_fix() {
    type Damage = fn(&Pi);
    let cases: [(Damage, &str); 8] = [
        (|_| {}, "V3D 7.1.10 with 12 QPUs"),
        (|pi| pi.driver().may_open = false, "usermod -aG render"),
        (|pi| std::fs::remove_file(pi.path(NODE)).unwrap(), "--device /dev/dri"),
        (|pi| std::fs::remove_dir_all(pi.path("/sys")).unwrap(), "dtoverlay=vc4-kms-v3d in /boot/firmware/"),
        (
            |pi| ["/sys", "/proc"].iter().for_each(|it| std::fs::remove_dir_all(pi.path(it)).unwrap()),
            "not a Raspberry Pi 4",
        ),
        (|pi| pi.driver().has_compute = false, "cannot run compute jobs"),
        (|pi| pi.driver().identity[1] = 0x0344_3356, "V3D 3.1 with 3 x 4 QPUs"),
        (|pi| pi.driver().defect = Some(("utof", "itof")), "`conversions`"),
    ];
    for (index, (damage, expected)) in cases.into_iter().enumerate() {
        let pi = Pi::new(Board::Pi5);
        damage(&pi);
        let diagnosis = v3d::diagnose(pi.clone());
        assert!(format!("{diagnosis:?}").contains(expected), "{diagnosis:?}");
        assert_eq!([diagnosis.obstacles.is_empty(), open(&pi).is_ok()], [index == 0; 2]);
    }
}

#[test]
fn interrupted_and_long_waits_go_on() {
    let pi = Pi::new(Board::Pi4);
    let failures = [(SUBMIT_CSD, libc::EINTR), (WAIT_BO, libc::EAGAIN), (WAIT_BO, libc::ETIME), (WAIT_BO, libc::EINTR)];
    pi.driver().mishaps.extend(failures.map(|(request, errno)| Mishap::Error { request, errno, after: 0 }));
    open(&pi).unwrap();
    assert!(pi.driver().mishaps.is_empty() && pi.driver().longest_queue > 10);
}

#[test]
fn a_reset_or_a_refusal_fails_one_job() {
    let refusal = Mishap::Error { request: SUBMIT_CSD, errno: libc::ENOMEM, after: 0 };
    for (mishap, resets, message) in [
        (Mishap::Hang, Some(3), "reset the GPU"),
        (Mishap::Hang, None, "words are wrong"),
        (Mishap::OthersReset, Some(0), "reset the GPU"),
        (refusal, None, "refused the job"),
    ] {
        let pi = Pi::new(Board::Pi5);
        let device = Device::v3d(pi.clone()).unwrap();
        pi.driver().resets = resets;
        pi.driver().mishaps.push_back(mishap);
        fails(first_probe(&device), message);
        first_probe(&device).unwrap();
    }
    let pi = Pi::new(Board::Pi4);
    pi.driver().mishaps.push_back(Mishap::Error { request: SUBMIT_CSD, errno: libc::ENOMEM, after: 3 });
    fails(open(&pi), "refused the job");
    assert_eq!(pi.driver().objects(), 0);
}

#[test]
fn after_a_failed_wait_nothing_runs() {
    let pi = Pi::new(Board::Pi4);
    let context = open(&pi).unwrap();
    let _kept = Buffer::new(&context, 4).unwrap();
    pi.driver().mishaps.push_back(Mishap::Error { request: WAIT_BO, errno: libc::EIO, after: 0 });
    fails(first_probe(context.device()), "cannot wait for the GPU");
    fails(first_probe(context.device()), "no longer uses the GPU");
    fails(Buffer::new(&context, 8), "no longer uses the GPU");
    std::mem::forget(_kept);
}

#[test]
fn memory_is_zeroed_bounded_and_given_back() {
    let pi = Pi::new(Board::Pi5);
    let context = open(&pi).unwrap();
    let bytes = Vec::from_iter((0..5000).map(|index| (index % 251) as u8 + 1));
    let kept = Buffer::from_slice(&context, &bytes).unwrap();
    let mut part = vec![0; 4000];
    kept.read(3, &mut part).unwrap();
    assert_eq!(part, bytes[3..4003]);
    drop(Buffer::from_slice(&context, &bytes).unwrap());
    assert_eq!(Buffer::new(&context, 5000).unwrap().to_vec::<u8>().unwrap(), [0; 5000]);
    let [first, second] = [(); 2].map(|()| Mapping::new(&kept, 0, 8, None).unwrap());
    assert_ne!(first.pointer(), second.pointer(), "a map is a copy, since the GPU's memory is slow to read");

    let is_refused = |bytes| matches!(Buffer::new(&context, bytes), Err(Error::OutOfMemory(_)));
    pi.driver().free_bytes = 1 << 20;
    assert!(is_refused(8 << 20));
    pi.driver().free_bytes = 1 << 30;
    pi.driver().lowest_address = 0x9fff_0000;
    assert!(is_refused(8 << 20), "generic pointers would take it for local memory");
    pi.driver().lowest_address = 0xc000_0000;
    assert_eq!(std::iter::from_fn(|| Buffer::new(&context, 100 << 20).ok()).collect::<Vec<_>>().len(), 7);
    drop((context, kept, first, second));
    eventually(|| pi.driver().objects() == 0);
}

#[test]
fn the_benchmark_and_the_self_test_pass() {
    for board in Board::ALL {
        let pi = Pi::new(board);
        let context = open(&pi).unwrap();
        bench::cases().iter().for_each(|case| case.check(&context, case.source.as_bytes()));
        for check in selftest::checks(context.device()) {
            let times = check.run(context.device()).unwrap_or_else(|error| panic!("{}: {error}", check.name));
            assert!(times.modelled > Some(Duration::ZERO) && times.counters[0].1 > 0, "{}", check.name);
        }
        drop(context);
        eventually(|| pi.driver().objects() == 0);
    }
}

#[test]
fn commands_keep_their_meaning() {
    let context = open(&Pi::new(Board::Pi5)).unwrap();
    asynchrony::reused_memory_reads_as_zero(&context);
    asynchrony::transfers_of_any_size_arrive(&context, 5 << 20);
    fails(run(&context, "p[32 + p[0]] = 1;"), "out-of-bounds store");
    let settings = Settings { timeout: Some(Duration::from_millis(1)), ..Settings::default() };
    let impatient = Context::with_settings(
        context.device(),
        Settings { qpu: QpuOptions { fuel: 100_000, ..settings.qpu }, ..settings },
    );
    fails(run(&impatient, "while (p[0] == 0) {}"), "QUADRILLE_TIMEOUT");
    squares(&context).unwrap();
}

/// This Linux does not count resets, so only what the threads leave in memory can show one.
#[test]
fn a_reset_never_looks_like_success() {
    let pi = Pi::new(Board::Pi4);
    let context = open(&pi).unwrap();
    pi.driver().resets = None;
    for mishap in [Mishap::Hang, Mishap::OthersReset] {
        pi.driver().mishaps.push_back(mishap);
        fails(squares(&context), "may have been reset");
        squares(&context).unwrap();
    }

    let source = "kernel void k(global uint *p) { p[get_global_id(0)] += 1; }";
    let (kernel, queue) =
        (Program::build(&context, source, "").unwrap().kernel("k").unwrap(), Queue::new(&context).unwrap());
    let buffer = Buffer::new(&context, 64).unwrap();
    let launch = |after: &[_]| queue.enqueue(kernel.launch(&Geometry::new(&[16]), &[(&buffer).into()]).unwrap(), after);
    let paused = pi.pause();
    let first = launch(&[]);
    eventually(|| pi.driver().is_busy());
    let second = launch(&[]);
    let third = launch(std::slice::from_ref(&second));
    pi.driver().mishaps.extend([Mishap::Nothing, Mishap::Hang]);
    drop(paused);
    first.wait().unwrap();
    fails(second.wait(), "may have been reset");
    assert_eq!(third.wait(), Err(Error::DependencyFailed));
}

#[test]
fn a_forked_child_opens_its_own_node_and_leaves_the_parent_s() {
    let pi = Pi::new(Board::Pi5);
    let context = open(&pi).unwrap();
    let buffer = Buffer::from_slice(&context, &[7u32; 4]).unwrap();
    pi.driver().requests.clear();
    let mut inherited = Some((context, buffer));
    let child = fork(|| {
        let (context, buffer) = inherited.take().unwrap();
        let device = context.device().clone();
        fails(buffer.to_vec::<u32>(), "create a new context");
        drop((context, buffer));
        assert_eq!(pi.driver().requests, []);
        squares(&Context::new(&device).unwrap()).unwrap();
    });
    assert_eq!(status_of(child), 0);
    assert_eq!(inherited.unwrap().1.to_vec::<u32>().unwrap(), [7; 4]);
}

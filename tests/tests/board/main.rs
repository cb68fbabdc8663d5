//! The `vc4` and `v3d` devices on simulated boards.

mod caller;
mod calls;
mod guesses;
mod power;
mod processes;
mod relays;
mod render_node;

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use quadrille_hostrt::vc4::{self, LaunchRoute, MemoryRoute, Route};
use quadrille_hostrt::{Arg, Buffer, Context, Device, Error, Geometry, Program, Queue, Result, Settings, selftest};
use quadrille_tests::bench;
use quadrille_tests::board::{Event, Mishap, Pi, Setup, User};

const fn route(memory: MemoryRoute, launch: LaunchRoute) -> Route {
    Route { memory: Some(memory), launch: Some(launch) }
}

const ROUTES: [(Setup, User, Route); 5] = [
    (Setup::PI_3_WITH_KMS, User::Root, route(MemoryRoute::Firmware, LaunchRoute::Registers)),
    (Setup::PI_3_WITH_KMS, User::Root, route(MemoryRoute::Cma, LaunchRoute::Registers)),
    (Setup::PI_3, User::Video, route(MemoryRoute::Cma, LaunchRoute::Mailbox)),
    (Setup::PI_ZERO, User::Root, route(MemoryRoute::Firmware, LaunchRoute::Mailbox)),
    (Setup::PI_ZERO, User::Root, route(MemoryRoute::Cma, LaunchRoute::Registers)),
];
const ANY: Route = Route { memory: None, launch: None };

fn open(pi: &Arc<Pi>, user: User, route: Route) -> Result<Context> {
    Ok(bench::context(Context::new(&Device::vc4(pi.process(user), route)?)?.device()))
}

fn run(context: &Context, body: &str) -> Result<Vec<u32>> {
    let source = format!("kernel void k(global volatile uint *p) {{ uint i = get_global_id(0); {body} }}");
    let (kernel, out) = (Program::build(context, source, "")?.kernel("k")?, Buffer::new(context, 4 * 32)?);
    Queue::new(context)?.run(kernel.launch(&Geometry::new(&[32]), &[Arg::from(&out)])?, &[])?;
    out.to_vec()
}

fn squares(context: &Context) -> Result<()> {
    run(context, "p[i] += i * i;").map(|got| assert_eq!(got, (0..32).map(|i| i * i).collect::<Vec<_>>()))
}

#[track_caller]
fn fails<T>(result: Result<T>, message: &str) {
    let error = result.err().expect("it fails").to_string();
    assert!(error.contains(message), "{error}");
}

/// Worker threads and the keeper let go of memory a little after the last handle does.
#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let pause = |_| std::thread::sleep(Duration::from_millis(20));
    assert!(condition() || (0..3000).map(pause).any(|()| condition()));
}

fn benchmark((setup, user, route): (Setup, User, Route)) {
    let pi = Pi::new(setup);
    let context = Context::with_settings(&Device::vc4(pi.process(user), route).unwrap(), Settings::default());
    bench::cases().iter().for_each(|case| case.check(&context, case.source.as_bytes()));
    assert!(pi.chip().launches >= 17);
    drop(context);
    eventually(|| pi.chip().allocations() == 0);
}

#[test]
fn benchmark_in_firmware_memory_by_registers() {
    benchmark(ROUTES[0]);
}

#[test]
fn benchmark_in_cma_memory_by_registers() {
    benchmark(ROUTES[1]);
}

#[test]
fn benchmark_in_cma_memory_by_mailbox() {
    benchmark(ROUTES[2]);
}

#[test]
fn benchmark_in_firmware_memory_by_mailbox() {
    benchmark(ROUTES[3]);
}

#[test]
fn the_self_test_passes() {
    let device = Device::vc4(Pi::new(Setup::PI_3_WITH_KMS).process(User::Root), ANY).unwrap();
    for check in selftest::checks(&device) {
        let times = check.run(&device).unwrap_or_else(|error| panic!("{}: {error}", check.name));
        assert!(times.measured.is_some() && times.modelled > Some(Duration::ZERO));
    }
}

#[test]
fn the_bytes_and_register_writes_are_the_documented_ones() {
    let request = if usize::BITS == 64 { 0xc008_6400 } else { 0xc004_6400 };
    let property = |words: &[u32]| Event::Ioctl(request, words.into());
    let launch = |pi: &Arc<Pi>, user, route| {
        let device = Device::vc4(pi.process(user), route).unwrap();
        selftest::checks(&device)[0].run(&device).unwrap();
        drop(device);
        std::mem::take(&mut pi.chip().events)
    };

    let mut events = launch(&Pi::new(Setup::PI_3_WITH_KMS), User::Root, ROUTES[0].2);
    for event in &mut events {
        if let Event::Write(0x430 | 0x434, address @ 0xfb00_0000..) = event {
            *address = 0;
        }
    }
    let set_up = [(0xe00, 0), (0xe2c, 0), (0xe30, !0), (0x20, 4), (0x24, 0x0f0f_0f0f), (0x43c, 0x10181)];
    let programs = |count| [&set_up[..], &[(0x434, 0), (0x430, 0)].repeat(count)].concat();
    let writes = [vec![(0x504, 16)], programs(2), programs(12), vec![(0x504, 0), (0x43c, 0x10181)]].concat();
    let mut expected = vec![
        property(&[32, 0, 0x10006, 8, 8, 0, 0, 0]),
        property(&[32, 0, 0x30004, 8, 8, 5, 0, 0]),
        property(&[36, 0, 0x3000c, 12, 12, 4 << 20, 4096, 4, 0]),
        property(&[28, 0, 0x3000d, 4, 4, 1, 0]),
        Event::PowerControl("on".into()),
    ];
    expected.extend(writes.into_iter().map(|(offset, value)| Event::Write(offset, value)));
    expected.push(Event::PowerControl("auto".into()));
    expected.extend([0x3000e, 0x3000f].map(|tag| property(&[28, 0, tag, 4, 4, 1, 0])));
    assert_eq!(events, expected);

    let switch = |on| [0x30012, 4, 4, on];
    let execute = |programs, list, limit| [0x30011, 16, 16, programs, list, 0, limit];
    let piece =
        [&[100, 0][..], &switch(1), &execute(2, 0xc800_0080, 50), &execute(12, 0xc800_0000, 900), &switch(0), &[0]];
    let expected = [
        Event::Ioctl(0x8040_4a5a, [&[4 << 20, 1, 0, 0, 0x6461_7571, 0x6c6c_6972, 0x65][..], &[0; 9]].concat()),
        property(&[28, 0, 0x30012, 4, 4, 1, 0]),
        property(&piece.concat()),
        property(&[28, 0, 0x30012, 4, 4, 0, 0]),
    ];
    assert_eq!(launch(&Pi::new(Setup::PI_3), User::Video, ANY)[2..], expected);
}

#[test]
fn the_doctor_finds_a_route_or_each_fix() {
    let diagnose = |pi: &Arc<Pi>, user| {
        let diagnosis = vc4::diagnose(pi.process(user), ANY);
        assert_eq!(diagnosis.obstacles.is_empty(), open(pi, user, ANY).is_ok());
        format!("{diagnosis:?}")
    };
    for (setup, user, expected) in [
        (
            Setup::PI_3_WITH_KMS,
            User::Root,
            &["memory from CMA, then the firmware; launch by registers", "76 MiB", "core_freq_min=400"][..],
        ),
        (Setup::PI_ZERO, User::Video, &["memory from CMA; launch by mailbox", "advice: []"]),
        (
            Setup::PI_3_WITH_KMS,
            User::Video,
            &[r#"KERNEL==\"vcio\", GROUP=\"video\""#, "all RAM", "# before dtoverlay=vc4-kms-v3d in /boot/firmware/"],
        ),
        (Setup::PI_3, User::Other, &["usermod -aG video"]),
        (Setup { gpu_mebibytes: 31, ..Setup::PI_3 }, User::Root, &["with gpu_mem=31", "set gpu_mem=32"]),
        (Setup { chip: 2711, ..Setup::PI_3 }, User::Root, &["VideoCore VI,", "QUADRILLE_DEVICE=v3d", "has_gpu: false"]),
        (Setup { chip: 2712, ..Setup::PI_3 }, User::Root, &["VideoCore VII"]),
        (Setup { chip: 1, ..Setup::PI_3 }, User::Root, &["not a Raspberry Pi"]),
    ] {
        let report = diagnose(&Pi::new(setup), user);
        assert!(expected.iter().all(|text| report.contains(text)), "{report}");
    }
    let pi = Pi::new(Setup::PI_3);
    std::fs::remove_file(pi.path("/dev/vcsm-cma")).unwrap();
    assert!(diagnose(&pi, User::Video).contains("modprobe vc_sm_cma"));
    let pi = Pi::new(Setup::PI_3);
    pi.chip().is_power_broken = true;
    assert!(diagnose(&pi, User::Root).contains("does not power up"));
}

#[test]
fn graphics_programs_keep_the_gpu() {
    let pi = Pi::new(Setup::PI_3_WITH_KMS);
    pi.start_display_client(40, "plymouthd", "libdrm.so.2");
    let system = pi.process(User::Root);
    let context = bench::context(&Device::vc4(system.clone(), ANY).unwrap());
    pi.chip().is_drawing = true;
    fails(squares(&context), "a program is using the GPU for graphics");
    pi.chip().is_drawing = false;
    squares(&context).unwrap();
    pi.start_display_client(700, "labwc", "libgallium-25.0.so");
    system.sleep(Duration::from_secs(1));
    fails(squares(&context), "labwc (process 700) is using the GPU");
    fails(open(&pi, User::Root, ANY), "systemctl stop display-manager");

    let pi = Pi::new(Setup::PI_3);
    pi.start_display_client(9, "kodi", "libbrcmEGL.so");
    squares(&open(&pi, User::Root, ANY).unwrap()).unwrap();
    assert!(!pi.chip().events.iter().any(|event| matches!(event, Event::Write(..))));
}

#[test]
fn memory_is_zeroed_runs_out_and_comes_back() {
    let pi = Pi::new(Setup { gpu_mebibytes: 32, cma_mebibytes: 20, ..Setup::PI_3 });
    let context = open(&pi, User::Root, ANY).unwrap();
    let fill = || std::iter::from_fn(|| Buffer::new(&context, 7 << 20).ok()).collect::<Vec<_>>();
    let buffers = fill();
    let is_firmware = |event: &Event| matches!(event, Event::Ioctl(_, words) if words[2] == 0x3000c);
    let is_cma = |event: &&Event| matches!(event, Event::Ioctl(0x8040_4a5a, words) if words[0] > 7 << 20);
    let early = pi.chip().events.iter().take_while(|event| !is_firmware(event)).filter(is_cma).count();
    assert_eq!(early, 3, "the firmware's heap, which reads slowly, is used only once CMA is full");
    assert_eq!(buffers.len(), 4, "two from the firmware and two from CMA");
    assert!(matches!(Buffer::new(&context, 7 << 20), Err(Error::OutOfMemory(text)) if text.contains("raise gpu_mem")));
    drop(buffers);
    eventually(|| fill().len() == 4);

    let small: Vec<_> = (0..2000).map(|_| Buffer::new(&context, 100).unwrap()).collect();
    small.iter().for_each(|buffer| buffer.fill(0, 100, &[0xff]).unwrap());
    eventually(|| pi.chip().allocations() == 1);
    drop(small);
    assert_eq!(Buffer::new(&context, 11).unwrap().to_vec::<u8>().unwrap(), [0; 11]);
}

#[test]
fn the_firmwares_heap_takes_copies_of_any_alignment() {
    let (setup, user, route) = ROUTES[0];
    let context = bench::context(&Device::vc4(Pi::new(setup).process(user), route).unwrap());
    let (buffer, bytes) = (Buffer::new(&context, 202).unwrap(), Vec::from_iter(0..=200));
    buffer.write(1, &bytes[1..]).unwrap();
    let mut read = [0xff; 201];
    buffer.read(0, &mut read[..3]).and_then(|()| buffer.read(3, &mut read[3..])).unwrap();
    assert_eq!(read[..], bytes);
}

#[test]
fn the_driver_does_not_import_the_emulator() {
    let mut paths = Vec::from(
        ["vc4", "v3d", "qpu"]
            .map(|name| std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../hostrt/src/devices").join(name)),
    );
    while let Some(path) = paths.pop() {
        match path.read_dir() {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(!std::fs::read_to_string(&path).unwrap().contains("quadrille_emulator"), "{path:?}"),
        }
    }
}

#[test]
fn an_endless_kernel_times_out() {
    for (setup, user, route) in [ROUTES[0], ROUTES[2]] {
        let device = Device::vc4(Pi::new(setup).process(user), route).unwrap();
        let settings = Settings { timeout: Some(Duration::from_millis(1)), ..Settings::default() };
        fails(run(&Context::with_settings(&device, settings), "while (p[0] == 0) {}"), "QUADRILLE_TIMEOUT");
        squares(&bench::context(&device)).unwrap();
    }
}

/// Ends a process as a kill does: all of its descriptors close, and nothing else happens.
fn end(pi: &Arc<Pi>, context: Context) {
    drop(context);
    eventually(|| Arc::strong_count(pi) == 1);
}

fn kill_during_a_piece(pi: &Arc<Pi>, user: User, route: Route) {
    let context = open(pi, user, route).unwrap();
    pi.chip().mishap = Some(Mishap::Kill);
    assert!(squares(&context).is_err());
    end(pi, context);
}

#[test]
fn memory_outlives_a_killed_process_until_the_qpus_have_stopped() {
    for (setup, user, route) in ROUTES {
        let pi = Pi::new(setup);
        kill_during_a_piece(&pi, user, route);
        std::thread::sleep(Duration::from_millis(50));
        assert!(pi.chip().is_running_away());
        let context = open(&pi, user, route).unwrap();
        squares(&context).unwrap();
        end(&pi, context);
        eventually(|| pi.chip().allocations() == 0 && !pi.chip().has_power());
    }
}

#[test]
fn qpus_that_cannot_be_stopped_keep_their_memory() {
    for (index, mishap) in [(0, Mishap::HangForGood), (1, Mishap::HangForGood), (2, Mishap::FirmwareHang)] {
        let (setup, user, route) = ROUTES[index];
        let pi = Pi::new(setup);
        let context = open(&pi, user, route).unwrap();
        pi.chip().mishap = Some(mishap);
        fails(squares(&context), "To fix it: reboot");
        fails(Buffer::new(&context, 4), "could not be stopped");
        end(&pi, context);
        fails(open(&pi, user, route), "reboot");
        assert!(pi.chip().is_running_away());
    }
}

#[test]
fn processes_take_turns() {
    let pi = Pi::new(Setup::PI_3_WITH_KMS);
    let contexts = [(); 3].map(|()| bench::context(&Device::vc4(pi.patient_process(User::Root), ANY).unwrap()));
    contexts.iter().for_each(|context| squares(context).unwrap());
    assert_eq!(pi.chip().allocations(), 3, "the memory of a living process is not reclaimed");
    std::thread::scope(|scope| {
        for context in &contexts {
            scope.spawn(|| (0..8).for_each(|_| squares(context).unwrap()));
        }
    });
    let holder = std::fs::File::open(pi.path("/dev/vcio")).unwrap();
    holder.lock().unwrap();
    fails(open(&pi, User::Root, ANY), "another program has held the QPUs for 30 s");
}

#[test]
fn a_link_in_place_of_the_mark_is_refused() {
    let pi = Pi::new(Setup::PI_3);
    pi.write("/etc/precious", "text");
    std::os::unix::fs::symlink(pi.path("/etc/precious"), pi.path("/run/lock/quadrille.running")).unwrap();
    fails(open(&pi, User::Root, ANY), "cannot open /run/lock/quadrille.running");
    assert_eq!(std::fs::read(pi.path("/etc/precious")).unwrap(), b"text");
}

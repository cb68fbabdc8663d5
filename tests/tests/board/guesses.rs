//! Chips on which an assumption is false, and what other programs leave behind.

use quadrille_backend::pipeline::{self, Target};
use quadrille_backend::qpu::object;
use quadrille_emulator::Leftovers;
use quadrille_hostrt::Quirks;

use super::*;

fn with_quirks(setup: Setup, quirks: Quirks, seed: u64) -> Arc<Pi> {
    let pi = Pi::new(setup);
    pi.chip().set_quirks(quirks, seed);
    pi
}

fn run_check(device: &Device, name: &str) -> Result<selftest::Times> {
    selftest::checks(device).into_iter().find(|check| check.name == name).expect("there is such a check").run(device)
}

#[test]
fn the_benchmark_passes_whichever_assumption_is_false() {
    let cases = bench::cases();
    for (quirk, (setup, user, route)) in Quirks::tolerated().iter().zip(ROUTES.into_iter().cycle()) {
        let pi = with_quirks(setup, quirk, 0);
        let context = open(&pi, user, route).unwrap_or_else(|error| panic!("{quirk:?}: {error}"));
        let report = format!("{:?}", vc4::diagnose(pi.process(user), route));
        assert!(report.contains("false: ") && report.contains(&quirk.names()), "{report}");
        let context = Context::with_settings(context.device(), Settings::default());
        cases.iter().for_each(|case| case.check(&context, case.source.as_bytes()));
    }
}

#[test]
fn a_chip_that_no_code_suits_is_refused() {
    for quirk in (!Quirks::tolerated()).iter() {
        let pi = with_quirks(Setup::PI_3, quirk, 0);
        let reason = format!("because `{}` is false", quirk.names());
        fails(open(&pi, User::Root, ANY), &reason);
        assert!(vc4::diagnose(pi.process(User::Root), ANY).obstacles[0].problem.contains(&reason));
        fails(squares(&bench::context(&Device::vc4(pi.process(User::Root), ANY).unwrap())), &reason);
    }
}

#[test]
fn a_probe_that_hangs_finds_its_quirk() {
    let pi = with_quirks(Setup::PI_3_WITH_KMS, Quirks::ONE_TMU, 1);
    squares(&open(&pi, User::Root, ANY).unwrap()).unwrap();
    assert!(format!("{:?}", vc4::diagnose(pi.process(User::Root), ANY)).contains("false: both-tmus\""));

    let pi = with_quirks(Setup::PI_3_WITH_KMS, Quirks::ONE_TMU, 1);
    pi.chip().is_power_pinned = true;
    fails(open(&pi, User::Root, ANY), "reboot, and then set QUADRILLE_QUIRKS=both-tmus");
    let pi = with_quirks(Setup::PI_3_WITH_KMS, Quirks::ONE_TMU, 1);
    pi.chip().is_power_pinned = true;
    let mut settings = Settings::default();
    settings.qpu.quirks = Quirks::ONE_TMU;
    squares(&Context::with_settings(&Device::vc4(pi.process(User::Root), ANY).unwrap(), settings)).unwrap();
}

#[test]
fn the_probes_run_once_a_boot() {
    let pi = Pi::new(Setup::PI_3);
    let probes = || {
        open(&pi, User::Root, ANY).unwrap();
        std::mem::take(&mut pi.chip().launches)
    };
    assert_eq!([probes(), probes()], [15, 0]);
    pi.write("/proc/sys/kernel/random/boot_id", "another\n");
    assert_eq!([probes(), probes()], [15, 0]);
    std::fs::set_permissions(pi.path("/run/lock/quadrille.quirks"), PermissionsExt::from_mode(0o666)).unwrap();
    assert_eq!(probes(), 15, "a verdict that anyone may have written is ignored");
}

#[test]
fn an_object_is_compiled_again_for_a_chip_with_quirks() {
    let case = bench::cases().iter().find(|case| case.name == "sobel").unwrap();
    let device = Device::emulator_with_quirks(0, Quirks::tolerated()).unwrap();
    let context = Context::with_settings(&device, Settings { specialize: false, ..Settings::default() });
    let built = pipeline::build("k.cl", case.source.as_bytes(), &Default::default(), &Target::Qpu.profile()).unwrap();
    let kernels = object::generic_kernels(&built.unit, &Default::default()).unwrap();
    case.check(&context, &object::write(&built.unit, &kernels).unwrap());
}

/// The chip changes after it has been probed, so the kernels are compiled as if all were well.
#[test]
fn the_self_test_uses_what_kernels_use() {
    for (quirk, checks) in [
        (Quirks::STALE_DMA_LOADS, &["spills-in-ram", "ram_spills", "private_array"][..]),
        (Quirks::SHARED_STORE_SETUP, &["store-strides", "strides"]),
        (Quirks::SHORT_GAPS, &["large-gaps", "far_rows"]),
        (Quirks::NO_NARROW_DMA, &["vertical-narrow-stores", "narrow_columns"]),
        (Quirks::NO_UNIFORM_STREAM, &["uniform-stream", "streams"]),
    ] {
        let pi = Pi::new(Setup::PI_3);
        let context = open(&pi, User::Root, ANY).unwrap();
        pi.chip().set_quirks(quirk, 0);
        checks.iter().for_each(|name| assert!(run_check(context.device(), name).is_err(), "{name}"));
    }
}

#[test]
fn semaphores_and_the_mutex_are_put_in_order() {
    let reduce = bench::cases().iter().find(|case| case.name == "reduce").unwrap();
    let mixed = Leftovers { semaphores: std::array::from_fn(|number| number as u8), is_mutex_held: false };
    for (setup, user, route) in ROUTES {
        let pi = Pi::new(setup);
        pi.chip().is_power_pinned = true;
        pi.chip().run_other_program(mixed);
        let context = open(&pi, user, route).unwrap();
        pi.chip().run_other_program(Leftovers { semaphores: [15; 16], is_mutex_held: true });
        reduce.check(&context, reduce.source.as_bytes());
        assert!(format!("{:?}", vc4::diagnose(pi.process(user), route)).contains("all hold"));
    }
}

#[test]
fn a_vpm_error_fails_its_launch_and_no_other() {
    let pi = Pi::new(Setup::PI_3);
    let context = open(&pi, User::Root, ANY).unwrap();
    for _ in 0..2 {
        pi.chip().mishap = Some(Mishap::VpmError);
        fails(squares(&context), "a write outside the reserved VPM");
        squares(&context).unwrap();
    }
}

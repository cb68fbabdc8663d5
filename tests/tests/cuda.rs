//! The `cuda` device against the interpreter.

use std::time::Duration;

use quadrille_hostrt::{Arg, Buffer, Context, Device, DeviceKind, Error, Geometry, Program, Queue, Settings};
use quadrille_tests::cases::FILES;
use quadrille_tests::devices::{self, exact_cases, run};

fn context(specialize: bool) -> Context {
    devices::context(&Device::of_kind(DeviceKind::Cuda).unwrap()[0], specialize)
}

#[test]
fn specialised_code_matches_the_interpreter() {
    FILES.iter().for_each(|file| devices::matches_the_interpreter(&context(true), &exact_cases(file)));
}

#[test]
fn generic_code_matches_the_interpreter() {
    FILES.iter().for_each(|file| devices::matches_the_interpreter(&context(false), &exact_cases(file)));
}

#[test]
fn kernels_are_found_by_hostile_names() {
    devices::kernels_are_found_by_hostile_names(&context(true));
}

#[test]
fn takes_every_kind_of_argument() {
    [true, false].into_iter().for_each(|specialize| devices::takes_every_kind_of_argument(&context(specialize)));
}

#[test]
fn a_launch_may_exceed_one_grid() {
    let source = "kernel void k(global uint *out) { out[get_global_id(1) - 3] = get_group_id(1) + get_num_groups(1); }";
    let geometry = Geometry::new(&[1, 150_000]).with_local(&[1, 1]).with_offset(&[0, 3]);
    for context in [true, false].map(context) {
        let found = run(&context, &Program::build(&context, source, "").unwrap(), "k", &geometry, 150_000, &[]);
        assert!(found.into_iter().eq(150_000..300_000));
    }
}

#[test]
fn a_timeout_stops_the_kernel_and_leaves_the_device_usable() {
    let settings = Settings { timeout: Some(Duration::from_millis(500)), specialize: false, ..Settings::default() };
    let context = Context::with_settings(context(true).device(), settings);
    let source = "kernel void k(volatile global uint *out, uint goal) { while (*out != goal) {} out[1] = 9; }";
    let program = Program::build(&context, source, "").unwrap();
    let args = [Arg::from(&Buffer::new(&context, 8).unwrap()), Arg::from(1u32)];
    let command = program.kernel("k").unwrap().launch(&Geometry::new(&[64]), &args).unwrap();
    std::thread::scope(|scope| {
        let launch = scope.spawn(|| Queue::new(&context).unwrap().run(command, &[]));
        // Loading and freeing wait for the kernel, and must not keep it from being stopped.
        while !launch.is_finished() {
            let other = Program::build(&context, "kernel void k(global uint *out) { *out = 1; }", "").unwrap();
            other.kernel("k").unwrap().launch(&Geometry::new(&[1]), &args[..1]).unwrap();
        }
        assert!(matches!(launch.join().unwrap(), Err(Error::Timeout(_))));
    });
    assert_eq!(run(&context, &program, "k", &Geometry::new(&[64]), 2, &[Arg::from(0u32)]), [0, 9]);
}

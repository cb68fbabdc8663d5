//! The `cuda` device against the interpreter.

use std::time::Duration;

use quadrille_hostrt::{Arg, Buffer, Context, Device, DeviceKind, Error, Geometry, Program, Queue, Settings};
use quadrille_tests::asynchrony;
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
fn takes_commands_without_waiting() {
    asynchrony::commands_keep_their_meaning(&context(true), 3_000_000);
}

#[test]
fn reused_memory_reads_as_zero() {
    asynchrony::reused_memory_reads_as_zero(&context(true));
}

#[test]
fn transfers_of_any_size_arrive() {
    asynchrony::transfers_of_any_size_arrive(&context(true), 70_000_001);
}

/// Each launch reads, as constant data, what the one before has only just written.
#[test]
fn a_launch_sees_all_that_the_last_one_wrote() {
    let source = "kernel void k(global uint *to, global uint *from) {
        to[get_global_id(0)] = from[get_global_size(0) - 1 - get_global_id(0)] + 1;
    }";
    let context = context(true);
    let (kernel, queue) =
        (Program::build(&context, source, "").unwrap().kernel("k").unwrap(), Queue::new(&context).unwrap());
    for items in [64, 40_960, 1 << 22] {
        let buffers = [(); 2].map(|()| Buffer::new(&context, 4 * items).unwrap());
        for round in 0..2000 {
            let args = [(&buffers[1 - round % 2]).into(), (&buffers[round % 2]).into()];
            queue.enqueue(kernel.launch(&Geometry::new(&[items]), &args).unwrap(), &[]);
        }
        queue.finish().unwrap();
        assert!(buffers[0].to_vec::<u32>().unwrap().iter().all(|&word| word == 2000));
    }
}

#[test]
fn groups_that_share_a_block_keep_apart() {
    let source = "kernel void k(global uint *out, local uint *given) {
        local uint fixed[65];
        uint own[20], i = get_local_id(1) * get_local_size(0) + get_local_id(0), group = get_group_id(0);
        uint last = get_local_size(0) * get_local_size(1) - 1;
        for (uint j = 0; j < 20; j++) own[(j + i + group) % 20] = j;
        for (uint round = 0; round <= group % 3; round++) {
            barrier(CLK_LOCAL_MEM_FENCE);
            fixed[i] = group * round + i;
            given[i] = get_group_id(1) + get_num_groups(0) * i;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        out[get_global_id(1) * get_global_size(0) + get_global_id(0)] = fixed[last - i] + given[i ^ 1] + own[i % 20];
    }";
    for (local, groups) in [([4, 1], 36_000), ([4, 4], 9000), ([32, 1], 4500), ([8, 8], 3003)] {
        let global = [local[0] * groups, 2 * local[1]];
        let (geometry, rest) = (Geometry::new(&global).with_local(&local), [Arg::Local(260)]);
        let [found, expected] = [context(true), devices::reference(context(true).device())].map(|context| {
            run(&context, &Program::build(&context, source, "").unwrap(), "k", &geometry, global[0] * global[1], &rest)
        });
        assert!(found == expected, "{local:?}");
    }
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

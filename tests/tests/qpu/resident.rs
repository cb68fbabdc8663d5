//! Plain stores to a small buffer that atomics keep in the VPM.

use quadrille_backend::qpu::Options;
use quadrille_hostrt::{Arg, Buffer, Device, Geometry, Program, Queue};

const ITEMS: usize = 128;

/// Runs one group, on several QPUs and on few. Both buffers start as zero.
fn assert_results(body: &str, expected: impl Fn(u32) -> [u32; 2]) {
    for batches in [Some(1), None] {
        let context = super::context(&Device::emulator(0).unwrap(), true, Options { batches, ..Options::default() });
        let source = format!(
            "kernel void k(global uint *counts, global uint *out) {{
                uint id = get_global_id(0);
                atomic_inc(counts + id);
                {body}
            }}"
        );
        let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
        let buffers = [(); 2].map(|()| Buffer::from_slice(&context, &[0u32; ITEMS]).unwrap());
        let launch = kernel.launch(&Geometry::new(&[ITEMS]).with_local(&[ITEMS]), &buffers.each_ref().map(Arg::from));
        Queue::new(&context).unwrap().run(launch.unwrap(), &[]).unwrap();
        let [counts, out] = buffers.map(|buffer| buffer.to_vec::<u32>().unwrap());
        for id in 0..ITEMS {
            assert_eq!([counts[id], out[id]], expected(id as u32), "work-item {id}, {batches:?} batches");
        }
    }
}

#[test]
fn the_last_store_reaches_the_host() {
    assert_results("counts[id] += id;", |id| [id + 1, 0]);
}

#[test]
fn a_store_reaches_the_group_by_a_barrier() {
    let body = "counts[id] += id; barrier(CLK_GLOBAL_MEM_FENCE); out[id] = counts[id ^ 64];";
    assert_results(body, |id| [id + 1, (id ^ 64) + 1]);
}

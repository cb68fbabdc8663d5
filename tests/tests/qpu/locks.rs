//! Work-items that wait for one another, in the lanes of one QPU and on several.

use std::time::Duration;

use quadrille_hostrt::{Buffer, Context, Geometry, Program, Queue, Quirks, Settings};
use quadrille_ir::analysis::Waits;

/// Word 0 is the lock, and word 1 counts the work-items that have held it.
const PRELUDE: &str = "
    #define CAS (atomic_cmpxchg(o, 0, 1) == 0)
    #define COUNT o[1] += 1; mem_fence(CLK_GLOBAL_MEM_FENCE);
    #define HELD COUNT atomic_xchg(o, 0);
    __attribute__((noinline)) bool try_lock(volatile global int *o) { return CAS; }
    __attribute__((noinline)) void lock(volatile global int *o) { while (!try_lock(o)) {} }
    __attribute__((noinline)) void add(volatile global int *o) { lock(o); HELD }";

fn count(body: &str, global: &[usize], local: &[usize], specialize: bool) -> [u32; 3] {
    super::BOARDS.map(|board| count_on(board, body, global, local, specialize))
}

fn count_on(board: &str, body: &str, global: &[usize], local: &[usize], specialize: bool) -> u32 {
    let timeout = Some(Duration::from_secs(20));
    let settings = Settings { verify: true, check_loads: false, specialize, timeout, ..Settings::default() };
    let context = Context::with_settings(&super::emulator(board, 0, Quirks::empty()), settings);
    let source = format!(
        "{PRELUDE} kernel void k(volatile global int *o) {{
            int id = get_global_id(0) + get_global_size(0) * get_global_id(1); bool done = false; {body} }}"
    );
    let (kernel, words) =
        (Program::build(&context, source, "").unwrap().kernel("k").unwrap(), Buffer::new(&context, 16).unwrap());
    let launch = kernel.launch(&Geometry::new(global).with_local(local), &[(&words).into()]).unwrap();
    Queue::new(&context).unwrap().run(launch, &[]).expect(body);
    words.to_vec().unwrap()[1]
}

#[test]
fn every_work_item_gets_the_lock() {
    let bodies = [
        "while (!done) if (CAS) { HELD done = true; }",
        "do { if (CAS) { HELD done = true; } } while (!done);",
        "while (!done) if (!atomic_or(o, 1)) { COUNT atomic_and(o, 0); done = true; }",
        "while (!CAS) {} HELD",
        "for (;;) if (CAS) { HELD return; }",
        "do while (*o) {} while (atomic_xchg(o, 1)); HELD",
        "int old; do old = *o & ~1; while (atomic_cmpxchg(o, old, old | 1) != old); HELD",
        "int ticket = atomic_inc(o + 2); while (*o != ticket) {} COUNT *o = ticket + 1;",
        "if (id & 1) add(o); else { lock(o); HELD }",
        "for (int i = 0; i < 3 + o[3]; i++) { lock(o); if (i == id % 3) { COUNT } *o = 0; }",
        "if (id & 1) goto look; take: if (CAS) goto held; look: if (*o) goto look; goto take; held: HELD",
        "lock(o); o[2]++; *o = 0; barrier(CLK_GLOBAL_MEM_FENCE); if (o[2] >= get_local_size(0)) add(o);",
        "for (int i = 0; i < 2 + o[3]; i++) { if (id % 2 == i) add(o); barrier(CLK_GLOBAL_MEM_FENCE); }",
        "while (!CAS) {} int turn = o[2]++; atomic_xchg(o, 0);
         while (!done) if (o[3] == turn) { COUNT atomic_inc(o + 3); done = true; }",
        "local int l; l = 0; barrier(CLK_LOCAL_MEM_FENCE); while (atomic_xchg(&l, 1)) {} add(o); atomic_xchg(&l, 0);",
    ];
    for body in bodies {
        for (local, specialize) in [(1, true), (4, false), (24, true)] {
            assert_eq!(count(body, &[24], &[local], specialize), [24; 3], "{body} in groups of {local}");
        }
    }
}

#[test]
fn a_work_item_can_wait_for_any_other_of_its_group() {
    let bodies = [
        "if (id != LAST) while (!*o) {} else *o = 1; atomic_inc(o + 1);",
        "if (id == LAST) *o = 1; else while (!*o) {} atomic_inc(o + 1);",
        "atomic_inc(o); while (*o <= LAST) {} atomic_inc(o + 1);",
    ];
    for body in bodies {
        for size in [[16, 1], [256, 1], [4, 64]] {
            let items = size[0] * size[1];
            let body = body.replace("LAST", &(items - 1).to_string());
            assert_eq!(count(&body, &size, &size, true), [items as u32; 3], "{body}");
        }
    }
}

/// Widening takes in the rest of the kernel, and so makes it several times as slow.
#[test]
fn only_loops_that_could_starve_another_work_item_are_widened() {
    let is_widened = |body: &str| {
        let prepared = super::prepared(&format!("{PRELUDE} kernel void k(volatile global int *o, int n) {{ {body} }}"));
        !Waits::of(&prepared.module, prepared.kernel, &prepared.facts).edges.is_empty()
    };
    assert!(is_widened("while (!CAS) {} HELD"));
    assert!(is_widened("for (int i = 0; i < n; i++) { *o = 0; while (!CAS) {} }"));
    assert!(is_widened("while (atomic_xchg(o, 1) != 0) {} *o = 0;"));
    assert!(!is_widened("o[1] = 0; for (int job; (job = atomic_inc(o)) < n;) o[2 + job] = job;"));
    assert!(!is_widened(
        "for (int i = 0; i < n; i++) {
            volatile global float *sum = (volatile global float *)o + i;
            for (float old = i; (old = atomic_xchg(sum, atomic_xchg(sum, 0.0f) + old)) != 0.0f;) {}
        }"
    ));
}

/// Lanes leave the loop in different rounds, so a batch comes to the store several times.
#[test]
fn a_store_after_a_waiting_loop_keeps_those_of_earlier_lanes() {
    let source = "kernel void k(global int *tickets, global int *out) {
        int id = get_global_id(0), taken = 0;
        if (atomic_inc(tickets + id)) return;
        while (atomic_inc(tickets + id) <= id % 5) taken++;
        if (taken < 9) out[id] = 100 + taken;
        tickets[id] = 0; }";
    for board in super::BOARDS {
        let context = Context::new(&super::emulator(board, 0, Quirks::empty())).unwrap();
        let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
        let [tickets, out] = [(); 2].map(|()| Buffer::new(&context, 4 * 64).unwrap());
        let launch = kernel.launch(&Geometry::new(&[64]), &[(&tickets).into(), (&out).into()]).unwrap();
        Queue::new(&context).unwrap().run(launch, &[]).unwrap();
        assert_eq!(out.to_vec::<u32>().unwrap(), Vec::from_iter((0..64).map(|id| 100 + id % 5)), "{board}");
    }
}

/// Where a byte may be part of a lock, its whole word is rewritten under the mutex.
#[test]
fn a_store_that_may_release_a_lock_stays_in_its_buffer() {
    let source = "kernel void k(global int *locks, global uchar *bytes) {
        int id = get_global_id(0);
        atomic_inc(locks + id);
        while (atomic_inc(locks + id) < 3) {}
        bytes[id] = id + 1; }";
    let settings = Settings { specialize: false, verify: true, ..Settings::default() };
    let context = Context::with_settings(&super::emulator(super::BOARDS[0], 0, Quirks::empty()), settings);
    let kernel = Program::build(&context, source, "").unwrap().kernel("k").unwrap();
    let [locks, bytes] = [4 * 19, 19].map(|bytes| Buffer::new(&context, bytes).unwrap());
    let launch = kernel.launch(&Geometry::new(&[19]), &[(&locks).into(), (&bytes).into()]).unwrap();
    Queue::new(&context).unwrap().run(launch, &[]).unwrap();
    assert_eq!(bytes.to_vec::<u8>().unwrap(), Vec::from_iter(1..=19));
}

//! Forked children, exits and systemd.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use super::*;

/// Starts a child, which has a copy of the simulated chip and shares its files. It exits with 1 if `work` panics.
pub fn fork(work: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the child never returns to the test harness, and an alarm ends it if it hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into());
        }
        child
    }
}

pub fn status_of(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: it writes one integer.
    unsafe { libc::waitpid(child, &mut status, 0) };
    status
}

#[test]
fn a_child_has_its_own_device_and_leaves_its_parents_alone() {
    let pi = Pi::new(Setup::PI_3_WITH_KMS);
    let context = open(&pi, User::Root, ROUTES[0].2).unwrap();
    let (device, buffer) = (context.device().clone(), Buffer::from_slice(&context, &[7u32; 64]).unwrap());
    let queue = Queue::new(&context).unwrap();
    let mut inherited = Some((context, buffer, device));
    let child = fork(|| {
        let (context, buffer, device) = inherited.take().unwrap();
        fails(squares(&context), "create a new context");
        fails(buffer.to_vec::<u32>(), "create a new context");
        fails(queue.run(quadrille_hostrt::Command::new(|| Ok(())), &[]), "create a new context");
        let own = Context::new(&device).unwrap();
        drop((context, buffer, device));
        squares(&own).unwrap();
        assert_eq!(pi.chip().allocations(), 2);
    });
    assert_eq!(status_of(child), 0);
    assert_eq!(inherited.unwrap().1.to_vec::<u32>().unwrap(), [7; 64]);
}

#[test]
fn a_child_holds_none_of_its_parents_locks() {
    let pi = Pi::new(Setup::PI_3_WITH_KMS);
    let _context = open(&pi, User::Root, ANY).unwrap();
    let marks = || {
        let files = std::fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|fd| fd.path().read_link());
        files.filter(|file| *file == pi.path("/run/lock/quadrille.running") || *file == pi.path("/dev/vcio")).count()
    };
    // What stays is the mailbox, which is never locked.
    assert_eq!((marks(), status_of(fork(|| assert_eq!(marks(), 1)))), (3, 0));
}

#[test]
fn the_power_goes_back_at_exit() {
    static PI: OnceLock<Arc<Pi>> = OnceLock::new();
    extern "C" fn report() {
        let pi = PI.get().unwrap();
        std::fs::remove_dir_all(pi.path("/")).unwrap();
        let mut chip = pi.chip();
        // SAFETY: it only ends the process.
        unsafe { libc::_exit((chip.launches == 0 || chip.has_power()).into()) }
    }
    // Functions run at exit in reverse order, so this needs a process in which the driver has registered none.
    if std::env::var_os("QUADRILLE_TEST_EXIT").is_none() {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        return assert!(test.arg("back_at_exit").env("QUADRILLE_TEST_EXIT", "1").output().unwrap().status.success());
    }
    let pi = PI.get_or_init(|| Pi::new(Setup::PI_3));
    // SAFETY: the function lasts as long as the process.
    unsafe { libc::atexit(report) };
    std::mem::forget(open(pi, User::Root, ANY).unwrap());
    std::process::exit(1);
}

/// The processes that this board's driver has started, and has not moved out of the service.
fn service(pi: &Pi) -> Vec<libc::pid_t> {
    let mark = pi.path("/run/lock/quadrille.running");
    let moved = std::fs::read_to_string(pi.path("/sys/fs/cgroup/cgroup.procs")).unwrap();
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let keepers = processes.filter(|process| {
        std::fs::read_to_string(process.path().join("cmdline")).is_ok_and(|line| line.contains(mark.to_str().unwrap()))
    });
    let ids = keepers.flat_map(|process| process.file_name().into_string()).filter(|id| *id != moved);
    ids.flat_map(|id| id.parse()).collect()
}

/// Kills a service's program during a piece, and sends the rest of the service a signal.
fn stop_service((setup, user, route): (Setup, User, Route), signal: i32) -> Arc<Pi> {
    let pi = Pi::new(setup);
    pi.write("/proc/self/cgroup", "0::/system.slice/solver.service\n");
    kill_during_a_piece(&pi, user, route);
    std::thread::sleep(Duration::from_millis(100));
    // SAFETY: these are the keepers of this test's board.
    service(&pi).into_iter().for_each(|id| _ = unsafe { libc::kill(id, signal) });
    std::thread::sleep(Duration::from_millis(950));
    assert!(pi.chip().is_running_away());
    pi
}

#[test]
fn the_keeper_of_a_root_service_is_out_of_its_reach() {
    stop_service(ROUTES[4], libc::SIGKILL);
}

#[test]
fn any_other_keeper_outlasts_a_piece_and_lets_the_service_stop() {
    let pi = stop_service(ROUTES[2], libc::SIGTERM);
    eventually(|| service(&pi).is_empty());
}

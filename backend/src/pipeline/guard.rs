//! Keeps the compiler's stack use and its bugs away from the host program, and the host's float state away from it.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, Scope, ScopedJoinHandle};

use quadrille_frontend::STACK_BYTES;

use super::{BuildError, with_default_floats};

/// Each thread takes its stack's addresses, and a kernel's memory.
const MOST_THREADS: usize = 4;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread with a large stack, and turns a panic into a build error. Nested calls share the thread.
pub fn guarded<T: Send, E: Send + From<BuildError>>(work: impl FnOnce() -> Result<T, E> + Send) -> Result<T, E> {
    let (mut work, mut result) = (Some(work), None);
    run(&mut || result = work.take().map(|work| work()))?;
    result.expect("the work has run")
}

/// As [`guarded`] for each item, on several cores. The results and the error are those of taking the items in order.
pub(crate) fn guarded_each<I: Sync, T: Send + Sync>(
    items: &[I],
    work: impl Fn(&I) -> Result<T, BuildError> + Sync,
) -> Result<Vec<T>, BuildError> {
    let results: Vec<OnceLock<_>> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let take_part = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            if results[index].get_or_init(|| work(item)).is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
        }
    };
    // Dumps of several kernels must not mingle.
    let is_serial = items.len() < 2 || quadrille_dump::is_on();
    let cores = if is_serial { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    std::thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let helpers: Vec<_> =
            (1..cores.min(items.len()).min(MOST_THREADS)).filter_map(|_| spawn(scope, take_part).ok()).collect();
        helpers.into_iter().map(join).fold(run(&mut &take_part), Result::and)
    })?;
    results.into_iter().map_while(OnceLock::into_inner).collect()
}

fn run(work: &mut (dyn FnMut() + Send)) -> Result<(), BuildError> {
    if IS_GUARDED.get() {
        work();
        return Ok(());
    }
    std::thread::scope(|scope| join(spawn(scope, work)?))
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, ()>, BuildError> {
    let thread = Builder::new().name("quadrille-build".into()).stack_size(STACK_BYTES).spawn_scoped(scope, || {
        IS_GUARDED.set(true);
        with_default_floats(work);
    });
    thread.map_err(|error| BuildError::new(format_args!("cannot start the compiler: {error}")))
}

fn join(thread: ScopedJoinHandle<()>) -> Result<(), BuildError> {
    thread.join().map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        BuildError::internal(message.unwrap_or("it panicked"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_build_error() {
        let error = guarded::<(), BuildError>(|| panic!("no {}", "registers")).unwrap_err();
        assert_eq!(error.0, "error: internal compiler error: no registers\n");
    }

    #[test]
    fn shared_work_ends_as_work_in_order_does() {
        let items = Vec::from_iter(0..1000);
        assert_eq!(guarded_each(&items, |&item| Ok(item)).unwrap(), items);
        let late_ones_fail = |&item: &u32| if item < 500 { Ok(()) } else { Err(BuildError::new(item)) };
        assert_eq!(guarded_each(&items, late_ones_fail).unwrap_err().0, "error: 500\n");
        let error = guarded_each::<_, ()>(&items, |_| panic!("no registers")).unwrap_err();
        assert_eq!(error.0, "error: internal compiler error: no registers\n");
    }
}

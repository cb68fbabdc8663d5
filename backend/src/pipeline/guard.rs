//! Keeps the compiler's stack use and its bugs away from the host program, and the host's float state away from it.

use std::cell::Cell;
use std::thread::Builder;

use quadrille_frontend::STACK_BYTES;

use super::{BuildError, with_default_floats};

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread with a large stack, and turns a panic into a build error. Nested calls share the thread.
pub fn guarded<T: Send, E: Send + From<BuildError>>(work: impl FnOnce() -> Result<T, E> + Send) -> Result<T, E> {
    let (mut work, mut result) = (Some(work), None);
    run(&mut || result = work.take().map(|work| work()))?;
    result.expect("the work has run")
}

fn run(work: &mut (dyn FnMut() + Send)) -> Result<(), BuildError> {
    if IS_GUARDED.get() {
        work();
        return Ok(());
    }
    std::thread::scope(|scope| {
        let thread = Builder::new().name("quadrille-build".into()).stack_size(STACK_BYTES).spawn_scoped(scope, || {
            IS_GUARDED.set(true);
            with_default_floats(work);
        });
        let thread = thread.map_err(|error| BuildError::new(format_args!("cannot start the compiler: {error}")))?;
        thread.join().map_err(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            BuildError::internal(message.unwrap_or("it panicked"))
        })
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
}

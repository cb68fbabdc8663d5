//! A line on the terminal that says what a long command is doing.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// Work that ends within this shows nothing.
const INTERVAL: Duration = Duration::from_secs(1);

/// Runs `work`. If standard error is a terminal, shows `activity` there with the time so far, and erases it at the end.
pub fn show<T>(activity: impl Fn() -> String + Send, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (start, (running, ended)) = (Instant::now(), channel::<()>());
    let draw = |line: &str, width: usize| _ = io::stderr().write_all(format!("{line:width$}\r").as_bytes());
    let tick = move || {
        let mut width = 0;
        while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let line = format!("{}: {} s", activity(), start.elapsed().as_secs());
            width = line.len().max(width);
            draw(&line, width);
        }
        if width > 0 {
            draw("", width);
        }
    };
    std::thread::scope(|scope| {
        // Without a thread the work only goes unshown.
        _ = std::thread::Builder::new().spawn_scoped(scope, tick);
        // Dropping it ends the thread, after a panic too.
        let _running = running;
        work()
    })
}

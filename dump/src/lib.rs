//! Shows the program after a named pass: on standard error for `QUADRILLE_DUMP=PASS[,PASS...]`, or to a test.

mod files;

use std::cell::RefCell;
use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

pub use files::check_files;

/// The steps that take a whole module towards one kernel, in order.
pub const STEPS: &[&str] =
    &["link", "converge", "tidy", "floats", "specialize", "split", "scalarize", "regroup", "optimize", "expand"];

/// The passes over one function of the IR.
pub const OPTIMIZER_PASSES: &[&str] = &[
    "inline",
    "promote-slots",
    "simplify",
    "dead-code",
    "branches",
    "rotate",
    "single-rounds",
    "local-arrays",
    "idle-barriers",
    "count-pointers",
    "unroll",
    "forward-memory",
    "pack-counters",
    "index-by-selects",
    "narrow",
    "unused-loops",
    "hoist",
    "promote-stores",
    "addresses",
    "share",
    "strength",
    "unroll-partly",
    "merge",
    "sink-offsets",
    "sink",
    "pressure",
];

/// The passes from machine IR to words, in order. A chip may lack some.
pub const MACHINE_PASSES: &[&str] =
    &["lanes", "select", "order", "spill", "flags", "forward", "constants", "banks", "allocate", "words"];

static WANTED: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let names = std::env::var("QUADRILLE_DUMP").unwrap_or_default();
    let names: Vec<&str> = names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    for unknown in names.iter().filter(|&&name| name != "all" && !passes().any(|pass| pass == name)) {
        let known = passes().collect::<Vec<_>>().join(", ");
        report(format_args!("quadrille: QUADRILLE_DUMP: there is no pass '{unknown}'. Use all, or any of {known}"));
    }
    passes().filter(|pass| names.contains(pass) || names.contains(&"all")).collect()
});

thread_local! {
    /// The pass that a test is watching, and what it has left each time.
    static CAPTURED: RefCell<Option<(String, Vec<String>)>> = const { RefCell::new(None) };
}

pub fn passes() -> impl Iterator<Item = &'static str> {
    [STEPS, OPTIMIZER_PASSES, MACHINE_PASSES].into_iter().flatten().copied()
}

/// A closed pipe must not stop the compiler.
fn report(text: impl Display) {
    _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Whether any pass is to be shown, so that code must be generated and not taken from a cache.
pub fn is_on() -> bool {
    !WANTED.is_empty()
}

/// To be called after each pass. `program` runs only if somebody is looking.
pub fn after<T: Display>(pass: &'static str, program: impl FnOnce() -> T) {
    debug_assert!(passes().any(|known| known == pass), "'{pass}' is in no list of passes");
    let is_captured = CAPTURED.with_borrow(|captured| captured.as_ref().is_some_and(|(name, _)| name == pass));
    if is_captured {
        let text = program().to_string();
        CAPTURED.with_borrow_mut(|captured| captured.as_mut().map(|(_, texts)| texts.push(text)));
    } else if WANTED.contains(&pass) {
        report(format_args!("; after {pass}\n{}", program()));
    }
}

/// Does `work`, and also returns what each run of `pass` on this thread leaves.
pub fn capture<T>(pass: &str, work: impl FnOnce() -> T) -> (T, Vec<String>) {
    CAPTURED.set(Some((pass.into(), Vec::new())));
    let result = work();
    (result, CAPTURED.take().map_or_else(Vec::new, |(_, texts)| texts))
}

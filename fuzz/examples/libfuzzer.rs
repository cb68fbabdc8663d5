//! Gives libFuzzer the byte target that `QUADRILLE_FUZZ_TARGET` names. `fuzz/run-bytes` builds and runs it.
#![no_main]

use std::sync::LazyLock;

use quadrille_fuzz::bytes::{ByteTarget, target};

static TARGET: LazyLock<&ByteTarget> = LazyLock::new(|| {
    let name = std::env::var("QUADRILLE_FUZZ_TARGET").unwrap_or_default();
    target(&name).expect("QUADRILLE_FUZZ_TARGET names a byte target")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| (TARGET.run)(bytes));

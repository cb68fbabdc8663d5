//! The performance counters that the timing model could be fitted to, as Linux's `v3d_perfmon.c` numbers them.

use quadrille_qpu_asm::v3d::Version;

/// A name, and its number on V3D 4.2 and on 7.1.
const COUNTERS: [(&str, [Option<u8>; 2]); 21] = [
    ("cycles", [Some(32), Some(0)]),
    ("compute-cycles", [Some(86), Some(4)]),
    ("qpu-active", [Some(16), Some(83)]),
    ("qpu-idle", [Some(13), None]),
    ("qpu-all-waiting", [None, Some(81)]),
    ("qpu-tmu-stalls", [Some(17), Some(87)]),
    ("qpu-uniform-stalls", [None, Some(90)]),
    ("qpu-sfu-stalls", [None, Some(91)]),
    ("qpu-fetch-stalls", [None, Some(82)]),
    ("code-hits", [Some(20), Some(18)]),
    ("code-misses", [Some(21), Some(19)]),
    ("uniform-hits", [Some(22), Some(20)]),
    ("uniform-misses", [Some(23), Some(21)]),
    ("tmu-active", [Some(53), Some(22)]),
    ("tmu-stalls", [Some(54), Some(23)]),
    ("tmu-accesses", [Some(24), Some(24)]),
    ("tmu-misses", [Some(25), None]),
    ("l2-hits", [Some(30), Some(28)]),
    ("l2-misses", [Some(31), Some(29)]),
    ("memory-reads", [Some(76), Some(67)]),
    ("memory-writes", [Some(72), Some(63)]),
];

/// Their names, and their numbers.
pub fn of(version: Version) -> (Vec<&'static str>, Vec<u8>) {
    COUNTERS.iter().filter_map(|&(name, numbers)| Some((name, numbers[usize::from(version == Version::V71)]?))).unzip()
}

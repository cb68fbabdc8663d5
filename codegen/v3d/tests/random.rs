//! Seeded random programs on both chips, at several register limits. `REGALLOC_SEEDS=FIRST..LAST` runs others.

use quadrille_codegen_testing::{Random, generate, seeds};
use quadrille_codegen_v3d::compile;
use quadrille_qpu_asm::v3d::{Threads, Version};

use crate::build::V3d;
use crate::harness::{check, options};

#[test]
fn random_programs_match_the_interpreter() {
    for seed in seeds(0..150) {
        // Shown only on failure, when the compiler itself may have panicked.
        println!("seed {seed}");
        let mut random = Random(seed);
        let (variables, statements) = (random.pick(&[1, 3, 6, 12, 30, 70]), random.pick(&[2, 8, 30]));
        let program = generate::<V3d>(&mut random, variables, statements);
        for version in [Version::V42, Version::V71] {
            for limit in [None, Some(random.pick(&[8, 8, 9, 12, 16, 25]))] {
                check(&program, &options(version, random.pick(&[Threads::Two, Threads::Four]), limit), seed);
            }
        }
    }
}

#[test]
fn the_same_input_gives_the_same_code() {
    let program = generate::<V3d>(&mut Random(7), 70, 60);
    let options = options(Version::V42, Threads::Four, None);
    assert_eq!(compile(&program, &options), compile(&program, &options));
}

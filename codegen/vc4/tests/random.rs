//! Seeded random programs at several register limits. `REGALLOC_SEEDS=FIRST..LAST` runs others.

use quadrille_codegen_testing::{Random, generate, seeds};
use quadrille_codegen_vc4::compile;

use crate::build::Vc4;
use crate::harness::{check, options};

#[test]
fn random_programs_match_the_interpreter() {
    for seed in seeds(0..300) {
        // Shown only on failure, when the allocator itself may have panicked.
        println!("seed {seed}");
        let mut random = Random(seed);
        let (variables, statements) = (random.pick(&[1, 3, 6, 12, 30, 70]), random.pick(&[2, 8, 30]));
        let program = generate::<Vc4>(&mut random, variables, statements);
        for limit in [None, Some(random.pick(&[8, 8, 9, 12, 16, 25, 40]))] {
            check(&program, &options(limit, random.pick(&[1, 2, 5])), &format!("seed {seed}"));
        }
    }
}

#[test]
fn the_same_input_gives_the_same_code() {
    let program = generate::<Vc4>(&mut Random(7), 70, 60);
    assert_eq!(compile(&program, &options(Some(24), 2)), compile(&program, &options(Some(24), 2)));
}

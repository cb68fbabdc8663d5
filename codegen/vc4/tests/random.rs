//! Seeded random programs at several register limits. `REGALLOC_SEEDS=FIRST..LAST` runs others.

use quadrille_codegen_vc4::compile;

use crate::generate::{Random, generate};
use crate::harness::{check, options};

#[test]
fn random_programs_match_the_interpreter() {
    let range = std::env::var("REGALLOC_SEEDS").unwrap_or("0..300".into());
    let (first, last) = range.split_once("..").expect("REGALLOC_SEEDS is FIRST..LAST");
    for seed in first.parse().unwrap()..last.parse().unwrap() {
        // Shown only on failure, when the allocator itself may have panicked.
        println!("seed {seed}");
        let mut random = Random(seed);
        let (variables, statements) = (random.pick(&[1, 3, 6, 12, 30, 70]), random.pick(&[2, 8, 30]));
        let program = generate(&mut random, variables, statements);
        for limit in [None, Some(random.pick(&[8, 8, 9, 12, 16, 25, 40]))] {
            check(&program, &options(limit, random.pick(&[1, 2, 5])), &format!("seed {seed}"));
        }
    }
}

#[test]
fn the_same_input_gives_the_same_code() {
    let program = generate(&mut Random(7), 70, 60);
    assert_eq!(compile(&program, &options(Some(24), 2)), compile(&program, &options(Some(24), 2)));
}

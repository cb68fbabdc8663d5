//! Seeded random programs on both chips, at several register limits. `REGALLOC_SEEDS=FIRST..LAST` runs others.

use quadrille_codegen_testing::{Random, generate, seeds};
use quadrille_codegen_v3d::compile;
use quadrille_qpu_asm::v3d::{Threads, Version};

use crate::build::V3d;
use crate::harness::{INPUT, OUTPUT, check, options};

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

/// A store computes its words again, and the values that it reads twice may have to stay live as well.
#[test]
fn stores_that_repeat_their_words_fit_any_number_of_registers() {
    let mut text = format!("fn0 {{\nblock0():\n%0 = shl lane, 4\n%1 = add %0, {INPUT}\n");
    (10..26).for_each(|value| text += &format!("%{value} = rotate %1, {}\n", value % 16));
    (10..18).for_each(|value| text += &format!("%{} = and %{value}, %{}\n", value + 20, value + 8));
    for pair in 0..4 {
        let (address, low, high) = (40 + pair, 30 + 2 * pair, 31 + 2 * pair);
        text += &format!("%{address} = add %0, {}\n", OUTPUT + 256 * pair);
        text += &format!("store.vec4 %{address}, %{low}, %{high}, %{low}, %{high}\n");
    }
    let program = quadrille_mir::parse(&(text + "return()\n}\n")).unwrap();
    for version in [Version::V42, Version::V71] {
        (8..32).for_each(|limit| _ = check(&program, &options(version, Threads::Two, Some(limit)), 0));
    }
}

#[test]
fn the_same_input_gives_the_same_code() {
    let program = generate::<V3d>(&mut Random(7), 70, 60);
    let options = options(Version::V42, Threads::Four, None);
    assert_eq!(compile(&program, &options), compile(&program, &options));
}

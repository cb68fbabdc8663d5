//! Short seeded versions of the campaigns.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use quadrille_fuzz::bytes::TARGETS;
use quadrille_fuzz::kernels::{Checker, FIRST_EXTENSION_SEED, FIRST_LIBRARY_SEED, Verdict, Way, generate, shrink};
use quadrille_hostrt::DeviceKind;

fn kernels_agree(seeds: std::ops::Range<u64>, ways: fn(u64) -> Vec<Way>) {
    let (mut checker, mut agreed) = (Checker::default(), 0);
    for seed in seeds {
        let case = generate(seed);
        match checker.check(&case, &ways(seed)) {
            Verdict::Agreed => agreed += 1,
            Verdict::Skipped => {}
            Verdict::Invalid(error) => panic!("seed {seed}: {error}\n{case}"),
            Verdict::Failed(failure) => {
                let (case, failure) = shrink(&mut checker, case, failure, Duration::from_secs(30));
                panic!("seed {seed}: {failure:?}\n{case}");
            }
        }
    }
    assert!(agreed > 0, "every case was skipped");
}

#[test]
fn generated_kernels_agree_with_the_interpreter() {
    kernels_agree(0..120, Way::choose);
}

#[test]
fn extensions_agree_with_the_interpreter() {
    kernels_agree(FIRST_EXTENSION_SEED..FIRST_EXTENSION_SEED + 30, Way::choose);
}

#[test]
fn the_shapes_of_libraries_agree_with_the_interpreter() {
    kernels_agree(FIRST_LIBRARY_SEED..FIRST_LIBRARY_SEED + 60, Way::choose);
}

#[test]
fn generated_kernels_agree_through_opencl() {
    kernels_agree(0..4, |_| vec![Way::Device { kind: DeviceKind::OpenCl, specialize: true }]);
}

/// Replaces a few bytes by a piece from elsewhere in the input, and by new ones.
fn edited(mut bytes: Vec<u8>, (at, from, lengths, new): &(Index, Index, [usize; 2], Vec<u8>)) -> Vec<u8> {
    let [at, from] = [at, from].map(|index| index.index(bytes.len() + 1));
    let piece: Vec<u8> = bytes[from..].iter().take(lengths[0]).chain(new).copied().collect();
    let removed = if lengths[1] % 2 == 0 { piece.len() } else { lengths[1] };
    bytes.splice(at..bytes.len().min(at + removed), piece);
    bytes
}

#[test]
fn damaged_inputs_are_handled() {
    for target in &TARGETS {
        let edit = (any::<Index>(), any::<Index>(), [0..12usize, 0..12usize], vec(any::<u8>(), 0..2));
        let inputs = (select((target.seeds)()), vec(edit, 0..4));
        let config = Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let result = TestRunner::new(config).run(&inputs, |(seed, edits)| {
            (target.run)(&edits.iter().fold(seed, edited));
            Ok(())
        });
        result.unwrap_or_else(|error| panic!("{}: {error}", target.name));
    }
}

//! Random programs must compute the same after each step of the optimizer, and live up to the analyses.

use super::claims::{SHADOW, assert_claims};
use quadrille_random::Random;

use super::harness::eager;
use super::programs::generate;
use super::{ITEMS, assert_scalarized, launch};
use crate::opt::{Context, Tuning, expand_copies, optimize, scalarize, specialize, tidy};
use crate::{ArgFact, LaunchFacts, Module, verify};

type Step = fn(&mut Module, &mut Context);

/// `QUADRILLE_OPT_SEEDS=first..end` runs other programs than the usual ones.
#[test]
fn random_programs_keep_their_results() {
    let seeds = std::env::var("QUADRILLE_OPT_SEEDS").unwrap_or("0..400".into());
    let (first, end) = seeds.split_once("..").expect("a range of seeds");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(check);
}

fn check(seed: u64) {
    let random = &mut Random(seed);
    let (mut module, kernel) = generate(random);
    let (scalar, is_aliased) = (random.bits() >> random.below(64) & 0xffff_ffff, random.below(4) == 0);
    let mut context = Context { tuning: random.pick(&[Tuning::default(), eager(), eager()]), ..Context::new(kernel) };
    if random.below(4) > 0 {
        let memory = ArgFact::Memory { bytes: Some(SHADOW.into()), distinct: !is_aliased };
        let args =
            vec![memory.clone(), memory, if random.below(2) == 0 { ArgFact::Value(scalar) } else { ArgFact::Unknown }];
        context.facts = LaunchFacts {
            global_size: [Some(ITEMS), Some(1), Some(1)],
            offset: [Some(0); 3],
            args,
            ..LaunchFacts::default()
        };
    }
    let mut byte = |index| if index < SHADOW { (random.bits() & random.pick(&[3, 0x3f])) as u8 } else { 0 };
    let inputs = [(); 2].map(|()| (0..2 * SHADOW).map(&mut byte).collect::<Vec<u8>>());
    let run = |module: &Module, context: &Context, step: &str| {
        verify(module).unwrap_or_else(|error| panic!("seed {seed}, {step}: {error}\n{module}"));
        let results = launch(module, context.kernel, &context.facts, &inputs, is_aliased, scalar as u32);
        results.unwrap_or_else(|error| panic!("seed {seed}, {step}: {error}\n{module}"))
    };
    let expected = run(&module, &context, "as written");
    let steps: [(&str, Step); 5] = [
        ("tidy", |module, _| tidy(module)),
        ("specialize", |module, context| specialize(module, context)),
        ("scalarize", |module, _| scalarize(module)),
        ("optimize", |module, context| optimize(module, context).unwrap()),
        ("optimize again", |module, context| {
            expand_copies(module);
            optimize(module, context).unwrap();
        }),
    ];
    for (index, (name, step)) in steps.into_iter().enumerate() {
        let before = module.clone();
        step(&mut module, &mut context);
        assert!(run(&module, &context, name) == expected, "seed {seed}: {name} changed the result\n{before}\n{module}");
        if index >= 2 {
            assert_scalarized(&module);
        }
        if index == 0 || index == 4 {
            let mut checked = module.clone();
            assert_claims(&mut checked, context.kernel, &context.facts);
            run(&checked, &context, &format!("claims after {name}"));
        }
    }
}

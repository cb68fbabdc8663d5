//! Which local arrays the optimizer removes. The results of the same kernels are compared with the other cases'.

use quadrille_backend::pipeline::{self, Lowering, Options, Target};
use quadrille_backend::vc4;
use quadrille_ir::{ArgFact, LaunchFacts, Space};
use quadrille_tests::cases::{CaseFile, SCALAR, WORDS};

#[test]
fn a_tile_goes_only_if_it_stages_memory() {
    let file = CaseFile::read("staging");
    let build = || pipeline::build("staging.cl", file.source.as_bytes(), &Options::default(), &Target::Qpu.profile());
    let module = pipeline::guarded(build).unwrap().unit.module;
    for case in &file.cases {
        let along = |sizes: &[usize], rest| [0, 1, 2].map(|d| Some(sizes.get(d).map_or(rest, |&size| size as u64)));
        let buffer = ArgFact::Memory { bytes: Some(4 * WORDS as u64), distinct: true };
        let facts = LaunchFacts {
            dimensions: Some(case.global.len() as u32),
            global_size: along(&case.global, 1),
            local_size: along(case.local.as_ref().unwrap(), 1).map(|size| size.map(|size| size as u32)),
            offset: along(case.offset.as_deref().unwrap_or_default(), 0),
            args: vec![buffer.clone(), buffer, ArgFact::Value(SCALAR.into())],
        };
        let (kernel, _) = module.functions.iter().find(|(_, function)| function.name == case.kernel).unwrap();
        let (float_env, tuning, supports) = (vc4::FLOAT_ENV, Target::Qpu.tuning(), vc4::supports);
        let lowering = Lowering { float_env, tuning, supports, split_elements: false, scalarize: true, verify: true };
        let prepared = pipeline::prepare(&module, kernel, &facts, &lowering).unwrap().module;
        let has_tile = prepared.globals.values().any(|global| global.space == Space::Local);
        assert_eq!(!has_tile, case.kernel.starts_with("staged_"), "{case:?}");
    }
}

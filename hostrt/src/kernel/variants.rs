//! Which facts of a launch the generated code may rely on.
//!
//! The first variants of a kernel assume everything. Later ones keep only the facts that they share with earlier
//! variants of the same shape, so a loop over changing arguments or sizes soon stops compiling. The shape holds the
//! facts that take few values and are worth the most. If even that keeps changing, code that assumes nothing follows.

use std::sync::Arc;

use quadrille_backend::pipeline::little_endian;
use quadrille_ir::{ArgFact, LaunchFacts, NdRange, Type};

use super::Arg;
use crate::Result;
use crate::device::Executable;

const EXACT_VARIANTS: usize = 3;
const MAX_VARIANTS: usize = 16;

/// Everything that is known of one launch. `types` are those of the parameters.
pub(super) fn facts_of(range: &NdRange, args: &[Arg], types: &[Type]) -> LaunchFacts {
    let fact = |(index, arg): (usize, &Arg)| match arg {
        Arg::Bytes(bytes) if types[index].scalar.is_int() && !types[index].is_vector() => {
            ArgFact::Value(little_endian(bytes))
        }
        Arg::Bytes(_) | Arg::Null => ArgFact::Unknown,
        Arg::Buffer(buffer) => {
            let overlapping = args.iter().filter_map(Arg::buffer).filter(|other| other.overlaps(buffer));
            ArgFact::Memory { bytes: Some(buffer.size() as u64), distinct: overlapping.count() == 1 }
        }
        Arg::Local(bytes) => ArgFact::Memory { bytes: Some(*bytes as u64), distinct: true },
    };
    LaunchFacts {
        dimensions: Some(range.dimensions),
        global_size: range.global.map(Some),
        local_size: range.local.map(Some),
        offset: range.offset.map(Some),
        args: args.iter().enumerate().map(fact).collect(),
    }
}

pub(super) struct Variants {
    /// Whether the work-items of a group share anything, which makes the local size part of the shape.
    cooperates: bool,
    compiled: Vec<(LaunchFacts, Arc<dyn Executable>)>,
}

impl Variants {
    pub fn new(cooperates: bool) -> Self {
        Self { cooperates, compiled: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.compiled.len()
    }

    /// Code for a launch with these facts.
    pub fn select(
        &mut self,
        launch: LaunchFacts,
        compile: &dyn Fn(&LaunchFacts) -> Result<Box<dyn Executable>>,
    ) -> Result<Arc<dyn Executable>> {
        if let Some((_, code)) = self.compiled.iter().find(|(assumed, _)| common(assumed, &launch) == *assumed) {
            return Ok(code.clone());
        }
        let assumed = self.widen(launch);
        let code = Arc::<dyn Executable>::from(compile(&assumed)?);
        self.compiled.push((assumed, code.clone()));
        Ok(code)
    }

    fn widen(&self, launch: LaunchFacts) -> LaunchFacts {
        match self.compiled.len() + 1 {
            ..=EXACT_VARIANTS => launch,
            MAX_VARIANTS.. => LaunchFacts::default(),
            _ => {
                let shape = self.shape(&launch);
                let alike = self.compiled.iter().map(|(facts, _)| facts).filter(|facts| self.shape(facts) == shape);
                alike.fold(launch, |kept, earlier| common(&kept, earlier))
            }
        }
    }

    fn shape(&self, facts: &LaunchFacts) -> impl PartialEq + use<> {
        let is_distinct = |arg: &ArgFact| matches!(arg, ArgFact::Memory { distinct: true, .. });
        let distinct: Vec<_> = facts.args.iter().map(is_distinct).collect();
        (facts.dimensions, self.cooperates.then_some(facts.local_size), distinct)
    }
}

/// What holds in both.
fn common(a: &LaunchFacts, b: &LaunchFacts) -> LaunchFacts {
    fn agreed<T: PartialEq + Copy>(a: Option<T>, b: Option<T>) -> Option<T> {
        a.filter(|_| a == b)
    }
    let arg = |pair: (&ArgFact, &ArgFact)| match pair {
        (&ArgFact::Memory { bytes, distinct }, &ArgFact::Memory { bytes: other_bytes, distinct: other_distinct }) => {
            ArgFact::Memory { bytes: agreed(bytes, other_bytes), distinct: distinct && other_distinct }
        }
        (a, b) if a == b => a.clone(),
        _ => ArgFact::Unknown,
    };
    LaunchFacts {
        dimensions: agreed(a.dimensions, b.dimensions),
        global_size: std::array::from_fn(|axis| agreed(a.global_size[axis], b.global_size[axis])),
        local_size: std::array::from_fn(|axis| agreed(a.local_size[axis], b.local_size[axis])),
        offset: std::array::from_fn(|axis| agreed(a.offset[axis], b.offset[axis])),
        args: a.args.iter().zip(&b.args).map(arg).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;
    use crate::device::Dispatch;

    struct Nothing;

    impl Executable for Nothing {
        fn run(&self, _: &Dispatch) -> Result<Outcome> {
            Ok(Outcome::default())
        }
    }

    /// The facts of the variants that launches of these local sizes and scalars leave.
    fn assumed_after(cooperates: bool, launches: impl Iterator<Item = (u32, u32)>) -> Vec<LaunchFacts> {
        let mut variants = Variants::new(cooperates);
        for (local, scalar) in launches {
            let range =
                NdRange { dimensions: 1, global: [u64::from(local), 1, 1], local: [local, 1, 1], offset: [0; 3] };
            let facts = facts_of(&range, &[scalar.into(), 7u32.into()], &[Type::I32; 2]);
            variants.select(facts, &|_| Ok(Box::new(Nothing))).unwrap();
        }
        variants.compiled.into_iter().map(|(facts, _)| facts).collect()
    }

    #[test]
    fn only_the_facts_that_changed_are_dropped() {
        let assumed = assumed_after(true, (0..100).map(|step| (64, step)));
        assert_eq!(assumed.len(), EXACT_VARIANTS + 1);
        assert_eq!(assumed[0].args, [ArgFact::Value(0), ArgFact::Value(7)]);
        assert_eq!(assumed[EXACT_VARIANTS].args, [ArgFact::Unknown, ArgFact::Value(7)]);
        assert_eq!(assumed[EXACT_VARIANTS].global_size, [Some(64), Some(1), Some(1)]);
    }

    #[test]
    fn cooperating_kernels_keep_their_local_size() {
        let launches = || (0..100).map(|step| (32 << (step % 2), step));
        assert!(assumed_after(true, launches()).iter().all(|facts| facts.local_size[0].is_some()));
        assert_eq!(assumed_after(false, launches())[EXACT_VARIANTS].local_size, [None, Some(1), Some(1)]);
    }

    #[test]
    fn the_number_of_variants_is_bounded() {
        let assumed = assumed_after(true, (1..=256).map(|local| (local, 0)));
        assert_eq!(assumed.len(), MAX_VARIANTS);
        assert_eq!(assumed.last(), Some(&LaunchFacts::default()));
    }
}

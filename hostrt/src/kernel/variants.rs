//! Which facts of a launch the generated code may rely on.
//!
//! The first variants of a kernel assume everything. Later ones keep only the facts that they share with earlier
//! variants of the same shape, so a loop over changing arguments or sizes soon stops compiling. The shape holds the
//! facts that take few values and are worth the most. If even that keeps changing, code that assumes nothing follows.
//!
//! Whatever came before, a launch that keeps coming gets code of its own, and so does a shape. Those variants replace
//! one another.

use std::ops::RangeInclusive;
use std::sync::Arc;

use quadrille_backend::pipeline::little_endian;
use quadrille_ir::{ArgFact, LaunchFacts, NdRange, Type};

use super::Arg;
use crate::Result;
use crate::device::Executable;

const EXACT_VARIANTS: usize = 3;
/// How many variants are compiled for launches that no other fits, and kept for good.
const MAX_VARIANTS: usize = 16;
const MAX_FAVOURITES: usize = 16;
/// How many launches and shapes are counted at once.
const MAX_CANDIDATES: usize = 64;
/// The fewest and the most launches that it takes to become a favourite.
const PATIENCE: RangeInclusive<u64> = 8..=1024;

/// Everything that is known of one launch. `types` are those of the parameters.
pub(super) fn facts_of(range: &NdRange, args: &[Arg], types: &[Type]) -> LaunchFacts {
    let fact = |(index, arg): (usize, &Arg)| match arg {
        Arg::Bytes(bytes) if types[index].scalar.is_int() && !types[index].is_vector() => {
            ArgFact::Value(little_endian(bytes))
        }
        Arg::Buffer(buffer) => {
            let overlapping = args.iter().filter_map(Arg::buffer).filter(|other| other.overlaps(buffer));
            ArgFact::Memory { bytes: Some(buffer.size() as u64), distinct: overlapping.count() == 1 }
        }
        Arg::Local(bytes) => ArgFact::Memory { bytes: Some(*bytes as u64), distinct: true },
        _ => ArgFact::Unknown,
    };
    LaunchFacts {
        dimensions: Some(range.dimensions),
        global_size: range.global.map(Some),
        local_size: range.local.map(Some),
        offset: range.offset.map(Some),
        args: args.iter().enumerate().map(fact).collect(),
    }
}

type Compiler<'a> = dyn Fn(&LaunchFacts) -> Result<Box<dyn Executable>> + 'a;

struct Variant {
    assumed: LaunchFacts,
    code: Arc<dyn Executable>,
    launches: u64,
    /// The number of the last launch that it ran.
    last: u64,
}

/// Launches that have run on code that knows too little of them.
struct Candidate {
    /// What they have in common.
    facts: LaunchFacts,
    /// Whether they are the same in every fact, or only in their shape.
    is_exact: bool,
    launches: u64,
    /// The number of the first.
    first: u64,
}

pub(super) struct Variants {
    /// Whether the work-items of a group share anything, which makes the local size part of the shape.
    cooperates: bool,
    /// The arguments that are samplers or the formats of images, which are part of the shape too.
    modes: Vec<usize>,
    compiled: Vec<Variant>,
    favourites: Vec<Variant>,
    /// The latest is last.
    candidates: Vec<Candidate>,
    /// It doubles when a favourite is dropped that did not repay its compiling, and halves when one did.
    patience: u64,
    launches: u64,
    compilations: usize,
}

impl Variants {
    pub fn new(cooperates: bool, modes: Vec<usize>) -> Self {
        let (compiled, favourites, candidates) = (Vec::new(), Vec::new(), Vec::new());
        Self {
            cooperates,
            modes,
            compiled,
            favourites,
            candidates,
            patience: *PATIENCE.start(),
            launches: 0,
            compilations: 0,
        }
    }

    /// How many have ever been compiled.
    pub fn len(&self) -> usize {
        self.compilations
    }

    /// Code for a launch with these facts.
    pub fn select(&mut self, launch: LaunchFacts, compile: &Compiler) -> Result<Arc<dyn Executable>> {
        self.launches += 1;
        let now = self.launches;
        if let Some(own) = self.all().find(|variant| variant.assumed == launch) {
            return Ok(own.launch(now));
        }
        let Some(knows_nothing) = self.best(&launch).map(|best| best.assumed == LaunchFacts::default()) else {
            let mut variant = self.compile(self.widen(launch), compile)?;
            let code = variant.launch(now);
            self.compiled.push(variant);
            return Ok(code);
        };
        if !self.count(&launch, true, compile) && knows_nothing {
            self.count(&launch, false, compile);
        }
        Ok(self.best(&launch).expect("a favourite that has gone had a variant kept for good behind it").launch(now))
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Variant> {
        self.compiled.iter_mut().chain(&mut self.favourites)
    }

    /// Of the variants that fit, one that no later one improves on.
    fn best(&mut self, launch: &LaunchFacts) -> Option<&mut Variant> {
        let fitting = self.all().filter(|variant| follows(&variant.assumed, launch));
        fitting.reduce(|best, other| if follows(&best.assumed, &other.assumed) { other } else { best })
    }

    fn compile(&mut self, assumed: LaunchFacts, compile: &Compiler) -> Result<Variant> {
        let code = compile(&assumed)?.into();
        self.compilations += 1;
        Ok(Variant { assumed, code, launches: 0, last: 0 })
    }

    /// Counts a launch with those that are the same, or of the same shape. Returns whether they got a variant.
    fn count(&mut self, launch: &LaunchFacts, is_exact: bool, compile: &Compiler) -> bool {
        let is_alike = |facts| if is_exact { facts == launch } else { self.shape(facts) == self.shape(launch) };
        let known = self.candidates.iter().rposition(|other| other.is_exact == is_exact && is_alike(&other.facts));
        let candidate = match known.map(|index| self.candidates.remove(index)) {
            Some(old) => Candidate { facts: common(&old.facts, launch), launches: old.launches + 1, ..old },
            None => Candidate { facts: launch.clone(), is_exact, launches: 1, first: self.launches },
        };
        if candidate.launches >= self.patience {
            // The launch has code that works, so it need not fail if this cannot be compiled.
            let variant = self.make_room(candidate.first).then(|| self.compile(candidate.facts, compile).ok());
            return variant.flatten().map(|variant| self.favourites.push(variant)).is_some();
        }
        self.candidates.push(candidate);
        self.candidates.drain(..self.candidates.len().saturating_sub(MAX_CANDIDATES));
        false
    }

    /// Only a favourite that has been idle since launch `since` gives way, so a long cycle does not keep compiling.
    fn make_room(&mut self, since: u64) -> bool {
        if self.favourites.len() < MAX_FAVOURITES {
            return true;
        }
        let idle = self.favourites.iter().enumerate().filter(|(_, variant)| variant.last < since);
        let Some((index, _)) = idle.min_by_key(|(_, variant)| variant.last) else { return false };
        let has_paid = self.favourites.remove(index).launches > 4 * self.patience;
        let patience = if has_paid { self.patience / 2 } else { self.patience * 2 };
        self.patience = patience.clamp(*PATIENCE.start(), *PATIENCE.end());
        true
    }

    fn widen(&self, launch: LaunchFacts) -> LaunchFacts {
        match self.compiled.len() + 1 {
            ..=EXACT_VARIANTS => launch,
            MAX_VARIANTS.. => LaunchFacts::default(),
            _ => {
                let shape = self.shape(&launch);
                let alike =
                    self.compiled.iter().map(|variant| &variant.assumed).filter(|facts| self.shape(facts) == shape);
                alike.fold(launch, |kept, earlier| common(&kept, earlier))
            }
        }
    }

    fn shape(&self, facts: &LaunchFacts) -> impl PartialEq + use<> {
        let is_distinct = |arg: &ArgFact| matches!(arg, ArgFact::Memory { distinct: true, .. });
        let distinct: Vec<_> = facts.args.iter().map(is_distinct).collect();
        let modes: Vec<_> = self.modes.iter().map(|&index| facts.arg(index).clone()).collect();
        (facts.dimensions, self.cooperates.then_some(facts.local_size), distinct, modes)
    }
}

impl Variant {
    fn launch(&mut self, number: u64) -> Arc<dyn Executable> {
        (self.launches, self.last) = (self.launches + 1, number);
        self.code.clone()
    }
}

/// Whether `assumed` holds wherever `known` does.
fn follows(assumed: &LaunchFacts, known: &LaunchFacts) -> bool {
    common(assumed, known) == *assumed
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

    fn facts((local, scalar): (u32, u32)) -> LaunchFacts {
        let range = NdRange { dimensions: 1, global: [u64::from(local), 1, 1], local: [local, 1, 1], offset: [0; 3] };
        facts_of(&range, &[scalar.into(), 7u32.into()], &[Type::I32; 2])
    }

    /// The variants that launches of these local sizes and scalars leave.
    fn after(cooperates: bool, launches: impl Iterator<Item = (u32, u32)>) -> Variants {
        let mut variants = Variants::new(cooperates, Vec::new());
        launches.for_each(|launch| _ = variants.select(facts(launch), &|_| Ok(Box::new(Nothing))).unwrap());
        variants
    }

    fn assumed_after(cooperates: bool, launches: impl Iterator<Item = (u32, u32)>) -> Vec<LaunchFacts> {
        after(cooperates, launches).all().map(|variant| variant.assumed.clone()).collect()
    }

    fn sweep(repeats: usize) -> impl Iterator<Item = (u32, u32)> {
        (100..=256).flat_map(move |local| std::iter::repeat_n((local, 0), repeats))
    }

    #[test]
    fn a_launch_that_keeps_coming_gets_its_own_code() {
        for repeats in [1, 10] {
            let mut variants = after(true, sweep(repeats).chain([(64, 5); 16]));
            assert_eq!(variants.best(&facts((64, 5))).unwrap().assumed, facts((64, 5)));
        }
    }

    #[test]
    fn so_does_a_shape() {
        let mut variants = after(true, sweep(1).chain((0..100).map(|step| (64, step))));
        assert_eq!(variants.best(&facts((64, 999))).unwrap().assumed, common(&facts((64, 0)), &facts((64, 1))));
        assert_eq!(variants.len(), MAX_VARIANTS + 1);
    }

    #[test]
    fn favourites_are_few_and_seldom_replaced() {
        let cycle = after(true, (0..4000).map(|step| (64, step % 40)));
        assert_eq!(cycle.len(), EXACT_VARIANTS + 1 + MAX_FAVOURITES);
        let runs = after(true, (0..40_000).map(|step| (64, step / 20)));
        assert_eq!((runs.len(), runs.favourites.len()), (cycle.len() + 2, MAX_FAVOURITES));
        assert_eq!(runs.candidates.len(), MAX_CANDIDATES);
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
    fn formats_and_samplers_stay_known() {
        let mut variants = Variants::new(false, vec![0]);
        for step in 0..100 {
            variants.select(facts((1 + step, step % 3)), &|_| Ok(Box::new(Nothing))).unwrap();
        }
        assert_eq!(variants.len(), 6);
        assert!(variants.all().all(|variant| matches!(variant.assumed.arg(0), ArgFact::Value(_))));
    }

    #[test]
    fn the_number_of_variants_is_bounded() {
        let assumed = assumed_after(true, (1..=256).map(|local| (local, 0)));
        assert_eq!(assumed.len(), MAX_VARIANTS);
        assert_eq!(assumed.last(), Some(&LaunchFacts::default()));
    }
}

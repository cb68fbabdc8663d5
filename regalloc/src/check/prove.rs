//! Proves that terms of the words equal terms of the machine IR.
//!
//! A claim has alternatives, and each of those is a set of smaller claims. A claim is assumed until its last
//! alternative fails, so one that comes round a loop to itself holds by induction. That is sound because each step
//! takes a term of the words apart or crosses a cut backwards, and the path from the start of the program must hold too.

use quadrille_mir::{Alu, FuncId, Relation, Spread};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::Checked;
use super::algebra::{as_mask, commutes, fixed_lanes, forms};
use super::source::Source;
use super::terms::{Args, Location, Op, Term, Terms};
use super::walk::{Arrival, Cut, CutKind, Paths};

/// A proof that needs more is given up, at about 3 GB.
const MOST_GOALS: usize = 4_000_000;

/// Some bits of some lanes. Spills pack several values into one register.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Part {
    lanes: u16,
    bits: u32,
}

const WHOLE: Part = Part { lanes: u16::MAX, bits: u32::MAX };

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim {
    /// A term of the words, and one of the machine IR.
    Equal(Term, Term, Part),
    /// Each lane of a term of the machine IR is all ones or zero.
    Mask(Term),
}

type Alternative = SmallVec<[Claim; 3]>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Unseen,
    Assumed,
    Failed,
}

struct Goal {
    claim: Claim,
    status: Status,
    /// The one being tried is last.
    alternatives: Vec<Alternative>,
    /// Each goal that has needed it, and how many alternatives that had left.
    parents: SmallVec<[(u32, u32); 2]>,
    /// The failed goal that got furthest, and how far.
    cause: Option<(u32, usize)>,
}

struct Prover<'a> {
    paths: &'a Paths,
    terms: &'a mut Terms,
    /// A cut for each node that has parameters.
    cuts: FxHashMap<usize, Vec<usize>>,
    goals: Vec<Goal>,
    numbers: FxHashMap<Claim, usize>,
    unseen: Vec<usize>,
    failed: Vec<usize>,
}

pub fn prove(source: &Source, paths: &Paths, terms: &mut Terms, name: &dyn Fn(Location) -> String) -> Checked<()> {
    let (cuts, goals, numbers, unseen, failed) = Default::default();
    let mut prover = Prover { paths, terms, cuts, goals, numbers, unseen, failed };
    for (index, cut) in paths.cuts.iter().enumerate().filter(|(_, cut)| matches!(cut.kind, CutKind::Join)) {
        prover.cuts.entry(cut.node).or_default().push(index);
    }
    for observation in &paths.observations {
        let goal = prover.goal(Claim::Equal(observation.actual, observation.expected, WHOLE));
        if !prover
            .holds(goal)
            .ok_or_else(|| format!("{} is past the checker's limit of {MOST_GOALS} claims", observation.what))?
        {
            return Err(format!("{} is wrong: {}", observation.what, prover.explain(goal, source, name)));
        }
    }
    Ok(())
}

impl<'a> Prover<'a> {
    fn goal(&mut self, claim: Claim) -> usize {
        *self.numbers.entry(claim).or_insert_with(|| {
            let (alternatives, parents) = Default::default();
            self.goals.push(Goal { claim, status: Status::Unseen, alternatives, parents, cause: None });
            self.goals.len() - 1
        })
    }

    fn needs(&self, (parent, left): (u32, u32)) -> bool {
        self.goals[parent as usize].alternatives.len() == left as usize
    }

    /// `None` past the limit.
    fn holds(&mut self, root: usize) -> Option<bool> {
        self.unseen.push(root);
        while self.goals.len() <= MOST_GOALS {
            if let Some(goal) = self.failed.pop() {
                for parent in std::mem::take(&mut self.goals[goal].parents) {
                    if self.needs(parent) {
                        self.give_up(parent.0 as usize, goal);
                        self.try_next(parent.0 as usize);
                    }
                }
            } else if let Some(goal) = self.unseen.pop() {
                let Goal { claim, status, ref parents, .. } = self.goals[goal];
                if status == Status::Unseen && (goal == root || parents.iter().any(|&parent| self.needs(parent))) {
                    let mut alternatives = self.alternatives(claim);
                    alternatives.reverse();
                    (self.goals[goal].alternatives, self.goals[goal].status) = (alternatives, Status::Assumed);
                    self.try_next(goal);
                }
            } else {
                return Some(self.goals[root].status == Status::Assumed);
            }
        }
        None
    }

    fn give_up(&mut self, goal: usize, cause: usize) {
        let depth = self.goals[cause].cause.map_or(0, |(depth, _)| depth + 1);
        self.goals[goal].cause = self.goals[goal].cause.max(Some((depth, cause)));
        self.goals[goal].alternatives.pop();
    }

    fn try_next(&mut self, goal: usize) {
        while let Some(claims) = self.goals[goal].alternatives.last_mut().map(std::mem::take) {
            let parts: SmallVec<[usize; 4]> = claims.into_iter().map(|claim| self.goal(claim)).collect();
            if let Some(&failed) = parts.iter().find(|&&part| self.goals[part].status == Status::Failed) {
                self.give_up(goal, failed);
                continue;
            }
            let parent = (goal as u32, self.goals[goal].alternatives.len() as u32);
            for part in parts {
                self.goals[part].parents.push(parent);
                self.unseen.push(part);
            }
            return;
        }
        self.goals[goal].status = Status::Failed;
        self.failed.push(goal);
    }

    fn alternatives(&mut self, claim: Claim) -> Vec<Alternative> {
        let (actual, expected, part) = match claim {
            Claim::Equal(actual, expected, part) => (actual, expected, part),
            Claim::Mask(term) => return self.mask(self.terms.root(term)).into_iter().collect(),
        };
        let mut aliases: Args = self.terms.aliases(expected).collect();
        aliases.reverse();
        let is_met = match (self.terms.op(actual), self.terms.op(aliases[0])) {
            (Op::Const(actual), Op::Const(expected)) => (actual ^ expected) & part.bits == 0,
            (_, expected) => expected == Op::Undefined || aliases.contains(&actual),
        };
        if is_met || part.lanes == 0 {
            return vec![Alternative::new()];
        }
        let mut alternatives = Vec::new();
        match self.terms.parts(actual) {
            (Op::Not, &[inner]) => alternatives.push(smallvec![Claim::Equal(inner, self.terms.not(expected), part)]),
            (Op::Twice, reads) => {
                alternatives.push(reads.iter().map(|&read| Claim::Equal(read, expected, part)).collect())
            }
            (Op::Arrived { cut, location }, _) => {
                alternatives.extend(aliases.into_iter().filter_map(|alias| self.across(cut, location, alias, part)));
            }
            _ => {
                let forms: SmallVec<[Term; 8]> = aliases.into_iter().flat_map(|it| forms(self.terms, it)).collect();
                forms.into_iter().for_each(|form| self.by_shape(actual, form, &mut alternatives));
                if let (Op::Holds(Relation::Negative(_)), &[mask]) = self.terms.parts(actual) {
                    alternatives.push(smallvec![Claim::Equal(mask, as_mask(self.terms, expected), WHOLE)]);
                }
                let by_shape = alternatives.len();
                self.by_spill_code(actual, expected, part, &mut alternatives);
                // Only a pack is asked for some of its lanes.
                alternatives.rotate_left(if part.lanes == WHOLE.lanes { 0 } else { by_shape });
            }
        }
        alternatives
    }

    fn by_shape(&self, actual: Term, expected: Term, alternatives: &mut Vec<Alternative>) {
        let ((op, args), (expected_op, expected_args)) = (self.terms.parts(actual), self.terms.parts(expected));
        if (op, args.len()) != (expected_op, expected_args.len()) {
            return;
        }
        let part = |index: usize| match (op, index) {
            (Op::Alu(Alu::Shl | Alu::Shr | Alu::Asr | Alu::Ror), 1) => Part { bits: 31, ..WHOLE },
            (Op::Rotate, 1) => Part { bits: 15, ..WHOLE },
            _ => WHOLE,
        };
        let claim = |(index, (&actual, &expected))| Claim::Equal(actual, expected, part(index));
        alternatives.push(args.iter().zip(expected_args).enumerate().map(claim).collect());
        if commutes(op) {
            alternatives.push(args.iter().rev().zip(expected_args).enumerate().map(claim).collect());
        }
    }

    /// Sees through the waits that spills add, and through packing into a bit, a lane or half of a register.
    fn by_spill_code(&mut self, actual: Term, expected: Term, part: Part, alternatives: &mut Vec<Alternative>) {
        let [zero, ones] = [0, u32::MAX].map(|word| self.terms.constant(word));
        let (terms, spread) = (&*self.terms, self.terms.spread(expected));
        let in_lanes = |term, lanes| Claim::Equal(term, expected, Part { lanes, ..part });
        let count = |term| terms.constant_of(term).map(|count| count % 32);
        match terms.parts(actual) {
            (Op::Sync(_), &[token]) => alternatives.push(smallvec![in_lanes(token, part.lanes)]),
            (Op::Broadcast, &[value]) if spread == Spread::Uniform => alternatives.push(smallvec![in_lanes(value, 1)]),
            (Op::Rotate, &[value, by]) => {
                let keeps = |by: &u32| spread == Spread::Uniform || spread == Spread::Mirrored && by.is_multiple_of(8);
                let lanes = count(by).filter(keeps).map(|by| part.lanes.rotate_right(by));
                alternatives.extend(lanes.map(|lanes| smallvec![in_lanes(value, lanes)]));
            }
            (Op::Select, &[predicate, new, old]) if let Some(lanes) = fixed_lanes(terms, predicate) => {
                alternatives.push(smallvec![in_lanes(new, part.lanes & lanes), in_lanes(old, part.lanes & !lanes)]);
            }
            (Op::Alu(Alu::Asr), &[on_top, by]) if count(by) == Some(31) => {
                let shifted = match terms.parts(on_top) {
                    (Op::Alu(Alu::Shl), &[pack, by]) => count(by).map(|by| (pack, by)),
                    _ => None,
                };
                for (pack, by) in shifted.into_iter().chain([(on_top, 0)]) {
                    let bit = Claim::Equal(pack, expected, Part { bits: 1 << (31 - by), ..part });
                    alternatives.push(smallvec![bit, Claim::Mask(expected)]);
                }
            }
            // `old ^ ((old ^ new) & chosen)`
            (Op::Alu(Alu::Xor), _) if part.bits != u32::MAX => {
                let orders = |term, op| match terms.parts(term) {
                    (found, &[a, b]) if found == Op::Alu(op) => vec![(a, b), (b, a)],
                    _ => Vec::new(),
                };
                for (old, flips) in orders(actual, Alu::Xor) {
                    for (changes, chosen) in orders(flips, Alu::And) {
                        for (_, new) in orders(changes, Alu::Xor).into_iter().filter(|pair| pair.0 == old) {
                            alternatives.extend([(new, ones), (old, zero)].map(|(value, choice)| {
                                smallvec![in_lanes(value, part.lanes), Claim::Equal(chosen, choice, part)]
                            }));
                        }
                    }
                }
            }
            _ => {}
        }
    }

    /// What must hold before a cut, for a location to hold `expected` after it.
    fn across(&mut self, cut: u32, location: Location, expected: Term, part: Part) -> Option<Alternative> {
        let cut = &self.paths.cuts[cut as usize];
        let kept = self.terms.leaf(Op::Kept(location));
        let index = match self.terms.op(expected) {
            Op::Param { node, index } if node as usize == cut.node => Some(index as usize),
            _ => None,
        };
        let (callees, cut) = self.calls_before(cut, location, expected);
        let mut along = |arrivals: &[Arrival], otherwise: Term, part: Part| -> Option<Alternative> {
            let claim = |Arrival { locations, args }: &Arrival| {
                let expected = index.map_or(Some(otherwise), |index| args.get(index).copied())?;
                Some(Claim::Equal(locations.get(self.terms, location), expected, part))
            };
            arrivals.iter().map(claim).collect()
        };
        match (&cut.kind, index) {
            (CutKind::Function, None) => (expected == kept).then(Alternative::new),
            (CutKind::Start, _) => None,
            (CutKind::Join | CutKind::Function, _) => along(&cut.arrivals, expected, part),
            (CutKind::AfterCall(_), _) => {
                let mut claims = Alternative::new();
                for callee in callees {
                    claims.extend(along(&self.paths.returns[callee.as_u32() as usize], kept, WHOLE)?);
                }
                claims.extend(if index.is_none() { along(&cut.arrivals, expected, part)? } else { Alternative::new() });
                Some(claims)
            }
        }
    }

    /// The callees of the calls in a row, up to `last`, that a location and `expected` only pass through, and the cut of
    /// the first. With a claim for each call, code of a thousand calls would take gigabytes.
    fn calls_before(&self, last: &'a Cut, location: Location, expected: Term) -> (SmallVec<[FuncId; 4]>, &'a Cut) {
        let defines = |cut: &Cut| {
            let is_result = |alias| matches!(self.terms.op(alias), Op::Param { node, .. } if node as usize == cut.node);
            self.terms.aliases(expected).any(is_result)
        };
        let (mut callees, mut cut) = (SmallVec::new(), last);
        while let CutKind::AfterCall(callee) = cut.kind {
            callees.extend((!callees.contains(&callee)).then_some(callee));
            match cut.arrivals[0].locations.untouched_since(location).map(|index| &self.paths.cuts[index]) {
                Some(earlier @ Cut { kind: CutKind::AfterCall(_), .. }) if !defines(cut) && !defines(earlier) => {
                    cut = earlier
                }
                _ => break,
            }
        }
        (callees, cut)
    }

    fn mask(&self, term: Term) -> Option<Alternative> {
        use Alu::{And, AndBytes, Asr, Not, Or, OrBytes, Xor};
        let all = |terms: &[Term]| Some(terms.iter().map(|&term| Claim::Mask(term)).collect());
        match self.terms.parts(term) {
            (Op::Const(0 | u32::MAX) | Op::Undefined, _) => all(&[]),
            (Op::Alu(Asr), &[_, by]) if self.terms.constant_of(by).is_some_and(|by| by % 32 == 31) => all(&[]),
            (Op::Alu(Not | And | Or | Xor | AndBytes | OrBytes), args) | (Op::Select, [_, args @ ..]) => all(args),
            (Op::Param { node, index }, _) => {
                let arrivals = self.cuts.get(&(node as usize))?.iter().flat_map(|&cut| &self.paths.cuts[cut].arrivals);
                Some(arrivals.map(|arrival| Claim::Mask(arrival.args[index as usize])).collect())
            }
            _ => None,
        }
    }

    /// Follows the failure that got furthest to its end.
    fn explain(&self, goal: usize, source: &Source, name: &dyn Fn(Location) -> String) -> String {
        let chain = std::iter::successors(Some(goal), |&goal| self.goals[goal].cause.map(|(_, cause)| cause));
        let (mut last, mut reader, mut place) = (None, None, String::new());
        for goal in chain {
            if let Claim::Equal(actual, expected, _) = self.goals[goal].claim {
                match last.replace((actual, expected)).map(|(user, _)| (self.terms.op(user), user)) {
                    Some((Op::Arrived { location, .. }, _)) => place = format!(" in {}", name(location)),
                    Some((_, user)) => (reader, place) = (self.terms.word_of(user).or(reader), String::new()),
                    None => {}
                }
            }
        }
        let Some((actual, expected)) = last else { return String::new() };
        let reader = reader.map_or("it".into(), |word| format!("word {word}"));
        let expected = match source.names.get(&expected) {
            Some((function, reg)) => format!("{reg} of {function}"),
            None => format!("{:?}", self.terms.op(expected)),
        };
        let actual = match (self.terms.op(actual), self.terms.word_of(actual)) {
            (Op::Arrived { location, .. }, _) => format!("what {} held at first", name(location)),
            (op, Some(word)) => format!("{op:?} from word {word}"),
            (op, None) => format!("{op:?}"),
        };
        format!("{reader} needs {expected}{place}, and gets {actual}")
    }
}

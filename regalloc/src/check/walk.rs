//! Runs the words on terms, keeping the machine IR's control flow in step.
//!
//! The machine IR moves on when the words reach the start of a block, a branch, a call or a return. Each of its joins
//! is a cut, at whichever word the code has then reached, so no path is run twice. A branch of the machine IR that the
//! words lack is followed both ways.

use std::collections::hash_map::Entry;

use cranelift_entity::EntityRef;
use quadrille_mir::FuncId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::source::{Exit, Source, first_token, param};
use super::terms::{Location, Op, Term, Terms};
use super::{Checked, Decoder, Transfer};
use crate::BlockSize;

/// Stands for the next word, once a function has branched back or the program has ended.
const RETURNED: usize = usize::MAX;
/// Holds the address that a function has branched back to.
const RETURN_ADDRESS: Location = Location::MAX;

/// What each location holds, in terms of what arrived at a cut.
#[derive(Clone)]
pub struct Locations {
    cut: u32,
    written: FxHashMap<Location, Term>,
}

impl Locations {
    /// The cut that a location has been left alone since, unless it has been written.
    pub fn untouched_since(&self, location: Location) -> Option<usize> {
        (!self.written.contains_key(&location)).then_some(self.cut as usize)
    }

    pub fn get(&self, terms: &mut Terms, location: Location) -> Term {
        let arrived = Op::Arrived { cut: self.cut, location };
        self.written.get(&location).copied().unwrap_or_else(|| terms.leaf(arrived))
    }
}

#[derive(Clone)]
pub struct Machine<P> {
    locations: Locations,
    pub pending: P,
}

impl<P> Machine<P> {
    pub fn get(&self, terms: &mut Terms, location: Location) -> Term {
        self.locations.get(terms, location)
    }

    pub fn set(&mut self, location: Location, term: Term) {
        self.locations.written.insert(location, term);
    }
}

/// One way into a cut or out of a function, and what the machine IR passes along it.
pub struct Arrival {
    pub locations: Locations,
    pub args: Vec<Term>,
}

pub enum CutKind {
    Start,
    Join,
    Function,
    /// Its one arrival is the call, and it is passed what the callee returns.
    AfterCall(FuncId),
}

pub struct Cut {
    pub kind: CutKind,
    pub node: usize,
    pub arrivals: Vec<Arrival>,
}

/// A term of the words that must equal one of the machine IR.
pub struct Observation {
    pub what: &'static str,
    pub actual: Term,
    pub expected: Term,
}

#[derive(Default)]
pub struct Paths {
    pub cuts: Vec<Cut>,
    /// For each function.
    pub returns: Vec<Vec<Arrival>>,
    pub observations: Vec<Observation>,
}

#[derive(Clone)]
struct Path<P> {
    function: usize,
    word: usize,
    node: usize,
    /// No word has run for the node yet.
    is_new_node: bool,
    machine: Machine<P>,
}

struct Walker<'a, D: Decoder> {
    source: &'a Source,
    decoder: &'a D,
    terms: &'a mut Terms,
    /// The first word of each block, and then the end.
    starts: Vec<usize>,
    /// The node that starts at a word.
    hints: FxHashMap<usize, usize>,
    /// The first word of each function that has any.
    entries: FxHashMap<usize, usize>,
    /// By node and word.
    known: FxHashMap<(usize, usize), (usize, D::Pending)>,
    work: Vec<Path<D::Pending>>,
    paths: Paths,
}

pub fn walk<D: Decoder>(source: &Source, blocks: &[BlockSize], decoder: &D, terms: &mut Terms) -> Checked<Paths> {
    let (starts, (hints, entries, known, work, paths)) = (vec![0], Default::default());
    let mut walker = Walker { source, decoder, terms, starts, hints, entries, known, work, paths };
    walker.read_hints(blocks);
    walker.paths.returns.resize_with(source.entries.len(), Vec::new);

    let function = source.entries.len() - 1;
    let node = source.entries[function];
    let mut machine = walker.add_cut(CutKind::Start, node, D::Pending::default());
    (0..D::CHANNELS).for_each(|channel| machine.set(channel as Location, first_token(walker.terms)));
    decoder.start(walker.terms, &mut machine);
    walker.work.push(Path { function, word: 0, node, is_new_node: true, machine });
    while let Some(path) = walker.work.pop() {
        walker.follow(path).map_err(|error| format!("at word {}, {error}", walker.terms.word.unwrap_or(0)))?;
    }
    walker.terms.word = None;
    Ok(walker.paths)
}

impl<D: Decoder> Walker<'_, D> {
    /// Calls and branches split a block. Only its first part says that the machine IR has moved on.
    fn read_hints(&mut self, blocks: &[BlockSize]) {
        let (mut seen, mut start) = (FxHashSet::default(), 0);
        for block in blocks {
            let (node, function) = (self.source.node_of(block.source), block.source.0.index());
            let is_prologue = !self.entries.contains_key(&function) && self.source.nodes[node].is_join;
            self.entries.entry(function).or_insert(start);
            if !is_prologue && seen.insert(node) && block.words > 0 {
                self.hints.insert(start, node);
            }
            start += block.words as usize;
            self.starts.push(start);
        }
    }

    fn add_cut(&mut self, kind: CutKind, node: usize, pending: D::Pending) -> Machine<D::Pending> {
        let locations = Locations { cut: self.paths.cuts.len() as u32, written: FxHashMap::default() };
        self.paths.cuts.push(Cut { kind, node, arrivals: Vec::new() });
        Machine { locations, pending }
    }

    /// Ends a path at the cut for its node and word. The first to get there starts another.
    fn arrive(&mut self, kind: CutKind, path: Path<D::Pending>, args: Vec<Term>) -> Checked<()> {
        let Machine { locations, mut pending } = path.machine;
        self.decoder.settle(&mut pending)?;
        let cut = match self.known.entry((path.node, path.word)) {
            Entry::Occupied(known) if known.get().1 == pending => known.get().0,
            Entry::Occupied(_) => return Err("paths that meet leave the chip in different states".into()),
            Entry::Vacant(place) => {
                let cut = place.insert((self.paths.cuts.len(), pending.clone())).0;
                let machine = self.add_cut(kind, path.node, pending);
                self.work.push(Path { is_new_node: true, machine, ..path });
                cut
            }
        };
        self.paths.cuts[cut].arrivals.push(Arrival { locations, args });
        Ok(())
    }

    /// Moves the machine IR on to a node that is `sought`, while the words stand still. `None` if it meets a join.
    fn advance(
        &mut self,
        mut path: Path<D::Pending>,
        sought: impl Fn(&Path<D::Pending>) -> bool,
    ) -> Checked<Option<Path<D::Pending>>> {
        while !sought(&path) {
            path.is_new_node = true;
            match self.source.nodes[path.node].exit {
                Exit::Jump(node, ref args) if self.source.nodes[node].is_join => {
                    return self.arrive(CutKind::Join, Path { node, ..path }, args.clone()).map(|()| None);
                }
                Exit::Jump(node, _) => path.node = node,
                Exit::Branch { targets: [first, second], .. } => {
                    self.work.push(Path { node: second, ..path.clone() });
                    path.node = first;
                }
                _ => return Err("the code goes on where the machine IR calls or returns".into()),
            }
        }
        Ok(Some(path))
    }

    /// How the machine IR next leaves straight-line code.
    fn next_exit(source: &Source, mut node: usize) -> &Exit {
        loop {
            match source.nodes[node].exit {
                Exit::Jump(next, _) if !source.nodes[next].is_join => node = next,
                ref exit => return exit,
            }
        }
    }

    fn run(&mut self, machine: &mut Machine<D::Pending>, word: usize) -> Checked<Option<Transfer>> {
        if self.starts.last().is_none_or(|&end| word >= end) {
            return Err("the code runs past its end".into());
        }
        self.terms.word = Some(word as u32);
        self.decoder.run(self.terms, machine, word)
    }

    fn run_slots(&mut self, machine: &mut Machine<D::Pending>, mut slots: std::ops::Range<usize>) -> Checked<()> {
        slots.try_for_each(|word| self.run(machine, word)?.map_or(Ok(()), |_| Err("a delay slot branches".into())))
    }

    /// A branch may skip the first words of a block if its delay slots end with them. That is the same as leaving
    /// them out of the slots. Returns the start of the block, and how many it skips. They may be all of a block, if the
    /// machine IR's jumps from `node` lead there.
    fn landing(&self, target: usize, after_slots: usize, node: usize) -> Checked<(usize, usize)> {
        let is_copied = |start: &usize| {
            let skipped = target - start;
            let is_same = |index| self.decoder.is_same_word(start + index, after_slots - skipped + index);
            skipped <= D::DELAY_SLOTS && (0..skipped).all(is_same)
        };
        let is_on_the_way = |start: &usize| {
            let next =
                |&node: &usize| if let Exit::Jump(next, _) = self.source.nodes[node].exit { Some(next) } else { None };
            let mut way = std::iter::successors(Some(node), next).take(self.source.nodes.len());
            self.hints.get(start).is_some_and(|&hint| way.any(|node| node == hint))
        };
        let last_before =
            |word: usize| self.starts[..self.starts.partition_point(|&start| start < word)].last().copied();
        let whole = last_before(target).filter(is_copied).filter(is_on_the_way);
        let start = whole.or(last_before(target + 1).filter(is_copied)).filter(|_| self.starts.last() > Some(&target));
        let start =
            start.ok_or_else(|| format!("a branch to word {target} skips words that its delay slots have not run"))?;
        Ok((start, target - start))
    }

    fn follow(&mut self, mut path: Path<D::Pending>) -> Checked<()> {
        while path.word != RETURNED {
            if let Some(&node) = self.hints.get(&path.word) {
                let Some(moved) = self.advance(path, |path| path.node == node && path.is_new_node)? else {
                    return Ok(());
                };
                path = Path { is_new_node: false, ..moved };
            }
            let transfer = self.run(&mut path.machine, path.word)?;
            path.word += 1;
            if let Some(transfer) = transfer {
                self.transfer(&mut path, transfer)?;
            }
        }
        let source = self.source;
        let returned = self.advance(path, |path| matches!(source.nodes[path.node].exit, Exit::Return(_)))?;
        returned.map_or(Ok(()), |path| self.finish(path))
    }

    fn transfer(&mut self, path: &mut Path<D::Pending>, transfer: Transfer) -> Checked<()> {
        let after = path.word + D::DELAY_SLOTS;
        let exit = Self::next_exit(self.source, path.node);
        let node = match (transfer, exit) {
            (Transfer::Branch { all, .. }, Exit::Branch { all: is_all, targets, .. }) => {
                targets[usize::from(all != *is_all)]
            }
            (Transfer::Call(_), Exit::Call { callee, .. }) => self.source.entries[callee.index()],
            _ => path.node,
        };
        let (start, skipped) = match transfer {
            Transfer::Jump(target) | Transfer::Call(target) | Transfer::Branch { target, .. } => {
                self.landing(target, after, node)?
            }
            Transfer::Routine(_) => (after, 0),
            Transfer::Return(_) | Transfer::End => (RETURNED, 0),
        };
        if !matches!(transfer, Transfer::End) {
            self.run_slots(&mut path.machine, path.word..after - skipped)?;
        }
        let untaken = matches!(transfer, Transfer::Branch { .. }).then(|| path.machine.clone());
        self.decoder.take_branch(&mut path.machine.pending);
        path.word = start;
        match (transfer, exit) {
            (Transfer::Jump(_) | Transfer::End, _) => {}
            (Transfer::Routine(address), _) => {
                self.decoder.run_routine(self.terms, &mut path.machine, address, after)?
            }
            (Transfer::Return(address), _) => path.machine.set(RETURN_ADDRESS, address),
            (Transfer::Branch { predicate: actual, all, .. }, &Exit::Branch { predicate, all: is_all, targets })
                if let Some(machine) = untaken =>
            {
                // "In all lanes" is the opposite of "not, in any lane".
                let (expected, is_inverse) = (self.terms.is(predicate, all == is_all), usize::from(all != is_all));
                self.paths.observations.push(Observation { what: "a branch's condition", actual, expected });
                (path.node, path.is_new_node) = (node, true);
                let mut other = Path { word: after, node: targets[1 - is_inverse], machine, ..*path };
                self.run_slots(&mut other.machine, after - skipped..after)?;
                self.work.push(other);
            }
            (Transfer::Call(_), &Exit::Call { callee, ref args, next })
                if self.entries.get(&callee.index()) == Some(&start) =>
            {
                let mut args = args.clone();
                args.insert(D::CHANNELS, self.terms.leaf(Op::Address(after)));
                self.arrive(CutKind::Function, Path { function: callee.index(), node, ..path.clone() }, args)?;

                self.decoder.settle(&mut path.machine.pending)?;
                self.decoder.return_to(&mut path.machine.pending, after);
                let machine = self.add_cut(CutKind::AfterCall(callee), next, path.machine.pending.clone());
                let locations = std::mem::replace(&mut path.machine, machine).locations;
                self.paths.cuts[path.machine.locations.cut as usize].arrivals.push(Arrival { locations, args: vec![] });
                (path.word, path.node) = (after, next);
            }
            _ => return Err("the machine IR has no such branch or call here".into()),
        }
        Ok(())
    }

    fn finish(&mut self, mut path: Path<D::Pending>) -> Checked<()> {
        let Exit::Return(results) = &self.source.nodes[path.node].exit else { return Ok(()) };
        self.decoder.settle(&mut path.machine.pending)?;
        if path.function + 1 == self.source.entries.len() {
            for (channel, &expected) in (0..).zip(&results[..D::CHANNELS]) {
                let actual = path.machine.get(self.terms, channel);
                self.paths.observations.push(Observation { what: "an effect", actual, expected });
            }
        } else {
            let actual = path.machine.get(self.terms, RETURN_ADDRESS);
            let expected = param(self.terms, self.source.entries[path.function], D::CHANNELS);
            self.paths.observations.push(Observation { what: "a return address", actual, expected });
            self.paths.returns[path.function]
                .push(Arrival { locations: path.machine.locations, args: results.clone() });
        }
        Ok(())
    }
}

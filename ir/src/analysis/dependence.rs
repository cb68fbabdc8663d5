//! Which reads of a kernel may see something that the same launch stored.
//!
//! Another work-item's store counts only after a synchronization, and then only alias classes and offset ranges
//! can rule it out. A work-item's own store either comes earlier in the same round of every loop around both
//! accesses, or in an earlier round of one of those loops. For each case the difference of the two addresses is
//! bounded, after cancelling the terms that cannot have changed in between.

use cranelift_entity::{EntityRef, SecondaryMap};

use super::accesses::{Body, Touch};
use super::{CallGraph, Classes, Effects, Linear, Loop, Object, Range, Rounds, Term};
use crate::{Block, FuncId, Op, Query, Value};

/// A read is taken to see a store if the kernel has more stores than this, or it may alias more than this.
const MOST_STORES: usize = 4096;
const MOST_SUSPECTS: usize = 256;

pub(super) struct Site {
    pub inst: Value,
    pub block: Block,
    pub pointer: Value,
    pub touch: Touch,
    pub classes: Classes,
    pub object: Option<Object>,
    pub offset: Range,
    pub is_volatile: bool,
}

/// The classes that have been stored to before some point.
#[derive(Clone, Copy, Default, PartialEq)]
struct History {
    by_sites: Classes,
    /// By stores whose addresses say nothing: those of other work-items, and those in callees.
    by_others: Classes,
}

/// For each site, which are in reverse postorder, whether it may read something stored earlier.
pub(super) fn find_stale_loads(
    body: &Body,
    sites: &[Site],
    graph: &CallGraph,
    stored: &SecondaryMap<FuncId, Classes>,
) -> Vec<bool> {
    let histories = histories(body, sites, graph, stored);
    let stores: Vec<usize> = (0..sites.len()).filter(|&index| sites[index].touch.writes).collect();
    let is_suspect = |(site, history): (&Site, &History)| site.touch.reads && site.classes & history.by_sites != 0;
    let comparer = sites.iter().zip(&histories).any(is_suspect).then(|| Comparer::new(body, sites));
    let has_calls = graph.callees[body.id].iter().any(|&callee| stored[callee] != 0);
    let is_stale = |(index, (site, history)): (usize, (&Site, &History))| {
        let is_ordered = site.touch.writes || site.is_volatile;
        let others = if is_ordered { stored[body.id] } else { history.by_others };
        if !site.touch.reads || site.classes & (others | history.by_sites) == 0 {
            return false;
        }
        if stores.len() > MOST_STORES {
            return true;
        }
        let mut suspects = stores.iter().filter(|&&store| may_overlap(&sites[store], site));
        if site.classes & others != 0 {
            return has_calls || suspects.next().is_some();
        }
        let sees =
            |(count, &store)| count == MOST_SUSPECTS || comparer.as_ref().is_none_or(|c| c.may_see(index, store));
        suspects.enumerate().any(sees)
    };
    sites.iter().zip(&histories).enumerate().map(is_stale).collect()
}

fn may_overlap(a: &Site, b: &Site) -> bool {
    let ends_before = |a: &Site, b: &Site| i128::from(a.offset.max) + i128::from(a.touch.bytes) <= b.offset.min.into();
    let is_same_object = a.object.is_some() && a.object == b.object;
    a.classes & b.classes != 0 && !(is_same_object && (ends_before(a, b) || ends_before(b, a)))
}

/// The history just before each site.
fn histories(body: &Body, sites: &[Site], graph: &CallGraph, stored: &SecondaryMap<FuncId, Classes>) -> Vec<History> {
    let function = body.function;
    let mut before = vec![History::default(); sites.len()];
    let mut after = vec![History::default(); function.blocks.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        let mut next = 0;
        for &block in body.flow.cfg.order() {
            let mut history = History::default();
            for from in body.flow.cfg.predecessors(block) {
                history.by_sites |= after[from.index()].by_sites;
                history.by_others |= after[from.index()].by_others;
            }
            for &value in &function.blocks[block].body {
                let (inst, earlier) = (&function.values[value], history);
                while let Some(site) = sites.get(next).filter(|site| site.inst == value) {
                    before[next] = earlier;
                    history.by_sites |= if site.touch.writes { site.classes } else { 0 };
                    next += 1;
                }
                let effects = graph.of_inst(function, inst);
                history.by_others |= inst.op.callee().map_or(0, |callee| stored[callee]);
                history.by_others |= super::SHARED_CLASSES
                    & match inst.op {
                        _ if !effects.contains(Effects::SYNCHRONIZES) => 0,
                        Op::Barrier(_) | Op::SubGroup(_) => history.by_sites,
                        // Only by reading can a work-item learn that another has got past a store.
                        Op::Atomic(_) if !body.is_used[value.index()] => 0,
                        Op::Fence(_) | Op::Store { .. } | Op::Zero { .. } => 0,
                        _ => stored[body.id],
                    };
            }
            changed |= std::mem::replace(&mut after[block.index()], history) != history;
        }
    }
    before
}

/// Compares the addresses of one work-item.
struct Comparer<'a> {
    body: &'a Body<'a>,
    sites: &'a [Site],
    rounds: Rounds<'a>,
    addresses: Vec<Linear>,
}

impl<'a> Comparer<'a> {
    fn new(body: &'a Body<'a>, sites: &'a [Site]) -> Self {
        let rounds = Rounds::new(body.function, &body.flow, &body.ranges, body.pointer_bits);
        Self { body, sites, addresses: sites.iter().map(|site| rounds.sum(site.pointer)).collect(), rounds }
    }

    fn may_see(&self, load: usize, store: usize) -> bool {
        let loops = &self.body.flow.loops;
        let (load_block, store_block) = (self.sites[load].block, self.sites[store].block);
        let left = loops.enclosing(store_block).take_while(|&id| !loops.contains(id, load_block)).last();
        let mut shared = loops.enclosing(store_block).filter(|&id| loops.contains(id, load_block));
        !loops.is_reducible()
            || (self.precedes(store, load, left)
                && self.overlaps(load, store, self.difference(load, store, left, None)))
            || shared.any(|id| self.may_see_earlier_round(load, store, id))
    }

    /// Whether the load may follow the store with no new round of a loop that holds both. `left` is the outermost
    /// loop that holds the store alone.
    fn precedes(&self, store: usize, load: usize, left: Option<Loop>) -> bool {
        let Body { function, flow, .. } = self.body;
        let (from, to) = (self.sites[store].block, self.sites[load].block);
        if from == to {
            return store < load && self.sites[store].inst != self.sites[load].inst;
        }
        // A short search forward, which gives up on the safe side.
        let mut found = vec![left.map_or(from, |id| flow.loops[id].header)];
        for index in 0..32 {
            let Some(&block) = found.get(index) else { return false };
            for target in function.blocks[block].terminator.edges().iter().map(|edge| edge.target) {
                if flow.cfg.rank(block) < flow.cfg.rank(target) && flow.cfg.rank(target) <= flow.cfg.rank(to) {
                    if flow.dominators.dominates(target, to) {
                        return true;
                    } else if !found.contains(&target) {
                        found.push(target);
                    }
                }
            }
        }
        true
    }

    fn changes_in(&self, term: Term, id: Loop) -> bool {
        let block = match term {
            Term::Value(value) => self.rounds.homes.of(value),
            Term::Round(header) => header,
        };
        self.body.flow.loops.contains(id, block)
    }

    /// Bounds the load's address minus the store's, if the terms of a loop may have changed, and without `except`.
    fn difference(
        &self,
        load: usize,
        store: usize,
        changing: Option<Loop>,
        except: Option<Term>,
    ) -> Option<(i128, i128)> {
        let (ours, theirs) = (&self.addresses[load], &self.addresses[store]);
        let constant = i128::from(ours.constant) - i128::from(theirs.constant);
        let mut bounds = (constant, constant);
        for (own, other, sign, site) in [(ours, theirs, 1, load), (theirs, ours, -1, store)] {
            for &(term, factor) in own.terms.iter().filter(|&&(term, _)| Some(term) != except) {
                if other.factor(term) != factor || changing.is_some_and(|id| self.changes_in(term, id)) {
                    let (min, max) = self.bounds(term, self.sites[site].block)?;
                    let [a, b] = [min, max].map(|end| i128::from(end) * i128::from(factor) * sign);
                    bounds = (bounds.0.checked_add(a.min(b))?, bounds.1.checked_add(a.max(b))?);
                }
            }
        }
        let limit = 1 << (self.body.pointer_bits - 1);
        (-limit < bounds.0 && bounds.1 < limit).then_some(bounds)
    }

    fn bounds(&self, term: Term, block: Block) -> Option<(i64, i64)> {
        match term {
            Term::Round(header) => Some((0, i64::try_from(self.body.ranges.max_trip_count(header)? - 1).ok()?)),
            Term::Value(value) if self.body.function.type_of(value).space().is_some() => None,
            Term::Value(value) => Some(self.body.ranges.near(self.body.function, value, block)).map(|r| (r.min, r.max)),
        }
    }

    fn overlaps(&self, load: usize, store: usize, difference: Option<(i128, i128)>) -> bool {
        let bytes = |site: usize| i128::from(self.sites[site].touch.bytes);
        difference.is_none_or(|(min, max)| min < bytes(store) && max > -bytes(load))
    }

    fn may_see_earlier_round(&self, load: usize, store: usize, id: Loop) -> bool {
        let Body { flow, ranges, pointer_bits, .. } = self.body;
        let moves = |&(term, factor): &(Term, i64)| {
            let is_shared = self.addresses[store].factor(term) == factor;
            Some((term, self.stride(term, id).filter(|_| is_shared)?, i128::from(factor)))
        };
        let Some((term, (least, most), factor)) = self.addresses[load].terms.iter().find_map(moves) else {
            return self.overlaps(load, store, self.difference(load, store, Some(id), None));
        };
        // An address that wrapped around would have left its object first, which a valid kernel never does.
        let is_made_every_round = |site: usize| {
            flow.loops[id].latches.iter().all(|&latch| flow.dominators.dominates(self.sites[site].block, latch))
        };
        let travel = ranges
            .max_trip_count(flow.loops[id].header)
            .and_then(|trips| (most * factor).abs().checked_mul(trips.into()));
        let never_wraps = travel.is_some_and(|travel| travel < 1 << (pointer_bits - 1))
            || is_made_every_round(load)
            || is_made_every_round(store);
        let Some((min, max)) = self.difference(load, store, Some(id), Some(term)).filter(|_| never_wraps) else {
            return true;
        };
        let stride = least * factor;
        if least == most && min == max {
            // The rounds nearest to a match decide.
            let nearest = (-min).div_euclid(stride);
            let at = |rounds: i128| Some((min + rounds.max(1) * stride, min + rounds.max(1) * stride));
            return (nearest - 1..=nearest + 1).any(|rounds| self.overlaps(load, store, at(rounds)));
        }
        self.overlaps(load, store, Some(if stride > 0 { (min + stride, i128::MAX) } else { (i128::MIN, max + stride) }))
    }

    /// The nearest to zero and the farthest that a round of the loop moves the term, always in one direction.
    fn stride(&self, term: Term, id: Loop) -> Option<(i128, i128)> {
        let header = self.body.flow.loops[id].header;
        let param = match term {
            Term::Round(of) => return (of == header).then_some((1, 1)),
            Term::Value(param) => Some(param).filter(|&param| self.rounds.homes.of(param) == header)?,
        };
        let (_, step) = self.rounds.counter(param)?;
        let (&[(Term::Value(amount), factor)], 0) = (&step.terms[..], step.constant) else { return None };
        let range = self.body.ranges.near(self.body.function, amount, header);
        let is_size =
            matches!(self.body.function.values[amount].op, Op::Query(Query::GlobalSize | Query::NumGroups, _));
        let least = if is_size { range.min.max(1) } else { range.min };
        let (least, most) = (i128::from(least) * i128::from(factor), i128::from(range.max) * i128::from(factor));
        (range.min > 0 || is_size).then_some((least, most)).filter(|_| most.unsigned_abs() < 1 << 63)
    }
}

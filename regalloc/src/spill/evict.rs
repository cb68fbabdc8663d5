//! Chooses which values are in registers at each point.

use cranelift_entity::EntityRef;

use super::next_use::{FAR, NEVER, register_uses};
use super::packing::Packing;
use super::{Analysis, edges};
use crate::Cause;
use crate::lir::{Block, Chip, Function, Inst, Kind, Slot, Src};
use quadrille_mir::Reg;

/// A chance above this counts as certain.
const ALMOST_ALWAYS: f32 = 0.9;
/// A saved value that is used within this many instructions is likely to stay in its register until then.
const SOON: f32 = 200.0;
/// How many times cheaper than in memory a spill is in part of a register.
const BIT_OR_LANE_CHEAPNESS: u64 = 16;
const HALF_CHEAPNESS: u64 = 12;
/// Of a value that still has to be stored, and of one that does not.
const CHEAPNESS_BY_SAVED: [u64; 2] = [2, 3];
/// What leaving a loop or entering a cold block counts as.
const FAR_INSTRUCTIONS: u32 = 2000;

/// A value in a register.
#[derive(Clone, Copy)]
pub struct Resident {
    /// Its name in the input.
    pub value: Reg,
    /// The name of this copy.
    pub name: Reg,
    /// Its slot holds it too.
    pub saved: bool,
}

/// The residents at one end of a block, sorted by value.
#[derive(Clone, Default)]
pub struct State(pub Vec<Resident>);

impl State {
    pub fn get(&self, value: Reg) -> Option<&Resident> {
        self.0.binary_search_by_key(&value, |resident| resident.value).ok().map(|at| &self.0[at])
    }

    fn new(mut residents: Vec<Resident>) -> State {
        residents.sort_unstable_by_key(|resident| resident.value);
        State(residents)
    }
}

pub fn save<C: Chip>(web: usize, name: Reg, origin: u32) -> Inst<C> {
    Inst::new(Kind::Save(Slot::Web(web as u32)), &[Src::Reg(name)], &[], origin).because(Cause::Spill)
}

pub fn restore<C: Chip>(web: usize, name: Reg, origin: u32) -> Inst<C> {
    Inst::new(Kind::Restore(Slot::Web(web as u32)), &[], &[name], origin).because(Cause::Spill)
}

pub struct Evicted<C: Chip> {
    pub function: Function<C>,
    /// The input's name for each copy that the walk made.
    originals: Vec<Reg>,
}

impl<C: Chip> Evicted<C> {
    /// Marks the values whose stores cost as much as one where they are defined. Returns whether there are new ones.
    pub fn find_early_stores(&self, analysis: &Analysis<C>, early: &mut [bool]) -> bool {
        let mut stores = vec![(0, 0.0); early.len()];
        for block in &self.function.blocks {
            for inst in &block.insts {
                if let (Kind::Save(Slot::Web(web)), Some(name)) = (inst.kind, inst.uses().next())
                    && let Some(&value) = self.originals.get(name.index())
                    && analysis.webs.of(value) == web as usize
                {
                    stores[value.index()] = (stores[value.index()].0 + 1, stores[value.index()].1 + block.weight);
                }
            }
        }
        let mut any = false;
        for block in &analysis.function.blocks {
            for value in block.defs() {
                let (count, weight) = stores[value.index()];
                let pays = weight * ALMOST_ALWAYS > block.weight || count > 1 && weight >= block.weight * ALMOST_ALWAYS;
                any |= pays && !std::mem::replace(&mut early[value.index()], true);
            }
        }
        any
    }
}

/// Leaves at most `limit` values in registers.
pub fn evict<C: Chip>(analysis: &Analysis<C>, limit: u32, stored_early: &[bool]) -> Evicted<C> {
    let source = analysis.function;
    let mut walk = Walk {
        analysis,
        limit: limit as usize,
        stored_early,
        originals: source.regs.keys().collect(),
        out: Function { blocks: Vec::new(), regs: source.regs.clone(), flags: source.flags.clone() },
        exits: Vec::new(),
        residents: Vec::new(),
        places: vec![0; source.regs.len()],
        next: vec![NEVER; source.regs.len()],
        insts: Vec::new(),
    };
    let entries: Vec<(State, Vec<Reg>)> = (0..source.blocks.len()).map(|b| walk.block(b)).collect();
    for (b, (entry, passed)) in entries.iter().enumerate() {
        for &pred in source.blocks[b].preds.iter().filter(|&&pred| source.blocks[pred].succs.len() == 1) {
            edges::connect(analysis, &mut walk.out, (pred, &walk.exits[pred]), (b, entry), passed);
        }
    }
    Evicted { function: walk.out, originals: walk.originals }
}

struct Walk<'a, C: Chip> {
    analysis: &'a Analysis<'a, C>,
    limit: usize,
    stored_early: &'a [bool],
    originals: Vec<Reg>,
    out: Function<C>,
    exits: Vec<State>,
    residents: Vec<Resident>,
    /// Where each value is in `residents`, if it is there.
    places: Vec<u32>,
    /// The next use of each value, counted from the start of the block.
    next: Vec<u32>,
    insts: Vec<Inst<C>>,
}

/// A value that a block starts with, and how its earlier predecessors leave it.
struct Arrival {
    value: Reg,
    is_param: bool,
    distance: u32,
    eagerness: u64,
    /// The chance that it arrives in a register.
    resident: f32,
    saved: bool,
    /// Its name, if that is the same in every predecessor.
    name: Option<Reg>,
}

impl<C: Chip> Walk<'_, C> {
    /// How good a choice `value` is to evict, if it is next used in `distance` instructions.
    fn eagerness(&self, value: Reg, distance: u32, saved: bool) -> u64 {
        let cheapness = match self.analysis.packings[self.analysis.webs.of(value)] {
            Packing::Bit | Packing::Lane => BIT_OR_LANE_CHEAPNESS,
            Packing::Half => HALF_CHEAPNESS,
            Packing::Whole => 1,
        };
        let wait = distance % FAR + 1 + distance / FAR * FAR_INSTRUCTIONS;
        u64::from(wait) * cheapness * CHEAPNESS_BY_SAVED[usize::from(saved)]
    }

    fn arrival(&self, b: usize, i: usize, (value, distance): (Reg, u32)) -> Arrival {
        let Analysis { function, webs, undefined, .. } = self.analysis;
        let is_param = i < function.blocks[b].params.len();
        let (mut total, mut resident, mut clean) = (f32::MIN_POSITIVE, 0.0, 0.0);
        let mut names = None;
        for &pred in function.blocks[b].preds.iter().filter(|&&pred| pred < b) {
            let block = &function.blocks[pred];
            let source = block.terminator().srcs.get(i).filter(|_| is_param).and_then(|arg| arg.reg()).unwrap_or(value);
            let found = self.exits[pred].get(source);
            let name = found.map(|resident| resident.name);
            names = Some(name.filter(|_| names.is_none_or(|earlier| earlier == name)));
            if !undefined[source.index()] {
                total += block.weight;
                resident += found.map_or(0.0, |_| block.weight);
                let is_clean = found.is_none_or(|resident| resident.saved) && webs.of(source) == webs.of(value);
                clean += if is_clean { block.weight } else { 0.0 };
            }
        }
        let saved = clean / total > ALMOST_ALWAYS || is_param && self.stored_early[value.index()];
        let eagerness = self.eagerness(value, distance, !is_param || saved);
        Arrival { value, is_param, distance, eagerness, resident: resident / total, saved, name: names.flatten() }
    }

    /// Keeps the arrivals that start block `b` in registers.
    fn choose(&self, b: usize, arrivals: &mut Vec<Arrival>) {
        if let Some(peak) = self.analysis.loop_peaks[b] {
            // What must leave somewhere in the loop had better leave before it.
            arrivals.sort_by_key(|arrival| std::cmp::Reverse(arrival.eagerness));
            let mut excess = (peak as usize).saturating_sub(self.limit);
            let count = arrivals.len();
            arrivals.retain(|arrival| arrival.distance < FAR || arrival.resident > 0.0);
            excess = excess.saturating_sub(count - arrivals.len());
            let mut overflow = arrivals.len().saturating_sub(self.limit);
            arrivals.retain(|arrival| {
                let leaves = overflow > 0 || excess > 0 && arrival.distance >= FAR;
                overflow = overflow.saturating_sub(1);
                excess = excess.saturating_sub(usize::from(leaves));
                !leaves
            });
            for arrival in arrivals {
                arrival.saved |= excess > 0 && !arrival.is_param;
                arrival.saved &= !arrival.is_param || self.stored_early[arrival.value.index()];
                arrival.name = None;
            }
        } else {
            // Reloading on some paths pays only if the value is used before it would have to leave again.
            arrivals.retain(|arrival| {
                let soon = SOON * arrival.resident * if arrival.saved { 1.0 } else { 2.0 };
                arrival.resident > ALMOST_ALWAYS
                    || (arrival.distance as f32) < soon && arrival.resident > 1.0 - ALMOST_ALWAYS
            });
            if arrivals.len() > self.limit && self.analysis.function.blocks[b].preds.iter().all(|&p| self.jumps(p)) {
                arrivals.sort_by_key(|arrival| (arrival.resident <= ALMOST_ALWAYS, arrival.eagerness));
                arrivals.truncate(self.limit);
            }
        }
    }

    fn jumps(&self, b: usize) -> bool {
        self.analysis.function.blocks[b].succs.len() == 1
    }

    /// Rewrites block `b`. Returns its first state, and the value that each of its new parameters carries.
    fn block(&mut self, b: usize) -> (State, Vec<Reg>) {
        let source = &self.analysis.function.blocks[b];
        let entering = self.analysis.next_uses.at_entry[b].iter().enumerate();
        let mut arrivals: Vec<Arrival> = entering.map(|(i, &entry)| self.arrival(b, i, entry)).collect();
        self.choose(b, &mut arrivals);
        let (mut params, mut passed) = (Vec::new(), Vec::new());
        self.residents.clear();
        for Arrival { value, is_param, saved, name, .. } in arrivals {
            let name = name.filter(|_| !is_param).unwrap_or_else(|| {
                params.push(if is_param { value } else { self.rename(value) });
                passed.push(value);
                params[params.len() - 1]
            });
            self.admit(Resident { value, name, saved });
        }
        let entry = State::new(self.residents.clone());

        let mut later = Vec::new();
        self.analysis.next_uses.scan(self.analysis.function, b, &mut self.next, |next| later.push(next));
        self.drop_dead();
        self.insts.reserve(source.insts.len());
        for (i, inst) in (0..).zip(&source.insts) {
            self.inst(i, inst, &mut later);
        }
        self.exits.push(State::new(self.residents.clone()));
        let successors = source.succs.iter().flat_map(|&succ| &self.analysis.next_uses.at_entry[succ]);
        successors
            .map(|entry| entry.0)
            .chain(source.terminator().uses())
            .for_each(|reg| self.next[reg.index()] = NEVER);

        let insts = std::mem::take(&mut self.insts);
        let (succs, preds) = (source.succs.clone(), source.preds.clone());
        self.out.blocks.push(Block { params, insts, succs, preds, ..*source });
        (entry, passed)
    }

    fn rename(&mut self, value: Reg) -> Reg {
        self.originals.push(value);
        self.out.regs.push(self.out.regs[value])
    }

    fn resident(&self, value: Reg) -> Option<&Resident> {
        self.residents.get(self.places[value.index()] as usize).filter(|resident| resident.value == value)
    }

    fn admit(&mut self, resident: Resident) {
        self.places[resident.value.index()] = self.residents.len() as u32;
        self.residents.push(resident);
    }

    fn remove(&mut self, place: usize) -> Resident {
        let removed = self.residents.swap_remove(place);
        if let Some(moved) = self.residents.get(place) {
            self.places[moved.value.index()] = place as u32;
        }
        removed
    }

    fn drop_dead(&mut self) {
        for place in (0..self.residents.len()).rev() {
            if self.next[self.residents[place].value.index()] == NEVER {
                self.remove(place);
            }
        }
    }

    /// Records a value's next use, and frees its register if there is none.
    fn advance(&mut self, value: Reg, next: u32) {
        self.next[value.index()] = next;
        if next == NEVER && self.resident(value).is_some() {
            self.remove(self.places[value.index()] as usize);
        }
    }

    /// Evicts until `count` residents remain, sparing those that instruction `at` is about to read.
    fn shrink(&mut self, count: usize, at: u32, origin: u32) {
        while self.residents.len() > count {
            let choices = self.residents.iter().enumerate().filter_map(|(place, resident)| {
                let distance = self.next[resident.value.index()] - at;
                (distance > 0).then(|| (self.eagerness(resident.value, distance, resident.saved), place))
            });
            let Some((_, place)) = choices.max() else { return };
            let Resident { value, name, saved } = self.remove(place);
            if !saved {
                self.insts.push(save(self.analysis.webs.of(value), name, origin));
            }
        }
    }

    fn inst(&mut self, at: u32, source: &Inst<C>, later: &mut Vec<u32>) {
        if source.kind == Kind::Undefined {
            later.pop();
            return;
        }
        let mut inst = source.clone();
        for src in inst.srcs.iter_mut().filter(|_| source.kind != Kind::Jump) {
            let Src::Reg(value) = *src else { continue };
            let name = self.resident(value).map(|resident| resident.name).unwrap_or_else(|| {
                self.shrink(self.limit - 1, at, source.origin);
                let name = self.rename(value);
                self.insts.push(restore(self.analysis.webs.of(value), name, source.origin));
                self.admit(Resident { value, name, saved: true });
                name
            });
            *src = Src::Reg(name);
        }
        let first = later.len() - register_uses(source).count();
        register_uses(source).zip(later.drain(first..)).for_each(|(value, next)| self.advance(value, next));

        let taken = source.defs.len().max(self.analysis.budget.call_window(source) as usize);
        self.shrink(self.limit.saturating_sub(taken), at, source.origin);
        inst.paired &= self.insts.last().is_some_and(|last| last.cause != Cause::Spill);
        self.insts.push(inst);
        let first = later.len() - source.defs.len();
        for (&value, next) in source.defs.iter().zip(later.drain(first..)) {
            let saved = self.stored_early[value.index()];
            self.insts.extend(saved.then(|| save(self.analysis.webs.of(value), value, source.origin)));
            self.admit(Resident { value, name: value, saved });
            self.advance(value, next);
        }
    }
}

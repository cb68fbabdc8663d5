//! Removes loads of what is already in a value, and stores that change nothing or are overwritten unread.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Action, Location, Memory};
use crate::analysis::{Classes, Flow, Loop};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, Substitution};
use crate::{Block, Builder, Function, Value};

/// How many locations in memory that may change are remembered at once.
const MOST_KNOWN: usize = 64;

/// A scalar location and what it holds.
#[derive(Clone, Copy)]
struct Known {
    location: Location,
    value: Value,
    /// Tells apart the accesses from which this is known; it rises along any path.
    serial: u32,
}

struct Forwarder<'a> {
    memory: Memory<'a>,
    flow: &'a Flow,
    pointer_bits: u32,
    /// What has been loaded from memory that never changes, and where.
    fixed: FxHashMap<(Value, i64, u32), (Value, Block)>,
    known: Vec<Known>,
    serial: u32,
    /// The block's stores that nothing can have read yet.
    unread: Vec<(Location, Value)>,
    is_dead: SecondaryMap<Value, bool>,
    substitution: Substitution,
}

/// Returns whether anything changed.
pub fn forward_memory(function: &mut Function, scope: &Scope) -> bool {
    let flow = Flow::new(function);
    let memory = Memory::new(function, &flow, scope);
    let changes = memory.changes_by_loop(function, &flow);
    let (fixed, known, unread, is_dead, substitution) = Default::default();
    let pointer_bits = scope.pointer_bits();
    let mut forwarder =
        Forwarder { memory, flow: &flow, pointer_bits, fixed, known, serial: 0, unread, is_dead, substitution };
    let mut at_end = vec![Vec::<Known>::new(); function.blocks.len()];
    let mut unvisited: Vec<usize> = function.blocks.values().map(|data| data.terminator.edges().len()).collect();
    for &block in flow.dominators.preorder() {
        let (earlier, later): (SmallVec<[Block; 4]>, SmallVec<[Block; 4]>) =
            flow.cfg.predecessors(block).iter().copied().partition(|&from| flow.cfg.rank(from) < flow.cfg.rank(block));
        let changed = match flow.loops.headed_by(block) {
            _ if later.is_empty() => 0,
            Some(id) if flow.loops.is_reducible() => changes[id],
            _ => Classes::MAX,
        };
        let is_everywhere = |known: &&Known| {
            let has =
                |from: &Block| at_end[from.index()].binary_search_by_key(&known.serial, |known| known.serial).is_ok();
            known.location.classes & changed == 0 && earlier[1..].iter().all(has)
        };
        forwarder.known = earlier
            .first()
            .map_or(Vec::new(), |from| at_end[from.index()].iter().filter(is_everywhere).copied().collect());
        for from in earlier {
            unvisited[from.index()] -= 1;
            if unvisited[from.index()] == 0 {
                at_end[from.index()] = Vec::new();
            }
        }
        forwarder.visit(function, block);
        at_end[block.index()] = std::mem::take(&mut forwarder.known);
    }
    let changed = !forwarder.substitution.is_empty() || !forwarder.is_dead.is_empty();
    forwarder.substitution.apply(function);
    changed
}

impl Memory<'_> {
    pub fn changes_by_loop(&self, function: &Function, flow: &Flow) -> SecondaryMap<Loop, Classes> {
        let mut changes = SecondaryMap::new();
        for &block in flow.cfg.order() {
            if let Some(id) = flow.loops.innermost(block) {
                for &value in &function.blocks[block].body {
                    changes[id] |= self.action(function, &function.values[value]).changes();
                }
            }
        }
        for (id, data) in flow.loops.iter() {
            if let Some(parent) = data.parent {
                changes[parent] |= changes[id];
            }
        }
        changes
    }
}

impl Forwarder<'_> {
    fn visit(&mut self, function: &mut Function, block: Block) {
        let body = std::mem::take(&mut function.blocks[block].body);
        let mut builder = Builder::new(function, block);
        self.unread.clear();
        for value in body {
            builder.position = builder.function.values[value].position;
            match self.memory.action(builder.function, &builder.function.values[value]) {
                Action::Load(location) => self.load(&mut builder, value, location),
                Action::Store(location) => self.store(&mut builder, value, location),
                action => {
                    if let Action::Other { reads, changes } = action {
                        self.known.retain(|known| known.location.classes & changes == 0);
                        self.unread.retain(|(location, _)| location.classes & (reads | changes) == 0);
                    }
                    builder.function.blocks[block].body.push(value);
                }
            }
        }
        function.blocks[block].body.retain(|&value| !self.is_dead[value]);
    }

    fn look_up(&self, at: Location, block: Block) -> Option<Value> {
        let key = |location: &Location| (location.root, location.offset, location.bytes);
        if at.classes & self.memory.changing == 0 {
            return self
                .fixed
                .get(&key(&at))
                .filter(|(_, home)| self.flow.dominators.dominates(*home, block))
                .map(|found| found.0);
        }
        self.known.iter().rfind(|known| key(&known.location) == key(&at)).map(|known| known.value)
    }

    /// Notes each element, so that no vector outlives its block.
    fn remember(&mut self, builder: &mut Builder, whole: Location, value: Value) {
        for index in 0..whole.ty.width {
            let (location, value) = (whole.element(index), builder.element(value, index));
            if location.classes & self.memory.changing == 0 {
                self.fixed.insert((location.root, location.offset, location.bytes), (value, builder.block));
                continue;
            }
            if self.known.len() == MOST_KNOWN {
                self.known.drain(..MOST_KNOWN / 4);
            }
            self.serial += 1;
            self.known.push(Known { location, value, serial: self.serial });
        }
    }

    fn load(&mut self, builder: &mut Builder, load: Value, location: Location) {
        let found = (0..location.ty.width).map(|index| self.look_up(location.element(index), builder.block));
        if let Some(mut elements) = found.collect::<Option<SmallVec<[Value; 16]>>>() {
            for element in &mut elements {
                *element = builder.reinterpret(*element, location.ty.element(), self.pointer_bits);
            }
            return self.substitution.insert(load, builder.gather(&elements));
        }
        self.unread.retain(|(stored, _)| !stored.may_overlap(&location));
        builder.function.blocks[builder.block].body.push(load);
        self.remember(builder, location, load);
    }

    fn store(&mut self, builder: &mut Builder, store: Value, location: Location) {
        let value = self.substitution.resolve(builder.function.values[store].args[1]);
        if self.look_up(location, builder.block) == Some(value) {
            self.is_dead[store] = true;
            return;
        }
        self.unread.retain(|&(earlier, inst)| {
            let is_covered =
                earlier.root == location.root && location.offset <= earlier.offset && earlier.end() <= location.end();
            if is_covered {
                self.is_dead[inst] = true;
            }
            !is_covered
        });
        if self.unread.len() == MOST_KNOWN {
            self.unread.remove(0);
        }
        self.unread.push((location, store));
        self.known.retain(|known| !known.location.may_overlap(&location));
        self.remember(builder, location, value);
        builder.function.blocks[builder.block].body.push(store);
    }
}

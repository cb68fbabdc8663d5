//! The dependences within one region, with its values renumbered from zero.
//!
//! A node is an operation's index in source order, and every edge goes forwards. The operations of one lookup, and the
//! two of a product, are a sequence: its first waits for all that any of them needs, so it can always be finished.

use std::ops::Range;

use cranelift_entity::{EntityRef, SecondaryMap};

use quadrille_qpu_asm::v3d::tmu::Access;
use quadrille_qpu_asm::v3d::{self, Flags, Magic};

use crate::mir::Reg;
use crate::op::{Op, Order, Place, Work};
use crate::pairing::{Pairing, Unit};

pub const NONE: u32 = u32::MAX;
/// Words until the result of the special function unit can be read without a stall.
const SFU_LATENCY: u32 = 2;
/// Words from a seek of the second uniform stream until the first read.
const SEEK_LATENCY: u32 = 4;

pub struct Node {
    pub unit: Unit,
    /// It gains nothing from running before a reader is ready.
    pub is_lazy: bool,
    /// The lowest goes first.
    pub rank: i32,
    /// Predecessors that are not placed yet, and those among them that are not lazy.
    pub pending: u32,
    pub pending_eager: u32,
    /// The first word that it may be in, and the first where it would not wait.
    pub earliest: u32,
    pub unstalled: u32,
    /// The last node of the sequence that it starts, or itself.
    pub last: u32,
    height: u32,
    /// A load or the branch waits for it.
    is_urgent: bool,
    first_edge: u32,
}

pub struct Value {
    pub name: Reg,
    /// The operation that writes it, or `NONE`.
    pub def: u32,
    /// Those that are not placed yet.
    pub readers: u32,
    /// The latest of them, in [`Graph::reads`].
    pub last_read: u32,
    pub is_live_out: bool,
    /// It is live out, or conditional writes make it into a value that is.
    pub escapes: bool,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: u32,
    /// With 0 they may share a word. What is over 1 is only a wish.
    pub latency: u32,
    next: u32,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    /// Linked lists of each value's readers: the node, and the entry before.
    pub reads: Vec<(u32, u32)>,
    /// A linked list for each source.
    edges: Vec<Edge>,
    /// For each of the function's values, its number here, if the value of that number has its name.
    numbers: SecondaryMap<Reg, u32>,
    /// The node that takes the edges of the one being added.
    head: u32,
}

/// The accesses to one part of memory so far.
#[derive(Default)]
struct Accesses {
    store: Option<u32>,
    /// Where that is an atomic, its result.
    done: Option<u32>,
    loads: Vec<u32>,
}

impl Graph {
    pub fn succs(&self, node: u32) -> impl Iterator<Item = &Edge> {
        let first = self.edges.get(self.nodes[node as usize].first_edge as usize);
        std::iter::successors(first, |edge| self.edges.get(edge.next as usize))
    }

    /// Tells the successors of `node` that it is in word `now`, and `ready` of those that wait for nothing else.
    pub fn release(&mut self, node: u32, now: u32, mut ready: impl FnMut(u32, &[Node])) {
        let Node { first_edge: mut next, is_lazy, .. } = self.nodes[node as usize];
        while let Some(edge) = self.edges.get(next as usize) {
            let succ = &mut self.nodes[edge.to as usize];
            succ.earliest = succ.earliest.max(now + edge.latency.min(1));
            succ.unstalled = succ.unstalled.max(now + edge.latency);
            (succ.pending, succ.pending_eager) = (succ.pending - 1, succ.pending_eager - u32::from(!is_lazy));
            if succ.pending == 0 {
                ready(edge.to, &self.nodes);
            }
            next = edge.next;
        }
    }

    /// The nodes where `value` is live before them, in source order.
    pub fn life(&self, value: &Value) -> Range<usize> {
        let last_reader = self.reads.get(value.last_read as usize).map_or(0, |read| read.0 as usize + 1);
        value.def.wrapping_add(1) as usize..if value.is_live_out { self.nodes.len() + 1 } else { last_reader }
    }

    fn local(&self, name: Reg) -> Option<usize> {
        Some(self.numbers[name] as usize)
            .filter(|&number| self.values.get(number).is_some_and(|value| value.name == name))
    }

    fn renumber(&mut self, name: Reg, def: u32) -> Reg {
        Reg::new(self.local(name).unwrap_or_else(|| {
            self.numbers[name] = self.values.len() as u32;
            self.values.push(Value { name, def, readers: 0, last_read: NONE, is_live_out: false, escapes: false });
            self.values.len() - 1
        }))
    }

    fn depend(&mut self, from: impl Into<Option<u32>>, latency: u32) {
        let Some(from) = from.into().filter(|&from| from < self.head) else { return };
        self.add_edge(from, self.head, latency);
    }

    fn add_edge(&mut self, from: u32, to: u32, latency: u32) {
        let source = &mut self.nodes[from as usize];
        let (next, is_eager) = (std::mem::replace(&mut source.first_edge, self.edges.len() as u32), !source.is_lazy);
        self.edges.push(Edge { to, latency, next });
        let target = &mut self.nodes[to as usize];
        (target.pending, target.pending_eager) = (target.pending + 1, target.pending_eager + u32::from(is_eager));
    }

    /// Keeps the next node after the readers of a value so far, so that it can take that register without a copy.
    fn follow_readers(&mut self, value: usize) {
        let mut entry = self.values[value].last_read;
        while let Some(&(reader, before)) = self.reads.get(entry as usize) {
            self.depend(reader, 0);
            entry = before;
        }
    }

    /// `becomes` has the loop parameter that each value is passed back to.
    pub fn build(&mut self, ops: &mut [Op], pairing: &mut Pairing, becomes: &SecondaryMap<Reg, Option<Reg>>) {
        self.nodes.clear();
        self.values.clear();
        self.reads.clear();
        self.edges.clear();
        let (mut setter, mut generation, mut stream, mut wait) = (None, 0, None, None);
        // By the parity of a generation of flags, its last setter and its readers.
        let mut flags: [(Option<u32>, Vec<u32>); 2] = Default::default();
        let mut memories: [Accesses; 2] = Default::default();
        for n in 0..ops.len() as u32 {
            let follows = n > 0 && continues(&ops[n as usize - 1]);
            self.add_node(n, &ops[n as usize], follows, pairing);
            self.add_values(n, ops, becomes);
            let op = &ops[n as usize];
            if let Flags::If(_) = op.flags {
                let (last_setter, readers) = &mut flags[op.generation as usize % 2];
                self.depend(*last_setter, 1);
                readers.push(n);
            } else if op.sets_flags() {
                generation += usize::from(matches!(op.flags, Flags::Push(_)));
                self.depend(setter.replace(n), 1);
                flags[generation % 2].0 = setter;
                flags[generation % 2].1.drain(..).for_each(|reader| self.depend(reader, 0));
            }
            if let Some((lookup, order)) = op.lookup {
                self.add_lookup(n, lookup.access, order, wait, &mut memories[usize::from(order == Order::Frame)]);
                self.nodes[n as usize].is_urgent = lookup.result_words() > 0;
            } else if op.work == Work::Result {
                self.depend(n - 1, 1);
            } else if op.work == Work::Alu(v3d::Op::TmuWt) {
                [memories[0].store, memories[1].store, wait.replace(n)]
                    .into_iter()
                    .for_each(|from| self.depend(from, 1));
            } else if op.work == Work::Stream || op.dest == Place::Unit(Magic::UnifA) {
                let after_seek = stream.is_some_and(|last| ops[last as usize].work != Work::Stream);
                self.depend(stream.replace(n), if after_seek { SEEK_LATENCY } else { 1 });
                memories[0].loads.push(n);
            }
        }
    }

    fn add_node(&mut self, n: u32, op: &Op, follows: bool, pairing: &mut Pairing) {
        let reads_nothing = op.values().next().is_none() && op.flags == Flags::None && op.dest.value().is_some();
        self.nodes.push(Node {
            unit: pairing.unit(op),
            is_lazy: op.work == Work::Broadcast || reads_nothing && op.work != Work::Result,
            rank: 0,
            pending: 0,
            pending_eager: 0,
            earliest: 0,
            unstalled: 0,
            last: n,
            height: 0,
            is_urgent: false,
            first_edge: NONE,
        });
        if follows {
            self.add_edge(n - 1, n, 1);
            self.nodes[self.head as usize].last = n;
        } else {
            self.head = n;
        }
    }

    fn add_values(&mut self, n: u32, ops: &mut [Op], becomes: &SecondaryMap<Reg, Option<Reg>>) {
        let mut op = ops[n as usize];
        let overwritten = op.old.or(op.dest.value().and_then(|value| becomes[value]));
        if let Some(value) = overwritten.and_then(|name| self.local(name)) {
            self.follow_readers(value);
        }
        for input in &mut op.inputs {
            *input = input.value().map_or(*input, |name| Place::Value(self.renumber(name, NONE)));
        }
        op.old = op.old.map(|name| self.renumber(name, NONE));
        for number in op.values() {
            let value = &mut self.values[number.index()];
            self.reads.push((n, std::mem::replace(&mut value.last_read, self.reads.len() as u32)));
            value.readers += 1;
            let def = value.def;
            self.depend(def, if ops.get(def as usize).is_some_and(Op::uses_sfu) { SFU_LATENCY } else { 1 });
        }
        op.dest = op.dest.value().map_or(op.dest, |name| Place::Value(self.renumber(name, n)));
        ops[n as usize] = op;
    }

    fn add_lookup(&mut self, n: u32, access: Access, order: Order, wait: Option<u32>, memory: &mut Accesses) {
        self.depend(wait.filter(|_| order != Order::Early), 1);
        if access == Access::Load {
            self.depend(memory.done.filter(|_| order == Order::Program), 1);
            memory.loads.push(n);
        } else {
            self.depend(memory.store.replace(n), 1);
            memory.done = Some(n + u32::from(access != Access::Store));
            memory.loads.drain(..).for_each(|load| self.depend(load, 1));
        }
    }

    /// Ranks the nodes: what loads and the branch wait for comes first, and otherwise source order, but for chains that would be late.
    pub fn rank(&mut self, ops: &[Op], branches: bool, is_live_out: impl Fn(Reg) -> bool) {
        for value in &mut self.values {
            value.is_live_out = is_live_out(value.name);
            value.escapes = value.is_live_out;
        }
        for (old, new) in ops.iter().rev().filter_map(|op| op.old.zip(op.dest.value())) {
            self.values[old.index()].escapes |= self.values[new.index()].escapes;
        }
        if let Some(test) = ops.iter().rposition(Op::sets_flags).filter(|_| branches) {
            self.nodes[test].is_urgent = true;
        }
        for node in (0..self.nodes.len()).rev() {
            let longer = |(height, is_urgent): (u32, bool), edge: &Edge| {
                let succ = &self.nodes[edge.to as usize];
                (height.max(succ.height + edge.latency), is_urgent || succ.is_urgent)
            };
            let found = self.succs(node as u32).fold((0, self.nodes[node].is_urgent), longer);
            (self.nodes[node].height, self.nodes[node].is_urgent) = found;
        }
        let [add, mul, either, signals] = self.unit_counts();
        let longest = self.nodes.iter().map(|node| node.height + 1).max().unwrap_or(1);
        let words = [add, mul, (add + mul + either).div_ceil(2), signals].into_iter().fold(longest, u32::max);
        let count = self.nodes.len() as i32;
        for (position, node) in (0..).zip(&mut self.nodes) {
            let deadline = u64::from(words - 1 - node.height) * count as u64 / u64::from(words);
            node.rank = position.min(deadline as i32) - if node.is_urgent { count } else { 0 };
        }
    }

    /// How many nodes there are for each [`Unit`].
    pub fn unit_counts(&self) -> [u32; 4] {
        let mut counts = [0; 4];
        self.nodes.iter().for_each(|node| counts[node.unit as usize] += 1);
        counts
    }
}

/// Whether the next operation is of the same sequence.
pub fn continues(op: &Op) -> bool {
    op.dest == Place::Unit(Magic::TmuD) || op.work == Work::Alu(v3d::Op::MulTop)
}

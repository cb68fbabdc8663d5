//! The dependences within one block, with its values renumbered from zero.

use cranelift_entity::EntityRef;
use quadrille_qpu_asm::BRANCH_DELAY_SLOTS;
use quadrille_qpu_asm::hazard::Units;
use smallvec::SmallVec;

use crate::lir::{Block, Function, Inst, Kind, Needs, Own, Sink, Src, Sync, TESTS, Unit};
use crate::mir::Reg;
use crate::timing::{DMA_LATENCY, TMU_LATENCY, latency};

/// A branch's flags come this long before the end of the block when its delay slots are full.
const BRANCH_LEAD: u32 = BRANCH_DELAY_SLOTS as u32 + 1;
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// Gains nothing from running before its consumer is ready.
    Lazy,
    UniformRead,
    TmuRequest,
    TmuResult,
    SfuRequest,
    SfuResult,
}

pub struct Node {
    pub role: Role,
    pub unit: Unit,
    /// Distinct values. The first `ported` go through read ports.
    pub reads: SmallVec<[u32; 4]>,
    pub ported: u8,
    /// How many values it defines that need a register.
    pub defines: u8,
    pub small: Option<u32>,
    /// Reads of the lane number, the uniform stream and large constants.
    pub other_ports: u8,
    pub flags: u32,
    /// The flags that its own are computed from.
    pub prefix: u32,
    /// The value whose register its result should take over.
    pub overwrites: u32,
    pub height: u32,
    /// The node that takes a request's result.
    pub result: u32,
}

#[derive(Clone, Copy)]
pub struct Value {
    /// The defining node, or `NONE`.
    pub def: u32,
    pub readers: u32,
    pub live_out: bool,
    /// The last reader so far in source order, as an index into the builder's list.
    last_read: u32,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub latency: u32,
    /// The later node needs the earlier one's work, rather than just coming after it.
    pub feeds: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
    /// Edges sorted by their target, then by their source, each with where a node's run starts.
    incoming: (Vec<Edge>, Vec<u32>),
    outgoing: (Vec<Edge>, Vec<u32>),
    /// Values defined elsewhere and read here.
    pub live_in: u32,
    /// For each of the function's values, the block that it was last seen in and its number there.
    numbers: Vec<(u32, u32)>,
    block: u32,
    /// For each of the function's values, the loop parameter that it is passed back to.
    becomes: Vec<Option<Reg>>,
    /// Linked lists of each value's readers: the node, and the entry before.
    read_lists: Vec<(u32, u32)>,
}

impl Role {
    fn of(inst: &Inst) -> Role {
        match (inst.kind, inst.form.sink) {
            (_, Sink::Tmu(_)) => Role::TmuRequest,
            (_, Sink::Sfu(_)) => Role::SfuRequest,
            (Kind::Chip(Own::TmuResult(_)), _) => Role::TmuResult,
            (Kind::Chip(Own::SfuResult), _) => Role::SfuResult,
            (Kind::Chip(Own::Sync(Sync::StoreWait | Sync::LoadWait)) | Kind::Undefined, _) => Role::Lazy,
            (Kind::Alu(_), Sink::None) if inst.uses_stream() => Role::UniformRead,
            (Kind::Alu(_), Sink::None) if inst.uses().next().is_none() => Role::Lazy,
            _ => Role::Plain,
        }
    }

    pub fn is_lazy(self) -> bool {
        matches!(self, Role::Lazy | Role::UniformRead | Role::TmuResult)
    }
}

/// Nothing moves across these: a call has the TMUs to itself, and the mutex is held as briefly as it was written.
fn is_barrier(kind: Kind) -> bool {
    matches!(kind, Kind::Call(_) | Kind::Enter | Kind::Jump | Kind::Branch { .. } | Kind::Return)
        || matches!(kind, Kind::Chip(Own::CallRoutine | Own::Sync(Sync::Acquire | Sync::Release)))
}

fn uses_vpm(kind: Kind) -> bool {
    use Own::{DmaLoad, DmaStore, Sync, VpmRead, VpmWrite};
    matches!(kind, Kind::Chip(VpmWrite | VpmRead | DmaStore | DmaLoad | Sync(_)) | Kind::Save(_) | Kind::Restore(_))
}

impl Graph {
    pub fn new(function: &Function) -> Graph {
        let mut becomes = vec![None; function.regs.len()];
        for (b, header) in function.blocks.iter().enumerate() {
            for jump in header.preds.iter().filter(|&&pred| pred >= b).map(|&pred| function.blocks[pred].terminator()) {
                jump.uses().zip(&header.params).for_each(|(arg, &param)| becomes[arg.index()] = Some(param));
            }
        }
        let longest = function.blocks.iter().map(|block| block.insts.len()).max().unwrap_or(0);
        Graph {
            nodes: Vec::with_capacity(longest),
            values: Vec::with_capacity(2 * longest),
            incoming: (Vec::with_capacity(3 * longest), Vec::with_capacity(longest + 1)),
            read_lists: Vec::with_capacity(2 * longest),
            numbers: vec![(NONE, 0); function.regs.len()],
            becomes,
            ..Graph::default()
        }
    }

    pub fn preds(&self, node: u32) -> &[Edge] {
        let (edges, starts) = &self.incoming;
        &edges[starts[node as usize] as usize..starts[node as usize + 1] as usize]
    }

    pub fn succs(&self, node: u32) -> &[Edge] {
        let (edges, starts) = &self.outgoing;
        &edges[starts[node as usize] as usize..starts[node as usize + 1] as usize]
    }

    fn local(&self, reg: Reg) -> Option<u32> {
        let (block, number) = self.numbers[reg.index()];
        (block == self.block).then_some(number)
    }

    fn add_value(&mut self, reg: Reg, def: u32) -> u32 {
        self.numbers[reg.index()] = (self.block, self.values.len() as u32);
        self.values.push(Value { def, readers: 0, live_out: false, last_read: NONE });
        self.live_in += u32::from(def == NONE);
        self.values.len() as u32 - 1
    }

    fn depend(&mut self, from: u32, latency: u32) {
        self.add_edge(from, latency, false);
    }

    fn add_edge(&mut self, from: u32, latency: u32, feeds: bool) {
        let to = self.nodes.len() as u32;
        if from != NONE && from != to {
            self.incoming.0.push(Edge { from, to, latency, feeds });
        }
    }

    /// Rebuilds the graph for block `b`. Returns how many of `live_out` pass through it untouched.
    pub fn build(&mut self, function: &Function, b: usize, live_out: &[u32]) -> u32 {
        let block = &function.blocks[b];
        (self.block, self.live_in) = (b as u32, 0);
        self.nodes.clear();
        self.values.clear();
        self.read_lists.clear();
        self.incoming.0.clear();
        self.incoming.1.clear();
        self.add_nodes(function, block);
        let mut through = 0;
        for &reg in live_out {
            match self.local(Reg::new(reg as usize)) {
                Some(value) => self.values[value as usize].live_out = true,
                None => through += 1,
            }
        }
        self.index_outgoing();
        self.set_heights(block);
        through
    }

    fn add_nodes(&mut self, function: &Function, block: &Block) {
        let (mut barrier, mut vpm, mut stream) = (NONE, NONE, NONE);
        // These must have their data before a later store can change it.
        let mut loads = Vec::new();
        for (n, inst) in (0u32..).zip(&block.insts) {
            self.incoming.1.push(self.incoming.0.len() as u32);
            let node = self.node(function, inst);
            if is_barrier(inst.kind) {
                (barrier.wrapping_add(1)..n).for_each(|earlier| self.depend(earlier, 0));
            }
            self.depend(barrier, 0);
            if is_barrier(inst.kind) {
                barrier = n;
            } else if uses_vpm(inst.kind) {
                let after_dma = (block.insts.get(vpm as usize))
                    .is_some_and(|last| matches!(last.kind, Kind::Chip(Own::DmaStore | Own::DmaLoad)));
                self.add_edge(vpm, if after_dma && node.role == Role::Lazy { DMA_LATENCY } else { 1 }, true);
                vpm = n;
            } else if inst.uses_stream() {
                let after_seek = block.insts.get(stream as usize).is_some_and(|last| last.form.sink != Sink::None);
                self.depend(stream, if after_seek { latency(Units::UNIFORMS, Units::UNIFORMS) } else { 1 });
                stream = n;
            }
            if inst.kind == Kind::Chip(Own::DmaStore) {
                loads.drain(..).for_each(|load| self.depend(load, 0));
            } else if node.role == Role::TmuResult || inst.uses_stream() {
                loads.push(n);
            }
            self.overwritten(inst).into_iter().for_each(|reg| self.follow_readers(reg));
            inst.defs.iter().for_each(|&def| _ = self.add_value(def, n));
            self.nodes.push(node);
        }
        self.incoming.1.push(self.incoming.0.len() as u32);
        for (n, inst) in block.insts.iter().enumerate() {
            self.nodes[n].overwrites = self.overwritten(inst).and_then(|reg| self.local(reg)).unwrap_or(NONE);
            // A uniform with one reader is read by that reader, and takes no ALU.
            let value = inst.defs.first().and_then(|&def| self.local(def)).map(|value| self.values[value as usize]);
            if self.nodes[n].role == Role::UniformRead && value.is_some_and(|value| value.readers == 1) {
                self.nodes[n].unit = Unit::Neither;
            }
        }
    }

    fn overwritten(&self, inst: &Inst) -> Option<Reg> {
        inst.old().or(self.becomes[inst.defs.first()?.index()])
    }

    /// Keeps the next node after the earlier readers of `reg`, so that it can take that register without a copy.
    fn follow_readers(&mut self, reg: Reg) {
        let Some(value) = self.local(reg) else { return };
        let mut entry = std::mem::replace(&mut self.values[value as usize].last_read, NONE);
        while let Some(&(reader, before)) = self.read_lists.get(entry as usize) {
            self.depend(reader, 0);
            entry = before;
        }
    }

    fn node(&mut self, function: &Function, inst: &Inst) -> Node {
        let n = self.nodes.len() as u32;
        let role = Role::of(inst);
        let mut node = Node {
            role,
            unit: inst.unit(),
            reads: SmallVec::new(),
            ported: 0,
            defines: if inst.form.sink == Sink::None { inst.defs.len() as u8 } else { 0 },
            small: (inst.kind == Kind::Rotate).then_some(NONE - 16),
            other_ports: 0,
            flags: inst.guard.map_or(NONE, |guard| guard.flags),
            prefix: inst.guard.and_then(|guard| function.flags[guard.flags as usize].prefix).unwrap_or(NONE),
            overwrites: NONE,
            height: 0,
            result: NONE,
        };
        for (i, &src) in inst.srcs.iter().enumerate() {
            let ported = i < inst.inputs().len();
            match src {
                Src::Reg(reg) => {
                    let number = self.local(reg).unwrap_or_else(|| self.add_value(reg, NONE));
                    let Value { def, last_read, .. } = self.values[number as usize];
                    if matches!(role, Role::TmuResult | Role::SfuResult) {
                        self.nodes[def as usize].result = n;
                        // The result's node takes no slot, so its reader comes one later.
                        let wait =
                            if role == Role::TmuResult { TMU_LATENCY } else { latency(Units::SFU, Units::R4) - 1 };
                        self.depend(def, wait);
                    } else if self.read_lists.get(last_read as usize).is_none_or(|&(reader, _)| reader != n) {
                        // Unpacking reads a file, and rotating cannot follow the write at once.
                        let slow = inst.form.unpack.is_some_and(|(input, _)| usize::from(input) == i)
                            || i == 0 && inst.rotates();
                        self.add_edge(def, 1 + u32::from(slow), true);
                        node.reads.push(number);
                        node.ported += u8::from(ported);
                        self.values[number as usize].readers += 1;
                        self.values[number as usize].last_read = self.read_lists.len() as u32;
                        self.read_lists.push((n, last_read));
                    }
                }
                Src::Const(value) if ported && src.is_small() => node.small = Some(value),
                Src::None => {}
                _ => node.other_ports += u8::from(ported),
            }
        }
        node
    }

    fn index_outgoing(&mut self) {
        let (edges, starts) = &mut self.outgoing;
        starts.clear();
        starts.resize(self.nodes.len() + 2, 0);
        self.incoming.0.iter().for_each(|edge| starts[edge.from as usize + 2] += 1);
        (1..starts.len()).for_each(|i| starts[i] += starts[i - 1]);
        edges.clone_from(&self.incoming.0);
        for edge in &self.incoming.0 {
            edges[starts[edge.from as usize + 1] as usize] = *edge;
            starts[edge.from as usize + 1] += 1;
        }
    }

    fn set_heights(&mut self, block: &Block) {
        let last = block.terminator();
        for reg in last.srcs.iter().skip(TESTS).filter(|_| last.guard.is_some()).filter_map(|src| src.reg()) {
            let def = self.local(reg).map_or(NONE, |value| self.values[value as usize].def);
            if let Some(node) = self.nodes.get_mut(def as usize) {
                node.height = BRANCH_LEAD + 1;
            }
        }
        for &Edge { from, to, latency, .. } in self.incoming.0.iter().rev() {
            let height = self.nodes[to as usize].height + latency;
            self.nodes[from as usize].height = self.nodes[from as usize].height.max(height);
        }
    }

    /// An order that finishes each result before it starts the next, which undoes any interleaving.
    pub fn depth_first(&self) -> Vec<u32> {
        let mut order = Vec::with_capacity(self.nodes.len());
        let mut seen = vec![false; self.nodes.len()];
        let mut stack: Vec<(u32, usize)> = Vec::new();
        let is_root = |node: u32| self.nodes[node as usize].defines == 0 && self.nodes[node as usize].result == NONE;
        for root in (0..self.nodes.len() as u32).filter(|&node| is_root(node) || self.succs(node).is_empty()) {
            if !std::mem::replace(&mut seen[root as usize], true) {
                stack.push((root, 0));
            }
            while let Some((node, next)) = stack.pop() {
                let Some(edge) = self.preds(node).get(next) else {
                    order.push(node);
                    continue;
                };
                stack.push((node, next + 1));
                if !std::mem::replace(&mut seen[edge.from as usize], true) {
                    stack.push((edge.from, 0));
                }
            }
        }
        order
    }

    /// The most values that are live at once in `order`.
    pub fn peak(&self, order: impl Iterator<Item = u32>) -> u32 {
        let mut readers: Vec<u32> = self.values.iter().map(|value| value.readers + u32::from(value.live_out)).collect();
        let (mut live, mut peak) = (self.live_in, self.live_in);
        for node in order.map(|node| &self.nodes[node as usize]) {
            for &value in &node.reads {
                readers[value as usize] -= 1;
                live -= u32::from(readers[value as usize] == 0);
            }
            live += u32::from(node.defines);
            peak = peak.max(live);
        }
        peak
    }
}

//! The list scheduler's state and its choice of the next instruction.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use quadrille_qpu_asm::hazard::MAX_TMU_REQUESTS;

use super::graph::{Edge, Graph, NONE, Node, Role, Value};
use crate::lir::Unit;

/// How many ready nodes are weighed for each word. The others wait in order of priority.
const CANDIDATES: usize = 20;
/// How far ahead of a guiding order a node may start a new value, and how far a TMU request may.
const GUIDE_WINDOW: i32 = 10;
const GUIDE_REQUEST_WINDOW: i32 = 200;
/// A value this many words old is assumed to be in an accumulator.
const FRESH: u32 = 3;
/// A node with more predecessors than this is not searched for lazy ones.
const FEW_PREDS: usize = 8;
/// A chain that is within this many words of setting the block's length is hurried.
const CRITICAL_MARGIN: u32 = 6;
/// One for each file.
const READ_PORTS: u32 = 2;

// A node's score is its priority, in slots, with these gains and losses.
/// For each word that it is into the critical margin.
const CRITICAL_GAIN: i32 = 3;
/// For taking r4 or a uniform as it comes, which saves a copy.
const DIRECT_READ_GAIN: i32 = 8;
/// For reading an accumulator, and for freeing it too.
const FRESH_READ_GAIN: i32 = 2;
const FRESH_KILL_GAIN: i32 = 4;
const KEPT_FLAGS_GAIN: i32 = 4;
/// For reading what was just written to a file, which cannot be read yet: probably, and certainly.
const LIKELY_STALL_LOSS: i32 = 3;
const STALL_LOSS: i32 = 8;
/// For a pair that needs a read port more than there are.
const EXCESS_PORT_LOSS: i32 = 6;

#[derive(Clone, Copy)]
pub struct Placed {
    pub node: u32,
    pub paired: bool,
    pub tmu: u8,
}

/// Later is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// It would need a register that is not there.
    Crowding,
    /// It would take an ALU, where after the TMU results it may take nothing.
    Wasteful,
    Stalled,
    /// It would be cheaper later.
    Premature,
    Ready,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    priority: i32,
    /// Predecessors that are not placed yet, and those among them that are not lazy.
    pending: u32,
    pending_eager: u32,
    earliest: u32,
    /// The word it was placed in, from 1.
    time: u32,
    tmu: u8,
}

/// Counts the nodes in this block that write under one set of flags.
#[derive(Clone, Copy, Default)]
struct Users {
    unready: u32,
    unplaced: u32,
}

type Queue = BinaryHeap<(i32, Reverse<u32>)>;

#[derive(Default)]
pub struct Scheduler {
    progress: Vec<Progress>,
    /// For each value, its readers that are not placed yet, and one more if it is live out.
    readers: Vec<u32>,
    /// For each set of flags.
    users: Vec<Users>,
    active: Vec<u32>,
    waiting: Queue,
    requests: Queue,
    /// The nodes that take each TMU's outstanding results.
    outstanding: [VecDeque<u32>; 2],
    /// How many of them may be used.
    tmus: usize,
    last_tmu: usize,
    sfu_result: Option<u32>,
    /// The node whose result is in r4.
    in_r4: u32,
    /// A uniform read that its one reader has yet to follow.
    unread_uniform: Option<u32>,
    flags: u32,
    now: u32,
    /// The nodes that are not placed yet, by [`Unit`].
    left: [u32; 5],
    live: u32,
    limit: u32,
    /// With a guide, the priority of its first node that is not placed yet.
    frontier: Option<i32>,
    placed: Vec<Placed>,
}

impl Scheduler {
    pub fn new(flag_sets: usize, tmus: usize) -> Scheduler {
        Scheduler { users: vec![Users::default(); flag_sets], tmus, ..Scheduler::default() }
    }

    /// Tries to keep to `limit` live values, and gives up when there are more than `most`.
    pub fn run(&mut self, graph: &Graph, limit: u32, guide: Option<&[u32]>, most: u32) -> Option<Vec<Placed>> {
        self.reset(graph, limit, guide);
        let mut frontier = 0;
        while self.placed.len() < graph.nodes.len() {
            if let Some(guide) = guide {
                frontier += guide[frontier..].iter().take_while(|&&node| self.is_placed(node)).count();
                self.frontier = Some(-(frontier as i32));
            }
            self.fill_word(graph);
            if self.live > most {
                let mut users = std::mem::take(&mut self.users);
                let guarded = graph.nodes.iter().filter(|node| node.flags != NONE);
                guarded.for_each(|node| users[node.flags as usize] = Users::default());
                *self = Scheduler { users, tmus: self.tmus, ..Scheduler::default() };
                return None;
            }
        }
        Some(std::mem::take(&mut self.placed))
    }

    fn reset(&mut self, graph: &Graph, limit: u32, guide: Option<&[u32]>) {
        self.progress.clear();
        self.progress.reserve(graph.nodes.len());
        graph.nodes.iter().for_each(|node| self.left[node.unit as usize] += 1);
        for (n, node) in (0..).zip(&graph.nodes) {
            let preds = graph.preds(n);
            let eager = preds.iter().filter(|edge| !graph.nodes[edge.from as usize].role.is_lazy()).count();
            let (pending, pending_eager) = (preds.len() as u32, eager as u32);
            self.progress.push(Progress {
                priority: node.height as i32,
                pending,
                pending_eager,
                ..Progress::default()
            });
            if node.flags != NONE && node.defines > 0 {
                let users = &mut self.users[node.flags as usize];
                (users.unready, users.unplaced) = (users.unready + 1, users.unplaced + 1);
            }
        }
        for (rank, &node) in (0..).zip(guide.unwrap_or_default()) {
            self.progress[node as usize].priority = -rank;
        }
        self.readers.clear();
        self.readers.extend(graph.values.iter().map(|value| value.readers + u32::from(value.live_out)));
        (self.in_r4, self.flags, self.now, self.frontier) = (NONE, NONE, 1, None);
        (self.live, self.limit) = (graph.live_in, limit);
        self.placed.reserve(graph.nodes.len());
        (0..graph.nodes.len() as u32).filter(|&n| graph.preds(n).is_empty()).for_each(|n| self.make_ready(graph, n));
    }

    fn is_placed(&self, node: u32) -> bool {
        self.progress[node as usize].time != 0
    }

    fn entry(&self, node: u32) -> (i32, Reverse<u32>) {
        (self.progress[node as usize].priority, Reverse(node))
    }

    fn make_ready(&mut self, graph: &Graph, n: u32) {
        let node = &graph.nodes[n as usize];
        if node.flags != NONE && node.defines > 0 {
            self.users[node.flags as usize].unready -= 1;
        }
        match node.role {
            Role::TmuRequest => self.requests.push(self.entry(n)),
            Role::TmuResult | Role::SfuResult => {}
            _ if self.placed.is_empty() => self.waiting.push(self.entry(n)),
            _ => {
                if self.active.len() >= CANDIDATES + CANDIDATES / 4
                    && let Some(worst) = (0..self.active.len()).min_by_key(|&i| self.entry(self.active[i]))
                {
                    let worst = self.active.swap_remove(worst);
                    self.waiting.push(self.entry(worst));
                }
                self.active.push(n);
            }
        }
    }

    /// The nodes that the TMUs and the SFU allow next.
    #[inline(always)]
    fn for_each_candidate(&self, graph: &Graph, mut visit: impl FnMut(u32)) {
        let r4_free = self.sfu_result.is_none();
        let has_room = || self.outstanding[..self.tmus].iter().any(|queue| queue.len() < MAX_TMU_REQUESTS);
        let result = |tmu: usize| self.outstanding[tmu].front().copied().filter(|_| r4_free);
        let request = self.requests.peek().filter(|_| has_room()).map(|entry| entry.1.0);
        let (mut others, mut count) = ([NONE; 4], 0);
        for node in [request, result(0), result(1), self.sfu_result] {
            others[count] = node.unwrap_or(NONE);
            count += usize::from(node.is_some());
        }
        for nodes in [&self.active[..], &others[..count]] {
            for &n in nodes {
                if r4_free || graph.nodes[n as usize].role != Role::SfuRequest {
                    visit(n);
                }
            }
        }
    }

    fn fill_word(&mut self, graph: &Graph) {
        let best_active = self.waiting.peek().and_then(|_| self.active.iter().map(|&n| self.entry(n)).max());
        while let Some(&top) = self.waiting.peek()
            && (self.active.len() < CANDIDATES || Some(top) > best_active && self.active.len() < 2 * CANDIDATES)
        {
            self.waiting.pop();
            self.active.push(top.1.0);
        }
        // It takes no time, and makes its reader a candidate.
        let free = |&&n: &&u32| graph.nodes[n as usize].unit == Unit::Neither && self.tier(graph, n) == Tier::Ready;
        if let Some(&read) = self.active.iter().find(free) {
            return self.place(graph, read, false);
        }
        let mut best: Option<(Tier, i32, Reverse<u32>)> = None;
        self.for_each_candidate(graph, |n| {
            let tier = self.tier(graph, n);
            if best.is_none_or(|best| tier >= best.0) {
                best = best.max(Some((tier, self.score(graph, n, tier), Reverse(n))));
            }
        });
        let Reverse(first) = best.expect("an acyclic graph has a ready node").2;
        let node = &graph.nodes[first as usize];
        self.now = self.now.max(self.progress[first as usize].earliest);
        self.now += u32::from(node.flags != NONE && node.flags != self.flags);
        let mut frees_accumulator = self.kills_fresh(graph, node);
        self.place(graph, first, false);

        // A signal rides on the word before, so the word is still empty.
        if node.unit == Unit::Neither {
            return;
        }
        if let Some(second) = self.partner(graph, node) {
            frees_accumulator |= !self.kills_fresh(graph, &graph.nodes[second as usize]);
            self.place(graph, second, true);
            // The operation that frees an accumulator goes first, so that the other can have it.
            if !frees_accumulator && graph.preds(second).iter().all(|edge| edge.from != first) {
                let at = self.placed.len() - 2;
                self.placed.swap(at, at + 1);
                (self.placed[at].paired, self.placed[at + 1].paired) = (false, true);
            }
        }
        self.now += 1;
    }

    fn partner(&self, graph: &Graph, first: &Node) -> Option<u32> {
        if first.unit == Unit::Both {
            return None;
        }
        let mut best = None;
        self.for_each_candidate(graph, |n| {
            let node = &graph.nodes[n as usize];
            let units_differ = match (first.unit, node.unit) {
                (_, Unit::Both | Unit::Neither) => false,
                (a, b) => a != b || a == Unit::Either,
            };
            let one_request = first.result == NONE || node.result == NONE;
            let one_small = first.small.zip(node.small).is_none_or(|(a, b)| a == b);
            let same_flags = node.flags == NONE || node.flags == self.flags;
            if !(units_differ && one_request && one_small && same_flags && self.tier(graph, n) == Tier::Ready) {
                return;
            }
            let score = self.score(graph, n, Tier::Ready);
            if Some((score, Reverse(n))) > best {
                // One input too many may yet be a loop invariant that gets an accumulator.
                let excess = self.ports(graph, first, node).saturating_sub(READ_PORTS);
                best = best.max((excess < 2).then_some((score - EXCESS_PORT_LOSS * excess as i32, Reverse(n))));
            }
        });
        best.map(|(_, Reverse(n))| n)
    }

    fn age(&self, graph: &Graph, value: u32) -> u32 {
        self.progress.get(graph.values[value as usize].def as usize).map_or(u32::MAX, |def| self.now - def.time)
    }

    /// Whether a value is a conditional write over one that is too old to be in an accumulator.
    fn overwrites_file(&self, graph: &Graph, value: u32) -> bool {
        let def = graph.nodes.get(graph.values[value as usize].def as usize).filter(|def| def.flags != NONE);
        def.is_some_and(|def| def.overwrites != NONE && self.age(graph, def.overwrites) > 2 * FRESH)
    }

    fn kills_fresh(&self, graph: &Graph, node: &Node) -> bool {
        node.reads.iter().any(|&value| self.readers[value as usize] == 1 && self.age(graph, value) <= FRESH)
    }

    fn ports(&self, graph: &Graph, a: &Node, b: &Node) -> u32 {
        let (first, second) = (&a.reads[..a.ported as usize], &b.reads[..b.ported as usize]);
        let values = first.iter().chain(second.iter().filter(|value| !first.contains(value)));
        let in_files = values.filter(|&&value| {
            let Value { def, live_out, .. } = graph.values[value as usize];
            let in_r4 = def != NONE && def == self.in_r4;
            !in_r4 && (self.age(graph, value) > FRESH || live_out || Some(def) == self.unread_uniform)
        });
        in_files.count() as u32 + u32::from(a.other_ports + b.other_ports) + u32::from(a.small.or(b.small).is_some())
    }

    fn tier(&self, graph: &Graph, n: u32) -> Tier {
        let (node, progress) = (&graph.nodes[n as usize], &self.progress[n as usize]);
        let ahead = self.frontier.map_or(0, |frontier| frontier - progress.priority);
        let crowds = match node.role {
            Role::TmuRequest => ahead > GUIDE_REQUEST_WINDOW,
            Role::SfuResult => false,
            role => self.crowds(node, u32::from(node.defines) + u32::from(role == Role::SfuRequest), ahead),
        };
        if crowds {
            Tier::Crowding
        } else if progress.earliest > self.now {
            Tier::Stalled
        } else if self.is_premature(graph, n) {
            let is_free = node.role == Role::UniformRead && node.unit == Unit::Neither;
            let results_come = self.outstanding.iter().any(|queue| !queue.is_empty());
            if is_free && results_come { Tier::Wasteful } else { Tier::Premature }
        } else {
            Tier::Ready
        }
    }

    /// Ranks the nodes of one tier.
    fn score(&self, graph: &Graph, n: u32, tier: Tier) -> i32 {
        let (node, progress) = (&graph.nodes[n as usize], &self.progress[n as usize]);
        let mut score = progress.priority;
        match tier {
            Tier::Crowding if self.frontier.is_some() => return score,
            Tier::Stalled => return -(progress.earliest as i32),
            _ => {}
        }
        for &value in &node.reads {
            let (readers, Value { def, live_out, .. }) = (self.readers[value as usize], graph.values[value as usize]);
            score += match self.age(graph, value) {
                _ if def == self.in_r4 && def != NONE || Some(def) == self.unread_uniform => DIRECT_READ_GAIN,
                // A value that lives on is probably in a file.
                0 | 1 if readers > 2 || live_out => -LIKELY_STALL_LOSS,
                0 | 1 if self.frontier.is_some() && self.overwrites_file(graph, value) => -STALL_LOSS,
                0..=FRESH => FRESH_READ_GAIN + FRESH_KILL_GAIN * i32::from(readers == 1),
                _ => i32::from(readers == 1),
            };
        }
        if self.frontier.is_none() {
            let urgency = (node.height + CRITICAL_MARGIN).saturating_sub(self.words_left()).min(CRITICAL_MARGIN);
            score += CRITICAL_GAIN * urgency as i32;
        }
        if self.flags != NONE && (node.flags == self.flags || node.prefix == self.flags) {
            score += KEPT_FLAGS_GAIN;
        }
        score
    }

    /// The fewest words that the ALUs need for the rest of the block.
    fn words_left(&self) -> u32 {
        let [add, mul, either, _, both] = self.left;
        both + add.max(mul).max((add + mul + either).div_ceil(2))
    }

    /// Whether a node that takes `registers` would leave too many taken, or take any long before its turn.
    fn crowds(&self, node: &Node, registers: u32, ahead: i32) -> bool {
        let is_next = self.frontier.is_some() && ahead == 0;
        let room = if ahead > GUIDE_WINDOW { 0 } else { self.limit.saturating_sub(self.live) };
        let freed = || node.reads.iter().filter(|&&value| self.readers[value as usize] == 1).count() as u32;
        !is_next && registers > room && registers > room + freed()
    }

    fn is_premature(&self, graph: &Graph, n: u32) -> bool {
        let node = &graph.nodes[n as usize];
        if node.flags != NONE && node.flags != self.flags {
            let prefix_in_use = self.users.get(node.prefix as usize).is_some_and(|users| users.unplaced > 0);
            if prefix_in_use || self.users[node.flags as usize].unready > 0 {
                return true;
            }
        }
        // Running before the other readers of what it overwrites would take a copy.
        if graph.values.get(node.overwrites as usize).is_some_and(|value| !value.live_out)
            && self.readers[node.overwrites as usize] > u32::from(node.reads.contains(&node.overwrites))
        {
            return true;
        }
        let displaces = node.role == Role::UniformRead && self.unread_uniform.is_some();
        displaces
            || node.role.is_lazy() && !graph.succs(n).iter().any(|edge| edge.feeds && self.could_follow(graph, edge))
    }

    /// Whether the edge's target waits for nothing but lazy nodes that can run now.
    fn could_follow(&self, graph: &Graph, edge: &Edge) -> bool {
        let (progress, role) = (&self.progress[edge.to as usize], graph.nodes[edge.from as usize].role);
        let can_run = |other: &Edge| {
            let progress = &self.progress[other.from as usize];
            let is_result = graph.nodes[other.from as usize].role == Role::TmuResult;
            // A uniform cannot wait in a register for free, as a TMU result can in r4.
            progress.time != 0 || progress.pending == 0 && !(is_result && role == Role::UniformRead)
        };
        let preds = graph.preds(edge.to);
        progress.pending_eager == 0 && (progress.pending == 1 || preds.len() <= FEW_PREDS && preds.iter().all(can_run))
    }

    fn place(&mut self, graph: &Graph, n: u32, paired: bool) {
        let node = &graph.nodes[n as usize];
        match node.role {
            Role::TmuRequest => {
                self.requests.pop();
                let other = (self.last_tmu + 1) % self.tmus;
                self.last_tmu = if self.outstanding[other].len() < MAX_TMU_REQUESTS { other } else { self.last_tmu };
                self.outstanding[self.last_tmu].push_back(node.result);
                self.progress[n as usize].tmu = self.last_tmu as u8;
                self.progress[node.result as usize].tmu = self.last_tmu as u8;
            }
            Role::TmuResult => {
                self.outstanding[self.progress[n as usize].tmu as usize].pop_front();
                self.in_r4 = n;
            }
            Role::SfuResult => (self.sfu_result, self.in_r4) = (None, n),
            Role::SfuRequest => (self.sfu_result, self.in_r4) = (Some(node.result), NONE),
            Role::UniformRead => self.unread_uniform = Some(n).filter(|_| node.unit == Unit::Neither),
            Role::Plain | Role::Lazy => {}
        }
        self.left[node.unit as usize] -= 1;
        if let Some(at) = self.active.iter().position(|&other| other == n) {
            self.active.remove(at);
        }
        self.progress[n as usize].time = self.now;
        self.placed.push(Placed { node: n, paired, tmu: self.progress[n as usize].tmu });
        if node.flags != NONE {
            self.flags = node.flags;
            self.users[node.flags as usize].unplaced -= u32::from(node.defines > 0);
        }
        for &value in &node.reads {
            self.unread_uniform.take_if(|&mut read| read == graph.values[value as usize].def);
            self.readers[value as usize] -= 1;
            self.live -= u32::from(self.readers[value as usize] == 0);
        }
        self.live += u32::from(node.defines);
        let issued = self.now - u32::from(node.unit == Unit::Neither);
        for edge in graph.succs(n) {
            let succ = &mut self.progress[edge.to as usize];
            succ.earliest = succ.earliest.max(issued + edge.latency);
            succ.pending -= 1;
            succ.pending_eager -= u32::from(!node.role.is_lazy());
            if succ.pending == 0 {
                self.make_ready(graph, edge.to);
            }
        }
    }
}

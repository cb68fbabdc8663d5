//! Branches and loops that all lanes take. They carry the clock along without being asked.

use cranelift_entity::EntityRef;
use quadrille_mir::{Block, BlockData, Operand, Spread, Terminator};

use super::{Clock, Emitter, FALSE, Preheader, ZERO};
use crate::Isa;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantifier {
    Any,
    All,
}

/// An `if` that is being emitted.
pub struct Fork {
    head: Block,
    /// Which target of the head's branch is the second arm.
    second_target: usize,
    scope: usize,
    cold: bool,
    clock: Clock,
    /// The last block of the first arm, and its results with the clock.
    first: Option<(Block, Vec<Operand>)>,
    /// All runners of a team come here and take the same arm.
    pub is_whole_group: bool,
    /// The first arm yields, so it runs once a piece and takes no fuel.
    pub yields: bool,
}

pub struct OpenLoop {
    header: Block,
    pub params: Vec<Operand>,
    /// The clock ahead of the loop, and at the start of a round.
    clocks: [Clock; 2],
}

impl<I: Isa> Emitter<I> {
    pub(super) fn start_block(&mut self) -> Block {
        self.block = self.function.blocks.push(BlockData {
            params: Vec::new(),
            insts: Vec::new(),
            terminator: Terminator::Return(Vec::new()),
            origin: self.origin,
            loop_depth: self.loops.len() as u32,
            cold: self.cold,
        });
        self.block
    }

    pub(super) fn terminate(&mut self, block: Block, terminator: Terminator) {
        self.function.blocks[block].terminator = terminator;
        self.function.blocks[block].origin = self.origin;
        self.meter.count_branch();
    }

    fn start_arm(&mut self, cold: bool) {
        self.cold = cold;
        self.scope = self.scopes.len();
        self.scopes.push(true);
        self.start_block();
    }

    /// Starts the arm that runs if the mask holds in any lane, or in all.
    pub fn begin_if(&mut self, mask: Operand, quantifier: Quantifier) -> Fork {
        self.fork(mask, quantifier, self.cold)
    }

    /// Starts an arm that seldom runs: when the mask holds in any lane.
    pub fn begin_rare(&mut self, mask: Operand) -> Fork {
        self.fork(mask, Quantifier::Any, true)
    }

    fn fork(&mut self, mask: Operand, quantifier: Quantifier, cold: bool) -> Fork {
        let (condition, holds) = self.condition(self.predicate(mask));
        let fork = Fork {
            head: self.block,
            second_target: usize::from(holds),
            scope: self.scope,
            cold: self.cold,
            clock: self.clock,
            first: None,
            is_whole_group: false,
            yields: false,
        };
        self.start_arm(cold);
        let all = (quantifier == Quantifier::All) == holds;
        self.terminate(fork.head, Terminator::Branch { condition, all, targets: [self.block; 2] });
        self.meter.open(self.block);
        fork
    }

    fn second_arm(&mut self, fork: &Fork, cold: bool) {
        self.scopes[self.scope] = false;
        self.clock = fork.clock;
        self.start_arm(cold);
        if let Terminator::Branch { targets, .. } = &mut self.function.blocks[fork.head].terminator {
            targets[fork.second_target] = self.block;
        }
    }

    /// Returns the arm's results with the clock.
    fn end_arm(&mut self, fork: &Fork, mut results: Vec<Operand>) -> Vec<Operand> {
        let is_free = fork.yields && fork.first.is_none();
        if !is_free {
            self.pay_if_dear(1, fork.is_whole_group, self.cold && !fork.cold);
        }
        self.meter.close(self.block.index() + 1, u64::from(!is_free), false, &I::TARIFF);
        results.extend(self.clock.words());
        results
    }

    /// Ends the first arm with these results and starts the second, which seldom runs if `rare`.
    pub fn begin_else(&mut self, fork: &mut Fork, results: Vec<Operand>, rare: bool) {
        fork.first = Some((self.block, self.end_arm(fork, results)));
        self.second_arm(fork, fork.cold || rare);
        self.meter.open(self.block);
    }

    /// Ends the second arm and merges its results with the first's. Without `begin_else` there is only a first
    /// arm, and no results.
    pub fn end_if(&mut self, mut fork: Fork, results: &[Operand]) -> Vec<Operand> {
        if fork.first.is_none() {
            self.begin_else(&mut fork, Vec::new(), false);
        }
        let results = self.end_arm(&fork, results.to_vec());
        let (first_block, first_results) = fork.first.unwrap_or((self.block, Vec::new()));
        let second_block = self.block;
        self.scopes[self.scope] = false;
        (self.scope, self.cold) = (fork.scope, fork.cold);
        let target = self.start_block();
        let mut edges: Vec<(Operand, Operand, Operand)> = Vec::new();
        let mut known = rustc_hash::FxHashMap::default();
        let merged = first_results.iter().zip(results).map(|(&a, b)| {
            if a == b {
                return a;
            }
            *known.entry((a, b)).or_insert_with(|| {
                let param = self.param(target, self.spread(a).max(self.spread(b)));
                edges.push((param, a, b));
                self.assume_span(param, self.span(a).union(self.span(b)))
            })
        });
        let mut merged = merged.collect();
        self.clock = Clock::take(&mut merged);
        self.terminate(first_block, Terminator::Jump { target, args: edges.iter().map(|edge| edge.1).collect() });
        self.terminate(second_block, Terminator::Jump { target, args: edges.iter().map(|edge| edge.2).collect() });
        merged
    }

    /// Ends an `if` of one arm whose results are `otherwise` when it does not run.
    pub fn end_if_or(&mut self, mut fork: Fork, results: Vec<Operand>, otherwise: &[Operand]) -> Vec<Operand> {
        self.begin_else(&mut fork, results, false);
        self.end_if(fork, otherwise)
    }

    pub fn begin_loop(&mut self, mut initial: Vec<(Operand, Spread)>) -> OpenLoop {
        initial.extend(self.clock.words().map(|word| (word, Spread::Uniform)));
        let entry = self.block;
        self.loops.push(Preheader { block: entry, scope: self.scope, changes: [false; 3] });
        let header = self.start_block();
        let mut params = initial.iter().map(|&(_, spread)| self.param(header, spread)).collect();
        let args = initial.into_iter().map(|(value, _)| value).collect();
        self.terminate(entry, Terminator::Jump { target: header, args });
        self.meter.open(header);
        let clocks = [self.clock, Clock::take(&mut params)];
        self.clock = clocks[1];
        OpenLoop { header, params, clocks }
    }

    /// Goes round again with these parameters if the mask holds in any lane, and otherwise goes on.
    pub fn repeat_if(&mut self, open: &OpenLoop, mask: Operand, next: &[Operand]) {
        if mask == FALSE {
            return;
        }
        let fork = self.begin_if(mask, Quantifier::Any);
        self.end_by_repeating(fork, open, next);
    }

    /// Ends an `if` of one arm by going round the innermost loop again.
    pub fn end_by_repeating(&mut self, fork: Fork, open: &OpenLoop, next: &[Operand]) {
        let (clock, start) = (self.clock.words(), open.clocks[1].words());
        if let Some(entry) = self.loops.last_mut() {
            entry.changes = [0, 1, 2].map(|index| entry.changes[index] || clock[index] != start[index]);
        }
        self.terminate(self.block, Terminator::Jump { target: open.header, args: [next, &clock].concat() });
        self.meter.close(self.block.index() + 1, u64::from(!fork.yields), false, &I::TARIFF);
        self.second_arm(&fork, fork.cold);
        self.scopes[self.scope] = false;
        self.scope = fork.scope;
    }

    /// `times` is the most rounds that run without a check of the fuel.
    pub fn end_loop(&mut self, open: OpenLoop, times: u64) {
        let changes = self.loops.pop().map_or([true; 3], |entry| entry.changes);
        let ([before, start], mut clock) = (open.clocks.map(Clock::words), self.clock.words().to_vec());
        for index in (0..3).filter(|&index| !changes[index]) {
            if let Operand::Reg(param) = start[index] {
                self.aliases.insert(param, before[index]);
            }
            if clock[index] == start[index] {
                clock[index] = before[index];
            }
        }
        self.clock = Clock::take(&mut clock);
        if self.block != open.header && self.function.blocks[self.block].insts.is_empty() {
            self.function.blocks[self.block].loop_depth = self.loops.len() as u32;
        } else {
            let last = self.block;
            let target = self.start_block();
            self.terminate(last, Terminator::Jump { target, args: Vec::new() });
        }
        self.meter.close(self.block.index(), times, true, &I::TARIFF);
    }

    /// Whether a mask is known to hold in some lane.
    pub fn is_inhabited(&self, mask: Operand) -> bool {
        self.known_lanes(mask).is_some_and(|lanes| lanes != 0)
    }

    /// Runs `body` unless the mask is empty, and returns its results or else zeros.
    pub fn unless_empty(&mut self, mask: Operand, body: impl FnOnce(&mut Self) -> Vec<Operand>) -> Vec<Operand> {
        if self.is_inhabited(mask) {
            return body(self);
        }
        let fork = self.begin_if(mask, Quantifier::Any);
        let results = body(self);
        let zeros = vec![ZERO; results.len()];
        self.end_if_or(fork, results, &zeros)
    }

    pub fn if_any(&mut self, mask: Operand, body: impl FnOnce(&mut Self)) {
        self.unless_empty(mask, |emitter| {
            body(emitter);
            Vec::new()
        });
    }
}

//! Branches and loops that the whole QPU takes.

use quadrille_regalloc::mir::{Block, BlockData, Operand, Spread, Terminator};

use super::{Emitter, FALSE, LoopEntry, ZERO};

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
    /// The last block of the first arm, and its results.
    first: Option<(Block, Vec<Operand>)>,
}

pub struct OpenLoop {
    header: Block,
    pub params: Vec<Operand>,
    initial: Vec<Operand>,
}

impl Emitter {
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
        self.cost += 4;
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
            first: None,
        };
        self.start_arm(cold);
        let all = (quantifier == Quantifier::All) == holds;
        self.terminate(fork.head, Terminator::Branch { condition, all, targets: [self.block; 2] });
        fork
    }

    fn second_arm(&mut self, fork: &Fork, cold: bool) {
        self.scopes[self.scope] = false;
        self.start_arm(cold);
        if let Terminator::Branch { targets, .. } = &mut self.function.blocks[fork.head].terminator {
            targets[fork.second_target] = self.block;
        }
    }

    /// Ends the first arm with these results and starts the second, which seldom runs if `rare`.
    pub fn begin_else(&mut self, fork: &mut Fork, results: Vec<Operand>, rare: bool) {
        fork.first = Some((self.block, results));
        self.second_arm(fork, fork.cold || rare);
    }

    /// Ends the second arm and merges its results with the first's. Without `begin_else` there is only a first
    /// arm, and no results.
    pub fn end_if(&mut self, mut fork: Fork, results: &[Operand]) -> Vec<Operand> {
        if fork.first.is_none() {
            self.begin_else(&mut fork, Vec::new(), false);
        }
        let (first_block, first_results) = fork.first.unwrap_or((self.block, Vec::new()));
        let second_block = self.block;
        self.scopes[self.scope] = false;
        (self.scope, self.cold) = (fork.scope, fork.cold);
        let target = self.start_block();
        let mut edges: Vec<(Operand, Operand, Operand)> = Vec::new();
        let mut known = rustc_hash::FxHashMap::default();
        let merged = first_results.iter().zip(results).map(|(&a, &b)| {
            if a == b {
                return a;
            }
            *known.entry((a, b)).or_insert_with(|| {
                let param = self.param(target, self.spread(a).max(self.spread(b)));
                edges.push((param, a, b));
                self.assume_span(param, self.span(a).union(self.span(b)))
            })
        });
        let merged = merged.collect();
        self.terminate(first_block, Terminator::Jump { target, args: edges.iter().map(|edge| edge.1).collect() });
        self.terminate(second_block, Terminator::Jump { target, args: edges.iter().map(|edge| edge.2).collect() });
        merged
    }

    /// Ends an `if` of one arm whose results are `otherwise` when it does not run.
    pub fn end_if_or(&mut self, mut fork: Fork, results: Vec<Operand>, otherwise: &[Operand]) -> Vec<Operand> {
        self.begin_else(&mut fork, results, false);
        self.end_if(fork, otherwise)
    }

    pub fn begin_loop(&mut self, initial: Vec<(Operand, Spread)>) -> OpenLoop {
        let entry = self.block;
        self.loops.push(LoopEntry { block: entry, scope: self.scope });
        let header = self.start_block();
        let params = initial.iter().map(|&(_, spread)| self.param(header, spread)).collect();
        let initial: Vec<Operand> = initial.into_iter().map(|(value, _)| value).collect();
        self.terminate(entry, Terminator::Jump { target: header, args: initial.clone() });
        OpenLoop { header, params, initial }
    }

    /// Goes round again with these parameters if the mask holds in any lane, and otherwise goes on.
    pub fn repeat_if(&mut self, open: &OpenLoop, mask: Operand, next: &[Operand]) {
        if mask == FALSE {
            return;
        }
        let fork = self.begin_if(mask, Quantifier::Any);
        self.end_by_repeating(fork, open, next);
    }

    /// Ends an `if` of one arm by going round the loop again.
    pub fn end_by_repeating(&mut self, fork: Fork, open: &OpenLoop, next: &[Operand]) {
        self.terminate(self.block, Terminator::Jump { target: open.header, args: next.to_vec() });
        self.second_arm(&fork, fork.cold);
        self.scopes[self.scope] = false;
        self.scope = fork.scope;
    }

    /// Declares that a parameter is given back unchanged on every round, and returns what it stands for.
    pub fn keep_param(&mut self, open: &OpenLoop, index: usize) -> Operand {
        if let Operand::Reg(reg) = open.params[index] {
            self.aliases.insert(reg, open.initial[index]);
        }
        open.initial[index]
    }

    pub fn end_loop(&mut self, open: OpenLoop) {
        self.loops.pop();
        if self.block != open.header && self.function.blocks[self.block].insts.is_empty() {
            self.function.blocks[self.block].loop_depth = self.loops.len() as u32;
        } else {
            let last = self.block;
            let target = self.start_block();
            self.terminate(last, Terminator::Jump { target, args: Vec::new() });
        }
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

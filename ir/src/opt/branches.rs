//! Simplifies the graph of blocks: joins them, skips empty ones, and threads jumps.
//!
//! A loop header is never skipped, so a reducible graph stays reducible.

use cranelift_entity::SecondaryMap;

use super::context::Scope;
use super::edit::{Substitution, for_each_use};
use crate::analysis::{Cfg, Homes, can_poll};
use crate::{Block, Edge, Function, Op, Terminator, Value, eval};

/// Working from the bottom up, a longer block is not moved again and again. The sweep from the top joins it.
const SHORT_BLOCK: usize = 64;
/// How many blocks one edge may skip in a sweep.
const HOPS: usize = 8;
/// A block with more parameters than this is not skipped.
const MOST_PARAMS: usize = 64;

pub struct Graph<'a> {
    pub function: &'a mut Function,
    pub scope: &'a Scope<'a>,
    /// The number of edges to each block; never too low.
    pub entries: SecondaryMap<Block, u32>,
    pub substitution: Substitution,
    is_header: SecondaryMap<Block, bool>,
    /// The blocks of loops that may take locks. Threading a branch there could move a critical section out of its
    /// loop, where work-items that run in step would wait for those still spinning.
    may_lock: SecondaryMap<Block, bool>,
    /// Whether a value is used outside its block.
    escapes: SecondaryMap<Value, bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    /// Blocks were joined or skipped.
    Blocks,
    /// Branches went, so there may be more to fold.
    Paths,
}

pub fn simplify_branches(function: &mut Function, cfg: &Cfg, scope: &Scope) -> Change {
    if cfg.order().len() == 1 {
        return Change::None;
    }
    let mut graph = Graph::new(function, cfg, scope);
    let mut change = Change::None;
    for &block in cfg.order() {
        while graph.is_live(block) && graph.join_successor(block, usize::MAX) {
            change = Change::Blocks;
        }
    }
    for &block in cfg.order().iter().rev() {
        for _ in 0..HOPS {
            match graph.improve(block) {
                Change::None => break,
                made => change = change.max(made),
            }
        }
    }
    graph.substitution.apply(function);
    change
}

/// Marks every run of blocks that back edges span, if it has an atomic or a volatile load.
fn polling_cycles(function: &Function, cfg: &Cfg, scope: &Scope) -> SecondaryMap<Block, bool> {
    let mut marks = SecondaryMap::new();
    if !can_poll(scope.graph.of_function(scope.id)) {
        return marks;
    }
    let polls = |&value: &Value| can_poll(scope.graph.of_inst(function, &function.values[value]));
    let (mut start, mut end) = (0, 0);
    for (rank, &block) in cfg.order().iter().enumerate() {
        end = cfg.predecessors(block).last().map_or(0, |&from| cfg.rank(from)).max(end);
        if end <= rank {
            let run = &cfg.order()[std::mem::replace(&mut start, rank + 1)..=rank];
            if run.len() > 1 && run.iter().any(|&block| function.blocks[block].body.iter().any(polls)) {
                run.iter().for_each(|&block| marks[block] = true);
            }
        }
    }
    marks
}

impl<'a> Graph<'a> {
    fn new(function: &'a mut Function, cfg: &Cfg, scope: &'a Scope<'a>) -> Self {
        let (mut entries, mut is_header, mut escapes) = (SecondaryMap::new(), SecondaryMap::new(), SecondaryMap::new());
        entries.resize(function.blocks.len());
        escapes.resize(function.values.len());
        for &block in cfg.order() {
            entries[block] = cfg.predecessors(block).len() as u32;
            is_header[block] = cfg.is_reentered(block);
        }
        let homes = Homes::new(function, cfg);
        for_each_use(function, cfg, |value, user| escapes[value] |= homes.of(value) != user);
        let may_lock = polling_cycles(function, cfg, scope);
        Self { function, scope, may_lock, entries, substitution: Substitution::default(), is_header, escapes }
    }

    fn is_live(&self, block: Block) -> bool {
        block == Function::ENTRY || self.entries[block] > 0
    }

    fn improve(&mut self, block: Block) -> Change {
        if !self.is_live(block) {
            Change::None
        } else if self.join_successor(block, SHORT_BLOCK) {
            Change::Blocks
        } else if self.remove_branch(block) {
            Change::Paths
        } else {
            self.skip_blocks(block)
        }
    }

    /// Moves the instructions of the only block that an edge leads to into `into`, and returns its terminator.
    pub fn absorb(&mut self, into: Block, edge: &Edge) -> Terminator {
        let data = &mut self.function.blocks[edge.target];
        let (params, body) = (std::mem::take(&mut data.params), std::mem::take(&mut data.body));
        let terminator = std::mem::replace(&mut data.terminator, Terminator::Return(None));
        for (&param, &arg) in params.iter().zip(&edge.args) {
            let arg = self.substitution.resolve(arg);
            self.substitution.insert(param, arg);
            self.escapes[arg] |= self.escapes[param];
        }
        self.function.blocks[into].body.extend(body);
        self.entries[edge.target] = 0;
        terminator
    }

    fn join_successor(&mut self, block: Block, longest: usize) -> bool {
        let Terminator::Jump(edge) = &self.function.blocks[block].terminator else { return false };
        if self.entries[edge.target] != 1
            || edge.target == block
            || self.function.blocks[edge.target].body.len() > longest
        {
            return false;
        }
        let edge = edge.clone();
        self.function.blocks[block].terminator = self.absorb(block, &edge);
        true
    }

    /// Forgets one edge to a block, and the block's own edges if that was the last.
    pub fn release(&mut self, block: Block) {
        let mut work = vec![block];
        while let Some(block) = work.pop() {
            self.entries[block] -= 1;
            if self.entries[block] == 0 {
                let terminator =
                    std::mem::replace(&mut self.function.blocks[block].terminator, Terminator::Return(None));
                work.extend(terminator.edges().iter().map(|edge| edge.target));
            }
        }
    }

    fn remove_branch(&mut self, block: Block) -> bool {
        let Terminator::Branch(condition, edges) = &self.function.blocks[block].terminator else { return false };
        let condition = self.substitution.resolve(*condition);
        let Some(holds) = self.function.as_constant(condition) else {
            return self.scope.is_targeted && self.convert_branch(block);
        };
        let (taken, other) = (edges[usize::from(holds == 0)].clone(), edges[usize::from(holds != 0)].target);
        self.function.blocks[block].terminator = Terminator::Jump(taken);
        self.release(other);
        true
    }

    fn skip_blocks(&mut self, block: Block) -> Change {
        for index in 0..self.function.blocks[block].terminator.edges().len() {
            if let Some(onward) = self.follow(block, index) {
                self.entries[onward.target] += 1;
                let edge = &mut self.function.blocks[block].terminator.edges_mut()[index];
                let skipped = std::mem::replace(edge, onward).target;
                let was_branch = matches!(self.function.blocks[skipped].terminator, Terminator::Branch(..));
                self.release(skipped);
                return if was_branch { Change::Paths } else { Change::Blocks };
            }
        }
        Change::None
    }

    /// Where an edge goes on to, if its target does nothing but pass control along.
    fn follow(&mut self, block: Block, index: usize) -> Option<Edge> {
        let function = &*self.function;
        let edge = &function.blocks[block].terminator.edges()[index];
        let through = &function.blocks[edge.target];
        if through.body.len() > 1
            || through.params.len() > MOST_PARAMS
            || self.is_header[edge.target]
            || through.params.iter().chain(&through.body).any(|&value| self.escapes[value])
        {
            return None;
        }
        let substitution = &mut self.substitution;
        let mut bound = |value: Value| {
            let value = substitution.resolve(value);
            through
                .params
                .iter()
                .position(|&param| param == value)
                .map_or(value, |at| substitution.resolve(edge.args[at]))
        };
        let onward = match (&through.terminator, &through.body[..]) {
            (Terminator::Jump(onward), []) => onward,
            _ if self.may_lock[edge.target] => return None,
            (Terminator::Branch(condition, edges), []) => {
                &edges[usize::from(function.as_constant(bound(*condition))? == 0)]
            }
            (Terminator::Branch(condition, edges), &[test]) if bound(*condition) == test => {
                let (Op::Compare(comparison), &[a, b]) = (function.values[test].op, &function.values[test].args[..])
                else {
                    return None;
                };
                let bits = function.type_of(a).scalar.bits(self.scope.pointer_bits());
                let holds =
                    eval::compare(comparison, bits, function.as_constant(bound(a))?, function.as_constant(bound(b))?);
                &edges[usize::from(!holds)]
            }
            _ => return None,
        };
        let args: Vec<Value> = onward.args.iter().map(|&arg| bound(arg)).collect();
        (!args.iter().any(|arg| through.body.contains(arg))).then_some(Edge { target: onward.target, args })
    }
}

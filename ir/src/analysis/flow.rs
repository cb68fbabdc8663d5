//! The three control-flow analyses together, as most passes need them.

use cranelift_entity::EntityRef;

use super::{Cfg, Dominators, Loops};
use crate::{Block, Function, Value};

pub struct Flow {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let cfg = Cfg::new(function);
        let dominators = Dominators::new(function, &cfg);
        let loops = Loops::new(function, &cfg, &dominators);
        Self { cfg, dominators, loops }
    }

    /// The edges that lead to a block, each as its source and its index in the terminator, by the source's rank.
    pub fn edges_to(&self, function: &Function, block: Block) -> Vec<(Block, usize)> {
        let mut found = Vec::new();
        for same in self.cfg.predecessors(block).chunk_by(|a, b| a == b) {
            let edges = function.blocks[same[0]].terminator.edges().iter().enumerate();
            found.extend(edges.filter(|(_, edge)| edge.target == block).map(|(index, _)| (same[0], index)));
        }
        found
    }

    /// Whether one edge from `source` is the only way into `block`, back edges aside.
    pub fn has_one_entry(&self, block: Block, source: Block) -> bool {
        let (first, rest) = self.cfg.predecessors(block).split_at(1);
        first == [source] && rest.iter().all(|&from| self.dominators.dominates(block, from))
    }
}

/// The block that defines each value.
pub struct Homes(Vec<Option<Block>>);

impl Homes {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut homes = vec![None; function.values.len()];
        for &block in cfg.order() {
            for value in function.blocks[block].params.iter().chain(&function.blocks[block].body) {
                homes[value.index()] = Some(block);
            }
        }
        Self(homes)
    }

    /// A constant, and a value that has not been placed since the analysis, count as the entry's.
    pub fn of(&self, value: Value) -> Block {
        self.0.get(value.index()).copied().flatten().unwrap_or(Function::ENTRY)
    }

    pub fn place(&mut self, value: Value, block: Block) {
        if self.0.len() <= value.index() {
            self.0.resize(value.index() + 1, None);
        }
        self.0[value.index()] = Some(block);
    }
}

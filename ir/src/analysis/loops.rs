//! Natural loops and how they nest.

use std::ops::Index;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};

use super::{Cfg, Dominators};
use crate::{Block, Function};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(Clone, Debug)]
pub struct LoopData {
    pub header: Block,
    pub parent: Option<Loop>,
    /// One for an outermost loop.
    pub depth: u32,
    /// The source of each back edge.
    pub latches: Vec<Block>,
    /// In reverse postorder, so the header is first. Those of inner loops are included.
    pub blocks: Vec<Block>,
    pub is_innermost: bool,
    /// The loop and those in it are numbered `first..first + size` in a preorder of the nest.
    first: u32,
    size: u32,
}

/// All back edges to one header make one loop. A cycle with several entries is no loop: see
/// [`Self::is_reducible`].
#[derive(Clone, Debug)]
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    innermost: Vec<Option<Loop>>,
    is_reducible: bool,
}

impl Loops {
    pub fn new(function: &Function, cfg: &Cfg, dominators: &Dominators) -> Self {
        let innermost = vec![None; function.blocks.len()];
        let mut nest = Self { loops: PrimaryMap::new(), innermost, is_reducible: true };
        for &header in cfg.order().iter().rev() {
            let retreating =
                cfg.predecessors(header).iter().copied().filter(|&from| cfg.rank(from) >= cfg.rank(header));
            let (latches, others): (Vec<_>, Vec<_>) = retreating.partition(|&from| dominators.dominates(header, from));
            nest.is_reducible &= others.is_empty();
            if !latches.is_empty() {
                nest.discover(cfg, header, latches);
            }
        }
        nest.number();
        for &block in cfg.order() {
            let mut enclosing = nest.innermost(block);
            while let Some(id) = enclosing {
                nest.loops[id].blocks.push(block);
                enclosing = nest.loops[id].parent;
            }
        }
        nest
    }

    /// Walks back from the latches, adopting the loops found earlier.
    fn discover(&mut self, cfg: &Cfg, header: Block, latches: Vec<Block>) {
        let mut stack = latches.clone();
        let blocks = Vec::new();
        let data = LoopData { header, parent: None, depth: 1, latches, blocks, is_innermost: true, first: 0, size: 1 };
        let id = self.loops.push(data);
        self.innermost[header.index()] = Some(id);
        while let Some(block) = stack.pop() {
            match self.enclosing(block).last() {
                None => {
                    self.innermost[block.index()] = Some(id);
                    stack.extend(cfg.predecessors(block));
                }
                Some(inner) if inner != id => {
                    self.loops[inner].parent = Some(id);
                    self.loops[id].size += self.loops[inner].size;
                    self.loops[id].is_innermost = false;
                    stack.extend(cfg.predecessors(self.loops[inner].header));
                }
                Some(_) => {}
            }
        }
    }

    fn number(&mut self) {
        let mut next_child = vec![0; self.loops.len()];
        let mut next_root = 0;
        for id in self.loops.keys().rev() {
            let parent = self.loops[id].parent;
            let depth = parent.map_or(1, |parent| self.loops[parent].depth + 1);
            let next = parent.map_or(&mut next_root, |parent| &mut next_child[parent.index()]);
            let data = &mut self.loops[id];
            (data.first, data.depth) = (*next, depth);
            *next += data.size;
            next_child[id.index()] = data.first + 1;
        }
    }

    /// Every loop, each ahead of the loops that contain it.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Loop, &LoopData)> {
        self.loops.iter()
    }

    pub fn len(&self) -> usize {
        self.loops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Whether every cycle is part of a loop's back edges, and so has one entry.
    pub fn is_reducible(&self) -> bool {
        self.is_reducible
    }

    /// The smallest loop that holds the block. A block added since the analysis is in none.
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost.get(block.index()).copied().flatten()
    }

    /// The loops that hold the block, from the inside out.
    pub fn enclosing(&self, block: Block) -> impl Iterator<Item = Loop> {
        std::iter::successors(self.innermost(block), |&id| self.loops[id].parent)
    }

    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost(block).filter(|&id| self.loops[id].header == block)
    }

    /// The number of loops around the block.
    pub fn depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.loops[id].depth)
    }

    pub fn contains(&self, id: Loop, block: Block) -> bool {
        let outer = &self.loops[id];
        self.innermost(block).is_some_and(|inner| self.loops[inner].first.wrapping_sub(outer.first) < outer.size)
    }

    /// The edges that leave a loop, each as its source and its index in the terminator.
    pub fn exits(&self, function: &Function, id: Loop) -> Vec<(Block, usize)> {
        let mut exits = Vec::new();
        for &block in &self.loops[id].blocks {
            let edges = function.blocks[block].terminator.edges().iter().enumerate();
            exits.extend(edges.filter(|(_, edge)| !self.contains(id, edge.target)).map(|(index, _)| (block, index)));
        }
        exits
    }
}

impl Index<Loop> for Loops {
    type Output = LoopData;

    fn index(&self, id: Loop) -> &LoopData {
        &self.loops[id]
    }
}

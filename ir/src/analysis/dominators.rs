//! The dominator tree, by Cooper, Harvey and Kennedy's iteration.

use cranelift_entity::EntityRef;

use super::Cfg;
use crate::{Block, Function};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: Option<Block>,
    /// The subtree is `preorder[first..first + size]`. Its size is zero if the block is unreachable.
    first: u32,
    size: u32,
    depth: u32,
}

#[derive(Clone, Debug)]
pub struct Dominators {
    nodes: Vec<Node>,
    preorder: Vec<Block>,
}

impl Dominators {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let order = cfg.order();
        let parents = parent_ranks(cfg);
        let mut sizes = vec![1u32; order.len()];
        for rank in (1..order.len()).rev() {
            sizes[parents[rank] as usize] += sizes[rank];
        }
        let mut nodes = vec![Node { parent: None, first: NONE, size: 0, depth: 0 }; function.blocks.len()];
        let mut preorder = order.to_vec();
        let mut next_child = vec![1u32; order.len()];
        for (rank, &block) in order.iter().enumerate() {
            let mut node = Node { parent: None, first: 0, size: sizes[rank], depth: 0 };
            if rank > 0 {
                let parent = parents[rank] as usize;
                node.parent = Some(order[parent]);
                node.depth = nodes[order[parent].index()].depth + 1;
                node.first = next_child[parent];
                next_child[parent] += node.size;
            }
            next_child[rank] = node.first + 1;
            preorder[node.first as usize] = block;
            nodes[block.index()] = node;
        }
        Self { nodes, preorder }
    }

    /// The immediate dominator: `None` for the entry and for unreachable blocks.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block.index()].parent
    }

    /// Whether both are reachable and every path to `b` passes through `a`. A block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        let (a, b) = (&self.nodes[a.index()], &self.nodes[b.index()]);
        b.size != 0 && b.first.wrapping_sub(a.first) < a.size
    }

    /// The number of strict dominators.
    pub fn depth(&self, block: Block) -> usize {
        self.nodes[block.index()].depth as usize
    }

    /// The reachable blocks, each followed by those it dominates. Siblings are in reverse postorder.
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// The place of a reachable block in [`Self::preorder`].
    pub fn number(&self, block: Block) -> u32 {
        self.nodes[block.index()].first
    }

    /// A reachable block, then all others that it dominates.
    pub fn subtree(&self, block: Block) -> &[Block] {
        let node = &self.nodes[block.index()];
        &self.preorder[node.first as usize..][..node.size as usize]
    }

    /// The deepest block that dominates two reachable blocks.
    pub fn common(&self, mut a: Block, b: Block) -> Block {
        while let Some(parent) = self.parent(a).filter(|_| !self.dominates(a, b)) {
            a = parent;
        }
        a
    }
}

/// The rank of each block's immediate dominator, by rank.
fn parent_ranks(cfg: &Cfg) -> Vec<u32> {
    let mut parents = vec![NONE; cfg.order().len()];
    let Some(entry) = parents.first_mut() else { return parents };
    *entry = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (rank, &block) in cfg.order().iter().enumerate().skip(1) {
            // Deepest first, so that a long chain of early exits is walked once.
            let ranks = cfg.predecessors(block).iter().rev().map(|&from| cfg.rank(from) as u32);
            let known = ranks.filter(|&from| parents[from as usize] != NONE);
            let parent = known.reduce(|a, b| intersect(&parents, a, b)).unwrap_or(NONE);
            changed |= std::mem::replace(&mut parents[rank], parent) != parent;
        }
    }
    parents
}

fn intersect(parents: &[u32], mut a: u32, mut b: u32) -> u32 {
    while a != b {
        if a > b {
            a = parents[a as usize];
        } else {
            b = parents[b as usize];
        }
    }
    a
}

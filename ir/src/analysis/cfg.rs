//! The reachable blocks of a function, their order and their predecessors.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::{Block, Function};

const UNREACHABLE: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Cfg {
    order: Vec<Block>,
    rank: Vec<u32>,
    /// Where each block's run of `predecessors` starts.
    starts: Vec<u32>,
    predecessors: Vec<Block>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let order = reverse_postorder(function);
        let count = function.blocks.len();
        let mut rank = vec![UNREACHABLE; count];
        let mut starts = vec![0u32; count + 1];
        for (position, &block) in order.iter().enumerate() {
            rank[block.index()] = position as u32;
            for edge in function.blocks[block].terminator.edges() {
                starts[edge.target.index()] += 1;
            }
        }
        for index in 0..count {
            starts[index + 1] += starts[index];
        }
        let mut predecessors = vec![Function::ENTRY; starts[count] as usize];
        for &block in order.iter().rev() {
            for edge in function.blocks[block].terminator.edges() {
                let start = &mut starts[edge.target.index()];
                *start -= 1;
                predecessors[*start as usize] = block;
            }
        }
        Self { order, rank, starts, predecessors }
    }

    /// The reachable blocks in reverse postorder, with a branch's first target ahead of its second where the graph
    /// allows. Empty for a declaration.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The place of a reachable block in [`Self::order`].
    pub fn rank(&self, block: Block) -> usize {
        self.rank[block.index()] as usize
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank.get(block.index()).is_some_and(|&rank| rank != UNREACHABLE)
    }

    /// The source of each edge from a reachable block, by rank. A branch with two edges to `block` is listed twice.
    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.predecessors[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }

    /// Whether an edge leads to the block from itself or a later one. Every cycle has such a block.
    pub fn is_reentered(&self, block: Block) -> bool {
        self.predecessors(block).last().is_some_and(|&from| self.rank(from) >= self.rank(block))
    }

    pub fn has_cycles(&self) -> bool {
        self.order.iter().any(|&block| self.is_reentered(block))
    }
}

fn reverse_postorder(function: &Function) -> Vec<Block> {
    let mut order = Vec::with_capacity(function.blocks.len());
    if !function.is_defined() {
        return order;
    }
    let mut seen = SmallVec::<[bool; 128]>::from_elem(false, function.blocks.len());
    let mut stack = SmallVec::<[(Block, usize); 32]>::new();
    stack.push((Function::ENTRY, 0));
    seen[0] = true;
    while let Some((block, visited)) = stack.last_mut() {
        let Some(edge) = function.blocks[*block].terminator.edges().iter().rev().nth(*visited) else {
            order.push(*block);
            stack.pop();
            continue;
        };
        *visited += 1;
        if !std::mem::replace(&mut seen[edge.target.index()], true) {
            stack.push((edge.target, 0));
        }
    }
    order.reverse();
    order
}

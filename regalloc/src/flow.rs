//! Control flow once registers are real: what is live in them, edges that need no block, and the order of blocks.

use smallvec::{SmallVec, smallvec};

/// An edge's copies run before the branch instead if there are no more than this, and the other path does not mind.
const MAX_HOISTED: usize = 6;

/// A set of things that order operations, such as registers and queues. The chip gives each bit its meaning.
pub type Resources = u128;

/// A chip's operation on real registers.
pub trait Operation {
    /// What a branch tests.
    type Cond: Copy + std::fmt::Debug;
    /// What only holds a value, so that writing it is harmless while that value is dead.
    const STORAGE: Resources;
    const FLAGS: Resources;

    fn access(&self) -> &Usage;
    fn inverse(cond: Self::Cond) -> Self::Cond;
}

/// What an operation or a word depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub reads: Resources,
    /// Taking from a queue changes it, so that counts too.
    pub writes: Resources,
    /// What it overwrites in every lane.
    pub kills: Resources,
}

impl Usage {
    /// Whether `later` has to stay after this.
    #[inline]
    pub fn orders(&self, later: &Usage) -> bool {
        self.writes & (later.reads | later.writes) | self.reads & later.writes != 0
    }

    #[inline]
    pub fn join(&mut self, other: &Usage) {
        self.reads |= other.reads;
        self.writes |= other.writes;
    }

    /// Whether it changes nothing that matters while only `live` is live.
    pub fn is_harmless<O: Operation>(&self, live: Resources) -> bool {
        self.writes & (live | !O::STORAGE) == 0
    }

    pub fn live_before<O: Operation>(&self, after: Resources) -> Resources {
        after & !self.kills | self.reads & O::STORAGE
    }
}

/// How a block ends. Targets are indices into the same list of blocks.
#[derive(Clone, Copy, Debug)]
pub enum Exit<Cond> {
    Jump(usize),
    Branch {
        cond: Cond,
        taken: usize,
        other: usize,
    },
    /// `callee` is a function until layout, and then its first block.
    Call {
        callee: usize,
        next: usize,
    },
    /// Calls the address in a register.
    Routine {
        register: u8,
        next: usize,
    },
    Return {
        register: u8,
    },
    End,
}

impl<Cond> Exit<Cond> {
    pub fn successors_mut(&mut self) -> SmallVec<[&mut usize; 2]> {
        match self {
            Exit::Jump(next) | Exit::Call { next, .. } | Exit::Routine { next, .. } => smallvec![next],
            Exit::Branch { taken, other, .. } => smallvec![taken, other],
            Exit::Return { .. } | Exit::End => smallvec![],
        }
    }

    #[inline]
    pub fn successors(self) -> impl Iterator<Item = usize> {
        let (targets, count) = match self {
            Exit::Jump(next) | Exit::Call { next, .. } | Exit::Routine { next, .. } => ([next, 0], 1),
            Exit::Branch { taken, other, .. } => ([taken, other], 2),
            Exit::Return { .. } | Exit::End => ([0; 2], 0),
        };
        (0..count).map(move |index| targets[index])
    }
}

#[derive(Clone, Debug)]
pub struct Block<O: Operation> {
    pub ops: Vec<O>,
    pub exit: Exit<O::Cond>,
    /// What the exit reads and overwrites, a callee's work included.
    pub exit_access: Usage,
    pub live_in: Resources,
    pub origin: u32,
    pub weight: f32,
    pub cold: bool,
    /// Its stores to RAM and loads from there.
    pub ram_spills: u32,
    /// The function and block of the input. The function is known only from layout on.
    pub source: (usize, usize),
}

pub struct Function<O: Operation> {
    pub blocks: Vec<Block<O>>,
    /// The numbered registers that it and its callees may overwrite.
    pub clobbers: u64,
}

pub fn live_out<O: Operation>(blocks: &[Block<O>], b: usize) -> Resources {
    blocks[b].exit.successors().fold(0, |live, succ| live | blocks[succ].live_in)
}

pub fn find_live<O: Operation>(blocks: &mut [Block<O>]) {
    // What each block needs with nothing live after it, and what passes through it.
    let summarize = |block: &Block<O>| {
        let accesses = [&block.exit_access].into_iter().chain(block.ops.iter().rev().map(|op| op.access()));
        accesses.fold((0, Resources::MAX), |(needs, passes), access| {
            (access.live_before::<O>(needs), passes & !access.kills)
        })
    };
    let summaries: Vec<(Resources, Resources)> = blocks.iter().map(summarize).collect();
    blocks.iter_mut().for_each(|block| block.live_in = 0);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (b, &(needs, passes)) in summaries.iter().enumerate().rev() {
            let live = needs | passes & live_out(blocks, b);
            changed |= std::mem::replace(&mut blocks[b].live_in, live) != live;
        }
    }
}

/// Runs short arms before their branch, and skips empty blocks. It needs, and leaves, each block's `live_in` right.
pub fn shorten_edges<O: Operation>(blocks: &mut [Block<O>]) {
    for b in 0..blocks.len() {
        hoist_edge(blocks, b);
    }
    thread_jumps(blocks);
    find_live(blocks);
}

/// Empties a short arm of a branch by running it before the branch, which saves the jump at its end.
fn hoist_edge<O: Operation>(blocks: &mut [Block<O>], b: usize) {
    let Exit::Branch { taken, other, .. } = blocks[b].exit else { return };
    for (arm, rest) in [(taken, other), (other, taken)] {
        let Exit::Jump(target) = blocks[arm].exit else { continue };
        let live = blocks[rest].live_in | O::FLAGS;
        let ops = &blocks[arm].ops;
        let harmless = ops.len() <= MAX_HOISTED && ops.iter().all(|op| op.access().is_harmless::<O>(live));
        if harmless && !ops.is_empty() && blocks[arm].weight >= blocks[rest].weight {
            let ops = std::mem::take(&mut blocks[arm].ops);
            blocks[b].ops.extend(ops);
            blocks[arm].live_in = blocks[target].live_in;
        }
    }
}

fn thread_jumps<O: Operation>(blocks: &mut [Block<O>]) {
    let mut destinations: Vec<usize> = (0..blocks.len()).collect();
    for (b, block) in blocks.iter().enumerate().rev() {
        if let (Exit::Jump(target), true) = (block.exit, block.ops.is_empty()) {
            destinations[b] = destinations[target];
        }
    }
    for block in blocks {
        if let Exit::Jump(_) | Exit::Branch { .. } = block.exit {
            block.exit.successors_mut().into_iter().for_each(|target| *target = destinations[*target]);
        }
        if let Exit::Branch { taken, other, .. } = block.exit
            && taken == other
        {
            block.exit = Exit::Jump(taken);
        }
    }
}

/// All reachable blocks in their final order, with the main function first and each function's cold blocks last.
/// What follows a conditional branch or a call is the next block.
pub fn arrange<O: Operation>(functions: Vec<Function<O>>) -> Vec<Block<O>> {
    let mut entries = vec![0; functions.len()];
    let mut frequencies = vec![0.0; functions.len()];
    frequencies[functions.len() - 1] = 1.0;
    let mut all: Vec<Block<O>> = Vec::with_capacity(functions.iter().map(|it| it.blocks.len() * 9 / 8).sum());
    for (f, function) in functions.into_iter().enumerate().rev() {
        entries[f] = all.len();
        let frequency = frequencies[f];
        if frequency > 0.0 {
            arrange_function(function.blocks, &mut all);
        }
        for block in &mut all[entries[f]..] {
            block.weight = (block.weight * frequency).clamp(f32::MIN_POSITIVE.sqrt(), f32::MAX.sqrt());
            block.source.0 = f;
            if let Exit::Call { callee, .. } = block.exit {
                frequencies[callee] += block.weight;
            }
        }
    }
    for block in &mut all {
        if let Exit::Call { callee, .. } = &mut block.exit {
            *callee = entries[*callee];
        }
    }
    all
}

fn arrange_function<O: Operation>(mut blocks: Vec<Block<O>>, all: &mut Vec<Block<O>>) {
    let mut reachable = vec![false; blocks.len()];
    let mut work = vec![0];
    while let Some(b) = work.pop() {
        if !std::mem::replace(&mut reachable[b], true) {
            work.extend(blocks[b].exit.successors());
        }
    }
    let mut order: Vec<usize> = (0..blocks.len()).filter(|&b| reachable[b]).collect();
    order.sort_by_key(|&b| blocks[b].cold);

    let mut sequence = Vec::new();
    for (i, &b) in order.iter().enumerate() {
        sequence.push(b);
        let next = order.get(i + 1).copied();
        let Exit::Branch { mut cond, mut taken, mut other } = blocks[b].exit else { continue };
        if Some(taken) == next || Some(other) != next && blocks[other].weight > blocks[taken].weight {
            (cond, taken, other) = (O::inverse(cond), other, taken);
        }
        if Some(other) != next {
            let Block { live_in, weight, .. } = blocks[other];
            let (exit, exit_access) = (Exit::Jump(other), Usage::default());
            let weight = weight.min(blocks[b].weight);
            blocks.push(Block { ops: Vec::new(), exit, exit_access, live_in, weight, ram_spills: 0, ..blocks[b] });
            other = blocks.len() - 1;
            sequence.push(other);
        }
        blocks[b].exit = Exit::Branch { cond, taken, other };
    }
    let mut numbers = vec![0; blocks.len()];
    sequence.iter().enumerate().for_each(|(i, &b)| numbers[b] = all.len() + i);
    for b in sequence {
        let mut block = Block { ops: std::mem::take(&mut blocks[b].ops), ..blocks[b] };
        block.exit.successors_mut().into_iter().for_each(|target| *target = numbers[*target]);
        all.push(block);
    }
}

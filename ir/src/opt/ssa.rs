//! Turns variables into SSA values.
//!
//! A variable may need a parameter in the iterated dominance frontier of its writes, but gets one only where a read
//! finds it. The work for a variable is in proportion to its own reads, writes and parameters.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::edit::{Substitution, edge_mut};
use crate::analysis::Flow;
use crate::{Block, Function, Inst, Op, Type, Value};

struct Variable {
    ty: Type,
    /// What the variable holds in the block that touched it last.
    current: Option<(Block, Value)>,
    /// The last write of each block.
    writes: SmallVec<[(Block, Value); 2]>,
    /// Placeholders for what it holds on entry to a block.
    reads: SmallVec<[(Block, Value); 2]>,
}

/// Reads and writes of one variable in one block must be reported together and in order.
#[derive(Default)]
pub struct Variables(Vec<Variable>);

/// A block that writes a variable, or that may need a parameter for it.
struct Site {
    block: Block,
    /// Which of the variable's writes it has.
    write: Option<usize>,
    is_join: bool,
    param: Option<Value>,
    /// The nearest site that dominates this one.
    parent: Option<usize>,
}

impl Variables {
    pub fn declare(&mut self, ty: Type) -> usize {
        self.0.push(Variable { ty, current: None, writes: SmallVec::new(), reads: SmallVec::new() });
        self.0.len() - 1
    }

    pub fn write(&mut self, variable: usize, block: Block, value: Value) {
        let variable = &mut self.0[variable];
        variable.current = Some((block, value));
        match variable.writes.last_mut() {
            Some(last) if last.0 == block => last.1 = value,
            _ => variable.writes.push((block, value)),
        }
    }

    pub fn read(&mut self, function: &mut Function, variable: usize, block: Block) -> Value {
        let variable = &mut self.0[variable];
        variable.current.filter(|current| current.0 == block).map(|current| current.1).unwrap_or_else(|| {
            let placeholder = function.values.push(Inst::new(Op::Param, variable.ty, &[]));
            variable.current = Some((block, placeholder));
            variable.reads.push((block, placeholder));
            placeholder
        })
    }

    /// Adds the parameters and replaces the placeholders. A read that no write reaches is undefined.
    pub fn finish(self, function: &mut Function, flow: &Flow) {
        let mut frontiers = Frontiers::new(function, flow);
        let mut substitution = Substitution::default();
        for variable in self.0.iter().filter(|variable| !variable.reads.is_empty()) {
            let sites = frontiers.sites(variable.writes.iter().map(|write| write.0), usize::MAX).unwrap_or_default();
            let mut search = Search { function, flow, variable, sites, unbound: Vec::new() };
            for &(block, placeholder) in &variable.reads {
                substitution.insert(
                    placeholder,
                    search.value(block, true).unwrap_or_else(|| search.function.undef(variable.ty)),
                );
            }
            while let Some(block) = search.unbound.pop() {
                for edge in flow.edges_to(search.function, block) {
                    let arg = search.value(edge.0, false).unwrap_or_else(|| search.function.undef(variable.ty));
                    edge_mut(search.function, edge).args.push(arg);
                }
            }
        }
        substitution.apply(function);
    }
}

/// Each block's dominance frontier.
pub struct Frontiers<'a> {
    flow: &'a Flow,
    of: Vec<SmallVec<[Block; 2]>>,
    /// Scratch space, left empty.
    site_of: Vec<Option<usize>>,
}

impl<'a> Frontiers<'a> {
    pub fn new(function: &Function, flow: &'a Flow) -> Self {
        let mut of = vec![SmallVec::new(); function.blocks.len()];
        for &block in flow.cfg.order() {
            let top = flow.dominators.parent(block);
            for &from in flow.cfg.predecessors(block) {
                let mut runner = Some(from);
                while let Some(at) = runner.filter(|&at| runner != top && of[at.index()].last() != Some(&block)) {
                    of[at.index()].push(block);
                    runner = flow.dominators.parent(at);
                }
            }
        }
        Self { flow, of, site_of: vec![None; function.blocks.len()] }
    }

    /// How many arguments on edges a variable would take, unless that or its sites are more than `most`. It is written
    /// in `writes`, and read before any write in `reads`.
    pub fn arguments(&mut self, writes: &[Block], reads: &[Block], most: usize) -> Option<usize> {
        if reads.is_empty() {
            return Some(0);
        }
        let sites = self.sites(writes.iter().copied(), most)?;
        let (mut has_param, mut count) = (vec![false; sites.len()], 0);
        let mut work: Vec<(Block, bool)> = reads.iter().map(|&block| (block, true)).collect();
        while let Some((block, is_at_start)) = work.pop() {
            if let Some(Source::Join(index)) = source(&sites, self.flow, block, is_at_start)
                && !std::mem::replace(&mut has_param[index], true)
            {
                let predecessors = self.flow.cfg.predecessors(sites[index].block);
                count = Some(count + predecessors.len()).filter(|&count| count <= most)?;
                work.extend(predecessors.iter().map(|&from| (from, false)));
            }
        }
        Some(count)
    }

    /// The sites in the dominator tree's preorder, unless there are more than `most`.
    fn sites(&mut self, writes: impl Iterator<Item = Block>, most: usize) -> Option<Vec<Site>> {
        let Self { flow, of, site_of } = self;
        let site = |block, write| Site { block, write, is_join: false, param: None, parent: None };
        let mut sites = Vec::new();
        for (write, block) in writes.enumerate().filter(|&(_, block)| flow.cfg.is_reachable(block)) {
            site_of[block.index()] = Some(sites.len());
            sites.push(site(block, Some(write)));
        }
        let mut next = 0;
        while let Some(from) = sites.get(next).map(|site| site.block).filter(|_| sites.len() <= most) {
            for &join in &of[from.index()] {
                let index = *site_of[join.index()].get_or_insert_with(|| {
                    sites.push(site(join, None));
                    sites.len() - 1
                });
                sites[index].is_join = true;
            }
            next += 1;
        }
        sites.sort_unstable_by_key(|site| flow.dominators.number(site.block));
        for index in 0..sites.len() {
            site_of[sites[index].block.index()] = None;
            sites[index].parent = dominating(&sites, flow, index.checked_sub(1), sites[index].block);
        }
        (sites.len() <= most).then_some(sites)
    }
}

/// The first of a site and its ancestors that dominates `block`.
fn dominating(sites: &[Site], flow: &Flow, first: Option<usize>, block: Block) -> Option<usize> {
    std::iter::successors(first, |&index| sites[index].parent)
        .find(|&index| flow.dominators.dominates(sites[index].block, block))
}

/// Where a variable has its value from.
enum Source {
    Write(usize),
    /// The parameter of this site.
    Join(usize),
}

/// At the start or at the end of a block.
fn source(sites: &[Site], flow: &Flow, block: Block, is_at_start: bool) -> Option<Source> {
    let after = sites.partition_point(|site| flow.dominators.number(site.block) <= flow.dominators.number(block));
    let mut index = dominating(sites, flow, after.checked_sub(1), block)?;
    if is_at_start && sites[index].block == block && !sites[index].is_join {
        index = sites[index].parent?;
    }
    let write = sites[index].write.filter(|_| !is_at_start || sites[index].block != block);
    Some(write.map_or(Source::Join(index), Source::Write))
}

struct Search<'a> {
    function: &'a mut Function,
    flow: &'a Flow,
    variable: &'a Variable,
    sites: Vec<Site>,
    /// Blocks with a new parameter that their edges do not pass yet.
    unbound: Vec<Block>,
}

impl Search<'_> {
    /// What the variable holds at the start or at the end of a block.
    fn value(&mut self, block: Block, is_at_start: bool) -> Option<Value> {
        Some(match source(&self.sites, self.flow, block, is_at_start)? {
            Source::Write(write) => self.variable.writes[write].1,
            Source::Join(index) => {
                let site = &mut self.sites[index];
                *site.param.get_or_insert_with(|| {
                    self.unbound.push(site.block);
                    self.function.add_param(site.block, self.variable.ty)
                })
            }
        })
    }
}

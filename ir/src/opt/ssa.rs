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
    written: Option<Value>,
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
        let frontiers = frontiers(function, flow);
        let mut substitution = Substitution::default();
        let mut site_of = vec![None; function.blocks.len()];
        for variable in self.0.iter().filter(|variable| !variable.reads.is_empty()) {
            let sites = find_sites(variable, flow, &frontiers, &mut site_of);
            let mut search = Search { function, flow, ty: variable.ty, sites, unbound: Vec::new() };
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

fn frontiers(function: &Function, flow: &Flow) -> Vec<SmallVec<[Block; 2]>> {
    let mut frontiers = vec![SmallVec::new(); function.blocks.len()];
    for &block in flow.cfg.order() {
        let top = flow.dominators.parent(block);
        for &from in flow.cfg.predecessors(block) {
            let mut runner = Some(from);
            while let Some(at) = runner.filter(|&at| runner != top && frontiers[at.index()].last() != Some(&block)) {
                frontiers[at.index()].push(block);
                runner = flow.dominators.parent(at);
            }
        }
    }
    frontiers
}

/// The sites in the dominator tree's preorder. `site_of` is scratch space, and is left empty.
fn find_sites(
    variable: &Variable,
    flow: &Flow,
    frontiers: &[SmallVec<[Block; 2]>],
    site_of: &mut [Option<usize>],
) -> Vec<Site> {
    let site = |block, written| Site { block, written, is_join: false, param: None, parent: None };
    let mut sites = Vec::new();
    for &(block, value) in variable.writes.iter().filter(|write| flow.cfg.is_reachable(write.0)) {
        site_of[block.index()] = Some(sites.len());
        sites.push(site(block, Some(value)));
    }
    let mut next = 0;
    while let Some(from) = sites.get(next).map(|site| site.block) {
        for &join in &frontiers[from.index()] {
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
    sites
}

/// The first of a site and its ancestors that dominates `block`.
fn dominating(sites: &[Site], flow: &Flow, first: Option<usize>, block: Block) -> Option<usize> {
    std::iter::successors(first, |&index| sites[index].parent)
        .find(|&index| flow.dominators.dominates(sites[index].block, block))
}

struct Search<'a> {
    function: &'a mut Function,
    flow: &'a Flow,
    ty: Type,
    sites: Vec<Site>,
    /// Blocks with a new parameter that their edges do not pass yet.
    unbound: Vec<Block>,
}

impl Search<'_> {
    /// What the variable holds at the start or at the end of a block.
    fn value(&mut self, block: Block, is_at_start: bool) -> Option<Value> {
        let dominators = &self.flow.dominators;
        let after = self.sites.partition_point(|site| dominators.number(site.block) <= dominators.number(block));
        let mut index = dominating(&self.sites, self.flow, after.checked_sub(1), block)?;
        if is_at_start && self.sites[index].block == block && !self.sites[index].is_join {
            index = self.sites[index].parent?;
        }
        let site = &mut self.sites[index];
        site.written.filter(|_| !is_at_start || site.block != block).or_else(|| {
            Some(*site.param.get_or_insert_with(|| {
                self.unbound.push(site.block);
                self.function.add_param(site.block, self.ty)
            }))
        })
    }
}

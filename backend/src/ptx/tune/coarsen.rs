//! Rewrites a kernel so that one thread runs a tile of neighbouring work-items.
//!
//! The work-items of a tile run in step. Where their conditions may differ, those that agree for certain run the
//! statement together, one party after another.

use cranelift_entity::{EntityRef, PrimaryMap};
use quadrille_ir::structured::{Region, Statement};
use quadrille_ir::{
    BinaryOp, Block, Builder, Comparison, Edge, Function, NdRange, Op, Query, Slot, Terminator, Type, Value,
};

use super::plan::Plan;
use super::variance::{Variance, Varies};

/// How many bounds checks get a second version, for the tiles that pass them whole.
const MOST_SHORTCUTS: u32 = 3;

/// A work-item's place in its tile, row by row.
type Item = usize;

struct Coarsener<'a> {
    old: &'a Function,
    variance: &'a Variance,
    range: &'a NdRange,
    tile: [u32; 3],
    builder: Builder<'a>,
    /// What each old value is for each work-item.
    copies: Vec<Option<Value>>,
    shortcuts: u32,
}

/// The new kernel has no global offset, and threads that only fill up a block do nothing.
pub fn run(old: &Function, tree: &Region, variance: &Variance, range: &NdRange, plan: &Plan) -> Function {
    let items: Vec<Item> = (0..plan.tile.iter().product::<u32>() as usize).collect();
    let slots = old.slots.values().flat_map(|&slot| std::iter::repeat_n(slot, items.len())).collect();
    let mut new = Function { values: PrimaryMap::new(), blocks: PrimaryMap::new(), slots, ..old.clone() };
    let copies = vec![None; old.values.len() * items.len()];
    let builder = Builder::define(&mut new);
    let mut this = Coarsener { old, variance, range, tile: plan.tile, builder, copies, shortcuts: 0 };
    for (index, &param) in old.blocks[Function::ENTRY].params.iter().enumerate() {
        this.set(param, &items, this.builder.function.blocks[Function::ENTRY].params[index]);
    }
    for axis in 0..3 {
        let threads = range.global[axis] / u64::from(plan.tile[axis]);
        if !threads.is_multiple_of(plan.block[axis].into()) {
            this.leave_from(axis as u8, threads);
        }
    }
    this.region(tree, &items);
    new
}

impl Coarsener<'_> {
    fn size(&self) -> usize {
        (self.tile[0] * self.tile[1]) as usize
    }

    fn place(&self, item: Item) -> [usize; 3] {
        [item % self.tile[0] as usize, item / self.tile[0] as usize, 0]
    }

    /// Sorts `items` into parties that are sure to agree on `value`.
    fn parties(&self, value: Value, items: &[Item]) -> Vec<Vec<Item>> {
        let varies = self.variance.of(value);
        let key = |&item: &Item| [1, 0].map(|axis| varies.contains(Varies::AXES[axis]).then(|| self.place(item)[axis]));
        let mut items = items.to_vec();
        items.sort_by_key(key);
        items.chunk_by(|a, b| key(a) == key(b)).map(<[Item]>::to_vec).collect()
    }

    fn get(&mut self, value: Value, item: Item) -> Value {
        if let Some(copy) = self.copies[value.index() * self.size() + item] {
            return copy;
        }
        debug_assert!(self.old.values[value].op.is_floating());
        let copy = self.builder.function.values.push(self.old.values[value].clone());
        self.set(value, &Vec::from_iter(0..self.size()), copy);
        copy
    }

    fn set(&mut self, value: Value, items: &[Item], copy: Value) {
        let start = value.index() * self.size();
        items.iter().for_each(|item| self.copies[start + item] = Some(copy));
    }

    fn branch(&mut self, condition: Value) -> [Block; 2] {
        let blocks = [(); 2].map(|()| self.builder.function.add_block());
        self.builder.terminate(Terminator::Branch(condition, blocks.map(Edge::from)));
        blocks
    }

    fn leave_from(&mut self, axis: u8, threads: u64) {
        let id = self.builder.push(Op::Query(Query::GlobalId, axis), Type::I64, &[]);
        let threads = self.builder.constant(Type::I64, threads);
        let has_work = self.builder.compare(Comparison::ULt, id, threads);
        self.builder.block = self.branch(has_work)[0];
    }

    fn region(&mut self, region: &Region, items: &[Item]) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => {
                    for party in self.parties(*value, items) {
                        let copy = self.instruction(*value, party[0]);
                        self.set(*value, &party, copy);
                    }
                }
                Statement::If { condition, then, otherwise, results } => {
                    self.choice(*condition, [then, otherwise], results, items);
                }
                Statement::Loop { params, initial, body, repeat, header } => {
                    for party in self.parties(*repeat, items) {
                        let start = self.join(params, &party);
                        self.builder.function.blocks[start.block].unroll =
                            header.map(|header| self.old.blocks[header].unroll).unwrap_or_default();
                        self.jump(&start, initial);
                        self.enter(&start, params);
                        self.region(body, &party);
                        let (again, after) = (self.edge(&start, &body.results), self.builder.function.add_block());
                        let repeat = self.get(*repeat, party[0]);
                        self.builder.terminate(Terminator::Branch(repeat, [again, after.into()]));
                        self.builder.block = after;
                    }
                }
            }
        }
    }

    fn instruction(&mut self, value: Value, item: Item) -> Value {
        let inst = &self.old.values[value];
        self.builder.position = inst.position;
        let op = match inst.op {
            Op::Query(query, axis) => return self.query(query, axis, item),
            Op::SlotAddr(slot) => Op::SlotAddr(Slot::new(slot.index() * self.size() + item)),
            op => op,
        };
        let args: Vec<Value> = inst.args.iter().map(|&arg| self.get(arg, item)).collect();
        self.builder.push_with(op, inst.ty, &args, inst.flags)
    }

    /// Specialising has made constants of the sizes and offsets, so only ids are left.
    fn query(&mut self, query: Query, axis: u8, item: Item) -> Value {
        let thread = self.builder.push(Op::Query(query, axis), Type::I64, &[]);
        let axis = usize::from(axis);
        let offset = match query {
            Query::GlobalId => self.range.offset[axis],
            Query::LocalId => 0,
            _ => return thread,
        };
        let step = self.builder.constant(Type::I64, self.tile[axis].into());
        let rest = self.builder.constant(Type::I64, offset.wrapping_add(self.place(item)[axis] as u64));
        let first = self.builder.binary(BinaryOp::Mul, thread, step);
        self.builder.binary(BinaryOp::Add, first, rest)
    }

    fn choice(&mut self, condition: Value, arms: [&Region; 2], results: &[Value], items: &[Item]) {
        let parties = self.parties(condition, items);
        let [then, otherwise] = arms.map(|arm| self.accesses(arm));
        let is_bounds_check = parties.len() > 1
            && items.len() == self.size()
            && !self.variance.of(condition).contains(Varies::BY_DATA)
            && then != otherwise;
        let shortcut = (is_bounds_check && self.shortcuts < MOST_SHORTCUTS).then(|| {
            self.shortcuts += 1;
            self.shortcut(condition, usize::from(otherwise > then), arms, results, items)
        });
        for party in parties {
            let (condition, end) = (self.get(condition, party[0]), self.join(results, &party));
            for (block, arm) in self.branch(condition).into_iter().zip(arms) {
                self.builder.block = block;
                self.region(arm, &party);
                self.jump(&end, &arm.results);
            }
            self.enter(&end, results);
        }
        if let Some(end) = shortcut {
            self.jump(&end, results);
            self.enter(&end, results);
        }
    }

    fn accesses(&self, region: &Region) -> u32 {
        let mut count = 0;
        let is_access = |value: &Value| !self.old.values[*value].op.is_pure();
        region
            .walk(&mut |statement| count += u32::from(matches!(statement, Statement::Inst(value) if is_access(value))));
        count
    }

    /// Runs the arm `usual` in step if the whole tile takes it. The other tiles go on in the current block.
    fn shortcut(
        &mut self,
        condition: Value,
        usual: usize,
        arms: [&Region; 2],
        results: &[Value],
        items: &[Item],
    ) -> Join {
        let parties = self.parties(condition, items);
        let conditions: Vec<Value> = parties.iter().map(|party| self.get(condition, party[0])).collect();
        let op = [BinaryOp::And, BinaryOp::Or][usual];
        let combined = conditions[1..].iter().fold(conditions[0], |all, &next| self.builder.binary(op, all, next));
        let (blocks, end) = (self.branch(combined), self.join(results, items));
        self.builder.block = blocks[usual];
        self.region(arms[usual], items);
        self.jump(&end, &arms[usual].results);
        self.builder.block = blocks[1 - usual];
        end
    }

    fn join(&mut self, values: &[Value], items: &[Item]) -> Join {
        let block = self.builder.function.add_block();
        let mut params = Vec::new();
        for (index, &value) in values.iter().enumerate() {
            for party in self.parties(value, items) {
                self.builder.function.add_param(block, self.old.type_of(value));
                params.push((index, party));
            }
        }
        Join { block, params }
    }

    fn edge(&mut self, join: &Join, args: &[Value]) -> Edge {
        Edge {
            target: join.block,
            args: join.params.iter().map(|(index, party)| self.get(args[*index], party[0])).collect(),
        }
    }

    fn jump(&mut self, join: &Join, args: &[Value]) {
        let edge = self.edge(join, args);
        self.builder.terminate(Terminator::Jump(edge));
    }

    fn enter(&mut self, join: &Join, values: &[Value]) {
        self.builder.block = join.block;
        for ((index, party), param) in join.params.iter().zip(self.builder.function.blocks[join.block].params.clone()) {
            self.set(values[*index], party, param);
        }
    }
}

/// A block with a parameter for each party of each of some old values.
struct Join {
    block: Block,
    params: Vec<(usize, Vec<Item>)>,
}

use std::collections::BTreeMap;

use quadrille_random::Random;

use super::tree::MAX_NESTING;
use super::*;
use crate::analysis::Cfg;
use crate::{BinaryOp, Builder, Comparison, Edge, Fence, Op, Terminator, Type};

/// Whether every path from the entry to each block passes `through`.
fn dominated(successors: &[Vec<usize>], through: usize) -> Vec<bool> {
    let mut dominated = vec![true; successors.len()];
    let mut work = vec![0];
    while let Some(block) = work.pop() {
        if block != through && std::mem::replace(&mut dominated[block], false) {
            work.extend(&successors[block]);
        }
    }
    dominated
}

/// A function of this shape in which each block mixes values of its dominators, and has `params` parameters.
fn function(successors: &[Vec<usize>], barriers: &[usize], params: usize, random: &mut Random) -> Function {
    let mut function = Function::declare("f", vec![Type::I32], Type::I32);
    let mut builder = Builder::define(&mut function);
    let mut blocks = vec![Function::ENTRY];
    for _ in 1..successors.len() {
        blocks.push(builder.function.add_block());
        (0..params).for_each(|_| _ = builder.function.add_param(blocks[blocks.len() - 1], Type::I32));
    }
    let mut own = Vec::new();
    for (index, &block) in blocks.iter().enumerate() {
        builder.block = block;
        let mut values = builder.function.blocks[block].params.clone();
        values.push(builder.push(Op::Binary(BinaryOp::Add), Type::I32, &[]));
        if barriers.contains(&index) {
            builder.push(Op::Barrier(Fence::LOCAL), Type::VOID, &[]);
        }
        own.push(values);
    }
    let mut visible = vec![builder.function.blocks[Function::ENTRY].params.clone(); blocks.len()];
    for through in (0..blocks.len()).filter(|_| blocks.len() < 100) {
        for (block, _) in dominated(successors, through).iter().enumerate().filter(|&(b, &is)| is && b != through) {
            visible[block].extend(&own[through]);
        }
    }
    for (index, (&block, mut visible)) in blocks.iter().zip(visible).enumerate() {
        builder.block = block;
        let (&mixed, block_params) = own[index].split_last().unwrap();
        visible.extend(block_params);
        builder.function.values[mixed].args = (0..2).map(|_| visible[random.index(visible.len())]).collect();
        visible.extend([mixed, mixed, builder.constant(Type::I32, 7)]);
        let mut edge = |&to: &usize| Edge {
            target: blocks[to],
            args: (0..params).map(|_| visible[random.index(visible.len())]).collect(),
        };
        let terminator = match &successors[index][..] {
            [] => Terminator::Return(Some(mixed)),
            [to] => Terminator::Jump(edge(to)),
            both => {
                Terminator::Branch(builder.compare(Comparison::ULt, mixed, mixed), [edge(&both[0]), edge(&both[1])])
            }
        };
        builder.terminate(terminator);
    }
    function
}

/// Runs either form. `Add` is a hash of its operands and the step, so a wrong operand or order changes the trace.
/// Values are `None` if undefined, and absent if out of scope.
struct Machine<'a> {
    function: &'a Function,
    values: BTreeMap<Value, Option<u64>>,
    trace: Vec<(Value, u64)>,
    /// The round of each enclosing loop, now and at each barrier passed.
    rounds: Vec<u32>,
    barrier_rounds: Vec<Vec<u32>>,
}

const STEPS: usize = 300;

impl<'a> Machine<'a> {
    fn new(function: &'a Function, input: u64) -> Self {
        let values = BTreeMap::from([(function.blocks[Function::ENTRY].params[0], Some(input))]);
        Self { function, values, trace: Vec::new(), rounds: Vec::new(), barrier_rounds: Vec::new() }
    }

    fn get(&self, value: Value) -> Option<u64> {
        match self.function.values[value].op {
            Op::Const(bits) => Some(bits),
            Op::Undef => None,
            _ => self.values[&value],
        }
    }

    fn all(&self, values: &[Value]) -> Vec<Option<u64>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn bind(&mut self, params: &[Value], args: Vec<Option<u64>>) {
        assert_eq!(params.len(), args.len());
        self.values.extend(params.iter().copied().zip(args));
    }

    /// `None` once the steps are used up.
    fn step(&mut self, value: Value) -> Option<()> {
        let inst = &self.function.values[value];
        let args: Vec<u64> = self.all(&inst.args).into_iter().map(Option::unwrap).collect();
        let result = match inst.op {
            Op::Binary(BinaryOp::Add) => {
                let hash = Random(args[0] * 31 + args[1] + self.trace.len() as u64).below(1 << 30);
                self.trace.push((value, hash));
                hash
            }
            Op::Compare(Comparison::ULt) => args[0] >> 9 & 1,
            Op::Compare(_) => (args[0] == args[1]).into(),
            Op::Binary(_) => args[0] ^ args[1],
            Op::Select => args[2 - args[0] as usize],
            _ => {
                self.barrier_rounds.push(self.rounds.clone());
                0
            }
        };
        self.values.insert(value, Some(result));
        (self.trace.len() < STEPS).then_some(())
    }

    fn run_blocks(&mut self) -> Option<Vec<Option<u64>>> {
        let mut data = &self.function.blocks[Function::ENTRY];
        loop {
            data.body.iter().try_for_each(|&value| self.step(value))?;
            let edge = match &data.terminator {
                Terminator::Return(value) => return Some(self.all(value.as_slice())),
                Terminator::Jump(edge) => edge,
                Terminator::Branch(condition, edges) => &edges[1 - self.get(*condition).unwrap() as usize],
            };
            data = &self.function.blocks[edge.target];
            self.bind(&data.params, self.all(&edge.args));
        }
    }

    fn run_tree(&mut self, region: &Region) -> Option<Vec<Option<u64>>> {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => self.step(*value)?,
                Statement::If { condition, then, otherwise, results } => {
                    let outer = self.values.clone();
                    let values = self.run_tree(if self.get(*condition).unwrap() == 1 { then } else { otherwise })?;
                    self.values = outer;
                    self.bind(results, values);
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    let (outer, mut args) = (self.values.clone(), self.all(initial));
                    for round in 0.. {
                        self.values = outer.clone();
                        self.bind(params, args);
                        self.rounds.push(round);
                        args = self.run_tree(body)?;
                        self.rounds.pop();
                        if self.get(*repeat).unwrap() == 0 {
                            break;
                        }
                    }
                }
            }
        }
        Some(self.all(&region.results))
    }
}

/// Structurizes, and checks that nothing is defined twice and that both forms do the same.
fn checked(original: &Function) -> (Function, Region) {
    checked_with_waits(original, &[])
}

fn checked_with_waits(original: &Function, waits: &[(Block, usize)]) -> (Function, Region) {
    let mut function = original.clone();
    let tree = structurize_with_waits(&mut function, waits);
    let mut defined = std::collections::BTreeSet::new();
    tree.walk(&mut |statement| {
        let values = match statement {
            Statement::Inst(value) => std::slice::from_ref(value),
            Statement::If { results: values, .. } | Statement::Loop { params: values, .. } => values,
        };
        assert!(values.iter().all(|&value| defined.insert(value)));
    });
    for input in 0..4 {
        let (mut before, mut after) = (Machine::new(original, input), Machine::new(&function, input));
        assert_eq!(before.run_blocks(), after.run_tree(&tree));
        assert_eq!(before.trace, after.trace);
    }
    (function, tree)
}

/// `if` with its count of results, `do` with its count of parameters, and `+` for each added instruction.
fn outline(region: &Region, old_values: usize) -> String {
    let statements = region.statements.iter().map(|statement| match statement {
        Statement::Inst(value) => if value.as_u32() as usize >= old_values { "+" } else { "" }.into(),
        Statement::If { then, otherwise, results, .. } => {
            format!("if{}({}|{})", results.len(), outline(then, old_values), outline(otherwise, old_values))
        }
        Statement::Loop { params, body, .. } => format!("do{}({})", params.len(), outline(body, old_values)),
    });
    statements.collect()
}

fn depth(region: &Region) -> u32 {
    let depths = region.statements.iter().map(|statement| match statement {
        Statement::Inst(_) => 0,
        Statement::If { then, otherwise, .. } => 1 + depth(then).max(depth(otherwise)),
        Statement::Loop { body, .. } => 1 + depth(body),
    });
    depths.max().unwrap_or(0)
}

#[test]
fn random_graphs_keep_their_meaning() {
    for seed in 0..1500 {
        let random = &mut Random(seed);
        let count = 2 + random.index(if seed % 10 == 0 { 80 } else { 14 });
        let backward_percent = [0, 10, 40][random.index(3)];
        let successors: Vec<Vec<usize>> = (0..count)
            .map(|from| {
                let jumps = if from + 1 == count { 0 } else { [0, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2][random.index(12)] };
                let target = |_| match random.index(100) {
                    roll if roll < backward_percent => 1 + random.index(count - 1),
                    roll if roll < 70 => from + 1,
                    _ => from + 1 + random.index(count - from - 1),
                };
                (0..jumps).map(target).collect()
            })
            .collect();
        let barriers: Vec<usize> = (0..random.index(3)).map(|_| random.index(count)).collect();
        let function = function(&successors, &barriers, random.index(3), random);
        checked(&function);
        let cfg = Cfg::new(&function);
        let edges = cfg.order().iter().flat_map(|&block| {
            let targets = function.blocks[block].terminator.edges().iter().map(|edge| edge.target);
            targets.enumerate().map(move |(index, target)| (block, index, target))
        });
        let waits = edges.filter(|&(from, _, to)| cfg.rank(to) <= cfg.rank(from) && random.index(2) == 0);
        let waits: Vec<_> = waits.map(|(from, index, _)| (from, index)).collect();
        if !waits.is_empty() {
            checked_with_waits(&function, &waits);
        }
    }
}

#[test]
fn structured_code_gains_no_predicates() {
    let cases: [(&[&[usize]], &str); 7] = [
        (&[&[1, 2], &[3], &[3], &[]], "if0(|)"),
        (&[&[1, 3], &[2, 3], &[3], &[]], "if0(if0(|)|)"),
        (&[&[1], &[1, 2], &[]], "do0()"),
        (&[&[1], &[2, 1], &[]], "do0(+)"),
        (&[&[1], &[2, 3], &[1], &[]], "do0(if0(|))"),
        (&[&[1, 4], &[2], &[2, 3], &[1, 4], &[]], "if0(do0(do0())|)"),
        (&[&[2, 1], &[2, 3], &[3], &[]], "if1(|)if0(|)"),
    ];
    for (successors, expected) in cases {
        let successors: Vec<Vec<usize>> = successors.iter().map(|to| to.to_vec()).collect();
        let original = function(&successors, &[], 0, &mut Random(1));
        assert_eq!(outline(&checked(&original).1, original.values.len()), expected, "{successors:?}");
    }
}

#[test]
fn long_runs_of_exits_stay_shallow_and_small() {
    let count = 20_000;
    let successors: Vec<Vec<usize>> =
        (0..=count).map(|from| if from == count { vec![] } else { vec![from + 1, count] }).collect();
    let original = function(&successors, &[], 1, &mut Random(1));
    let (function, tree) = checked(&original);
    assert!(depth(&tree) <= MAX_NESTING + 1);
    assert!(function.values.len() < 3 * original.values.len());
}

#[test]
fn deep_nests_of_loops_are_bounded() {
    let count = 90;
    let mut successors: Vec<Vec<usize>> = (0..count).map(|from| vec![from + 1]).collect();
    (count / 2..count).for_each(|from| successors[from].push(count - from));
    successors.push(Vec::new());
    for barriers in [&[][..], &[count / 2 - 5]] {
        assert!(depth(&checked(&function(&successors, barriers, 1, &mut Random(1))).1) < 45);
    }
}

#[test]
fn work_items_meet_a_barrier_in_the_same_round() {
    let shared_header = [vec![1], vec![1, 2], vec![1, 3], vec![]];
    let two_entries = [vec![2, 1], vec![2], vec![1, 3], vec![]];
    for successors in [shared_header, two_entries] {
        let (function, tree) = checked(&function(&successors, &[2], 1, &mut Random(1)));
        for input in 0..50 {
            let mut machine = Machine::new(&function, input);
            machine.run_tree(&tree);
            assert!(machine.barrier_rounds.iter().zip(0..).all(|(rounds, passed)| rounds == &[passed]));
        }
    }
}

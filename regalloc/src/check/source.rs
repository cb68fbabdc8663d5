//! The machine IR as terms, on a graph whose nodes end at each terminator and each call.
//!
//! What passes along an edge starts with the channels' tokens. A function is also passed its return address.

use cranelift_entity::EntityRef;
use quadrille_mir::{self as mir, ChipOp, Condition, FuncId, Operand, Program, Reg, Spread, Terminator};
use rustc_hash::FxHashMap;

use super::terms::{Args, Op, Term, Terms};
use super::{Applied, Decoder};

pub enum Exit {
    /// The arguments matter only to a join.
    Jump(usize, Vec<Term>),
    /// To the first node if the predicate holds in any lane, or with `all` in every lane.
    Branch {
        predicate: Term,
        all: bool,
        targets: [usize; 2],
    },
    /// The return address is still to be put after the tokens. `next` is passed the results.
    Call {
        callee: FuncId,
        args: Vec<Term>,
        next: usize,
    },
    Return(Vec<Term>),
}

pub struct Node {
    pub exit: Exit,
    pub is_join: bool,
}

#[derive(Default)]
pub struct Source {
    pub nodes: Vec<Node>,
    /// The node that each function starts at. Those of its blocks follow in order.
    pub entries: Vec<usize>,
    /// For messages.
    pub names: FxHashMap<Term, (FuncId, Reg)>,
}

pub fn first_token(terms: &mut Terms) -> Term {
    terms.leaf(Op::Chip("start", 0))
}

pub fn param(terms: &mut Terms, node: usize, index: usize) -> Term {
    terms.leaf(Op::Param { node: node as u32, index: index as u32 })
}

impl Source {
    pub fn new<D: Decoder>(program: &Program<D::Op>, decoder: &D, terms: &mut Terms) -> Self {
        let mut source = Self::default();
        for (id, function) in &program.functions {
            let values = vec![terms.leaf(Op::Undefined); function.regs.len()];
            Reader { source: &mut source, terms, decoder, id, function, values }
                .read(id.index() + 1 == program.functions.len());
        }
        source.find_trivial_params(terms);
        source
    }

    pub fn node_of(&self, (function, block): (FuncId, mir::Block)) -> usize {
        self.entries[function.index()] + 1 + block.index()
    }

    /// A parameter that is only ever passed one other value is that value.
    fn find_trivial_params(&self, terms: &mut Terms) {
        let mut passed: Vec<Vec<&[Term]>> = vec![Vec::new(); self.nodes.len()];
        for node in &self.nodes {
            if let Exit::Jump(target, args) = &node.exit {
                passed[*target].push(args);
            }
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (node, edges) in passed.iter().enumerate().filter(|&(node, _)| self.nodes[node].is_join) {
                for index in 0..edges[0].len() {
                    let param = param(terms, node, index);
                    let mut others = edges.iter().map(|args| terms.root(args[index])).filter(|&arg| arg != param);
                    let only =
                        others.next().filter(|&only| terms.root(param) == param && others.all(|arg| arg == only));
                    if let Some(only) = only {
                        terms.set_alias(param, only);
                        changed = true;
                    }
                }
            }
        }
    }
}

struct Reader<'a, D: Decoder> {
    source: &'a mut Source,
    terms: &'a mut Terms,
    decoder: &'a D,
    id: FuncId,
    function: &'a mir::Function<D::Op>,
    values: Vec<Term>,
}

impl<D: Decoder> Reader<'_, D> {
    fn read(&mut self, is_main: bool) {
        let (entry, blocks) = (self.source.nodes.len(), &self.function.blocks);
        self.source.entries.push(entry);
        (0..=blocks.len()).for_each(|_| _ = self.add_node());

        let mut passed = self.params(entry, D::CHANNELS + 1 + blocks[mir::Block::new(0)].params.len());
        self.terms.declare(passed.remove(D::CHANNELS), Spread::Uniform);
        if is_main {
            passed[..D::CHANNELS].fill(first_token(self.terms));
            self.decoder.prologue(self.terms, &mut passed[..D::CHANNELS]);
        }
        self.source.nodes[entry].exit = Exit::Jump(entry + 1, passed.clone());

        let mut predecessors = vec![0; blocks.len()];
        predecessors[0] = 1;
        for (id, block) in blocks {
            let targets = if predecessors[id.index()] > 0 { block.terminator.targets() } else { &[] };
            targets.iter().for_each(|target| predecessors[target.index()] += 1);
        }
        let mut incoming = vec![Vec::new(); blocks.len()];
        incoming[0] = passed;
        for (id, block) in blocks.iter().filter(|(id, _)| predecessors[id.index()] > 0) {
            let mut node = entry + 1 + id.index();
            let mut tokens = std::mem::take(&mut incoming[id.index()]);
            if predecessors[id.index()] > 1 {
                self.source.nodes[node].is_join = true;
                tokens = self.params(node, D::CHANNELS + block.params.len());
            }
            self.define(&block.params, &tokens.split_off(D::CHANNELS));
            block.insts.iter().for_each(|inst| self.inst(inst, &mut node, &mut tokens));
            self.source.nodes[node].exit = match &block.terminator {
                Terminator::Jump { target, args } => {
                    tokens.extend(self.operands(args.iter().copied()));
                    incoming[target.index()].clone_from(&tokens);
                    Exit::Jump(entry + 1 + target.index(), tokens)
                }
                Terminator::Branch { condition, all, targets } => {
                    targets.iter().for_each(|target| incoming[target.index()].clone_from(&tokens));
                    let targets = targets.map(|target| entry + 1 + target.index());
                    Exit::Branch { predicate: self.condition(condition), all: *all, targets }
                }
                Terminator::Return(results) => {
                    tokens.extend(self.operands(results.iter().copied()));
                    Exit::Return(tokens)
                }
            };
        }
    }

    fn add_node(&mut self) -> usize {
        self.source.nodes.push(Node { exit: Exit::Return(Vec::new()), is_join: false });
        self.source.nodes.len() - 1
    }

    fn params(&mut self, node: usize, count: usize) -> Vec<Term> {
        (0..count).map(|index| param(self.terms, node, index)).collect()
    }

    fn define(&mut self, regs: &[Reg], values: &[Term]) {
        for (&reg, &value) in regs.iter().zip(values) {
            self.values[reg.index()] = value;
            self.terms.declare(value, self.function.regs[reg]);
            self.source.names.entry(value).or_insert((self.id, reg));
        }
    }

    fn operands(&mut self, operands: impl IntoIterator<Item = Operand>) -> Args {
        let term = |operand| match operand {
            Operand::Reg(reg) => self.values[reg.index()],
            Operand::Const(word) => self.terms.constant(word),
            Operand::UNDEFINED => self.terms.leaf(Op::Undefined),
            Operand::Parameter(number) => self.terms.leaf(Op::Parameter(number)),
            Operand::Lane => self.terms.leaf(Op::Lane),
        };
        operands.into_iter().map(term).collect()
    }

    fn condition(&mut self, condition: &Condition) -> Term {
        let mut all = None;
        for test in &condition.tests {
            let inputs = self.operands(test.inputs);
            let holds = self.terms.holds(test.relation, inputs[0], inputs[1]);
            let passes = self.terms.is(holds, test.holds);
            all = Some(all.map_or(passes, |earlier| self.terms.make(Op::Both, &[earlier, passes])));
        }
        all.unwrap_or_else(|| self.terms.leaf(Op::Junk))
    }

    fn inst(&mut self, inst: &mir::Inst<D::Op>, node: &mut usize, tokens: &mut Vec<Term>) {
        let operands = self.operands(inst.op.operands());
        let result = match &inst.op {
            mir::Op::Alu(op, _) => self.terms.alu(*op, operands[0], operands[1]),
            mir::Op::Select { condition, if_true, if_false } => {
                let (predicate, arms) = (self.condition(condition), self.operands([*if_true, *if_false]));
                self.terms.make(Op::Select, &[predicate, arms[0], arms[1]])
            }
            mir::Op::Sfu(function, _) => self.terms.make(Op::Sfu(*function), &operands),
            mir::Op::Rotate { .. } => self.terms.make(Op::Rotate, &operands),
            mir::Op::Broadcast(_) => self.terms.make(Op::Broadcast, &operands),
            mir::Op::Show(_) => return,
            mir::Op::Call { callee, .. } => {
                let (next, args) = (self.add_node(), tokens.iter().copied().chain(operands).collect());
                self.source.nodes[std::mem::replace(node, next)].exit = Exit::Call { callee: *callee, args, next };
                *tokens = self.params(next, D::CHANNELS + inst.results.len());
                return self.define(&inst.results, &tokens.split_off(D::CHANNELS));
            }
            mir::Op::Chip(op) => {
                let (guard, operands) = (op.condition().map(|it| self.condition(it)), self.operands(op.own_operands()));
                let applied = Applied { op, guard, operands: &operands, results: inst.results.len() };
                let results = self.decoder.meaning(self.terms, tokens, applied);
                return self.define(&inst.results, &results);
            }
        };
        self.define(&inst.results, &[result]);
    }
}

//! Machine IR to the working form: drops copies, joins straight-line blocks, and makes the calling convention
//! explicit.

use cranelift_entity::EntityRef;
use quadrille_mir::{self as mir, Alu, ChipOp, Condition, Op, Operand, Reg, Sfu, Spread, Terminator};
use smallvec::SmallVec;

use crate::lir::{Block, Chip, Function, Inst, Kind, Slot, Src};
use crate::{Cause, frequency, tidy};

/// A chip's part in lowering one function.
pub trait Selector<C: Chip> {
    type Op: ChipOp;

    fn alu(&mut self, out: &mut Lowering<C>, op: Alu, inputs: [Src<C>; 2], result: Reg);
    fn sfu(&mut self, out: &mut Lowering<C>, function: Sfu, input: Src<C>, result: Reg);
    fn show(&mut self, out: &mut Lowering<C>, value: Src<C>);
    fn own(&mut self, out: &mut Lowering<C>, op: &Self::Op, results: &[Reg]);
    /// Guards `inst` by `condition`, or with `invert` by its opposite, and adds it to the block.
    fn guarded(&mut self, out: &mut Lowering<C>, inst: Inst<C>, condition: &Condition, invert: bool);
}

/// Arguments and results past the first `register_args` travel through memory.
pub fn lower<C: Chip, S: Selector<C>>(
    source: &mir::Function<S::Op>,
    mut selector: S,
    is_main: bool,
    register_args: usize,
) -> Function<C> {
    let mut lowering = Lowering {
        function: Function { regs: source.regs.clone(), ..Function::default() },
        values: source.regs.keys().map(Src::Reg).collect(),
        block: Block::default(),
        origin: source.blocks.values().next().map_or(0, |block| block.origin),
        register_args,
    };
    lowering.function.blocks.reserve(source.blocks.len() + 1);
    lowering.blocks(source, &mut selector, is_main);
    let mut function = lowering.function;
    for b in 0..function.blocks.len() {
        for succ in function.blocks[b].succs.clone() {
            function.blocks[succ].preds.push(b);
        }
    }
    tidy::remove_trivial_params(&mut function);
    tidy::remove_dead(&mut function);
    frequency::set_weights(&mut function);
    function
}

pub struct Lowering<C: Chip> {
    pub function: Function<C>,
    /// What each register of the input stands for.
    values: Vec<Src<C>>,
    /// The one that is being written.
    pub block: Block<C>,
    pub origin: u32,
    register_args: usize,
}

/// How many reachable predecessors each block has. The entry counts one from outside.
fn predecessor_counts(source: &mir::Function<impl ChipOp>) -> Vec<u32> {
    let mut counts = vec![0; source.blocks.len()];
    counts[0] = 1;
    for (id, block) in &source.blocks {
        if counts[id.index()] > 0 {
            block.terminator.targets().iter().for_each(|target| counts[target.index()] += 1);
        }
    }
    counts
}

impl<C: Chip> Lowering<C> {
    fn blocks<S: Selector<C>>(&mut self, source: &mir::Function<S::Op>, selector: &mut S, is_main: bool) {
        let preds = predecessor_counts(source);
        let exit = source.blocks.len();
        let link = (!is_main).then(|| self.function.regs.push(Spread::Uniform));
        let params = &source.blocks[mir::Block::new(0)].params;
        let args: Vec<Reg> = params.iter().map(|&param| self.function.regs.push(source.regs[param])).collect();
        self.receive(Kind::Enter, &[], link, &args);

        // The jump that ends the open block, if it has not been written yet.
        let mut jump = Some((0, args.into_iter().map(Src::Reg).collect::<Vec<_>>()));
        let mut numbers = vec![0; exit + 1];
        let mut result_count = None;
        for (id, block) in source.blocks.iter().filter(|(id, _)| preds[id.index()] > 0) {
            let alike = (self.block.depth, self.block.cold) == (block.loop_depth, block.cold);
            match jump.take() {
                Some((target, args)) if target == id.index() && preds[target] == 1 && alike => {
                    block.params.iter().zip(args).for_each(|(param, arg)| self.values[param.index()] = arg);
                }
                other => {
                    self.jump(other);
                    self.block.params.clone_from(&block.params);
                    (self.block.depth, self.block.cold) = (block.loop_depth, block.cold);
                    self.block.source = id.index();
                }
            }
            numbers[id.index()] = self.function.blocks.len();
            self.block.insts.reserve(block.insts.len() * 9 / 8 + 2);
            block.insts.iter().for_each(|inst| self.inst(inst, selector));
            self.origin = block.origin;
            match &block.terminator {
                Terminator::Jump { target, args } => {
                    let is_join = preds[target.index()] > 1;
                    let arg =
                        |arg: &Operand| if *arg == Operand::UNDEFINED && is_join { Src::None } else { self.src(arg) };
                    jump = Some((target.index(), args.iter().map(arg).collect()));
                }
                Terminator::Return(results) => {
                    result_count = Some(results.len());
                    jump = Some((exit, self.srcs(results)));
                }
                Terminator::Branch { condition, all, targets } => {
                    let branch = Inst::new(Kind::Branch { all: *all }, &[Src::None; 3], &[], self.origin);
                    selector.guarded(self, branch, condition, false);
                    self.close(&targets.map(|target| target.index()));
                }
            }
        }
        self.jump(jump);
        if let Some(count) = result_count {
            numbers[exit] = self.function.blocks.len();
            self.block.params = (0..count).map(|_| self.function.regs.push(Spread::Varying)).collect();
            let results = self.block.params.iter().copied().map(Src::Reg).collect();
            let srcs: Vec<Src<C>> = link.map(Src::Reg).into_iter().chain(self.send(results)).collect();
            self.push(Kind::Return, &srcs, &[]);
            self.close(&[]);
        }
        self.function.blocks.iter_mut().flat_map(|block| &mut block.succs).for_each(|succ| *succ = numbers[*succ]);
    }

    fn jump(&mut self, jump: Option<(usize, Vec<Src<C>>)>) {
        if let Some((target, args)) = jump {
            let args: Vec<Src<C>> = args.into_iter().map(|arg| self.in_register(arg)).collect();
            self.push(Kind::Jump, &args, &[]);
            self.close(&[target]);
        }
    }

    fn close(&mut self, succs: &[usize]) {
        self.block.succs = SmallVec::from_slice(succs);
        self.function.blocks.push(std::mem::take(&mut self.block));
    }

    pub fn src(&self, operand: &Operand) -> Src<C> {
        match *operand {
            Operand::Reg(reg) => self.values[reg.index()],
            Operand::Const(value) => Src::Const(value),
            Operand::UNDEFINED => Src::Const(0),
            Operand::Parameter(number) => Src::Parameter(number),
            Operand::Lane => Src::Lane,
        }
    }

    pub fn srcs<'a>(&self, operands: impl IntoIterator<Item = &'a Operand>) -> Vec<Src<C>> {
        operands.into_iter().map(|operand| self.src(operand)).collect()
    }

    /// Makes later reads of `reg` read `value`.
    pub fn alias(&mut self, reg: Reg, value: Src<C>) {
        self.values[reg.index()] = value;
    }

    pub fn push(&mut self, kind: Kind<C>, srcs: &[Src<C>], defs: &[Reg]) -> &mut Inst<C> {
        self.block.insts.push(Inst::new(kind, srcs, defs, self.origin));
        self.block.terminator_mut()
    }

    pub fn in_register(&mut self, src: Src<C>) -> Src<C> {
        if src.reg().is_some() {
            return src;
        }
        let reg = self.function.regs.push(src.spread());
        self.block.insts.push(match src {
            Src::None => Inst::new(Kind::Undefined, &[], &[reg], self.origin),
            _ => Inst::copy(reg, src, self.origin),
        });
        Src::Reg(reg)
    }

    fn is_uniform(&self, src: Src<C>) -> bool {
        src.reg().map_or(src != Src::Lane, |reg| self.function.regs[reg] == Spread::Uniform)
    }

    /// Stores the values that do not travel in registers, and returns the rest.
    fn send(&mut self, mut values: Vec<Src<C>>) -> Vec<Src<C>> {
        for (i, value) in values.split_off(self.register_args.min(values.len())).into_iter().enumerate() {
            self.push(Kind::Save(Slot::Argument(i as u32)), &[value], &[]).cause = Cause::Spill;
        }
        values
    }

    fn receive(&mut self, kind: Kind<C>, srcs: &[Src<C>], link: Option<Reg>, values: &[Reg]) {
        let (direct, stored) = values.split_at(self.register_args.min(values.len()));
        self.push(kind, srcs, link.as_slice()).defs.extend_from_slice(direct);
        for (i, &value) in stored.iter().enumerate() {
            self.push(Kind::Restore(Slot::Argument(i as u32)), &[], &[value]).cause = Cause::Spill;
        }
    }

    fn inst<S: Selector<C>>(&mut self, inst: &mir::Inst<S::Op>, selector: &mut S) {
        self.origin = inst.origin;
        let defs = &inst.results[..];
        match &inst.op {
            Op::Alu(op, inputs) => selector.alu(self, *op, inputs.map(|input| self.src(&input)), defs[0]),
            Op::Select { condition, if_true, if_false } => {
                let (yes, no) = (self.src(if_true), self.src(if_false));
                if yes == no || [if_true, if_false].contains(&&Operand::UNDEFINED) {
                    return self.alias(defs[0], if *if_true == Operand::UNDEFINED { no } else { yes });
                }
                let invert = no.reg().is_none() && yes.reg().is_some();
                let (new, old) = if invert { (no, yes) } else { (yes, no) };
                let write =
                    Inst::new(Kind::Alu(Alu::Move), &[new, Src::None, self.in_register(old)], defs, self.origin);
                selector.guarded(self, write, condition, invert);
            }
            Op::Sfu(function, input) => selector.sfu(self, *function, self.src(input), defs[0]),
            Op::Rotate { value, by } => match (self.src(value), self.src(by)) {
                (value, by) if self.is_uniform(value) || matches!(by, Src::Const(by) if by % 16 == 0) => {
                    self.alias(defs[0], value);
                }
                (value, by) => _ = self.push(Kind::Rotate, &[value, by], defs),
            },
            Op::Broadcast(value) => match self.src(value) {
                value if self.is_uniform(value) => self.alias(defs[0], value),
                value => _ = self.push(Kind::Broadcast, &[value], defs),
            },
            Op::Show(value) => selector.show(self, self.src(value)),
            Op::Call { callee, args } => {
                let args = self.send(self.srcs(args));
                self.receive(Kind::Call(*callee), &args, None, defs);
            }
            Op::Chip(op) => selector.own(self, op, defs),
        }
    }
}

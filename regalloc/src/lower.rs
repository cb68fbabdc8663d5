//! Machine IR to the working form: drops copies, joins straight-line blocks, and makes the calling convention
//! explicit.

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::lir::{Block, FlagsId, Function, Guard, Inst, Kind, Sink, Slot, Src, Sync, Tests};
use crate::mir::{self, Alu, Chain, Condition, Flag, Op, Operand, Reg, Relation, Spread, Terminator, Test, Vc4Op};
use crate::{Cause, fold, frequency, tidy};

/// Arguments and results past the first `register_args` travel through RAM.
pub fn lower(source: &mir::Function, is_main: bool, register_args: usize) -> Function {
    let mut lowering = Lowering {
        function: Function { regs: source.regs.clone(), ..Function::default() },
        values: source.regs.keys().map(Src::Reg).collect(),
        computed: EntitySet::new(),
        known_flags: FxHashMap::default(),
        block: Block::default(),
        origin: source.blocks.values().next().map_or(0, |block| block.origin),
        register_args,
    };
    lowering.blocks(source, is_main);
    let mut function = lowering.function;
    for b in 0..function.blocks.len() {
        for succ in function.blocks[b].succs.clone() {
            function.blocks[succ].preds.push(b);
        }
    }
    tidy::remove_trivial_params(&mut function);
    tidy::remove_dead(&mut function);
    fold::fold(&mut function);
    frequency::set_weights(&mut function);
    function
}

struct Lowering {
    function: Function,
    /// What each register of the input stands for.
    values: Vec<Src>,
    /// The results of ALU operations.
    computed: EntitySet<Reg>,
    known_flags: FxHashMap<(Tests, SmallVec<[Src; 4]>), FlagsId>,
    block: Block,
    origin: u32,
    register_args: usize,
}

/// How many reachable predecessors each block has. The entry counts one from outside.
fn predecessor_counts(source: &mir::Function) -> Vec<u32> {
    let mut counts = vec![0; source.blocks.len()];
    counts[0] = 1;
    for (id, block) in &source.blocks {
        if counts[id.index()] > 0 {
            block.terminator.targets().iter().for_each(|target| counts[target.index()] += 1);
        }
    }
    counts
}

impl Lowering {
    fn blocks(&mut self, source: &mir::Function, is_main: bool) {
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
            self.block.insts.reserve(block.insts.len() + 1);
            block.insts.iter().for_each(|inst| self.inst(inst));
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
                    self.guarded(Kind::Branch { all: *all }, [Src::None; 3], &[], condition, false);
                    self.close(&targets.map(|target| target.index()));
                }
            }
        }
        self.jump(jump);
        if let Some(count) = result_count {
            numbers[exit] = self.function.blocks.len();
            self.block.params = (0..count).map(|_| self.function.regs.push(Spread::Varying)).collect();
            let results = self.block.params.iter().copied().map(Src::Reg).collect();
            let srcs: Vec<Src> = link.map(Src::Reg).into_iter().chain(self.send(results)).collect();
            self.push(Kind::Return, &srcs, &[]);
            self.close(&[]);
        }
        self.function.blocks.iter_mut().flat_map(|block| &mut block.succs).for_each(|succ| *succ = numbers[*succ]);
    }

    fn jump(&mut self, jump: Option<(usize, Vec<Src>)>) {
        if let Some((target, args)) = jump {
            let args: Vec<Src> = args.into_iter().map(|arg| self.in_register(arg)).collect();
            self.push(Kind::Jump, &args, &[]);
            self.close(&[target]);
        }
    }

    fn close(&mut self, succs: &[usize]) {
        self.block.succs = SmallVec::from_slice(succs);
        self.function.blocks.push(std::mem::take(&mut self.block));
    }

    fn src(&self, operand: &Operand) -> Src {
        match *operand {
            Operand::Reg(reg) => self.values[reg.index()],
            Operand::Const(value) => Src::Const(value),
            Operand::UNDEFINED => Src::Const(0),
            Operand::Parameter(number) => Src::Parameter(number),
            Operand::Lane => Src::Lane,
        }
    }

    fn srcs<'a>(&self, operands: impl IntoIterator<Item = &'a Operand>) -> Vec<Src> {
        operands.into_iter().map(|operand| self.src(operand)).collect()
    }

    fn push(&mut self, kind: Kind, srcs: &[Src], defs: &[Reg]) -> &mut Inst {
        self.block.insts.push(Inst::new(kind, srcs, defs, self.origin));
        self.block.terminator_mut()
    }

    fn in_register(&mut self, src: Src) -> Src {
        if src.reg().is_some() {
            return src;
        }
        let reg = self.function.regs.push(if src == Src::Lane { Spread::Varying } else { Spread::Uniform });
        self.block.insts.push(match src {
            Src::None => Inst::new(Kind::Undefined, &[], &[reg], self.origin),
            _ => Inst::copy(reg, src, self.origin),
        });
        Src::Reg(reg)
    }

    fn is_uniform(&self, src: Src) -> bool {
        src.reg().map_or(src != Src::Lane, |reg| self.function.regs[reg] == Spread::Uniform)
    }

    /// Stores the values that do not travel in registers, and returns the rest.
    fn send(&mut self, mut values: Vec<Src>) -> Vec<Src> {
        for (i, value) in values.split_off(self.register_args.min(values.len())).into_iter().enumerate() {
            self.push(Kind::Save(Slot::Argument(i as u32)), &[value], &[]).cause = Cause::Spill;
        }
        values
    }

    fn receive(&mut self, kind: Kind, srcs: &[Src], link: Option<Reg>, values: &[Reg]) {
        let (direct, stored) = values.split_at(self.register_args.min(values.len()));
        self.push(kind, srcs, link.as_slice()).defs.extend_from_slice(direct);
        for (i, &value) in stored.iter().enumerate() {
            self.push(Kind::Restore(Slot::Argument(i as u32)), &[], &[value]).cause = Cause::Spill;
        }
    }

    fn guarded(&mut self, kind: Kind, srcs: [Src; 3], defs: &[Reg], condition: &Condition, invert: bool) {
        let Chain { steps, flag, set } = match condition.tests[..] {
            // The operation that computes a mask can set N itself. Otherwise C is what comparisons chain on.
            [Test { relation: Relation::Mask, inputs: [mask @ Operand::Reg(reg), _], holds }]
                if self.computed.contains(reg) =>
            {
                Chain { steps: [(Alu::Move, [mask; 2])][..].into(), flag: Flag::Negative, set: holds }
            }
            _ => Chain::of(condition).expect("only tests with a flag in common are joined"),
        };
        let carry = flag == Flag::Carry;
        let mut tests = Tests { ops: SmallVec::new(), chain: None, carry, prefix: None };
        let mut inputs = SmallVec::<[Src; 4]>::new();
        let mut flags = 0;
        for (op, pair) in steps {
            let (op, pair) = fold::simplify(op, pair.map(|input| self.src(&input)), carry);
            tests.ops.push(op);
            inputs.extend(pair);
            let entry = self.known_flags.entry((tests.clone(), inputs.clone()));
            flags = *entry.or_insert_with(|| self.function.add_flags(tests.clone()));
            (tests.chain, tests.prefix) = (Some((flag, set)), Some(flags));
        }
        let inst = self.push(kind, &srcs, defs);
        inst.srcs.extend(inputs);
        inst.guard = Some(Guard { flags, flag, set: set != invert });
    }

    /// A request, then the instruction that takes its result. A token ties the two together.
    fn request(&mut self, sink: Sink, input: &Operand, result: Kind, defs: &[Reg]) {
        let token = self.function.regs.push(Spread::Varying);
        self.push(Kind::Alu(Alu::Move), &[self.src(input), Src::None], &[token]).sink = sink;
        self.push(result, &[Src::Reg(token)], defs);
    }

    fn inst(&mut self, inst: &mir::Inst) {
        self.origin = inst.origin;
        let defs = &inst.results[..];
        self.computed.extend(defs.iter().copied().filter(|_| matches!(inst.op, Op::Alu(..))));
        let (kind, srcs): (Kind, SmallVec<[Src; 2]>) = match &inst.op {
            Op::Alu(op, inputs) => match fold::simplify(*op, inputs.map(|input| self.src(&input)), false) {
                (Alu::Move, [value, _]) => return self.values[defs[0].index()] = value,
                (op, inputs) => (Kind::Alu(op), inputs.into()),
            },
            Op::Select { condition, if_true, if_false } => {
                let (yes, no) = (self.src(if_true), self.src(if_false));
                if yes == no || [if_true, if_false].contains(&&Operand::UNDEFINED) {
                    return self.values[defs[0].index()] = if *if_true == Operand::UNDEFINED { no } else { yes };
                }
                let invert = no.reg().is_none() && yes.reg().is_some();
                let (new, old) = if invert { (no, yes) } else { (yes, no) };
                let old = self.in_register(old);
                return self.guarded(Kind::Alu(Alu::Move), [new, Src::None, old], defs, condition, invert);
            }
            Op::Sfu(function, input) => {
                return self.request(Sink::Sfu(mir::special_function(*function)), input, Kind::SfuResult, defs);
            }
            Op::Chip(Vc4Op::TmuLoad(address)) => return self.request(Sink::Tmu(0), address, Kind::TmuResult(0), defs),
            Op::Rotate { value, by } => match (self.src(value), self.src(by)) {
                (value, by) if self.is_uniform(value) || matches!(by, Src::Const(by) if by % 16 == 0) => {
                    return self.values[defs[0].index()] = value;
                }
                (value, by) => (Kind::Rotate, [value, by].into()),
            },
            Op::Broadcast(value) => match self.src(value) {
                value if self.is_uniform(value) => return self.values[defs[0].index()] = value,
                value => (Kind::Broadcast, SmallVec::from_slice(&[value])),
            },
            Op::Show(value) => {
                let srcs = [self.src(value), Src::None];
                return self.push(Kind::Alu(Alu::Move), &srcs, &[]).sink = Sink::Shown;
            }
            Op::Chip(Vc4Op::UniformSeek(address)) => {
                let srcs = [self.src(address), Src::None];
                return self.push(Kind::Alu(Alu::Move), &srcs, &[]).sink = Sink::UniformAddress;
            }
            Op::Chip(Vc4Op::UniformRead) => (Kind::Alu(Alu::Move), [Src::Uniform, Src::None].into()),
            Op::Chip(Vc4Op::VpmWrite { setup, values }) => {
                (Kind::VpmWrite, self.srcs([setup].into_iter().chain(values)).into())
            }
            Op::Chip(Vc4Op::VpmRead { setup }) => (Kind::VpmRead, self.srcs([setup]).into()),
            Op::Chip(Vc4Op::DmaStore { setup, stride, address }) => {
                (Kind::DmaStore, self.srcs([setup, stride, address]).into())
            }
            Op::Chip(Vc4Op::DmaLoad { setup, pitch, address }) => {
                (Kind::DmaLoad, self.srcs(pitch.iter().chain([setup, address])).into())
            }
            Op::Chip(Vc4Op::DmaStoreWait) => (Kind::Sync(Sync::StoreWait), SmallVec::new()),
            Op::Chip(Vc4Op::DmaLoadWait) => (Kind::Sync(Sync::LoadWait), SmallVec::new()),
            Op::Chip(Vc4Op::MutexAcquire) => (Kind::Sync(Sync::Acquire), SmallVec::new()),
            Op::Chip(Vc4Op::MutexRelease) => (Kind::Sync(Sync::Release), SmallVec::new()),
            Op::Call { callee, args } => {
                let args = self.send(self.srcs(args));
                return self.receive(Kind::Call(*callee), &args, None, defs);
            }
            Op::Chip(Vc4Op::CallRoutine(address)) => (Kind::CallRoutine, self.srcs([address]).into()),
        };
        self.push(kind, &srcs, defs);
    }
}

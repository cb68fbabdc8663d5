//! Writes machine IR by hand.

use quadrille_mir::*;
use smallvec::SmallVec;

use crate::Target;
use Operand::Const;

pub struct Builder<T: Target> {
    pub function: Function<T::Op>,
    pub block: Block,
    pub depth: u32,
    pub cold: bool,
}

/// What the harness gives each QPU or thread.
#[derive(Clone, Copy)]
pub struct Io {
    /// On the VideoCore IV, the first of four VPM rows.
    pub row: Operand,
    pub output: Operand,
    pub input: Operand,
}

pub fn test(relation: Relation, a: Operand, b: Operand) -> Condition {
    Test::new(relation, a, b).into()
}

pub fn program<O>(functions: impl IntoIterator<Item = Function<O>>) -> Program<O> {
    Program { functions: functions.into_iter().collect() }
}

impl<T: Target> Builder<T> {
    pub fn new(params: &[Spread]) -> (Self, Vec<Operand>) {
        let mut builder = Builder { function: Function::default(), block: Block::from_u32(0), depth: 0, cold: false };
        let params = builder.start(params);
        (builder, params)
    }

    pub fn main() -> (Self, Io) {
        let (mut builder, _) = Builder::new(&[]);
        let io = T::io(&mut builder);
        (builder, io)
    }

    pub fn spread(&self, operand: Operand) -> Spread {
        match operand {
            Operand::Reg(reg) => self.function.regs[reg],
            Operand::Lane => Spread::Varying,
            _ => Spread::Uniform,
        }
    }

    /// Begins the next block.
    pub fn start(&mut self, params: &[Spread]) -> Vec<Operand> {
        let params: Vec<Reg> = params.iter().map(|&spread| self.function.regs.push(spread)).collect();
        let operands = params.iter().copied().map(Operand::Reg).collect();
        let (terminator, loop_depth, cold) = (Terminator::Return(Vec::new()), self.depth, self.cold);
        self.block =
            self.function.blocks.push(BlockData { params, insts: vec![], terminator, origin: 0, loop_depth, cold });
        operands
    }

    pub fn jump(&mut self, from: Block, target: Block, args: &[Operand]) {
        self.function.blocks[from].terminator = Terminator::Jump { target, args: args.to_vec() };
    }

    pub fn branch(&mut self, from: Block, condition: Condition, all: bool, targets: [Block; 2]) {
        self.function.blocks[from].terminator = Terminator::Branch { condition, all, targets };
    }

    pub fn finish(mut self, results: Vec<Operand>) -> Function<T::Op> {
        self.function.blocks[self.block].terminator = Terminator::Return(results);
        self.function
    }

    pub fn push(&mut self, op: Op<T::Op>, spreads: &[Spread]) -> Vec<Operand> {
        let results: SmallVec<[Reg; 1]> = spreads.iter().map(|&spread| self.function.regs.push(spread)).collect();
        let operands = results.iter().copied().map(Operand::Reg).collect();
        let origin = self.function.regs.len() as u32;
        self.function.blocks[self.block].insts.push(Inst { op, results, origin });
        operands
    }

    pub fn value(&mut self, op: Op<T::Op>, spread: Spread) -> Operand {
        self.push(op, &[spread])[0]
    }

    /// An operation whose lanes are as equal as its inputs' are.
    pub fn pure(&mut self, op: Op<T::Op>) -> Operand {
        let spread = op.operands().map(|operand| self.spread(operand)).max().unwrap_or(Spread::Uniform);
        self.value(op, spread)
    }

    pub fn alu(&mut self, op: Alu, a: Operand, b: Operand) -> Operand {
        self.pure(Op::Alu(op, [a, b]))
    }

    /// Words `first` to `first + 15` of the input, or with `Mirrored` eight of them twice.
    pub fn load(&mut self, io: Io, first: u32, spread: Spread) -> Operand {
        let lanes = [0, 7, 15][spread as usize];
        let lane = self.value(Op::Alu(Alu::And, [Operand::Lane, Const(lanes)]), spread);
        let offset = self.alu(Alu::Shl, lane, Const(2));
        let base = self.alu(Alu::Add, io.input, Const(4 * first));
        let address = self.alu(Alu::Add, base, offset);
        self.pure(Op::Chip(T::load(address)))
    }

    /// Ends the main function by storing `values` from vector `first` on.
    pub fn end(mut self, io: Io, first: u32, values: &[Operand]) -> Function<T::Op> {
        (first..).step_by(4).zip(values.chunks(4)).for_each(|(index, values)| T::store(&mut self, io, index, values));
        T::end(&mut self);
        self.finish(Vec::new())
    }

    /// Runs `body` on `values` while a count down from `rounds` is positive in any lane, and at least once.
    pub fn repeat(
        &mut self,
        rounds: Operand,
        values: &[Operand],
        spreads: &[Spread],
        body: impl FnOnce(&mut Self, Operand, Vec<Operand>) -> Vec<Operand>,
    ) -> Vec<Operand> {
        let before = self.block;
        self.depth += 1;
        let mut params = self.start(&[spreads, &[self.spread(rounds)]].concat());
        let (header, left) = (self.block, params.pop().unwrap());
        self.jump(before, header, &[values, &[rounds]].concat());
        let results = body(self, left, params);
        let left = self.alu(Alu::Sub, left, Const(1));
        let latch = self.block;
        self.start(&[]);
        let again = self.block;
        self.jump(again, header, &[&results[..], &[left]].concat());
        self.depth -= 1;
        self.start(&[]);
        self.branch(latch, test(Relation::SignedLess, Const(0), left), false, [again, self.block]);
        results
    }
}

//! Random programs that are valid by construction.
//!
//! A function works on a set of variables, each with a fixed spread, and its statements replace them. All of them
//! reach the output, so their number sets the register pressure.

use quadrille_mir::*;
use quadrille_random::Random;

use crate::build::{Builder, Io, program};
use crate::{INPUT_WORDS, Target};
use Operand::Const;

/// The output vectors that statements store to and load from. Variables follow them.
pub const SCRATCH_VECTORS: u32 = 32;
const SPREADS: [Spread; 3] = [Spread::Uniform, Spread::Mirrored, Spread::Varying];
/// Mixing operations come often, so that a wrong value seldom vanishes.
const INTEGER_OPS: &[Alu] = {
    use Alu::*;
    &[Add, Add, Add, Sub, Sub, Xor, Xor, Xor, Ror, Mul24, Mul24, Move, Shr, Asr, Shl, Min, Max, And, Or, Not, Clz]
};
const OTHER_OPS: &[Alu] = {
    use Alu::*;
    &[FMul, FAdd, FSub, FMin, FMax, FToI, IToF, Byte(0), Byte(2), Byte(3), Half(0), Half(1)]
};
const CONSTANTS: &[u32] = &[
    0,
    1,
    3,
    15,
    16,
    17,
    31,
    255,
    0xff00_ff00,
    u32::MAX,
    0xffff_fff0,
    0x3f80_0000,
    0xbf80_0000,
    0x8000_0000,
    0x7fff_ffff,
];

/// The seeds of the random tests: `usual`, unless `REGALLOC_SEEDS=FIRST..LAST` names others.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("REGALLOC_SEEDS") else { return usual };
    let (first, last) = range.split_once("..").expect("REGALLOC_SEEDS is FIRST..LAST");
    first.parse().expect("a number")..last.parse().expect("a number")
}

/// How many values a function takes, after the three of `Io`, and how many it returns.
#[derive(Clone, Copy)]
struct Signature(usize, usize);

pub struct Generator<'a, T> {
    pub random: &'a mut Random,
    callees: &'a [Signature],
    pub io: Io,
    spreads: Vec<Spread>,
    variables: Vec<Operand>,
    last_condition: Option<Condition>,
    nesting: u32,
    target: std::marker::PhantomData<T>,
}

pub fn generate<T: Target>(random: &mut Random, variables: u32, statements: u32) -> Program<T::Op> {
    let mut functions = Vec::new();
    let mut callees = Vec::new();
    for _ in 0..random.word_below(4) {
        let signature = Signature(random.pick(&[0, 1, 2, 2, 5, 40]), random.pick(&[0, 1, 1, 2, 6, 35]));
        let spreads = [vec![Spread::Uniform; 3], vec![Spread::Varying; signature.0]].concat();
        let (mut builder, params) = Builder::<T>::new(&spreads);
        let io = Io { row: params[0], output: params[1], input: params[2] };
        let count = random.pick(&[1, 3, variables]);
        let mut generator = Generator::new(random, &callees, io, &mut builder, &params[3..], count);
        generator.nesting = 1;
        generator.statements(&mut builder, 10);
        let results = (0..signature.1).map(|_| generator.operand(Spread::Varying)).collect();
        functions.push(builder.finish(results));
        callees.push(signature);
    }
    let (mut builder, io) = Builder::<T>::main();
    let mut generator = Generator::new(random, &callees, io, &mut builder, &[], variables);
    generator.statements(&mut builder, statements);
    functions.push(builder.end(io, SCRATCH_VECTORS, &generator.variables));
    program(functions)
}

impl<'a, T: Target> Generator<'a, T> {
    fn new(
        random: &'a mut Random,
        callees: &'a [Signature],
        io: Io,
        builder: &mut Builder<T>,
        params: &[Operand],
        count: u32,
    ) -> Self {
        let kinds = random.pick(&[&SPREADS[..], &SPREADS[..2], &SPREADS[1..2], &SPREADS[2..]]);
        let mut variables = params.to_vec();
        variables.extend((0..count).map(|_| builder.load(io, random.word_below(INPUT_WORDS), random.pick(kinds))));
        let spreads = variables.iter().map(|&variable| builder.spread(variable)).collect();
        Generator {
            random,
            callees,
            io,
            spreads,
            variables,
            last_condition: None,
            nesting: 0,
            target: Default::default(),
        }
    }

    fn alu(&mut self) -> Alu {
        let ops = self.random.pick(&[INTEGER_OPS, INTEGER_OPS, INTEGER_OPS, OTHER_OPS, OTHER_OPS, T::ALUS]);
        self.random.pick(ops)
    }

    fn operation(&mut self, builder: &mut Builder<T>, a: Operand, b: Operand) -> Operand {
        let op = self.alu();
        let result = builder.alu(op, a, b);
        // Either of two zeros may be the lesser, so the sign is dropped.
        if matches!(op, Alu::FMin | Alu::FMax) { builder.alu(Alu::FAdd, result, Const(0)) } else { result }
    }

    fn index(&mut self) -> usize {
        self.random.word_below(self.variables.len() as u32) as usize
    }

    pub fn operand(&mut self, spread: Spread) -> Operand {
        let index = self.index();
        match self.random.word_below(24) {
            0 if spread == Spread::Varying => Operand::Lane,
            1 => Operand::Parameter(self.random.word_below(4)),
            6.. if self.spreads[index] <= spread => self.variables[index],
            _ => Const(self.random.pick(CONSTANTS)),
        }
    }

    pub fn condition(&mut self, builder: &mut Builder<T>, spread: Spread) -> Condition {
        use Relation::*;
        let (mut kind, mut holds) = (self.random.word_below(4), self.random.one_in(2));
        let tests = (0..self.random.pick(&[1, 1, 1, 2, 4])).map(|_| {
            if T::JOINS_ANY_TESTS {
                (kind, holds) = (self.random.word_below(6), self.random.one_in(2));
            }
            let mut op = if T::JOINS_ANY_TESTS { self.random.pick(INTEGER_OPS) } else { self.alu() };
            let mut inputs = [self.operand(spread), self.operand(spread)];
            if kind > 0 && self.random.one_in(3) {
                (op, inputs[0]) = (Alu::Move, self.operation(builder, inputs[0], inputs[1]));
            }
            let relation = match kind {
                0 if self.random.one_in(4) => self.random.pick(T::FLOAT_RELATIONS),
                0 => self.random.pick(&[Carries, UnsignedLess, SignedLess]),
                1 => Zero(op),
                2 | 3 => Negative(op),
                4 => self.random.pick(&[Equal, Odd]),
                _ => self.random.pick(T::FLOAT_RELATIONS),
            };
            Test { relation, inputs, holds }
        });
        Condition { tests: tests.collect() }
    }

    pub fn address(&mut self, builder: &mut Builder<T>, word: Operand) -> Operand {
        let offset = builder.alu(Alu::And, word, Const(4 * INPUT_WORDS - 4));
        builder.alu(Alu::Add, offset, self.io.input)
    }

    pub fn expression(&mut self, builder: &mut Builder<T>, spread: Spread, depth: u32) -> Operand {
        if depth == 0 || self.random.one_in(4) {
            return self.operand(spread);
        }
        let a = self.expression(builder, spread, depth - 1);
        match self.random.word_below(20) {
            0 => builder.pure(Op::Sfu(self.random.pick(&[Sfu::Recip, Sfu::Rsqrt, Sfu::Exp2, Sfu::Log2]), a)),
            1 => builder.pure(Op::Rotate { value: a, by: self.operand(Spread::Uniform) }),
            2 => builder.value(Op::Broadcast(self.operand(Spread::Varying)), Spread::Uniform),
            3 | 4 => {
                let address = self.address(builder, a);
                builder.pure(Op::Chip(T::load(address)))
            }
            5..10 => {
                let fits = |condition: &Condition| {
                    condition.tests.iter().flat_map(|test| test.inputs).all(|input| builder.spread(input) <= spread)
                };
                let repeated = self.last_condition.take().filter(|last| fits(last) && self.random.one_in(2));
                let condition = repeated.unwrap_or_else(|| self.condition(builder, spread));
                self.last_condition = Some(condition.clone());
                let if_false = self.expression(builder, spread, depth - 1);
                builder.pure(Op::Select { condition, if_true: a, if_false })
            }
            _ => {
                let b = self.expression(builder, spread, depth - 1);
                self.operation(builder, a, b)
            }
        }
    }

    /// Mixes `value` into a variable that can take it.
    pub fn absorb(&mut self, builder: &mut Builder<T>, value: Operand) {
        let index = self.index();
        let value = match builder.spread(value) <= self.spreads[index] {
            true => value,
            false => builder.value(Op::Broadcast(value), Spread::Uniform),
        };
        self.variables[index] = builder.alu(self.random.pick(&[Alu::Add, Alu::Xor]), self.variables[index], value);
    }

    fn statements(&mut self, builder: &mut Builder<T>, count: u32) {
        for _ in 0..count {
            let (index, other) = (self.index(), self.index());
            let (old, spread) = (self.variables[index], self.spreads[index]);
            match self.random.word_below(40) {
                0 | 1 if self.nesting < 3 => self.choice(builder),
                2 if self.nesting < 3 => self.repetition(builder),
                3 if !self.callees.is_empty() => self.call(builder),
                4 => self.store(builder),
                5 | 7 => T::statement(self, builder),
                6 => self.stream(builder),
                8..12 if self.spreads[other] == spread => self.variables.swap(index, other),
                18 | 19 => {
                    let condition = self.condition(builder, spread);
                    let mask = builder.pure(Op::Select { condition, if_true: Const(u32::MAX), if_false: Const(0) });
                    self.absorb(builder, old);
                    self.variables[index] = mask;
                }
                12 => self.variables[index] = self.operand(spread),
                13..18 => {
                    let (condition, new) = (self.condition(builder, spread), self.expression(builder, spread, 2));
                    self.variables[index] = builder.pure(Op::Select { condition, if_true: new, if_false: old });
                }
                _ => {
                    let value = self.expression(builder, spread, 3);
                    self.variables[index] = builder.alu(self.random.pick(&[Alu::Add, Alu::Xor]), old, value);
                }
            }
        }
    }

    fn nested(&mut self, builder: &mut Builder<T>, variables: Vec<Operand>) -> Vec<Operand> {
        (self.variables, self.last_condition) = (variables, self.last_condition.take());
        self.nesting += 1;
        let count = self.random.pick(&[0, 1, 3, 12]);
        self.statements(builder, count);
        self.nesting -= 1;
        self.variables.clone()
    }

    fn choice(&mut self, builder: &mut Builder<T>) {
        let spread = self.random.pick(&SPREADS);
        let condition = self.condition(builder, spread);
        let (head, before, was_cold) = (builder.block, self.variables.clone(), builder.cold);
        let arms = [(); 2].map(|()| {
            builder.cold = was_cold || self.random.one_in(4);
            builder.start(&[]);
            self.last_condition = Some(condition.clone());
            (builder.block, self.nested(builder, before.clone()), builder.block)
        });
        builder.branch(head, condition, self.random.one_in(2), [arms[0].0, arms[1].0]);
        builder.cold = was_cold;
        (self.variables, self.last_condition) = (builder.start(&self.spreads), None);

        // A value that only one arm defines, and that is used only if that arm ran.
        let [ran, value] = [Spread::Uniform, self.spreads[0]].map(|spread| builder.function.regs.push(spread));
        builder.function.blocks[builder.block].params.extend([ran, value]);
        for ((_, results, last), defines) in arms.iter().zip([true, false]) {
            let extra = if defines { [Const(1), results[0]] } else { [Const(0), Operand::UNDEFINED] };
            builder.jump(*last, builder.block, &[&results[..], &extra].concat());
        }
        let condition = Test::new(Relation::Equal, Operand::Reg(ran), Const(0)).negated().into();
        let defined = builder.pure(Op::Select { condition, if_true: Operand::Reg(value), if_false: Const(5) });
        self.absorb(builder, defined);
    }

    fn repetition(&mut self, builder: &mut Builder<T>) {
        let (rounds, values, spreads) =
            (Const(1 + self.random.word_below(3)), self.variables.clone(), self.spreads.clone());
        self.variables = builder.repeat(rounds, &values, &spreads, |builder, _, params| self.nested(builder, params));
    }

    fn call(&mut self, builder: &mut Builder<T>) {
        let callee = self.random.word_below(self.callees.len() as u32);
        let Signature(params, results) = self.callees[callee as usize];
        let mut args = vec![self.io.row, self.io.output, self.io.input];
        args.extend((0..params).map(|_| self.expression(builder, Spread::Varying, 1)));
        let results =
            builder.push(Op::Call { callee: FuncId::from_u32(callee), args }, &vec![Spread::Varying; results]);
        results.into_iter().skip(self.random.word_below(2) as usize).for_each(|result| self.absorb(builder, result));
    }

    fn store(&mut self, builder: &mut Builder<T>) {
        let values: Vec<Operand> =
            (0..=self.random.word_below(4)).map(|_| self.expression(builder, Spread::Varying, 1)).collect();
        T::store(builder, self.io, self.random.word_below(SCRATCH_VECTORS - 4), &values);
    }

    fn stream(&mut self, builder: &mut Builder<T>) {
        let word = self.operand(Spread::Uniform);
        let address = self.address(builder, word);
        let [seek, read] = T::stream(address);
        builder.push(Op::Chip(seek), &[]);
        let words: Vec<Operand> =
            (0..self.random.word_below(5)).map(|_| builder.pure(Op::Chip(read.clone()))).collect();
        words.into_iter().skip(self.random.word_below(2) as usize).for_each(|word| self.absorb(builder, word));
    }
}

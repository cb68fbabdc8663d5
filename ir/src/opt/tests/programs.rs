//! Random kernels that end, stay in bounds and do not race, written as a front end would write them.

use quadrille_random::Random;

use crate::BinaryOp::*;
use crate::Comparison::*;
use crate::opt::edit::Emit;
use crate::{
    Block, Builder, Cast, FuncId, Function, Global, GlobalData, Inlining, KernelInfo, KernelParam, Module, Op,
    ParamKind, Query, SlotData, Space, Terminator, Type, Unroll, Value,
};

pub const SCALARS: [Type; 7] = [Type::I32, Type::I32, Type::I32, Type::I64, Type::I8, Type::I16, Type::F32];
/// Each work-item has this much of each buffer to itself.
pub const SHARE: u32 = 1024;
/// Counters stay in `0..=LONGEST`.
const LONGEST: u64 = 26;

pub struct Generator<'a> {
    pub builder: Builder<'a>,
    pub random: &'a mut Random,
    pub size: Type,
    /// The slots that hold the counters of the enclosing loops.
    pub counters: Vec<Value>,
    variables: Vec<(Type, Value)>,
    /// Memory, with its size: two buffers, then private arrays, and last a constant table.
    regions: Vec<(Value, u32)>,
    /// Where `break`, `continue` and an early return may go.
    exits: Vec<Block>,
    callees: u32,
}

/// The kernel takes two buffers, which may be the same, and an integer.
pub fn generate(random: &mut Random) -> (Module, FuncId) {
    let mut module = Module::new(random.pick(&[32, 64]));
    let contents = Some((0..256).map(|_| random.below(64) as u8).collect());
    let (name, relocations) = ("table".into(), Vec::new());
    module.globals.push(GlobalData {
        name,
        space: Space::Constant,
        bytes: 256,
        align: 16,
        linkage: crate::Linkage::Internal,
        contents,
        relocations,
    });
    let helpers = random.below(3) as u32;
    for index in 0..=helpers {
        let mut params = vec![Type::ptr(Space::Global), Type::ptr(Space::Global), Type::I32];
        params.extend((index < helpers).then_some(Type::ptr(Space::Private)));
        let mut function =
            Function::declare(format!("f{index}"), params, if index < helpers { Type::I32 } else { Type::VOID });
        function.inlining = random.pick(&[Inlining::Auto, Inlining::Never]);
        if index == helpers {
            let param = |kind| KernelParam::new("p", "t", kind);
            let params = [ParamKind::Buffer, ParamKind::Buffer, ParamKind::Value].map(param).into();
            function.kernel = Some(KernelInfo { params, ..KernelInfo::default() });
        }
        let (counters, variables, regions, exits) = Default::default();
        let builder = Builder::define(&mut function);
        Generator { builder, random, size: module.size_type(), counters, variables, regions, exits, callees: index }
            .function();
        module.functions.push(function);
    }
    (module, FuncId::from_u32(helpers))
}

impl Generator<'_> {
    fn function(mut self) {
        let params = self.builder.function.blocks[Function::ENTRY].params.clone();
        let is_kernel = params.len() == 3;
        let id = self.builder.push(Op::Query(Query::GlobalId, 0), self.size, &[]);
        let start = self.builder.with_constant(Mul, id, if is_kernel { SHARE.into() } else { 0 });
        self.regions = params[..2].iter().map(|&buffer| (self.builder.ptr_add(buffer, start), SHARE / 2)).collect();
        self.regions.extend(params.get(3).map(|&array| (array, 32)));
        let table = self.builder.push(Op::GlobalAddr(Global::from_u32(0)), Type::ptr(Space::Constant), &[]);
        for bytes in [32, self.random.pick(&[32, 128, 256])] {
            let array = self.slot(bytes);
            match self.random.pick(&[None, Some(table), Some(self.regions[1].0)]) {
                Some(source) => self.builder.push(Op::Copy { bytes, align: 16 }, Type::VOID, &[array, source]),
                None => self.builder.push(Op::Zero { bytes, align: 16 }, Type::VOID, &[array]),
            };
            self.regions.push((array, bytes));
        }
        self.regions.push((table, 256));
        for ty in SCALARS.into_iter().chain([Type::I32, Type::F32, Type::I8].map(|ty| ty.with_width(4))) {
            let first = match self.random.below(3) {
                0 if ty == Type::I32 => params[2],
                1 => self.constant(ty),
                _ => {
                    let pointer = self.builder.offset(self.regions[1].0, 16 * self.random.below(8) as i64, self.bits());
                    self.builder.load(ty, pointer, 4)
                }
            };
            let slot = self.slot(16);
            self.builder.store(slot, first, 16);
            self.variables.push((ty, slot));
        }
        let end = self.builder.function.add_block();
        self.exits.push(end);
        self.statements(if is_kernel { 3 } else { 1 });
        self.jump(end);
        for (index, (ty, slot)) in (0..).zip(self.variables.clone()).filter(|_| is_kernel) {
            let (value, pointer) = (
                self.builder.load(ty, slot, 16),
                self.builder.offset(self.regions[0].0, 512 + 16 * index, self.bits()),
            );
            self.builder.store(pointer, value, 16);
        }
        let result = (!is_kernel).then(|| self.expression(Type::I32, 2));
        self.builder.terminate(Terminator::Return(result));
    }

    fn bits(&self) -> u32 {
        self.size.scalar.bits(0)
    }

    fn slot(&mut self, bytes: u32) -> Value {
        let slot = self.builder.function.slots.push(SlotData { bytes, align: 16 });
        self.builder.push(Op::SlotAddr(slot), Type::ptr(Space::Private), &[])
    }

    pub fn variable(&mut self, ty: Type) -> Value {
        let fitting: Vec<Value> =
            self.variables.iter().filter(|variable| variable.0 == ty).map(|variable| variable.1).collect();
        self.random.pick(&fitting)
    }

    pub fn counter(&mut self) -> Value {
        let slot = self.random.pick(&self.counters);
        self.builder.load(Type::I32, slot, 4)
    }

    /// A pointer to a value of this type, and its alignment.
    pub fn place(&mut self, ty: Type, writes: bool) -> (Value, u16) {
        let (base, bytes) = self.random.pick(&self.regions[..self.regions.len() - usize::from(writes)]);
        let stride = ty.bytes(0);
        let count = u64::from(bytes / stride);
        let index = match self.random.below(4) {
            0 => {
                let any = self.expression(Type::I32, 0);
                self.builder.with_constant(And, any, count - 1)
            }
            1 | 2 if !self.counters.is_empty() => {
                let (counter, factor) = (self.counter(), self.random.pick(&[1, 1, 1, 2, 3]));
                let scaled = self.builder.with_constant(Mul, counter, factor);
                let other = if self.random.below(4) == 0 {
                    self.counter()
                } else {
                    self.builder.constant(Type::I32, self.random.below(3))
                };
                let index = self.builder.binary(Add, scaled, other);
                if (factor + 1) * LONGEST < count { index } else { self.builder.with_constant(And, index, count - 1) }
            }
            _ => self.builder.constant(Type::I32, self.random.below(count.min(6))),
        };
        let index = if self.size == Type::I32 { index } else { self.builder.cast(Cast::SignExtend, self.size, index) };
        let offset = self.builder.with_constant(Mul, index, stride.into());
        (self.builder.ptr_add(base, offset), stride as u16)
    }

    fn jump(&mut self, target: Block) {
        self.builder.terminate(Terminator::Jump(target.into()));
        self.builder.block = target;
    }

    /// Goes on in `targets[0]`.
    fn branch(&mut self, test: Value, targets: [Block; 2]) {
        self.builder.terminate(Terminator::Branch(test, targets.map(Into::into)));
        self.builder.block = targets[0];
    }

    fn blocks<const N: usize>(&mut self) -> [Block; N] {
        [(); N].map(|()| self.builder.function.add_block())
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..=self.random.below(2 + u64::from(depth)) {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: u32) {
        let ty = self.random.pick(&self.variables).0;
        match self.random.below(if depth == 0 { 12 } else { 22 }) {
            0..=3 => {
                let (value, variable) = (self.expression(ty, 3), self.variable(ty));
                self.builder.store(variable, value, 1);
            }
            4..=6 => {
                let (value, (pointer, align)) = (self.expression(ty, 1), self.place(ty, true));
                self.builder.store(pointer, value, align);
            }
            7..=9 => {
                let (variable, (pointer, align)) = (self.variable(Type::I32), self.place(Type::I32, true));
                let (a, b) = (self.builder.load(Type::I32, pointer, align), self.builder.load(Type::I32, variable, 4));
                let sum = self.builder.binary(Add, a, b);
                self.builder.store(self.random.pick(&[pointer, variable]), sum, 4);
            }
            10 if self.random.below(2) == 0 => {
                let (vector, scalar) = (self.expression(Type::I32.with_width(4), 1), self.expression(Type::I32, 0));
                let (slot, other) = (self.slot(16), self.slot(16));
                self.builder.push(Op::Zero { bytes: 16, align: 16 }, Type::VOID, &[other]);
                self.builder.store(slot, vector, 16);
                let part = self.builder.offset(slot, self.random.below(13) as i64, self.bits());
                self.builder.store(part, scalar, 1);
                self.builder.push(
                    Op::Copy { bytes: self.random.pick(&[6, 12, 16]), align: 16 },
                    Type::VOID,
                    &[other, slot],
                );
                let (value, variable) = (self.builder.load(ty, other, 16), self.variable(ty));
                self.builder.store(variable, value, 1);
            }
            10 => {
                let ((to, _), (from, _)) =
                    (self.place(Type::I32.with_width(4), true), self.place(Type::I32.with_width(4), false));
                self.builder.push(
                    Op::Copy { bytes: self.random.pick(&[3, 8, 12, 16]), align: 4 },
                    Type::VOID,
                    &[to, from],
                );
            }
            11 if self.callees > 0 => {
                let args = [self.regions[0].0, self.regions[1].0, self.expression(Type::I32, 1), self.regions[2].0];
                let result = self.builder.push(
                    Op::Call(FuncId::from_u32(self.random.below(self.callees.into()) as u32)),
                    Type::I32,
                    &args,
                );
                let variable = self.variable(Type::I32);
                self.builder.store(variable, result, 4);
            }
            11 => {}
            12..=14 => self.choice(depth - 1),
            15 => {
                let (test, [onward]) = (self.condition(1), self.blocks());
                let exit = self.random.pick(&self.exits);
                self.branch(test, [onward, exit]);
            }
            16 if self.random.below(4) == 0 => self.tangle(depth - 1),
            16 => self.pointer_walk(),
            _ => self.counted_loop(depth - 1),
        }
    }

    fn choice(&mut self, depth: u32) {
        let [then, otherwise, join] = self.blocks();
        let ((pointer, align), ends_alike) = (self.place(Type::I32, true), self.random.below(4) == 0);
        for _ in 0..self.random.below(3) {
            let (test, [onward]) = (self.condition(1), self.blocks());
            let shortcut = self.random.pick(&[then, otherwise]);
            let targets = self.random.pick(&[[onward, shortcut], [shortcut, onward]]);
            self.branch(test, targets);
            self.builder.block = onward;
        }
        let test = self.condition(1);
        self.branch(test, [then, otherwise]);
        for arm in [then, otherwise] {
            self.builder.block = arm;
            if self.random.below(3) > 0 {
                self.statement(depth);
            }
            if ends_alike {
                let value = self.expression(Type::I32, 1);
                self.builder.store(pointer, value, align);
            }
            self.jump(join);
        }
    }

    /// A cycle with two ways in.
    fn tangle(&mut self, depth: u32) {
        let ([first, second, after], left, test) = (self.blocks(), self.slot(4), self.condition(1));
        let [zero, rounds] = [0, 3].map(|bits| self.builder.constant(Type::I32, bits));
        self.builder.store(left, rounds, 4);
        self.branch(test, [first, second]);
        self.statement(depth);
        self.jump(second);
        self.statement(depth);
        let count = self.builder.load(Type::I32, left, 4);
        let fewer = self.builder.with_constant(Sub, count, 1);
        self.builder.store(left, fewer, 4);
        let is_done = self.builder.compare(SLe, fewer, zero);
        self.branch(is_done, [after, first]);
    }

    /// Adds a running sum to each word of a stretch of memory.
    fn pointer_walk(&mut self) {
        let ([header, body, after], base) = (self.blocks(), self.random.pick(&self.regions[..3]).0);
        let [first, end] = [self.small(0, 2), self.small(1, 4)].map(|index| {
            let index = self.builder.resize(index, self.size.scalar.bits(0));
            let offset = self.builder.with_constant(Shl, index, 2);
            self.builder.ptr_add(base, offset)
        });
        let (cursor, sum) = (self.slot(8), self.variable(Type::I32));
        self.builder.store(cursor, first, 8);
        self.jump(header);
        let pointer = self.builder.load(self.builder.function.type_of(base), cursor, 8);
        let goes_on = self.builder.compare(self.random.pick(&[ULt, ULe, Ne]), pointer, end);
        self.branch(goes_on, [body, after]);
        let [a, b] = [pointer, sum].map(|place| self.builder.load(Type::I32, place, 4));
        let (total, next) = (self.builder.binary(Add, a, b), self.builder.offset(pointer, 4, self.bits()));
        [(pointer, total), (sum, total), (cursor, next)]
            .into_iter()
            .for_each(|(place, value)| self.builder.store(place, value, 4));
        self.jump(header);
        self.builder.block = after;
    }

    /// A number in `least..least + count`, where `count` is a power of two.
    fn small(&mut self, least: u64, count: u64) -> Value {
        let any = if self.random.below(2) == 0 {
            self.builder.constant(Type::I32, self.random.bits())
        } else {
            self.expression(Type::I32, 0)
        };
        let cut = self.builder.with_constant(And, any, count - 1);
        self.builder.with_constant(Add, cut, least)
    }

    fn counted_loop(&mut self, depth: u32) {
        let ([header, body, latch, after], counter) = (self.blocks(), self.slot(4));
        let (comparison, is_rising) = (self.random.pick(&[SLt, SLt, SLe, ULt, ULe, Ne]), self.random.below(3) > 0);
        let (low, high) = (self.small(3, 4), self.small(if comparison == Ne { 7 } else { 4 }, 16));
        let step = if comparison == Ne { 1 } else { self.random.pick(&[1, 1, 2, 3]) };
        self.builder.store(counter, if is_rising { low } else { high }, 4);
        let tests_first = comparison == Ne || self.random.below(4) > 0;
        self.builder.function.blocks[if tests_first { header } else { body }].unroll =
            self.random.pick(&[Unroll::Auto, Unroll::Auto, Unroll::Auto, Unroll::Full, Unroll::By(1), Unroll::By(3)]);
        self.jump(if tests_first { header } else { body });
        self.builder.block = header;
        let now = self.builder.load(Type::I32, counter, 4);
        let goes_on = if is_rising {
            self.builder.compare(comparison, now, high)
        } else {
            self.builder.compare(comparison, low, now)
        };
        self.branch(goes_on, [body, after]);
        self.counters.push(counter);
        self.exits.extend([latch, after]);
        let depth = self.random.pick(&[0, depth]);
        self.statements(depth);
        self.counters.pop();
        self.exits.truncate(self.exits.len() - 2);
        self.jump(latch);
        let now = self.builder.load(Type::I32, counter, 4);
        let next = self.builder.with_constant(if is_rising { Add } else { Sub }, now, step);
        self.builder.store(counter, next, 4);
        self.jump(header);
        self.builder.block = after;
    }
}

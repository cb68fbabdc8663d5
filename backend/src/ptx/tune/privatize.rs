//! Gives each block its own copy of a small buffer of counters, and combines the copies when the block ends.

use quadrille_ir::analysis::{Accesses, Base, Object};
use quadrille_ir::{
    ArgFact, AtomicOp, BinaryOp, Block, Builder, Cast, Comparison, Edge, Fence, FuncId, Function, Global, GlobalData,
    Inst, LaunchFacts, Module, Op, Query, Space, Terminator, Type, Value,
};
use rustc_hash::FxHashSet;

use crate::ptx::block::{SHARED_BUDGET, shared_bytes};
use quadrille_lanes::atomics::identity;

const SHARED: Type = Type::ptr(Space::Local);

/// A buffer that a kernel touches only with one commutative atomic operation whose result it ignores.
pub struct Counters {
    param: usize,
    op: AtomicOp,
    words: u32,
}

/// The kernel's atomics on global memory, with their operations and bases.
fn atomics(function: &Function, kernel: FuncId, accesses: &Accesses) -> Vec<(Value, AtomicOp, Base)> {
    let atomic = |value: Value| match (function.values[value].op, function.values[value].args.first()) {
        (Op::Atomic(op), Some(&pointer)) if function.type_of(pointer) != SHARED => {
            Some((value, op, accesses.get(kernel, value).base.clone()))
        }
        _ => None,
    };
    function.live_values().filter_map(atomic).collect()
}

/// The kernel's callees must have no atomics.
pub fn candidates(module: &Module, kernel: FuncId, facts: &LaunchFacts) -> Vec<Counters> {
    let function = &module.functions[kernel];
    let has = |wanted: fn(Op) -> bool| function.live_values().any(|value| wanted(function.values[value].op));
    // A kernel with barriers has most likely combined its atomics already.
    if !has(|op| matches!(op, Op::Atomic(_))) || has(|op| matches!(op, Op::Fence(_) | Op::Barrier(_))) {
        return Vec::new();
    }
    let accesses = Accesses::new(module, kernel, facts);
    let atomics = atomics(function, kernel, &accesses);
    let mut used = shared_bytes(module, kernel, facts).unwrap_or(SHARED_BUDGET);
    let candidate = |param: usize| {
        let ArgFact::Memory { bytes: Some(bytes), distinct: true } = *facts.arg(param) else { return None };
        let own = Base::of(Object::Param(param));
        let op = atomics.iter().find(|atomic| atomic.2 == own)?.1;
        let fits = used + bytes <= SHARED_BUDGET
            && identity(op).is_some()
            && accesses.is_only_accumulated(Object::Param(param))
            && atomics.iter().all(|(_, other, base)| if *base == own { *other == op } else { base.single().is_some() });
        used += if fits { bytes } else { 0 };
        fits.then_some(Counters { param, op, words: (bytes / 4) as u32 })
    };
    (0..function.params.len()).filter_map(candidate).collect()
}

/// Privatises the counters that are fewer than the `atomics_per_block`. The others would cost more than they save.
pub fn run(module: &mut Module, kernel: FuncId, counters: &[Counters], block: [u32; 3], atomics_per_block: u64) {
    for counters in counters.iter().filter(|counters| 2 * u64::from(counters.words) <= atomics_per_block) {
        let accesses = Accesses::new(module, kernel, &LaunchFacts::default());
        let mut redirected = atomics(&module.functions[kernel], kernel, &accesses);
        redirected.retain(|atomic| atomic.2.single() == Some(Object::Param(counters.param)));
        let copy = module.globals.push(GlobalData {
            name: "counters".into(),
            space: Space::Local,
            bytes: 4 * counters.words,
            align: 4,
            linkage: quadrille_ir::Linkage::Internal,
            contents: None,
            relocations: Vec::new(),
        });
        let function = &mut module.functions[kernel];
        let buffer = function.blocks[Function::ENTRY].params[counters.param];
        let mut rewriter = Rewriter { builder: Builder::new(function, Function::ENTRY), counters, buffer, copy, block };
        rewriter.redirect(&Vec::from_iter(redirected.into_iter().map(|atomic| atomic.0)));
        rewriter.surround();
    }
}

struct Rewriter<'a> {
    builder: Builder<'a>,
    counters: &'a Counters,
    buffer: Value,
    copy: Global,
    block: [u32; 3],
}

impl Rewriter<'_> {
    fn in_copy(&mut self, offset: Value) -> Value {
        let start = self.builder.push(Op::GlobalAddr(self.copy), SHARED, &[]);
        self.builder.ptr_add(start, offset)
    }

    fn redirect(&mut self, atomics: &[Value]) {
        let atomics: FxHashSet<Value> = atomics.iter().copied().collect();
        for block in self.builder.function.reachable_blocks() {
            self.builder.block = block;
            for value in std::mem::take(&mut self.builder.function.blocks[block].body) {
                if atomics.contains(&value) {
                    let offset = self.offset(self.builder.function.values[value].args[0]);
                    self.builder.function.values[value].args[0] = self.in_copy(offset);
                }
                self.builder.function.blocks[block].body.push(value);
            }
        }
    }

    fn offset(&mut self, pointer: Value) -> Value {
        match &self.builder.function.values[pointer] {
            Inst { op: Op::PtrAdd, args, .. } if args[0] == self.buffer => args[1],
            _ => {
                let [end, start] =
                    [pointer, self.buffer].map(|pointer| self.builder.cast(Cast::Bits, Type::I64, pointer));
                self.builder.binary(BinaryOp::Sub, end, start)
            }
        }
    }

    /// Clears the copy before the kernel's body, and adds it to the buffer afterwards.
    fn surround(&mut self) {
        let function = &mut *self.builder.function;
        let (body, old_blocks) = (function.add_block(), function.reachable_blocks());
        let end = function.add_block();
        for block in old_blocks {
            if let terminator @ Terminator::Return(_) = &mut function.blocks[block].terminator {
                *terminator = Terminator::Jump(end.into());
            }
        }
        function.blocks[body].body = std::mem::take(&mut function.blocks[Function::ENTRY].body);
        function.blocks[body].terminator = function.blocks[Function::ENTRY].terminator.clone();
        let identity = function.constant(Type::I32, identity(self.counters.op).unwrap_or_default().into());

        self.builder.block = Function::ENTRY;
        self.for_each_word(&mut |this, offset| {
            let word = this.in_copy(offset);
            this.builder.store(word, identity, 4);
        });
        self.builder.push(Op::Barrier(Fence::LOCAL), Type::VOID, &[]);
        self.builder.terminate(Terminator::Jump(body.into()));

        self.builder.block = end;
        self.builder.push(Op::Barrier(Fence::LOCAL), Type::VOID, &[]);
        self.for_each_word(&mut |this, offset| {
            let word = this.in_copy(offset);
            let total = this.builder.load(Type::I32, word, 4);
            let has_changed = this.builder.compare(Comparison::Ne, total, identity);
            let after = this.only_if(has_changed);
            let target = this.builder.ptr_add(this.buffer, offset);
            this.builder.push(Op::Atomic(this.counters.op), Type::I32, &[target, total]);
            this.builder.terminate(Terminator::Jump(after.into()));
            this.builder.block = after;
        });
    }

    /// Continues in a block that runs if `condition` holds, and returns the other one.
    fn only_if(&mut self, condition: Value) -> Block {
        let blocks = [(); 2].map(|()| self.builder.function.add_block());
        self.builder.terminate(Terminator::Branch(condition, blocks.map(Edge::from)));
        self.builder.block = blocks[0];
        blocks[1]
    }

    /// A loop in which the threads of a block share out the byte offsets of the counters.
    fn for_each_word(&mut self, body: &mut dyn FnMut(&mut Self, Value)) {
        let (mut first, mut stride) = (self.builder.constant(Type::I64, 0), 4);
        for (axis, length) in (0..).zip(self.block) {
            let id = self.builder.push(Op::Query(Query::LocalId, axis), Type::I64, &[]);
            let factor = self.builder.constant(Type::I64, stride);
            let part = self.builder.binary(BinaryOp::Mul, id, factor);
            first = self.builder.binary(BinaryOp::Add, first, part);
            stride *= u64::from(length);
        }
        let header = self.builder.function.add_block();
        let offset = self.builder.function.add_param(header, Type::I64);
        self.builder.terminate(Terminator::Jump(Edge { target: header, args: vec![first] }));
        self.builder.block = header;
        let [end, stride] = [4 * u64::from(self.counters.words), stride].map(|n| self.builder.constant(Type::I64, n));
        let is_inside = self.builder.compare(Comparison::ULt, offset, end);
        let after = self.only_if(is_inside);
        body(self, offset);
        let next = self.builder.binary(BinaryOp::Add, offset, stride);
        self.builder.terminate(Terminator::Jump(Edge { target: header, args: vec![next] }));
        self.builder.block = after;
    }
}

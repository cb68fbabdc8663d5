//! From structured IR to machine IR, with one work-item a lane.
//!
//! Each IR value becomes one or more words in each batch. The bits of a word above a narrow integer are junk. Idle
//! lanes compute along with the others, and only memory accesses look at the masks.

mod blend;
mod calls;
mod control;
mod loops;
mod order;
mod program;
mod routines;
mod scalar;
mod sub_groups;
mod team;
mod unroll;
mod walk;
mod wide;
mod yields;

use cranelift_entity::{EntitySet, SecondaryMap};
use quadrille_ir::analysis::{Lockstep, LowBits, Shape, Uniformity};
use quadrille_ir::{Fence, FuncId, Function, Op, Query, Scalar, Type, Value};
use quadrille_mir::{self as mir, Alu, Operand, Spread};
use smallvec::{SmallVec, smallvec};

use super::abi::{ContextWord, Extent, POINTER_ORIGIN, Parameter};
use super::analysed::{Analysed, Body};
use super::emit::{Emitter, FALSE, LANES, TRUE, ZERO};
use crate::{Chip, Tiling};
pub use blend::Replaced;
use blend::{Blends, Scope};
pub use program::{Findings, Lowered, Policy, ProgramBuilder, Site, lower};
pub use scalar::is_rounded;
pub use yields::LEAST_UNCHECKED;

pub type Words = SmallVec<[Operand; 2]>;

/// What the work-items of one batch know of themselves.
#[derive(Clone, Copy)]
pub struct Item {
    global_id: [Operand; 3],
    local_id: [Operand; 3],
    group_id: [Operand; 3],
    /// The address of the lane's private memory, less the origin of private pointers.
    pub private_base: Operand,
}

/// Which work-items run the code that is being emitted.
#[derive(Clone)]
pub struct Activity {
    /// One a batch.
    pub masks: Vec<Operand>,
    /// At least one does.
    pub is_certain: bool,
    /// What was loaded has a say in which do.
    pub depends_on_data: bool,
    /// The whole group does, if any of it does.
    whole_group: bool,
    scope: Scope,
    /// The number under which the profiler sees the masks.
    shown: u32,
}

/// Lowers one function.
pub struct Lowerer<'a, 'p, C: Chip> {
    pub program: &'a mut ProgramBuilder<'p, C>,
    pub source: &'p Analysed,
    pub plan: &'p C,
    pub tiling: Tiling,
    pub id: FuncId,
    pub function: &'p Function,
    pub body: &'p Body,
    uniformity: Uniformity,
    /// Values of divergent loops that have ended.
    escaped: EntitySet<Value>,
    words: SecondaryMap<Value, Vec<Words>>,
    blends: Blends,
    pub e: Emitter<C::Isa>,
    /// The address of the runner's table of [`ContextWord`]s.
    pub context: Operand,
    /// The address of the group's arena.
    pub(crate) arena: Operand,
    pub items: Vec<Item>,
    pub active: Activity,
    /// The lanes that hold a work-item at all.
    pub occupied: Vec<Operand>,
    pub own: C::State,
}

pub fn words_in(ty: Type) -> usize {
    usize::from(ty.width) * ty.scalar.bits(32).div_ceil(32) as usize
}

impl<'a, 'p, C: Chip> Lowerer<'a, 'p, C> {
    fn new(program: &'a mut ProgramBuilder<'p, C>, id: FuncId) -> Self {
        let (source, plan, tiling) = (program.source, program.plan, program.plan.tiling());
        let (function, body) = (&source.module.functions[id], &source.bodies[id]);
        let batches = if id == source.kernel { tiling.batches } else { 1 };
        let given = |value| given_shape(source, &tiling, id, value);
        Self {
            uniformity: Uniformity::of(function, &body.tree, Lockstep { lanes: tiling.lanes, batches }, &given),
            e: Emitter::new(program.policy.hoisting, Some(program.terms.clone())),
            escaped: EntitySet::new(),
            words: SecondaryMap::with_capacity(function.values.len()),
            blends: Blends::default(),
            context: ZERO,
            arena: ZERO,
            items: Vec::new(),
            active: Activity {
                masks: Vec::new(),
                is_certain: true,
                depends_on_data: false,
                whole_group: id == source.kernel,
                scope: 0,
                shown: 0,
            },
            occupied: Vec::new(),
            own: C::State::default(),
            program,
            source,
            plan,
            tiling,
            id,
            function,
            body,
        }
    }

    pub fn batches(&self) -> usize {
        self.items.len()
    }

    /// Whether anything uses a value.
    pub fn is_read(&self, value: Value) -> bool {
        self.body.read.contains(value)
    }

    pub fn shape(&self, value: Value) -> Shape {
        if self.escaped.contains(value) { Shape::VARYING } else { self.uniformity.shape(value) }
    }

    /// The spread of a value that differs between work-items.
    pub fn item_spread(&self) -> Spread {
        if self.tiling.lanes < LANES { Spread::Mirrored } else { Spread::Varying }
    }

    fn spread_of(&self, shape: Shape) -> Spread {
        if shape.lane_step == Some(0) { Spread::Uniform } else { self.item_spread() }
    }

    /// The number of each lane's work-item within its batch.
    pub fn item_lane(&mut self) -> Operand {
        let lane = self.e.alu_const(Alu::And, Operand::Lane, self.tiling.lanes - 1);
        self.e.assume_spread(lane, self.item_spread())
    }

    /// A mask without the lanes that only mirror others.
    pub fn unmirrored(&mut self, mask: Operand) -> Operand {
        let real = self.e.less(Operand::Lane, Operand::Const(self.tiling.lanes), true);
        self.e.and(mask, real)
    }

    /// Makes the upper lanes repeat the lower, if a batch has only those.
    pub fn mirrored(&mut self, word: Operand) -> Operand {
        let real = self.unmirrored(TRUE);
        let moved = self.e.rotate(word, Operand::Const(self.tiling.lanes));
        let whole = self.e.select(real, word, moved);
        self.e.assume_spread(whole, self.item_spread())
    }

    /// A word of the context that stays in a register.
    pub fn context_word(&mut self, word: ContextWord) -> Operand {
        let context = self.context;
        self.e.at_entry(|e| {
            let address = e.add_const(context, word.offset());
            e.load_constant(address)
        })
    }

    /// A word of the context that is too seldom needed to keep.
    pub fn rare_context_word(&mut self, word: ContextWord) -> Operand {
        let address = self.e.offset_for_io(self.context, word.offset());
        self.e.load_constant(address)
    }

    pub fn words(&self, value: Value, batch: usize) -> Words {
        let inst = &self.function.values[value];
        let element: Words = match (inst.op, inst.ty.scalar) {
            (Op::Undef, _) => return smallvec![ZERO; words_in(inst.ty)],
            (Op::Const(bits), Scalar::Bool) => smallvec![Operand::Const((bits as u32).wrapping_neg())],
            (Op::Const(bits), Scalar::I64 | Scalar::F64) => {
                [bits, bits >> 32].map(|half| Operand::Const(half as u32)).into()
            }
            (Op::Const(bits), _) => smallvec![Operand::Const(bits as u32)],
            _ => return Words::from_slice(&self.words[value][batch]),
        };
        element.iter().copied().cycle().take(words_in(inst.ty)).collect()
    }

    pub fn word(&self, value: Value, batch: usize) -> Operand {
        self.words(value, batch)[0]
    }

    /// How many batches of a value are computed. The others follow from the first.
    pub fn distinct_batches(&self, shape: Shape) -> usize {
        if shape.batch_step.is_some() { 1 } else { self.batches() }
    }

    /// Defines a value from the words of its distinct batches.
    pub fn bind(&mut self, value: Value, mut batches: Vec<Words>) {
        let shape = self.shape(value);
        for &word in batches.iter().flatten() {
            self.e.assume_spread(word, self.spread_of(shape));
        }
        batches.reserve_exact(self.batches().saturating_sub(batches.len()));
        for batch in batches.len()..self.batches() {
            let gain = shape.batch_step.unwrap_or(0).wrapping_mul(batch as u32);
            batches.push(batches[0].iter().map(|&word| self.e.add_const(word, gain)).collect());
        }
        self.words[value] = batches;
    }

    /// Defines one of a value's distinct batches. Each is first defined after those before it.
    pub fn bind_batch(&mut self, value: Value, batch: usize, words: Words) {
        let shape = self.shape(value);
        if shape.batch_step.is_some() {
            return self.bind(value, vec![words]);
        }
        words.iter().for_each(|&word| _ = self.e.assume_spread(word, self.spread_of(shape)));
        match self.words[value].get_mut(batch) {
            Some(old) => *old = words,
            None => self.words[value].push(words),
        }
    }

    pub fn locate(&mut self, value: Value) {
        let position = self.function.values[value].position;
        if position.is_known() {
            self.e.origin = self.program.site(position, self.active.shown);
        }
    }

    /// Lets the profiler count the active lanes of the code that follows, if it wants to.
    fn show_masks(&mut self) {
        if !self.program.policy.shows_masks {
            return;
        }
        self.active.shown = self.program.new_mask();
        self.e.origin = self.program.site(self.function.position, self.active.shown);
        for mask in self.active.masks.clone() {
            let mask = self.unmirrored(mask);
            if mask != FALSE && self.active.masks.iter().any(|&mask| mask != TRUE) || self.tiling.lanes < LANES {
                let register = self.e.effect_with(mir::Op::Alu(Alu::Move, [mask; 2]), &[Spread::Varying])[0];
                self.e.effect(mir::Op::Show(register));
            }
        }
    }

    fn inst(&mut self, value: Value) {
        self.locate(value);
        let op = self.function.values[value].op;
        if !(op.is_pure()
            || matches!(op, Op::Store { .. })
            || matches!(op, Op::Load { .. } if self.is_unordered_load(value)))
        {
            C::flush_stores(self);
        }
        match op {
            Op::Store { .. } => C::store(self, value),
            Op::Atomic(op) => {
                let found = C::atomic(self, value, op);
                let found = found.into_iter().map(|word| smallvec![self.mirrored(word)]).collect();
                self.bind(value, found);
            }
            Op::Barrier(_) => {
                C::arrive(self, value);
                self.barrier();
            }
            Op::SubGroup(op) => self.collective(value, op),
            Op::Fence(Fence::CACHES) if self.source.arena.is_some() => self.stop_team(),
            Op::Fence(_) => C::fence(self),
            Op::Call(callee) => self.call(value, callee),
            _ => {
                let batches =
                    (0..self.distinct_batches(self.shape(value))).map(|batch| self.compute(value, batch)).collect();
                self.bind(value, batches);
            }
        }
    }

    /// One batch of a load or of a pure instruction.
    pub fn compute(&mut self, value: Value, batch: usize) -> Words {
        self.check_fuel_if_due();
        match self.function.values[value].op {
            Op::Load { .. } => self.load(value, batch),
            _ => self.pure(value, batch),
        }
    }

    /// The words of an operation without effects that is not arithmetic.
    fn lookup(&mut self, op: Op, batch: usize) -> Option<Operand> {
        let item = self.items[batch];
        Some(match op {
            Op::Query(Query::GlobalId, d) => item.global_id[usize::from(d)],
            Op::Query(Query::LocalId, d) => item.local_id[usize::from(d)],
            Op::Query(Query::GroupId, d) => item.group_id[usize::from(d)],
            Op::Query(query, d) => self.launch_query(query, d.into()),
            Op::WorkDim => self.program.parameter(Parameter::WorkDim),
            Op::SlotAddr(slot) => Operand::Const(POINTER_ORIGIN + self.source.slot_offsets[&(self.id, slot)]),
            Op::GlobalAddr(global) => {
                let (extent, offset) = self.source.place_of(global);
                self.start_of(extent, offset as i32)
            }
            _ => return None,
        })
    }

    /// A size or offset of the launch.
    fn launch_query(&mut self, query: Query, dimension: usize) -> Operand {
        let facts = &self.source.facts;
        let known = match query {
            Query::GlobalSize => facts.global_size[dimension],
            Query::LocalSize => facts.local_size[dimension].map(u64::from),
            Query::GlobalOffset => facts.offset[dimension],
            _ => None,
        };
        match known {
            Some(known) => Operand::Const(known as u32),
            None => self.program.parameter(Parameter::Query(query, dimension as u8)),
        }
    }
}

/// The shape of a parameter, a query or an address, or the most that a load can have.
fn given_shape(source: &Analysed, tiling: &Tiling, id: FuncId, value: Value) -> Shape {
    let inst = &source.module.functions[id].values[value];
    let aligned = |bytes| Shape { low: LowBits::multiple_of(bytes), ..Shape::UNIFORM };
    match inst.op {
        Op::Load { .. } => Shape { per_group: !source.accesses.get(id, value).after_store, ..Shape::UNIFORM },
        Op::SlotAddr(slot) => Shape::constant(POINTER_ORIGIN + source.slot_offsets[&(id, slot)]),
        Op::GlobalAddr(global) => match source.place_of(global) {
            (Extent::Local, offset) => Shape::constant(POINTER_ORIGIN + offset),
            (Extent::Arena, _) => aligned(crate::abi::ROW_BYTES),
            _ => aligned(4),
        },
        Op::Query(Query::GlobalId | Query::LocalId | Query::GroupId, _) | Op::Param if id != source.kernel => {
            Shape::VARYING
        }
        Op::Query(query @ (Query::GlobalId | Query::LocalId), d) => walk::id_shape(source, tiling, query, d.into()),
        Op::Param => aligned(walk::param_alignment(source, value)),
        _ => Shape::UNIFORM,
    }
}

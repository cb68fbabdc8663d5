//! Builds one function of machine IR, simplifying as it goes.
//!
//! Control flow is structured, so a value is usable for as long as the arm that defines it is open. That makes
//! value numbering a table lookup, and lets a pure operation go straight to the outermost loop entry where its
//! inputs exist. Whatever simplification leaves unused is swept away at the end.

mod arithmetic;
mod control;
mod known;
mod lanes;
mod mask;
mod meter;
mod span;
mod sweep;

use cranelift_entity::PrimaryMap;
use quadrille_mir::{self as mir, Alu, Block, Inst, Op, Operand, Reg, Spread};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Isa;
pub use arithmetic::Factor;
pub use control::{Fork, OpenLoop, Quantifier};
pub use known::{LaneSet, LaneValues, lanes_where};
use mask::Predicate;
pub use mask::{FALSE, TRUE};
use meter::Meter;
pub use meter::{Clock, Terms};
pub use span::Span;

pub const ZERO: Operand = Operand::Const(0);

pub const LANES: u32 = 16;
/// Few functions have fewer values.
const USUAL_REGS: usize = 100;

#[derive(Clone, Default)]
struct RegInfo {
    block: u32,
    scope: u32,
    /// The position of its definition in `block`, unless it is a parameter.
    index: Option<u32>,
    span: Span,
    is_never_nan: bool,
    lanes: Option<std::rc::Rc<LaneValues>>,
}

/// Which loops invariants leave, at the price of a register each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hoisting {
    All,
    /// All but the outermost.
    Inner,
    None,
}

impl Hoisting {
    fn loops_kept(self) -> usize {
        match self {
            Self::All => 0,
            Self::Inner => 1,
            Self::None => usize::MAX,
        }
    }

    /// The next that needs fewer registers.
    pub fn less(self) -> Option<Self> {
        match self {
            Self::All => Some(Self::Inner),
            Self::Inner => Some(Self::None),
            Self::None => None,
        }
    }
}

struct Preheader {
    /// Where the invariants of the open loop go.
    block: Block,
    scope: usize,
    /// Which words of the clock some round changes.
    changes: [bool; 3],
}

pub struct Emitter<I: Isa> {
    function: mir::Function<I::Op>,
    block: Block,
    regs: PrimaryMap<Reg, RegInfo>,
    numbering: FxHashMap<Op<I::Op>, Reg>,
    /// Other ways to test a mask than by reading it.
    predicates: FxHashMap<Reg, Predicate>,
    /// Loop parameters that turned out never to change.
    aliases: FxHashMap<Reg, Operand>,
    /// Whether each scope is still open.
    scopes: Vec<bool>,
    scope: usize,
    loops: Vec<Preheader>,
    cold: bool,
    pub hoisting: Hoisting,
    pub origin: u32,
    pub clock: Clock,
    meter: Meter,
}

impl<I: Isa> Emitter<I> {
    /// Without `terms`, the function leaves the fuel alone.
    pub fn new(hoisting: Hoisting, terms: Option<Terms>) -> Self {
        let mut emitter = Self {
            function: mir::Function::default(),
            block: Block::from_u32(0),
            regs: PrimaryMap::with_capacity(USUAL_REGS),
            numbering: FxHashMap::with_capacity_and_hasher(USUAL_REGS, Default::default()),
            predicates: FxHashMap::default(),
            aliases: FxHashMap::default(),
            scopes: vec![true],
            scope: 0,
            loops: Vec::new(),
            cold: false,
            hoisting,
            origin: 0,
            clock: Clock::START,
            meter: Meter::new(terms),
        };
        emitter.start_block();
        emitter
    }

    /// Adds a parameter of the function.
    pub fn input(&mut self, spread: Spread) -> Operand {
        self.param(Block::from_u32(0), spread)
    }

    fn param(&mut self, block: Block, spread: Spread) -> Operand {
        let reg = self.function.regs.push(spread);
        self.regs.push(RegInfo { block: block.as_u32(), scope: self.scope as u32, ..RegInfo::default() });
        self.function.blocks[block].params.push(reg);
        Operand::Reg(reg)
    }

    pub fn current_block(&self) -> Block {
        self.block
    }

    pub fn spread(&self, operand: Operand) -> Spread {
        match operand {
            Operand::Reg(reg) => self.function.regs[reg],
            Operand::Const(_) | Operand::Parameter(_) => Spread::Uniform,
            Operand::Lane => Spread::Varying,
        }
    }

    /// Records that more lanes agree than the definition shows.
    pub fn assume_spread(&mut self, operand: Operand, spread: Spread) -> Operand {
        if let Operand::Reg(reg) = operand {
            self.function.regs[reg] = self.function.regs[reg].min(spread);
        }
        operand
    }

    /// Records bounds that hold in every lane, wherever the value is visible.
    pub fn assume_span(&mut self, operand: Operand, span: Span) -> Operand {
        if let Operand::Reg(reg) = operand {
            self.regs[reg].span = span;
        }
        operand
    }

    fn definition(&self, operand: Operand) -> Option<&Op<I::Op>> {
        let Operand::Reg(reg) = operand else { return None };
        let info = &self.regs[reg];
        Some(&self.function.blocks[Block::from_u32(info.block)].insts[info.index? as usize].op)
    }

    fn append(&mut self, block: Block, scope: usize, op: Op<I::Op>, spreads: &[Spread]) -> SmallVec<[Reg; 1]> {
        let index = Some(self.function.blocks[block].insts.len() as u32);
        let mut results = SmallVec::new();
        for &spread in spreads {
            let reg = self.function.regs.push(spread);
            results.push(reg);
            let (span, is_never_nan) = (self.span_of_op(&op), self.op_is_never_nan(&op));
            self.regs.push(RegInfo {
                block: block.as_u32(),
                scope: scope as u32,
                index,
                span,
                is_never_nan,
                lanes: None,
            });
        }
        self.meter.count::<I>(block, &op, results.len());
        self.function.blocks[block].insts.push(Inst {
            op,
            results: SmallVec::from_slice(&results),
            origin: self.origin,
        });
        results
    }

    /// Emits an operation that has effects, with results of these spreads.
    pub fn effect_with(&mut self, op: impl Into<Op<I::Op>>, spreads: &[Spread]) -> Vec<Operand> {
        self.append(self.block, self.scope, op.into(), spreads).into_iter().map(Operand::Reg).collect()
    }

    pub fn effect(&mut self, op: impl Into<Op<I::Op>>) {
        self.append(self.block, self.scope, op.into(), &[]);
    }

    fn spread_of_op(&self, op: &Op<I::Op>) -> Spread {
        let mut widest = Spread::Uniform;
        op.for_each_operand(|operand| widest = widest.max(self.spread(operand)));
        if matches!(op, Op::Broadcast(_)) { Spread::Uniform } else { widest }
    }

    fn numbered(&mut self, op: Op<I::Op>, block: Block, scope: usize) -> Operand {
        let is_usable = |info: &RegInfo| self.scopes[info.scope as usize] && info.block <= self.block.as_u32();
        let next = self.regs.next_key();
        let reg = self.numbering.entry(op.clone()).or_insert(next);
        if *reg != next && is_usable(&self.regs[*reg]) {
            return Operand::Reg(*reg);
        }
        *reg = next;
        let spread = self.spread_of_op(&op);
        let reg = self.append(block, scope, op, &[spread])[0];
        Operand::Reg(reg)
    }

    /// Emits an operation that can run at any time, unless it already has.
    pub fn pure(&mut self, op: Op<I::Op>) -> Operand {
        let known = self.evaluate(&op);
        if let Some(values) = known.filter(|values| values.iter().all(|&value| value == values[0])) {
            return Operand::Const(values[0]);
        }
        let defined_in = |operand| if let Operand::Reg(reg) = operand { self.regs[reg].block } else { 0 };
        let mut latest = 0;
        op.for_each_operand(|operand| latest = latest.max(defined_in(operand)));
        let result = match self
            .loops
            .iter()
            .skip(self.hoisting.loops_kept())
            .find(|entry| !self.cold && latest <= entry.block.as_u32())
        {
            Some(entry) => self.numbered(op, entry.block, entry.scope),
            None => self.numbered(op, self.block, self.scope),
        };
        if let Some(values) = known {
            self.assume_lane_values(result, values);
        }
        result
    }

    pub fn loop_depth(&self) -> usize {
        self.loops.len()
    }

    /// Emits a load from memory that no earlier store has touched, unless it already has.
    pub fn read(&mut self, load: I::Op) -> Operand {
        self.numbered(Op::Chip(load), self.block, self.scope)
    }

    pub fn load_constant(&mut self, address: Operand) -> Operand {
        self.read(I::load_constant(address))
    }

    /// Emits pure operations and reads once, when the function starts. They may use only what exists there.
    pub fn at_entry(&mut self, emit: impl FnOnce(&mut Self) -> Operand) -> Operand {
        let place = (self.block, self.scope, std::mem::take(&mut self.loops));
        (self.block, self.scope) = (Block::from_u32(0), 0);
        let result = emit(self);
        (self.block, self.scope, self.loops) = place;
        result
    }

    /// `value + offset` for an I/O register. Writing one takes an instruction anyway, so the sum is never kept.
    pub fn offset_for_io(&mut self, value: Operand, offset: u32) -> Operand {
        match self.split_offset(value) {
            (ZERO, own) => Operand::Const(own.wrapping_add(offset)),
            (base, own) if own.wrapping_add(offset) == 0 => base,
            (base, own) => {
                let op = Op::Alu(Alu::Add, [base, Operand::Const(own.wrapping_add(offset))]);
                self.effect_with(op, &[self.spread(base)])[0]
            }
        }
    }

    pub fn sfu(&mut self, function: mir::Sfu, value: Operand) -> Operand {
        self.pure(Op::Sfu(function, value))
    }

    pub fn is_never_nan(&self, operand: Operand) -> bool {
        match operand {
            Operand::Reg(reg) => self.regs[reg].is_never_nan,
            Operand::Const(bits) => !f32::from_bits(bits).is_nan(),
            _ => false,
        }
    }

    fn op_is_never_nan(&self, op: &Op<I::Op>) -> bool {
        match *op {
            Op::Alu(Alu::FAdd | Alu::FSub | Alu::FMul | Alu::IToF, _) => !I::HAS_IEEE_FLOATS,
            Op::Alu(Alu::And, [a, Operand::Const(0x7fff_ffff)])
            | Op::Alu(Alu::Xor, [a, Operand::Const(0x8000_0000)]) => self.is_never_nan(a),
            Op::Alu(Alu::FMin | Alu::FMax, [a, b]) | Op::Select { if_true: a, if_false: b, .. } => {
                self.is_never_nan(a) && self.is_never_nan(b)
            }
            _ => false,
        }
    }
}

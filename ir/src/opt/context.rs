//! What the optimizer is told of the target and the launch.

use crate::analysis::{Aliases, CallGraph, Flow, Provenance, Ranges};
use crate::{BinaryOp, Block, Cast, FloatEnv, FuncId, Function, Inst, LaunchFacts, Module, Op, Scalar, Type};

/// How a target trades size for speed. Sizes count simple instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// A function no larger than this is always inlined.
    pub inline_size: u32,
    /// A larger one is inlined if its copies add no more than this.
    pub inline_growth: u32,
    /// The work that may be done in vain to remove a branch.
    pub speculation: u32,
    /// The size up to which a loop is unrolled fully.
    pub full_unroll: u32,
    /// The same, if that puts a private array into registers.
    pub array_unroll: u32,
    /// The size up to which a loop's body is repeated.
    pub partial_unroll: u32,
    pub unroll_factor: u32,
    /// The factor for a loop whose rounds are not known, and which then needs a second loop for the rest.
    pub runtime_unroll_factor: u32,
    /// The most places that a run-time index may pick from, for its array to become selects.
    pub select_chain: u32,
    /// The most bytes of adjacent loads, and of adjacent stores, that become one access.
    pub merged_load_bytes: u32,
    pub merged_store_bytes: u32,
    /// The size of an IEEE sum or product. Counting all of it would unroll too little for loads to merge.
    pub rounding: u32,
    /// A block that needs more values at once than this is reordered.
    pub registers: u32,
    /// Whether a merged access may be aligned to its element only.
    pub merges_unaligned: bool,
    /// Whether 64-bit arithmetic is dear enough to do in 32 bits wherever it fits.
    pub narrows: bool,
    /// Whether multiplies are dear enough to replace with loop parameters.
    pub reduces_strength: bool,
    /// Whether local memory and barriers are dearer than loading from global memory again.
    pub forwards_local_arrays: bool,
    /// Whether work-items may be given other neighbours. The target must then launch the sizes that the facts have
    /// after optimizing.
    pub regroups: bool,
    /// Whether the target then also has an [arena](super::arena_of) for local arrays.
    pub has_arena: bool,
    /// Whether the target reports a store outside its array, so that one must not vanish with the array.
    pub guards_stores: bool,
}

impl Default for Tuning {
    /// Only what pays on any machine whose own compiler runs afterwards.
    fn default() -> Self {
        Self {
            inline_size: 100,
            inline_growth: 3000,
            speculation: 8,
            full_unroll: 300,
            array_unroll: 4000,
            partial_unroll: 96,
            unroll_factor: 8,
            runtime_unroll_factor: 4,
            select_chain: 8,
            merged_load_bytes: 16,
            merged_store_bytes: 16,
            rounding: 1,
            registers: 96,
            merges_unaligned: false,
            narrows: false,
            reduces_strength: false,
            forwards_local_arrays: false,
            regroups: false,
            has_arena: false,
            guards_stores: false,
        }
    }
}

/// One kernel, its launches and its target.
#[derive(Clone, Debug)]
pub struct Context {
    pub kernel: FuncId,
    pub facts: LaunchFacts,
    pub float_env: FloatEnv,
    /// The value of [`TargetFact::RelaxedMath`](crate::TargetFact::RelaxedMath).
    pub relaxed_math: bool,
    /// Whether a rewrite may change a float's bits, where the source or the hardware leaves them open. That ends once
    /// facts of a launch are put in, so that every variant of a kernel gives the same results.
    pub may_change_floats: bool,
    /// Whether the target has an operation, given the types of its first operand and of its result.
    pub supports: fn(Op, Type, Type) -> bool,
    pub tuning: Tuning,
}

impl Context {
    /// Any launch on an IEEE target that has every operation.
    pub fn new(kernel: FuncId) -> Self {
        let (facts, tuning) = (LaunchFacts::default(), Tuning::default());
        Self {
            kernel,
            facts,
            float_env: FloatEnv::IEEE,
            relaxed_math: false,
            may_change_floats: true,
            supports: |_, _, _| true,
            tuning,
        }
    }

    pub(super) fn has(&self, function: &Function, inst: &Inst) -> bool {
        let is_arithmetic = matches!(inst.op, Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Cast(_) | Op::Fma);
        let is_collective = matches!(inst.op, Op::SubGroup(_)) && !inst.args.is_empty();
        !(is_arithmetic || is_collective)
            || (self.supports)(inst.op, function.type_of(inst.args[0]).element(), inst.ty.element())
    }

    /// Roughly how many simple instructions this one becomes.
    pub(super) fn cost(&self, function: &Function, inst: &Inst) -> u32 {
        use BinaryOp::*;
        let each = match inst.op {
            Op::Extract(_) | Op::Build | Op::SlotAddr(_) | Op::GlobalAddr(_) | Op::Query(..) => 0,
            Op::Cast(Cast::Bits | Cast::Truncate) => 0,
            _ if !self.has(function, inst) => 20,
            Op::Call(_) | Op::Map(_) | Op::Atomic(_) | Op::Barrier(_) | Op::Copy { .. } | Op::Zero { .. } => 12,
            Op::Binary(SDiv | UDiv | SRem | URem | FDiv) | Op::Unary(crate::UnaryOp::Sqrt) => 10,
            Op::Binary(Mul | SMulHi | UMulHi) if self.tuning.reduces_strength => 4,
            Op::Binary(IeeeAdd | IeeeSub | IeeeMul) => self.tuning.rounding,
            Op::Store { .. } => 3,
            _ => 1,
        };
        each * u32::from(inst.ty.width) * if inst.ty.scalar == Scalar::I64 && self.tuning.narrows { 3 } else { 1 }
    }

    pub(super) fn size(&self, function: &Function, blocks: &[Block]) -> u32 {
        let body = |block: &Block| {
            function.blocks[*block].body.iter().map(|&value| self.cost(function, &function.values[value]))
        };
        blocks.iter().flat_map(body).fold(blocks.len() as u32, u32::saturating_add)
    }
}

/// What a pass over one function can see. The function itself is out of the module meanwhile.
pub(super) struct Scope<'a> {
    pub module: &'a Module,
    pub id: FuncId,
    pub context: &'a Context,
    pub graph: &'a CallGraph,
    pub aliases: &'a Aliases,
    /// Whether the context describes the real target and launch. If not, floats are left alone.
    pub is_targeted: bool,
    /// Whether vector variables stay whole.
    pub keeps_vectors: bool,
}

impl Scope<'_> {
    pub fn pointer_bits(&self) -> u32 {
        self.module.pointer_bits
    }

    pub fn tuning(&self) -> &Tuning {
        &self.context.tuning
    }

    pub fn is_kernel(&self) -> bool {
        self.is_targeted && self.id == self.context.kernel
    }

    pub fn ranges(&self, function: &Function, flow: &Flow) -> Ranges {
        let (bits, facts) = (self.pointer_bits(), &self.context.facts);
        let params = if self.is_kernel() { Ranges::launch_params(function, bits, facts) } else { Vec::new() };
        Ranges::compute(function, flow, bits, facts, &params)
    }

    pub fn provenance(&self, function: &Function, flow: &Flow) -> Provenance {
        let params = if self.is_kernel() { Provenance::launch_params(function) } else { Vec::new() };
        Provenance::new(function, self.id, &flow.cfg, &params)
    }
}

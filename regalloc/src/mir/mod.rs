//! The machine IR: strict SSA over 16-lane words, on the control-flow graph that the QPU itself runs.
//!
//! Every instruction defines all 16 lanes of its result. A masked write is a [`Op::Select`], so moves and spills
//! need not know which work-items are active. Flags, r4, r5, hazards and delay slots do not appear here.

mod display;
mod operands;
mod semantics;

use cranelift_entity::{PrimaryMap, entity_impl};
pub use quadrille_qpu_asm::{Flag, Sfu};
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u32);
entity_impl!(Reg, "%");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "block");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FuncId(u32);
entity_impl!(FuncId, "fn");

/// Which lanes of a register are sure to be equal, so that several values can share one when spilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Uniform,
    /// Lanes 8 to 15 repeat lanes 0 to 7, as when a QPU runs 8 work-items.
    Mirrored,
    Varying,
}

/// Any operand may stand anywhere. The allocator decides which to keep in a register and which to recreate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Reg),
    Const(u32),
    /// A word that the host patches into a load-immediate before each launch.
    Parameter(u32),
    /// The lane's number, 0 to 15.
    Lane,
}

impl Operand {
    /// Any word at all, perhaps not the same in every lane. As a jump's argument it costs nothing.
    pub const UNDEFINED: Operand = Operand::Parameter(u32::MAX);
}

/// One ALU operation, with the chip's own results and flags. Those with one input ignore the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alu {
    Move,
    FAdd,
    FSub,
    FMul,
    FMin,
    FMax,
    FMinAbs,
    FMaxAbs,
    FToI,
    IToF,
    Add,
    Sub,
    Shr,
    Asr,
    Ror,
    Shl,
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    Clz,
    Mul24,
    V8Min,
    V8Max,
    V8AddSat,
    V8SubSat,
    /// `And` where every byte of one input is 0 or 0xff, so that either ALU can do it.
    AndBytes,
    /// `Or` where, in every byte, one input is 0 or 0xff, so that either ALU can do it.
    OrBytes,
    /// Byte 0 to 3, zero-extended.
    Byte(u8),
    /// Half 0 or 1, sign-extended.
    Half(u8),
}

/// An operation that is run for its flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub op: Alu,
    pub inputs: [Operand; 2],
}

/// Holds in the lanes where every test leaves `flag` equal to `set`. Later tests run conditionally on the earlier.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub tests: SmallVec<[Test; 2]>,
    pub flag: Flag,
    pub set: bool,
}

/// The operations from `UniformSeek` on have effects and keep their order, except that the uniform stream is
/// independent of the others. Each is indivisible: no spill code that uses the same unit lands inside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Alu(Alu, [Operand; 2]),
    Select {
        condition: Condition,
        if_true: Operand,
        if_false: Operand,
    },
    Sfu(Sfu, Operand),
    /// Lane `i` moves to lane `i + by`, modulo 16. `by` is any word, the same in all lanes.
    Rotate {
        value: Operand,
        by: Operand,
    },
    /// Lane 0 in every lane.
    Broadcast(Operand),
    /// Gathers a word a lane. It may move earlier in its block, but is complete before any later `DmaStore` or call.
    TmuLoad(Operand),
    UniformSeek(Operand),
    /// Moves a register to nowhere, so that a profiler can see it.
    Show(Operand),
    /// The next word of the uniform stream. Like a `TmuLoad`, it is complete before any later `DmaStore` or call.
    UniformRead,
    /// Writes a set-up word, then up to four vectors.
    VpmWrite {
        setup: Operand,
        values: SmallVec<[Operand; 4]>,
    },
    /// Writes a set-up word, then reads one vector for each of up to four results.
    VpmRead {
        setup: Operand,
    },
    DmaStore {
        setup: Operand,
        stride: Operand,
        address: Operand,
    },
    DmaStoreWait,
    /// Only while the mutex is held. `pitch` is the extended pitch set-up, if `setup` asks for one.
    DmaLoad {
        setup: Operand,
        pitch: Option<Operand>,
        address: Operand,
    },
    DmaLoadWait,
    /// Whether the mutex is held is the same on every path to an instruction, and it is never held at a call.
    MutexAcquire,
    MutexRelease,
    /// There is no recursion. The callee may move the uniform stream.
    Call {
        callee: FuncId,
        args: Vec<Operand>,
    },
    /// Branches to code outside the program with the return address in [`ROUTINE_LINK`]. That register, the
    /// accumulators, flags, set-up words and uniform stream are lost; all other registers and VPM rows survive.
    /// The routine's last delay slot must leave no hazard behind.
    CallRoutine(Operand),
}

/// The register of file A that holds a routine's return address.
pub const ROUTINE_LINK: u8 = 31;

#[derive(Clone, Debug, PartialEq)]
pub struct Inst {
    pub op: Op,
    pub results: SmallVec<[Reg; 1]>,
    /// The caller's name for the source position. It is handed back with the code.
    pub origin: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Terminator {
    Jump {
        target: Block,
        args: Vec<Operand>,
    },
    /// Goes to the first block if the condition holds in any lane (or with `all`, in every lane), else to the
    /// second. Both have no other predecessor and no parameters.
    Branch {
        condition: Condition,
        all: bool,
        targets: [Block; 2],
    },
    /// In the main function this ends the program.
    Return(Vec<Operand>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BlockData {
    pub params: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
    /// The origin of the terminator.
    pub origin: u32,
    pub loop_depth: u32,
    /// Seldom run: it is placed after the rest of the function.
    pub cold: bool,
}

/// Block 0 is the entry and has the function's parameters. Blocks are in reverse postorder, and loops are contiguous.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub blocks: PrimaryMap<Block, BlockData>,
    pub regs: PrimaryMap<Reg, Spread>,
}

/// Callees come before their callers, and the main function is last.
///
/// A QPU's first two uniforms say where it may spill: its first VPM row, and a RAM address aligned to 64 bytes. The
/// main function finds the stream at the third.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub functions: PrimaryMap<FuncId, Function>,
}

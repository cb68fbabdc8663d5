//! Instructions, by what they do.

use crate::layout::coded_enum;
use crate::{Dest, Input, Pack, Source, Unpack};

coded_enum! {
    AddOp {
        FAdd = 1 "fadd",
        FSub = 2 "fsub",
        FMin = 3 "fmin",
        FMax = 4 "fmax",
        FMinAbs = 5 "fminabs",
        FMaxAbs = 6 "fmaxabs",
        FToI = 7 "ftoi",
        IToF = 8 "itof",
        Add = 12 "add",
        Sub = 13 "sub",
        Shr = 14 "shr",
        Asr = 15 "asr",
        Ror = 16 "ror",
        Shl = 17 "shl",
        Min = 18 "min",
        Max = 19 "max",
        And = 20 "and",
        Or = 21 "or",
        Xor = 22 "xor",
        Not = 23 "not",
        Clz = 24 "clz",
        V8AddSat = 30 "v8adds",
        V8SubSat = 31 "v8subs",
    }
}

impl AddOp {
    /// With both inputs the same.
    pub const MOVE: AddOp = AddOp::Or;

    /// Give these the same input twice.
    pub fn is_unary(self) -> bool {
        matches!(self, AddOp::FToI | AddOp::IToF | AddOp::Not | AddOp::Clz)
    }

    pub fn takes_floats(self) -> bool {
        self as u32 <= AddOp::FToI as u32
    }

    pub fn gives_float(self) -> bool {
        self as u32 <= AddOp::FMaxAbs as u32 || self == AddOp::IToF
    }
}

coded_enum! {
    MulOp {
        FMul = 1 "fmul",
        Mul24 = 2 "mul24",
        V8Mul = 3 "v8muld",
        V8Min = 4 "v8min",
        V8Max = 5 "v8max",
        V8AddSat = 6 "v8adds",
        V8SubSat = 7 "v8subs",
    }
}

impl MulOp {
    /// With both inputs the same.
    pub const MOVE: MulOp = MulOp::V8Min;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flag {
    Zero,
    Negative,
    Carry,
}

impl Flag {
    const ALL: [Flag; 3] = [Flag::Zero, Flag::Negative, Flag::Carry];
}

coded_enum! {
    /// The lanes in which a result, and the flags if it sets them, are written.
    Cond {
        Never = 0 "never",
        Always = 1 "",
        ZeroSet = 2 "ifz",
        ZeroClear = 3 "ifnz",
        NegativeSet = 4 "ifn",
        NegativeClear = 5 "ifnn",
        CarrySet = 6 "ifc",
        CarryClear = 7 "ifcc",
    }
}

impl Cond {
    pub fn new(flag: Flag, set: bool) -> Cond {
        Cond::ALL[2 + 2 * flag as usize + usize::from(!set)]
    }

    /// The flag that it looks at, and the value that it wants.
    pub fn test(self) -> Option<(Flag, bool)> {
        let code = (self as usize).checked_sub(2)?;
        Some((Flag::ALL[code / 2], code % 2 == 0))
    }

    pub fn inverse(self) -> Cond {
        Cond::ALL[self as usize ^ 1]
    }
}

coded_enum! {
    BranchCond {
        AllZeroSet = 0 "allz",
        AllZeroClear = 1 "allnz",
        AnyZeroSet = 2 "anyz",
        AnyZeroClear = 3 "anynz",
        AllNegativeSet = 4 "alln",
        AllNegativeClear = 5 "allnn",
        AnyNegativeSet = 6 "anyn",
        AnyNegativeClear = 7 "anynn",
        AllCarrySet = 8 "allc",
        AllCarryClear = 9 "allcc",
        AnyCarrySet = 10 "anyc",
        AnyCarryClear = 11 "anycc",
        Always = 15 "",
    }
}

impl BranchCond {
    /// Taken if `flag` equals `set` in all lanes, or else in any.
    pub fn new(flag: Flag, set: bool, all: bool) -> BranchCond {
        BranchCond::ALL[4 * flag as usize + 2 * usize::from(!all) + usize::from(!set)]
    }

    /// The arguments of [`BranchCond::new`].
    pub fn test(self) -> Option<(Flag, bool, bool)> {
        let code = self as usize;
        Some((*Flag::ALL.get(code / 4)?, code & 1 == 0, code & 2 == 0))
    }
}

coded_enum! {
    #[derive(Default)]
    Signal {
        Breakpoint = 0 "bkpt",
        #[default]
        None = 1 "",
        ThreadSwitch = 2 "thrsw",
        End = 3 "thrend",
        ScoreboardWait = 4 "sbwait",
        ScoreboardUnlock = 5 "sbdone",
        LastThreadSwitch = 6 "lthrsw",
        LoadCoverage = 7 "loadcv",
        LoadColour = 8 "loadc",
        LoadColourAndEnd = 9 "ldcend",
        /// Waits for TMU 0's oldest result. The next instruction finds it in r4.
        LoadTmu0 = 10 "ldtmu0",
        LoadTmu1 = 11 "ldtmu1",
        LoadAlphaMask = 12 "loadam",
    }
}

impl Signal {
    pub fn load_tmu(unit: u8) -> Signal {
        if unit == 0 { Signal::LoadTmu0 } else { Signal::LoadTmu1 }
    }

    /// The TMU whose result it loads.
    pub fn tmu(self) -> Option<u8> {
        match self {
            Signal::LoadTmu0 => Some(0),
            Signal::LoadTmu1 => Some(1),
            _ => None,
        }
    }
}

/// Moves the mul ALU's result from lane `i` to lane `i + n`: over all 16 lanes if both inputs are r0 to r3, and
/// otherwise within each quad. It takes the place of file B's read and of the signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rotate {
    /// By lane 0 of r5.
    ByR5,
    /// By 1 to 15.
    By(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub dest: Dest,
    pub cond: Cond,
    pub pack: Pack,
}

impl Write {
    pub const NEVER: Write = Write { dest: Dest::None, cond: Cond::Never, pack: Pack::None };
}

impl From<Dest> for Write {
    fn from(dest: Dest) -> Write {
        Write { dest, cond: Cond::Always, pack: Pack::None }
    }
}

/// The work of one ALU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation<Op> {
    pub op: Op,
    pub write: Write,
    pub inputs: [Input; 2],
}

impl<Op> Operation<Op> {
    pub fn new(op: Op, write: impl Into<Write>, a: impl Into<Input>, b: impl Into<Input>) -> Self {
        Operation { op, write: write.into(), inputs: [a.into(), b.into()] }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Alu {
    pub add: Option<Operation<AddOp>>,
    pub mul: Option<Operation<MulOp>>,
    /// From `add` if there is one, else from `mul`.
    pub set_flags: bool,
    pub signal: Signal,
    pub rotate: Option<Rotate>,
    /// Reads made only for their effect, such as waiting for a DMA. They need a port but no ALU.
    pub reads: [Option<Source>; 2],
}

impl Alu {
    pub const NOP: Alu =
        Alu { add: None, mul: None, set_flags: false, signal: Signal::None, rotate: None, reads: [None; 2] };

    pub fn add(op: AddOp, write: impl Into<Write>, a: impl Into<Input>, b: impl Into<Input>) -> Alu {
        Alu { add: Some(Operation::new(op, write, a, b)), ..Alu::NOP }
    }

    pub fn mul(op: MulOp, write: impl Into<Write>, a: impl Into<Input>, b: impl Into<Input>) -> Alu {
        Alu { mul: Some(Operation::new(op, write, a, b)), ..Alu::NOP }
    }

    /// A move on the add ALU.
    pub fn mov(write: impl Into<Write>, input: impl Into<Input> + Copy) -> Alu {
        Alu::add(AddOp::MOVE, write, input, input)
    }

    /// A move on the mul ALU.
    pub fn mul_mov(write: impl Into<Write>, input: impl Into<Input> + Copy) -> Alu {
        Alu::mul(MulOp::MOVE, write, input, input)
    }

    pub fn signal(signal: Signal) -> Alu {
        Alu { signal, ..Alu::NOP }
    }

    pub fn read(source: Source) -> Alu {
        Alu { reads: [Some(source), None], ..Alu::NOP }
    }

    pub fn setting_flags(self) -> Alu {
        Alu { set_flags: true, ..self }
    }

    /// The write and inputs of the add ALU and of the mul ALU.
    pub fn halves(&self) -> [Option<(Write, [Input; 2])>; 2] {
        [self.add.map(|add| (add.write, add.inputs)), self.mul.map(|mul| (mul.write, mul.inputs))]
    }

    /// Those of the add ALU and of the mul ALU. The compiler's hot paths loop over these, as iterators cost far more.
    #[inline]
    pub(crate) fn input_pairs(&self) -> [&[Input]; 2] {
        [self.add.as_ref().map_or(&[], |add| &add.inputs), self.mul.as_ref().map_or(&[], |mul| &mul.inputs)]
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.input_pairs().into_iter().flatten().copied()
    }

    /// Everything read, for its value or its effect, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.inputs().map(|input| input.source).chain(self.reads[0]).chain(self.reads[1])
    }

    /// Whether `test` holds for one of the [`sources`](Self::sources).
    #[inline(always)]
    pub(crate) fn reads_any(&self, mut test: impl FnMut(Source) -> bool) -> bool {
        for inputs in self.input_pairs() {
            if inputs.iter().any(|input| test(input.source)) {
                return true;
            }
        }
        self.reads[0].is_some_and(&mut test) || self.reads[1].is_some_and(test)
    }

    #[inline]
    pub fn unpacked_input(&self) -> Option<Input> {
        let unpacked = |inputs: &[Input]| inputs.iter().find(|input| input.unpack != Unpack::None).copied();
        let [add, mul] = self.input_pairs();
        unpacked(add).or(unpacked(mul))
    }

    /// Whether the unpacked input becomes a float. One float operation makes it so for both ALUs.
    pub fn unpacks_to_float(&self) -> bool {
        self.unpacked_input().is_some_and(|input| {
            input.source == Source::R4
                || self.add.is_some_and(|add| add.op.takes_floats() && add.inputs.contains(&input))
                || self.mul.is_some_and(|mul| mul.op == MulOp::FMul && mul.inputs.contains(&input))
        })
    }

    /// Whether a rotation spans all 16 lanes.
    pub fn rotates_fully(&self) -> bool {
        self.mul.is_some_and(|mul| mul.inputs.iter().all(|input| matches!(input.source, Source::Acc(0..4))))
    }

    /// One instruction that does the work of both, if it can be encoded and breaks no rule. Both halves then read
    /// the registers and flags as they were before it.
    pub fn pair(&self, other: &Alu) -> Option<Alu> {
        fn either<T>(a: Option<T>, b: Option<T>) -> Option<Option<T>> {
            if a.is_some() && b.is_some() { None } else { Some(a.or(b)) }
        }
        let signal = |alu: &Alu| Some(alu.signal).filter(|&signal| signal != Signal::None);
        let mut reads = self.reads.iter().chain(&other.reads).filter_map(|&read| read);
        let paired = Alu {
            add: either(self.add, other.add)?,
            mul: either(self.mul, other.mul)?,
            set_flags: self.set_flags || other.set_flags,
            signal: either(signal(self), signal(other))?.unwrap_or_default(),
            rotate: either(self.rotate, other.rotate)?,
            reads: [reads.next(), reads.next()],
        };
        let keeps_meaning = |part: &Alu| {
            (!part.set_flags || part.add.is_some() == paired.add.is_some())
                && (part.unpacked_input().is_none() || part.unpacks_to_float() == paired.unpacks_to_float())
        };
        let both_take = |source: Source| {
            matches!(source, Source::Uniform | Source::Vpm) && other.reads_any(|taken| taken == source)
        };
        let instruction = Instruction::Alu(paired);
        (reads.next().is_none()
            && keeps_meaning(self)
            && keeps_meaning(other)
            && instruction.encode().is_ok()
            && !self.reads_any(both_take)
            && crate::hazard::check_alone(&instruction).is_ok())
        .then_some(paired)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Immediate {
    Word(u32),
    /// Two bits a lane: lane `i` has its low bit at `i` and its high bit at `16 + i`.
    PerLane {
        signed: bool,
        bits: u32,
    },
    /// Decrements (`acquire`) or increments semaphore 0 to 15.
    Semaphore {
        acquire: bool,
        number: u8,
    },
}

impl Immediate {
    /// Lane values all from 0 to 3, or all from -2 to 1.
    pub fn per_lane(values: [i32; crate::LANES]) -> Option<Immediate> {
        let signed = values.iter().any(|&value| value < 0);
        let range = if signed { -2..2 } else { 0..4 };
        let bits =
            values.iter().rev().fold(0, |bits, &value| bits << 1 | (value as u32 & 1) | (value as u32 & 2) << 15);
        values.iter().all(|value| range.contains(value)).then_some(Immediate::PerLane { signed, bits })
    }

    /// The low half of the instruction word.
    pub(crate) fn bits(self) -> u32 {
        match self {
            Immediate::Word(bits) | Immediate::PerLane { bits, .. } => bits,
            Immediate::Semaphore { acquire, number } => u32::from(acquire) << 4 | u32::from(number),
        }
    }

    pub fn lane(self, lane: usize) -> u32 {
        let Immediate::PerLane { signed, bits } = self else { return self.bits() };
        let (low, high) = (bits >> lane & 1, bits >> (16 + lane) & 1);
        if signed { low.wrapping_sub(2 * high) } else { low + 2 * high }
    }
}

/// Load-immediate, or a semaphore operation. An [`Immediate::Word`] is the low 32 bits of the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub value: Immediate,
    /// Through the add ALU and through the mul ALU.
    pub writes: [Write; 2],
    /// Under the first write's condition.
    pub set_flags: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub cond: BranchCond,
    /// Adds the branch's own address and [`crate::BRANCH_BASE`] to the target.
    pub relative: bool,
    /// Adds lane 15 of this register of file A. An odd number also overwrites the flags if the branch is taken.
    pub register: Option<u8>,
    /// In bytes.
    pub offset: i32,
    /// Get the address after the delay slots, if the branch is taken.
    pub links: [Dest; 2],
}

impl Branch {
    /// A branch at instruction index `from` to instruction index `to`.
    pub fn relative(cond: BranchCond, from: usize, to: usize) -> Branch {
        let offset = (to as i32 - from as i32) * crate::INSTRUCTION_BYTES as i32 - crate::BRANCH_BASE as i32;
        Branch { cond, relative: true, register: None, offset, links: [Dest::None; 2] }
    }

    /// A branch to the address in a register of file A.
    pub fn to_register(register: u8) -> Branch {
        Branch {
            cond: BranchCond::Always,
            relative: false,
            register: Some(register),
            offset: 0,
            links: [Dest::None; 2],
        }
    }

    pub fn linking(self, link: Dest) -> Branch {
        Branch { links: [link, Dest::None], ..self }
    }

    pub fn sets_flags(&self) -> bool {
        self.register.is_some_and(|register| register % 2 == 1)
    }

    /// The index of the instruction that the branch at index `from` goes to, if the code alone decides that.
    pub fn target(&self, from: usize) -> Option<usize> {
        let size = crate::INSTRUCTION_BYTES as i32;
        if !self.relative || self.register.is_some() || self.offset % size != 0 {
            return None;
        }
        (from + crate::BRANCH_DELAY_SLOTS + 1).checked_add_signed((self.offset / size) as isize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instruction {
    Alu(Alu),
    Load(Load),
    Branch(Branch),
}

impl Instruction {
    pub const NOP: Instruction = Instruction::Alu(Alu::NOP);

    pub fn load(write: impl Into<Write>, word: u32) -> Instruction {
        Load { value: Immediate::Word(word), writes: [write.into(), Write::NEVER], set_flags: false }.into()
    }

    pub fn semaphore(acquire: bool, number: u8) -> Instruction {
        Load { value: Immediate::Semaphore { acquire, number }, writes: [Write::NEVER; 2], set_flags: false }.into()
    }

    /// The writes of the add ALU and of the mul ALU.
    #[inline]
    pub fn writes(&self) -> [Write; 2] {
        match self {
            Instruction::Alu(alu) => {
                [alu.add.map_or(Write::NEVER, |add| add.write), alu.mul.map_or(Write::NEVER, |mul| mul.write)]
            }
            Instruction::Load(load) => load.writes,
            Instruction::Branch(branch) => branch.links.map(Write::from),
        }
    }
}

impl From<Alu> for Instruction {
    fn from(alu: Alu) -> Instruction {
        Instruction::Alu(alu)
    }
}

impl From<Load> for Instruction {
    fn from(load: Load) -> Instruction {
        Instruction::Load(load)
    }
}

impl From<Branch> for Instruction {
    fn from(branch: Branch) -> Instruction {
        Instruction::Branch(branch)
    }
}

//! Instructions as data.

use super::{Op, Version};
use crate::layout::coded_enum;
use crate::{BRANCH_BASE, INSTRUCTION_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Alu(Alu),
    Branch(Branch),
}

impl Instruction {
    pub const NOP: Instruction = Instruction::Alu(Alu::NOP);
}

/// Both operations read their inputs, and test their conditions, before anything is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alu {
    pub add: Option<Operation>,
    pub mul: Option<Operation>,
    pub signals: Signals,
    /// Where a signal of [`Signals::WITH_DEST`] writes.
    pub signal_dest: Dest,
    /// Moves the mul ALU's result to higher lanes, on V3D 4.2: in all 16 if it reads accumulators, else in each quad.
    pub rotate: Option<Rotate>,
}

impl Alu {
    pub const NOP: Alu = Alu { add: None, mul: None, signals: Signals::empty(), signal_dest: Dest::NONE, rotate: None };

    pub fn operations(&self) -> impl Iterator<Item = &Operation> + Clone {
        self.add.iter().chain(&self.mul)
    }

    pub fn sources(&self) -> impl Iterator<Item = Source> + Clone {
        self.operations().flat_map(Operation::sources)
    }

    /// What the two operations and the signal name.
    pub fn dests(&self) -> impl Iterator<Item = Dest> + Clone {
        self.operations().map(|operation| operation.dest).chain([self.signal_dest])
    }

    /// Every register that it writes, named or not.
    pub fn written(&self, version: Version) -> impl Iterator<Item = Source> + Clone {
        let implied = self.signals.intersects(Signals::LDUNIF | Signals::LDUNIFA).then(|| version.broadcast_register());
        self.dests().filter_map(Dest::register).chain(implied)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    pub op: Op,
    pub dest: Dest,
    pub pack: Pack,
    /// Those past [`Op::sources`] are [`Input::UNUSED`].
    pub inputs: [Input; 2],
    pub flags: Flags,
}

impl Operation {
    pub fn sources(&self) -> impl Iterator<Item = Source> + Clone {
        self.inputs[..self.op.sources()].iter().map(|input| input.source)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    pub source: Source,
    pub unpack: Unpack,
}

impl Input {
    pub const UNUSED: Input = Input { source: Source::Small(0), unpack: Unpack::None };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Acc(u8),
    File(u8),
    /// The bits of one of [`small_immediates`].
    Small(u32),
}

/// By code: 0 to 15, -16 to -1, and the floats from 1/256 to 128.
pub fn small_immediates() -> impl Iterator<Item = u32> {
    (0..16).chain(-16..0).map(i32::cast_unsigned).chain((127 - 8..127 + 8).map(|exponent| exponent << 23))
}

/// The code of the small immediate with these bits.
#[inline]
pub fn small_immediate(bits: u32) -> Option<u32> {
    let power = bits.rotate_right(23).wrapping_sub(127 - 8);
    if bits.wrapping_add(16) < 32 { Some(bits % 32) } else { (power < 16).then(|| 32 + power) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dest {
    File(u8),
    Magic(Magic),
}

impl Dest {
    pub const NONE: Dest = Dest::Magic(Magic::None);

    /// The register in which the value ends up.
    pub fn register(self) -> Option<Source> {
        match self {
            Dest::File(number) => Some(Source::File(number)),
            Dest::Magic(Magic::Quad | Magic::Rep) => Some(Source::File(0)),
            Dest::Magic(Magic::R5Rep) => Some(Source::Acc(5)),
            Dest::Magic(magic) => (magic as u8 <= Magic::R5 as u8).then_some(Source::Acc(magic as u8)),
        }
    }
}

coded_enum! {
    /// The low six bits are the address.
    Magic {
        R0 = 0 "r0", R1 = 1 "r1", R2 = 2 "r2", R3 = 3 "r3", R4 = 4 "r4",
        /// The first lane of each quad fills that quad of r5.
        R5 = 5 "r5",
        None = 6 "-", Tlb = 7 "tlb", TlbU = 8 "tlbu", UnifA = 9 "unifa", TmuL = 10 "tmul",
        TmuD = 11 "tmud", TmuA = 12 "tmua", TmuAU = 13 "tmuau", Vpm = 14 "vpm", VpmU = 15 "vpmu",
        Sync = 16 "sync", SyncU = 17 "syncu", SyncB = 18 "syncb",
        Recip = 19 "recip", Rsqrt = 20 "rsqrt", Exp = 21 "exp", Log = 22 "log", Sin = 23 "sin", Rsqrt2 = 24 "rsqrt2",
        TmuC = 32 "tmuc", TmuS = 33 "tmus", TmuT = 34 "tmut", TmuR = 35 "tmur", TmuI = 36 "tmui", TmuB = 37 "tmub",
        TmuDref = 38 "tmudref", TmuOff = 39 "tmuoff", TmuScm = 40 "tmuscm", TmuSf = 41 "tmusf", TmuSlod = 42 "tmuslod",
        TmuHs = 43 "tmuhs", TmuHscm = 44 "tmuhscm", TmuHsf = 45 "tmuhsf", TmuHslod = 46 "tmuhslod",
        /// Lane 0 fills r5.
        R5Rep = 55 "r5rep",
        /// As `R5`, into rf0 on V3D 7.1.
        Quad = 69 "quad",
        /// As `R5Rep`, into rf0 on V3D 7.1.
        Rep = 119 "rep",
    }
}

impl Magic {
    pub fn exists(self, version: Version) -> bool {
        match self {
            Magic::Quad | Magic::Rep => version == Version::V71,
            _ => version == Version::V42 || (Dest::Magic(self).register().is_none() && self.function().is_none()),
        }
    }

    pub fn is_tmu(self) -> bool {
        matches!(self as u8, 10..=13 | 32..=46)
    }

    /// What a write computes into r4.
    pub fn function(self) -> Option<Op> {
        let functions = [Op::Recip, Op::Rsqrt, Op::Exp, Op::Log, Op::Sin, Op::Rsqrt2];
        functions.get((self as usize).checked_sub(Magic::Recip as usize)?).copied()
    }
}

coded_enum! {
    /// Rounds a float result to half precision, and writes one half of the register.
    Pack { None = 0 "", Low = 1 "l", High = 2 "h", }
}

coded_enum! {
    #[derive(Default)]
    Unpack {
        #[default]
        None = 0 "",
        Abs = 1 "abs",
        /// One half, widened to a float.
        Low = 2 "l", High = 3 "h",
        /// Clamped to 0..1, to -1..1, or from 0 up.
        Saturate = 4 "sat", SignedSaturate = 5 "nsat", Positive = 6 "max0",
        /// A pair of halves: the float twice, one half twice, or both swapped.
        FloatTwice = 7 "ff", LowTwice = 8 "ll", HighTwice = 9 "hh", Swap = 10 "swp",
        /// One half, widened to an integer.
        UnsignedLow = 11 "ul", UnsignedHigh = 12 "uh", SignedLow = 13 "il", SignedHigh = 14 "ih",
    }
}

coded_enum! {
    Cond { IfA = 0 "ifa", IfB = 1 "ifb", IfNotA = 2 "ifna", IfNotB = 3 "ifnb", }
}

coded_enum! {
    Flag { Zero = 1 "z", Negative = 2 "n", Carry = 3 "c", }
}

/// What an operation has to do with each lane's flags A and B.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flags {
    None,
    /// Writes only in these lanes.
    If(Cond),
    /// B takes A, and A the flag.
    Push(Flag),
    /// A becomes A and the flag, or neither A nor the flag.
    Update {
        nor: bool,
        inverted: bool,
        flag: Flag,
    },
}

bitflags::bitflags! {
    /// Only some combinations can be encoded.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Signals: u16 {
        const THRSW = 1;
        const LDVARY = 1 << 1;
        const LDTMU = 1 << 2;
        const LDTLB = 1 << 3;
        const LDTLBU = 1 << 4;
        const LDUNIF = 1 << 5;
        const LDUNIFRF = 1 << 6;
        const LDUNIFA = 1 << 7;
        const LDUNIFARF = 1 << 8;
        const WRTMUC = 1 << 9;
        const UCB = 1 << 10;
    }
}

impl Signals {
    /// Their destination takes the place of both operations' [`Flags`].
    pub const WITH_DEST: Signals = (Signals::LDVARY.union(Signals::LDTMU).union(Signals::LDTLB))
        .union(Signals::LDTLBU.union(Signals::LDUNIFRF).union(Signals::LDUNIFARF));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotate {
    /// 1 to 15.
    By(u8),
    ByR5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub cond: BranchCond,
    pub dead_lanes: DeadLanes,
    /// Sets the link register to the address after the delay slots.
    pub link: bool,
    pub target: Target,
    /// Where a taken branch moves the uniform stream.
    pub uniforms: Option<UniformTarget>,
}

impl Branch {
    /// The index that a relative branch at `index` goes to.
    pub fn target_index(&self, index: usize) -> Option<usize> {
        let Target::Relative(offset) = self.target else { return None };
        index.checked_add_signed(((i64::from(offset) + i64::from(BRANCH_BASE)) / i64::from(INSTRUCTION_BYTES)) as isize)
    }
}

coded_enum! {
    /// A test of flag A.
    BranchCond {
        Always = 0 "", FirstSet = 2 "a0", FirstClear = 3 "na0",
        AllSet = 4 "alla", AnyClear = 5 "anyna", AnySet = 6 "anya", AllClear = 7 "allna",
    }
}

coded_enum! {
    /// Whether lanes with no work-item count in a branch's test.
    DeadLanes { Counted = 0 "", Ignored = 1 "p", IgnoredByQuad = 2 "q", }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Absolute(u32),
    /// In bytes from [`BRANCH_BASE`] after the branch.
    Relative(i32),
    Link,
    File(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UniformTarget {
    /// The next uniform is the address. The branch reads it whether or not it is taken.
    Absolute,
    /// Likewise, in bytes from the uniform after it.
    Relative,
    Link,
    /// Lane 1 is the address.
    File(u8),
}

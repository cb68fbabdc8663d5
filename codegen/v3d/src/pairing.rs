//! Which operations can share a word.
//!
//! The verdict is that of the encoder and the hazard rules in `qpu-asm`. Asking them is slow, but they look only at the
//! shape of a word and not at its registers, so each shape is asked about once.

use quadrille_qpu_asm::v3d::hazard::{Footprint, History};
use quadrille_qpu_asm::v3d::{
    self, Alu, Dest, Flags, Input, Instruction, Magic, Operation, Signals, Source, Threads, Version,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Uniform;
use crate::op::{BROADCAST, Op, Place, Work};

/// The ALUs that can run an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Add,
    Mul,
    Either,
    Signal,
}

/// The most operations in a word: one for each ALU, and three signals.
pub const WORD_OPS: usize = 5;

pub struct Pairing {
    pub version: Version,
    units: [Option<Unit>; 128],
    /// For each shape, how many registers of the file it can read, if it is legal.
    verdicts: FxHashMap<u64, Option<u8>>,
}

/// What runs on the add ALU and on the mul ALU.
type Alus<'a> = [Option<&'a Op>; 2];

fn signal(op: &Op) -> Signals {
    match op.work {
        Work::Uniform if op.dest == Place::Accumulator(BROADCAST) => Signals::LDUNIF,
        Work::Uniform => Signals::LDUNIFRF,
        Work::Stream => Signals::LDUNIFARF,
        Work::Result => Signals::LDTMU,
        Work::Switch => Signals::THRSW,
        Work::Alu(_) | Work::Broadcast => Signals::empty(),
    }
}

/// All that pairing depends on, of an operation on an ALU.
fn shape(op: &Op) -> u64 {
    let dest = match op.dest {
        Place::Unit(magic) => 3 + magic as u64,
        _ if op.work == Work::Broadcast => 2,
        _ => 1,
    };
    let flags = match op.flags {
        Flags::None => 0,
        Flags::If(_) => 1,
        Flags::Push(_) => 2,
        Flags::Update { .. } => 3,
    };
    let immediates = op.inputs.iter().filter(|input| matches!(input, Place::Word(_))).count() as u64;
    let special = [op.uses_sfu(), op.work == Work::Alu(v3d::Op::TmuWt), op.rotate.is_some()];
    special.into_iter().fold(dest << 4 | flags << 2 | immediates, |shape, bit| shape << 1 | u64::from(bit))
}

/// The registers of the file, or the values bound for it, that some operations read.
pub fn file_reads<'a>(ops: impl IntoIterator<Item = &'a Op>) -> SmallVec<[Place; 4]> {
    let mut reads = SmallVec::new();
    for &input in ops.into_iter().flat_map(|op| &op.inputs) {
        if matches!(input, Place::Value(_) | Place::File(_)) && !reads.contains(&input) {
            reads.push(input);
        }
    }
    reads
}

impl Pairing {
    pub fn new(version: Version) -> Pairing {
        Pairing { version, units: [None; 128], verdicts: FxHashMap::default() }
    }

    pub fn unit(&mut self, op: &Op) -> Unit {
        match op.opcode() {
            None => Unit::Signal,
            Some(_) if op.rotate.is_some() => Unit::Mul,
            // Where the add ALU has no move, `or` does it.
            Some(v3d::Op::Mov) => Unit::Either,
            Some(opcode) => *self.units[opcode as usize].get_or_insert_with(|| match opcode.alus(self.version) {
                [true, true] => Unit::Either,
                [true, false] => Unit::Add,
                _ => Unit::Mul,
            }),
        }
    }

    /// The first way to give `ops` their ALUs that is legal, and how many registers of the file it can read.
    fn arrange<'a>(&mut self, ops: &[&'a Op]) -> Option<(Alus<'a>, u8)> {
        let (mut alus, mut units, mut count) = ([None; 2], [Unit::Either; 2], 0);
        let (mut signals, mut immediate, mut immediates_differ) = (Signals::empty(), None, false);
        for &op in ops {
            match self.unit(op) {
                Unit::Signal if signals.intersects(signal(op)) => return None,
                Unit::Signal => signals |= signal(op),
                _ if count == alus.len() => return None,
                unit => (alus[count], units[count], count) = (Some(op), unit, count + 1),
            }
            for input in op.inputs.iter().filter(|input| matches!(input, Place::Word(_))) {
                immediates_differ |= *immediate.get_or_insert(input) != input;
            }
        }
        if alus.iter().all(|op| op.is_some_and(Op::is_prominent)) {
            return None;
        }
        [[0, 1], [1, 0]].into_iter().filter(|&[add, mul]| units[add] != Unit::Mul && units[mul] != Unit::Add).find_map(
            |order| {
                let alus = order.map(|i| alus[i]);
                let rest = u64::from(signals.bits()) << 1 | u64::from(immediates_differ);
                let key = alus.iter().fold(rest, |key, op| key << 16 | op.map_or(0, shape));
                let reads = *self.verdicts.entry(key).or_insert_with(|| verdict(self.version, ops, alus));
                Some((alus, reads?))
            },
        )
    }

    /// How many registers of the file a word of these operations can read, if they can share one at all.
    pub fn ports(&mut self, ops: &[&Op]) -> Option<usize> {
        self.arrange(ops).map(|(_, reads)| reads.into())
    }

    pub fn fits(&mut self, ops: &[&Op]) -> bool {
        self.ports(ops).is_some_and(|ports| file_reads(ops.iter().copied()).len() <= ports)
    }

    /// The word of some allocated operations that fit.
    pub fn instruction(&mut self, ops: &[&Op]) -> Option<Alu> {
        let (alus, _) = self.arrange(ops)?;
        Some(build(self.version, ops, alus))
    }
}

fn verdict(version: Version, ops: &[&Op], alus: Alus) -> Option<u8> {
    // Registers that need no port and never clash.
    let stand_in = |(op, number): (&Op, u8)| {
        let is_register = |place| matches!(place, Place::Value(_) | Place::File(_) | Place::Accumulator(_));
        let is_named = is_register(op.dest) && op.dest != Place::Accumulator(BROADCAST);
        let inputs = op.inputs.map(|input| if is_register(input) { Place::Accumulator(0) } else { input });
        Op { dest: if is_named { Place::File(number) } else { op.dest }, inputs, ..*op }
    };
    let signals: Vec<Op> = ops.iter().copied().zip(3..).map(stand_in).collect();
    let alus = [0, 1].map(|i| alus[i].map(|op| stand_in((op, 1 + i as u8))));
    let alu = build(version, &signals.iter().collect::<Vec<_>>(), alus.each_ref().map(Option::as_ref));
    let instruction = Instruction::Alu(alu);
    let is_allowed = History::new(Threads::Two, false).allows(&Footprint::of(&instruction, version));
    (is_allowed && instruction.encode(version).is_ok()).then(|| alu.file_ports(version))
}

fn build(version: Version, ops: &[&Op], alus: Alus) -> Alu {
    let is_old = version == Version::V42;
    let dest = |op: &Op| match op.dest {
        _ if op.work == Work::Broadcast => Dest::Magic(if is_old { Magic::R5Rep } else { Magic::Rep }),
        Place::File(number) => Dest::File(number),
        Place::Accumulator(number) if is_old => Dest::Magic(Magic::ALL[usize::from(number)]),
        Place::Accumulator(_) => Dest::File(0),
        Place::Unit(magic) => Dest::Magic(magic),
        _ => Dest::NONE,
    };
    let input = |op: &Op, i: usize| {
        let source = match op.inputs[i] {
            Place::File(number) => Source::File(number),
            Place::Accumulator(number) if is_old => Source::Acc(number),
            Place::Accumulator(_) => version.broadcast_register(),
            Place::Word(Uniform::Const(bits)) => Source::Small(bits),
            _ => return Input::UNUSED,
        };
        Input { source, unpack: op.unpacks[i] }
    };
    let [add, mul] = [0, 1].map(|alu| {
        let op = alus[alu]?;
        let (opcode, inputs) = match op.opcode()? {
            v3d::Op::Mov if is_old && alu == 0 => (v3d::Op::Or, [input(op, 0); 2]),
            opcode => (opcode, [input(op, 0), input(op, 1)]),
        };
        Some(Operation { op: opcode, dest: dest(op), pack: op.pack, inputs, flags: op.flags })
    });
    let signal_dest = ops.iter().find(|op| signal(op).intersects(Signals::WITH_DEST)).map_or(Dest::NONE, |op| dest(op));
    let signals = ops.iter().map(|op| signal(op)).collect();
    Alu { add, mul, signals, signal_dest, rotate: alus[1].and_then(|op| op.rotate) }
}

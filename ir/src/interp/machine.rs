//! Runs one work-item.

use super::code::{Register, Step, Transfer};
use super::memory::{self, Memory};
use super::{Error, ErrorKind, Program};
use crate::{AtomicOp, BinaryOp, FloatEnv, NdRange, Query, eval};

/// How many jumps and calls pass between two questions about cancelling.
const FUEL: u32 = 1 << 14;

pub struct WorkItem {
    pub registers: Vec<u64>,
    pub next: u32,
    /// Where each open call goes on.
    pub returns: Vec<u32>,
    pub local_id: [u32; 3],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Barrier,
    Collective,
    Finished,
}

pub struct Machine<'a> {
    pub program: &'a Program,
    pub range: &'a NdRange,
    pub group: [u64; 3],
    pub fuel: u32,
    pub cancelled: &'a mut dyn FnMut() -> bool,
}

impl Machine<'_> {
    /// Runs up to the next barrier, collective or end.
    pub fn resume(&mut self, item: &mut WorkItem, memory: &Memory) -> Result<Stop, Error> {
        let mut next = item.next;
        let outcome = self.execute(item, &mut next, memory);
        item.next = next;
        outcome.map_err(|error| self.blame(item, error))
    }

    /// Adds who and where to an error.
    #[cold]
    pub fn blame(&self, item: &WorkItem, mut error: Error) -> Error {
        let [x, y, z] = [0, 1, 2].map(|dimension| self.query(Query::GlobalId, dimension, item.local_id));
        error.message += &format!(" (work-item {x}, {y}, {z} of '{}')", self.program.code.name);
        self.program.code.locate(error, item.next, &item.returns)
    }

    fn query(&self, query: Query, dimension: usize, local_id: [u32; 3]) -> u64 {
        let (id, size) = (u64::from(local_id[dimension]), u64::from(self.range.local[dimension]));
        let answer = match query {
            Query::GlobalId => self.range.offset[dimension].wrapping_add(self.group[dimension] * size + id),
            Query::LocalId => id,
            Query::GroupId => self.group[dimension],
            Query::GlobalSize => self.range.global[dimension],
            Query::LocalSize => size,
            Query::NumGroups => self.range.global[dimension] / size,
            Query::GlobalOffset => self.range.offset[dimension],
        };
        answer & eval::mask(self.program.code.pointer_bits)
    }

    #[inline(always)]
    fn spend(&mut self) -> Result<(), Error> {
        if self.fuel == 0 {
            self.fuel = FUEL;
            if (self.cancelled)() {
                return Err(Error::new(ErrorKind::Cancelled, "the launch was stopped"));
            }
        }
        self.fuel -= 1;
        Ok(())
    }

    #[inline(always)]
    fn execute(&mut self, item: &mut WorkItem, next: &mut u32, memory: &Memory) -> Result<Stop, Error> {
        let Program { code, env } = self.program;
        let (steps, address_mask) = (&code.steps[..], eval::mask(code.pointer_bits));
        let mut r = Registers(&mut item.registers);
        self.spend()?;
        loop {
            let step = &steps[*next as usize];
            *next += 1;
            match *step {
                Step::Move { to, from } => r.set(to, r.get(from)),
                Step::Unary { op, bits, to, a } => r.set(to, eval::unary(op, bits.into(), r.get(a), env)),
                Step::Binary { op, bits, to, a, b } => {
                    r.set(to, eval::binary(op, bits.into(), r.get(a), r.get(b), env))
                }
                Step::Compare { op, bits, to, a, b } => {
                    r.set(to, eval::compare(op, bits.into(), r.get(a), r.get(b)).into())
                }
                Step::Cast { op, from_bits, to_bits, to, a } => {
                    r.set(to, eval::cast(op, from_bits.into(), to_bits.into(), r.get(a), env));
                }
                Step::Reinterpret { count, from_bits, to_bits, to, a } => {
                    let elements =
                        eval::reinterpret(&r.0[a as usize..][..count.into()], from_bits.into(), to_bits.into());
                    r.0[to as usize..][..elements.len()].copy_from_slice(&elements);
                }
                Step::Fma { bits, to, a, b, c } => r.set(to, eval::fma(bits.into(), r.get(a), r.get(b), r.get(c))),
                Step::Select { to, condition, a, b } => r.set(to, r.get(if r.get(condition) != 0 { a } else { b })),
                Step::PtrAdd { to, pointer, offset } => {
                    r.set(to, r.get(pointer).wrapping_add(r.get(offset)) & address_mask);
                    r.set(to + 1, r.get(pointer + 1));
                }
                Step::Load { access, to, pointer } => r.load(memory, access, to, pointer)?,
                Step::Store { access, pointer, from } => r.store(memory, access, pointer, from)?,
                Step::Copy { spaces, bytes, to, from } => {
                    let source = memory.bytes(r.pointer(from), spaces[1], bytes, 1, "load")?;
                    let destination = memory.bytes(r.pointer(to), spaces[0], bytes, 1, "store")?;
                    destination.iter().zip(source).for_each(|(to, from)| to.set(from.get()));
                }
                Step::Zero { space, bytes, pointer } => {
                    memory.bytes(r.pointer(pointer), space, bytes, 1, "store")?.iter().for_each(|cell| cell.set(0));
                }
                Step::Atomic { op, space, to, pointer, a, b } => {
                    let word = memory.bytes(r.pointer(pointer), space, 4, 4, "atomic access")?;
                    let old = memory::read(word);
                    memory::write(word, atomic(op, old, r.get(a), r.get(b), env));
                    r.set(to, old);
                }
                Step::Query { query, dimension, to } => r.set(to, self.query(query, dimension.into(), item.local_id)),
                Step::WorkDim { to } => r.set(to, self.range.dimensions.into()),
                Step::Barrier => return Ok(Stop::Barrier),
                Step::Collective { .. } => return Ok(Stop::Collective),
                Step::Jump(target) => {
                    self.spend()?;
                    *next = target;
                }
                Step::Branch { condition, yes, no } => {
                    self.spend()?;
                    *next = if r.get(condition) != 0 { yes } else { no };
                }
                Step::Call(entry) => {
                    self.spend()?;
                    item.returns.push(std::mem::replace(next, entry));
                }
                Step::Return => match item.returns.pop() {
                    Some(caller) => *next = caller,
                    None => return Ok(Stop::Finished),
                },
            }
        }
    }
}

/// What an atomic operation leaves in memory.
fn atomic(op: AtomicOp, old: u64, operand: u64, new: u64, env: &FloatEnv) -> u64 {
    let op = match op {
        AtomicOp::Add => BinaryOp::Add,
        AtomicOp::And => BinaryOp::And,
        AtomicOp::Or => BinaryOp::Or,
        AtomicOp::Xor => BinaryOp::Xor,
        AtomicOp::SMin => BinaryOp::SMin,
        AtomicOp::SMax => BinaryOp::SMax,
        AtomicOp::UMin => BinaryOp::UMin,
        AtomicOp::UMax => BinaryOp::UMax,
        AtomicOp::Exchange => return operand,
        AtomicOp::CompareExchange => return if old == operand { new } else { old },
    };
    eval::binary(op, 32, old, operand, env)
}

struct Registers<'a>(&'a mut [u64]);

impl Registers<'_> {
    #[inline(always)]
    fn get(&self, register: Register) -> u64 {
        self.0[register as usize]
    }

    #[inline(always)]
    fn set(&mut self, register: Register, value: u64) {
        self.0[register as usize] = value;
    }

    #[inline(always)]
    fn pointer(&self, register: Register) -> memory::Pointer {
        [self.get(register), self.get(register + 1)]
    }

    /// A loaded pointer's second register is never written, so its object stays unknown.
    #[inline(always)]
    fn load(&mut self, memory: &Memory, access: Transfer, to: Register, pointer: Register) -> Result<(), Error> {
        let Transfer { space, size, count, align } = access;
        let bytes = memory.bytes(self.pointer(pointer), space, (size * count).into(), align, "load")?;
        for element in 0..count {
            self.set(to + u32::from(element), memory::read(&bytes[usize::from(element * size)..][..size.into()]));
        }
        Ok(())
    }

    #[inline(always)]
    fn store(&self, memory: &Memory, access: Transfer, pointer: Register, from: Register) -> Result<(), Error> {
        let Transfer { space, size, count, align } = access;
        let bytes = memory.bytes(self.pointer(pointer), space, (size * count).into(), align, "store")?;
        for element in 0..count {
            memory::write(&bytes[usize::from(element * size)..][..size.into()], self.get(from + u32::from(element)));
        }
        Ok(())
    }
}

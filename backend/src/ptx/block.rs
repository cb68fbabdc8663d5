//! How a block is laid out, where the launch is known.
//!
//! A GPU starts only about one block a nanosecond, so groups that fit a warp share a block: one for each index along z.
//! Each has its own part of shared memory, and its barriers concern no other warp.
//!
//! Small private arrays go to shared memory too, with the threads' words side by side. Threads then never conflict,
//! whereas in the GPU's local memory each different index costs a cache line.

use cranelift_entity::SecondaryMap;
use quadrille_ir::opt::has_collectives;
use quadrille_ir::{ArgFact, FuncId, GlobalData, LaunchFacts, Module, NdRange, Op, Slot, Space, Type};

use super::assembler::{Class, Operand};
use super::function::Writer;
use super::memory::WIDEST_ACCESS;
use super::{Gpu, LOCAL_ALIGNMENT};
use crate::text::line;

pub const WARP: u32 = 32;
/// Shared memory is filled up to this many bytes.
pub const SHARED_BUDGET: u64 = 32 << 10;
const PACKED_THREADS: u32 = 256;
const DEEPEST_BLOCK: u32 = 64;
/// Groups are packed only while each multiprocessor still gets this many blocks.
const FEWEST_BLOCKS: u64 = 8;
/// Larger private arrays would leave room for too few threads.
const MOST_PRIVATE_BYTES: u32 = 128;
pub const PRIVATE_ARRAYS: &str = "$private";

#[derive(Default)]
pub struct Layout {
    /// Present if several groups share a block.
    pub packing: Option<Packing>,
    pub private: Option<PrivateArrays>,
}

#[derive(Clone, Copy)]
pub struct Packing {
    pub groups: u32,
    /// In each group.
    pub threads: u32,
}

pub struct PrivateArrays {
    pub offsets: SecondaryMap<Slot, u32>,
    /// For each thread.
    pub bytes: u32,
    pub block: [u32; 3],
}

/// The distance between the copies of a `local` variable.
pub fn stride(data: &GlobalData) -> u32 {
    data.bytes.max(1).next_multiple_of(u32::from(data.align).max(WIDEST_ACCESS))
}

/// The shared memory of one group, if it is known.
pub fn shared_bytes(module: &Module, kernel: FuncId, facts: &LaunchFacts) -> Option<u64> {
    let params = module.functions[kernel].params.iter().enumerate();
    let arguments =
        params.filter(|(_, ty)| ty.space() == Some(Space::Local)).map(|(index, _)| match facts.arg(index) {
            ArgFact::Memory { bytes, .. } => bytes.map(|bytes| bytes.next_multiple_of(LOCAL_ALIGNMENT.into())),
            _ => None,
        });
    let variables = module.globals.values().filter(|data| data.space == Space::Local);
    arguments.chain(variables.map(|data| Some(stride(data).into()))).sum()
}

/// How many groups of `threads` share a block.
pub fn groups_in_block(threads: &NdRange, shared_bytes: Option<u64>, gpu: &Gpu) -> u32 {
    let size: u32 = threads.local.into_iter().product();
    let Some(shared_bytes) = shared_bytes.filter(|_| threads.local[2] == 1 && WARP.is_multiple_of(size)) else {
        return 1;
    };
    let groups: [u64; 3] = std::array::from_fn(|axis| threads.global[axis] / u64::from(threads.local[axis]));
    let most =
        groups.into_iter().fold(1, u64::saturating_mul) / (FEWEST_BLOCKS * u64::from(gpu.multiprocessors)).max(1);
    let suits = |count: u64| count <= most && groups[0].is_multiple_of(count) && count * shared_bytes <= SHARED_BUDGET;
    (2..=(PACKED_THREADS / size).min(DEEPEST_BLOCK)).rfind(|&count| suits(count.into())).unwrap_or(1)
}

impl Layout {
    /// `threads` must fit one grid.
    pub fn new(module: &Module, kernel: FuncId, facts: &LaunchFacts, threads: &NdRange, gpu: &Gpu) -> Self {
        let shared_bytes = shared_bytes(module, kernel, facts);
        let groups = if has_collectives(module) { 1 } else { groups_in_block(threads, shared_bytes, gpu) };
        let packing = (groups > 1).then(|| Packing { groups, threads: threads.local.into_iter().product() });
        let block = packing.map_or(threads.local, |packing| packing.apply(threads).local);
        let room = shared_bytes.and_then(|bytes| SHARED_BUDGET.checked_sub(u64::from(groups) * bytes));
        let private = PrivateArrays::new(module, kernel, block);
        Self { packing, private: private.filter(|private| room.is_some_and(|room| u64::from(private.total()) <= room)) }
    }

    pub fn groups(&self) -> u32 {
        self.packing.map_or(1, |packing| packing.groups)
    }
}

impl Packing {
    /// The grid to start.
    pub fn apply(self, threads: &NdRange) -> NdRange {
        let ([x, y, z], [width, height, _], groups) = (threads.global, threads.local, u64::from(self.groups));
        NdRange { global: [x / groups, y, z * groups], local: [width, height, self.groups], ..*threads }
    }
}

impl PrivateArrays {
    /// `None` unless they are small, and the kernel alone uses them, in whole words.
    fn new(module: &Module, kernel: FuncId, block: [u32; 3]) -> Option<Self> {
        let function = &module.functions[kernel];
        let (mut offsets, mut bytes) = (SecondaryMap::new(), 0u32);
        for (slot, data) in &function.slots {
            offsets[slot] = bytes.checked_next_multiple_of(u32::from(data.align).max(4))?;
            bytes = offsets[slot].checked_add(data.bytes)?;
        }
        let suits = |value| {
            let inst = &function.values[value];
            let is_private = || function.type_of(inst.args[0]).space() == Some(Space::Private);
            let is_words = |ty: Type, align| align >= 4 && ty.bytes(64).is_multiple_of(4);
            match inst.op {
                Op::Load { align } => !is_private() || is_words(inst.ty, align),
                Op::Store { align } => !is_private() || is_words(function.type_of(inst.args[1]), align),
                Op::Atomic(_) => !is_private(),
                op => op.callee().is_none(),
            }
        };
        let fits = (1..=MOST_PRIVATE_BYTES).contains(&bytes) && function.live_values().all(suits);
        fits.then(|| Self { offsets, bytes: bytes.next_multiple_of(4), block })
    }

    pub fn threads(&self) -> u32 {
        self.block.into_iter().product()
    }

    pub fn total(&self) -> u32 {
        self.bytes * self.threads()
    }
}

impl Writer<'_> {
    /// Where this group's copy starts in shared memory that has one for each group, `stride` bytes apart.
    pub(super) fn own_part(&mut self, start: Operand, stride: impl FnOnce(&mut Self, u32) -> Operand) -> Operand {
        let Some(Packing { groups, .. }) = self.unit.layout.packing else { return start };
        let parts = [self.register_of("tid", 2), stride(self, groups), start];
        self.code.op("mad.lo.s32", Class::Word, &parts)
    }

    pub(super) fn barrier(&mut self) {
        let Some(Packing { threads, .. }) = self.unit.layout.packing else {
            return line!(self.code.text, "    bar.sync 0;");
        };
        let mut lanes = Operand::Immediate((1 << threads) - 1);
        if threads < WARP {
            let lane = self.code.fetch("mov.u32", Class::Word, "%laneid");
            let first = self.code.op("and.b32", Class::Word, &[lane, Operand::Immediate((WARP - threads).into())]);
            lanes = self.code.op("shl.b32", Class::Word, &[lanes, first]);
        }
        line!(self.code.text, "    bar.warp.sync {lanes};");
    }

    /// The address in shared memory of this thread's word at a private `offset`.
    pub(super) fn private_word(&mut self, private: &PrivateArrays, offset: Operand) -> Operand {
        let (mut address, mut stride) = (self.code.fetch("mov.u32", Class::Word, PRIVATE_ARRAYS), 4);
        for (axis, length) in private.block.into_iter().enumerate().filter(|&(_, length)| length > 1) {
            let parts = [self.register_of("tid", axis), Operand::Immediate(stride), address];
            address = self.code.op("mad.lo.s32", Class::Word, &parts);
            stride *= u64::from(length);
        }
        self.code.op("mad.lo.s32", Class::Word, &[offset, Operand::Immediate(private.threads().into()), address])
    }
}

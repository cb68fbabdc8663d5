//! Makes one instruction do the work of two: an operation writes conditionally or straight to a unit.

use cranelift_entity::EntityRef;

use crate::lir::{Chip, Function, Inst, Kind, OLD, Src};
use crate::tidy;
use quadrille_mir::Alu;

/// The cheapest form of an operation. With `keep_carry` it leaves the same carry flag.
pub fn simplify<C: Chip>(op: Alu, [a, b]: [Src<C>; 2], keep_carry: bool) -> (Alu, [Src<C>; 2]) {
    const SIGN: u32 = 1 << 31;
    if op.is_unary() {
        return (op, [a, Src::None]);
    }
    let commutes = matches!(op, Alu::Add | Alu::FAdd | Alu::And | Alu::Or | Alu::Xor);
    let [a, b] = if commutes && matches!(a, Src::Const(_)) { [b, a] } else { [a, b] };
    let Src::Const(value) = b else { return (op, [a, b]) };
    let only_small = |other: u32| !keep_carry && !b.is_small() && C::is_small(other);
    let whole_bytes = value.to_le_bytes().iter().all(|&byte| byte == 0 || byte == 0xff);
    let (op, value) = match op {
        // Counts are taken modulo 32, so 16 to 31 are the small immediates -16 to -1.
        Alu::Shr | Alu::Asr | Alu::Ror | Alu::Shl => (op, ((value << 27) as i32 >> 27) as u32),
        Alu::Add | Alu::Sub | Alu::Or | Alu::Xor if value == 0 && !keep_carry => return (Alu::Move, [a, Src::None]),
        Alu::Add if only_small(value.wrapping_neg()) => (Alu::Sub, value.wrapping_neg()),
        Alu::Sub if only_small(value.wrapping_neg()) => (Alu::Add, value.wrapping_neg()),
        Alu::FAdd if value != SIGN && only_small(value ^ SIGN) => (Alu::FSub, value ^ SIGN),
        Alu::FSub if value != SIGN && only_small(value ^ SIGN) => (Alu::FAdd, value ^ SIGN),
        Alu::And if whole_bytes => (Alu::AndBytes, value),
        Alu::Or if whole_bytes => (Alu::OrBytes, value),
        _ => (op, value),
    };
    (op, [a, Src::Const(value)])
}

/// Lets `each` rewrite every instruction, given those before it in its block.
pub fn fold<C: Chip>(function: &mut Function<C>, each: impl Fn(&mut Folder, &[Inst<C>], &mut Inst<C>)) {
    let mut folder =
        Folder { counts: function.use_counts(), sites: vec![(usize::MAX, 0); function.regs.len()], block: 0 };
    for (b, block) in function.blocks.iter_mut().enumerate() {
        folder.block = b;
        for i in 0..block.insts.len() {
            let (before, rest) = block.insts.split_at_mut(i);
            let inst = &mut rest[0];
            each(&mut folder, before, inst);
            inst.defs.iter().for_each(|def| folder.sites[def.index()] = (b, i));
            if inst.is_call() {
                // Moving work past a call would keep more values alive across it.
                block.insts[..i]
                    .iter()
                    .rev()
                    .take_while(|inst| !inst.is_call())
                    .flat_map(|inst| &inst.defs)
                    .for_each(|def| folder.sites[def.index()].0 = usize::MAX);
            }
        }
    }
    tidy::remove_unread(function);
}

pub struct Folder {
    /// How often each value is read.
    pub counts: Vec<u32>,
    /// The block and index of each definition.
    sites: Vec<(usize, usize)>,
    block: usize,
}

impl Folder {
    /// The plain ALU operation in this block that computes `src`.
    pub fn producer<'a, C: Chip>(&self, before: &'a [Inst<C>], src: Src<C>) -> Option<&'a Inst<C>> {
        let (block, index) = self.sites[src.reg()?.index()];
        let inst = before.get(index).filter(|_| block == self.block)?;
        let plain = inst.guard.is_none() && !C::has_sink(inst.form) && inst.is_pure();
        (plain && matches!(inst.kind, Kind::Alu(_))).then_some(inst)
    }

    /// Turns a move into the operation that computes its input. Returns that one's form, for the chip to follow.
    pub fn absorb<C: Chip>(&self, before: &[Inst<C>], inst: &mut Inst<C>) -> Option<C::Form> {
        let only_use = |src: Src<C>| src.reg().is_some_and(|reg| self.counts[reg.index()] == 1);
        let foldable = |src: Src<C>| self.producer(before, src).filter(|_| only_use(src));
        if let Some(guard) = &mut inst.guard
            && inst.srcs[0].reg().is_some()
            && foldable(inst.srcs[0]).is_none()
        {
            // Overwrite the input that is no longer needed, or fold the other one.
            let (new, old) = (inst.srcs[0], inst.srcs[OLD]);
            let is_param = |src: Src<C>| src.reg().is_some_and(|reg| self.sites[reg.index()].0 != self.block);
            if foldable(old).is_some() || (only_use(new) && !only_use(old) && !is_param(old)) {
                inst.srcs.swap(0, OLD);
                guard.set = !guard.set;
            }
        }
        let producer = foldable(inst.srcs[0])?;
        (inst.kind, inst.origin) = (producer.kind, producer.origin);
        inst.srcs[..2].copy_from_slice(&producer.srcs);
        Some(producer.form)
    }
}

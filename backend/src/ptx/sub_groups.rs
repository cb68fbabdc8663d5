//! Collectives. A sub-group is half a warp, so that it has one size on every target.

use quadrille_ir::{Inst, SUB_GROUP_SIZE, SubGroupOp};

use super::assembler::{Class, Elements, Operand};
use super::block::WARP;
use super::function::Writer;
use crate::text::line;

/// `shfl`'s last lane, and the bits of a lane's number that it leaves alone.
const SEGMENT: u32 = (WARP - SUB_GROUP_SIZE) << 8 | (WARP - 1);

impl Writer<'_> {
    pub(super) fn collective(&mut self, op: SubGroupOp, inst: &Inst) -> Elements {
        let number = |number: u32| Operand::Immediate(number.into());
        let lane = self.code.fetch("mov.u32", Class::Word, "%laneid");
        let first = self.code.op("and.b32", Class::Word, &[lane, number(WARP - SUB_GROUP_SIZE)]);
        // Nothing waits for a thread that the block lacks.
        let members = self.code.op("shl.b32", Class::Word, &[number((1 << SUB_GROUP_SIZE) - 1), first]);
        let [a, b] = match inst.args[..] {
            [a, b] => [a, b].map(|arg| {
                let (class, operand) = (Class::of(self.function.type_of(arg).scalar), self.elements(arg)[0]);
                self.code.in_register(class, operand)
            }),
            _ => {
                line!(self.code.text, "    bar.warp.sync {members};");
                return Elements::new();
            }
        };
        let source = match op {
            SubGroupOp::Shuffle => b,
            SubGroupOp::ShuffleBy => self.code.op("add.s32", Class::Word, &[lane, b]),
            SubGroupOp::ShuffleXor => self.code.op("xor.b32", Class::Word, &[lane, b]),
            _ => {
                let holds = self.code.op("and.pred", Class::Predicate, &[a, b]);
                if op == SubGroupOp::Any {
                    return Elements::from([self.code.op("vote.sync.any.pred", Class::Predicate, &[holds, members])]);
                }
                let bits = self.code.op("vote.sync.ballot.b32", Class::Word, &[holds, members]);
                return Elements::from([self.code.op("bfe.u32", Class::Word, &[bits, first, number(SUB_GROUP_SIZE)])]);
            }
        };
        Elements::from([self.code.op("shfl.sync.idx.b32", Class::Word, &[a, source, number(SEGMENT), members])])
    }
}

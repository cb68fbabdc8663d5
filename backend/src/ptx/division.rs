//! Integer division by a value that is not constant. The GPU has no instruction for it.

use quadrille_ir::{BinaryOp, Block, Flags, Function, Inst, Op, Scalar, Value};
use rustc_hash::FxHashMap;

use super::assembler::{Assembler, Class, Elements, Operand};
use super::function::Writer;
use crate::text::line;

/// The quotients that a block computes, by operation and operands, each with its registers once it has been written.
pub type Quotients = FxHashMap<(BinaryOp, Value, Value), Option<Elements>>;

pub fn quotients_of(function: &Function, block: Block) -> Quotients {
    let quotient = |&value: &Value| match (function.values[value].op, &function.values[value].args[..]) {
        (Op::Binary(op @ (BinaryOp::SDiv | BinaryOp::UDiv)), &[a, b]) => Some(((op, a, b), None)),
        _ => None,
    };
    function.blocks[block].body.iter().filter_map(quotient).collect()
}

impl Writer<'_> {
    /// A remainder comes from the quotient if that is needed anyway, which the driver would not see.
    pub(super) fn division(&mut self, op: BinaryOp, inst: &Inst) -> Elements {
        let (ty, [a, b]) = (inst.ty.scalar, [0, 1].map(|index| self.elements(inst.args[index])));
        let operands = (0..usize::from(inst.ty.width)).map(|index| [a[index % a.len()], b[index % b.len()]]);
        let code = &mut self.code;
        let mut each = |op| operands.clone().map(|[a, b]| code.divide(op, ty, a, b)).collect();
        let divides = if matches!(op, BinaryOp::SDiv | BinaryOp::SRem) { BinaryOp::SDiv } else { BinaryOp::UDiv };
        let Some(known) = self.quotients.get_mut(&(divides, inst.args[0], inst.args[1])) else { return each(op) };
        let quotients = known.get_or_insert_with(|| each(divides)).clone();
        if op == divides {
            return quotients;
        }
        let remainder = |([a, b], quotient): ([Operand; 2], Operand)| {
            let product = code.integer(BinaryOp::Mul, ty, quotient, b);
            code.integer(BinaryOp::Sub, ty, a, product)
        };
        operands.zip(quotients).map(remainder).collect()
    }
}

impl Assembler {
    fn integer(&mut self, op: BinaryOp, ty: Scalar, a: Operand, b: Operand) -> Operand {
        self.compute(Op::Binary(op), Flags::empty(), ty, ty, &[a, b])
    }

    /// Most 64-bit operands fit 32 bits, which divide several times as fast.
    fn divide(&mut self, op: BinaryOp, ty: Scalar, a: Operand, b: Operand) -> Operand {
        let is_wide = |operand| matches!(operand, Operand::Immediate(bits) if bits > u32::MAX.into());
        if ty != Scalar::I64 || is_wide(a) || is_wide(b) {
            return self.integer(op, ty, a, b);
        }
        let both = self.integer(BinaryOp::Or, ty, a, b);
        let fits = self.op("setp.le.u64", Class::Predicate, &[both, Operand::Immediate(u32::MAX.into())]);
        let (result, label) = (self.register(Class::Double), fits.to_string().replace('%', "$"));
        line!(self.text, "    @{fits} bra {label}_narrow;");
        let wide = self.integer(op, ty, a, b);
        self.write("mov.b64", result, &[wide]);
        line!(self.text, "    bra {label}_end;\n{label}_narrow:");
        let op = if matches!(op, BinaryOp::SDiv | BinaryOp::UDiv) { BinaryOp::UDiv } else { BinaryOp::URem };
        let [a, b] = [a, b].map(|operand| self.low_word(operand));
        let narrow = self.integer(op, Scalar::I32, a, b);
        self.write("cvt.u64.u32", result, &[narrow]);
        line!(self.text, "{label}_end:");
        result
    }
}

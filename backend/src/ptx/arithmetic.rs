//! Pure operations on one element.

use quadrille_ir::eval::{mask, signed};
use quadrille_ir::{BinaryOp, Cast, Comparison, Flags, Op, Scalar, UnaryOp};

use super::assembler::Operand::{self, Immediate};
use super::assembler::{Assembler, Class};

impl Assembler {
    /// `from` is the type of the first operand. `CONTRACT` in `flags` lets the driver fuse.
    pub fn compute(&mut self, op: Op, flags: Flags, from: Scalar, to: Scalar, args: &[Operand]) -> Operand {
        match op {
            Op::Unary(op) => self.unary(op, flags, to, args[0]),
            Op::Binary(op) if to.is_float() => self.float_binary(op, flags, to, args),
            Op::Binary(op) if to == Scalar::Bool => self.logic(op, args),
            Op::Binary(op) => self.integer_binary(op, to.bits(64), args[0], args[1]),
            Op::Compare(comparison) => self.compare(comparison, from, args),
            Op::Cast(cast) => self.cast(cast, from, to, args[0]),
            Op::Fma => self.typed("fma.rn.f", to.bits(64), args),
            Op::PtrAdd => self.typed("add.s", 64, args),
            Op::Select => self.select(Class::of(to), args[0], args[1], args[2]),
            _ => unreachable!("{op:?} is not arithmetic"),
        }
    }

    /// An instruction whose mnemonic ends in the size of the registers that hold `bits`.
    fn typed(&mut self, stem: &str, bits: u32, args: &[Operand]) -> Operand {
        self.op(&format!("{stem}{}", bits.max(32)), Class::of_bits(bits), args)
    }

    fn cut(&mut self, bits: u32, value: Operand) -> Operand {
        if bits >= 32 { value } else { self.typed("and.b", 32, &[value, Immediate(mask(bits))]) }
    }

    fn sign_extend(&mut self, bits: u32, value: Operand) -> Operand {
        match value {
            _ if bits >= 32 => value,
            Immediate(value) => Immediate(signed(value, bits) as u64 & mask(32)),
            _ => self.op(&format!("cvt.s32.s{bits}"), Class::Word, &[value]),
        }
    }

    pub fn select(&mut self, class: Class, condition: Operand, yes: Operand, no: Operand) -> Operand {
        if let Immediate(bit) = condition {
            return if bit == 1 { yes } else { no };
        }
        if class != Class::Predicate {
            return self.op(&format!("selp.{}", class.suffix()), class, &[yes, no, condition]);
        }
        let difference = self.logic(BinaryOp::Xor, &[yes, no]);
        let flips = self.logic(BinaryOp::And, &[difference, condition]);
        self.logic(BinaryOp::Xor, &[no, flips])
    }

    fn logic(&mut self, op: BinaryOp, args: &[Operand]) -> Operand {
        let a = self.in_register(Class::Predicate, args[0]);
        if op == BinaryOp::Xor && args[1] == Immediate(1) {
            return self.op("not.pred", Class::Predicate, &[a]);
        }
        let b = self.in_register(Class::Predicate, args[1]);
        let mnemonic = match op {
            BinaryOp::And => "and.pred",
            BinaryOp::Or => "or.pred",
            _ => "xor.pred",
        };
        self.op(mnemonic, Class::Predicate, &[a, b])
    }

    fn unary(&mut self, op: UnaryOp, flags: Flags, ty: Scalar, a: Operand) -> Operand {
        let bits = ty.bits(64);
        let stem = match op {
            UnaryOp::Clz | UnaryOp::Popcount => return self.count_bits(op, bits, a),
            UnaryOp::FNeg => "neg.f",
            UnaryOp::FAbs => "abs.f",
            UnaryOp::Sqrt if bits == 32 && flags.contains(Flags::RELAXED) => "sqrt.approx.f",
            UnaryOp::Sqrt | UnaryOp::IeeeSqrt => "sqrt.rn.f",
            UnaryOp::Floor => &format!("cvt.rmi.f{bits}.f"),
            UnaryOp::Ceil => &format!("cvt.rpi.f{bits}.f"),
            UnaryOp::Trunc => &format!("cvt.rzi.f{bits}.f"),
            UnaryOp::Rint => &format!("cvt.rni.f{bits}.f"),
            UnaryOp::ApproxRecip => "rcp.approx.f",
            UnaryOp::ApproxRsqrt => "rsqrt.approx.f",
            UnaryOp::ApproxExp2 => "ex2.approx.f",
            UnaryOp::ApproxLog2 => "lg2.approx.f",
            UnaryOp::ApproxSin => "sin.approx.f",
            UnaryOp::ApproxCos => "cos.approx.f",
        };
        self.typed(stem, bits, &[a])
    }

    fn half_pair(&mut self, op: BinaryOp, args: [Operand; 2]) -> Operand {
        let words = args.map(|arg| self.in_register(Class::Word, arg));
        if op == BinaryOp::HalfMul {
            return self.op("mul.rn.f16x2", Class::Word, &words);
        }
        let [low, high] = words.map(|word| self.op("cvt.rn.f16.f32", Class::Word, &[word]));
        self.op("prmt.b32", Class::Word, &[low, high, Immediate(0x5410)])
    }

    fn count_bits(&mut self, op: UnaryOp, bits: u32, a: Operand) -> Operand {
        let name = if op == UnaryOp::Clz { "clz" } else { "popc" };
        let count = self.op(&format!("{name}.b{}", bits.max(32)), Class::Word, &[a]);
        match bits {
            64 => self.widen(count),
            8 | 16 if op == UnaryOp::Clz => self.typed("sub.u", 32, &[count, Immediate((32 - bits).into())]),
            _ => count,
        }
    }

    fn float_binary(&mut self, op: BinaryOp, flags: Flags, ty: Scalar, args: &[Operand]) -> Operand {
        // The driver may round a tie wrongly when it folds a sum of floats, and an `fma` is as quick.
        if let (BinaryOp::FAdd | BinaryOp::FSub, Scalar::F32, true) = (op, ty, self.may_use_fma) {
            let sign = if op == BinaryOp::FAdd { 1f32 } else { -1f32 };
            return self.typed("fma.rn.f", 32, &[args[1], Immediate(sign.to_bits().into()), args[0]]);
        }
        // The driver fuses only instructions that name no rounding.
        let stem = match op {
            BinaryOp::FAdd => "add.rn.f",
            BinaryOp::FSub => "sub.rn.f",
            BinaryOp::FMul => "mul.rn.f",
            BinaryOp::FDiv if ty == Scalar::F32 && flags.contains(Flags::RELAXED) => "div.full.f",
            BinaryOp::FDiv => "div.rn.f",
            BinaryOp::FMin => "min.f",
            _ => "max.f",
        };
        self.typed(stem, ty.bits(64), args)
    }

    fn integer_binary(&mut self, op: BinaryOp, bits: u32, a: Operand, b: Operand) -> Operand {
        use BinaryOp::*;
        let is_signed = matches!(op, SMulHi | SDiv | SRem | SMin | SMax | AShr);
        let is_shift = matches!(op, Shl | LShr | AShr | RotateLeft);
        let a = if is_signed { self.sign_extend(bits, a) } else { a };
        let b = match (is_shift, is_signed) {
            (true, _) => self.shift_count(bits, b),
            (false, true) if bits == 32 && matches!(op, SMin | SMax) => self.hide_negation(b),
            (false, true) => self.sign_extend(bits, b),
            (false, false) => b,
        };
        let stem = match op {
            HalfPair | HalfMul => return self.half_pair(op, [a, b]),
            RotateLeft => return self.rotate(bits, a, b),
            SMulHi | UMulHi if bits < 32 => {
                let product = self.typed("mul.lo.u", 32, &[a, b]);
                return self.typed("bfe.u", 32, &[product, Immediate(bits.into()), Immediate(bits.into())]);
            }
            Add => "add.s",
            Sub => "sub.s",
            Mul => "mul.lo.s",
            SMulHi => "mul.hi.s",
            UMulHi => "mul.hi.u",
            SDiv => "div.s",
            UDiv => "div.u",
            SRem => "rem.s",
            URem => "rem.u",
            And => "and.b",
            Or => "or.b",
            Xor => "xor.b",
            Shl => "shl.b",
            LShr => "shr.u",
            AShr => "shr.s",
            SMin => "min.s",
            SMax => "max.s",
            UMin => "min.u",
            UMax => "max.u",
            FAdd | FSub | FMul | FDiv | FMin | FMax | IeeeAdd | IeeeSub | IeeeMul | IeeeDiv => {
                unreachable!("{op:?} takes floats")
            }
        };
        let result = self.typed(stem, bits, &[a, b]);
        if matches!(op, And | Or | Xor | LShr | UMin | UMax) { result } else { self.cut(bits, result) }
    }

    /// CUDA 13.0 turns `max(max(a, -b), c)` into one instruction and loses the sign, even where it has found the
    /// negation itself. It removes this round trip only afterwards.
    fn hide_negation(&mut self, word: Operand) -> Operand {
        if matches!(word, Immediate(_)) {
            return word;
        }
        let wide = self.widen(word);
        self.low_word(wide)
    }

    /// PTX takes a 32-bit count, and clamps it where the IR wraps it.
    fn shift_count(&mut self, bits: u32, count: Operand) -> Operand {
        let modulus = u64::from(bits - 1);
        match if bits == 64 { self.low_word(count) } else { count } {
            Immediate(count) => Immediate(count & modulus),
            count => self.typed("and.b", 32, &[count, Immediate(modulus)]),
        }
    }

    fn rotate(&mut self, bits: u32, a: Operand, count: Operand) -> Operand {
        if bits == 32 {
            return self.typed("shf.l.wrap.b", 32, &[a, a, count]);
        }
        let rest = self.typed("sub.u", 32, &[Immediate(bits.into()), count]);
        let parts = [self.typed("shl.b", bits, &[a, count]), self.typed("shr.u", bits, &[a, rest])];
        let result = self.typed("or.b", bits, &parts);
        self.cut(bits, result)
    }

    fn compare(&mut self, comparison: Comparison, ty: Scalar, args: &[Operand]) -> Operand {
        if ty == Scalar::Bool {
            let differ = self.logic(BinaryOp::Xor, args);
            return if comparison == Comparison::Ne {
                differ
            } else {
                self.logic(BinaryOp::Xor, &[differ, Immediate(1)])
            };
        }
        let stem = match comparison {
            Comparison::Eq => "eq.u",
            Comparison::Ne => "ne.u",
            Comparison::SLt => "lt.s",
            Comparison::SLe => "le.s",
            Comparison::ULt => "lt.u",
            Comparison::ULe => "le.u",
            Comparison::FEq => "eq.f",
            Comparison::FNe => "neu.f",
            Comparison::FLt => "lt.f",
            Comparison::FLe => "le.f",
        };
        let bits = ty.bits(64);
        let args = [args[0], args[1]].map(|arg| if stem.ends_with('s') { self.sign_extend(bits, arg) } else { arg });
        self.op(&format!("setp.{stem}{}", bits.max(32)), Class::Predicate, &args)
    }

    fn cast(&mut self, cast: Cast, from: Scalar, to: Scalar, a: Operand) -> Operand {
        let (class, from, to) = (Class::of(to), from.bits(64), to.bits(64));
        if from == 1 {
            let one = if cast == Cast::SignExtend { mask(to) } else { 1 };
            return self.select(class, a, Immediate(one), Immediate(0));
        }
        let (source, result) = (from.max(32), to.max(32));
        let a = if matches!(cast, Cast::SignExtend | Cast::SignedToFloat) { self.sign_extend(from, a) } else { a };
        let mnemonic = match cast {
            Cast::Bits => return a,
            Cast::ZeroExtend if source == result => return a,
            Cast::Truncate | Cast::SignExtend if source == result => return self.cut(to, a),
            Cast::Truncate | Cast::ZeroExtend => format!("cvt.u{result}.u{source}"),
            Cast::SignExtend => "cvt.s64.s32".into(),
            Cast::SignedToFloat => format!("cvt.rn.f{result}.s{source}"),
            Cast::UnsignedToFloat => format!("cvt.rn.f{result}.u{source}"),
            Cast::FloatToSigned => format!("cvt.rzi.s{result}.f{source}"),
            Cast::FloatToUnsigned => format!("cvt.rzi.u{result}.f{source}"),
            Cast::IeeeFromSigned | Cast::IeeeFromUnsigned => unreachable!("all arithmetic is native here"),
            Cast::FromHalf => "cvt.f32.f16".into(),
            Cast::FloatResize => if to == 64 { "cvt.f64.f32" } else { "cvt.rn.f32.f64" }.into(),
        };
        let converted = self.op(&mnemonic, class, &[a]);
        self.cut(to, converted)
    }
}

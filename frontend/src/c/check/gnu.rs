//! The `__builtin_` functions of GCC and clang that kernels use.

use quadrille_ir::{BinaryOp, Op, Scalar, Space};

use super::bits::BitFunction;
use super::{Argument, Checker};
use crate::builtins::Primitive;
use crate::c::limits::OBJECT_SIZE;
use crate::c::report::Checked;
use crate::c::token::{Name, word};
use crate::c::tree::ExprId;
use crate::c::types::{Ty, VECTOR_WIDTHS};

const PREFIX: &str = "__builtin_";

#[derive(Clone, Copy)]
enum Gnu {
    /// It gives its first argument.
    Identity,
    /// A promise, whose arguments are not evaluated.
    Hint,
    Prefetch,
    /// Parsed apart, since its second argument is no expression.
    Offsetof,
    Constant(Primitive, f64),
    IsConstant,
    Choose,
    SameType,
    Reinterpret,
    Convert,
    Shuffle,
    Bits(BitFunction, Primitive),
    Overflowing(Name),
    Load,
    Store,
    Rotate {
        is_left: bool,
        ty: Primitive,
    },
    Copy,
    Zero,
}

fn classify(name: &str) -> Option<Gnu> {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
    let sized = Primitive::of(Scalar::int(name[stem.len()..].parse().unwrap_or(32))?, false)?;
    let counted = if name.ends_with('l') { Primitive::ULong } else { Primitive::UInt };
    Some(match name {
        "expect" | "expect_with_probability" | "unpredictable" | "assume_aligned" => Gnu::Identity,
        "assume" | "unreachable" => Gnu::Hint,
        "prefetch" => Gnu::Prefetch,
        "offsetof" => Gnu::Offsetof,
        "inff" | "huge_valf" => Gnu::Constant(Primitive::Float, f64::INFINITY),
        "inf" | "huge_val" => Gnu::Constant(Primitive::Double, f64::INFINITY),
        "nanf" => Gnu::Constant(Primitive::Float, f64::NAN),
        "nan" => Gnu::Constant(Primitive::Double, f64::NAN),
        "constant_p" => Gnu::IsConstant,
        "choose_expr" => Gnu::Choose,
        "types_compatible_p" => Gnu::SameType,
        "astype" => Gnu::Reinterpret,
        "convertvector" => Gnu::Convert,
        "shufflevector" => Gnu::Shuffle,
        "clz" | "clzl" | "clzll" => Gnu::Bits(BitFunction::LeadingZeros, counted),
        "ctz" | "ctzl" | "ctzll" => Gnu::Bits(BitFunction::TrailingZeros, counted),
        "ffs" | "ffsl" | "ffsll" => Gnu::Bits(BitFunction::FirstSet, counted),
        "popcount" | "popcountl" | "popcountll" => Gnu::Bits(BitFunction::Ones, counted),
        "parity" | "parityl" | "parityll" => Gnu::Bits(BitFunction::Parity, counted),
        "bswap16" | "bswap32" | "bswap64" => Gnu::Bits(BitFunction::SwapBytes, sized),
        _ if stem == "bitreverse" => Gnu::Bits(BitFunction::Reverse, sized),
        "add_overflow" => Gnu::Overflowing(word::PLUS),
        "sub_overflow" => Gnu::Overflowing(word::MINUS),
        "mul_overflow" => Gnu::Overflowing(word::STAR),
        "nontemporal_load" => Gnu::Load,
        "nontemporal_store" => Gnu::Store,
        "memcpy" => Gnu::Copy,
        "memset" => Gnu::Zero,
        _ if matches!(stem, "rotateleft" | "rotateright") => Gnu::Rotate { is_left: stem == "rotateleft", ty: sized },
        _ => return None,
    })
}

/// Answers `__has_builtin`.
pub fn is_compiler_builtin(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(classify).is_some()
}

impl Checker<'_> {
    pub(super) fn call_gnu(&mut self, name: Name, arguments: &[Argument]) -> Checked<ExprId> {
        let text = self.names.text(name).into_owned();
        let short = &text[PREFIX.len()..];
        match (classify(short), arguments) {
            (None, _) => self.call_libm(name, short, arguments),
            (Some(Gnu::Identity), &[Argument::Expr(first), ref rest @ ..]) => self.after(rest, first),
            (Some(Gnu::Prefetch), _) => {
                let nothing = self.constant(Ty::VOID, 0);
                self.after(arguments, nothing)
            }
            (Some(Gnu::Hint), _) => Ok(self.constant(Ty::VOID, 0)),
            (Some(Gnu::Constant(primitive, value)), _) => {
                let narrow = if value.is_nan() { f32::NAN } else { f32::INFINITY }.to_bits().into();
                Ok(match primitive {
                    Primitive::Double => self.unsuffixed(narrow, value.to_bits()),
                    _ => self.constant(Ty::of(primitive), narrow),
                })
            }
            (Some(Gnu::IsConstant), _) => {
                let [value] = self.exactly(name, arguments)?;
                Ok(self.constant(Ty::INT, self.program.as_constant(value).is_some().into()))
            }
            (Some(Gnu::Choose), &[Argument::Expr(condition), Argument::Expr(first), Argument::Expr(second)]) => {
                Ok(if self.integer(condition)? != 0 { first } else { second })
            }
            (Some(Gnu::SameType), &[Argument::Type(a), Argument::Type(b)]) => {
                Ok(self.constant(Ty::INT, (a == b).into()))
            }
            (Some(Gnu::Reinterpret), _) => {
                let (value, ty) = self.value_and_type(name, arguments)?;
                self.reinterpret(value, ty)
            }
            (Some(Gnu::Convert), _) => self.convert_vector(name, arguments),
            (Some(Gnu::Shuffle), [_, _, _, _, ..]) => self.shuffle(arguments),
            (Some(Gnu::Bits(function, primitive)), _) => {
                let [value] = self.exactly(name, arguments)?;
                let value = self.coerce(value, Ty::of(primitive))?;
                self.bit_function(function, value)
            }
            (Some(Gnu::Overflowing(operator)), _) => {
                let operands = self.exactly(name, arguments)?;
                self.overflowing(operator, operands)
            }
            (Some(Gnu::Load), &[Argument::Expr(pointer)]) => self.deref(pointer).and_then(|place| self.value(place)),
            (Some(Gnu::Store), &[Argument::Expr(value), Argument::Expr(pointer)]) => {
                self.deref(pointer).and_then(|place| self.assign(place, value))
            }
            (Some(Gnu::Rotate { is_left, ty }), _) => {
                let [value, count] = self.exactly(name, arguments)?;
                let count = if is_left { count } else { self.unary(word::MINUS, count)? };
                let operands = [self.coerce(value, Ty::of(ty))?, self.coerce(count, Ty::of(ty))?];
                Ok(self.op(Op::Binary(BinaryOp::RotateLeft), Ty::of(ty), &operands))
            }
            (Some(kind @ (Gnu::Copy | Gnu::Zero)), _) => self.on_bytes(name, matches!(kind, Gnu::Copy), arguments),
            _ => Err(self.error(format!("`{text}` does not take these arguments"))),
        }
    }

    /// `result`, after the side effects of arguments whose values are not needed.
    fn after(&mut self, arguments: &[Argument], result: ExprId) -> Checked<ExprId> {
        let result = self.value(result)?;
        self.values(arguments)?.into_iter().rev().try_fold(result, |rest, effect| self.sequence(effect, rest))
    }

    /// `__builtin_fabsf` and its like are the library's functions.
    fn call_libm(&mut self, name: Name, short: &str, arguments: &[Argument]) -> Checked<ExprId> {
        for stem in [Some(short), short.strip_suffix('f')].into_iter().flatten() {
            let stem = self.names.intern(stem.as_bytes());
            if !self.library_candidates(stem).is_empty() {
                let values = self.values(arguments)?;
                let result = self.call_overloaded(stem, values)?;
                // OpenCL's `abs` is unsigned, and C's is not.
                return if short == "abs" { self.cast(result, Ty::INT) } else { Ok(result) };
            }
        }
        Err(self.unknown_function(name))
    }

    pub(super) fn convert_vector(&mut self, name: Name, arguments: &[Argument]) -> Checked<ExprId> {
        let (value, ty) = self.value_and_type(name, arguments)?;
        if self.ty(value).is_number() && ty.is_number() && self.ty(value).width() == ty.width() {
            return Ok(self.convert(value, ty));
        }
        self.cast(value, ty)
    }

    fn shuffle(&mut self, arguments: &[Argument]) -> Checked<ExprId> {
        let values = self.values(arguments)?;
        let (ty, indices) = (self.ty(values[0]), &values[2..]);
        let width = VECTOR_WIDTHS.into_iter().find(|&width| usize::from(width) == indices.len());
        let Some(width) = width.filter(|_| ty.is_vector() && ty == self.ty(values[1])) else {
            return Err(self.error("a shuffle takes two vectors of one type, and an index for each element"));
        };
        self.sharing(values[0], |this, first| {
            this.sharing(values[1], |this, second| {
                let mut parts = Vec::new();
                for &index in indices {
                    let index = this.integer(index)?.rem_euclid(2 * i128::from(ty.width())) as u8;
                    parts.push(this.pick(if index < ty.width() { first } else { second }, &[index % ty.width()]));
                }
                this.vector(ty.with_width(width), &parts, false)
            })
        })
    }

    /// `memcpy` of a constant size, or `memset` of one to zero.
    fn on_bytes(&mut self, name: Name, is_copy: bool, arguments: &[Argument]) -> Checked<ExprId> {
        let [target, source, bytes] = self.exactly(name, arguments)?;
        let bytes = u32::try_from(self.integer(bytes)?).unwrap_or(u32::MAX);
        self.report.within(OBJECT_SIZE, bytes as usize, self.at)?;
        let space = self.program.types.pointee(self.ty(target)).map(|pointee| pointee.qualifiers.space());
        let has_source = if is_copy { self.ty(source).is_pointer() } else { self.is_null(source) };
        if !has_source || space.is_none_or(|space| space == Space::Constant) {
            let source = if is_copy { "a pointer" } else { "the constant 0" };
            return Err(
                self.error(format!("`{}` takes a writable pointer, {source} and a size", self.names.text(name)))
            );
        }
        self.sharing(target, |this, target| {
            let [to, from] = [target, source].map(|pointer| this.marked_if_generic(pointer));
            let effect = match is_copy {
                true => this.op(Op::Copy { bytes, align: 1 }, Ty::VOID, &[to, from]),
                false => this.op(Op::Zero { bytes, align: 1 }, Ty::VOID, &[to]),
            };
            this.sequence(effect, target)
        })
    }
}

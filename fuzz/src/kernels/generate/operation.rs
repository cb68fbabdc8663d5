//! Operators, builtins and conversions, each written so that it is defined for all operands and has one right result.

use super::super::tree::Node;
use super::super::types::{Class, Type};
use super::Generator;
use super::expression::Wanted;

/// `text`, an operation on `$`s that wraps around, done in unsigned arithmetic that no promotion makes signed.
fn wrapping(ty: Type, text: &str) -> String {
    let wide = Type { bits: ty.bits.max(32), ..ty.unsigned() };
    match ty.class {
        Class::Unsigned if ty.is_vector() || ty == wide => format!("({text})"),
        _ if ty.is_vector() => format!("as_{ty}({})", text.replace('$', &format!("as_{}($)", ty.unsigned()))),
        _ => format!("(({ty})({}))", text.replace('$', &format!("({wide})$"))),
    }
}

/// `text`, without the promotion of a narrow scalar.
fn narrowed(ty: Type, text: &str) -> String {
    if ty.bits < 32 && !ty.is_vector() { format!("(({ty})({text}))") } else { format!("({text})") }
}

impl Generator {
    /// `text`, of which the last operand is often a constant.
    fn binary(&mut self, wanted: Wanted, text: String) -> Option<Node> {
        let mut node = self.operation(wanted, wanted.0, text)?;
        if self.one_in(3) {
            *node.children.last_mut()? = self.constant(wanted.0);
        }
        Some(node)
    }

    pub fn arithmetic(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        let text = self.pick(&["$ + $", "$ + $", "$ - $", "$ * $", "$ * $ + $", "-$"]);
        self.binary(wanted, if ty.is_float() { format!("({text})") } else { wrapping(ty, text) })
    }

    /// Arithmetic that the compiler may assume not to overflow.
    pub fn signed_arithmetic(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        if ty.class != Class::Signed || ty.is_vector() {
            return None;
        }
        let (half, quarter) = (Type { bits: ty.bits.max(16) / 2, ..ty }, ty.bits / 2 + 1);
        let text = match self.rng.u32(..4) {
            0 => format!("({ty})({half})$ * ({half})$"),
            1 => format!("($ >> 1) {} ($ >> 1)", self.pick(&["+", "-"])),
            2 => format!("($ >> {quarter}) * {} + (char)$", self.rng.i32(-100..100)),
            _ => format!("($ & {0}) - ($ & {0})", (1u64 << self.rng.u32(1..ty.bits)) - 1),
        };
        self.binary(wanted, narrowed(ty, &text))
    }

    /// A value whose range ends at or just past a narrower type's, where the compiler may drop its upper part.
    pub fn borderline(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        let kept = (ty.bits / 2 - 1 + self.rng.u32(..3)).min(ty.bits - 2);
        let masked = format!("($ & {})", ty.literal((1 << kept) - 1));
        let text = narrowed(ty, &format!("{masked} {} {masked}", self.pick(&["+", "+", "|", "^"])));
        (!ty.is_float()).then(|| self.operation(wanted, ty, text))?
    }

    pub fn bitwise(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        let text = self.pick(&["$ & $", "$ | $", "$ ^ $", "~$", "$ & ~$"]);
        (!ty.is_float()).then(|| self.binary(wanted, narrowed(ty, text)))?
    }

    pub fn shift(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        let count = if self.one_in(3) { "$".into() } else { self.rng.u32(..ty.bits).to_string() };
        let text = if self.rng.bool() {
            wrapping(ty, &format!("$ << {count}"))
        } else {
            narrowed(ty, &format!("$ >> {count}"))
        };
        (!ty.is_float()).then(|| self.operation(wanted, ty, text))?
    }

    pub fn division(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        let operator = self.pick(&["/", "%"]);
        let bits = if self.one_in(3) { 2 << self.rng.u32(..6) } else { ty.sample(&mut self.rng) };
        let text = match ty.class {
            Class::Float => self.float_quotient(ty)?.into(),
            _ if bits != 0 && bits.count_ones() != ty.bits && !self.one_in(3) => {
                format!("$ {operator} {}", ty.literal(bits))
            }
            Class::Unsigned => format!("$ {operator} ($ | ({ty})1)"),
            Class::Signed => format!("$ {operator} ($ & ({ty})-2 | ({ty})2)"),
        };
        self.operation(wanted, ty, narrowed(ty, &text))
    }

    pub fn builtin(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        const PAIRS: [&str; 8] = ["min", "max", "add_sat", "sub_sat", "hadd", "rhadd", "mul_hi", "rotate"];
        let text = match self.rng.u32(..16) {
            _ if ty.is_float() => self.float_builtin(),
            0 => format!("as_{ty}({})", self.pick(&["abs($)", "abs_diff($, $)"])),
            1 | 2 => self.pick(&["clz($)", "popcount($)", "bitselect($, $, $)", "mad_sat($, $, $)"]).into(),
            3 => format!("clamp($, {}, {})", ty.literal(self.rng.u64(..8)), ty.literal(self.rng.u64(8..128))),
            4 if ty.bits == 32 => "mul24($ >> 16, $ >> 17)".into(),
            5 if ty.bits > 8 => {
                let half = Type { bits: ty.bits / 2, ..ty };
                return self.operation(wanted, half, format!("upsample($, as_{}($))", half.unsigned()));
            }
            6..=8 => self.pick(&["min($, $)", "max($, $)"]).into(),
            _ => format!("{}($, $)", self.pick(&PAIRS)),
        };
        self.binary(wanted, text)
    }

    pub fn conversion(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let other = Type::scalar(self.pick(&[Class::Signed, Class::Unsigned]), self.pick(&[8, 16, 32]));
        let from = if self.one_in(3) { other } else { self.element_type() }.with_width(ty.width);
        let value = self.expression(from, depth);
        Some(self.converted(value, from, ty))
    }

    /// `from` is a scalar, or as wide as `to`.
    pub fn converted(&mut self, value: Node, from: Type, to: Type) -> Node {
        if from == to {
            return value;
        }
        if from.width != to.width {
            return Node::value(to, format!("(({to})($))"), vec![self.converted(value, from, to.element())]);
        }
        let rounding = if self.one_in(4) { self.pick(&["_rte", "_rtz", "_rtp", "_rtn"]) } else { "" };
        let text = match (from.is_float(), to.is_float()) {
            (true, true) => format!("convert_{to}{rounding}($)"),
            (true, false) if self.rng.bool() => format!("convert_{to}_sat{rounding}({})", self.normal_operand()),
            (true, false) => format!("convert_{to}(clamp($, ({from})0, ({from})100))"),
            (false, true) => format!("(convert_{to}{rounding}($) * 0x1p-{}f)", from.bits - 7),
            (false, false) if self.one_in(6) => format!("convert_{to}_sat($)"),
            (false, false) if to.is_vector() => format!("convert_{to}($)"),
            (false, false) => format!("(({to})$)"),
        };
        Node::value(to, text, vec![value])
    }

    pub fn reinterpretation(&mut self, wanted @ (ty, _): Wanted) -> Option<Node> {
        let element = self.element_type();
        let width = ty.width * ty.bits as usize / element.bits as usize;
        let from = element.with_width(width);
        let fits = !ty.is_float() && ty.width != 3 && (1..=16).contains(&width);
        fits.then(|| self.operation(wanted, from, format!("as_{ty}({})", from.tamed("$"))))?
    }
}

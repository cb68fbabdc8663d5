//! Statements and blocks.

use super::super::tree::Node;
use super::super::types::{Class, Type};
use super::{Generator, Production};

const STATEMENTS: &[Production<()>] = &[
    (8, Generator::assignment),
    (6, |generator, ()| generator.store(None)),
    (2, Generator::variable),
    (1, Generator::private_array),
    (1, Generator::record),
    (1, Generator::record_copy),
    (1, Generator::private_pointer),
    (1, Generator::swap),
    (1, Generator::private_bytes),
    (1, Generator::shared_bytes),
    (2, Generator::store_run),
    (2, Generator::mixed_run),
    (2, Generator::overlapping_run),
    (1, Generator::struct_update),
    (1, Generator::stored_pointer),
    (5, Generator::branch),
    (5, Generator::counted_loop),
    (2, Generator::striding_loop),
    (1, Generator::open_loop),
    (1, Generator::waiting_loop),
    (1, Generator::pointer_walk),
    (1, Generator::switch),
    (1, Generator::forward_goto),
    (1, Generator::tangle),
    (4, Generator::jump),
    (1, Generator::call),
    (3, Generator::phases),
    (1, Generator::group_copy),
    (4, Generator::shared_atomic),
    (1, Generator::own_atomic),
];

impl Generator {
    pub fn statement(&mut self) -> Node {
        self.statements_left = self.statements_left.saturating_sub(1);
        let is_simple = self.statements_left == 0 || self.scope.depth > 4;
        let productions = if is_simple { &STATEMENTS[..2] } else { STATEMENTS };
        self.produce(productions, ()).unwrap_or_else(|| Node::block(Vec::new()))
    }

    /// What goes between braces.
    pub fn block(&mut self) -> Node {
        self.nested(|generator| {
            generator.scope.depth += 1;
            let count = generator.rng.usize(1..4).min(generator.statements_left + 1);
            Node::block((0..count).map(|_| generator.statement()).collect())
        })
    }

    pub fn assignment_operator(&mut self, ty: Type) -> &'static str {
        match ty.class {
            Class::Unsigned => self.pick(&["=", "=", "+=", "+=", "-=", "^="]),
            Class::Signed => self.pick(&["=", "^="]),
            Class::Float => "=",
        }
    }

    fn assignment(&mut self, (): ()) -> Option<Node> {
        let is_converged = self.scope.is_converged;
        let place = self.find_place(&|place| place.is_writable && (is_converged || !place.is_uniform))?;
        let (mut target, mut ty) = (self.indexed(&place), place.ty);
        if ty.is_vector() && self.one_in(5) {
            let (part, width) = self.pick(&[(".x", 1), (".y", 1), (".yx", 2)]);
            (target, ty) = (Node::fixed(format!("${part}"), vec![target]), ty.with_width(width));
        }
        self.scope.wants_uniform = place.is_uniform;
        let value = self.value(ty);
        self.scope.wants_uniform = false;
        Some(if ty.is_float() && self.rng.bool() {
            Node::statement(format!("$ = {};", ty.tamed("$ * 0.5f + $")), vec![target.clone(), target, value])
        } else {
            Node::statement(format!("$ {} {};", self.assignment_operator(ty), ty.tamed("$")), vec![target, value])
        })
    }

    /// Stirs an integer into a variable, so that what computed it is likely to show in the result.
    pub fn digest(&mut self, integer: &str) -> Option<Node> {
        let place = self.find_place(&|place| place.is_writable && !place.is_uniform && !place.ty.is_float())?;
        let (ty, element) = (place.ty, place.ty.element());
        Some(Node::statement(format!("$ ^= ({ty})({element})({integer});"), vec![self.indexed(&place)]))
    }

    /// In a loop this makes block parameters that depend on each other.
    fn swap(&mut self, (): ()) -> Option<Node> {
        let first = self.addressable(None)?;
        let second = self.addressable(Some(first.ty))?;
        let (a, b) = (self.indexed(&first), self.indexed(&second));
        Some(Node::statement(format!("{{ {} t = $; $ = $; $ = t; }}", first.ty), vec![a.clone(), a, b.clone(), b]))
    }
}

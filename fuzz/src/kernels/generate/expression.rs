//! Expressions without side effects: leaves, conditions, indices and vector shapes.

use super::super::tree::{Kind, Node};
use super::super::types::Type;
use super::launch::Axis;
use super::{Generator, Place, Production};

/// The type of an expression, and how deep its operands may be.
pub type Wanted = (Type, u32);

const LEAVES: &[Production<Wanted>] = &[
    (8, Generator::read),
    (2, |generator, (ty, _)| Some(generator.constant(ty))),
    (2, Generator::work_item),
    (4, Generator::load),
    (1, Generator::guarded_load),
];

const INNER: &[Production<Wanted>] = &[
    (8, Generator::arithmetic),
    (1, Generator::borderline),
    (3, Generator::bitwise),
    (3, Generator::shift),
    (2, Generator::division),
    (2, Generator::signed_arithmetic),
    (3, Generator::builtin),
    (3, Generator::conversion),
    (1, Generator::reinterpretation),
    (2, Generator::choice),
    (1, Generator::comparison),
    (1, Generator::swizzle),
    (1, Generator::assembly),
    (1, Generator::pure_call),
    (3, Generator::load),
    (1, Generator::neighbourhood),
];

const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

impl Generator {
    /// An expression of the kernel's usual size, which is often uniform.
    pub fn value(&mut self, ty: Type) -> Node {
        let depth = self.rng.u32(self.expression_depth - 1..=self.expression_depth);
        self.perhaps_uniform(|generator| generator.expression(ty, depth))
    }

    pub fn perhaps_uniform(&mut self, write: impl FnOnce(&mut Self) -> Node) -> Node {
        let outer = self.scope.wants_uniform;
        self.scope.wants_uniform |= self.one_in(5);
        let node = write(self);
        self.scope.wants_uniform = outer;
        node
    }

    pub fn expression(&mut self, ty: Type, depth: u32) -> Node {
        if let Some(node) = depth.checked_sub(1).and_then(|depth| self.extension((ty, depth))) {
            return node;
        }
        let inner = (depth > 0 && !self.one_in(6)).then(|| self.produce(INNER, (ty, depth - 1))).flatten();
        inner.or_else(|| self.produce(LEAVES, (ty, 0))).unwrap_or_else(|| self.constant(ty))
    }

    /// `text` with an expression of type `operand` for each `$`.
    pub fn operation(&mut self, (ty, depth): Wanted, operand: Type, text: String) -> Option<Node> {
        let operands = text.matches('$').map(|_| self.expression(operand, depth)).collect();
        Some(Node::value(ty, text, operands))
    }

    pub fn constant(&mut self, ty: Type) -> Node {
        if !ty.is_vector() || self.rng.bool() {
            return Node::value(ty, ty.literal(self.sample(ty, false)), Vec::new());
        }
        let elements: Vec<_> = (0..ty.width).map(|_| ty.element().literal(self.sample(ty, false))).collect();
        Node::value(ty, format!("(({ty})({}))", elements.join(", ")), Vec::new())
    }

    pub fn indexed(&mut self, place: &Place) -> Node {
        let indices = place.extents.iter().map(|&extent| self.index(extent, 0)).collect();
        Node::fixed(&place.text, indices)
    }

    fn read(&mut self, (ty, _): Wanted) -> Option<Node> {
        let exact = self.find_place(&|place| place.ty == ty).filter(|_| !self.one_in(4));
        let place = exact.or_else(|| self.find_place(&|place| place.ty.width == ty.width || !place.ty.is_vector()))?;
        let value = Node::value(place.ty, "$", vec![self.indexed(&place)]);
        Some(self.converted(value, place.ty, ty))
    }

    /// The numbers that have a known limit here.
    pub fn axes(&self) -> Vec<Axis> {
        let mut axes = self.launch.group_axes();
        if !self.scope.wants_uniform {
            axes.extend([self.launch.global_axes(), self.launch.global_axes(), self.launch.local_axes()].concat());
        }
        let counters = self.scope.places.iter().filter(|place| place.is_uniform || !self.scope.wants_uniform);
        axes.extend(counters.filter_map(|place| Some(Axis { text: place.text.clone(), size: place.limit? })));
        axes
    }

    fn work_item(&mut self, (ty, _): Wanted) -> Option<Node> {
        let mut queries = vec!["global_size", "global_offset"];
        queries.extend(self.launch.local.iter().flat_map(|_| ["local_size", "num_groups"]));
        queries.extend((!self.scope.wants_uniform).then_some("global_id"));
        let text = match self.rng.u32(..8) {
            0 => format!("get_{}({})", self.pick(&queries), self.rng.usize(..self.launch.global.len())),
            _ => self.pick(&self.axes()).text,
        };
        let from = if self.rng.bool() { Type::INT } else { Type::UINT };
        Some(self.converted(Node::value(from, format!("(({from}){text})"), Vec::new()), from, ty))
    }

    /// An `int` below `limit`.
    pub fn index(&mut self, limit: usize, depth: u32) -> Node {
        let fitting: Vec<_> = self.axes().into_iter().filter(|axis| axis.size <= limit).collect();
        let text = match (self.rng.u32(..9), self.rng.choice(fitting)) {
            (0..=2, Some(axis)) => format!("((int){} + {})", axis.text, self.rng.usize(..=limit - axis.size)),
            (3, Some(axis)) => format!("({} - (int){})", limit - 1, axis.text),
            (0..=4, _) => self.rng.usize(..limit).to_string(),
            _ if limit == 1 => "0".into(),
            (5, _) => format!("(int)min($, {}u)", limit - 1),
            (6, _) => format!("(int)($ % {limit})"),
            _ => format!("(int)($ & {})", (1usize << limit.ilog2()) - 1),
        };
        let operands = text.matches('$').map(|_| self.expression(Type::UINT, depth)).collect();
        Node::new(Kind::Index, text, operands)
    }

    pub fn condition(&mut self, depth: u32) -> Node {
        let (comparison, ty) = (self.pick(&COMPARISONS), self.element_type());
        let (text, children) = match self.rng.u32(..12) {
            0 | 1 if depth > 0 => {
                let text = self.pick(&["($ && $)", "($ || $)", "(!$ & !$)", "(!$ != !$)", "(!$ || $)"]);
                (text.into(), vec![self.condition(depth - 1), self.condition(depth - 1)])
            }
            2..=4 => {
                let axis = self.pick(&self.axes());
                (format!("({} {comparison} {})", axis.text, self.rng.usize(..=axis.size)), Vec::new())
            }
            5 => (format!("({} {comparison} $)", self.pick(&self.axes()).text), vec![self.index(24, 0)]),
            6 | 7 => (format!("(($ & {}) != 0)", 1 << self.rng.u32(..4)), vec![self.expression(Type::UINT, depth)]),
            8 => {
                let ty = self.any_type();
                let text = if ty.is_vector() { self.pick(&["any", "all"]) } else { "" };
                (format!("{text}($ {comparison} $)"), vec![self.expression(ty, depth), self.expression(ty, depth)])
            }
            9 => (format!("($ {comparison} $)"), vec![self.expression(ty, depth), self.constant(ty)]),
            _ => (format!("($ {comparison} $)"), vec![self.expression(ty, depth), self.expression(ty, depth)]),
        };
        Node::new(Kind::Condition, text, children)
    }

    fn choice(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let (a, b) = (self.expression(ty, depth), self.expression(ty, depth));
        Some(if self.one_in(3) {
            Node::value(ty, "select($, $, $)", vec![a, b, self.expression(ty.signed(), depth)])
        } else {
            Node::value(ty, format!("(({ty})($ ? $ : $))"), vec![self.condition(depth), a, b])
        })
    }

    fn comparison(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let (from, truth) = if ty.is_vector() {
            let operand = self.element_type().with_width(ty.width);
            let text = format!("($ {} $)", self.pick(&COMPARISONS));
            (operand.signed(), self.operation((operand.signed(), depth), operand, text)?)
        } else {
            (Type::INT, Node::value(Type::INT, "$", vec![self.condition(depth)]))
        };
        Some(self.converted(truth, from, ty))
    }

    fn swizzle(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let from = ty.with_width(self.any_type().width);
        if !from.is_vector() {
            return None;
        }
        if ty.is_vector() && ty.width != 3 && from.width != 3 && self.one_in(4) {
            let operands = vec![self.expression(from, depth), self.expression(ty.unsigned(), depth)];
            return Some(Node::value(ty, "shuffle($, $)", operands));
        }
        let elements: String = (0..ty.width).map(|_| format!("{:x}", self.rng.usize(..from.width))).collect();
        self.operation((ty, depth), from, format!("($).s{elements}"))
    }

    fn assembly(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let parts = match ty.width {
            1 => return None,
            2..=4 if self.rng.bool() => ty.width,
            4 | 8 | 16 if self.rng.bool() => 2,
            _ => 1,
        };
        let part = if parts == 1 { ty.element() } else { ty.with_width(ty.width / parts) };
        self.operation((ty, depth), part, format!("(({ty})({}))", vec!["$"; parts].join(", ")))
    }
}

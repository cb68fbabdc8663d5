//! Branches, loops and jumps. Every loop has a counter that its body cannot change.

use super::super::tree::Node;
use super::super::types::{Class, Type};
use super::memory::Array;
use super::{Generator, Place};

/// How often any statement may run in one work-item.
const MOST_TRIPS: usize = 160;

impl Generator {
    /// Whether the next construct keeps the group together.
    fn stays_converged(&mut self) -> bool {
        self.scope.is_converged && self.one_in(if self.launch.cooperates { 2 } else { 4 })
    }

    fn test(&mut self, is_uniform: bool) -> Node {
        self.scope.wants_uniform = is_uniform;
        let depth = self.rng.u32(..2);
        let condition = self.perhaps_uniform(|generator| generator.condition(depth));
        self.scope.wants_uniform = false;
        condition
    }

    /// Part of a group must not leave a loop or skip code in which the rest meets at a barrier.
    pub fn diverge(&mut self) {
        if self.scope.is_converged {
            self.scope.jumps.clear();
        }
        self.scope.is_converged = false;
    }

    fn arm(&mut self, is_uniform: bool) -> Node {
        self.nested(|generator| {
            if !is_uniform {
                generator.diverge();
            }
            generator.block()
        })
    }

    pub fn branch(&mut self, (): ()) -> Option<Node> {
        let is_uniform = self.stays_converged();
        let text = self.pick(&["if ($) {\n$}", "if ($) {\n$} else {\n$}"]);
        let mut children = vec![self.test(is_uniform)];
        children.extend(text.matches('{').map(|_| self.arm(is_uniform)));
        Some(Node::statement(text, children))
    }

    pub fn most_trips(&mut self) -> Option<usize> {
        Some(self.pick(&[2, 3, 4, 5, 8, 9, 17, 40]).min(MOST_TRIPS / self.scope.trips)).filter(|&trips| trips > 1)
    }

    fn loop_bound(&mut self, limit: usize, is_uniform: bool) -> Node {
        self.scope.wants_uniform = is_uniform;
        let bound = self.perhaps_uniform(|generator| generator.index(limit, 1));
        self.scope.wants_uniform = false;
        bound
    }

    pub fn loop_body(&mut self, trips: usize, is_uniform: bool, places: Vec<Place>) -> Node {
        self.nested(|generator| {
            if !is_uniform {
                generator.diverge();
            }
            generator.scope.trips *= trips;
            generator.scope.places.extend(places);
            generator.scope.jumps.extend(["break", "break", "continue"].map(String::from));
            generator.block()
        })
    }

    pub fn counted_loop(&mut self, (): ()) -> Option<Node> {
        let (trips, is_uniform, i) = (self.most_trips()?, self.stays_converged(), self.name("i"));
        let other = Type::scalar(self.pick(&[Class::Signed, Class::Unsigned]), self.pick(&[8, 16, 32, 32, 64]));
        let ty = if self.rng.bool() { Type::INT } else { other };
        let bound = self.loop_bound(trips + 1, is_uniform);
        let step = self.pick(&[1, 1, 1, 2, 3]);
        let head = match self.rng.u32(..10) {
            0 => format!("{ty} {i} = $; {i} < {trips}; {i} += {step}"),
            1 => format!("{ty} {i} = $; {i}-- > 0;"),
            2 => format!("{ty} {i} = $ / 2; {i} > 0; {i} >>= 1"),
            3 => format!("{ty} {i} = 1, end = $; {i} < end; {i} *= 2"),
            4 => format!("{ty} {i} = 0, end = $; {i} != end; {i}++"),
            5 => format!("{ty} {i} = 0, end = min($, {}); {i} <= end; {i} += {step}", trips - 1),
            6 if ty.class == Class::Signed => format!("{ty} {i} = $ - 1; {i} >= 0; {i} -= {step}"),
            _ => format!("{ty} {i} = 0, end = $; {i} < end; {i} += {step}"),
        };
        let pragma = self.pick(&["", "", "", "", "#pragma unroll\n", "#pragma unroll 1\n", "#pragma unroll 2\n"]);
        let looks_uniform =
            is_uniform || !self.scope.is_converged && !self.launch.cooperates && bound.children.is_empty();
        let body = self.loop_body(trips, is_uniform, vec![Place::counter(&i, ty, trips, looks_uniform); 3]);
        Some(Node::statement(format!("{pragma}for ({head}) {{\n$}}"), vec![bound, body]))
    }

    /// A loop whose counter takes long steps, or ends at the edge of its type.
    pub fn striding_loop(&mut self, (): ()) -> Option<Node> {
        let (trips, is_uniform, i) = (self.most_trips()?, self.stays_converged(), self.name("i"));
        let class = self.pick(&[Class::Signed, Class::Unsigned, Class::Unsigned]);
        let ty = Type::scalar(class, self.pick(&[8, 16, 32, 32, 32, 64]));
        let values = u64::MAX >> (64 - ty.bits);
        let longest = (values / (trips as u64 + 1)) >> self.pick(&[0, 0, 0, 2, ty.bits - 4]);
        let step = self.rng.u64(longest / 2..=longest).max(1);
        let from_edge = self.pick(&[0, values - step * trips as u64]);
        let (test, sign) = self.pick(&[("<", '+'), ("<", '+'), ("<=", '+'), (">", '-'), (">=", '-')]);
        let rank = if sign == '+' { from_edge } else { values - from_edge };
        let start = if ty.class == Class::Signed { rank ^ 1 << (ty.bits - 1) } else { rank };
        let wide = Type { bits: ty.bits.max(32), ..ty.unsigned() };
        // Two rotations that cancel keep range analysis from bounding the rounds.
        let turn = self.name("turn");
        let distance = format!("rotate(rotate(({wide})$, {turn}), -{turn}) * {}", wide.literal(step));
        let end = format!("({ty})({} {sign} {distance})", wide.literal(start));
        let head =
            format!("{ty} {i} = {}, end = {end}; {i} {test} end; {i} {sign}= {}", ty.literal(start), ty.literal(step));
        let rounds = self.loop_bound(trips, is_uniform);
        let pragma = self.pick(&["", "#pragma unroll\n", "#pragma unroll 16\n", "#pragma unroll 64\n"]);
        let angle = self.expression(wide, 0);
        let counter = Place { is_writable: false, is_uniform, ..Place::variable(&i, ty) };
        let digest = self.digest(&format!("{i} / 3")).filter(|_| !self.one_in(3));
        let body = digest.unwrap_or_else(|| self.loop_body(trips, is_uniform, vec![counter; 3]));
        let text = format!("const {wide} {turn} = $;\n{pragma}for ({head}) {{\n$}}");
        Some(Node::statement(text, vec![angle, rounds, body]))
    }

    /// A loop that ends on a condition, and whose counter is read after it.
    pub fn open_loop(&mut self, (): ()) -> Option<Node> {
        let (trips, is_uniform, i) = (self.most_trips()?, self.stays_converged(), self.name("i"));
        let counter = Place::counter(&i, Type::INT, trips + 2, is_uniform);
        let body = self.loop_body(trips, is_uniform, vec![counter.clone()]);
        self.scope.places.push(counter);
        let test = self.test(is_uniform);
        Some(match self.rng.bool() {
            true => {
                Node::statement(format!("int {i} = 0;\ndo {{\n$}} while (++{i} < {trips} && $);"), vec![body, test])
            }
            false => Node::statement(format!("int {i} = 0;\nwhile ($ && {i}++ < {trips}) {{\n$}}"), vec![test, body]),
        })
    }

    /// A loop that a compiler must take to wait for other work-items, although its atomics are on a word of its own.
    pub fn waiting_loop(&mut self, (): ()) -> Option<Node> {
        let (trips, (array, layout)) = (self.most_trips()?, self.owned_array(&Array::takes_atomics)?);
        let (i, p, space, ty) = (self.name("i"), self.name("p"), array.space(), array.element);
        let (base, index) = (self.base(&array), self.own_index(&layout, 1, 0)?.0);
        let counter = Place::counter(&i, Type::INT, trips + 2, false);
        let body = self.loop_body(trips, false, vec![counter.clone()]);
        self.scope.places.push(counter);
        let start = format!("int {i} = 0;\n{space} {ty} *{p} = $ + ($);");
        let text = format!("{start}\nwhile (atomic_inc({p}) & 3 && {i}++ < {trips}) {{\n$}}\natomic_xor({p}, 1);");
        Some(Node::statement(text, vec![base, index, body]))
    }

    pub fn switch(&mut self, (): ()) -> Option<Node> {
        let is_uniform = self.stays_converged();
        self.scope.wants_uniform = is_uniform;
        let mut children = vec![self.index(8, 1)];
        self.scope.wants_uniform = false;
        let mut labels: Vec<_> = (0..7).map(|value| format!("case {value}")).chain(["default".into()]).collect();
        self.rng.shuffle(&mut labels);
        for label in labels.iter().take(self.rng.usize(2..6)) {
            let end = self.pick(&["", " break;", " break;"]);
            children.push(Node::statement(format!("{label}: {{\n$}}{end}\n"), vec![self.arm(is_uniform)]));
        }
        let selector = children.remove(0);
        Some(Node::statement("switch ($) {\n$}", vec![selector, Node::list("", children)]))
    }

    pub fn jump(&mut self, (): ()) -> Option<Node> {
        let test = self.test(self.scope.is_converged && self.launch.cooperates);
        let jump = match (self.rng.choice(&self.scope.jumps).cloned(), self.scope.returns) {
            (Some(jump), _) if !self.one_in(6) => Node::fixed(jump, Vec::new()),
            (_, Some(Some(ty))) => Node::fixed("return $", vec![self.tamed_value(ty)]),
            (_, Some(None)) if self.one_in(3) => Node::fixed("return", Vec::new()),
            _ => return None,
        };
        let before = if self.one_in(3) { self.arm(false) } else { Node::block(Vec::new()) };
        Some(Node::statement("if ($) {\n$$;\n}", vec![test, before, jump]))
    }

    pub fn forward_goto(&mut self, (): ()) -> Option<Node> {
        let label = self.name("after");
        let body = self.nested(|generator| {
            generator.diverge();
            generator.scope.jumps.extend(vec![format!("goto {label}"); 2]);
            generator.block()
        });
        Some(Node::statement(format!("{{\n$}}\n{label}:;"), vec![body]))
    }

    /// Blocks that jump to each other at random, which makes loops with several entries.
    pub fn tangle(&mut self, (): ()) -> Option<Node> {
        let (trips, fuel) = (self.most_trips()?.min(5), self.name("fuel"));
        let labels: Vec<_> = (0..self.rng.u32(2..5)).map(|_| self.name("state")).collect();
        self.nested(|generator| {
            generator.diverge();
            generator.scope.trips *= trips;
            let goto = |generator: &mut Self| {
                let text = format!("if ($ && {fuel}++ < {trips}) goto {};\n", generator.pick(&labels));
                Node::statement(text, vec![generator.test(false)])
            };
            let mut parts = vec![goto(generator)];
            for label in &labels {
                parts.extend([Node::fixed(format!("{label}: {{\n$}}\n"), vec![generator.block()]), goto(generator)]);
            }
            Some(Node::statement(format!("int {fuel} = 0;\n$"), vec![Node::list("", parts)]))
        })
    }
}

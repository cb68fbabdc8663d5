//! Gives the IR's untyped pointers the types that C needs.
//!
//! Pointers that are derived from one another form a family. If all its accesses agree on an element type, that is
//! what its members point to. Otherwise they point to bytes, and each access casts to a type that may alias any.

use cranelift_entity::{EntityRef, SecondaryMap};
use quadrille_ir::{FuncId, Function, Global, Inst, Module, Op, ParamKind, Scalar, Slot, Space, Terminator, Value};

use super::syntax::{qualifier, scalar_name, signed_name};

#[derive(Clone, Copy, Default)]
pub struct Family {
    element: Option<Scalar>,
    /// Its memory may be accessed with several types.
    pub is_mixed: bool,
    /// It points into a struct argument, which the IR keeps in constant memory and C in private memory.
    is_argument: bool,
}

impl Family {
    const MIXED: Self = Self { element: None, is_mixed: true, is_argument: false };

    pub fn element(self) -> Scalar {
        self.element.filter(|_| !self.is_mixed).unwrap_or(Scalar::I8)
    }

    pub fn space(self, space: Space) -> Space {
        if self.is_argument { Space::Private } else { space }
    }

    pub fn type_name(self, space: Space) -> String {
        format!("{}{} *", qualifier(self.space(space)), scalar_name(self.element()))
    }

    fn joined(self, other: Self) -> Self {
        let disagree = self.element.zip(other.element).is_some_and(|(a, b)| a != b);
        Self {
            element: self.element.or(other.element),
            is_mixed: self.is_mixed || other.is_mixed || disagree,
            is_argument: self.is_argument || other.is_argument,
        }
    }
}

/// A union-find forest over the globals, and then each function's result, slots and values.
pub struct Pointers {
    parents: Vec<usize>,
    families: Vec<Family>,
    results: SecondaryMap<FuncId, usize>,
    first_value: SecondaryMap<FuncId, usize>,
}

impl Pointers {
    pub fn new(module: &Module, kernel: FuncId) -> Self {
        let (mut results, mut first_value, mut count) =
            (SecondaryMap::new(), SecondaryMap::new(), module.globals.len());
        for (id, function) in &module.functions {
            (results[id], first_value[id]) = (count, count + 1 + function.slots.len());
            count = first_value[id] + function.values.len();
        }
        let mut this =
            Self { parents: (0..count).collect(), families: vec![Family::default(); count], results, first_value };
        for (id, global) in module.globals.iter().filter(|(_, global)| !global.relocations.is_empty()) {
            this.learn(id.index(), Family::MIXED);
            global.relocations.iter().for_each(|relocation| this.learn(relocation.target.index(), Family::MIXED));
        }
        for (id, function) in &module.functions {
            this.function(module, id, function);
        }
        this.arguments(kernel, &module.functions[kernel]);
        for node in 0..count {
            let root = this.root(node);
            this.families[node] = this.families[root];
        }
        this
    }

    pub fn of_value(&self, function: FuncId, value: Value) -> Family {
        self.families[self.node(function, value)]
    }

    pub fn of_slot(&self, function: FuncId, slot: Slot) -> Family {
        self.families[self.results[function] + 1 + slot.index()]
    }

    pub fn of_result(&self, function: FuncId) -> Family {
        self.families[self.results[function]]
    }

    pub fn of_global(&self, global: Global) -> Family {
        self.families[global.index()]
    }

    fn node(&self, function: FuncId, value: Value) -> usize {
        self.first_value[function] + value.index()
    }

    fn root(&mut self, mut node: usize) -> usize {
        while self.parents[node] != node {
            self.parents[node] = self.parents[self.parents[node]];
            node = self.parents[node];
        }
        node
    }

    fn learn(&mut self, node: usize, fact: Family) {
        let root = self.root(node);
        self.families[root] = self.families[root].joined(fact);
    }

    /// Puts a value into the family of `node`, if it is a pointer to something.
    fn unite(&mut self, node: usize, id: FuncId, function: &Function, value: Value) {
        if function.type_of(value).space().is_some() && !function.values[value].op.is_floating() {
            let other = self.root(self.node(id, value));
            self.learn(node, self.families[other]);
            self.parents[other] = self.root(node);
        }
    }

    fn function(&mut self, module: &Module, id: FuncId, function: &Function) {
        for block in function.reachable_blocks() {
            let data = &function.blocks[block];
            data.body.iter().for_each(|&value| self.instruction(module, id, value));
            for edge in data.terminator.edges() {
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    self.unite(self.node(id, param), id, function, arg);
                }
            }
            if let Terminator::Return(Some(value)) = data.terminator {
                self.unite(self.results[id], id, function, value);
            }
        }
    }

    fn instruction(&mut self, module: &Module, id: FuncId, value: Value) {
        let function = &module.functions[id];
        let Inst { op, ty, ref args, .. } = function.values[value];
        let mut access = |scalar: Scalar, align: u16| {
            let is_mixed = matches!(scalar, Scalar::Ptr(_)) || 8 * u32::from(align) < scalar.bits(0);
            self.learn(self.node(id, args[0]), Family { element: Some(scalar), is_mixed, is_argument: false });
        };
        match op {
            Op::Load { align } => access(ty.scalar, align),
            Op::Store { align } => access(function.type_of(args[1]).scalar, align),
            Op::Atomic(_) => access(Scalar::I32, 4),
            _ => {}
        }
        match op {
            Op::GlobalAddr(global) => self.unite(global.index(), id, function, value),
            Op::SlotAddr(slot) => self.unite(self.results[id] + 1 + slot.index(), id, function, value),
            Op::PtrAdd | Op::Select => args.iter().for_each(|&arg| self.unite(self.node(id, value), id, function, arg)),
            Op::Call(callee) => {
                for (&param, &arg) in module.functions[callee].blocks[Function::ENTRY].params.iter().zip(args) {
                    self.unite(self.node(callee, param), id, function, arg);
                }
                self.unite(self.results[callee], id, function, value);
            }
            // A pointer that passes through memory or an integer is lost from sight.
            Op::Load { .. } => self.learn(self.node(id, value), Family::MIXED),
            Op::Store { .. } => self.learn(self.node(id, args[1]), Family::MIXED),
            Op::Cast(_) => {
                [value, args[0]].into_iter().for_each(|value| self.learn(self.node(id, value), Family::MIXED))
            }
            _ => {}
        }
    }

    /// Buffers may overlap. The source's types allowed for that, so only those are safe to keep.
    fn arguments(&mut self, id: FuncId, kernel: &Function) {
        let params = kernel.kernel.iter().flat_map(|info| &info.params);
        for (param, &value) in params.zip(&kernel.blocks[Function::ENTRY].params) {
            let root = self.root(self.node(id, value));
            let declared = param.type_name.trim_end_matches(|c: char| c == '*' || c.is_ascii_digit());
            let is_as_declared = |scalar| declared.trim_start_matches('u') == signed_name(scalar);
            let family = &mut self.families[root];
            family.is_argument |= matches!(param.kind, ParamKind::Aggregate { .. });
            family.is_mixed |= param.kind == ParamKind::Buffer && !family.element.is_none_or(is_as_declared);
        }
    }
}

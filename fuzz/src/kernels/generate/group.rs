//! Barriers and atomics.

use super::super::tree::{Kind, Node};
use super::super::types::Type;
use super::launch::{Axis, flattened};
use super::memory::{Array, Sharing, Storage};
use super::{Generator, Place};

fn is_of_group(array: &Array) -> bool {
    matches!(array.storage, Storage::LocalVariable | Storage::LocalArgument | Storage::GroupOutput)
}

impl Generator {
    fn barrier(&self) -> &'static str {
        match self.arrays.iter().any(|array| array.storage == Storage::GroupOutput) {
            true => "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n",
            false => "barrier(CLK_LOCAL_MEM_FENCE);\n",
        }
    }

    /// Declares and fills local memory.
    pub fn prepare_local_arrays(&mut self) -> Node {
        let item = flattened(&self.launch.local_axes());
        let mut text = String::new();
        for Array { name, storage, element, length } in self.arrays.iter().filter(|array| array.space() == "local") {
            if *storage == Storage::LocalVariable {
                text += &format!("local {element} {name}[{length}];\n");
            }
            text +=
                &format!("for (int i = {}; i < {length}; i += {}) {name}[i] = i * 5 % 128;\n", item.text, item.size);
        }
        Node::fixed(if text.is_empty() { text } else { text + self.barrier() }, Vec::new())
    }

    /// Stretches of code between barriers, in each of which the group's memory is shared in a new way.
    pub fn phases(&mut self, (): ()) -> Option<Node> {
        if !self.launch.cooperates || !self.scope.is_converged {
            return None;
        }
        let phases: Vec<_> = (0..self.rng.u32(1..4)).map(|_| self.nested(Self::phase)).collect();
        let text = format!("{0}{1}", self.barrier(), format!("{{\n$}}\n{}", self.barrier()).repeat(phases.len()));
        Some(Node::new(Kind::Sealed, text, phases))
    }

    /// Often only the first few of the group take part, as in a reduction.
    fn phase(&mut self) -> Node {
        let (mut axes, mut text) = (self.launch.local_axes(), "$".to_owned());
        if self.one_in(3) {
            let Axis { text: item, size } = flattened(&axes);
            let size = self.pick(&[1, size.div_ceil(2), size.div_ceil(3)]);
            text = format!("if ({item} < {size}) {{\n$}}\n");
            axes = vec![Axis { text: item, size }];
            self.scope.is_converged = false;
        }
        for (index, array) in self.arrays.clone().iter().enumerate().filter(|(_, array)| is_of_group(array)) {
            self.scope.sharing[index] = match self.rng.u32(..5) {
                0 => Sharing::ReadOnly,
                1 if array.takes_atomics() => self.atomic_sharing(array.length),
                _ => Sharing::Owned(self.layout(&axes, array.length)),
            };
        }
        (self.scope.jumps, self.scope.returns) = (Vec::new(), None);
        let stores = (0..2).filter_map(|_| self.store(None)).collect();
        Node::fixed(text, vec![Node::block(vec![Node::block(stores), self.block()])])
    }

    /// An atomic operation on an element that other work-items change too.
    pub fn shared_atomic(&mut self, (): ()) -> Option<Node> {
        let (array, Sharing::Atomic(operation)) =
            self.find_array(&|_, sharing| matches!(sharing, Sharing::Atomic(_)))?
        else {
            return None;
        };
        let (ty, base) = (array.element, self.base(&array));
        let index = self.nested(|generator| {
            generator.scope.wants_uniform = generator.rng.bool();
            generator.shared_index(array.length.max(2) - 1, 1)
        });
        let text = match (operation, self.rng.u32(..3)) {
            ("add", 0) => return Some(Node::statement("atomic_inc($ + ($));", vec![base, index])),
            // The squares cancel in every order, but only if each work-item is told its own old value.
            ("tickets", _) => format!(
                "{{\n{} {ty} *p = $;\nint at = $;\nuint step = $, old = atomic_add(p + at, step);\n\
                 atomic_add(p + {}, (old + step) * (old + step) - old * old);\n}}",
                array.space(),
                array.length - 1,
            ),
            _ => format!("atomic_{operation}($ + ($), ({ty})({}));", self.atomic_operand(operation)),
        };
        Some(Node::statement(text, vec![base, index, self.value(ty)]))
    }

    /// Many unlike operands drive a word to its limit, which hides a wrong one. So a kernel keeps to one sort of them.
    fn atomic_operand(&self, operation: &str) -> &'static str {
        match (operation, self.swarm % 4) {
            ("max", 0 | 1) | ("min", 2) => "$ | 0x80000000",
            ("min", 0 | 1) | ("max", 2) => "$ & 0x7fffffff | 1",
            ("and", 0..3) => "~(1u << ($ & 15))",
            ("or", 0..3) => "1u << ($ & 15)",
            _ => "$",
        }
    }

    /// An atomic operation on an element of the work-item's own, whose result is therefore certain.
    pub fn own_atomic(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&Array::takes_atomics)?;
        let (name, ty) = (self.name("v"), array.element);
        let (operation, operands) =
            self.pick(&[("add", 1), ("xchg", 1), ("min", 1), ("max", 1), ("xor", 1), ("dec", 0), ("cmpxchg", 2)]);
        let mut children = vec![self.base(&array), self.own_index(&layout, 1, 0)?.0];
        children.extend((0..operands).map(|_| self.value(ty)));
        self.scope.places.push(Place::variable(&name, ty));
        Some(Node::statement(format!("{ty} {name} = atomic_{operation}($ + ($){});", ", $".repeat(operands)), children))
    }

    /// A copy by the whole group, from the input to local memory.
    pub fn group_copy(&mut self, (): ()) -> Option<Node> {
        let input = self.arrays[0].clone();
        let (local, _) = self.find_array(&|array, _| array.space() == "local" && array.element == input.element)?;
        let (count, barrier) = (self.rng.usize(1..=local.length.min(input.length)), self.barrier());
        let text = format!(
            "{{\n{barrier}event_t copy = async_work_group_copy({}, {} + $, {count}, 0);\nwait_group_events(1, &copy);\n{barrier}}}",
            local.name, input.name,
        );
        self.scope.is_converged.then(|| {
            let start = self.nested(|generator| {
                generator.scope.wants_uniform = true;
                generator.scope.sharing.fill(Sharing::Closed);
                generator.index(input.length - count + 1, 0)
            });
            Node::statement(text, vec![start])
        })
    }

    /// Makes what the variables hold visible in the buffers.
    pub fn results(&mut self) -> Node {
        let places: Vec<_> = self.scope.places.iter().filter(|place| place.is_writable).cloned().collect();
        let mut statements = Vec::new();
        if self.one_in(4) {
            for place in &places {
                let value = Node::value(place.ty, "$", vec![self.indexed(place)]);
                statements.extend(self.store(Some((value, place.ty))));
            }
            return Node::block(statements);
        }
        for place in &places {
            let words = Type::UINT.with_width(place.ty.width);
            let value = match place.ty.bits {
                64 => format!("convert_{words}(as_{0}($) >> 32 ^ as_{0}($))", place.ty.unsigned()),
                _ if place.ty.is_float() => format!("as_{words}($)"),
                _ => format!("convert_{words}($)"),
            };
            let operands = value.matches('$').map(|_| self.indexed(place)).collect();
            let elements = (0..words.width).map(|at| format!(" h = rotate(h, 5u) + w.s{at:x};"));
            let text = match words.width {
                1 => format!("h = rotate(h, 5u) + {value};"),
                _ => format!("{{ {words} w = {value};{} }}", String::from_iter(elements)),
            };
            statements.push(Node::statement(text, operands));
        }
        let text = format!("uint h = 0;\n$out[{}] = h;", flattened(&self.launch.global_axes()).text);
        Node::statement(text, vec![Node::block(statements)])
    }
}

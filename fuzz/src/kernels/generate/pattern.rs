//! Accesses that come in runs, or that see memory as another type. The optimizer merges and forwards these.

use super::super::tree::Node;
use super::super::types::{Class, Type};
use super::expression::Wanted;
use super::memory::Sharing;
use super::{Generator, Place};

const BYTE: Type = Type::scalar(Class::Unsigned, 8);

impl Generator {
    /// Loads from neighbouring elements, as in a filter.
    pub fn neighbourhood(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let (array, _) = self.find_array(&|_, sharing| matches!(sharing, Sharing::ReadOnly))?;
        let (count, element) = (self.pick(&[2, 3, 4, 5, 8, 9, 17]).min(array.length), array.element);
        let (base, index) = (self.base(&array), self.shared_index(array.length - count + 1, depth));
        let load = |at| Node::value(element, format!("$[$ + {at}]"), vec![base.clone(), index.clone()]);
        let mix = match element.is_float() {
            true => "(($ + $) * 0.5f)".into(),
            false => format!("(({element})(({})$ * 3u + $))", element.unsigned()),
        };
        let offsets = (0..count).filter(|&at| at == 0 || !self.one_in(8));
        let mixed = offsets.map(load).reduce(|sum, next| Node::value(element, &mix, vec![sum, next]))?;
        Some(self.converted(mixed, element, ty))
    }

    /// Stores to many of the work-item's elements.
    pub fn store_run(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&|_| true)?;
        let mut slots: Vec<_> = (0..layout.slots.min(20)).filter(|_| !self.one_in(10)).collect();
        if self.one_in(4) {
            self.rng.shuffle(&mut slots);
        }
        let base = self.base(&array);
        let store = |slot: usize| {
            let text = format!("$[{} + {}] = {};", layout.start, slot * layout.step, array.element.tamed("$"));
            Node::statement(text, vec![base.clone(), self.expression(array.element, 0)])
        };
        Some(Node::block(slots.into_iter().map(store).collect()))
    }

    /// Loads and stores in any order on a few neighbouring elements of the work-item's own.
    pub fn mixed_run(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&|_| true)?;
        let (base, element) = (self.base(&array), array.element);
        let access = |_| {
            let at = format!("$[{} + {}]", layout.start, self.rng.usize(..layout.slots.min(4)) * layout.step);
            if self.rng.bool() {
                let value = self.expression(element, 0);
                return Node::statement(format!("{at} = {};", element.tamed("$")), vec![base.clone(), value]);
            }
            let name = self.name("v");
            self.scope.places.push(Place::variable(&name, element));
            Node::statement(format!("{element} {name} = {at};"), vec![base.clone()])
        };
        Some(Node::block((0..8).map(access).collect()))
    }

    /// A run of stores that is interleaved with a run of loads from the same few elements. Each could be merged, and
    /// no store can be forwarded to the load of a pair.
    pub fn overlapping_run(&mut self, (): ()) -> Option<Node> {
        const SLOTS: usize = 4;
        let (array, layout) = self.owned_array(&|array| !array.element.is_float())?;
        (layout.step == 1 && layout.slots >= SLOTS).then_some(())?;
        let (element, digest) = (array.element, self.digest("sum")?);
        let mut stores = Vec::from_iter((0..SLOTS).map(|at| format!("own[{at}] = first + {at};\n")));
        let (mut loads, mut at) = (Vec::new(), 0);
        while at < SLOTS {
            let is_pair = at + 1 < SLOTS && !self.one_in(3);
            loads.push(match is_pair {
                true => format!("pair = vload2(0, own + {at}); sum = (sum * 31 + pair.x) * 31 + pair.y;\n"),
                false => format!("sum = sum * 31 + own[{at}];\n"),
            });
            at += 1 + usize::from(is_pair);
        }
        for run in [&mut stores, &mut loads] {
            self.rng.shuffle(run);
        }
        let accesses: String = stores.into_iter().map(|store| store + &loads.pop().unwrap_or_default()).collect();
        let text = format!(
            "{{\n{} {element} *own = $ + {};\n{element}2 pair;\nuint first = $, sum = 0;\n{accesses}$}}",
            array.space(),
            layout.start
        );
        Some(Node::statement(text, vec![self.base(&array), self.expression(Type::UINT, 0), digest]))
    }

    /// Copies a struct out of the work-item's elements, changes it, and copies it back.
    pub fn struct_update(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&|_| true)?;
        let (count, space, element) = (self.rng.usize(1..=layout.slots.min(40)), array.space(), array.element);
        let [from, to] = [(); 2].map(|()| self.own_index(&layout, count, 0));
        let text = format!(
            "{{\ntypedef struct {{ {element} e[{count}]; }} R;\nR r = *({space} R *)($ + ($));\nr.e[$] = $;\n\
             *({space} R *)($ + ($)) = r;\n}}"
        );
        let (change, value) = (self.index(count, 0), self.tamed_value(element));
        Some(Node::statement(text, vec![self.base(&array), from?.0, change, value, self.base(&array), to?.0]))
    }

    /// A block in which the bytes of one of the work-item's elements can be used.
    pub fn shared_bytes(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&|array| !array.element.is_float())?;
        let (name, space) = (self.name("g"), array.space());
        let mut children = vec![self.base(&array), self.own_index(&layout, 1, 0)?.0];
        children.push(self.nested(|generator| {
            generator.diverge();
            let bytes = vec![array.element.element_bytes()];
            generator
                .scope
                .places
                .extend(vec![Place { extents: bytes, ..Place::variable(format!("{name}[$]"), BYTE) }; 4]);
            generator.block()
        }));
        Some(Node::statement(format!("{{\n{space} uchar *{name} = ({space} uchar *)($ + ($));\n$}}"), children))
    }

    pub fn private_bytes(&mut self, (): ()) -> Option<Node> {
        let place = self.addressable(None).filter(|place| !place.ty.is_float() && place.ty.width != 3)?;
        let (name, target) = (self.name("q"), self.indexed(&place));
        let extents = vec![place.ty.element_bytes() * place.ty.width];
        self.scope.places.push(Place { extents, ..Place::variable(format!("{name}[$]"), BYTE) });
        Some(Node::statement(format!("uchar *{name} = (uchar *)&$;"), vec![target]))
    }

    /// Stores through a pointer that has been in memory, so that the compiler cannot know its buffer.
    pub fn stored_pointer(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&|_| true)?;
        let text = format!("{{\n{} {} *volatile t[2] = {{$, $}};\nt[$][$] = $;\n}}", array.space(), array.element);
        let (index, value) = (self.own_index(&layout, 1, 0)?.0, self.tamed_value(array.element));
        Some(Node::statement(text, vec![self.base(&array), self.base(&array), self.index(2, 0), index, value]))
    }
}

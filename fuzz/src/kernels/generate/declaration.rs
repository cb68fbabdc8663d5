//! Variables, private arrays, structs and pointers.

use super::super::tree::Node;
use super::super::types::Type;
use super::{Generator, Place};

impl Generator {
    pub fn record_type(&mut self) -> Node {
        let mut text = String::new();
        for _ in 0..self.rng.u32(1..5) {
            let (name, ty) = (self.name("f"), if self.one_in(3) { self.any_type() } else { self.element_type() });
            let extents = Vec::from_iter((!ty.is_vector() && self.one_in(3)).then(|| self.rng.usize(1..6)));
            text += &format!("{ty} {name}{}; ", subscripts(&extents));
            self.fields
                .push(Place { extents: extents.clone(), ..Place::variable(name + &"[$]".repeat(extents.len()), ty) });
        }
        Node::statement(format!("typedef struct {{ {text}}} S;\n"), Vec::new())
    }

    pub fn tamed_value(&mut self, ty: Type) -> Node {
        Node::fixed(ty.tamed("$"), vec![self.value(ty)])
    }

    pub fn variable(&mut self, (): ()) -> Option<Node> {
        let (name, ty) = (self.name("v"), self.any_type());
        let is_uniform = self.scope.is_converged && self.one_in(4);
        let value = self.nested(|generator| {
            generator.scope.wants_uniform = is_uniform;
            generator.tamed_value(ty)
        });
        self.scope.places.push(Place { is_uniform, ..Place::variable(&name, ty) });
        Some(Node::statement(format!("{ty} {name} = $;"), vec![value]))
    }

    pub fn private_array(&mut self, (): ()) -> Option<Node> {
        let (name, ty) = (self.name("p"), self.any_type());
        let mut extents = vec![self.pick(&[2, 3, 4, 5, 8, 19, 70]).min(80 / ty.width)];
        extents.extend((extents[0] < 6 && self.one_in(4)).then_some(3));
        let values = (0..self.rng.usize(1..=extents[0].min(4))).map(|_| self.tamed_value(ty)).collect();
        let attribute = self.pick(&["", "", "", " __attribute__((aligned(128)))"]);
        let declaration = format!("{ty} {name}{}{attribute} = {{$}};", subscripts(&extents));
        let first = if self.one_in(3) { format!("(*({name} + $))") } else { name + "[$]" };
        let text = first + &"[$]".repeat(extents.len() - 1);
        self.scope.places.push(Place { extents, ..Place::variable(text, ty) });
        Some(Node::statement(declaration, vec![Node::list(", ", values)]))
    }

    pub fn add_record(&mut self, text: String, extents: Vec<usize>) {
        for field in &self.fields {
            let extents = [&extents[..], &field.extents].concat();
            self.scope.places.push(Place { extents, ..Place::variable(format!("{text}.{}", field.text), field.ty) });
        }
        self.scope.records.push(Place { extents, ..Place::variable(text, Type::INT) });
    }

    pub fn any_record(&mut self) -> Option<Node> {
        let record = self.rng.choice(&self.scope.records)?.clone();
        Some(self.indexed(&record))
    }

    pub fn record(&mut self, (): ()) -> Option<Node> {
        let name = self.name("s");
        let extents = Vec::from_iter(self.one_in(3).then(|| self.rng.usize(2..4)));
        let first = self.tamed_value(self.fields[0].ty);
        let declaration = format!("S {name}{} = {{$}};", subscripts(&extents));
        self.add_record(name + &"[$]".repeat(extents.len()), extents);
        Some(Node::statement(declaration, vec![first]))
    }

    pub fn record_copy(&mut self, (): ()) -> Option<Node> {
        Some(Node::statement("$ = $;", vec![self.any_record()?, self.any_record()?]))
    }

    /// Something whose address may be taken, and through which any value may be stored.
    pub fn addressable(&mut self, ty: Option<Type>) -> Option<Place> {
        let is_private = |place: &Place| !place.text.contains('g');
        self.find_place(&|place| {
            place.is_writable && !place.is_uniform && is_private(place) && ty.is_none_or(|ty| place.ty == ty)
        })
    }

    pub fn private_pointer(&mut self, (): ()) -> Option<Node> {
        let first = self.addressable(None)?;
        let (second, name) = (self.addressable(Some(first.ty))?, self.name("q"));
        let children = vec![self.condition(0), self.indexed(&first), self.indexed(&second)];
        self.scope.places.push(Place::variable(format!("(*{name})"), first.ty));
        Some(Node::statement(format!("{} *{name} = $ ? &$ : &$;", first.ty), children))
    }

    /// A loop that moves a pointer over the work-item's own elements.
    pub fn pointer_walk(&mut self, (): ()) -> Option<Node> {
        let (array, layout) = self.owned_array(&|_| true)?;
        let (name, step, most) = (self.name("g"), layout.step, layout.slots.min(self.most_trips()?));
        let mut children = vec![self.base(&array), self.index(most, 0)];
        let test = self.pick(&["<", "!="]);
        let text = format!(
            "for ({} {} *{name} = $ + ({}), *end = {name} + ($ + 1) * {step}; {name} {test} end; {name} += {step}) {{\n$}}",
            array.space(),
            array.element,
            layout.start,
        );
        children.push(self.loop_body(most, false, vec![Place::variable(format!("(*{name})"), array.element); 3]));
        Some(Node::statement(text, children))
    }
}

fn subscripts(extents: &[usize]) -> String {
    extents.iter().map(|extent| format!("[{extent}]")).collect()
}

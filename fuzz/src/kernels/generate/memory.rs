//! Arrays in global, constant and local memory, and the address patterns that reach them.

use super::super::Argument;
use super::super::tree::{Kind, Node};
use super::super::types::Type;
use super::Generator;
use super::expression::Wanted;
use super::launch::{Axis, flattened};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Input,
    ConstantArgument,
    Table,
    Output,
    /// Perhaps the same buffer as the array before, and shared as that is.
    Twin,
    /// A buffer of which each group has a part, which it uses like local memory.
    GroupOutput,
    LocalVariable,
    LocalArgument,
}

#[derive(Clone)]
pub struct Array {
    pub name: String,
    pub storage: Storage,
    pub element: Type,
    /// In elements. For a `GroupOutput`, those of one group.
    pub length: usize,
}

/// Gives each work-item `slots` elements that no other has: `start + slot * step`.
#[derive(Clone)]
pub struct Layout {
    pub start: String,
    pub slots: usize,
    pub step: usize,
    /// It divides every start.
    align: usize,
    end: usize,
}

/// What work-items may do with an array between two barriers.
#[derive(Clone)]
pub enum Sharing {
    Closed,
    ReadOnly,
    Owned(Layout),
    /// Only this atomic operation, whose order does not matter. `tickets` is an addition whose result is used.
    Atomic(&'static str),
}

impl Array {
    pub fn space(&self) -> &'static str {
        match self.storage {
            Storage::ConstantArgument | Storage::Table => "constant",
            Storage::LocalVariable | Storage::LocalArgument => "local",
            _ => "global",
        }
    }

    pub fn takes_atomics(&self) -> bool {
        self.element.bits == 32 && !self.element.is_float()
    }
}

impl Generator {
    pub fn choose_arrays(&mut self) {
        use Storage::*;
        let mut storages = vec![Input, Output];
        let mut optional = vec![(3, Twin), (3, Output), (3, Input), (6, ConstantArgument), (6, Table)];
        if self.launch.cooperates {
            optional.extend([(2, LocalVariable), (2, LocalArgument), (3, GroupOutput)]);
        }
        storages.extend(optional.into_iter().filter(|&(odds, _)| self.one_in(odds)).map(|(_, storage)| storage));
        let group = flattened(&self.launch.local_axes()).size;
        for storage in storages {
            let mut array = Array { name: self.name("a"), storage, element: self.element_type(), length: 0 };
            let sharing;
            (array.length, sharing) = match storage {
                Input => {
                    (self.launch.items() * self.pick(&[1, 2, 4, 17, 40]) + self.pick(&[0, 0, 5, 64]), Sharing::ReadOnly)
                }
                ConstantArgument | Table => (self.rng.usize(1..40), Sharing::ReadOnly),
                Twin => {
                    array.element = self.arrays[1].element;
                    (self.arrays[1].length, self.scope.sharing[1].clone())
                }
                Output if self.arrays.len() > 1 && self.rng.bool() => {
                    array.element = self.pick(&[Type::INT, Type::UINT]);
                    let length = self.pick(&[1, 2, 7, 40, 3000]);
                    (length, self.atomic_sharing(length))
                }
                Output => {
                    let layout = self.layout(&self.launch.global_axes(), usize::MAX);
                    (layout.end, Sharing::Owned(layout))
                }
                GroupOutput | LocalVariable | LocalArgument => {
                    let length = group * self.pick(&[1, 1, 2, 3, 4]) + self.pick(&[0, 0, 1, 16]);
                    (length.min(4096 / array.element.element_bytes()), Sharing::ReadOnly)
                }
            };
            self.arrays.push(array);
            self.scope.sharing.push(sharing);
        }
    }

    pub fn atomic_sharing(&mut self, length: usize) -> Sharing {
        let has_tickets = length > 1 && self.one_in(4);
        let operation = self.pick(&["add", "add", "add", "sub", "min", "min", "max", "max", "and", "or", "xor"]);
        Sharing::Atomic(if has_tickets { "tickets" } else { operation })
    }

    /// A number that differs between any two points of `axes`.
    fn numbering(&mut self, axes: &[Axis]) -> Axis {
        let mut axes = axes.to_vec();
        if self.one_in(5) {
            self.rng.shuffle(&mut axes);
        }
        if self.one_in(6) {
            axes[0].text = format!("({} - {})", axes[0].size - 1, axes[0].text);
        }
        if axes.len() > 1 && self.one_in(3) {
            axes[0].size += self.rng.usize(1..6);
        }
        let Axis { text, size } = flattened(&axes);
        let text = match self.rng.u32(..14) {
            0 => format!("({} - {text})", size - 1),
            1 => format!("(({text} + {}) % {size})", self.rng.usize(..size)),
            2 if size % 7 != 0 => format!("({text} * 7 % {size})"),
            3 => format!("({text} ^ {})", self.rng.usize(..1 << size.trailing_zeros())),
            _ => text,
        };
        Axis { text, size }
    }

    /// `room` is at least the number of points of `axes`.
    pub fn layout(&mut self, axes: &[Axis], room: usize) -> Layout {
        loop {
            let item = self.numbering(axes);
            let slots = self.any_type().width.next_power_of_two() * self.pick(&[1, 1, 1, 2, 3, 4, 8]);
            let slots = if room / item.size < slots { (room / item.size).max(1) } else { slots };
            let base = self.pick(&[0, 0, 0, 0, 1, 2, 3, 16]);
            let (stride, step) = match self.rng.u32(..8) {
                0..=3 => (slots, 1),
                4 => (slots + self.pick(&[1, 2, 3, 16, 61]), 1),
                5 => (2, 2 * item.size),
                _ => (1, item.size + self.pick(&[0, 0, 1, 16])),
            };
            let end = base + (item.size - 1) * stride + (slots - 1) * step + 1;
            if end <= room {
                let align = 1 << (base | stride).trailing_zeros();
                return Layout { start: format!("{} * {stride} + {base}", item.text), slots, step, align, end };
            }
        }
    }

    /// Each parameter is followed by a comma.
    pub fn array_parameters(&self, of_kernel: bool) -> String {
        let declare = |array: &Array| match array.storage {
            Storage::Table => None,
            Storage::LocalVariable if of_kernel => None,
            Storage::Input if array.length % 4 == 1 => {
                Some(format!("global const {} *restrict {}, ", array.element, array.name))
            }
            Storage::Input => Some(format!("global const {} *{}, ", array.element, array.name)),
            _ => Some(format!("{} {} *{}, ", array.space(), array.element, array.name)),
        };
        self.arrays.iter().filter_map(declare).collect()
    }

    pub fn array_arguments(&mut self) -> Vec<Argument> {
        let groups = flattened(&self.launch.group_axes()).size;
        let (arrays, sharing) = (self.arrays.clone(), self.scope.sharing.clone());
        let argument = |(array, sharing): (&Array, &Sharing)| match array.storage {
            // As in a real reduction, the words start where any operand changes them.
            _ if let (Sharing::Atomic(operation @ ("min" | "max")), true) = (sharing, self.rng.bool()) => {
                let least = if array.element == Type::INT { 1 << 31 } else { 0u32 };
                let word = if *operation == "max" { least } else { !least };
                Some(Argument::Buffer(word.to_le_bytes().repeat(array.length)))
            }
            Storage::Table | Storage::LocalVariable => None,
            Storage::LocalArgument => Some(Argument::Local(array.length * array.element.element_bytes())),
            Storage::Twin if self.rng.bool() => Some(Argument::Alias),
            Storage::GroupOutput => Some(Argument::Buffer(self.sample_bytes(array.element, array.length * groups))),
            _ => Some(Argument::Buffer(self.sample_bytes(array.element, array.length))),
        };
        arrays.iter().zip(&sharing).filter_map(argument).collect()
    }

    pub fn tables(&mut self) -> Node {
        let table = |Array { name, element, length, .. }: &Array| {
            let values: Vec<_> = (0..*length).map(|_| element.literal(element.sample(&mut self.rng))).collect();
            Node::statement(format!("constant {element} {name}[] = {{{}}};", values.join(", ")), Vec::new())
        };
        Node::block(self.arrays.iter().filter(|array| array.storage == Storage::Table).map(table).collect())
    }

    pub fn find_array(&mut self, suits: &dyn Fn(&Array, &Sharing) -> bool) -> Option<(Array, Sharing)> {
        let all = self.arrays.iter().zip(&self.scope.sharing);
        let suitable: Vec<_> = all.filter(|(array, sharing)| suits(array, sharing)).collect();
        self.rng.choice(suitable).map(|(array, sharing)| (array.clone(), sharing.clone()))
    }

    pub fn owned_array(&mut self, suits: &dyn Fn(&Array) -> bool) -> Option<(Array, Layout)> {
        match self.find_array(&|array, sharing| suits(array) && matches!(sharing, Sharing::Owned(_)))? {
            (array, Sharing::Owned(layout)) => Some((array, layout)),
            _ => None,
        }
    }

    /// A pointer to the array's first element. Of twins it may be either.
    pub fn base(&mut self, array: &Array) -> Node {
        let name = &array.name;
        match array.storage {
            Storage::GroupOutput => Node::fixed(
                format!("({name} + {} * {})", flattened(&self.launch.group_axes()).text, array.length),
                Vec::new(),
            ),
            Storage::Twin if self.one_in(4) => {
                let condition = self.nested(|generator| {
                    generator.scope.sharing.fill(Sharing::Closed);
                    generator.condition(0)
                });
                Node::fixed(format!("($ ? {name} : {})", self.arrays[1].name), vec![condition])
            }
            _ => Node::fixed(name, Vec::new()),
        }
    }

    /// An index below `limit`: mostly a sum of ids and counters, else scattered.
    pub fn shared_index(&mut self, limit: usize, depth: u32) -> Node {
        let (mut terms, mut room) = (Vec::new(), limit - 1);
        for _ in 0..self.rng.u32(1..4) {
            let (axis, scale) = (self.pick(&self.axes()), self.pick(&[1, 1, 1, 1, 1, 2, 3, 4, 16, 17, 32, 37]));
            if let Some(left) = room.checked_sub((axis.size - 1) * scale) {
                let text = if self.one_in(6) { format!("({} - {})", axis.size - 1, axis.text) } else { axis.text };
                terms.push(Node::new(Kind::Index, format!("{text} * {scale}"), Vec::new()));
                room = left;
            }
        }
        terms.push(match self.rng.u32(..6) {
            0 if depth > 0 => self.index(room + 1, depth - 1),
            1 => Node::new(Kind::Index, room.to_string(), Vec::new()),
            _ => Node::new(Kind::Index, self.pick(&[0, 0, 0, 1, 2, 3]).min(room).to_string(), Vec::new()),
        });
        Node::list(" + ", terms)
    }

    /// The index of `width` elements of the work-item's own, and whether it is aligned for a vector of them.
    pub fn own_index(&mut self, layout: &Layout, width: usize, depth: u32) -> Option<(Node, bool)> {
        if width > layout.slots || (width > 1 && layout.step != 1) {
            return None;
        }
        let is_aligned = width.is_power_of_two() && layout.align >= width && !self.one_in(3);
        let (choices, scale) = if is_aligned { (layout.slots / width, width) } else { (layout.slots - width + 1, 1) };
        let slot = if choices == 1 { Node::fixed("0", Vec::new()) } else { self.index(choices, depth) };
        Some((Node::fixed(format!("{} + $ * {}", layout.start, scale * layout.step), vec![slot]), is_aligned))
    }

    pub fn load(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let may_be_owned = !self.scope.wants_uniform;
        let (array, sharing) = self.find_array(&|_, sharing| match sharing {
            Sharing::Owned(_) => may_be_owned,
            _ => matches!(sharing, Sharing::ReadOnly),
        })?;
        let from = array.element.with_width(ty.width);
        let (index, is_aligned) = match sharing {
            Sharing::Owned(layout) => self.own_index(&layout, ty.width, depth)?,
            _ if array.length < ty.width => return None,
            _ if array.storage == Storage::Input && ty.is_vector() && ty.width != 3 && self.rng.bool() => {
                let index = self.shared_index(array.length / ty.width, depth);
                (Node::fixed(format!("($) * {}", ty.width), vec![index]), true)
            }
            _ => (self.shared_index(array.length - ty.width + 1, depth), false),
        };
        let text =
            match (ty.width, is_aligned && matches!(array.storage, Storage::Input | Storage::Output | Storage::Twin)) {
                (1, _) if array.space() != "constant" && self.one_in(20) => {
                    format!("((volatile const {} {from} *)$)[$]", array.space())
                }
                (1, _) => "$[$]".into(),
                (_, true) => format!("(*(global const {from} *)($ + ($)))"),
                (width, false) => format!("vload{width}(0, $ + ($))"),
            };
        let value = Node::value(from, text, vec![self.base(&array), index]);
        Some(self.converted(value, from, ty))
    }

    /// A load whose address is wild in the work-items that skip it.
    pub fn guarded_load(&mut self, (ty, _): Wanted) -> Option<Node> {
        let (array, _) = self.find_array(&|_, sharing| matches!(sharing, Sharing::ReadOnly))?;
        let (axis, element) = (self.pick(&self.axes()), array.element);
        let index = format!("(int){} * {} + {}", axis.text, self.pick(&[1, 1, 2, -1, 1000]), self.rng.i32(-20..20));
        let guard = match self.rng.bool() {
            true => format!("{index} >= 0 && {index} < {}", array.length),
            false => format!("(uint)({index}) < {}", array.length),
        };
        let value = Node::value(element, format!("(({element})({guard} ? $[{index}] : 1))"), vec![self.base(&array)]);
        Some(self.converted(value, element, ty))
    }

    /// Stores `value` of type `ty`, or else a new expression.
    pub fn store(&mut self, given: Option<(Node, Type)>) -> Option<Node> {
        let (array, layout) = self.owned_array(&|_| true)?;
        let ty = array.element.with_width(given.as_ref().map_or_else(|| self.any_type().width, |(_, ty)| ty.width));
        let (index, is_aligned) = self.own_index(&layout, ty.width, 1)?;
        let value = match given {
            Some((value, from)) => self.converted(value, from, ty),
            None => self.value(ty),
        };
        let (base, stored) = (self.base(&array), ty.tamed("$"));
        Some(match (ty.width, is_aligned && matches!(array.storage, Storage::Output | Storage::Twin)) {
            (1, _) => {
                Node::statement(format!("$[$] {} {stored};", self.assignment_operator(ty)), vec![base, index, value])
            }
            (_, true) => Node::statement(format!("*(global {ty} *)($ + ($)) = {stored};"), vec![base, index, value]),
            (width, false) => {
                Node::statement(format!("vstore{width}({stored}, 0, $ + ($));"), vec![value, base, index])
            }
        })
    }
}

//! The kernel's side: each `printf` becomes a call of a function that reserves a record and fills it.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::conversion::{LETTERS, string_arguments};
use super::{CAPACITY, HEADER_BYTES, INDIRECT, Tag};
use crate::{
    AtomicOp, BinaryOp, Builder, Cast, Comparison, Edge, Format, FuncId, Function, KernelParam, Linkage, Module, Op,
    ParamKind, SlotData, Space, Terminator, Type, Value,
};

const BUFFER: Type = Type::ptr(Space::Global);

/// Replaces every `Printf`. Each function that prints, itself or through a callee, gets the buffer as a last
/// parameter.
pub fn lower(module: &mut Module) {
    let prints = printing_functions(module);
    let mut writers = FxHashMap::default();
    for id in module.functions.keys().filter(|&id| prints[id]) {
        let buffer = add_buffer(&mut module.functions[id]);
        for value in module.functions[id].live_values().collect::<Vec<_>>() {
            let function = &module.functions[id];
            let callee = match function.values[value].op {
                Op::Call(callee) if prints[callee] => callee,
                Op::Printf(format) => {
                    let types: Vec<_> = function.values[value].args.iter().map(|&arg| function.type_of(arg)).collect();
                    *writers.entry((format, types)).or_insert_with_key(|(_, types)| add_writer(module, format, types))
                }
                _ => continue,
            };
            let inst = &mut module.functions[id].values[value];
            inst.op = Op::Call(callee);
            inst.args.push(buffer);
        }
    }
}

fn printing_functions(module: &Module) -> SecondaryMap<FuncId, bool> {
    let mut callers = SecondaryMap::<FuncId, Vec<FuncId>>::new();
    let mut pending = Vec::new();
    for (id, function) in module.functions.iter().filter(|_| !module.formats.is_empty()) {
        for value in function.live_values() {
            match function.values[value].op {
                Op::Printf(_) => pending.push(id),
                Op::Call(callee) => callers[callee].push(id),
                _ => {}
            }
        }
    }
    let mut prints = SecondaryMap::new();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut prints[id], true) {
            pending.append(&mut callers[id]);
        }
    }
    prints
}

fn add_buffer(function: &mut Function) -> Value {
    function.params.push(BUFFER);
    if let Some(kernel) = &mut function.kernel {
        let param = KernelParam::new("__printf_buffer", "uint*", ParamKind::PrintfBuffer);
        kernel.params.push(KernelParam { is_restrict: true, ..param });
    }
    function.add_param(Function::ENTRY, BUFFER)
}

/// What a record holds after its length.
enum Item {
    Word(Value),
    /// It is empty, and the pointer is not followed, where `is_wanted` is false.
    String {
        pointer: Value,
        is_wanted: Option<Value>,
        length: Value,
        padded: Value,
    },
}

/// Adds the function that prints one format with arguments of these types.
fn add_writer(module: &mut Module, format: Format, types: &[Type]) -> FuncId {
    let name = format!("__printf_{}", module.functions.len());
    let mut function = Function::declare(name, [types, &[BUFFER]].concat(), Type::I32);
    function.linkage = Linkage::Internal;
    let mut writer =
        Writer { builder: Builder::define(&mut function), size_type: module.size_type(), items: Vec::new() };
    let params = writer.builder.function.blocks[Function::ENTRY].params.clone();
    writer.push_constant(format.as_u32());
    match &params[..types.len()] {
        &[text, ref args @ ..] if module.formats[format] == INDIRECT && types[0].space().is_some() => {
            writer.push_indirect(text, args);
        }
        args => {
            for (&arg, is_string) in args.iter().zip(string_arguments(&module.formats[format])) {
                if is_string && writer.is_pointer(arg) {
                    writer.push_string(arg, None)
                } else {
                    writer.push_number(arg)
                }
            }
        }
    }
    writer.write(params[types.len()]);
    module.functions.push(function)
}

struct Writer<'a> {
    builder: Builder<'a>,
    size_type: Type,
    items: Vec<Item>,
}

impl Writer<'_> {
    fn word(&mut self, value: u32) -> Value {
        self.builder.constant(Type::I32, value.into())
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, b: u32) -> Value {
        let b = self.word(b);
        self.builder.binary(op, a, b)
    }

    fn offset(&mut self, pointer: Value, mut bytes: Value) -> Value {
        if self.size_type != Type::I32 {
            bytes = self.builder.cast(Cast::ZeroExtend, self.size_type, bytes);
        }
        self.builder.ptr_add(pointer, bytes)
    }

    fn advance(&mut self, pointer: Value, bytes: u32) -> Value {
        let bytes = self.builder.constant(self.size_type, bytes.into());
        self.builder.ptr_add(pointer, bytes)
    }

    fn push_constant(&mut self, word: u32) {
        let word = self.word(word);
        self.items.push(Item::Word(word));
    }

    fn push_number(&mut self, arg: Value) {
        let ty = self.builder.function.type_of(arg);
        let bits = ty.scalar.bits(self.size_type.scalar.bits(0));
        self.push_constant(Tag { bits: bits as u8, width: ty.width, is_float: ty.scalar.is_float() }.to_word());
        for index in 0..ty.width {
            let mut element = if ty.is_vector() { self.builder.extract(arg, index) } else { arg };
            if ty.space().is_some() {
                element = self.builder.cast(Cast::Bits, self.size_type, element);
            }
            if bits == 64 {
                let halves = self.builder.cast(Cast::Bits, Type::I32.with_width(2), element);
                self.items.extend([0, 1].map(|half| Item::Word(self.builder.extract(halves, half))));
            } else {
                let cast = if bits == 32 { Cast::Bits } else { Cast::ZeroExtend };
                self.items.push(Item::Word(self.builder.cast(cast, Type::I32, element)));
            }
        }
    }

    /// Runs `body` on each byte of a string and its index, and returns the string's length.
    fn for_each_byte(
        &mut self,
        string: Value,
        is_wanted: Option<Value>,
        body: impl FnOnce(&mut Self, Value, Value),
    ) -> Value {
        let [header, inside, after] = [(); 3].map(|()| self.builder.function.add_block());
        let index = self.builder.function.add_param(header, Type::I32);
        let (length, zero) = (self.builder.function.add_param(after, Type::I32), self.word(0));
        let edge = |target, arg| Edge { target, args: vec![arg] };
        self.builder.terminate(match is_wanted {
            Some(is_wanted) => Terminator::Branch(is_wanted, [edge(header, zero), edge(after, zero)]),
            None => Terminator::Jump(edge(header, zero)),
        });
        self.builder.block = header;
        let address = self.offset(string, index);
        let (byte, nul) = (self.builder.load(Type::I8, address, 1), self.builder.constant(Type::I8, 0));
        let goes_on = self.builder.compare(Comparison::Ne, byte, nul);
        self.builder.terminate(Terminator::Branch(goes_on, [inside.into(), edge(after, index)]));
        self.builder.block = inside;
        body(self, byte, index);
        let next = self.with_constant(BinaryOp::Add, index, 1);
        self.builder.terminate(Terminator::Jump(edge(header, next)));
        self.builder.block = after;
        length
    }

    fn push_string(&mut self, pointer: Value, is_wanted: Option<Value>) {
        self.push_constant(Tag::STRING.to_word());
        let length = self.for_each_byte(pointer, is_wanted, |_, _, _| {});
        let beyond = self.with_constant(BinaryOp::Add, length, 3);
        let padded = self.with_constant(BinaryOp::And, beyond, !3);
        self.items.push(Item::String { pointer, is_wanted, length, padded });
    }

    fn is_pointer(&self, arg: Value) -> bool {
        self.builder.function.type_of(arg).space().is_some()
    }

    fn push_indirect(&mut self, text: Value, args: &[Value]) {
        self.push_string(text, None);
        for (&arg, index) in args.iter().zip(0..) {
            if self.is_pointer(arg) {
                let is_string = self.takes_string(text, index);
                self.push_string(arg, Some(is_string));
            }
            self.push_number(arg);
        }
    }

    /// 1 if the byte is among these, and otherwise 0.
    fn is_among(&mut self, byte: Value, set: &[u8]) -> Value {
        let mut found = self.builder.constant(Type::BOOL, 0);
        for &member in set {
            let member = self.builder.constant(Type::I8, member.into());
            let is_this = self.builder.compare(Comparison::Eq, byte, member);
            found = self.builder.binary(BinaryOp::Or, found, is_this);
        }
        self.builder.cast(Cast::ZeroExtend, Type::I32, found)
    }

    /// Whether the format that `text` points to has `%s` for the argument with this index.
    fn takes_string(&mut self, text: Value, index: u32) -> Value {
        // Whether a conversion is open, how many arguments are left to pass, and the answer.
        let state = [0, index, 0].map(|initial| {
            let slot = self.builder.function.slots.push(SlotData { bytes: 4, align: 4 });
            let (place, initial) =
                (self.builder.push(Op::SlotAddr(slot), Type::ptr(Space::Private), &[]), self.word(initial));
            self.builder.store(place, initial, 4);
            place
        });
        self.for_each_byte(text, None, |writer, byte, _| {
            let [is_open, left, found] = state.map(|place| writer.builder.load(Type::I32, place, 4));
            let [ends, is_star, is_s] = [LETTERS, b"*", b"s"].map(|set| {
                let is_among = writer.is_among(byte, set);
                writer.builder.binary(BinaryOp::And, is_among, is_open)
            });
            let (is_percent, zero) = (writer.is_among(byte, b"%"), writer.word(0));
            let builder = &mut writer.builder;
            let [toggles, taken] = [is_percent, is_star].map(|other| builder.binary(BinaryOp::Or, ends, other));
            let is_its_turn = builder.compare(Comparison::Eq, left, zero);
            let next = [
                builder.binary(BinaryOp::Xor, is_open, toggles),
                builder.binary(BinaryOp::Sub, left, taken),
                builder.select(is_its_turn, is_s, found),
            ];
            state.into_iter().zip(next).for_each(|(place, value)| builder.store(place, value, 4));
        });
        let (found, zero) = (self.builder.load(Type::I32, state[2], 4), self.word(0));
        self.builder.compare(Comparison::Ne, found, zero)
    }

    fn write(mut self, buffer: Value) {
        let items = std::mem::take(&mut self.items);
        let mut bytes = self.word(4 + 4 * items.len() as u32);
        for item in &items {
            if let Item::String { padded, .. } = *item {
                bytes = self.builder.binary(BinaryOp::Add, bytes, padded);
            }
        }
        let mut cursor = self.reserve(buffer, bytes);
        for item in [Item::Word(bytes)].into_iter().chain(items) {
            let (Item::Word(word) | Item::String { length: word, .. }) = item;
            self.builder.store(cursor, word, 4);
            cursor = self.advance(cursor, 4);
            if let Item::String { pointer, is_wanted, padded, .. } = item {
                self.for_each_byte(pointer, is_wanted, |writer, byte, index| {
                    let address = writer.offset(cursor, index);
                    writer.builder.store(address, byte, 1);
                });
                cursor = self.offset(cursor, padded);
            }
        }
        let success = self.word(0);
        self.builder.terminate(Terminator::Return(Some(success)));
    }

    /// Gives the start of a record, or makes the function return -1.
    fn reserve(&mut self, buffer: Value, bytes: Value) -> Value {
        let [fits, full] = [(); 2].map(|()| self.builder.function.add_block());
        let start = self.builder.push(Op::Atomic(AtomicOp::Add), Type::I32, &[buffer, bytes]);
        let (end, capacity) = (self.builder.binary(BinaryOp::Add, start, bytes), self.word(CAPACITY));
        let has_room = self.builder.compare(Comparison::ULe, end, capacity);
        self.builder.terminate(Terminator::Branch(has_room, [fits.into(), full.into()]));

        self.builder.block = full;
        // Taking the count back to the capacity keeps it from ever wrapping round.
        self.builder.push(Op::Atomic(AtomicOp::UMin), Type::I32, &[buffer, capacity]);
        let (overflow, complement) = (self.advance(buffer, 4), self.with_constant(BinaryOp::Xor, start, !0));
        self.builder.push(Op::Atomic(AtomicOp::UMax), Type::I32, &[overflow, complement]);
        let failure = self.word(!0);
        self.builder.terminate(Terminator::Return(Some(failure)));

        self.builder.block = fits;
        let records = self.advance(buffer, HEADER_BYTES);
        self.offset(records, start)
    }
}

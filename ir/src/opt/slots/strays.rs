//! Keeps the fault of a store outside an array that leaves memory, for targets that report such stores.
//!
//! Each store that may be outside notes its number in a variable if it is. The function then ends with a store to null
//! at that one's position, so the code between gains no branches.

use rustc_hash::FxHashMap;

use crate::analysis::Cfg;
use crate::{Block, Builder, Comparison, Edge, Function, Op, Position, Slot, SlotData, Space, Terminator, Type, Value};

const POINTER: Type = Type::ptr(Space::Private);

#[derive(Default)]
pub struct Strays {
    variable: Option<Slot>,
    /// From 1, by position.
    numbers: FxHashMap<Position, u64>,
}

impl Strays {
    /// Notes a store at the builder's position if `offset` is not from 0 to `last`.
    pub fn check(&mut self, builder: &mut Builder, offset: Value, last: u32) {
        let slots = &mut builder.function.slots;
        let variable = *self.variable.get_or_insert_with(|| slots.push(SlotData { bytes: 4, align: 4 }));
        let next = self.numbers.len() as u64 + 1;
        let number = builder.constant(Type::I32, *self.numbers.entry(builder.position).or_insert(next));
        let last = builder.constant(builder.function.type_of(offset), last.into());
        let is_outside = builder.compare(Comparison::ULt, last, offset);
        let address = builder.push(Op::SlotAddr(variable), POINTER, &[]);
        let earlier = builder.load(Type::I32, address, 4);
        let noted = builder.select(is_outside, number, earlier);
        builder.store(address, noted, 4);
    }

    /// Makes each return report what was noted. `cfg` is the function's.
    pub fn report(self, function: &mut Function, cfg: &Cfg) {
        let Some(variable) = self.variable else { return };
        let body = std::mem::take(&mut function.blocks[Function::ENTRY].body);
        let mut builder = Builder::new(function, Function::ENTRY);
        let (address, zero) = (builder.push(Op::SlotAddr(variable), POINTER, &[]), builder.constant(Type::I32, 0));
        builder.store(address, zero, 4);
        builder.function.blocks[Function::ENTRY].body.extend(body);

        let (first, last) = (builder.function.add_block(), builder.function.add_block());
        let ty = builder.function.result;
        let result = (ty != Type::VOID).then(|| builder.function.add_param(first, ty));
        for &block in cfg.order() {
            let terminator = &mut builder.function.blocks[block].terminator;
            if let Terminator::Return(value) = *terminator {
                *terminator = Terminator::Jump(Edge { target: first, args: Vec::from_iter(value) });
            }
        }
        builder.function.blocks[last].terminator = Terminator::Return(result);

        let mut stores = Vec::from_iter(self.numbers);
        stores.sort_unstable_by_key(|&(_, number)| number);
        builder.block = first;
        let noted = builder.load(Type::I32, address, 4);
        let has_stray = builder.compare(Comparison::Ne, noted, zero);
        enter_if(&mut builder, has_stray, last);
        for (position, number) in stores {
            builder.position = position;
            let (number, null) = (builder.constant(Type::I32, number), builder.constant(POINTER, 0));
            let (is_this, next) = (builder.compare(Comparison::Eq, noted, number), builder.function.add_block());
            enter_if(&mut builder, is_this, next);
            builder.store(null, zero, 4);
            builder.terminate(Terminator::Jump(next.into()));
            builder.block = next;
        }
        builder.terminate(Terminator::Jump(last.into()));
    }
}

/// Goes on in a new block if the condition holds.
fn enter_if(builder: &mut Builder, condition: Value, otherwise: Block) {
    let then = builder.function.add_block();
    builder.terminate(Terminator::Branch(condition, [then.into(), otherwise.into()]));
    builder.block = then;
}

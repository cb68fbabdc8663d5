//! Replaces vector arithmetic with arithmetic on the elements.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::edit::{Emit, Substitution, int_type};
use crate::analysis::Cfg;
use crate::{BinaryOp, Block, Builder, Cast, Edge, Function, Inst, Module, Op, Terminator, Type, Value};

type Elements = SmallVec<[Value; 4]>;

/// Afterwards a vector is only a parameter, a loaded value or a call's result, followed by its `Extract`s; or a
/// `Build`, followed by the store, call or return that takes it. The other passes keep it so.
pub fn scalarize(module: &mut Module) {
    for function in module.functions.values_mut() {
        scalarize_function(function, module.pointer_bits);
    }
}

pub(super) fn scalarize_function(function: &mut Function, pointer_bits: u32) {
    if !function.values.values().any(|inst| inst.ty.is_vector()) {
        return;
    }
    if function.result.is_vector() {
        join_returns(function);
    }
    let cfg = Cfg::new(function);
    let builder = Builder::new(function, Function::ENTRY);
    let mut scalarizer =
        Scalarizer { builder, elements: SecondaryMap::new(), substitution: Substitution::default(), pointer_bits };
    for &block in cfg.order() {
        scalarizer.visit(block);
    }
    scalarizer.substitution.apply(function);
}

/// With one return, inlining the function makes no vector parameter.
fn join_returns(function: &mut Function) {
    let exit = function.add_block();
    for block in function.blocks.values_mut() {
        if let Terminator::Return(Some(value)) = block.terminator {
            block.terminator = Terminator::Jump(Edge { target: exit, args: vec![value] });
        }
    }
    function.blocks[exit].terminator = Terminator::Return(Some(function.add_param(exit, function.result)));
}

struct Scalarizer<'a> {
    builder: Builder<'a>,
    elements: SecondaryMap<Value, Elements>,
    substitution: Substitution,
    pointer_bits: u32,
}

impl Scalarizer<'_> {
    fn ty(&self, value: Value) -> Type {
        self.builder.function.type_of(value)
    }

    fn elements(&mut self, value: Value) -> Elements {
        if self.elements[value].is_empty() {
            return (0..self.ty(value).width).map(|index| self.builder.element(value, index)).collect();
        }
        self.elements[value].clone()
    }

    /// The operand of an instruction that takes vectors whole.
    fn whole(&mut self, value: Value) -> Value {
        let elements = self.elements(value);
        self.builder.gather(&elements)
    }

    fn define(&mut self, value: Value, elements: Elements) {
        match elements[..] {
            [only] => self.substitution.insert(value, only),
            _ => self.elements[value] = elements,
        }
    }

    fn take_apart(&mut self, value: Value) {
        if self.ty(value).is_vector() {
            self.elements[value] = self.elements(value);
        }
    }

    fn visit(&mut self, block: Block) {
        self.builder.block = block;
        let data = &mut self.builder.function.blocks[block];
        let (params, body) = (std::mem::take(&mut data.params), std::mem::take(&mut data.body));
        let mut terminator = std::mem::replace(&mut data.terminator, Terminator::Return(None));
        for param in params {
            let ty = self.ty(param);
            if ty.is_vector() && block != Function::ENTRY {
                self.elements[param] =
                    (0..ty.width).map(|_| self.builder.function.add_param(block, ty.element())).collect();
            } else {
                self.builder.function.blocks[block].params.push(param);
                self.take_apart(param);
            }
        }
        for value in body {
            let inst = &self.builder.function.values[value];
            if inst.ty.is_vector() || inst.args.iter().any(|&arg| self.ty(arg).is_vector()) {
                self.builder.position = inst.position;
                self.split(value, &inst.clone());
            } else {
                self.builder.function.blocks[block].body.push(value);
            }
        }
        if let Terminator::Return(Some(value)) = &mut terminator {
            *value = self.whole(*value);
        }
        for edge in terminator.edges_mut() {
            edge.args = edge.args.iter().flat_map(|&arg| self.elements(arg)).collect();
        }
        self.builder.terminate(terminator);
    }

    fn split(&mut self, value: Value, inst: &Inst) {
        if !inst.op.is_pure() {
            self.builder.function.values[value].args = inst.args.iter().map(|&arg| self.whole(arg)).collect();
            self.builder.function.blocks[self.builder.block].body.push(value);
            return self.take_apart(value);
        }
        let args: SmallVec<[Elements; 4]> = inst.args.iter().map(|&arg| self.elements(arg)).collect();
        let elements = match inst.op {
            Op::Build => inst.args.clone(),
            Op::Extract(index) => Elements::from_slice(&[args[0][usize::from(index)]]),
            Op::Cast(Cast::Bits) => self.reinterpret(&args[0], inst.ty.element()),
            op => {
                let op = if let Op::Map(callee) = op { Op::Call(callee) } else { op };
                let element = |index: usize| {
                    let args: Elements = args.iter().map(|elements| elements[index % elements.len()]).collect();
                    self.builder.push_with(op, inst.ty.element(), &args, inst.flags)
                };
                (0..inst.ty.width.into()).map(element).collect()
            }
        };
        self.define(value, elements);
    }

    /// The same bytes as elements of another type.
    fn reinterpret(&mut self, elements: &[Value], ty: Type) -> Elements {
        let pointer_bits = self.pointer_bits;
        let (from, to) = (self.ty(elements[0]).scalar.bits(pointer_bits), ty.scalar.bits(pointer_bits));
        let builder = &mut self.builder;
        let mut resized = Elements::new();
        if from == to {
            resized.extend_from_slice(elements);
        }
        for (index, &element) in (0..).zip(elements).filter(|_| from != to) {
            let element = builder.reinterpret(element, int_type(from), pointer_bits);
            if from > to {
                for shift in (0..from).step_by(to as usize) {
                    let shifted = builder.with_constant(BinaryOp::LShr, element, shift.into());
                    resized.push(builder.resize(shifted, to));
                }
                continue;
            }
            let (wide, shift) = (builder.resize(element, to), index * from % to);
            let placed = builder.with_constant(BinaryOp::Shl, wide, shift.into());
            match resized.last_mut().filter(|_| shift > 0) {
                Some(low) => *low = builder.binary(BinaryOp::Or, *low, placed),
                None => resized.push(placed),
            }
        }
        resized.into_iter().map(|element| builder.reinterpret(element, ty, pointer_bits)).collect()
    }
}

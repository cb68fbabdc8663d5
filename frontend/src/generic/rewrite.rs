//! Gives each generic pointer the type of the space that it points to, and tags and tests the others.

use cranelift_entity::SecondaryMap;
use quadrille_ir::{Builder, Edge, FuncId, Function, Inst, Linkage, Module, Op, Space, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use super::infer::{Facts, Inference, Instance, Target, is_original};
use super::{GENERIC, Marker, Markers, SPACES};

type Outcome<T> = Result<T, &'static str>;

struct Unit<'a> {
    module: &'a mut Module,
    markers: &'a mut Markers,
    inference: Inference,
    copies: FxHashMap<Instance, FuncId>,
    pending: Vec<(Instance, FuncId)>,
}

struct Body<'a, 'b> {
    unit: &'b mut Unit<'a>,
    /// The function before any change.
    source: &'b Function,
    facts: &'b Facts,
    builder: Builder<'b>,
    /// What stands for each instruction that is dropped.
    replacements: SecondaryMap<Value, Option<Value>>,
}

pub fn module(module: &mut Module, markers: &mut Markers) -> Outcome<()> {
    let inference = Inference::new(module.functions.values().map(Function::compacted).collect());
    let own = module.functions.iter().filter(|&(id, it)| it.is_defined() && markers.of(Op::Call(id)).is_none());
    let pending = own.map(|(id, function)| ((id, vec![Target::Any; function.params.len()]), id)).collect();
    let mut unit = Unit { module, markers, inference, copies: FxHashMap::default(), pending };
    while let Some((instance, id)) = unit.pending.pop() {
        unit.module.functions[id] = unit.rewrite(&instance)?;
    }
    Ok(())
}

impl Unit<'_> {
    fn function_for(&mut self, instance: Instance) -> FuncId {
        if is_original(&instance) {
            return instance.0;
        }
        *self.copies.entry(instance).or_insert_with_key(|instance| {
            let id = self.module.functions.push(Function::declare("", Vec::new(), Type::VOID));
            self.pending.push((instance.clone(), id));
            id
        })
    }

    fn rewrite(&mut self, instance: &Instance) -> Outcome<Function> {
        let (source, facts) =
            (&self.inference.functions.clone()[instance.0], self.inference.facts(self.markers, instance));
        let mut function = source.clone();
        for (value, inst) in function.values.iter_mut().filter(|(_, inst)| inst.ty == GENERIC) {
            inst.ty = facts.of(value).ty();
        }
        if !is_original(instance) {
            function.params = source.blocks[Function::ENTRY].params.iter().map(|&it| function.type_of(it)).collect();
            function.result = if source.result == GENERIC { facts.result().ty() } else { source.result };
            (function.linkage, function.kernel) = (Linkage::Internal, None);
        }
        let builder = Builder::new(&mut function, Function::ENTRY);
        let mut body = Body { unit: self, source, facts: &facts, builder, replacements: SecondaryMap::new() };
        for (block, data) in &source.blocks {
            body.builder.block = block;
            body.builder.function.blocks[block].body.clear();
            data.body.iter().try_for_each(|&value| body.instruction(value))?;
            body.terminator(data.terminator.clone())?;
        }
        let mut replacements = body.replacements;
        let mut replace = |value: Value| {
            let chain = std::iter::successors(Some(value), |&it| replacements[it]).collect::<Vec<_>>();
            let (&last, rest) = chain.split_last().expect("it has the value itself");
            rest.iter().for_each(|&it| replacements[it] = Some(last));
            last
        };
        function.values.values_mut().flat_map(|inst| &mut inst.args).for_each(|arg| *arg = replace(*arg));
        function.blocks.values_mut().for_each(|block| block.terminator.map_operands(&mut replace));
        Ok(function.compacted())
    }
}

impl Body<'_, '_> {
    fn mark(&mut self, marker: Marker, operand: Value) -> Value {
        self.unit.markers.call(self.unit.module, &mut self.builder, marker, operand)
    }

    /// A pointer with the facts `from`, in the form of one with the facts `to`, which include those.
    fn convert(&mut self, pointer: Value, from: Target, to: Target) -> Outcome<Value> {
        Ok(match from {
            _ if from.ty() == to.ty() => pointer,
            Target::One(Space::Constant) => {
                return Err("a generic pointer to a constant table cannot be stored, or mixed with other pointers");
            }
            Target::One(space) => self.mark(Marker::From(space), pointer),
            _ => self.builder.constant(to.ty(), 0),
        })
    }

    /// An operand, in the form of a pointer with these facts if it is one.
    fn operand(&mut self, value: Value, to: Target) -> Outcome<Value> {
        if self.source.type_of(value) == GENERIC { self.convert(value, self.facts.of(value), to) } else { Ok(value) }
    }

    fn terminator(&mut self, mut terminator: Terminator) -> Outcome<()> {
        if let Terminator::Return(Some(value)) = &mut terminator {
            *value = self.operand(*value, self.facts.result())?;
        }
        for edge in terminator.edges_mut() {
            for (arg, &param) in edge.args.iter_mut().zip(&self.source.blocks[edge.target].params) {
                *arg = self.operand(*arg, self.facts.of(param))?;
            }
        }
        self.builder.terminate(terminator);
        Ok(())
    }

    fn instruction(&mut self, value: Value) -> Outcome<()> {
        let (facts, mut inst) = (self.facts, self.builder.function.values[value].clone());
        self.builder.position = inst.position;
        let (kept, wanted) = match inst.op {
            op if let Some(marker) = self.unit.markers.of(op) => {
                self.replacements[value] = Some(self.marker(marker, inst.args[0]));
                return Ok(());
            }
            Op::Call(callee) => return self.call(value, callee, inst),
            Op::PtrAdd | Op::Select => (0, facts.of(value)),
            Op::Compare(_) => (0, facts.of(inst.args[0]).join(facts.of(inst.args[1]))),
            Op::Store { .. } => (1, facts.held_at(self.source, inst.args[0]).unwrap_or(Target::Any)),
            Op::Load { .. } | Op::Copy { .. } | Op::Zero { .. } | Op::Atomic(_) | Op::Printf(_) => {
                (usize::MAX, Target::Any)
            }
            _ => (0, Target::Any),
        };
        for arg in inst.args.iter_mut().skip(kept) {
            *arg = self.operand(*arg, wanted)?;
        }
        let addresses = match inst.op {
            Op::Copy { .. } => 2,
            Op::Load { .. } | Op::Store { .. } | Op::Zero { .. } | Op::Atomic(_) => 1,
            _ => 0,
        };
        let is_tagged =
            |&index: &usize| facts.marked.contains(inst.args[index]) && facts.of(inst.args[index]) == Target::Any;
        let tagged: Vec<_> = (0..addresses).filter(is_tagged).collect();
        let result = self.access(inst, &tagged);
        self.replacements[value] = Some(result);
        Ok(())
    }

    fn marker(&mut self, marker: Marker, operand: Value) -> Value {
        match (marker, self.facts.of(operand)) {
            (Marker::From(_) | Marker::Generic, _) | (Marker::To(Space::Global), Target::Any) => operand,
            (_, Target::Any) => self.mark(marker, operand),
            (Marker::To(space), target) if target.ty() == Type::ptr(space) => operand,
            (Marker::To(space), _) => self.builder.constant(Type::ptr(space), 0),
            (Marker::Is(space), target) => self.builder.constant(Type::BOOL, (target.ty() == Type::ptr(space)).into()),
        }
    }

    fn call(&mut self, value: Value, callee: FuncId, mut inst: Inst) -> Outcome<()> {
        let args = inst.args.iter().map(|&arg| self.facts.of(arg)).collect();
        let (instance, result) = self.unit.inference.call(self.unit.markers, callee, args);
        for (arg, &wanted) in inst.args.iter_mut().zip(&instance.1) {
            *arg = self.operand(*arg, wanted)?;
        }
        let is_pointer = self.source.type_of(value) == GENERIC;
        let op = Op::Call(self.unit.function_for(instance));
        let call = self.builder.push_with(op, if is_pointer { result.ty() } else { inst.ty }, &inst.args, inst.flags);
        self.replacements[value] =
            Some(if is_pointer { self.convert(call, result, self.facts.of(value))? } else { call });
        Ok(())
    }

    /// Emits an instruction, once for each space of each of the operands with these indices.
    fn access(&mut self, mut inst: Inst, tagged: &[usize]) -> Value {
        let Some((&index, rest)) = tagged.split_first() else {
            let space = inst.args.first().and_then(|&pointer| self.builder.function.type_of(pointer).space());
            // Only a program that is wrong gets there, so it faults.
            if !space.is_none_or(|space| allows(inst.op, space)) {
                inst.args[0] = self.builder.constant(GENERIC, 0);
            }
            return self.builder.push_with(inst.op, inst.ty, &inst.args, inst.flags);
        };
        let (pointer, after) = (inst.args[index], self.builder.function.add_block());
        for space in SPACES.into_iter().filter(|&space| allows(inst.op, space)) {
            let (mut arm, next) = (inst.clone(), self.builder.function.add_block());
            if space != Space::Global {
                let (is_there, there) = (self.mark(Marker::Is(space), pointer), self.builder.function.add_block());
                self.builder.terminate(Terminator::Branch(is_there, [there.into(), next.into()]));
                self.builder.block = there;
                arm.args[index] = self.mark(Marker::To(space), pointer);
            }
            let result = self.access(arm, rest);
            let args = Vec::from_iter((inst.ty != Type::VOID).then_some(result));
            self.builder.terminate(Terminator::Jump(Edge { target: after, args }));
            self.builder.block = next;
        }
        self.builder.block = after;
        if inst.ty == Type::VOID { pointer } else { self.builder.function.add_param(after, inst.ty) }
    }
}

/// Whether the first operand of an operation may point to this space.
fn allows(op: Op, space: Space) -> bool {
    match op {
        Op::Atomic(_) => matches!(space, Space::Global | Space::Local),
        Op::Store { .. } | Op::Copy { .. } | Op::Zero { .. } => space != Space::Constant,
        _ => true,
    }
}

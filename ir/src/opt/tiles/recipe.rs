//! The steps by which one work-item can compute what another one stored.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Flow, Homes, Object, steps};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, edge};
use crate::opt::memory::{Action, Memory};
use crate::{ArgFact, BinaryOp, Block, Builder, Function, Inst, Op, Query, Terminator, Type, Value};

/// The most work, and the most loads, that may stand in for one load.
const MOST_COST: u32 = 32;
const MOST_LOADS: usize = 2;
/// How many values are looked at.
const FUEL: usize = 256;

/// What is known of the kernel, and the block of the store, which the whole group runs in step.
pub struct Sharing<'a> {
    pub function: &'a Function,
    pub flow: &'a Flow,
    pub homes: &'a Homes,
    pub memory: &'a Memory<'a>,
    pub scope: &'a Scope<'a>,
    pub store: Block,
}

/// An earlier step, or a value that the whole group shares.
#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Step(usize),
    Shared(Value),
}

enum Step {
    LocalId(u8),
    GlobalId(u8),
    Inst(Inst, SmallVec<[Operand; 4]>),
}

pub struct Recipe {
    steps: Vec<Step>,
    result: Operand,
    pointer_bits: u32,
}

struct Writer<'a> {
    sharing: &'a Sharing<'a>,
    steps: Vec<Step>,
    /// `None` while a value is being looked at.
    operands: FxHashMap<Value, Option<Operand>>,
    /// The condition under which each arm of a branch runs, and whether it must hold or fail.
    arms: FxHashMap<Block, (Operand, bool)>,
}

impl Writer<'_> {
    fn push(&mut self, op: Op, ty: Type, operands: &[Operand]) -> Operand {
        self.steps.push(Step::Inst(Inst::new(op, ty, &[]), operands.into()));
        Operand::Step(self.steps.len() - 1)
    }

    fn operand(&mut self, value: Value) -> Option<Operand> {
        if let Some(&known) = self.operands.get(&value) {
            return known;
        }
        self.operands.insert(value, None);
        let operand = (self.operands.len() < FUEL).then(|| self.derive(value))??;
        self.operands.insert(value, Some(operand));
        Some(operand)
    }

    fn derive(&mut self, value: Value) -> Option<Operand> {
        let Sharing { function, flow, homes, memory, store, .. } = *self.sharing;
        let (inst, home) = (&function.values[value], homes.of(value));
        let step = match (inst.op, memory.action(function, inst)) {
            (Op::Param, _) if home == Function::ENTRY => return Some(Operand::Shared(value)),
            (Op::Param, _) if flow.loops.headed_by(home).is_some() => return self.loop_param(value, home),
            (Op::Param, _) => return self.choice(value, home),
            (Op::Query(Query::LocalId, dimension), _) => Step::LocalId(dimension),
            (Op::Query(Query::GlobalId, dimension), _) => Step::GlobalId(dimension),
            (Op::SlotAddr(_), _) | (_, Action::Store(_) | Action::Other { .. }) => return None,
            (Op::Call(_) | Op::Map(_), _) => return None,
            (_, Action::Load(at))
                if at.classes & memory.changing != 0
                    || function.type_of(at.root).space() == Some(crate::Space::Private) =>
            {
                return None;
            }
            _ => {
                let mut operands =
                    inst.args.iter().map(|&arg| self.operand(arg)).collect::<Option<SmallVec<[Operand; 4]>>>()?;
                let is_at_hand = flow.dominators.dominates(home, store);
                if is_at_hand
                    && !inst.ty.is_vector()
                    && operands.iter().all(|operand| matches!(operand, Operand::Shared(_)))
                {
                    return Some(Operand::Shared(value));
                }
                if matches!(inst.op, Op::Load { .. }) && !is_at_hand {
                    operands[0] = self.guard(inst, operands[0], home)?;
                }
                Step::Inst(inst.clone(), operands)
            }
        };
        self.steps.push(step);
        Some(Operand::Step(self.steps.len() - 1))
    }

    /// The address of a load that only one arm makes, or the start of its buffer where the arm does not run.
    fn guard(&mut self, load: &Inst, pointer: Operand, arm: Block) -> Option<Operand> {
        let Sharing { function, memory, scope, .. } = *self.sharing;
        let Some(Object::Param(index)) = memory.provenance.base(load.args[0]).single() else { return None };
        let needed = u64::from(load.ty.bytes(scope.pointer_bits()));
        let is_readable =
            matches!(scope.context.facts.arg(index), ArgFact::Memory { bytes: Some(bytes), .. } if *bytes >= needed);
        let (test, holds) = *self.arms.get(&arm).filter(|_| is_readable)?;
        let start = Operand::Shared(function.blocks[Function::ENTRY].params[index]);
        let operands = if holds { [test, pointer, start] } else { [test, start, pointer] };
        Some(self.push(Op::Select, function.type_of(load.args[0]), &operands))
    }

    /// A counter of a loop around the store differs among work-items by as much as its first values did.
    fn loop_param(&mut self, param: Value, header: Block) -> Option<Operand> {
        let Sharing { function, flow, store, .. } = *self.sharing;
        let (&[entry, back], id) = (&flow.edges_to(function, header)[..], flow.loops.headed_by(header)?) else {
            return None;
        };
        let index = function.blocks[header]
            .params
            .iter()
            .position(|&other| other == param)
            .filter(|_| flow.loops.contains(id, store))?;
        let [first, next] = [entry, back].map(|way_in| edge(function, way_in).args[index]);
        for step in steps(function, param, next)? {
            let Operand::Shared(_) = self.operand(step.amount)? else { return None };
        }
        let (theirs, ty) = (self.operand(first)?, function.type_of(param));
        if theirs == Operand::Shared(first) {
            return Some(Operand::Shared(param));
        }
        let progress = ty
            .scalar
            .is_int()
            .then(|| self.push(Op::Binary(BinaryOp::Sub), ty, &[param, first].map(Operand::Shared)))?;
        Some(self.push(Op::Binary(BinaryOp::Add), ty, &[progress, theirs]))
    }

    /// The result of a branch whose arms are single blocks, or missing.
    fn choice(&mut self, param: Value, join: Block) -> Option<Operand> {
        let Sharing { function, flow, .. } = *self.sharing;
        let head = flow.dominators.parent(join).filter(|_| flow.cfg.predecessors(join).len() == 2)?;
        let Terminator::Branch(test, edges) = &function.blocks[head].terminator else { return None };
        let index = function.blocks[join].params.iter().position(|&other| other == param)?;
        let test = self.operand(*test)?;
        let mut operands = [test; 3];
        for (side, mut way_in) in edges.iter().enumerate() {
            if way_in.target != join {
                let Terminator::Jump(onward) = &function.blocks[way_in.target].terminator else { return None };
                self.arms.insert(way_in.target, (test, side == 0));
                way_in = Some(onward)
                    .filter(|onward| onward.target == join && flow.cfg.predecessors(way_in.target).len() == 1)?;
            }
            operands[1 + side] = self.operand(way_in.args[index])?;
        }
        Some(self.push(Op::Select, function.type_of(param), &operands))
    }
}

impl Recipe {
    /// `None` if the value depends on more than ids and what the group shares, or costs too much.
    pub fn of(sharing: &Sharing, stored: Value) -> Option<Self> {
        let mut writer =
            Writer { sharing, steps: Vec::new(), operands: FxHashMap::default(), arms: FxHashMap::default() };
        let result = writer.operand(stored)?;
        let insts =
            || writer.steps.iter().filter_map(|step| if let Step::Inst(inst, _) = step { Some(inst) } else { None });
        let cost = |inst: &Inst| {
            if inst.op.is_pure() && !inst.args.is_empty() {
                sharing.scope.context.cost(sharing.function, inst)
            } else {
                1
            }
        };
        let is_cheap = insts().map(cost).sum::<u32>() <= MOST_COST
            && insts().filter(|inst| !inst.op.is_pure()).count() <= MOST_LOADS;
        is_cheap.then_some(Self { steps: writer.steps, result, pointer_bits: sharing.scope.pointer_bits() })
    }

    /// Computes, as a `ty`, the elements from `first` on of what the work-item with this local id stored.
    pub fn follow(&self, builder: &mut Builder, ids: [Value; 3], first: u8, ty: Type) -> Value {
        let mut results = Vec::new();
        let value = |results: &[Value], operand| match operand {
            Operand::Step(index) => results[index],
            Operand::Shared(value) => value,
        };
        for step in &self.steps {
            results.push(match step {
                Step::LocalId(dimension) => ids[usize::from(*dimension)],
                Step::GlobalId(dimension) => global_id(builder, ids[usize::from(*dimension)], *dimension),
                Step::Inst(inst, operands) => {
                    let args: SmallVec<[Value; 4]> = operands.iter().map(|&operand| value(&results, operand)).collect();
                    let copy = builder.push_with(inst.op, inst.ty, &args, inst.flags - crate::Flags::NO_SIGNED_WRAP);
                    builder.function.values[copy].position =
                        if inst.position.is_known() { inst.position } else { builder.position };
                    copy
                }
            });
        }
        let stored = value(&results, self.result);
        let mut elements: SmallVec<[Value; 16]> =
            (first..first + ty.width).map(|index| builder.element(stored, index)).collect();
        elements
            .iter_mut()
            .for_each(|element| *element = builder.reinterpret(*element, ty.element(), self.pointer_bits));
        builder.gather(&elements)
    }
}

fn global_id(builder: &mut Builder, local_id: Value, dimension: u8) -> Value {
    let ty = builder.function.type_of(local_id);
    if builder.function.values[local_id].op == Op::Query(Query::LocalId, dimension) {
        return builder.push(Op::Query(Query::GlobalId, dimension), ty, &[]);
    }
    let [group, size, offset] = [Query::GroupId, Query::LocalSize, Query::GlobalOffset]
        .map(|query| builder.push(Op::Query(query, dimension), ty, &[]));
    let start = builder.binary(BinaryOp::Mul, group, size);
    let start = builder.binary(BinaryOp::Add, start, offset);
    builder.binary(BinaryOp::Add, start, local_id)
}

//! Finds where each generic pointer may point.
//!
//! Spaces flow from the casts that make generic pointers, through offsets, selects, block parameters, variables whose
//! address is never taken, and calls. A function is analysed once for each list of facts about its arguments.

use std::rc::Rc;

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use quadrille_ir::{FuncId, Function, Linkage, Op, Slot, Space, Terminator, Type, Value};
use rustc_hash::FxHashMap;

use super::{GENERIC, Marker, Markers};

/// Past either limit a call gets the function as it was written, which takes tagged pointers.
const MOST_COPIES: usize = 32;
const DEEPEST_CALL: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// It is null or undefined.
    #[default]
    Nothing,
    One(Space),
    /// It is tagged, or is no generic pointer at all.
    Any,
}

impl Target {
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, one) | (one, Self::Nothing) => one,
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    /// The type that such a pointer ends up with.
    pub fn ty(self) -> Type {
        if let Self::One(space) = self { Type::ptr(space) } else { GENERIC }
    }
}

/// A function, and what is known of each argument.
pub type Instance = (FuncId, Vec<Target>);

pub fn is_original((_, args): &Instance) -> bool {
    args.iter().all(|&arg| arg == Target::Any)
}

/// What holds in one instance.
pub struct Facts {
    /// For each value, then each slot, then the result.
    targets: Vec<Target>,
    values: usize,
    /// The slots that only ever hold one generic pointer, loaded and stored whole.
    variables: EntitySet<Slot>,
    /// The pointers that a marker has named as generic.
    pub marked: EntitySet<Value>,
}

impl Facts {
    pub fn of(&self, value: Value) -> Target {
        self.targets[value.index()]
    }

    pub fn result(&self) -> Target {
        self.targets[self.targets.len() - 1]
    }

    /// What the memory at a pointer holds, if that is a variable.
    pub fn held_at(&self, function: &Function, pointer: Value) -> Option<Target> {
        self.variable_node(function, pointer).map(|node| self.targets[node])
    }

    fn variable_node(&self, function: &Function, pointer: Value) -> Option<usize> {
        let Op::SlotAddr(slot) = function.values[pointer].op else { return None };
        self.variables.contains(slot).then(|| self.values + slot.index())
    }
}

pub struct Inference {
    /// As the front end made them, without garbage.
    pub functions: Rc<PrimaryMap<FuncId, Function>>,
    facts: FxHashMap<Instance, Rc<Facts>>,
    copies: SecondaryMap<FuncId, usize>,
    depth: usize,
}

fn pointer_variables(function: &Function) -> EntitySet<Slot> {
    let mut variables = EntitySet::new();
    variables.extend(function.slots.keys());
    let mut escapes = |value: Value| {
        if let Op::SlotAddr(slot) = function.values[value].op {
            variables.remove(slot);
        }
    };
    for inst in function.values.values() {
        let moves_pointer = match inst.op {
            Op::Load { .. } => inst.ty == GENERIC,
            Op::Store { .. } => function.type_of(inst.args[1]) == GENERIC,
            _ => false,
        };
        inst.args.iter().skip(moves_pointer.into()).copied().for_each(&mut escapes);
    }
    function.blocks.values().flat_map(|block| block.terminator.operands()).for_each(escapes);
    variables
}

impl Inference {
    pub fn new(functions: PrimaryMap<FuncId, Function>) -> Self {
        Self { functions: Rc::new(functions), facts: FxHashMap::default(), copies: SecondaryMap::new(), depth: 0 }
    }

    /// The instance that a call goes to, and where its result points.
    pub fn call(&mut self, markers: &Markers, callee: FuncId, args: Vec<Target>) -> (Instance, Target) {
        let function = &self.functions[callee];
        let mut instance = (callee, args);
        let may_copy = function.is_defined()
            && function.linkage != Linkage::Weak
            && self.copies[callee] < MOST_COPIES
            && self.depth < DEEPEST_CALL;
        if is_original(&instance) || !may_copy && !self.facts.contains_key(&instance) {
            instance.1.fill(Target::Any);
            return (instance, Target::Any);
        }
        let result = self.facts(markers, &instance).result();
        (instance, result)
    }

    pub fn facts(&mut self, markers: &Markers, instance: &Instance) -> Rc<Facts> {
        if let Some(facts) = self.facts.get(instance) {
            return facts.clone();
        }
        self.copies[instance.0] += 1;
        self.depth += 1;
        let facts = Rc::new(self.analyse(markers, instance));
        self.depth -= 1;
        self.facts.insert(instance.clone(), facts.clone());
        facts
    }

    fn analyse(&mut self, markers: &Markers, instance: &Instance) -> Facts {
        let function = &self.functions.clone()[instance.0];
        let (values, result) = (function.values.len(), function.values.len() + function.slots.len());
        let (targets, variables) = (vec![Target::Nothing; result + 1], pointer_variables(function));
        let mut facts = Facts { targets, values, variables, marked: EntitySet::new() };
        let mut flows = vec![Vec::new(); result + 1];
        let (mut calls, mut marked) = (Vec::new(), Vec::new());
        let params = function.blocks[Function::ENTRY].params.iter().map(|param| param.index());
        let mut risen: Vec<_> = params.zip(instance.1.iter().copied()).collect();
        risen.extend(is_original(instance).then_some((result, Target::Any)));
        for (value, inst) in &function.values {
            let node = value.index();
            let mut flow_from = |args: &[Value]| args.iter().for_each(|arg| flows[arg.index()].push(node));
            let variable = inst.args.first().and_then(|&pointer| facts.variable_node(function, pointer));
            match (inst.op, markers.of(inst.op), variable) {
                (Op::Store { .. }, _, Some(variable)) => flows[inst.args[1].index()].push(variable),
                _ if inst.ty != GENERIC => risen.push((node, Target::Any)),
                (Op::Load { .. }, _, Some(variable)) => flows[variable].push(node),
                (Op::Const(0) | Op::Undef | Op::Param, ..) => {}
                (Op::PtrAdd, ..) => flow_from(&inst.args[..1]),
                (Op::Select, ..) => flow_from(&inst.args[1..]),
                (_, Some(Marker::From(space)), _) => risen.push((node, Target::One(space))),
                (_, Some(Marker::Generic), _) => {
                    flow_from(&inst.args);
                    marked.push(value);
                }
                (Op::Call(_), None, _) => {
                    flow_from(&inst.args);
                    calls.push(value);
                }
                _ => risen.push((node, Target::Any)),
            }
        }
        for block in function.blocks.values() {
            if let Terminator::Return(Some(value)) = block.terminator {
                flows[value.index()].push(result);
            }
            for edge in block.terminator.edges() {
                for (arg, param) in edge.args.iter().zip(&function.blocks[edge.target].params) {
                    flows[arg.index()].push(param.index());
                }
            }
        }
        let op_of = |node: usize| (node < values).then(|| function.values[Value::new(node)].op);
        while let Some(value) = marked.pop() {
            if facts.marked.insert(value) {
                let offsets = flows[value.index()].iter().filter(|&&user| op_of(user) == Some(Op::PtrAdd));
                marked.extend(offsets.map(|&user| Value::new(user)));
            }
        }
        // Calls wait until all else is settled, so that few instances are analysed for facts that do not last.
        calls.reverse();
        loop {
            while let Some((node, target)) = risen.pop() {
                let joined = facts.targets[node].join(target);
                if std::mem::replace(&mut facts.targets[node], joined) == joined {
                    continue;
                }
                for &user in &flows[node] {
                    match op_of(user) {
                        Some(op @ Op::Call(_)) if markers.of(op).is_none() => calls.push(Value::new(user)),
                        _ => risen.push((user, joined)),
                    }
                }
            }
            let Some(call) = calls.pop() else { return facts };
            let inst = &function.values[call];
            let args = inst.args.iter().map(|&arg| facts.of(arg)).collect();
            risen.extend(inst.op.callee().map(|callee| (call.index(), self.call(markers, callee, args).1)));
        }
    }
}

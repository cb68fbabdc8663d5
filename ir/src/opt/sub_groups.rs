//! Makes every work-item of a sub-group reach each [`SubGroupOp`] together, whatever the source's control flow.
//!
//! In the source, the work-items that take part in a collective function are those that come to it in the same round
//! of its loops. [`converge`] turns that set into a `Bool`, the *predicate*, before any pass can change it. An `if` or a
//! loop around a collective is entered by all if any wants to, and the code between collectives runs under the predicate.
//! At least one work-item always has it. From then on a collective is as safe from the optimizer as a barrier is.
//!
//! A loop that may wait on an atomic is treated alike, so that a target can set a whole sub-group aside.

use cranelift_entity::{EntitySet, SecondaryMap};

use super::Context;
use super::context::Scope;
use super::edit::rewrite;
use super::passes::promote_slots;
use super::pipeline::{for_each_function, take};
use crate::analysis::{CallGraph, Cfg, Effects, Escapes, Flow, can_poll, instructions};
use crate::structured::{Region, Statement, structurize};
use crate::{
    BinaryOp, Block, Builder, Comparison, Edge, Flags, FuncId, Function, Inst, Module, Op, Query, Space, SubGroupOp,
    Terminator, Type, Unroll, Value,
};

const ACTIVE: Op = Op::SubGroup(SubGroupOp::Active);
const ANY: Op = Op::SubGroup(SubGroupOp::Any);

/// Whether any function of a module has a collective.
pub fn has_collectives(module: &Module) -> bool {
    module.functions.values().any(|function| function.values.values().any(|inst| matches!(inst.op, Op::SubGroup(_))))
}

fn asks_for_predicate(function: &Function) -> bool {
    function.values.values().any(|inst| inst.op == ACTIVE)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Callee {
    /// It cannot fault and it ends, whatever its arguments.
    Harmless,
    #[default]
    Guarded,
    /// Its last parameter is the predicate.
    Converged,
}

/// The module must hold just `root` and what it uses. Nothing happens if it has been converged before.
pub fn converge(module: &mut Module, root: FuncId) {
    if !module.functions.values().any(asks_for_predicate) {
        return;
    }
    let graph = CallGraph::new(module, [root]);
    // A variable in memory would be stored under the predicate, and no loop would look counted.
    for_each_function(module, &graph.order, &Context::new(root), &graph, true, &mut |function, scope| {
        promote_slots(function, scope);
        *function = function.compacted();
    });
    let mut callees = SecondaryMap::new();
    for &id in &graph.order {
        let mut function = take(module, id);
        if function.is_defined() {
            callees[id] = converge_function(&mut function, id == root, &graph, &callees);
        }
        module.functions[id] = function;
    }
}

fn converge_function(
    function: &mut Function,
    is_root: bool,
    graph: &CallGraph,
    callees: &SecondaryMap<FuncId, Callee>,
) -> Callee {
    let (original, mut rewritten) = (&*function, function.clone());
    let tree = structurize(&mut rewritten);
    let escapes = Escapes::of(&rewritten, &tree);
    let builder = Builder::new(&mut rewritten, Function::ENTRY);
    let mut writer = Writer { builder, original, graph, callees, escapes, names: SecondaryMap::new() };
    if !tree.statements.iter().any(|statement| writer.is_collective(statement)) {
        let is_harmless = tree.statements.iter().all(|statement| writer.is_harmless(statement));
        return if is_harmless { Callee::Harmless } else { Callee::Guarded };
    }
    let new = &mut *writer.builder.function;
    new.blocks.clear();
    new.add_block();
    new.blocks[Function::ENTRY].params.clone_from(&original.blocks[Function::ENTRY].params);
    let everyone = new.constant(Type::BOOL, 1);
    let mut predicate = everyone;
    if !is_root {
        new.kernel = None;
        new.params.push(Type::BOOL);
        predicate = new.add_param(Function::ENTRY, Type::BOOL);
    }
    if asks_for_predicate(original) {
        for (value, _) in original.values.iter().filter(|(_, inst)| inst.op == ACTIVE) {
            writer.names[value] = Some(predicate);
        }
        predicate = everyone;
    }
    writer.region(&tree.statements, Some(predicate));
    let result = tree.results.first().map(|&result| writer.read(result));
    writer.builder.terminate(Terminator::Return(result));
    *function = rewritten.compacted();
    Callee::Converged
}

/// Writes a function's tree as blocks again. Without a predicate, work-items go their own ways.
struct Writer<'a> {
    builder: Builder<'a>,
    original: &'a Function,
    graph: &'a CallGraph,
    callees: &'a SecondaryMap<FuncId, Callee>,
    escapes: Escapes,
    /// What stands for a value of the tree from here on.
    names: SecondaryMap<Value, Option<Value>>,
}

fn walk<'a>(statement: &'a Statement, visit: &mut impl FnMut(&'a Statement)) {
    visit(statement);
    match statement {
        Statement::Inst(_) => {}
        Statement::If { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|arm| arm.walk(visit)),
        Statement::Loop { body, .. } => body.walk(visit),
    }
}

fn has(statement: &Statement, test: impl Fn(&Statement) -> bool) -> bool {
    let mut found = false;
    walk(statement, &mut |inner| found = found || test(inner));
    found
}

impl Writer<'_> {
    fn has_inst(&self, statement: &Statement, test: impl Fn(&Inst) -> bool) -> bool {
        has(statement, |inner| matches!(*inner, Statement::Inst(value) if test(&self.builder.function.values[value])))
    }

    fn is_collective(&self, statement: &Statement) -> bool {
        let polls = |inst: &_| can_poll(self.graph.of_inst(self.builder.function, inst));
        self.has_inst(statement, |inst| {
            matches!(inst.op, Op::SubGroup(_))
                || inst.op.callee().is_some_and(|id| self.callees[id] == Callee::Converged)
        }) || has(statement, |inner| matches!(inner, Statement::Loop { .. }) && self.has_inst(inner, polls))
    }

    fn is_harmless(&self, statement: &Statement) -> bool {
        !has(statement, |inner| matches!(inner, Statement::Loop { .. }))
            && !self.has_inst(statement, |inst| {
                inst.op.callee().map_or(!inst.op.is_pure(), |id| self.callees[id] != Callee::Harmless)
            })
    }

    /// Of a statement without loops.
    fn reads_any(&self, statement: &Statement, values: &EntitySet<Value>) -> bool {
        let is_among = |value: &Value| values.contains(*value);
        self.has_inst(statement, |inst| inst.args.iter().any(is_among))
            || has(statement, |inner| {
                matches!(inner, Statement::If { condition, then, otherwise, .. }
                    if then.results.iter().chain(&otherwise.results).chain([condition]).any(is_among))
            })
    }

    fn read(&self, value: Value) -> Value {
        self.names[value].unwrap_or(value)
    }

    fn read_all(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.read(value)).collect()
    }

    fn name_all(&mut self, values: &[Value], names: &[Value]) {
        values.iter().zip(names).for_each(|(&value, &name)| self.names[value] = Some(name));
    }

    fn undefined(&mut self, like: &[Value]) -> Vec<Value> {
        like.iter().map(|&value| self.builder.function.undef(self.builder.function.type_of(value))).collect()
    }

    /// Adds parameters to a block, with the types of some values.
    fn add_params(&mut self, block: Block, like: &[Value]) -> Vec<Value> {
        like.iter().map(|&value| self.builder.function.add_param(block, self.builder.function.type_of(value))).collect()
    }

    fn jump(&mut self, target: Block, args: Vec<Value>) {
        self.builder.terminate(Terminator::Jump(Edge { target, args }));
    }

    /// Goes on in a new block if `condition` holds, and takes `otherwise` if not.
    fn go_on_if(&mut self, condition: Value, otherwise: Edge) {
        let next = self.builder.function.add_block();
        self.builder.terminate(Terminator::Branch(condition, [next.into(), otherwise]));
        self.builder.block = next;
    }

    /// Runs what `write` emits only if `condition` holds. Otherwise `results` are undefined.
    fn only_if(&mut self, condition: Value, results: &[Value], write: impl FnOnce(&mut Self)) -> Vec<Value> {
        let (join, args) = (self.builder.function.add_block(), self.undefined(results));
        self.go_on_if(condition, Edge { target: join, args });
        write(self);
        self.jump(join, self.read_all(results));
        self.builder.block = join;
        self.add_params(join, results)
    }

    /// Whether anyone with the predicate meets a condition, and the predicate of those who do.
    fn vote(&mut self, predicate: Value, condition: Value) -> (Value, Value) {
        self.builder.position = self.builder.function.values[condition].position;
        let anyone = self.builder.push(ANY, Type::BOOL, &[predicate, condition]);
        // This is the condition wherever it is used, but folds if the vote does.
        let agrees = self.builder.compare(Comparison::Eq, condition, anyone);
        (anyone, self.builder.binary(BinaryOp::And, predicate, agrees))
    }

    fn region(&mut self, statements: &[Statement], predicate: Option<Value>) {
        let Some(predicate) = predicate else {
            return statements.iter().for_each(|statement| self.statement(statement, None));
        };
        let is_everyone = self.builder.function.as_constant(predicate).is_some();
        // What is harmless goes ahead of the guard, so that counters have a value in every work-item.
        let (mut guarded, mut defined) = (Vec::new(), EntitySet::new());
        for statement in statements {
            if self.is_collective(statement) {
                self.guard(&std::mem::take(&mut guarded), predicate).into_iter().for_each(|it| _ = defined.remove(it));
                self.statement(statement, Some(predicate));
            } else if is_everyone || self.is_harmless(statement) && !self.reads_any(statement, &defined) {
                self.statement(statement, None);
            } else {
                statement.visit_visible(&mut |value| _ = defined.insert(value));
                guarded.push(statement);
            }
        }
        self.guard(&guarded, predicate);
    }

    /// Returns the values that the statements define.
    fn guard(&mut self, statements: &[&Statement], predicate: Value) -> Vec<Value> {
        let mut values = Vec::new();
        if !statements.is_empty() {
            statements.iter().for_each(|statement| statement.visit_visible(&mut |value| values.push(value)));
            values.retain(|&value| self.builder.function.type_of(value) != Type::VOID);
            let write = |this: &mut Self| statements.iter().for_each(|statement| this.statement(statement, None));
            let names = self.only_if(predicate, &values, write);
            self.name_all(&values, &names);
        }
        values
    }

    fn statement(&mut self, statement: &Statement, predicate: Option<Value>) {
        match *statement {
            Statement::Inst(value) => {
                let mut args = self.read_all(&self.builder.function.values[value].args);
                let inst = &mut self.builder.function.values[value];
                args.extend(predicate.filter(|_| inst.op.callee().is_some()));
                inst.args = args.into();
                if inst.op != ACTIVE {
                    self.builder.function.blocks[self.builder.block].body.push(value);
                }
            }
            Statement::If { condition, ref then, ref otherwise, ref results } => {
                let names = match predicate {
                    Some(predicate) => self.both_arms(self.read(condition), [then, otherwise], predicate),
                    None => self.one_arm(self.read(condition), [then, otherwise]),
                };
                self.name_all(results, &names);
            }
            Statement::Loop { ref params, ref initial, ref body, repeat, header } => {
                let unroll = header.map_or(Unroll::Auto, |header| self.original.blocks[header].unroll);
                self.repeat([params, initial], body, repeat, unroll, predicate);
            }
        }
    }

    fn one_arm(&mut self, condition: Value, arms: [&Region; 2]) -> Vec<Value> {
        let [first, second, join] = [(); 3].map(|()| self.builder.function.add_block());
        self.builder.terminate(Terminator::Branch(condition, [first.into(), second.into()]));
        for (block, arm) in [first, second].into_iter().zip(arms) {
            self.builder.block = block;
            self.region(&arm.statements, None);
            self.jump(join, self.read_all(&arm.results));
        }
        self.builder.block = join;
        self.add_params(join, &arms[0].results)
    }

    fn both_arms(&mut self, condition: Value, [then, otherwise]: [&Region; 2], predicate: Value) -> Vec<Value> {
        let one = self.builder.constant(Type::BOOL, 1);
        let inverse = self.builder.binary(BinaryOp::Xor, condition, one);
        let [first, second] = [(then, condition), (otherwise, inverse)].map(|(arm, condition)| {
            if arm.statements.iter().any(|statement| self.is_collective(statement)) {
                let (anyone, inside) = self.vote(predicate, condition);
                return self.only_if(anyone, &arm.results, |this| this.region(&arm.statements, Some(inside)));
            }
            let inside = self.builder.binary(BinaryOp::And, predicate, condition);
            self.region(&arm.statements, Some(inside));
            self.read_all(&arm.results)
        });
        first.into_iter().zip(second).map(|(a, b)| self.builder.select(condition, a, b)).collect()
    }

    fn repeat(
        &mut self,
        [params, initial]: [&[Value]; 2],
        body: &Region,
        repeat: Value,
        unroll: Unroll,
        predicate: Option<Value>,
    ) {
        let nothing = Region::default();
        // A loop that tests at the top has the rest of its body in a last `if`. It gets its shape back.
        let (head, results, [rest, leaving]) = match body.statements.split_last() {
            Some((Statement::If { condition, then, otherwise, results }, head))
                if *condition == repeat && otherwise.statements.is_empty() =>
            {
                (head, &results[..], [then, otherwise])
            }
            _ => (&body.statements[..], &[][..], [&nothing; 2]),
        };
        let escaping = self.escapes.live_out(body).to_vec();
        // Those who have left compute on, so what they left with is kept apart.
        let kept = if predicate.is_some() { &escaping[..] } else { &[] };
        let [header, exit] = [(); 2].map(|()| self.builder.function.add_block());
        self.builder.function.blocks[header].unroll = unroll;
        let args = [self.read_all(initial), self.undefined(kept), Vec::from_iter(predicate)].concat();
        self.jump(header, args);
        self.builder.block = header;
        let (names, earlier) = (self.add_params(header, params), self.add_params(header, kept));
        let predicate = predicate.map(|_| self.builder.function.add_param(header, Type::BOOL));
        self.name_all(params, &names);

        self.region(head, predicate);
        let left = self.read_all(&leaving.results);
        self.name_all(results, &left);
        let (mut last, mut again, mut staying) = (self.read_all(&escaping), self.read(repeat), None);
        if let Some(predicate) = predicate {
            last.iter_mut().zip(earlier).for_each(|(own, old)| *own = self.builder.select(predicate, *own, old));
            let (anyone, inside) = self.vote(predicate, again);
            (again, staying) = (anyone, Some(inside));
        }
        self.go_on_if(again, exit.into());
        self.region(&rest.statements, staying);
        self.name_all(results, &self.read_all(&rest.results));
        self.jump(header, [&self.read_all(&body.results), &last[..kept.len()], staying.as_slice()].concat());
        self.builder.block = exit;
        self.name_all(results, &left);
        self.name_all(&escaping, &last);
    }
}

/// The operand that is a collective's result if all agree on it.
fn offer(inst: &Inst) -> Option<Value> {
    use SubGroupOp::*;
    match inst.op {
        Op::SubGroup(Any) => Some(inst.args[1]),
        Op::SubGroup(Shuffle | ShuffleBy | ShuffleXor) => Some(inst.args[0]),
        _ => None,
    }
}

/// Removes the votes and shuffles of what all agree on, so that loops can be counted. Returns whether any went.
pub fn drop_settled_collectives(function: &mut Function, scope: &Scope) -> bool {
    if !scope.graph.of_function(scope.id).contains(Effects::COLLECTIVE) {
        return false;
    }
    let varying = varying_values(function, scope.id == scope.context.kernel);
    rewrite(function, Cfg::new(function).order(), &mut |builder, value| {
        offer(&builder.function.values[value]).filter(|&offered| !varying.contains(offered))
    })
}

/// The values that may differ among those who vote together, counting work-items without the predicate.
fn varying_values(function: &Function, is_kernel: bool) -> EntitySet<Value> {
    let flow = Flow::new(function);
    let mut varying = EntitySet::new();
    varying.extend(function.values.iter().filter(|(_, inst)| inst.op == Op::Undef).map(|(value, _)| value));
    let mut flows = SecondaryMap::<Value, Vec<Value>>::new();
    for (value, inst) in instructions(function, &flow.cfg) {
        let follows_operands = match inst.op {
            Op::Query(Query::GlobalId | Query::LocalId, _) | Op::SlotAddr(_) | Op::Map(_) => false,
            Op::Load { .. } => {
                !inst.flags.contains(Flags::VOLATILE) && function.type_of(inst.args[0]).space() != Some(Space::Private)
            }
            op => op.is_pure() || offer(inst).is_some(),
        };
        varying.extend((!follows_operands).then_some(value));
        match offer(inst) {
            Some(offered) => flows[offered].push(value),
            None => inst.args.iter().for_each(|&arg| flows[arg].push(value)),
        }
    }
    let has_collective = |&block: &Block| {
        function.blocks[block].body.iter().any(|&it| matches!(function.values[it].op, Op::SubGroup(_)))
    };
    for &block in flow.cfg.order() {
        let params = &function.blocks[block].params;
        // All go round such a loop together, but they may come to its header by different edges.
        let Some(id) = flow.loops.headed_by(block).filter(|&id| flow.loops[id].blocks.iter().any(has_collective))
        else {
            varying.extend(params.iter().copied().filter(|_| block != Function::ENTRY || !is_kernel));
            continue;
        };
        let mut first = [None; 2];
        for (from, index) in flow.edges_to(function, block) {
            let args = &function.blocks[from].terminator.edges()[index].args;
            let others: &Vec<Value> = first[usize::from(flow.loops.contains(id, from))].get_or_insert(args);
            for ((&param, &arg), &other) in params.iter().zip(args).zip(others) {
                flows[arg].push(param);
                varying.extend((arg != other).then_some(param));
            }
        }
    }
    let mut pending: Vec<Value> = varying.iter().collect();
    while let Some(value) = pending.pop() {
        pending.extend(flows[value].iter().filter(|&&user| varying.insert(user)));
    }
    varying
}

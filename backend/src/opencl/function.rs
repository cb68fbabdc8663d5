//! One function: its signature and statements.

use std::fmt::Arguments;

use cranelift_entity::{EntitySet, SecondaryMap};
use quadrille_ir::structured::{Region, Statement, structurize};
use quadrille_ir::{ArgFact, Fence, FuncId, Function, Global, Inst, KernelInfo, Op, ParamKind, Space, Value};
use rustc_hash::FxHashSet;

use super::placement::Placement;
use super::pointers::Family;
use super::rewrite::{self, Rewritten};
use super::syntax::{Expression, declare, type_name};
use super::{Unit, data, reserved};
use crate::text::{Namer, comma_separated, line, sweep};

pub struct Writer<'a> {
    pub unit: &'a Unit<'a>,
    pub function: &'a Function,
    pub rewritten: Rewritten,
    id: FuncId,
    placement: Placement,
    /// For each pointer that structuring has added, an older one of its family.
    relatives: SecondaryMap<Value, Option<Value>>,
    /// The values that are not called by their numbers.
    names: SecondaryMap<Value, Option<Expression>>,
    /// The values whose variables stand before a loop that defines them.
    declared: EntitySet<Value>,
    text: String,
    depth: usize,
}

pub fn write(unit: &Unit, id: FuncId, namer: &mut Namer) -> String {
    let mut function = unit.module.functions[id].clone();
    let rewritten = rewrite::run(unit, id, &mut function);
    sweep(&mut function);
    let tree = structurize(&mut function);
    let (placement, relatives) = (Placement::new(&function, &tree), relatives(&function, &tree, unit, id));
    let (names, declared, text) = (SecondaryMap::new(), EntitySet::new(), String::new());
    let mut writer =
        Writer { unit, function: &function, rewritten, id, placement, relatives, names, declared, text, depth: 1 };
    let signature = match function.kernel.as_ref().filter(|_| id == unit.kernel) {
        Some(info) => writer.enter_kernel(info, namer),
        None => writer.enter_function(),
    };
    for (slot, data) in &function.slots {
        let element = unit.pointers.of_slot(id, slot).element();
        writer.line(format_args!("{};", data::array(&slot.to_string(), element, data.bytes, data.align)));
    }
    writer.statements(&tree);
    if let Some(&result) = tree.results.first() {
        let result = writer.operand_typed(result, &writer.result_type());
        writer.line(format_args!("return {result};"));
    }
    format!("\n{signature} {{\n{}}}\n", writer.text)
}

fn relatives(function: &Function, tree: &Region, unit: &Unit, id: FuncId) -> SecondaryMap<Value, Option<Value>> {
    let mut flows = Vec::new();
    tree.walk(&mut |statement| {
        let (targets, sources) = match statement {
            Statement::Inst(_) => return,
            Statement::If { then, otherwise, results, .. } => (results, [&then.results, &otherwise.results]),
            Statement::Loop { params, initial, body, .. } => (params, [initial, &body.results]),
        };
        flows.extend(sources.into_iter().flat_map(|sources| targets.iter().copied().zip(sources.iter().copied())));
    });
    let is_old = |value| unit.module.functions[id].values.is_valid(value);
    flows.retain(|&(to, from)| {
        function.type_of(to).space().is_some() && !is_old(to) && !function.values[from].op.is_floating()
    });
    let mut relatives = SecondaryMap::<Value, Option<Value>>::new();
    let mut unsettled = usize::MAX;
    while std::mem::replace(&mut unsettled, flows.len()) > flows.len() {
        flows.retain(|&(to, from)| {
            relatives[to] = relatives[to].or(if is_old(from) { Some(from) } else { relatives[from] });
            relatives[to].is_none()
        });
    }
    relatives
}

fn fence_flags(spaces: Fence) -> &'static str {
    match (spaces.contains(Fence::LOCAL), spaces.contains(Fence::GLOBAL)) {
        (true, true) => "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE",
        (false, true) => "CLK_GLOBAL_MEM_FENCE",
        (_, false) => "CLK_LOCAL_MEM_FENCE",
    }
}

impl Writer<'_> {
    pub fn line(&mut self, line: Arguments) {
        line!(self.text, "{:indent$}{line}", "", indent = 4 * self.depth);
    }

    pub fn family(&self, pointer: Value) -> Family {
        let pointer = self.relatives[pointer].unwrap_or(pointer);
        let is_old = self.unit.module.functions[self.id].values.is_valid(pointer);
        if is_old { self.unit.pointers.of_value(self.id, pointer) } else { Family::default() }
    }

    pub fn type_of(&self, value: Value) -> String {
        let ty = self.function.type_of(value);
        ty.space().map_or_else(|| type_name(ty), |space| self.family(value).type_name(space))
    }

    pub fn is_inlined(&self, value: Value) -> bool {
        self.placement.inlined.contains(value)
    }

    pub fn operand(&self, value: Value) -> Expression {
        if self.is_inlined(value) || self.function.values[value].op.is_floating() {
            return self.expression(value);
        }
        self.names[value].clone().unwrap_or_else(|| Expression::atom(value.to_string()))
    }

    /// An operand with the type of `like`. Only pointers can need a cast for that.
    pub fn operand_as(&self, value: Value, like: Value) -> Expression {
        self.operand_typed(value, &self.type_of(like))
    }

    fn operand_typed(&self, value: Value, ty: &str) -> Expression {
        let inst = &self.function.values[value];
        match inst.op {
            _ if self.type_of(value) == ty => self.operand(value),
            Op::Const(bits) => Expression::literal(inst.ty.scalar, bits).cast(ty),
            Op::Undef => Expression::atom("0").cast(ty),
            _ => self.operand(value).cast(ty),
        }
    }

    fn locals(&self) -> impl Iterator<Item = Global> {
        self.unit.module.globals.iter().filter(|(_, data)| data.space == Space::Local).map(|(id, _)| id)
    }

    fn enter_kernel(&mut self, info: &KernelInfo, namer: &mut Namer) -> String {
        let (mut before, mut params) = (String::new(), Vec::new());
        let wanted: Vec<_> = info.params.iter().map(|param| param.name.as_str()).collect();
        let used = self.unit.functions.values().chain(self.unit.globals.values());
        let names = Namer::new(reserved::for_parameters).avoiding(used).name_all(&wanted);
        for (index, (param, name)) in info.params.iter().zip(&names).enumerate() {
            let value = self.function.blocks[Function::ENTRY].params[index];
            let (mut ty, mut operand) = (self.type_of(value), Expression::atom(name));
            if let ParamKind::Aggregate { bytes, align } = param.kind {
                ty = std::iter::repeat_with(|| namer.internal(&format!("{name}_t")))
                    .find(|ty| !names.contains(ty))
                    .unwrap_or_default();
                let field = data::array("data", self.family(value).element(), bytes, align);
                line!(before, "typedef struct {{ {field}; }} {ty};\n");
                operand = Expression::atom(format!("{name}.data"));
            } else if matches!(self.unit.facts.arg(index), ArgFact::Memory { distinct: true, .. }) && self.is_unshared()
            {
                ty += "restrict";
            }
            params.push(declare(&ty, name));
            self.names[value] = Some(operand);
        }
        for id in Vec::from_iter(self.locals()) {
            let (global, element) = (&self.unit.module.globals[id], self.unit.pointers.of_global(id).element());
            self.line(format_args!(
                "local {};",
                data::array(&self.unit.globals[id], element, global.bytes, global.align)
            ));
        }
        if let (Some([x, y, z]), _) | (_, [Some(x), Some(y), Some(z)]) =
            (info.required_local_size, self.unit.facts.local_size)
        {
            line!(before, "__attribute__((reqd_work_group_size({x}, {y}, {z})))");
        }
        format!("{before}kernel void {}({})", self.unit.functions[self.id], parameter_list(params))
    }

    /// Compilers take `restrict` to mean that no other work-item writes either, even across a barrier.
    fn is_unshared(&self) -> bool {
        let mut insts = self.unit.module.functions.values().flat_map(|function| function.values.values());
        !insts.any(|inst| matches!(inst.op, Op::Barrier(_) | Op::Fence(_) | Op::SubGroup(_)))
    }

    fn result_type(&self) -> String {
        let ty = self.function.result;
        ty.space().map_or_else(|| type_name(ty), |space| self.unit.pointers.of_result(self.id).type_name(space))
    }

    fn enter_function(&self) -> String {
        let own = self.function.blocks[Function::ENTRY].params.iter();
        let mut params: Vec<_> = own.map(|&param| declare(&self.type_of(param), &param.to_string())).collect();
        for id in self.locals().filter(|_| self.unit.needs_locals.contains(self.id)) {
            params.push(declare(&self.unit.pointers.of_global(id).type_name(Space::Local), &self.unit.globals[id]));
        }
        format!("static {}({})", declare(&self.result_type(), &self.unit.functions[self.id]), parameter_list(params))
    }

    pub fn call(&self, callee: FuncId, inst: &Inst) -> Expression {
        let params = &self.unit.module.functions[callee].blocks[Function::ENTRY].params;
        let own = inst.args.iter().zip(params).map(|(&arg, &param)| match self.function.type_of(arg).space() {
            Some(space) => self.operand_typed(arg, &self.unit.pointers.of_value(callee, param).type_name(space)),
            None => self.operand(arg),
        });
        let locals = self.locals().filter(|_| self.unit.needs_locals.contains(callee));
        let args: Vec<_> = own.chain(locals.map(|id| data::address(self.unit, id))).collect();
        Expression::call(&self.unit.functions[callee], &args)
    }

    fn statements(&mut self, region: &Region) {
        for statement in &region.statements {
            match statement {
                Statement::Inst(value) => self.instruction(*value),
                Statement::If { condition, then, otherwise, results } => {
                    self.choice(*condition, then, otherwise, results)
                }
                Statement::Loop { params, initial, body, repeat, .. } => {
                    self.repetition(params, initial, body, *repeat);
                }
            }
        }
    }

    /// Declares and initialises a variable, unless it had to be declared before a loop.
    fn define(&mut self, value: Value, initial: Expression) {
        if self.declared.contains(value) {
            return self.line(format_args!("{value} = {initial};"));
        }
        let declaration = declare(&self.type_of(value), &value.to_string());
        self.line(format_args!("{declaration} = {initial};"));
    }

    fn zero(&self, value: Value) -> Expression {
        let zero = Expression::atom("0");
        if self.function.type_of(value).is_vector() {
            Expression::vector(self.function.type_of(value), &[zero])
        } else {
            zero
        }
    }

    fn instruction(&mut self, value: Value) {
        let inst = &self.function.values[value];
        match inst.op {
            _ if self.is_inlined(value) => {}
            Op::Store { align } => self.store(inst, align),
            Op::Barrier(spaces) => self.line(format_args!("barrier({});", fence_flags(spaces))),
            Op::SubGroup(_) => self.line(format_args!("barrier({});", fence_flags(Fence::all()))),
            Op::Fence(spaces) => self.line(format_args!("mem_fence({});", fence_flags(spaces))),
            Op::Call(_) | Op::Atomic(_) | Op::Printf(_) if self.placement.uses[value] == 0 => {
                let effect = self.expression(value).to_string();
                self.line(format_args!("{};", effect.trim_start_matches("(uint)")));
            }
            _ => self.define(value, self.expression(value)),
        }
    }

    /// Results start as those of an arm that does nothing else, which saves writing that arm.
    fn choice(&mut self, condition: Value, then: &Region, otherwise: &Region, results: &[Value]) {
        let (test, first, second) = match then.statements.is_empty() {
            true => (self.negation(condition), otherwise, then),
            false => (self.operand(condition), then, otherwise),
        };
        for (&result, &default) in results.iter().zip(&second.results) {
            let is_known = second.statements.is_empty() && self.function.values[default].op != Op::Undef;
            self.define(result, if is_known { self.operand_as(default, result) } else { self.zero(result) });
        }
        self.line(format_args!("if ({test}) {{"));
        self.arm(first, results);
        if !second.statements.is_empty() {
            self.line(format_args!("}} else {{"));
            self.arm(second, results);
        }
        self.line(format_args!("}}"));
    }

    fn arm(&mut self, region: &Region, results: &[Value]) {
        self.depth += 1;
        self.statements(region);
        for (&result, &value) in results.iter().zip(&region.results) {
            self.assign(result, value);
        }
        self.depth -= 1;
    }

    fn assign(&mut self, variable: Value, value: Value) {
        if variable != value && self.function.values[value].op != Op::Undef {
            let value = self.operand_as(value, variable);
            self.line(format_args!("{variable} = {value};"));
        }
    }

    fn repetition(&mut self, params: &[Value], initial: &[Value], body: &Region, repeat: Value) {
        let mut lasting = Vec::new();
        for statement in &body.statements {
            statement.visit_visible(&mut |value| lasting.push(value));
        }
        for value in lasting {
            if self.placement.outlive_loop.contains(value) && !self.is_inlined(value) && self.declared.insert(value) {
                let (declaration, zero) = (declare(&self.type_of(value), &value.to_string()), self.zero(value));
                self.line(format_args!("{declaration} = {zero};"));
            }
        }
        for (&param, &first) in params.iter().zip(initial) {
            self.define(param, self.operand_as(first, param));
        }
        self.line(format_args!("for (;;) {{"));
        self.depth += 1;
        self.statements(body);
        let is_done = self.negation(repeat);
        self.line(format_args!("if ({is_done}) break;"));
        self.next_round(params, &body.results);
        self.depth -= 1;
        self.line(format_args!("}}"));
    }

    /// Assigns a loop's parameters as if all at once.
    fn next_round(&mut self, params: &[Value], results: &[Value]) {
        let changed: FxHashSet<Value> =
            params.iter().zip(results).filter(|(a, b)| a != b).map(|pair| *pair.0).collect();
        let (moved, plain): (Vec<_>, Vec<_>) = params.iter().zip(results).partition(|(_, next)| changed.contains(next));
        for &(&param, &next) in &moved {
            let declaration = declare(&self.type_of(param), &format!("next{}", param.as_u32()));
            let next = self.operand_as(next, param);
            self.line(format_args!("{declaration} = {next};"));
        }
        plain.into_iter().for_each(|(&param, &next)| self.assign(param, next));
        moved.into_iter().for_each(|(param, _)| self.line(format_args!("{param} = next{};", param.as_u32())));
    }
}

fn parameter_list(params: Vec<String>) -> String {
    if params.is_empty() { "void".into() } else { comma_separated(params) }
}

//! One function: its signature, blocks and calls.

use cranelift_entity::{EntitySet, SecondaryMap};
use quadrille_ir::analysis::Cfg;
use quadrille_ir::{
    BinaryOp, Block, Cast, Edge, Fence, FuncId, Function, Inst, KernelInfo, Op, ParamKind, Scalar, Terminator, Type,
    UnaryOp, Unroll, Value,
};

use super::assembler::{Assembler, Class, Elements, Operand};
use super::block::PRIVATE_ARRAYS;
use super::division::{Quotients, quotients_of};
use super::memory::{Place, WIDEST_ACCESS};
use super::{Grid, LaunchRecord, MAX_BLOCK, STOP_FLAG, Unit};
use crate::text::line;

/// Arguments and results are passed in an array, with this many bytes for each element.
const CELL: usize = 8;
const RETURN: &str = "$return";

pub struct Writer<'a> {
    pub unit: &'a Unit<'a>,
    pub id: FuncId,
    pub function: &'a Function,
    pub code: Assembler,
    /// The words of the [`LaunchRecord`], if the function needs it.
    pub record: Elements,
    /// Those of the current block.
    pub quotients: Quotients,
    values: SecondaryMap<Value, Elements>,
    /// The values whose bits show, and not only the numbers that they stand for.
    exposed: EntitySet<Value>,
    /// Where jumps leave a block's arguments. A second set of registers makes the moves parallel.
    arguments: SecondaryMap<Value, Elements>,
    /// Where returns leave the result.
    results: Elements,
}

pub fn write(unit: &Unit, id: FuncId) -> String {
    let function = &unit.module.functions[id];
    let (values, arguments) = (SecondaryMap::new(), SecondaryMap::new());
    let (record, results) = (Elements::new(), Elements::new());
    let (code, quotients) = (Assembler::new(!unit.options.no_fma), Quotients::default());
    let exposed = exposed(function);
    let mut writer = Writer { unit, id, function, code, record, quotients, values, exposed, arguments, results };
    let signature = match function.kernel.as_ref().filter(|_| id == unit.kernel) {
        Some(info) => writer.enter_kernel(info),
        None => writer.enter_function(),
    };
    writer.blocks();
    if id != unit.kernel {
        writer.leave_function();
    }
    let mut text = format!("\n{signature}\n{{\n{}", writer.code.declarations());
    if let Some(private) = &unit.layout.private {
        line!(text, "    .shared .align 4 .b8 {PRIVATE_ARRAYS}[{}];", private.total());
    }
    for (slot, data) in function.slots.iter().filter(|_| unit.layout.private.is_none()) {
        let align = u32::from(data.align).max(WIDEST_ACCESS);
        line!(text, "    .local .align {align} .b8 ${slot}[{}];", data.bytes.max(1));
    }
    text + &writer.code.text + "}\n"
}

fn exposed(function: &Function) -> EntitySet<Value> {
    let mut exposed = EntitySet::new();
    for inst in function.live_values().map(|value| &function.values[value]) {
        let computes = matches!(inst.op, Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Cast(_) | Op::Fma);
        if !computes || matches!(inst.op, Op::Cast(Cast::Bits) | Op::Unary(UnaryOp::FNeg | UnaryOp::FAbs)) {
            exposed.extend(inst.args.iter().copied());
        }
    }
    exposed.extend(function.blocks.values().flat_map(|block| block.terminator.operands()));
    exposed
}

/// The type of each element that a call passes.
fn cells(types: &[Type], with_record: bool) -> Vec<Scalar> {
    let record = with_record.then_some(Type::I64.with_width(LaunchRecord::WORDS as u8));
    let types = types.iter().copied().chain(record).filter(|&ty| ty != Type::VOID);
    types.flat_map(|ty| std::iter::repeat_n(ty.scalar, ty.width.into())).collect()
}

/// Nothing narrower than a word is passed. Short of registers, CUDA 13.0 extends a returned byte a second time, from a
/// register that it has already reused.
fn cell_type(scalar: Scalar) -> Type {
    if scalar.bits(64) < 32 { Type::I32 } else { Type::of(scalar) }
}

fn cell_array(name: &str, cells: &[Scalar]) -> String {
    format!(".param .align {CELL} .b8 {name}[{}]", CELL * cells.len().max(1))
}

impl Writer<'_> {
    pub fn elements(&self, value: Value) -> Elements {
        let inst = &self.function.values[value];
        match inst.op {
            Op::Const(bits) => Elements::from_elem(Operand::Immediate(bits), inst.ty.width.into()),
            Op::Undef => Elements::from_elem(Operand::Immediate(0), inst.ty.width.into()),
            _ => self.values[value].clone(),
        }
    }

    fn enter_kernel(&mut self, info: &KernelInfo) -> String {
        if self.unit.starts_early {
            self.await_last_kernel();
        }
        let mut declarations = Vec::new();
        for (index, (param, &value)) in
            info.params.iter().zip(&self.function.blocks[Function::ENTRY].params).enumerate()
        {
            let (name, ty) = (format!("$arg{index}"), self.function.type_of(value));
            let place = Place::parameter(&name, 0);
            let (bytes, align) = match param.kind {
                ParamKind::Aggregate { bytes, align } => (bytes.max(1), align.into()),
                ParamKind::Local { .. } => (4, 4),
                _ => (ty.bytes(64).next_power_of_two(), ty.bytes(64).next_power_of_two().min(WIDEST_ACCESS)),
            };
            let is_array = ty.is_vector() || matches!(param.kind, ParamKind::Aggregate { .. });
            declarations.push(match is_array {
                true => format!("\n    .param .align {align} .b8 {name}[{bytes}]"),
                false => format!("\n    .param .u{} {name}", 8 * bytes),
            });
            self.values[value] = match param.kind {
                ParamKind::Aggregate { .. } => {
                    let address = self.code.fetch("mov.u64", Class::Double, &name);
                    Elements::from([self.code.op("cvta.param.u64", Class::Double, &[address])])
                }
                ParamKind::Local { .. } => {
                    let offset = self.load(&place, Type::I32, align)[0];
                    Elements::from([self.local_argument(offset)])
                }
                _ => self.load(&place, ty, align),
            };
        }
        if self.unit.needs_record.contains(self.id) {
            let record = cells(&[], true);
            declarations.push(format!("\n    {}", cell_array("$launch", &record)));
            self.record = self.receive("$launch", &record);
        }
        let bounds = match (self.unit.facts.local_size, info.required_local_size) {
            ([Some(x), Some(y), Some(z)], _) | (_, Some([x, y, z])) => {
                format!("\n.reqntid {x}, {y}, {}", z * self.unit.layout.groups())
            }
            _ if self.unit.grid == Grid::AnyBlock => format!("\n.maxntid {MAX_BLOCK}"),
            _ => String::new(),
        };
        format!(".visible .entry {}({}){bounds}", self.unit.functions[self.id], declarations.join(","))
    }

    /// The driver is free to move read-only loads above the wait, but not above an exit that it cannot rule out.
    fn await_last_kernel(&mut self) {
        line!(self.code.text, "    griddepcontrol.wait;");
        let clock = self.code.fetch("mov.u64", Class::Double, "%clock64");
        let never = self.code.op("setp.eq.u64", Class::Predicate, &[clock, Operand::Immediate(u64::MAX)]);
        line!(self.code.text, "    @{never} exit;");
    }

    fn enter_function(&mut self) -> String {
        let inputs = cells(&self.function.params, self.unit.needs_record.contains(self.id));
        let mut received = self.receive("$in", &inputs).into_iter();
        for &param in &self.function.blocks[Function::ENTRY].params {
            self.values[param] = received.by_ref().take(self.function.type_of(param).width.into()).collect();
        }
        self.record = received.collect();
        let outputs = cells(&[self.function.result], false);
        self.results = outputs.iter().map(|&scalar| self.code.register(Class::of(scalar))).collect();
        let output = cell_array("$out", &outputs);
        format!(".func ({output}) {}({})", self.unit.functions[self.id], cell_array("$in", &inputs))
    }

    /// A function's only `ret`. Given several, CUDA 13.0 lets the diverged paths of a warp overwrite each other's
    /// uniform registers. The empty profiler event stops it from turning the jumps here back into returns.
    fn leave_function(&mut self) {
        line!(self.code.text, "{RETURN}:\n    pmevent.mask 0;");
        self.send("$out", &cells(&[self.function.result], false), &self.results.clone());
        line!(self.code.text, "    ret;");
    }

    fn receive(&mut self, array: &str, cells: &[Scalar]) -> Elements {
        let elements = cells.iter().enumerate().map(|(index, &scalar)| {
            let element = self.load(&Place::parameter(array, CELL * index), cell_type(scalar), CELL as u32)[0];
            match scalar {
                Scalar::Bool => self.code.op("setp.ne.u32", Class::Predicate, &[element, Operand::Immediate(0)]),
                _ => element,
            }
        });
        elements.collect()
    }

    fn send(&mut self, array: &str, cells: &[Scalar], elements: &[Operand]) {
        for (index, (&scalar, &element)) in cells.iter().zip(elements).enumerate() {
            let [one, zero] = [1, 0].map(Operand::Immediate);
            let element = match scalar {
                Scalar::Bool => self.code.select(Class::Word, element, one, zero),
                _ => element,
            };
            self.store(&Place::parameter(array, CELL * index), cell_type(scalar), CELL as u32, &[element]);
        }
    }

    fn call(&mut self, callee: FuncId, inst: &Inst) -> Elements {
        let with_record = self.unit.needs_record.contains(callee);
        let (inputs, outputs) =
            (cells(&self.unit.module.functions[callee].params, with_record), cells(&[inst.ty], false));
        let args: Elements = inst.args.iter().flat_map(|&arg| self.elements(arg)).chain(self.record.clone()).collect();
        line!(self.code.text, "    {{\n    {};\n    {};", cell_array("$to", &inputs), cell_array("$from", &outputs));
        self.send("$to", &inputs, &args);
        line!(self.code.text, "    call ($from), {}, ($to);", self.unit.functions[callee]);
        let results = self.receive("$from", &outputs);
        line!(self.code.text, "    }}");
        results
    }

    fn blocks(&mut self) {
        let cfg = Cfg::new(self.function);
        for &param in cfg.order()[1..].iter().flat_map(|&block| &self.function.blocks[block].params) {
            let ty = self.function.type_of(param);
            self.arguments[param] = (0..ty.width).map(|_| self.code.register(Class::of(ty.scalar))).collect();
        }
        let rounds = self.unit.can_stop.then(|| self.code.in_register(Class::Word, Operand::Immediate(0)));
        for (index, &block) in cfg.order().iter().enumerate() {
            let data = &self.function.blocks[block];
            if block != Function::ENTRY {
                line!(self.code.text, "${block}:");
                if data.unroll == Unroll::By(1) {
                    line!(self.code.text, "    .pragma \"nounroll\";");
                }
                for &param in &data.params {
                    let class = Class::of(self.function.type_of(param).scalar);
                    let copy = |&from| self.code.op(&format!("mov.{}", class.suffix()), class, &[from]);
                    self.values[param] = self.arguments[param].iter().map(copy).collect();
                }
            }
            let is_header = cfg.predecessors(block).iter().any(|&from| cfg.rank(from) >= index);
            if let Some(rounds) =
                rounds.filter(|_| is_header || (block == Function::ENTRY && self.id == self.unit.kernel))
            {
                self.stop_if_asked(rounds);
            }
            self.quotients = quotients_of(self.function, block);
            for &value in &data.body {
                self.values[value] = self.instruction(value, &self.function.values[value]);
            }
            self.leave(&data.terminator, cfg.order().get(index + 1).copied());
        }
    }

    /// Looks at the stop flag the first time, and then in every 256th round.
    fn stop_if_asked(&mut self, rounds: Operand) {
        let phase = self.code.op("and.b32", Class::Word, &[rounds, Operand::Immediate(255)]);
        self.code.write("add.s32", rounds, &[rounds, Operand::Immediate(1)]);
        let is_due = self.code.op("setp.eq.u32", Class::Predicate, &[phase, Operand::Immediate(0)]);
        let flag = self.code.in_register(Class::Word, Operand::Immediate(0));
        line!(self.code.text, "    @{is_due} ld.volatile.global.u8 {flag}, [{STOP_FLAG}];");
        let is_set = self.code.op("setp.ne.u32", Class::Predicate, &[flag, Operand::Immediate(0)]);
        line!(self.code.text, "    @{is_set} exit;");
    }

    fn leave(&mut self, terminator: &Terminator, next: Option<Block>) {
        let last = match terminator {
            Terminator::Return(_) if self.id == self.unit.kernel => return line!(self.code.text, "    ret;"),
            Terminator::Return(value) => {
                if let &Some(value) = value {
                    self.assign(&self.results.clone(), value);
                }
                return line!(self.code.text, "    bra {RETURN};");
            }
            Terminator::Jump(edge) => edge,
            Terminator::Branch(condition, edges) => {
                let condition = self.elements(*condition)[0];
                let condition = self.code.in_register(Class::Predicate, condition);
                let taken = usize::from(Some(edges[0].target) == next);
                self.pass_arguments(&edges[taken]);
                line!(self.code.text, "    @{}{condition} bra ${};", ["", "!"][taken], edges[taken].target);
                &edges[1 - taken]
            }
        };
        self.pass_arguments(last);
        if Some(last.target) != next {
            line!(self.code.text, "    bra ${};", last.target);
        }
    }

    fn pass_arguments(&mut self, edge: &Edge) {
        let pairs = self.function.blocks[edge.target].params.iter().zip(&edge.args);
        for (&param, &arg) in pairs {
            self.assign(&self.arguments[param].clone(), arg);
        }
    }

    fn assign(&mut self, registers: &[Operand], value: Value) {
        let mnemonic = format!("mov.{}", Class::of(self.function.type_of(value).scalar).suffix());
        for (&to, from) in registers.iter().zip(self.elements(value)) {
            self.code.write(&mnemonic, to, &[from]);
        }
    }

    fn instruction(&mut self, value: Value, inst: &Inst) -> Elements {
        let scalar = match inst.op {
            Op::Load { .. } | Op::Store { .. } | Op::Atomic(_) => {
                return self.access(value, inst);
            }
            Op::Barrier(_) => {
                self.barrier();
                return Elements::new();
            }
            Op::SubGroup(op) => return self.collective(op, inst),
            Op::Fence(spaces) => {
                line!(self.code.text, "    membar.{};", if spaces.contains(Fence::GLOBAL) { "gl" } else { "cta" });
                return Elements::new();
            }
            Op::Binary(op @ (BinaryOp::SDiv | BinaryOp::UDiv | BinaryOp::SRem | BinaryOp::URem)) => {
                return self.division(op, inst);
            }
            // `neg` and `abs` cost nothing before arithmetic, but may do anything to the sign of a NaN.
            Op::Unary(op @ (UnaryOp::FNeg | UnaryOp::FAbs)) if self.exposed.contains(value) => {
                let (bits, elements) = (inst.ty.scalar.bits(64), self.elements(inst.args[0]));
                let sign = 1 << (bits - 1);
                let (stem, mask) = if op == UnaryOp::FNeg { ("xor", sign) } else { ("and", sign - 1) };
                let (mnemonic, class) = (format!("{stem}.b{bits}"), Class::of_bits(bits));
                let each = |element| self.code.op(&mnemonic, class, &[element, Operand::Immediate(mask)]);
                return elements.into_iter().map(each).collect();
            }
            Op::Call(callee) => return self.call(callee, inst),
            Op::Build => return inst.args.iter().map(|&arg| self.elements(arg)[0]).collect(),
            Op::Cast(Cast::Bits) => {
                let from = self.function.type_of(inst.args[0]).scalar.bits(64);
                let elements = self.elements(inst.args[0]);
                return self.code.repack(&elements, from, inst.ty.scalar.bits(64));
            }
            Op::Extract(element) => self.elements(inst.args[0])[usize::from(element)],
            Op::SlotAddr(slot) => self.address_of_slot(slot),
            Op::GlobalAddr(global) => self.address_of_global(global),
            Op::Query(query, axis) => self.query(query, axis.into()),
            Op::WorkDim => self.work_dim(),
            _ => return self.element_by_element(inst),
        };
        Elements::from([scalar])
    }

    fn element_by_element(&mut self, inst: &Inst) -> Elements {
        let from = self.function.type_of(inst.args[0]).scalar;
        let args: Vec<Elements> = inst.args.iter().map(|&arg| self.elements(arg)).collect();
        let results = (0..usize::from(inst.ty.width)).map(|element| {
            let args: Vec<Operand> = args.iter().map(|arg| arg[element % arg.len()]).collect();
            self.code.compute(inst.op, inst.flags, from, inst.ty.scalar, &args)
        });
        results.collect()
    }
}

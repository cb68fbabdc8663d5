//! Turns a function and its callees into steps.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Error;
use super::code::{Code, Register, Signature, Step, Transfer, registers_of};
use super::memory::{self, Layout, Pointer};
use crate::analysis::Cfg;
use crate::{
    Block, Cast, Edge, FloatEnv, FuncId, Function, Global, Inst, Module, Op, ParamKind, Position, Role, Space,
    TargetFact, Terminator, Type, Value, link, opt,
};

pub fn decode(module: &Module, root: FuncId, env: &FloatEnv) -> Result<Code, Error> {
    if !module.functions[root].is_defined() {
        return Err(Error::invalid(format!("undefined function '{}'", module.functions[root].name)));
    }
    let (mut module, root) = (link::extract(module, &[root]), FuncId::from_u32(0));
    link::check(&module).map_err(|error| Error::invalid(error.to_string()))?;
    opt::converge(&mut module, root);
    let module = &module;
    let function = &module.functions[root];
    let kinds = function.kernel.iter().flat_map(|kernel| &kernel.params).map(|param| param.kind);
    let mut code = Code {
        name: function.name.clone(),
        pointer_bits: module.pointer_bits,
        steps: Vec::new(),
        positions: Vec::new(),
        files: module.files.clone(),
        registers: Vec::new(),
        root: Signature::default(),
        param_names: function.kernel.iter().flat_map(|kernel| &kernel.params).map(|param| param.name.clone()).collect(),
        aggregate_bytes: kinds
            .map(|kind| if let ParamKind::Aggregate { bytes, .. } = kind { Some(bytes) } else { None })
            .collect(),
        variables: function.kernel.as_ref().and_then(|it| it.params.iter().position(|it| it.role == Role::Variables)),
        has_barriers: false,
        layout: Layout::new(module.pointer_bits),
        constants: Vec::new(),
    };
    let globals = place_globals(module, &mut code)?;
    let mut signatures = SecondaryMap::new();
    let mut constants = FxHashMap::default();
    for id in link::callees_first(module, [root]).expect("link::check found no recursion") {
        let decoder = Decoder {
            function: &module.functions[id],
            env,
            globals: &globals,
            signatures: &signatures,
            constants: &mut constants,
            code: &mut code,
            registers: SecondaryMap::new(),
            position: Position::NONE,
        };
        signatures[id] = decoder.decode()?;
    }
    code.root = signatures[root].clone();
    Ok(code)
}

fn place_globals(module: &Module, code: &mut Code) -> Result<SecondaryMap<Global, Pointer>, Error> {
    let mut pointers = SecondaryMap::new();
    for (id, global) in &module.globals {
        pointers[id] = code.layout.add(format!("'{}'", global.name), global.space, global.bytes, global.align)?;
    }
    for global in module.globals.values() {
        let Some(contents) = &global.contents else { continue };
        let start = code.constants.len();
        code.constants.extend(contents);
        for relocation in &global.relocations {
            let field = &mut code.constants[start + relocation.offset as usize..][..module.pointer_bits as usize / 8];
            let field = memory::cells(field);
            memory::write(field, memory::read(field).wrapping_add(pointers[relocation.target][0]));
        }
    }
    Ok(pointers)
}

struct Decoder<'a> {
    function: &'a Function,
    env: &'a FloatEnv,
    globals: &'a SecondaryMap<Global, Pointer>,
    signatures: &'a SecondaryMap<FuncId, Signature>,
    /// The registers that hold each list of constants.
    constants: &'a mut FxHashMap<Vec<u64>, Register>,
    code: &'a mut Code,
    registers: SecondaryMap<Value, Register>,
    position: Position,
}

impl Decoder<'_> {
    fn decode(mut self) -> Result<Signature, Error> {
        let function = self.function;
        self.assign_registers()?;
        let params = &function.blocks[Function::ENTRY].params;
        let signature = Signature {
            entry: self.here(),
            params: params.iter().map(|&param| (self.registers[param], function.type_of(param))).collect(),
            result: self.allocate(registers_of(function.result)),
        };
        let mut starts = SecondaryMap::new();
        let mut jumps = Vec::new();
        for &block in Cfg::new(function).order() {
            starts[block] = self.here();
            function.blocks[block].body.iter().try_for_each(|&value| self.inst(value))?;
            self.terminator(&function.blocks[block].terminator, signature.result, &mut jumps);
        }
        for (step, target) in jumps {
            self.code.steps[step as usize] = Step::Jump(starts[target]);
        }
        self.skip_jumps(signature.entry);
        Ok(signature)
    }

    fn here(&self) -> u32 {
        self.code.steps.len() as u32
    }

    fn emit(&mut self, step: Step) {
        self.code.steps.push(step);
        self.code.positions.push(self.position);
    }

    fn allocate(&mut self, count: u32) -> Register {
        let first = self.code.registers.len();
        self.code.registers.resize(first + count as usize, 0);
        first as Register
    }

    fn constant(&mut self, elements: &[u64]) -> Register {
        *self.constants.entry(elements.to_vec()).or_insert_with(|| {
            self.code.registers.extend(elements);
            (self.code.registers.len() - elements.len()) as Register
        })
    }

    fn assign_registers(&mut self) -> Result<(), Error> {
        let function = self.function;
        let mut slots = SecondaryMap::new();
        for (slot, data) in &function.slots {
            let name = format!("a private variable of '{}'", function.name);
            slots[slot] = self.code.layout.add(name, Space::Private, data.bytes, data.align)?;
        }
        for (value, inst) in &function.values {
            let count = registers_of(inst.ty);
            self.registers[value] = match inst.op {
                Op::Const(bits) if inst.ty.space().is_some() => self.constant(&[bits, 0]),
                Op::Const(bits) => self.constant(&[bits; 16][..count as usize]),
                Op::Undef => self.constant(&[0; 16]),
                Op::SlotAddr(slot) => self.constant(&slots[slot]),
                Op::GlobalAddr(global) => self.constant(&self.globals[global]),
                Op::Target(TargetFact::IeeeFloat) => self.constant(&[self.env.is_ieee.into()]),
                Op::Target(TargetFact::FullFloatUnit) => self.constant(&[self.env.has_full_unit.into()]),
                Op::Target(TargetFact::HalfUnit) => self.constant(&[self.env.has_half_unit.into()]),
                Op::Target(_) => self.constant(&[0]),
                _ if inst.ty == Type::VOID => 0,
                _ => self.allocate(count),
            };
        }
        Ok(())
    }

    fn copy(&mut self, to: Register, from: Register, count: u32) {
        (0..count).for_each(|index| self.emit(Step::Move { to: to + index, from: from + index }));
    }

    fn bits(&self, ty: Type) -> u8 {
        ty.scalar.bits(self.code.pointer_bits) as u8
    }

    /// Vectors need only the alignment of their elements, as on every target.
    fn access(&self, space: Space, ty: Type, align: u16) -> Transfer {
        let size = self.bits(ty) / 8;
        Transfer { space, size, count: ty.width, align: align.min(size.into()) as u8 }
    }

    fn inst(&mut self, value: Value) -> Result<(), Error> {
        let function = self.function;
        let inst = &function.values[value];
        self.position = inst.position;
        let to = self.registers[value];
        let [a, b, c] = [0, 1, 2].map(|index| inst.args.get(index).map_or(0, |&arg| self.registers[arg]));
        let [first, second] = [0, 1].map(|index| inst.args.get(index).map_or(Type::VOID, |&arg| function.type_of(arg)));
        let [space, second_space] = [first, second].map(|ty| ty.space().unwrap_or(Space::Private));
        let (bits, to_bits) = (self.bits(first), self.bits(inst.ty));
        let mut each = |count: u32, step: &dyn Fn(u32) -> Step| (0..count).for_each(|i| self.emit(step(i)));
        let width = inst.ty.width.into();
        match inst.op {
            Op::Unary(op) => each(width, &|i| Step::Unary { op, bits, to: to + i, a: a + i }),
            Op::Binary(op) => each(width, &|i| Step::Binary { op, bits, to: to + i, a: a + i, b: b + i }),
            Op::Compare(op) => each(width, &|i| Step::Compare { op, bits, to: to + i, a: a + i, b: b + i }),
            Op::Cast(Cast::Bits) if bits != to_bits => {
                self.emit(Step::Reinterpret { count: first.width, from_bits: bits, to_bits, to, a });
            }
            Op::Cast(Cast::Bits) if first == inst.ty => self.copy(to, a, registers_of(first)),
            Op::Cast(Cast::Bits | Cast::ZeroExtend) => self.copy(to, a, width),
            Op::Cast(op) => each(width, &|i| Step::Cast { op, from_bits: bits, to_bits, to: to + i, a: a + i }),
            Op::Fma => each(width, &|i| Step::Fma { bits, to: to + i, a: a + i, b: b + i, c: c + i }),
            Op::Select => each(registers_of(inst.ty), &|i| Step::Select {
                to: to + i,
                condition: if first.is_vector() { a + i } else { a },
                a: b + i,
                b: c + i,
            }),
            Op::Build => inst.args.iter().zip(to..).for_each(|(&arg, to)| self.copy(to, self.registers[arg], 1)),
            Op::Extract(element) => self.copy(to, a + u32::from(element), 1),
            Op::PtrAdd => self.emit(Step::PtrAdd { to, pointer: a, offset: b }),
            Op::Load { align } => self.emit(Step::Load { access: self.access(space, inst.ty, align), to, pointer: a }),
            Op::Store { align } => {
                self.emit(Step::Store { access: self.access(space, second, align), pointer: a, from: b })
            }
            Op::Copy { bytes: 0, .. } | Op::Zero { bytes: 0, .. } => {}
            Op::Copy { bytes, .. } => self.emit(Step::Copy { spaces: [space, second_space], bytes, to: a, from: b }),
            Op::Zero { bytes, .. } => self.emit(Step::Zero { space, bytes, pointer: a }),
            Op::Atomic(op) => self.emit(Step::Atomic { op, space, to, pointer: a, a: b, b: c }),
            Op::Barrier(_) => {
                self.code.has_barriers = true;
                self.emit(Step::Barrier);
            }
            Op::SubGroup(op) => {
                self.code.has_barriers = true;
                self.emit(Step::Collective { op, to, a, b });
            }
            Op::Query(query, dimension) => self.emit(Step::Query { query, dimension, to }),
            Op::WorkDim => self.emit(Step::WorkDim { to }),
            Op::Call(callee) => self.call(callee, inst, to, 0, registers_of(inst.ty)),
            Op::Map(callee) => (0..width).for_each(|element| self.call(callee, inst, to, element, 1)),
            Op::Printf(_) => return Err(Error::invalid("printf must be lowered before a kernel runs")),
            Op::Const(_)
            | Op::Undef
            | Op::Param
            | Op::SlotAddr(_)
            | Op::GlobalAddr(_)
            | Op::Target(_)
            | Op::Fence(_) => {}
        }
        Ok(())
    }

    /// Calls with the operands from `element` on, and takes `results` registers of the result.
    fn call(&mut self, callee: FuncId, inst: &Inst, to: Register, element: u32, results: u32) {
        let callee = &self.signatures[callee];
        for (&(param, ty), &arg) in callee.params.iter().zip(&inst.args) {
            self.copy(param, self.registers[arg] + element, registers_of(ty));
        }
        self.emit(Step::Call(callee.entry));
        if inst.ty != Type::VOID {
            self.copy(to + element, callee.result, results);
        }
    }

    fn terminator(&mut self, terminator: &Terminator, result: Register, jumps: &mut Vec<(u32, Block)>) {
        match terminator {
            Terminator::Jump(edge) => self.edge(edge, jumps),
            Terminator::Branch(condition, [yes, no]) => {
                let branch = self.here();
                self.emit(Step::Return);
                self.edge(yes, jumps);
                let condition = self.registers[*condition];
                self.code.steps[branch as usize] = Step::Branch { condition, yes: branch + 1, no: self.here() };
                self.edge(no, jumps);
            }
            Terminator::Return(value) => {
                if let Some(value) = *value {
                    self.copy(result, self.registers[value], registers_of(self.function.result));
                }
                self.emit(Step::Return);
            }
        }
    }

    /// Binds the target's parameters, and leaves a place for the jump.
    fn edge(&mut self, edge: &Edge, jumps: &mut Vec<(u32, Block)>) {
        let mut moves = Vec::new();
        for (&param, &arg) in self.function.blocks[edge.target].params.iter().zip(&edge.args) {
            if param == arg {
                continue;
            }
            let (inst, mut from) = (&self.function.values[arg], self.registers[arg]);
            let count = registers_of(inst.ty);
            // A parameter may be overwritten by one of these moves before another reads it.
            if inst.op == Op::Param && !moves.is_empty() {
                let saved = self.allocate(count);
                self.copy(saved, from, count);
                from = saved;
            }
            moves.push((self.registers[param], from, count));
        }
        moves.into_iter().for_each(|(to, from, count)| self.copy(to, from, count));
        jumps.push((self.here(), edge.target));
        self.emit(Step::Return);
    }

    /// Lets branches go straight to their targets where an edge binds nothing.
    fn skip_jumps(&mut self, first: u32) {
        let steps = &mut self.code.steps;
        for index in first as usize..steps.len() {
            if let Step::Branch { condition, yes, no } = steps[index] {
                let [yes, no] =
                    [yes, no].map(|step| if let Step::Jump(target) = steps[step as usize] { target } else { step });
                steps[index] = Step::Branch { condition, yes, no };
            }
        }
    }
}

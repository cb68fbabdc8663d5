//! Addresses of 32 bits, for a narrow module on a wide target.
//!
//! All private memory lies near any one private variable, and likewise local memory, so there the lower half of an
//! address is enough to find the rest. Buffers may lie anywhere, even with equal lower halves. Where a module turns
//! numbers into global or constant pointers, or lets such numbers out, its kernels therefore take the sizes of their
//! buffers and start by mapping them into 32 bits (`address_map.cl`). Constant variables get fixed numbers above those.

use std::collections::BTreeMap;

use cranelift_entity::EntitySet;
use quadrille_ir::{
    self as ir, BinaryOp, Cast, Comparison, FuncId, Function, Global, GlobalData, KernelParam, Linkage, ParamKind,
    Scalar, Space, Terminator, Type, Value,
};

use super::body::Body;
use super::constants::Constant;
use super::reader::Reader;
use super::{Result, invalid};
use crate::{Environment, Options};

/// The numbers below this are for buffers, and the rest for constant variables.
const FIRST_CONSTANT: u32 = 0xf000_0000;
/// Added to the lower half of a private or local address, which starts at 0 on a GPU and would read as null.
const NEAR_BIAS: u64 = 0x7654_0000;
/// The size of a `Span` in `address_map.cl`.
const SPAN_BYTES: u32 = 40;
/// The bits of an address that tell only its alignment.
const ALIGNMENT_MASK: u64 = 0xfff;
const NO_VARIABLES: &str =
    "on a 64-bit device, 32 bits of memory or of an integer cannot point to a global variable: compile for spir64";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Narrow,
    Widen,
}

#[derive(Default)]
pub struct AddressMap {
    /// They get their bodies when the whole module has been read.
    conversions: BTreeMap<(Direction, Space), FuncId>,
    /// The number of each constant variable, and its size.
    constants: BTreeMap<Global, (u32, u32)>,
    constant_bytes: u32,
    routines: BTreeMap<&'static str, FuncId>,
}

/// The table of spans in local memory.
#[derive(Clone, Copy)]
struct Spans {
    table: Global,
    count: u32,
}

fn may_be_buffer(space: Space) -> bool {
    matches!(space, Space::Global | Space::Constant)
}

/// Whether a result of these functions is used for more than comparing, subtracting another, or testing alignment.
fn lets_addresses_out(function: &Function, narrowing: &[FuncId]) -> bool {
    let mut addresses = EntitySet::new();
    for (value, inst) in &function.values {
        let count = inst.args.iter().filter(|&&arg| addresses.contains(arg)).count();
        let is_small = |&arg| function.as_constant(arg).is_some_and(|bits| bits <= ALIGNMENT_MASK);
        match inst.op {
            ir::Op::Call(callee) if narrowing.contains(&callee) => _ = addresses.insert(value),
            _ if count == 0 => {}
            ir::Op::Compare(_) => {}
            ir::Op::Binary(BinaryOp::Sub) if count == 2 => {}
            ir::Op::Binary(BinaryOp::And | BinaryOp::URem) if inst.args.iter().any(is_small) => {}
            op if op.is_pure() => _ = addresses.insert(value),
            _ => return true,
        }
    }
    function.blocks.values().any(|block| block.terminator.operands().any(|value| addresses.contains(value)))
}

impl Reader<'_> {
    fn number_constant(&mut self, global: Global) -> u32 {
        let AddressMap { constants, constant_bytes, .. } = &mut self.address_map;
        let GlobalData { bytes, align, .. } = self.module.globals[global];
        let assign = || {
            let offset = (constant_bytes.wrapping_add(align.into())) & !(u32::from(align) - 1);
            *constant_bytes = offset.wrapping_add(bytes);
            (FIRST_CONSTANT.wrapping_add(offset), bytes)
        };
        constants.entry(global).or_insert_with(assign).0
    }

    /// A relocation needs a field of the target's width, so a narrow field gets the variable's number instead.
    pub fn narrow_relocations(&mut self, constant: &mut Constant) -> Result<()> {
        if !self.has_narrow_pointers() {
            return Ok(());
        }
        for relocation in std::mem::take(&mut constant.relocations) {
            if self.module.globals[relocation.target].space == Space::Global {
                return Err(NO_VARIABLES.into());
            }
            let Some(field) = constant.bytes.get_mut(relocation.offset as usize..).and_then(<[u8]>::first_chunk_mut)
            else {
                return invalid("an address does not fit its field");
            };
            *field = u32::from_le_bytes(*field).wrapping_add(self.number_constant(relocation.target)).to_le_bytes();
        }
        Ok(())
    }

    fn needs_spans(&self) -> bool {
        let conversions = self.address_map.conversions.iter().filter(|((_, space), _)| may_be_buffer(*space));
        let narrowing: Vec<_> = conversions.clone().map(|(_, &id)| id).collect();
        conversions.clone().any(|(&(direction, _), _)| direction == Direction::Widen)
            || !narrowing.is_empty() && self.module.functions.values().any(|it| lets_addresses_out(it, &narrowing))
    }

    pub fn define_address_conversions(&mut self) -> Result<()> {
        let spans = self.needs_spans().then(|| self.add_spans()).transpose()?;
        for ((direction, space), id) in self.address_map.conversions.clone() {
            let mut function = self.module.functions[id].clone();
            let mut body = Body::new(self, &mut function);
            let operand = body.builder.function.blocks[Function::ENTRY].params[0];
            let result = match direction {
                Direction::Narrow => body.narrow(operand, space, spans),
                Direction::Widen => body.widen(operand, space, spans),
            };
            body.builder.terminate(Terminator::Return(Some(result)));
            self.count_values(&function)?;
            self.module.functions[id] = function;
        }
        Ok(())
    }

    /// Links `address_map.cl` to the module, which has been verified, if it calls that.
    pub fn link_address_map(&mut self) -> Result<()> {
        if self.address_map.routines.is_empty() {
            return Ok(());
        }
        let options = Options { macros: vec![("ROOM".into(), Some(FIRST_CONSTANT.to_string()))], ..Options::default() };
        let (source, environment) = (include_bytes!("address_map.cl"), Environment::new(self.module.pointer_bits));
        let routines = crate::compile("address_map.cl", source, &options, &environment, self.builtins);
        self.module = ir::link::link(&[&self.module, &routines.map_err(|it| it.log)?.module]).or_else(invalid)?;
        // Kernels of other modules do not fill the table, so they must not call this module's functions.
        for function in self.module.functions.values_mut().filter(|it| it.is_defined() && it.kernel.is_none()) {
            function.linkage = Linkage::Internal;
        }
        Ok(())
    }

    fn add_local(&mut self, name: &str, bytes: u32) -> Global {
        let (name, space, linkage) = (name.into(), Space::Local, Linkage::Internal);
        let variable = GlobalData { name, space, bytes, align: 8, linkage, contents: None, relocations: Vec::new() };
        self.module.globals.push(variable)
    }

    fn add_spans(&mut self) -> Result<Spans> {
        if self.module.globals.values().any(|global| global.space == Space::Global) {
            return Err(NO_VARIABLES.into());
        }
        let has_constants = self.address_map.conversions.keys().any(|&(_, space)| space == Space::Constant);
        for global in self.module.globals.keys().filter(|_| has_constants) {
            if self.module.globals[global].space == Space::Constant {
                self.number_constant(global);
                // The end of one variable must not be the start of another.
                let GlobalData { bytes, align, contents, .. } = &mut self.module.globals[global];
                if let Some(contents) = contents {
                    *bytes += u32::from(*align).min(8);
                    contents.resize(*bytes as usize, 0);
                }
            }
        }
        let counts = self.module.kernels().filter_map(|(_, kernel)| Some(kernel.kernel.as_ref()?.buffer_count()));
        let count = 1 + counts.max().unwrap_or(0) as u32;
        let spans = Spans { table: self.add_local("__address_map", SPAN_BYTES * count), count };
        for id in Vec::from_iter(self.module.kernels().map(|(id, _)| id)) {
            let mut kernel = self.module.functions[id].clone();
            let buffers = add_size_params(&mut kernel);
            let call = std::mem::take(&mut kernel.blocks[Function::ENTRY].body);
            Body::resume(self, ir::Builder::new(&mut kernel, Function::ENTRY)).fill_spans(spans, &buffers);
            kernel.blocks[Function::ENTRY].body.extend(call);
            self.count_values(&kernel)?;
            self.module.functions[id] = kernel;
        }
        Ok(spans)
    }
}

/// Returns each buffer with its size.
fn add_size_params(kernel: &mut Function) -> Vec<[Value; 2]> {
    let mut info = kernel.kernel.take().unwrap_or_default();
    let mut buffers = Vec::new();
    for (index, pointer) in kernel.blocks[Function::ENTRY].params.clone().into_iter().enumerate() {
        if info.params[index].kind == ParamKind::Buffer {
            info.params.push(KernelParam::new(format!("{}_bytes", info.params[index].name), "ulong", ParamKind::Value));
            kernel.params.push(Type::I64);
            buffers.push([pointer, kernel.add_param(Function::ENTRY, Type::I64)]);
        }
    }
    info.takes_buffer_sizes = true;
    kernel.kernel = Some(info);
    buffers
}

impl Body<'_, '_> {
    /// Turns a pointer of this space into its number, or back.
    pub fn convert_address(&mut self, direction: Direction, space: Space, operand: Value) -> Value {
        let (name, from, to) = match direction {
            Direction::Narrow => ("narrow", Type::ptr(space), Type::I32),
            Direction::Widen => ("widen", Type::I32, Type::ptr(space)),
        };
        let Reader { address_map, module, .. } = self.reader;
        let conversion = *address_map.conversions.entry((direction, space)).or_insert_with(|| {
            let function = Function::declare(format!("__{name}_{space}"), vec![from], to);
            module.functions.push(Function { linkage: Linkage::Internal, ..function })
        });
        self.builder.push(ir::Op::Call(conversion), to, &[operand])
    }

    /// Calls a function of `address_map.cl` with the table, a number and `rest`.
    fn routine(&mut self, name: &'static str, table: Global, number: u32, rest: &[Value], result: Type) -> Value {
        let args = [&[self.address_of(table), self.builder.constant(Type::I32, number.into())], rest].concat();
        let params = args.iter().map(|&arg| self.type_of(arg)).collect();
        let Reader { address_map, module, .. } = self.reader;
        let declare = || module.functions.push(Function::declare(format!("__address_map_{name}"), params, result));
        let routine = *address_map.routines.entry(name).or_insert_with(declare);
        self.builder.push(ir::Op::Call(routine), result, &args)
    }

    fn fill_spans(&mut self, Spans { table, count }: Spans, buffers: &[[Value; 2]]) {
        let zero = self.builder.constant(Type::I64, 0);
        let all = [[zero; 2]].into_iter().chain(buffers.iter().copied()).chain(std::iter::repeat([zero; 2]));
        for (index, [pointer, bytes]) in (0..count).zip(all) {
            let address = self.reinterpret(pointer, Type::I64);
            self.routine("note", table, index, &[address, bytes], Type::VOID);
        }
        self.routine("finish", table, count, &[], Type::VOID);
    }

    /// The address, number and size of each constant variable that a pointer of this space may point into.
    fn constants_in(&mut self, space: Space) -> Vec<(Value, Value, u64)> {
        let constants = self.reader.address_map.constants.clone().into_iter().filter(|_| space == Space::Constant);
        let describe = |(global, (number, bytes)): (Global, (u32, u32))| {
            let pointer = self.address_of(global);
            (self.reinterpret(pointer, Type::I64), self.builder.constant(Type::I64, number.into()), bytes.into())
        };
        constants.map(describe).collect()
    }

    /// What is as far above `to` as `value` is above `from`, if that is at most `bytes`, and else `otherwise`.
    fn rebase(&mut self, value: Value, [from, to]: [Value; 2], bytes: u64, otherwise: Value) -> Value {
        let (distance, bytes) = (self.builder.binary(BinaryOp::Sub, value, from), self.like(value, bytes));
        let is_inside = self.builder.compare(Comparison::ULe, distance, bytes);
        let moved = self.builder.binary(BinaryOp::Add, to, distance);
        self.builder.select(is_inside, moved, otherwise)
    }

    /// The number of a private or local address.
    pub fn near_number(&mut self, address: Value) -> Value {
        let low = self.resize(address, Scalar::I32, false);
        let [bias, null] = [NEAR_BIAS, 0].map(|bits| self.like(low, bits));
        let (number, is_set) = (self.builder.binary(BinaryOp::Add, low, bias), self.is_nonzero(address));
        self.builder.select(is_set, number, null)
    }

    fn narrow(&mut self, pointer: Value, space: Space, spans: Option<Spans>) -> Value {
        let address = self.reinterpret(pointer, Type::I64);
        let Some(Spans { table, count }) = spans.filter(|_| may_be_buffer(space)) else {
            return if may_be_buffer(space) {
                self.resize(address, Scalar::I32, false)
            } else {
                self.near_number(address)
            };
        };
        let number = self.routine("narrow", table, count, &[address], Type::I32);
        let mut number = self.resize(number, Scalar::I64, false);
        for (start, first, bytes) in self.constants_in(space) {
            number = self.rebase(address, [start, first], bytes, number);
        }
        self.resize(number, Scalar::I32, false)
    }

    fn widen(&mut self, number: Value, space: Space, spans: Option<Spans>) -> Value {
        let Some(Spans { table, count }) = spans.filter(|_| may_be_buffer(space)) else {
            return self.widen_near_anchor(number, space);
        };
        let mut address = self.routine("widen", table, count, &[number], Type::I64);
        let number = self.resize(number, Scalar::I64, false);
        for (start, first, bytes) in self.constants_in(space) {
            address = self.rebase(number, [first, start], bytes, address);
        }
        self.reinterpret(address, Type::ptr(space))
    }

    /// The address with this number that is nearest to a variable of its space.
    fn widen_near_anchor(&mut self, number: Value, space: Space) -> Value {
        let anchor = if space == Space::Local {
            let anchor = self.reader.add_local("__anchor", 4);
            self.address_of(anchor)
        } else {
            self.slot(4, 4)
        };
        let anchor = self.reinterpret(anchor, Type::I64);
        let (low, bias) = (self.resize(anchor, Scalar::I32, false), self.like(number, NEAR_BIAS));
        let anchor_number = self.builder.binary(BinaryOp::Add, low, bias);
        let distance = self.builder.binary(BinaryOp::Sub, number, anchor_number);
        let distance = self.builder.cast(Cast::SignExtend, Type::I64, distance);
        let (address, null) = (self.builder.binary(BinaryOp::Add, anchor, distance), self.like(anchor, 0));
        let is_set = self.is_nonzero(number);
        let address = self.builder.select(is_set, address, null);
        self.reinterpret(address, Type::ptr(space))
    }
}

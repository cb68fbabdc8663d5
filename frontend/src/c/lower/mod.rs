//! A checked program to IR. Only what exported functions and variables reach is emitted.
//!
//! A struct is passed as a pointer to a private copy, and returned through a pointer that comes first.

mod control;
mod expression;
mod place;

use cranelift_entity::SecondaryMap;
use quadrille_ir as ir;
use quadrille_ir::{
    Builder, FileId, FuncId, Global, GlobalData, Linkage, Module, Position, Relocation, Space, Type, Value,
};
use rustc_hash::FxHashMap;

use self::place::{Address, Storage};
use super::source::{Location, Sources};
use super::token::Names;
use super::tree::{Definition, ExprId, Function, FunctionId, Label, Program, Variable, VariableId};
use super::types::Ty;
use crate::generic::Markers;

/// A module that translation units are lowered into.
pub struct Output {
    pub module: Module,
    pub markers: Markers,
    by_symbol: FxHashMap<String, FuncId>,
}

impl Output {
    pub fn new(pointer_bits: u32) -> Self {
        Self { module: Module::new(pointer_bits), markers: Markers::default(), by_symbol: FxHashMap::default() }
    }
}

/// How a function is entered.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Own,
    /// A launch passes structs in constant memory and a call in private, so such a kernel has a second form.
    CalledKernel,
}

struct Unit<'a> {
    program: &'a Program,
    names: &'a Names,
    /// `None` for the library, which has no positions.
    sources: Option<&'a Sources>,
    /// Goes before the names of variables that are not exported.
    prefix: &'a str,
    output: &'a mut Output,
    functions: FxHashMap<(FunctionId, Entry), FuncId>,
    globals: FxHashMap<VariableId, Global>,
    files: FxHashMap<&'a str, FileId>,
    undefined_functions: Vec<(FunctionId, Entry)>,
    unlinked_globals: Vec<VariableId>,
}

/// The lowering of one function.
struct Body<'a, 'b> {
    unit: &'b mut Unit<'a>,
    program: &'a Program,
    builder: Builder<'b>,
    variables: FxHashMap<VariableId, Storage>,
    /// The values that `Bound` stands for.
    bound: FxHashMap<ExprId, Value>,
    blocks: SecondaryMap<Label, Option<ir::Block>>,
    /// Nothing reaches the next statement, so it needs a block of its own.
    is_terminated: bool,
    /// Where a struct result goes.
    result: Option<Address>,
    at: Location,
}

pub fn lower(program: &Program, names: &Names, sources: Option<&Sources>, prefix: &str, output: &mut Output) {
    output.module.formats = program.formats.clone();
    let mut unit = Unit {
        program,
        names,
        sources,
        prefix,
        output,
        functions: FxHashMap::default(),
        globals: FxHashMap::default(),
        files: FxHashMap::default(),
        undefined_functions: Vec::new(),
        unlinked_globals: Vec::new(),
    };
    for (id, function) in program.functions.iter().filter(|(_, it)| it.is_exported && it.definition.is_some()) {
        unit.function(id, Entry::Own);
        // Another file that calls a kernel has its prototype from a shared header.
        if function.has_prototype {
            unit.callee(id);
        }
    }
    for (id, _) in program.variables.iter().filter(|(_, it)| it.is_exported && (it.data.is_some() || it.is_zeroed)) {
        unit.global(id);
    }
    while let Some((id, entry)) = unit.undefined_functions.pop() {
        unit.define(id, entry);
    }
    while let Some(id) = unit.unlinked_globals.pop() {
        let pointers = program.variables[id].data.iter().flat_map(|data| &data.relocations);
        let relocations =
            pointers.map(|(&offset, &target)| Relocation { offset, target: unit.global(target) }).collect();
        unit.output.module.globals[unit.globals[&id]].relocations = relocations;
    }
}

fn linkage(is_exported: bool, is_weak: bool) -> Linkage {
    match (is_exported, is_weak) {
        (false, _) => Linkage::Internal,
        (true, false) => Linkage::Exported,
        (true, true) => Linkage::Weak,
    }
}

impl<'a> Unit<'a> {
    fn position(&mut self, at: Location) -> Position {
        let Some(sources) = self.sources else { return Position::NONE };
        let place = sources.place(at);
        let files = &mut self.output.module.files;
        let file = *self.files.entry(place.file).or_insert_with(|| files.push(place.file.to_string()));
        Position { file, line: place.line, column: place.offset as u32 + 1 }
    }

    fn callee(&mut self, id: FunctionId) -> FuncId {
        let function = &self.program.functions[id];
        let has_two_forms = function.kernel.is_some() && function.params.iter().any(|param| param.is_aggregate());
        self.function(id, if has_two_forms { Entry::CalledKernel } else { Entry::Own })
    }

    fn function(&mut self, id: FunctionId, entry: Entry) -> FuncId {
        if let Some(&known) = self.functions.get(&(id, entry)) {
            return known;
        }
        let function = &self.program.functions[id];
        let mut declaration = self.declaration(function, entry);
        // Only the library has one function under several ids, and its symbols are all distinct.
        let is_shared = self.sources.is_none();
        let known = self.output.by_symbol.get(&declaration.name).copied();
        if function.definition.is_some() {
            declaration.linkage = linkage(function.is_exported, function.is_weak);
            self.undefined_functions.push((id, entry));
        }
        let declared = known.unwrap_or_else(|| {
            if is_shared {
                self.output.by_symbol.insert(declaration.name.clone(), self.output.module.functions.next_key());
            }
            self.output.module.functions.push(declaration)
        });
        self.functions.insert((id, entry), declared);
        declared
    }

    fn declaration(&mut self, function: &Function, entry: Entry) -> ir::Function {
        let types = &self.program.types;
        let is_kernel = function.kernel.is_some() && entry == Entry::Own;
        let param_type =
            |ty: Ty| if is_kernel && ty.is_aggregate() { Type::ptr(Space::Constant) } else { types.ir(ty) };
        let hidden = function.result.is_aggregate().then_some(function.result);
        let params = hidden.into_iter().chain(function.params.iter().copied()).map(param_type).collect();
        let result = if hidden.is_some() { Type::VOID } else { types.ir(function.result) };
        let name = [if entry == Entry::Own { "" } else { ir::link::CALLED_KERNEL }, &function.symbol].concat();
        ir::Function { position: self.position(function.at), ..ir::Function::declare(name, params, result) }
    }

    fn define(&mut self, id: FunctionId, entry: Entry) {
        let (program, target) = (self.program, self.functions[&(id, entry)]);
        let source = &program.functions[id];
        let Some(definition) = &source.definition else { return };
        let placeholder = ir::Function::declare("", Vec::new(), Type::VOID);
        let mut function = std::mem::replace(&mut self.output.module.functions[target], placeholder);
        function.inlining = source.inlining;
        function.kernel = source.kernel.clone().filter(|_| entry == Entry::Own);
        let position = function.position;
        let mut body = Body {
            unit: self,
            program,
            builder: Builder { position, ..Builder::define(&mut function) },
            variables: FxHashMap::default(),
            bound: FxHashMap::default(),
            blocks: SecondaryMap::new(),
            is_terminated: false,
            result: None,
            at: source.at,
        };
        body.function(source, definition);
        self.output.module.functions[target] = function;
    }

    /// The memory of a constant, global or local variable, or the table that stands in for a private one.
    fn global(&mut self, id: VariableId) -> Global {
        if let Some(&known) = self.globals.get(&id) {
            return known;
        }
        let Variable { name, ty, align, is_exported, is_weak, data, is_zeroed, .. } = &self.program.variables[id];
        let globals = &mut self.output.module.globals;
        let (name, bytes) = (self.names.text(*name), self.program.types.bytes(ty.ty));
        let global = globals.push(GlobalData {
            name: match &*name {
                _ if *is_exported => name.into_owned(),
                "" => format!("{}literal.{}", self.prefix, globals.len()),
                _ if self.sources.is_none() => format!("{}{name}.{}", self.prefix, globals.len()),
                _ => name.into_owned(),
            },
            space: if ty.qualifiers.space() == Space::Private { Space::Constant } else { ty.qualifiers.space() },
            bytes,
            align: self.program.types.align(*ty).max(*align),
            linkage: linkage(*is_exported, *is_weak),
            contents: data
                .as_ref()
                .map(|data| data.bytes.clone())
                .or_else(|| is_zeroed.then(|| vec![0; bytes as usize])),
            relocations: Vec::new(),
        });
        self.globals.insert(id, global);
        self.unlinked_globals.push(id);
        global
    }
}

impl Body<'_, '_> {
    fn function(&mut self, function: &Function, definition: &Definition) {
        let mut params = self.builder.function.blocks[ir::Function::ENTRY].params.clone().into_iter();
        if function.result.is_aggregate() {
            self.result = params.next().map(|pointer| self.address_at(pointer, function.result.into()));
        }
        for (&id, value) in definition.params.iter().zip(params) {
            self.bind_param(id, value);
        }
        self.statements(definition.body);
        if !self.is_terminated {
            self.return_anything();
        }
    }

    /// Gives the next instructions the position of this location.
    fn locate(&mut self, at: Location) {
        if std::mem::replace(&mut self.at, at) != at {
            self.builder.position = self.unit.position(at);
        }
    }
}

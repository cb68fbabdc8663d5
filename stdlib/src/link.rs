//! Copies builtins into a module.

use cranelift_entity::EntityRef;
use quadrille_ir::{FuncId, Function, Global, GlobalData, Linkage, Module, Op};
use rustc_hash::FxHashMap;

use crate::table::{Library, library};

struct Importer<'a> {
    module: &'a mut Module,
    library: &'static Library,
    /// By their indices in the library.
    functions: FxHashMap<usize, FuncId>,
    globals: FxHashMap<usize, Global>,
    undefined: Vec<(usize, FuncId)>,
}

/// Defines every declared function that the library has, and whatever those call. Other declarations stay.
///
/// The definitions are not exported. Those that an earlier call brought in are used again.
pub fn link(module: &mut Module) {
    let library = library(module.pointer_bits);
    let (functions, globals) = Default::default();
    let mut importer = Importer { module, library, functions, globals, undefined: Vec::new() };
    for (id, function) in importer.module.functions.iter() {
        let Some(index) = library.functions.find(&function.name) else { continue };
        let original: Function = library.functions.decode(index);
        // A program may declare any name with any type, and the optimizer may change a signature.
        if (&function.params, function.result) == (&original.params, original.result) {
            importer.functions.insert(index, id);
            importer.undefined.extend((!function.is_defined()).then_some((index, id)));
        }
    }
    while let Some((index, id)) = importer.undefined.pop() {
        importer.define(index, id);
    }
}

/// Adds the function with this exact name, such as a soft operation, and whatever it calls.
pub fn import(module: &mut Module, name: &str) -> Option<FuncId> {
    let functions = library(module.pointer_bits).functions;
    let Function { params, result, .. } = functions.decode(functions.find(name)?);
    let is_it = |function: &Function| function.name == name && function.params == params && function.result == result;
    let known = module.functions.iter().find(|(_, function)| is_it(function)).map(|(id, _)| id);
    let id = known.unwrap_or_else(|| module.functions.push(Function::declare(name, params, result)));
    link(module);
    Some(id)
}

impl Importer<'_> {
    fn define(&mut self, index: usize, id: FuncId) {
        let name = self.library.functions.name(index).into();
        let mut function = Function { name, linkage: Linkage::Internal, ..self.library.functions.decode(index) };
        for instruction in function.values.values_mut() {
            match &mut instruction.op {
                Op::Call(callee) | Op::Map(callee) => *callee = self.function(callee.index()),
                Op::GlobalAddr(global) => *global = self.global(global.index()),
                _ => {}
            }
        }
        self.module.functions[id] = function;
    }

    fn function(&mut self, index: usize) -> FuncId {
        *self.functions.entry(index).or_insert_with(|| {
            let id = self.module.functions.push(Function::declare("", Vec::new(), quadrille_ir::Type::VOID));
            self.undefined.push((index, id));
            id
        })
    }

    fn global(&mut self, index: usize) -> Global {
        if let Some(&known) = self.globals.get(&index) {
            return known;
        }
        let name = self.library.globals.name(index);
        if let Some((earlier, _)) = self.module.globals.iter().find(|(_, global)| global.name == name) {
            self.globals.insert(index, earlier);
            return earlier;
        }
        let mut data: GlobalData = self.library.globals.decode(index);
        let mut relocations = std::mem::take(&mut data.relocations);
        let global = self.module.globals.push(data);
        self.globals.insert(index, global);
        for relocation in &mut relocations {
            relocation.target = self.global(relocation.target.index());
        }
        self.module.globals[global].relocations = relocations;
        global
    }
}

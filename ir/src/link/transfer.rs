//! Copies functions and variables from one module to another, with whatever they refer to.

use std::collections::VecDeque;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{LinkError, Linker, Problem, source_name, unless_problems};
use crate::{FileId, Format, FuncId, Function, Global, GlobalData, Linkage, Module, Op, Position};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// The destination has files, formats and symbols of its own.
    Add,
    /// The destination has the source's files and formats, and no symbols.
    Extract,
}

/// Of two symbols with one name, the stronger stays.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    Declared,
    Weak,
    Strong,
}

impl Strength {
    fn of(linkage: Linkage, is_defined: bool) -> Self {
        match linkage {
            _ if !is_defined => Self::Declared,
            Linkage::Weak => Self::Weak,
            _ => Self::Strong,
        }
    }
}

/// A definition that has its number in the destination, but has yet to be copied.
enum Pending {
    Function { from: FuncId, to: FuncId },
    Global { from: Global, to: Global },
}

pub(super) struct Transfer<'a> {
    linker: &'a mut Linker,
    source: &'a Module,
    mode: Mode,
    functions: FxHashMap<FuncId, FuncId>,
    globals: FxHashMap<Global, Global>,
    formats: FxHashMap<Format, Format>,
    files: SecondaryMap<FileId, Option<FileId>>,
    pending: VecDeque<Pending>,
    problems: Vec<Problem>,
}

impl<'a> Transfer<'a> {
    /// The modules must have one pointer width.
    pub fn new(linker: &'a mut Linker, source: &'a Module, mode: Mode) -> Self {
        Self {
            linker,
            source,
            mode,
            functions: FxHashMap::default(),
            globals: FxHashMap::default(),
            formats: FxHashMap::default(),
            files: SecondaryMap::new(),
            pending: VecDeque::new(),
            problems: Vec::new(),
        }
    }

    pub fn function(&mut self, from: FuncId) -> FuncId {
        if let Some(&to) = self.functions.get(&from) {
            return to;
        }
        let function = &self.source.functions[from];
        let to = match self.linker.functions.get(&function.name).filter(|_| function.linkage.is_visible()) {
            Some(&to) => {
                self.meet_function(from, to);
                to
            }
            None => {
                let mut declaration = Function::declare(&function.name, function.params.clone(), function.result);
                declaration.position = self.position(function.position);
                let to = self.linker.module.functions.push(declaration);
                if function.linkage.is_visible() {
                    self.linker.functions.insert(function.name.clone(), to);
                }
                self.pending.push_back(Pending::Function { from, to });
                to
            }
        };
        self.functions.insert(from, to);
        to
    }

    /// Settles a function that both modules have.
    fn meet_function(&mut self, from: FuncId, to: FuncId) {
        let (theirs, ours) = (&self.source.functions[from], &self.linker.module.functions[to]);
        let strengths = [theirs, ours].map(|it| Strength::of(it.linkage, it.is_defined()));
        let problem = if (&theirs.params, theirs.result) != (&ours.params, ours.result) {
            "conflicting types for"
        } else if strengths == [Strength::Strong; 2] {
            "duplicate definition of"
        } else {
            if strengths[0] > strengths[1] {
                self.pending.push_back(Pending::Function { from, to });
            }
            return;
        };
        let mut places =
            [self.source.describe(theirs.position), self.linker.module.describe(ours.position)].into_iter().flatten();
        let place = places.next();
        let other = places.next().map(|place| format!(" (the other is at {place})")).unwrap_or_default();
        let message = format!("{problem} function '{}'{other}", source_name(&theirs.name));
        self.problems.push(Problem { place, message });
    }

    pub fn global(&mut self, from: Global) -> Global {
        if let Some(&to) = self.globals.get(&from) {
            return to;
        }
        let global = &self.source.globals[from];
        let to = match self.linker.globals.get(&global.name).filter(|_| global.linkage.is_visible()) {
            Some(&to) => {
                self.meet_global(from, to);
                to
            }
            None => {
                let declaration =
                    GlobalData { name: global.name.clone(), contents: None, relocations: Vec::new(), ..*global };
                let to = self.linker.module.globals.push(declaration);
                if global.linkage.is_visible() {
                    self.linker.globals.insert(global.name.clone(), to);
                }
                self.pending.push_back(Pending::Global { from, to });
                to
            }
        };
        self.globals.insert(from, to);
        to
    }

    fn meet_global(&mut self, from: Global, to: Global) {
        let (theirs, ours) = (&self.source.globals[from], &self.linker.module.globals[to]);
        let strengths = [theirs, ours].map(|it| Strength::of(it.linkage, it.is_defined()));
        let problem = if theirs.space != ours.space {
            "conflicting address spaces for"
        } else if strengths == [Strength::Strong; 2] {
            "duplicate definition of"
        } else {
            if strengths[0] > strengths[1] {
                self.pending.push_back(Pending::Global { from, to });
            }
            return;
        };
        self.problems.push(Problem { place: None, message: format!("{problem} variable '{}'", theirs.name) });
    }

    fn position(&mut self, position: Position) -> Position {
        if self.mode == Mode::Extract {
            return position;
        }
        let Some(name) = self.source.files.get(position.file).filter(|_| position.is_known()) else {
            return Position::NONE;
        };
        let Linker { module, files, .. } = self.linker;
        let intern = || *files.entry(name.clone()).or_insert_with(|| module.files.push(name.clone()));
        Position { file: *self.files[position.file].get_or_insert_with(intern), ..position }
    }

    fn format(&mut self, format: Format) -> Format {
        if self.mode == Mode::Extract {
            return format;
        }
        let formats = &mut self.linker.module.formats;
        *self.formats.entry(format).or_insert_with(|| formats.push(self.source.formats[format].clone()))
    }

    fn copy_function(&mut self, from: FuncId) -> Function {
        let mut function = self.source.functions[from].compacted();
        function.position = self.position(function.position);
        for inst in function.values.values_mut() {
            inst.position = self.position(inst.position);
            match &mut inst.op {
                Op::Call(callee) | Op::Map(callee) => *callee = self.function(*callee),
                Op::GlobalAddr(global) => *global = self.global(*global),
                Op::Printf(format) => *format = self.format(*format),
                _ => {}
            }
        }
        function
    }

    /// Copies every definition that has been asked for, and those that they ask for.
    pub fn drain(&mut self) {
        while let Some(pending) = self.pending.pop_front() {
            match pending {
                Pending::Function { from, to } => self.linker.module.functions[to] = self.copy_function(from),
                Pending::Global { from, to } => {
                    let mut global = self.source.globals[from].clone();
                    for relocation in &mut global.relocations {
                        relocation.target = self.global(relocation.target);
                    }
                    self.linker.module.globals[to] = global;
                }
            }
        }
    }

    pub fn finish(mut self) -> Result<(), LinkError> {
        self.drain();
        unless_problems((), self.problems)
    }
}

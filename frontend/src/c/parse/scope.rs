//! What names mean, scope by scope.

use quadrille_ir::{ImageAccess, ImageShape};

use super::Parser;
use crate::builtins::Primitive;
use crate::c::report::{Checked, Reported};
use crate::c::token::{Kind, Name, Token, word};
use crate::c::tree::VariableId;
use crate::c::types::{Qualified, RecordId, Ty, VECTOR_WIDTHS};

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Variable(VariableId),
    Typedef(Qualified),
    /// The result, and an index into the parser's parameter lists.
    FunctionTypedef(Qualified, usize),
    Enumerator(Ty, u64),
    /// The checker knows which.
    Function,
}

#[derive(Clone, Copy)]
pub enum Tag {
    Record(RecordId),
    Enum(Ty),
}

/// A meaning and the depth of the scope that gave it.
type Entry<T> = Option<(T, u32)>;

pub struct Scoped<T> {
    by_name: Vec<Entry<T>>,
    /// What each binding replaced.
    hidden: Vec<(Name, Entry<T>)>,
    depth: u32,
}

impl<T> Default for Scoped<T> {
    fn default() -> Self {
        Self { by_name: Vec::new(), hidden: Vec::new(), depth: 0 }
    }
}

impl<T: Copy> Scoped<T> {
    pub fn get(&self, name: Name) -> Option<T> {
        self.by_name.get(name.index())?.map(|(meaning, _)| meaning)
    }

    /// The meaning that the innermost scope itself gives.
    pub fn get_here(&self, name: Name) -> Option<T> {
        self.by_name.get(name.index())?.filter(|&(_, depth)| depth == self.depth).map(|(meaning, _)| meaning)
    }

    pub fn bind(&mut self, name: Name, meaning: T) {
        if self.by_name.len() <= name.index() {
            self.by_name.resize(name.index() + 1, None);
        }
        self.hidden.push((name, self.by_name[name.index()].replace((meaning, self.depth))));
    }

    fn open(&mut self) -> usize {
        self.depth += 1;
        self.hidden.len()
    }

    fn close(&mut self, mark: usize) {
        self.depth -= 1;
        for (name, entry) in self.hidden.drain(mark..).rev() {
            self.by_name[name.index()] = entry;
        }
    }
}

impl Parser<'_> {
    pub(super) fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let marks = (self.bindings.open(), self.tags.open());
        let outer_variables = self.check.program.variables.len();
        let parsed = parse(self);
        self.bindings.close(marks.0);
        self.tags.close(marks.1);
        if let Some(flow) = &mut self.flow {
            while flow.pop_fixed(outer_variables).is_some() {}
        }
        parsed
    }

    /// Declares a name in the innermost scope. Only the same meaning may be declared there twice.
    pub(super) fn bind(&mut self, name: Token, binding: Binding) -> Checked<()> {
        match self.bindings.get_here(name.name) {
            Some(old) if old != binding || matches!(old, Binding::Enumerator(..)) => {
                Err(self.error_about(name, "`{}` is already declared in this scope"))
            }
            _ => {
                self.bindings.bind(name.name, binding);
                Ok(())
            }
        }
    }

    pub(super) fn typedef(&self, token: Token) -> Option<Qualified> {
        match self.bindings.get(token.name)? {
            Binding::Typedef(ty) | Binding::FunctionTypedef(ty, _) => Some(ty),
            _ => None,
        }
    }

    /// The type that OpenCL calls by this name.
    pub(super) fn builtin_type(&self, name: &[u8]) -> Option<Ty> {
        let types = &self.check.program.types;
        let (stem, digits) = name.split_at(name.iter().position(u8::is_ascii_digit).unwrap_or(name.len()));
        let primitive = Primitive::ALL.into_iter().find(|primitive| primitive.name().as_bytes() == stem);
        match (name, digits) {
            (b"size_t" | b"uintptr_t", _) => Some(types.size_t()),
            (b"ptrdiff_t" | b"intptr_t", _) => Some(types.ptrdiff_t()),
            (b"cl_mem_fence_flags", _) => Some(Ty::UINT),
            _ if stem == b"image" => {
                let shape = ImageShape::ALL.into_iter().find(|shape| shape.name().as_bytes() == name)?;
                Some(Ty::of(Primitive::Image(shape, ImageAccess::ReadOnly)))
            }
            (_, []) => primitive.map(Ty::of),
            _ => {
                let element = primitive.map(Ty::of).filter(|&ty| ty.is_number() && ty != Ty::BOOL)?;
                let width = VECTOR_WIDTHS.into_iter().find(|width| width.to_string().as_bytes() == digits)?;
                Some(element.with_width(width))
            }
        }
    }

    /// Binds the builtin types that the program names, outside its own scope.
    pub(super) fn bind_builtin_types(&mut self) {
        let mut is_seen = vec![false; self.check.names.all().len()];
        for token in self.tokens.iter().filter(|token| token.kind == Kind::Word) {
            if std::mem::replace(&mut is_seen[token.name.index()], true) {
                continue;
            }
            let ty = self.builtin_type(self.check.names.bytes(token.name));
            if let Some(ty) = ty.filter(|_| token.is_identifier()) {
                self.bindings.bind(token.name, Binding::Typedef(ty.into()));
            }
        }
    }

    /// Explains a name that means nothing here, where `wanted` says what it should have been.
    pub(super) fn unknown_name(&mut self, token: Token, wanted: &str) -> Reported {
        let name = self.check.names.text(token.name).into_owned();
        let message = match &*name {
            "template" | "class" | "namespace" | "using" | "typename" | "constexpr" | "operator" | "nullptr"
            | "static_cast" | "reinterpret_cast" | "const_cast" | "new" | "delete" | "this" | "public" | "virtual" => {
                "`{}` is C++, which is not supported".into()
            }
            _ if name.starts_with("image2d_") && name.ends_with("_t") => {
                "depth and multisample images are not supported, so there is no `{}`".into()
            }
            "asm" => "inline assembly is not supported".into(),
            "generic" | "__generic" => "`{}` needs `-cl-std=CL2.0` or `CL3.0`".into(),
            "pipe" | "queue_t" | "atomic_long" | "atomic_ulong" | "atomic_double" => {
                "`{}` is an optional feature of OpenCL C 3.0 that is not supported".into()
            }
            _ if self.spoiled.contains(&token.name) => return Reported,
            _ if token.name == word::PRINTF || self.check.is_function(token.name) => {
                "`{}` is a function, and function pointers are not allowed".into()
            }
            _ => format!("unknown {wanted} `{{}}`"),
        };
        self.error_about(token, &message)
    }
}

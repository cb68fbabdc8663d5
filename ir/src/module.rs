//! Modules: functions, their variables, and what a runtime must know of a kernel.

use cranelift_entity::{PrimaryMap, entity_impl};
use serde::{Deserialize, Serialize};

use crate::{Function, Role, Scalar, Space, Type};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FuncId(u32);
entity_impl!(FuncId, "fn");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Global(u32);
entity_impl!(Global, "global");

/// A `printf` format string.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Format(u32);
entity_impl!(Format, "format");

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(u32);
entity_impl!(FileId, "file");

/// A place in the source. Lines and columns count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub file: FileId,
    pub line: u32,
    pub column: u32,
}

impl Position {
    /// Builtins have no position: inlining gives their instructions that of the call.
    pub const NONE: Self = Self { file: FileId(0), line: 0, column: 0 };

    pub fn is_known(self) -> bool {
        self.line != 0
    }

    pub(crate) fn describe(self, files: &PrimaryMap<FileId, String>) -> Option<String> {
        let file = files.get(self.file).filter(|_| self.is_known())?;
        Some(format!("{file}:{}:{}", self.line, self.column))
    }
}

/// Who sees a function or variable when modules are linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Linkage {
    Internal,
    Exported,
    /// Exported, but it gives way to another definition. Of several weak ones, the first stays.
    Weak,
}

impl Linkage {
    pub fn is_visible(self) -> bool {
        self != Self::Internal
    }
}

/// A pointer within an initialiser: the address of `target` is added to the pointer-sized integer at `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relocation {
    pub offset: u32,
    pub target: Global,
}

/// A variable in constant, local or global memory. Each work-group has its own copy of a local one. The code of an
/// executable reaches global ones only through a [`Role::Variables`] parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GlobalData {
    pub name: String,
    pub space: Space,
    pub bytes: u32,
    pub align: u16,
    pub linkage: Linkage,
    /// All `bytes` of its initial value. `None` for a local variable, and for one that another module defines.
    pub contents: Option<Vec<u8>>,
    pub relocations: Vec<Relocation>,
}

impl GlobalData {
    pub fn is_defined(&self) -> bool {
        self.contents.is_some() || self.space == Space::Local
    }

    /// Up to eight bytes of the contents, as a little-endian integer and without relocations.
    pub fn read(&self, offset: u64, bytes: u32) -> Option<u64> {
        let bytes = self.contents.as_ref()?.get(usize::try_from(offset).ok()?..)?.get(..bytes as usize)?;
        Some(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}

/// How a kernel argument is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParamKind {
    /// A scalar or vector of the parameter's type. The host passes four elements for a 3-vector.
    Value,
    /// A pointer to global or constant memory.
    Buffer,
    /// A pointer to local memory that the launch sizes, with the alignment of what it points to.
    Local { align: u16 },
    /// A struct or union by value. The parameter is a constant pointer to its bytes.
    Aggregate { bytes: u32, align: u16 },
    /// A global pointer that lowering `printf` appends. Users do not see it.
    PrintfBuffer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelParam {
    pub name: String,
    /// As `CL_KERNEL_ARG_TYPE_NAME` spells it.
    pub type_name: String,
    pub kind: ParamKind,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
    pub role: Role,
}

impl KernelParam {
    /// Without qualifiers or a role.
    pub fn new(name: impl Into<String>, type_name: impl Into<String>, kind: ParamKind) -> Self {
        let (name, type_name) = (name.into(), type_name.into());
        Self { name, type_name, kind, is_const: false, is_restrict: false, is_volatile: false, role: Role::Plain }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelInfo {
    pub params: Vec<KernelParam>,
    pub required_local_size: Option<[u32; 3]>,
    /// As `CL_KERNEL_ATTRIBUTES` spells them.
    pub attributes: String,
    /// After the parameters that users see comes an `I64` for each buffer, which a launch sets to its size in bytes.
    pub takes_buffer_sizes: bool,
}

impl KernelInfo {
    pub fn buffer_count(&self) -> usize {
        self.params.iter().filter(|param| param.kind == ParamKind::Buffer && !param.role.is_hidden()).count()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Module {
    /// 32 or 64, in every address space.
    pub pointer_bits: u32,
    pub functions: PrimaryMap<FuncId, Function>,
    pub globals: PrimaryMap<Global, GlobalData>,
    pub formats: PrimaryMap<Format, Vec<u8>>,
    pub files: PrimaryMap<FileId, String>,
}

impl Module {
    pub fn new(pointer_bits: u32) -> Self {
        Self {
            pointer_bits,
            functions: PrimaryMap::new(),
            globals: PrimaryMap::new(),
            formats: PrimaryMap::new(),
            files: PrimaryMap::new(),
        }
    }

    /// The integer as wide as a pointer.
    pub fn size_type(&self) -> Type {
        Type::of(if self.pointer_bits == 64 { Scalar::I64 } else { Scalar::I32 })
    }

    pub fn find_function(&self, name: &str) -> Option<FuncId> {
        self.functions.iter().find(|(_, function)| function.name == name).map(|(id, _)| id)
    }

    pub fn kernels(&self) -> impl Iterator<Item = (FuncId, &Function)> {
        self.functions.iter().filter(|(_, function)| function.kernel.is_some() && function.is_defined())
    }

    /// `file:line:column`, for messages.
    pub fn describe(&self, position: Position) -> Option<String> {
        position.describe(&self.files)
    }
}

//! The module's top level: variables, functions and the order in which they are read.

use quadrille_ir::{
    self as ir, FileId, Flags, Format, FuncId, Function, Global, GlobalData, Inlining, Linkage, Position, Relocation,
    Space, Type,
};
use rspirv::spirv::{BuiltIn, Decoration, FunctionControl, Op, StorageClass};
use rustc_hash::{FxHashMap, FxHashSet};

use super::address_map::AddressMap;
use super::annotations::Annotations;
use super::binary::Instruction;
use super::body::Body;
use super::constants::Constant;
use super::types::Types;
use super::{Id, Result, Specialization, invalid};
use crate::generic::Markers;
use crate::{Builtins, Options};

const CONSTANT_LIMIT: usize = 64 << 20;
const VALUE_LIMIT: usize = 2 << 20;

/// A function's instructions, without its `OpFunctionEnd`.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub id: FuncId,
    pub header: &'a Instruction<'a>,
    pub rest: &'a [Instruction<'a>],
}

impl<'a> Source<'a> {
    pub fn params(&self) -> impl Iterator<Item = &'a Instruction<'a>> + use<'a> {
        self.rest.iter().take_while(|it| it.opcode != Op::Label).filter(|it| it.opcode == Op::FunctionParameter)
    }
}

pub struct Reader<'a> {
    pub annotations: &'a Annotations<'a>,
    pub specializations: &'a [Specialization],
    pub builtins: &'a dyn Builtins,
    /// What the options and the execution modes allow of all float arithmetic.
    pub float_flags: Flags,
    pub module: ir::Module,
    /// Of the instruction being read.
    pub position: Position,
    pub types: Types,
    /// The addresses of variables are among them.
    pub constants: FxHashMap<Id, Constant>,
    pub inputs: FxHashMap<Id, BuiltIn>,
    pub functions: FxHashMap<Id, Source<'a>>,
    /// The declarations of builtins, by symbol.
    pub library: FxHashMap<String, FuncId>,
    /// By variable and offset, where those are known.
    pub formats: FxHashMap<Option<(Global, u64)>, Format>,
    pub address_map: AddressMap,
    /// Whether the module has a type of generic pointer.
    pub has_generic: bool,
    pub has_images: bool,
    pub markers: Markers,
    constant_variables: FxHashMap<Id, Global>,
    files: FxHashMap<Id, FileId>,
    constant_bytes: usize,
    values: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        annotations: &'a Annotations<'a>,
        options: &Options,
        pointer_bits: u32,
        specializations: &'a [Specialization],
        builtins: &'a dyn Builtins,
    ) -> Self {
        let contraction = if annotations.forbids_contraction { Flags::empty() } else { Flags::CONTRACT };
        Self {
            annotations,
            specializations,
            builtins,
            float_flags: options.float_flags() | contraction,
            module: ir::Module::new(pointer_bits),
            position: Position::NONE,
            types: Types::default(),
            constants: FxHashMap::default(),
            inputs: FxHashMap::default(),
            functions: FxHashMap::default(),
            library: FxHashMap::default(),
            formats: FxHashMap::default(),
            address_map: AddressMap::default(),
            has_generic: false,
            has_images: false,
            markers: Markers::default(),
            constant_variables: FxHashMap::default(),
            files: FxHashMap::default(),
            constant_bytes: 0,
            values: 0,
        }
    }

    pub fn read(&mut self, mut instructions: &'a [Instruction<'a>]) -> Result<()> {
        let kernel_names: FxHashSet<_> = self.annotations.entry_points.iter().map(|entry| &entry.name).collect();
        let mut sources = Vec::new();
        while let Some(header) = instructions.split_off_first() {
            if header.opcode != Op::Function {
                self.top_level(header).map_err(|cause| header.blame(cause))?;
                continue;
            }
            let Some(end) = instructions.iter().position(|it| it.opcode == Op::FunctionEnd) else {
                return invalid("the module is cut off within a function");
            };
            let source = Source { id: self.module.functions.next_key(), header, rest: &instructions[..end] };
            instructions = &instructions[end + 1..];
            let mut function = self.declare(source).map_err(|cause| header.blame(cause))?;
            if kernel_names.contains(&function.name) {
                function.linkage = Linkage::Internal;
            }
            self.module.functions.push(function);
            self.functions.insert(header.id, source);
            sources.push(source);
        }
        for source in sources.into_iter().filter(|source| source.rest.iter().any(|it| it.opcode == Op::Label)) {
            let mut function = self.module.functions[source.id].clone();
            Body::new(self, &mut function).translate(source)?;
            self.count_values(&function)?;
            self.module.functions[source.id] = function;
        }
        self.position = Position::NONE;
        self.annotations.entry_points.iter().try_for_each(|entry| self.add_kernel(entry))?;
        self.define_address_conversions()?;
        ir::verify(&self.module).or_else(invalid)?;
        ir::link::callees_first(&self.module, self.module.functions.keys()).map_err(|recursion| {
            self.position = recursion.position;
            recursion.problem(&self.module).message
        })?;
        if !self.markers.is_empty() {
            self.markers.resolve(&mut self.module)?;
            ir::verify(&self.module).or_else(invalid)?;
        }
        if self.has_images {
            // Linking follows each image from its kernel's parameter, and unoptimised modules keep them in variables.
            ir::opt::tidy(&mut self.module);
        }
        self.link_address_map()
    }

    fn top_level(&mut self, instruction: &Instruction) -> Result<()> {
        use Op::*;
        match instruction.opcode {
            Capability | Extension | ExtInstImport | MemoryModel | EntryPoint | ExecutionMode | ExecutionModeId
            | String | Source | SourceContinued | SourceExtension | Name | MemberName | ModuleProcessed | Decorate
            | DecorateId | DecorateString | MemberDecorate | MemberDecorateString | DecorationGroup | GroupDecorate
            | GroupMemberDecorate | ExtInst | Line | NoLine | Nop => Ok(()),
            Undef
            | Constant
            | ConstantTrue
            | ConstantFalse
            | ConstantNull
            | ConstantSampler
            | ConstantComposite
            | SpecConstant
            | SpecConstantTrue
            | SpecConstantFalse
            | SpecConstantComposite
            | SpecConstantOp => self.define_constant(instruction),
            Variable => self.define_variable(instruction),
            _ => self.define_type(instruction),
        }
    }

    fn declare(&mut self, source: Source) -> Result<Function> {
        let mut params = source.params().map(|param| self.types.ir(param.ty)).collect::<Result<Vec<_>>>()?;
        let mut result = self.types.ir(source.header.ty)?;
        if self.types.is_aggregate(source.header.ty)? {
            params.push(std::mem::replace(&mut result, Type::VOID));
        }
        let (name, linkage) = self.annotations.symbol(source.header.id);
        let mut function = Function { linkage, ..Function::declare(name, params, result) };
        // `DontInline` is left unheeded: unoptimised modules have it on every function.
        if source.header.get(0)? & FunctionControl::INLINE.bits() != 0 {
            function.inlining = Inlining::Always;
        }
        if let Some(line) = source.rest.iter().find(|it| it.opcode == Op::Line) {
            function.position = self.line(line)?;
        }
        Ok(function)
    }

    pub fn line(&mut self, instruction: &Instruction) -> Result<Position> {
        let id = instruction.get(0)?;
        let Some(name) = self.annotations.strings.get(&id) else { return invalid(format!("%{id} is not a string")) };
        let file = *self.files.entry(id).or_insert_with(|| self.module.files.push(name.clone()));
        Ok(Position { file, line: instruction.get(1)?, column: instruction.get(2)?.max(1) })
    }

    pub fn spend_constant_bytes(&mut self, bytes: usize) -> Result<()> {
        self.constant_bytes = self.constant_bytes.saturating_add(bytes);
        if self.constant_bytes > CONSTANT_LIMIT {
            return Err(format!("the module exceeds the constant data limit of {} MiB", CONSTANT_LIMIT >> 20));
        }
        Ok(())
    }

    /// Checks the size of the code so far, with that of a function in the making.
    pub fn check_size(&self, function: &Function) -> Result<()> {
        if self.values + function.values.len() > VALUE_LIMIT {
            return Err(format!("the module exceeds the code size limit of {VALUE_LIMIT} values"));
        }
        Ok(())
    }

    pub fn count_values(&mut self, finished: &Function) -> Result<()> {
        self.check_size(finished).map(|()| self.values += finished.values.len())
    }

    /// The alignment of a variable.
    pub fn alignment(&self, variable: Id, ty: Id) -> Result<u16> {
        let stated = self.annotations.value(variable, Decoration::Alignment).map_or(1, power_of_two);
        Ok(self.types.get(ty)?.align.max(stated))
    }

    fn define_variable(&mut self, instruction: &Instruction) -> Result<()> {
        // Older translators put built-ins in constant or global memory, and not among the inputs.
        if let Some(builtin) = self.annotations.value(instruction.id, Decoration::BuiltIn) {
            self.inputs.insert(instruction.id, BuiltIn::from_u32(builtin).ok_or("this built-in variable is unknown")?);
            return Ok(());
        }
        let space = match StorageClass::from_u32(instruction.get(0)?) {
            Some(StorageClass::Input) => return Err("an input variable is not a built-in".into()),
            Some(StorageClass::Workgroup) => Space::Local,
            // LLVM's optimizer makes tables of constants without an address space.
            Some(StorageClass::UniformConstant | StorageClass::Function) => Space::Constant,
            Some(StorageClass::CrossWorkgroup) => Space::Global,
            _ => return invalid("a program-scope variable is in constant, global or local memory"),
        };
        let initializer = instruction.operands.get(1).copied().filter(|_| space != Space::Local);
        let target = self.add_variable(instruction.id, self.types.pointee(instruction.ty)?, space, initializer)?;
        let address = Constant { bytes: Vec::new(), relocations: vec![Relocation { offset: 0, target }] };
        self.constants.insert(instruction.id, address);
        Ok(())
    }

    /// The variable that holds a constant struct or array.
    pub fn constant_variable(&mut self, id: Id, ty: Id) -> Result<Global> {
        if !self.constant_variables.contains_key(&id) {
            let global = self.add_variable(id, ty, Space::Constant, Some(id))?;
            self.constant_variables.insert(id, global);
        }
        Ok(self.constant_variables[&id])
    }

    fn add_variable(&mut self, id: Id, ty: Id, space: Space, initializer: Option<Id>) -> Result<Global> {
        let (name, linkage) = self.annotations.symbol(id);
        let (bytes, align) = (self.types.get(ty)?.bytes, self.alignment(id, ty)?);
        let linkage = if space == Space::Local { Linkage::Internal } else { linkage };
        let mut global = GlobalData { name, space, bytes, align, linkage, contents: None, relocations: Vec::new() };
        if initializer.is_some() || (space != Space::Local && !self.annotations.is_imported(id)) {
            self.spend_constant_bytes(bytes as usize)?;
            let mut constant = initializer.map(|id| self.constant_of(id, ty).cloned()).transpose()?.unwrap_or_default();
            constant.bytes.resize(bytes as usize, 0);
            self.narrow_relocations(&mut constant)?;
            (global.contents, global.relocations) = (Some(constant.bytes), constant.relocations);
        }
        Ok(self.module.globals.push(global))
    }
}

/// The largest alignment that the IR can state and that divides `align`.
pub fn power_of_two(align: u32) -> u16 {
    1 << align.max(1).trailing_zeros().min(15)
}

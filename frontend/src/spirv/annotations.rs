//! What a module says about its ids before it defines them: names, decorations and entry points.

use quadrille_ir::Linkage;
use rspirv::spirv::{
    AddressingModel, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionParameterAttribute, LinkageType, Op,
};
use rustc_hash::FxHashMap;

use super::binary::{Instruction, string};
use super::{Id, Result, invalid};

const SHADER: &str = "this is a Vulkan or OpenGL shader, and OpenCL runs only SPIR-V of the Kernel flavour";

/// The decorations that affect the code. Of these an id has few, so a search among them is quick.
const KEPT: [Decoration; 11] = {
    use Decoration::*;
    [
        SpecId,
        CPacked,
        BuiltIn,
        Volatile,
        SaturatedConversion,
        FuncParamAttr,
        FPRoundingMode,
        FPFastMathMode,
        LinkageAttributes,
        Alignment,
        NoSignedWrap,
    ]
};

pub struct EntryPoint {
    pub function: Id,
    pub name: String,
}

#[derive(Default)]
pub struct Annotations<'a> {
    /// Of the module's addressing model.
    pub pointer_bits: u32,
    pub entry_points: Vec<EntryPoint>,
    /// The operands of each function's execution modes.
    pub modes: FxHashMap<(Id, ExecutionMode), &'a [u32]>,
    /// Whether any entry point forbids contraction. Functions may be shared, so it then holds for all.
    pub forbids_contraction: bool,
    pub names: FxHashMap<Id, String>,
    /// Of `OpString` and `OpExtInstImport`.
    pub strings: FxHashMap<Id, String>,
    /// The list of argument types that LLVM's translator can leave in a string, by kernel name.
    pub argument_types: FxHashMap<String, String>,
    /// Each is the decoration's number, then its operands.
    decorations: FxHashMap<Id, Vec<&'a [u32]>>,
    types: FxHashMap<Id, Id>,
}

impl<'a> Annotations<'a> {
    pub fn new(instructions: &[Instruction<'a>]) -> Result<Self> {
        let mut annotations = Self::default();
        for instruction in instructions {
            annotations.note(instruction).map_err(|cause| instruction.blame(cause))?;
        }
        if annotations.pointer_bits == 0 { invalid("the module has no memory model") } else { Ok(annotations) }
    }

    fn note(&mut self, instruction: &Instruction<'a>) -> Result<()> {
        if instruction.ty != 0 {
            self.types.insert(instruction.id, instruction.ty);
        }
        match instruction.opcode {
            Op::Capability if instruction.get(0)? == Capability::Shader as u32 => return Err(SHADER.into()),
            Op::MemoryModel => {
                self.pointer_bits = match AddressingModel::from_u32(instruction.get(0)?) {
                    Some(AddressingModel::Physical32) => 32,
                    Some(AddressingModel::Physical64) => 64,
                    _ => return Err("OpenCL needs the Physical32 or Physical64 addressing model".into()),
                }
            }
            Op::EntryPoint if instruction.get(0)? != ExecutionModel::Kernel as u32 => return Err(SHADER.into()),
            Op::EntryPoint => {
                self.entry_points
                    .push(EntryPoint { function: instruction.get(1)?, name: string(instruction.rest(2))?.0 });
            }
            Op::ExecutionMode | Op::ExecutionModeId => {
                if let Some(mode) = ExecutionMode::from_u32(instruction.get(1)?) {
                    if mode == ExecutionMode::SubgroupSize && instruction.get(2)? != quadrille_ir::SUB_GROUP_SIZE {
                        return Err(format!("sub-groups have {} work-items", quadrille_ir::SUB_GROUP_SIZE));
                    }
                    self.forbids_contraction |= mode == ExecutionMode::ContractionOff;
                    self.modes.insert((instruction.get(0)?, mode), instruction.rest(2));
                }
            }
            Op::Name => _ = self.names.insert(instruction.get(0)?, string(instruction.rest(1))?.0),
            Op::String | Op::ExtInstImport => {
                let text = string(instruction.operands)?.0;
                if let Some((kernel, types)) = text.strip_prefix("kernel_arg_type.").and_then(|it| it.split_once('.')) {
                    self.argument_types.insert(kernel.into(), types.into());
                }
                self.strings.insert(instruction.id, text);
            }
            Op::Decorate => self.decorate(instruction.get(0)?, instruction.rest(1)),
            Op::GroupDecorate => {
                for decoration in self.decorations.get(&instruction.get(0)?).cloned().unwrap_or_default() {
                    instruction.rest(1).iter().for_each(|&target| self.decorate(target, decoration));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn decorate(&mut self, target: Id, decoration: &'a [u32]) {
        let key = match *decoration {
            [kind, attribute] if kind == Decoration::FuncParamAttr as u32 => {
                FunctionParameterAttribute::from_u32(attribute).map(|_| decoration)
            }
            [kind, ..] if KEPT.iter().any(|&kept| kept as u32 == kind) => Some(&decoration[..1]),
            _ => None,
        };
        if let Some(key) = key {
            let list = self.decorations.entry(target).or_default();
            list.retain(|other| !other.starts_with(key));
            list.push(decoration);
        }
    }

    fn find(&self, id: Id, key: &[u32]) -> Option<&'a [u32]> {
        self.decorations.get(&id)?.iter().find_map(|decoration| decoration.strip_prefix(key))
    }

    pub fn has(&self, id: Id, decoration: Decoration) -> bool {
        self.find(id, &[decoration as u32]).is_some()
    }

    /// The first operand of a decoration.
    pub fn value(&self, id: Id, decoration: Decoration) -> Option<u32> {
        self.find(id, &[decoration as u32])?.first().copied()
    }

    pub fn has_attribute(&self, id: Id, attribute: FunctionParameterAttribute) -> bool {
        self.find(id, &[Decoration::FuncParamAttr as u32, attribute as u32]).is_some()
    }

    /// The name and linkage of a function or variable.
    pub fn symbol(&self, id: Id) -> (String, Linkage) {
        match self.find(id, &[Decoration::LinkageAttributes as u32]).map(string) {
            Some(Ok((name, kind))) if kind == [LinkageType::LinkOnceODR as u32] => (name, Linkage::Weak),
            Some(Ok((name, _))) => (name, Linkage::Exported),
            _ => (self.names.get(&id).cloned().unwrap_or_else(|| format!("%{id}")), Linkage::Internal),
        }
    }

    pub fn is_imported(&self, id: Id) -> bool {
        self.find(id, &[Decoration::LinkageAttributes as u32]).and_then(<[_]>::last)
            == Some(&(LinkageType::Import as u32))
    }

    pub fn type_of(&self, id: Id) -> Result<Id> {
        self.types.get(&id).copied().map_or_else(|| invalid(format!("%{id} is not a value")), Ok)
    }

    pub fn specialization_constants(&self, instructions: &[Instruction]) -> Vec<(u32, usize)> {
        let numbers = instructions.iter().filter(|it| matches!(it.opcode, Op::TypeInt | Op::TypeFloat));
        let sizes: FxHashMap<_, _> =
            numbers.filter_map(|it| Some((it.id, *it.operands.first()? as usize / 8))).collect();
        let entry = |it: &Instruction| Some((self.value(it.id, Decoration::SpecId)?, *sizes.get(&it.ty).unwrap_or(&1)));
        instructions.iter().filter_map(entry).collect()
    }
}

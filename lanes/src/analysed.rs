//! A kernel's final IR with what every attempt to lower it needs to know.

use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use quadrille_ir::analysis::{Accesses, Floats, Ranges, Waits};
use quadrille_ir::opt::{arena_of, has_collectives, sole_stores};
use quadrille_ir::structured::{Region, Statement, structurize_with_waits};
use quadrille_ir::{ArgFact, FuncId, Function, Global, Inst, LaunchFacts, Module, ParamKind, Slot, Space, Value};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::abi::{Extent, ROW_BYTES};
use super::lower::Replaced;
use crate::Error;
use crate::memory::Arena;
use crate::nesting::Nesting;

/// The most memory of one kind that a kernel may declare. The device has less; this keeps the sums in range.
pub const MAX_STATIC_BYTES: u64 = 1 << 26;
/// A larger buffer is no table: it cannot be expected to stay in a cache.
const TABLE_BYTES: u64 = 8 << 10;

pub struct Body {
    pub tree: Region,
    pub ranges: Ranges,
    pub floats: Floats,
    pub replaced: Replaced,
    pub nesting: Nesting,
    /// The values that something uses.
    pub read: EntitySet<Value>,
}

/// The kernel's constant variables, laid out together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Constants {
    pub bytes: Vec<u8>,
    /// The offsets of words to which the address of `bytes` is added.
    pub pointers: Vec<u32>,
}

pub struct Analysed {
    pub module: Module,
    pub kernel: FuncId,
    pub params: Vec<ParamKind>,
    /// How many lanes share each work-item's vectors. The facts count lanes.
    pub split: u32,
    pub facts: LaunchFacts,
    pub accesses: Accesses,
    pub waits: Waits,
    /// Of the kernel itself: see [`sole_stores`].
    pub sole_stores: FxHashMap<Value, u32>,
    pub bodies: PrimaryMap<FuncId, Body>,
    pub constants: Constants,
    /// Within the constants or within local memory.
    global_offsets: SecondaryMap<Global, u32>,
    pub slot_offsets: FxHashMap<(FuncId, Slot), u32>,
    pub static_local_bytes: u32,
    pub private_bytes: u32,
    pub arena: Option<Arena>,
    /// Each batch must then be a sub-group.
    pub has_collectives: bool,
}

/// Places variables one after another.
#[derive(Default)]
struct Cursor(u64);

impl Cursor {
    fn place(&mut self, bytes: u32, align: u32) -> Result<u32, Error> {
        let offset = self.0.next_multiple_of(align.max(4).into());
        self.0 = (offset + u64::from(bytes)).next_multiple_of(4);
        if self.0 > MAX_STATIC_BYTES {
            return Err(Error::Variables);
        }
        Ok(offset as u32)
    }
}

/// Arrays of a row or more start on a row, where one access serves a whole batch.
pub fn local_alignment(bytes: u32, align: u16) -> u32 {
    u32::from(align).max(if bytes >= ROW_BYTES { ROW_BYTES } else { 4 })
}

/// The offset of a local argument that follows `used` bytes.
pub fn local_arg_offset(used: u64, align: u16) -> u64 {
    used.next_multiple_of(local_alignment(ROW_BYTES, align).into())
}

impl Analysed {
    pub fn new(mut module: Module, kernel: FuncId, split: u32, facts: LaunchFacts) -> Result<Self, Error> {
        let accesses = Accesses::new(&module, kernel, &facts);
        let ranges: Vec<Ranges> = module.functions.keys().map(|id| Ranges::new(&module, id, &facts)).collect();
        let arena = arena_of(&module);
        let stores = sole_stores(&module, kernel, &facts, &accesses, &ranges[kernel.as_u32() as usize]);
        let waits = Waits::of(&module, kernel, &facts);
        let bodies = module.functions.iter_mut().zip(ranges).map(|((id, function), ranges)| {
            let mut read = EntitySet::new();
            for block in function.blocks.values() {
                read.extend(block.body.iter().flat_map(|&value| function.values[value].args.iter().copied()));
                read.extend(block.terminator.operands());
            }
            let floats = Floats::new(function, &ranges);
            let edges = if id == kernel { &waits.edges[..] } else { &[] };
            let tree = if function.is_defined() { structurize_with_waits(function, edges) } else { Region::default() };
            let nesting = Nesting::new(function, &floats, &tree);
            Body { replaced: Replaced::of(function, &tree), nesting, tree, ranges, floats, read }
        });
        let bodies: PrimaryMap<FuncId, Body> = bodies.collect();
        // A loop may take in code that follows it, which a batch then runs again for the lanes that were late.
        let keeps_loops = |store: &Value, loops: u32| {
            bodies[kernel].nesting.around(*store).depth == loops && !(waits.has_any && loops > 0)
        };
        let sole_stores = stores.iter().filter(|(store, it)| keeps_loops(store, it.loops));
        let sole_stores = sole_stores.map(|(&store, it)| (store, it.distance)).collect();

        let (mut local, mut constant, mut private) = (Cursor::default(), Cursor::default(), Cursor::default());
        let mut global_offsets = SecondaryMap::new();
        for (id, global) in module.globals.iter() {
            global_offsets[id] = match global.space {
                _ if Some(id) == arena => 0,
                Space::Local => local.place(global.bytes, local_alignment(global.bytes, global.align))?,
                _ => constant.place(global.bytes, global.align.into())?,
            };
        }
        let mut slot_offsets = FxHashMap::default();
        for (id, function) in module.functions.iter() {
            for (slot, data) in function.slots.iter() {
                slot_offsets.insert((id, slot), private.place(data.bytes, data.align.into())?);
            }
        }
        let arena = arena.map(|id| Arena::new(&module, id, kernel, &bodies[kernel].tree, &accesses));
        let info = module.functions[kernel].kernel.as_ref();
        Ok(Self {
            params: info.iter().flat_map(|info| &info.params).map(|param| param.kind).collect(),
            constants: Constants::of(&module, &global_offsets, constant.0 as usize),
            static_local_bytes: local.0 as u32,
            private_bytes: private.0 as u32,
            has_collectives: has_collectives(&module),
            module,
            kernel,
            split,
            facts,
            accesses,
            waits,
            sole_stores,
            bodies,
            global_offsets,
            slot_offsets,
            arena,
        })
    }

    /// Calls `visit` on every instruction of the kernel and its callees.
    pub fn for_each_inst(&self, mut visit: impl FnMut(FuncId, Value, &Inst)) {
        for (id, body) in self.bodies.iter() {
            body.tree.walk(&mut |statement| {
                if let Statement::Inst(value) = *statement {
                    visit(id, value, &self.module.functions[id].values[value]);
                }
            });
        }
    }

    /// The address space that a load, store or atomic goes to. The arena counts as global memory.
    pub fn space_of(&self, id: FuncId, access: Value) -> Option<Space> {
        let function = &self.module.functions[id];
        if self.is_in_arena(id, access) {
            Some(Space::Global)
        } else {
            function.type_of(function.values[access].args[0]).space()
        }
    }

    pub fn is_in_arena(&self, id: FuncId, access: Value) -> bool {
        self.arena.is_some_and(|arena| arena.holds(self.accesses.get(id, access)))
    }

    /// The extent that holds a variable of the module, and its offset there.
    pub fn place_of(&self, global: Global) -> (Extent, u32) {
        let extent = match self.module.globals[global].space {
            _ if self.arena.is_some_and(|arena| arena.id == global) => Extent::Arena,
            Space::Local => Extent::Local,
            _ => Extent::Constants,
        };
        (extent, self.global_offsets[global])
    }

    /// The size of an extent, if it is known to be small enough to stay in a cache.
    pub fn table_bytes(&self, extent: Extent) -> Option<u64> {
        let bytes = match extent {
            Extent::Constants => Some(self.constants.bytes.len() as u64),
            Extent::Arg(arg) => match (self.params[arg as usize], self.facts.arg(arg as usize)) {
                (ParamKind::Aggregate { bytes, .. }, _) => Some(bytes.into()),
                (ParamKind::Buffer, ArgFact::Memory { bytes, .. }) => *bytes,
                _ => None,
            },
            _ => None,
        };
        bytes.filter(|&bytes| bytes <= TABLE_BYTES)
    }

    pub fn all_table_bytes(&self) -> u64 {
        let extents = (0..self.params.len() as u32).map(Extent::Arg).chain([Extent::Constants]);
        extents.filter_map(|extent| self.table_bytes(extent)).sum()
    }

    /// All of a group's local memory, if the launch facts tell. It is 0 if the kernel uses none.
    pub fn local_bytes(&self) -> Option<u32> {
        let mut params = self.module.functions[self.kernel].blocks[Function::ENTRY].params.iter().zip(&self.params);
        let is_read = |param: Value| self.bodies[self.kernel].read.contains(param);
        if !params.any(|(&param, kind)| matches!(kind, ParamKind::Local { .. }) && is_read(param)) {
            return Some(self.static_local_bytes);
        }
        let total =
            self.params.iter().enumerate().try_fold(u64::from(self.static_local_bytes), |used, (index, kind)| {
                match (kind, self.facts.arg(index)) {
                    (ParamKind::Local { align }, ArgFact::Memory { bytes, .. }) => {
                        local_arg_offset(used, *align).checked_add((*bytes)?)
                    }
                    (ParamKind::Local { .. }, _) => None,
                    _ => Some(used),
                }
            });
        total?.try_into().ok()
    }
}

impl Constants {
    fn of(module: &Module, offsets: &SecondaryMap<Global, u32>, size: usize) -> Self {
        let mut constants = Self { bytes: vec![0; size], pointers: Vec::new() };
        for (id, global) in module.globals.iter() {
            let Some(contents) = &global.contents else { continue };
            constants.bytes[offsets[id] as usize..][..contents.len()].copy_from_slice(contents);
            for relocation in &global.relocations {
                let at = offsets[id] + relocation.offset;
                add_to_word(&mut constants.bytes, at, offsets[relocation.target]);
                constants.pointers.push(at);
            }
        }
        constants
    }

    /// The bytes as they must be at an address.
    pub fn placed_at(&self, address: u32) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        self.pointers.iter().for_each(|&at| add_to_word(&mut bytes, at, address));
        bytes
    }
}

fn add_to_word(bytes: &mut [u8], at: u32, addend: u32) {
    if let Some(word) = bytes.get_mut(at as usize..).and_then(|rest| rest.first_chunk_mut()) {
        *word = u32::from_le_bytes(*word).wrapping_add(addend).to_le_bytes();
    }
}

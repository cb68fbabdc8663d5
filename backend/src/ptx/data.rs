//! Variables outside functions. Constants live in global memory, as `constant` arguments do.

use cranelift_entity::{EntitySet, SecondaryMap};
use quadrille_ir::{Global, GlobalData, Module, Space};

use super::block::stride;
use super::memory::WIDEST_ACCESS;
use crate::pipeline::little_endian;
use crate::text::{line, table};

/// Each of a block's `groups` has a copy of the `local` ones.
pub fn write_globals(module: &Module, names: &SecondaryMap<Global, String>, groups: u32) -> String {
    let (mut text, mut is_declared) = (String::new(), EntitySet::new());
    let mut is_forward = EntitySet::new();
    for id in pointees_first(module) {
        let data = &module.globals[id];
        for target in data.relocations.iter().map(|relocation| relocation.target) {
            if is_declared.insert(target) {
                is_forward.insert(target);
                line!(text, ".extern {};", declaration(&module.globals[target], &names[target], groups));
            }
        }
        is_declared.insert(id);
        let linkage = if is_forward.contains(id) { ".visible " } else { "" };
        let initialiser = match data.contents.as_deref() {
            Some(bytes @ [_, ..]) => format!(" = {{\n{}\n}}", table(&items(data, bytes, names))),
            _ => String::new(),
        };
        line!(text, "{linkage}{}{initialiser};", declaration(data, &names[id], groups));
    }
    text
}

/// An order in which only a cycle of pointers needs a forward declaration.
fn pointees_first(module: &Module) -> Vec<Global> {
    let (mut order, mut seen) = (Vec::new(), EntitySet::new());
    let mut work: Vec<_> = module.globals.keys().rev().map(|id| (id, false)).collect();
    while let Some((id, is_finished)) = work.pop() {
        if is_finished {
            order.push(id);
        } else if seen.insert(id) {
            work.push((id, true));
            work.extend(module.globals[id].relocations.iter().map(|relocation| (relocation.target, false)));
        }
    }
    order
}

fn unit_bytes(data: &GlobalData) -> u32 {
    if data.relocations.is_empty() && data.bytes.is_multiple_of(4) { 4 } else { 1 }
}

fn declaration(data: &GlobalData, name: &str, groups: u32) -> String {
    let is_local = data.space == Space::Local;
    let (space, bytes) =
        if is_local { ("shared", stride(data) * (groups - 1) + data.bytes) } else { ("global", data.bytes) };
    let (align, unit) = (u32::from(data.align).max(WIDEST_ACCESS), unit_bytes(data));
    format!(".{space} .align {align} .u{} {name}[{}]", 8 * unit, (bytes / unit).max(1))
}

fn items(data: &GlobalData, bytes: &[u8], names: &SecondaryMap<Global, String>) -> Vec<String> {
    let mut items: Vec<_> =
        bytes.chunks(unit_bytes(data) as usize).map(|unit| format!("{:#x}", little_endian(unit))).collect();
    for relocation in &data.relocations {
        let start = relocation.offset as usize;
        let address =
            format!("generic({})+{}", names[relocation.target], little_endian(&bytes[start..start + 8]) as i64);
        for byte in 0..8 {
            items[start + byte] = format!("{:#X}({address})", 0xff_u64 << (8 * byte));
        }
    }
    items
}

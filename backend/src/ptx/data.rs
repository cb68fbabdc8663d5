//! Variables outside functions. Constants live in global memory, as `constant` arguments do.

use cranelift_entity::SecondaryMap;
use quadrille_ir::{Global, GlobalData, Module, Space};

use super::memory::WIDEST_ACCESS;
use crate::pipeline::little_endian;
use crate::text::{line, table};

pub fn write_globals(module: &Module, names: &SecondaryMap<Global, String>) -> String {
    let mut text = String::new();
    let mut pointed_to: Vec<_> =
        module.globals.values().flat_map(|data| &data.relocations).map(|at| at.target).collect();
    pointed_to.sort_unstable();
    pointed_to.dedup();
    for &id in &pointed_to {
        line!(text, ".extern {};", declaration(&module.globals[id], &names[id]));
    }
    for (id, data) in &module.globals {
        let linkage = if pointed_to.binary_search(&id).is_ok() { ".visible " } else { "" };
        let initialiser = match data.contents.as_deref() {
            Some(bytes @ [_, ..]) => format!(" = {{\n{}\n}}", table(&items(data, bytes, names))),
            _ => String::new(),
        };
        line!(text, "{linkage}{}{initialiser};", declaration(data, &names[id]));
    }
    text
}

fn unit_bytes(data: &GlobalData) -> u32 {
    if data.relocations.is_empty() && data.bytes.is_multiple_of(4) { 4 } else { 1 }
}

fn declaration(data: &GlobalData, name: &str) -> String {
    let space = if data.space == Space::Local { "shared" } else { "global" };
    let (align, unit) = (u32::from(data.align).max(WIDEST_ACCESS), unit_bytes(data));
    format!(".{space} .align {align} .u{} {name}[{}]", 8 * unit, (data.bytes / unit).max(1))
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

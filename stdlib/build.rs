//! Compiles `cl/*.cl` for both pointer widths into the tables that `src/table.rs` describes and reads.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use cranelift_entity::{EntityRef, SecondaryMap};
use quadrille_frontend::{Library, compile_library};
use quadrille_ir::{FuncId, Op};
use rustc_hash::FxHashMap;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Most functions are the same for both widths, and are stored once.
#[derive(Default)]
struct Heap {
    bytes: Vec<u8>,
    starts: FxHashMap<Vec<u8>, usize>,
}

impl Heap {
    fn add_entry(&mut self, table: &mut Vec<u8>, name: &str, data: Vec<u8>) {
        for piece in [name.into(), data] {
            let length = piece.len();
            let start = *self.starts.entry(piece).or_insert_with_key(|piece| {
                self.bytes.extend_from_slice(piece);
                self.bytes.len() - length
            });
            table.extend([start, length].map(|number| (number as u32).to_le_bytes()).as_flattened());
        }
    }
}

/// The tables of overloads, functions and globals.
fn tables(Library { module, overloads }: &Library, heap: &mut Heap) -> Outcome<[Vec<u8>; 3]> {
    let mut tables: [Vec<u8>; 3] = Default::default();
    for (name, overloads) in overloads {
        heap.add_entry(&mut tables[0], name, postcard::to_stdvec(overloads)?);
    }
    let mut sorted: Vec<_> = module.functions.iter().collect();
    sorted.sort_by_key(|(_, function)| &function.name);
    let mut ranks = SecondaryMap::<FuncId, usize>::new();
    for (rank, &(id, _)) in sorted.iter().enumerate() {
        ranks[id] = rank;
    }
    for (_, function) in sorted {
        let mut function = function.compacted();
        for instruction in function.values.values_mut() {
            if let Op::Call(callee) | Op::Map(callee) = &mut instruction.op {
                *callee = FuncId::new(ranks[*callee]);
            }
        }
        let name = std::mem::take(&mut function.name);
        heap.add_entry(&mut tables[1], &name, postcard::to_stdvec(&function)?);
    }
    for global in module.globals.values() {
        heap.add_entry(&mut tables[2], &global.name, postcard::to_stdvec(global)?);
    }
    Ok(tables)
}

fn build() -> Outcome<()> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir("cl")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "cl") {
            files.push((path.display().to_string(), std::fs::read(path)?));
        }
    }
    files.sort();
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let mut heap = Heap::default();
    for pointer_bits in [32, 64] {
        let tables = tables(&compile_library(&files, pointer_bits)?, &mut heap)?;
        for (name, table) in ["overloads", "functions", "globals"].into_iter().zip(tables) {
            std::fs::write(out.join(format!("{name}{pointer_bits}")), table)?;
        }
    }
    Ok(std::fs::write(out.join("heap"), heap.bytes)?)
}

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=cl");
    build().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

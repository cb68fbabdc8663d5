//! Functions that take any bytes, and panic if Quadrille mishandles them.

mod seeds;

use std::fmt::Display;

use quadrille_backend::pipeline::{self, BuildError, Options, Target, Unit};
use quadrille_backend::qpu::object;
use quadrille_emulator::v3d::{self, Board, Waivers};
use quadrille_emulator::{Config, Emulator, Entry, Memory, RunOptions};
use quadrille_ir::serial;
use quadrille_qpu_asm::v3d::{self as v3d_asm, Job, Version};
use quadrille_qpu_asm::{assemble, disassemble};

pub struct ByteTarget {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [ByteTarget; 9] = [
    ByteTarget { name: "preprocessor", run: preprocessor, seeds: seeds::macros },
    ByteTarget { name: "parser", run: parser, seeds: seeds::sources },
    ByteTarget { name: "spirv", run: spirv, seeds: seeds::spirv },
    ByteTarget { name: "ir", run: ir_text, seeds: seeds::ir_text },
    ByteTarget { name: "assembler", run: assembler, seeds: seeds::assembly },
    ByteTarget { name: "object", run: loader, seeds: seeds::objects },
    ByteTarget { name: "emulator", run: emulator, seeds: seeds::code },
    ByteTarget { name: "v3d-assembler", run: v3d_assembler, seeds: seeds::v3d_assembly },
    ByteTarget { name: "v3d-emulator", run: v3d_emulator, seeds: seeds::v3d_code },
];

pub fn target(name: &str) -> Option<&'static ByteTarget> {
    TARGETS.iter().find(|target| target.name == name)
}

/// Whatever builds must be valid IR, and a panic is not an acceptable way to refuse the rest.
fn build(bytes: &[u8]) {
    let profile = if bytes.len().is_multiple_of(8) { Target::Ptx } else { Target::Qpu }.profile();
    match pipeline::build("fuzz.cl", bytes, &Options::default(), &profile) {
        Ok(built) => quadrille_ir::verify(&built.unit.module).expect("the front end makes valid IR"),
        Err(BuildError(log)) => assert!(!log.is_empty() && !log.starts_with("error: internal compiler error"), "{log}"),
    }
}

/// The parser gives up at the first token, so the time goes to the preprocessor, which runs to the end before it.
fn preprocessor(bytes: &[u8]) {
    build(&[b"}\n", bytes].concat());
}

fn parser(bytes: &[u8]) {
    build(bytes);
}

fn spirv(bytes: &[u8]) {
    const MAGIC: u32 = 0x0723_0203;
    build(&[&MAGIC.to_le_bytes(), bytes.get(4..).unwrap_or_default()].concat());
}

fn ir_text(bytes: &[u8]) {
    let Ok(module) = quadrille_ir::parse(&String::from_utf8_lossy(bytes)) else { return };
    if quadrille_ir::verify(&module).is_ok() {
        let reread = quadrille_ir::parse(&module.to_string()).expect("printed IR parses");
        quadrille_ir::verify(&reread).expect("printed IR is valid");
        serial::from_bytes(&serial::to_bytes(&module)).expect("written IR loads");
    }
}

fn survives_disassembly(words: &[u64]) {
    assert_eq!(assemble(&disassemble(words)).as_deref(), Ok(words));
}

fn assembler(bytes: &[u8]) {
    if let Ok(words) = assemble(&String::from_utf8_lossy(bytes)) {
        survives_disassembly(&words);
    }
}

fn survives_v3d_disassembly(words: &[u64], version: Version) {
    assert_eq!(v3d_asm::assemble(&v3d_asm::disassemble(words, version), version).as_deref(), Ok(words));
}

fn v3d_assembler(bytes: &[u8]) {
    for version in [Version::V42, Version::V71] {
        if let Ok(words) = v3d_asm::assemble(&String::from_utf8_lossy(bytes), version) {
            survives_v3d_disassembly(&words, version);
        }
    }
}

/// The same bytes with the checksum of their IR made right, so that changes get past it.
fn resealed(bytes: &[u8]) -> Option<Vec<u8>> {
    let checksum = bytes.windows(serial::MAGIC.len()).position(|window| window == serial::MAGIC)? + 8;
    let body = bytes.get(checksum + 4..)?;
    Some([&bytes[..checksum], &crc32fast::hash(body).to_le_bytes(), body].concat())
}

fn loader(bytes: &[u8]) {
    let unit = match object::is_object(bytes) {
        true => object::load(bytes).ok().map(|object| object.unit),
        false => Unit::from_bytes(resealed(bytes).as_deref().unwrap_or(bytes)).ok(),
    };
    if let Some(unit) = unit {
        Unit::from_bytes(&unit.to_bytes()).expect("a unit that loaded loads again");
    }
}

const CODE: u32 = 0xc001_0000;
const DATA: u32 = 0xc010_0000;

/// Gives `run` the bytes' whole words, mapped at `CODE`. `DATA` has a small buffer of its own addresses, for uniforms.
fn emulate<T, E: Display>(bytes: &[u8], run: impl Fn(&[u64], &mut Memory, &RunOptions) -> Result<T, E>) {
    let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let mut code = bytes[..size_of_val(&words[..])].to_vec();
    let mut data: Vec<u8> = (0..2048).flat_map(|word| (DATA + word % 64 * 64).to_le_bytes()).collect();
    let mut memory = Memory::new();
    if memory.map(CODE, &mut code).is_ok() {
        memory.map(DATA, &mut data).expect("the data is apart from the code");
        let options = RunOptions { max_slots: Some(1000), profile: true, ..RunOptions::default() };
        if let Err(error) = run(&words, &mut memory, &options) {
            assert!(!error.to_string().is_empty());
        }
    }
}

/// The bytes are the code of up to three QPUs.
fn emulator(bytes: &[u8]) {
    emulate(bytes, |words, memory, options| {
        survives_disassembly(&words[..words.len().min(8)]);
        let entries = vec![Entry { code: CODE, uniforms: DATA }; 1 + words.len() % 3];
        Emulator::new(Config::default()).run(memory, &entries, options)
    });
}

/// The bytes are the code of a small job, on both chips. Their length chooses the seed, the waivers and the job.
fn v3d_emulator(bytes: &[u8]) {
    for board in Board::ALL {
        emulate(bytes, |words, memory, options| {
            survives_v3d_disassembly(&words[..words.len().min(8)], board.chip().version);
            let waivers = if bytes.len() & 2 == 0 { Waivers::all() } else { Waivers::empty() };
            let config = v3d::Config { seed: bytes.len() as u64, waivers, ..v3d::Config::new(board) };
            let job = Job::new([2, 1, 1], [16, 5, 40][words.len() % 3], 1).expect("a small job");
            let job = Job { code: CODE, uniforms: DATA, single_segment: bytes.len() & 4 == 0, ..job };
            v3d::Emulator::new(config).run(memory, job.encode(board.chip()).expect("a small job"), options)
        });
    }
}

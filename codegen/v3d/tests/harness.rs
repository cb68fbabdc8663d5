//! Runs a program both ways, on threads that are each a supergroup of their own.

use quadrille_codegen_testing::{INPUT_WORDS, Machine, OUTPUT_VECTORS, input_word, interpret};
use quadrille_codegen_v3d::mir::Program;
use quadrille_codegen_v3d::{Addresses, Code, Entry, Options, compile};
use quadrille_emulator::v3d::{Board, Config, Emulator};
use quadrille_emulator::{Memory, RunOptions};
use quadrille_qpu_asm::v3d::alu::Unknowns;
use quadrille_qpu_asm::v3d::{Job, Threads, Version, disassemble};

use crate::interpret::Thread;

const THREADS: u32 = 2;
pub const INPUT: u32 = 0x1000;
pub const OUTPUT: u32 = 0x3000;
const FRAMES: u32 = OUTPUT + THREADS * OUTPUT_VECTORS * 64;

pub fn options(version: Version, threads: Threads, register_limit: Option<u8>) -> Options {
    Options { version, threads, verify: true, register_limit }
}

/// Panics unless the compiled program leaves the output that the interpreter does, after as many yields. Returns the
/// instructions that one thread issues.
pub fn check(program: &Program, options: &Options, seed: u64) -> (Code, u64) {
    let code = compile(program, options).unwrap_or_else(|error| panic!("{program}\nseed {seed}, {options:?}: {error}"));
    let text = program.to_string();
    let parsed: Program = quadrille_mir::parse(&text).unwrap_or_else(|error| panic!("{text}\nseed {seed}: {error}"));
    assert_eq!(parsed.to_string(), text);
    assert_eq!(code.origins.len(), code.words.len());
    let fail = |why: String| -> ! {
        panic!("{program}\n{}\nseed {seed}, {options:?}: {why}", disassemble(&code.words, options.version))
    };

    let start = FRAMES + THREADS * code.frame_bytes;
    let addresses = Addresses { frames: FRAMES, code: start, uniforms: start + 8 * code.words.len() as u32 };
    let mut bytes = vec![0; INPUT as usize];
    bytes.extend((0..INPUT_WORDS + 64).flat_map(|i| input_word(i).to_le_bytes()));
    bytes.resize(start as usize, 0);
    bytes.extend(code.words.iter().flat_map(|word| word.to_le_bytes()));
    bytes.extend(code.uniforms.iter().flat_map(|uniform| uniform.resolve(addresses, Thread::parameter).to_le_bytes()));
    let mut expected = bytes.clone();
    let yields_of = |number| {
        let mut thread =
            Thread { number, memory: &mut expected, unknowns: Unknowns::of_seed(seed, true), stream: 0, yields: 0 };
        interpret(program, &mut thread);
        thread.yields
    };
    let yields = (0..THREADS).map(yields_of).max().unwrap();

    let config = Config { seed, ..Config::new(if options.version == Version::V42 { Board::Pi4 } else { Board::Pi5 }) };
    let (chip, mut emulator, mut issued) = (config.chip, Emulator::new(config), 0);
    // The last job finds that every thread is done.
    let resumes = code.resume.into_iter().cycle().take(yields as usize + 1);
    for (run, entry) in (0..).zip([Entry::default()].into_iter().chain(resumes)) {
        let (code_address, uniforms) = (addresses.code + 8 * entry.word, addresses.uniforms + 4 * entry.uniform);
        let job =
            Job { code: code_address, uniforms, threads: options.threads, ..Job::new([THREADS, 1, 1], 16, 1).unwrap() };
        let mut memory = Memory::new();
        memory.map(INPUT, &mut bytes[INPUT as usize..]).unwrap();
        let limit = RunOptions { max_slots: Some(50_000_000), ..RunOptions::default() };
        let report = emulator.run(&mut memory, job.encode(chip).unwrap(), &limit);
        issued += report.unwrap_or_else(|error| fail(format!("{error}; the code is at {start:#x}"))).instructions;
        drop(memory);
        let is_waiting = |thread| bytes[(FRAMES + thread * code.frame_bytes) as usize..][..4] != [0; 4];
        if code.resume.is_some() && (0..THREADS).any(is_waiting) != (run < yields) {
            fail(format!("after job {run} the frames do not show {yields} yields"));
        }
    }
    if let Some(at) = (0..FRAMES as usize).find(|&at| bytes[at] != expected[at]) {
        fail(format!("output vector {} differs in lane {}", (at as i64 - i64::from(OUTPUT)) / 64, at / 4 % 16));
    }
    (code, issued / u64::from(THREADS))
}

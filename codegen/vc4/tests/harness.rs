//! Runs a program both ways on two QPUs.

use quadrille_codegen_testing::{INPUT_WORDS, Machine, OUTPUT_VECTORS, input_word, interpret};
use quadrille_codegen_vc4::mir::Program;
use quadrille_codegen_vc4::{Code, Options, compile};
use quadrille_emulator::{Config, Emulator, Entry, Memory, Report, RunOptions};
use quadrille_qpu_asm::{assemble, disassemble};

use crate::interpret::Qpu;

const QPUS: u32 = 2;
pub const ROUTINE: u32 = 0x1000;
const UNIFORMS: u32 = 0x2000;
const INPUT: u32 = 0x3000;
const OUTPUT: u32 = 0x5000;
const SPILLS: u32 = OUTPUT + QPUS * OUTPUT_VECTORS * 64;

/// Loses everything that a routine may lose.
const ROUTINE_TEXT: &str = "ldi r0, 0xbad0\n ldi r1, 0xbad1\n ldi r2, 0xbad2\n ldi r3, 0xbad3\n ldi r5rep, 0xbad5
    and.setf -, elem_num, 1";

pub fn options(register_limit: Option<u8>, spill_rows: u8) -> Options {
    Options { verify: true, register_limit, spill_rows, quirks: Default::default() }
}

fn put(image: &mut [u32], address: u32, code: &[u64]) {
    let words = code.iter().flat_map(|&word| [word as u32, (word >> 32) as u32]);
    image[address as usize / 4..].iter_mut().zip(words).for_each(|(place, word)| *place = word);
}

fn image(code: &Code, code_address: u32, spill_rows: u8) -> Vec<u32> {
    let mut image = vec![0; code_address as usize / 4 + 2 * code.words.len() + 64];
    let mut routine = assemble(ROUTINE_TEXT).unwrap();
    let back = quadrille_qpu_asm::Branch::to_register(quadrille_codegen_vc4::mir::ROUTINE_LINK).into();
    let tail = [back].into_iter().chain([quadrille_qpu_asm::Instruction::NOP; 3]);
    routine.extend(tail.map(|instruction| instruction.encode().unwrap()));
    put(&mut image, ROUTINE, &routine);
    put(&mut image, code_address, &code.words);
    code.parameters
        .iter()
        .for_each(|&(word, number)| image[code_address as usize / 4 + 2 * word] = Qpu::parameter(number));
    for qpu in 0..QPUS {
        let row = qpu * (4 + u32::from(spill_rows));
        let uniforms = [row + 4, SPILLS + qpu * code.spill_ram_bytes, row, OUTPUT + qpu * OUTPUT_VECTORS * 64, INPUT];
        image[(UNIFORMS / 4 + 16 * qpu) as usize..][..uniforms.len()].copy_from_slice(&uniforms);
    }
    for i in 0..INPUT_WORDS + 64 {
        image[(INPUT / 4 + i) as usize] = input_word(i);
    }
    image
}

/// Panics unless the compiled program leaves the output that the interpreter does.
pub fn check(program: &Program, options: &Options, name: &str) -> (Code, Report) {
    let code = compile(program, options).unwrap_or_else(|error| panic!("{program}\n{name}, {options:?}: {error}"));
    let text = program.to_string();
    let parsed: Program = quadrille_mir::parse(&text).unwrap_or_else(|error| panic!("{text}\n{name}: {error}"));
    assert_eq!(parsed.to_string(), text);
    assert_eq!(code.origins.len(), code.words.len());
    assert!(code.spill_rows_used <= options.spill_rows);
    let fail = |why: String| -> ! { panic!("{program}\n{}\n{name}, {options:?}: {why}", disassemble(&code.words)) };

    let code_address = SPILLS + QPUS * code.spill_ram_bytes;
    let mut expected = image(&code, code_address, options.spill_rows);
    let mut bytes: Vec<u8> = expected.iter().flat_map(|word| word.to_le_bytes()).collect();
    let entries: Vec<Entry> =
        (0..QPUS).map(|qpu| Entry { code: code_address, uniforms: UNIFORMS + 64 * qpu }).collect();
    for entry in &entries {
        interpret(program, &mut Qpu { memory: &mut expected, vpm: [[0; 16]; 64], stream: entry.uniforms + 8 });
    }

    let mut memory = Memory::new();
    memory.map(ROUTINE, &mut bytes[ROUTINE as usize..]).unwrap();
    let run = RunOptions { max_slots: Some(200_000_000), ..RunOptions::default() };
    let report = Emulator::new(Config::default()).run(&mut memory, &entries, &run).unwrap_or_else(|error| {
        fail(format!("{error}, in word {:?}", error.code_address().map(|at| at.wrapping_sub(code_address) / 8)))
    });
    assert_eq!(report.interrupts as u64, u64::from(QPUS));
    drop(memory);
    let actual = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    if let Some(at) = actual.zip(&expected[..SPILLS as usize / 4]).position(|(actual, &expected)| actual != expected) {
        fail(format!("output vector {} differs in lane {}", (at as i64 - i64::from(OUTPUT / 4)) / 16, at % 16));
    }
    (code, report)
}

/// The instructions that one QPU issues.
pub fn issued(report: &Report) -> u64 {
    report.instructions / u64::from(QPUS)
}

mod alu;
mod control;
mod memory;
mod rules;
mod timing;
mod v3d;

use quadrille_emulator::{Config, Emulator, Entry, Error, Memory, Report, RunOptions, Waivers};

const CODE: u32 = 0x1000_0000;
const UNIFORMS: u32 = 0x2000_0000;
/// Word `i` here starts as `i`.
const DATA: u32 = 0x3000_0000;
const DATA_WORDS: u32 = 1 << 16;

/// Stores r0 to the first 16 words of the data.
const SHOW: &str = "mov vw_setup, 0x1a00|mov vpm, r0|mov vw_setup, 0x80904000|mov vw_addr, 0x30000000|read vw_wait";

/// A launch in which each program's uniforms are its index and then [`DATA`]. `|` separates instructions.
struct Launch {
    text: String,
    programs: u32,
    config: Config,
}

struct Outcome {
    report: Report,
    data: Vec<u32>,
}

fn launch(text: impl Into<String>) -> Launch {
    Launch { text: text.into(), programs: 1, config: Config::default() }
}

fn code(text: &str) -> Vec<u8> {
    let words = quadrille_qpu_asm::assemble(&format!("{text}|thrend|nop|nop").replace('|', "\n")).unwrap();
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

impl Launch {
    fn on(self, programs: u32) -> Launch {
        Launch { programs, ..self }
    }

    fn seed(mut self, seed: u64) -> Launch {
        self.config.seed = seed;
        self
    }

    fn waive(mut self, waivers: Waivers) -> Launch {
        self.config.waivers = waivers;
        self
    }

    fn run_with(&self, options: &RunOptions, prepare: impl FnOnce(&mut Memory)) -> Result<Outcome, Error> {
        let mut code = code(&self.text);
        let mut uniforms: Vec<u8> =
            (0..self.programs).flat_map(|index| [index, DATA]).flat_map(u32::to_le_bytes).collect();
        let mut data: Vec<u8> = (0..DATA_WORDS).flat_map(u32::to_le_bytes).collect();
        let mut memory = Memory::new();
        memory.map(DATA, &mut data).unwrap();
        memory.map(CODE, &mut code).unwrap();
        memory.map(UNIFORMS, &mut uniforms).unwrap();
        prepare(&mut memory);
        let entries: Vec<Entry> =
            (0..self.programs).map(|index| Entry { code: CODE, uniforms: UNIFORMS + 8 * index }).collect();
        let report = Emulator::new(self.config.clone()).run(&mut memory, &entries, options)?;
        Ok(Outcome { report, data: data.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect() })
    }

    fn try_run(&self) -> Result<Outcome, Error> {
        self.run_with(&RunOptions::default(), |_| {})
    }

    fn run(&self) -> Outcome {
        self.try_run().unwrap_or_else(|error| panic!("{error}"))
    }

    /// r0 at the end.
    fn r0(mut self) -> [u32; 16] {
        self.text = format!("{}|{SHOW}", self.text);
        self.run().data[..16].try_into().unwrap()
    }
}

fn lanes(value: impl Fn(u32) -> u32) -> [u32; 16] {
    std::array::from_fn(|lane| value(lane as u32))
}

mod alu;
mod memory;
mod rules;
mod threads;
mod timing;

use crate::{CODE, DATA, UNIFORMS};
use quadrille_emulator::v3d::{Board, Config, Emulator, Error, Rule, Waivers};
use quadrille_emulator::{Memory, Report, RunOptions};
use quadrille_qpu_asm::v3d::{Job, Threads, assemble};

/// Puts the lane's number in rf10, [`DATA`] in rf11, and the address of the lane's word there in rf12.
const START: &str = "eidx rf10; ldunifrf.rf11|shl rf12, rf10, 2|add rf12, rf12, rf11";
const END: &str = "nop|nop|thrsw|thrsw|nop|thrsw|nop|nop";
/// Stores rf20 at rf12.
const SHOW: &str = "mov tmud, rf20|mov tmua, rf12|tmuwt -";

/// `|` separates instructions, and `$VALUE` is a uniform for the instruction that it follows. Word `i` of the data
/// starts as `i`.
#[derive(Clone)]
struct Launch {
    text: String,
    job: Job,
    config: Config,
    data_words: u32,
}

fn launch(board: Board, text: &str) -> Launch {
    let job = Job::new([1; 3], 16, 1).unwrap();
    Launch { text: format!("{START}|{text}|{END}"), job, config: Config::new(board), data_words: 4096 }
}

fn on_both(text: &str) -> [Launch; 2] {
    Board::ALL.map(|board| launch(board, text))
}

fn bytes(words: impl Iterator<Item = u32>) -> Vec<u8> {
    words.flat_map(u32::to_le_bytes).collect()
}

impl Launch {
    fn groups(self, groups: u32, size: u32) -> Launch {
        Launch { job: Job { threads: self.job.threads, ..Job::new([groups, 1, 1], size, 1).unwrap() }, ..self }
    }

    fn four_threads(self) -> Launch {
        Launch { job: Job { threads: Threads::Four, ..self.job }, ..self }
    }

    fn seed(&self, seed: u64) -> Launch {
        Launch { config: Config { seed, ..self.config.clone() }, ..self.clone() }
    }

    fn waive(&self, waivers: Waivers) -> Launch {
        Launch { config: Config { waivers, ..self.config.clone() }, ..self.clone() }
    }

    fn run_with(&self, options: &RunOptions) -> Result<(Report, Vec<u32>), Error> {
        let lines = self.text.split('|').map(|line| line.split_once('$').map_or((line, None), |(a, b)| (a, Some(b))));
        let (lines, uniforms): (Vec<_>, Vec<_>) = lines.unzip();
        let words = assemble(&lines.join("\n"), self.config.chip.version).unwrap();
        let mut code: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        let uniforms = uniforms.into_iter().flatten().map(|text| quadrille_qpu_asm::parse_constant(text).unwrap());
        let (mut uniforms, mut data) = (bytes([DATA].into_iter().chain(uniforms)), bytes(0..self.data_words));
        let mut memory = Memory::new();
        for (address, bytes) in [(CODE, &mut code), (UNIFORMS, &mut uniforms), (DATA, &mut data)] {
            memory.map(address, bytes).unwrap();
        }
        let job = Job { code: CODE, uniforms: UNIFORMS, ..self.job }.encode(self.config.chip)?;
        let report = Emulator::new(self.config.clone()).run(&mut memory, job, options)?;
        Ok((report, data.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()))
    }

    fn run(&self) -> Result<(Report, Vec<u32>), Error> {
        self.run_with(&RunOptions::default())
    }

    #[track_caller]
    fn data(&self) -> Vec<u32> {
        self.run().unwrap_or_else(|error| panic!("{error}")).1
    }

    #[track_caller]
    fn broken_rule(&self) -> Rule {
        match self.run() {
            Err(Error::Fault(fault)) => fault.rule,
            outcome => panic!("{}: {:?}", self.text, outcome.map(drop)),
        }
    }

    /// Checks the first words of the data, with several seeds.
    #[track_caller]
    fn gives(&self, words: u32, expected: impl Fn(u32) -> u32) {
        for seed in 0..4 {
            let expected: Vec<u32> = (0..words).map(&expected).collect();
            assert_eq!(self.seed(seed).data()[..words as usize], expected, "seed {seed}: {}", self.text);
        }
    }

    fn varies(&self) -> bool {
        let first = self.data();
        (1..12).any(|seed| self.seed(seed).data() != first)
    }
}

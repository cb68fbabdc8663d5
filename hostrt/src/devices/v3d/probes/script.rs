//! Writes a probe's program, and works out on the host what it must leave in memory.
//!
//! Memory is a row of *planes*, each with a word for every work-item of a group of 256. In the text, `|` separates
//! instructions, and `$NUMBER` after one is the uniform that it reads.

use quadrille_qpu_asm::parse_constant;
use quadrille_qpu_asm::v3d::tmu::{Access, Lookup, Type};
use quadrille_qpu_asm::v3d::{Chip, Job, assemble};

use crate::Result;
use crate::device::{Mapped, Memory};
use crate::devices::qpu::{Start, Trial};

pub const ITEMS: usize = 256;
/// Fills what a probe has yet to write.
pub const UNWRITTEN: u32 = 0xdead_beef;
/// Follows the address of a lookup or barrier.
pub const SWITCH: &str = "thrsw|nop|nop";
pub const END: &str = "nop|nop|thrsw|thrsw|nop|thrsw|nop|nop";
/// After the code, for the QPUs to read ahead into.
const TRAILING_NOPS: usize = 32;

/// The uniform that configures one lookup.
pub fn config(access: Access, kind: Type) -> u32 {
    0xffff_ff00 | u32::from(Lookup { access, kind, by_quad: false }.encode())
}

pub struct Script {
    pub chip: Chip,
    pub job: Job,
    /// Each work-item's `a` and `b`.
    pub inputs: Vec<[u32; 2]>,
    text: String,
    initial: Vec<u32>,
    expected: Vec<u32>,
}

impl Script {
    /// rf15 has the address of the current plane throughout.
    pub fn new(chip: Chip) -> Self {
        let job = Job::new([1; 3], ITEMS as u32, 1).expect("a group may be so large");
        let text = format!("ldunifrf.rf15|ldunifrf.rf13${}", 4 * ITEMS);
        Self { chip, job, inputs: Vec::new(), text, initial: Vec::new(), expected: Vec::new() }
    }

    pub fn emit(&mut self, text: &str) {
        self.text += "|";
        self.text += text;
    }

    /// Goes on to a new plane, given what each word is before and after.
    pub fn plane(&mut self, words: impl Fn(usize) -> (u32, u32)) {
        if !self.initial.is_empty() {
            self.emit("add rf15, rf15, rf13");
        }
        let (initial, expected): (Vec<_>, Vec<_>) = (0..ITEMS).map(words).unzip();
        self.initial.extend(initial);
        self.expected.extend(expected);
    }

    /// For groups of 256, or 16 groups of 16. Puts the work-item's number in rf10 and four times that in rf9, `a` in
    /// rf4 and its address in rf12, and `b` in rf5.
    pub fn load(&mut self, inputs: impl Fn(usize) -> [u32; 2]) {
        self.inputs = (0..ITEMS).map(&inputs).collect();
        self.plane(|item| (inputs(item)[0], inputs(item)[0]));
        match self.job.group_size as usize {
            ITEMS => self.emit("shr rf10, rf2, -8"),
            _ => {
                let xy = self.chip.version.payload_registers()[0];
                self.emit(&format!("and rf10, rf{xy}, 15|shl rf10, rf10, 4|eidx rf9|add rf10, rf10, rf9"));
            }
        }
        self.emit("shl rf9, rf10, 2|add rf12, rf15, rf9|mov tmua, rf12");
        self.plane(|item| (inputs(item)[1], inputs(item)[1]));
        self.emit(&format!("add tmua, rf15, rf9; {SWITCH}|ldtmu.rf4|ldtmu.rf5"));
    }

    /// Runs code that leaves a result in rf20, and stores that in a new plane.
    pub fn expect_of_item(&mut self, text: &str, result: impl Fn(usize) -> u32) {
        self.emit(text);
        self.plane(|item| (UNWRITTEN, result(item)));
        self.emit("mov tmud, rf20|add tmua, rf15, rf9|tmuwt -");
    }

    pub fn expect(&mut self, text: &str, result: impl Fn(u32, u32) -> u32) {
        let results = Vec::from_iter(self.inputs.iter().map(|&[a, b]| result(a, b)));
        self.expect_of_item(text, |item| results[item]);
    }

    /// For code that pushes a flag.
    pub fn expect_flag(&mut self, text: &str, holds: impl Fn(u32, u32) -> bool) {
        self.expect(&format!("{text}|mov rf20, 0|mov.ifa rf20, 1"), |a, b| holds(a, b).into());
    }

    pub fn finish(mut self, allocate: &dyn Fn(usize) -> Result<Mapped>) -> Result<Trial> {
        self.emit(END);
        self.emit(&["nop"; TRAILING_NOPS].join("|"));
        let data = allocate(size_of_val(&self.initial[..]))?;
        data.write(0, bytemuck::cast_slice(&self.initial))?;

        let (mut text, mut uniforms) = (String::new(), vec![data.address()]);
        for line in self.text.split('|') {
            let (instruction, uniform) = line.split_once('$').map_or((line, None), |(it, number)| (it, Some(number)));
            text.extend([instruction, "\n"]);
            uniforms.extend(uniform.map(|number| parse_constant(number).expect("a probe's uniforms are numbers")));
        }
        let words = assemble(&text, self.chip.version).expect("a probe assembles");
        let code_bytes = size_of_val(&words[..]);
        let code = allocate(code_bytes + size_of_val(&uniforms[..]))?;
        code.write(0, bytemuck::cast_slice(&words))?;
        code.write(code_bytes, bytemuck::cast_slice(&uniforms))?;
        let job = Job { code: code.address(), uniforms: code.address() + code_bytes as u32, ..self.job };
        let start = Start::Job(job.encode(self.chip).expect("a probe's job is valid"));
        Ok(Trial { start, data, code, expected: self.expected })
    }
}

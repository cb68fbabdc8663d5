//! Virtual registers and the text of instructions.

use quadrille_ir::Scalar;
use smallvec::SmallVec;

use crate::text::{comma_separated, line};

/// Integers of 8 and 16 bits live in a `Word`, extended with zeros.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Predicate,
    Word,
    Double,
}

impl Class {
    const ALL: [Self; 3] = [Self::Predicate, Self::Word, Self::Double];

    pub fn of(scalar: Scalar) -> Self {
        Self::of_bits(scalar.bits(64))
    }

    pub fn of_bits(bits: u32) -> Self {
        match bits {
            1 => Self::Predicate,
            64 => Self::Double,
            _ => Self::Word,
        }
    }

    /// The type suffix that moves any value of the class.
    pub fn suffix(self) -> &'static str {
        ["pred", "b32", "b64"][self as usize]
    }

    fn prefix(self) -> &'static str {
        ["%p", "%r", "%rd"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Register(Class, u32),
    Immediate(u64),
}

/// The elements of a value.
pub type Elements = SmallVec<[Operand; 1]>;

impl Operand {
    /// As an instruction whose mnemonic ends like this takes it.
    pub fn text(self, mnemonic: &str) -> String {
        match self {
            Self::Register(class, number) => format!("{}{number}", class.prefix()),
            Self::Immediate(bits) if mnemonic.ends_with("f32") => format!("0f{bits:08X}"),
            Self::Immediate(bits) if mnemonic.ends_with("f64") => format!("0d{bits:016X}"),
            Self::Immediate(bits) if bits > 0xffff => format!("{bits:#x}"),
            Self::Immediate(bits) => bits.to_string(),
        }
    }
}

impl std::fmt::Display for Operand {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text(""))
    }
}

/// The body of one function.
pub struct Assembler {
    pub text: String,
    pub may_use_fma: bool,
    registers: [u32; 3],
}

impl Assembler {
    pub fn new(may_use_fma: bool) -> Self {
        Self { text: String::new(), may_use_fma, registers: [0; 3] }
    }

    pub fn register(&mut self, class: Class) -> Operand {
        self.registers[class as usize] += 1;
        Operand::Register(class, self.registers[class as usize] - 1)
    }

    pub fn declarations(&self) -> String {
        let used = Class::ALL.into_iter().zip(self.registers).filter(|&(_, count)| count > 0);
        used.map(|(class, count)| format!("    .reg .{} {}<{count}>;\n", class.suffix(), class.prefix())).collect()
    }

    pub fn write(&mut self, mnemonic: &str, result: Operand, args: &[Operand]) {
        line!(self.text, "    {mnemonic} {result}, {};", comma_separated(args.iter().map(|arg| arg.text(mnemonic))));
    }

    /// An instruction that writes a new register.
    pub fn op(&mut self, mnemonic: &str, class: Class, args: &[Operand]) -> Operand {
        let result = self.register(class);
        self.write(mnemonic, result, args);
        result
    }

    /// Likewise, with a source that is not an operand: a symbol, an address or a special register.
    pub fn fetch(&mut self, mnemonic: &str, class: Class, source: &str) -> Operand {
        let result = self.register(class);
        line!(self.text, "    {mnemonic} {result}, {source};");
        result
    }

    /// For the places that take no immediate.
    pub fn in_register(&mut self, class: Class, operand: Operand) -> Operand {
        match operand {
            Operand::Immediate(_) => self.op(&format!("mov.{}", class.suffix()), class, &[operand]),
            register => register,
        }
    }

    pub fn widen(&mut self, word: Operand) -> Operand {
        self.op("cvt.u64.u32", Class::Double, &[word])
    }

    pub fn low_word(&mut self, double: Operand) -> Operand {
        match double {
            Operand::Immediate(bits) => Operand::Immediate(bits & u64::from(u32::MAX)),
            register => self.op("cvt.u32.u64", Class::Word, &[register]),
        }
    }

    /// The same little-endian bytes in elements of another size.
    pub fn repack(&mut self, elements: &[Operand], from: u32, to: u32) -> Elements {
        if from == to {
            return elements.into();
        }
        if from == 64 {
            let words: Elements = elements.iter().flat_map(|&double| self.halves(double)).collect();
            return self.repack(&words, 32, to);
        }
        if to == 64 {
            let words = self.repack(elements, from, 32);
            let join = |pair: &[Operand]| {
                let [low, high] = [0, 1].map(|half| self.in_register(Class::Word, pair[half]));
                self.fetch("mov.b64", Class::Double, &format!("{{{low}, {high}}}"))
            };
            return words.chunks(2).map(join).collect();
        }
        let size = Operand::Immediate(from.min(to).into());
        let starts = (0..u64::from(from.max(to))).step_by(from.min(to) as usize).map(Operand::Immediate);
        if from > to {
            let fields = elements.iter().flat_map(|&word| starts.clone().map(move |start| [word, start, size]));
            return fields.map(|args| self.op("bfe.u32", Class::Word, &args)).collect();
        }
        let pack = |parts: &[Operand]| {
            let upper = parts.iter().zip(starts.clone()).skip(1);
            upper.fold(parts[0], |word, (&part, start)| self.op("bfi.b32", Class::Word, &[part, word, start, size]))
        };
        elements.chunks((to / from) as usize).map(pack).collect()
    }

    fn halves(&mut self, double: Operand) -> [Operand; 2] {
        let double = self.in_register(Class::Double, double);
        let [low, high] = [(); 2].map(|()| self.register(Class::Word));
        line!(self.text, "    mov.b64 {{{low}, {high}}}, {double};");
        [low, high]
    }
}

//! What V3D's machine IR means, for one thread that has its part of memory to itself.

use quadrille_codegen_testing::{Machine, Registers, Vector};
use quadrille_codegen_v3d::mir::*;
use quadrille_codegen_v3d::{opcode, special_function};
use quadrille_qpu_asm::v3d::alu::{self, Unknowns};
use quadrille_qpu_asm::v3d::tmu::Type;

pub struct Thread<'a> {
    pub number: u32,
    /// From address 0.
    pub memory: &'a mut [u8],
    pub unknowns: Unknowns,
    pub stream: u32,
    pub yields: u32,
}

impl Thread<'_> {
    fn load(&self, kind: Type, address: u32) -> u32 {
        let word = u32::from_le_bytes(self.memory[address as usize..][..4].try_into().unwrap());
        match kind {
            Type::U8 => word & 0xff,
            Type::I8 => word as i8 as u32,
            Type::U16 => word & 0xffff,
            Type::I16 => word as i16 as u32,
            _ => word,
        }
    }

    fn store(&mut self, kind: Type, address: u32, word: u32) {
        let size = kind.bytes() as usize;
        self.memory[address as usize..][..size].copy_from_slice(&word.to_le_bytes()[..size]);
    }
}

impl Machine for Thread<'_> {
    type Op = V3dOp;

    fn parameter(number: u32) -> u32 {
        number.wrapping_add(1).wrapping_mul(0x9e37_79b9)
    }

    fn alu(&self, op: Alu, a: u32, b: u32) -> u32 {
        op.exact(a, b).or_else(|| alu::compute(opcode(op)?, a, b, self.unknowns)).unwrap()
    }

    fn sfu(&self, function: Sfu, input: u32) -> u32 {
        alu::special_function(special_function(function), input, self.unknowns)
    }

    fn relation(&self, relation: Relation, a: u32, b: u32) -> bool {
        let (a, b) = (f32::from_bits(a), f32::from_bits(b));
        match relation {
            Relation::FloatEqual => a == b,
            Relation::FloatLess => a < b,
            _ => a <= b,
        }
    }

    fn run(&mut self, op: &V3dOp, registers: &Registers) -> Vec<Vector> {
        let lanes = |this: &Self, address: &Operand, condition: &Option<Condition>| {
            let holds = condition.as_ref().map_or([true; 16], |condition| registers.holds(this, condition));
            registers.read(address).into_iter().enumerate().filter(move |&(lane, _)| holds[lane]).collect::<Vec<_>>()
        };
        let mut results = vec![[0; 16]; 4];
        match op {
            V3dOp::ThreadNumber => results[0] = [self.number; 16],
            V3dOp::Load { kind, address, condition, .. } => {
                for (lane, address) in lanes(self, address, condition) {
                    (0..kind.elements()).for_each(|i| results[i][lane] = self.load(*kind, address + 4 * i as u32));
                }
            }
            V3dOp::Store { kind, address, values, condition } => {
                for (lane, address) in lanes(self, address, condition) {
                    (0..)
                        .zip(values)
                        .for_each(|(i, value)| self.store(*kind, address + 4 * i, registers.read(value)[lane]));
                }
            }
            V3dOp::Atomic { access, address, operands, condition } => {
                for (lane, address) in lanes(self, address, condition) {
                    let data = [0, 1].map(|i| operands.get(i).map_or(0, |operand| registers.read(operand)[lane]));
                    results[0][lane] = self.load(Type::Word, address);
                    self.store(Type::Word, address, access.apply(results[0][lane], data));
                }
            }
            V3dOp::UniformSeek(address) => self.stream = registers.read(address)[0],
            V3dOp::UniformRead => {
                (results[0], self.stream) = ([self.load(Type::Word, self.stream); 16], self.stream + 4)
            }
            V3dOp::Yield => self.yields += 1,
            V3dOp::Fence | V3dOp::Barrier => {}
        }
        results
    }
}

//! What the VideoCore IV's machine IR means, for one QPU.

use quadrille_codegen_testing::{Machine, Registers, Vector};
use quadrille_codegen_vc4::mir::*;
use quadrille_qpu_asm::setup::{ReadSetup, WriteSetup};
use quadrille_qpu_asm::{AddOp, alu};

pub struct Qpu<'a> {
    /// Words, from address 0.
    pub memory: &'a mut [u32],
    pub vpm: [Vector; 64],
    pub stream: u32,
}

impl Qpu<'_> {
    fn words(&mut self, address: u32) -> &mut [u32] {
        &mut self.memory[address as usize / 4..]
    }
}

impl Machine for Qpu<'_> {
    type Op = Vc4Op;

    fn parameter(number: u32) -> u32 {
        if number == 0 { crate::harness::ROUTINE } else { number.wrapping_mul(0x9e37_79b9) }
    }

    fn alu(&self, op: Alu, a: u32, b: u32) -> u32 {
        op.evaluate(a, b)
    }

    fn sfu(&self, function: Sfu, input: u32) -> u32 {
        alu::sfu(special_function(function), input, 0)
    }

    fn relation(&self, _: Relation, a: u32, b: u32) -> bool {
        alu::add_flags(AddOp::FMax, b, a).carry.unwrap()
    }

    fn run(&mut self, op: &Vc4Op, registers: &Registers) -> Vec<Vector> {
        let get = |operand: &Operand| registers.read(operand);
        match op {
            Vc4Op::TmuLoad(address) => return vec![get(address).map(|address| self.words(address)[0])],
            Vc4Op::UniformSeek(address) => self.stream = get(address)[0],
            Vc4Op::UniformRead => {
                self.stream += 4;
                return vec![[self.words(self.stream - 4)[0]; 16]];
            }
            Vc4Op::VpmWrite { setup, values } => {
                let Some(WriteSetup::Vpm(access)) = WriteSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                self.vpm[access.address as usize..].iter_mut().zip(values).for_each(|(row, value)| *row = get(value));
            }
            Vc4Op::VpmRead { setup } => {
                let Some(ReadSetup::Vpm(access)) = ReadSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                return self.vpm[access.address as usize..][..access.count as usize].to_vec();
            }
            Vc4Op::DmaStore { setup, address, .. } => {
                let Some(WriteSetup::Dma(dma)) = WriteSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                let words = self.vpm[dma.y as usize..][..dma.rows as usize].concat();
                self.words(get(address)[0])[..words.len()].copy_from_slice(&words);
            }
            Vc4Op::DmaLoad { setup, address, .. } => {
                let Some(ReadSetup::Dma(dma)) = ReadSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                let words = self.words(get(address)[0])[..16 * dma.rows as usize].to_vec();
                self.vpm[dma.y as usize..].as_flattened_mut()[..words.len()].copy_from_slice(&words);
            }
            Vc4Op::DmaStoreWait
            | Vc4Op::DmaLoadWait
            | Vc4Op::MutexAcquire
            | Vc4Op::MutexRelease
            | Vc4Op::CallRoutine(_) => {}
        }
        Vec::new()
    }
}

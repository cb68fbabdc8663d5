//! Runs machine IR directly, for one QPU.

use quadrille_codegen_vc4::mir::*;
use quadrille_qpu_asm::setup::{ReadSetup, WriteSetup};
use quadrille_qpu_asm::{AddOp, alu};

type Vector = [u32; 16];

pub struct Interpreter<'a> {
    pub program: &'a Program,
    /// Words, from address 0.
    pub memory: &'a mut [u32],
    pub vpm: [Vector; 64],
    pub stream: u32,
}

pub fn parameter(number: u32) -> u32 {
    if number == 0 { crate::harness::ROUTINE } else { number.wrapping_mul(0x9e37_79b9) }
}

fn read(regs: &[Vector], operand: &Operand) -> Vector {
    match *operand {
        Operand::Reg(reg) => regs[reg.as_u32() as usize],
        Operand::Const(value) => [value; 16],
        Operand::Parameter(number) => [parameter(number); 16],
        Operand::Lane => std::array::from_fn(|lane| lane as u32),
    }
}

fn holds(regs: &[Vector], condition: &Condition) -> [bool; 16] {
    std::array::from_fn(|lane| {
        condition.tests.iter().all(|test| {
            let [a, b] = test.inputs.map(|input| read(regs, &input)[lane]);
            let holds = match test.relation {
                Relation::Zero(op) => op.evaluate(a, b) == 0,
                Relation::Negative(op) => op.evaluate(a, b) >> 31 == 1,
                Relation::FlushedLess => alu::add_flags(AddOp::FMax, b, a).carry.unwrap(),
                relation => relation.exact(a, b).unwrap(),
            };
            holds == test.holds
        })
    })
}

impl Interpreter<'_> {
    pub fn call(&mut self, id: FuncId, mut args: Vec<Vector>) -> Vec<Vector> {
        let function = &self.program.functions[id];
        let mut regs = vec![[0; 16]; function.regs.len()];
        let define = |regs: &mut [Vector], names: &[Reg], values: Vec<Vector>| {
            for (&name, value) in names.iter().zip(values) {
                let period = [1, 8, 16][function.regs[name] as usize];
                assert!((0..16).all(|lane| value[lane] == value[lane % period]), "{name} has the wrong spread");
                regs[name.as_u32() as usize] = value;
            }
        };
        let mut block = &function.blocks[Block::from_u32(0)];
        loop {
            define(&mut regs, &block.params, std::mem::take(&mut args));
            for inst in &block.insts {
                let results = self.run(&inst.op, &regs);
                define(&mut regs, &inst.results, results);
            }
            args = block.terminator.operands().map(|operand| read(&regs, &operand)).collect();
            block = &function.blocks[match &block.terminator {
                Terminator::Return(_) => return args,
                Terminator::Jump { target, .. } => *target,
                Terminator::Branch { condition, all, targets } => {
                    let lanes = holds(&regs, condition);
                    targets[usize::from(if *all { lanes.contains(&false) } else { !lanes.contains(&true) })]
                }
            }];
        }
    }

    fn words(&mut self, address: u32) -> &mut [u32] {
        &mut self.memory[address as usize / 4..]
    }

    fn run(&mut self, op: &Op, regs: &[Vector]) -> Vec<Vector> {
        let get = |operand: &Operand| read(regs, operand);
        let lanes = |each: &dyn Fn(usize) -> u32| vec![std::array::from_fn(each)];
        match op {
            Op::Alu(op, [a, b]) => return lanes(&|lane| op.evaluate(get(a)[lane], get(b)[lane])),
            Op::Select { condition, if_true, if_false } => {
                let chosen = holds(regs, condition);
                return lanes(&|lane| get(if chosen[lane] { if_true } else { if_false })[lane]);
            }
            Op::Sfu(function, input) => {
                return vec![get(input).map(|word| alu::sfu(special_function(*function), word, 0))];
            }
            Op::Rotate { value, by } => return lanes(&|lane| get(value)[lane.wrapping_sub(get(by)[0] as usize) % 16]),
            Op::Broadcast(value) => return vec![[get(value)[0]; 16]],
            Op::Chip(Vc4Op::TmuLoad(address)) => return vec![get(address).map(|address| self.words(address)[0])],
            Op::Chip(Vc4Op::UniformSeek(address)) => self.stream = get(address)[0],
            Op::Chip(Vc4Op::UniformRead) => {
                self.stream += 4;
                return vec![[self.words(self.stream - 4)[0]; 16]];
            }
            Op::Chip(Vc4Op::VpmWrite { setup, values }) => {
                let Some(WriteSetup::Vpm(access)) = WriteSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                self.vpm[access.address as usize..].iter_mut().zip(values).for_each(|(row, value)| *row = get(value));
            }
            Op::Chip(Vc4Op::VpmRead { setup }) => {
                let Some(ReadSetup::Vpm(access)) = ReadSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                return self.vpm[access.address as usize..][..access.count as usize].to_vec();
            }
            Op::Chip(Vc4Op::DmaStore { setup, address, .. }) => {
                let Some(WriteSetup::Dma(dma)) = WriteSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                let words = self.vpm[dma.y as usize..][..dma.rows as usize].concat();
                self.words(get(address)[0])[..words.len()].copy_from_slice(&words);
            }
            Op::Chip(Vc4Op::DmaLoad { setup, address, .. }) => {
                let Some(ReadSetup::Dma(dma)) = ReadSetup::decode(get(setup)[0]) else { panic!("bad set-up") };
                let words = self.words(get(address)[0])[..16 * dma.rows as usize].to_vec();
                self.vpm[dma.y as usize..].as_flattened_mut()[..words.len()].copy_from_slice(&words);
            }
            Op::Call { callee, args } => return self.call(*callee, args.iter().map(get).collect()),
            Op::Show(_)
            | Op::Chip(Vc4Op::DmaStoreWait)
            | Op::Chip(Vc4Op::DmaLoadWait)
            | Op::Chip(Vc4Op::MutexAcquire)
            | Op::Chip(Vc4Op::MutexRelease)
            | Op::Chip(Vc4Op::CallRoutine(_)) => {}
        }
        Vec::new()
    }
}

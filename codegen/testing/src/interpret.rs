//! Runs machine IR directly, for one QPU or thread.

use quadrille_mir::*;

pub type Vector = [u32; 16];

/// A chip's arithmetic, memory and own operations.
pub trait Machine {
    type Op: ChipOp;

    fn parameter(number: u32) -> u32;
    fn alu(&self, op: Alu, a: u32, b: u32) -> u32;
    fn sfu(&self, function: Sfu, input: u32) -> u32;
    fn relation(&self, relation: Relation, a: u32, b: u32) -> bool;
    fn run(&mut self, op: &Self::Op, registers: &Registers) -> Vec<Vector>;
}

pub struct Registers {
    values: Vec<Vector>,
    parameter: fn(u32) -> u32,
}

impl Registers {
    pub fn read(&self, operand: &Operand) -> Vector {
        match *operand {
            Operand::Reg(reg) => self.values[reg.as_u32() as usize],
            Operand::Const(value) => [value; 16],
            Operand::Parameter(number) => [(self.parameter)(number); 16],
            Operand::Lane => std::array::from_fn(|lane| lane as u32),
        }
    }

    pub fn holds(&self, machine: &impl Machine, condition: &Condition) -> [bool; 16] {
        let passes = |test: &Test, lane: usize| {
            let [a, b] = test.inputs.map(|input| self.read(&input)[lane]);
            let holds = match test.relation {
                Relation::Zero(op) => machine.alu(op, a, b) == 0,
                Relation::Negative(op) => machine.alu(op, a, b) >> 31 == 1,
                relation => relation.exact(a, b).unwrap_or_else(|| machine.relation(relation, a, b)),
            };
            holds == test.holds
        };
        std::array::from_fn(|lane| condition.tests.iter().all(|test| passes(test, lane)))
    }
}

pub fn interpret<M: Machine>(program: &Program<M::Op>, machine: &mut M) {
    call(program, program.functions.keys().next_back().expect("a main function"), Vec::new(), machine);
}

fn call<M: Machine>(program: &Program<M::Op>, id: FuncId, mut args: Vec<Vector>, machine: &mut M) -> Vec<Vector> {
    let function = &program.functions[id];
    let mut registers = Registers { values: vec![[0; 16]; function.regs.len()], parameter: M::parameter };
    let define = |registers: &mut Registers, names: &[Reg], values: Vec<Vector>| {
        for (&name, value) in names.iter().zip(values) {
            let period = [1, 8, 16][function.regs[name] as usize];
            assert!((0..16).all(|lane| value[lane] == value[lane % period]), "{name} has the wrong spread");
            registers.values[name.as_u32() as usize] = value;
        }
    };
    let mut block = &function.blocks[Block::from_u32(0)];
    loop {
        define(&mut registers, &block.params, std::mem::take(&mut args));
        for inst in &block.insts {
            let results = run(program, &inst.op, &registers, machine);
            define(&mut registers, &inst.results, results);
        }
        args = block.terminator.operands().map(|operand| registers.read(&operand)).collect();
        block = &function.blocks[match &block.terminator {
            Terminator::Return(_) => return args,
            Terminator::Jump { target, .. } => *target,
            Terminator::Branch { condition, all, targets } => {
                let lanes = registers.holds(machine, condition);
                targets[usize::from(if *all { lanes.contains(&false) } else { !lanes.contains(&true) })]
            }
        }];
    }
}

fn run<M: Machine>(program: &Program<M::Op>, op: &Op<M::Op>, registers: &Registers, machine: &mut M) -> Vec<Vector> {
    let get = |operand: &Operand| registers.read(operand);
    let lanes = |each: &dyn Fn(usize) -> u32| vec![std::array::from_fn(each)];
    match op {
        Op::Alu(op, [a, b]) => lanes(&|lane| machine.alu(*op, get(a)[lane], get(b)[lane])),
        Op::Select { condition, if_true, if_false } => {
            let chosen = registers.holds(machine, condition);
            lanes(&|lane| get(if chosen[lane] { if_true } else { if_false })[lane])
        }
        Op::Sfu(function, input) => vec![get(input).map(|word| machine.sfu(*function, word))],
        Op::Rotate { value, by } => lanes(&|lane| get(value)[lane.wrapping_sub(get(by)[0] as usize) % 16]),
        Op::Broadcast(value) => vec![[get(value)[0]; 16]],
        Op::Show(_) => Vec::new(),
        Op::Call { callee, args } => call(program, *callee, args.iter().map(get).collect(), machine),
        Op::Chip(own) => machine.run(own, registers),
    }
}

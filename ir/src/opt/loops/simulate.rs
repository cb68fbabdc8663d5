//! Runs a loop on what is constant in it, to learn what unrolling it would leave.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::CanonicalLoop;
use crate::analysis::Flow;
use crate::opt::context::Scope;
use crate::opt::edit::edge;
use crate::{BinaryOp, Block, Function, Inst, Op, Terminator, Type, Value, eval};

/// Copying this many instructions counts as much as one that stays.
pub const COPIES_PER_SIZE: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
enum Known {
    #[default]
    Nothing,
    Bits(u64),
    /// A constant offset into a slot, or into a table of constants.
    Slot,
    Table(crate::Global, u64),
}

/// The loop, fully unrolled.
pub struct Outcome {
    pub trips: u32,
    pub size: u32,
    /// How many instructions are copied, those that will fold included.
    pub copied: usize,
    /// Whether it may leave in the middle, which takes a nest of branches.
    pub has_early_exits: bool,
}

pub struct Simulator<'a> {
    function: &'a Function,
    flow: &'a Flow,
    scope: &'a Scope<'a>,
    /// Each value and block is valid only in the round that it is marked with.
    values: SecondaryMap<Value, (Known, u32)>,
    reached: SecondaryMap<Block, u32>,
    round: u32,
}

impl<'a> Simulator<'a> {
    pub fn new(function: &'a Function, flow: &'a Flow, scope: &'a Scope<'a>) -> Self {
        Self { function, flow, scope, values: SecondaryMap::new(), reached: SecondaryMap::new(), round: 0 }
    }

    /// `None` if the loop would be larger than `limit`, or does not end.
    pub fn run(&mut self, canonical: &CanonicalLoop, limit: u32) -> Option<Outcome> {
        let function = self.function;
        self.round += 1;
        let mut args: Vec<Known> = edge(function, canonical.entry).args.iter().map(|&arg| self.get(arg)).collect();
        let mut outcome = Outcome { trips: 0, size: 0, copied: 0, has_early_exits: false };

        while args.iter().any(|&arg| arg != Known::Nothing) {
            self.round += 1;
            outcome.trips += 1;
            self.arrive(canonical.header, &args);
            let mut repeats = false;
            for &block in &self.flow.loops[canonical.id].blocks {
                outcome.copied += function.blocks[block].body.len() + function.blocks[block].params.len() + 1;
                if outcome.copied > limit as usize * COPIES_PER_SIZE {
                    return None;
                }
                if self.reached[block] == self.round {
                    repeats |= self.run_block(canonical, block, &mut outcome);
                }
            }
            if outcome.size > limit || !repeats {
                return Some(outcome).filter(|outcome| outcome.size <= limit);
            }
            args.clear();
            args.extend(edge(function, canonical.back).args.iter().map(|&arg| self.get(arg)));
        }
        None
    }

    /// Returns whether the block may take the back edge.
    fn run_block(&mut self, canonical: &CanonicalLoop, block: Block, outcome: &mut Outcome) -> bool {
        let data = &self.function.blocks[block];
        for &value in &data.body {
            let inst = &self.function.values[value];
            let known = self.evaluate(inst);
            let is_promoted =
                matches!(inst.op, Op::Load { .. } | Op::Store { .. }) && self.get(inst.args[0]) == Known::Slot;
            if known == Known::Nothing && !is_promoted {
                outcome.size += self.scope.context.cost(self.function, inst);
            }
            self.values[value] = (known, self.round);
        }
        let edges = match &data.terminator {
            Terminator::Branch(condition, edges) if let Known::Bits(holds) = self.get(*condition) => {
                &edges[usize::from(holds == 0)..][..1]
            }
            terminator => terminator.edges(),
        };
        outcome.size += 2 * (edges.len() as u32).saturating_sub(1);
        let loops = &self.flow.loops;
        outcome.has_early_exits |=
            edges.len() > 1 && edges.iter().any(|edge| !loops.contains(canonical.id, edge.target));
        for edge in
            edges.iter().filter(|edge| edge.target != canonical.header && loops.contains(canonical.id, edge.target))
        {
            let is_cyclic = self.flow.cfg.is_reentered(edge.target);
            let args: SmallVec<[Known; 8]> =
                edge.args.iter().map(|&arg| if is_cyclic { Known::Nothing } else { self.get(arg) }).collect();
            self.arrive(edge.target, &args);
        }
        edges.iter().any(|edge| edge.target == canonical.header)
    }

    fn arrive(&mut self, block: Block, args: &[Known]) {
        let is_first = std::mem::replace(&mut self.reached[block], self.round) != self.round;
        for (&param, &arg) in self.function.blocks[block].params.iter().zip(args) {
            self.values[param] = (if is_first || self.get(param) == arg { arg } else { Known::Nothing }, self.round);
        }
    }

    fn get(&self, value: Value) -> Known {
        let inst = &self.function.values[value];
        match (self.values[value], inst.op) {
            ((known, round), _) if round == self.round => known,
            (_, Op::Const(bits)) => Known::Bits(bits),
            (_, Op::SlotAddr(_)) => Known::Slot,
            (_, Op::GlobalAddr(global)) => Known::Table(global, 0),
            (_, Op::PtrAdd)
                if self.function.as_constant(inst.args[1]).is_some()
                    && self.function.values[inst.args[0]].args.is_empty() =>
            {
                self.evaluate(inst)
            }
            _ => Known::Nothing,
        }
    }

    fn evaluate(&self, inst: &Inst) -> Known {
        let pointer_bits = self.scope.pointer_bits();
        let args: SmallVec<[Known; 4]> = inst.args.iter().map(|&arg| self.get(arg)).collect();
        let bits = match (inst.op, &args[..]) {
            _ if inst.ty.is_vector() => None,
            (Op::SlotAddr(_), _) | (Op::PtrAdd, [Known::Slot, Known::Bits(_)]) => return Known::Slot,
            (Op::GlobalAddr(global), _) => return Known::Table(global, 0),
            (Op::PtrAdd, &[Known::Table(global, at), Known::Bits(step)]) => {
                return Known::Table(global, at.wrapping_add(step) & eval::mask(pointer_bits));
            }
            (Op::Load { .. }, &[Known::Table(global, at)]) if inst.ty.space().is_none() && inst.flags.is_empty() => {
                self.scope.module.globals[global].read(at, inst.ty.bytes(pointer_bits))
            }
            (Op::Select, &[Known::Bits(holds), a, b]) => return if holds != 0 { a } else { b },
            (Op::Binary(BinaryOp::And), _) if args.contains(&Known::Bits(0)) => Some(0),
            (Op::Binary(BinaryOp::Or), _) if inst.ty == Type::BOOL && args.contains(&Known::Bits(1)) => Some(1),
            _ => {
                let operands = args.iter().map(|&arg| if let Known::Bits(bits) = arg { Some(bits) } else { None });
                operands.collect::<Option<SmallVec<[u64; 4]>>>().zip(inst.args.first()).and_then(
                    |(operands, &first)| {
                        let operand = self.function.type_of(first).scalar;
                        eval::eval(
                            inst.op,
                            inst.ty.scalar,
                            operand,
                            &operands,
                            pointer_bits,
                            &self.scope.context.float_env,
                        )
                    },
                )
            }
        };
        bits.map_or(Known::Nothing, Known::Bits)
    }
}

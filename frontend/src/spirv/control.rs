//! Blocks, phis and terminators.
//!
//! A block is translated only once an edge leads to it. That skips unreachable code, and puts every definition before
//! its uses even where a producer has not ordered the blocks so.

use std::collections::VecDeque;

use quadrille_ir::{
    Block, Comparison, Edge, Function, Position, Slot, SlotData, Space, Terminator, Type, Unroll, Value,
};
use rspirv::spirv::{FunctionParameterAttribute as Attribute, LoopControl, Op};
use rustc_hash::FxHashMap;

use super::binary::Instruction;
use super::body::Body;
use super::reader::Source;
use super::{Id, Result, invalid};

#[derive(Default)]
struct Graph<'a> {
    /// The instructions after each label.
    sources: FxHashMap<Id, &'a [Instruction<'a>]>,
    /// For the labels of an edge's ends, each phi and the value that the edge gives it.
    incoming: FxHashMap<(Id, Id), Vec<(Id, Id)>>,
    blocks: FxHashMap<Id, Block>,
    pending: VecDeque<Id>,
    /// Where edges leave the value of a phi that is a struct or array.
    mailboxes: FxHashMap<Id, Slot>,
    /// Where the caller wants a struct or array result.
    result: Option<Value>,
}

impl<'a> Graph<'a> {
    fn new(instructions: &'a [Instruction<'a>]) -> Self {
        let mut graph = Self::default();
        for block in instructions.chunk_by(|_, next| next.opcode != Op::Label) {
            let [label @ Instruction { opcode: Op::Label, .. }, rest @ ..] = block else { continue };
            if graph.sources.is_empty() {
                graph.blocks.insert(label.id, Function::ENTRY);
                graph.pending.push_back(label.id);
            }
            graph.sources.insert(label.id, rest);
            for phi in rest.iter().filter(|it| it.opcode == Op::Phi) {
                for &[value, parent] in phi.operands.as_chunks().0 {
                    let list = graph.incoming.entry((parent, label.id)).or_default();
                    // A switch with several cases for one block is named once for each.
                    if list.last().is_none_or(|&(last, _)| last != phi.id) {
                        list.push((phi.id, value));
                    }
                }
            }
        }
        graph
    }
}

impl<'a> Body<'_, 'a> {
    pub fn translate(&mut self, source: Source<'a>) -> Result<()> {
        let mut graph = Graph::new(source.rest);
        self.find_pointer_variables(source.rest);
        let mut params = self.builder.function.blocks[Function::ENTRY].params.clone().into_iter();
        for (param, mut value) in source.params().zip(&mut params) {
            let has = |attribute| self.reader.annotations.has_attribute(param.id, attribute);
            if has(Attribute::ByVal) && !has(Attribute::NoWrite) && self.type_of(value) == Type::ptr(Space::Private) {
                value = self.copy_of(value, self.types().pointee(param.ty)?, param.id)?;
            }
            self.values.insert(param.id, value);
        }
        graph.result = params.next();
        while let Some(label) = graph.pending.pop_front() {
            self.builder.block = graph.blocks[&label];
            self.set_position(Position::NONE);
            self.block(label, &mut graph)?;
        }
        Ok(())
    }

    fn set_position(&mut self, position: Position) {
        (self.builder.position, self.reader.position) = (position, position);
    }

    fn block(&mut self, label: Id, graph: &mut Graph<'a>) -> Result<()> {
        for instruction in graph.sources[&label] {
            let is_last = self.instruction(instruction, label, graph).map_err(|cause| instruction.blame(cause))?;
            self.reader.check_size(self.builder.function)?;
            if is_last {
                return Ok(());
            }
        }
        invalid(format!("the block %{label} has no terminator"))
    }

    /// Returns whether it ends the block.
    fn instruction(&mut self, instruction: &Instruction, label: Id, graph: &mut Graph) -> Result<bool> {
        match instruction.opcode {
            Op::Line => self.reader.line(instruction).map(|position| self.set_position(position))?,
            Op::NoLine => self.set_position(Position::NONE),
            Op::LoopMerge => self.builder.function.blocks[graph.blocks[&label]].unroll = unroll(instruction)?,
            Op::Phi => {
                let value = if self.types().is_aggregate(instruction.ty)? {
                    let mailbox = self.mailbox(instruction.id, graph)?;
                    self.copy_of(mailbox, instruction.ty, instruction.id)?
                } else {
                    self.builder.function.add_param(graph.blocks[&label], self.reader.types.ir(instruction.ty)?)
                };
                self.values.insert(instruction.id, value);
            }
            Op::Branch | Op::BranchConditional | Op::Switch | Op::Return | Op::ReturnValue | Op::Unreachable => {
                let terminator = self.terminator(instruction, label, graph)?;
                self.builder.terminate(terminator);
                return Ok(true);
            }
            _ => {
                let value = self.expression(instruction)?;
                self.values.extend(value.filter(|_| instruction.id != 0).map(|value| (instruction.id, value)));
            }
        }
        Ok(false)
    }

    fn mailbox(&mut self, phi: Id, graph: &mut Graph) -> Result<Value> {
        let layout = self.reader.types.get(self.reader.annotations.type_of(phi)?)?;
        let add = || self.builder.function.slots.push(SlotData { bytes: layout.bytes, align: layout.align });
        let slot = *graph.mailboxes.entry(phi).or_insert_with(add);
        Ok(self.builder.push(quadrille_ir::Op::SlotAddr(slot), Type::ptr(Space::Private), &[]))
    }

    fn edge(&mut self, from: Id, to: Id, graph: &mut Graph) -> Result<Edge> {
        if !graph.sources.contains_key(&to) {
            return invalid(format!("%{to} is not a block of this function"));
        }
        let target = *graph.blocks.entry(to).or_insert_with(|| {
            graph.pending.push_back(to);
            self.builder.function.add_block()
        });
        let mut args = Vec::new();
        for (phi, value) in graph.incoming.get(&(from, to)).cloned().unwrap_or_default() {
            let (ty, value) = (self.reader.annotations.type_of(phi)?, self.value(value)?);
            if self.types().is_aggregate(ty)? {
                let mailbox = self.mailbox(phi, graph)?;
                self.store(mailbox, value, ty, None)?;
            } else {
                args.push(value);
            }
        }
        Ok(Edge { target, args })
    }

    fn terminator(&mut self, instruction: &Instruction, label: Id, graph: &mut Graph) -> Result<Terminator> {
        Ok(match (instruction.opcode, graph.result) {
            (Op::Branch, _) => Terminator::Jump(self.edge(label, instruction.get(0)?, graph)?),
            (Op::BranchConditional, _) => {
                let edges =
                    [self.edge(label, instruction.get(1)?, graph)?, self.edge(label, instruction.get(2)?, graph)?];
                Terminator::Branch(self.operand(instruction, 0)?, edges)
            }
            (Op::Switch, _) => self.switch(instruction, label, graph)?,
            (Op::ReturnValue, Some(result)) => {
                let value = self.operand(instruction, 0)?;
                self.store(result, value, self.operand_type(instruction, 0)?, None)?;
                Terminator::Return(None)
            }
            (Op::ReturnValue, None) => Terminator::Return(Some(self.operand(instruction, 0)?)),
            _ => {
                let result = self.builder.function.result;
                Terminator::Return((result != Type::VOID).then(|| self.builder.function.undef(result)))
            }
        })
    }

    /// Tests each case in turn, and returns the jump to the default.
    fn switch(&mut self, instruction: &Instruction, label: Id, graph: &mut Graph) -> Result<Terminator> {
        let selector = self.operand(instruction, 0)?;
        let literal_words = if self.type_of(selector) == Type::I64 { 2 } else { 1 };
        let mut landings = FxHashMap::default();
        for case in instruction.rest(2).chunks_exact(literal_words + 1) {
            let (literal, target) = (&case[..literal_words], case[literal_words]);
            let value = self.like(selector, literal.iter().rev().fold(0, |value, &word| value << 32 | u64::from(word)));
            let matches = self.builder.compare(Comparison::Eq, selector, value);
            let is_new = !landings.contains_key(&target);
            let landing = *landings.entry(target).or_insert_with(|| self.builder.function.add_block());
            let next = self.builder.function.add_block();
            self.builder.terminate(Terminator::Branch(matches, [landing.into(), next.into()]));
            if is_new {
                self.builder.block = landing;
                let edge = self.edge(label, target, graph)?;
                self.builder.terminate(Terminator::Jump(edge));
            }
            self.builder.block = next;
        }
        self.edge(label, instruction.get(1)?, graph).map(Terminator::Jump)
    }
}

fn unroll(merge: &Instruction) -> Result<Unroll> {
    let control = LoopControl::from_bits_truncate(merge.get(2)?);
    Ok(if control.contains(LoopControl::DONT_UNROLL) {
        Unroll::By(1)
    } else if control.contains(LoopControl::PARTIAL_COUNT) {
        // Each control from `DependencyLength` on has one operand.
        let earlier = control.bits() & (LoopControl::PARTIAL_COUNT.bits() - LoopControl::DEPENDENCY_LENGTH.bits());
        Unroll::By(merge.get(3 + earlier.count_ones() as usize)?.max(1))
    } else if control.contains(LoopControl::UNROLL) {
        Unroll::Full
    } else {
        Unroll::Auto
    })
}

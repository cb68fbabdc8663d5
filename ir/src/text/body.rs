//! Parses the blocks of a function.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::lexer::{Line, Parsed, numbered};
use super::names::{FLAGS, find_op, find_type};
use super::parser::Context;
use crate::{Block, Edge, Fence, Function, Inst, Op, Scalar, Terminator, Type, Unroll, Value, eval};

const TERMINATORS: [&str; 3] = ["jump", "branch", "return"];

struct Body<'a, 'b> {
    function: &'b mut Function,
    context: &'b Context,
    values: FxHashMap<&'a str, Value>,
    blocks: FxHashMap<&'a str, Block>,
}

pub(super) fn parse(lines: &[Line], function: &mut Function, context: &mut Context) -> Parsed<()> {
    let blocks = || lines.split_inclusive(|line| TERMINATORS.contains(&line.peek_word()));
    let (mut block_names, mut value_names) = (Vec::new(), Vec::new());
    for block in blocks() {
        let mut header = block[0];
        block_names.push((header.word()?, header));
        value_names.extend(header.list(|line| Ok((definition(line)?.0, *line)))?);
        value_names.extend(block[1..].iter().filter_map(|&line| Some((result_name(line)?, line))));
    }
    let keeps_blocks = numbered(block_names[0].0, "block") == Some(0);
    let (blocks_by_name, block_count) = number(&block_names, keeps_blocks.then_some("block"), context)?;
    let (values, value_count) = number(&value_names, Some("v"), context)?;
    for _ in 0..block_count {
        function.add_block();
    }
    for _ in 0..value_count {
        function.undef(Type::I32);
    }
    let mut body = Body { function, context, values, blocks: blocks_by_name };
    blocks().try_for_each(|block| body.block(block))
}

/// Gives `prefix` and a number that number, and other names the ones after. Also returns the count of numbers.
fn number<'a, T: EntityRef>(
    names: &[(&'a str, Line)],
    prefix: Option<&str>,
    context: &mut Context,
) -> Parsed<(FxHashMap<&'a str, T>, usize)> {
    let own = |name: &str| numbered(name, prefix?);
    let highest = names.iter().filter_map(|(name, _)| own(name)).max().map_or(0, |number| number + 1);
    let left = context.spare_numbers.checked_sub(highest.saturating_sub(names.len()));
    context.spare_numbers = left.unwrap_or(context.spare_numbers);
    let mut count = left.map_or(0, |_| highest);
    let mut numbers = FxHashMap::default();
    for (name, line) in names {
        let number = left.and(own(name)).unwrap_or_else(|| {
            count += 1;
            count - 1
        });
        if numbers.insert(*name, T::new(number)).is_some() {
            return Err(line.error(format!("'{name}' is defined twice")));
        }
    }
    Ok((numbers, count))
}

fn definition<'a>(line: &mut Line<'a>) -> Parsed<(&'a str, Type)> {
    let name = line.word()?;
    line.expect(":")?;
    Ok((name, line.ty()?))
}

fn result_name(mut line: Line<'_>) -> Option<&str> {
    line.word().ok().filter(|_| line.sees(":"))
}

fn constant_bits(literal: &str, scalar: Scalar, pointer_bits: u32) -> Option<u64> {
    let mask = eval::mask(scalar.bits(pointer_bits));
    let bits = match (literal.strip_prefix("0x"), scalar) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok()?,
        (None, Scalar::F32) => literal.parse::<f32>().ok()?.to_bits().into(),
        (None, Scalar::F64) => literal.parse::<f64>().ok()?.to_bits(),
        (None, _) if literal.starts_with('-') => {
            literal.parse::<i64>().ok().filter(|&value| value >= !((mask >> 1) as i64))? as u64 & mask
        }
        (None, _) => literal.parse().ok()?,
    };
    (bits <= mask).then_some(bits)
}

impl<'a> Body<'a, '_> {
    fn block(&mut self, lines: &[Line<'a>]) -> Parsed<()> {
        let [mut header, ref insts @ .., mut last] = *lines else {
            return Err(lines[0].error("a block needs a label and a terminator"));
        };
        let block = self.blocks[header.word()?];
        for (name, ty) in header.list(definition)? {
            self.function.values[self.values[name]] = Inst::new(Op::Param, ty, &[]);
            self.function.blocks[block].params.push(self.values[name]);
        }
        if header.eat("unroll") {
            let unroll = if header.eat("full") { Unroll::Full } else { Unroll::By(header.number()?) };
            self.function.blocks[block].unroll = unroll;
        }
        header.expect(":")?;
        header.finish()?;
        for &line in insts {
            let value = self.inst(line)?;
            self.function.blocks[block].body.push(value);
        }
        self.function.blocks[block].terminator = self.terminator(&mut last)?;
        last.finish()
    }

    fn operand(&mut self, line: &mut Line) -> Parsed<Value> {
        let word = line.word()?;
        let Some(ty) = find_type(word) else {
            return self.values.get(word).copied().ok_or_else(|| line.error(format!("'{word}' is not defined")));
        };
        let op = match line.literal() {
            "undef" => Some(Op::Undef),
            literal => constant_bits(literal, ty.scalar, self.context.pointer_bits).map(Op::Const),
        };
        let op = op.ok_or_else(|| line.error(format!("a constant does not fit {ty}")))?;
        Ok(self.function.values.push(Inst::new(op, ty, &[])))
    }

    fn edge(&mut self, line: &mut Line) -> Parsed<Edge> {
        let name = line.word()?;
        let target = *self.blocks.get(name).ok_or_else(|| line.error(format!("there is no block '{name}'")))?;
        Ok(Edge { target, args: line.list(|line| self.operand(line))? })
    }

    fn terminator(&mut self, line: &mut Line) -> Parsed<Terminator> {
        Ok(match line.word()? {
            "jump" => Terminator::Jump(self.edge(line)?),
            "branch" => {
                let condition = self.operand(line)?;
                let mut edge = || line.expect(",").and_then(|()| self.edge(line));
                Terminator::Branch(condition, [edge()?, edge()?])
            }
            "return" if line.is_done() => Terminator::Return(None),
            "return" => Terminator::Return(Some(self.operand(line)?)),
            _ => return Err(line.error("a block must end in jump, branch or return")),
        })
    }

    fn op(&self, line: &mut Line) -> Parsed<Op> {
        Ok(match line.word()? {
            "extract" => Op::Extract(line.number()?),
            "slotaddr" => Op::SlotAddr(line.entity("slot")?),
            "globaladdr" => Op::GlobalAddr(self.context.globals.find(line)?),
            "load" => Op::Load { align: line.field("align")? },
            "store" => Op::Store { align: line.field("align")? },
            "copy" => Op::Copy { bytes: line.field("bytes")?, align: line.field("align")? },
            "zero" => Op::Zero { bytes: line.field("bytes")?, align: line.field("align")? },
            "barrier" => Op::Barrier(Fence::from_bits_retain(line.number()?)),
            "fence" => Op::Fence(Fence::from_bits_retain(line.number()?)),
            "call" => Op::Call(self.context.functions.find(line)?),
            "map" => Op::Map(self.context.functions.find(line)?),
            "printf" => Op::Printf(line.entity("format")?),
            word => find_op(word).ok_or_else(|| line.error(format!("there is no operation '{word}'")))?,
        })
    }

    fn inst(&mut self, mut line: Line<'a>) -> Parsed<Value> {
        let (value, ty) = if result_name(line).is_some() {
            let (name, ty) = definition(&mut line)?;
            line.expect("=")?;
            (self.values[name], ty)
        } else {
            (self.function.undef(Type::VOID), Type::VOID)
        };
        let mut inst = Inst::new(self.op(&mut line)?, ty, &[]);
        if !matches!(line.peek_word(), "" | "at") {
            inst.args.push(self.operand(&mut line)?);
            while line.eat(",") {
                inst.args.push(self.operand(&mut line)?);
            }
        }
        while line.eat("!") {
            inst.flags |= FLAGS.iter().find(|(name, _)| line.eat(name)).ok_or_else(|| line.expected("a flag"))?.1;
        }
        inst.position = line.position()?;
        self.function.values[value] = inst;
        line.finish().map(|()| value)
    }
}

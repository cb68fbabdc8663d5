//! Reads the text that `Display` prints. `codegen/*/filetests` has examples.
//!
//! Printing what was parsed from printed text gives that text again.

use std::fmt::{self, Debug};

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::display::spelling;
use crate::{
    Alu, BlockData, Condition, Function, Inst, Op, Operand, Program, Reg, Relation, Sfu, Spread, Terminator, Test,
};

/// Keeps a mistyped number from taking all memory.
const MAX_REGS: usize = 1 << 24;

/// A chip's operation that can be read back.
pub trait FromText: Sized {
    /// The inverse of `name`, `own_operands` and `condition` of [`ChipOp`](crate::ChipOp).
    fn from_text(name: &str, operands: &[Operand], condition: Option<Condition>) -> Option<Self>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for ParseError {}

type Parsed<T> = Result<T, String>;

/// It checks that all names are defined, but not that definitions dominate their uses.
pub fn parse<C: FromText + crate::ChipOp>(text: &str) -> Result<Program<C>, ParseError> {
    let mut parser = Parser { program: Program::default(), function: None, block: None, is_defined: Vec::new() };
    let mut line = 0;
    for text in text.trim_start_matches('\u{feff}').lines() {
        line += 1;
        let text = text.split(';').next().unwrap_or_default().trim();
        parser.line(text).map_err(|message| ParseError { line, message })?;
    }
    match parser.function {
        Some(_) => Err(ParseError { line, message: "expected '}'".into() }),
        None => Ok(parser.program),
    }
}

fn expected<T>(what: &str, text: &str) -> Parsed<T> {
    Err(format!("expected {what}, not '{text}'"))
}

fn split<'a>(text: &'a str, separator: &str) -> Parsed<(&'a str, &'a str)> {
    let (before, after) = text.split_once(separator).ok_or_else(|| format!("expected '{separator}' in '{text}'"))?;
    Ok((before.trim(), after.trim()))
}

fn first_word(text: &str) -> (&str, &str) {
    split(text, " ").unwrap_or((text, ""))
}

fn list<T, All: FromIterator<T>>(text: &str, item: impl FnMut(&str) -> Parsed<T>) -> Parsed<All> {
    text.split(',').map(str::trim).filter(|_| !text.trim().is_empty()).map(item).collect()
}

fn exactly<T, const N: usize>(items: Vec<T>) -> Parsed<[T; N]> {
    items.try_into().map_err(|items: Vec<T>| format!("expected {N} operands, not {}", items.len()))
}

/// Splits `name(inside) rest`.
fn applied(text: &str) -> Parsed<[&str; 3]> {
    let (name, rest) = split(text, "(")?;
    let (inside, rest) = split(rest, ")")?;
    Ok([name, inside, rest])
}

fn number(text: &str, prefix: &str) -> Parsed<u32> {
    let number = text.strip_prefix(prefix).and_then(|digits| digits.parse().ok()).filter(|&number| number < u32::MAX);
    number.map_or_else(|| expected(&format!("'{prefix}NUMBER'"), text), Ok)
}

fn entity<T: EntityRef>(text: &str, prefix: &str) -> Parsed<T> {
    Ok(T::new(number(text, prefix)? as usize))
}

fn operand(text: &str) -> Parsed<Operand> {
    let constant = match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok().or(text.parse::<i32>().ok().map(i32::cast_unsigned)),
    };
    Ok(match text {
        "lane" => Operand::Lane,
        "undefined" => Operand::UNDEFINED,
        _ if text.starts_with('%') => Operand::Reg(entity(text, "%")?),
        _ if text.starts_with('$') => Operand::Parameter(number(text, "$")?),
        _ => return constant.map_or_else(|| expected("an operand", text), |word| Ok(Operand::Const(word))),
    })
}

fn named<T: Debug>(all: impl IntoIterator<Item = T>, name: &str) -> Option<T> {
    all.into_iter().find(|item| spelling(item) == name)
}

fn test(text: &str) -> Parsed<Test> {
    let (name, inputs) = first_word(text.trim());
    let Some(relation) = named(Relation::all(), name.trim_start_matches('!')) else {
        return expected("a relation", name);
    };
    Ok(Test { relation, inputs: exactly(list(inputs, operand)?)?, holds: !name.starts_with('!') })
}

/// Also returns what follows it.
fn condition(text: &str) -> Parsed<(Condition, &str)> {
    let Some((tests, rest)) = text.strip_prefix('(').and_then(|text| text.rsplit_once(')')) else {
        return expected("a condition", text);
    };
    Ok((Condition { tests: tests.split('&').map(test).collect::<Parsed<_>>()? }, rest))
}

fn operation<C: FromText>(text: &str) -> Parsed<Op<C>> {
    if text.starts_with('(') {
        let (condition, rest) = condition(text)?;
        let (if_true, if_false) = split(split(rest, "?")?.1, ":")?;
        return Ok(Op::Select { condition, if_true: operand(if_true)?, if_false: operand(if_false)? });
    }
    let (name, rest) = first_word(text);
    if name == "call" {
        let [callee, args, _] = applied(rest)?;
        return Ok(Op::Call { callee: entity(callee, "fn")?, args: list(args, operand)? });
    }
    let own = |operands: &[Operand], condition| {
        C::from_text(name, operands, condition).map_or_else(|| expected("an operation", text), |op| Ok(op.into()))
    };
    if let Ok((operands, tests)) = split(rest, " if ") {
        return own(&list::<_, Vec<_>>(operands, operand)?, Some(condition(tests)?.0));
    }
    let operands: Vec<Operand> = list(rest, operand)?;
    Ok(match (name, named(Alu::all(), name), named(Sfu::ALL, name)) {
        (_, Some(alu), _) if alu.is_unary() => Op::Alu(alu, [exactly::<_, 1>(operands)?[0]; 2]),
        (_, Some(alu), _) => Op::Alu(alu, exactly(operands)?),
        (_, _, Some(function)) => Op::Sfu(function, exactly::<_, 1>(operands)?[0]),
        ("rotate", ..) => exactly(operands).map(|[value, by]| Op::Rotate { value, by })?,
        ("broadcast", ..) => Op::Broadcast(exactly::<_, 1>(operands)?[0]),
        ("show", ..) => Op::Show(exactly::<_, 1>(operands)?[0]),
        _ => own(&operands, None)?,
    })
}

fn terminator(text: &str) -> Parsed<Option<Terminator>> {
    Ok(Some(match first_word(text) {
        ("jump", rest) => {
            let [target, args, _] = applied(rest)?;
            Terminator::Jump { target: entity(target, "block")?, args: list(args, operand)? }
        }
        ("branch", rest) => {
            let (lanes @ ("any" | "all"), rest) = first_word(rest) else { return expected("'any' or 'all'", rest) };
            let (condition, rest) = condition(rest)?;
            let targets = exactly(list(split(rest, ",")?.1, |text| entity(text, "block"))?)?;
            Terminator::Branch { condition, all: lanes == "all", targets }
        }
        _ if text.starts_with("return") => Terminator::Return(list(applied(text)?[1], operand)?),
        _ => return Ok(None),
    }))
}

struct Parser<C> {
    program: Program<C>,
    function: Option<Function<C>>,
    /// Its terminator is still to come.
    block: Option<BlockData<C>>,
    /// For each register of the function.
    is_defined: Vec<bool>,
}

impl<C: FromText + crate::ChipOp> Parser<C> {
    fn line(&mut self, text: &str) -> Parsed<()> {
        if text.is_empty() {
            return Ok(());
        }
        let Some(function) = &mut self.function else {
            let opening = format!("{} {{", self.program.functions.next_key());
            (self.function, self.is_defined) = (Some(Function::default()), Vec::new());
            return if text == opening { Ok(()) } else { expected(&format!("'{opening}'"), text) };
        };
        let mut define = |text: &str| define(function, &mut self.is_defined, text);
        let Some(mut block) = self.block.take() else {
            if text == "}" {
                return self.close();
            }
            let [name, params, rest] = applied(text)?;
            let (params, (_, rest)) = (list(params, define)?, split(rest, ":")?);
            let (rest, cold) = rest.strip_suffix("cold").map_or((rest, false), |rest| (rest.trim(), true));
            let loop_depth = if rest.is_empty() { 0 } else { number(rest, "depth ")? };
            let terminator = Terminator::Return(Vec::new());
            self.block = Some(BlockData { params, insts: Vec::new(), terminator, origin: 0, loop_depth, cold });
            let next = function.blocks.next_key().to_string();
            return if name == next { Ok(()) } else { expected(&format!("'{next}'"), name) };
        };
        let (text, origin) = match split(text, "@") {
            Ok((text, origin)) => (text, origin.parse().or_else(|_| expected("an origin", origin))?),
            Err(_) => (text, 0),
        };
        if let Some(terminator) = terminator(text)? {
            function.blocks.push(BlockData { terminator, origin, ..block });
        } else {
            let (results, text) = split(text, "=").unwrap_or(("", text));
            let results: SmallVec<_> = list(results, &mut define)?;
            block.insts.push(Inst { op: operation(text)?, results, origin });
            self.block = Some(block);
        }
        Ok(())
    }

    fn close(&mut self) -> Parsed<()> {
        let function = self.function.take().unwrap_or_default();
        for block in function.blocks.values() {
            let operands = block.insts.iter().flat_map(|inst| inst.op.operands()).chain(block.terminator.operands());
            for operand in operands {
                if matches!(operand, Operand::Reg(reg) if self.is_defined.get(reg.index()) != Some(&true)) {
                    return Err(format!("{operand} is not defined"));
                }
            }
            if let Some(target) = block.terminator.targets().iter().find(|&&target| !function.blocks.is_valid(target)) {
                return Err(format!("{target} is not defined"));
            }
            for inst in &block.insts {
                match inst.op {
                    Op::Call { callee, .. } if !self.program.functions.is_valid(callee) => {
                        return Err(format!("{callee} must come before its caller"));
                    }
                    _ => {}
                }
            }
        }
        self.program.functions.push(function);
        Ok(())
    }
}

fn define<C>(function: &mut Function<C>, is_defined: &mut Vec<bool>, text: &str) -> Parsed<Reg> {
    let (name, spread) = match text.split_once('.') {
        None => (text, Spread::Varying),
        Some((name, "u")) => (name, Spread::Uniform),
        Some((name, "m")) => (name, Spread::Mirrored),
        Some((_, other)) => return expected("'u' or 'm'", other),
    };
    let reg: Reg = entity(name, "%")?;
    if reg.index() >= MAX_REGS {
        return Err(format!("{reg} passes the limit of {MAX_REGS} registers"));
    }
    while !function.regs.is_valid(reg) {
        function.regs.push(Spread::Varying);
        is_defined.push(false);
    }
    function.regs[reg] = spread;
    if std::mem::replace(&mut is_defined[reg.index()], true) { Err(format!("{reg} is defined twice")) } else { Ok(reg) }
}

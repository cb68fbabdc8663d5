//! Prints modules and functions. It also serves to look at a function that the verifier has rejected.

use std::fmt::{self, Display, Formatter};

use cranelift_entity::EntityRef;
use rustc_hash::FxHashSet;

use super::names::{FLAGS, is_word_byte, lower_case, mnemonic};
use crate::{
    Block, Edge, Function, GlobalData, Inlining, KernelInfo, Linkage, Module, Op, ParamKind, Position, Role, Scalar,
    Terminator, Type, Unroll, Value, eval,
};

/// The spelling of each function and variable. Without a module, they go by their numbers.
#[derive(Default)]
struct Symbols {
    functions: Vec<String>,
    globals: Vec<String>,
}

/// Spells names, telling a repeated one apart by its number.
fn spell<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let spell_one = |(index, name): (usize, &'a String)| {
        let plain = !name.is_empty() && name.bytes().all(is_word_byte);
        let symbol = if plain { format!("@{name}") } else { format!("@{}", quoted(name)) };
        if seen.insert(name) { symbol } else { format!("{symbol}#{index}") }
    };
    names.enumerate().map(spell_one).collect()
}

fn symbol(spellings: &[String], id: impl EntityRef + Display) -> String {
    spellings.get(id.index()).cloned().unwrap_or_else(|| id.to_string())
}

fn quoted(text: impl AsRef<[u8]>) -> String {
    format!("\"{}\"", text.as_ref().escape_ascii())
}

fn write_position(f: &mut Formatter, position: Position) -> fmt::Result {
    if position.is_known() { write!(f, " at {}:{}:{}", position.file, position.line, position.column) } else { Ok(()) }
}

fn write_linkage(f: &mut Formatter, linkage: Linkage) -> fmt::Result {
    if linkage == Linkage::Exported { Ok(()) } else { write!(f, " {}", lower_case(linkage)) }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let symbols = Symbols {
            functions: spell(self.functions.values().map(|function| &function.name)),
            globals: spell(self.globals.values().map(|global| &global.name)),
        };
        writeln!(f, "pointers {}", self.pointer_bits)?;
        for (id, name) in &self.files {
            writeln!(f, "{id} = {}", quoted(name))?;
        }
        for (id, format) in &self.formats {
            writeln!(f, "{id} = {}", quoted(format))?;
        }
        for (global, name) in self.globals.values().zip(&symbols.globals) {
            write_global(f, global, name, &symbols)?;
        }
        for (function, name) in self.functions.values().zip(&symbols.functions) {
            writeln!(f)?;
            Printer { function, symbols: &symbols }.write(f, name)?;
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        Printer { function: self, symbols: &Symbols::default() }.write(f, &spell([&self.name].into_iter())[0])
    }
}

fn write_global(f: &mut Formatter, global: &GlobalData, name: &str, symbols: &Symbols) -> fmt::Result {
    write!(f, "variable {name} {} bytes {} align {}", global.space, global.bytes, global.align)?;
    write_linkage(f, global.linkage)?;
    if let Some(contents) = &global.contents {
        write!(f, " = {}", quoted(contents))?;
    }
    for relocation in &global.relocations {
        write!(f, ", {}: {}", relocation.offset, symbol(&symbols.globals, relocation.target))?;
    }
    writeln!(f)
}

fn write_kernel(f: &mut Formatter, kernel: &KernelInfo) -> fmt::Result {
    write!(f, "  kernel")?;
    if let Some([x, y, z]) = kernel.required_local_size {
        write!(f, " size {x} {y} {z}")?;
    }
    if kernel.takes_buffer_sizes {
        write!(f, " buffersizes")?;
    }
    if !kernel.attributes.is_empty() {
        write!(f, " {}", quoted(&kernel.attributes))?;
    }
    writeln!(f)?;
    for param in &kernel.params {
        write!(f, "  param {} {} ", quoted(&param.name), quoted(&param.type_name))?;
        match param.kind {
            ParamKind::Local { align } => write!(f, "local align {align}")?,
            ParamKind::Aggregate { bytes, align } => write!(f, "aggregate bytes {bytes} align {align}")?,
            kind => f.write_str(&lower_case(kind))?,
        }
        let qualifiers =
            [(param.is_const, " const"), (param.is_restrict, " restrict"), (param.is_volatile, " volatile")];
        qualifiers.iter().filter(|(holds, _)| *holds).try_for_each(|(_, word)| f.write_str(word))?;
        match param.role {
            Role::Plain => {}
            Role::Image(shape, access) => write!(f, " as image {} {}", shape.name(), access.name())?,
            Role::ImageField(image, field) => write!(f, " as field {image} {}", field.name())?,
            role => write!(f, " as {}", lower_case(role))?,
        }
        writeln!(f)?;
    }
    Ok(())
}

fn literal(ty: Type, bits: u64) -> String {
    match ty.scalar {
        Scalar::F32 if f32::from_bits(bits as u32).is_finite() => format!("{:?}", f32::from_bits(bits as u32)),
        Scalar::F64 if f64::from_bits(bits).is_finite() => format!("{:?}", f64::from_bits(bits)),
        Scalar::Bool => bits.to_string(),
        scalar if scalar.is_int() && eval::signed(bits, scalar.bits(0)).unsigned_abs() < 1 << 20 => {
            eval::signed(bits, scalar.bits(0)).to_string()
        }
        _ => format!("{bits:#x}"),
    }
}

struct Printer<'a> {
    function: &'a Function,
    symbols: &'a Symbols,
}

impl Printer<'_> {
    fn write(&self, f: &mut Formatter, name: &str) -> fmt::Result {
        let function = self.function;
        let params: Vec<_> = function.params.iter().map(Type::to_string).collect();
        write!(f, "function {name}({}): {}", params.join(", "), function.result)?;
        write_linkage(f, function.linkage)?;
        if function.inlining != Inlining::Auto {
            write!(f, " inline {}", lower_case(function.inlining))?;
        }
        write_position(f, function.position)?;
        writeln!(f, "{}", if function.is_defined() { " {" } else { "" })?;
        if let Some(kernel) = &function.kernel {
            write_kernel(f, kernel)?;
        }
        if !function.is_defined() {
            return Ok(());
        }
        for (slot, data) in &function.slots {
            writeln!(f, "  {slot} = bytes {} align {}", data.bytes, data.align)?;
        }
        function.reachable_blocks().into_iter().try_for_each(|block| self.write_block(f, block))?;
        writeln!(f, "}}")
    }

    fn operand(&self, value: Value) -> String {
        match self.function.values.get(value).map(|inst| (inst.op, inst.ty)) {
            Some((Op::Const(bits), ty)) => format!("{ty} {}", literal(ty, bits)),
            Some((Op::Undef, ty)) => format!("{ty} undef"),
            _ => value.to_string(),
        }
    }

    fn operands(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.operand(value)).collect::<Vec<_>>().join(", ")
    }

    fn edge(&self, Edge { target, args }: &Edge) -> String {
        if args.is_empty() { target.to_string() } else { format!("{target}({})", self.operands(args)) }
    }

    fn write_block(&self, f: &mut Formatter, block: Block) -> fmt::Result {
        let data = &self.function.blocks[block];
        write!(f, "{block}")?;
        if !data.params.is_empty() {
            let params: Vec<_> = data.params.iter().map(|&v| format!("{v}: {}", self.function.type_of(v))).collect();
            write!(f, "({})", params.join(", "))?;
        }
        match data.unroll {
            Unroll::Auto => writeln!(f, ":")?,
            Unroll::Full => writeln!(f, " unroll full:")?,
            Unroll::By(count) => writeln!(f, " unroll {count}:")?,
        }
        data.body.iter().try_for_each(|&value| self.write_inst(f, value))?;
        match &data.terminator {
            Terminator::Jump(edge) => writeln!(f, "  jump {}", self.edge(edge)),
            Terminator::Branch(condition, [yes, no]) => {
                writeln!(f, "  branch {}, {}, {}", self.operand(*condition), self.edge(yes), self.edge(no))
            }
            Terminator::Return(Some(value)) => writeln!(f, "  return {}", self.operand(*value)),
            Terminator::Return(None) => writeln!(f, "  return"),
        }
    }

    fn write_inst(&self, f: &mut Formatter, value: Value) -> fmt::Result {
        let inst = &self.function.values[value];
        f.write_str("  ")?;
        if inst.ty != Type::VOID {
            write!(f, "{value}: {} = ", inst.ty)?;
        }
        f.write_str(&mnemonic(inst.op))?;
        match inst.op {
            Op::Extract(element) => write!(f, " {element}")?,
            Op::SlotAddr(slot) => write!(f, " {slot}")?,
            Op::GlobalAddr(global) => write!(f, " {}", symbol(&self.symbols.globals, global))?,
            Op::Load { align } | Op::Store { align } => write!(f, " align {align}")?,
            Op::Copy { bytes, align } | Op::Zero { bytes, align } => write!(f, " bytes {bytes} align {align}")?,
            Op::Barrier(fence) | Op::Fence(fence) => write!(f, " {}", fence.bits())?,
            Op::Call(callee) | Op::Map(callee) => write!(f, " {}", symbol(&self.symbols.functions, callee))?,
            Op::Printf(format) => write!(f, " {format}")?,
            _ => {}
        }
        if !inst.args.is_empty() {
            write!(f, " {}", self.operands(&inst.args))?;
        }
        FLAGS.iter().filter(|(_, flag)| inst.flags.contains(*flag)).try_for_each(|(name, _)| write!(f, " !{name}"))?;
        write_position(f, inst.position)?;
        writeln!(f)
    }
}

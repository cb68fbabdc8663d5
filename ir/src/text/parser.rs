//! Parses a module, up to the blocks of its functions.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::body;
use super::lexer::{Line, ParseError, Parsed, Symbol, lines, numbered};
use super::names::{SPACES, lower_case};
use crate::{
    FuncId, Function, Global, GlobalData, ImageAccess, ImageField, ImageShape, Inlining, KernelInfo, KernelParam,
    Linkage, Module, ParamKind, Relocation, Role, SlotData,
};

/// How many unused value and block numbers a text may leave. Past that, functions are numbered afresh.
const SPARE_NUMBERS: usize = 1 << 20;

/// The numbers of the functions or variables, known before any body is read.
pub(super) struct Table<T>(FxHashMap<Symbol, T>);

impl<T: EntityRef> Table<T> {
    fn new(lines: &[Line], keyword: &str) -> Parsed<Self> {
        let mut table = FxHashMap::default();
        for mut line in lines.iter().copied() {
            if line.eat(keyword) && table.insert(line.symbol()?, T::new(table.len())).is_some() {
                return Err(line.error(format!("another {keyword} has this name")));
            }
        }
        Ok(Self(table))
    }

    pub fn find(&self, line: &mut Line) -> Parsed<T> {
        let symbol = line.symbol()?;
        self.0.get(&symbol).copied().ok_or_else(|| line.error(format!("@{} is not declared", symbol.0)))
    }
}

pub(super) struct Context {
    pub pointer_bits: u32,
    pub functions: Table<FuncId>,
    pub globals: Table<Global>,
    pub spare_numbers: usize,
}

/// Reads the text form. The result still has to pass [`verify`](crate::verify).
pub fn parse(text: &str) -> Result<Module, ParseError> {
    let lines = lines(text);
    let mut context = Context {
        pointer_bits: 32,
        functions: Table::new(&lines, "function")?,
        globals: Table::new(&lines, "variable")?,
        spare_numbers: SPARE_NUMBERS,
    };
    let mut rest = &lines[..];
    if let Some(mut line) = take_line(&mut rest, "pointers") {
        context.pointer_bits = if line.eat("64") { 64 } else { line.expect("32").map(|()| 32)? };
        line.finish()?;
    }
    let mut module = Module::new(context.pointer_bits);
    while let Some(mut line) = rest.split_off_first().copied() {
        if line.eat("function") {
            module.functions.push(function(&mut line, &mut rest, &mut context)?);
        } else if line.eat("variable") {
            module.globals.push(variable(&mut line, &context)?);
        } else if line.eat(&module.files.next_key().to_string()) {
            line.expect("=")?;
            module.files.push(line.string()?);
        } else if line.eat(&module.formats.next_key().to_string()) {
            line.expect("=")?;
            module.formats.push(line.bytes()?);
        } else {
            return Err(line.expected("a function, a variable, or the next file or format"));
        }
        line.finish()?;
    }
    Ok(module)
}

/// The rest of the next line, if it starts with `keyword`.
fn take_line<'a>(lines: &mut &[Line<'a>], keyword: &str) -> Option<Line<'a>> {
    let mut line = *lines.first()?;
    line.eat(keyword).then(|| {
        *lines = &lines[1..];
        line
    })
}

fn linkage(line: &mut Line) -> Linkage {
    [Linkage::Internal, Linkage::Weak].into_iter().find(|it| line.eat(&lower_case(it))).unwrap_or(Linkage::Exported)
}

fn variable(line: &mut Line, context: &Context) -> Parsed<GlobalData> {
    let mut global = GlobalData {
        name: line.symbol()?.0,
        space: SPACES.into_iter().find(|space| line.eat(&space.to_string())).ok_or_else(|| line.expected("a space"))?,
        bytes: line.field("bytes")?,
        align: line.field("align")?,
        linkage: linkage(line),
        contents: if line.eat("=") { Some(line.bytes()?) } else { None },
        relocations: Vec::new(),
    };
    while line.eat(",") {
        let offset = line.number()?;
        line.expect(":")?;
        global.relocations.push(Relocation { offset, target: context.globals.find(line)? });
    }
    Ok(global)
}

fn function(header: &mut Line, rest: &mut &[Line], context: &mut Context) -> Parsed<Function> {
    let (name, params) = (header.symbol()?.0, header.list(Line::ty)?);
    header.expect(":")?;
    let mut function = Function::declare(name, params, header.ty()?);
    function.linkage = linkage(header);
    if header.eat("inline") {
        function.inlining =
            if header.eat("always") { Inlining::Always } else { header.expect("never").map(|()| Inlining::Never)? };
    }
    function.position = header.position()?;
    if let Some(line) = take_line(rest, "kernel") {
        function.kernel = Some(kernel(line, rest)?);
    }
    if !header.eat("{") {
        return Ok(function);
    }
    while let Some(mut line) = take_line(rest, &function.slots.next_key().to_string()) {
        line.expect("=")?;
        function.slots.push(SlotData { bytes: line.field("bytes")?, align: line.field("align")? });
        line.finish()?;
    }
    if let Some(line) = rest.first().filter(|line| numbered(line.peek_word(), "slot").is_some()) {
        return Err(line.error("slots are numbered in order from 0"));
    }
    let length = rest.iter().position(|line| line.sees("}")).ok_or_else(|| header.error("this function has no end"))?;
    if length == 0 {
        return Err(header.error("this function has no blocks"));
    }
    body::parse(&rest[..length], &mut function, context)?;
    *rest = &rest[length..];
    take_line(rest, "}").map_or(Ok(()), |line| line.finish())?;
    Ok(function)
}

fn kernel(mut line: Line, rest: &mut &[Line]) -> Parsed<KernelInfo> {
    let mut kernel = KernelInfo::default();
    if line.eat("size") {
        kernel.required_local_size = Some([line.number()?, line.number()?, line.number()?]);
    }
    kernel.takes_buffer_sizes = line.eat("buffersizes");
    if line.sees("\"") {
        kernel.attributes = line.string()?;
    }
    line.finish()?;
    while let Some(mut line) = take_line(rest, "param") {
        kernel.params.push(KernelParam {
            name: line.string()?,
            type_name: line.string()?,
            kind: match line.word()? {
                "value" => ParamKind::Value,
                "buffer" => ParamKind::Buffer,
                "local" => ParamKind::Local { align: line.field("align")? },
                "aggregate" => ParamKind::Aggregate { bytes: line.field("bytes")?, align: line.field("align")? },
                "printfbuffer" => ParamKind::PrintfBuffer,
                other => return Err(line.error(format!("'{other}' is no kind of parameter"))),
            },
            is_const: line.eat("const"),
            is_restrict: line.eat("restrict"),
            is_volatile: line.eat("volatile"),
            role: if line.eat("as") { role(&mut line)? } else { Role::Plain },
        });
        line.finish()?;
    }
    Ok(kernel)
}

fn role(line: &mut Line) -> Parsed<Role> {
    fn named<T: Copy>(line: &mut Line, choices: &[T], name: fn(T) -> &'static str) -> Parsed<T> {
        let found = choices.iter().copied().find(|&choice| line.eat(name(choice)));
        found.ok_or_else(|| line.error(format!("expected a word such as '{}'", name(choices[0]))))
    }
    Ok(match line.word()? {
        "sampler" => Role::Sampler,
        "image" => Role::Image(
            named(line, &ImageShape::ALL, ImageShape::name)?,
            named(line, &ImageAccess::ALL, ImageAccess::name)?,
        ),
        "field" => Role::ImageField(line.number()?, named(line, &ImageField::ALL, ImageField::name)?),
        "variables" => Role::Variables,
        other => return Err(line.error(format!("'{other}' is no role of a parameter"))),
    })
}

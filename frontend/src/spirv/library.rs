//! The instructions that are calls of builtins: OpenCL.std, and the group instructions.

use quadrille_ir::{self as ir, Cast, Format, Global, Scalar, Type, Value};
use rspirv::grammar::OpenCLStd100InstructionTable;
use rspirv::spirv::{CLOp, GroupOperation, Op};

use super::binary::Instruction;
use super::body::Body;
use super::constants::{Folded, fold};
use super::{Id, Result, invalid};
use crate::builtins::{self, BuiltinType, Primitive, with_width};

pub type Argument = (Value, BuiltinType);

pub fn rounding_suffix(mode: u32) -> Result<&'static str> {
    ["_rte", "_rtz", "_rtp", "_rtn"].get(mode as usize).copied().map_or_else(|| invalid("no such rounding mode"), Ok)
}

impl Body<'_, '_> {
    pub fn builtin(&mut self, name: &str, args: &[Argument]) -> Result<Value> {
        if let Some(index) = args.iter().position(|&(value, _)| self.is_generic(value)) {
            return self.builtin_in_any_space(name, args, index);
        }
        let (values, types): (Vec<_>, Vec<_>) = args.iter().copied().unzip();
        let Some(callee) = builtins::find(self.reader.builtins, name, &types) else {
            let types: Vec<_> = types.iter().map(|ty| ty.ir().to_string()).collect();
            return invalid(format!("there is no builtin {name}({})", types.join(", ")));
        };
        let functions = &mut self.reader.module.functions;
        let id =
            *self.reader.library.entry(callee.symbol.clone()).or_insert_with(|| functions.push(callee.declaration()));
        let (op, ty) = callee.call(id);
        Ok(self.builder.push(op, ty, &values))
    }

    /// Calls a builtin on operands whose integers are all signed, or all unsigned.
    pub fn builtin_on(&mut self, name: &str, operands: &[Id], signed: bool) -> Result<Value> {
        let args = operands.iter().map(|&id| self.argument(id, signed)).collect::<Result<Vec<_>>>()?;
        self.builtin(name, &args)
    }

    pub fn argument(&mut self, id: Id, signed: bool) -> Result<Argument> {
        let (value, ty) = (self.value(id)?, self.reader.annotations.type_of(id)?);
        Ok(match (self.type_of(value).space(), self.types().pointee(ty)) {
            (Some(space), Ok(pointee)) => (value, self.types().builtin(pointee, signed)?.pointed_to_in(space)),
            _ => (value, self.types().builtin(ty, signed)?),
        })
    }

    /// An integer of any size as one of `scalar`, or a `Bool` as 0 or 1.
    pub fn integer_argument(&mut self, value: Value, scalar: Scalar, signed: bool) -> Argument {
        let primitive = Primitive::of(scalar, signed).expect("every integer has a C type");
        (self.resize(value, scalar, false), BuiltinType::value(primitive, self.type_of(value).width))
    }

    /// A `size_t` of the module as one of the target.
    fn size_argument(&mut self, id: Id) -> Result<Argument> {
        let value = self.value(id)?;
        // An offset that is negative to the module has to wrap round at the target's width too.
        let value = self.resize(value, self.size_type().scalar, true);
        Ok(self.integer_argument(value, self.size_type().scalar, false))
    }

    fn instruction_set(&self, instruction: &Instruction) -> &str {
        instruction.operands.first().and_then(|set| self.reader.annotations.strings.get(set)).map_or("", String::as_str)
    }

    pub fn is_debug_info(&self, instruction: &Instruction) -> bool {
        let set = self.instruction_set(instruction);
        set.starts_with("NonSemantic.") || matches!(set, "OpenCL.DebugInfo.100" | "DebugInfo" | "SPIRV.debug")
    }

    pub fn extended(&mut self, instruction: &Instruction) -> Result<Option<Value>> {
        if self.is_debug_info(instruction) {
            return Ok(None);
        }
        if self.instruction_set(instruction) != "OpenCL.std" {
            return Err(format!("the instruction set '{}' is not supported", self.instruction_set(instruction)));
        }
        let number = instruction.get(1)?;
        let Some((op, entry)) = CLOp::from_u32(number).zip(OpenCLStd100InstructionTable::lookup_opcode(number)) else {
            return invalid(format!("OpenCL.std has no instruction {number}"));
        };
        let call = Instruction { operands: instruction.rest(2), ..*instruction };
        let name = match op {
            CLOp::prefetch => return Ok(None),
            CLOp::printf => return self.printf(&call).map(Some),
            _ if entry.opname.starts_with('v') => return self.vector_memory(entry.opname, &call).map(Some),
            CLOp::fclamp => "clamp",
            CLOp::fmax_common => "max",
            CLOp::fmin_common => "min",
            _ => ["s_", "u_"].iter().find_map(|sign| entry.opname.strip_prefix(sign)).unwrap_or(entry.opname),
        };
        let signed = !entry.opname.starts_with("u_");
        let last_is_unsigned = matches!(op, CLOp::nan | CLOp::shuffle | CLOp::shuffle2 | CLOp::s_upsample);
        let argument = |(&id, index)| self.argument(id, signed && !(last_is_unsigned && index == call.operands.len()));
        let args = call.operands.iter().zip(1..).map(argument).collect::<Result<Vec<_>>>()?;
        self.builtin(name, &args).map(Some)
    }

    /// `vloadn`, `vstorea_halfn_r` and the like, where `n` stands for a width and `_r` for a rounding mode.
    fn vector_memory(&mut self, name: &str, call: &Instruction) -> Result<Value> {
        let is_store = name.starts_with("vstore");
        let data = is_store.then(|| self.argument(call.get(0)?, true)).transpose()?;
        let place = [
            self.size_argument(call.get(is_store.into())?)?,
            self.argument(call.get(1 + usize::from(is_store))?, true)?,
        ];
        let width = data.map_or(self.types().ir(call.ty)?.width, |(_, ty)| ty.width);
        let rounding = if name.ends_with("_r") { rounding_suffix(call.get(3)?)? } else { "" };
        let name = with_width(name.trim_end_matches("_r").trim_end_matches('n'), width.into()) + rounding;
        self.builtin(&name, &[data.as_slice(), &place].concat())
    }

    pub fn group(&mut self, instruction: &Instruction) -> Result<Value> {
        let is_sub_group = self.is_sub_group(instruction.get(0)?)?;
        let (group, id_type) =
            if is_sub_group { ("sub_group", Scalar::I32) } else { ("work_group", self.size_type().scalar) };
        match instruction.opcode {
            Op::GroupAsyncCopy | Op::GroupWaitEvents if is_sub_group => {
                Err("an asynchronous copy must have the work-group scope".into())
            }
            Op::GroupAsyncCopy => {
                let mut args =
                    vec![self.argument(instruction.get(1)?, true)?, self.argument(instruction.get(2)?, true)?];
                args.extend([self.size_argument(instruction.get(3)?)?, self.size_argument(instruction.get(4)?)?]);
                args.push(self.argument(instruction.get(5)?, true)?);
                self.builtin("async_work_group_strided_copy", &args)
            }
            Op::GroupWaitEvents => self.builtin_on("wait_group_events", instruction.rest(1), true),
            Op::GroupAll | Op::GroupAny => {
                let predicate = self.operand(instruction, 1)?;
                let args = [self.integer_argument(predicate, Scalar::I32, true)];
                let name = if instruction.opcode == Op::GroupAll { "all" } else { "any" };
                self.builtin(&format!("{group}_{name}"), &args).map(|result| self.is_nonzero(result))
            }
            Op::GroupBroadcast => {
                let ids = self.operand(instruction, 2).map(|id| self.elements(id))?;
                let ids: Vec<_> = ids.into_iter().map(|id| self.integer_argument(id, id_type, false)).collect();
                self.collective(&format!("{group}_broadcast"), instruction.get(1)?, true, &ids)
            }
            opcode => {
                let kind = match GroupOperation::from_u32(instruction.get(1)?) {
                    Some(GroupOperation::Reduce) => "reduce",
                    Some(GroupOperation::InclusiveScan) => "scan_inclusive",
                    Some(GroupOperation::ExclusiveScan) => "scan_exclusive",
                    _ => return Err("this group operation is not supported".into()),
                };
                let operation = format!("{opcode:?}").to_lowercase().split_off("GroupI".len());
                let signed = !matches!(opcode, Op::GroupUMin | Op::GroupUMax);
                self.collective(&format!("{group}_{kind}_{operation}"), instruction.get(2)?, signed, &[])
            }
        }
    }

    fn collective(&mut self, name: &str, operand: Id, signed: bool, others: &[Argument]) -> Result<Value> {
        let operand = self.argument(operand, signed)?;
        let results = self.on_elements(name, operand, others)?;
        Ok(self.join(&results, operand.1.ir()))
    }

    /// Calls a collective function on each element of an operand.
    pub fn on_elements(&mut self, name: &str, (value, ty): Argument, others: &[Argument]) -> Result<Vec<Value>> {
        let elements = self.elements(value).into_iter();
        let call = |element| self.builtin(name, &[&[(element, BuiltinType { width: 1, ..ty })], others].concat());
        elements.map(call).collect()
    }

    fn printf(&mut self, call: &Instruction) -> Result<Value> {
        let pointer = self.operand(call, 0)?;
        let mut args = call.rest(1).iter().map(|&id| self.widened(id)).collect::<Result<Vec<_>>>()?;
        // A float prints the same without C's promotion, which would bring in software doubles.
        for arg in &mut args {
            let inst = &self.builder.function.values[*arg];
            if inst.op == ir::Op::Cast(Cast::FloatResize) && inst.ty.scalar == Scalar::F64 {
                *arg = inst.args[0];
            }
        }
        let known = fold(&self.reader.module, self.builder.function, pointer).and_then(|Folded { base, elements }| {
            let data = &self.reader.module.globals[base?];
            Some((base?, elements[0])).filter(|_| data.contents.is_some())
        });
        if known.is_none() {
            args.insert(0, pointer);
        }
        let format = self.format(known)?;
        Ok(self.builder.push(ir::Op::Printf(format), Type::I32, &args))
    }

    /// The format at an offset in a variable, or else the indirect one.
    fn format(&mut self, place: Option<(Global, u64)>) -> Result<Format> {
        if let Some(&format) = self.reader.formats.get(&place) {
            return Ok(format);
        }
        let mut text = ir::printf::INDIRECT.to_vec();
        if let Some((global, offset)) = place {
            let contents = self.reader.module.globals[global].contents.as_deref().unwrap_or_default();
            let Some(rest) = usize::try_from(offset).ok().and_then(|offset| contents.get(offset..)) else {
                return invalid("the format of printf lies outside its variable");
            };
            text = rest.iter().copied().take_while(|&byte| byte != 0).collect();
        }
        self.reader.spend_constant_bytes(text.len())?;
        let format = self.reader.module.formats.push(text);
        self.reader.formats.insert(place, format);
        Ok(format)
    }
}

//! The non-uniform group instructions, as calls of the sub-group builtins.

use quadrille_ir::{Scalar, Type, Value};
use rspirv::spirv::{BuiltIn, GroupOperation, Op};

use super::Result;
use super::binary::Instruction;
use super::body::Body;
use super::library::Argument;

/// The function that gives a built-in variable.
pub fn function_for(variable: BuiltIn) -> Option<&'static str> {
    Some(match variable {
        BuiltIn::SubgroupSize => "get_sub_group_size",
        BuiltIn::SubgroupMaxSize => "get_max_sub_group_size",
        BuiltIn::NumSubgroups => "get_num_sub_groups",
        BuiltIn::NumEnqueuedSubgroups => "get_enqueued_num_sub_groups",
        BuiltIn::SubgroupId => "get_sub_group_id",
        BuiltIn::SubgroupLocalInvocationId => "get_sub_group_local_id",
        BuiltIn::SubgroupEqMask => "get_sub_group_eq_mask",
        BuiltIn::SubgroupGeMask => "get_sub_group_ge_mask",
        BuiltIn::SubgroupGtMask => "get_sub_group_gt_mask",
        BuiltIn::SubgroupLeMask => "get_sub_group_le_mask",
        BuiltIn::SubgroupLtMask => "get_sub_group_lt_mask",
        _ => return None,
    })
}

pub fn is_non_uniform(opcode: Op) -> bool {
    (Op::GroupNonUniformElect as u32..=Op::GroupNonUniformLogicalXor as u32).contains(&(opcode as u32))
        || opcode == Op::GroupNonUniformRotateKHR
}

impl Body<'_, '_> {
    pub fn non_uniform(&mut self, instruction: &Instruction) -> Result<Value> {
        use Op::*;
        if !self.is_sub_group(instruction.get(0)?)? {
            return Err("a non-uniform instruction must have the sub-group scope".into());
        }
        let (operands, ty) = (instruction.rest(1), self.types().ir(instruction.ty)?);
        let whole = |name| (false, name);
        let (is_elementwise, name) = match instruction.opcode {
            GroupNonUniformElect => whole("elect"),
            GroupNonUniformAll => whole("all"),
            GroupNonUniformAny => whole("any"),
            GroupNonUniformBallot => whole("ballot"),
            GroupNonUniformInverseBallot => whole("inverse_ballot"),
            GroupNonUniformBallotBitExtract => whole("ballot_bit_extract"),
            GroupNonUniformBallotFindLSB => whole("ballot_find_lsb"),
            GroupNonUniformBallotFindMSB => whole("ballot_find_msb"),
            GroupNonUniformAllEqual => (true, "non_uniform_all_equal"),
            GroupNonUniformBroadcast | GroupNonUniformShuffle => (true, "shuffle"),
            GroupNonUniformBroadcastFirst => (true, "broadcast_first"),
            GroupNonUniformShuffleXor => (true, "shuffle_xor"),
            GroupNonUniformShuffleUp => (true, "shuffle_up"),
            GroupNonUniformShuffleDown => (true, "shuffle_down"),
            GroupNonUniformRotateKHR => (true, if operands.len() > 2 { "clustered_rotate" } else { "rotate" }),
            _ => return self.non_uniform_arithmetic(instruction, ty),
        };
        let mut args = Vec::new();
        for (index, &id) in operands.iter().enumerate() {
            let value = self.value(id)?;
            let is_predicate = self.type_of(value).scalar == Scalar::Bool;
            args.push(match index {
                0 if is_predicate => self.integer_argument(value, Scalar::I32, true),
                0 => self.argument(id, false)?,
                _ => self.integer_argument(value, Scalar::I32, index == 1 && name.ends_with("rotate")),
            });
        }
        self.sub_group_call(name, &args, is_elementwise, ty)
    }

    fn non_uniform_arithmetic(&mut self, instruction: &Instruction, ty: Type) -> Result<Value> {
        let opcode = format!("{:?}", instruction.opcode).to_lowercase().split_off("GroupNonUniform".len());
        let (kind, count) = match GroupOperation::from_u32(instruction.get(1)?) {
            Some(GroupOperation::Reduce) => ("non_uniform_reduce", "ballot_bit_count"),
            Some(GroupOperation::InclusiveScan) => ("non_uniform_scan_inclusive", "ballot_inclusive_scan"),
            Some(GroupOperation::ExclusiveScan) => ("non_uniform_scan_exclusive", "ballot_exclusive_scan"),
            Some(GroupOperation::ClusteredReduce) => ("clustered_reduce", "ballot_clustered_count"),
            _ => return Err("this group operation is not supported".into()),
        };
        let (id, value) = (instruction.get(2)?, self.operand(instruction, 2)?);
        let (name, operand) = if instruction.opcode == Op::GroupNonUniformBallotBitCount {
            (count.into(), self.argument(id, false)?)
        } else if let Some(operation) = opcode.strip_prefix("logical") {
            (format!("{kind}_logical_{operation}"), self.integer_argument(value, Scalar::I32, true))
        } else {
            let operation = opcode.strip_prefix("bitwise").unwrap_or(&opcode[1..]);
            (format!("{kind}_{operation}"), self.argument(id, opcode.starts_with('s'))?)
        };
        let mut args = vec![operand];
        for &cluster in instruction.rest(3) {
            let cluster = self.value(cluster)?;
            args.push(self.integer_argument(cluster, Scalar::I32, false));
        }
        self.sub_group_call(&name, &args, !name.starts_with("ballot"), ty)
    }

    fn sub_group_call(&mut self, name: &str, args: &[Argument], is_elementwise: bool, ty: Type) -> Result<Value> {
        let symbol = format!("sub_group_{name}");
        let mut results = match args.split_first().filter(|_| is_elementwise) {
            Some((&operand, others)) => self.on_elements(&symbol, operand, others)?,
            None => vec![self.builtin(&symbol, args)?],
        };
        if name.ends_with("all_equal") {
            let both = |a, b| self.builder.binary(quadrille_ir::BinaryOp::And, a, b);
            results = Vec::from_iter(results.into_iter().reduce(both));
        }
        for result in &mut results {
            if ty.scalar == Scalar::Bool {
                *result = self.is_nonzero(*result);
            } else if !is_elementwise {
                *result = self.resize(*result, ty.scalar, false);
            }
        }
        Ok(if let [only] = results[..] { only } else { self.join(&results, ty) })
    }
}

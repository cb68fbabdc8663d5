//! How much of a register each web needs when it is spilled.

use cranelift_entity::EntityRef;

use crate::lir::{Chip, Function, Inst, Kind, OLD, Src};
use crate::webs::Webs;
use quadrille_mir::{Alu, Spread};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    /// Every lane is all zeros or all ones.
    Bit,
    Lane,
    Half,
    Whole,
}

impl Packing {
    /// The kinds that can share a register, densest first, and how many fit in one.
    pub const SHARED: [(Packing, u32); 3] = [(Packing::Bit, 32), (Packing::Lane, 16), (Packing::Half, 2)];
}

/// For each web, the densest that suits it among those `allowed`.
pub fn packings<C: Chip>(function: &Function<C>, webs: &Webs, allowed: &[Packing]) -> Vec<Packing> {
    let masks = find_masks(function);
    let mut widest = vec![(Spread::Uniform, true); function.regs.len()];
    for (reg, &spread) in &function.regs {
        let (web_spread, is_mask) = &mut widest[webs.of(reg)];
        (*web_spread, *is_mask) = (spread.max(*web_spread), *is_mask && masks[reg.index()]);
    }
    let packing = |web| match web {
        (Spread::Uniform, _) if allowed.contains(&Packing::Lane) => Packing::Lane,
        (_, true) if allowed.contains(&Packing::Bit) => Packing::Bit,
        (Spread::Mirrored, _) if allowed.contains(&Packing::Half) => Packing::Half,
        _ => Packing::Whole,
    };
    widest.into_iter().map(packing).collect()
}

/// The sources that must be masks for the result to be one, if it can be.
fn mask_sources<C: Chip>(inst: &Inst<C>) -> Option<impl Iterator<Item = Src<C>> + '_> {
    use Alu::{And, AndBytes, Asr, Move, Not, Or, OrBytes, Xor};
    let inputs = match inst.kind {
        Kind::Undefined => &[],
        Kind::Alu(Asr) if matches!(inst.srcs[1], Src::Const(count) if count % 32 == 31) => &[],
        Kind::Alu(Move | Not | And | Or | Xor | AndBytes | OrBytes) if inst.form == C::Form::default() => inst.inputs(),
        _ => return None,
    };
    Some(inputs.iter().chain(inst.guard.and(inst.srcs.get(OLD))).copied())
}

/// Takes every value for a mask, and strikes out those that may not be, then those that come from them.
fn find_masks<C: Chip>(function: &Function<C>) -> Vec<bool> {
    let mut struck = Vec::new();
    let mut flows = Vec::new();
    let mut flow = |from: Src<C>, to: usize, struck: &mut Vec<usize>| match from {
        Src::Reg(from) => flows.push((from.index(), to)),
        Src::None | Src::Const(0 | u32::MAX) => {}
        _ => struck.push(to),
    };
    for block in &function.blocks {
        for inst in &block.insts {
            match (mask_sources(inst), inst.defs.first()) {
                (Some(sources), Some(def)) => sources.for_each(|from| flow(from, def.index(), &mut struck)),
                _ => struck.extend(inst.defs.iter().map(|def| def.index())),
            }
        }
        for &pred in &block.preds {
            let args = function.blocks[pred].terminator().srcs.iter();
            args.zip(&block.params).for_each(|(&arg, param)| flow(arg, param.index(), &mut struck));
        }
    }
    flows.sort_unstable();
    let mut masks = vec![true; function.regs.len()];
    while let Some(value) = struck.pop() {
        if std::mem::take(&mut masks[value]) {
            let first = flows.partition_point(|flow| flow.0 < value);
            struck.extend(flows[first..].iter().take_while(|flow| flow.0 == value).map(|flow| flow.1));
        }
    }
    masks
}

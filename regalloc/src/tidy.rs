//! Removes what other passes leave behind: dead instructions, and block parameters that are dead or always the same.

use cranelift_entity::EntityRef;

use crate::lir::{Chip, Function, Inst, Kind, Src};
use quadrille_mir::Reg;

#[derive(Clone, Copy)]
enum Site {
    None,
    Inst(u32, u32),
    Param(u32, u32),
}

pub fn remove_dead<C: Chip>(function: &mut Function<C>) {
    let needed = needed_values(function);
    retain_params(function, |param| needed[param.index()]);
    function.blocks.iter_mut().for_each(|block| block.insts.retain_mut(|inst| stays(inst, |def| needed[def.index()])));
}

/// [`remove_dead`] but for parameters, which is all that a pass within blocks needs, in half the time.
pub fn remove_unread<C: Chip>(function: &mut Function<C>) {
    let (mut is_read, mut is_kept) = (vec![false; function.regs.len()], Vec::new());
    // Blocks follow their dominators, and a jump is never removed, so each value's readers have been seen before it.
    for block in function.blocks.iter_mut().rev() {
        is_kept.clear();
        for inst in block.insts.iter_mut().rev() {
            let stays = stays(inst, |def| is_read[def.index()]);
            if stays {
                inst.uses().for_each(|reg| is_read[reg.index()] = true);
            }
            is_kept.push(stays);
        }
        if is_kept.contains(&false) {
            block.insts.retain(|_| is_kept.pop() == Some(true));
        }
    }
}

/// An ALU operation that stays only for its effect loses its result.
#[inline]
fn stays<C: Chip>(inst: &mut Inst<C>, is_needed: impl Fn(Reg) -> bool) -> bool {
    if inst.defs.iter().any(|&def| is_needed(def)) {
        return true;
    }
    let keep = !inst.is_pure();
    if matches!(inst.kind, Kind::Alu(_)) && inst.guard.is_none() {
        inst.defs.clear();
    }
    keep
}

fn needed_values<C: Chip>(function: &Function<C>) -> Vec<bool> {
    let mut sites = vec![Site::None; function.regs.len()];
    let mut work: Vec<Reg> = Vec::with_capacity(function.regs.len());
    for (b, block) in function.blocks.iter().enumerate() {
        for (i, param) in block.params.iter().enumerate() {
            sites[param.index()] = Site::Param(b as u32, i as u32);
        }
        for (i, inst) in block.insts.iter().enumerate() {
            if inst.is_pure() {
                inst.defs.iter().for_each(|def| sites[def.index()] = Site::Inst(b as u32, i as u32));
            } else if !matches!(inst.kind, Kind::Jump) {
                work.extend(inst.uses());
            }
        }
    }
    let mut needed = vec![false; function.regs.len()];
    while let Some(reg) = work.pop() {
        if std::mem::replace(&mut needed[reg.index()], true) {
            continue;
        }
        match sites[reg.index()] {
            Site::None => {}
            Site::Inst(b, i) => work.extend(function.blocks[b as usize].insts[i as usize].uses()),
            Site::Param(b, i) => {
                let preds = function.blocks[b as usize].preds.iter();
                work.extend(preds.filter_map(|&pred| function.blocks[pred].terminator().srcs[i as usize].reg()));
            }
        }
    }
    needed
}

fn retain_params<C: Chip>(function: &mut Function<C>, keep: impl Fn(Reg) -> bool) {
    for b in 0..function.blocks.len() {
        if function.blocks[b].params.iter().all(|&param| keep(param)) {
            continue;
        }
        let mut params = std::mem::take(&mut function.blocks[b].params);
        for pred in function.blocks[b].preds.clone() {
            let mut kept = params.iter().map(|&param| keep(param));
            function.blocks[pred].terminator_mut().srcs.retain(|_| kept.next() == Some(true));
        }
        params.retain(|&param| keep(param));
        function.blocks[b].params = params;
    }
}

/// Replaces each block parameter that only ever receives one other value by that value.
pub fn remove_trivial_params<C: Chip>(function: &mut Function<C>) {
    let mut alias: Vec<Reg> = function.regs.keys().collect();
    let mut any = false;
    loop {
        let mut changed = false;
        for block in &function.blocks {
            for (i, &param) in block.params.iter().enumerate() {
                if alias[param.index()] != param {
                    continue;
                }
                let mut others = (block.preds.iter())
                    .map(|&pred| function.blocks[pred].terminator().srcs[i].reg().map(|arg| find(&mut alias, arg)))
                    .filter(|&arg| arg != Some(param));
                if let Some(Some(only)) = others.next()
                    && others.all(|arg| arg == Some(only))
                {
                    alias[param.index()] = only;
                    changed = true;
                }
            }
        }
        if !changed {
            break;
        }
        any = true;
    }
    if !any {
        return;
    }
    retain_params(function, |param| alias[param.index()] == param);
    for src in function.blocks.iter_mut().flat_map(|block| &mut block.insts).flat_map(|inst| &mut inst.srcs) {
        if let Src::Reg(reg) = src {
            *reg = find(&mut alias, *reg);
        }
    }
}

/// The root of `reg` in a union-find forest.
#[inline]
pub fn find(parents: &mut [Reg], mut reg: Reg) -> Reg {
    while parents[reg.index()] != reg {
        parents[reg.index()] = parents[parents[reg.index()].index()];
        reg = parents[reg.index()];
    }
    reg
}

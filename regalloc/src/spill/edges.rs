//! The stores, reloads and slot-to-slot copies that take a jump from one block's last state to another's first.

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Analysis;
use super::evict::{State, restore, save};
use crate::lir::{Chip, Function, Inst, Kind, Slot, Src};
use quadrille_mir::{Reg, Spread};

/// `passed` has the value that each parameter of the rewritten target carries.
pub fn connect<C: Chip>(
    analysis: &Analysis<C>,
    out: &mut Function<C>,
    (from, exit): (usize, &State),
    (to, entry): (usize, &State),
    passed: &[Reg],
) {
    let web = |value: Reg| analysis.webs.of(value);
    let jump = analysis.function.blocks[from].terminator();
    let params = &analysis.function.blocks[to].params;
    let arguments: FxHashMap<Reg, Reg> = params.iter().copied().zip(jump.uses()).collect();
    let source = |value: Reg| arguments.get(&value).copied().unwrap_or(value);

    let values = analysis.next_uses.at_entry[to].iter().map(|entry| entry.0);
    let is_undefined = |value: Reg| analysis.undefined[value.index()];
    let (unset, in_slots): (Vec<Reg>, Vec<Reg>) = values
        .filter(|&value| entry.get(value).is_none_or(|resident| resident.saved))
        .partition(|&value| is_undefined(source(value)));
    let reloaded = passed.iter().map(|&value| source(value)).filter(|&value| exit.get(value).is_none());
    let moved = in_slots.iter().filter(|&&value| web(source(value)) != web(value)).map(|&value| source(value));
    let read: FxHashSet<usize> = reloaded.chain(moved).map(web).collect();

    let mut insts = Vec::new();
    let mut copies = Vec::new();
    let mut stored = FxHashSet::default();
    for value in in_slots {
        let (from, to) = (web(source(value)), web(value));
        match exit.get(source(value)) {
            Some(resident) if from != to && !read.contains(&to) => {
                insts.push(save(to, resident.name, jump.origin));
                continue;
            }
            Some(resident) if !resident.saved && stored.insert(from) => {
                insts.push(save(from, resident.name, jump.origin))
            }
            _ => {}
        }
        if from != to {
            copies.push((from, to));
        }
    }
    let mut args = smallvec::SmallVec::new();
    for value in passed.iter().map(|&value| source(value)) {
        args.push(Src::Reg(exit.get(value).map(|resident| resident.name).unwrap_or_else(|| {
            let name = out.regs.push(out.regs[value]);
            let undefined = Inst::new(Kind::Undefined, &[], &[name], jump.origin);
            insts.push(if is_undefined(value) { undefined } else { restore(web(value), name, jump.origin) });
            name
        })));
    }
    copy_slots(out, &copies, jump.origin, &mut insts);
    // These write nothing, but show that the slots are free until here.
    let claim = |value: Reg| Inst::new(Kind::Save(Slot::Web(web(value) as u32)), &[Src::None], &[], jump.origin);
    insts.extend(unset.into_iter().map(claim));
    out.blocks[from].append(insts);
    out.blocks[from].terminator_mut().srcs = args;
}

/// Performs the copies as if all at once. No slot is written twice.
fn copy_slots<C: Chip>(out: &mut Function<C>, copies: &[(usize, usize)], origin: u32, insts: &mut Vec<Inst<C>>) {
    let mut sources: FxHashMap<usize, usize> = copies.iter().map(|&(from, to)| (to, from)).collect();
    let mut readers: FxHashMap<usize, u32> = FxHashMap::default();
    copies.iter().for_each(|&(from, _)| *readers.entry(from).or_default() += 1);
    let mut load = |slot: usize, insts: &mut Vec<Inst<C>>| {
        let name = out.regs.push(Spread::Varying);
        insts.push(restore(slot, name, origin));
        name
    };
    for in_cycles in [false, true] {
        for &(_, start) in copies {
            let held = (in_cycles && sources.contains_key(&start)).then(|| load(start, insts));
            let mut to = start;
            while (in_cycles || readers.get(&to).is_none_or(|&count| count == 0))
                && let Some(from) = sources.remove(&to)
            {
                let name = held.filter(|_| from == start).unwrap_or_else(|| load(from, insts));
                insts.push(save(to, name, origin));
                readers.entry(from).and_modify(|count| *count -= 1);
                to = from;
            }
        }
    }
}

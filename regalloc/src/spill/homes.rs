//! Gives each spill slot a home: part of a register, or memory.

use super::packing::Packing;
use crate::lir::{Block, Chip, Function, Inst, Kind, Slot, Src};
use crate::liveness::{Liveness, Spans, Variables, merge, overlap};

struct Slots;

impl Variables for Slots {
    fn at_entry<C: Chip>(_: &Block<C>) -> impl Iterator<Item = usize> {
        std::iter::empty()
    }

    fn read<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = usize> {
        if let Kind::Restore(Slot::Web(web)) = inst.kind { Some(web as usize) } else { None }.into_iter()
    }

    fn written<C: Chip>(inst: &Inst<C>) -> impl Iterator<Item = usize> {
        if let Kind::Save(Slot::Web(web)) = inst.kind { Some(web as usize) } else { None }.into_iter()
    }
}

/// Slots that are never live together and so share a home.
struct Shared {
    spans: Spans,
    weight: f32,
}

pub struct Homes {
    /// For each packing, its groups of slots.
    groups: [Vec<Shared>; 4],
    /// For each web that is reloaded, its packing and its group.
    group_of: Vec<(Packing, u32)>,
    /// How many webs are reloaded.
    pub webs: u32,
}

impl Homes {
    /// Also removes the stores that nothing reloads.
    pub fn new<C: Chip>(function: &mut Function<C>, packings: &[Packing]) -> Homes {
        let liveness = Liveness::new::<Slots, C>(function, packings.len());
        let mut weights = vec![0.0f32; packings.len()];
        let mut needed_in = vec![usize::MAX; packings.len()];
        for (b, block) in function.blocks.iter_mut().enumerate() {
            block.succs.iter().flat_map(|&succ| &liveness.live_in[succ]).for_each(|&web| needed_in[web as usize] = b);
            let weight = block.weight;
            let mut keep = vec![true; block.insts.len()];
            for (inst, keep) in block.insts.iter().zip(&mut keep).rev() {
                let (Kind::Save(Slot::Web(web)) | Kind::Restore(Slot::Web(web))) = inst.kind else { continue };
                let reloads = !inst.defs.is_empty();
                let needed = std::mem::replace(&mut needed_in[web as usize], if reloads { b } else { usize::MAX });
                *keep = reloads || needed == b;
                weights[web as usize] += if *keep { weight } else { 0.0 };
            }
            let mut keep = keep.into_iter();
            block.insts.retain(|_| keep.next() == Some(true));
        }
        let mut webs: Vec<usize> = (0..packings.len()).filter(|&web| weights[web] > 0.0).collect();
        // Roughly by weight, and otherwise by position, which packs spans tightly.
        webs.sort_by_key(|&web| {
            (std::cmp::Reverse(weights[web].to_bits() >> f32::MANTISSA_DIGITS), liveness.spans[web][0].start)
        });

        let mut homes = Homes {
            groups: Default::default(),
            group_of: vec![(Packing::Whole, 0); packings.len()],
            webs: webs.len() as u32,
        };
        for web in webs {
            let (spans, groups) = (&liveness.spans[web], &mut homes.groups[packings[web] as usize]);
            let group = groups.iter().position(|group| !overlap(&group.spans, spans)).unwrap_or_else(|| {
                groups.push(Shared { spans: Spans::new(), weight: 0.0 });
                groups.len() - 1
            });
            merge(&mut groups[group].spans, spans);
            groups[group].weight += weights[web];
            homes.group_of[web] = (packings[web], group as u32);
        }
        homes
    }

    /// How many registers would hold all the slots of each kind in [`Packing::SHARED`].
    pub fn packs_wanted(&self) -> [u32; 3] {
        Packing::SHARED.map(|(packing, each)| (self.groups[packing as usize].len() as u32).div_ceil(each))
    }

    /// Packs into at most `packs` registers below number `top`, and returns how many. The rest join `memory`.
    pub fn apply<C: Chip>(self, function: &mut Function<C>, top: u32, packs: u32, memory: &mut Vec<f32>) -> u32 {
        let mut homes: [Vec<Slot>; 4] = Default::default();
        let mut taken = 0;
        for ((packing, each), wanted) in Packing::SHARED.into_iter().zip(self.packs_wanted()) {
            let registers = taken..packs.min(taken + wanted);
            taken = registers.end;
            let parts = |number: u32| {
                (0..each as u8).map(move |part| Slot::Packed { packing, register: (top - 1 - number) as u8, part })
            };
            homes[packing as usize].extend(registers.flat_map(parts));
        }
        for (homes, groups) in homes.iter_mut().zip(&self.groups) {
            for group in groups.iter().skip(homes.len()) {
                homes.push(Slot::Memory(memory.len() as u32));
                memory.push(group.weight);
            }
        }

        for block in &mut function.blocks {
            block.insts.retain_mut(|inst| {
                if let Kind::Save(slot) | Kind::Restore(slot) = &mut inst.kind
                    && let Slot::Web(web) = *slot
                    && inst.srcs.first() != Some(&Src::None)
                {
                    let (packing, group) = self.group_of[web as usize];
                    *slot = homes[packing as usize][group as usize];
                }
                !matches!(inst.kind, Kind::Save(Slot::Web(_)))
            });
        }
        taken
    }
}

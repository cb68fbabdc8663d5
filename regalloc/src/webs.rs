//! Groups the values that want one place: a block parameter with its arguments, and a conditional write with the
//! value that it overwrites. No two members of a web are live at once, so a web can have one bank or one spill slot.

use cranelift_entity::EntityRef;

use crate::lir::{Chip, Function, Kind};
use crate::liveness::{Spans, merge, overlap};
use crate::tidy::find;
use quadrille_mir::Reg;

pub struct Webs {
    /// For each value, the member that names its web.
    roots: Vec<Reg>,
    /// Where each web is live. Other members have no spans.
    pub spans: Vec<Spans>,
}

/// How often one value is handed to another, and the two values.
pub type Tie = (f32, Reg, Reg);

/// The most frequent first.
pub fn ties<C: Chip>(function: &Function<C>) -> Vec<Tie> {
    let mut ties = Vec::new();
    for block in &function.blocks {
        ties.extend(block.insts.iter().filter_map(|inst| Some((block.weight, inst.old()?, *inst.defs.first()?))));
        if block.terminator().kind == Kind::Jump {
            let params = &function.blocks[block.succs[0]].params;
            ties.extend(block.terminator().uses().zip(params).map(|(arg, &param)| (block.weight, arg, param)));
        }
    }
    ties.sort_by(|a, b| b.0.total_cmp(&a.0));
    ties
}

/// Most values have one span, which a derived clone would copy through an iterator.
pub fn copied(spans: &[Spans]) -> Vec<Spans> {
    let copy = |spans: &Spans| match &spans[..] {
        [] => Spans::new(),
        [only] => smallvec::smallvec![only.clone()],
        _ => spans.clone(),
    };
    spans.iter().map(copy).collect()
}

impl Webs {
    pub fn new<C: Chip>(function: &Function<C>, spans: Vec<Spans>) -> Webs {
        Webs::joining(function, spans, ties(function))
    }

    pub fn joining<C: Chip>(
        function: &Function<C>,
        mut spans: Vec<Spans>,
        ties: impl IntoIterator<Item = Tie>,
    ) -> Webs {
        let mut roots: Vec<Reg> = function.regs.keys().collect();
        for (_, a, b) in ties {
            let (a, b) = (find(&mut roots, a), find(&mut roots, b));
            if a != b && !overlap(&spans[a.index()], &spans[b.index()]) {
                let (root, member) = if spans[a.index()].len() >= spans[b.index()].len() { (a, b) } else { (b, a) };
                let moved = std::mem::take(&mut spans[member.index()]);
                merge(&mut spans[root.index()], &moved);
                roots[member.index()] = root;
            }
        }
        for reg in function.regs.keys() {
            roots[reg.index()] = find(&mut roots, reg);
        }
        Webs { roots, spans }
    }

    #[inline]
    pub fn of(&self, reg: Reg) -> usize {
        self.roots[reg.index()].index()
    }
}

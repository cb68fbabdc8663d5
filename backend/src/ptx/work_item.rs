//! The work-item functions.

use quadrille_ir::{LaunchFacts, NdRange, Op, Query};

use super::Grid;
use super::assembler::{Class, Operand};
use super::function::Writer;

/// The most blocks that one grid has in each dimension.
const GRID_LIMITS: [u64; 3] = [i32::MAX as u64, 65535, 65535];

/// What a grid does not say about its launch.
pub struct LaunchRecord {
    offset: [u64; 3],
    groups: [u64; 3],
    /// The group that this grid's first block stands for.
    first_group: [u64; 3],
    dimensions: u32,
}

const OFFSET: usize = 0;
const GROUPS: usize = 3;
const FIRST_GROUP: usize = 6;
const DIMENSIONS: usize = 9;

impl LaunchRecord {
    pub const WORDS: usize = DIMENSIONS + 1;

    /// The grids that make up a launch, each with its size in blocks.
    pub fn cover(range: &NdRange) -> impl Iterator<Item = (Self, [u32; 3])> {
        let groups: [u64; 3] = std::array::from_fn(|axis| range.global[axis] / u64::from(range.local[axis]));
        let starts = move |axis: usize| (0..groups[axis]).step_by(GRID_LIMITS[axis] as usize);
        let firsts = starts(2).flat_map(move |z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])));
        firsts.map(move |first_group| {
            let size = std::array::from_fn(|axis| (groups[axis] - first_group[axis]).min(GRID_LIMITS[axis]) as u32);
            (Self { offset: range.offset, groups, first_group, dimensions: range.dimensions }, size)
        })
    }

    /// The kernel's last argument.
    pub fn to_words(&self) -> [u64; Self::WORDS] {
        let mut words = [self.dimensions.into(); Self::WORDS];
        for (start, field) in [(OFFSET, self.offset), (GROUPS, self.groups), (FIRST_GROUP, self.first_group)] {
            words[start..start + 3].copy_from_slice(&field);
        }
        words
    }
}

pub(super) fn fits_one_grid(range: &NdRange) -> bool {
    LaunchRecord::cover(range).nth(1).is_none()
}

pub(super) fn needs_record(op: Op, facts: &LaunchFacts, grid: Grid) -> bool {
    match op {
        Op::WorkDim => true,
        Op::Query(Query::LocalId | Query::LocalSize, _) => false,
        Op::Query(_, axis) => grid != Grid::Whole || facts.offset[usize::from(axis)].is_none(),
        _ => false,
    }
}

impl Writer<'_> {
    pub(super) fn work_dim(&mut self) -> Operand {
        self.code.low_word(self.record[DIMENSIONS])
    }

    pub(super) fn query(&mut self, query: Query, axis: usize) -> Operand {
        let (facts, is_whole) = (self.unit.facts, self.unit.grid == Grid::Whole);
        let fits_word = is_whole && facts.global_size[axis].is_some_and(|size| size <= u32::MAX.into());
        match query {
            Query::LocalId => self.wide_special("tid", axis),
            Query::LocalSize => self.wide_special("ntid", axis),
            Query::GroupId if is_whole => self.wide_special("ctaid", axis),
            Query::GroupId => {
                let block = self.wide_special("ctaid", axis);
                self.code.op("add.s64", Class::Double, &[block, self.record[FIRST_GROUP + axis]])
            }
            Query::NumGroups if is_whole => self.wide_special("nctaid", axis),
            Query::NumGroups => self.record[GROUPS + axis],
            Query::GlobalOffset => facts.offset[axis].map_or_else(|| self.record[OFFSET + axis], Operand::Immediate),
            Query::GlobalSize => {
                let factors = [Query::NumGroups, Query::LocalSize].map(|part| self.query(part, axis));
                self.code.op("mul.lo.s64", Class::Double, &factors)
            }
            Query::GlobalId => {
                let index = if fits_word {
                    let parts = ["ctaid", "ntid", "tid"].map(|name| self.special(name, axis));
                    let index = self.code.op("mad.lo.s32", Class::Word, &parts);
                    self.code.widen(index)
                } else {
                    let parts = [Query::GroupId, Query::LocalSize, Query::LocalId].map(|part| self.query(part, axis));
                    let start = self.code.op("mul.lo.s64", Class::Double, &parts[..2]);
                    self.code.op("add.s64", Class::Double, &[start, parts[2]])
                };
                match self.query(Query::GlobalOffset, axis) {
                    Operand::Immediate(0) => index,
                    offset => self.code.op("add.s64", Class::Double, &[index, offset]),
                }
            }
        }
    }

    /// What a special register would hold if each group were a block.
    fn special(&mut self, name: &str, axis: usize) -> Operand {
        let groups = self.unit.layout.packing.map(|packing| Operand::Immediate(packing.groups.into()));
        match (name, axis, groups, self.unit.facts.local_size[axis]) {
            ("ntid", _, _, Some(size)) => Operand::Immediate(size.into()),
            ("tid", 2, Some(_), _) => Operand::Immediate(0),
            ("ctaid" | "nctaid", 0, Some(groups), _) => {
                let own = if name == "ctaid" { self.register_of("tid", 2) } else { Operand::Immediate(0) };
                let block = self.register_of(name, 0);
                self.code.op("mad.lo.s32", Class::Word, &[block, groups, own])
            }
            _ => self.register_of(name, axis),
        }
    }

    pub(super) fn register_of(&mut self, name: &str, axis: usize) -> Operand {
        self.code.fetch("mov.u32", Class::Word, &format!("%{name}.{}", ["x", "y", "z"][axis]))
    }

    fn wide_special(&mut self, name: &str, axis: usize) -> Operand {
        let word = self.special(name, axis);
        self.code.widen(word)
    }
}

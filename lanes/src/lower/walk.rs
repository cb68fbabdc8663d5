//! The loop in which a runner works through its share of a launch.
//!
//! Tiles, or groups, are dealt to the teams in turn. A team's place is a number with one digit a dimension, and the
//! host gives it the count of teams in the same digits to add, so no runner divides.

use quadrille_ir::analysis::{LowBits, Shape};
use quadrille_ir::{ArgFact, Function, ParamKind, Query, Value};
use quadrille_mir::{Alu, Operand, Spread};

use super::{Item, Lowerer, Words, words_in};
use crate::abi::{BUFFER_ALIGNMENT, ContextWord, Parameter, ROW_BYTES};
use crate::analysed::Analysed;
use crate::emit::{FALSE, Factor, LANES, Span, TRUE, ZERO};
use crate::tiling::{Grouping, MAX_GROUP_SIZE, Tiling};
use crate::{Chip, Isa};
use Operand::Const;

pub(super) fn param_alignment(source: &Analysed, param: Value) -> u32 {
    let params = &source.module.functions[source.kernel].blocks[Function::ENTRY].params;
    let Some(index) = params.iter().position(|&own| own == param) else { return 1 };
    match (source.params[index], source.facts.arg(index)) {
        (ParamKind::Local { .. }, _) => ROW_BYTES,
        (ParamKind::Aggregate { .. }, _) | (ParamKind::Buffer, ArgFact::Memory { .. }) => BUFFER_ALIGNMENT,
        _ => 1,
    }
}

/// Whether every runner of a team starts at local id 0 along a dimension.
fn spans_group(source: &Analysed, tiling: &Tiling, dimension: usize) -> bool {
    source.facts.local_size[dimension].is_some_and(|size| size <= tiling.extent(dimension))
}

pub(super) fn id_shape(source: &Analysed, tiling: &Tiling, query: Query, dimension: usize) -> Shape {
    let facts = &source.facts;
    let mut low = match tiling.grouping {
        Grouping::Table if facts.local_size[dimension] == Some(1) => return Shape::UNIFORM,
        Grouping::Table => return Shape::VARYING,
        Grouping::Boxes if spans_group(source, tiling, dimension) => LowBits::exactly(0),
        _ => LowBits::multiple_of(tiling.extent(dimension)),
    };
    if query == Query::GlobalId {
        low = low.plus(facts.offset[dimension].map_or(LowBits::UNKNOWN, |offset| LowBits::exactly(offset as u32)));
        if tiling.grouping == Grouping::Boxes {
            low = low.plus(LowBits::multiple_of(facts.local_size[dimension].unwrap_or(1)));
        }
    }
    Shape {
        lane_step: Some((dimension == tiling.lane_dimension).into()),
        batch_step: Some(tiling.batch_step(dimension)),
        low,
        per_group: facts.local_size[dimension] == Some(1),
    }
}

impl<C: Chip> Lowerer<'_, '_, C> {
    pub(super) fn kernel(mut self) {
        let (tiling, facts) = (self.tiling, &self.source.facts);
        self.context = C::context(&mut self);
        let steps = [0, 1, 2].map(|dimension| tiling.known_walk_steps(dimension, facts));
        let moving: Vec<usize> = (0..3).filter(|&dimension| steps[dimension] != Some(1)).collect();
        let first = moving
            .iter()
            .map(|&d| ContextWord::FirstTile(d))
            .chain(tiling.is_skewed.then_some(ContextWord::FirstSkewed))
            .chain(self.source.arena.map(|_| ContextWord::Arena));
        let first = first.map(|word| (self.context_word(word), Spread::Uniform)).collect();

        let round = self.e.begin_loop(first);
        let mut place = [ZERO; 3];
        for (&dimension, &digit) in moving.iter().zip(&round.params) {
            let last = steps[dimension].map(|steps| steps.saturating_sub(1) * u64::from(tiling.walk_unit(dimension)));
            place[dimension] = self.e.assume_span(digit, Span::new(0, last.unwrap_or(i32::MAX as u64) as i64));
        }
        let skewed = tiling.is_skewed.then(|| self.e.assume_span(round.params[moving.len()], self.e.span(place[0])));
        let tile = [skewed.unwrap_or(place[0]), place[1], place[2]];
        (self.items, self.occupied) = (0..tiling.batches).map(|batch| self.batch_at(tile, batch)).unzip();
        self.active.masks.clone_from(&self.occupied);
        let teams = tiling.known_team_size(facts).map_or(1, |size| self.plan.max_teams(size).max(1));
        let tiles = steps.into_iter().try_fold(1u64, |tiles, steps| tiles.checked_mul(steps?));
        let rounds = tiles.map(|tiles| tiles.div_ceil(teams.into()));
        let arena = self.source.arena.zip(round.params.last());
        let next_arena = arena.map(|(arena, &address)| self.take_arena(arena, address, teams, rounds));
        self.show_masks();
        self.bind_arguments();
        self.region(&self.body.tree);
        self.e.origin = 0;
        self.end_group();

        let (mut next, again) = self.advance(&moving, place, skewed, steps);
        next.extend(next_arena);
        self.end_walk(round, again, &next, rounds);

        C::finish(&mut self);
        self.program.findings.overdraft = self.e.bill().overdraft(&C::Isa::TARIFF);
        self.program.add_function(self.e, Vec::new(), true);
    }

    /// The team's next place, and whether it is still within the launch.
    fn advance(
        &mut self,
        moving: &[usize],
        place: [Operand; 3],
        skewed: Option<Operand>,
        steps: [Option<u64>; 3],
    ) -> (Vec<Operand>, Operand) {
        let (mut next, mut next_skewed, mut within) = (Vec::new(), None, TRUE);
        for (index, &dimension) in moving.iter().enumerate() {
            let unit = self.tiling.walk_unit(dimension);
            let limit = match steps[dimension] {
                Some(steps) => Const((steps as u32).wrapping_mul(unit)),
                None => self.program.parameter(Parameter::TileLimit(dimension as u8)),
            };
            let step = self.program.parameter(Parameter::TileStep(dimension as u8));
            let moved = self.e.add(place[dimension], step);
            let carried = self.e.add_const(moved, self.tiling.walk_stride(dimension));
            let digit = self.e.select(within, moved, carried);
            within = self.e.less(digit, limit, false);
            let wrapped = self.e.sub(digit, limit);
            next.push(if index + 1 == moving.len() { digit } else { self.e.select(within, digit, wrapped) });
            if let (0, Some(skewed)) = (dimension, skewed) {
                let step = self.program.parameter(Parameter::SkewedStep);
                let moved = self.e.add(skewed, step);
                let shifted = self.e.add_const(moved, unit);
                let moved = self.e.select(within, moved, shifted);
                let wrapped = self.e.sub(moved, limit);
                next_skewed = Some(self.e.unsigned_extreme(moved, wrapped, true));
            }
        }
        next.extend(next_skewed);
        (next, if moving.is_empty() { FALSE } else { within })
    }

    /// The work-items of a batch, and the mask of the lanes that hold one.
    fn batch_at(&mut self, place: [Operand; 3], batch: u32) -> (Item, Operand) {
        let (local_id, occupied) = match self.tiling.grouping {
            Grouping::Free => self.box_at(place, batch, Query::GlobalSize),
            Grouping::Boxes => {
                let corner = [0, 1, 2].map(|dimension| self.member_corner(dimension));
                self.box_at(corner, batch, Query::LocalSize)
            }
            Grouping::Table => self.ids_from_table(batch),
        };
        let global_id = [0, 1, 2].map(|dimension| {
            let mut first = self.launch_query(Query::GlobalOffset, dimension);
            if self.tiling.grouping != Grouping::Free {
                let size = Factor { word: self.launch_query(Query::LocalSize, dimension), max: MAX_GROUP_SIZE };
                let group_start = self.e.multiply(place[dimension], size);
                first = self.e.add(first, group_start);
            }
            self.e.add_offsets(first, local_id[dimension])
        });
        let (base, lane) = (self.context_word(ContextWord::PrivateBase), self.item_lane());
        let column = self.e.alu_const(Alu::Shl, lane, 2);
        let first_batch = self.e.add(base, column);
        let private_base = self.e.add_const(first_batch, self.source.private_bytes.wrapping_mul(batch * LANES));
        (Item { global_id, local_id, group_id: place, private_base }, occupied)
    }

    fn member_corner(&mut self, dimension: usize) -> Operand {
        if spans_group(self.source, &self.tiling, dimension) {
            return ZERO;
        }
        let corner = self.context_word(ContextWord::Member(dimension));
        self.e.assume_span(corner, Span::up_to(MAX_GROUP_SIZE - 1))
    }

    /// The ids of a batch in the tile with a given corner, and where they are below the sizes that `bound` asks for.
    fn box_at(&mut self, corner: [Operand; 3], batch: u32, bound: Query) -> ([Operand; 3], Operand) {
        let tiling = self.tiling;
        let mut occupied = TRUE;
        let ids = [0, 1, 2].map(|dimension| {
            let lane = if dimension == tiling.lane_dimension { self.item_lane() } else { ZERO };
            let first_batch = self.e.add(corner[dimension], lane);
            let id = self.e.add_const(first_batch, batch * tiling.batch_step(dimension));
            let size = self.launch_query(bound, dimension);
            let extent = tiling.extent(dimension);
            if extent > 1 && !matches!(size, Const(size) if size % extent == 0) {
                let inside = self.e.less(id, size, false);
                occupied = self.e.and(occupied, inside);
            }
            id
        });
        (ids, occupied)
    }

    fn ids_from_table(&mut self, batch: u32) -> ([Operand; 3], Operand) {
        let context = self.context;
        let entry = self.e.at_entry(|e| {
            let column = e.alu_const(Alu::Shl, Operand::Lane, 2);
            let first_batch = e.add(context, column);
            let address = e.add_const(first_batch, ContextWord::LocalIds(batch).offset());
            e.load_constant(address)
        });
        self.e.assume_spread(entry, self.item_spread());
        let sizes = self.source.facts.local_size;
        if let ([Some(x), Some(y), Some(z)], false) = (sizes, self.has_teammates()) {
            let lanes = self.tiling.lanes;
            let entries =
                std::array::from_fn(|lane| Tiling::table_entry(batch * lanes + lane as u32 % lanes, [x, y, z]));
            self.e.assume_lane_values(entry, entries);
        }
        let ids = [0, 1, 2].map(|d| if sizes[d] == Some(1) { ZERO } else { self.e.unary(Alu::Byte(d as u8), entry) });
        let tile = self.tiling.lanes * self.tiling.batches;
        let is_full = sizes.into_iter().product::<Option<u32>>().is_some_and(|size| size % tile == 0);
        (ids, if is_full { TRUE } else { self.e.less(Const(u32::MAX), entry, true) })
    }

    fn bind_arguments(&mut self) {
        for (arg, &param) in (0..).zip(&self.function.blocks[Function::ENTRY].params) {
            let ty = self.function.type_of(param);
            let bytes = ty.element().bytes(32).min(4);
            let words: Words = (0..words_in(ty) as u32)
                .map(|index| match self.source.params[arg as usize] {
                    ParamKind::Value => Parameter::ArgBytes { arg, offset: index * bytes, bytes },
                    _ => Parameter::ArgPointer(arg),
                })
                .map(|parameter| self.program.parameter(parameter))
                .collect();
            self.bind(param, vec![words]);
        }
    }
}

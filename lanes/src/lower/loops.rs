//! Loops. A divergent one goes round under a shrinking mask until its last work-item has left.

use quadrille_ir::analysis::Shape;
use quadrille_ir::structured::Region;
use quadrille_ir::{Block, Op, Value};
use quadrille_mir::{Operand, Spread};

use super::unroll::Loop;
use super::{Lowerer, Words, words_in};
use crate::Chip;
use crate::emit::Span;

/// Where a divergent loop keeps a value for the lanes that have left.
enum Keeper {
    /// In the parameter that the value is passed to anyway.
    Param(usize),
    Own,
}

impl<C: Chip> Lowerer<'_, '_, C> {
    fn keepers(&self, params: &[Value], body: &Region) -> Vec<(Value, Keeper)> {
        let varies = |shape: Shape| shape.lane_step.is_none() && self.distinct_batches(shape) == self.batches();
        let passed_to: rustc_hash::FxHashMap<Value, usize> =
            body.results.iter().copied().zip(0..).filter(|&(_, index)| varies(self.shape(params[index]))).collect();
        let keeper = |value| passed_to.get(value).map_or(Keeper::Own, |&index| Keeper::Param(index));
        self.uniformity.live_out(body).iter().map(|value| (*value, keeper(value))).collect()
    }

    /// Gives a value of a divergent loop the words that each work-item left it with.
    pub(super) fn escape(&mut self, value: Value, words: Vec<Words>) {
        self.escaped.insert(value);
        self.words[value] = words;
    }

    pub(super) fn repeat(&mut self, own: Loop, header: Option<Block>) {
        let Loop { params, initial, body, repeat } = own;
        // An enclosing loop may be unrolled.
        self.uniformity.live_out(body).iter().for_each(|&value| _ = self.escaped.remove(value));
        if self.try_unroll(own) {
            return;
        }
        let shape = self.uniformity.repeat(body);
        let diverges = !shape.is_uniform();
        self.program.findings.has_divergent_loop |= diverges;
        let keepers = if diverges { self.keepers(params, body) } else { Vec::new() };
        let outer = self.active.clone();
        self.active.whole_group &= shape.per_group;

        let mut carried = Vec::new();
        for (&param, &value) in params.iter().zip(initial) {
            let spread = self.spread_of(self.shape(param));
            carried.extend(self.passed(value, param).into_iter().flatten().map(|word| (word, spread)));
        }
        if diverges {
            let own = keepers.iter().filter(|(_, keeper)| matches!(keeper, Keeper::Own));
            let kept_words =
                self.batches() * own.map(|&(value, _)| words_in(self.function.type_of(value))).sum::<usize>();
            let words = outer.masks.iter().copied().chain(std::iter::repeat_n(Operand::UNDEFINED, kept_words));
            carried.extend(words.map(|word| (word, self.item_spread())));
        }
        let entering: Vec<Operand> = carried.iter().map(|word| word.0).collect();
        let round = self.e.begin_loop(carried);
        let mut bound = round.params.clone().into_iter();
        self.bind_all(params, &mut bound);
        params.iter().for_each(|&param| self.bound_counter(param));
        if diverges {
            self.active.masks = bound.by_ref().take(self.batches()).collect();
            self.active.scope = self.blends.open_scope();
            self.show_masks();
        }
        let olds: Vec<Vec<Words>> = (keepers.iter())
            .map(|&(value, ref keeper)| match *keeper {
                Keeper::Param(index) => self.all_words(params[index]),
                Keeper::Own => self.take_words(value, self.batches(), &mut bound),
            })
            .collect();
        self.plan_blends(body, keepers.iter().map(|keeper| keeper.0).zip(olds.clone()).collect());

        self.region(body);

        let masks = self.active.masks.clone();
        let mut next: Vec<Vec<Words>> =
            body.results.iter().zip(params).map(|(&value, &param)| self.passed(value, param)).collect();
        let mut own_words = Vec::new();
        let mut escaping = Vec::new();
        for ((value, keeper), old) in keepers.into_iter().zip(olds) {
            let kept = self.blend(value, &old, false);
            match keeper {
                Keeper::Param(index) => next[index].clone_from(&kept),
                Keeper::Own => own_words.extend(kept.iter().flatten()),
            }
            escaping.push((value, kept));
        }
        let mut next: Vec<Operand> = next.into_iter().flatten().flatten().collect();
        let mut again = self.word(repeat, 0);
        if diverges {
            let staying: Vec<Operand> =
                masks.iter().enumerate().map(|(batch, &mask)| self.e.and(mask, self.word(repeat, batch))).collect();
            again = self.e.any_of(&staying);
            next.extend(staying.into_iter().chain(own_words));
        }
        for (index, batch) in self.batches_of_words(params).into_iter().enumerate() {
            self.blends.record_loop(batch, round.params[index], [entering[index], next[index]], outer.scope);
        }
        let trips = header.and_then(|header| self.body.ranges.max_trip_count(header));
        self.end_round(round, again, &next, trips, !diverges && self.is_counted(own));

        self.active = outer;
        escaping.into_iter().for_each(|(value, kept)| self.escape(value, kept));
    }

    /// Whether a loop looks as if it ran all the rounds that it may: from a constant to a constant.
    fn is_counted(&self, Loop { initial, repeat, .. }: Loop) -> bool {
        let has_constant = |values: &[Value]| values.iter().any(|&value| self.function.as_constant(value).is_some());
        let test = &self.function.values[repeat];
        matches!(test.op, Op::Compare(_)) && has_constant(&test.args) && has_constant(initial)
    }

    /// Some work-item runs every round, so its bounds on a uniform parameter hold in all lanes.
    fn bound_counter(&mut self, param: Value) {
        let word = self.word(param, 0);
        if self.shape(param).is_uniform() && self.function.type_of(param) == quadrille_ir::Type::I32 {
            let range = self.body.ranges.of(param);
            debug_assert_eq!(self.e.spread(word), Spread::Uniform);
            self.e.assume_span(word, Span::new(range.min, range.max));
        }
    }
}

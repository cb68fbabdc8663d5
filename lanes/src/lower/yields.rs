//! Where the fuel is checked: in each round of a loop that may be long, and now and then in code without one.

use quadrille_mir::Operand;

use super::Lowerer;
use crate::Chip;
use crate::emit::{FALSE, Fork, OpenLoop, Quantifier, ZERO};
use crate::fuel::TANK;

/// However little fuel there is, checks are this far apart in code without loops.
pub const LEAST_UNCHECKED: u64 = 10_000;
/// How many times a loop's share of the fuel a whole launch may use if it has no other checks.
const LAUNCH_SHARES: u64 = 6;

impl<C: Chip> Lowerer<'_, '_, C> {
    /// Starts an arm that yields, which runs if the mask holds.
    pub(crate) fn begin_yield(&mut self, mask: Operand) -> Fork {
        let mut fork = self.e.begin_rare(mask);
        fork.yields = true;
        fork
    }

    fn begin_if_empty(&mut self) -> Fork {
        let is_empty = self.e.less(self.e.clock.fuel, Operand::Const(1), true);
        self.begin_yield(is_empty)
    }

    fn refuel(&mut self) {
        self.stop_team();
        self.e.clock.fuel = TANK;
    }

    pub fn check_fuel_if_due(&mut self) {
        if self.e.unchecked() > self.program.policy.unchecked.max(LEAST_UNCHECKED) {
            self.e.pay_so_far(self.active.whole_group);
            let empty = self.begin_if_empty();
            self.refuel();
            self.e.end_if(empty, &[]);
        }
    }

    /// The rounds of the innermost loop, if they take at most `limit` together.
    fn short_trips(&self, again: Operand, trips: Option<u64>, limit: u64) -> Option<u64> {
        if again == FALSE { Some(1) } else { trips.filter(|&trips| self.e.unchecked_in(trips) <= limit) }
    }

    /// Goes round again if there is fuel, and starts the arm for when there is none.
    fn repeat_with_fuel(&mut self, open: &OpenLoop, again: Operand, next: &[Operand]) -> Fork {
        self.e.pay_round(self.active.whole_group);
        let has_fuel = self.e.less(ZERO, self.e.clock.fuel, true);
        let both = self.e.and(again, has_fuel);
        self.e.repeat_if(open, both, next);
        self.begin_if_empty()
    }

    /// Ends a loop that goes round while `again` holds in any lane: at most `trips` times, or about so many if
    /// `is_counted`.
    pub(super) fn end_round(
        &mut self,
        open: OpenLoop,
        again: Operand,
        next: &[Operand],
        trips: Option<u64>,
        is_counted: bool,
    ) {
        let short = self.short_trips(again, trips, self.program.policy.unchecked);
        if let Some(trips) = short {
            if !is_counted {
                self.e.pay_if_dear(trips.saturating_sub(1), self.active.whole_group, false);
            }
            self.e.repeat_if(&open, again, next);
        } else {
            // The last round yields too, or a run of loops that each go round once would never.
            let empty = self.repeat_with_fuel(&open, again, next);
            self.refuel();
            self.e.repeat_if(&open, again, next);
            self.e.end_if(empty, &[]);
        }
        self.e.end_loop(open, short.unwrap_or(1));
    }

    /// Ends a loop of the chip's, which may be long, and which each runner of a team runs for itself.
    pub fn end_own_round(&mut self, open: OpenLoop, again: Operand, next: &[Operand]) {
        let whole_group = std::mem::replace(&mut self.active.whole_group, false);
        self.end_round(open, again, next, None, false);
        self.active.whole_group = whole_group;
    }

    /// Ends the loop over a team's tiles. After the last one there is nobody left to yield with.
    pub(super) fn end_walk(&mut self, open: OpenLoop, again: Operand, next: &[Operand], trips: Option<u64>) {
        let shares = if self.program.findings.yields { 1 } else { LAUNCH_SHARES };
        let short = self.short_trips(again, trips, shares * self.program.policy.unchecked);
        if short.is_some() {
            self.e.repeat_if(&open, again, next);
        } else {
            let empty = self.repeat_with_fuel(&open, again, next);
            let unfinished = self.e.begin_if(again, Quantifier::Any);
            self.refuel();
            self.e.end_by_repeating(unfinished, &open, next);
            self.e.end_if(empty, &[]);
        }
        self.e.end_loop(open, short.unwrap_or(1));
    }
}

//! Barriers, faults, and how a team yields.
//!
//! A runner that runs out of fuel saves itself and ends. The other runners of its team must end too, or they would wait for
//! it at a barrier. If they all make the same payments, they run out together.
//! Otherwise it writes the number of the next barrier, its epoch, into the team's first control word and goes to that
//! barrier; after every barrier, each runner looks whether that word names it. The second control word likewise names
//! the barrier at the end of a group, which nobody should meet from inside the kernel.

use quadrille_mir::Operand;

use super::Lowerer;
use crate::Chip;
use crate::abi::{FaultCode, FaultKind};
use crate::emit::FALSE;

const STOP_WORD: u32 = 0;
const END_WORD: u32 = 1;

impl<C: Chip> Lowerer<'_, '_, C> {
    /// Whether other runners may work on the same group.
    pub fn has_teammates(&self) -> bool {
        self.tiling.known_team_size(&self.source.facts) != Some(1)
    }

    fn call_yield(&mut self) {
        self.program.findings.yields = true;
        C::suspend(self);
    }

    /// Yields along with the rest of the team.
    pub(crate) fn stop_team(&mut self) {
        if self.plan.checks_barriers() {
            C::write_control(self, STOP_WORD, self.e.clock.epoch);
            C::meet(self);
            self.e.clock.epoch = self.e.add_const(self.e.clock.epoch, 1);
        }
        self.call_yield();
    }

    /// Waits for the team. `kind` says where in the kernel the barrier is.
    fn meet_team(&mut self, kind: Meeting) {
        if !self.plan.checks_barriers() {
            return C::meet(self);
        }
        let open = self.e.begin_loop(Vec::new());
        let epoch = self.e.clock.epoch;
        if kind == Meeting::End {
            C::write_control(self, END_WORD, epoch);
        }
        C::meet(self);
        self.e.clock.epoch = self.e.add_const(epoch, 1);
        let control = C::read_controls(self);

        let stopped = self.e.equal(control[STOP_WORD as usize], epoch);
        let fork = self.begin_yield(stopped);
        self.call_yield();
        self.e.end_by_repeating(fork, &open, &[]);
        if kind == Meeting::Inside {
            let abandoned = self.e.equal(control[END_WORD as usize], epoch);
            let fork = self.begin_yield(abandoned);
            self.report(FaultKind::DivergentBarrier);
            // The host resumes no launch that has a fault.
            self.stop_team();
            self.e.end_if(fork, &[]);
        }
        self.e.end_loop(open, 1);
    }

    pub(super) fn barrier(&mut self) {
        self.program.findings.needs_barrier_checks |= self.has_teammates() && !self.active.whole_group;
        if self.active.masks != self.occupied {
            let absent: Vec<Operand> = (0..self.batches())
                .map(|batch| {
                    let idle = self.e.not(self.active.masks[batch]);
                    self.e.and(self.occupied[batch], idle)
                })
                .collect();
            self.report_if(&absent, FaultKind::DivergentBarrier);
        }
        if self.has_teammates() {
            C::forget_memory(self);
            C::publish(self);
            self.meet_team(Meeting::Inside);
        } else if self.source.arena.is_some() {
            // Cached loads must not start before the stores have ended.
            C::meet(self);
        }
    }

    /// Keeps a runner from starting on the next group's local memory while another still reads this one's.
    pub(super) fn end_group(&mut self) {
        if self.has_teammates() && (self.plan.checks_barriers() || self.source.local_bytes() != Some(0)) {
            self.meet_team(Meeting::End);
            if self.plan.checks_barriers() {
                // One that met the end from inside stops the team here.
                self.meet_team(Meeting::AfterEnd);
            }
        }
    }

    fn report(&mut self, kind: FaultKind) {
        let code = Operand::Const(FaultCode(kind, self.e.origin).encode());
        self.program.findings.reports_faults = true;
        C::record_fault(self, code);
        // What was loaded could cause other faults, whose records would replace this one.
        if kind == FaultKind::StrayLoad {
            C::abandon(self);
        }
    }

    /// Records a fault if any of the masks holds in any lane.
    pub fn report_if(&mut self, masks: &[Operand], kind: FaultKind) {
        let anyone = self.e.any_of(masks);
        if anyone != FALSE {
            let fork = self.e.begin_rare(anyone);
            self.report(kind);
            self.e.end_if(fork, &[]);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Meeting {
    Inside,
    End,
    AfterEnd,
}

//! Barriers, faults, and how a team yields.
//!
//! A QPU that runs out of fuel saves itself and ends. The other QPUs of its team must end too, or they would wait for
//! it at a barrier. If they all make the same payments, they run out together.
//! Otherwise it writes the number of the next barrier, its epoch, into the team's first control row and goes to that
//! barrier; after every barrier, each QPU looks whether that row names it. The second control row likewise names
//! the barrier at the end of a group, which nobody should meet from inside the kernel.

use quadrille_regalloc::mir::{Op, Operand, Spread};

use super::Lowerer;
use crate::qpu::abi::{ContextWord, FaultCode, FaultKind};
use crate::qpu::emit::FALSE;
use crate::qpu::memory::{Routine, rows};

const STOP_ROW: u32 = 0;
const END_ROW: u32 = 1;

impl Lowerer<'_, '_> {
    /// Whether other QPUs may work on the same group.
    pub fn has_teammates(&self) -> bool {
        self.plan.tiling.known_team_size(&self.source.facts) != Some(1)
    }

    fn call_yield(&mut self) {
        self.program.findings.yields = true;
        let routine = self.rare_context_word(ContextWord::YieldRoutine);
        self.e.effect(Op::CallRoutine(routine));
    }

    fn write_control(&mut self, row: u32, epoch: Operand) {
        let first = self.context_word(ContextWord::ControlRow);
        let row = self.e.add_const(first, row);
        self.e.effect(Op::MutexAcquire);
        rows::write(&mut self.e, row, &[epoch]);
        rows::publish(&mut self.e, row);
        self.e.effect(Op::MutexRelease);
    }

    /// Yields along with the rest of the team.
    pub(super) fn stop_team(&mut self) {
        if self.plan.checks_barriers {
            self.write_control(STOP_ROW, self.e.clock.epoch);
            self.meet();
            self.e.clock.epoch = self.e.add_const(self.e.clock.epoch, 1);
        }
        self.call_yield();
    }

    fn meet(&mut self) {
        let routine = self.context_word(ContextWord::BarrierRoutine);
        self.e.effect(Op::CallRoutine(routine));
    }

    /// Waits for the team. `kind` says where in the kernel the barrier is.
    fn meet_team(&mut self, kind: Meeting) {
        if !self.plan.checks_barriers {
            return self.meet();
        }
        let open = self.e.begin_loop(Vec::new());
        let epoch = self.e.clock.epoch;
        if kind == Meeting::End {
            self.write_control(END_ROW, epoch);
        }
        self.meet();
        self.e.clock.epoch = self.e.add_const(epoch, 1);
        let first = self.context_word(ContextWord::ControlRow);
        let control =
            rows::locked_if(&mut self.e, self.plan.locks_shared_reads(), |e| rows::read(e, first, 2, Spread::Uniform));

        let stopped = self.e.equal(control[STOP_ROW as usize], epoch);
        let fork = self.begin_yield(stopped);
        self.call_yield();
        self.e.end_by_repeating(fork, &open, &[]);
        if kind == Meeting::Inside {
            let abandoned = self.e.equal(control[END_ROW as usize], epoch);
            let fork = self.begin_yield(abandoned);
            self.report(FaultKind::DivergentBarrier);
            // The host resumes no launch that has a fault.
            self.stop_team();
            self.e.end_if(fork, &[]);
        }
        self.e.end_loop(open, 1);
    }

    pub(super) fn fence(&mut self) {
        self.row_cache.clear();
        self.e.effect(Op::DmaStoreWait);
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
            self.row_cache.clear();
            if self.plan.local_rows > 0 {
                let row = self.context_word(ContextWord::LocalBase);
                rows::publish(&mut self.e, row);
            } else if let Some(resident) = self.plan.residents.first() {
                rows::publish(&mut self.e, Operand::Const(resident.first_row));
            }
            self.meet_team(Meeting::Inside);
        }
    }

    /// Keeps a QPU from starting on the next group's local memory while another still reads this one's.
    pub(super) fn end_group(&mut self) {
        if self.has_teammates() && (self.plan.checks_barriers || self.source.local_bytes() != Some(0)) {
            self.meet_team(Meeting::End);
            if self.plan.checks_barriers {
                // One that met the end from inside stops the team here.
                self.meet_team(Meeting::AfterEnd);
            }
        }
    }

    fn report(&mut self, kind: FaultKind) {
        let code = Operand::Const(FaultCode(kind, self.e.origin).encode());
        let staging = self.context_word(ContextWord::StagingRow);
        self.call_routine(Routine::Fault, &[self.context, staging, code]);
        // What was loaded could cause other faults, whose records would replace this one.
        if kind == FaultKind::StrayLoad {
            self.finish();
        }
    }

    /// Ends the QPU's program.
    pub(super) fn finish(&mut self) {
        let routine = self.rare_context_word(ContextWord::FinishRoutine);
        self.e.effect(Op::CallRoutine(routine));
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

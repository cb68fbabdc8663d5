//! IEEE sums and products in straight-line code: [inline](super::speculation), or [as calls](super::outlining).

use quadrille_ir::Value;

use super::chip::Lowerer;
use super::outlining::{Outlining, pays};
use super::plan::Plan;
use super::speculation::Speculation;

pub enum Run {
    Inline(Speculation),
    Outlined(Outlining),
}

impl quadrille_lanes::Run<Plan> for Run {
    fn new(l: &Lowerer, values: &[Value]) -> Self {
        if pays(l, values) { Self::Outlined(Outlining::default()) } else { Self::Inline(Speculation::default()) }
    }

    fn admit(&mut self, l: &mut Lowerer, value: Value, more_follow: bool) -> bool {
        match self {
            Self::Inline(run) => run.admit(l, value, more_follow),
            Self::Outlined(run) => run.admit(l, value, more_follow),
        }
    }

    fn add(&mut self, l: &mut Lowerer, value: Value, batch: usize) {
        match self {
            Self::Inline(run) => run.speculate(l, value, batch),
            Self::Outlined(run) => run.hold(l, value, batch),
        }
    }

    fn end(self, l: &mut Lowerer) {
        match self {
            Self::Inline(mut run) => run.confirm(l),
            Self::Outlined(mut run) => run.emit(l),
        }
    }
}

pub(super) fn charged_to_rounding<T>(l: &mut Lowerer, emit: impl FnOnce(&mut Lowerer) -> T) -> T {
    let origin = l.e.origin;
    l.e.origin = l.program.rounding_site(origin);
    let result = emit(l);
    l.e.origin = origin;
    result
}

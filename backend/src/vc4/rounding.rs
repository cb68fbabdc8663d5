//! IEEE sums and products in straight-line code: [inline](super::speculation), or [as calls](super::outlining).

use quadrille_ir::Value;

use super::chip::Lowerer;
use super::outlining::{Outlining, is_outlined};
use super::plan::Plan;
use super::speculation::Speculation;

/// Straight-line code lies in one loop, so only one of the two is ever used.
#[derive(Default)]
pub struct Run {
    inline: Speculation,
    outlined: Outlining,
}

impl quadrille_lanes::Run<Plan> for Run {
    fn admit(&mut self, l: &mut Lowerer, value: Value, more_follow: bool) -> bool {
        if is_outlined(l, value) {
            self.outlined.admit(l, value, more_follow)
        } else {
            self.inline.admit(l, value, more_follow)
        }
    }

    fn add(&mut self, l: &mut Lowerer, value: Value, batch: usize) {
        if is_outlined(l, value) { self.outlined.hold(l, value, batch) } else { self.inline.speculate(l, value, batch) }
    }

    fn end(&mut self, l: &mut Lowerer) {
        self.outlined.emit(l);
        self.inline.confirm(l);
    }
}

pub(super) fn charged_to_rounding<T>(l: &mut Lowerer, emit: impl FnOnce(&mut Lowerer) -> T) -> T {
    let origin = l.e.origin;
    l.e.origin = l.program.rounding_site(origin);
    let result = emit(l);
    l.e.origin = origin;
    result
}

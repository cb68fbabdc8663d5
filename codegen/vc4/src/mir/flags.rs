//! Conditions in the chip's own terms. It has one set of flags, and a test can run only where an earlier one passed.

use quadrille_mir::{Alu, Condition, Operand, Relation, Test};
use quadrille_qpu_asm::Flag;
use smallvec::SmallVec;

use Operand::Const;

/// An operation that is run for its flags.
type Step = (Alu, [Operand; 2]);

/// Holds in the lanes where every step leaves `flag` equal to `set`.
pub struct Chain {
    pub steps: SmallVec<[Step; 2]>,
    pub flag: Flag,
    pub set: bool,
}

/// The step that sets a flag just where the test's relation holds.
fn step(test: &Test) -> Option<(Step, Flag)> {
    let [a, b] = test.inputs;
    Some(match test.relation {
        Relation::Mask => ((Alu::Add, [a, a]), Flag::Carry),
        Relation::Equal if b == Const(0) => ((Alu::Move, [a, a]), Flag::Zero),
        Relation::Equal => ((Alu::Xor, [a, b]), Flag::Zero),
        Relation::SignedLess => ((Alu::Max, [b, a]), Flag::Carry),
        Relation::UnsignedLess => ((Alu::Sub, [a, b]), Flag::Carry),
        Relation::Carries => ((Alu::Add, [a, b]), Flag::Carry),
        Relation::Odd => ((Alu::Shr, [a, Const(1)]), Flag::Carry),
        Relation::Zero(alu) => ((alu, [a, b]), Flag::Zero),
        Relation::Negative(alu) => ((alu, [a, b]), Flag::Negative),
        Relation::FlushedLess => ((Alu::FMax, [b, a]), Flag::Carry),
        Relation::MagnitudeLess => ((Alu::FMaxAbs, [b, a]), Flag::Carry),
        Relation::FloatEqual | Relation::FloatLess | Relation::FloatAtMost => return None,
    })
}

/// A step that leaves `flag` equal to `set` just where the test passes.
fn restated(test: &Test, flag: Flag, set: bool) -> Option<Step> {
    let (usual, own_flag) = step(test)?;
    let moved = |bound: u32, by: i32| (bound as i32).checked_add(by).map(|bound| Const(bound as u32));
    Some(match (test.relation, test.inputs, flag, set == test.holds) {
        (.., true) if flag == own_flag => usual,
        (Relation::Mask, [mask, _], Flag::Carry, _) => (Alu::Sub, [mask, Const(1)]),
        (Relation::Mask, [mask, _], Flag::Zero, true) | (Relation::Mask, [mask, _], Flag::Negative, false) => {
            (Alu::Not, [mask; 2])
        }
        (Relation::Mask, [mask, _], ..) => (Alu::Move, [mask; 2]),
        (Relation::SignedLess, [Const(0), _], Flag::Zero, false) => usual,
        // `bound < word` fails exactly when `word < bound + 1` holds.
        (Relation::SignedLess, [Const(bound), word], Flag::Carry, _) => (Alu::Max, [moved(bound, 1)?, word]),
        (Relation::SignedLess, [word, Const(bound)], Flag::Carry, _) => (Alu::Max, [word, moved(bound, -1)?]),
        _ => return None,
    })
}

impl Chain {
    /// `None` if the tests have no flag in common. A mask suits any, so the others choose, the latest first.
    pub fn of(condition: &Condition) -> Option<Self> {
        let models = condition.tests.iter().rev().filter(|test| test.relation != Relation::Mask);
        models.chain(condition.tests.first()).find_map(|model| {
            let (flag, set) = (step(model)?.1, model.holds);
            let steps = condition.tests.iter().map(|test| restated(test, flag, set)).collect::<Option<_>>()?;
            Some(Self { steps, flag, set })
        })
    }
}

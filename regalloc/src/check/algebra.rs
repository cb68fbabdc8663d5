//! The ways in which code may differ from its machine IR and still compute the same.

use quadrille_mir::{Alu, Relation, Spread};
use smallvec::{SmallVec, smallvec};

use super::terms::{Args, Op, Term, Terms};

const SIGN: u32 = 1 << 31;

/// The operand that can stand for the whole.
pub fn identity(terms: &Terms, op: Op, args: &[Term]) -> Option<Term> {
    use Alu::*;
    let is = |term: Term, word: u32| terms.constant_of(term) == Some(word);
    let is_undefined = |term: Term| terms.op(terms.root(term)) == Op::Undefined;
    let is_multiple = |term: Term, of: u32| terms.constant_of(term).is_some_and(|word| word.is_multiple_of(of));
    match (op, args) {
        (Op::Alu(Add | Sub | Or | OrBytes | Xor), &[a, b]) if is(b, 0) => Some(a),
        (Op::Alu(Add | Or | OrBytes | Xor), &[a, b]) if is(a, 0) => Some(b),
        (Op::Alu(Shl | Shr | Asr | Ror), &[a, b]) if is_multiple(b, 32) => Some(a),
        (Op::Alu(And | AndBytes | Or | OrBytes | V8Min | V8Max), &[a, b]) if terms.root(a) == terms.root(b) => Some(a),
        (Op::Select, &[_, a, b]) if is_undefined(a) => Some(b),
        (Op::Select, &[_, a, b]) if is_undefined(b) || terms.root(a) == terms.root(b) => Some(a),
        (Op::Rotate, &[value, by]) if is_multiple(by, 16) => Some(value),
        (Op::Rotate | Op::Broadcast, &[value, ..]) if terms.spread(value) == Spread::Uniform => Some(value),
        _ => None,
    }
}

pub fn commutes(op: Op) -> bool {
    use Alu::*;
    match op {
        Op::Alu(op) => {
            matches!(op, Add | Mul | Mul24 | And | Or | Xor | Min | Max | UMin | UMax | V8Min | V8Max | V8AddSat)
                || matches!(op, FAdd | FMul | FMin | FMax)
        }
        Op::Holds(relation) => matches!(relation, Relation::Carries | Relation::FloatEqual),
        _ => op == Op::Both,
    }
}

/// The term, and others of the same value that begin with another operation or have other operands.
pub fn forms(terms: &mut Terms, term: Term) -> SmallVec<[Term; 8]> {
    let (op, args) = terms.parts(term);
    let mut forms = smallvec![term];
    match (op, &Args::from(args)[..]) {
        (Op::Alu(op), &[a, b]) => arithmetic(terms, op, [a, b], &mut forms),
        (Op::Alu(op), &[word]) => forms.extend(by_shifts(terms, op, word)),
        (Op::Holds(relation), args) => comparison(terms, relation, [args[0], args[args.len() - 1]], &mut forms),
        (Op::Not, &[predicate]) => {
            forms = self::forms(terms, predicate).into_iter().map(|form| terms.not(form)).collect();
        }
        (Op::Select, &[predicate, if_true, if_false]) => {
            let opposite = terms.not(predicate);
            forms.push(terms.make(Op::Select, &[opposite, if_false, if_true]));
        }
        (Op::Rotate, &[value, by]) => {
            let by = terms.make(Op::Broadcast, &[by]);
            forms.push(terms.make(Op::Rotate, &[value, by]));
        }
        _ => {}
    }
    forms
}

fn arithmetic(terms: &mut Terms, op: Alu, [a, b]: [Term; 2], forms: &mut SmallVec<[Term; 8]>) {
    use Alu::*;
    let has_whole_bytes = |term: &Term| {
        terms.constant_of(*term).is_some_and(|word| word.to_le_bytes().iter().all(|&byte| byte == 0 || byte == 0xff))
    };
    let others: &[Alu] = match op {
        AndBytes => &[And, V8Min],
        OrBytes => &[Or, V8Max],
        And if [a, b].iter().any(has_whole_bytes) => &[V8Min],
        Or if [a, b].iter().any(has_whole_bytes) => &[V8Max],
        FMax if terms.root(a) == terms.root(b) => &[FMin],
        _ => &[],
    };
    forms.extend(others.iter().map(|&other| terms.alu(other, a, b)));

    let orders = [[a, b], [b, a]].into_iter().take(if commutes(Op::Alu(op)) { 2 } else { 1 });
    for [value, constant] in orders {
        let (opposite, word) = match (op, terms.constant_of(constant)) {
            (Add, Some(word)) => (Sub, word.wrapping_neg()),
            (Sub, Some(word)) => (Add, word.wrapping_neg()),
            (FAdd, Some(word)) => (FSub, word ^ SIGN),
            (FSub, Some(word)) => (FAdd, word ^ SIGN),
            _ => continue,
        };
        let constant = terms.constant(word);
        forms.push(terms.alu(opposite, value, constant));
    }
}

/// A byte or a half, for a chip that cannot unpack.
fn by_shifts(terms: &mut Terms, op: Alu, word: Term) -> Option<Term> {
    let steps: &[(Alu, u32)] = match op {
        Alu::Byte(3) => &[(Alu::Shr, 24)],
        Alu::Byte(byte) => &[(Alu::Shr, 8 * u32::from(byte)), (Alu::And, 0xff)],
        Alu::Half(0) => &[(Alu::Shl, 16), (Alu::Asr, 16)],
        Alu::Half(_) => &[(Alu::Asr, 16)],
        _ => return None,
    };
    Some(steps.iter().fold(word, |word, &(op, constant)| {
        let constant = terms.constant(constant);
        terms.alu(op, word, constant)
    }))
}

/// All ones where a predicate holds: a mask that each of its tests has narrowed in turn.
pub fn as_mask(terms: &mut Terms, predicate: Term) -> Term {
    let (wider, test) = match terms.parts(predicate) {
        (Op::Both, &[earlier, test]) => (as_mask(terms, earlier), test),
        _ => (terms.constant(u32::MAX), predicate),
    };
    let zero = terms.constant(0);
    terms.make(Op::Select, &[test, wider, zero])
}

fn comparison(terms: &mut Terms, relation: Relation, [a, b]: [Term; 2], forms: &mut SmallVec<[Term; 8]>) {
    use Relation::*;
    // Each is a relation, its inputs, and whether it is to hold.
    let mut others = SmallVec::<[(Relation, Term, Term, bool); 8]>::new();
    match relation {
        Mask => others.extend([
            (Carries, a, a, true),
            (UnsignedLess, a, terms.constant(1), false),
            (Zero(Alu::Move), a, a, false),
            (Zero(Alu::Not), a, a, true),
            (Negative(Alu::Move), a, a, true),
            (Negative(Alu::Not), a, a, false),
        ]),
        Equal => others.extend([(Zero(Alu::Xor), a, b, true), (Zero(Alu::Sub), a, b, true)]),
        Odd => others.push((Zero(Alu::And), a, terms.constant(1), false)),
        SignedLess => {
            let [low, high] = [a, b].map(|term| terms.constant_of(term).map(u32::cast_signed));
            // `bound < word` fails exactly when `word < bound + 1` holds.
            if let Some(above) = low.and_then(|bound| bound.checked_add(1)) {
                others.push((SignedLess, b, terms.constant(above.cast_unsigned()), false));
            }
            if let Some(below) = high.and_then(|bound| bound.checked_sub(1)) {
                others.push((SignedLess, terms.constant(below.cast_unsigned()), a, false));
            }
            others.extend((low == Some(0)).then_some((Zero(Alu::Max), b, a, false)));
            others.extend((high == Some(0)).then_some((Negative(Alu::Move), a, a, true)));
        }
        _ => {}
    }
    for (relation, a, b, holds) in others {
        let predicate = terms.holds(relation, a, b);
        forms.push(terms.is(predicate, holds));
    }
}

/// The lanes where a predicate holds, if it compares only constants and the lane's number.
pub fn fixed_lanes(terms: &Terms, predicate: Term) -> Option<u16> {
    fn value(terms: &Terms, term: Term, lane: u32, depth: u32) -> Option<u32> {
        let (op, args) = terms.parts(term);
        let arg = |index: usize| value(terms, *args.get(index).or(args.first())?, lane, depth.checked_sub(1)?);
        match op {
            Op::Const(word) => Some(word),
            Op::Lane => Some(lane),
            Op::Alu(op) => op.exact(arg(0)?, arg(1)?),
            Op::Holds(relation) => relation.exact(arg(0)?, arg(1)?).map(u32::from),
            Op::Not => Some(arg(0)? ^ 1),
            _ => None,
        }
    }
    const DEPTH: u32 = 3;
    (0..16).try_fold(0, |lanes, lane| Some(lanes | (value(terms, predicate, lane, DEPTH)? as u16) << lane))
}

//! What each work-item of a group computes from its local id alone.

use rustc_hash::FxHashMap;

use crate::opt::context::Scope;
use crate::opt::local_arrays::{Column, evaluate_each};
use crate::structured::{Region, Statement};
use crate::{BinaryOp, Function, Op, Query, Space, Type, Value};

/// How deep a value's operands are followed.
const DEPTH: u32 = 64;

/// Whether something holds for a work-item.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Maybe,
    Yes,
}

impl Truth {
    pub fn not(self) -> Self {
        [Self::Yes, Self::Maybe, Self::No][self as usize]
    }
}

pub struct Columns<'a> {
    function: &'a Function,
    scope: &'a Scope<'a>,
    local_size: [u32; 3],
    /// For the result of an `if`: the condition and what each arm gives.
    choices: FxHashMap<Value, [Value; 3]>,
    columns: FxHashMap<Value, Option<Column>>,
    truths: FxHashMap<Value, Vec<Truth>>,
}

impl<'a> Columns<'a> {
    pub fn new(function: &'a Function, tree: &Region, scope: &'a Scope<'a>, local_size: [u32; 3]) -> Self {
        let mut choices = FxHashMap::default();
        tree.walk(&mut |statement| {
            if let Statement::If { condition, then, otherwise, results } = statement {
                let arms = then.results.iter().zip(&otherwise.results);
                choices.extend(results.iter().zip(arms).map(|(&result, (&a, &b))| (result, [*condition, a, b])));
            }
        });
        Self { function, scope, local_size, choices, columns: FxHashMap::default(), truths: FxHashMap::default() }
    }

    pub fn items(&self) -> usize {
        self.local_size.iter().product::<u32>() as usize
    }

    /// A value for each work-item. That of a local pointer is its offset in its array.
    pub fn of(&mut self, value: Value) -> Option<Column> {
        self.within(value, DEPTH)
    }

    fn within(&mut self, value: Value, depth: u32) -> Option<Column> {
        if let Some(known) = self.columns.get(&value) {
            return known.clone();
        }
        let column = depth.checked_sub(1).and_then(|depth| self.evaluate(value, depth));
        self.columns.insert(value, column.clone());
        column
    }

    fn choice(&self, value: Value) -> Option<[Value; 3]> {
        let inst = &self.function.values[value];
        if inst.op == Op::Select { inst.args[..].try_into().ok() } else { self.choices.get(&value).copied() }
    }

    /// The only arm of a choice that is defined.
    fn only_arm(&self, [_, a, b]: [Value; 3]) -> Option<Value> {
        [(a, b), (b, a)].into_iter().find(|arms| self.function.values[arms.1].op == Op::Undef).map(|arms| arms.0)
    }

    /// A global id is one along a dimension that has one group.
    fn is_local_id(&self, asked: Query, dimension: usize) -> bool {
        let facts = &self.scope.context.facts;
        (asked, facts.offset[dimension], facts.global_size[dimension])
            == (Query::GlobalId, Some(0), Some(self.local_size[dimension].into()))
    }

    fn evaluate(&mut self, value: Value, depth: u32) -> Option<Column> {
        let (function, items) = (self.function, self.items());
        let (inst, is_argument) = (&function.values[value], function.blocks[Function::ENTRY].params.contains(&value));
        if let Some(choice) = self.choice(value) {
            if let Some(arm) = self.only_arm(choice) {
                return self.within(arm, depth);
            }
            let [test, a, b] = choice.map(|part| self.within(part, depth));
            let (test, a, b) = (test?, a?, b?);
            return Some((0..items).map(|item| if test[item] != 0 { a[item] } else { b[item] }).collect());
        }
        match inst.op {
            Op::Query(asked, dimension) if asked == Query::LocalId || self.is_local_id(asked, dimension.into()) => {
                let (faster, own) = self.local_size.split_at(dimension.into());
                let stride = faster.iter().product::<u32>();
                Some((0..items as u32).map(|item| (item / stride % own[0]).into()).collect())
            }
            op if inst.ty.space() == Some(Space::Local) && (is_argument || matches!(op, Op::GlobalAddr(_))) => {
                Some(vec![0; items].into())
            }
            // A pointer is only known as an offset, which says nothing of its bits.
            Op::Cast(_) | Op::Compare(_) if function.type_of(inst.args[0]).space().is_some() => None,
            op if op.is_pure() && !inst.ty.is_vector() && !inst.ty.scalar.is_float() => {
                let args = inst.args.iter().map(|&arg| self.within(arg, depth)).collect::<Option<Vec<_>>>()?;
                evaluate_each(function, inst, &args, items, self.scope)
            }
            _ => None,
        }
    }

    /// A `Bool` for each work-item, as far as the local id decides it.
    pub fn truth(&mut self, value: Value) -> Vec<Truth> {
        self.truth_within(value, DEPTH)
    }

    fn truth_within(&mut self, value: Value, depth: u32) -> Vec<Truth> {
        if let Some(known) = self.truths.get(&value) {
            return known.clone();
        }
        let known = self.of(value).map(|it| it.iter().map(|&bit| [Truth::No, Truth::Yes][bit as usize & 1]).collect());
        let truth = known.or_else(|| self.combine(value, depth.checked_sub(1)?));
        let truth = truth.unwrap_or_else(|| vec![Truth::Maybe; self.items()]);
        self.truths.insert(value, truth.clone());
        truth
    }

    fn combine(&mut self, value: Value, depth: u32) -> Option<Vec<Truth>> {
        let inst = &self.function.values[value];
        if let Some(choice) = self.choice(value) {
            let [test, a, b] = choice.map(|part| self.truth_within(part, depth));
            let each = |item: usize| match test[item] {
                Truth::Maybe if a[item] != b[item] => Truth::Maybe,
                Truth::No => b[item],
                _ => a[item],
            };
            return Some((0..self.items()).map(each).collect());
        }
        let combine: fn(Truth, Truth) -> Truth = match inst.op {
            _ if inst.ty != Type::BOOL => return None,
            Op::Binary(BinaryOp::And) => Truth::min,
            Op::Binary(BinaryOp::Or) => Truth::max,
            Op::Binary(BinaryOp::Xor) => |a, b| a.min(b.not()).max(b.min(a.not())),
            _ => return None,
        };
        let [a, b] = [0, 1].map(|index| self.truth_within(inst.args[index], depth));
        Some(a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect())
    }
}

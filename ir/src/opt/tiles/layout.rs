//! Tells from an address in a tile which work-item stored to it.

use super::Site;
use crate::analysis::{Decomposer, Linear, Ranges, Term};
use crate::opt::context::Scope;
use crate::opt::edit::{Emit, int_type};
use crate::opt::memory::build_sum;
use crate::{BinaryOp, Builder, Function, Op, Query, Type, Value};

/// One dimension of the work-group.
#[derive(Clone, Copy)]
struct Axis {
    dimension: usize,
    size: i64,
    stride: i64,
}

/// A store to `root + start + Σ stride × local id`, which no two work-items share.
pub struct Layout {
    root: Value,
    start: i64,
    /// The longest stride comes first.
    axes: Vec<Axis>,
    stored: Type,
    pointer_bits: u32,
}

/// What a load reads.
pub struct Place {
    /// Its offset from the first stored value to the one that it reads from.
    offset: Linear,
    /// The id along each axis, if the offset's terms can be shared out among them.
    ids: Option<Vec<Linear>>,
    pub first_element: u8,
}

/// A pointer as its root, which is a local array or argument, and an offset.
fn take_apart(
    function: &Function,
    ranges: Option<&Ranges>,
    pointer: Value,
    pointer_bits: u32,
) -> Option<(Value, Linear)> {
    let mut offset = Decomposer { function, pointer_bits, ranges, opens: &|_| true }.decompose(pointer);
    let is_root = |value: Value| {
        matches!(function.values[value].op, Op::GlobalAddr(_))
            || function.blocks[Function::ENTRY].params.contains(&value)
    };
    let at = offset.terms.iter().position(|&(term, _)| function.type_of(term.value()).space().is_some())?;
    let root = offset.terms.remove(at).0.value();
    is_root(root).then_some((root, offset))
}

impl Layout {
    pub fn of(function: &Function, store: Value, scope: &Scope) -> Option<Self> {
        let (args, pointer_bits) = (&function.values[store].args, scope.pointer_bits());
        let (root, offset) = take_apart(function, None, args[0], pointer_bits)?;
        let mut strides = [0; 3];
        for &(term, factor) in &offset.terms {
            let Op::Query(Query::LocalId, dimension) = function.values[term.value()].op else { return None };
            strides[usize::from(dimension)] = factor.checked_add(strides[usize::from(dimension)])?;
        }
        let mut axes = Vec::new();
        for (dimension, stride) in strides.into_iter().enumerate() {
            let size = scope.context.facts.local_size[dimension]?.into();
            axes.extend((size > 1).then_some(Axis { dimension, size, stride }));
        }
        axes.sort_by_key(|axis| -i128::from(axis.stride));
        let stored = function.type_of(args[1]);
        let mut span = i64::from(stored.bytes(pointer_bits));
        for axis in axes.iter().rev() {
            span += (span..1 << 24).contains(&axis.stride).then(|| axis.stride * (axis.size - 1))?;
        }
        Some(Self { root, start: offset.constant, axes, stored, pointer_bits })
    }

    /// `None` unless the load reads whole elements of one stored value, the same ones every time.
    pub fn locate(&self, function: &Function, ranges: &Ranges, load: &Site) -> Option<Place> {
        let inst = &function.values[load.inst];
        let (root, mut offset) = take_apart(function, Some(ranges), inst.args[0], self.pointer_bits)?;
        let pitch = self.axes.iter().fold(0, |pitch, axis| gcd(pitch, axis.stride));
        let bytes = i64::from(self.stored.element().bytes(self.pointer_bits));
        offset.constant = offset.constant.checked_sub(self.start)?;
        let within = offset.constant.checked_rem_euclid(pitch)?;
        let is_alike = function.values[root].op == function.values[self.root].op
            && i64::from(inst.ty.element().bytes(self.pointer_bits)) == bytes;
        let is_whole = within % bytes == 0 && within / bytes + i64::from(inst.ty.width) <= self.stored.width.into();
        if !is_alike
            || !is_whole
            || pitch < self.stored.bytes(self.pointer_bits).into()
            || offset.terms.iter().any(|term| term.1 % pitch != 0)
        {
            return None;
        }
        offset.constant -= within;
        let bounds = |term: Term| ranges.at(function, term.value(), load.block);
        Some(Place {
            ids: self.share_out(&offset, &|term| (bounds(term).min, bounds(term).max)),
            offset,
            first_element: (within / bytes) as u8,
        })
    }

    /// Gives each axis the terms that its stride divides, if every id then stays within the group.
    fn share_out(&self, offset: &Linear, bounds: &dyn Fn(Term) -> (i64, i64)) -> Option<Vec<Linear>> {
        let mut rest = offset.clone();
        let mut ids = Vec::new();
        for axis in &self.axes {
            let terms = rest
                .terms
                .iter()
                .filter(|term| term.1 % axis.stride == 0)
                .map(|&(term, factor)| (term, factor / axis.stride));
            let id = Linear { terms: terms.collect(), constant: rest.constant.div_euclid(axis.stride) };
            rest.add_multiple(&id, -axis.stride);
            rest.normalize(64);
            let (mut min, mut max) = (i128::from(id.constant), i128::from(id.constant));
            for &(term, factor) in &id.terms {
                let [a, b] = <[i64; 2]>::from(bounds(term)).map(|end| i128::from(end) * i128::from(factor));
                (min, max) = (min.checked_add(a.min(b))?, max.checked_add(a.max(b))?);
            }
            ids.push(Some(id).filter(|_| min >= 0 && max < axis.size.into())?);
        }
        Some(ids).filter(|_| rest == Linear::default())
    }

    /// The local id of the work-item that stored what is read. Where nobody did, it is that of some other.
    pub fn owner(&self, builder: &mut Builder, place: &Place) -> [Value; 3] {
        let mut owner = [builder.constant(int_type(self.pointer_bits), 0); 3];
        let mut rest = build_sum(builder, &place.offset, self.pointer_bits);
        for (index, axis) in self.axes.iter().enumerate() {
            owner[axis.dimension] = if let Some(ids) = &place.ids {
                build_sum(builder, &ids[index], self.pointer_bits)
            } else {
                let id = builder.with_constant(BinaryOp::UDiv, rest, axis.stride as u64);
                rest = builder.with_constant(BinaryOp::URem, rest, axis.stride as u64);
                builder.with_constant(BinaryOp::UMin, id, axis.size as u64 - 1)
            };
        }
        owner
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

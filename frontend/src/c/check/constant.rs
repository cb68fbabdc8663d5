//! Constant expressions that folding does not reach: vectors, addresses, and reads of constant memory.

use quadrille_ir::{Cast, Op, Space, eval};
use smallvec::{SmallVec, smallvec};

use super::Checker;
use crate::c::limits::CONSTANT_DATA;
use crate::c::report::Checked;
use crate::c::tree::{Data, ExprId, ExprKind, Initializer, Picks, VariableId};
use crate::c::types::Ty;
use crate::generic::Marker;

/// A number, or a pointer as an offset into `base`.
struct Constant {
    elements: SmallVec<[u64; 4]>,
    base: Option<VariableId>,
}

impl FromIterator<u64> for Constant {
    fn from_iter<I: IntoIterator<Item = u64>>(elements: I) -> Self {
        Self { elements: elements.into_iter().collect(), base: None }
    }
}

impl Constant {
    fn picked(&self, picks: Picks, width: u8) -> Self {
        (0..width).map(|index| self.elements.get(usize::from(picks.get(index))).copied().unwrap_or(0)).collect()
    }
}

impl Checker<'_> {
    /// The value of an integer constant expression.
    pub fn integer(&mut self, expr: ExprId) -> Checked<i128> {
        let value = self.value(expr)?;
        self.try_integer(value)
            .ok_or_else(|| self.report.error(self.program.exprs[expr].at, "expected a constant integer"))
    }

    pub fn try_integer(&self, value: ExprId) -> Option<i128> {
        let ty = self.ty(value);
        let bits = self.evaluate(value).filter(|_| ty.is_scalar_integer())?.elements[0];
        Some(if ty.primitive().is_signed() { eval::signed(bits, self.bits(ty)).into() } else { bits.into() })
    }

    /// The text up to the first NUL that a constant pointer points to.
    pub(super) fn constant_string(&self, pointer: ExprId) -> Option<Vec<u8>> {
        let address = self.evaluate(pointer)?;
        let bytes = self.final_data(address.base?)?.bytes.get(address.elements[0] as usize..)?;
        Some(bytes.iter().copied().take_while(|&byte| byte != 0).collect())
    }

    /// The contents of a variable, unless linking or a kernel may replace them.
    fn final_data(&self, id: VariableId) -> Option<&Data> {
        let variable = &self.program.variables[id];
        let is_final =
            !variable.is_weak && (variable.ty.qualifiers.space() != Space::Global || variable.ty.qualifiers.is_const);
        variable.data.as_ref().filter(|_| is_final)
    }

    fn evaluate(&self, value: ExprId) -> Option<Constant> {
        let ty = self.ty(value);
        if self.report.is_fatal || ty.is_aggregate() {
            return None;
        }
        match self.program.exprs[value].kind {
            ExprKind::Const(bits) => Some((0..ty.width()).map(|_| bits).collect()),
            ExprKind::Address(place) => self.locate(place),
            ExprKind::Load(place) => self.read(place),
            // A global address is its own generic one.
            ExprKind::Marker(Marker::From(Space::Global) | Marker::To(Space::Global) | Marker::Generic, pointer) => {
                self.evaluate(pointer)
            }
            ExprKind::Swizzle(vector, picks) => Some(self.evaluate(vector)?.picked(picks, ty.width())),
            ExprKind::Splat(scalar) => Some(self.evaluate(scalar)?.picked(Picks::default(), ty.width())),
            ExprKind::Vector(parts) => {
                let parts: Option<Vec<_>> = self.program.list(parts).iter().map(|&it| self.evaluate(it)).collect();
                Some(parts?.into_iter().flat_map(|part| part.elements).collect())
            }
            ExprKind::Op(op, _, operands) => self.evaluate_op(op, ty, self.program.list(operands)),
            ExprKind::Conditional([condition, first, second]) => {
                self.evaluate(if self.try_integer(condition)? != 0 { first } else { second })
            }
            ExprKind::ShortCircuit { is_and, left, right } => match self.try_integer(left)? != 0 {
                holds if holds == is_and => self.evaluate(right),
                holds => Some([holds.into()].into_iter().collect()),
            },
            _ => None,
        }
    }

    fn evaluate_op(&self, op: Op, ty: Ty, operands: &[ExprId]) -> Option<Constant> {
        let first = self.ty(*operands.first()?);
        let mut values = Vec::with_capacity(operands.len());
        for &operand in operands {
            values.push(self.evaluate(operand)?);
        }
        let base = values[0].base.take_if(|_| op == Op::PtrAdd);
        if values.iter().any(|value| value.base.is_some()) {
            return None;
        }
        if op == Op::Cast(Cast::Bits) {
            return Some(eval::reinterpret(&values[0].elements, self.bits(first), self.bits(ty)).into_iter().collect());
        }
        let element = |index: usize| {
            let operands: Vec<_> = values.iter().map(|it| it.elements[index % it.elements.len()]).collect();
            self.fold(op, ty, first, &operands)
        };
        Some(Constant { elements: (0..ty.width().into()).map(element).collect::<Option<_>>()?, base })
    }

    fn locate(&self, place: ExprId) -> Option<Constant> {
        match self.program.exprs[place].kind {
            ExprKind::Variable(id)
                if matches!(self.program.variables[id].ty.qualifiers.space(), Space::Constant | Space::Global) =>
            {
                Some(Constant { elements: smallvec![0], base: Some(id) })
            }
            ExprKind::Deref(pointer) => self.evaluate(pointer),
            ExprKind::Part { base, offset, .. } => {
                let mut address = self.locate(base)?;
                let sum = address.elements[0].wrapping_add(self.evaluate(offset)?.elements[0]);
                address.elements[0] = sum & eval::mask(self.program.types.pointer_bits);
                Some(address)
            }
            _ => None,
        }
    }

    /// The initialised data that holds a whole place, and the place's offset in it.
    fn contents(&self, place: ExprId) -> Option<(&Data, u32)> {
        let address = self.locate(place)?;
        let data = self.final_data(address.base?)?;
        let offset = u32::try_from(address.elements[0]).ok()?;
        let end = offset.checked_add(self.program.types.bytes(self.ty(place)))?;
        (end as usize <= data.bytes.len()).then_some((data, offset))
    }

    fn read(&self, place: ExprId) -> Option<Constant> {
        let ty = self.ty(place);
        if let ExprKind::Swizzle(vector, picks) = self.program.exprs[place].kind {
            return Some(self.read(vector)?.picked(picks, ty.width()));
        }
        let (data, offset) = self.contents(place)?;
        let base = data.relocations.get(&offset).copied();
        let elements = data.bytes[offset as usize..].chunks(self.bits(ty).div_ceil(8) as usize).take(ty.width().into());
        let number = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        let elements = elements.map(|bytes| number(bytes) & eval::mask(self.bits(ty))).collect();
        (base.is_none() || ty.is_pointer()).then_some(Constant { elements, base })
    }

    /// Counts bytes of constant data that are about to be made or copied.
    pub fn spend_constant_bytes(&mut self, bytes: u32) -> Checked<()> {
        self.constant_bytes = self.constant_bytes.saturating_add(bytes as usize);
        self.report.within(CONSTANT_DATA, self.constant_bytes, self.at)
    }

    /// The bytes that an initialiser gives an object, or else its first part that is not constant.
    pub fn data(&mut self, bytes: u32, initializer: &Initializer) -> Checked<Result<Data, ExprId>> {
        self.spend_constant_bytes(bytes)?;
        let mut data = Data { bytes: vec![0; bytes as usize], ..Data::default() };
        for &(offset, value) in &initializer.parts {
            if self.ty(value).is_aggregate() {
                self.spend_constant_bytes(self.program.types.bytes(self.ty(value)))?;
            }
            if self.write(&mut data, offset, value).is_none() {
                return Ok(Err(value));
            }
        }
        Ok(Ok(data))
    }

    fn write(&self, data: &mut Data, offset: u32, value: ExprId) -> Option<()> {
        let ty = self.ty(value);
        let bytes = self.program.types.bytes(ty);
        data.relocations.extract_if(offset..offset + bytes, |_, _| true).for_each(drop);
        let target = &mut data.bytes[offset as usize..][..bytes as usize];
        match self.program.exprs[value].kind {
            ExprKind::Const(0) => target.fill(0),
            ExprKind::Load(place) if ty.is_aggregate() => {
                let (source, from) = self.contents(place)?;
                target.copy_from_slice(&source.bytes[from as usize..][..bytes as usize]);
                let pointers = source.relocations.range(from..from + bytes);
                data.relocations.extend(pointers.map(|(at, &variable)| (at - from + offset, variable)));
            }
            _ => {
                let Constant { elements, base } = self.evaluate(value)?;
                for (element, bytes) in elements.iter().zip(target.chunks_mut(self.bits(ty).div_ceil(8) as usize)) {
                    bytes.copy_from_slice(&element.to_le_bytes()[..bytes.len()]);
                }
                data.relocations.extend(base.map(|base| (offset, base)));
            }
        }
        Some(())
    }
}

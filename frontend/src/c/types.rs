//! The types of OpenCL C and their layout.

use cranelift_entity::{PrimaryMap, entity_impl};
use quadrille_ir::{Space, Type};
use rustc_hash::FxHashMap;

use super::token::{Name, Names};
use crate::builtins::{BuiltinType, Pointer, Primitive, with_width};

pub const VECTOR_WIDTHS: [u8; 5] = [2, 3, 4, 8, 16];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PointerId(u32);
entity_impl!(PointerId, "pointer");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ArrayId(u32);
entity_impl!(ArrayId, "array");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RecordId(u32);
entity_impl!(RecordId, "record");

/// An unqualified type. Equal types are equal values. An enumeration is its integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A scalar if the width is 1, and else a vector.
    Basic(Primitive, u8),
    Pointer(PointerId),
    Array(ArrayId),
    Record(RecordId),
}

impl Ty {
    pub const VOID: Self = Self::of(Primitive::Void);
    pub const BOOL: Self = Self::of(Primitive::Bool);
    pub const CHAR: Self = Self::of(Primitive::Char);
    pub const INT: Self = Self::of(Primitive::Int);
    pub const UINT: Self = Self::of(Primitive::UInt);

    pub const fn of(primitive: Primitive) -> Self {
        Self::Basic(primitive, 1)
    }

    /// The type of the elements; `Void` if this is no scalar or vector.
    pub fn primitive(self) -> Primitive {
        if let Self::Basic(primitive, _) = self { primitive } else { Primitive::Void }
    }

    pub fn width(self) -> u8 {
        if let Self::Basic(_, width) = self { width } else { 1 }
    }

    pub fn with_width(self, width: u8) -> Self {
        Self::Basic(self.primitive(), width)
    }

    /// A scalar or vector of integers or floats.
    pub fn is_number(self) -> bool {
        self.primitive().is_integer() || self.primitive().is_float()
    }

    pub fn is_scalar_number(self) -> bool {
        self.is_number() && !self.is_vector()
    }

    pub fn is_scalar_integer(self) -> bool {
        self.primitive().is_integer() && !self.is_vector()
    }

    pub fn is_vector(self) -> bool {
        self.width() > 1
    }

    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Pointer(_))
    }

    pub fn is_image(self) -> bool {
        matches!(self.primitive(), Primitive::Image(..))
    }

    /// Whether it lives in memory only.
    pub fn is_aggregate(self) -> bool {
        matches!(self, Self::Array(_) | Self::Record(_))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Qualifiers {
    pub is_const: bool,
    pub is_volatile: bool,
    pub is_restrict: bool,
    pub space: Option<Space>,
    /// The space is then `Global`, as in IR.
    pub is_generic: bool,
    /// The alignment that a typedef asks for, or 0.
    pub align: u16,
}

impl Qualifiers {
    pub fn space(self) -> Space {
        self.space.unwrap_or(Space::Private)
    }

    /// `None` for the generic space.
    pub fn named_space(self) -> Option<Space> {
        (!self.is_generic).then(|| self.space())
    }

    /// The same in the generic space, unless they name another.
    pub fn generic(self) -> Self {
        if self.space.is_some() { self } else { Self { space: Some(Space::Global), is_generic: true, ..self } }
    }

    /// Whether `const` and `volatile` are here wherever `other` has them.
    pub fn includes(self, other: Self) -> bool {
        (self.is_const || !other.is_const || self.space() == Space::Constant) && self.is_volatile >= other.is_volatile
    }

    /// Adds the `const` and `volatile` of `other`.
    pub fn joined(self, other: Self) -> Self {
        Self { is_const: self.is_const || other.is_const, is_volatile: self.is_volatile || other.is_volatile, ..self }
    }
}

/// The qualifiers of an array are those of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Qualified {
    pub ty: Ty,
    pub qualifiers: Qualifiers,
}

impl From<Ty> for Qualified {
    fn from(ty: Ty) -> Self {
        Self { ty, qualifiers: Qualifiers::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Layout {
    pub bytes: u32,
    pub align: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Array {
    pub element: Ty,
    pub element_layout: Layout,
    pub length: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Field {
    /// `None` for an anonymous struct or union.
    pub name: Option<Name>,
    pub ty: Qualified,
    pub offset: u32,
}

#[derive(Default)]
pub struct Record {
    pub tag: Option<Name>,
    /// The first typedef of it.
    pub alias: Option<Name>,
    pub is_union: bool,
    pub fields: Vec<Field>,
    /// The field that has a name, or the anonymous field that holds it.
    pub by_name: FxHashMap<Name, usize>,
    /// `None` until the definition ends.
    pub layout: Option<Layout>,
}

pub struct Types {
    pub pointer_bits: u32,
    pointees: PrimaryMap<PointerId, Qualified>,
    pointer_ids: FxHashMap<Qualified, PointerId>,
    pub arrays: PrimaryMap<ArrayId, Array>,
    array_ids: FxHashMap<Array, ArrayId>,
    pub records: PrimaryMap<RecordId, Record>,
}

impl Types {
    pub fn new(pointer_bits: u32) -> Self {
        Self {
            pointer_bits,
            pointees: PrimaryMap::new(),
            pointer_ids: FxHashMap::default(),
            arrays: PrimaryMap::new(),
            array_ids: FxHashMap::default(),
            records: PrimaryMap::new(),
        }
    }

    pub fn size_t(&self) -> Ty {
        Ty::of(if self.pointer_bits == 64 { Primitive::ULong } else { Primitive::UInt })
    }

    pub fn ptrdiff_t(&self) -> Ty {
        Ty::of(if self.pointer_bits == 64 { Primitive::Long } else { Primitive::Int })
    }

    pub fn pointer_to(&mut self, mut pointee: Qualified) -> Ty {
        pointee.qualifiers.space.get_or_insert(Space::Private);
        Ty::Pointer(*self.pointer_ids.entry(pointee).or_insert_with(|| self.pointees.push(pointee)))
    }

    pub fn pointee(&self, ty: Ty) -> Option<Qualified> {
        if let Ty::Pointer(id) = ty { Some(self.pointees[id]) } else { None }
    }

    /// The caller has checked that the size fits.
    pub fn array(&mut self, array: Array) -> Ty {
        Ty::Array(*self.array_ids.entry(array).or_insert_with(|| self.arrays.push(array)))
    }

    pub fn as_array(&self, ty: Ty) -> Option<Array> {
        if let Ty::Array(id) = ty { Some(self.arrays[id]) } else { None }
    }

    /// `None` for an incomplete type.
    pub fn layout(&self, ty: Ty) -> Option<Layout> {
        let natural = |bytes: u32| Some(Layout { bytes, align: bytes as u16 });
        match ty {
            Ty::VOID => None,
            Ty::Basic(primitive, width) => {
                natural(primitive.scalar().bits(self.pointer_bits).div_ceil(8) * u32::from(width.next_power_of_two()))
            }
            Ty::Pointer(_) => natural(self.pointer_bits / 8),
            Ty::Array(id) => {
                let Array { element_layout, length, .. } = self.arrays[id];
                Some(Layout { bytes: element_layout.bytes * length?, ..element_layout })
            }
            Ty::Record(id) => self.records[id].layout,
        }
    }

    pub fn bytes(&self, ty: Ty) -> u32 {
        self.layout(ty).map_or(0, |layout| layout.bytes)
    }

    pub fn align(&self, ty: Qualified) -> u16 {
        match (ty.qualifiers.align, self.as_array(ty.ty)) {
            (0, Some(array)) => array.element_layout.align,
            (0, None) => self.layout(ty.ty).map_or(1, |layout| layout.align),
            (align, _) => align,
        }
    }

    /// The type of a value in IR. An aggregate is a pointer to private memory.
    pub fn ir(&self, ty: Ty) -> Type {
        match ty {
            Ty::Basic(primitive, width) => Type { scalar: primitive.scalar(), width },
            Ty::Pointer(id) => Type::ptr(self.pointees[id].qualifiers.space()),
            Ty::Array(_) | Ty::Record(_) => Type::ptr(Space::Private),
        }
    }

    pub fn of_builtin(&mut self, builtin: BuiltinType) -> Ty {
        let ty = Ty::Basic(builtin.primitive, builtin.width);
        let Some(Pointer { space, to_const: is_const, to_volatile: is_volatile }) = builtin.pointer else { return ty };
        let qualifiers = Qualifiers { is_const, is_volatile, space: Some(space), ..Qualifiers::default() };
        self.pointer_to(Qualified { ty, qualifiers })
    }

    pub fn as_builtin(&self, ty: Ty) -> Option<BuiltinType> {
        let pointee = self.pointee(ty);
        let Ty::Basic(primitive, width) = pointee.map_or(ty, |pointee| pointee.ty) else { return None };
        let pointer = pointee.map(|Qualified { qualifiers, .. }| Pointer {
            space: qualifiers.space(),
            to_const: qualifiers.is_const,
            to_volatile: qualifiers.is_volatile,
        });
        Some(BuiltinType { primitive, width, pointer })
    }

    /// The type as source would spell it, but for the parentheses of a pointer to an array.
    pub fn spell(&self, ty: Ty, names: &Names) -> String {
        let mut current = Qualified::from(ty);
        let mut suffixes = Vec::new();
        let base = loop {
            match current.ty {
                Ty::Basic(Primitive::Image(shape, access), _) => break format!("{} {}", access.name(), shape.name()),
                Ty::Basic(primitive, width) => break with_width(primitive.name(), width.into()),
                Ty::Record(id) => {
                    let Record { tag, alias, is_union, .. } = self.records[id];
                    if let (None, Some(alias)) = (tag, alias) {
                        break names.text(alias).into_owned();
                    }
                    let tag = tag.map_or("(anonymous)".into(), |tag| names.text(tag));
                    break format!("{} {tag}", if is_union { "union" } else { "struct" });
                }
                Ty::Pointer(id) => {
                    suffixes.push(format!(" *{}", spell_qualifiers(current.qualifiers).trim_end()));
                    current = self.pointees[id];
                }
                Ty::Array(id) => {
                    suffixes.push(self.arrays[id].length.map_or("[]".into(), |length| format!("[{length}]")));
                    current.ty = self.arrays[id].element;
                }
            }
        };
        suffixes.chunk_by_mut(|a, b| a.starts_with('[') && b.starts_with('[')).for_each(<[_]>::reverse);
        suffixes.reverse();
        spell_qualifiers(current.qualifiers) + &base + &suffixes.concat()
    }
}

fn spell_qualifiers(qualifiers: Qualifiers) -> String {
    let space = qualifiers.space.filter(|&space| space != Space::Private).map(|space| space.to_string());
    let space = if qualifiers.is_generic { Some("generic".into()) } else { space };
    let words =
        [space.as_deref(), qualifiers.is_const.then_some("const"), qualifiers.is_volatile.then_some("volatile")];
    words.into_iter().flatten().flat_map(|word| [word, " "]).collect()
}

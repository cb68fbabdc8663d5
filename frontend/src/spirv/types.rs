//! Types, and their layout in memory by OpenCL C's rules.

use quadrille_ir::{ImageAccess, ImageShape, Scalar, Space, Type};
use rspirv::spirv::{Decoration, Dim, Op, StorageClass};
use rustc_hash::FxHashMap;

use super::binary::Instruction;
use super::reader::Reader;
use super::{Id, Result, invalid};
use crate::builtins::{BuiltinType, Primitive};

const SIZE_LIMIT: u64 = 1 << 30;

pub enum Kind {
    /// Void, a scalar or a vector. Integers are taken as signed, and the IR holds a `half` or an event as an integer.
    Plain {
        primitive: Primitive,
        width: u8,
        element: Id,
    },
    Pointer {
        class: StorageClass,
        pointee: Id,
    },
    Array {
        element: Id,
        length: u32,
    },
    /// The type and offset of each member.
    Struct(Vec<(Id, u32)>),
    /// A function type, a sampled image, or a struct that is only declared.
    Opaque,
}

pub struct Layout {
    pub kind: Kind,
    pub bytes: u32,
    pub align: u16,
}

#[derive(Default)]
pub struct Types(FxHashMap<Id, Layout>);

impl Types {
    pub fn get(&self, id: Id) -> Result<&Layout> {
        self.0.get(&id).map_or_else(|| invalid(format!("%{id} is not a type")), Ok)
    }

    pub fn is_aggregate(&self, id: Id) -> Result<bool> {
        Ok(matches!(self.get(id)?.kind, Kind::Array { .. } | Kind::Struct(_)))
    }

    pub fn is_half(&self, id: Id) -> bool {
        matches!(self.0.get(&id), Some(Layout { kind: Kind::Plain { primitive: Primitive::Half, .. }, .. }))
    }

    pub fn is_generic(&self, id: Id) -> bool {
        matches!(self.0.get(&id), Some(Layout { kind: Kind::Pointer { class: StorageClass::Generic, .. }, .. }))
    }

    /// The type of a value in the IR. That of an aggregate is a pointer to its bytes.
    pub fn ir(&self, id: Id) -> Result<Type> {
        match self.get(id)?.kind {
            Kind::Plain { primitive, width, .. } => Ok(BuiltinType::value(primitive, width).ir()),
            Kind::Pointer { class, .. } => space(class).map(Type::ptr),
            Kind::Array { .. } | Kind::Struct(_) => Ok(Type::ptr(Space::Private)),
            Kind::Opaque => invalid(format!("no value can have the type %{id}")),
        }
    }

    pub fn pointee(&self, id: Id) -> Result<Id> {
        match self.get(id)?.kind {
            Kind::Pointer { pointee, .. } => Ok(pointee),
            _ => invalid(format!("%{id} is not a pointer type")),
        }
    }

    /// The type of the elements of an array or vector.
    pub fn element(&self, id: Id) -> Result<Option<Id>> {
        Ok(match self.get(id)?.kind {
            Kind::Plain { element, width: 2.., .. } | Kind::Array { element, .. } => Some(element),
            _ => None,
        })
    }

    /// The type and offset of a member or element.
    pub fn member(&self, id: Id, index: u64) -> Result<(Id, u32)> {
        let (element, length) = match self.get(id)?.kind {
            Kind::Struct(ref members) if index < members.len() as u64 => return Ok(members[index as usize]),
            Kind::Plain { element, width: width @ 2.., .. } => (element, width.into()),
            Kind::Array { element, length } => (element, length),
            _ => (0, 0),
        };
        if index >= length.into() {
            return invalid(format!("the type %{id} has no member {index}"));
        }
        Ok((element, self.get(element)?.bytes * index as u32))
    }

    /// The type and offset of what a list of literal indices names.
    pub fn nested_member(&self, id: Id, indices: &[u32]) -> Result<(Id, u32)> {
        indices.iter().try_fold((id, 0), |(outer, start), &index| {
            self.member(outer, index.into()).map(|(inner, offset)| (inner, start + offset))
        })
    }

    /// The C type of a scalar or vector.
    pub fn builtin(&self, id: Id, signed: bool) -> Result<BuiltinType> {
        let Kind::Plain { primitive, width, .. } = self.get(id)?.kind else {
            return invalid(format!("%{id} is not a scalar or vector type"));
        };
        let unsigned = Primitive::of(primitive.scalar(), false).filter(|_| primitive.is_signed() && !signed);
        Ok(BuiltinType::value(unsigned.unwrap_or(primitive), width))
    }
}

pub fn space(class: StorageClass) -> Result<Space> {
    match class {
        StorageClass::Function | StorageClass::Input => Ok(Space::Private),
        StorageClass::CrossWorkgroup | StorageClass::Generic => Ok(Space::Global),
        StorageClass::UniformConstant => Ok(Space::Constant),
        StorageClass::Workgroup => Ok(Space::Local),
        _ => Err(format!("the {class:?} storage class is not supported")),
    }
}

fn image(instruction: &Instruction) -> Result<Primitive> {
    let &[_, dim, is_depth, is_array, is_multisample, _, _, access] = instruction.operands else {
        return invalid("an image type needs an access qualifier");
    };
    let shape = match (Dim::from_u32(dim), is_array) {
        _ if is_depth == 1 || is_multisample != 0 => {
            return Err("depth and multisample images are not supported".into());
        }
        (Some(Dim::Dim1D), 0) => ImageShape::D1,
        (Some(Dim::Dim1D), 1) => ImageShape::D1Array,
        (Some(Dim::DimBuffer), 0) => ImageShape::D1Buffer,
        (Some(Dim::Dim2D), 0) => ImageShape::D2,
        (Some(Dim::Dim2D), 1) => ImageShape::D2Array,
        (Some(Dim::Dim3D), 0) => ImageShape::D3,
        _ => return invalid("OpenCL has no image of these dimensions"),
    };
    ImageAccess::ALL
        .get(access as usize)
        .map_or_else(|| invalid("no such access qualifier"), |&it| Ok(Primitive::Image(shape, it)))
}

fn within_limit(bytes: u64) -> Result<u32> {
    if bytes > SIZE_LIMIT { Err("a type exceeds the object size limit of 1 GiB".into()) } else { Ok(bytes as u32) }
}

impl Reader<'_> {
    pub fn define_type(&mut self, instruction: &Instruction) -> Result<()> {
        let aligned = |kind, bytes: u32| Layout { kind, bytes, align: bytes.max(1) as u16 };
        let scalar = |primitive, bytes| aligned(Kind::Plain { primitive, width: 1, element: 0 }, bytes);
        let pointer_bytes = self.annotations.pointer_bits / 8;
        let pointer = |class, pointee| match StorageClass::from_u32(class) {
            Some(class) => Ok(aligned(Kind::Pointer { class, pointee }, pointer_bytes)),
            None => invalid(format!("storage class {class} is unknown")),
        };
        let layout = match instruction.opcode {
            Op::TypeVoid => scalar(Primitive::Void, 0),
            Op::TypeBool => scalar(Primitive::Bool, 1),
            Op::TypeEvent => scalar(Primitive::Event, pointer_bytes),
            Op::TypeSampler => scalar(Primitive::Sampler, pointer_bytes),
            Op::TypeInt | Op::TypeFloat => {
                let bits = instruction.get(0)?;
                let primitive = match (instruction.opcode, bits) {
                    (Op::TypeInt, _) => Scalar::int(bits).and_then(|int| Primitive::of(int, true)),
                    (_, 16) => Some(Primitive::Half),
                    (_, 32) => Some(Primitive::Float),
                    _ => (bits == 64).then_some(Primitive::Double),
                };
                scalar(primitive.ok_or_else(|| format!("numbers of {bits} bits are not supported"))?, bits / 8)
            }
            Op::TypeVector => match (self.types.get(instruction.get(0)?)?, instruction.get(1)?) {
                (
                    &Layout { kind: Kind::Plain { primitive, width: 1, .. }, bytes: bytes @ 1.., .. },
                    width @ (2..=4 | 8 | 16),
                ) if !matches!(primitive, Primitive::Image(..)) => {
                    let kind = Kind::Plain { primitive, width: width as u8, element: instruction.get(0)? };
                    aligned(kind, bytes * width.next_power_of_two())
                }
                _ => return invalid("a vector has 2, 3, 4, 8 or 16 scalars"),
            },
            Op::TypeArray => {
                let (element, length) = (instruction.get(0)?, self.constant_integer(instruction.get(1)?)?);
                let (&Layout { bytes, align, .. }, length) = (self.types.get(element)?, within_limit(length)?);
                let bytes = within_limit(u64::from(bytes) * u64::from(length))?;
                Layout { kind: Kind::Array { element, length }, bytes, align }
            }
            Op::TypeStruct => self.struct_layout(instruction)?,
            Op::TypePointer => {
                self.has_generic |= instruction.get(0)? == StorageClass::Generic as u32;
                pointer(instruction.get(0)?, instruction.get(1)?)?
            }
            Op::TypeForwardPointer => {
                self.types.0.entry(instruction.get(0)?).or_insert(pointer(instruction.get(1)?, 0)?);
                return Ok(());
            }
            Op::TypeFunction | Op::TypeOpaque | Op::TypeSampledImage => aligned(Kind::Opaque, 0),
            Op::TypeImage => {
                self.has_images = true;
                scalar(image(instruction)?, pointer_bytes)
            }
            _ => return Err("this instruction is not supported".into()),
        };
        match self.types.0.insert(instruction.id, layout) {
            Some(_) if instruction.opcode != Op::TypePointer => invalid("this type was declared to be a pointer"),
            _ => Ok(()),
        }
    }

    fn struct_layout(&self, instruction: &Instruction) -> Result<Layout> {
        let is_packed = self.annotations.has(instruction.id, Decoration::CPacked);
        let (mut members, mut end, mut align) = (Vec::new(), 0u32, 1);
        for &member in instruction.operands {
            let layout = self.types.get(member)?;
            let member_align = if is_packed { 1 } else { layout.align };
            let offset = end.next_multiple_of(member_align.into());
            members.push((member, offset));
            end = within_limit(u64::from(offset) + u64::from(layout.bytes))?;
            align = align.max(member_align);
        }
        Ok(Layout { kind: Kind::Struct(members), bytes: end.next_multiple_of(align.into()), align })
    }
}

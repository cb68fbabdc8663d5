//! The image instructions, as calls of the builtins that OpenCL C has for them.

use quadrille_ir::{BinaryOp, ImageShape, Scalar, Value};
use rspirv::spirv::Op;

use super::binary::Instruction;
use super::body::Body;
use super::library::Argument;
use super::{Id, Result, invalid};
use crate::builtins::{BuiltinType, Primitive};

/// SPIR-V counts channel orders and types from 0, and OpenCL from `CLK_R` and `CLK_SNORM_INT8`.
const FIRST_ORDER: u64 = 0x10b0;
const FIRST_TYPE: u64 = 0x10d0;

impl Body<'_, '_> {
    /// A level of detail is ignored, as an image has only one.
    pub fn image(&mut self, instruction: &Instruction) -> Result<Option<Value>> {
        let first = instruction.get(0)?;
        Ok(Some(match instruction.opcode {
            Op::SampledImage => {
                self.sampled_images.insert(instruction.id, [first, instruction.get(1)?]);
                return Ok(None);
            }
            Op::Image => self.value(self.sampled_image(first)?[0])?,
            Op::ImageSampleExplicitLod => self.access_pixel(instruction, &self.sampled_image(first)?, None)?,
            Op::ImageRead => self.access_pixel(instruction, &[first], None)?,
            Op::ImageWrite => return self.access_pixel(instruction, &[first], Some(instruction.get(2)?)).map(|_| None),
            Op::ImageQueryOrder => self.channel_query("get_image_channel_order", first, FIRST_ORDER)?,
            Op::ImageQueryFormat => self.channel_query("get_image_channel_data_type", first, FIRST_TYPE)?,
            _ => self.image_size(first, instruction.ty)?,
        }))
    }

    fn sampled_image(&self, id: Id) -> Result<[Id; 2]> {
        self.sampled_images.get(&id).map_or_else(|| invalid(format!("%{id} is not a sampled image")), |&it| Ok(it))
    }

    fn shape_of(&self, image: Id) -> Result<ImageShape> {
        match self.types().builtin(self.reader.annotations.type_of(image)?, true)?.primitive {
            Primitive::Image(shape, _) => Ok(shape),
            _ => invalid(format!("%{image} is not an image")),
        }
    }

    /// `source` is the image, and its sampler if it has one. The image's format decides the sign of integers.
    fn access_pixel(&mut self, instruction: &Instruction, source: &[Id], written: Option<Id>) -> Result<Value> {
        let mut args = source.iter().map(|&id| self.argument(id, true)).collect::<Result<Vec<_>>>()?;
        args.push(self.coordinates(instruction.get(1)?, self.shape_of(source[0])?)?);
        let color = written.map(|id| self.argument(id, true)).transpose()?;
        let ty = color.map_or_else(|| self.types().builtin(instruction.ty, true), |(_, ty)| Ok(ty))?;
        let letter = match ty.primitive {
            Primitive::Float => 'f',
            Primitive::Half => 'h',
            _ => 'i',
        };
        args.extend(color);
        self.builtin(&format!("{}_image{letter}", if written.is_some() { "write" } else { "read" }), &args)
    }

    /// As many as OpenCL C wants, which is four for three.
    fn coordinates(&mut self, id: Id, shape: ImageShape) -> Result<Argument> {
        let (value, ty) = self.argument(id, true)?;
        let mut elements = self.elements(value);
        if elements.len() < shape.axes() {
            return invalid("the image needs more coordinates");
        }
        elements.resize(shape.axes().next_power_of_two(), elements[0]);
        let ty = BuiltinType { width: elements.len() as u8, ..ty };
        Ok((self.join(&elements, ty.ir()), ty))
    }

    fn channel_query(&mut self, name: &str, image: Id, first: u64) -> Result<Value> {
        let number = self.builtin_on(name, &[image], true)?;
        let first = self.like(number, first);
        Ok(self.builder.binary(BinaryOp::Sub, number, first))
    }

    fn image_size(&mut self, image: Id, result: Id) -> Result<Value> {
        let (shape, ty) = (self.shape_of(image)?, self.types().ir(result)?);
        let mut names = ["width", "height", "depth"][..shape.axes()].to_vec();
        if matches!(shape, ImageShape::D1Array | ImageShape::D2Array) {
            names[shape.axes() - 1] = "array_size";
        }
        if usize::from(ty.width) != names.len() || !matches!(ty.scalar, Scalar::I32 | Scalar::I64) {
            return invalid("the size of an image has an integer for each coordinate");
        }
        let query = |name| {
            let size = self.builtin_on(&format!("get_image_{name}"), &[image], true)?;
            Ok(self.resize(size, ty.scalar, false))
        };
        let sizes = names.into_iter().map(query).collect::<Result<Vec<_>>>()?;
        Ok(self.join(&sizes, ty))
    }
}

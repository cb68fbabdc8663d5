//! Matches the words of the command line to a kernel's parameters.

use std::path::Path;

use quadrille_hostrt::{Arg, Buffer, Context, ImageAccess, Kernel, Param, ParamType};

use super::images;
use crate::Result;
use crate::array::{Array, Element, item_bytes, parse_count, split_type};

/// One parameter with its argument.
pub struct Binding<'a> {
    pub param: &'a Param,
    pub arg: Arg,
    /// What a buffer was filled with.
    contents: Option<Contents>,
}

struct Contents {
    /// Without its bytes.
    array: Array,
    /// The elements of an item.
    width: usize,
    /// The items along x, y and so on.
    sizes: Vec<usize>,
}

impl Binding<'_> {
    pub fn is_buffer(&self) -> bool {
        self.contents.is_some()
    }

    pub fn is_output(&self) -> bool {
        match self.param.ty {
            ParamType::Image(_, access) => access != ImageAccess::ReadOnly,
            ty => self.is_buffer() && ty == ParamType::Global && !self.param.is_const,
        }
    }

    pub fn sizes(&self) -> Option<&[usize]> {
        self.contents.as_ref().map(|contents| &contents.sizes[..])
    }

    /// What the buffer holds now.
    pub fn read(&self) -> Result<Array> {
        let (bytes, Contents { array, .. }) = match (&self.arg, &self.contents) {
            (Arg::Buffer(buffer), Some(contents)) => (buffer.to_vec()?, contents),
            (Arg::Image(image), Some(contents)) => (image.to_vec()?, contents),
            _ => return Err(format!("`{}` is not a buffer", self.param.name).into()),
        };
        Ok(Array { element: array.element, shape: array.shape.clone(), bytes })
    }

    pub fn check_file(&self, path: &Path) -> Result {
        self.contents.iter().try_for_each(|contents| contents.array.check_file(path, contents.width))
    }

    pub fn save(&self, path: &Path) -> Result {
        self.read()?.save(path, self.contents.as_ref().map_or(1, |contents| contents.width))
    }
}

pub fn signature(kernel: &Kernel) -> String {
    let params: Vec<_> = kernel.params().iter().map(|param| format!("{} {}", param.type_name, param.name)).collect();
    format!("{}({})", kernel.name(), params.join(", "))
}

/// Words that start with `NAME=` go to that parameter, and the others fill the rest in order.
pub fn bind<'a>(context: &Context, kernel: &'a Kernel, words: &[String]) -> Result<Vec<Binding<'a>>> {
    let params = kernel.params();
    let mut given = vec![None; params.len()];
    let mut unnamed = Vec::new();
    for word in words {
        let Some((name, text)) = word.split_once('=').filter(|(name, _)| !name.contains('@')) else {
            unnamed.push(word.as_str());
            continue;
        };
        let index = params.iter().position(|param| param.name == name);
        let index = index.ok_or_else(|| format!("{} has no parameter `{name}`", signature(kernel)))?;
        if given[index].replace(text).is_some() {
            return Err(format!("`{name}` is given twice").into());
        }
    }
    let mut unnamed = unnamed.into_iter();
    let texts: Vec<_> = given.into_iter().map(|text| text.or_else(|| unnamed.next())).collect();
    if let Some(extra) = unnamed.next() {
        return Err(format!("{} has no parameter left for `{extra}`", signature(kernel)).into());
    }
    let given = params.iter().zip(texts).map(|(param, text)| {
        let text = text.ok_or_else(|| format!("{} needs an argument for `{}`", signature(kernel), param.name))?;
        Ok((param, text, reference(text, params)))
    });
    let given = given.collect::<Result<Vec<_>>>()?;

    // Those that take their size from another come second.
    let mut bindings = Vec::from_iter(params.iter().map(|_| None));
    for is_second in [false, true] {
        for (index, &(param, text, reference)) in given.iter().enumerate().filter(|it| it.1.2.is_some() == is_second) {
            let sizes = |other: usize| bindings[other].as_ref().and_then(Binding::sizes);
            let text = reference.map_or(Ok(text.into()), |(start, other)| resolve(start, sizes(other)));
            let binding = text.and_then(|text| parse(context, param, &text));
            bindings[index] = Some(binding.map_err(|error| format!("argument `{}`: {error}", param.name))?);
        }
    }
    Ok(bindings.into_iter().flatten().collect())
}

/// The start of `zeros:NAME` or `width:NAME`, and the parameter with that name.
fn reference<'a>(text: &'a str, params: &[Param]) -> Option<(&'a str, usize)> {
    let (start, name) = text.rsplit_once(':').filter(|_| !text.contains('@'))?;
    let is_number = split_type(text).is_some_and(|(_, rest)| rest == name);
    Some((start, params.iter().position(|param| param.name == name && !is_number)?))
}

/// The same with numbers in place of the name.
fn resolve(start: &str, sizes: Option<&[usize]>) -> Result<String> {
    let sizes = sizes.ok_or("it names an argument that is no buffer with a size of its own")?;
    let (ty, word) = start.split_at(start.rfind(':').map_or(0, |colon| colon + 1));
    Ok(match ["width", "height", "depth"].iter().position(|&axis| axis == word) {
        Some(axis) => format!("{ty}{}", sizes.get(axis).unwrap_or(&1)),
        None => format!("{start}:{}", Vec::from_iter(sizes.iter().map(usize::to_string)).join("x")),
    })
}

fn parse<'a>(context: &Context, param: &'a Param, text: &str) -> Result<Binding<'a>> {
    let (item, text) =
        split_type(text).map_or((Element::of_type(&param.type_name), text), |(item, rest)| (Some(item), rest));
    let array = || Array::parse(text, item, context.device().info().max_allocation);
    let (arg, contents) = match param.ty {
        ParamType::Value { .. } => (Arg::Bytes(array()?.bytes.into()), None),
        ParamType::Local => {
            let item = item.ok_or("its type is not a built-in one: give the size in bytes, as in uchar:1024")?;
            (Arg::Local(parse_count(text)?.saturating_mul(item_bytes(item))), None)
        }
        ParamType::Sampler => (images::sampler(text)?.into(), None),
        ParamType::Image(shape, _) => {
            let (_, width) = item.unwrap_or(images::USUAL_PIXEL);
            let mut array =
                Array::parse(text, item.or(Some(images::USUAL_PIXEL)), context.device().info().max_allocation)?;
            let sizes = array.sizes(width);
            let image = images::image(context, shape, item, &sizes, &std::mem::take(&mut array.bytes))?;
            ((&image).into(), Some(Contents { array, width, sizes }))
        }
        ParamType::Global | ParamType::Constant if text == "null" => (Arg::Null, None),
        ParamType::Global | ParamType::Constant => {
            let mut array = array()?;
            let width = item.map_or(1, |(_, width)| width);
            let sizes = array.sizes(width);
            let buffer = Buffer::from_slice(context, &std::mem::take(&mut array.bytes))?;
            (Arg::Buffer(buffer), Some(Contents { array, width, sizes }))
        }
    };
    Ok(Binding { param, arg, contents })
}

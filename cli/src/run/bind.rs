//! Matches the words of the command line to a kernel's parameters.

use quadrille_hostrt::{Arg, Buffer, Context, Kernel, Param, ParamType};

use crate::Result;
use crate::array::{Array, Element, item_bytes, parse_count, split_type};

/// One parameter with its argument.
pub struct Binding<'a> {
    pub param: &'a Param,
    pub arg: Arg,
    /// What a buffer was filled with, and how many items that is.
    contents: Option<(Array, usize)>,
}

impl Binding<'_> {
    pub fn is_buffer(&self) -> bool {
        self.contents.is_some()
    }

    pub fn is_output(&self) -> bool {
        self.is_buffer() && self.param.ty == ParamType::Global && !self.param.is_const
    }

    pub fn item_count(&self) -> Option<usize> {
        self.contents.as_ref().map(|&(_, count)| count)
    }

    /// What the buffer holds now.
    pub fn read(&self) -> Result<Array> {
        let (Arg::Buffer(buffer), Some((array, _))) = (&self.arg, &self.contents) else {
            return Err(format!("`{}` is not a buffer", self.param.name).into());
        };
        Ok(Array { element: array.element, shape: array.shape.clone(), bytes: buffer.to_vec()? })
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
    let bind_one = |(param, text): (&'a Param, Option<&str>)| {
        let text = text.ok_or_else(|| format!("{} needs an argument for `{}`", signature(kernel), param.name))?;
        parse(context, param, text).map_err(|error| format!("argument `{}`: {error}", param.name).into())
    };
    params.iter().zip(texts).map(bind_one).collect()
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
        ParamType::Image(..) | ParamType::Sampler => return Err("images and samplers need a host program".into()),
        ParamType::Global | ParamType::Constant if text == "null" => (Arg::Null, None),
        ParamType::Global | ParamType::Constant => {
            let mut array = array()?;
            let count = array.bytes.len() / item_bytes(item.unwrap_or((array.element, 1)));
            (Arg::Buffer(Buffer::from_slice(context, &std::mem::take(&mut array.bytes))?), Some((array, count)))
        }
    };
    Ok(Binding { param, arg, contents })
}

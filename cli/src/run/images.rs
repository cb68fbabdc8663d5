//! Arguments for images and samplers.

use quadrille_hostrt::{
    Addressing, ChannelOrder, ChannelType, Context, Filter, Image, ImageFormat, ImageLayout, ImageShape, Sampler,
};

use crate::Result;
use crate::array::{Element, Item};

/// Of an image that is given no type. Kernels read it as floats from 0 to 1.
pub const USUAL_PIXEL: Item = (Element::BYTE, 4);

fn format(pixel: Option<Item>) -> Result<ImageFormat> {
    use ChannelType::*;
    let Some((element, width)) = pixel else { return Ok(ImageFormat::new(ChannelOrder::Rgba, Unorm8)?) };
    let orders = [(1, ChannelOrder::R), (2, ChannelOrder::Rg), (4, ChannelOrder::Rgba)];
    let integers = [("char", I8), ("uchar", U8), ("short", I16), ("ushort", U16), ("int", I32), ("uint", U32)];
    let order = orders.into_iter().find(|&(channels, _)| channels == width);
    let ty = integers.into_iter().chain([("half", Half), ("float", Float)]).find(|&(name, _)| name == element.name);
    let ((_, order), (_, ty)) = order.zip(ty).ok_or("an image has 1, 2 or 4 channels of at most 32 bits")?;
    Ok(ImageFormat::new(order, ty)?)
}

pub fn image(
    context: &Context,
    shape: ImageShape,
    pixel: Option<Item>,
    sizes: &[usize],
    bytes: &[u8],
) -> Result<Image> {
    if sizes.len() > shape.axes() {
        return Err(format!("an {} has {} dimensions, not {}", shape.name(), shape.axes(), sizes.len()).into());
    }
    let size = [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
    Ok(Image::from_slice(context, ImageLayout { shape, format: format(pixel)?, size }, bytes)?)
}

/// From words with commas between.
pub fn sampler(text: &str) -> Result<Sampler> {
    let usual = Sampler { is_normalized: false, addressing: Addressing::ClampToEdge, filter: Filter::Nearest };
    let sampler = text.split(',').try_fold(usual, |sampler, word| match word {
        "nearest" => Ok(Sampler { filter: Filter::Nearest, ..sampler }),
        "linear" => Ok(Sampler { filter: Filter::Linear, ..sampler }),
        "edge" => Ok(Sampler { addressing: Addressing::ClampToEdge, ..sampler }),
        "border" => Ok(Sampler { addressing: Addressing::Clamp, ..sampler }),
        "repeat" => Ok(Sampler { addressing: Addressing::Repeat, ..sampler }),
        "mirror" => Ok(Sampler { addressing: Addressing::MirroredRepeat, ..sampler }),
        "normalized" => Ok(Sampler { is_normalized: true, ..sampler }),
        _ => Err(format!("`{word}` is none of nearest, linear, edge, border, repeat, mirror and normalized")),
    })?;
    if matches!(sampler.addressing, Addressing::Repeat | Addressing::MirroredRepeat) && !sampler.is_normalized {
        return Err("repeat and mirror need normalized too".into());
    }
    Ok(sampler)
}

//! PNG, JPEG and PNM files. Each item of an array is one pixel: grey, grey and alpha, RGB or RGBA by its width.

use std::io::{Cursor, Write};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::pnm::PnmEncoder;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader};

use super::element::{Class, Element};
use super::{Array, Item, item_bytes};
use crate::Result;

const JPEG_QUALITY: u8 = 92;
/// Pixels pass through 16 bits, in which an 8-bit value is this many times as large.
const WIDENING: u16 = 257;

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_picture(path: &Path) -> bool {
    ["png", "jpg", "jpeg", "pgm", "ppm", "pam", "pbm", "pnm"].contains(&&extension(path)[..])
}

/// The value of white. A `char` has the bits of a `uchar`.
fn white(element: Element) -> f64 {
    match (element.class, element.bytes) {
        (Class::Float, _) => 1.0,
        (Class::Unsigned, 2) => 65535.0,
        _ => 255.0,
    }
}

/// It is turned as a viewer would show it. `limit` is in bytes.
pub fn decode(file: &[u8], item: Item, limit: u64) -> Result<Array> {
    let (element, width) = item;
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    let ((columns, rows), orientation) = (decoder.dimensions(), decoder.orientation()?);
    let pixels = u64::from(columns) * u64::from(rows);
    if pixels == 0 || pixels.saturating_mul(item_bytes(item) as u64).max(decoder.total_bytes()) > limit {
        return Err(format!("its {columns}x{rows} pixels must take from 1 to {limit} bytes").into());
    }
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let sizes = [picture.width() as usize, picture.height() as usize];
    let samples = match width {
        1 => picture.into_luma16().into_raw(),
        2 => picture.into_luma_alpha16().into_raw(),
        3 => picture.into_rgb16().into_raw(),
        4 => picture.into_rgba16().into_raw(),
        _ => return Err(format!("a pixel has 1 to 4 elements, not {width}").into()),
    };
    Ok(Array::of_items(item, &sizes, &|index| {
        let value = f64::from(samples[index]) * white(element) / 65535.0;
        element.bits_of(if element.class == Class::Float { value } else { value.round() })
    }))
}

/// The columns and rows of the picture that an array makes.
pub fn frame(array: &Array, width: usize, path: &Path) -> Result<[u32; 2]> {
    match array.sizes(width)[..] {
        _ if width > 4 => Err(format!("a pixel has 1 to 4 elements, not {width}").into()),
        _ if extension(path) == "pbm" => Err("it would keep only black and white: use .pgm".into()),
        [columns, rows] if extension(path).starts_with('j') && columns.max(rows) > u16::MAX.into() => {
            Err("a JPEG has at most 65535 pixels each way".into())
        }
        [columns, rows] => Ok([columns.try_into()?, rows.try_into()?]),
        _ => Err("a picture needs an array with a width and a height, such as zeros:320x240".into()),
    }
}

/// Values beyond black and white are clamped. Only `ushort` gives 16 bits, where the format has them.
pub fn encode(array: &Array, width: usize, path: &Path) -> Result<Vec<u8>> {
    let ([columns, rows], element) = (frame(array, width, path)?, array.element);
    let (element, is_deep) = (if element.bytes == 1 { Element::BYTE } else { element }, white(element) > 255.0);
    let sample = |bytes| {
        let share = (element.value(bytes) / white(element)).clamp(0.0, 1.0);
        if is_deep { (share * 65535.0).round() as u16 } else { (share * 255.0).round() as u16 * WIDENING }
    };
    let items = array.bytes.chunks_exact(item_bytes((element, width)));
    let samples = items.flat_map(|item| item.chunks_exact(element.bytes).take(width).map(sample)).collect();
    let picture = match width {
        1 => ImageBuffer::from_raw(columns, rows, samples).map(DynamicImage::ImageLuma16),
        2 => ImageBuffer::from_raw(columns, rows, samples).map(DynamicImage::ImageLumaA16),
        3 => ImageBuffer::from_raw(columns, rows, samples).map(DynamicImage::ImageRgb16),
        _ => ImageBuffer::from_raw(columns, rows, samples).map(DynamicImage::ImageRgba16),
    };
    let (picture, extension) = (picture.ok_or("the array does not fill its shape")?, extension(path));
    let has_colour = extension == "ppm" || (width > 2 && extension != "pgm");
    let has_alpha = width.is_multiple_of(2) && ["png", "pam"].contains(&&extension[..]);
    let picture: DynamicImage = match (has_colour, has_alpha, is_deep && !extension.starts_with('j')) {
        (false, false, false) => picture.into_luma8().into(),
        (false, true, false) => picture.into_luma_alpha8().into(),
        (true, false, false) => picture.into_rgb8().into(),
        (true, true, false) => picture.into_rgba8().into(),
        (false, false, true) => picture.into_luma16().into(),
        (true, false, true) => picture.into_rgb16().into(),
        (_, true, true) => picture,
    };
    let mut file = Cursor::new(Vec::new());
    match &extension[..] {
        "png" => picture.write_to(&mut file, ImageFormat::Png)?,
        "jpg" | "jpeg" => picture.write_with_encoder(JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY))?,
        "pam" => picture.write_with_encoder(PnmEncoder::new(&mut file))?,
        // The crate's encoder has no 16-bit PPM.
        _ => {
            let white = if is_deep { 65535 } else { 255 };
            write!(file, "P{}\n{columns} {rows}\n{white}\n", if has_colour { 6 } else { 5 })?;
            let samples = picture.as_bytes().chunks_exact(1 + usize::from(is_deep));
            file.get_mut().extend(samples.flat_map(|sample| sample.iter().rev()));
        }
    }
    Ok(file.into_inner())
}

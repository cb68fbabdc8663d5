//! Images and samplers. An image is a buffer of rows of pixels, so devices know nothing of it.

mod format;
mod sampler;

use bytemuck::Pod;
pub use format::{ChannelOrder, ChannelType, ImageFormat};
use quadrille_backend::pipeline::with_default_floats;
use quadrille_ir::{ImageField, ImageShape};
pub use sampler::{Addressing, Filter, Sampler};

use crate::{Buffer, Command, Context, Error, Rect, Result};

/// What an image is, apart from its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageLayout {
    pub shape: ImageShape,
    pub format: ImageFormat,
    /// In pixels, with 1 for each coordinate that the shape lacks. An array's last coordinate is the layer.
    pub size: [usize; 3],
}

impl ImageLayout {
    pub const fn max_size(shape: ImageShape) -> [usize; 3] {
        const SIDE: usize = 16384;
        const DEPTH: usize = 2048;
        match shape {
            ImageShape::D1 => [SIDE, 1, 1],
            ImageShape::D1Buffer => [1 << 27, 1, 1],
            ImageShape::D1Array => [SIDE, DEPTH, 1],
            ImageShape::D2 => [SIDE, SIDE, 1],
            ImageShape::D2Array => [SIDE, SIDE, DEPTH],
            ImageShape::D3 => [DEPTH; 3],
        }
    }

    /// A box of pixels, in memory with these distances between rows and between slices. A pitch of 0 leaves no gap.
    pub fn rect(&self, origin: [usize; 3], region: [usize; 3], [row, slice]: [usize; 2]) -> Result<Rect> {
        if (0..3).any(|axis| origin[axis].checked_add(region[axis]).is_none_or(|end| end > self.size[axis])) {
            return Err(Error::OutOfBounds);
        }
        let in_bytes = |[x, y, z]: [usize; 3]| [x.saturating_mul(self.format.pixel_bytes()), y, z];
        Rect::new(in_bytes(origin), in_bytes(region), row, slice)
    }

    pub fn check_size(&self) -> Result<()> {
        let limits = Self::max_size(self.shape);
        if self.size.iter().zip(limits).any(|(&size, limit)| size == 0 || size > limit) {
            return Err(Error::ImageSize(format!("an {} has from 1 to {limits:?} pixels", self.shape.name())));
        }
        Ok(())
    }

    /// All of it, with rows this many bytes apart.
    fn whole(&self, row_pitch: usize) -> Result<Rect> {
        self.check_size()?;
        // Kernels count pixels in an `int`.
        let [width, rows, slices] = self.size.map(|size| size as u64);
        let pitch = width.max((row_pitch / self.format.pixel_bytes()) as u64);
        if pitch.saturating_mul(rows * slices) > i32::MAX as u64 {
            return Err(Error::ImageSize("an image has fewer than 2^31 pixels, with the gaps between its rows".into()));
        }
        self.rect([0; 3], self.size, [row_pitch, 0])
    }
}

/// Pixels in device memory. Clones refer to the same image. Its methods act at once, as those of a [`Buffer`] do.
#[derive(Clone)]
pub struct Image {
    buffer: Buffer,
    layout: ImageLayout,
    pitches: [usize; 2],
}

impl Image {
    /// An image of zeros.
    pub fn new(context: &Context, layout: ImageLayout) -> Result<Self> {
        let whole = layout.whole(0)?;
        Ok(Self { buffer: Buffer::new(context, whole.span().end)?, layout, pitches: whole.pitches() })
    }

    /// An image that holds a copy of `pixels`, whose rows have no gaps.
    pub fn from_slice<T: Pod>(context: &Context, layout: ImageLayout, pixels: &[T]) -> Result<Self> {
        if layout.whole(0)?.span().end != size_of_val(pixels) {
            return Err(Error::OutOfBounds);
        }
        Self::over(&Buffer::from_slice(context, pixels)?, layout, 0)
    }

    /// An image that shares a buffer's memory. The pitch is in bytes: a multiple of a pixel's, or 0 for no gaps.
    pub fn over(buffer: &Buffer, layout: ImageLayout, row_pitch: usize) -> Result<Self> {
        let pitches = layout.whole(row_pitch)?.pitches();
        if !row_pitch.is_multiple_of(layout.format.pixel_bytes()) {
            return Err(Error::OutOfBounds);
        }
        let bytes = pitches[1].checked_mul(layout.size[2]).ok_or(Error::OutOfBounds)?;
        Ok(Self { buffer: buffer.sub_buffer(0, bytes)?, layout, pitches })
    }

    pub fn layout(&self) -> &ImageLayout {
        &self.layout
    }

    /// Its memory. Transfers go through that, with a box from [`rect`](Self::rect).
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Where a box of pixels lies in the buffer.
    pub fn rect(&self, origin: [usize; 3], region: [usize; 3]) -> Result<Rect> {
        self.layout.rect(origin, region, self.pitches)
    }

    /// A copy of its pixels, without gaps.
    pub fn to_vec<T: Pod>(&self) -> Result<Vec<T>> {
        let dense = self.layout.whole(0)?;
        let mut pixels = vec![T::zeroed(); dense.span().end.div_ceil(size_of::<T>().max(1))];
        self.buffer.read_rect(self.rect([0; 3], self.layout.size)?, dense, bytemuck::cast_slice_mut(&mut pixels))?;
        Ok(pixels)
    }

    pub(crate) fn field(&self, field: ImageField) -> u32 {
        let ImageLayout { format, size: [width, height, depth], .. } = self.layout;
        match field {
            ImageField::Format => (format.order() as u32) << 16 | format.channel_type() as u32,
            ImageField::Width => width as u32,
            ImageField::Height => height as u32,
            ImageField::Depth => depth as u32,
            ImageField::Pitch => (self.pitches[0] / format.pixel_bytes()) as u32,
        }
    }
}

impl Command {
    /// Sets a box of pixels to red, green, blue and alpha: the bits of floats, unless the channels are plain integers.
    pub fn fill_image(image: &Image, origin: [usize; 3], region: [usize; 3], color: [u32; 4]) -> Result<Self> {
        let pixel = with_default_floats(|| image.layout.format.encode(color));
        Self::fill_rect(&image.buffer, image.rect(origin, region)?, &pixel)
    }

    /// Copies a box of pixels between images of one format.
    pub fn copy_image(
        target: &Image,
        to: [usize; 3],
        source: &Image,
        from: [usize; 3],
        region: [usize; 3],
    ) -> Result<Self> {
        if target.layout.format != source.layout.format {
            return Err(Error::FormatMismatch);
        }
        Self::copy(&target.buffer, target.rect(to, region)?, &source.buffer, source.rect(from, region)?)
    }
}

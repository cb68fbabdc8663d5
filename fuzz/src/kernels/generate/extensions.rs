//! Sub-groups, `half`, generic pointers and images.

use fastrand::Rng;
use quadrille_hostrt::{ChannelOrder, ChannelType, ImageFormat, ImageLayout, ImageShape};

use super::super::Argument;
use super::super::tree::Node;
use super::super::types::{Class, Type};
use super::Generator;
use super::expression::Wanted;
use super::floats::FloatUse;
use super::launch::flattened;

/// A value from a lane counts only if that lane is active. One NaN stands for all.
const MACROS: &str = "\
#define LANE get_sub_group_local_id()
#define FROM(lane, value) (value & -sub_group_ballot_bit_extract(sub_group_ballot(1), (lane) % 16))
#define SHUFFLE(x, k) FROM(k, sub_group_shuffle(x, k))
#define XOR(x, k) FROM(LANE ^ k, sub_group_shuffle_xor(x, k))
#define UP(x, k) FROM(LANE - k, sub_group_shuffle_up(x, k))
#define ROTATE(x, k) FROM(LANE + k, sub_group_rotate(x, k))
uint halves(half2 x) { return as_uint(select(x, (half2)2, isnan(x))); }
";

const POINTER_MACROS: &str = "\
typedef struct { const uchar *to[2]; } Pointers;
uint byte_at(const uchar *p) { return *p; }
uint either(global const void *shared, uint own, int which) { return byte_at(which ? shared : (const void *)&own); }
uint stored(global const void *shared, uint own, int which) {
  Pointers both = {{(const void *)shared, (const void *)&own}};
  return byte_at(both.to[which]) + (to_global(both.to[!which]) != 0);
}
";

/// Which of them a kernel uses.
#[derive(Clone, Copy, Default)]
pub struct Extensions {
    pub sub_groups: bool,
    half: bool,
    /// Every pointer without an address space is then generic.
    pub generic: bool,
    image: Option<ImageLayout>,
}

impl Extensions {
    pub fn new(rng: &mut Rng) -> Self {
        let (sub_groups, half, generic) = (rng.u32(..3) > 0, rng.u32(..3) == 0, rng.u32(..3) == 0);
        let orders = [ChannelOrder::R, ChannelOrder::Rg, ChannelOrder::Rgba];
        let types = [ChannelType::U8, ChannelType::U32, ChannelType::I16, ChannelType::Unorm8, ChannelType::Snorm16];
        let format = ImageFormat::new(orders[rng.usize(..3)], types[rng.usize(..5)]).ok().filter(|_| rng.u32(..3) == 0);
        let image = format.map(|format| ImageLayout { shape: ImageShape::D2, format, size: [rng.usize(1..20), 7, 1] });
        Self { sub_groups, half, generic, image }
    }

    pub fn definitions(self) -> String {
        let parts = [(self.sub_groups || self.half, MACROS), (self.generic, POINTER_MACROS)];
        parts.into_iter().filter_map(|(is_used, text)| is_used.then_some(text)).collect()
    }

    pub fn parameters(self) -> &'static str {
        self.image.map_or("", |_| "read_only image2d_t source, write_only image2d_t target, ")
    }
}

/// The suffix of an image's functions, and the type of its channels in them.
fn channels(layout: ImageLayout) -> (&'static str, Type) {
    match layout.format.channel_type() {
        ChannelType::U8 | ChannelType::U32 => ("ui", Type::UINT),
        ChannelType::I16 => ("i", Type::INT),
        _ => ("f", Type::scalar(Class::Float, 32)),
    }
}

impl Generator {
    pub fn image_arguments(&mut self) -> Vec<Argument> {
        let Some(source) = self.extensions.image else { return Vec::new() };
        let target = ImageLayout { size: [self.launch.items(), 1, 1], ..source };
        let bytes = |layout: ImageLayout| layout.size[0] * layout.size[1] * layout.format.pixel_bytes();
        [source, target].map(|it| Argument::Image(it, (0..bytes(it)).map(|_| self.rng.u8(..)).collect())).into()
    }

    /// Each work-item writes a pixel of its own.
    pub fn image_write(&mut self) -> Option<Node> {
        let (suffix, ty) = channels(self.extensions.image?);
        let (pixel, ty) = (flattened(&self.launch.global_axes()).text, ty.with_width(4));
        let text = format!("write_image{suffix}(target, (int2)({pixel}, 0), $);");
        Some(Node::statement(text, vec![self.tamed_value(ty)]))
    }

    pub fn extension(&mut self, (ty, depth): Wanted) -> Option<Node> {
        let Extensions { sub_groups, half, generic, image } = self.extensions;
        if self.scope.wants_uniform || !(sub_groups || half || generic || image.is_some()) {
            return None;
        }
        let (from, node) = match self.rng.u32(..12) {
            0 | 1 if sub_groups => self.collective(depth),
            2 if half && self.float_use != FloatUse::Native => (Type::UINT, self.half_arithmetic(depth)?),
            3 if generic => {
                let text = format!("{}({}, $, $)", self.pick(&["either", "stored"]), self.arrays[0].name);
                let operands = vec![self.expression(Type::UINT, depth), self.index(2, depth)];
                (Type::UINT, Node::value(Type::UINT, text, operands))
            }
            4 if self.scope.call_depth == 0 => self.image_read(image?, depth)?,
            _ => return None,
        };
        Some(self.converted(node, from, ty))
    }

    fn collective(&mut self, depth: u32) -> (Type, Node) {
        let ty = Type::scalar(Class::Unsigned, self.element_type().bits);
        let kind = self.pick(&["reduce", "scan_inclusive", "scan_exclusive"]);
        let operation = self.pick(&["add", "add", "mul", "min", "max", "and", "xor"]);
        let (ty, text, operands) = match self.rng.u32(..9) {
            0 => (Type::UINT, "sub_group_ballot($).x".into(), vec![self.condition(depth)]),
            1 => {
                let name = self.pick(&["any", "all", "scan_exclusive_logical_xor"]);
                (Type::INT, format!("sub_group_non_uniform_{name}($)"), vec![self.condition(depth)])
            }
            2 => {
                let text =
                    self.pick(&["(uint)sub_group_elect()", "LANE", "get_sub_group_id()", "get_sub_group_size()"]);
                (Type::UINT, text.into(), Vec::new())
            }
            3 => (ty, "sub_group_broadcast_first($)".into(), vec![self.expression(ty, depth)]),
            4 => {
                let text = format!("sub_group_clustered_reduce_{operation}($, {})", 1 << self.rng.u32(..5));
                (ty, text, vec![self.expression(ty, depth)])
            }
            5 | 6 => (ty, format!("sub_group_non_uniform_{kind}_{operation}($)"), vec![self.expression(ty, depth)]),
            _ => {
                let text = format!("(({ty}){}($, $))", self.pick(&["SHUFFLE", "XOR", "UP", "ROTATE"]));
                (ty, text, vec![self.expression(ty, depth), self.perhaps_uniform(|this| this.index(16, 0))])
            }
        };
        // Operators promote narrow operands, which would choose another overload.
        let operands = operands.into_iter().enumerate().map(|(index, operand)| match index {
            0 if ty.bits < 32 => Node::fixed(format!("(({ty})$)"), vec![operand]),
            _ => operand,
        });
        (ty, Node::value(ty, text, operands.collect()))
    }

    /// On pairs of any bits.
    fn half_arithmetic(&mut self, depth: u32) -> Option<Node> {
        let text = self.pick(&[
            "# + #",
            "# * # - #",
            "(# + #).yx * #.x",
            "# * #.yx * (half2)(0.3h, 3)",
            "(half2)(#.y * #.x, #.x + 1)",
            "fabs(#) / #",
            "convert_half2(convert_float2(#) * 0.3f)",
            "fma(#, #, #)",
        ]);
        self.operation((Type::UINT, depth), Type::UINT, format!("halves({})", text.replace('#', "as_half2((uint)$)")))
    }

    fn image_read(&mut self, layout: ImageLayout, depth: u32) -> Option<(Type, Node)> {
        let ((suffix, ty), channel) = (channels(layout), self.pick(&["x", "y", "w"]));
        // Blends of 16-bit channels are inexact, and a target may or may not fuse them.
        let blends_exactly = layout.format.channel_type() == ChannelType::Unorm8;
        let filter = if ty.is_float() && self.rng.bool() && blends_exactly { "LINEAR" } else { "NEAREST" };
        let place = match self.rng.u32(..3) {
            0 => format!("CLK_ADDRESS_{}, (int2)((char)$, $ % 9)", self.pick(&["CLAMP", "CLAMP_TO_EDGE"])),
            _ => format!(
                "CLK_NORMALIZED_COORDS_TRUE | CLK_FILTER_{filter} | CLK_ADDRESS_{}, (float2)((char)$, $ % 99) / 64",
                self.pick(&["CLAMP", "CLAMP_TO_EDGE", "REPEAT", "MIRRORED_REPEAT"])
            ),
        };
        let text = format!("read_image{suffix}(source, {place}).{channel}");
        Some((ty, self.operation((ty, depth), Type::INT, text)?))
    }
}

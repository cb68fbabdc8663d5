//! The index space, and the macros by which a kernel finds its place in it.

use fastrand::Rng;

use super::super::tree::Node;

const MOST_ITEMS: usize = 600;
const MOST_IN_GROUP: usize = 256;

/// A number that takes every value below `size`.
#[derive(Clone)]
pub struct Axis {
    pub text: String,
    pub size: usize,
}

#[derive(Clone)]
pub struct Launch {
    pub global: Vec<usize>,
    /// Work-items beyond this return at once, and the buffers have no room for them.
    used: Vec<usize>,
    pub local: Option<Vec<usize>>,
    pub offset: Vec<usize>,
    /// The kernel may have barriers and local memory.
    pub cooperates: bool,
    /// The type in which indices are computed.
    pub index_type: &'static str,
}

impl Launch {
    pub fn new(rng: &mut Rng, needs_groups: bool) -> Self {
        let cooperates = rng.u32(..3) == 0;
        let dimensions = [1, 1, 1, 2, 2, 3][rng.usize(..6)];
        let most_items = if rng.u32(..6) == 0 { MOST_ITEMS } else { 100 };
        loop {
            let side = |rng: &mut Rng| if rng.u32(..3) > 0 { 1 << rng.u32(..9) } else { rng.usize(1..50) };
            let local: Vec<_> = (0..dimensions).map(|_| side(rng)).collect();
            let global: Vec<_> = local.iter().map(|size| size * [1, 1, 2, 3, 5, 14][rng.usize(..6)]).collect();
            if local.iter().product::<usize>() <= MOST_IN_GROUP && global.iter().product::<usize>() <= most_items {
                let has_offset = rng.u32(..4) == 0;
                let offset = |_| if has_offset { [0, 1, 3, 16, 37, 1000, 1 << 24][rng.usize(..7)] } else { 0 };
                let offset = (0..dimensions).map(offset).collect();
                let is_guarded = !cooperates && rng.u32(..3) == 0;
                return Self {
                    used: global
                        .iter()
                        .map(|&size| if is_guarded { rng.usize(size.div_ceil(2)..=size) } else { size })
                        .collect(),
                    offset,
                    local: (cooperates || needs_groups || rng.bool()).then_some(local),
                    index_type: ["int", "int", "uint", "size_t"][rng.usize(..4)],
                    global,
                    cooperates,
                };
            }
        }
    }

    /// A few groups of the sizes that libraries choose.
    pub fn of_whole_groups(rng: &mut Rng, least_items: usize) -> Self {
        const SIZES: [&[usize]; 18] = [
            &[16],
            &[32],
            &[64],
            &[64],
            &[128],
            &[256],
            &[24],
            &[5],
            &[8, 8],
            &[16, 4],
            &[16, 16],
            &[4, 8],
            &[1, 32],
            &[7, 3],
            &[32, 2],
            &[2, 4, 4],
            &[100],
            &[20, 4],
        ];
        let sizes = Vec::from_iter(SIZES.iter().filter(|sides| sides.iter().product::<usize>() >= least_items));
        let local = sizes[rng.usize(..sizes.len())].to_vec();
        let mut global = local.clone();
        for size in &mut global {
            *size *=
                [1, 2, 3, 4, 14][rng.usize(..if local.iter().product::<usize>() * local.len() > 64 { 3 } else { 5 })];
        }
        let start = if rng.u32(..8) == 0 { 16 } else { 0 };
        let (offset, index_type) = (vec![start; local.len()], ["int", "int", "uint", "size_t"][rng.usize(..4)]);
        Self { used: global.clone(), global, local: Some(local), offset, cooperates: true, index_type }
    }

    pub fn items(&self) -> usize {
        self.used.iter().product()
    }

    /// `n` is the value of the argument of that name.
    pub fn guard(&self, n: u32) -> Node {
        let axes = self.global_axes().into_iter().zip(&self.global).filter(|(axis, size)| axis.size < **size);
        let guard =
            |(axis, _): (Axis, _)| format!("if ({} >= n + {}) return;\n", axis.text, axis.size as i32 - n as i32);
        Node::fixed(axes.map(guard).collect::<String>(), Vec::new())
    }

    pub fn attribute(&self, is_wanted: bool) -> String {
        let Some(local) = self.local.as_ref().filter(|_| is_wanted) else { return String::new() };
        let [x, y, z] = [0, 1, 2].map(|axis| local.get(axis).unwrap_or(&1));
        format!("__attribute__((reqd_work_group_size({x}, {y}, {z}))) ")
    }

    pub fn macros(&self) -> Vec<String> {
        let define = |name: String, value: String| format!("#define {name} (({})({value}))", self.index_type);
        let mut lines = Vec::new();
        for (axis, offset) in self.offset.iter().enumerate() {
            let start = match offset {
                0 => String::new(),
                1..=16 => format!(" - {offset}"),
                _ => format!(" - get_global_offset({axis})"),
            };
            lines.push(define(format!("G{axis}"), format!("get_global_id({axis}){start}")));
            if self.local.is_some() {
                lines.push(define(format!("L{axis}"), format!("get_local_id({axis})")));
                lines.push(define(format!("W{axis}"), format!("get_group_id({axis})")));
            }
        }
        lines
    }

    pub fn global_axes(&self) -> Vec<Axis> {
        axes('G', self.used.iter().copied())
    }

    pub fn local_axes(&self) -> Vec<Axis> {
        axes('L', self.local.iter().flatten().copied())
    }

    pub fn group_axes(&self) -> Vec<Axis> {
        axes('W', self.local.iter().flatten().zip(&self.global).map(|(local, global)| global / local))
    }
}

fn axes(letter: char, sizes: impl Iterator<Item = usize>) -> Vec<Axis> {
    sizes.enumerate().map(|(axis, size)| Axis { text: format!("{letter}{axis}"), size }).collect()
}

/// One axis for several, of which the first is the fastest.
pub fn flattened(axes: &[Axis]) -> Axis {
    let join = |slow: Axis, fast: Axis| Axis {
        text: format!("({} * {} + {})", slow.text, fast.size, fast.text),
        size: slow.size * fast.size,
    };
    axes.iter().cloned().rev().reduce(join).unwrap_or(Axis { text: "0".into(), size: 1 })
}

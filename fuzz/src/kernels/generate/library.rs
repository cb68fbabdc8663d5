//! Kernels in the shapes that libraries ship: tiles with halos, exchanges, tables, counters, and work-items that are
//! numbered against the grain of their memory. Each shape comes with near misses, which a pass must leave alone.
//!
//! A work-item stirs all that it loads into `h`, and takes from there all that it stores.

use fastrand::Rng;
use quadrille_hostrt::Floats;

use super::super::tree::{Kind, Node};
use super::super::{Argument, Case};
use super::launch::{Axis, Launch, flattened};

const INPUT_WORDS: usize = 2048;
/// How many words of `out` each work-item has.
const OUTPUT_WORDS: usize = 8;
const BARRIER: &str = "barrier(CLK_LOCAL_MEM_FENCE);\n";
/// Types of cells, with their sizes, a value made from `h`, and a word made from a cell `v`.
const CELLS: [(&str, usize, &str, &str); 11] = [
    ("uint", 4, "h", "v"),
    ("uint", 4, "h", "v"),
    ("float", 4, "(float)(h >> 12)", "as_uint(v)"),
    ("uchar", 1, "(uchar)h", "v"),
    ("short", 2, "(short)h", "v"),
    ("ulong", 8, "upsample(h, h * 7)", "(uint)(v >> 20) + (uint)v"),
    ("uchar3", 4, "as_uchar4(h).xyz", "v.x + v.y * 3 + v.z * 7"),
    ("uchar4", 4, "as_uchar4(h)", "as_uint(v.wzxy)"),
    ("uint2", 8, "(uint2)(h, h >> 3)", "v.x + v.y * 3"),
    ("uint3", 16, "(uint3)(h, h >> 3, ~h)", "v.x + v.y * 3 + v.z * 5"),
    ("uint4", 16, "(uint4)(h, h >> 3, ~h, h * 9)", "v.x + v.y * 3 + (v.z ^ v.w)"),
];

struct Writer {
    rng: Rng,
    launch: Launch,
    /// Work-items in a group. The kernel calls its own `i`, and its group `g`.
    items: usize,
    declarations: String,
    local_argument: Option<(String, usize)>,
    /// What is left of local memory.
    room: usize,
}

/// An array, with its entry in `CELLS`.
#[derive(Clone)]
struct Array {
    name: String,
    cell: usize,
    length: usize,
}

impl Array {
    fn store(&self, index: &str) -> String {
        format!("h = h * 5 + 1; {}[{index}] = {};", self.name, CELLS[self.cell].2)
    }

    fn load(&self, index: &str) -> String {
        let (ty, .., word) = CELLS[self.cell];
        format!("{{ {ty} v = {}[{index}]; h = rotate(h, 5u) + ({word}); }}", self.name)
    }
}

fn optional(text: String) -> Node {
    Node::statement(text, Vec::new())
}

fn needed(text: String) -> Node {
    Node::fixed(text + "\n", Vec::new())
}

/// Parts that are only free of races together.
fn sealed(parts: Vec<Node>) -> Node {
    Node::new(Kind::Sealed, format!("{{\n{}}}", "$\n".repeat(parts.len())), parts)
}

pub fn generate(mut rng: Rng) -> Case {
    // Only a large group that does nothing but read its neighbours is cut into strips.
    let is_filter = rng.u32(..6) == 0;
    let launch = Launch::of_whole_groups(&mut rng, if is_filter { 65 } else { 1 });
    let [item, group] = [launch.local_axes(), launch.group_axes()].map(|axes| flattened(&axes));
    let mut writer =
        Writer { rng, launch, items: item.size, declarations: String::new(), local_argument: None, room: 30_000 };
    let cooperates = writer.rng.u32(..5) > 0;
    let sections = (0..writer.rng.u32(1..=2))
        .map(|_| is_filter.then(|| writer.neighbours()).flatten().unwrap_or_else(|| writer.section(cooperates)))
        .collect();
    let results = writer.results();
    let Writer { mut rng, launch, declarations, local_argument, .. } = writer;
    let text = format!(
        "{}\nkernel void {}(global uint *out, global const uint *in, {}int n, uint m) {{\n{declarations}\
         const int i = {}, g = {};\nuint h = in[(g * {} + i) % {INPUT_WORDS}] + m;\n$$}}\n",
        launch.macros().join("\n"),
        Case::KERNEL,
        local_argument.as_ref().map_or("", |argument| &argument.0),
        item.text,
        group.text,
        item.size,
    );
    let random = |rng: &mut Rng, words: usize| Argument::Buffer((0..4 * words).map(|_| rng.u8(..)).collect());
    let mut arguments = vec![random(&mut rng, OUTPUT_WORDS * launch.items()), random(&mut rng, INPUT_WORDS)];
    arguments.extend(local_argument.map(|argument| Argument::Local(argument.1)));
    arguments.extend([rng.u32(..8), rng.u32(..)].map(Argument::Word));
    let Launch { global, local, offset, .. } = launch;
    Case {
        options: "",
        tree: Node::fixed(text, vec![Node::block(sections), results]),
        global,
        local,
        offset,
        arguments,
        floats: Floats::Native,
    }
}

impl Writer {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn section(&mut self, cooperates: bool) -> Node {
        let section = match self.rng.u32(..14) {
            0 => Some(self.private_counters()),
            _ if !cooperates => None,
            1..=7 => self.exchange(),
            8..=10 => self.tile(),
            11 | 12 => self.neighbours(),
            _ => self.local_counters(),
        };
        section.unwrap_or_else(|| self.global_loads())
    }

    fn array(&mut self, cell: usize, length: usize) -> Option<Array> {
        let (ty, bytes, ..) = CELLS[cell];
        self.room = self.room.checked_sub(length * bytes + 128)?;
        let name = format!("a{}", self.room);
        if self.local_argument.is_none() && self.rng.u32(..4) == 0 {
            self.local_argument = Some((format!("local {ty} *{name}, "), length * bytes));
        } else {
            self.declarations += &format!("local {ty} {name}[{length}];\n");
        }
        Some(Array { name, cell, length })
    }

    fn condition(&mut self) -> String {
        let some = self.rng.usize(..=self.items);
        match self.rng.u32(..9) {
            0 => format!("i < {some}"),
            1 => format!("i >= {some}"),
            2 => format!("i % {} == 0", self.rng.u32(2..5)),
            3 => format!("i < {some} && (h & 64)"),
            4 => format!("i == {some} || h % 3 == 0"),
            5 => "m & 1".into(),
            6 => "(g + n) & 1".into(),
            _ => "h & 256".into(),
        }
    }

    fn perhaps(&mut self, statement: String) -> String {
        match self.rng.u32(..6) {
            0 | 1 => format!("if ({}) {{ {statement} }}", self.condition()),
            2 => format!("if ({}) {{ {statement} }} else {{ h ^= 77; {statement} }}", self.condition()),
            _ => statement,
        }
    }

    /// Code that a whole group runs any number of times.
    fn together(&mut self, body: Node) -> Node {
        let head = match self.rng.u32(..10) {
            0 => format!("for (int r = 0; r < {}; r++)", self.rng.u32(2..20)),
            1 => "for (int r = 0; r < n; r++)".into(),
            2 => format!("for (uint r = in[g % {INPUT_WORDS}] % 5; r; r--)"),
            3 => "if ((g + m) & 1)".into(),
            _ => return body,
        };
        Node::statement(format!("{head} {{\n$\n}}"), vec![body])
    }

    /// A way to give each work-item `slots` cells of its own, as the text for an item `I` and a slot `S`.
    fn layout(&mut self, slots: usize) -> String {
        let items = self.items;
        let item = match self.rng.u32(..6) {
            0 => format!("({} - I)", items - 1),
            1 => format!("((I * 263 + {}) % {items})", self.rng.usize(..items)),
            2 if items.is_power_of_two() => format!("(I ^ {})", self.rng.usize(..items)),
            _ => "I".into(),
        };
        let run = self.pick(&[2, 4, 8]);
        match self.rng.u32(..4) {
            0 => format!("{item} * {slots} + S"),
            1 if items.is_multiple_of(run) => format!("{item} / {run} * {} + {item} % {run} + S * {run}", run * slots),
            _ => format!("S * {items} + {item}"),
        }
    }

    /// Any cell. It may depend on data, on the group or on a loop.
    fn any_load(&mut self, array: &Array, is_wild: bool) -> String {
        let (length, some) = (array.length, self.rng.usize(..array.length));
        let load = match self.rng.u32(..if is_wild { 9 } else { 6 }) {
            0 => array.load(&some.to_string()),
            1 => format!("if (i + {some} < {length}) {}", array.load(&format!("i + {some}"))),
            2 => array.load(&format!("(i * {} + {some}) % {length}", self.rng.u32(1..18))),
            3 => array.load(&format!("clamp(i - {}, 0, {})", self.rng.u32(..4), length - 1)),
            4 => array.load(&format!("(i ^ {some}) % {length}")),
            5 => format!("for (int j = 0; j < 3; j++) {}", array.load(&format!("(i + j * {some}) % {length}"))),
            6 => array.load(&format!("h % {length}")),
            7 => array.load(&format!("(i + g) % {length}")),
            _ => format!("for (int j = 0; j < n; j++) {}", array.load(&format!("(i + j) % {length}"))),
        };
        self.perhaps(load)
    }

    fn loads(&mut self, array: &Array, is_wild: bool) -> Node {
        Node::block((0..self.rng.u32(1..5)).map(|_| optional(self.any_load(array, is_wild))).collect())
    }

    /// Work-items store to cells of their own, laid out anew each time, and then read anyone's.
    fn exchange(&mut self) -> Option<Node> {
        let (cell, slots) = (self.rng.usize(..CELLS.len()), self.pick(&[1, 1, 2, 3, 4, 8]));
        let (array, is_wild) = (self.array(cell, slots * self.items)?, self.rng.u32(..6) == 0);
        let mut layout = self.layout(slots);
        let at = |layout: &str, item: &str, slot: usize| layout.replace('I', item).replace('S', &slot.to_string());
        let mut parts: Vec<_> = (0..slots).map(|slot| needed(array.store(&at(&layout, "i", slot)))).collect();
        parts.extend([needed(BARRIER.into()), self.loads(&array, is_wild)]);
        for _ in 0..self.rng.u32(..3) {
            if self.rng.bool() {
                layout = self.layout(slots);
            }
            let (mut own, changed) = (Vec::new(), self.rng.usize(1..=slots));
            if self.rng.bool() {
                own.extend((0..changed).map(|slot| optional(array.store(&at(&layout, "i", slot)))));
            }
            for _ in 0..self.rng.u32(1..5) {
                let (slot, other) = (self.rng.usize(..slots), self.rng.usize(..self.items).to_string());
                let statement = match self.rng.u32(..5) {
                    0 => array.load(&at(&layout, "i", slot)),
                    _ if slot >= changed => {
                        array.load(&at(&layout, &format!("((i + {other}) % {})", self.items), slot))
                    }
                    1 => format!("if (i == {other}) {{ {} }}", array.store(&at(&layout, &other, slot))),
                    _ => array.store(&at(&layout, "i", slot)),
                };
                own.push(optional(self.perhaps(statement)));
            }
            let round =
                vec![needed(BARRIER.into()), Node::block(own), needed(BARRIER.into()), self.loads(&array, is_wild)];
            parts.push(self.together(sealed(round)));
        }
        parts.push(needed(BARRIER.into()));
        Some(self.together(sealed(parts)))
    }

    /// Work-items read their near neighbours' cells, or parts of them. What they store is passed on only in a near miss.
    fn neighbours(&mut self) -> Option<Node> {
        let (cell, items) = (self.rng.usize(..CELLS.len()), self.items);
        let array = self.array(cell, items)?;
        let (source, stays_in_batch) = (self.pick(&["t", "t", "t", "h"]), items.is_multiple_of(16) && self.rng.bool());
        let store = format!("{{ t = t * 9 + in[t % {INPUT_WORDS}]; uint u = {source}, h = u; {} }}", array.store("i"));
        let tap = |writer: &mut Self| {
            let distance = writer.rng.i32(-3..=4);
            let (guard, index) = match writer.rng.u32(..3) {
                _ if stays_in_batch => (String::from("1"), format!("(i & ~15 | i + {distance} & 15)")),
                0 => (format!("i + {distance} >= 0 && i + {distance} < {items}"), format!("i + {distance}")),
                _ => ("1".into(), format!("clamp(i + {distance}, 0, {})", items - 1)),
            };
            let load = match writer.rng.u32(..5) {
                0 if cell < 3 => format!("h += ((local uchar *)&{}[{index}])[{}];", array.name, writer.rng.u32(..4)),
                1 if cell < 3 => {
                    let start = format!("(local uchar *)&{}[{index}] + {}", array.name, writer.rng.u32(..4));
                    format!("if ({index} < {}) h += as_uint(vload4(0, {start}));", items - 1)
                }
                _ => array.load(&index),
            };
            optional(writer.perhaps(format!("if ({guard}) {{ {load} }}")))
        };
        let taps = Node::block((0..self.rng.u32(1..5)).map(|_| tap(self)).collect());
        let round = self.together(sealed(vec![needed(store), needed(BARRIER.into()), taps, needed(BARRIER.into())]));
        Some(Node::statement("{\nuint t = h;\n$}", vec![round]))
    }

    /// A table, or a tile with a halo, that is filled from the input. Or, as a near miss, from `h`.
    fn tile(&mut self) -> Option<Node> {
        let sides: Vec<usize> = self.launch.local_axes().iter().map(|axis| axis.size).chain([1]).collect();
        let (halo, cell) = (self.rng.usize(..4), self.rng.usize(..CELLS.len()));
        let (width, height) = (sides[0] + halo, sides[1] + halo * usize::from(sides[1] > 1));
        let array = self.array(cell, (width * height).max(self.items))?;
        let source = match self.rng.u32(..4) {
            0 => "h + at".into(),
            1 => format!("in[at % {INPUT_WORDS}]"),
            _ => format!("in[clamp(g * 3 + at / {width} - 1, 0, 31) * 64 + clamp(at % {width} - 1, 0, 63)]"),
        };
        let store = format!("{{ uint t = {source}, h = t; {} }}", array.store("at"));
        let (items, length) = (self.items, array.length);
        let fill = match self.rng.bool() && length <= 4 * items {
            true => (0..length)
                .step_by(items)
                .map(|done| format!("{{ int at = i + {done}; if (at < {length}) {store} }}\n"))
                .collect(),
            false => format!("for (int at = i; at < {length}; at += {items}) {store}"),
        };
        let row = if sides[1] > 1 { "L1" } else { "0" };
        let tap = |writer: &mut Self| {
            let (dx, dy) = (writer.rng.usize(..=halo), writer.rng.usize(..=height - sides[1]));
            let load = array.load(&format!("({row} + {dy}) * {width} + L0 + {dx}"));
            optional(if writer.rng.u32(..5) == 0 { writer.any_load(&array, true) } else { writer.perhaps(load) })
        };
        let taps = Node::block((0..self.rng.u32(1..6)).map(|_| tap(self)).collect());
        Some(self.together(sealed(vec![needed(fill), needed(BARRIER.into()), taps, needed(BARRIER.into())])))
    }

    /// A histogram in local memory.
    fn local_counters(&mut self) -> Option<Node> {
        let bins = self.pick(&[1, 7, 16, 100, 256, 300, 1024, 1500]);
        let array = self.array(0, bins)?;
        let clear =
            format!("for (int at = i; at < {bins}; at += {}) {}[at] = at & m;\n{BARRIER}", self.items, array.name);
        let operation = self.pick(&[
            "atomic_inc(P)",
            "atomic_inc(P)",
            "atomic_add(P, h)",
            "atomic_max(P, h)",
            "atomic_or(P, h & 0x11000)",
        ]);
        let vote = |writer: &mut Self| {
            let bin = writer.pick(&["(h >> 7)", "(h >> 9 & 3)", "(uint)(i / 4 + g)"]);
            let vote = operation.replace('P', &format!("{} + {bin} % {bins}", array.name));
            let vote = writer.perhaps(format!("h = h * 1664525 + 1; {vote};"));
            optional(format!("for (int j = 0; j < {}; j++) {{ {vote} }}", writer.pick(&["1", "n", "(i & 3)", "9"])))
        };
        let votes = Node::block((0..self.rng.u32(1..3)).map(|_| vote(self)).collect());
        let parts =
            vec![needed(clear), votes, needed(BARRIER.into()), self.loads(&array, true), needed(BARRIER.into())];
        Some(self.together(sealed(parts)))
    }

    fn private_counters(&mut self) -> Node {
        let (count, ty) = (self.pick(&[5, 16, 32, 64, 70]), self.pick(&["uint", "uint", "uchar", "ushort"]));
        let (rounds, bin) = (self.pick(&["n + 3", "15", "16", "40"]), self.pick(&["", "", " & 0"]));
        let gain = self.pick(&["++", "++", " += j + 1", " += h & 63", " -= 1"]);
        optional(format!(
            "{{\n{ty} c[{count}] = {{0}};\nfor (int j = 0; j < {rounds}; j++) c[(in[(h + j) % {INPUT_WORDS}]{bin} ^ h) % {count}]{gain};\n\
             for (int j = 0; j < {count}; j++) h = h * 3 + c[j];\n}}"
        ))
    }

    /// The work-item's number, with its local and group ids as digits in any order.
    fn renumbered(&mut self) -> Axis {
        let mut axes = match self.rng.u32(..3) {
            0 => self.launch.global_axes(),
            1 => {
                let cut = |(global, local): (Axis, Axis)| {
                    let part =
                        |operator, size| Axis { text: format!("({} {operator} {})", global.text, local.size), size };
                    [part('%', local.size), part('/', global.size / local.size)]
                };
                self.launch.global_axes().into_iter().zip(self.launch.local_axes()).flat_map(cut).collect()
            }
            _ => [self.launch.local_axes(), self.launch.group_axes()].concat(),
        };
        self.rng.shuffle(&mut axes);
        flattened(&axes)
    }

    fn global_loads(&mut self) -> Node {
        let load = |writer: &mut Self| {
            let (number, step) = (writer.renumbered(), writer.pick(&[1, 1, 2, 4, 16]));
            let index = format!("{} * {step} + j * 64", number.text);
            let index = if number.size * step + 512 < INPUT_WORDS { index } else { format!("({index}) % 2000") };
            let load =
                writer.pick(&["h = h * 3 + in[@];", "uint4 v = vload4(0, in + (@)); h = h * v.x + v.y + (v.z ^ v.w);"]);
            optional(format!(
                "for (int j = 0; j < {}; j++) {{ {} }}",
                writer.pick(&["1", "4", "n"]),
                load.replace('@', &index)
            ))
        };
        Node::block((0..self.rng.u32(1..3)).map(|_| load(self)).collect())
    }

    /// Stores of words or bytes, side by side or with gaps, and perhaps under a condition.
    fn results(&mut self) -> Node {
        match self.rng.u32(..10) {
            0 => return self.global_votes(),
            1 | 2 => return self.stores_in_rounds(),
            _ => {}
        }
        let (number, count) = (self.renumbered(), self.pick(&[1, 1, 2, 3, 4]));
        let (ty, pitch) = (self.pick(&["uint", "uint", "uchar", "ushort"]), count + self.pick(&[0, 0, 1, 3]));
        let stores = (0..count)
            .map(|at| format!("((global {ty} *)out)[{} * {pitch} + {at}] = h + (h >> {}); ", number.text, 13 + at));
        let stores = stores.collect();
        needed(if self.rng.u32(..3) == 0 { self.perhaps(stores) } else { stores })
    }

    /// A histogram of the whole launch.
    fn global_votes(&mut self) -> Node {
        let (bins, rounds) = (OUTPUT_WORDS * self.launch.items(), self.pick(&["1", "n", "(i & 7)", "30"]));
        let bin = self.pick(&["h >> 7", "h >> 7", "h >> 9 & 3", "~(h >> 28)"]);
        let vote = format!("atomic_add(out + ({bin}) % {bins}, {});", self.pick(&[1, 1, -3]));
        needed(format!("for (int j = 0; j < {rounds}; j++) {{ h = h * 1664525 + 1; {} }}", self.perhaps(vote)))
    }

    /// Each round stores under a condition, further on than the last.
    fn stores_in_rounds(&mut self) -> Node {
        let (number, ty, rounds) =
            (self.renumbered(), self.pick(&["uint", "uchar"]), self.pick(&["2", "4", "(n & 3)"]));
        let (size, text, pitch) = (number.size, number.text, self.pick(&[1, 1, 2]));
        let index = if self.rng.u32(..4) == 0 { format!("{text} * 4 + j") } else { format!("j * {size} + {text}") };
        needed(format!(
            "{}for (int j = 0; j < {rounds}; j++) {{ h = h * 1664525 + 1; if ({}) ((global {ty} *)out)[({index}) * {pitch}] = h >> 5; }}",
            self.pick(&["", "_Pragma(\"unroll 1\") "]),
            self.condition(),
        ))
    }
}

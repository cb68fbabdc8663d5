//! Known kernels, whose results must be the interpreter's bit for bit.

use std::time::Duration;

use quadrille_ir::FloatEnv;

use super::{Counters, counted};
use crate::devices::qpu::Gpu;
use crate::{Arg, Buffer, Context, Device, Geometry, Program, Queue, Result};

const WORDS: usize = 3072;
const OUTPUT_WORDS: usize = 12 * WORDS;
const GROUP: usize = 256;

/// Each has its number of work-items, and what it shows.
pub const ALL: [(&str, usize, &str); 16] = [
    ("copy", WORDS, "Words are loaded and stored in a row."),
    ("integers", WORDS, "Multiplication, division, shifts and 64-bit arithmetic are exact."),
    ("floats", WORDS, "Float addition, multiplication and conversion round as the compiler expects."),
    ("functions", WORDS, "Reciprocal, root, exponential, logarithm and sine are within their bounds."),
    ("scatter", WORDS, "Bytes and words are gathered and scattered."),
    ("divergence", WORDS, "Work-items take their own ways through loops and branches."),
    ("barriers", WORDS, "A group of 256 shares local memory."),
    ("atomics", WORDS, "Atomic updates from all work-items add up."),
    ("spills", WORDS, "A private array and more values than there are registers keep their contents."),
    ("ram_spills", GROUP, "So do values that are spilled to RAM."),
    ("private_array", GROUP, "So does a private array in RAM."),
    ("strides", 6 * GROUP, "QPUs store with different strides at the same time."),
    ("far_rows", 16, "Words that lie 9 KB apart are stored together."),
    ("narrow_columns", WORDS, "Each work-item stores its own run of bytes."),
    ("streams", WORDS, "Words that all work-items want come through the uniform stream."),
    ("long_loop", WORDS, "A launch that runs for a long time is resumed."),
];

/// The output of a kernel, and the time of its second launch: the first compiles it.
fn launch(device: &Device, name: &str, items: usize) -> Result<(Vec<u32>, (Duration, Counters))> {
    let context = Context::new(device)?;
    context.time_launches();
    let kernel = Program::build(&context, include_str!("kernels.cl"), "")?.kernel(name)?;
    let input: Vec<_> = (1..=WORDS as u32).map(|index| index.wrapping_mul(0x9e37_79b9).rotate_left(index)).collect();
    let (input, output) = (Buffer::from_slice(&context, &input)?, Buffer::new(&context, 4 * OUTPUT_WORDS)?);
    let (queue, args) = (Queue::new(&context)?, [Arg::from(&output), Arg::from(&input)]);
    let run = || {
        let event = queue.run(kernel.launch(&Geometry::new(&[items]).with_local(&[items.min(GROUP)]), &args)?, &[])?;
        Ok(event.timestamps().map_or(Duration::ZERO, |stamps| Duration::from_nanos(stamps.ended - stamps.started)))
    };
    let time = run().and_then(|_| counted(device, run))?;
    Ok((output.to_vec()?, time))
}

pub fn run(device: &Device, name: &str, items: usize) -> Result<(Duration, Counters)> {
    let info = device.info();
    let stand_in = |is_ieee| if is_ieee { FloatEnv::IEEE } else { Gpu::Vc4.float_env() };
    let float_env =
        device.0.machine().map_or_else(|| stand_in(info.has_ieee_float), |machine| machine.gpu().float_env());
    let (got, time) = launch(device, name, items)?;
    let (expected, _) = launch(&Device::interpreter(info.profile, float_env), name, items)?;
    super::compare(&got, &expected).map(|()| time)
}

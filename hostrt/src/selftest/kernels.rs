//! Known kernels, whose results must be the interpreter's bit for bit.

use std::time::Duration;

use quadrille_ir::FloatEnv;

use crate::{Arg, Buffer, Context, Device, Geometry, Program, Queue, Result};

const WORDS: usize = 3072;
const GROUP: usize = 256;

pub const ALL: [(&str, &str); 10] = [
    ("copy", "Words are loaded and stored in a row."),
    ("integers", "Multiplication, division, shifts and 64-bit arithmetic are exact."),
    ("floats", "Float addition, multiplication and conversion round as the compiler expects."),
    ("functions", "Reciprocal, root, exponential, logarithm and sine are within their bounds."),
    ("scatter", "Bytes and words are gathered and scattered."),
    ("divergence", "Work-items take their own ways through loops and branches."),
    ("barriers", "A group of 256 shares local memory."),
    ("atomics", "Atomic updates from all work-items add up."),
    ("spills", "A private array and more values than there are registers keep their contents."),
    ("long_loop", "A launch that runs for a long time is resumed."),
];

/// The output of a kernel, and the time of its second launch: the first compiles it.
fn launch(device: &Device, name: &str) -> Result<(Vec<u32>, Duration)> {
    let context = Context::new(device)?;
    let kernel = Program::build(&context, include_str!("kernels.cl"), "")?.kernel(name)?;
    let input: Vec<_> = (1..=WORDS as u32).map(|index| index.wrapping_mul(0x9e37_79b9).rotate_left(index)).collect();
    let (input, output) = (Buffer::from_slice(&context, &input)?, Buffer::new(&context, 4 * WORDS)?);
    let (queue, args) = (Queue::new(&context)?, [Arg::from(&output), Arg::from(&input)]);
    let mut time = Duration::ZERO;
    for _ in 0..2 {
        let event = queue.run(kernel.launch(&Geometry::new(&[WORDS]).with_local(&[GROUP]), &args)?, &[])?;
        time = event.timestamps().map_or(time, |stamps| Duration::from_nanos(stamps.ended - stamps.started));
    }
    Ok((output.to_vec()?, time))
}

pub fn run(device: &Device, name: &str) -> Result<Duration> {
    let info = device.info();
    let float_env = if info.has_ieee_float { FloatEnv::IEEE } else { quadrille_backend::qpu::FLOAT_ENV };
    let (got, time) = launch(device, name)?;
    let (expected, _) = launch(&Device::interpreter(info.profile, float_env), name)?;
    super::compare(&got, &expected).map(|()| time)
}

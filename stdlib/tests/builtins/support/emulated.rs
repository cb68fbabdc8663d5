//! The same kernels as QPU code.

use quadrille_hostrt::{Arg, Buffer, Context, Device, Geometry, LaunchStats, Program, Queue, Result, Settings};

use super::Number;

/// Runs a scalar kernel from [`Machine::source`](super::Machine::source) that has one output.
pub fn emulate(
    source: &str,
    options: &str,
    settings: Settings,
    types: &[Number],
    inputs: &[Vec<u64>],
    output: Number,
) -> (Vec<u64>, LaunchStats) {
    let run = || -> Result<_> {
        let context = Context::with_settings(&Device::emulator(3)?, settings);
        let kernel = Program::build(&context, source, options)?.kernel("test")?;
        let rows = inputs[0].len();
        let uploads = types.iter().zip(inputs).map(|(ty, values)| Buffer::from_slice(&context, &ty.pack(values)));
        let buffers = uploads.chain([Buffer::new(&context, rows * output.bytes())]).collect::<Result<Vec<_>>>()?;
        let args: Vec<Arg> = buffers.iter().map(Arg::from).collect();
        let event = Queue::new(&context)?.run(kernel.launch(&Geometry::new(&[rows]), &args)?, &[])?;
        Ok((output.unpack(&buffers[inputs.len()].to_vec()?), event.stats().unwrap()))
    };
    run().unwrap_or_else(|error| panic!("{error}\n{source}"))
}

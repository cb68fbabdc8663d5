//! From a kernel and its arguments to a command.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use quadrille_backend::pipeline::{guarded, little_endian, with_default_floats};
use quadrille_ir::{ArgFact, LaunchFacts, NdRange, printf};
use smallvec::SmallVec;

use super::geometry::divides;
use super::{Arg, Geometry, Kernel, local_size, variants};
use crate::buffer::Held;
use crate::device::{DeviceArg, Dispatch, Executable, Memory, Ticket};
use crate::queue::Job;
use crate::sync::lock;
use crate::{Buffer, Command, Error, LaunchStats, Outcome, Result, log};

pub(super) struct Launch {
    kernel: Kernel,
    code: Arc<dyn Executable>,
    range: NdRange,
    args: SmallVec<[Arg; 6]>,
}

impl Kernel {
    /// Checks a launch, generates code for it unless some fits already, and returns the command that runs it.
    pub fn launch(&self, geometry: &Geometry, args: &[Arg]) -> Result<Command> {
        self.check_args(args)?;
        let (info, choose_local) = (self.0.context.device().info(), |global| self.choose_local(global));
        let (required, allows_partial) = (self.required_local_size(), self.0.heritage.allows_partial_groups);
        let Some(range) = geometry.resolve(info, required, allows_partial, &choose_local)? else {
            return Ok(Command::nothing());
        };
        let command = || match divides(range.local.map(u64::from), range.global) {
            true => self.prepare(range, args).map(Command::of),
            false => self.prepare_pieces(&range, args).map(Command::of),
        };
        with_default_floats(command).inspect_err(|error| self.report(error))
    }

    fn choose_local(&self, global: [u64; 3]) -> [u32; 3] {
        let (device, mut chosen) = (&self.0.context.device().0, lock(&self.0.chosen_local));
        if chosen.0 != global {
            *chosen = (global, local_size::choose(device.info(), device.largest_useful_group(), global));
        }
        chosen.1
    }

    fn check_args(&self, args: &[Arg]) -> Result<()> {
        let (name, needed) = (self.name(), self.params().len());
        if args.len() != needed {
            return Err(Error::Argument(format!("kernel `{name}` takes {needed} arguments, not {}", args.len())));
        }
        self.params().iter().zip(args).try_for_each(|(param, arg)| param.check(arg, &self.0.context))
    }

    fn check_local_memory(&self, args: &[Arg]) -> Result<()> {
        let needed = self.local_bytes(args);
        let limit = self.0.context.device().info().local_memory;
        if needed > limit {
            return Err(Error::OutOfResources(format!(
                "needs {needed} bytes of local memory, and the device has {limit}"
            )));
        }
        Ok(())
    }

    pub(super) fn prepare(&self, range: NdRange, args: &[Arg]) -> Result<Launch> {
        self.check_local_memory(args)?;
        let args = &*super::args::lowered(&self.0.info, args, self.0.heritage.variables.as_ref())?;
        let code = lock(&self.0.variants).select(self.facts(&range, args), &|facts| self.generate(facts))?;
        let launch = Launch { kernel: self.clone(), code, range, args: args.into() };
        self.0.context.spare().make_room(|| launch.code.check(&launch.dispatch(None)))?;
        Ok(launch)
    }

    fn generate(&self, facts: &LaunchFacts) -> Result<Box<dyn Executable>> {
        let (device, settings) = (&self.0.context.device().0, self.0.context.settings());
        let generic = self.0.generic_code.as_ref().filter(|_| *facts == LaunchFacts::default());
        let adopted = generic.and_then(|code| device.adopt(self.ir(), code, settings));
        adopted.map_or_else(|| guarded(|| device.compile(self.ir(), facts, settings)), Ok)
    }

    fn facts(&self, range: &NdRange, args: &[Arg]) -> LaunchFacts {
        if !self.0.context.settings().specialize {
            return LaunchFacts::default();
        }
        let mut facts = variants::facts_of(range, args, &self.function().params);
        if self.0.printf_buffer.is_some() {
            facts.args.push(ArgFact::Memory { bytes: Some(printf::BUFFER_BYTES.into()), distinct: true });
        }
        facts
    }

    /// An error code alone would not tell an OpenCL program what happened.
    fn report(&self, error: &Error) {
        if let (Error::Build(message), mut log) = (error, lock(&self.0.heritage.launch_log))
            && !log.contains(message)
        {
            *log += message;
        }
        self.0.context.report(&format!("kernel `{}`: {}", self.name(), error.to_string().trim_end()));
    }
}

impl Launch {
    fn dispatch<'a>(&'a self, held: Option<&'a Held>) -> Dispatch<'a> {
        let context = &self.kernel.0.context;
        let buffer = |buffer: &Buffer| held.map_or(DeviceArg::Null, |held| held.arg(buffer));
        Dispatch {
            kernel: self.kernel.ir(),
            range: self.range,
            args: self.args.iter().map(|arg| arg.for_device(buffer)).chain(self.printf_buffer().map(buffer)).collect(),
            settings: context.settings(),
            context: context.id(),
            is_timed: context.is_timed(),
            started: Instant::now(),
        }
    }

    fn printf_buffer(&self) -> Option<&Buffer> {
        self.kernel.0.printf_buffer.as_ref()
    }

    fn buffers(&self) -> impl Iterator<Item = &Buffer> + Clone {
        self.args.iter().filter_map(Arg::buffer).chain(self.printf_buffer())
    }

    fn print(&self, records: &[u8]) {
        let (context, name) = (&self.kernel.0.context, self.kernel.name());
        let output = printf::format(&self.kernel.0.module, records);
        context.print(&output.text);
        if output.overflowed {
            log(&format!("kernel `{name}` printed more than {} bytes: the rest is lost", printf::CAPACITY));
        }
    }

    fn record(&self, stats: &LaunchStats) {
        let Some(path) = &self.kernel.0.context.settings().stats_file else { return };
        let line = serde_json::to_string(stats).expect("statistics are plain data") + "\n";
        crate::settings::append(path, &line);
    }
}

impl Job for Launch {
    /// A timeout counts from the moment that the device is free, and launches share the kernel's `printf` buffer. So
    /// launches with either run one at a time.
    fn start(&mut self, after: &[Ticket]) -> Result<Option<Ticket>> {
        let runs_alone = self.kernel.0.context.settings().timeout.is_some() || self.printf_buffer().is_some();
        let Some(mut held) = (!runs_alone).then(|| Held::at_once(self.buffers())).flatten() else { return Ok(None) };
        held.clear_stale(None)?;
        let ticket = self.code.start(&self.dispatch(Some(&held)), after)?;
        Ok(ticket.inspect(|ticket| held.lend(ticket)))
    }

    fn run(&mut self) -> Result<Outcome> {
        let mut held = Held::idle(self.buffers());
        held.clear_stale(None)?;
        held.settle();
        let mut result = self.code.run(&self.dispatch(Some(&held)));
        result
            .iter_mut()
            .flat_map(|outcome| &mut outcome.stats)
            .for_each(|it| self.kernel.0.heritage.sources.annotate(it));
        let printed = self.printf_buffer().map(|buffer| take_printed(held.memory(buffer))).transpose();
        drop(held);

        // What a kernel printed before a fault helps to find the fault.
        if let Ok(Some(records)) = &printed {
            self.print(records);
        }
        result.and_then(|outcome| printed.map(|_| outcome))
    }

    fn conclude(&self, result: &Result<Outcome>) {
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => return self.kernel.report(error),
        };
        if let Some(warning) = &outcome.warning
            && !self.kernel.0.has_warned.swap(true, Ordering::Relaxed)
        {
            self.kernel.0.context.report(&format!("kernel `{}`: {warning}", self.kernel.name()));
        }
        outcome.stats.iter().for_each(|stats| self.record(stats));
    }
}

/// Reads the used part of a `printf` buffer, whose first word counts the bytes of its records, and empties it.
fn take_printed(memory: &dyn Memory) -> Result<Vec<u8>> {
    let mut used = [0; 4];
    memory.read(0, &mut used)?;
    let mut records =
        vec![0; (printf::HEADER_BYTES as u64 + little_endian(&used).min(printf::CAPACITY.into())) as usize];
    memory.read(0, &mut records)?;
    memory.write(0, &[0; printf::HEADER_BYTES as usize])?;
    Ok(records)
}
